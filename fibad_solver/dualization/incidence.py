"""The representations of a hypergraph that backends search on. Each is built once per problem, and cached."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.problem import Part, Problem
from fibad_solver.kernels.ordering import argsort_bit_rows
from fibad_solver.kernels.primitives import Counts, Ids, Words, count_words, pack_bits
from fibad_solver.kernels.sets import (
    build_bit_rows,
    invert_indices,
    invert_sets,
    renumber_items,
    sum_item_weights,
    transpose_bits,
)
from fibad_solver.runtime.budget import Budget

_SCORE_DECAY = 1 / 16
"""The factor by which each additional vertex reduces an edge's contribution to a vertex score."""
_MAX_SCORE_EXPONENT = 250
"""A larger power of `_SCORE_DECAY` would underflow."""
_BYTES_PER_EDGE, _BYTES_PER_VERTEX = 16, 64
"""The size of the state of a search on adjacency lists."""


class Incidence(NamedTuple):
    """The incidence matrix and its transpose, as bit rows.

    The vertices of positive degree are renumbered by decreasing `score_vertices`. Edges are sorted by size and then
    lexicographically, which puts similar edges into one word and those with high-scoring vertices first. Searches break
    ties by index, and another order can multiply their node count by twenty.
    """

    vertices_by_edge: Words  # (edges, vertex words)
    edges_by_vertex: Words  # (vertices, edge words)
    ids: Ids  # (vertices,) the index of each vertex in `labels`
    vertex_by_id: Ids  # (labels,) the inverse of `ids`, and -1 for a label that is in no edge
    weights: Counts  # (edges,)

    def get_allowed_vertices(self, part: Part) -> Words:
        """Return the vertices that `part` does not forbid, as a bit row."""
        is_allowed = np.ones(len(self.vertex_by_id), bool)
        is_allowed[list(part.forbidden)] = False
        return pack_bits(is_allowed[self.ids])


class Adjacency(NamedTuple):
    """The vertices of each edge and the edges of each vertex, in compressed sparse row form."""

    edge_starts: Counts
    vertices: Ids
    vertex_starts: Counts
    edges: Ids


def score_vertices(edges: SetFamily) -> np.ndarray:
    """Return the weighted degree of each vertex, where the weight of an edge decays exponentially with its size."""
    exponents = np.minimum(edges.sizes - edges.sizes.min(initial=len(edges.labels)), _MAX_SCORE_EXPONENT)
    return sum_item_weights(edges.offsets, edges.items, _SCORE_DECAY**exponents, len(edges.labels))


def remove_vertices(edges: SetFamily, vertices: Sequence[int] | np.ndarray) -> SetFamily:
    """Remove `vertices` from every edge. This leaves the minimal transversals that contain none of them."""
    if not len(vertices):
        return edges
    new_ids = np.arange(len(edges.labels), dtype=np.int32)
    new_ids[np.asarray(vertices)] = -1
    return SetFamily(*renumber_items(edges.offsets, edges.items, new_ids), edges.labels)


def build_incidence(problem: Problem, budget: Budget) -> Incidence:
    if "incidence" not in problem.cache:
        edges, scores = problem.edges, score_vertices(problem.edges)
        ids = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)].astype(np.int32)
        byte_count = 24 * count_words(len(ids)) * len(edges)
        budget.check_memory(byte_count, f"the bit matrices of {len(edges):,} edges over {len(ids):,} vertices")
        vertex_by_id = invert_indices(ids, len(scores))
        rows = build_bit_rows(edges.offsets, edges.items, vertex_by_id, len(ids))
        order = argsort_bit_rows(~rows)
        order = order[np.argsort(edges.sizes[order].astype(np.min_scalar_type(len(ids))), kind="stable")]
        rows, weights = rows.take(order, axis=0), problem.weights[order]
        problem.cache["incidence"] = Incidence(rows, transpose_bits(rows, len(ids)), ids, vertex_by_id, weights)
    return problem.cache["incidence"]


def build_adjacency(problem: Problem, budget: Budget) -> Adjacency:
    if "adjacency" not in problem.cache:
        edges = problem.edges
        byte_count = edges.nbytes + _BYTES_PER_EDGE * len(edges) + _BYTES_PER_VERTEX * problem.vertex_count
        budget.check_memory(byte_count, f"the adjacency lists of {len(edges):,} edges")
        inverted_index = invert_sets(edges.offsets, edges.items, edges.item_counts)
        problem.cache["adjacency"] = Adjacency(edges.offsets, edges.items, *inverted_index)
    return problem.cache["adjacency"]
