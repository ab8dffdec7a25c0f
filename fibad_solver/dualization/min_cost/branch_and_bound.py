"""Depth-first branch and bound over the minimal transversals whose cost is in a given range.

A node has selected some vertices and forbidden others. It is pruned if its lower bound exceeds the maximum cost, or if
a selected vertex has become redundant. Otherwise the search branches: it selects one more vertex, and later forbids it.
"""

from typing import NamedTuple

import numpy as np

from fibad_solver.dualization.min_cost.covering import Covering, get_vertices
from fibad_solver.dualization.min_cost.lagrangian import compute_lower_bound
from fibad_solver.dualization.min_cost.search_state import (
    FORBIDDEN,
    OUTPUT_CAPACITY,
    SELECTED,
    SearchState,
    assign_vertex,
    backtrack,
    write_if_minimal,
)
from fibad_solver.dualization.min_cost.simplex import (
    FREE,
    REDUNDANT,
    Tableaux,
    copy_to_child,
    reoptimize,
    write_solution,
)
from fibad_solver.kernels.primitives import Counts, Floats, Ids, as_unsigned, copy_row, inline_kernel, kernel
from fibad_solver.runtime.budget import Budget

_WORK_PER_NODE = 200
"""The fixed overhead of a node, so that a time slice of very small nodes also ends on time."""
_INTEGRALITY_TOLERANCE = 1e-4


class SearchLimits(NamedTuple):
    min_cost: int
    max_cost: int
    max_size: int
    is_optimizing: bool  # whether each transversal lowers `max_cost`


