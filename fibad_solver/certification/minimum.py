"""Claims that a set is a minimum-cost transversal.

The prover is imported on use, so that verifying a certificate loads no solver.
"""

import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fibad_solver.certification import arguments, directory
from fibad_solver.certification.certificate import Certificate, CertifyOptions, catch_verdicts, decide_claim
from fibad_solver.certification.checker.claim import CounterexampleError, ProofError, Scope, as_read_only
from fibad_solver.certification.checker.minimum import (
    MAX_SCALED_TOTAL,
    MinimumClaim,
    Step,
    Subproblem,
    find_violation,
    iter_lower_bounds,
)
from fibad_solver.certification.witness import RefutationError, describe_scope, describe_scope_violation
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.dualization.make_problem import ItemWeight, describe_problem, make_problem, parse_weights
from fibad_solver.io.files import PathLike, read_bytes
from fibad_solver.io.objects import SetsLike, as_family
from fibad_solver.runtime.budget import Budget, public_function
from fibad_solver.runtime.errors import InputError, LimitError, SolverError, build_options, format_count

if TYPE_CHECKING:
    from fibad_solver.dualization.minimum_transversal import Minimum

_MAX_SCALE = 2**30
"""Upper bound on `MinimumClaim.scale`, the fixed-point factor of the proof's multipliers."""


