"""Splitting a subproblem whose unhit edges are a product.

The edges are a product if they are all unions of one set from each of several families on disjoint vertices. Every
minimal transversal then uses the vertices of one factor only, so a search need not try combinations of factors.
"""

import math
from collections.abc import Iterator

import numpy as np

from fibad_solver.core.problem import Part
from fibad_solver.dualization.incidence import Incidence
from fibad_solver.kernels.primitives import Words, pack_bits, unpack_bits
from fibad_solver.kernels.sets import count_row_bits

MAX_WORDS_TO_FACTOR = 1 << 16
"""In a larger incidence matrix, the test for a product costs more than it saves."""


def split_factors(part: Part, graph: Incidence, min_edge_count: int = 32) -> list[Part]:
    """Return a subproblem per factor of the unhit edges, or `[part]`. This is valid for `delta == 0` only.

    Fewer than `min_edge_count` unhit edges are not factored, because searching them is faster.
    """
    if graph.edges_by_vertex.size > MAX_WORDS_TO_FACTOR:
        return [part]
    hit_edges = np.bitwise_or.reduce(graph.edges_by_vertex[graph.vertex_by_id[list(part.required)]], axis=0)
    is_unhit, allowed = ~unpack_bits(hit_edges, len(graph.vertices_by_edge)), graph.get_allowed_vertices(part)
    columns = graph.edges_by_vertex & pack_bits(is_unhit)
    columns[~unpack_bits(allowed, len(columns))] = 0
    edge_count = int(is_unhit.sum())
    if edge_count < min_edge_count or len(groups := list(_group_dependent_vertices(columns, edge_count))) < 2:
        return [part]
    is_grouped, rows = np.any(groups, axis=0), graph.vertices_by_edge[is_unhit] & allowed
    product_size = math.prod(_count_distinct_rows(rows & pack_bits(group)) for group in groups)
    if product_size != _count_distinct_rows(rows & pack_bits(is_grouped)):
        return [part]
    # Only the first subproblem allows the vertices that are in every edge.
    masks = [is_grouped & ~groups[0], *(~group & (count_row_bits(columns) > 0) for group in groups[1:])]
    return [Part(part.required, (*part.forbidden, *graph.ids[is_forbidden].tolist())) for is_forbidden in masks]


def _group_dependent_vertices(columns: Words, edge_count: int) -> Iterator[np.ndarray]:
    """Yield a mask per connected component of the statistical dependence between non-constant `columns`.

    Vertices of different factors are independent, so no component spans two factors.
    """
    degrees = count_row_bits(columns)
    is_unvisited = (degrees > 0) & (degrees < edge_count)
    while is_unvisited.any():
        was_unvisited, stack = is_unvisited.copy(), [int(is_unvisited.argmax())]
        while stack and is_unvisited.any():
            vertex, candidates = stack.pop(), np.flatnonzero(is_unvisited)
            joint_counts = count_row_bits(columns[candidates] & columns[vertex])
            dependent = candidates[joint_counts * edge_count != degrees[candidates] * degrees[vertex]]
            is_unvisited[dependent] = False
            stack += dependent.tolist()
        yield was_unvisited & ~is_unvisited


def _count_distinct_rows(rows: Words) -> int:
    ordered = rows[np.lexsort(rows.T)] if rows.shape[1] > 1 else np.sort(rows, axis=0)
    return 1 + int((ordered[1:] != ordered[:-1]).any(axis=1).sum())
