"""The list of the built-in algorithms that a spec can name."""

import pkgutil
from typing import NamedTuple, get_args

from fibad_solver.approximation.registry import METHODS
from fibad_solver.dualization.registry import BACKENDS
from fibad_solver.itemsets.miners.registry import MINERS
from fibad_solver.runtime.specs import get_spec_parameters
from fibad_solver.sat.encodings.protocol import ENCODINGS
from fibad_solver.sat.solvers.sat import SolverName


class Algorithm(NamedTuple):
    """A built-in algorithm.

    Attributes
    ----------
    name : str
        Its name in a spec.
    summary : str
        A one-line description. It is empty for a SAT solver.
    settings : tuple of str
        The settings that its spec accepts.
    """

    name: str
    summary: str = ""
    settings: tuple[str, ...] = ()


def backends() -> dict[str, list[Algorithm]]:
    """List the built-in backends, encodings, SAT solvers, miners and approximation methods.

    Returns
    -------
    dict of str to list of Algorithm
        The algorithms for each keyword that selects one: ``backend``, ``encoding``, ``solver``, ``miner`` and
        ``method``.

    Examples
    --------
    >>> [algorithm.name for algorithm in backends()["backend"]][:3]
    ['mmcs', 'zdd', 'least-cost']
    """
    return {
        "backend": _describe_registry(BACKENDS),
        "encoding": _describe_registry(ENCODINGS),
        "solver": [Algorithm(name) for name in get_args(SolverName)],
        "miner": _describe_registry(MINERS),
        "method": _describe_registry(METHODS),
    }


def _describe_registry(registry: dict[str, str]) -> list[Algorithm]:
    classes = {name: pkgutil.resolve_name(path) for name, path in registry.items()}
    return [Algorithm(name, cls.__doc__.splitlines()[0], (*get_spec_parameters(cls),)) for name, cls in classes.items()]
