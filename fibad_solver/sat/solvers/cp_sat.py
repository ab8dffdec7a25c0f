"""Adapters for OR-Tools' CP-SAT: solving, minimum-cost models and model enumeration.

CP-SAT always runs with one worker, because several report duplicate solutions and are not deterministic.
"""

import atexit
import itertools
import queue
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import wait
from typing import Any

from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import DependencyError, InputError, SolverError
from fibad_solver.sat.formula import Formula, iter_clauses
from fibad_solver.sat.solvers.enumeration import POLL_SECONDS, BlockingLoop, Model, ModelEnumerator, SolverThread

_MAX_BUFFERED_MODELS = 10_000
_NO_PREPROCESSING = {"cp_model_presolve": False, "cp_model_probing_level": 0, "symmetry_level": 0}
_ENUMERATION_PARAMETERS = {
    # In many small solves, simplification costs more than it saves.
    **_NO_PREPROCESSING,
    "linearization_level": 0,
    "use_sat_inprocessing": False,
    # Try each variable false first, instead of its value in the model that was just blocked.
    "use_phase_saving": False,
}
_RESERVED_PARAMETERS = re.compile(
    r"num_(search_)?workers|interleave_search|enumerate_all_solutions|catch_sigint_signal|log_search_progress"
    r"|max_(time_in_seconds|deterministic_time|number_of_conflicts|memory_in_mb|num_deterministic_batches)"
    r"|stop_after_.*|.*_gap_limit|use_(lns|ls)_only|keep_all_feasible_solutions_in_presolve"
    r"|fix_variables_to_their_hinted_value|instantiate_all_variables|debug_.*"
)
"""Parameters that would stop an enumeration early, drop or duplicate models, or write to standard output."""


def import_cp_model() -> Any:
    """Return OR-Tools' `cp_model` module, or raise `DependencyError`.

    No module imports it at the top level: the import takes 0.4 s, and fails if highspy 1.15 has already loaded its
    own, incompatible copy of the HiGHS shared library.
    """
    try:
        from ortools.sat.python import cp_model
    except ImportError as error:
        raise DependencyError(
            "OR-Tools' CP-SAT cannot be imported. This happens after `import highspy` with highspy 1.15: upgrade "
            "highspy with `pip install --upgrade 'highspy>=1.16.1'` and restart Python. If highspy is not imported, "
            f"reinstall ortools. The import failed with: {error}"
        ) from error
    return cp_model


class CpSatSolver:
    """A `CpSolver` for one `CpModel`. `overrides` is protocol buffer text that is applied after `parameters`."""

    def __init__(self, model: Any, parameters: Mapping[str, Any], overrides: str = "") -> None:
        self.model, self.native = model, import_cp_model().CpSolver()
        # With CP-SAT's own signal handler, Ctrl-C would look like a timeout.
        for name, value in {**parameters, "num_workers": 1, "catch_sigint_signal": False}.items():
            setattr(self.native.parameters, name, value)
        self.native.parameters.merge_text_format(overrides)

    def solve(self, callback: Any = None) -> str:
        """Return the name of the status. Only OPTIMAL and INFEASIBLE mean that the search is complete."""
        if (status := self.native.solve(self.model, callback).name) == "MODEL_INVALID":
            reason = self.model.validate() or self.native.solution_info()
            raise SolverError(f"CP-SAT rejected the model or a parameter: {reason}")
        return status

    def solve_in_thread(self, budget: Budget) -> str:
        return SolverThread(budget).run(self.solve, self.native.stop_search)


def build_program(formula: Formula, budget: Budget, costs: Mapping[int, int] | None = None) -> Any:
    """Convert a formula to a `CpModel`, with its branching hints and the objective `costs`.

    The variable v gets the index v - 1. The protocol buffer is filled in directly, which is 4 times faster.
    """
    cp_model = import_cp_model()
    proto = (model := cp_model.CpModel()).proto
    for _ in range(formula.variable_count):
        proto.variables.add().domain.extend((0, 1))
    for clause in iter_clauses(formula.clauses, budget):
        proto.constraints.add().bool_or.literals.extend(_convert_literals(clause))
    for literals, weights, bound, only_if in formula.at_most:
        budget.check()
        coefficients = [weight if literal > 0 else -weight for literal, weight in zip(literals, weights, strict=True)]
        constraint = proto.constraints.add()
        constraint.enforcement_literal.extend(_convert_literals([only_if] if only_if else []))
        constraint.linear.vars.extend([abs(literal) - 1 for literal in literals])
        constraint.linear.coeffs.extend(coefficients)
        constraint.linear.domain.extend((cp_model.INT_MIN, bound + sum(min(0, value) for value in coefficients)))
    phases, activities = {abs(literal): literal > 0 for literal in formula.phases}, formula.activities
    for variable in sorted(phases.keys() | activities, key=lambda variable: (-activities.get(variable, 0), variable)):
        strategy = proto.search_strategy.add()
        strategy.variables.append(variable - 1)
        strategy.domain_reduction_strategy = (
            cp_model.SELECT_MAX_VALUE if phases.get(variable) else cp_model.SELECT_MIN_VALUE
        )
    if costs:
        proto.objective.vars.extend([variable - 1 for variable in costs])
        proto.objective.coeffs.extend(list(costs.values()))
    return model


