import platform
import subprocess
import sys

import pytest

BATCHES = """
import resource
import numpy as np
from neuralrft.memory import reuse_freed_memory

def fresh_pages():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(20):
        arrays = [np.ones(50_000) for _ in range(40)]
        del arrays
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(fresh_pages())
reuse_freed_memory()
print(fresh_pages())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the hint is for glibc")
def test_batches_stop_taking_fresh_pages():
    before, after = map(int, subprocess.check_output([sys.executable, "-c", BATCHES]).split())
    if before < 20_000:
        pytest.skip("this system gives out few fresh pages anyway")
    assert after < before / 5
