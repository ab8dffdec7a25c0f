"""Claims that a list is all frequent itemsets of transactions, or all closed ones."""

import re
from dataclasses import replace

from fibad_solver.certification import arguments, directory
from fibad_solver.certification.certificate import Certificate, catch_verdicts, decide_claim
from fibad_solver.certification.checker.claim import Claim, Scope
from fibad_solver.certification.checker.itemsets import check_itemsets
from fibad_solver.certification.witness import RefutationError
from fibad_solver.core.caption import NO_CAPTION
from fibad_solver.core.family import ResultKind
from fibad_solver.io.files import PathLike
from fibad_solver.io.objects import DataLike, SetsLike
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.errors import (
    FractionLike,
    InputError,
    format_count,
    resolve_min_count,
    validate_optional_integer,
)

_CRITERION = re.compile(r"Each itemset (?:occurs in at least ([\d,]+) of|has at most ([\d,]+) item|is closed)")
"""Matches those criteria of a result's caption that a claim can state: its threshold, its size bound and closedness."""


def certify_itemsets(
    itemsets: SetsLike,
    data: DataLike | None,
    threshold: tuple[FractionLike | None, int | None],
    closed: bool | None,
    max_size: int | None,
    save_to: PathLike | None,
    budget: Budget,
) -> Certificate:
    """Do the work of `certify` for itemsets. `threshold` is `min_support` and `min_count`."""
    if data is None:
        raise InputError("Certifying itemsets needs the transactions: give data=.")
    rows = arguments.convert_data(data, budget)
    family = arguments.convert_claimed_sets(itemsets, "frequent itemsets", len(rows))
    matches = {text: _CRITERION.match(text) for text in getattr(family, "caption", NO_CAPTION).criteria}
    recorded_count, recorded_size = (
        next((int(match[group].replace(",", "")) for match in matches.values() if match and match[group]), None)
        for group in (1, 2)
    )
    min_count = resolve_min_count(len(rows), *threshold) if threshold != (None, None) or not matches else recorded_count
    claim = Claim(
        "itemsets",
        rows.labels,
        arguments.to_flat_sets(rows, rows.labels),
        min_count or 1,
        {"itemsets": arguments.renumber_claimed_sets(family, rows.labels)._replace(supports=family.supports)},
        scope=Scope(validate_optional_integer(max_size, "max_size", 1) or recorded_size),
        closed=family.kind == "closed itemsets" if closed is None else bool(closed),
    )
    try:
        return _decide(claim, budget, save_to)
    except RefutationError:
        # A result of another kind, or for other data or parameters, raises `InputError` instead of being refuted.
        # A file (which has a `layout`) may not record its kind, so test whether it is exact with the opposite `closed`.
        other_claim, kind = replace(claim, closed=not claim.closed), family.kind
        if kind is None and hasattr(family, "layout") and catch_verdicts(_decide)(other_claim, budget):
            kind = _get_kind(other_claim)
        arguments.check_kind(kind, _get_kind(claim))
        if family.rows not in (None, len(rows)):
            raise InputError(f"The result was computed from other data. {arguments.PLAIN_LISTS_HINT}") from None
        has_same_bounds = recorded_count in (None, min_count) and recorded_size == claim.scope.max_size
        if matches and not (has_same_bounds and all(matches.values())):
            raise InputError(
                f"The result does not claim to be all {_get_kind(claim)} at count {claim.min_count:,}. It "
                f"records: {' '.join(matches)} {arguments.PLAIN_LISTS_HINT}"
            ) from None
        raise


def verify_itemsets(saved: directory.SavedCertificate, data: DataLike | None, budget: Budget) -> Certificate:
    rows = saved.match_data(arguments.convert_data(data, budget))
    sets = saved.pop_family("itemsets")
    supports = saved.convert_integers(saved.get_field("supports"), 2**62, "supports")
    saved.require(len(supports) == len(sets.sizes), "there is not one support per itemset")
    saved.require(type(closed := saved.get_field("closed")) is bool, "closed is not true or false")
    max_size = None if saved.get_field("max_size") is None else saved.get_integer("max_size", 1)
    min_count, sets = saved.get_integer("min_count", 1), sets._replace(supports=supports)
    claim = Claim("itemsets", saved.labels, rows, min_count, {"itemsets": sets}, scope=Scope(max_size), closed=closed)
    return _decide(claim, budget)


def _get_kind(claim: Claim) -> ResultKind:
    return "closed itemsets" if claim.closed else "frequent itemsets"


def _check_list(claim: Claim, budget: Budget, _proof_directory: PathLike | None) -> Claim:
    """Check the claim, and write no proof, because the list is its own proof."""
    return check_itemsets(claim, budget)


def _decide(claim: Claim, budget: Budget, save_to: PathLike | None = None) -> Certificate:
    """Return the verdict on a true claim, or raise `RefutationError`."""
    _, writer = decide_claim(claim, _check_list, budget, save_to)
    sets = claim.families["itemsets"]
    size_bound = f" of at most {format_count(claim.scope.max_size, 'item')}" if claim.scope.max_size else ""
    supports = " and without a check of supports" if sets.supports is None else " and with correct supports"
    reason = (
        f"The sets, {len(sets.sizes):,} in all{supports}, are "
        f"exactly the {_get_kind(claim)}{size_bound} at count {claim.min_count:,} "
        f"of {len(claim.rows.partitions or claim.rows.sizes):,} rows, "
        f"{'without' if sets.sizes.all() else 'including'} the empty set."
    )
    return Certificate("certified", reason, _writer=writer)