class BranchAndBound:
    """A resumable search over the minimal transversals that contain the `required` vertices.

    `multipliers` give the lower bounds until an LP is solved. A node whose tableau exceeds the memory limit reuses the
    last multipliers, which gives a weaker bound.
    """

    def __init__(self, covering: Covering, required: Counts, multipliers: Floats, budget: Budget) -> None:
        self._covering, self._required, self._budget = covering, required, budget
        self._tableaux = Tableaux.create(covering, budget.memory_limit // 4)
        self.state, self.work = SearchState.create(covering, multipliers, self._tableaux), 0

    @property
    def is_finished(self) -> bool:
        return bool(self.state.totals["depth"][0] < 0)

    def estimate_progress(self) -> float:
        """Return a rough estimate of the explored fraction of the tree."""
        return 1 - float(self.state.open_fractions[: self.state.totals["depth"][0] + 1].sum())

    def run_slice(self, limits: SearchLimits, work_limit: int) -> tuple[Counts, Ids, int]:
        """Search for about `work_limit`. Return the offsets and items of the transversals found, and the work done.

        `limits.max_cost` may decrease between calls.
        """
        count, work = _search(self._covering, self._required, self.state, self._tableaux, limits, work_limit)
        self.work += work
        self._budget.statistics["nodes"] += int(self.state.totals["node_count"][0])
        offsets = self.state.output_offsets[: count + 1].copy()
        return offsets, np.array(self.state.output_items[: offsets[-1]]), work


@inline_kernel
def _list_free_vertices(covering: Covering, state: SearchState) -> int:
    """Forbid the vertices without an unhit edge, and list the others in `state.free_vertices`. Return their number."""
    count = 0
    for vertex in range(len(state.status)):
        if state.status[vertex] == FREE and state.coverage.scores[vertex]:
            state.free_vertices[count] = vertex
            state.values[vertex] = state.inverse_size_sums[vertex] = 0.0
            count += 1
        elif state.status[vertex] == FREE:
            assign_vertex(covering, state, vertex, FORBIDDEN)
    return count


@inline_kernel
def _scan_edges(covering: Covering, state: SearchState, edges: Ids) -> tuple[bool, int]:
    """Propagate units, and update `inverse_size_sums`. Return whether the node is feasible, and the work done."""
    delta, work = covering.delta, 0
    for edge in edges:
        size = 0
        for vertex in get_vertices(covering, edge):
            size += state.status[as_unsigned(vertex)] != FORBIDDEN
        work += 8 * len(get_vertices(covering, edge))
        if not size:
            delta -= covering.weights[edge]
        for vertex in get_vertices(covering, edge):
            state.inverse_size_sums[as_unsigned(vertex)] += 1 / max(1, size)
            if size == 1 and covering.weights[edge] > delta and state.status[vertex] == FREE:
                assign_vertex(covering, state, vertex, SELECTED)
    return delta >= 0, work


@inline_kernel
def _solve_relaxation(state: SearchState, tableaux: Tableaux, max_cost: int, work_limit: int) -> int:
    """Solve the node's LP, and store its solution in `state.values` and `state.dual`. Return the work done."""
    layout, hit_counts = tableaux.layouts[state.totals[0].depth], state.coverage.hit_counts
    if not layout.row_count:
        return 0
    surplus_states, miss_states = tableaux.states[len(state.status) :], tableaux.states[-len(hit_counts) - 1 :]
    for edge in range(len(hit_counts)):
        surplus_states[edge], miss_states[edge] = (REDUNDANT, 0) if hit_counts[edge] else (FREE, FREE)
    state.dual.multipliers[:] = 0.0
    work = reoptimize(tableaux, layout, max_cost, work_limit)
    write_solution(tableaux, layout, state.values, state.dual.multipliers)
    return work


@inline_kernel
def _branch(covering: Covering, state: SearchState, vertices: Ids, tableaux: Tableaux) -> int:
    """Branch on a vertex with a positive LP value, or else on the lowest reduced cost per degree. Return the work done.

    Among the former, a vertex is preferred if it has many edges, small edges, a high cost and a value near 0.5.
    """
    totals, best_vertex, best_score = state.totals[0], -1, (False, -np.inf)
    for vertex in vertices:
        value, score = state.values[vertex], (False, -state.dual.reduced_costs[vertex] / state.coverage.scores[vertex])
        if value > _INTEGRALITY_TOLERANCE:
            impact = state.inverse_size_sums[vertex] ** 2 * np.sqrt(covering.costs[vertex] + 0.5)
            score = True, impact * max(_INTEGRALITY_TOLERANCE**2, value * (1 - value))
        if state.status[vertex] == FREE and score > best_score:
            best_vertex, best_score = vertex, score
    depth = totals.depth
    state.decisions[depth], totals.depth = totals.trail_length, depth + 1
    assign_vertex(covering, state, best_vertex, SELECTED)
    state.open_fractions[depth] = state.open_fractions[depth + 1] = state.open_fractions[depth] / 2
    return copy_to_child(tableaux, depth)


@inline_kernel
def _expand_node(
    covering: Covering, state: SearchState, tableaux: Tableaux, limits: SearchLimits, max_cost: int, work_limit: int
) -> tuple[bool, int]:
    """Fix vertices or branch, at a node that is not a transversal. Return whether it is pruned, and the work done."""
    totals, selection = state.totals[0], state.coverage.totals[0]
    vertices = state.free_vertices[: _list_free_vertices(covering, state)]
    edges, trail_start = state.unhit_edges[: selection.unhit_count], totals.trail_length
    copy_row(edges, state.coverage.edge_order[: len(edges)])  # selecting a vertex permutes `edge_order`
    is_feasible, work = _scan_edges(covering, state, edges)
    if not is_feasible or totals.trail_length > trail_start:
        return not is_feasible, work
    simplex_work = _solve_relaxation(state, tableaux, max_cost, work_limit)
    work += simplex_work
    if simplex_work > work_limit:  # the next call resumes this node
        return False, work
    gap = max_cost - selection.cost - compute_lower_bound(covering, vertices, edges, state.dual)
    if gap < 0:
        totals.was_pruned_by_cost = True
        return True, work
    for vertex in vertices:
        if state.status[vertex] == FREE and abs(state.dual.reduced_costs[vertex]) > gap:
            totals.was_pruned_by_cost = True
            assign_vertex(covering, state, vertex, FORBIDDEN if state.dual.reduced_costs[vertex] > 0 else SELECTED)
    # If a quarter of the vertices were forbidden, the node is expanded again, since unit propagation is then likely.
    if selection.unhit_count == len(edges) and 4 * (totals.trail_length - trail_start) < len(vertices):
        work += _branch(covering, state, vertices, tableaux)
    return False, work


@kernel
def _search(
    covering: Covering, required: Counts, state: SearchState, tableaux: Tableaux, limits: SearchLimits, work_limit: int
) -> tuple[int, int]:
    """Resume the search for about `work_limit`. Return the number of transversals in the output, and the work done."""
    totals, selection, max_cost = state.totals[0], state.coverage.totals[0], limits.max_cost
    count = work = totals.node_count = 0
    for vertex in required[totals.trail_length :]:  # only on the first call
        assign_vertex(covering, state, vertex, SELECTED)
    while totals.depth >= 0 and work < work_limit and state.output_offsets[count] < OUTPUT_CAPACITY:
        totals.node_count += 1
        is_leaf, node_work = True, 0
        if (
            selection.redundant_count
            or selection.selected_count + (selection.missed_weight > covering.delta) > limits.max_size
        ):
            pass
        elif selection.cost > max_cost:
            totals.was_pruned_by_cost = True
        elif selection.missed_weight > covering.delta:
            is_leaf, node_work = _expand_node(covering, state, tableaux, limits, max_cost, work_limit)
        elif selection.cost >= limits.min_cost and write_if_minimal(covering, state, count):
            count, node_work = count + 1, totals.trail_length
            max_cost = selection.cost - 1 if limits.is_optimizing else max_cost
        work += node_work + _WORK_PER_NODE + len(state.status) + (backtrack(covering, state) if is_leaf else 0)
    return count, work
