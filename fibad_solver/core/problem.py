"""The problem that a backend solves: a hypergraph with constraints on its transversals."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.kernels.primitives import Counts

Variant = Literal["minimal", "delta-free", "free"]


class Part(NamedTuple):
    """A subproblem: the transversals that contain every required vertex and no forbidden vertex.

    Attributes
    ----------
    required, forbidden : tuple of int
        Vertices, as indices into ``problem.edges.labels``.
    stack : object
        The saved state of a suspended depth-first search of this subproblem.
    listed : SetFamily or None
        The sets that an earlier solver found in this subproblem, which the next one blocks: the transversals already
        yielded, and the models that were rejected, such as those in which a required vertex is redundant.
    """

    required: tuple[int, ...] = ()
    forbidden: tuple[int, ...] = ()
    stack: Any = None
    listed: SetFamily | None = None

    def select(self, sets: SetFamily) -> SetFamily:
        """Return the sets that contain all required vertices."""
        if not self.required:
            return sets
        is_required = np.bincount(self.required, minlength=len(sets.labels)) > 0
        return sets.take(sets.sum_per_set(is_required) == len(self.required))


@dataclass(frozen=True, eq=False)
class Problem:
    """A hypergraph with constraints on its transversals. Create one with ``make_problem``.

    ``delta``, ``variant`` and ``edge_weights`` define the transversals. The other fields only filter or order them, and
    never change the meaning of minimality.

    Attributes
    ----------
    edges : SetFamily
        The hyperedges.
    delta : int
        Maximum total weight of the edges that a transversal misses. Duplicate and non-minimal edges count.
    variant : {"minimal", "delta-free", "free"}
        ``minimal``: no proper subset misses at most ``delta``. ``delta-free``: each vertex reduces the missed weight by
        more than ``delta``, which implies minimality. ``free``: each vertex reduces the missed weight.
    edge_weights : numpy.ndarray or None
        A positive integer per edge. None means 1 for each.
    max_size : int or None
        Maximum number of vertices in a transversal.
    part : Part
        The required and the forbidden vertices.
    costs : numpy.ndarray or None
        A non-negative integer per vertex. If it is given, transversals are ordered by increasing cost.
    cost_unit : fractions.Fraction
        The item weight that corresponds to a cost of 1, such as 1/100 for the weights 2.5 and 0.01.
    clauses : tuple of tuple of int
        Additional clauses. The literal ``v + 1`` is true if vertex ``v`` is in the transversal.
    cache : dict
        Data that a backend derives from the other fields and reuses between subproblems. It is not pickled.
    """

    edges: SetFamily
    delta: int = 0
    variant: Variant = "minimal"
    edge_weights: Counts | None = None
    max_size: int | None = None
    part: Part = field(default_factory=Part)
    costs: Counts | None = None
    cost_unit: Fraction = Fraction(1)
    clauses: tuple[tuple[int, ...], ...] = ()
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "cache": {}}

    @property
    def vertex_count(self) -> int:
        """The number of vertices."""
        return len(self.edges.labels)

    @property
    def weights(self) -> Counts:
        """The weight of every edge."""
        return np.ones(len(self.edges), np.int64) if self.edge_weights is None else self.edge_weights

    def get_critical_weight_bound(self, missed_weight: int) -> int:
        """Return the weight that each vertex's critical edges must exceed in a transversal with ``missed_weight``."""
        return {"minimal": self.delta - missed_weight, "delta-free": self.delta, "free": 0}[self.variant]

    def compute_costs(self, transversals: SetFamily) -> Counts:
        """Return the cost of each transversal."""
        assert self.costs is not None
        return transversals.sum_per_set(self.costs)
