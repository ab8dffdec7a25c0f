"""Connected components of a hypergraph, by union-find."""

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.kernels.primitives import Counts, Ids, as_unsigned, inline_kernel, kernel


def find_component_roots(edges: SetFamily) -> Ids:
    """Return, for each vertex, the smallest vertex of its connected component."""
    parents = np.arange(len(edges.labels), dtype=np.int32)
    _union_edges(edges.offsets, edges.items, int(np.count_nonzero(edges.item_counts)) - 1, parents)
    return parents


@kernel
def _union_edges(offsets: Counts, items: Ids, remaining_unions: int, parents: Ids) -> None:
    """Point each vertex to its root. After `remaining_unions` unions there is one component, so the scan stops."""
    for edge in range(len(offsets) - 1):
        if not remaining_unions:
            break
        for position in range(offsets[edge] + 1, offsets[edge + 1]):
            left = _find_root(parents, items[as_unsigned(position - 1)])
            right = _find_root(parents, items[as_unsigned(position)])
            parents[as_unsigned(max(left, right))] = min(left, right)
            remaining_unions -= left != right
    for vertex in range(len(parents)):
        parents[vertex] = parents[as_unsigned(parents[vertex])]


@inline_kernel
def _find_root(parents: Ids, vertex: int) -> int:
    while parents[as_unsigned(vertex)] != vertex:
        parents[as_unsigned(vertex)] = parents[as_unsigned(parents[as_unsigned(vertex)])]
        vertex = parents[as_unsigned(vertex)]
    return vertex
