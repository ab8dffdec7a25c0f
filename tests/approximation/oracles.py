"""The paper's definitions, implemented naively on frozensets. This module imports nothing from the package."""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations


def compute_nearest_distances(queries, targets):
    def compute_cosine_distance(left, right):
        return 1 - len(left & right) / math.sqrt(len(left) * len(right)) if left and right else float(left != right)

    return [min(compute_cosine_distance(query, target) for target in targets) for query in queries]


def compute_distance(first, second, aggregate=max):
    if not first or not second:
        return float(bool(first) != bool(second))
    return (
        aggregate(compute_nearest_distances(first, second)) + aggregate(compute_nearest_distances(second, first))
    ) / 2


def reduce_hypergraph(edges, keep_unmatched=False):
    """Run the paper's Algorithm 2: sort all pairs of intersecting edges, and match them greedily."""
    degree = Counter(vertex for edge in edges for vertex in edge)
    pairs = [(i, j) for i, j in combinations(range(len(edges)), 2) if edges[i] & edges[j]]
    matched, intersections = set(), []
    for i, j in sorted(pairs, key=lambda pair: -sum(degree[vertex] for vertex in edges[pair[0]] & edges[pair[1]])):
        if matched.isdisjoint((i, j)):
            matched |= {i, j}
            intersections.append(edges[i] & edges[j])
    return intersections + [edge for i, edge in enumerate(edges) if i not in matched and (keep_unmatched or not pairs)]


def run_staccato(edges, fraction):
    """Return the minimal transversals among the leaves of the search tree, without pruning."""

    def iter_leaves(selected, unhit, forbidden):
        if not unhit:
            yield selected
        degree = Counter(vertex for edge in unhit for vertex in edge - forbidden)
        ranked = sorted(degree, key=lambda vertex: (-degree[vertex], vertex))
        for rank, vertex in enumerate(ranked[: math.ceil(Fraction(str(fraction)) * len(ranked))]):
            remaining = [edge for edge in unhit if vertex not in edge]
            yield from iter_leaves(selected | {vertex}, remaining, forbidden | set(ranked[:rank]))

    leaves = iter_leaves(frozenset(), edges, set())
    return {
        members for members in leaves if all(any(edge & members == {vertex} for edge in edges) for vertex in members)
    }
