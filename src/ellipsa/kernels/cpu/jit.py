"""The two decorators that compile a function, and the argument types of a kernel."""

import functools
import hashlib
import inspect
import re
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, cast

import numba
from llvmlite import binding
from numba import config, types
from numba.core.errors import NumbaError

from ellipsa.arrays import Floats, Integers

Function = TypeVar("Function", bound=Callable[..., Any])

# Inputs are declared read-only, and rows with any strides, so that one compiled form serves every array.
Strided: TypeAlias = Annotated[Floats, types.Array(types.float64, 1, "A", readonly=True)]
StridedRows: TypeAlias = Annotated[Floats, types.Array(types.float64, 2, "A", readonly=True)]
In1: TypeAlias = Annotated[Floats, types.Array(types.float64, 1, "C", readonly=True)]
In2: TypeAlias = Annotated[Floats, types.Array(types.float64, 2, "C", readonly=True)]
In3: TypeAlias = Annotated[Floats, types.Array(types.float64, 3, "C", readonly=True)]
Index1: TypeAlias = Annotated[Integers, types.Array(types.int64, 1, "C", readonly=True)]
Index2: TypeAlias = Annotated[Integers, types.Array(types.int64, 2, "C", readonly=True)]
Out1: TypeAlias = Annotated[Floats, types.Array(types.float64, 1, "C")]
Out2: TypeAlias = Annotated[Floats, types.Array(types.float64, 2, "C")]
Out3: TypeAlias = Annotated[Floats, types.Array(types.float64, 3, "C")]
OutIndex1: TypeAlias = Annotated[Integers, types.Array(types.int64, 1, "C")]

CPU_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# Full fastmath would delete the NaN checks that mark missing cells.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. It has no wrapper for Python, from where a call would crash."""
    return cast(Function, _internal(function))


def inlined(function: Function) -> Function:
    """A small subroutine for inner loops, merged into each caller."""
    return cast(Function, _internal(function, forceinline=True))


def _internal(function: Any, **options: Any) -> Any:
    dispatcher = numba.njit(no_cpython_wrapper=True, **options, **_OPTIONS)(function)
    resolve = dispatcher.get_call_template
    # Left alone, Numba compiles a function once more for every constant that it is passed.
    dispatcher.get_call_template = lambda args, kws: resolve(tuple(map(types.unliteral, args)), kws)
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile a function on its first call, for the types in its annotations, and cache it on disk if possible."""
    compiled: Any = None
    lock = threading.Lock()

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            with lock:
                compiled = compiled or _compile(function)
        return compiled(*arguments)

    return cast(Function, call)


def _compile(function: Any) -> Any:
    signature = tuple(
        _SCALARS.get(parameter.annotation) or parameter.annotation.__metadata__[0]
        for parameter in inspect.signature(function).parameters.values()
    )
    # Numba names its cache file after the function, and by itself notices edits to that function's file alone.
    # Machines that share a folder must not share an index either, or one may load the code that another wrote.
    digest = hashlib.sha256(f"{_source_digest(function.__module__)} {CPU_FEATURES}".encode())
    function.__qualname__ += "_" + digest.hexdigest()[:12]
    try:
        dispatcher = _compile_cached(function, signature)
    except (RuntimeError, OSError):  # no cache folder is writable, or its disk is full
        dispatcher = numba.njit(**_OPTIONS)(function)
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


def _compile_cached(function: Any, signature: tuple[Any, ...]) -> Any:
    dispatcher = numba.njit(cache=True, **_OPTIONS)(function)
    try:
        dispatcher.compile(signature)
    except NumbaError:
        raise
    except Exception:  # a damaged file makes pickle raise almost anything
        dispatcher.recompile()  # empties the cache's index
        dispatcher.compile(signature)
    return dispatcher


@functools.cache
def _source_digest(module_name: str) -> str:
    """A digest of a module's source and of every kernel module that it imports, directly or not."""
    source = Path(sys.modules[module_name].__file__ or "").read_bytes()
    imported = re.findall(rb"^from (ellipsa\.kernels\.cpu\.[\w.]+) import", source, re.MULTILINE)
    digests = "".join(_source_digest(name.decode()) for name in imported)
    return hashlib.sha256(source + digests.encode()).hexdigest()[:12]
