"""Every private numba name that `kernels/numba_internals.py` uses. If one fails, adapt that module to the release."""

import inspect
import pkgutil

import numba
import pytest

PARAMETERS_BY_NAME = {
    "numba.core.registry:CPUDispatcher.compile": ["self", "sig"],
    "numba.core.registry:CPUDispatcher.get_call_template": ["self", "args", "kws"],
    "numba.core.caching:NullCache.load_overload": ["self", "sig", "target_context"],
    "numba.core.caching:NullCache.save_overload": ["self", "sig", "cres"],
    "numba.core.compiler:CompileResult._reduce": ["self"],
    "numba.core.compiler:CompileResult._rebuild": ["target_context", "libdata"],
    "numba.core.compiler_lock:global_compiler_lock.is_locked": [],
    "numba.core.compiler:Compiler.compile_extra": ["self", "func"],
    "numba.core.codegen:JITCodeLibrary._optimize_functions": ["self", "ll_module"],
    "numba.core.codegen:JITCodeLibrary._optimize_final_module": ["self"],
    "numba.core.codegen:CPUCodegen.magic_tuple": ["self"],
    "numba.core.event:install_listener": ["kind", "listener"],
    "numba.core.serialize:dumps": ["obj"],
}
HINT = f"changed in numba {numba.__version__}: adapt fibad_solver/kernels/numba_internals.py"


@pytest.mark.parametrize(("name", "expected"), PARAMETERS_BY_NAME.items())
def test_private_function_has_expected_parameters(name, expected):
    try:
        parameters = list(inspect.signature(pkgutil.resolve_name(name)).parameters)
    except (ImportError, AttributeError) as error:
        pytest.fail(f"{name} {HINT} ({error})")
    assert parameters[: len(expected)] == expected, f"{name} {HINT}"


@pytest.mark.parametrize("option", ["_nrt", "no_cfunc_wrapper", "no_cpython_wrapper", "forceinline"])
def test_private_target_option_exists(option):
    assert hasattr(pkgutil.resolve_name("numba.core.cpu:CPUTargetOptions"), option), f"{option} {HINT}"


def test_dispatcher_has_cache_attribute():
    assert hasattr(numba.njit(lambda: 0), "_cache"), f"Dispatcher._cache {HINT}"
