"""The `least-cost` backend: a portfolio of enumerators that list minimal transversals in order of cost.

An enumerator is a generator. After each time slice, it yields the work done and the transversals that come next.
"""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.core.problem import Part, Problem
from fibad_solver.dualization.backends.mmcs.backend import Mmcs
from fibad_solver.dualization.driver import map_batches
from fibad_solver.dualization.min_cost.branch_and_bound import BranchAndBound, SearchLimits
from fibad_solver.dualization.min_cost.covering import CostBounds, Covering, normalize_costs
from fibad_solver.dualization.min_cost.lagrangian import SubgradientAscent
from fibad_solver.dualization.min_cost.optimize import MAX_SLICE_WORK, minimize_cost
from fibad_solver.dualization.min_cost.reductions import MAX_POOLED_SIZE, split_components
from fibad_solver.dualization.protocol import Backend, Search, find_unsupported_feature
from fibad_solver.kernels.primitives import Mask
from fibad_solver.kernels.sets import compute_offsets, renumber_items
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import MemoryLimitError, UnsupportedError
from fibad_solver.runtime.portfolio import Strategy, run_portfolio
from fibad_solver.sat.encodings.cover import Cover
from fibad_solver.sat.encodings.protocol import build_formula

Slices = Generator[tuple[int, SetFamily], None, None]

_BYTES_PER_BLOCKED_LITERAL = 16
_WORK_PER_SORTED_ITEM = 4
_WORK_PER_WINDOW = 250_000
"""The overhead of setting up one search."""


@dataclass(frozen=True)
class EnumerationTuning:
    core_delay: int = 20_000_000
    """The work of branch and bound before a SAT solver is imported. It suffices for most small problems."""
    sorting_delay: int = 5_000_000
    max_weight: float = 20
    """Caps the weight of the enumerator with the most results, which is twice its ratio to the second-best count."""
    component_weight: float = 12
    """The weight of `enumerate_by_components`. It is fixed, because each round repeats the earlier results."""
    max_core_lag: int = 20_000
    """The SAT solver slows down with every blocking clause, so it is stopped once it is this many results behind."""
    min_slice_work: int = 1_000_000
    slice_work_per_result: int = 2_000
    """Slices are short while there are few results, since the caller may stop early."""
    windows_per_vertex_cost: int = 16
    """The first window's width is the mean vertex cost divided by this, since results multiply as the cost rises."""
    min_buffer_size: int = 1_000
    """A window shrinks if it buffers more transversals than this, and than 8 times the results of earlier windows."""
    max_sorted_bytes: int = 1 << 26
    """The buffer limit of `enumerate_by_sorting`: a few million transversals. A caller rarely consumes more."""
    min_split_vertices: int = 50
    """With fewer vertices, one search is as fast, unless a required vertex leaves a component without a transversal."""
    count_growth: int = 8
    """The factor by which each round of `enumerate_by_components` raises the number of transversals."""

    def get_slice_work(self, result_count: int) -> int:
        return min(MAX_SLICE_WORK, self.min_slice_work + self.slice_work_per_result * result_count)


TUNING = EnumerationTuning()


@dataclass(frozen=True)
class LeastCost(Backend):
    """Smallest or cheapest first, by a portfolio of branch and bound, unsatisfiable cores, sorting and components."""

    name = "least-cost"

    def unsupported(self, problem: Problem) -> str | None:
        if problem.costs is None:
            return "an order other than smallest or cheapest first"
        return find_unsupported_feature(problem, frozenset({"delta", "costs"}))

    def search(self, problem: Problem, part: Part, budget: Budget) -> Search:
        """Yield each transversal as soon as any enumerator finds it."""
        yield from (batch for _, batch in run_enumerators(normalize_costs(replace(problem, part=part)), budget))
        return None


