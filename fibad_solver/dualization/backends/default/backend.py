"""The default backend: decompose the problem, run MMCS and the ZDD algorithm on each component, and join the results.

MMCS has priority, because it needs little memory and yields results immediately. Its *overhead* is the number of its
steps beyond the cost of writing its output. The ZDD algorithm receives steps as a function of that overhead, so it
never starts if MMCS is output-bound. Only step counts are used, so the schedule is deterministic.
"""

import contextlib
import functools
import heapq
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

from fibad_solver.core.family import Label, SetFamily, Totals
from fibad_solver.core.problem import Part, Problem
from fibad_solver.diagrams.operations import Resumable, TableMemory, run_to_completion, subtract_sets
from fibad_solver.diagrams.paths import compute_path_totals, iter_path_batches
from fibad_solver.diagrams.vertex_order import order_by_frequency
from fibad_solver.diagrams.zdd import EMPTY_ZDD, Zdd, build_product, build_zdd
from fibad_solver.dualization.backends.default.reduction import Component, split_components
from fibad_solver.dualization.backends.mmcs.backend import Mmcs, MmcsBatch
from fibad_solver.dualization.backends.zdd import VertexOrderPortfolio, ZddBackend
from fibad_solver.dualization.driver import map_batches
from fibad_solver.dualization.protocol import Backend, Search, find_unsupported_feature
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.portfolio import Strategy, run_portfolio


@dataclass(frozen=True)
class PortfolioTuning:
    """The tuning values of `ComponentSolver`. A weight is a number of ZDD steps per overhead step of MMCS."""

    steps_per_output_item: int = 6
    """The cost of sorting and writing one item, in MMCS steps."""
    steps_per_restored_item: int = 300
    """The cost of expanding the module of one item in order to count, in MMCS steps. It is overhead."""
    initial_weight: float = 2
    """The weight until the input ZDD, which is the ZDD of the edges, is built."""
    max_weight: float = 1.25
    """The long-run weight. An MMCS step takes longer than a ZDD step, so this gives both about equal time."""
    steps_per_input_node: float = 8_000
    """Estimated ZDD steps per input node. The weight is the overhead divided by the estimate, up to `max_weight`."""
    min_compression: float = 2.2
    """An input with this many original edges per input node is compressible, which predicts a small result. The cut
    sets of fault trees are usually compressible, and borders and random hypergraphs usually are not."""
    compressible_weight: float = 6
    """The weight for a compressible input, during the first `compressible_steps_per_node` steps per input node."""
    compressible_steps_per_node: float = 400_000
    max_stored_bytes: int = 1 << 26
    """Once MMCS has yielded this much, `iter_transversals` cancels the ZDD algorithm and `build_zdd` cancels MMCS, so
    that the batches need not be stored."""
    trial_bytes: int = 1 << 22
    """`select_backend` chooses MMCS once that has yielded this much before the ZDD algorithm finishes."""
    max_table_bytes: int = 1 << 30
    """`iter_transversals` also cancels the ZDD algorithm once the node tables of all components exceed this size."""


TUNING = PortfolioTuning()


