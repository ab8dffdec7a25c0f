"""Upper bounds by a local search with edge penalties, which grow while an edge stays unhit.

The search maintains a vertex set that costs less than the incumbent. A step adds the best vertex of a random unhit
edge, and removes the least useful vertices until the cost is below the cutoff again.
"""

from typing import NamedTuple

import numpy as np

from fibad_solver.dualization.min_cost.covering import Covering, get_vertices
from fibad_solver.dualization.min_cost.search_state import Coverage, flip_vertex
from fibad_solver.kernels.primitives import (
    Counts,
    Ids,
    Mask,
    Records,
    allocate_records,
    as_unsigned,
    inline_kernel,
    kernel,
)

_SAMPLE_SIZE = 64
"""A step examines at most this many selected vertices and unhit edges, so that its time is bounded."""


class LocalSearchState(NamedTuple):
    totals: Records  # one record: see `create`
    coverage: Coverage
    selected: Ids
    last_flip_steps: Counts  # (vertices,)

    @staticmethod
    def create(covering: Covering) -> "LocalSearchState":
        totals, vertex_count = allocate_records(1, "step rng_state"), len(covering.costs)
        totals["rng_state"] = 1
        coverage = Coverage.create(covering, np.ones_like(covering.weights))
        return LocalSearchState(totals, coverage, np.empty(vertex_count, np.int32), np.full(vertex_count, -2))


@inline_kernel
def _draw_index(state: LocalSearchState, count: int) -> int:
    """Return a random index below `count`, from the Park-Miller generator."""
    state.totals[0].rng_state = state.totals[0].rng_state * 48271 % (2**31 - 1)
    return state.totals[0].rng_state * count >> 31


@inline_kernel
def _is_better_flip(covering: Covering, state: LocalSearchState, vertex: int, other: int, change: int) -> bool:
    """Return whether `vertex` is better than `other` to select (`change` is 1) or to deselect (`change` is -1).

    The criteria are: not being tabu, then the score per cost, then the time since the last flip.
    """
    first_tabu_step, flip_steps = state.totals[0].step - (change > 0), state.last_flip_steps
    if (flip_steps[as_unsigned(vertex)] < first_tabu_step) != (flip_steps[as_unsigned(other)] < first_tabu_step):
        return flip_steps[as_unsigned(vertex)] < first_tabu_step
    difference = (
        float(state.coverage.scores[as_unsigned(vertex)]) * covering.costs[as_unsigned(other)]
        - float(state.coverage.scores[as_unsigned(other)]) * covering.costs[as_unsigned(vertex)]
    )
    return difference * change > 0 or (
        difference == 0 and flip_steps[as_unsigned(vertex)] < flip_steps[as_unsigned(other)]
    )


@kernel
def run_local_search(
    covering: Covering, state: LocalSearchState, cutoff: int, solution: Mask, work_limit: int
) -> tuple[int, int]:
    """Search for a transversal that costs less than `cutoff`, and write it to `solution`. Costs must be positive.

    Return its cost, or `cutoff` if none was found, and the work done.
    """
    coverage, totals, work = state.coverage, state.coverage.totals[0], 0
    while work < work_limit and cutoff > 0:
        if totals.missed_weight <= covering.delta and totals.cost < cutoff:
            cutoff, work = totals.cost, work + len(solution) // 16
            solution[:] = False
            for vertex in state.selected[: totals.selected_count]:
                solution[vertex] = True
        elif totals.cost >= cutoff:
            best_index, count = 0, totals.selected_count
            for sample in range(min(count, _SAMPLE_SIZE)):
                index = sample if count <= _SAMPLE_SIZE else _draw_index(state, count)
                if sample == 0 or _is_better_flip(
                    covering, state, state.selected[index], state.selected[best_index], -1
                ):
                    best_index = index
            vertex, state.selected[best_index] = state.selected[best_index], state.selected[count - 1]
            state.last_flip_steps[vertex] = state.totals[0].step
            work += flip_vertex(covering, coverage, vertex, -1) + 4 * min(count, _SAMPLE_SIZE)
            if totals.cost < cutoff:
                for sample in range(min(totals.unhit_count, _SAMPLE_SIZE)):
                    index = sample if totals.unhit_count <= _SAMPLE_SIZE else _draw_index(state, totals.unhit_count)
                    edge = int(coverage.edge_order[index])
                    coverage.penalties[edge] += 1
                    work += len(get_vertices(covering, edge))
                    for neighbor in get_vertices(covering, edge):
                        state.coverage.scores[as_unsigned(neighbor)] += 1
        else:
            state.totals[0].step += 1
            candidates = get_vertices(covering, int(coverage.edge_order[_draw_index(state, totals.unhit_count)]))
            vertex = candidates[0]
            for candidate in candidates:
                if _is_better_flip(covering, state, candidate, vertex, 1):
                    vertex = candidate
            state.selected[totals.selected_count], state.last_flip_steps[vertex] = vertex, state.totals[0].step
            work += flip_vertex(covering, coverage, vertex, 1) + 4 * len(candidates)
    return cutoff, work
