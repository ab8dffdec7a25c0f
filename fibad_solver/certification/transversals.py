"""Claims that a family is the minimal transversals of a hypergraph.

Miners, backends and provers are imported on use, so that verifying a certificate loads none of them.
"""

import functools
from collections.abc import Iterable, Sequence

from fibad_solver.certification import arguments
from fibad_solver.certification.certificate import (
    Certificate,
    CertifyOptions,
    ProverName,
    Writer,
    catch_verdicts,
    prove_claim,
    verify_claim,
)
from fibad_solver.certification.checker.claim import Claim, FlatSets, Role, Scope
from fibad_solver.certification.directory import SavedCertificate
from fibad_solver.certification.witness import RefutationError, describe_scope
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.set_algebra import compute_complements
from fibad_solver.dualization.make_problem import make_problem
from fibad_solver.dualization.protocol import Backend
from fibad_solver.io.files import PathLike
from fibad_solver.io.objects import SetsLike, as_family
from fibad_solver.runtime.budget import Budget, public_function
from fibad_solver.runtime.errors import FractionLike, InputError, build_options

_MAX_DISPLAYED_WEIGHTS = 12
_WEIGHT_BOUND = 2**32
"""A sum of smaller weights cannot overflow int64."""


@public_function
@catch_verdicts
def certify_transversals(
    edges: SetsLike,
    found: SetsLike,
    *,
    delta: int | FractionLike = 0,
    edge_weights: Sequence[int] | None = None,
    max_size: int | None = None,
    required: Iterable[Label] = (),
    forbidden: Iterable[Label] = (),
    backend: str | Backend | None = None,
    prover: ProverName | None = None,
    save_to: PathLike | None = None,
    threads: int = 1,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Certificate:
    """Prove that ``found`` is exactly the minimal transversals of ``edges``, or find a set that refutes it.

    Parameters
    ----------
    edges : SetFamily or iterable of iterables of hashable
        The hyperedges.
    found : SetFamily or iterable of iterables of hashable
        The claimed transversals.
    delta : int or float or str, default 0
        Maximum number, or fraction, of the edges that a transversal may miss.
    edge_weights : sequence of int, optional
        A positive weight per edge. ``delta`` then bounds the total weight that is missed.
    max_size : int, optional
        Restrict the claim to transversals of at most this size. With an empty ``found``, the claim is that every
        transversal is larger.
    required, forbidden : iterable of hashable
        Restrict the claim to transversals that contain all of ``required`` and none of ``forbidden``.
    backend : str or Backend, optional
        If ``delta`` > 0, the backend that derives the maximal non-transversals, which the proof needs.
    prover : {"search", "diagram", "sat"}, optional
        The only prover to run. By default all run as a portfolio.
    save_to : str or path-like, optional
        A directory to which the certificate is written, if the claim is certified.
    threads : int, default 1
        Number of threads.
    time_limit : float, optional
        Maximum run time in seconds.
    memory_limit : int or str, optional
        Maximum size of one data structure, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    Certificate
        The verdict. Its status is ``"unknown"`` if a limit was reached.

    Raises
    ------
    InputError
        If ``found`` is a truncated result (``complete`` is False), has an item that ``edges`` lacks, or is another
        kind of result.
    SolverError
        If a backend or a prover returned a wrong result.

    Examples
    --------
    >>> certify_transversals([{1, 2}, {2, 3}], [{2}])
    <Certificate, refuted: {1, 3} meets every edge and lies above no listed set.>
    >>> certify_transversals([{1, 2}, {2, 3}], [{2}], max_size=1).status
    'certified'
    """
    budget, options = build_options(Budget, locals()), build_options(CertifyOptions, locals())
    problem = make_problem(
        edges, delta=delta, edge_weights=edge_weights, max_size=max_size, required=required, forbidden=forbidden
    )
    labels, family = problem.edges.labels, arguments.convert_claimed_sets(found, "transversals")
    claim = Claim(
        "transversals",
        labels,
        rows=arguments.to_flat_sets(arguments.check_conversion(edges, problem.edges), labels),
        min_count=problem.delta + 1,
        families={"negative": arguments.renumber_claimed_sets(family, labels)},
        weights=problem.edge_weights,
        scope=Scope(problem.max_size, problem.part.required, problem.part.forbidden),
    )
    try:
        return _build_certificate(*prove_claim(claim, _derive_auxiliary_families, options, budget))
    except RefutationError:
        # Transversals have no supports, so a file that states them is the output of a miner.
        arguments.check_kind(family.kind or (None if family.supports is None else "itemsets"), "transversals")
        raise


def verify_transversals(
    saved: SavedCertificate,
    data: SetsLike | None,
    budget: Budget,
    delta: int | FractionLike | None = None,
    edge_weights: Sequence[int] | None = None,
) -> Certificate:
    """Verify a saved claim. If `delta` or `edge_weights` is given, the saved values must equal them."""
    rows = saved.match_data(None if data is None else arguments.check_conversion(data, as_family(data)))
    saved_delta, scope, weights = saved.get_integer("delta", 0), Scope(), saved.get_field("edge_weights")
    if saved.version > 1:
        scope = Scope(
            None if saved.get_field("max_size") is None else saved.get_integer("max_size", 0),
            saved.get_items("required"),
            saved.get_items("forbidden"),
        )
    if weights is not None:
        weights = saved.convert_integers(weights, _WEIGHT_BOUND, "edge_weights")
        saved.require(len(weights) == len(rows.sizes) and weights.all(), "there is not one positive weight per edge")
    is_needed: dict[Role, object] = {
        "positive": saved_delta,
        "negative": True,
        "left_out": saved_delta and scope.required,
    }
    families = {role: saved.pop_family(role) for role in is_needed if is_needed[role]}
    claim = Claim("transversals", saved.labels, rows, saved_delta + 1, families, weights, scope)
    if delta is not None or edge_weights is not None:
        edges = arguments.to_family(rows, saved.labels)
        expected = make_problem(edges, delta=saved_delta if delta is None else delta, edge_weights=edge_weights)
        # The weights are irrelevant if delta is 0.
        if expected.delta and saved_delta and (differs := expected.weights != claim.row_weights).any():
            edge = int(differs.argmax())
            raise InputError(
                f"The certificate in {saved.directory} is about other edge weights: "
                f"edge {edge + 1:,} weighs {claim.row_weights[edge]:,} there, not {expected.weights[edge]:,}."
            )
        if expected.delta != saved_delta:
            raise InputError(
                f"The certificate in {saved.directory} is about delta {saved_delta:,}, not {expected.delta:,}."
            )
    return _build_certificate(*verify_claim(claim, saved, budget))


def _derive_auxiliary_families(claim: Claim, budget: Budget, backend: str | Backend | None) -> dict[Role, FlatSets]:
    """Return what a proof needs if delta > 0: the maximal sets that miss more than delta, and the `left_out` sets."""
    from fibad_solver.dualization.duality import compute_positive_border
    from fibad_solver.dualization.transversals import transversals
    from fibad_solver.itemsets.borders import positive_border

    if not claim.needs_positive or "positive" in claim.families:
        return {}
    labels, scope, edges = claim.labels, claim.scope, arguments.to_family(claim.rows, claim.labels)
    list_transversals = functools.partial(
        transversals,
        edges,
        delta=claim.min_count - 1,
        edge_weights=None if claim.weights is None else claim.weights.tolist(),
        backend=backend,
        threads=budget.threads,
    )
    derived: dict[Role, SetFamily] = {}
    if scope == Scope():
        derived["positive"] = compute_positive_border(
            arguments.to_family(claim.families["negative"], labels), backend, budget
        )
    elif claim.weights is None:
        # The transversals within `scope` do not determine the positive border, so mine it from the edges' complements.
        derived["positive"] = positive_border(
            compute_complements(edges, budget), min_count=claim.min_count, threads=budget.threads
        )
    else:  # the miners do not support weights
        derived["positive"] = compute_positive_border(list_transversals(), backend, budget)
    if scope.required:
        candidates = list_transversals(max_size=scope.max_size, forbidden=[labels[item] for item in scope.forbidden])
        derived["left_out"] = candidates.take(
            scope.flag_members(arguments.to_flat_sets(candidates, labels), is_left_out=True)
        )
    return {role: arguments.to_flat_sets(family, labels) for role, family in derived.items()}


def _build_certificate(claim: Claim, writer: Writer) -> Certificate:
    """Return the verdict on a checked claim."""
    delta, count = claim.min_count - 1, len(claim.families["negative"].sizes)
    tolerance = f" that miss at most {'' if claim.weights is None else 'a weight of '}{delta:,}" if delta else ""
    subject = f"the minimal transversals{tolerance} of the {len(claim.rows.sizes):,} edges"
    reason = f"The sets, {count:,} in all, are exactly {subject}."
    if conditions := describe_scope(claim):
        selection = f"the listed sets, {count:,} in all, are exactly those" if count else "there is none"
        reason = f"Among {subject}, {selection} with {conditions}."
    weights = None if claim.weights is None else tuple(claim.weights.tolist())
    if weights:
        omitted = f", ...: from {min(weights):,} to {max(weights):,}," if len(weights) > _MAX_DISPLAYED_WEIGHTS else ":"
        displayed = ", ".join(map(str, weights[:_MAX_DISPLAYED_WEIGHTS]))
        reason += f" The edges weigh {displayed}{omitted} {sum(weights):,} in all."
    return Certificate("certified", reason, delta=delta, edge_weights=weights, _writer=writer)