@dataclass(frozen=True)
class DefaultBackend(Backend):
    """Contracts modules, splits into components, and interleaves `mmcs` and `zdd` on each."""

    name = "default"

    def unsupported(self, problem: Problem) -> str | None:
        return find_unsupported_feature(problem)

    def search(self, problem: Problem, part: Part, budget: Budget) -> Search:
        """Join each new batch of a component with all earlier output of the other components.

        This yields every union once, and no component has to finish before the first result.
        """
        labels = problem.edges.labels
        if not (components := split_components(replace(problem, part=part), budget, is_enumerating=True)):
            yield SetFamily.of_ids([] if components is None else [[]], labels)
            return None
        memory = TableMemory(budget)
        solvers = [ComponentSolver(component, memory) for component in components]
        queue, without_output = [(0, index) for index in range(len(solvers))], set(range(len(solvers)))
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(contextlib.closing(solver.iter_transversals())) for solver in solvers]
            while queue:
                # The component with the least output runs next, so that the largest ends last and is not stored.
                index = heapq.heappop(queue)[1]
                solvers[index].must_store_output = bool(queue)
                output = next(streams[index], EMPTY_ZDD)
                if has_output := bool(output.root if isinstance(output, Zdd) else len(output)):
                    without_output.discard(index)
                if has_output and not without_output:
                    other_outputs = [
                        component.restore(solver.get_emitted_zdd(), budget)
                        for component, solver in zip(components, solvers, strict=True)
                        if solver is not solvers[index]
                    ]
                    yield from _iter_unions(output, components[index], other_outputs, labels, budget)
                else:
                    yield SetFamily.of_ids([], labels)
                if not isinstance(output, Zdd):  # a ZDD is always the last output of a component
                    heapq.heappush(queue, (solvers[index].emitted_bytes, index))
                elif index in without_output:
                    break
        return None

    def iter_totals(self, problem: Problem, budget: Budget) -> Iterator[Totals]:
        if (components := split_components(problem, budget)) is None:
            return
        product = Totals(sets=1)
        for component in components:
            previous_product = product
            for totals in ComponentSolver(component, TableMemory(budget)).iter_totals():
                product = previous_product.multiply(totals)
                yield product if component is components[-1] else Totals()
            if not product.sets:
                break
        yield product

    def build_zdd(self, problem: Problem, budget: Budget) -> Zdd:
        """Return the ZDD of all minimal transversals."""
        if (components := split_components(problem, budget)) is None:
            return EMPTY_ZDD
        return build_product(
            [
                component.restore(ComponentSolver(component, TableMemory(budget)).build_zdd(), budget)
                for component in components
            ]
        )

    def select_backend(self, problem: Problem, budget: Budget) -> Backend:
        """Return `mmcs` or `zdd` after a short serial run of the portfolio, for a job that cannot interleave them."""
        solver = ComponentSolver(Component.from_problem(problem), TableMemory(budget.create_worker_budget()))
        with contextlib.closing(solver.iter_transversals()) as outputs:
            for output in outputs:
                if isinstance(output, Zdd):
                    return ZddBackend()
                if solver.emitted_bytes >= TUNING.trial_bytes:
                    break
        return Mmcs()


def _iter_unions(
    output: SetFamily | Zdd, component: Component, other_outputs: list[Zdd], labels: tuple[Label, ...], budget: Budget
) -> Iterator[SetFamily]:
    """Yield all unions of a restored set of `output` with one set from each of `other_outputs`."""
    if isinstance(output, SetFamily) and not other_outputs and not component.expansion:
        items = output.items if len(component.ids) == len(labels) else component.ids[output.items]
        yield SetFamily(output.offsets, items, labels)
        return
    zdds = (
        [component.restore(output, budget)] if isinstance(output, Zdd) else component.restore_in_chunks(output, budget)
    )
    for zdd in zdds:
        yield from iter_path_batches(build_product([zdd, *other_outputs]), labels)


