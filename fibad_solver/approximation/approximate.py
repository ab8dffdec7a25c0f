"""Approximate borders: Algorithm 1 of the FIBAD paper, with any method in place of HR."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

from fibad_solver.approximation.distance import compute_distances
from fibad_solver.approximation.registry import MethodLike, make_method
from fibad_solver.core.borders import Borders, Quality, Side
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.labels import sort_labels
from fibad_solver.core.set_algebra import flag_subsets, select_maximal_sets
from fibad_solver.core.transactions import Transactions
from fibad_solver.dualization.duality import compute_negative_border, compute_positive_border
from fibad_solver.dualization.registry import BackendLike, make_backend
from fibad_solver.io.objects import DataLike, SetsLike, as_transactions
from fibad_solver.itemsets.borders import compute_exact_borders, get_positive_border
from fibad_solver.itemsets.miners.registry import MinerLike
from fibad_solver.runtime.budget import Budget, public_function
from fibad_solver.runtime.errors import (
    FractionLike,
    InputError,
    attach_partial_result,
    resolve_min_count,
    validate_choice,
)
from fibad_solver.runtime.specs import format_spec


@public_function
def approximate(
    source: Borders | SetsLike | DataLike,
    *,
    method: MethodLike = "hr",
    universe: Iterable[Label] | None = None,
    data: DataLike | None = None,
    min_support: FractionLike | None = None,
    min_count: int | None = None,
    only: Side | None = None,
    measure: bool = True,
    backend: BackendLike | None = None,
    miner: MinerLike | None = None,
    threads: int = 1,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
) -> Borders:
    """Compute smaller borders that approximate the exact ones, and measure their distance.

    Parameters
    ----------
    source : Borders, family of sets or transactions
        Exact borders; or a family whose maximal sets are the positive border; or, with a threshold, transactions.
    method : str, default "hr"
        ``hr``, ``cover:distance=D``, ``cover:size=K``, ``delta:delta=N``, ``staccato:lambda=L`` or ``contour``.
    universe : iterable of hashable, optional
        All items, if ``source`` does not have them all.
    data : transactions, optional
        The transactions from which the borders were mined. The support of each approximate set is counted in them.
    min_support : fraction, optional
        The support threshold as a fraction of the transactions, such as ``0.05`` or ``"5%"``.
    min_count : int, optional
        The support threshold as a number of transactions.
    only : {"positive", "negative"}, optional
        Compute and measure only this border.
    measure : bool, default True
        Whether to compute the quality, the supports and the exact negative border.
    backend : str or Backend, optional
        The dualization backend.
    miner : str or Miner, optional
        The miner of the positive border, if ``source`` is transactions.
    threads : int, default 1
        Number of threads.
    time_limit : float, optional
        Maximum run time in seconds.
    memory_limit : int or str, optional
        Maximum size of one data structure, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    Borders
        The approximate borders, with the exact ones in ``reference`` and the distances in ``quality``. They do not
        depend on ``backend``, ``threads`` or the order of the input.

    Raises
    ------
    InputError
        If an argument is invalid, or if ``source`` is incomplete, already approximate, or another kind of result.
    LimitError
        If a limit is exceeded. Its ``partial`` has the borders that were finished.

    Examples
    --------
    >>> result = approximate([{1, 2}, {1, 3}, {4, 5}, {4, 6}])
    >>> result.positive.to_lists(), len(result.negative), round(result.quality.positive_distance, 3)
    ([[1, 2, 3], [4, 5, 6]], 9, 0.184)
    """
    validate_choice(only, "only", Side)
    budget, method, backend = (
        Budget(threads=threads),
        make_method(method),
        None if backend is None else make_backend(backend),
    )
    if only == "negative" and not method.has_dual:
        raise InputError(f"The method {method.name} has no negative border.")
    has_threshold = min_support is not None or min_count is not None
    if has_threshold and (isinstance(source, Borders) or getattr(source, "kind", None) or data is not None):
        raise InputError("A threshold applies only if the source is transactions, not a result. Omit the threshold.")
    requested_sides = [only] if only else ["positive", "negative"] if method.has_dual else [method.side]
    unfinished = SetFamily.of_ids([], ()).mark_incomplete()
    result = Borders(
        unfinished if "positive" in requested_sides else None,
        unfinished if "negative" in requested_sides else None,
        format_spec(method),
    )
    with attach_partial_result(lambda _: result):
        if has_threshold:
            data = as_transactions(cast(DataLike, source))
            min_count = resolve_min_count(len(data), min_support, min_count)
            exact = compute_exact_borders(data, min_count, budget, only="positive", universe=universe, miner=miner)
        else:
            data = None if data is None else as_transactions(data)
            exact = _convert_source(source, universe, data, backend, budget)
        result = replace(result, min_count=exact.min_count, rows=exact.rows, digest=exact.digest, reference=exact)
        border = replace(method.approximate(exact.sides["positive"], backend, budget), supports=None, rows=None)
        for side in sorted(requested_sides, key=lambda side: side != method.side):
            dualize = compute_negative_border if side == "negative" else compute_positive_border
            result = _replace_side(result, side, border if side == method.side else dualize(border, backend, budget))
        return _measure_quality(result, exact, data, backend, budget) if measure else result


def _replace_side(borders: Borders, side: str, family: Any) -> Borders:
    return replace(borders, **{side: family})


def _convert_source(
    source: Borders | SetsLike,
    universe: Iterable[Label] | None,
    data: Transactions | None,
    backend: BackendLike | None,
    budget: Budget,
) -> Borders:
    """Return exact borders that have a positive side in canonical order."""
    if isinstance(source, Transactions):
        raise InputError("To approximate the borders of transactions, give a threshold: min_support= or min_count=.")
    exact = (
        source
        if isinstance(source, Borders)
        else Borders(_convert_family(get_positive_border(source, "approximate"), data), None)
    )
    if not exact.exact:
        raise InputError(f"These borders are already approximated by {exact.method}. Pass the exact borders.")
    for family in exact.sides.values():
        family.require_complete("approximate")
    if data is not None and not data.matches_digest(exact.digest):
        raise InputError("The data is not the data that these borders were mined from.")
    if exact.positive is None:
        positive = compute_positive_border(exact.sides["negative"], backend, budget)
    else:  # borders without a digest come from the caller, so their sets may not be maximal
        positive = exact.positive if exact.digest else select_maximal_sets(exact.positive, budget)
    positive = positive.extend_universe(universe).canonical()
    if positive.labels == exact.universe:
        return replace(exact, positive=positive)
    return replace(exact, positive=positive, negative=None, certified=False)


def _convert_family(family: SetFamily, data: Transactions | None) -> SetFamily:
    """Check that the maximal sets of `family` can be a positive border, and add the items of `data` to its universe."""
    for criterion in family.caption.criteria if hasattr(family, "caption") else ():
        # The phrases identify the criteria for `min_size` and `max_size`, `top`, and `required` and `forbidden`.
        if any(phrase in criterion for phrase in (" has at ", " most frequent ", " contains ")):
            raise InputError(f"Cannot approximate itemsets that may lack the maximal ones. {criterion}")
    if data is None:
        return family
    if unknown_items := [label for label in family.drop_unused_labels().labels if label not in data.id_by_label]:
        raise InputError(f"The border's item {unknown_items[0]!r} does not occur in the data.")
    return family.reindex_labels(sort_labels(family.labels + data.labels))


def _measure_quality(
    result: Borders, exact: Borders, data: Transactions | None, backend: BackendLike | None, budget: Budget
) -> Borders:
    """Add the quality and the supports to `result`, and if necessary the exact negative border to its reference."""
    measures: dict[str, Any] = {}
    if result.positive is not None:
        measures["uncovered"] = int((~flag_subsets(exact.sides["positive"], result.positive, budget)).sum())
    if result.negative is not None and exact.negative is None:
        exact = replace(exact, negative=compute_negative_border(exact.sides["positive"], backend, budget))
    for side, family in result.sides.items():
        distances = compute_distances(exact.sides[side], family, budget)
        measures |= {f"{side}_distance": distances.hausdorff, f"{side}_mean_distance": distances.mean}
        result = _replace_side(result, side, family if data is None else data.counted(family, budget))
    return replace(result, reference=exact, quality=Quality(**measures))
