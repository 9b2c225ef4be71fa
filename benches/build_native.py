#!/usr/bin/env python3
"""Build the C programs of the other suites both for Wasm and for this processor.

Usage: build_native.py DIRECTORY [NAME ...]      (all programs when none is named)

Both builds have the same sources, compiler and level. The native one lies beside its module, with the suffix .native,
where compare.py's `native` engine finds it. DIRECTORY/manifest.json lists the programs.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import fetch

BENCHES = Path(__file__).resolve().parent
WASM_ONLY = ("--target", "-Xclang", "-m", "-Wl,", "-D_WASI", "-lwasi")
NATIVE_ONLY = ("-DZSTD_DISABLE_ASM", "-Wl,--no-as-needed", "-lm")


def is_built_by_clang(program: fetch.Json) -> bool:
    command: list[str] = program["source"].get("build", {}).get("command", [""])
    return command[0].startswith("clang")


def build_native(program: fetch.Json, suite: Path, directory: Path) -> None:
    """Does nothing if there is a build already: fetching a changed program empties its directory."""
    source, wasm = program["source"], directory / program["wasm"]
    if wasm.with_suffix(".native").exists():
        return
    command = [word for word in source["build"]["command"] if not word.startswith(WASM_ONLY)]
    recipe = {**source["build"], "command": [*command, *NATIVE_ONLY]}
    with tempfile.TemporaryDirectory() as scratch:
        root = fetch.DOWNLOADERS[source["registry"]](source["package"], source["version"], Path(scratch))
        fetch.build(recipe, suite / "inputs" / program["name"] / "driver", root, Path(scratch) / wasm.name)
        shutil.copy(root / wasm.name, wasm.with_suffix(".native"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path, help="where to put the programs")
    parser.add_argument("names", nargs="*", help="the programs to build (default: all)")
    args = parser.parse_args()
    programs = {
        program["name"]: (program, suite)
        for suite in (BENCHES / "programs", BENCHES / "further")
        for program in json.loads((suite / "manifest.json").read_text())
        if is_built_by_clang(program)
    }
    if unknown := [name for name in args.names if name not in programs]:
        parser.error(f"unknown program: {', '.join(unknown)}")

    directory = args.directory.resolve()
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "manifest.json").write_text(json.dumps([program for program, _ in programs.values()]))
    status = 0
    for name in args.names or programs:
        try:
            fetch.fetch(*programs[name], directory)
            build_native(*programs[name], directory)
            print(f"{name}: ok", flush=True)
        except (fetch.FetchError, OSError) as error:
            print(f"{name}: {error}", file=sys.stderr, flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
