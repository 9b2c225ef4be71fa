#!/usr/bin/env python3
"""Time runtimes side by side on the programs of a manifest, checking every output.

Example: compare.py programs/manifest.json DIR long wasmtime-warm wager wager-warm --only lua

DIR is where the programs are; run.sh puts them there. Runs are whole processes, interleaved
across engines; the table gives each engine's median wall time and its ratio to the first
engine's. Each runtime is found on PATH, or in the variable of its name (WAGER, WAGER_BEFORE,
WASMTIME, WASMI, WASMER, NODE). The exit status is 1 if a wager run fails or gives a wrong output.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from runs import Json, Run, RunFailed

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Engine:
    """One way to run a module. `precompile` and `priming_runs` are not timed."""

    runtime: str
    flags: str = ""
    precompile: str = ""
    priming_runs: int = 0
    has_empty_cache: bool = False


COPYING = "-C collector=copying"
# From its default size, Wasmtime's heap stays so small that it collects nearly all the time.
ROOMY = f"{COPYING} -O gc-heap-initial-size={64 << 20}"

ENGINES = {
    "wager": Engine("wager", "--no-cache"),
    "wager-first": Engine("wager", has_empty_cache=True),
    "wager-warm": Engine("wager", priming_runs=2),
    "wager-warm-no-bets": Engine("wager", "--speculate none", priming_runs=2),
    "wager-interpreter": Engine("wager", "--no-cache --tier interpreter"),
    "wager-compiler": Engine("wager", "--no-cache --tier compiler"),
    "wager-unspeculated": Engine("wager", "--no-cache --speculate none"),
    "wager-profiling": Engine("wager", f"--no-cache --compile-only {2**32 - 2}"),
    "wager-timeout": Engine("wager", "--no-cache --timeout 1h"),
    "wager-fuel": Engine("wager", f"--no-cache --fuel {10**18}"),
    "before": Engine("wager_before", "--no-cache"),
    "before-first": Engine("wager_before", has_empty_cache=True),
    "before-warm": Engine("wager_before", priming_runs=2),
    "wasmtime": Engine("wasmtime", "-W threads -C cache=n"),
    "wasmtime-warm": Engine("wasmtime", "-W threads --allow-precompiled", "-W threads"),
    "wasmtime-inlining": Engine("wasmtime", "-W threads -C inlining=y --allow-precompiled", "-W threads -C inlining=y"),
    "wasmtime-gc": Engine("wasmtime", f"{ROOMY} --allow-precompiled", ROOMY),
    "wasmtime-gc-default": Engine("wasmtime", f"{COPYING} --allow-precompiled", COPYING),
    "winch": Engine("wasmtime", "-C compiler=winch,cache=n"),
    "wasmi": Engine("wasmi"),
    "v8": Engine("node", "--no-warnings"),
    "llvm-warm": Engine("wasmer", "--llvm", "--llvm"),
    "native": Engine("native"),
}


def executable(runtime: str) -> str:
    """Runs start in the module's directory, so a relative path must not stay relative."""
    named = os.environ.get(runtime.upper(), runtime)
    return os.path.abspath(named) if os.sep in named else named


def module_for(name: str, wasm: Path, timeout: float) -> Path:
    """The file that an engine runs: the module, or its precompiled form under the same name."""
    engine = ENGINES[name]
    if not engine.precompile:
        return wasm
    artifact = wasm.parent / "precompiled" / name / wasm.name
    if not artifact.exists() or artifact.stat().st_mtime < wasm.stat().st_mtime:
        artifact.parent.mkdir(parents=True, exist_ok=True)
        compiler = [executable(engine.runtime), "compile", *engine.precompile.split()]
        limited = ["timeout", str(10 * timeout), *compiler, str(wasm), "-o", str(artifact)]
        if subprocess.run(limited, capture_output=True, check=False).returncode:
            raise RunFailed("does not compile")
    return artifact


def native_command(module: Path, arguments: list[str], dirs: list[tuple[str, str]]) -> list[str]:
    program = module.with_suffix(".native")
    if not program.exists():
        raise RunFailed("has no native build")
    for host, guest in dirs:
        arguments = [argument.replace(guest, host, 1) for argument in arguments]
    return [str(program), *arguments]


