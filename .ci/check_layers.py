#!/usr/bin/env python3
"""Check that in each crate a top-level module uses only those below it, and that few files have unsafe code.

It reads paths from the source text, without comments and literals. A method call names no path, so it cannot see that
one module adds methods to another's type.

Usage: check_layers.py [REPOSITORY]
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Crate:
    folder: str
    # Bottom first. A module that does not exist is ignored.
    layers: list[str]
    # The layer that the names at the crate's root count as. Without one, they are above all.
    root_layer: str | None = None
    # The layers that may use only what the root makes public.
    public_only: set[str] = field(default_factory=set)
    # The other crates that a layer may not name.
    banned_crates: dict[str, set[str]] = field(default_factory=dict)
    max_unsafe_files: int = 0
    # The folders in `sys` of which a build has only a few. Each has a bound of its own.
    platforms: set[str] = field(default_factory=set)


MAX_UNSAFE_FILES_OF_A_PLATFORM = 4


CRATES = [
    Crate(
        "compiler/src",
        layers=[
            "limits",
            "repr",
            "module",
            "abi",
            "bytecode",
            "profile",
            "quick",
            "region",
            "deopt",
            "artifact",
            "target",
            "request",
            "inline",
            "graph",
            "passes",
            "codegen",
        ],
    ),
    Crate(
        "runtime/src",
        layers=[
            "error",
            "sys",
            "settings",
            "vm",
            "exec",
            "interpreter",
            "tiering",
            "api",
            "component",
            "unchecked",
            "profile",
            "wasi",
        ],
        root_layer="api",
        public_only={"wasi"},
        banned_crates={"sys": {"wager_compiler", "wasmparser"}},
        max_unsafe_files=30,
        platforms={"unix", "windows", "linux", "macos", "x86_64", "aarch64", "portable"},
    ),
]

ROOT = "the crate's root"

TOKEN = re.compile(
    r"""
    (?P<skipped>
        //[^\n]*
      | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes)
      | [bc]?"(?:\\.|[^"\\])*"
      | b?'(?:\\.[^']*|[^'\\])'
    )
    | /\* | \w+ | :: | \S
    """,
    re.VERBOSE | re.DOTALL,
)
COMMENT_MARK = re.compile(r"/\*|\*/")


class Source:
    """The tokens of a Rust file, without its comments and literals."""

    def __init__(self, text: str) -> None:
        self.tokens: list[str] = []
        self.lines: list[int] = []
        position = 0
        line = 1
        while token := TOKEN.search(text, position):
            end = end_of_comment(text, token.start()) if token[0] == "/*" else token.end()
            line += text.count("\n", position, end)
            position = end
            if token[0] != "/*" and not token["skipped"]:
                self.tokens.append(token[0])
                self.lines.append(line)

    def names_after(self, *keywords: str) -> set[str]:
        """The token that follows each occurrence of these."""
        count = len(keywords)
        return {name for at, name in enumerate(self.tokens) if tuple(self.tokens[max(at - count, 0) : at]) == keywords}

    def exported_macros(self) -> set[str]:
        marks = (at for at, token in enumerate(self.tokens) if token == "macro_export")
        return {self.tokens[self.tokens.index("macro_rules", at) + 2] for at in marks}

    def read_tree(self, at: int, prefix: list[str]) -> tuple[list[list[str]], int]:
        """The paths of the use tree or plain path at this token, and the position after it."""
        if self.tokens[at] != "{":
            path = [*prefix, self.tokens[at]]
            if self.tokens[at + 1 : at + 2] == ["::"] and self.tokens[at + 2] != "<":
                return self.read_tree(at + 2, path)
            return [path], at + 1
        paths: list[list[str]] = []
        at += 1
        while self.tokens[at] != "}":
            found, at = self.read_tree(at, prefix)
            paths += found
            while self.tokens[at] not in (",", "}"):
                at += 1
            at += self.tokens[at] == ","
        return paths, at + 1

    def paths(self, module: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each path that starts with `crate` or `super`, with its line, as seen from the crate's root."""
        # For each open brace, the module that holds what follows it.
        scopes = [module]
        at = 0
        while at < len(self.tokens):
            token = self.tokens[at]
            if token in ("crate", "super") and self.tokens[at + 1] in ("::", "as"):
                paths, end = self.read_tree(at, [])
                yield from ((self.lines[at], resolve(path, scopes[-1])) for path in paths)
                at = end
                continue
            if token == "{":
                scopes.append([*scopes[-1], self.tokens[at - 1]] if self.tokens[at - 2] == "mod" else scopes[-1])
            elif token == "}":
                scopes.pop()
            at += 1


