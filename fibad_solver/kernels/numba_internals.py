"""The only module that uses numba's private API: the dispatcher, the cache protocol and the compiler's events.

`tests/kernels/test_numba_internals.py` lists every private name, and fails if numba changes one.
"""

import contextlib
import gc
import pickle
import time
from collections.abc import Callable, Iterator
from typing import Any

import numba
from llvmlite.binding import Linkage
from numba.core import event, serialize
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from fibad_solver.kernels.cache import CacheEntries, report_first_miss

_TARGET_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def create_dispatcher(function: Callable[..., Any], is_inlined: bool) -> Callable[..., Any]:
    """Return a lazily compiled `function`: inlined into its callers, or else callable from Python and cached."""
    if is_inlined:
        options = {**_TARGET_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
        return _Dispatcher(function, targetoptions=options, pipeline_class=_InlineCompiler)
    dispatcher = _Dispatcher(function, targetoptions=_TARGET_OPTIONS)
    dispatcher._cache = _KernelCache(function)
    return dispatcher


def is_compiling() -> bool:
    """Return whether the current thread is compiling a kernel."""
    return global_compiler_lock.is_locked()


class KernelLoadTimer(event.Listener):
    """Accumulates the time spent compiling kernels or loading them from the cache. Nested events count once."""

    def __init__(self, on_change: Callable[[bool], None]) -> None:
        self.seconds = 0.0
        self._on_change, self._depth, self._start_time = on_change, 0, 0.0

    def on_start(self, _event: event.Event) -> None:
        self._depth += 1
        if self._depth == 1:
            self._start_time = time.perf_counter()
            self._on_change(True)

    def on_end(self, _event: event.Event) -> None:
        self._depth -= 1
        if not self._depth:
            self._on_change(False)
            self.seconds += time.perf_counter() - self._start_time


@contextlib.contextmanager
def track_kernel_loading(on_change: Callable[[bool], None] = lambda _: None) -> Iterator[KernelLoadTimer]:
    """Time the kernel loads in this block. `on_change` receives True when a load starts and False when it ends."""
    with event.install_listener("numba:compiler_lock", KernelLoadTimer(on_change)) as timer:
        yield timer


class _Dispatcher(CPUDispatcher):
    """Compiles even if NUMBA_DISABLE_JIT is set, because kernels use intrinsics and cannot run as Python code."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Compile a callee for the types of its arguments, and not again for each constant that it receives."""
        return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), keywords)

    def compile(self, signature: Any) -> Any:
        """Compile with the cyclic garbage collector paused, because it would take a tenth of the time."""
        with global_compiler_lock, contextlib.ExitStack() as cleanup:
            cleanup.callback(setattr, numba.config, "DISABLE_JIT", numba.config.DISABLE_JIT)
            cleanup.callback(gc.enable if gc.isenabled() else gc.disable)
            numba.config.DISABLE_JIT = False
            gc.disable()
            return super().compile(signature)


class _InlineCompiler(Compiler):
    """Compiles a function into an `_InlineLibrary`."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _InlineLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _InlineLibrary(JITCodeLibrary):
    """The LLVM code of a function that is only ever inlined, so it needs no optimization or machine code of its own."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # callers link this copy
        for function, copy in zip(self._final_module.functions, self._shared_module.functions, strict=True):
            if function.linkage == Linkage.external and not function.is_declaration:
                copy.linkage = Linkage.linkonce_odr
            if not function.is_declaration:
                function.linkage = Linkage.available_externally


class _KernelCache(NullCache):
    """Adapts `CacheEntries` to numba's cache protocol."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._entries = CacheEntries(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (payload := self._entries.read(_build_cache_key(signature, context.codegen()))) is None:
            report_first_miss()
            return None
        # numba's own cache first loads all its function implementations, which takes 0.2 s and only compiling needs.
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # such addresses are valid in this process only
            self._entries.write(_build_cache_key(signature, compiled.codegen), serialize.dumps(compiled._reduce()))


def _build_cache_key(signature: Any, codegen: Any) -> str:
    return repr((signature, codegen.magic_tuple(), numba.__version__, numba.config.BOUNDSCHECK))
