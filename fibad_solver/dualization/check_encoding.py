"""Differential testing of an encoding against brute force and, on larger problems, against `mmcs`."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fibad_solver.core.labels import format_set
from fibad_solver.dualization.encoding_cases import (
    MAX_SMALL_VERTICES,
    Counterexample,
    Vertices,
    iter_cases,
    list_subsets,
    minimize_case,
)
from fibad_solver.dualization.transversals import transversals
from fibad_solver.runtime.budget import Budget, public_function
from fibad_solver.runtime.errors import InputError, LimitError, SolverError, validate_integer, wrap_user_errors
from fibad_solver.sat.encodings.protocol import (
    ERROR_PREFIX,
    Claims,
    EncodingLike,
    build_formula,
    get_claims,
    make_encoding,
)
from fibad_solver.sat.formula import Formula
from fibad_solver.sat.solvers.cardinality import convert_to_cnf
from fibad_solver.sat.solvers.sat import SatQueries

_MAX_SOLUTIONS = 1_000
"""Number of solutions of a large case that are tested, with one solver call each."""
_MAX_UNIQUENESS_TESTS = 16
"""Number of models of a large case on which `one_model_per_set` is tested, with one long clause each."""
_MAX_FORMULA_BYTES = 20_000_000
"""About 500,000 literals. A case with a larger formula is skipped, so that an exponential encoding terminates."""


@public_function
def check_encoding(
    encoding: EncodingLike,
    *,
    trials: int = 200,
    seed: int = 0,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Counterexample | None:
    """Search for a problem on which an encoding or one of its claims is wrong.

    The test cases are every hypergraph with up to three vertices and three edges, then random ones with up to seven
    vertices, then large ones with edges of up to 129 vertices or with up to 1,081 edges. They are also tested with
    delta, size bounds and constraints. A case whose formula is too large is skipped with a warning.

    Parameters
    ----------
    encoding : str or Encoding
        The name of a built-in encoding, ``"FILE.py:Class"``, ``"module:Class"``, or an instance.
    trials : int, default 200
        Number of small random hypergraphs.
    seed : int, default 0
        Seed of the random hypergraphs.
    time_limit : float, optional
        Maximum run time in seconds.
    memory_limit : int or str, optional
        Skip the cases whose formula exceeds this size, in bytes or as text such as ``"5MB"``. At most 20 MB applies.

    Returns
    -------
    Counterexample or None
        A failing problem from which no edge, vertex or constraint can be removed, or None if every case passed. An
        exception in the encoding counts as a failure.

    Raises
    ------
    InputError
        If the encoding cannot be loaded, or no case could be checked.
    TimeLimitError
        If ``time_limit`` is exceeded.

    Examples
    --------
    >>> check_encoding("cover", trials=5) is None
    True
    """
    instance, counts = make_encoding(encoding), Counter[str]()
    budget = Budget(memory_limit=min(Budget().memory_limit, _MAX_FORMULA_BYTES))

    def check_case(case: Counterexample) -> str | None:
        try:
            with wrap_user_errors(ERROR_PREFIX, SolverError):
                if instance.unsupported(case.problem):
                    return None
            formula = build_formula(case.problem, instance, budget)
            violation = _find_violation(formula, get_claims(instance, case.problem), case)
        except SolverError as error:
            return str(error).rpartition(f"{ERROR_PREFIX}: ")[2].rstrip(".")
        except LimitError:
            budget.check()  # only the limits on one case skip it, not the caller's time limit
            counts["skipped"] += 1
            return None
        counts["checked"] += 1
        return violation

    for case in iter_cases(validate_integer(trials, "trials", 0), validate_integer(seed, "seed", 0)):
        if violation := check_case(case):
            return minimize_case(replace(case, fault=violation), check_case)
    if not counts["checked"]:
        raise InputError("Nothing was checked: every problem was rejected by `unsupported`, or exceeded memory_limit.")
    if counts["skipped"]:
        logging.getLogger(__name__).warning(
            f"{counts['checked']:,} problems were checked, and {counts['skipped']:,} were skipped as too large."
        )
    return None


def _find_violation(formula: Formula, claims: Claims, case: Counterexample) -> str | None:
    """Describe the first vertex set on which the formula disagrees with the definition of a solution."""
    vertex_count, model_count = formula.vertex_count, 0
    is_small = vertex_count <= MAX_SMALL_VERTICES
    cnf = convert_to_cnf(formula, "seqcounter", formula.budget)
    solver = SatQueries(cnf.variable_count, cnf.clauses)
    for vertices in list_subsets(vertex_count) if is_small else _iter_test_sets(case, claims, solver):
        formula.budget.check()
        assignment = _build_assignment(vertices, vertex_count)
        is_transversal, is_solution = _classify_set(case, vertices)
        if not solver.is_satisfiable(assignment):
            if is_solution:
                return f"{format_set(vertices)} is a solution, but not a model"
            continue
        if not is_transversal:
            return f"{format_set(vertices)} is a model, but not a transversal"
        if claims.minimal_models and not is_solution:
            return f"{format_set(vertices)} is a model and is not {case.variant}, against the claim minimal_models"
        model_count += 1
        if claims.one_model_per_set and (is_small or model_count <= _MAX_UNIQUENESS_TESTS):
            blocking_clause = [-literal for literal in solver.get_model()[vertex_count : formula.variable_count]]
            if blocking_clause and solver.is_satisfiable(assignment, [blocking_clause]):
                return f"two models select {format_set(vertices)}, against the claim one_model_per_set"
    return None


def _classify_set(case: Counterexample, vertices: Vertices) -> tuple[bool, bool]:
    """Return whether `vertices` misses at most delta, and whether it is a solution, directly from the definitions."""
    missed_weight, critical_weights = 0, dict.fromkeys(vertices, 0)
    for edge, weight in zip(case.edges, case.edge_weights or itertools.repeat(1), strict=False):
        if not (hits := edge & vertices):
            missed_weight += weight
        elif len(hits) == 1:
            critical_weights[min(hits)] += weight
    bound = case.problem.get_critical_weight_bound(missed_weight)
    return missed_weight <= case.delta, (
        missed_weight <= case.delta
        and all(weight > bound for weight in critical_weights.values())
        and (case.max_size is None or len(vertices) <= case.max_size)
        and case.required <= vertices
        and case.forbidden.isdisjoint(vertices)
        and all(any((abs(literal) in vertices) == (literal > 0) for literal in clause) for clause in case.clauses)
    )


def _iter_test_sets(case: Counterexample, claims: Claims, solver: SatQueries) -> Iterator[Vertices]:
    """Yield the sets of a large case that can expose an error.

    They are the full set, the solutions, a model that contains no known minimal transversal, and, if minimality is
    claimed, a model that is not a known solution.
    """
    # A free set is a minimal transversal for the weight that it misses. A delta-free set is one for delta itself.
    transversals_by_delta: list[Any] = [
        transversals(
            case.problem.edges,
            delta=delta,
            edge_weights=case.edge_weights,
            backend="mmcs",
            limit=_MAX_SOLUTIONS,
        )
        for delta in range(0 if case.variant == "free" else case.delta, case.delta + 1)
    ]
    candidates = dict.fromkeys(itertools.chain(*transversals_by_delta))
    solutions = [vertices for vertices in candidates if _classify_set(case, vertices)[1]]
    yield from (frozenset(range(1, case.vertex_count + 1)), *solutions)
    exclusions = [transversals_by_delta[-1]]
    if claims.minimal_models:
        exclusions.append([_build_assignment(solution, case.vertex_count) for solution in solutions])
    for excluded in exclusions:
        if solver.is_satisfiable(clauses=[[-literal for literal in conjunction] for conjunction in excluded]):
            yield frozenset(literal for literal in solver.get_model()[: case.vertex_count] if literal > 0)


def _build_assignment(vertices: Vertices, vertex_count: int) -> list[int]:
    return [vertex if vertex in vertices else -vertex for vertex in range(1, vertex_count + 1)]
