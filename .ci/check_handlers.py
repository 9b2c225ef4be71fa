#!/usr/bin/env python3
"""Check that every interpreter handler in an optimized x86-64 binary goes to the next by a jump.

Rust does not promise sibling calls. A handler that calls its successor instead grows the native stack with each
instruction that it runs. Calls to named functions are fine, and so are those through the global offset table, which is
how a position-independent binary reaches the C library and functions of other crates.

Usage: check_handlers.py BINARY
"""

import re
import subprocess
import sys

HANDLER = "wager::interpreter::machine::dispatch::threaded::handler"
FUNCTION = re.compile(r"^([0-9a-f]+) <(.*)>:$")
INSTRUCTION = re.compile(r"^\s*[0-9a-f]+:\t(?:notrack )?(\w+)\s*(.*)$")
REGISTER = re.compile(r"%(?:[re]?([a-d])[xlh]|[re]?(si|di|bp|sp)l?|(r\d+)[dwb]?)")
CALLEE_SAVED = {"b", "bp", "r12", "r13", "r14", "r15"}


def handlers(binary: str) -> dict[str, list[tuple[str, str]]]:
    """Each handler's mnemonics and operands, by address."""
    command = ["objdump", "--disassemble", "--demangle", "--no-show-raw-insn", binary]
    found: dict[str, list[tuple[str, str]]] = {}
    current: list[tuple[str, str]] | None = None
    for line in subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines():
        if function := FUNCTION.match(line):
            is_handler = re.match(rf"{HANDLER}($|::<|<|::h[0-9a-f]{{16}}|\.llvm)", function[2])
            current = found.setdefault(function[1], []) if is_handler else None
        elif current is not None and (instruction := INSTRUCTION.match(line)):
            current.append((instruction[1], instruction[2]))
    return found


def dispatching_calls(code: list[tuple[str, str]]) -> list[str]:
    """The indirect calls whose target does not come from the global offset table."""
    calls = []
    # A function that is called repeatedly is first loaded from the table into a register.
    from_table: set[str] = set()
    for mnemonic, operands in code:
        if mnemonic.startswith("call"):
            register = REGISTER.fullmatch(operands.removeprefix("*"))
            is_known = "(%rip)" in operands or (register is not None and family(register) in from_table)
            if operands.startswith("*") and not is_known:
                calls.append(f"{mnemonic} {operands}")
            from_table &= CALLEE_SAVED
        elif not mnemonic.startswith(("cmp", "test", "push", "j")):
            source, _, target = operands.partition("#")[0].strip().rpartition(",")
            if register := REGISTER.fullmatch(target):
                from_table.discard(family(register))
                if mnemonic in ("mov", "lea") and source.endswith("(%rip)"):
                    from_table.add(family(register))
    return calls


def family(register: re.Match[str]) -> str:
    """One name for a register of any width."""
    return register[1] or register[2] or register[3]


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    found = handlers(sys.argv[1])
    if not found:
        sys.exit(f"{sys.argv[1]} has no function named {HANDLER}")
    faulty = {address: calls for address, code in found.items() if (calls := dispatching_calls(code))}
    for address, calls in faulty.items():
        print(f"the handler at 0x{address} has an indirect call: {'; '.join(calls)}")
    print(f"{len(found)} handlers, {len(faulty)} with an indirect call")
    return int(bool(faulty))


if __name__ == "__main__":
    sys.exit(main())
