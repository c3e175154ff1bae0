"""The process's memory: reusing what passes free, and giving it back at the end."""

import ctypes
import platform

import torch

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def retain_freed() -> None:
    """Have glibc keep freed activations, not return their pages and fault them in at each layer."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _GLIBC.mallopt(_M_TOP_PAD, 64 << 20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def release(device: torch.device) -> None:
    """Return freed memory to the system."""
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an error type for it; the other allocators say it in words.
    signs = (
        "out of memory",
        "can't allocate memory",
        "not enough memory",
        "ALLOC_FAILED",
        "Invalid buffer size",
    )
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )
