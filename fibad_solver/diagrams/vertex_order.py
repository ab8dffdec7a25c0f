"""Heuristic variable orders for the decision diagrams of a hypergraph. None is best for every input.

Each order contains the vertices of positive degree, and keeps each connected component contiguous.
"""

import heapq

import numpy as np

from fibad_solver.core.components import find_component_roots
from fibad_solver.core.family import SetFamily
from fibad_solver.kernels.primitives import Ids, count_words
from fibad_solver.kernels.sets import count_row_bits, invert_sets, transpose_bits
from fibad_solver.runtime.budget import Budget

_VERTICES_PER_BUDGET_CHECK = 1024


def order_by_frequency(edges: SetFamily) -> Ids:
    """Order the vertices by decreasing degree.

    >>> order_by_frequency(SetFamily.from_sets([[0, 1], [1, 2], [1, 3], [2, 3]])).tolist()
    [1, 2, 3, 0]
    """
    degrees = edges.item_counts
    return _group_by_component(np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)], edges)


def order_by_correlation(edges: SetFamily, budget: Budget, decay_factor: float) -> Ids:
    """Greedily append the vertex whose incidence column has the highest squared correlation with recent vertices.

    This keeps the events of one gate of a fault tree together. The weight of an earlier vertex is multiplied by
    `decay_factor` per position. The time is O(vertices^2 * edges / 64).
    """
    budget.check_memory(24 * count_words(len(edges.labels)) * len(edges), "the bit matrix of the edges")
    columns, degrees = transpose_bits(edges.to_bit_rows(), len(edges.labels)), edges.item_counts.astype(float)
    variances = np.maximum(degrees * (len(edges) - degrees), 1)
    scores, order = np.where(degrees > 0, 0, -np.inf), [int(degrees.argmax())]
    for _ in range(np.count_nonzero(degrees) - 1):
        budget.check()
        last = order[-1]
        covariances = count_row_bits(columns & columns[last]) * len(edges) - degrees * degrees[last]
        scores = decay_factor * scores + covariances**2 / (variances * variances[last])
        scores[last] = -np.inf
        order.append(int(scores.argmax()))
    return _group_by_component(np.array(order), edges)


def order_by_cut_width(edges: SetFamily, budget: Budget, is_depth_first: bool) -> Ids:
    """Greedily append the neighbour that minimizes the cut: the edges with both ordered and unordered vertices.

    This suits sparse hypergraphs of small path width. Ties go to the most recently reached neighbour if
    `is_depth_first`, which suits trees, and otherwise to the earliest one, which suits grids.
    """
    members, (starts, incident_edges) = edges.id_lists(), invert_sets(edges.offsets, edges.items, edges.item_counts)
    unordered_counts = edges.sizes.tolist()
    cut_changes = edges.take(edges.sizes > 1).item_counts.tolist()
    discovery_times: dict[int, int] = {}
    order: dict[int, None] = {}
    for start in np.argsort(edges.item_counts, kind="stable")[np.count_nonzero(edges.item_counts == 0) :].tolist():
        queue = [(0, 0, start)]
        while queue:
            if (vertex := heapq.heappop(queue)[2]) in order:
                continue
            order[vertex] = None
            if not len(order) % _VERTICES_PER_BUDGET_CHECK:
                budget.check()
            for edge in incident_edges[starts[vertex] : starts[vertex + 1]].tolist():
                unordered_counts[edge] -= 1
                # An edge enters the cut with its first vertex, and leaves it with its last.
                if change := (unordered_counts[edge] == len(members[edge]) - 1) + (unordered_counts[edge] == 1):
                    for neighbour in members[edge]:
                        if neighbour not in order:
                            cut_changes[neighbour] -= change
                            tie_breaker = (
                                -len(order)
                                if is_depth_first
                                else discovery_times.setdefault(neighbour, len(discovery_times))
                            )
                            heapq.heappush(queue, (cut_changes[neighbour], tie_breaker, neighbour))
    return np.array(list(order), np.int32)


def _group_by_component(order: np.ndarray, edges: SetFamily) -> Ids:
    return order[np.argsort(find_component_roots(edges)[order], kind="stable")].astype(np.int32)