def end_of_comment(text: str, start: int) -> int:
    """Block comments nest."""
    depth = 0
    for mark in COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return len(text)


def resolve(path: list[str], module: list[str]) -> list[str]:
    resolved = list(module)
    for name in path:
        if name == "crate":
            resolved = []
        elif name == "super":
            resolved.pop()
        elif name != "self":
            resolved.append(name)
    return resolved


def module_of(file: Path) -> list[str]:
    """`file` is relative to the crate's source folder."""
    return list(file.parent.parts) + ([] if file.stem == "mod" else [file.stem])


def broken_rules(crate: Crate, sources: dict[Path, Source], root: Source) -> Iterator[tuple[str, str, str]]:
    """Each use that is not allowed, as its place, its layer and what it uses."""
    ranks = {name: rank for rank, name in enumerate(crate.layers)}
    private_layers = set(crate.layers) - root.names_after("pub", "mod")
    # An exported macro is named at the root or by no path at all, wherever it is defined.
    macros = {name: module_of(file)[0] for file, source in sources.items() for name in source.exported_macros()}
    for file, source in sources.items():
        module = module_of(file)
        layer = module[0]
        # Each with its line, and whether it is named through the root.
        uses: list[tuple[int, str, bool]] = []
        for line, path in source.paths(module):
            if path and path[0] in ranks:
                uses.append((line, path[0], False))
            elif not path or path[0] not in macros:
                uses.append((line, crate.root_layer or ROOT, True))
        for line, token in zip(source.lines, source.tokens, strict=True):
            if token in macros or token in crate.banned_crates.get(layer, ()):
                uses.append((line, macros.get(token, token), False))
        for line, used, is_through_root in uses:
            is_upward = ranks.get(used, len(ranks)) > ranks[layer]
            is_private = layer in crate.public_only and used in private_layers and not is_through_root
            if used != layer and (is_upward or is_private):
                yield f"{crate.folder}/{file}:{line}", layer, used


def problems(crate: Crate, repository: Path) -> Iterator[str]:
    folder = repository / crate.folder
    sources = {file.relative_to(folder): Source(file.read_text()) for file in sorted(folder.rglob("*.rs"))}
    by_platform: dict[str | None, list[str]] = {}
    for file in (file for file, source in sources.items() if "unsafe" in source.tokens):
        is_platform = file.parts[0] == "sys" and file.parts[1] in crate.platforms
        by_platform.setdefault(file.parts[1] if is_platform else None, []).append(str(file))
    for platform, files in by_platform.items():
        most = MAX_UNSAFE_FILES_OF_A_PLATFORM if platform else crate.max_unsafe_files
        if len(files) > most:
            yield f"{crate.folder}: {len(files)} files have unsafe code, and at most {most} may: {', '.join(files)}"

    root = sources.pop(Path("lib.rs"))
    if unknown := {module_of(file)[0] for file in sources} - set(crate.layers):
        yield f"{crate.folder}: give {', '.join(sorted(unknown))} a place among the layers in {Path(__file__).name}"
        return
    for place, layer, used in broken_rules(crate, sources, root):
        yield f"{place}: {layer} may not use {used}"


def main() -> int:
    repository = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    found = [problem for crate in CRATES for problem in problems(crate, repository)]
    print("\n".join(found) or "every module keeps to its layer")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
