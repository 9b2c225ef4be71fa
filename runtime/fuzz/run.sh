#!/usr/bin/env bash
# Fuzzes the module loader, the cache reader and WASI. Findings and the corpus go to target/fuzz.
# Usage: run.sh SECONDS [CARGO OPTION ...]      (--no-default-features leaves out the compiler, and builds sooner)
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=${1:?usage: run.sh SECONDS [CARGO OPTION ...]}
shift
out=${CARGO_TARGET_DIR:-$PWD/target}/fuzz
coverage="-C passes=sancov-module -C llvm-args=-sanitizer-coverage-level=3"
for part in inline-8bit-counters pc-table trace-compares; do
  coverage+=" -C llvm-args=-sanitizer-coverage-$part"
done
# Naming the target keeps these flags from build scripts.
triple=$(rustc --print host-tuple)
RUSTFLAGS="--cfg fuzzing -C opt-level=1 -C debuginfo=0 $coverage" \
  cargo build --locked -p wager-runtime --example fuzz --target "$triple" --target-dir "$out" "$@"
export CORPUS=$out/corpus
mkdir -p "$CORPUS"
# Wager handles the faults of Wasm code itself, and reserves much address space.
exec "$out/$triple/debug/examples/fuzz" "$CORPUS" -artifact_prefix="$out/" -max_total_time="$seconds" -max_len=2048 \
  -timeout=20 -handle_segv=0 -handle_bus=0 -handle_ill=0 -handle_fpe=0 -print_final_stats=1
