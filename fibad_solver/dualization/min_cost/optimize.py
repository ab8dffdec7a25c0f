"""Minimization of the cost: reductions, and then a portfolio of optimizers with common bounds on each component.

The functions are generators that yield the work of each time slice, so the caller can stop after any slice. Work is
counted rather than timed, which makes results reproducible. One unit is about one random memory access of a kernel.
"""

import itertools
import math
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fibad_solver.dualization.min_cost.branch_and_bound import BranchAndBound, SearchLimits
from fibad_solver.dualization.min_cost.covering import CostBounds, Covering
from fibad_solver.dualization.min_cost.lagrangian import SubgradientAscent
from fibad_solver.dualization.min_cost.local_search import LocalSearchState, run_local_search
from fibad_solver.dualization.min_cost.reductions import Subproblem, reduce_covering, split_components
from fibad_solver.dualization.min_cost.simplex import MAX_TABLEAU_CELLS
from fibad_solver.kernels.primitives import Mask
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.portfolio import Strategy, run_portfolio
from fibad_solver.sat.encodings.cover import Cover
from fibad_solver.sat.encodings.protocol import build_formula

Slices = Generator[int, None, None]

MIN_SLICE_WORK, MAX_SLICE_WORK = 4_000_000, 100_000_000
_WORK_PER_CP_SAT_SECOND = 3_000_000_000
"""Converts CP-SAT's deterministic time to work."""
_WORK_PER_SUBPROBLEM = 500_000
"""The overhead of one call of `minimize_cost`."""


@dataclass(frozen=True)
class OptimizationTuning:
    max_initial_branching_cells: int = 4_000
    """With at most this many tableau cells, branch and bound runs first, and nearly always finishes in one slice."""
    max_dense_simplex_work: int = 300_000_000
    """A problem is large if its cells times its expected pivots exceed this. CP-SAT's sparse LP is then far faster."""
    initial_search_work: int = 250_000
    initial_search_work_per_incidence: int = 100
    """The initial local search runs for `initial_search_work`, plus this much per (edge, vertex) pair."""
    min_fixed_fraction: float = 0.2
    """Once reduced costs fix this fraction of the vertices, the search restarts on the remaining ones."""
    probe_free_fractions: tuple[float, ...] = (0.5, 0.75)
    """The fraction of the vertices that each subproblem of `probe_low_costs` leaves unfixed. Lower values need more
    accurate Lagrange multipliers."""
    probe_work_per_incidence: int = 3_000
    """The work limit of all probes together, which is about a third of CP-SAT's first slice."""
    slice_divisor: int = 16
    """A slice is the work of the portfolio so far divided by this, so that the overhead of switching decreases."""
    favored_weight: float = 8.0
    """The scheduling weight of the optimizer that is expected to finish first. The default weight is 1."""
    core_weight: float = 4.0
    max_core_edge_size: float = 4.5
    """Core-guided search has at least `core_weight` if `delta` is 0, all costs are equal and the mean edge size is at
    most this."""
    minisat_weight: float = 40.0
    """The scheduling weight of MiniSat. Its propagations count as much work as Glucose's, but are 4 times faster."""
    minisat_start: int = 60_000_000
    """The virtual time at which a second core-guided search starts. By then the first has solved most problems."""
    initial_branching_work: int = 20_000_000
    min_branching_progress: float = 0.003
    """Branch and bound is favored for `initial_branching_work`, and then while its estimated progress exceeds this."""
    max_knapsack_delta: int = 1_000
    """The knapsack's table and its number of subproblems per component grow with `delta`."""
    max_knapsack_component_fraction: float = 0.75
    """If one component has a larger fraction of the edges, solving it repeatedly costs more than the split saves."""


TUNING = OptimizationTuning()