def run_enumerators(problem: Problem, budget: Budget) -> Slices:
    """Run the portfolio, and remove the duplicates from its output."""
    strategies = [
        components := Strategy(enumerate_by_components(problem, budget), TUNING.component_weight),
        windows := Strategy(enumerate_by_windows(problem, budget), is_required=True),
        Strategy(enumerate_by_sorting(problem, budget), virtual_time=TUNING.sorting_delay),
        cores := Strategy(enumerate_by_cores(problem, budget), virtual_time=TUNING.core_delay),
    ]
    counts = dict.fromkeys(strategies, 0)
    # Each enumerator is in order of cost, so only the results of the highest cost so far can be repeated.
    max_cost, max_cost_keys = -1, set[bytes]()
    for strategy, (work, batch) in run_portfolio(strategies, lambda output: output[0]):
        if strategy is not components:
            counts[strategy] += len(batch)
            ratio = (1 + counts[strategy]) / (1 + sorted(counts.values())[-2])
            strategy.weight = min(TUNING.max_weight, 2 * ratio) if ratio > 1 else 1
        if cores in strategies and counts[windows] > counts[cores] + TUNING.max_core_lag:
            strategies.remove(cores)
            cores.slices.close()
        if len(batch):
            costs = problem.compute_costs(batch)
            is_new, is_tied = costs >= max_cost, costs == max_cost
            if max_cost_keys:
                is_new[is_tied] = [key not in max_cost_keys for key in _iter_keys(batch.take(is_tied))]
            if costs[-1] > max_cost:
                max_cost, max_cost_keys = costs[-1], set()
            if len(strategies) > 1:
                max_cost_keys.update(_iter_keys(batch.take(is_new & (costs == max_cost))))
        yield work, batch.take(is_new) if len(batch) else batch


def _iter_keys(batch: SetFamily) -> Iterator[bytes]:
    """Return the bytes of each set, which are hashable."""
    byte_offsets = (batch.items.itemsize * batch.offsets).tolist()
    return map(batch.items.tobytes().__getitem__, map(slice, byte_offsets, byte_offsets[1:]))


def enumerate_by_windows(problem: Problem, budget: Budget) -> Slices:
    """Find the minimum cost, and then run branch and bound once per window, which is a range of costs."""
    covering, empty_batch = Covering.from_problem(problem, budget), SetFamily.of_ids([], problem.edges.labels)
    is_required, is_allowed = covering.build_mask(problem.part.required), ~covering.build_mask(problem.part.forbidden)
    if covering.compute_missed_weight(is_allowed) > covering.delta:
        return
    bounds, optimum = CostBounds.from_transversal(covering, is_allowed, ~is_required), None
    max_cost = int(np.sort(covering.costs[is_allowed])[::-1][: problem.max_size].sum())
    # `minimize_cost` ignores `max_size`, so with unequal costs it can be far slower than the enumeration itself.
    if problem.max_size is None or np.all(covering.costs == 1):
        for work in minimize_cost(covering, bounds, is_required, is_allowed & ~is_required, budget):
            if bounds.lower_bound > max_cost:
                return
            yield work, empty_batch
        if not is_required.any():
            optimum = covering.remove_redundant(bounds.incumbent)
            yield 0, SetFamily.of_ids([np.flatnonzero(optimum).tolist()], problem.edges.labels)
    for work, batch in _search_windows(problem, covering, is_required, is_allowed, bounds, max_cost, budget):
        yield work, batch if optimum is None else batch.take(batch.sum_per_set(optimum) < batch.sizes)


