"""The CUDA sources compile with NVRTC, which needs no GPU."""

import ctypes
from importlib.metadata import PackageNotFoundError, files
from itertools import product

import pytest

from gibbsflow_kernels.gpu.launch import OPTIONS, SOURCES, source
from gibbsflow_kernels.gpu.shape import launch_shape, most_topics
from gibbsflow_kernels.layout import MAX_TOPICS, WIDTHS

H100, T4 = 227 * 1024, 64 * 1024  # shared memory that a block may have


@pytest.fixture(scope="module")
def nvrtc():
    try:
        libraries = {
            file.name.split(".")[0]: str(file.locate())
            for file in files("nvidia-cuda-nvrtc")
            if ".so" in file.name and "alt" not in file.name
        }
    except PackageNotFoundError:
        pytest.skip("nvidia-cuda-nvrtc is not installed")
    ctypes.CDLL(libraries["libnvrtc-builtins"], ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(libraries["libnvrtc"])


def compiler_log(nvrtc, file, names, architecture):
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source(file).encode(), file.encode(), 0, None, None)
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    options = [each.encode() for each in (*OPTIONS, f"--gpu-architecture={architecture}")]
    status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    return status, log.value.decode()


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("file", sorted(path.name for path in SOURCES.glob("*.cu")))
def test_kernels_compile_without_warnings(nvrtc, file, architecture):
    shapes = [(20, 4), (1024, 32), (10_000, 1024)] if file == "sample.cu" else []
    names = [launch_shape(size, width, size == 20, H100).name for size, width in shapes]
    names += [launch_shape(128, width, False, H100, own_alpha=True).name for width in (4, 256) if names]
    status, log = compiler_log(nvrtc, file, names, architecture)
    assert not status and not log, log


@pytest.mark.parametrize("shared_memory", [H100, T4])
def test_every_launch_fits_in_shared_memory(shared_memory):
    most = min(most_topics(shared_memory), MAX_TOPICS)
    for size in {*range(1, most, 97), most}:
        for width in WIDTHS.tolist():
            for same_alpha in True, False:
                shape = launch_shape(size, width, same_alpha, shared_memory)
                assert 32 <= shape.threads <= 1024
                assert shape.shared <= shared_memory - 1024


@pytest.mark.parametrize("shared_memory", [H100, 99 * 1024, T4])
def test_merging_down_needs_no_other_kernel(shared_memory):
    alphas = (True, False), (False, False), (False, True)
    for final, width, (same, own) in product([*range(2, 6000, 37), 256, 2048], WIDTHS.tolist(), alphas):
        plain = launch_shape(final, width, same, shared_memory, own)
        for size in final + 1, min(2 * final, 6000), min(3 * final, 6000), 6000:
            shape = launch_shape(size, width, same, shared_memory, own, final)
            assert shape.name == plain.name
            assert 32 <= shape.threads <= int(shape.name.split(", ")[2])
            assert shape.shared <= shared_memory - 6400


def test_an_h100_takes_any_number_of_topics():
    assert most_topics(H100) >= MAX_TOPICS
