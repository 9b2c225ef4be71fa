#!/usr/bin/env python3
"""Send `wager serve` many requests, among them traps, timeouts, slow clients and clients that vanish. For Linux.

After each tenth, the clients pause and the server's memory, mappings and descriptors are read. The exit status is 1 if
a request gets the wrong answer, or if one of those grows.
"""

import argparse
import collections
import http.client
import random
import socket
import struct
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from servers import HOST, Server, serving

CLIENTS, STAGES = 16, 10
TIMEOUT, CLIENT_TIMEOUT = 1.0, 1.0
# What the later half of the stages may have beyond the earlier: allocators and pools keep a varying amount.
SLACK_MIB, SLACK_MAPPINGS = 8, 100


def exchange(connection: http.client.HTTPConnection, path: str, status: int, body: str) -> None:
    connection.request("GET", path)
    response = connection.getresponse()
    answer = (response.status, response.read().decode())
    if answer != (status, body):
        raise AssertionError(f"{path} got {answer}")


def ask(port: int, path: str, status: int, body: str) -> None:
    with closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
        exchange(connection, path, status, body)


def begin(port: int, text: str) -> socket.socket:
    client = socket.create_connection((HOST, port), timeout=60)
    client.sendall(text.encode())
    return client


def request(path: str) -> str:
    return f"GET {path} HTTP/1.1\r\nhost: soak\r\n\r\n"


def vanish(port: int, text: str, reads: bool = False) -> None:
    with begin(port, text) as client:
        if reads:
            client.recv(100)
        else:
            time.sleep(0.002)
        if random.random() < 0.5:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def stall(port: int, text: str) -> None:
    """The server must hang up; otherwise this times out."""
    with begin(port, text) as client, suppress(ConnectionResetError):
        time.sleep(2 * max(TIMEOUT, CLIENT_TIMEOUT))
        while client.recv(1 << 20):
            pass


def trickle(port: int) -> None:
    with begin(port, "") as client:
        for line in request("/hello").splitlines(keepends=True):
            time.sleep(0.02)
            client.sendall(line.encode())
        if not client.recv(100).startswith(b"HTTP/1.1 200"):
            raise AssertionError("a slow client got no answer")


FAILURE = "500 Internal Server Error\n"
# With how many in 10,000 requests are of each kind.
KINDS: dict[str, tuple[int, Callable[[int], None]]] = {
    "good": (8500, partial(ask, path="/hello", status=200, body="Hello, /hello\n")),
    "trap": (1000, partial(ask, path="/trap", status=500, body=FAILURE)),
    "timeout": (5, partial(ask, path="/spin", status=500, body=FAILURE)),
    "slow request": (55, trickle),
    "stalled request": (10, partial(stall, text="GET /hello HTTP/1.1\r\nho")),
    "stalled reader": (10, partial(stall, text=request("/endless"))),
    "gone in its request": (200, partial(vanish, text="GET /hel")),
    "gone before the answer": (120, partial(vanish, text=request("/spin"))),
    "gone in the answer": (100, partial(vanish, text=request("/endless"), reads=True)),
}


def measure(server: Server) -> tuple[float, int, int]:
    time.sleep(2 * max(TIMEOUT, CLIENT_TIMEOUT))
    process = Path(f"/proc/{server.process.pid}")
    resident = next(line for line in (process / "status").read_text().splitlines() if line.startswith("VmRSS"))
    mappings = len((process / "maps").read_text().splitlines())
    return int(resident.split()[1]) / 1024, mappings, len(list((process / "fd").iterdir()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wager")
    parser.add_argument("--requests", type=int, default=200_000)
    arguments = parser.parse_args()

    weights = [weight for weight, _ in KINDS.values()]
    counts: collections.Counter[str] = collections.Counter()
    samples = []
    options = ["--no-cache", "--timeout", f"{TIMEOUT:g}s", "--client-timeout", f"{CLIENT_TIMEOUT:g}s"]
    guest = Path(__file__).with_name("soak.wat")
    print("| Requests | Resident MiB | Mappings | Descriptors |\n| --- | --- | --- | --- |")
    with serving(arguments.wager, options, guest) as server, ThreadPoolExecutor(CLIENTS) as clients:
        for stage in range(STAGES):
            kinds = random.Random(stage).choices(list(KINDS), weights, k=arguments.requests // STAGES)
            # Raises the failure of any client.
            list(clients.map(lambda kind: KINDS[kind][1](server.port), kinds))
            counts.update(kinds)
            samples.append(measure(server))
            print("| {:,} | {:.1f} | {} | {} |".format(counts.total(), *samples[-1]), flush=True)
        server.process.terminate()
        status = server.process.wait(60)
    print("\n" + ", ".join(f"{kind}: {count:,}" for kind, count in counts.most_common()))

    slacks = {"memory": SLACK_MIB, "mappings": SLACK_MAPPINGS, "descriptors": 0}
    problems = [f"the server ended with {status}"] if status else []
    for (name, slack), values in zip(slacks.items(), zip(*samples, strict=True), strict=True):
        if max(values[STAGES // 2 :]) > max(values[: STAGES // 2]) + slack:
            problems.append(f"{name} grew")
    print("; ".join(problems) or "all are flat")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