def minimize_cost(
    covering: Covering, bounds: CostBounds, is_selected: Mask, is_free: Mask, budget: Budget
) -> Iterator[int]:
    """Close the gap of `bounds`, over the transversals that have the selected vertices and otherwise only free ones."""
    free_ids, reduction = np.flatnonzero(is_free), reduce_covering(covering.fix_vertices(is_selected, is_free), budget)
    if reduction is None:
        bounds.update_lower_bound(bounds.cutoff)
        return
    solution = is_selected.copy()
    solution[free_ids[reduction[0]]] = True
    cost = lower_bound = covering.compute_cost(solution)
    pending = deque[tuple[np.ndarray, CostBounds, Iterator[int]]]()
    for component, vertex_ids in reduction[1]:
        budget.check()
        component_bounds = CostBounds.from_transversal(component, ~component.build_mask())
        solution[free_ids[vertex_ids]], cost = component_bounds.incumbent, cost + component_bounds.upper_bound
        pending.append(
            (free_ids[vertex_ids], component_bounds, ComponentSearch(component, component_bounds, budget).minimize())
        )
    work = 0
    while True:  # round robin over the components, whose bounds add up
        bounds.update_incumbent(solution, cost)  # `solution` is later modified in place, but its cost never rises
        bounds.update_lower_bound(lower_bound)
        yield work
        if bounds.is_gap_closed:
            return
        vertex_ids, component_bounds, slices = pending.popleft()
        cost, lower_bound = cost - component_bounds.upper_bound, lower_bound - component_bounds.lower_bound
        component_bounds.cutoff = min(component_bounds.cutoff, bounds.cutoff - lower_bound)
        work = next(slices, 0)
        solution[vertex_ids], cost, lower_bound = (
            component_bounds.incumbent,
            cost + component_bounds.upper_bound,
            lower_bound + component_bounds.lower_bound,
        )
        if not component_bounds.is_gap_closed:
            pending.append((vertex_ids, component_bounds, slices))


