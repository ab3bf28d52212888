"""Whole commands against Python's time to import NumPy and pandas, by the wall clock."""

import subprocess
import sys
import time
from typing import Any

from timing import row

BASELINE = ["-c", "import numpy, pandas"]
COMMANDS = {"--help": 1, "predict head-roll": 1 / 3}


def seconds(arguments: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def run(quick: bool) -> list[dict[str, Any]]:
    rows = []
    for command, target in COMMANDS.items():
        ours = ["-m", "neuralrft", *command.split()]
        turns = [(seconds(ours), seconds(BASELINE)) for _ in range(1 if quick else 15)]
        best = [min(times) for times in zip(*turns, strict=True)]
        rows.append(row(f"neuralrft {command}", BASELINE[1], best, target))
    return rows
