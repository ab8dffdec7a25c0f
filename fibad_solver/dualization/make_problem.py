"""Validation of the options that define a `Problem`. Item weights become integer costs, which compare exactly."""

import logging
import math
import numbers
from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.problem import Part, Problem, Variant
from fibad_solver.io.objects import SetsLike, as_family
from fibad_solver.kernels.primitives import Counts
from fibad_solver.runtime.budget import iter_within_limits, public_function
from fibad_solver.runtime.errors import (
    FractionLike,
    InputError,
    build_options,
    parse_fraction,
    resolve_count_or_fraction,
    validate_choice,
    validate_collection,
    validate_integer,
    validate_optional_integer,
)

ItemWeight = int | float | Decimal | Fraction
MAX_WEIGHT = 10**9
_MAX_TOTAL_COST = 2**53
"""Up to this value a float64 represents every sum of costs exactly, which the LP relaxation needs."""
_MAX_RELATIVE_ERROR = Fraction(1, 10**6)
"""The limit on the rounding of one weight, if the weights have too many digits to be scaled exactly."""


def parse_weights(weights: Mapping[Label, ItemWeight]) -> dict[Label, int | Fraction]:
    """Validate `weights` within the active limits, and convert them to exact numbers."""
    if not isinstance(weights, Mapping):
        raise InputError(f"weights must map items to costs, like {{'a': 2}}, got a {type(weights).__name__}.")
    # A fast path for valid integers, which need no conversion
    if type(weights) is dict and all(type(weight) is int and 0 <= weight <= MAX_WEIGHT for weight in weights.values()):
        return weights.copy()
    return {item: _parse_weight(item, weight) for item, weight in iter_within_limits(weights.items(), "weights")}


def choose_scale(weights: Collection[int | Fraction], unweighted_count: int) -> int:
    """Return the common denominator of `weights`, or else the largest power of ten that `_MAX_TOTAL_COST` allows."""
    max_scale = int(_MAX_TOTAL_COST / Fraction(math.fsum(weights) + unweighted_count or 1)) or 1
    scale = 1
    for denominator in {weight.denominator for weight in weights}:
        if (scale := math.lcm(scale, denominator)) > max_scale:
            break
    else:
        return scale
    scale = 10 ** (len(str(max_scale)) - 1)
    for weight in weights:
        if abs(round(weight * scale) - weight * scale) > weight * scale * _MAX_RELATIVE_ERROR:
            raise InputError(
                f"The item weight {float(weight)} is too small relative to the total weight: costs are multiples of "
                f"{1 / scale}. Round it, or set it to 0."
            )
    return scale


def _parse_weight(item: Label, weight: Any) -> int | Fraction:
    is_number = weight.is_finite() if isinstance(weight, Decimal) else isinstance(weight, numbers.Real)
    if isinstance(weight, bool) or not (is_number and 0 <= weight <= MAX_WEIGHT):
        raise InputError(f"The weight of the item {item!r} must be a number from 0 to {MAX_WEIGHT:,}, got {weight!r}.")
    return int(weight) if isinstance(weight, numbers.Integral) else parse_fraction(weight, "weight")


Order = Literal["canonical", "smallest", "cheapest"]
Clause = Mapping[Label, bool]
"""A disjunction: at least one vertex is present (True) or absent (False) as specified."""


@dataclass(frozen=True)
class ProblemOptions:
    """The options that define, filter and order transversals. `make_problem` documents them."""

    delta: int | FractionLike = 0
    variant: Variant = "minimal"
    edge_weights: Iterable[int] | None = None
    max_size: int | None = None
    required: Iterable[Label] = ()
    forbidden: Iterable[Label] = ()
    order: Order | None = None
    weights: Mapping[Label, ItemWeight] | None = None
    clauses: Iterable[Clause] = ()

    def build_problem(self, edges: SetsLike) -> Problem:
        """Validate the options against `edges`, and convert both within the active limits."""
        family = as_family(edges)
        family.require_complete("dualize")
        validate_choice(self.variant, "variant", Variant, is_optional=False)
        has_delta = resolve_count_or_fraction(self.delta, MAX_WEIGHT, "delta", "edges") > 0
        values = _select_weights(family, "edge_weights", self.edge_weights, has_delta, "without delta")
        edge_weights = None if values is None else _convert_edge_weights(values, len(family))
        total_weight = len(family) if edge_weights is None else int(edge_weights.sum())
        delta = resolve_count_or_fraction(self.delta, total_weight, "delta", "edges")
        max_size = validate_optional_integer(self.max_size, "max_size", 0)
        required = set(family.find_ids(self.required, "required").tolist())
        forbidden = set(family.find_ids(self.forbidden, "forbidden").tolist())
        if conflicts := required & forbidden:
            raise InputError(f"The item {family.labels[min(conflicts)]!r} is both required and forbidden.")
        weights = _select_weights(
            family, "weights", self.weights, self.order == "cheapest", "without the order cheapest"
        )
        costs, cost_unit = _convert_item_weights(family, self.order, weights)
        validate_collection(self.clauses, "clauses")
        return Problem(
            family,
            delta=delta,
            variant=self.variant if delta else "minimal",
            edge_weights=edge_weights if delta else None,
            max_size=None if max_size is None else min(max_size, len(family.labels)),
            part=Part(tuple(sorted(required)), tuple(sorted(forbidden))),
            costs=costs,
            cost_unit=cost_unit,
            clauses=tuple(_convert_clause(family, clause) for clause in iter_within_limits(self.clauses, "clauses")),
        )