def command_for(engine: Engine, module: Path, workload: Json, root: Path) -> list[str]:
    runtime, flags = executable(engine.runtime), engine.flags.split()
    dirs = [(str(root / host), guest) for host, guest in workload["dirs"]]
    if engine.runtime == "native":
        return native_command(module, workload["args"], dirs)
    if "invoke" in workload:
        if engine.runtime == "node":
            raise RunFailed("runs only WASI commands")
        flags += ["--invoke", workload["invoke"]]
    if engine.runtime == "node":
        setup = json.dumps({"env": workload["env"], "preopens": {g: h for h, g in dirs}})
        return [runtime, *flags, str(HERE / "v8.mjs"), setup, module.name, *workload["args"]]
    for key, value in workload["env"].items():
        flags += ["--env", f"{key}={value}"]
    if engine.runtime == "wasmer":
        flags += [f"--volume={host}:{guest}" for host, guest in dirs]
        return [runtime, "run", *flags, module.name, "--", *workload["args"]]
    if engine.runtime == "wasmi":
        # Wasmi cannot rename a directory, so start it where the guest's names are relative paths.
        start = next((host for host, guest in dirs if guest == "/"), str(module.parent))
        flags += [f"--dir={guest.strip('/') or '.'}" for _, guest in dirs]
        return ["env", "-C", start, runtime, "run", *flags, str(module), *workload["args"]]
    flags += [f"--dir={host}::{guest}" for host, guest in dirs]
    return [runtime, "run", *flags, module.name, *workload["args"]]


def prepare(name: str, program: Json, args: argparse.Namespace, scratch: Path, turn: int) -> Run:
    engine, root, workload = ENGINES[name], args.directory.resolve(), program["workloads"][args.workload]
    module = module_for(name, root / program["wasm"], args.timeout)
    if args.slice and workload["output_file"]:
        # Runs that overlap must not write the same file.
        folder, original, root = Path(workload["output_file"]).parts[0], root, scratch / f"{name}-{turn}"
        shutil.copytree(original / folder, root / folder, copy_function=os.link)
        module = root / module.relative_to(original)
    env = {**os.environ, "WAGER_CACHE_DIR": str(scratch / f"{name}-cache-{turn if engine.has_empty_cache else 0}")}
    run = Run(command_for(engine, module, workload, root), module.parent, workload, root, env, args.timeout)
    for _ in range(engine.priming_runs if turn == 0 else 0):
        replace(run).advance(math.inf)
    return run


def measure(program: Json, args: argparse.Namespace) -> dict[str, Json]:
    """Each engine's medians on one program. An engine that fails has no entry."""
    samples: dict[str, list[Json]] = {name: [] for name in args.engines}
    with tempfile.TemporaryDirectory(dir=args.directory.resolve()) as scratch, ExitStack() as paused:
        for turn in range(args.runs):
            waiting, runs = deque(samples), dict[str, Run]()
            while waiting:
                name = waiting.popleft()
                try:
                    if name not in runs:
                        runs[name] = prepare(name, program, args, Path(scratch), turn)
                        paused.callback(runs[name].abandon)
                    if sample := runs[name].advance(args.slice or math.inf):
                        samples[name].append(sample)
                    else:
                        waiting.append(name)
                except RunFailed as failure:
                    print(f"{program['name']} on {name}: {failure}".strip(), file=sys.stderr)
                    del samples[name]
    return {
        name: {key: statistics.median(run[key] for run in runs) for key in runs[0]} for name, runs in samples.items()
    }


def print_row(label: str, cells: list[str]) -> None:
    print(f"{label:14}" + "".join(f"{cell:>21}" for cell in cells), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("workload", choices=["short", "long"])
    parser.add_argument("engines", nargs="+", choices=ENGINES, metavar="ENGINE", help=" ".join(ENGINES))
    parser.add_argument("--only", nargs="+", metavar="PROGRAM")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one run")
    parser.add_argument("--slice", type=float, metavar="SECONDS", help="let the engines take turns of this length")
    parser.add_argument("--memory", action="store_true", help="show peak resident memory instead of time")
    parser.add_argument("--json", type=Path, help="also write every median here")
    args = parser.parse_args()

    programs = {p["name"]: p for p in json.loads(args.manifest.read_text()) if args.workload in p["workloads"]}
    if not programs:
        parser.error(f"{args.manifest} has no {args.workload} workloads")
    if unknown := [name for name in args.only or [] if name not in programs]:
        parser.error(f"unknown program: {', '.join(unknown)}")
    figure, form = ("mib", "{:.0f} MiB") if args.memory else ("wall", "{:.3f} s")

    results: dict[str, dict[str, Json]] = {}
    ratios: dict[str, list[float]] = {name: [] for name in args.engines}
    print_row("", args.engines)
    for program in (programs[name] for name in args.only or programs):
        row = results[program["name"]] = measure(program, args)
        base, cells = row.get(args.engines[0]), []
        for name in args.engines:
            cell = form.format(row[name][figure]) if name in row else "failed"
            if base and name in row:
                ratios[name].append(row[name][figure] / base[figure])
                cell += f" {ratios[name][-1]:6.2f}x"
            cells.append(cell)
        print_row(program["name"], cells)
    means = [f"({len(r)}) {statistics.geometric_mean(r):6.2f}x" if r else "-" for r in ratios.values()]
    print_row("geomean", means)
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))
    ours = [name for name in args.engines if ENGINES[name].runtime == "wager"]
    return int(any(name not in row for row in results.values() for name in ours))


if __name__ == "__main__":
    sys.exit(main())
