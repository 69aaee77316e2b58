"""What GPUs this machine has. NVML, which comes with the driver, tells without making a CUDA context."""

import ctypes
import os
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple


class Gpu(NamedTuple):
    name: str
    memory: int


class Driver(NamedTuple):
    version: str
    cuda: tuple[int, int]
    """The newest CUDA that the driver can run."""
    gpus: list[Gpu]


@cache
def find_driver() -> Driver | None:
    """NVIDIA's driver, if one is running. Called through ctypes, as the base install has no CUDA package."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    if nvml.nvmlInit_v2() != 0:
        return None
    text, cuda, count = ctypes.create_string_buffer(96), ctypes.c_int(), ctypes.c_uint()
    nvml.nvmlSystemGetCudaDriverVersion(ctypes.byref(cuda))
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    gpus = []
    for index in range(count.value):
        handle, total_free_used = ctypes.c_void_p(), (ctypes.c_ulonglong * 3)()
        if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)) == 0:
            nvml.nvmlDeviceGetName(handle, text, len(text))
            nvml.nvmlDeviceGetMemoryInfo(handle, total_free_used)
            gpus.append(Gpu(text.value.decode(), total_free_used[0]))
    nvml.nvmlSystemGetDriverVersion(text, len(text))
    return Driver(text.value.decode(), (cuda.value // 1000, cuda.value % 1000 // 10), gpus)


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    driver = find_driver()
    present = [str(index) for index in range(len(driver.gpus))] if driver else []
    if not present or "CUDA_VISIBLE_DEVICES" not in os.environ:
        return present
    visible = []
    for entry in map(str.strip, os.environ["CUDA_VISIBLE_DEVICES"].split(",")):
        if entry not in present and not entry.startswith(("GPU-", "MIG-")):
            break  # CUDA also stops at the first entry that names no GPU.
        visible.append(entry)
    return visible


def install_command() -> str:
    """Installs the extra that suits this machine's driver."""
    driver = find_driver()
    return f'pip install "gibbsflow[cuda{12 if driver and driver.cuda < (13, 0) else 13}]"'


def gpu_obstacle() -> str | None:
    """Why this machine cannot sample on a GPU, as far as shows without starting CUDA."""
    driver = find_driver()
    if driver is None:
        return "no NVIDIA driver is running"
    if not driver.gpus:
        return "the NVIDIA driver finds no GPU"
    if not visible_gpus():
        return f"CUDA_VISIBLE_DEVICES={os.environ['CUDA_VISIBLE_DEVICES']!r} hides every GPU"
    if driver.cuda < (12, 0):
        return f"NVIDIA driver {driver.version} is older than CUDA 12; upgrade it"
    if find_spec("cupy") is None:
        return f"there is a GPU ({driver.gpus[0].name}) but CuPy is not installed; run {install_command()}"
    return None


class OpenGpu(NamedTuple):
    name: str
    free: int
    bus: str


def open_gpu() -> OpenGpu | str:
    """Start CUDA in this process and describe its GPU, or say why that fails."""
    if obstacle := gpu_obstacle():
        return obstacle
    try:
        import cupy

        cupy.cuda.nvrtc.getVersion()
        cupy.get_default_memory_pool().free_all_blocks()  # An earlier run's memory counts as free.
        device = cupy.cuda.Device()
        name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
        return OpenGpu(name, device.mem_info[0], device.pci_bus_id)
    except Exception as error:
        detail = " ".join(str(error).split())
        return f"CuPy cannot use the GPU ({detail}); {install_command()} installs what it needs"
