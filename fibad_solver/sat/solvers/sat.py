"""Adapters for PySAT's solvers: model enumeration, incremental solving, repeated queries and LRAT proofs."""

import functools
import itertools
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np
import pysolvers
from pysat.solvers import MinisatGH, Solver

from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import TimeLimitError
from fibad_solver.sat.formula import Formula, iter_clauses
from fibad_solver.sat.solvers.cores import GLUCOSE_STOP_TIMEOUT, CoreGuidedSearch
from fibad_solver.sat.solvers.enumeration import BlockingLoop, Model, SolverThread

# Excluded: kissat404 aborts on reuse, maplesat crashes on an empty formula, and cadical103 cannot set phases.
SolverName = Literal[
    "minisat-gh",
    "minisat22",
    "minicard",
    "cadical153",
    "cadical195",
    "cadical300",
    "glucose3",
    "glucose4",
    "glucose42",
    "gluecard3",
    "gluecard4",
    "maplechrono",
]
NATIVE_CARDINALITY = ("minicard", "gluecard3", "gluecard4")
PHASE_PRESERVING_SOLVER = "minisat-gh"
"""This solver always decides a variable by the phase given to `set_phases`. If every phase is false, its models of
all-positive and all-negative clauses are therefore minimal."""

_CLAUSES_PER_BATCH = 10_000


@dataclass(frozen=True)
class SatTuning:
    """Tuning values of the PySAT adapters."""

    activity_levels: int = 4
    """Number of distinct initial activities. Ties make the solver's variable heap much cheaper."""
    activity_step: float = 1e90
    """Difference between two consecutive initial activities. The VSIDS increment takes 4,000 conflicts to exceed it.
    Until then the variable order stays fixed, which refutes a subtree whose models are all blocked in few conflicts."""
    cadical_slice_conflicts: int = 500
    """Conflicts between two deadline checks for CaDiCaL, which cannot be interrupted."""
    inline_conflicts: int = 300
    """Conflicts that a MiniSat call spends in the calling thread before it moves to the solver thread. Also the
    conflicts between two deadline checks in `SatQueries.find_extreme_model`."""
    max_query_conflicts: int = 30_000
    """Conflict limit of one `SatQueries` query: about a second, and the same on every machine."""
    proof_slice_visits: int = 50_000_000
    """Conflicts times clauses in one time slice of `prove_or_satisfy`: about 0.1 s."""


TUNING = SatTuning()


class SatLoop(BlockingLoop):
    """An incremental solver with false phases. With `costs`, each model is a cheapest remaining one."""

    _is_warm = False

    def __init__(
        self,
        formula: Formula,
        name: str,
        budget: Budget,
        costs: Mapping[int, int] | None = None,
        options: Mapping[str, object] = {},
    ) -> None:
        super().__init__(formula.vertex_count, budget)
        # `Solver` only forwards each call to its `solver`, but deletes that when it is garbage-collected.
        self._wrapper = Solver(name=name)
        self._solver: Any = self._wrapper.solver
        self._is_cadical, self._is_minisat = name.startswith("cadical"), name.startswith("mini")
        if name.startswith("glu"):
            self.stop_timeout = GLUCOSE_STOP_TIMEOUT
        if name in ("cadical195", "cadical300"):
            self._solver.configure({"elim": 0})  # eliminated variables ignore their phases
        for option, value in options.items():  # Glucose applies only one option per call
            self._solver.configure({option: value})
        self._add_clause, self._get_literals = self._solver.add_clause, self._solver.get_model
        self._set_conflict_budget = self._solver.conf_budget
        self._solve_inline: Any = None
        if name == "minisat-gh":  # PySAT's Python methods take as long as this solver needs for a model
            handle = self._solver.minisat
            self._add_clause = functools.partial(pysolvers.minisatgh_add_cl, handle)
            self._get_literals = functools.partial(pysolvers.minisatgh_model, handle)
            self._set_conflict_budget = functools.partial(pysolvers.minisatgh_cbudget, handle)
            self._solve_inline = functools.partial(pysolvers.minisatgh_solve_lim, handle)
        for clause in iter_clauses(formula.clauses, budget):
            self._add_clause(clause)
        for constraint in formula.at_most:
            self._solver.add_atmost(constraint.literals, constraint.bound)
        self._solver.set_phases(list(range(-formula.vertex_count, 0)) + formula.phases)
        if name.startswith(("mini", "glu")):
            self._solver.set_activities(formula.activities or _build_default_activities(formula.vertex_count))
        self._has_costs = costs is not None
        self._cores = CoreGuidedSearch(self._solver, formula.variable_count, costs or {})
        for clause in sorted(formula.clauses, key=len) if self._has_costs else ():
            self._cores.add_core_clause(clause)
        self.has_minimal_models = (
            name == PHASE_PRESERVING_SOLVER
            and not self._has_costs
            and formula.variable_count == formula.vertex_count
            and max(formula.phases, default=0) <= 0
        )
        self._set_warm_start(True)

    @property
    def conflict_count(self) -> int:
        return self._solver.accum_stats()["conflicts"]

    def close(self) -> None:
        if self._wrapper.solver and not self._thread.is_busy:  # an abandoned solver is freed after it has stopped
            self._budget.statistics["conflicts"] += self.conflict_count
            self._wrapper.delete()

    def _set_warm_start(self, is_warm: bool) -> None:
        """Make the solver resume from its last model, and backtrack only as far as a new clause requires.

        This is safe only for a clause that the model falsifies, and without assumptions, so not with `costs`.
        Only the MiniSat variants use it, because it crashes Glucose 4.2.
        """
        if is_warm != self._is_warm and self._is_minisat and not self._has_costs:
            self._solver.start_mode(warm=is_warm)
            self._is_warm = is_warm

    def _solve(self) -> Model | None:
        outcome = self._cores.run_step(self._solve_slice) if self._has_costs else self._solve_slice([])
        self.is_exhausted = outcome is False
        if not outcome:
            return None
        literals = self._get_literals() or []
        del literals[self.vertex_count :]
        return [-literal for literal in literals if literal > 0]

    def _solve_slice(self, assumptions: list[int]) -> bool | None:
        """Solve until interrupted or, with CaDiCaL, for a fixed number of conflicts. None means undecided.

        The other solvers get no conflict budget: they drop learnt clauses at every call, so they might not terminate.
        """
        if self._is_cadical:
            self._solver.conf_budget(TUNING.cadical_slice_conflicts)
            return self._solver.solve_limited(assumptions)
        if (outcome := self._solver.solve_limited(assumptions, expect_interrupt=True)) is None:
            self._solver.clear_interrupt()
        return outcome

    def _interrupt(self) -> None:
        if not self._is_cadical:
            self._solver.interrupt()


