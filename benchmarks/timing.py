"""What the benchmarks share."""

import time
from collections.abc import Callable
from typing import Any


def race(*jobs: Callable[[], object], repeats: int = 5) -> list[float]:
    """Each job's best CPU time in seconds. The jobs take turns, after one run to warm up."""
    best = [float("inf")] * len(jobs)
    for turn in range(repeats + 1):
        for i, job in enumerate(jobs):
            start = time.process_time()
            job()
            if turn:
                best[i] = min(best[i], time.process_time() - start)
    return best


def row(
    job: str, baseline: str, times: list[float], target: float | None, note: str = ""
) -> dict[str, Any]:
    """`times` are ours and the baseline's. `target` is the least that their ratio should be."""
    return {
        "job": job,
        "baseline": baseline,
        "ours_s": times[0],
        "baseline_s": times[1],
        "target": target,
        "note": note,
    }
