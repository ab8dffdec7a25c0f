"""A depth-first search for minimal transversals with many vertices. Its memory is linear in the hypergraph's size.

As in MMCS, every chosen vertex needs a critical edge. As in Bron and Kerbosch's clique search, each decision excludes a
vertex. An edge with one non-excluded vertex *forces* that vertex, and is critical for it. The other branch of a
decision *assumes* that the vertex is in the transversal. Until an edge forces it, an assumed vertex needs a *witness*:
an edge that contains no other chosen vertex.

Excluding an unassigned vertex never fails, so the first transversal is found without backtracking.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fibad_solver.dualization.backends.mmcs.output_buffer import (
    FINISHED,
    OUTPUT_FULL,
    PAUSED,
    STEPS_PER_CALL,
    OutputBuffer,
    append_set,
    has_capacity,
)
from fibad_solver.dualization.incidence import Adjacency
from fibad_solver.kernels.primitives import Counts, Ids, Records, allocate_records, as_unsigned, inline_kernel, kernel
from fibad_solver.kernels.sets import compute_offsets

UNASSIGNED, TENTATIVELY_EXCLUDED, EXCLUDED, FORCED, ASSUMED = range(5)
"""The states of a vertex. A tentatively excluded one is assumed on backtracking. The last two mean "chosen"."""

_NO_VERTEX, _CONFLICT = -1, -2
_STEPS_PER_EDGE = 3
"""Visiting an edge is a random memory access."""


class Trail(NamedTuple):
    """The partial assignment of the search.

    `counts` is one record. `assigned`, `chosen` (forced or assumed), `assumed` and `open_decisions` (tentatively
    excluded) count vertices. `packings` is the number of packings so far, and `next_packing` is the value of `assigned`
    at which the next one is due.
    """

    counts: Records
    order: Ids  # the assigned vertices in order of assignment, followed by the unassigned ones
    positions: Ids  # the inverse of `order`
    states: np.ndarray  # (vertices,) int8
    forcing_counts: Ids  # (vertices,) the number of edges that force each vertex
    witness_positions: Counts  # (vertices,) the position in `Adjacency.edges` of each vertex's latest witness
    assumed: Ids  # a stack of the assumed vertices
    remaining_counts: Ids  # (edges,) the number of non-excluded vertices
    remaining_xor: Ids  # (edges,) their XOR, which identifies the last one
    packing_stamps: Counts  # (vertices,) the number of the latest packing that used each vertex

    @staticmethod
    def create_root(graph: Adjacency, required: Sequence[int], forbidden: Sequence[int]) -> "Trail | None":
        """Return the trail with `required` assumed and `forbidden` excluded, or None if an edge cannot be hit."""
        degrees = np.diff(graph.vertex_starts)
        degrees[list(forbidden)] = 0
        is_allowed = (degrees > 0)[graph.vertices]
        sizes = np.diff(compute_offsets(is_allowed)[graph.edge_starts])
        if not sizes.all():
            return None
        running_xor = np.concatenate([np.zeros(1, np.int32), np.bitwise_xor.accumulate(graph.vertices * is_allowed)])
        remaining_xor = running_xor[graph.edge_starts[1:]] ^ running_xor[graph.edge_starts[:-1]]
        forcing_counts = np.bincount(remaining_xor[sizes == 1], minlength=len(degrees)).astype(np.int32)
        states = np.select([forcing_counts > 0, degrees == 0], [FORCED, EXCLUDED], UNASSIGNED).astype(np.int8)
        states[list(required)] = ASSUMED
        # Excluding the vertex of highest degree first forces the most vertices.
        order = np.lexsort((-degrees, states == UNASSIGNED)).astype(np.int32)
        counts = allocate_records(1, "assigned chosen assumed open_decisions packings next_packing")
        counts[0].assigned, counts[0].chosen = (
            np.count_nonzero(states != UNASSIGNED),
            np.count_nonzero(states >= FORCED),
        )
        counts[0].assumed = len(required)
        return Trail(
            counts=counts,
            order=order,
            positions=np.argsort(order).astype(np.int32),
            states=states,
            forcing_counts=forcing_counts,
            witness_positions=graph.vertex_starts[:-1].copy(),
            assumed=np.concatenate([np.array(required, np.int32), np.empty_like(order)]),
            remaining_counts=sizes.astype(np.int32),
            remaining_xor=remaining_xor,
            packing_stamps=np.zeros(len(order), np.int64),
        )


@kernel
def count_disjoint_edges(offsets: Counts, items: Ids, is_used: np.ndarray) -> int:
    """Return the size of a greedy packing of disjoint non-singleton edges, a lower bound on transversal size."""
    count = 0
    for edge in range(len(offsets) - 1):
        position, end = offsets[edge], offsets[edge + 1]
        while position < end and not is_used[as_unsigned(items[as_unsigned(position)])]:
            position += 1
        if position == end and end - offsets[edge] > 1:
            count += 1
            for position in range(offsets[edge], end):
                is_used[items[position]] = True
    return count


@kernel
def search_sparse(graph: Adjacency, max_size: int, trail: Trail, output: OutputBuffer) -> tuple[int, int]:
    """Resume the search for a bounded time, appending to `output`. Return the status and the step count."""
    counts, step_count = trail.counts[0], 0
    while step_count < STEPS_PER_CALL:
        vertex, new_steps = _choose_vertex(graph, max_size, trail)
        step_count += new_steps
        if vertex >= 0:
            step_count += _exclude_vertex(graph, trail, vertex)
            continue
        if vertex == _NO_VERTEX:
            if not has_capacity(output, 1, counts.chosen):
                return OUTPUT_FULL, step_count
            step_count += _emit_transversal(trail, output)
        if not counts.open_decisions:
            return FINISHED, step_count
        step_count += _backtrack(graph, trail)
    return PAUSED, step_count


@inline_kernel
def _choose_vertex(graph: Adjacency, max_size: int, trail: Trail) -> tuple[int, int]:
    """Return the next vertex to exclude, `_NO_VERTEX` at a transversal, or `_CONFLICT`, and the step count.

    The vertices of the latest witness have priority, so that a wrong assumption fails before any other decision.
    """
    counts, step_count = trail.counts[0], trail.counts[0].assumed + 1
    branch_vertex = trail.order[counts.assigned] if counts.assigned < len(trail.order) else _NO_VERTEX
    for index in range(counts.assumed):
        if not trail.forcing_counts[as_unsigned(trail.assumed[index])]:
            branch_vertex, new_steps = _find_witness(graph, trail, trail.assumed[index])
            step_count += new_steps
            if branch_vertex == _CONFLICT:
                return _CONFLICT, step_count
    slack = max_size - counts.chosen
    if slack < len(trail.order) - counts.assigned and (slack < 0 or counts.assigned >= counts.next_packing):
        packing_size, new_steps = _pack_unhit_edges(graph, trail)
        # The larger the gap between the bound and the slack, the later the next packing can prune.
        # If no edge is unhit, no packing below this node can.
        counts.next_packing = counts.assigned + (slack - packing_size) // 2 if packing_size else len(trail.order)
        return (branch_vertex if packing_size <= slack else _CONFLICT), step_count + new_steps
    return branch_vertex, step_count


@inline_kernel
def _find_witness(graph: Adjacency, trail: Trail, vertex: int) -> tuple[int, int]:
    """Return an unassigned vertex of a witness, or `_CONFLICT`, and the step count. The scan is circular."""
    start, end, position = graph.vertex_starts[vertex], graph.vertex_starts[vertex + 1], trail.witness_positions[vertex]
    for trial in range(end - start):
        edge, candidate = as_unsigned(graph.edges[as_unsigned(position)]), _NO_VERTEX
        for entry in range(graph.edge_starts[edge], graph.edge_starts[edge + as_unsigned(1)]):
            other = graph.vertices[as_unsigned(entry)]
            if trail.states[as_unsigned(other)] == UNASSIGNED:
                candidate = other
            elif trail.states[as_unsigned(other)] >= FORCED and other != vertex:
                candidate = _NO_VERTEX
                break
        if candidate != _NO_VERTEX:
            trail.witness_positions[vertex] = position
            return candidate, 2 * _STEPS_PER_EDGE * (trial + 1)
        position = position + 1 if position + 1 < end else start
    return _CONFLICT, 2 * _STEPS_PER_EDGE * (end - start)


@inline_kernel
def _pack_unhit_edges(graph: Adjacency, trail: Trail) -> tuple[int, int]:
    """Return the size of a greedy packing of unhit edges with disjoint unassigned vertices, and the step count."""
    counts, packing_size, step_count = trail.counts[0], 0, 0
    counts.packings += 1
    for vertex in trail.order[counts.assigned :]:
        for position in range(graph.vertex_starts[vertex], graph.vertex_starts[vertex + 1]):
            if trail.packing_stamps[vertex] == counts.packings:
                break
            edge, is_disjoint = graph.edges[position], True
            members = graph.vertices[graph.edge_starts[edge] : graph.edge_starts[edge + 1]]
            for other in members:
                is_disjoint &= trail.states[other] < FORCED and trail.packing_stamps[other] != counts.packings
            if is_disjoint:
                packing_size += 1
                for other in members:
                    trail.packing_stamps[other] = counts.packings * (trail.states[other] == UNASSIGNED)
            step_count += _STEPS_PER_EDGE + len(members)
    return packing_size, step_count


@inline_kernel
def _assign_vertex(trail: Trail, vertex: int, state: int) -> None:
    """Set the state of an unassigned vertex, and move it to the end of the assigned prefix of `trail.order`."""
    counts, position = trail.counts[0], trail.positions[vertex]
    displaced = trail.order[counts.assigned]
    trail.order[position], trail.positions[displaced] = displaced, position
    trail.order[counts.assigned], trail.positions[vertex] = vertex, counts.assigned
    trail.states[vertex] = state
    counts.assigned += 1
    counts.chosen += state >= FORCED
    counts.open_decisions += state == TENTATIVELY_EXCLUDED


@inline_kernel
def _exclude_vertex(graph: Adjacency, trail: Trail, vertex: int) -> int:
    """Tentatively exclude `vertex`, and assign the vertices that become forced. Return the step count."""
    _assign_vertex(trail, vertex, TENTATIVELY_EXCLUDED)
    edges = graph.edges[graph.vertex_starts[vertex] : graph.vertex_starts[vertex + 1]]
    for edge in edges:
        trail.remaining_counts[as_unsigned(edge)] -= 1
        trail.remaining_xor[as_unsigned(edge)] ^= vertex
        if trail.remaining_counts[as_unsigned(edge)] == 1:
            last = trail.remaining_xor[as_unsigned(edge)]
            trail.forcing_counts[as_unsigned(last)] += 1
            if trail.states[as_unsigned(last)] == UNASSIGNED:
                _assign_vertex(trail, last, FORCED)
    return _STEPS_PER_EDGE * len(edges)


@inline_kernel
def _backtrack(graph: Adjacency, trail: Trail) -> int:
    """Undo the trail to the latest open decision, and assume its vertex. Return the step count."""
    counts, step_count, state, vertex = trail.counts[0], 0, UNASSIGNED, 0
    while state != TENTATIVELY_EXCLUDED:
        counts.assigned -= 1
        vertex = trail.order[counts.assigned]
        state, trail.states[vertex] = trail.states[vertex], UNASSIGNED
        counts.chosen -= state >= FORCED
        counts.assumed -= state == ASSUMED
        step_count += 1
        if state < FORCED:
            for edge in graph.edges[graph.vertex_starts[vertex] : graph.vertex_starts[vertex + 1]]:
                if trail.remaining_counts[as_unsigned(edge)] == 1:
                    trail.forcing_counts[as_unsigned(trail.remaining_xor[as_unsigned(edge)])] -= 1
                trail.remaining_counts[as_unsigned(edge)] += 1
                trail.remaining_xor[as_unsigned(edge)] ^= vertex
                step_count += _STEPS_PER_EDGE
    counts.open_decisions -= 1
    counts.next_packing = 0
    _assign_vertex(trail, vertex, ASSUMED)
    trail.assumed[counts.assumed] = vertex
    counts.assumed += 1
    return step_count


@inline_kernel
def _emit_transversal(trail: Trail, output: OutputBuffer) -> int:
    """Append the chosen vertices to `output`. Return the step count."""
    position = append_set(output, trail.counts[0].chosen)
    for vertex in range(len(trail.states)):
        output.items[as_unsigned(position)] = vertex
        position += trail.states[vertex] >= FORCED
    return len(trail.states)