def find_min_cost_model(
    formula: Formula, costs: Mapping[int, int], cutoff: int, max_deterministic_time: float, budget: Budget
) -> tuple[Model | None, int]:
    """Search by branch and cut, up to `max_deterministic_time`, for a model that costs less than `cutoff`.

    Return the best model found, or None, and a lower bound on the cost.
    """
    program = build_program(formula, budget, costs)
    program.proto.objective.domain.extend((0, cutoff - 1))
    parameters = {
        **_NO_PREPROCESSING,  # the caller has already reduced the formula
        # Every clause is in the LP relaxation from the start.
        "linearization_level": 2,
        "add_lp_constraints_lazily": False,
        "root_lp_iterations": 1_000_000,
        "max_deterministic_time": max_deterministic_time,
        # Stop before the deadline, so that the best model and the bound are returned.
        "max_time_in_seconds": max(0.0, 0.9 * budget.deadline.seconds_left),
    }
    solver = CpSatSolver(program, parameters)
    if (status := solver.solve_in_thread(budget)) == "INFEASIBLE":
        return None, cutoff
    response = solver.native.response_proto
    return None if status == "UNKNOWN" else _get_model(
        response, formula.vertex_count
    ), response.inner_objective_lower_bound


class CpSatLoop(BlockingLoop):
    """Calls CP-SAT once per model. Supports reducing models to minimal ones, auxiliary variables and costs."""

    def __init__(self, formula: Formula, budget: Budget, costs: Mapping[int, int] | None, overrides: str) -> None:
        super().__init__(formula.vertex_count, budget)
        parameters = _get_branching_parameters(formula) | ({} if costs else _ENUMERATION_PARAMETERS)
        self._solver = CpSatSolver(build_program(formula, budget, costs), parameters, overrides)

    def _add_clause(self, clause: Iterable[int]) -> None:
        self._solver.model.proto.constraints.add().bool_or.literals.extend(_convert_literals(clause))

    def _solve(self) -> Model | None:
        self.is_exhausted = _require_complete(self._solver.solve()) == "INFEASIBLE"
        self._budget.statistics["conflicts"] += self._solver.native.num_conflicts
        return None if self.is_exhausted else _get_model(self._solver.native.response_proto, self.vertex_count)

    def _interrupt(self) -> None:
        self._solver.native.stop_search()


class CpSatEnumerator(ModelEnumerator):
    """CP-SAT's native enumeration. It has no projection, so the vertex variables must determine all others."""

    def __init__(self, formula: Formula, budget: Budget, overrides: str) -> None:
        super().__init__(formula.vertex_count, budget)
        parameters = _get_branching_parameters(formula) | _ENUMERATION_PARAMETERS | {"enumerate_all_solutions": True}
        self._solver = solver = CpSatSolver(build_program(formula, budget), parameters, overrides)
        self._buffer = buffer = queue.Queue[Model](_MAX_BUFFERED_MODELS)

        class BufferingCallback(import_cp_model().CpSolverSolutionCallback):  # type: ignore[misc]
            def on_solution_callback(self) -> None:
                buffer.put(_get_model(self.response_proto, formula.vertex_count))

        # The solver keeps running between calls, so it must be stopped if the interpreter exits before `close`.
        self._future = self._thread.submit(lambda: solver.solve(BufferingCallback()))
        atexit.register(self.close)

    def find_models(self, max_count: int) -> list[Model]:
        has_ended = bool(wait([self._future], POLL_SECONDS).done)
        models = [self._buffer.get() for _ in range(min(max_count, self._buffer.qsize()))]
        if has_ended and self._buffer.empty():
            self.is_exhausted = bool(_require_complete(self._future.result()))
        return models

    def close(self) -> None:
        atexit.unregister(self.close)
        self._thread.stop_job(self._interrupt)
        if not self._future.exception():
            self._budget.statistics["conflicts"] += self._solver.native.num_conflicts

    def _interrupt(self) -> None:
        self._solver.native.stop_search()
        while not self._buffer.empty():  # the solver may be blocked on a full buffer
            self._buffer.get()


def format_parameters(parameters: Mapping[str, object], validate_names: Callable[[Collection[str]], None]) -> str:
    """Validate a user's parameters, and return them as protocol buffer text.

    `validate_names` receives the names of all fields of `SatParameters`, and must reject any other parameter.
    """
    from google.protobuf import text_format
    from ortools.sat.sat_parameters_pb2 import SatParameters

    message, fields = SatParameters(), SatParameters.DESCRIPTOR.fields_by_name
    validate_names(tuple(fields))
    for name, value in parameters.items():
        if _RESERVED_PARAMETERS.fullmatch(name):
            raise InputError(f"CP-SAT's parameter {name} cannot be set, because a complete enumeration depends on it.")
        try:
            if not re.fullmatch(r"[\w.+-]+", str(value)):
                raise text_format.ParseError
            text_format.Merge(f"{name}: {value}", message)
        except text_format.ParseError:
            hint = f" Choose from: {', '.join(enum.values_by_name)}." if (enum := fields[name].enum_type) else ""
            raise InputError(f"CP-SAT's parameter {name} cannot be {value!r}.{hint}") from None
    return text_format.MessageToString(message)


def _require_complete(status: str) -> str:
    if status not in ("OPTIMAL", "INFEASIBLE"):
        raise SolverError(f"CP-SAT stopped with status {status} before it had enumerated every model.")
    return status


def _get_branching_parameters(formula: Formula) -> dict[str, Any]:
    """Select fixed search if `phases` or `activities` is set. Otherwise CP-SAT mostly ignores the strategy."""
    return {"search_branching": import_cp_model().FIXED_SEARCH} if formula.phases or formula.activities else {}


def _get_model(response: Any, vertex_count: int) -> Model:
    return list(itertools.compress(range(-1, -vertex_count - 1, -1), response.solution))


def _convert_literals(literals: Iterable[int]) -> list[int]:
    """Convert DIMACS literals to CP-SAT's. The negation of the index v - 1 is ~(v - 1), which equals -v."""
    return [literal - 1 if literal > 0 else literal for literal in literals]
