"""Reductions that shrink a covering problem and preserve its minimum cost.

An edge is hard if its weight exceeds `delta`, so that it cannot be missed. These rules are applied to a fixed point:

- select a vertex that has cost 0, or that is the only vertex of a hard edge;
- remove a dominated vertex: one whose edges all contain another vertex of at most the same cost;
- remove an edge that is a superset of a hard edge.

If no weight may be missed afterwards, the remainder is split into connected components.
"""

from typing import NamedTuple

import numpy as np

from fibad_solver.core.components import find_component_roots
from fibad_solver.dualization.min_cost.covering import Covering
from fibad_solver.kernels import sets
from fibad_solver.kernels.primitives import (
    Counts,
    Ids,
    Mask,
    Records,
    allocate_records,
    as_unsigned,
    inline_kernel,
    kernel,
    make_set_reader,
)
from fibad_solver.runtime.budget import Budget

Subproblem = tuple[Covering, Counts]
"""A covering problem, and the number of each of its vertices in the parent problem."""

MAX_POOLED_SIZE = 10
"""Components of up to this many vertices are pooled into subproblems of under twice as many, to save setup time."""
_WORK_PER_CALL = 5_000_000
_BASE_SUBSET_TESTS, _SUBSET_TESTS_PER_INCIDENCE = 200_000, 20
"""The limit on subset tests. Without it, dense input takes quadratic time and yields few reductions."""


class _IncidenceGraph(NamedTuple):
    """A bipartite graph with a node for each vertex, followed by a node for each edge.

    `totals` is one record. `delta` is the weight that may still be missed, and is negative if there is no transversal.
    """

    totals: Records
    starts: Counts
    neighbors: Ids  # ascending for each node
    weights: Counts  # the cost of a vertex, or the weight of an edge
    degrees: Counts  # the number of active neighbors
    is_active: Mask  # false once a node is removed
    queue: Ids  # a ring buffer of the nodes that lost a neighbor since the rules were last applied to them
    is_queued: Mask

    @staticmethod
    def create(covering: Covering) -> "_IncidenceGraph":
        starts = np.concatenate([covering.vertex_starts[:-1], len(covering.edges) + covering.edge_starts])
        totals = allocate_records(1, "pop_count push_count delta remaining_tests work")
        test_limit = _BASE_SUBSET_TESTS + _SUBSET_TESTS_PER_INCIDENCE * len(covering.edges)
        totals[0] = 0, len(starts) - 1, covering.delta, test_limit, 0
        # Vertices and edges alternate in the queue, so that neither kind uses up the subset tests.
        order = np.argsort(
            np.append(np.arange(len(covering.costs)) + 0.5, np.arange(len(covering.weights))), kind="stable"
        )
        return _IncidenceGraph(
            totals=totals,
            starts=starts,
            neighbors=np.concatenate([len(covering.costs) + covering.edges, covering.vertices]),
            weights=np.concatenate([covering.costs, covering.weights]),
            degrees=np.diff(starts),
            is_active=np.ones(len(order), bool),
            queue=order.astype(np.int32),
            is_queued=np.ones(len(order), bool),
        )


def reduce_covering(covering: Covering, budget: Budget) -> tuple[Mask, list[Subproblem]] | None:
    """Return the selected vertices and the remaining independent subproblems, or None if there is no transversal."""
    graph, is_selected = _IncidenceGraph.create(covering), covering.build_mask()
    while not _apply_rules(graph, is_selected):
        budget.check()
    if (delta := int(graph.totals["delta"][0])) < 0:
        return None
    vertex_ids, edge_ids = map(np.flatnonzero, np.split(graph.is_active, [len(is_selected)]))
    if covering.weights[edge_ids].sum() <= delta:
        return is_selected, []
    remainder = covering.restrict(vertex_ids, edge_ids, delta)
    return is_selected, [(remainder, vertex_ids)] if delta else split_components(remainder, vertex_ids, budget)


