"""The `zdd` backend: Toda's algorithm, run as a portfolio of variable orders.

The variable order can change the work by three orders of magnitude, and no heuristic predicts the best one. Several
orders are therefore interleaved, and the first to finish gives the result.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fibad_solver.core.family import Totals
from fibad_solver.core.problem import Part, Problem
from fibad_solver.diagrams import operations, vertex_order
from fibad_solver.diagrams.paths import compute_path_totals, iter_path_batches
from fibad_solver.diagrams.sifting import sift_zdd
from fibad_solver.diagrams.zdd import Zdd, build_zdd
from fibad_solver.dualization.incidence import remove_vertices
from fibad_solver.dualization.protocol import Backend, Search, find_unsupported_feature
from fibad_solver.kernels.primitives import Ids, count_words
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.portfolio import Strategy, run_portfolio, select_next_strategy


@dataclass(frozen=True)
class VertexOrderTuning:
    """The tuning values of `VertexOrderPortfolio`."""

    correlation_decay: float = 0.9
    """The correlation order depends on about the last ten vertices, which is the size of a gate of a fault tree."""
    max_sifting_growth: float = 1.2
    """Sifting stops moving an item once the sum of the cuts (see `diagrams.sifting`) is this times its minimum."""
    resift_fraction: float = 0.6
    """Sifting is repeated if it left at most this fraction of the nodes."""
    max_sifted_vertices: int = 4_000
    """Sifting and correlation take quadratic time, so they are skipped for more vertices than this."""
    min_vertices_per_degree: int = 4
    """With this many vertices per distinct degree, the frequency order is mostly ties. The initial order is then the
    correlation order, if that takes fewer steps than building the ZDD."""
    max_sparse_degree: int = 8
    """Below this mean degree, edges share few ZDD nodes in any order, so sifting gets a lower portfolio weight."""
    build_steps_per_item: int = 12
    """This and the next three values estimate the cost of the stages that cannot be suspended."""
    cut_width_steps_per_item: int = 600
    correlation_steps_per_vertex: int = 10_000
    correlation_steps_per_pair: int = 4


TUNING = VertexOrderTuning()


class OrderedZdd(NamedTuple):
    zdd: Zdd
    order: Ids


@dataclass(frozen=True)
class ZddBackend(Backend):
    """Toda's decision diagrams, compiled, with an automatic vertex order. It counts without enumerating."""

    name = "zdd"

    def unsupported(self, problem: Problem) -> str | None:
        return find_unsupported_feature(problem)

    def search(self, problem: Problem, part: Part, budget: Budget) -> Search:
        yield from iter_path_batches(self.build_zdd(replace(problem, part=part), budget), problem.edges.labels)
        return None

    def iter_totals(self, problem: Problem, budget: Budget) -> Iterator[Totals]:
        yield compute_path_totals(self.build_zdd(problem, budget), budget)

    def build_zdd(self, problem: Problem, budget: Budget) -> Zdd:
        """Return the ZDD of all minimal transversals."""
        zdd, _ = operations.run_to_completion(VertexOrderPortfolio(problem, budget).run(), budget)
        budget.statistics["nodes"] += zdd.node_count
        return zdd


class VertexOrderPortfolio:
    """Computes the ZDD of the minimal transversals of a problem with `delta == 0`."""

    def __init__(self, problem: Problem, budget: Budget, memory: operations.TableMemory | None = None) -> None:
        self._problem, self._budget, self._memory = problem, budget, memory or operations.TableMemory(budget)
        self._edges = edges = remove_vertices(problem.edges, problem.part.forbidden)
        self._build_steps = TUNING.build_steps_per_item * len(edges.items)
        self._correlation_steps = len(edges.labels) * (
            TUNING.correlation_steps_per_vertex
            + len(edges.labels) * (count_words(len(edges)) + TUNING.correlation_steps_per_pair)
        )
        self.input_node_count: int | None = None
        """The size of the ZDD of the edges in the initial order, once it is built."""

    def run(self) -> operations.Resumable[OrderedZdd]:
        """Interleave the variable orders until one finishes. An order that exceeds the memory limit is dropped."""
        degrees = self._edges.item_counts[self._edges.item_counts > 0]
        has_many_ties = len(degrees) >= TUNING.min_vertices_per_degree * len(np.unique(degrees))
        initial = yield from self._build_initial(has_many_ties and self._correlation_steps < self._build_steps)
        self.input_node_count = initial.zdd.node_count
        is_sparse = len(self._edges.items) < TUNING.max_sparse_degree * len(degrees)
        sifting_weight, cut_width_weight = (1, 8) if is_sparse else (4, 1)
        strategies = [Strategy(self._dualize(initial), 2)]
        if len(degrees) <= TUNING.max_sifted_vertices:
            strategies += [Strategy(self._sift_and_dualize(edges), sifting_weight) for edges in (initial, None)]
        strategies += [Strategy(self._dualize_by_cut_width(flag), cut_width_weight) for flag in (False, True)]
        # A strategy may yield the step count of its next slice in advance (see `Resumable`). Each count is therefore
        # stored as `expected_work`, and is yielded and added to `virtual_time` when that strategy is next selected.
        with contextlib.closing(run_portfolio(strategies, get_work=lambda _: 0)) as slices:
            try:
                while True:
                    yield int(select_next_strategy(strategies).expected_work)
                    strategy, step_count = next(slices)
                    strategy.virtual_time += strategy.expected_work / strategy.weight
                    strategy.expected_work = step_count
            except StopIteration as stop:
                zdd, order = stop.value
        zdd = operations.select_supersets(zdd, self._problem.part.required)
        return OrderedZdd(operations.select_by_max_size(zdd, self._problem.max_size, self._budget), order)

    def _build_initial(self, is_by_correlation: bool) -> operations.Resumable[OrderedZdd]:
        """Build the ZDD of the edges in the correlation order, or else in the frequency order."""
        yield self._build_steps + (self._correlation_steps if is_by_correlation else 0)
        if is_by_correlation:
            return self._build(vertex_order.order_by_correlation(self._edges, self._budget, TUNING.correlation_decay))
        return self._build(vertex_order.order_by_frequency(self._edges))

    def _build(self, order: Ids) -> OrderedZdd:
        return OrderedZdd(build_zdd(self._edges, order, self._budget), order)

    def _dualize(self, edges: OrderedZdd) -> operations.Resumable[OrderedZdd]:
        return OrderedZdd((yield from operations.compute_minimal_transversals(*edges, self._memory)), edges.order)

    def _sift_and_dualize(self, initial: OrderedZdd | None) -> operations.Resumable[OrderedZdd]:
        """Sift the ZDD of the edges, starting from `initial` or else from the correlation order, and dualize it."""
        edges = initial or (yield from self._build_initial(is_by_correlation=True))
        while True:
            previous_node_count = edges.zdd.node_count
            edges = OrderedZdd(*(yield from sift_zdd(*edges, self._budget, TUNING.max_sifting_growth)))
            if edges.zdd.node_count > TUNING.resift_fraction * previous_node_count:
                return (yield from self._dualize(edges))

    def _dualize_by_cut_width(self, is_depth_first: bool) -> operations.Resumable[OrderedZdd]:
        yield TUNING.cut_width_steps_per_item * len(self._edges.items) + self._build_steps
        order = vertex_order.order_by_cut_width(self._edges, self._budget, is_depth_first)
        return (yield from self._dualize(self._build(order)))
