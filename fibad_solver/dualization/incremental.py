"""Minimal transversals of a hypergraph that gains edges during the enumeration."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.inverted_index import InvertedIndex
from fibad_solver.core.labels import sort_labels
from fibad_solver.core.problem import Problem
from fibad_solver.dualization.make_problem import ItemWeight, choose_scale, parse_weights
from fibad_solver.runtime.budget import Budget, iter_within_limits
from fibad_solver.runtime.errors import InputError, validate_choice, validate_collection
from fibad_solver.sat.formula import Formula
from fibad_solver.sat.solvers.sat import PHASE_PRESERVING_SOLVER, IncrementalSolver, SolverName


@dataclass(frozen=True)
class IncrementalTuning:
    base_conflict_limit: int = 20
    edges_per_conflict: int = 8
    """With weights, the conflict limit per transversal is `base_conflict_limit`, plus one conflict per this many
    edges. That is about the start-up cost of the `least-cost` backend, which is the fallback."""
    min_results_for_backend: int = 1_000
    """Without weights, the `mmcs` backend takes over after this many results, which justify loading kernels."""
    max_skipped_per_result: int = 10
    """Without weights, the backend restarts only while `_skipped_count` is at most this many per blocked result.
    Skipping one transversal takes about 1/20 of the time of a solver call."""


TUNING = IncrementalTuning()


class IncrementalTransversals(Iterator[frozenset[Label]]):
    """An iterator over minimal transversals that accepts new edges between them.

    Each result is a minimal transversal of all edges added so far, and none is repeated. After the iterator is
    exhausted, a new edge can make it yield more.

    Parameters
    ----------
    edges : iterable of iterables of hashable, optional
        The initial hyperedges.
    weights : mapping of hashable to number, optional
        The cost of each item, 1 by default. Each result then has minimum cost among those not yet returned. Weights
        are rounded as ``minimum_transversal`` rounds them for the edges so far.
    solver : str, default "minisat-gh"
        The name of a PySAT solver.
    budget : Budget, optional
        The time and memory limits of the entire iteration.

    Raises
    ------
    InputError
        If an edge, a weight or ``solver`` is invalid.
    LimitError
        If a limit of ``budget`` is exceeded.

    Examples
    --------
    >>> search = IncrementalTransversals([{1, 2}], weights={1: 5})
    >>> sorted(next(search))
    [2]
    >>> search.add_edge({3})
    >>> [sorted(transversal) for transversal in search]
    [[2, 3], [1, 3]]
    """

    def __init__(
        self,
        edges: Iterable[Iterable[Label]] = (),
        *,
        weights: Mapping[Label, ItemWeight] | None = None,
        solver: SolverName = "minisat-gh",
        budget: Budget | None = None,
    ) -> None:
        validate_choice(solver, "solver", SolverName, is_optional=False)
        validate_collection(edges, "edges")
        self._solver_name, self._budget, self._is_weighted = solver, budget or Budget(), weights is not None
        self._edges: list[Collection[Label]] = []
        self._blocked: list[frozenset[Label]] = []
        """Earlier results. The solver excludes them and their supersets."""
        self._last: frozenset[Label] | None = None
        """The last result. It is blocked lazily: usually it misses the next edge, and its supersets are then needed."""
        self._last_literals: list[int] = []
        """The clause that blocks the solver's last result."""
        self._edge_index = InvertedIndex()
        self._checked_edge_count = self._scaled_item_count = self._skipped_count = 0
        """Every blocked set intersects the first `_checked_edge_count` edges. `_scale` was chosen for
        `_scaled_item_count` items. `_skipped_count` is the overhead of all backend runs: the edges that they loaded,
        and their transversals that were blocked or missed a later edge."""
        self._repairer = _TransversalRepairer() if weights is None else None
        self._solver: IncrementalSolver | None = None
        self._backend_results: Iterator[frozenset[Label]] | None = None
        self._is_exhausted = self._is_solver_too_slow = False
        with self._budget.activate():
            self._weights, self._scale = {} if weights is None else parse_weights(weights), 1
            self._has_fractions = any(weight.denominator > 1 for weight in self._weights.values())
            self._may_be_non_minimal = (
                solver != PHASE_PRESERVING_SOLVER if weights is None else 0 in self._weights.values()
            )
            for edge in iter_within_limits(edges, "edges"):
                self.add_edge(edge)

    def add_edge(self, edge: Iterable[Label]) -> None:
        """Add an edge that every later result intersects.

        Parameters
        ----------
        edge : iterable of hashable
            The items of the edge.

        Raises
        ------
        InputError
            If ``edge`` is not a collection of hashable items. The iterator is then unchanged.
        """
        if type(edge) not in (list, tuple, set, frozenset):
            validate_collection(edge, "edge")
            with self._budget.activate():
                edge = tuple(iter_within_limits(edge, "edge"))
        try:
            hash(members := tuple(edge))
        except TypeError as error:
            raise InputError(f"An item must be hashable, like a string or a number: {error}.") from None
        self._edges.append(members)
        if is_missed := self._last is not None and self._last.isdisjoint(members):
            self._last = None
        self._is_exhausted = False
        if self._is_weighted:  # the new edge can create cheaper transversals than the next one of the backend
            self._backend_results = None
        if self._repairer:
            self._repairer.add_edge(members)
        elif self._solver:
            self._solver.add_clause(
                self._build_clause(self._solver, members), is_missed and not self._may_be_non_minimal
            )

    def __next__(self) -> frozenset[Label]:
        try:
            if self._last is not None:  # it intersects every edge, so a repair cannot give another transversal
                self._blocked.append(self._last)
                if self._solver:
                    self._solver.add_clause(self._last_literals, True)
                self._repairer = self._last = None
            self._budget.deadline.check()
            if self._repairer:
                self._last = self._repairer.repair()
            else:
                self._last = self._find_cheapest() if self._is_weighted else self._find_any()
        except BaseException:  # the solver may still be running, and a repair may be incomplete
            self._backend_results = self._repairer = self._solver = None
            raise
        if self._last is None:
            raise StopIteration
        return self._last

    def _find_any(self) -> frozenset[Label] | None:
        """Return any new transversal. Stale results are unblocked only if the solver finds no model otherwise."""
        while len(self._blocked) >= TUNING.min_results_for_backend and self._is_backend_faster():
            if (transversal := self._read_backend()) is not None or self._is_exhausted:
                return transversal
        model = (self._solver or self._create_solver()).find_model()
        if model is None and self._unblock_stale_results():
            model = self._create_solver().find_model()
        return self._decode_model(model)

    def _find_cheapest(self) -> frozenset[Label] | None:
        self._update_scale()
        while not self._is_solver_too_slow:
            self._unblock_stale_results()
            is_new, solver = self._solver is None, self._solver or self._create_solver()
            max_conflicts = TUNING.base_conflict_limit + len(self._edges) // TUNING.edges_per_conflict
            if (model := solver.find_model(max_conflicts)) is not None or solver.is_exhausted:
                return self._decode_model(model)
            # The unsatisfiable cores of earlier calls can make a problem hard that is easy for a new solver.
            self._solver, self._is_solver_too_slow = None, is_new
        return self._read_backend()

    def _is_backend_faster(self) -> bool:
        """Return whether the backend is running or exhausted, or has kept within `max_skipped_per_result`."""
        return bool(self._backend_results or self._is_exhausted) or (
            self._skipped_count + len(self._edges) <= TUNING.max_skipped_per_result * len(self._blocked)
        )

    def _read_backend(self) -> frozenset[Label] | None:
        if self._is_exhausted:
            return None
        self._backend_results = self._backend_results or self._iter_backend_results()
        if (transversal := next(self._backend_results, None)) is None:
            self._backend_results = None
        return transversal

    def _update_scale(self) -> None:
        """Choose the scale of the costs for the items so far. The solver's costs cannot change, so it is discarded."""
        if not self._has_fractions or len(items := self._index_edges()) == self._scaled_item_count:
            return
        weights = [self._weights[item] for item in items if item in self._weights]
        if (scale := choose_scale(weights, len(items) - len(weights))) != self._scale:
            self._solver = None
        self._scale, self._scaled_item_count = scale, len(items)

    def _iter_backend_results(self) -> Iterator[frozenset[Label]]:
        """Yield the new transversals of the current edges, until too many of them have missed a later edge.

        A minimal transversal that intersects the later edges is still minimal, so those edges need no restart.
        """
        from fibad_solver.dualization.driver import map_batches  # lazy, so that easy problems load no kernel
        from fibad_solver.dualization.registry import make_backend

        self._solver = None
        edges, blocked = SetFamily.from_sets(self._edges), set(self._blocked)
        costs = np.array(list(map(self._get_cost, edges.labels)), np.int64) if self._is_weighted else None
        problem, edge_count = Problem(edges, costs=costs), len(edges)
        self._skipped_count += len(blocked) + edge_count
        max_skipped_count = self._skipped_count + len(blocked)
        # A worker's budget has one thread, which keeps the order of MMCS's results reproducible.
        name, budget = (
            ("least-cost", self._budget) if self._is_weighted else ("mmcs", self._budget.create_worker_budget())
        )
        for batch in map_batches(problem, make_backend(name), budget):
            self._budget.check()
            for transversal in itertools.filterfalse(blocked.__contains__, batch):
                if edge_count == len(self._edges) or not any(map(transversal.isdisjoint, self._edges[edge_count:])):
                    yield transversal
                elif self._skipped_count < max_skipped_count:
                    self._skipped_count += 1
                else:
                    return
        self._is_exhausted = edge_count == len(self._edges)

    def _decode_model(self, model: list[int] | None) -> frozenset[Label] | None:
        if model is None:
            return None
        if self._is_weighted:  # the solver also has variables of its own
            model = list(filter(self._label_by_literal.__contains__, model))
        if self._may_be_non_minimal:
            members = self._iter_irredundant(list(map(self._label_by_literal.__getitem__, model)))
            model = list(map(self._literal_by_label.__getitem__, members))
        self._last_literals = model
        return frozenset(map(self._label_by_literal.__getitem__, model))

    def _iter_irredundant(self, members: list[Label]) -> Iterator[Label]:
        """Yield each member that hits an edge which is hit neither by those yielded so far nor by later members."""
        edge_masks, hit_mask = list(map(self._index_edges().get, members, itertools.repeat(0))), 0
        suffix_masks = list(itertools.accumulate(reversed(edge_masks), operator.or_, initial=0))
        for member, edge_mask, suffix_mask in zip(members, edge_masks, suffix_masks[-2::-1], strict=True):
            if edge_mask & ~(hit_mask | suffix_mask):
                hit_mask |= edge_mask
                yield member

    def _index_edges(self) -> dict[Label, int]:
        """Return the edges of each item as a bit mask."""
        return self._edge_index.add_missing(self._edges).bits_by_item

    def _unblock_stale_results(self) -> bool:
        """Unblock the results that miss a newer edge, and return whether there were any."""
        blocked_count, has_new_edges = len(self._blocked), self._checked_edge_count < len(self._edges)
        if blocked_count and has_new_edges:
            self._blocked = list(filter(self._edge_index.add_missing(self._edges).all_intersect, self._blocked))
        self._checked_edge_count = len(self._edges)
        if is_changed := len(self._blocked) < blocked_count:
            self._solver = None  # it cannot retract a clause
        return is_changed

    def _create_solver(self) -> IncrementalSolver:
        self._solver = solver = IncrementalSolver(
            Formula(0), self._solver_name, self._budget, {} if self._is_weighted else None
        )
        self._literal_by_label: dict[Label, int] = {}
        """The negative literal of each item. Models and blocking clauses consist of these."""
        self._label_by_literal: dict[int, Label] = {}
        for edge in self._edges:
            self._budget.check()
            solver.add_clause(self._build_clause(solver, edge), False)
        for members in self._blocked:
            solver.add_clause([self._literal_by_label[item] for item in members], False)
        return solver

    def _build_clause(self, solver: IncrementalSolver, members: Collection[Label]) -> list[int]:
        """Return the variables of `members`, and create the missing ones."""
        try:
            return [-self._literal_by_label[item] for item in members]
        except KeyError:
            for item in sort_labels(set(members).difference(self._literal_by_label)):
                literal = self._literal_by_label[item] = -solver.new_variable(self._get_cost(item))
                self._label_by_literal[literal] = item
            return self._build_clause(solver, members)

    def _get_cost(self, item: Label) -> int:
        return round(self._weights.get(item, 1) * self._scale) if self._is_weighted else 0


