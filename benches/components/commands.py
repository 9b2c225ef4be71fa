#!/usr/bin/env python3
"""Time a component that is a command, in Wager and in Wasmtime: a first run with no cache, and later runs.

For the later runs Wasmtime's is precompiled, and Wager has run twice with a cache. The two take turns, and the exit
status is 1 if their outputs differ.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time


def timed(command: list[str], env: dict[str, str]) -> tuple[float, bytes]:
    started = time.perf_counter()
    output = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True).stdout
    return time.perf_counter() - started, output


def compare(title: str, commands: list[list[str]], env: dict[str, str], runs: int) -> None:
    rounds = [[timed(command, env) for command in commands] for _ in range(runs)]
    if len({output for results in rounds for _, output in results}) != 1:
        sys.exit(f"{title}: the outputs differ")
    theirs, ours = (statistics.median(seconds for seconds, _ in results) for results in zip(*rounds, strict=True))
    print(f"| {title} | {theirs:.3f} s | {ours:.3f} s | {ours / theirs:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wager")
    parser.add_argument("wasmtime")
    parser.add_argument("component")
    parser.add_argument("short", help="the guest's argument for the first run")
    parser.add_argument("long", help="its argument for the later runs")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    wager, wasmtime, component = arguments.wager, arguments.wasmtime, arguments.component

    print("| Run | Wasmtime | Wager | Ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"WAGER_CACHE_DIR": f"{folder}/cache"}
        first = [[runtime, "run", "-C", "cache=n", component, arguments.short] for runtime in (wasmtime, wager)]
        compare("First", first, env, arguments.runs)

        precompiled = f"{folder}/component.cwasm"
        subprocess.run([wasmtime, "compile", "-C", "cache=n", component, "-o", precompiled], check=True)
        ours = [wager, "run", component, arguments.long]
        for _ in range(2):
            timed(ours, env)
        compare(
            "Later", [[wasmtime, "run", "--allow-precompiled", precompiled, arguments.long], ours], env, arguments.runs
        )


if __name__ == "__main__":
    main()