class ComponentSearch:
    """The optimizers of one component, which tighten the same `bounds`. None may be resumed once the gap is closed."""

    def __init__(self, covering: Covering, bounds: CostBounds, budget: Budget) -> None:
        self._covering, self._bounds, self._budget = covering, bounds, budget
        self.ascent = SubgradientAscent(covering)
        self.slice_work, self.cp_sat_slice_work = MIN_SLICE_WORK // 4, MAX_SLICE_WORK + 10_000 * len(covering.edges)
        """The work of the next slice of every optimizer other than CP-SAT, and of CP-SAT."""
        self._is_branching_favored, self._core_bound, self._cp_sat_bound = True, 0, 0

    def minimize(self) -> Slices:
        """Run the optimizers until reduced costs fix many vertices, and then restart on the remaining ones."""
        is_selected, is_forbidden = yield from self._run_optimizers()
        yield from minimize_cost(self._covering, self._bounds, is_selected, ~(is_selected | is_forbidden), self._budget)

    def _run_optimizers(self) -> Generator[int, None, tuple[Mask, Mask]]:
        """Compute initial bounds, and then run the portfolio. Return the selected and the forbidden vertices."""
        covering, bounds = self._covering, self._bounds
        branch_and_bound = Strategy(self.run_branch_and_bound(), expected_work=MIN_SLICE_WORK, is_required=True)
        local_search = Strategy(self.run_local_search(), expected_work=MIN_SLICE_WORK)
        cells = len(covering.costs) * len(covering.weights)
        if cells <= TUNING.max_initial_branching_cells:
            yield next(branch_and_bound.slices)
        initial_work = TUNING.initial_search_work + TUNING.initial_search_work_per_incidence * len(covering.edges)
        self.slice_work = min(initial_work, MAX_SLICE_WORK)
        yield from itertools.islice(local_search.slices, min(4, math.ceil(initial_work / MAX_SLICE_WORK)))
        while not self.ascent.is_finished:
            work = self.ascent.run_slice(bounds.cutoff, MAX_SLICE_WORK)
            bounds.update_lower_bound(math.ceil(self.ascent.bound))
            yield work
        cores, cp_sat = (
            Strategy(self.run_core_guided_search(), expected_work=2 * MIN_SLICE_WORK),
            Strategy(self.run_cp_sat()),
        )
        has_small_edges = len(covering.vertices) <= TUNING.max_core_edge_size * len(covering.weights)
        suits_cores = has_small_edges and not covering.delta and not np.ptp(covering.costs)
        simplex_work = cells * min(len(covering.costs), len(covering.weights))
        if is_large := cells > MAX_TABLEAU_CELLS or simplex_work > TUNING.max_dense_simplex_work:
            yield from self.probe_low_costs()
            # Core-guided search precedes CP-SAT only if all costs are equal. Otherwise its lower bound rises slowly.
            (cores if np.ptp(covering.costs) else cp_sat).virtual_time = self.cp_sat_slice_work / TUNING.favored_weight
        strategies = [branch_and_bound, local_search, cores, cp_sat]
        if suits_cores:  # MiniSat is faster on unstructured formulas, and the two solvers seldom stall on the same one
            strategies.append(
                Strategy(self.run_core_guided_search("minisat-gh"), TUNING.minisat_weight, TUNING.minisat_start)
            )
        if 0 < covering.delta <= TUNING.max_knapsack_delta:
            components = split_components(covering, np.arange(len(covering.costs)), self._budget)
            max_edge_count = max(len(component.weights) for component, _ in components)
            if max_edge_count <= TUNING.max_knapsack_component_fraction * len(covering.weights):
                # The start is delayed by the overhead of all subproblems, assuming one for every two edges.
                delay = _WORK_PER_SUBPROBLEM * len(covering.weights) / 2 / TUNING.favored_weight
                strategies.append(Strategy(self.run_knapsack(components), TUNING.favored_weight, delay))
        portfolio, total_work, self._cp_sat_bound = run_portfolio(strategies), 0, bounds.lower_bound
        while True:
            is_selected, is_forbidden = self.ascent.fix_by_reduced_cost(bounds.cutoff - 1)
            if np.mean(is_selected | is_forbidden) >= TUNING.min_fixed_fraction:
                return is_selected, is_forbidden
            branch_and_bound.weight = 0.1 if is_large else 2.0
            local_search.weight, cores.weight, cp_sat.weight = 1.0, TUNING.core_weight if suits_cores else 1.0, 1.0
            if cells <= MAX_TABLEAU_CELLS and self._is_branching_favored:
                branch_and_bound.weight, local_search.weight = TUNING.favored_weight, 0.4
            else:
                favored = cores if self._core_bound >= self._cp_sat_bound or cp_sat not in strategies else cp_sat
                favored.weight = TUNING.favored_weight
            self.slice_work = min(MAX_SLICE_WORK, max(MIN_SLICE_WORK, total_work // TUNING.slice_divisor))
            cp_sat.expected_work = self.cp_sat_slice_work
            yield (work := next(portfolio)[1])
            total_work += work

    def probe_low_costs(self) -> Slices:
        """Assume that the minimum cost is just above the Lagrangian bound, and solve what reduced costs leave free.

        On a large sparse hypergraph that bound is much tighter than the local search's, and the subproblem splits into
        small components. A probe whose cost is too low still raises the lower bound, and often improves the incumbent.
        """
        covering, bounds, ascent = self._covering, self._bounds, self.ascent
        remaining_work = TUNING.probe_work_per_incidence * len(covering.edges)
        for gap in np.quantile(np.abs(ascent.best.reduced_costs), TUNING.probe_free_fractions).tolist():
            is_selected, is_forbidden = ascent.fix_by_reduced_cost(max_cost := ascent.bound + gap)
            if max_cost >= bounds.cutoff - 1 or np.mean(is_selected | is_forbidden) < TUNING.min_fixed_fraction:
                return
            probe_bounds, min_excluded_cost = replace(bounds, lower_bound=0), math.floor(max_cost) + 1
            for work in minimize_cost(covering, probe_bounds, is_selected, ~(is_selected | is_forbidden), self._budget):
                bounds.update_incumbent(probe_bounds.incumbent, probe_bounds.upper_bound)
                bounds.update_lower_bound(min(probe_bounds.lower_bound, min_excluded_cost))
                yield work
                if (remaining_work := remaining_work - work) < 0:
                    return
            bounds.update_lower_bound(min_excluded_cost)

    def run_local_search(self) -> Slices:
        """Improve the incumbent, which is the result on timeout, by local search. The lower bound is not updated."""
        state = LocalSearchState.create(self._covering)
        while True:
            solution = self._covering.build_mask()
            cost, work = run_local_search(self._covering, state, self._bounds.cutoff, solution, self.slice_work)
            if cost < self._bounds.cutoff:
                self._bounds.update_incumbent(solution, cost)
            yield work

    def run_branch_and_bound(self) -> Slices:
        """Run branch and bound, which is fastest on small or dense hypergraphs."""
        branch_and_bound = BranchAndBound(
            self._covering, np.empty(0, np.int64), self.ascent.best.multipliers, self._budget
        )
        while True:
            limits = SearchLimits(0, self._bounds.cutoff - 1, len(self._covering.costs), True)
            offsets, items, work = branch_and_bound.run_slice(limits, self.slice_work)
            if len(offsets) > 1:
                self._update_incumbent(items[offsets[-2] :].tolist())
            self._bounds.update_lower_bound(self._bounds.cutoff if branch_and_bound.is_finished else 0)
            self._is_branching_favored = (
                branch_and_bound.work < TUNING.initial_branching_work
                or branch_and_bound.estimate_progress() > TUNING.min_branching_progress
            )
            yield work

    def run_core_guided_search(self, solver_name: str = "glucose3") -> Slices:
        """Run core-guided MaxSAT, which is fastest with equal costs and small, local edges, as in road networks."""
        from fibad_solver.sat.solvers.cores import CoreSolver  # most problems are solved without importing PySAT

        formula = build_formula(self._covering.to_problem(), Cover(), self._budget)
        solver, previous_work = CoreSolver(formula, self._covering.costs.tolist(), self._budget, solver_name), 0
        while True:
            if (
                vertices := solver.run_slice(self.slice_work, lambda: solver.find_cheapest(self._bounds.cutoff))
            ) is not None:
                self._update_incumbent(vertices)
            self._core_bound = max(self._core_bound, solver.lower_bound)
            self._bounds.update_lower_bound(self._core_bound)
            yield solver.work - previous_work
            previous_work = solver.work

    def run_cp_sat(self) -> Slices:
        """Run CP-SAT's sparse LP with cutting planes, which is fastest on large problems with a small integrality gap.

        CP-SAT cannot resume, so each slice restarts it with four times the work of all previous slices.
        """
        from fibad_solver.sat.solvers.cp_sat import find_min_cost_model  # most problems are solved without it

        formula = build_formula(self._covering.to_problem(), Cover(), self._budget)
        costs, total_work = dict(enumerate(self._covering.costs.tolist(), 1)), 0
        while True:
            total_work += (work := self.cp_sat_slice_work)
            model, self._cp_sat_bound = find_min_cost_model(
                formula, costs, self._bounds.cutoff, work / _WORK_PER_CP_SAT_SECOND, self._budget
            )
            if model is not None:
                self._update_incumbent([-literal - 1 for literal in model])
            self._bounds.update_lower_bound(self._cp_sat_bound)
            self.cp_sat_slice_work = 4 * total_work
            yield work

    def run_knapsack(self, components: list[Subproblem]) -> Slices:
        """Solve each component for every missed weight up to `delta`, and combine them by dynamic programming.

        One search over all components would take the product of their tree sizes, and this takes the sum.
        """
        delta = self._covering.delta
        min_costs, stages = np.zeros(delta + 1, np.int64), []  # of the components so far, by their total missed weight
        for component, vertex_ids in components:
            no_vertices, solutions = component.build_mask(), []
            table = np.full((min(delta, component.weights.sum()) + 1, delta + 1), np.iinfo(np.int64).max)
            for local_delta, row in enumerate(table):
                subproblem = component._replace(delta=local_delta)
                component_bounds = CostBounds.from_transversal(subproblem, ~no_vertices)
                yield from minimize_cost(subproblem, component_bounds, no_vertices, ~no_vertices, self._budget)
                yield _WORK_PER_SUBPROBLEM
                row[local_delta:] = min_costs[: len(min_costs) - local_delta] + component_bounds.upper_bound
                solutions.append(component_bounds.incumbent)
            min_costs = table.min(axis=0)
            stages.append((vertex_ids, solutions, table.argmin(axis=0).astype(np.int16)))
        solution = self._covering.build_mask()
        for vertex_ids, solutions, best_deltas in reversed(stages):
            solution[vertex_ids], delta = solutions[best_deltas[delta]], delta - int(best_deltas[delta])
        self._bounds.update_incumbent(solution, int(min_costs[-1]))
        self._bounds.update_lower_bound(int(min_costs[-1]))
        yield 0

    def _update_incumbent(self, vertices: list[int]) -> None:
        is_selected = self._covering.build_mask(vertices)
        self._bounds.update_incumbent(is_selected, self._covering.compute_cost(is_selected))
