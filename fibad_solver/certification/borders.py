"""Claims that two families are the borders of transactions, or that they are dual to each other.

Miners, backends and provers are imported on use, so that verifying a certificate loads none of them.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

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
from fibad_solver.certification.checker.claim import Claim, FlatSets, Role
from fibad_solver.certification.directory import SavedCertificate
from fibad_solver.certification.itemsets import certify_itemsets
from fibad_solver.certification.transversals import certify_transversals
from fibad_solver.certification.witness import RefutationError
from fibad_solver.core.borders import Borders
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.labels import sort_labels
from fibad_solver.core.set_algebra import select_maximal_sets
from fibad_solver.core.transactions import Transactions
from fibad_solver.dualization.protocol import Backend
from fibad_solver.io.files import PathLike
from fibad_solver.io.label_parsing import match_known_labels
from fibad_solver.io.objects import DataLike, SetsLike
from fibad_solver.runtime.budget import Budget, ExecutorLike, iter_within_limits, public_function
from fibad_solver.runtime.errors import FractionLike, InputError, SolverError, build_options, resolve_min_count

_ROLES: tuple[Role, Role] = ("positive", "negative")


@public_function
@catch_verdicts
def certify(
    result: Borders | SetsLike | None = None,
    data: DataLike | None = None,
    *,
    positive: SetsLike | None = None,
    negative: SetsLike | None = None,
    itemsets: SetsLike | None = None,
    closed: bool | None = None,
    max_size: int | None = None,
    min_support: FractionLike | None = None,
    min_count: int | None = None,
    universe: Iterable[Label] | None = None,
    backend: str | Backend | None = None,
    prover: ProverName | None = None,
    save_to: PathLike | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Certificate:
    """Prove that borders or itemsets are exact, or find a set that refutes them.

    A missing border is derived, and if both are missing they are computed. Supports that come with the sets are
    part of the claim. An approximation, or two borders without data, is certified only as a dual pair.

    Parameters
    ----------
    result : Borders or SetFamily or iterable of iterables of hashable, optional
        A result of ``borders``, ``approximate`` or ``frequent_itemsets``, or a positive border from any tool.
    data : Transactions or iterable of iterables of hashable, optional
        The transactions, in any form that ``as_transactions`` accepts, or ``PartitionedTransactions``.
    positive, negative : SetFamily or iterable of iterables of hashable, optional
        The claimed maximal frequent and minimal infrequent itemsets.
    itemsets : SetFamily or iterable of iterables of hashable, optional
        A claimed list of all frequent itemsets, with or without the empty set. Pairs of an itemset and its support, as
        from pyfim, and mlxtend's frames are accepted too.
    closed : bool, optional
        Claim that ``itemsets`` is all closed frequent itemsets. The default is the kind that a result records.
    max_size : int, optional
        Restrict a claim about itemsets to those of at most this size. The default is the bound that a result records.
    min_support : float or str, optional
        The threshold as a fraction of the transactions.
    min_count : int, optional
        The threshold as a number of transactions. The default is that of ``result``.
    universe : iterable of hashable, optional
        Items in addition to those of ``data``. The default is the universe that a result records.
    backend : str or Backend, optional
        The backend that derives a missing border.
    prover : {"search", "diagram", "sat"}, optional
        The only prover to run. By default all run as a portfolio.
    save_to : str or path-like, optional
        A directory to which the certificate is written, if the claim is certified.
    threads : int, default 1
        Number of threads.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the scans of partitioned data.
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
        If a family is incomplete, has an item outside the universe, is another kind of result, or was computed for
        other data or another threshold.
    SolverError
        If a miner, a backend or a prover returned a wrong result.

    Examples
    --------
    >>> rows = [["a", "b"]] * 7 + [["c"]] * 93
    >>> certify([["a", "b"], ["c"]], rows, min_support=0.07).status
    'certified'
    >>> certify([["a"], ["b"], ["c"]], rows, min_support=0.07)
    <Certificate, refuted: {a, b} occurs 7 times and lies under no listed set.>
    >>> certify(data=rows, itemsets=[["a"], ["a", "b"], ["c"]], closed=True, min_count=7)
    <Certificate, refuted: {a} is listed but is not closed: {a, b} also occurs 7 times.>
    """
    budget, options = build_options(Budget, locals()), build_options(CertifyOptions, locals())
    is_itemset_result = isinstance(result, SetFamily) and result.kind in arguments.ITEMSET_KINDS
    if itemsets is not None or is_itemset_result:
        if sum(value is not None for value in (result, itemsets, positive, negative, universe, backend, prover)) > 1:
            raise InputError("Itemsets are given once, and without a border, a universe, a backend or a prover.")
        claimed = cast(SetsLike, result if itemsets is None else itemsets)
        return certify_itemsets(claimed, data, (min_support, min_count), closed, max_size, save_to, budget)
    if closed is not None or max_size is not None:
        raise InputError("closed and max_size apply only to itemsets. Pass the sets as itemsets=.")
    if result is not None and (positive is not None or (isinstance(result, Borders) and negative is not None)):
        raise InputError("A border was given twice: as the first argument, and as positive= or negative=.")
    # `source` records the method, threshold and data of a result. Nothing is known of bare sets.
    source = result if isinstance(result, Borders) else Borders(None, None)
    sides: dict[str, Any] = {"positive": positive if result is None else result, "negative": negative}
    sides = source.sides or sides
    rows = arguments.convert_data(data if source.exact else None, budget)
    families = {
        role: arguments.convert_claimed_sets(sides[role], f"{role} border", None if rows is None else len(rows))
        for role in _ROLES
        if sides.get(role) is not None
    }
    if min_support is None and min_count is None:
        min_count = source.min_count if source.exact else None
    elif not source.exact:
        raise InputError(
            "These borders record only that they are dual. To certify them at a threshold, pass their two families "
            "as positive= and negative=."
            if source.method == "dual"
            else f"These borders are approximated by {source.method}, so they are exact at no threshold. "
            "To prove only that they are dual, omit the threshold."
        )
    labels = _resolve_universe(families, rows, universe)
    if rows is not None:
        count = resolve_min_count(len(rows), min_support, min_count)
        claim = _build_border_claim(families, rows, count, labels, options, budget)
    elif min_support is not None or min_count is not None:
        raise InputError("Certifying borders at a threshold needs the transactions: give data=.")
    elif len(families) < 2:
        raise InputError(
            "Give the transactions and a threshold, or both borders to prove only that they are dual."
            if source.exact
            else "An approximation can be certified only as a dual pair, and this one has a single border."
        )
    else:
        pair = {role: arguments.renumber_claimed_sets(family, labels) for role, family in families.items()}
        claim = Claim("dual", labels, pair["positive"], 1, pair)
    try:
        certificate = _build_certificate(*prove_claim(claim, _derive_other_border, options, budget), rows)
    except RefutationError as refutation:
        if not families:
            raise SolverError(
                f"The miner or the backend gave wrong borders, so there is no verdict: {refutation}"
            ) from None
        _check_intended_claim(claim, source, sides, families, rows, budget)
        raise
    return certificate if source.exact else replace(certificate, borders=replace(source, certified=True))


def verify_borders(saved: SavedCertificate, data: DataLike | None, budget: Budget) -> Certificate:
    """Verify a saved claim about the borders of `data`, or about a dual pair."""
    if (is_dual := saved.get_field("kind") == "dual") and data is not None:
        raise InputError(
            f"The certificate in {saved.directory} is not about data: it claims only that two families are dual. "
            "To check that, omit the data."
        )
    rows = arguments.convert_data(data, budget)
    families = {role: saved.pop_family(role) for role in _ROLES}
    claim = (
        Claim("dual", saved.labels, families["positive"], 1, families)
        if is_dual
        else Claim("borders", saved.labels, saved.match_data(rows), saved.get_integer("min_count", 1), families)
    )
    return _build_certificate(*verify_claim(claim, saved, budget), rows)


def _resolve_universe(
    families: Mapping[Role, SetFamily], rows: SetFamily | None, universe: Iterable[Label] | None
) -> tuple[Label, ...]:
    """Return the items of `rows` and of `universe`. The default `universe` is the one that the families record."""
    known = () if rows is None else rows.labels
    if universe is not None:
        extra = set(iter_within_limits(universe, "the universe"))
    elif rows is None:
        known = next((family.labels for family in families.values()), ())
        extra = {label for family in families.values() for label in family.labels}
    else:
        # Only a result records a universe. An item that the data lacks can be listed only as a negative singleton.
        result = families.get("negative", families.get("positive"))
        extra = set(result.labels if result is not None and result.kind else ()).difference(known)
        for role, family in families.items() if extra else ():
            extra -= set(family.take(family.sizes > int(role == "negative")).drop_unused_labels().labels)
    return sort_labels([*known, *match_known_labels(extra, known)])


def _build_border_claim(
    families: Mapping[Role, SetFamily],
    rows: Transactions,
    min_count: int,
    labels: tuple[Label, ...],
    options: CertifyOptions,
    budget: Budget,
) -> Claim:
    """Return the claim of `families` and their supports. Without families, both borders are computed."""
    from fibad_solver.itemsets.borders import compute_exact_borders

    sides = families or compute_exact_borders(rows, min_count, budget, universe=labels, backend=options.backend).sides
    hint = " If the item is intended, list it in the universe= of fs.certify."
    claimed = {
        cast(Role, role): arguments.renumber_claimed_sets(family, labels, hint)._replace(supports=family.supports)
        for role, family in sides.items()
    }
    return Claim("borders", labels, arguments.to_flat_sets(rows, labels), min_count, claimed)


def _derive_other_border(claim: Claim, budget: Budget, backend: str | Backend | None) -> dict[Role, FlatSets]:
    from fibad_solver.dualization.duality import compute_negative_border, compute_positive_border

    listed = arguments.to_family(next(iter(claim.families.values())), claim.labels)
    return {
        role: arguments.to_flat_sets(dualize(listed, backend, budget), claim.labels)
        for role, dualize in zip(_ROLES, (compute_positive_border, compute_negative_border), strict=True)
        if role not in claim.families
    }


def _check_intended_claim(
    claim: Claim,
    source: Borders,
    sides: Mapping[str, Any],
    families: Mapping[Role, SetFamily],
    rows: Transactions | None,
    budget: Budget,
) -> None:
    """Raise `InputError` if a false claim consists of results that were computed for another problem."""
    hint = arguments.PLAIN_LISTS_HINT
    for role, family in families.items():
        origin = getattr(family, "borders", None) or source  # a `SetFile` may be one side of saved borders
        if rows is not None and (not rows.matches_digest(origin.digest) or family.rows not in (None, len(rows))):
            raise InputError(f"The result was computed from other data, or with other reading options. {hint}")
        if rows is not None and origin.min_count not in (None, claim.min_count):
            raise InputError(f"The result was computed at count {origin.min_count:,}, not {claim.min_count:,}. {hint}")
        # Plain lists state the caller's own claim. Files and other tools' output may have lost their kind.
        is_plain = isinstance(sides[role], arguments.BUILTIN_COLLECTIONS) and family.supports is None
        kind = (
            family.kind
            if family.kind or is_plain or not isinstance(rows, SetFamily)
            else _infer_kind(claim, role, rows, budget)
        )
        arguments.check_kind(kind, f"{role} border")


def _infer_kind(claim: Claim, role: Role, rows: SetFamily, budget: Budget) -> str | None:
    """Return the kind of result on `rows` that the family `role` equals exactly, if there is one."""
    from fibad_solver.itemsets.frequent.frequent_itemsets import frequent_itemsets

    family = arguments.to_family(claim.families[role], claim.labels)
    itemsets = family.take(family.sizes > 0)
    if len(select_maximal_sets(itemsets, budget)) < len(itemsets):
        # If these are all frequent (or closed) itemsets at some threshold, they are the `count` most frequent ones.
        # Mining with `top=count` therefore needs no threshold, and bounds the work.
        size, count = int(itemsets.sizes.max()), len(itemsets)
        candidates = (frequent_itemsets(rows, closed=closed, top=count, max_size=size) for closed in (False, True))
        return next((candidate.kind for candidate in candidates if candidate == itemsets), None)
    other_role, edges = _ROLES[role == "positive"], arguments.to_family(claim.rows, claim.labels)
    swapped: dict[str, Any] = {other_role: family.to_lists()}
    if len(family) and certify(data=rows, min_count=claim.min_count, universe=claim.labels, **swapped):
        return f"{other_role} border"
    return "transversals" if len(family) and certify_transversals(edges, family) else None


def _build_certificate(claim: Claim, writer: Writer, rows: Transactions | None) -> Certificate:
    """Return the verdict on a checked claim. Its borders are the arrays that the checker accepted."""
    row_count = None if rows is None else len(rows)
    positive, negative = (
        SetFamily(offsets, items, claim.labels, None if rows is None else supports, row_count)
        for offsets, items, supports, _ in (claim.families[role] for role in _ROLES)
    )
    subject = f"The {len(positive):,} positive and {len(negative):,} negative sets"
    if rows is None:
        reason = f"{subject} are dual to each other. That is all that was proved: nothing was checked against data."
        borders = Borders(positive, negative, "dual", certified=True)
    else:
        universe = "" if claim.item_counts.all() else f", in a wider universe of {len(claim.labels):,} items"
        reason = f"{subject} are exactly the borders at count {claim.min_count:,} of {row_count:,} rows{universe}."
        borders = Borders(
            positive, negative, min_count=claim.min_count, rows=row_count, digest=rows.multiset_digest, certified=True
        )
    return Certificate("certified", reason, borders=borders, _writer=writer)