def _search_windows(
    problem: Problem,
    covering: Covering,
    is_required: Mask,
    is_allowed: Mask,
    bounds: CostBounds,
    max_cost: int,
    budget: Budget,
) -> Slices:
    """Yield the transversals of cost `bounds.lower_bound` to `max_cost`, with one branch and bound per window.

    Those of a window's lowest cost are yielded immediately, and the others are buffered and sorted. If the buffer grows
    too large, the window is cut below the buffer's median cost. The width doubles until a window takes twice the work
    of the previous one, so repetition costs a constant factor.
    """
    labels, vertex_ids = problem.edges.labels, np.flatnonzero(is_allowed).astype(np.int32)
    delta, is_required = covering.delta - covering.compute_missed_weight(is_allowed), is_required[is_allowed]
    covering = covering.restrict(np.flatnonzero(is_allowed), np.flatnonzero(covering.count_hits(is_allowed)), delta)
    ascent = SubgradientAscent(covering)
    while not ascent.is_finished:
        yield ascent.run_slice(bounds.upper_bound + 1, MAX_SLICE_WORK), SetFamily.of_ids([], labels)
    width = 1 + bounds.upper_bound // (TUNING.windows_per_vertex_cost * max(1, int(bounds.incumbent.sum())))
    max_size = len(labels) if problem.max_size is None else problem.max_size
    min_cost, result_count, previous_work = bounds.lower_bound, 0, 0
    while min_cost <= max_cost:
        limits = SearchLimits(min_cost, min_cost + width - 1, max_size, False)
        is_free = is_required | ~ascent.fix_by_reduced_cost(limits.max_cost)[1]
        subproblem = covering.fix_vertices(np.zeros_like(is_free), is_free)
        tree = BranchAndBound(subproblem, np.flatnonzero(is_required[is_free]), ascent.best.multipliers, budget)
        buffer, previous_count, is_last = list[SetFamily](), result_count, bool(is_free.all())
        while not tree.is_finished:
            offsets, items, work = tree.run_slice(limits, TUNING.get_slice_work(result_count))
            batch = SetFamily(*renumber_items(offsets, items, vertex_ids[is_free]), labels)
            is_next = problem.compute_costs(batch) == min_cost
            buffer += [] if is_next.all() else [batch.take(~is_next)]
            is_buffer_full = sum(map(len, buffer)) > max(TUNING.min_buffer_size, 8 * previous_count)
            if is_buffer_full or not budget.memory.allows(4 * sum(family.nbytes for family in buffer)):
                costs = problem.compute_costs(buffered := SetFamily.concatenate(buffer, labels))
                limits, is_last = limits._replace(max_cost=int(np.sort(costs)[len(costs) // 2]) - 1), False
                buffer = [buffered.take(costs <= limits.max_cost)]
            result_count += int(is_next.sum())
            yield work, batch.take(is_next)
        yield _WORK_PER_WINDOW, _sort_by_cost(problem, buffer)
        if is_last and not tree.state.totals["was_pruned_by_cost"][0]:
            return
        result_count += sum(map(len, buffer))
        growth = 2 if tree.work < 2 * previous_work and result_count <= 2 * previous_count else 1
        min_cost, width, previous_work = limits.max_cost + 1, growth * (limits.max_cost + 1 - min_cost), tree.work


def enumerate_by_cores(problem: Problem, budget: Budget) -> Slices:
    """Repeatedly find a minimum-cost model by core-guided MaxSAT, remove its redundant vertices, and block it."""
    from fibad_solver.sat.solvers.cores import CoreSolver  # most problems are solved without importing PySAT

    covering = Covering.from_problem(problem, budget)
    solver = CoreSolver(build_formula(problem, Cover(), budget), covering.costs.tolist(), budget)
    is_required = covering.build_mask(problem.part.required)
    literal_count = result_count = previous_work = 0

    def iter_blocked_sets() -> Iterator[list[int]]:
        while (vertices := solver.find_cheapest()) is not None:
            if problem.part.required or not covering.costs.all():
                vertices = np.flatnonzero(
                    covering.remove_redundant(covering.build_mask(vertices), ~is_required)
                ).tolist()
            solver.add_clause([-vertex - 1 for vertex in vertices])
            yield vertices

    while not solver.is_exhausted:
        batch = solver.run_slice(TUNING.get_slice_work(result_count), lambda: list(iter_blocked_sets()))
        literal_count += sum(map(len, batch))
        if problem.part.required:  # a required vertex may be redundant
            batch = [ids for ids in batch if covering.remove_redundant(covering.build_mask(ids)).sum() == len(ids)]
        result_count += len(batch)
        budget.check_memory(literal_count * _BYTES_PER_BLOCKED_LITERAL, "the blocking clauses")
        yield solver.work - previous_work, SetFamily.of_ids(batch, problem.edges.labels)
        previous_work = solver.work


def enumerate_by_sorting(problem: Problem, budget: Budget) -> Slices:
    """List all transversals with MMCS and sort them, which is fastest if there are few."""
    buffer, buffer_bytes = [], 0
    for batch in map_batches(replace(problem, costs=None), Mmcs(), budget.create_worker_budget()):
        buffer.append(batch)
        if (buffer_bytes := buffer_bytes + batch.nbytes) > min(TUNING.max_sorted_bytes, budget.memory_limit // 8):
            raise MemoryLimitError("There are too many transversals to sort in memory.")
        yield batch.step_count + _WORK_PER_SORTED_ITEM * len(batch.items), batch[:0]
    yield 0, _sort_by_cost(problem, buffer)


def enumerate_by_components(problem: Problem, budget: Budget) -> Slices:
    """Find the cheapest k transversals of each component and join them, in rounds of growing k.

    Each round yields the cheapest k transversals of `problem`, so it repeats earlier results. One search over all
    components would take the product of their tree sizes, and this takes the sum. The first round reports no work, so
    the other enumerators start after it.
    """
    is_easy = problem.vertex_count < TUNING.min_split_vertices and not problem.part.required
    if is_easy or len(subproblems := _split_problem(problem, budget)) < 2:
        raise UnsupportedError("The problem is not split into components.")  # the portfolio continues without it
    labels, count = problem.edges.labels, TUNING.count_growth
    empty_batch = SetFamily.of_ids([], labels)
    while True:
        families = deque[SetFamily]()
        for subproblem, vertex_ids in subproblems:
            enumerator = enumerate_by_sorting if subproblem.vertex_count < 2 * MAX_POOLED_SIZE else run_enumerators
            batches = []
            for work, batch in enumerator(subproblem, budget):
                batches += [SetFamily(batch.offsets, vertex_ids[batch.items], labels)] if len(batch) else []
                yield 0 if count == TUNING.count_growth else work + _WORK_PER_WINDOW, empty_batch
                if sum(map(len, batches)) >= count:
                    break
            if not batches:
                return
            families.append(SetFamily.concatenate(batches, labels)[:count])
        while len(families) > 1:
            families.append(_join_cheapest(problem, families.popleft(), families.popleft(), count))
            yield 0 if count == TUNING.count_growth else _WORK_PER_SORTED_ITEM * len(families[-1].items), empty_batch
        identity = np.arange(problem.vertex_count, dtype=np.int32)  # renumbering sorts each set
        yield 0, SetFamily(*renumber_items(families[0].offsets, families[0].items, identity), labels)
        if len(families[0]) < count:
            return
        count *= TUNING.count_growth
        budget.check_memory(4 * TUNING.count_growth * families[0].nbytes, "the cheapest transversals")


def _split_problem(problem: Problem, budget: Budget) -> list[tuple[Problem, np.ndarray]]:
    """Return independent subproblems with their vertices' numbers in `problem`, or none if that is not possible.

    Those with a required vertex come first, since they may have no transversal.
    """
    covering = Covering.from_problem(problem, budget)
    is_required = covering.build_mask(problem.part.required)
    is_free = ~covering.build_mask(problem.part.forbidden) & (problem.edges.item_counts > 0)
    is_infeasible = covering.compute_missed_weight(is_free) or not is_free[is_required].all()
    if problem.delta or problem.max_size is not None or is_infeasible:
        return []
    components = split_components(
        covering.fix_vertices(covering.build_mask(), is_free), np.flatnonzero(is_free), budget
    )
    return [
        (replace(component.to_problem(), part=Part(tuple(np.flatnonzero(is_required[ids]).tolist()))), ids)
        for component, ids in sorted(components, key=lambda pair: not is_required[pair[1]].any())
    ]


def _join_cheapest(problem: Problem, left: SetFamily, right: SetFamily, count: int) -> SetFamily:
    """Return the `count` cheapest unions of a set of `left` and a set of `right`, with unsorted items.

    Both families and the result are in order of cost. So the pair (i, j) is needed only if (i + 1)(j + 1) <= `count`.
    """
    partner_counts = np.minimum(len(right), count // np.arange(1, len(left) + 1))
    left_indices = np.repeat(np.arange(len(left)), partner_counts)
    right_indices = np.arange(len(left_indices)) - compute_offsets(partner_counts)[left_indices]
    costs = problem.compute_costs(left)[left_indices] + problem.compute_costs(right)[right_indices]
    pairs = np.column_stack([left_indices, len(left) + right_indices])[np.argsort(costs, kind="stable")[:count]]
    halves = SetFamily.concatenate([left, right], left.labels).take(pairs.ravel())
    return SetFamily(halves.offsets[::2], halves.items, left.labels)


def _sort_by_cost(problem: Problem, batches: Sequence[SetFamily]) -> SetFamily:
    family = SetFamily.concatenate(batches, problem.edges.labels)
    return family.take(np.argsort(problem.compute_costs(family), kind="stable"))