@functools.lru_cache(maxsize=8)
def _build_default_activities(vertex_count: int) -> dict[int, float]:
    """Return initial activities that decrease with the index of the vertex."""
    levels, step = TUNING.activity_levels, TUNING.activity_step
    return {vertex + 1: (levels - vertex * levels // vertex_count) * step for vertex in range(vertex_count)}


class IncrementalSolver(SatLoop):
    """A `SatLoop` in the calling thread, whose caller may add variables and clauses between models.

    A call of `minisat-gh` moves to the solver thread only after `TUNING.inline_conflicts` conflicts. Most models take
    microseconds, so a thread per batch would cost about 15%. Other solvers always run on the solver thread, because
    they overrun a conflict budget or catch Ctrl-C.
    """

    _has_model, _max_conflicts = False, -1
    __del__ = SatLoop.close

    def new_variable(self, cost: int) -> int:
        self._set_warm_start(False)
        self.vertex_count, self._has_model = self._cores.new_variable(cost), False
        self._solver.set_phases([-self.vertex_count])
        return self.vertex_count

    def add_clause(self, clause: list[int], falsifies_model: bool) -> None:
        """Add a clause. `falsifies_model` states that the last model violates it, which allows a warm start."""
        if not (falsifies_model and self._has_model and clause):
            self._set_warm_start(False)
        self._has_model = False
        self._add_clause(clause)
        if self._has_costs:
            self._cores.add_core_clause(clause)

    def find_models(self, max_count: int) -> list[Model]:
        return self._run_loop(max_count)

    def find_model(self, max_conflicts: int = -1) -> Model | None:
        """Return a model without blocking it, or None if `is_exhausted`.

        With costs, also return None after about `max_conflicts` conflicts. The caller must then pass a positive value.
        """
        self._max_conflicts = max_conflicts
        end_count = self.conflict_count + max_conflicts if self._has_costs else math.inf
        while (model := self._solve()) is None and not self.is_exhausted:
            self._budget.check()
            if self.conflict_count >= end_count:
                break
        self._has_model = model is not None
        return model

    def _solve_slice(self, assumptions: list[int]) -> bool | None:
        if not self._is_warm:
            self._set_warm_start(True)
        self._set_conflict_budget(TUNING.inline_conflicts)
        # The last arguments mean: no signal handler, and keep the GIL. PySAT's `get_core` reads `status`.
        self._solver.status = outcome = self._solve_inline and self._solve_inline(assumptions, 0, 0)
        if outcome is not None:
            return outcome
        self._set_warm_start(False)
        self._set_conflict_budget(self._max_conflicts)
        return self._thread.run(
            functools.partial(super()._solve_slice, assumptions), self._interrupt, self.stop_timeout
        )


class SatQueries:
    """Satisfiability queries under assumptions, in the calling thread."""

    def __init__(self, variable_count: int, clauses: Sequence[Sequence[int]] = ()) -> None:
        # A unit clause on an extra variable makes every model include all `variable_count` variables.
        self._max_variable = variable_count + 1
        self._solver = MinisatGH([*clauses, [self._max_variable]])
        # PySAT's Python methods take as long as a typical query.
        self.get_model = functools.partial(pysolvers.minisatgh_model, self._solver.minisat)
        self._set_warm_start = functools.partial(pysolvers.minisatgh_set_start, self._solver.minisat)
        self._last_query: object = None

    def add_clause(self, clause: list[int], falsifies_model: bool) -> None:
        """Add a clause. If it is the first since the last model and `falsifies_model`, that search can resume."""
        if not (falsifies_model and clause):
            self._set_warm_start(0)
        pysolvers.minisatgh_add_cl(self._solver.minisat, clause)

    def find_extreme_model(self, sign: int, assumptions: Sequence[int], budget: Budget) -> list[int]:
        """Return the literals of a maximal (`sign` is 1) or minimal (`sign` is -1) model, or [] if there is none."""
        if (sign, assumptions) != self._last_query:
            self._last_query = sign, assumptions
            self._set_warm_start(0)
            pysolvers.minisatgh_setphases(self._solver.minisat, range(sign, sign * self._max_variable, sign))
        self._set_warm_start(1)
        while (has_model := self._solve(assumptions, TUNING.inline_conflicts)) is None:
            budget.check()
        return self.get_model() if has_model else []

    def is_satisfiable(self, assumptions: Sequence[int] = (), clauses: Sequence[Sequence[int]] = ()) -> bool:
        """Solve under `assumptions` and temporary `clauses`. Raise `TimeLimitError` at the conflict limit."""
        if clauses:
            self._max_variable = selector = self._max_variable + 1
            assumptions = [*assumptions, selector]
            self._solver.append_formula([[*clause, -selector] for clause in clauses])
        if (outcome := self._solve(assumptions, TUNING.max_query_conflicts)) is None:
            raise TimeLimitError(f"The query is undecided after {TUNING.max_query_conflicts:,} conflicts.")
        return outcome

    def _solve(self, assumptions: Sequence[int], max_conflicts: int) -> bool | None:
        pysolvers.minisatgh_cbudget(self._solver.minisat, max_conflicts)
        return pysolvers.minisatgh_solve_lim(self._solver.minisat, assumptions, 0, 0)


def prove_or_satisfy(
    offsets: np.ndarray, literals: np.ndarray, budget: Budget
) -> Iterator[IO[bytes] | list[int] | None]:
    """Yield None after each time slice, and finally a file with a textual LRAT proof or the true variables of a model.

    Neither is checked. Clause i is `literals[offsets[i]:offsets[i + 1]]`. The solver is CaDiCaL, because Glucose checks
    its budget only at restarts, which may never occur on these formulas.
    """
    # The formulas have many clauses over few variables. Inprocessing would fill the proof with steps that cost far more
    # to check than the search. `phase=0` tries small sets first.
    disabled = "compact decompose eagersubsume elim lucky phase probe rephase subsume ternary transred vivify walk"
    clause_count = len(offsets) - 1
    with tempfile.TemporaryFile() as proof, Solver(name="cadical195") as solver:
        # `with_proof=True` would start the trace before its format can be configured.
        solver.configure(dict.fromkeys(disabled.split(), 0) | {"lrat": 1, "binary": 0})
        solver.solver.prfile = proof
        solver.solver.prfp = pysolvers.cadical195_tracepr(solver.solver.cadical, proof)
        for first in range(0, clause_count, _CLAUSES_PER_BATCH):
            budget.check()
            bounds = offsets[first : first + _CLAUSES_PER_BATCH + 1]
            batch = literals[bounds[0] : bounds[-1]].tolist()
            solver.append_formula(batch[start:end] for start, end in itertools.pairwise((bounds - bounds[0]).tolist()))
            yield None
        while True:
            budget.report_progress("conflicts", solver.accum_stats()["conflicts"])
            solver.conf_budget(TUNING.proof_slice_visits // (clause_count + 10_000) + 1)
            if (is_satisfiable := SolverThread(budget).run(solver.solve_limited, interrupt=lambda: None)) is not None:
                break
            yield None
        if is_satisfiable:
            yield [literal for literal in solver.get_model() if literal > 0]
        else:
            pysolvers.flushpr(solver.solver.prfp)
            proof.seek(0)
            yield proof
