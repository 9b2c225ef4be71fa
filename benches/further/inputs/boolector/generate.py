"""Write problems for the solver in the current directory: that a product by shifts and sums equals `bvmul`."""

from pathlib import Path


def problem(bits: int) -> str:
    lines = ["(set-logic QF_BV)", *(f"(declare-fun {name} () (_ BitVec {bits}))" for name in "ab")]
    total = f"(_ bv0 {bits})"
    for bit in range(bits):
        term = f"(ite (= ((_ extract {bit} {bit}) a) #b1) (bvshl b (_ bv{bit} {bits})) (_ bv0 {bits}))"
        total = f"(bvadd {term} {total})"
    return "\n".join([*lines, f"(assert (distinct (bvmul a b) {total}))", "(check-sat)", "(exit)", ""])


Path("short.smt2").write_text(problem(5))
Path("long.smt2").write_text(problem(8))