@public_function
def make_problem(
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
) -> Problem:
    """Validate a hypergraph and its options, and return the problem that a backend receives.

    Parameters
    ----------
    edges : SetFamily or iterable of iterables of hashable
        The hyperedges. A data frame or an incidence matrix is also accepted.
    delta : int, float or str, default 0
        Maximum number of edges that a transversal may miss, or a fraction below 1 such as ``0.05`` or ``"5%"``.
    variant : {"minimal", "delta-free", "free"}, default "minimal"
        The sets to return if ``delta`` is positive. ``minimal``: the inclusion-minimal sets. ``delta-free``: those in
        which each vertex reduces the number of missed edges by more than ``delta``. ``free``: those in which each
        vertex reduces it.
    edge_weights : iterable of int, optional
        A positive integer per edge. ``delta`` then bounds the total weight of the missed edges.
    max_size : int, optional
        Maximum number of vertices in a transversal.
    required, forbidden : iterable of hashable, optional
        Keep the transversals that contain every required vertex and no forbidden vertex.
    order : {"canonical", "smallest", "cheapest"}, optional
        ``smallest`` and ``cheapest`` search in that order, so that ``limit`` of ``transversals`` selects the top k.
    weights : mapping of hashable to number, optional
        The non-negative cost of each vertex, 1 by default. It implies ``order="cheapest"``. Weights may be rounded
        if their sum has more than 15 digits, including decimal places. A key that is in no edge is an error, unless
        every vertex has a weight.
    clauses : iterable of mapping of hashable to bool, optional
        Keep the transversals that satisfy every clause. ``{"a": False, "b": True}`` means "not a, or b".

    Returns
    -------
    Problem
        The problem, with vertices as indices into ``problem.edges.labels``.

    Raises
    ------
    InputError
        If an option is invalid or names an unknown vertex.

    Examples
    --------
    >>> make_problem([["a", "b"], ["b", "c"]], required=["c"]).part.required
    (2,)
    """
    return build_options(ProblemOptions, locals()).build_problem(edges)


def _select_weights(family: SetFamily, parameter: str, value: Any, is_applicable: bool, condition: str) -> Any:
    """Return `value`, or if it is None and `is_applicable`, the `SetFile` attribute named `parameter`.

    If the file's weights stay unused, log that. `condition` is the reason to log if `value` is None.
    """
    file_value = getattr(family, parameter, None)
    if value is None and is_applicable:
        return file_value
    if file_value is not None:
        noun = "vertex costs" if parameter == "weights" else "edge weights"
        reason = condition if value is None else "because other weights were given"
        logging.getLogger(__name__).info("The %s in the file are unused %s.", noun, reason)
    return value


def _convert_edge_weights(values: Iterable[int], edge_count: int) -> Counts:
    if isinstance(values, Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"edge_weights must be a list in the order of the edges, got a {type(values).__name__}.")
    weights = [validate_integer(value, "An edge weight", 1) for value in iter_within_limits(values, "edge_weights")]
    if max(weights, default=0) > MAX_WEIGHT:
        raise InputError(f"An edge weight must be at most {MAX_WEIGHT:,}, got {max(weights):,}.")
    if len(weights) != edge_count:
        raise InputError(f"There are {len(weights):,} edge weights for {edge_count:,} edges.")
    return np.array(weights, np.int64)


def _convert_item_weights(
    family: SetFamily, order: Order | None, weights: Mapping[Label, ItemWeight] | None
) -> tuple[Counts | None, Fraction]:
    """Return `Problem.costs` and `Problem.cost_unit`."""
    validate_choice(order, "order", Order)
    if weights is None and order in (None, "canonical"):
        return None, Fraction(1)
    if weights is not None and order not in (None, "cheapest"):
        raise InputError(f"weights implies the order cheapest, so it cannot be combined with the order {order}.")
    weights = {} if weights is None else weights
    # If every vertex has a weight, an extra key cannot be a misspelled vertex, so it is ignored.
    if isinstance(weights, Mapping) and family.labels and all(map(weights.__contains__, family.labels)):
        weights = {label: weights[label] for label in family.labels}
    exact_weights = parse_weights(weights).values()
    unweighted_count = max(0, len(family.labels) - len(weights))
    scale = choose_scale(exact_weights, unweighted_count)
    costs = np.full(len(family.labels), scale if unweighted_count else 0, np.int64)
    costs[family.find_ids(weights, "weighted")] = [round(weight * scale) for weight in exact_weights]
    return costs, Fraction(1, scale)


def _convert_clause(family: SetFamily, clause: Clause) -> tuple[int, ...]:
    """Return the literals of `clause`, in the format of `Problem.clauses`."""
    if isinstance(clause, Mapping):
        vertices, signs = family.find_ids(clause, "clause").tolist(), clause.values()
        if all(sign in (True, False) for sign in signs):
            return tuple(vertex + 1 if sign else -vertex - 1 for vertex, sign in zip(vertices, signs, strict=True))
    raise InputError(f"A clause maps items to True or False, like {{'a': False, 'b': True}}, got {clause!r}.")


def describe_problem(problem: Problem) -> dict[str, object]:
    """Return the options of `minimum_transversal` as JSON values. The costs are in the order of the labels."""
    return {
        "costs": None if problem.costs is None else problem.costs.tolist(),
        "cost_unit": str(problem.cost_unit),
        "delta": int(problem.delta),
        "edge_weights": problem.edge_weights.tolist() if problem.delta and problem.edge_weights is not None else None,
        "required": [str(problem.edges.labels[vertex]) for vertex in problem.part.required],
        "forbidden": [str(problem.edges.labels[vertex]) for vertex in problem.part.forbidden],
    }
