"""The prover of a minimum cost: branch and bound, with the dual values of each LP relaxation as the multipliers."""

from dataclasses import dataclass

import numpy as np

from fibad_solver.certification.checker.claim import CounterexampleError
from fibad_solver.certification.checker.minimum import FREE, MAX_SCALED_TOTAL, MinimumClaim, Step, Subproblem
from fibad_solver.core.components import find_component_roots
from fibad_solver.core.family import SetFamily
from fibad_solver.dualization.min_cost import simplex
from fibad_solver.dualization.min_cost.covering import CostBounds, Covering
from fibad_solver.dualization.min_cost.lagrangian import SubgradientAscent
from fibad_solver.dualization.min_cost.optimize import minimize_cost
from fibad_solver.kernels.primitives import Floats, Mask, kernel
from fibad_solver.runtime.budget import Budget

_WORK_PER_CALL = 10_000_000
"""Bounds the time between two deadline checks to a few hundredths of a second."""


@dataclass(frozen=True)
class BranchingTuning:
    min_fixed_fraction: float = 0.5
    """Subgradient steps are repeated at the root while each fixes this fraction of the free items."""
    objective_margin: float = 0.01
    """A relaxation stops once its lower bound exceeds `max_cost` by this much, which leaves slack for rounding."""
    steps_before_optimizing: int = 100
    """After this many steps the optimizer runs once, because it finds a cheaper set sooner than the proof does.
    A disconnected problem then restarts with a tree per component, because one tree would grow as their product."""


TUNING = BranchingTuning()


class BranchingProver:
    """Subgradient steps shrink the root problem, and the simplex method solves each node whose tableau fits."""

    def __init__(self, claim: MinimumClaim, budget: Budget) -> None:
        edges = claim.rows.offsets.copy(), claim.rows.items.copy()
        self._covering = Covering.from_edges(edges, claim.costs.copy(), np.ones(len(claim.rows.sizes), np.int64), 0)
        self._claim, self._max_cost = claim, claim.cost - claim.cost_step
        self._budget, self._previous_free_count, self._step_count = budget, np.inf, 0
        self._tableaux: simplex.Tableaux | None = None

    def get_step(self, subproblem: Subproblem) -> Step:
        """Return the next step for `subproblem`, or raise `CounterexampleError`."""
        self._step_count += 1
        if self._step_count == TUNING.steps_before_optimizing:
            self._find_cheaper_set()
            edges = SetFamily(self._claim.rows.offsets, self._claim.rows.items, self._claim.labels)
            if len(np.unique((components := find_component_roots(edges))[edges.items])) > 1:
                return Step(np.zeros(len(edges), np.int64), None, components)
        if subproblem.is_root:
            self._previous_free_count, self._tableaux = np.inf, None
        covering, is_selected, is_free = self._covering, subproblem.states == 1, subproblem.states == FREE
        is_unhit, max_cost = covering.count_hits(is_selected) == 0, self._max_cost - covering.compute_cost(is_selected)
        free_counts, multipliers = covering.count_hits(is_free), np.zeros(len(is_unhit))
        if max_cost < 0 or not free_counts[is_unhit].all():  # the cost so far or an empty edge closes the subproblem
            multipliers[np.flatnonzero(is_unhit & (free_counts == 0))[:1]] = max(0, 2 * max_cost + 1)
            return self._round_step(multipliers, None)
        if not is_unhit.any():
            raise CounterexampleError(np.flatnonzero(is_selected))
        # While `is_shrinking`, a step only fixes items by their reduced costs, and does not branch.
        is_shrinking = is_free.sum() <= (1 - TUNING.min_fixed_fraction) * self._previous_free_count
        self._previous_free_count = is_free.sum() if is_shrinking else 0
        if not (is_shrinking or subproblem.depth or (self._tableaux and len(self._tableaux.cells))):
            self._tableaux = simplex.Tableaux.create(
                covering.fix_vertices(is_selected, is_free), self._budget.memory_limit // 2
            )
            self._lp_items, self._lp_edges = np.flatnonzero(is_free), np.flatnonzero(is_unhit)
            self._lp_max_cost = max_cost + TUNING.objective_margin
        values = np.zeros(len(is_free))
        if self._tableaux and self._tableaux.layouts["row_count"][subproblem.depth]:
            values[self._lp_items], multipliers[self._lp_edges] = self._solve_lp(self._tableaux, subproblem, is_unhit)
        else:
            ascent = SubgradientAscent(covering.fix_vertices(is_selected, is_free))
            while not ascent.is_finished and ascent.bound <= max_cost + TUNING.objective_margin:
                self._budget.check()
                ascent.run_slice(max_cost + 1, _WORK_PER_CALL)
            values[is_free], multipliers[is_unhit] = 0.5 * (ascent.best.reduced_costs <= 0), ascent.best.multipliers
        # Prefer fractional items, and among them expensive ones that are in many small edges.
        edge_scores = np.repeat(is_unhit / np.maximum(1, free_counts), np.diff(covering.edge_starts))
        scores = np.bincount(covering.vertices, edge_scores, len(values)) ** 2 * np.sqrt(covering.costs + 0.5)
        scores *= is_free * np.maximum(values * (1.0001 - values), 1e-12)
        return self._round_step(multipliers * is_unhit, None if is_shrinking else int(scores.argmax()))

    def _find_cheaper_set(self) -> None:
        """Run the optimizer, and raise `CounterexampleError` if it finds a transversal of cost <= `_max_cost`."""
        covering, scope = self._covering, self._claim.scope
        is_required, is_allowed = covering.build_mask(scope.required), ~covering.build_mask(scope.forbidden)
        bounds = CostBounds.from_transversal(covering, covering.build_mask(self._claim.members.tolist()), ~is_required)
        for _ in minimize_cost(covering, bounds, is_required, is_allowed & ~is_required, self._budget):
            if bounds.upper_bound <= self._max_cost:
                raise CounterexampleError(np.flatnonzero(bounds.incumbent))

    def _solve_lp(self, tableaux: simplex.Tableaux, subproblem: Subproblem, is_unhit: Mask) -> list[Floats]:
        """Return the primal value of each item of the LP, and the dual value of each of its edges."""
        states = subproblem.states[self._lp_items], np.where(is_unhit[self._lp_edges], FREE, simplex.REDUNDANT)
        tableaux.states[: sum(map(len, states))] = np.concatenate(states)
        primal, dual = np.zeros(len(self._lp_items)), np.zeros(len(self._lp_edges))
        while not _run_simplex(tableaux, subproblem.depth, self._lp_max_cost, primal, dual):
            self._budget.check()
        return [primal, dual]

    def _round_step(self, multipliers: Floats, branch_item: int | None) -> Step:
        """Return a step whose multipliers are integers in units of `1 / scale`, with a sum < `MAX_SCALED_TOTAL`."""
        scaled = np.fmax(multipliers, 0) * self._claim.scale
        return Step((scaled / max(1, 1.01 * scaled.sum() / MAX_SCALED_TOTAL)).astype(np.int64), branch_item)


@kernel
def _run_simplex(tableaux: simplex.Tableaux, depth: int, max_cost: float, primal: Floats, dual: Floats) -> bool:
    """Pivot for a bounded time. On completion, write the solution, copy the tableau to `depth + 1` and return True."""
    layout = tableaux.layouts[depth]
    if simplex.reoptimize(tableaux, layout, max_cost, _WORK_PER_CALL) > _WORK_PER_CALL:
        return False
    simplex.write_solution(tableaux, layout, primal, dual)
    simplex.copy_to_child(tableaux, depth)
    return True
