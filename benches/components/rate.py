#!/usr/bin/env python3
"""Compare `wager serve` with `wasmtime serve`: the time to the first answer, and requests a second by `wrk -t1 -c16`.

Neither has a cache. Both stay up, and take turns under load, so that a drift of the machine meets them alike. The exit
status is 1 if a request fails, or if the two answer differently.
"""

import argparse
import http.client
import re
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

from servers import HOST, Server, serving

OPTIONS = ["-S", "cli", "-C", "cache=n"]
PATH = "/a?b"


def first_answer(server: Server) -> tuple[float, bytes]:
    with closing(http.client.HTTPConnection(HOST, server.port, timeout=600)) as connection:
        connection.request("GET", PATH)
        response = connection.getresponse()
        body = response.read()
    if response.status != 200:
        sys.exit(f"the first answer has the status {response.status}")
    return time.monotonic() - server.started, body


def rate(server: Server, seconds: int) -> float:
    command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "--timeout", "60s", f"http://{HOST}:{server.port}{PATH}"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.search(r"Requests/sec:\s*([\d.]+)", report)
    if not found or "Non-2xx" in report or "Socket errors" in report:
        sys.exit(f"requests failed:\n{report}")
    return float(found[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wager")
    parser.add_argument("wasmtime", help="a build with the features `serve` and `pooling-allocator`")
    parser.add_argument("handlers", nargs="+", type=Path, help="components that answer a GET of any path")
    parser.add_argument("--warm-up", type=int, default=15, help="seconds of load before the first round")
    parser.add_argument("--seconds", type=int, default=5, help="of each round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    print("| Handler | First answer: Wasmtime | Wager | Ratio | Requests a second: Wasmtime | Wager | Ratio |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    ratios = []
    for handler in arguments.handlers:
        with ExitStack() as stack:
            servers, firsts = [], []
            for runtime in arguments.wasmtime, arguments.wager:
                servers.append(stack.enter_context(serving(runtime, OPTIONS, handler)))
                firsts.append(first_answer(servers[-1]))
            (their_start, their_body), (our_start, our_body) = firsts
            if our_body != their_body:
                sys.exit(f"{handler}: Wager answers {our_body!r}, and Wasmtime {their_body!r}")
            # Wager first, so that its compiler is idle by the first round.
            for server in reversed(servers):
                rate(server, arguments.warm_up)
            rounds = [[rate(server, arguments.seconds) for server in servers] for _ in range(arguments.rounds)]
        theirs, ours = (statistics.median(rates) for rates in zip(*rounds, strict=True))
        ratios.append(ours / theirs)
        starts = f"{their_start:.2f} s | {our_start:.2f} s | {our_start / their_start:.2f}"
        print(f"| {handler.stem} | {starts} | {theirs:,.0f} | {ours:,.0f} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nGeometric mean of the ratios of the rates: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
