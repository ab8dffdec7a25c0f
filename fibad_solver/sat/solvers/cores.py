"""Minimum-cost models by core-guided search: the OLL algorithm, with stratification and delayed relaxation.

Each variable with a cost is assumed false, and the assumption's weight is that cost. A *core* is an unsatisfiable set
of assumptions. Its minimum weight moves to the lower bound, and a totalizer over the core gives the same weight to each
further violated assumption. A model that satisfies all remaining assumptions costs exactly the lower bound.
"""

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pysat.card import ITotalizer
from pysat.solvers import Solver

from fibad_solver.runtime.budget import Budget
from fibad_solver.sat.formula import Formula, iter_clauses
from fibad_solver.sat.solvers.cardinality import convert_to_cnf
from fibad_solver.sat.solvers.enumeration import R, SolverThread

GLUCOSE_STOP_TIMEOUT = 0.3
"""Seconds to wait for Glucose after an interrupt. It reacts only at a restart, which can take minutes."""

_WORK_PER_CALL, _WORK_PER_PROPAGATION, _WORK_PER_LITERAL = 30_000, 200, 500
"""Deterministic cost estimates. One unit of work is about one random memory access of a kernel."""
_MIN_PROPAGATIONS = 20_000
"""The minimum budget of one solver call, beyond propagating its assumptions."""


class CoreGuidedSearch:
    """The OLL state for a PySAT solver with `variable_count` variables. Clauses may be added between steps."""

    def __init__(self, solver: Any, variable_count: int, costs: Mapping[int, int]) -> None:
        self._solver, self._variable_count, self.lower_bound = solver, variable_count, 0
        self._weights = {-variable: cost for variable, cost in costs.items() if cost}
        """The residual weight of each assumption."""
        self._totalizers: dict[int, tuple[Any, int]] = {}
        """For each assumption that bounds the violations in a core: the totalizer and the bound."""
        self._pending_cores: list[tuple[list[int], int]] = []
        """Cores with their weights. They are relaxed only when no other core remains, which keeps cores small."""
        self._min_weight = max(self._weights.values(), default=0)
        """The current stratum. Lighter assumptions are omitted, since their cores would barely raise the bound."""

    def new_variable(self, cost: int) -> int:
        self._variable_count += 1
        if cost:
            self._weights[-self._variable_count] = cost
        return self._variable_count

    def add_core_clause(self, clause: Sequence[int]) -> None:
        """Record a clause of the solver as a core if all its literals are assumed false. This saves a solver call."""
        if clause and all(map(self._weights.__contains__, map(operator.neg, clause))):
            self._add_core([-literal for literal in sorted(set(clause))])

    def run_step(self, solve: Callable[[list[int]], bool | None]) -> bool | None:
        """Call `solve(assumptions)` once. Return True if the model is optimal, False if none exists, or else None."""
        weights, min_weight = self._weights, self._min_weight
        assumptions = (
            [literal for literal, weight in weights.items() if weight >= min_weight] if min_weight else list(weights)
        )
        outcome = solve(assumptions)
        if outcome is False:
            if not (core := list(dict.fromkeys(self._solver.get_core() or []))):
                return False
            self._add_core(core)
        elif outcome and self._pending_cores:
            for core, weight in self._pending_cores:
                self._relax_core(core, weight)
            self._pending_cores.clear()
        elif outcome and len(assumptions) < len(weights):
            self._min_weight = max(weight for weight in weights.values() if weight < min_weight) // 2
        elif outcome:
            self._min_weight = 0
            return True
        return None

    def _add_core(self, core: list[int]) -> None:
        self._pending_cores.append((core, self._extract_weight(core, 1)))

    def _extract_weight(self, assumptions: list[int], violated_count: int) -> int:
        """Move the minimum weight of `assumptions` to the lower bound, once per violated one. Return that weight."""
        weight = min(map(self._weights.__getitem__, assumptions))
        self.lower_bound += weight * violated_count
        for assumption in assumptions:
            self._weights[assumption] -= weight
            if not self._weights[assumption]:
                del self._weights[assumption]
        return weight

    def _relax_core(self, core: list[int], weight: int) -> None:
        for assumption in filter(self._totalizers.__contains__, core):
            totalizer, bound = self._totalizers[assumption]
            loaded_count = len(totalizer.cnf.clauses)
            totalizer.increase(bound + 1, self._variable_count)
            self._assume_at_most(totalizer, bound + 1, weight, loaded_count)
        if len(core) > 1:
            self._assume_at_most(ITotalizer([-literal for literal in core], 1, self._variable_count), 1, weight, 0)
        else:
            self._solver.add_clause([-core[0]])

    def _assume_at_most(self, totalizer: Any, bound: int, weight: int, loaded_count: int) -> None:
        """Load the totalizer's clauses from index `loaded_count`, and assume that at most `bound` inputs are true."""
        self._variable_count = max(self._variable_count, totalizer.top_id)
        self._solver.append_formula(totalizer.cnf.clauses[loaded_count:])
        if bound < len(totalizer.rhs):
            assumption = -totalizer.rhs[bound]
            self._weights[assumption] = self._weights.get(assumption, 0) + weight
            self._totalizers[assumption] = totalizer, bound