@public_function
@catch_verdicts
def certify_minimum(
    edges: SetsLike,
    members: "Iterable[Label] | Minimum | SetFamily",
    *,
    weights: Mapping[Label, ItemWeight] | None = None,
    required: Iterable[Label] = (),
    forbidden: Iterable[Label] = (),
    save_to: PathLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Certificate:
    """Prove that no transversal of ``edges`` is cheaper than ``members``, or find one that is.

    Parameters
    ----------
    edges : SetFamily or iterable of iterables of hashable
        The hyperedges.
    members : iterable of hashable, Minimum or SetFamily
        The items of the claimed transversal, a result of ``minimum_transversal``, or a family of one set.
    weights : mapping of hashable to number, optional
        The cost of each item, as for ``minimum_transversal``. The default is the cost in the file of ``edges``, or 1.
        If they have to be rounded, the verdict is about the rounded weights, and its reason states that.
    required, forbidden : iterable of hashable
        Restrict the claim to transversals that contain all of ``required`` and none of ``forbidden``.
    save_to : str or path-like, optional
        A directory to which the certificate is written, if the claim is certified.
    time_limit : float, optional
        Maximum run time in seconds. A proof can take exponential time.
    memory_limit : int or str, optional
        Maximum size of one data structure, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    Certificate
        The verdict. If a limit was reached, its status is ``"unknown"`` and ``lower_bound`` is what was proved.

    Raises
    ------
    InputError
        If ``members`` has an item that ``edges`` lacks, is another kind of result, or was computed with other weights.
    SolverError
        If the prover or the optimizer returned a wrong result.

    Examples
    --------
    >>> certify_minimum([{1, 2}, {2, 3}], {2}).status
    'certified'
    >>> certify_minimum([{1, 2}, {2, 3}], {2}, weights={2: 2.5})
    <Certificate, refuted: {1, 3} meets every edge and costs 2.0, less than the claimed 2.5.>
    """
    budget, options = build_options(Budget, locals()), build_options(CertifyOptions, locals())
    problem = make_problem(edges, order="cheapest", weights=weights, required=required, forbidden=forbidden)
    family = members if isinstance(members, SetFamily) else SetFamily.from_sets([getattr(members, "members", members)])
    # One set of kind "transversals" is accepted, since the first result with `order="cheapest"` is a minimum.
    if len(family) != 1 or family.kind != "transversals":
        arguments.check_kind(family.kind, "minimum transversal")
    if len(family) != 1:
        raise InputError(f"A claimed minimum must be one set, got {len(family):,} sets.")
    labels, costs = problem.edges.labels, as_read_only(np.array(problem.costs))
    claim = MinimumClaim(
        "minimum",
        labels,
        arguments.to_flat_sets(arguments.check_conversion(edges, problem.edges), labels),
        min_count=1,
        families={},
        scope=Scope(None, problem.part.required, problem.part.forbidden),
        members=arguments.renumber_claimed_sets(family, labels).items,
        costs=costs,
        cost_denominator=problem.cost_unit.denominator,
        scale=min(_MAX_SCALE, MAX_SCALED_TOTAL >> (int(costs.sum()).bit_length() + 2)),
    )
    weights = getattr(problem.edges, "weights", None) if weights is None else weights
    try:
        return _decide(claim, weights, None, budget, options.save_to)
    except RefutationError:
        cost = _unscale_cost(claim, claim.cost)
        if (recorded_cost := getattr(members, "cost", cost)) != cost:
            raise InputError(f"The result has cost {recorded_cost:,}, not {cost:,}. Pass its weights.") from None
        if getattr(members, "problem", None) not in (None, describe_problem(problem)):
            raise InputError(
                "The result was computed with a delta, which cannot be certified, with other weights, or with other "
                "required or forbidden items. Pass the same ones, or pass its members to test them regardless."
            ) from None
        raise


def verify_minimum(
    saved: directory.SavedCertificate,
    data: SetsLike | None,
    budget: Budget,
    weights: Mapping[Label, ItemWeight] | None = None,
) -> Certificate:
    """Verify a saved claim. If `weights` is given, or the file of the edges has costs, the saved ones must be equal."""
    edges = saved.match_data(None if data is None else arguments.check_conversion(data, as_family(data)))
    costs = as_read_only(saved.convert_integers(saved.get_field("costs"), MAX_SCALED_TOTAL, "costs"))
    saved.require(len(costs) == len(saved.labels), "there is not one cost per item")
    members, required, forbidden = (saved.get_items(key) for key in ("members", "required", "forbidden"))
    claim = MinimumClaim(
        "minimum",
        saved.labels,
        edges,
        min_count=1,
        families={},
        scope=Scope(None, required, forbidden),
        members=np.unique(np.array(members, int)),
        costs=costs,
        cost_denominator=saved.get_integer("cost_denominator", 1),
        scale=saved.get_integer("scale", 1),
    )
    if (weights := getattr(data, "weights", None) if weights is None else weights) is not None:
        expected = make_problem(arguments.to_family(edges, saved.labels), weights=weights)
        if expected.cost_unit * claim.cost_denominator != 1 or not np.array_equal(np.array(expected.costs), costs):
            raise InputError(f"The certificate in {saved.directory} is about other item weights.")
    return _decide(claim, weights, saved.proof_path, budget)


def _read_step(claim: MinimumClaim, lines: Iterator[tuple[int, bytes]], _subproblem: Subproblem) -> Step:
    """Parse the next line of a proof: JSON with `branch`, `multipliers` as [edge, value], and maybe `components`."""
    line_number, line = next(lines)
    with suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
        step, multipliers = json.loads(line), np.zeros(len(claim.rows.sizes), np.int64)
        item, pairs, components = step["branch"], dict(step["multipliers"]), step.get("components")
        is_item = item is None or (type(item) is int and 0 <= item < len(claim.labels))
        if is_item and all(
            type(value) is int and value >= 0 for value in [*pairs, *pairs.values(), *(components or ())]
        ):
            multipliers[list(pairs)] = list(pairs.values())
            return Step(multipliers, item, None if components is None else np.array(components, np.int64))
    raise ProofError(f"line {line_number:,} is missing, or is not a step of a proof")


def _check_tree(
    rounding: str, proof_path: Path | None, claim: MinimumClaim, budget: Budget, output_directory: Path | None
) -> MinimumClaim:
    """Check the proof at `proof_path`, or else that of the prover. `rounding` is appended to the costs in messages."""
    if (edge := find_violation(claim, claim.members)) is not None:
        raise RefutationError(
            claim,
            claim.members,
            describe_scope_violation(claim, claim.members) if edge < 0 else f"misses edge {edge + 1:,}",
        )
    if proof_path is None:
        from fibad_solver.certification.provers.branching import BranchingProver

        get_step: Callable[[Subproblem], Step] = BranchingProver(claim, budget).get_step
    else:
        get_step = functools.partial(_read_step, claim, enumerate([*read_bytes(proof_path).splitlines(), b""], 1))
    if output_directory is not None:
        get_step = functools.partial(_record_step, get_step, output_directory / directory.TREE_FILE)
    lower_bound = 0
    try:
        for step_count, lower_bound in enumerate(iter_lower_bounds(claim, get_step, budget)):  # noqa: B007
            budget.report_progress("steps of the proof", step_count)
    except CounterexampleError as cheaper:
        if find_violation(claim, cheaper.items) is not None or claim.compute_cost(cheaper.items) >= claim.cost:
            raise SolverError("The prover or the optimizer gave a wrong result, so there is no verdict.") from None
        lower, claimed = (_unscale_cost(claim, value) for value in (claim.compute_cost(cheaper.items), claim.cost))
        predicate = f"meets every edge and costs {lower:,}, less than the claimed {claimed:,}{rounding}"
        raise RefutationError(claim, cheaper.items, predicate) from None
    except LimitError as error:
        claimed, bound = _unscale_cost(claim, claim.cost), _unscale_cost(claim, lower_bound)
        reason = f"{error} The set costs {claimed:,}, and the proved lower bound is {bound:,}{rounding}."
        error.partial = Certificate("unknown", reason, lower_bound=bound)
        raise
    return claim


def _record_step(get_step: Callable[[Subproblem], Step], path: Path, subproblem: Subproblem) -> Step:
    multipliers, item, components = step = get_step(subproblem)
    pairs = np.column_stack([np.flatnonzero(multipliers), multipliers[multipliers != 0]]).tolist()
    fields = {"branch": item, "multipliers": pairs} | (
        {} if components is None else {"components": components.tolist()}
    )
    with path.open("ab") as file:
        file.write(json.dumps(fields, separators=(",", ":")).encode() + b"\n")
    return step


def _decide(
    claim: MinimumClaim,
    weights: Mapping[Label, ItemWeight] | None,
    proof_path: Path | None,
    budget: Budget,
    save_to: PathLike | None = None,
) -> Certificate:
    """Return the verdict on a true claim. `weights` are those from which the costs were computed, if they are known."""
    weights = weights or {}
    exact_weights = parse_weights({label: weights[label] for label in claim.labels if label in weights}).values()
    is_rounded = any(claim.cost_denominator % weight.denominator for weight in exact_weights)
    rounding = f", after rounding the weights to multiples of {1 / claim.cost_denominator}" if is_rounded else ""
    _, writer = decide_claim(claim, functools.partial(_check_tree, rounding, proof_path), budget, save_to)
    costs, bound = claim.costs.tolist() or [0], _unscale_cost(claim, claim.cost)
    lowest, highest, total = (_unscale_cost(claim, aggregate(costs)) for aggregate in (min, max, sum))
    cost_range = (
        f"each item costs {lowest:,}"
        if lowest == highest
        else f"the items cost {lowest:,} to {highest:,}, {total:,} in all"
    )
    conditions = describe_scope(claim)
    reason = (
        f"The set of {format_count(len(claim.members), 'item')} at cost {bound:,} is a cheapest transversal of the "
        f"{format_count(len(claim.rows.sizes), 'edge')}{conditions and f' among those with {conditions}'}, "
        f"where {cost_range}{rounding}."
    )
    return Certificate("certified", reason, lower_bound=bound, _writer=writer)


def _unscale_cost(claim: MinimumClaim, cost: int) -> int | float:
    """Convert an integer cost to the unit of the user's weights. This does not involve `claim.scale`."""
    return cost if claim.cost_denominator == 1 else cost / claim.cost_denominator
