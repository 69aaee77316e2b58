"""A kernel's call, packed into a row of whole numbers so that any thread can make it without the GIL."""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import register_jitable

from gibbsflow_kernels.cpu.common import c_function, inline, intrinsic, kernel
from gibbsflow_kernels.layout import Array

ROW = 256  # int64s: the address of the code to run, and then the arguments
_WORD = ir.IntType(64)

shared: Any = register_jitable(error_model="numpy", no_cfunc_wrapper=True)
"""Marks `function(task, *arguments)` as a kernel whose tasks a `ThreadPool` shares among its threads."""

# An entry is a C function that unpacks a row and calls a kernel. There is one for each set of argument types.
_entries: dict[tuple[Callable[..., None], int], Any] = {}


def pack(function: Callable[..., None], arguments: tuple, row: Array) -> None:
    """The row only points to the arguments' arrays, so the caller must keep those alive."""
    fingerprint = _writer(function)(row, arguments)
    if (function, fingerprint) not in _entries:
        kinds = numba.typeof(arguments)
        assert _fingerprint(kinds) == fingerprint
        _entries.setdefault((function, fingerprint), _compile_entry(function, kinds))
    row[0] = _entries[function, fingerprint].address


def _fingerprint(kinds: Any) -> int:
    """A number that stands for the arguments' types, as `numba.typeof` is too slow for every call."""
    return int.from_bytes(sha256(str(kinds).encode()).digest()[:7])


@cache
def _writer(function: Callable[..., None]) -> Any:
    """Each kernel has its own, so that processes that compile different kernels write different files."""

    def write(row: Array, arguments: tuple) -> int:
        return _store(row.ctypes.data + 8, arguments)

    write.__qualname__ = f"write_{function.__name__}"
    # The call is too short to release the GIL. Without Numba's runtime, the arrays come without reference
    # counts, which would be freed on return.
    return kernel(write, nogil=False, _nrt=False)


def _compile_entry(function: Callable[..., None], kinds: Any) -> Any:
    def entry(task: int, arguments: Any) -> int:
        function(task, *arguments[0])
        return 1  # After an error, Numba prints it and returns 0.

    # Processes that write to one name in Numba's cache at once can file code under the wrong types.
    entry.__qualname__ = f"{function.__name__}_{_fingerprint(kinds):x}"
    return c_function(entry, types.int64(types.int64, types.CPointer(kinds)))


@intrinsic
def _store(_: Any, address: Any, arguments: Any) -> Any:
    """Copy the arguments to an address, and return their fingerprint."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        assert context.get_abi_sizeof(values[1].type) <= 8 * (ROW - 1)
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()))
        return _WORD(_fingerprint(arguments))

    return types.int64(types.int64, arguments), emit


@intrinsic
def _call_at(_: Any, entry: Any, task: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_WORD, [_WORD, _WORD])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return types.int64(types.int64, types.int64, types.int64), emit


@inline
def call(row: Array, task: int) -> bool:
    """Make a packed call for one task. Returns whether it succeeded."""
    return _call_at(row[0], task, row.ctypes.data + 8) == 1
