#!/usr/bin/env python3
"""Time Wager on modules of extreme shapes, in every tier, and on two functions at growing sizes.

Each module gets hot and has a known result. The exit status is 1 if a result is wrong, or if a shape takes more than
10 seconds or 1 GB.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

MODES = ["--tier interpreter", "--tier tiered", "--blocking-compile", "--tier compiler"]
SECONDS, BYTES = 10, 10**9

BLOCK, LOOP, IF, END, ADD, DROP = b"\x02\x40", b"\x03\x40", b"\x04\x40", b"\x0b", b"\x6a", b"\x1a"


def leb(number: int) -> bytes:
    """A number that is not negative, in a form that reads the same as signed and as unsigned."""
    return bytes([number]) if number < 0x40 else bytes([number & 0x7F | 0x80]) + leb(number >> 7)


def get(local: int) -> bytes:
    return b"\x20" + leb(local)


def const(number: int) -> bytes:
    return b"\x41" + leb(number)


def add_to(local: int, value: bytes) -> bytes:
    return get(local) + value + ADD + b"\x21" + leb(local)


def vector(items: list[bytes]) -> bytes:
    return leb(len(items)) + b"".join(items)


def body(code: bytes, local_count: int = 1) -> bytes:
    contents = vector([leb(local_count) + b"\x7f"]) + code + END
    return leb(len(contents)) + contents


def module(bodies: list[bytes], calls: int, spread: int = 1) -> bytes:
    """`run(0)` adds up the results of `calls` calls, which go round the first `spread` of the functions."""
    call = get(0) + get(0) + const(spread) + b"\x70\x11\x00\x00"
    again = add_to(0, const(1)) + get(0) + const(calls) + b"\x49\x0d\x00"
    driver = body(LOOP + add_to(1, call) + again + END + get(1))
    sections = {
        1: vector([b"\x60\x01\x7f\x01\x7f"]),
        3: vector([b"\x00"] * (len(bodies) + 1)),
        4: vector([b"\x70\x00" + leb(len(bodies))]),
        5: vector([b"\x00\x01"]),
        7: vector([b"\x03run\x00" + leb(len(bodies))]),
        9: vector([b"\x00" + const(0) + END + vector([leb(index) for index in range(len(bodies))])]),
        10: vector([*bodies, driver]),
    }
    return b"\0asm\x01\0\0\0" + b"".join(bytes([key]) + leb(len(part)) + part for key, part in sections.items())


def nested_blocks() -> tuple[bytes, int]:
    depth, calls = 200_000, 2_000
    never = get(0) + const(calls) + b"\x46\x0d\x00"
    return module([body((BLOCK + never) * depth + add_to(1, const(1)) + END * depth + get(1))], calls), calls


def nested_loops() -> tuple[bytes, int]:
    depth, calls = 20_000, 5_000
    innermost = add_to(1, const(1)) + get(1) + const(5_000) + b"\x49\x0d\x00" + END
    never = get(0) + const(calls) + b"\x46\x0d\x00" + END
    return module([body(LOOP * depth + innermost + never * (depth - 1) + get(1))], calls), 5_000 * calls


def locals_by_branches() -> tuple[bytes, int]:
    count, calls = 20_000, 2_000
    branches = b"".join(get(0) + const(1) + b"\x71" + IF + add_to(1 + at, const(1)) + END for at in range(count))
    total = const(0) + b"".join(get(1 + at) + ADD for at in range(count))
    return module([body(branches + total, count)], calls), count * calls // 2


def functions(spread: int) -> tuple[bytes, int]:
    calls = 9_000_000
    return module([body(const(1))] * 900_000, calls, spread), calls


def piece(at: int) -> bytes:
    """A branch, a load, a call and a store, as compilers emit them. It counts itself in local 1."""
    load, store, call = b"\x28\x02\x00", b"\x36\x02\x00", b"\x10\x01"
    return (
        const(4 * (at % 1000)) + load + IF + add_to(2 + at % 12, get(2 + at * 7 % 12) + call) + END
        + const(8000 + at % 1000) + get(2 + at % 12) + store + add_to(1, const(1))
    )  # fmt: skip


def long_loop(pieces: int) -> tuple[bytes, int]:
    code = b"".join(map(piece, range(pieces)))
    return module([body(LOOP + code + get(0) + b"\x0d\x00" + END + get(1), 13), body(get(0))], 1), pieces


def wide_switch(pieces: int) -> tuple[bytes, int]:
    """A loop round one `br_table`, as in an interpreter. Each case has four pieces, and leads to the next."""
    count = pieces // 4
    code = BLOCK * count + get(1) + const(2) + b"\x76\x0e" + vector([*map(leb, range(count - 1))]) + leb(count - 1)
    again = [b"\x0c" + leb(depth) for depth in range(count - 1, 0, -1)] + [b""]
    code += b"".join(END + b"".join(map(piece, range(4 * at, 4 * at + 4))) + again[at] for at in range(count))
    return module([body(LOOP + code + END + get(1), 13), body(get(0))], 1), 4 * count


SHAPES: dict[str, Callable[[], tuple[bytes, int]]] = {
    "200,000 nested blocks": nested_blocks,
    "20,000 nested loops": nested_loops,
    "20,000 locals by branches": locals_by_branches,
    "900,000 functions, 5,000 run": lambda: functions(5_000),
    "900,000 functions, all run": lambda: functions(900_000),
}


def measure(wager: str, title: str, mode: str, path: Path, expected: int) -> tuple[bool, bool]:
    """Prints one line. Returns whether the result is right, and whether the run kept within the bounds."""
    stats = path.with_suffix(".json")
    command = [wager, "run", "--no-cache", "--stats", str(stats), *mode.split(), "--invoke", "run", str(path), "0"]
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    is_right = child.stdout is not None and child.stdout.read().strip() == str(expected)
    memory, seconds = os.wait4(child.pid, 0)[2].ru_maxrss * 1024, time.perf_counter() - started
    counts = json.loads(stats.read_text()) if is_right else {}
    outcome = f"{counts['compilations']} compiled, {counts['failed_compilations']} refused" if counts else "WRONG"
    print(f"{title:30}{mode:20}{seconds:7.2f} s {memory / 1e6:6.0f} MB  {outcome}", flush=True)
    return is_right, seconds <= SECONDS and memory <= BYTES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wager", help="a release build")
    parser.add_argument("--pieces", type=int, nargs="*", default=[9_500, 95_000], help="sizes of the two functions")
    args = parser.parse_args()
    passed = True
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "shape.wasm"
        for title, shape in SHAPES.items():
            contents, expected = shape()
            path.write_bytes(contents)
            # Compiling each of 900,000 functions is linear too, but takes minutes.
            for mode in MODES[:-1] if title.endswith("all run") else MODES:
                passed &= all(measure(args.wager, title, mode, path, expected))
        for kind, function in [("loop", long_loop), ("switch", wide_switch)]:
            for pieces in args.pieces:
                contents, expected = function(pieces)
                path.write_bytes(contents)
                passed &= measure(args.wager, f"one {kind} of {len(contents) // 1000} KB", MODES[-1], path, expected)[0]
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