class CoreSolver(CoreGuidedSearch):
    """Core-guided search on one formula, in time slices that are measured in deterministic work.

    `name` is a PySAT solver. The default is Glucose, because MiniSat sometimes stalls on road network instances.
    """

    def __init__(self, formula: Formula, costs: Sequence[int], budget: Budget, name: str = "glucose3") -> None:
        formula = convert_to_cnf(formula, "totalizer", budget)
        solver, clauses = Solver(name=name), sorted(formula.clauses, key=len)
        super().__init__(solver, formula.variable_count, dict(enumerate(costs, 1)))
        self.add_clause, self._vertex_count, self.is_exhausted = solver.add_clause, formula.vertex_count, False
        self._relax_cliques([clause for clause in clauses if len(clause) == 2], budget)
        for clause in iter_clauses(clauses, budget):
            solver.add_clause(clause)
            self.add_core_clause(clause)
        self._fixed_work, self._work_limit = _WORK_PER_LITERAL * formula.literal_count, 0
        self._thread = SolverThread(budget)

    @property
    def work(self) -> int:
        return self._fixed_work + _WORK_PER_PROPAGATION * self._solver.accum_stats()["propagations"]

    def run_slice(self, work: int, job: Callable[[], R]) -> R:
        """Return `job()`, whose calls of `find_cheapest` share `work`.

        It runs on the solver thread, because Glucose checks its propagation budget only at a restart.
        """

        def interrupt() -> None:
            self._work_limit = 0
            self._solver.interrupt()

        self._work_limit = self.work + work
        return self._thread.run(job, interrupt, GLUCOSE_STOP_TIMEOUT)

    def find_cheapest(self, cutoff: float = math.inf) -> list[int] | None:
        """Return the vertices of an optimal model, numbered from 0.

        Return None if no model exists, if the work of the slice is used up, or if the lower bound reaches `cutoff`.
        """
        while (work := self._work_limit - self.work) > 0 and self.lower_bound < cutoff and not self.is_exhausted:
            self._solver.prop_budget(work // _WORK_PER_PROPAGATION + _MIN_PROPAGATIONS + self._variable_count)
            self._fixed_work += _WORK_PER_CALL + _WORK_PER_PROPAGATION * len(self._weights)
            if outcome := self.run_step(functools.partial(self._solver.solve_limited, expect_interrupt=True)):
                return [literal - 1 for literal in self._solver.get_model()[: self._vertex_count] if literal > 0]
            self.is_exhausted = outcome is False
        return None

    def _relax_cliques(self, binary_clauses: list[Sequence[int]], budget: Budget) -> None:
        """Greedily find cliques of literals in which each pair is a binary clause, and relax each in one step.

        At least k - 1 of a clique's k literals are true, which raises the lower bound without k - 1 separate cores.
        A new variable has the cost of the k-th literal, and must be true if all k are.
        """
        neighbors: defaultdict[int, set[int]] = defaultdict(set)
        for first, second in iter_clauses(binary_clauses, budget):
            neighbors[first].add(second)
            neighbors[second].add(first)
        degrees = {literal: len(others) for literal, others in neighbors.items()}
        for literal in sorted(degrees, key=degrees.__getitem__):
            clique: list[int] = []
            for candidate in [literal, *sorted(neighbors[literal], key=degrees.__getitem__)]:
                if -candidate in self._weights and neighbors[candidate].issuperset(clique):
                    clique.append(candidate)
            if len(assumptions := [-member for member in clique]) > 2:
                self.add_clause([*assumptions, self.new_variable(self._extract_weight(assumptions, len(clique) - 1))])