def split_components(covering: Covering, vertex_ids: Counts, budget: Budget) -> list[Subproblem]:
    """Split a problem without empty edges or isolated vertices. `vertex_ids` maps its vertices to the parent's."""
    sizes = np.bincount(roots := find_component_roots(covering.to_problem().edges))
    is_small = sizes <= MAX_POOLED_SIZE
    groups = np.where(is_small, -1 - np.cumsum(sizes * is_small) // MAX_POOLED_SIZE, np.arange(len(sizes)))[roots]
    if (groups == groups[:1]).all():
        return [(covering, vertex_ids)]
    new_ids, components = np.empty(len(roots), np.int32), []
    edge_groups = groups[covering.vertices[covering.edge_starts[:-1]]]
    for vertices, edges in zip(_group_indices(groups), _group_indices(edge_groups), strict=True):
        budget.check()
        new_ids[vertices] = np.arange(len(vertices))  # `Covering.restrict` would fill all of `new_ids` each time
        new_edges = sets.renumber_items(*sets.gather_sets(covering.edge_starts, covering.vertices, edges), new_ids)
        component = Covering.from_edges(new_edges, covering.costs[vertices], covering.weights[edges], 0)
        components.append((component, vertex_ids[vertices]))
    return components


def _group_indices(keys: Counts) -> list[Counts]:
    """Return the ascending indices of each distinct key, in ascending order of the keys."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


_get_neighbors = make_set_reader("starts", "neighbors")


@inline_kernel
def _remove_node(graph: _IncidenceGraph, node: int) -> None:
    """Remove `node`, and queue its neighbors."""
    totals, graph.is_active[node] = graph.totals[0], False
    totals.work += len(_get_neighbors(graph, node))
    for neighbor in _get_neighbors(graph, node):
        graph.degrees[neighbor] -= 1
        if graph.is_active[neighbor] and not graph.is_queued[neighbor]:
            graph.queue[totals.push_count % len(graph.queue)], graph.is_queued[neighbor] = neighbor, True
            totals.push_count += 1


@inline_kernel
def _find_rarest_neighbor(graph: _IncidenceGraph, node: int) -> int:
    """Return the active neighbor of minimum degree."""
    rarest = -1
    for neighbor in _get_neighbors(graph, node):
        if graph.is_active[neighbor] and (rarest < 0 or graph.degrees[neighbor] < graph.degrees[rarest]):
            rarest = neighbor
    return rarest


@inline_kernel
def _is_subset(graph: _IncidenceGraph, inner: int, outer: int) -> bool:
    """Return whether `outer` is another active node that has all active neighbors of `inner`."""
    if outer == inner or not graph.is_active[outer] or graph.degrees[outer] < graph.degrees[inner]:
        return False
    outer_neighbors, index = _get_neighbors(graph, outer), 0
    for neighbor in _get_neighbors(graph, inner):
        if graph.is_active[as_unsigned(neighbor)]:
            length = len(outer_neighbors) - index
            while length > 1:  # branch-free binary search
                half = length >> 1
                index, length = index + half * (outer_neighbors[as_unsigned(index + half)] <= neighbor), length - half
            if outer_neighbors[as_unsigned(index)] != neighbor:
                return False
    return True


@inline_kernel
def _apply_subset_rule(graph: _IncidenceGraph, node: int, is_edge: bool) -> None:
    """Remove the supersets of an edge, or remove a vertex if it is dominated."""
    test_count = len(_get_neighbors(graph, node))
    for candidate in _get_neighbors(graph, _find_rarest_neighbor(graph, node)):  # every superset is among these
        test_count += 1
        if (is_edge or graph.weights[candidate] <= graph.weights[node]) and _is_subset(graph, node, candidate):
            _remove_node(graph, candidate if is_edge else node)
            if not is_edge:
                break
    graph.totals[0].work += test_count
    graph.totals[0].remaining_tests -= test_count


@kernel
def _apply_rules(graph: _IncidenceGraph, is_selected: Mask) -> bool:
    """Apply the rules to queued nodes for up to `_WORK_PER_CALL`. Return whether the reduction is finished."""
    totals = graph.totals[0]
    totals.work = 0
    while totals.pop_count < totals.push_count and totals.delta >= 0 and totals.work < _WORK_PER_CALL:
        node = int(graph.queue[totals.pop_count % len(graph.queue)])
        graph.is_queued[node], totals.pop_count, totals.work = False, totals.pop_count + 1, totals.work + 1
        is_edge, weight = node >= len(is_selected), graph.weights[node]
        if graph.is_active[node] and not graph.degrees[node]:
            graph.is_active[node], totals.delta = False, totals.delta - weight * is_edge
        if not graph.is_active[node] or (is_edge and weight <= totals.delta):
            continue
        if graph.degrees[node] == 1 if is_edge else weight == 0:
            vertex = _find_rarest_neighbor(graph, node) if is_edge else node
            is_selected[vertex], graph.is_active[vertex] = True, False
            for edge in _get_neighbors(graph, vertex):
                if graph.is_active[edge]:
                    _remove_node(graph, edge)
        elif totals.remaining_tests > 0:
            _apply_subset_rule(graph, node, is_edge)
    return totals.work < _WORK_PER_CALL
