"""Keeping the memory that one batch frees for the next."""

from functools import cache

import numpy as np

# Just under the largest block that glibc takes as a hint.
_HINT_BYTES = 31 * 2**20


@cache
def reuse_freed_memory() -> None:
    """Spare a loop over batches from taking its working arrays from the system anew each time.

    Linux's usual allocator hands back any free memory above twice the largest block freed so far,
    and touching fresh memory takes longer than our sums on it. So one large block is freed, unused,
    as any program may. Other allocators ignore it.
    """
    np.empty(_HINT_BYTES, np.uint8)
