#!/usr/bin/env python3
"""Plot each runtime's time for one SQLite job against the job's size, as an SVG file."""

from __future__ import annotations

import argparse
import hashlib
import math
import tempfile
from pathlib import Path

from compare import measure, print_row
from runs import Json

ROWS = [30, 300, 3_000, 30_000, 300_000]
COLOURS = {
    "wasmi": "#009e73",
    "v8": "#cc79a7",
    "wasmtime": "#56b4e9",
    "wasmtime-warm": "#0072b2",
    "wager": "#e69f00",
    "wager-warm": "#d55e00",
}
SECONDS = [0.001, 0.01, 0.1, 1, 10, 100]
LEFT, RIGHT, TOP, BOTTOM = 70, 570, 20, 380


def job(rows: int, directory: Path) -> Json:
    """Fills an indexed table in scattered order, and joins it with itself."""
    script = directory / f"{rows}.sql"
    script.write_text(f"""
        CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT UNIQUE);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
            INSERT INTO t SELECT i, 'row ' || (i * 7919 % {rows}) FROM n;
        SELECT sum(b.id) FROM t a JOIN t b ON b.name = 'row ' || (a.id - 1);
    """)
    digest = hashlib.sha256(f"{rows * (rows + 1) // 2}\n".encode()).hexdigest()
    workload: Json = {
        "args": [],
        "dirs": [],
        "env": {},
        "stdin": str(script),
        "output_file": None,
        "expected_sha256": digest,
    }
    return {"name": f"{rows} rows", "wasm": "sqlite/sqlite.wasm", "workloads": {"sized": workload}}


def x_of(rows: int) -> float:
    return LEFT + (RIGHT - LEFT) * math.log(rows / ROWS[0], ROWS[-1] / ROWS[0])


def y_of(seconds: float) -> float:
    return BOTTOM - (BOTTOM - TOP) * math.log(seconds / SECONDS[0], SECONDS[-1] / SECONDS[0])


def text(x: float, y: float, words: str, anchor: str, colour: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def plot(times: dict[str, list[float]]) -> str:
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for rows in ROWS:
        parts.append(f'<path d="M{x_of(rows):.0f} {TOP}V{BOTTOM}" stroke="#ddd"/>')
        parts.append(text(x_of(rows), BOTTOM + 20, f"{rows:,}", "middle"))
    for seconds in SECONDS:
        parts.append(f'<path d="M{LEFT} {y_of(seconds):.0f}H{RIGHT}" stroke="#ddd"/>')
        parts.append(text(LEFT - 8, y_of(seconds) + 5, f"{seconds} s", "end"))
    parts.append(text((LEFT + RIGHT) / 2, BOTTOM + 45, "Rows that SQLite inserts and joins", "middle"))
    for place, name in enumerate(sorted(times, key=lambda name: -times[name][-1])):
        points = " ".join(f"{x_of(rows):.0f},{y_of(wall):.0f}" for rows, wall in zip(ROWS, times[name], strict=True))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{COLOURS[name]}" stroke-width="2.5"/>')
        parts.append(text(RIGHT + 15, TOP + 60 + 22 * place, name, "start", COLOURS[name]))
    head = '<svg xmlns="http://www.w3.org/2000/svg" width="710" height="440" font-family="sans-serif" font-size="14">'
    return "\n".join([head, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the programs were fetched to")
    parser.add_argument("output", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.set_defaults(workload="sized", engines=list(COLOURS), timeout=300, slice=None)
    args = parser.parse_args()
    times: dict[str, list[float]] = {name: [] for name in COLOURS}
    print_row("", args.engines)
    with tempfile.TemporaryDirectory() as scripts:
        for rows in ROWS:
            medians = measure(job(rows, Path(scripts)), args)
            if len(medians) < len(times):
                parser.exit(1, "an engine failed\n")
            for name, series in times.items():
                series.append(medians[name]["wall"])
            print_row(f"{rows:,} rows", [f"{series[-1]:.3f} s" for series in times.values()])
    args.output.write_text(plot(times))


if __name__ == "__main__":
    main()
