"""One run of a workload, which can be paused: its times, its peak memory, and whether its output is right."""

from __future__ import annotations

import hashlib
import os
import select
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class RunFailed(Exception):
    """An engine could not run a workload, or its output was wrong."""


@dataclass
class Run:
    command: list[str]
    cwd: Path
    workload: Json
    root: Path
    env: Json
    timeout: float
    child: subprocess.Popen[bytes] | None = None
    wall: float = 0

    def start(self) -> subprocess.Popen[bytes]:
        self.output = self.root / self.workload["output_file"] if self.workload["output_file"] else None
        if self.output:
            self.output.unlink(missing_ok=True)
        self.stdout, self.stderr = (tempfile.TemporaryFile() for _ in range(2))  # noqa: SIM115 (they outlive this call)
        with open(self.root / (self.workload["stdin"] or os.devnull), "rb") as stdin:
            self.resumed = time.perf_counter()
            return subprocess.Popen(
                self.command, cwd=self.cwd, env=self.env, stdin=stdin, stdout=self.stdout, stderr=self.stderr
            )

    def advance(self, seconds: float) -> Json | None:
        """Let it run for at most so long. Once it has ended, return its wall time, CPU time and peak memory."""
        self.resumed = time.perf_counter()
        child = self.child = self.child or self.start()
        os.kill(child.pid, signal.SIGCONT)
        with open(os.pidfd_open(child.pid), "rb") as ending:
            has_ended = select.select([ending], [], [], min(seconds, self.timeout))[0]
        self.wall += time.perf_counter() - self.resumed
        if has_ended:
            return self.finish(child)
        os.kill(child.pid, signal.SIGSTOP)
        if self.wall >= self.timeout:
            self.abandon()
            raise RunFailed("timed out")
        return None

    def abandon(self) -> None:
        if self.child:
            self.child.kill()
            self.child.wait()

    def finish(self, child: subprocess.Popen[bytes]) -> Json:
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        with self.stdout as out, self.stderr as err:
            out.seek(0)
            err.seek(0)
            if child.returncode:
                raise RunFailed(f"exit {child.returncode}: {err.read()[-200:].decode(errors='replace')}")
            produced = self.output.read_bytes() if self.output and self.output.exists() else out.read()
        if hashlib.sha256(produced).hexdigest() != self.workload["expected_sha256"]:
            raise RunFailed("wrong output")
        return {"wall": self.wall, "cpu": usage.ru_utime + usage.ru_stime, "mib": usage.ru_maxrss / 1024}
