"""What `device=auto` and `dtype=auto` mean on this machine.

Both enter a model's identity, which a stored run needs without the seconds that torch takes to
import. So torch's build and the GPU driver are asked directly.
"""

import ctypes
import dataclasses
import importlib.util
import platform
import runpy
import sys
from pathlib import Path

from zheval.models.local.options import LocalOptions


def settle(options: LocalOptions) -> LocalOptions:
    """The options with a definite device and dtype."""
    device = _best_device() if options.device == "auto" else options.device
    dtype = options.dtype
    if dtype == "auto":
        dtype = "bfloat16" if device_kind(device) == "cuda" else "float32"
    return dataclasses.replace(options, device=device, dtype=dtype)


def device_kind(device: str) -> str:
    """`cpu`, `cuda` or `mps`."""
    return "cuda" if device == "spread" else device.partition(":")[0]


def _best_device() -> str:
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return "mps"
    build = _torch_build()
    if (build.get("cuda") and _cuda_gpus()) or (build.get("hip") and Path("/dev/kfd").exists()):
        return "cuda"
    return "cpu"


def _torch_build() -> dict[str, object]:
    """The names in `torch.version`, a module of constants."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return {}
    return runpy.run_path(str(Path(spec.origin).with_name("version.py")))


def _cuda_gpus() -> int:
    """How many GPUs the driver offers, which heeds `CUDA_VISIBLE_DEVICES`."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value
