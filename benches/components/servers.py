"""Starts a runtime's `serve` on a free port of the loopback address."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    # When it was started, by `time.monotonic`.
    started: float


@contextmanager
def serving(runtime: str, options: list[str], component: Path) -> Iterator[Server]:
    command = [runtime, "serve", "--addr", f"{HOST}:0", *options, str(component)]
    started = time.monotonic()
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stderr=log) as process:
        try:
            while not (found := re.search(r"Serving HTTP on http://[\d.]+:(\d+)/", Path(log.name).read_text())):
                if process.poll() is not None:
                    sys.exit(f"{' '.join(command)} did not start:\n{Path(log.name).read_text()}")
                time.sleep(0.002)
            yield Server(process, int(found[1]), started)
        finally:
            process.kill()
