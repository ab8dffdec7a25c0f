"""The test cases of `check_encoding`: their generation, and the reduction of a failing one."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.labels import format_set
from fibad_solver.core.problem import Part, Problem, Variant
from fibad_solver.sat.generate import generate

Vertices = frozenset[int]

MAX_SMALL_VERTICES = 7
"""Bound for the small random cases, which are compared with brute force."""
_MAX_SMALL_EDGES = 9
_EXHAUSTIVE_SIZE = 3
"""Every hypergraph with at most this many vertices and edges is tested. One more would give 30 times as many."""
_TRIALS_PER_LARGE_CASE = 8
_MAX_EDGES_WITH_DELTA = 70
"""Larger cases are tested without delta, because the number of solutions grows too fast."""


@dataclass(frozen=True)
class Counterexample:
    """A problem on which an encoding is wrong. Vertices are numbered from 1, like their variables.

    This module also uses the class for test cases that have not failed. Their ``fault`` is empty.

    Attributes
    ----------
    edges : tuple of frozenset of int
        The hyperedges.
    fault : str
        A description of the violated property.
    delta, variant, edge_weights, max_size, required, forbidden, clauses
        The options of the problem, as in ``Problem``.
    """

    edges: tuple[Vertices, ...]
    delta: int = 0
    variant: Variant = "minimal"
    edge_weights: tuple[int, ...] | None = None
    fault: str = ""
    max_size: int | None = None
    required: Vertices = frozenset()
    forbidden: Vertices = frozenset()
    clauses: tuple[tuple[int, ...], ...] = ()

    def __str__(self) -> str:
        values = {
            "delta": self.delta and f"{self.delta}, variant {self.variant}",
            "edge weights": self.edge_weights and list(self.edge_weights),
            "max_size": self.max_size is not None and str(self.max_size),
            "required": self.required and format_set(self.required),
            "forbidden": self.forbidden and format_set(self.forbidden),
            "clauses": list(map(list, self.clauses)),
        }
        options = ", ".join(f"{name} {value}" for name, value in values.items() if value)
        return f"On the edges [{', '.join(map(format_set, self.edges))}]{options and f' with {options}'}: {self.fault}."

    @cached_property
    def vertex_count(self) -> int:
        """The largest vertex in the edges and the constraints."""
        return max(map(abs, itertools.chain(*self.edges, self.required, self.forbidden, *self.clauses)), default=0)

    @cached_property
    def problem(self) -> Problem:
        """The problem that is passed to the encoding."""
        return Problem(
            SetFamily.of_ids(map(_to_indices, self.edges), tuple(range(1, self.vertex_count + 1))),
            delta=self.delta,
            variant=self.variant,
            edge_weights=np.array(self.edge_weights) if self.edge_weights else None,
            max_size=self.max_size,
            part=Part(_to_indices(self.required), _to_indices(self.forbidden)),
            clauses=self.clauses,
        )


def iter_cases(trials: int, seed: int) -> Iterator[Counterexample]:
    """Yield the test cases: all tiny hypergraphs by increasing size, then small random ones, then large ones."""
    tiny_cases = [
        Counterexample(edges)
        for edge_count in range(_EXHAUSTIVE_SIZE + 1)
        for edges in itertools.combinations_with_replacement(list_subsets(_EXHAUSTIVE_SIZE), edge_count)
    ]
    for case in sorted(tiny_cases, key=lambda case: (len(case.edges) + sum(map(len, case.edges)), case.vertex_count)):
        yield from (case, *(Counterexample(case.edges, 1, variant) for variant in get_args(Variant)))
    rng = random.Random(seed)
    for hypergraph in _iter_hypergraphs(trials, rng):
        edges = tuple(map(frozenset, hypergraph))
        weights = tuple(rng.randint(1, 3) for _ in edges) if rng.random() < 0.5 else None
        delta = rng.randint(1, 3 if len(edges) <= _MAX_SMALL_EDGES else 1)
        exact, relaxed = Counterexample(edges), Counterexample(edges, delta, rng.choice(get_args(Variant)), weights)
        cases = [exact, relaxed] if len(edges) <= _MAX_EDGES_WITH_DELTA else [exact]
        yield from (*cases, _add_constraints(rng.choice((exact, *cases)), rng))


def list_subsets(vertex_count: int) -> list[Vertices]:
    """Return the subsets of the vertices 1 to `vertex_count`, by increasing size."""
    vertices = range(1, vertex_count + 1)
    return [frozenset(subset) for size in range(vertex_count + 1) for subset in itertools.combinations(vertices, size)]


def _iter_hypergraphs(trials: int, rng: random.Random) -> Iterator[Iterable[Iterable[Any]]]:
    """Yield `trials` small random hypergraphs, then fixed ones of special shapes, then large random ones."""
    for _ in range(trials):
        vertices = range(1, rng.randint(_EXHAUSTIVE_SIZE, MAX_SMALL_VERTICES) + 1)
        yield [rng.sample(vertices, rng.choice(vertices)) for _ in range(rng.randint(1, _MAX_SMALL_EDGES))]
    for size in (*range(4, 18), 32, 33, 64, 65, 129):  # encodings often switch method at a small size or a power of two
        vertices = range(1, size + 1)
        yield from ([vertices], [[vertex] for vertex in vertices], [[vertex, size + 1] for vertex in vertices])
    yield itertools.combinations(range(1, 48), 2)  # 1,081 edges and 47 solutions
    yield from map(
        generate, ("cycle:n=11", "matching:n=12", "threshold:n=18", "self-dual-fano:n=16", "dual-matching:n=14")
    )
    for _ in range(trials // _TRIALS_PER_LARGE_CASE):
        if rng.random() < 0.5:  # a few edges that each omit few vertices, like a complemented border
            vertices = range(1, rng.randint(10, 70) + 1)
            yield [rng.sample(vertices, len(vertices) - rng.randint(1, 6)) for _ in range(rng.randint(2, 8))]
        else:  # many distinct edges of equal size, so that each one affects the solutions
            vertices = range(1, rng.randint(8, 11) + 1)
            edges = list(itertools.combinations(vertices, rng.randint(2, len(vertices) - 2)))
            yield rng.sample(edges, rng.randint(10, min(len(edges), 150)))


def _add_constraints(case: Counterexample, rng: random.Random) -> Counterexample:
    """Add one to three of these: a size bound, a required vertex, a forbidden vertex and a clause."""
    vertices = rng.sample(range(1, case.vertex_count + 1), min(3, case.vertex_count))
    constraints: dict[str, Any] = {
        "max_size": rng.randint(0, min(case.vertex_count, len(case.edges))),
        "required": frozenset(vertices[:1]),
        "forbidden": frozenset(vertices[1:2]),
        "clauses": (tuple(rng.choice((1, -1)) * vertex for vertex in vertices),),
    }
    return replace(case, **dict(rng.sample(list(constraints.items()), rng.choice((1, 1, 2, 3)))))


def minimize_case(case: Counterexample, find_violation: Callable[[Counterexample], str | None]) -> Counterexample:
    """Reduce a failing case by delta debugging, until every reduction of it passes.

    After a successful reduction the scan resumes at the same index, since earlier ones would probably pass again.
    """
    passed_cases: set[Counterexample] = set()
    start = 0
    while True:
        for index, reduced in itertools.islice(enumerate(_iter_reductions(replace(case, fault=""))), start, None):
            if reduced not in passed_cases and (violation := find_violation(reduced)):
                case, start = replace(reduced, fault=violation), index
                break
            passed_cases.add(reduced)
        else:
            if not start:
                return case
            start = 0


def _iter_reductions(case: Counterexample) -> Iterator[Counterexample]:
    """Yield the cases with one option simplified, or one range of vertices or edges removed. Long ranges come first."""
    edges, weights, vertex_count = case.edges, case.edge_weights, case.vertex_count
    simplified_cases = (
        replace(case, delta=0, variant="minimal", edge_weights=None),
        replace(case, edge_weights=None),
        replace(case, delta=case.delta - (case.delta > 1)),
        replace(case, max_size=None),
        replace(case, max_size=case.max_size and case.max_size - 1),
        replace(case, required=frozenset()),
        replace(case, forbidden=frozenset()),
        replace(case, clauses=()),
    )
    yield from (simplified for simplified in simplified_cases if simplified != case)
    for start, end in _iter_ranges(vertex_count):  # delete the vertices in the range, or merge them into one
        prefix = range(1, start + 1)
        yield _renumber_vertices(case, [*prefix, *[0] * (end - start), *range(start + 1, vertex_count)])
        merged = _renumber_vertices(case, [*prefix, *[start + 1] * (end - start), *range(start + 2, vertex_count + 1)])
        if end - start > 1 and merged.required.isdisjoint(merged.forbidden):
            yield replace(merged, max_size=case.max_size and min(case.max_size, merged.vertex_count))
    for start, end in _iter_ranges(len(edges)):
        yield replace(case, edges=edges[:start] + edges[end:], edge_weights=weights and weights[:start] + weights[end:])
    for index, edge in enumerate(edges):
        for start, end in _iter_ranges(len(edge)):
            yield replace(case, edges=(*edges[:index], edge.difference(sorted(edge)[start:end]), *edges[index + 1 :]))


def _iter_ranges(length: int) -> Iterator[tuple[int, int]]:
    """Yield (start, end) for all of `range(length)`, then its halves, its quarters, and so on to single indices."""
    for level in range((length - 1).bit_length() + 1 if length else 0):
        step = -(-length // 2**level)
        yield from ((start, min(start + step, length)) for start in range(0, length, step))


def _renumber_vertices(case: Counterexample, new_numbers: list[int]) -> Counterexample:
    """Replace each vertex v with `new_numbers[v - 1]`, and delete it if that is 0."""

    def renumber(literals: Iterable[int]) -> tuple[int, ...]:
        return tuple(filter(None, (new_numbers[abs(literal) - 1] * (1 if literal > 0 else -1) for literal in literals)))

    return replace(
        case,
        edges=tuple(frozenset(renumber(edge)) for edge in case.edges),
        required=frozenset(renumber(case.required)),
        forbidden=frozenset(renumber(case.forbidden)),
        clauses=tuple(filter(None, map(renumber, case.clauses))),
    )


def _to_indices(vertices: Vertices) -> tuple[int, ...]:
    return tuple(vertex - 1 for vertex in sorted(vertices))
