"""The minimal transversals of a hypergraph as a decision diagram."""

import random
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.problem import Variant
from fibad_solver.diagrams import paths
from fibad_solver.diagrams.vertex_order import order_by_frequency
from fibad_solver.diagrams.zdd import Zdd, build_zdd
from fibad_solver.dualization import driver
from fibad_solver.dualization.backends.default.backend import DefaultBackend
from fibad_solver.dualization.backends.zdd import ZddBackend
from fibad_solver.dualization.make_problem import Clause, ItemWeight, Order
from fibad_solver.dualization.registry import BackendLike
from fibad_solver.dualization.transversals import prepare_search
from fibad_solver.io.objects import SetsLike
from fibad_solver.runtime.budget import Budget, public_function
from fibad_solver.runtime.errors import (
    FractionLike,
    InputError,
    attach_partial_result,
    validate_collection,
    validate_integer,
    validate_optional_integer,
)

_MAX_DISPLAYED_DIGITS = 30


class Diagram:
    """A family of sets, stored as a zero-suppressed decision diagram. Create one with ``diagram``.

    It supports ``in``, and iterates lazily as frozensets in an unspecified order. It has no ``len``, which Python
    limits to 63 bits.

    Attributes
    ----------
    count : int
        The exact number of sets.
    labels : tuple of hashable
        The vertices of the hypergraph, in canonical order.
    """

    def __init__(self, zdd: Zdd, labels: tuple[Label, ...], budget: Budget) -> None:
        self._zdd, self._memory_limit, self.labels = zdd, budget.memory_limit, labels
        self.count: int = paths.compute_path_totals(zdd, budget).sets

    @property
    def node_count(self) -> int:
        """The number of nodes, which determines the cost of the counts and the fixed cost of each ``sample`` call."""
        return self._zdd.node_count

    @cached_property
    def counts_by_size(self) -> dict[int, int]:
        """The number of sets of each size that occurs, by increasing size."""
        return paths.count_by_size(self._zdd, self.count, self._create_budget())

    @cached_property
    def counts_by_item(self) -> dict[Label, int]:
        """The number of sets that contain each label."""
        counts = paths.count_by_item(self._zdd, self._counts_by_node, len(self.labels), self._create_budget())
        return dict(zip(self.labels, counts, strict=True))

    def sample(self, count: int, seed: int | None = None) -> SetFamily:
        """Draw sets uniformly at random, with replacement.

        Parameters
        ----------
        count : int
            The number of sets to draw.
        seed : int, optional
            The same seed gives the same sample for the same input. By default, every call differs.

        Returns
        -------
        SetFamily
            The sets in the order in which they were drawn.

        Raises
        ------
        InputError
            If ``count`` is positive and the diagram is empty.
        """
        count = validate_integer(count, "count", 0)
        rng = random.Random(validate_optional_integer(seed, "seed", 0))
        if count and not self.count:
            raise InputError("There is no transversal to sample.")
        offsets, items = paths.sample_sets(self._zdd, self._counts_by_node, count, rng, self._create_budget())
        return SetFamily(offsets, items, self.labels, kind="transversals")

    def __contains__(self, members: Iterable[Label]) -> bool:
        validate_collection(members, "A set")
        return paths.contains_set(self._zdd, {self._id_by_label.get(label, -1) for label in members})

    def __iter__(self) -> Iterator[frozenset[Label]]:
        return (members for batch in paths.iter_path_batches(self._zdd, self.labels) for members in batch)

    def __bool__(self) -> bool:
        return self.count > 0

    def __repr__(self) -> str:
        count = f"{self.count:,}" if self.count < 10**_MAX_DISPLAYED_DIGITS else f"about {Decimal(self.count):.3e}"
        return f"<Diagram of {count} set{'' if self.count == 1 else 's'} in {self.node_count:,} nodes>"

    @cached_property
    def _counts_by_node(self) -> list[int]:
        return paths.count_by_node(self._zdd, self.count, self._create_budget())

    @cached_property
    def _id_by_label(self) -> dict[Label, int]:
        return {label: item for item, label in enumerate(self.labels)}

    def _create_budget(self) -> Budget:
        return Budget(memory_limit=self._memory_limit)


@public_function
def diagram(
    edges: SetsLike,
    *,
    delta: int | FractionLike = 0,
    variant: Variant = "minimal",
    edge_weights: Iterable[int] | None = None,
    max_size: int | None = None,
    required: Iterable[Label] = (),
    forbidden: Iterable[Label] = (),
    order: Order | None = None,
    weights: Mapping[Label, ItemWeight] | None = None,
    clauses: Iterable[Clause] = (),
    backend: BackendLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Diagram:
    """Build the decision diagram of the minimal transversals, to count, sample and query them without enumeration.

    The cost depends on the size of the diagram, not on the number of sets. Diagrams are small for fault trees and for
    sparse graphs of small path width, and exponentially large for random hypergraphs. With ``delta``, ``clauses``, or a
    backend other than ``zdd`` and the default, the transversals are enumerated first.

    Parameters
    ----------
    edges : SetFamily or iterable of iterables of hashable
        The hyperedges.
    delta, variant, edge_weights, max_size, required, forbidden, order, weights, clauses
        Define the transversals, as in ``transversals``. The output is unordered, so ``weights`` and an ``order`` other
        than ``"canonical"`` are errors.
    backend, time_limit, memory_limit
        Control the search, as in ``transversals``. ``memory_limit`` also applies to later queries.

    Returns
    -------
    Diagram
        The transversals.

    Raises
    ------
    InputError, UnsupportedError
        As in ``transversals``.
    TimeLimitError, MemoryLimitError
        If a limit is exceeded.

    Examples
    --------
    >>> covers = diagram([{2 * i, 2 * i + 1} for i in range(60)])
    >>> covers.count == 2**60, covers.counts_by_item[0] == 2**59, set(range(0, 120, 2)) in covers
    (True, True, True)
    >>> covers.sample(3, seed=0).sizes.tolist()
    [60, 60, 60]
    """
    problem, algorithm, budget, _ = prepare_search(locals())
    if problem.costs is not None:
        raise InputError("A diagram and its samples have no order, so they cannot be combined with order or weights.")
    with attach_partial_result(lambda _: None):
        if isinstance(algorithm, DefaultBackend | ZddBackend):
            zdd = algorithm.build_zdd(problem, budget)
        else:
            family = driver.collect_transversals(problem, algorithm, budget)
            zdd = build_zdd(family, order_by_frequency(family), budget)
        return Diagram(zdd, problem.edges.labels, budget)
