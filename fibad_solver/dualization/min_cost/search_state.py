"""The state of the local search and of the branch and bound, and its updates.

An edge is critical for a selected vertex if no other selected vertex hits it.
"""

from typing import NamedTuple

import numpy as np

from fibad_solver.dualization.min_cost.covering import Covering, get_edges, get_vertices
from fibad_solver.dualization.min_cost.lagrangian import DualSolution
from fibad_solver.dualization.min_cost.simplex import FREE, Tableaux
from fibad_solver.kernels.primitives import Counts, Floats, Ids, Records, allocate_records, as_unsigned, inline_kernel
from fibad_solver.kernels.sets import compute_offsets

FORBIDDEN, SELECTED = 0, 1
"""The status of a vertex is one of these or `FREE`. It is also the state of the vertex's simplex variable."""
OUTPUT_CAPACITY = 1 << 16
"""The search returns once its output has this many items, which still fit into the CPU cache."""


class Coverage(NamedTuple):
    """How the selected vertices hit the edges. `flip_vertex` maintains it.

    `totals` is one record. `missed_weight` is the total weight of the unhit edges, and `redundant_count` is the number
    of selected vertices without a critical edge.
    """

    totals: Records
    penalties: Counts  # (edges,) positive
    scores: Counts  # (vertices,) the total penalty of its critical edges if it is selected, else of its unhit edges
    hit_counts: Ids  # (edges,)
    selected_xor: Ids  # (edges,) the XOR of its selected vertices, which is the vertex itself if there is only one
    edge_order: Ids  # a permutation of the edges with the unhit ones first
    edge_indices: Ids  # the inverse of `edge_order`

    @staticmethod
    def create(covering: Covering, penalties: Counts) -> "Coverage":
        totals = allocate_records(1, "selected_count cost redundant_count unhit_count missed_weight")
        totals["unhit_count"], totals["missed_weight"] = len(penalties), covering.weights.sum()
        scores = np.diff(compute_offsets(penalties[covering.edges])[covering.vertex_starts])
        zeros, identity = np.zeros(len(penalties), np.int32), np.arange(len(penalties), dtype=np.int32)
        return Coverage(totals, penalties, scores, zeros, zeros.copy(), identity, identity.copy())


class SearchState(NamedTuple):
    """The current node of the branch and bound.

    `totals` is one record. `depth` is the number of decisions, or -1 once the search is finished.
    `was_pruned_by_cost` is whether the maximum cost has excluded part of the search space.
    """

    totals: Records
    coverage: Coverage  # the penalty of an edge is its weight
    status: np.ndarray  # (vertices,) a view of `Tableaux.states`
    trail: Ids  # the selected and the forbidden vertices, in order of assignment
    decisions: Ids  # (depths,) the trail index of each branching vertex
    open_fractions: Floats  # (depths,) the unexplored fraction of the tree, assuming branches of equal size
    dual: DualSolution  # from the last LP solved, which a node without a tableau reuses
    values: Floats  # (vertices,) the primal solution of the node's LP
    free_vertices: Ids  # a buffer for the node that is being expanded
    unhit_edges: Ids  # likewise
    inverse_size_sums: Floats  # (vertices,) the sum of 1 / (number of free vertices) over its unhit edges
    output_offsets: Counts
    output_items: Ids

    @staticmethod
    def create(covering: Covering, multipliers: Floats, tableaux: Tableaux) -> "SearchState":
        vertex_count = len(covering.costs)
        return SearchState(
            totals=allocate_records(1, "depth trail_length node_count was_pruned_by_cost"),
            coverage=Coverage.create(covering, covering.weights),
            status=tableaux.states[:vertex_count],
            trail=np.empty(vertex_count, np.int32),
            decisions=np.empty(vertex_count, np.int32),
            open_fractions=np.ones(vertex_count + 1),
            dual=DualSolution(multipliers.copy(), np.zeros(vertex_count)),
            values=np.zeros(vertex_count),
            free_vertices=np.empty(vertex_count, np.int32),
            unhit_edges=np.empty(len(multipliers), np.int32),
            inverse_size_sums=np.zeros(vertex_count),
            output_offsets=np.zeros(OUTPUT_CAPACITY + 2, np.int64),
            output_items=np.empty(OUTPUT_CAPACITY + vertex_count, np.int32),
        )