class ComponentSolver:
    """Solves one component, by a single call of `iter_transversals`, `iter_totals` or `build_zdd`.

    Attributes
    ----------
    emitted_bytes : int
        The size of the output of `iter_transversals` so far.
    must_store_output : bool
        Whether the caller may still call `get_emitted_zdd`.
    """

    def __init__(self, component: Component, memory: TableMemory) -> None:
        self._component, self._memory, self._budget = component, memory, memory.budget
        self._strategies: list[Strategy[Any]] = []  # [ZDD algorithm, MMCS]; a failed or cancelled one is removed
        self._emitted: list[SetFamily] = []
        self._zdd: Zdd | None = None  # all transversals, if the ZDD algorithm has finished
        self._remainder: Zdd | None = None  # those of them that are not in `_emitted`
        self.emitted_bytes, self.must_store_output = 0, False

    def iter_transversals(self) -> Generator[SetFamily | Zdd, None, None]:
        """Yield each transversal once: in batches from MMCS, and then the rest as a ZDD if that finishes first."""
        for batch in self._run(steps_per_item=TUNING.steps_per_output_item):
            self._emitted += [batch] if len(batch) else []
            self.emitted_bytes += batch.nbytes if len(batch) else 0
            must_discard = not self.must_store_output and not self._can_store(self.emitted_bytes)
            if self._is_zdd_running and (must_discard or self._memory.used_bytes > TUNING.max_table_bytes):
                self._strategies.pop(0).slices.close()
            if self.must_store_output:
                self._budget.check_memory(self.emitted_bytes, "the transversals of one component")
            elif not self._is_zdd_running:
                self._emitted.clear()
            yield batch
        if self._remainder:
            yield self._remainder

    def get_emitted_zdd(self) -> Zdd:
        """Return the transversals that `iter_transversals` has yielded."""
        return self._zdd or Zdd.from_disjoint_paths(self._concatenate(self._emitted))

    def iter_totals(self) -> Iterator[Totals]:
        """Yield the running totals of the restored transversals. The last value is complete."""
        totals = Totals()
        count = functools.partial(self._component.compute_totals, budget=self._budget.create_worker_budget())
        for batch_totals in self._run(count, -TUNING.steps_per_restored_item if self._component.expansion else 0):
            yield (totals := totals.add(batch_totals))
        if self._zdd:
            yield compute_path_totals(self._component.restore(self._zdd, self._budget), self._budget)

    def build_zdd(self) -> Zdd:
        """Return the ZDD of all transversals. If MMCS finishes first, it is built from the output of MMCS."""
        batches: list[SetFamily] = []
        byte_count = 0
        for batch in self._run():
            batches.append(batch)
            byte_count += batch.nbytes
            if not self._is_zdd_running:
                self._budget.check_memory(byte_count, "the decision diagram")
            elif not self._can_store(byte_count):
                batches.clear()
                self._strategies.pop().slices.close()
                run_to_completion(self._strategies[0].slices, self._budget)
        return self._zdd or build_zdd(family := self._concatenate(batches), order_by_frequency(family), self._budget)

    @property
    def _is_zdd_running(self) -> bool:
        return len(self._strategies) > 1

    def _run(self, convert: Callable[[SetFamily], Totals] | None = None, steps_per_item: int = 0) -> Iterator[Any]:
        """Run until one algorithm finishes, yielding each MMCS batch or `convert(batch)`.

        `steps_per_item` is subtracted from the overhead for each output item.
        """
        measure_batch = functools.partial(_pair_with_overhead, convert, steps_per_item)
        orders, overhead = VertexOrderPortfolio(self._component.problem, self._budget, self._memory), 0
        mmcs = Strategy(map_batches(self._component.problem, Mmcs(), self._budget, measure_batch), is_required=True)
        self._strategies += [Strategy(self._run_zdd(orders)), mmcs]
        # Virtual time is measured in ZDD steps. That of MMCS is nonlinear in its overhead, so it is set directly.
        slices = run_portfolio(self._strategies, get_work=lambda output: 0 if isinstance(output, tuple) else output)
        with contextlib.closing(slices):
            for strategy, output in slices:
                self._budget.check()
                if strategy is mmcs:
                    overhead = max(0, overhead + output[1])
                    yield output[0]
                mmcs.virtual_time = self._compute_zdd_step_limit(overhead, orders.input_node_count)

    def _run_zdd(self, orders: VertexOrderPortfolio) -> Resumable[None]:
        """Run the ZDD algorithm. The subtraction is part of it, so that MMCS continues if that exceeds the memory."""
        zdd, order = yield from orders.run()
        self._remainder = subtract_sets(zdd, order, self._concatenate(self._emitted), self._budget)
        self._zdd, self._emitted = zdd, []

    def _compute_zdd_step_limit(self, overhead: int, node_count: int | None) -> float:
        """Return the total steps that the ZDD algorithm may take, given the `node_count` of its input."""
        if node_count is None:
            return TUNING.initial_weight * overhead
        limit = overhead * min(TUNING.max_weight, overhead / (TUNING.steps_per_input_node * node_count))
        if len(self._component.problem.edges) * self._component.contraction_ratio < TUNING.min_compression * node_count:
            return limit
        return max(limit, min(TUNING.compressible_weight * overhead, TUNING.compressible_steps_per_node * node_count))

    def _can_store(self, byte_count: int) -> bool:
        """Return whether batches of this size may be stored. They must fit twice, since they are concatenated."""
        return byte_count <= TUNING.max_stored_bytes and self._budget.memory.allows(2 * byte_count)

    def _concatenate(self, batches: list[SetFamily]) -> SetFamily:
        return SetFamily.concatenate(batches, self._component.problem.edges.labels)


def _pair_with_overhead(
    convert: Callable[[SetFamily], Totals] | None, steps_per_item: int, batch: MmcsBatch
) -> tuple[Any, int]:
    return convert(batch) if convert else batch, batch.step_count - steps_per_item * len(batch.items)
