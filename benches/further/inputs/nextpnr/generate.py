"""Write netlists of lookup tables and flip-flops, to be placed and routed, in the current directory."""

import json
import random
from pathlib import Path

CLOCK, INPUT, FIRST_NET = 2, 3, 4


def cell(kind: str, inputs: dict[str, int], output: str, net: int, parameters: dict[str, str]) -> dict[str, object]:
    return {
        "type": kind,
        "parameters": parameters,
        "port_directions": {**dict.fromkeys(inputs, "input"), output: "output"},
        "connections": {port: [bit] for port, bit in {**inputs, output: net}.items()},
    }


def netlist(stages: int) -> str:
    rng, cells = random.Random(stages), {}
    for stage in range(stages):
        sources = [FIRST_NET + 2 * ((stage - distance) % stages) + 1 for distance in rng.sample(range(1, 16), 4)]
        inputs = {f"I{pin}": net if stage or pin else INPUT for pin, net in enumerate(sources)}
        net = FIRST_NET + 2 * stage
        cells[f"lut{stage}"] = cell("SB_LUT4", inputs, "O", net, {"LUT_INIT": f"{rng.getrandbits(16):016b}"})
        cells[f"ff{stage}"] = cell("SB_DFF", {"C": CLOCK, "D": net}, "Q", net + 1, {})
    pins = [("clock", "input", CLOCK), ("in", "input", INPUT), ("out", "output", FIRST_NET + 1)]
    ports = {name: {"direction": direction, "bits": [net]} for name, direction, net in pins}
    return json.dumps(
        {"modules": {"top": {"attributes": {"top": "1"}, "ports": ports, "cells": cells, "netnames": {}}}}
    )


Path("short.json").write_text(netlist(16))
Path("long.json").write_text(netlist(1000))
