"""Keeping the C allocator from returning each step's tensors to the system."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # Parameters of glibc's `mallopt`.


def reuse_freed_memory() -> None:
    """By default glibc unmaps large blocks when they are freed, so every step faults them in anew.

    This holds for the rest of the process, whose memory then stays at its peak.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_MMAP_THRESHOLD, 2**30)
