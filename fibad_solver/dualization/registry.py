"""The registry of backends, and the choice of a default for a problem."""

from dataclasses import replace

from fibad_solver.core.problem import Problem
from fibad_solver.dualization.backends.default.backend import DefaultBackend
from fibad_solver.dualization.backends.mmcs.backend import prefers_sparse_search
from fibad_solver.dualization.protocol import Backend
from fibad_solver.runtime.errors import UnsupportedError
from fibad_solver.runtime.specs import build_from_spec, format_spec

BackendLike = str | Backend

# If `DefaultBackend` does not support a problem, the first of these that does is used. `sat` precedes `mtminer`, which
# is faster on borders but runs out of memory before its first result if transversals are long.
BACKENDS = {
    "mmcs": "fibad_solver.dualization.backends.mmcs.backend:Mmcs",
    "zdd": "fibad_solver.dualization.backends.zdd:ZddBackend",
    "least-cost": "fibad_solver.dualization.min_cost.backend:LeastCost",
    "sat": "fibad_solver.dualization.backends.solver.backend:Sat",
    "border-diff": "fibad_solver.dualization.backends.border_diff:BorderDiff",
    "mtminer": "fibad_solver.dualization.backends.mtminer:MtMiner",
    "cp-sat": "fibad_solver.dualization.backends.solver.backend:CpSat",
}
_ALL_BACKENDS = {**BACKENDS, DefaultBackend.name: "fibad_solver.dualization.backends.default.backend:DefaultBackend"}


def make_backend(backend: BackendLike) -> Backend:
    """Instantiate the backend that a spec names. An instance is returned unchanged."""
    if isinstance(backend, str) and backend.partition(":")[0].strip() == "exec":
        from fibad_solver.dualization.backends.external import ExternalProgram  # imports subprocess and psutil

        return ExternalProgram(backend.partition(":")[2].strip())
    return build_from_spec(backend, _ALL_BACKENDS, Backend)


def choose_backend(problem: Problem, backend: BackendLike | None) -> Backend:
    """Return `backend`, or the default for `problem`. Raise `UnsupportedError` if it does not support `problem`."""
    requested = DefaultBackend() if backend is None else make_backend(backend)
    if not (feature := requested.unsupported(problem)):
        return requested
    for fallback in map(make_backend, BACKENDS):
        if not (fallback_feature := fallback.unsupported(problem)):
            break
    else:
        raise UnsupportedError(f"No backend can do {fallback_feature}.")
    if not isinstance(requested, DefaultBackend):
        raise UnsupportedError(
            f"The backend {format_spec(requested)} cannot do {feature}. The backend {fallback.name} can."
        )
    # With `delta`, `mmcs` has only its dense kernel, which is too slow for long transversals.
    if fallback.name == "mmcs" and prefers_sparse_search(replace(problem, delta=0)):
        return sat if not (sat := make_backend("sat")).unsupported(problem) else fallback
    return fallback