class _TransversalRepairer:
    """Maintains one minimal transversal of a growing hypergraph, without a solver.

    A repair reads only the edges of the items that it adds or may remove. It is pure Python, because a kernel call
    would take as long.
    """

    def __init__(self) -> None:
        self._selected: set[Label] = set()
        self._edges_by_item: defaultdict[Label, list[set[Label]]] = defaultdict(list)
        """Each edge is represented by the set of its selected items."""
        self._unhit_edges: list[tuple[set[Label], Collection[Label]]] = []

    def add_edge(self, members: Collection[Label]) -> None:
        edge, edges_by_item = self._selected.intersection(members), self._edges_by_item
        for item in members:
            edges_by_item[item].append(edge)
        if not edge:
            self._unhit_edges.append((edge, members))

    def repair(self) -> frozenset[Label] | None:
        """Return a minimal transversal of the edges so far, or None if an edge is empty.

        Each unhit edge gets its item of minimum degree, which makes few other items redundant. The transversal
        therefore stays large, and is less likely to miss future edges.
        """
        for edge, members in self._unhit_edges:
            if not members:
                return None
            if not edge:
                candidates = sort_labels(members)
                degrees = list(map(len, map(self._edges_by_item.__getitem__, candidates)))
                self._select_item(candidates[degrees.index(min(degrees))])
        self._unhit_edges.clear()
        return frozenset(self._selected)

    def _select_item(self, item: Label) -> None:
        """Add `item`, and remove the items that are then in no edge as its only selected item."""
        self._selected.add(item)
        candidates: list[Label] = []
        for edge in self._edges_by_item[item]:
            if len(edge) == 1:
                candidates += edge
            edge.add(item)
        for candidate in dict.fromkeys(candidates):
            if 1 not in map(len, self._edges_by_item[candidate]):
                self._selected.remove(candidate)
                for edge in self._edges_by_item[candidate]:
                    edge.discard(candidate)
