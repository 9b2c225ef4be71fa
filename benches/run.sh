#!/usr/bin/env bash
# Gets all that a comparison needs, checks every output and prints the table. See README.md.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
data=${BENCH_DIR:-$here/../target/benches}

usage() {
  echo "usage: run.sh programs|further|native|guests|kernels|managed|cliffs short|long ENGINE ... [--only PROGRAM ...] [OPTION ...]" >&2
  echo "'compare.py --help' lists the engines and the options." >&2
  exit 2
}
[ $# -ge 3 ] && { [ "$1" = native ] || [ -f "$here/$1/manifest.json" ]; } || usage
suite=$1 workload=$2
shift 2

# The words before the first option are engines, and those after --only are programs.
peers=() only=() list=engines
for word in "$@"; do
  case $list:$word in
    *:--only) list=only ;;
    *:--*) list=other ;;
    only:*) only+=("$word") ;;
    engines:wasmtime* | engines:winch) [ -n "${WASMTIME:-}" ] || peers+=(wasmtime) ;;
    engines:wasmi) [ -n "${WASMI:-}" ] || peers+=(wasmi) ;;
    engines:v8) [ -n "${NODE:-}" ] || peers+=(node) ;;
    engines:llvm-warm) [ -n "${WASMER:-}" ] || peers+=(wasmer) ;;
    engines:wager*)
      if [ -z "${WAGER:-}" ]; then
        cargo build --release --locked --manifest-path "$here/../Cargo.toml" -p wager-cli
        export WAGER=${CARGO_TARGET_DIR:-$here/../target}/release/wager
      fi ;;
  esac
done
if [ ${#peers[@]} -gt 0 ]; then
  "$here/peers.sh" "$data/peers" "${peers[@]}"
  . "$data/peers/env"
fi

mkdir -p "$data/$suite"
manifest=$here/$suite/manifest.json
case $suite in
  programs | further) "$here/fetch.py" "$manifest" "$data/$suite" "${only[@]}" >&2 ;;
  native)
    "$here/build_native.py" "$data/native" "${only[@]}" >&2
    manifest=$data/native/manifest.json ;;
  guests)
    "$here/fetch.py" "$here/programs/manifest.json" "$data/guests" lua cpython >&2
    "$here/fetch.py" "$here/further/manifest.json" "$data/guests" quickjs >&2
    cp -rp "$here/guests/scripts" "$data/guests" ;;
  cliffs) "$here/cliffs/generate.py" "$data/cliffs" ;;
  kernels) "$here/kernels/build.sh" "$data/kernels" ;;
  managed) cp -p "$here"/managed/*.wat "$data/managed" ;;
esac
exec "$here/compare.py" "$manifest" "$data/$suite" "$workload" "$@"