@inline_kernel
def flip_vertex(covering: Covering, coverage: Coverage, vertex: int, change: int) -> int:
    """Select `vertex` if `change` is 1, or deselect it if `change` is -1. Return the work done."""
    totals, scores, score, work = coverage.totals[0], coverage.scores, coverage.scores[vertex], 0
    for edge in get_edges(covering, vertex):
        other_hits = coverage.hit_counts[as_unsigned(edge)] - (change < 0)
        penalty = change * coverage.penalties[as_unsigned(edge)]
        if other_hits == 0:
            for neighbor in get_vertices(covering, edge):
                scores[as_unsigned(neighbor)] -= penalty
            work += len(get_vertices(covering, edge))
            totals.missed_weight -= change * covering.weights[as_unsigned(edge)]
            # Swap the edge with the one at the end of the unhit prefix.
            end, index = as_unsigned(totals.unhit_count - (change > 0)), coverage.edge_indices[as_unsigned(edge)]
            other_edge = coverage.edge_order[end]
            coverage.edge_order[as_unsigned(index)], coverage.edge_indices[as_unsigned(other_edge)] = other_edge, index
            coverage.edge_order[end], coverage.edge_indices[as_unsigned(edge)] = edge, end
            totals.unhit_count -= change
        elif other_hits == 1:
            other_vertex = as_unsigned(coverage.selected_xor[as_unsigned(edge)] ^ (vertex if change < 0 else 0))
            totals.redundant_count += (scores[other_vertex] == penalty) - (scores[other_vertex] == 0)
            scores[other_vertex] -= penalty
        coverage.hit_counts[as_unsigned(edge)] += change
        coverage.selected_xor[as_unsigned(edge)] ^= vertex
    scores[vertex] = score
    totals.redundant_count += change * (score == 0)
    totals.cost += change * covering.costs[vertex]
    totals.selected_count += change
    return work + 8 * len(get_edges(covering, vertex))


@inline_kernel
def assign_vertex(covering: Covering, state: SearchState, vertex: int, status: int) -> None:
    """Set the status of a free `vertex` to `SELECTED` or `FORBIDDEN`."""
    state.status[vertex], state.trail[state.totals[0].trail_length] = status, vertex
    state.totals[0].trail_length += 1
    if status == SELECTED:
        flip_vertex(covering, state.coverage, vertex, 1)


@inline_kernel
def backtrack(covering: Covering, state: SearchState) -> int:
    """Undo the last decision and all later assignments, and forbid the decision's vertex. Return the work done."""
    totals, work = state.totals[0], 0
    totals.depth -= 1
    if totals.depth >= 0:
        decision = state.decisions[totals.depth]
        for vertex in state.trail[decision : totals.trail_length][::-1]:
            if state.status[vertex] == SELECTED:
                work += flip_vertex(covering, state.coverage, vertex, -1)
            state.status[vertex] = FREE
        state.status[state.trail[decision]], totals.trail_length = FORBIDDEN, decision + 1
    return work


@inline_kernel
def write_if_minimal(covering: Covering, state: SearchState, output_index: int) -> bool:
    """Write the selected vertices as set `output_index` of the output. Return False if they are not minimal."""
    slack, end = covering.delta - state.coverage.totals[0].missed_weight, state.output_offsets[output_index]
    for vertex in state.trail[: state.totals[0].trail_length]:
        if state.status[vertex] == SELECTED:
            if state.coverage.scores[vertex] <= slack:
                return False
            state.output_items[end] = vertex
            end += 1
    state.output_offsets[output_index + 1] = end
    return True
