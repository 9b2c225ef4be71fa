#!/usr/bin/env bash
# Installs the rival runtimes under DIR and writes DIR/env, to be sourced before compare.py.
# Usage: peers.sh DIR [clang] [wasmtime] [wasmi] [node] [wasmer]      (default: all)
# Wasmtime takes about 15 minutes to build on two cores, the others a few minutes in all.
set -euo pipefail
mkdir -p "${1:?usage: peers.sh DIR [PEER ...]}"
dir=$(cd "$1" && pwd)
shift
[ $# -gt 0 ] || set -- clang node wasmer wasmi wasmtime
wasmtime_features=run,compile,wat,wast,cranelift,winch,parallel-compilation,gc,gc-drc,gc-copying,threads,cache
wasmtime_features+=,component-model,component-model-async,serve,wasi-http,pooling-allocator,clap/default

for peer in "$@"; do
  [ ! -x "$dir/$peer/bin/$peer" ] || continue
  case $peer in
    clang)
      apt-get update -qq
      apt-get install -y -qq --no-install-recommends clang-19 lld-19 wasi-libc \
        libclang-rt-19-dev-wasm32 libc++-19-dev-wasm32 libc++abi-19-dev-wasm32 ;;
    node) micromamba create -y -q -p "$dir/node" -c conda-forge nodejs=26 ;;
    wasmer) micromamba create -y -q -p "$dir/wasmer" -c conda-forge wasmer=7 ;;
    wasmi) cargo install --locked --root "$dir/wasmi" wasmi_cli@2.0.0 --features simd ;;
    wasmtime)
      cargo install --locked --root "$dir/wasmtime" wasmtime-cli@48.0.8 \
        --no-default-features --features "$wasmtime_features" ;;
    *) echo "peers.sh: unknown peer: $peer" >&2; exit 2 ;;
  esac
done
for peer in wasmtime wasmi node wasmer; do
  # A runtime that the caller has already named stays as it is.
  printf 'export %s=${%s:-%q}\n' "${peer^^}" "${peer^^}" "$dir/$peer/bin/$peer"
done > "$dir/env"
