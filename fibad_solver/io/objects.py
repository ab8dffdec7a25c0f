"""Converting Python objects to families of sets and to transactions."""

import itertools
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import length_hint
from typing import Any, Protocol

import numpy as np

from fibad_solver.core.bin_labels import BinEdges, convert_to_thresholds
from fibad_solver.core.borders import Borders
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.labels import format_set, sort_labels
from fibad_solver.core.transactions import Transactions
from fibad_solver.io.ambiguity_checks import check_matrix_ambiguity, make_result_error
from fibad_solver.io.label_parsing import describe_case_variants, is_missing, match_known_labels
from fibad_solver.io.read_options import (
    AmbiguousFormatError,
    Bins,
    BinStyle,
    Layout,
    Names,
    ReadOptions,
    normalize_names,
)
from fibad_solver.io.tables.engine import is_instance
from fibad_solver.io.tables.read_table import LAYOUT_NAMES, read_items, summarize_items
from fibad_solver.io.tables.typed_tables import collect_arrow, get_numeric_matrix, open_frame, open_rows
from fibad_solver.kernels.sets import compute_offsets
from fibad_solver.runtime.budget import iter_within_limits, public_function
from fibad_solver.runtime.errors import InputError, build_options, validate_optional_integer


class Frame(Protocol):
    """A frame of pandas, polars or pyarrow, or a DuckDB relation."""

    columns: Any


class Matrix(Protocol):
    """A NumPy array or a SciPy sparse matrix."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class ArrowStream(Protocol):
    """An object that exports a stream of Arrow record batches."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


SetsLike = SetFamily | Iterable[Iterable[Label]] | Frame | Matrix | ArrowStream
"""What `as_family` accepts."""
DataLike = Transactions | SetsLike
"""What `as_transactions` accepts."""


@public_function
def as_family(sets: SetsLike, *, rows: int | None = None) -> SetFamily:
    """Convert sets to a ``SetFamily``, keeping their order. None, NaN and blank text are padding, not items.

    Parameters
    ----------
    sets : SetFamily, iterable of iterables of hashable, frame or incidence matrix
        The sets. A frame with an ``itemsets`` column, as from mlxtend, and pairs of an itemset and its support, as
        from pyfim, keep their supports.
    rows : int, optional
        The number of transactions, with which fractional supports are converted to counts.

    Returns
    -------
    SetFamily
        The sets.

    Raises
    ------
    InputError
        If ``sets`` is not one family of sets, or an item is not hashable.

    Examples
    --------
    >>> as_family([["b", "a"], [3, None]]).to_lists(), as_family([((2, 1), 7)]).supports.tolist()
    ([['a', 'b'], [3]], [7])
    """
    return sets if isinstance(sets, SetFamily) else _convert_sets(sets, validate_optional_integer(rows, "rows", 0))


@public_function
def as_transactions(
    data: DataLike,
    *,
    layout: Layout | None = None,
    transaction_col: Names = (),
    item_col: Label | None = None,
    count_col: Label | None = None,
    drop_col: Names = (),
    drop_item: Names = (),
    drop_returns: bool = False,
    where: str | None = None,
    bins: Bins | None = None,
    bin_style: BinStyle = "ranges",
    labels: Iterable[Label] | None = None,
) -> Transactions:
    """Convert baskets, a frame or a matrix to ``Transactions``. Sparse data is never made dense.

    Parameters
    ----------
    data : iterable of baskets, frame or matrix
        A frame may be from pandas or polars (eager or lazy), an Arrow table or stream, or a DuckDB relation.
    layout, transaction_col, item_col, count_col, drop_col, drop_item, drop_returns, where, bins, bin_style
        As in ``read_transactions``.
    labels : iterable of hashable, optional
        The item of each column of a one-hot matrix. The default is the 0-based column index.

    Returns
    -------
    Transactions
        The rows. ``layout`` describes how they were read and what was omitted.

    Raises
    ------
    AmbiguousFormatError
        If ``data`` can be read in several ways. The message lists the keywords that select one.
    InputError
        If ``data`` or an option is invalid, or ``data`` is a mining result.

    Examples
    --------
    >>> as_transactions([(1, "tea"), (2, "tea"), (1, "milk")], layout="long").to_lists()
    [['milk', 'tea'], ['tea']]
    """
    options = build_options(ReadOptions, locals())
    if isinstance(data, Transactions) and options == ReadOptions(layout=layout and "baskets") and labels is None:
        return data
    return finalize_transactions(*_convert_data(data, options, labels), "The data", options)


def finalize_transactions(
    rows: SetFamily, description: str, bin_edges: BinEdges, name: str, options: ReadOptions
) -> Transactions:
    """Apply `bin_style` and `drop_item` to `rows`, and reject a mining result or a family with zero rows."""
    if rows.supports is not None or not rows.complete:
        raise make_result_error(name)
    if not len(rows):
        raise InputError(f"{name} has no transactions.")
    if options.bin_style == "thresholds":
        rows = convert_to_thresholds(rows, bin_edges)
    if dropped := options.drop_item and set(match_known_labels(options.drop_item, rows.labels)):
        rows.find_ids(dropped, "dropped")  # raises for an unknown item
        rows = rows.reindex_labels(tuple(label for label in rows.labels if label not in dropped))
        description += f", without the item{'s' * (len(dropped) > 1)} {format_set(dropped)[1:-1]}"
    return Transactions.from_family(rows, description + describe_case_variants(rows.labels), bin_edges)


def _convert_sets(sets: Any, row_count: int | None) -> SetFamily:
    if isinstance(sets, Borders) or hasattr(sets, "antecedents"):
        sides = "`.positive` or `.negative`" if isinstance(sets, Borders) else "`.antecedents` or `.consequents`"
        raise InputError(f"This result is not one family of sets. Pass its {sides}.")
    if _is_frame(sets):
        return _convert_frame_of_sets(sets, row_count)
    if _is_sparse(sets) or (_is_dense_matrix(sets) and _is_binary(sets)):
        return _convert_matrix(sets)
    if isinstance(sets, str | bytes | os.PathLike) or not isinstance(sets, Iterable):
        raise InputError(f"Expected a collection of sets, got {sets!r:.60}. To read a file, call a read_ function.")
    if convert_series := getattr(sets, "to_pylist", None) or getattr(sets, "to_list", None):
        sets = [() if is_missing(cell) else cell for cell in convert_series()]
    first = list(itertools.islice(remaining := iter(sets), 1))
    members: Iterable[Any] = sets if type(sets) is list else itertools.chain(first, remaining)
    if isinstance(sets, Mapping) or any(isinstance(member, Mapping) for member in first):
        raise InputError("A dict may mean its keys or its values. Pass one of them, or make a pandas frame.")
    if any(hasattr(member, "antecedent") for member in [sets, *first]):
        raise InputError(
            "The input is a result (rules) as Rule tuples, not transactions or sets. match_rows and recommend take "
            "Rules: call `fs.rules(data, ...)` instead of iter_rules, and select one rule as the slice rules[:1]."
        )
    if (
        first
        and _split_support(first[0])
        and all(pairs := list(map(_split_support, members := list(iter_within_limits(members, "the input sets")))))
    ):
        return _attach_supports(
            as_family([pair[0] for pair in pairs]), np.array([pair[1] for pair in pairs]), row_count
        )
    family = SetFamily.from_sets(members)
    if (label_types := set(map(type, family.labels))) == {bool}:
        raise InputError("The sets contain only True and False. Pass one-hot rows as a NumPy array or a frame.")
    if label_types <= {int} or not any(map(is_missing, family.labels)):
        return family
    # A NaN also breaks the order of the other labels, so they are sorted again.
    return family.reindex_labels(sort_labels(itertools.filterfalse(is_missing, family.labels)))


def _convert_data(data: Any, options: ReadOptions, labels: Iterable[Label] | None) -> tuple[SetFamily, str, BinEdges]:
    """Return the rows of `data`, a description of how they were read, and the bin edges."""
    if isinstance(data, Borders) or hasattr(data, "antecedents"):
        raise make_result_error("The data", f"a result ({'borders' if isinstance(data, Borders) else 'rules'})")
    if (isinstance(data, SetFamily) and options.requires_table) or (_is_sparse(data) and options.has_column_options):
        raise InputError("This data already has its layout, and has no columns to select.")
    if _is_sparse(data) or (_is_dense_matrix(data) and _is_onehot(data, options)):
        return _convert_matrix(data, None if labels is None else normalize_names(labels)), "a one-hot matrix", {}
    if labels is not None:
        raise InputError(f"labels requires a sparse matrix or a one-hot array, got a {type(data).__name__}.")
    if isinstance(data, Transactions):
        return data, data.layout, data.bin_edges
    if _is_frame(data) or options.requires_table or (_is_dense_matrix(data) and options.layout is None):
        return _convert_table(data, options)
    # With a row count, pairs of an itemset and a fraction keep their support, and are thus recognized as a result.
    rows = as_family(data, rows=1)
    if (
        options.layout is None
        and len(rows.labels) == 2
        and isinstance(data, list)
        and len(set(map(length_hint, data))) == 1
    ):
        check_matrix_ambiguity(rows.labels, length_hint(data[0]) * len(data), len(data), "The data")
    return rows, "baskets", {}


def _convert_table(data: Any, options: ReadOptions) -> tuple[SetFamily, str, BinEdges]:
    """Read a frame, or rows of cells."""
    source: Any = open_frame(data, options) if _is_frame(data) else open_rows(data)
    if (
        _is_frame(data)
        and options.layout in (None, "onehot")
        and not options.has_column_options
        and (matrix := get_numeric_matrix(source.frame)) is not None
        and _is_onehot(matrix, options)
        and matrix.min() >= 0
    ):
        return _convert_matrix(matrix, [column.name for column in source.columns]), "a one-hot table", {}
    try:
        return summarize_items(read_items(source, options), options)
    except AmbiguousFormatError as error:
        raise AmbiguousFormatError(f"Call as_transactions to choose a reading. {error}") from None


def _convert_frame_of_sets(frame: Any, row_count: int | None) -> SetFamily:
    """Read a frame from mlxtend or `to_frame`, or one whose rows or groups of rows are evidently sets."""
    attributes, source = getattr(frame, "attrs", {}), open_frame(frame, ReadOptions())
    if "itemsets" in (names := [column.name for column in source.columns]):
        columns = frame if is_instance(frame, "pandas", "DataFrame") else collect_arrow(source.frame)
        family = replace(
            as_family(columns["itemsets"]), complete=bool(attributes.get("complete", True)), kind=attributes.get("kind")
        )
        return (
            _attach_supports(family, np.array(columns["support"]), attributes.get("rows") or row_count)
            if "support" in names
            else family
        )
    family, description, _ = (
        _convert_table(source.frame, ReadOptions()) if length_hint(frame, 1) else (SetFamily.from_sets([]), "", {})
    )
    if description.startswith(LAYOUT_NAMES["table"]):
        raise AmbiguousFormatError(
            "The frame may have a set in each row, or categories. Pass `to_numpy()`, or call as_transactions."
        )
    return family


def _split_support(entry: Any) -> Any:
    """Return the itemset and the support of an entry that is an itemset beside numbers, and otherwise None."""
    if not isinstance(entry, tuple | list | np.ndarray) or len(entry) < 2:
        return None
    itemset, *measures = entry[::-1] if len(entry) == 2 and isinstance(entry[1], frozenset) else entry
    are_numbers = all(isinstance(measure, numbers.Real) for measure in measures)
    return (itemset, measures[0]) if are_numbers and isinstance(itemset, tuple | list | set | frozenset) else None


def _attach_supports(family: SetFamily, supports: np.ndarray, row_count: int | None) -> SetFamily:
    """Return `family` with `supports` as counts. Integers are counts already.

    Floats are fractions, percentages or counts, depending on their values. Without `row_count` they are discarded.
    """
    if not (np.isfinite(supports) & (supports >= 0)).all():
        raise InputError("A support is missing, infinite or negative.")
    if supports.dtype.kind in "iu":
        return replace(family, supports=supports, rows=row_count)
    if not row_count:
        return family
    counts = supports if (supports > 100).any() else supports * row_count / (100 if (supports > 1).any() else 1)
    # Integral floats up to `row_count` may be counts. With 100 rows, counts and percentages are equal.
    if 1 < supports.max(initial=0) <= row_count != 100 and not (supports % 1).any():
        if supports.max() <= 100 and not (counts % 1).any():
            raise AmbiguousFormatError("The supports may be counts or percentages. Pass integers or fractions.")
        counts = supports
    return replace(family, supports=np.rint(counts), rows=row_count)


def _convert_matrix(matrix: Any, labels: Sequence[Label] | None = None) -> SetFamily:
    """Return, for each row, the set of the labels of its positive cells."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(f"A one-hot matrix must be 2-dimensional and numeric, got {matrix.shape} of {matrix.dtype}.")
    if labels is not None and not len(labels) == len(set(labels)) == matrix.shape[1]:
        raise InputError(
            f"The matrix needs {matrix.shape[1]:,} distinct labels, got {len(set(labels)):,} among {len(labels):,}."
        )
    cells = (matrix := matrix.tocsr()).data if _is_sparse(matrix) else np.asarray(matrix)
    if cells.dtype != bool and (cells < 0).any():
        raise InputError("A one-hot matrix cannot contain negative numbers.")
    is_present = cells if cells.dtype == bool else cells > 0
    if _is_sparse(matrix):
        offsets, items = compute_offsets(is_present)[matrix.indptr], matrix.indices[is_present]
    else:
        flat_indices, row_starts = np.flatnonzero(is_present), np.arange(len(cells) + 1) * cells.shape[1]
        items = flat_indices - np.repeat(row_starts[:-1], np.diff(offsets := np.searchsorted(flat_indices, row_starts)))
    return SetFamily.from_codes(offsets, items, labels or range(matrix.shape[1])).drop_unused_labels()


def _is_onehot(matrix: np.ndarray, options: ReadOptions) -> bool:
    return not options.has_column_options and (
        options.layout == "onehot" or (options.layout is None and _is_binary(matrix))
    )


def _is_frame(data: Any) -> bool:
    """Return whether `data` is a frame or a stream of batches. A series also exports a stream, but has a length."""
    return hasattr(type(data), "columns") or (hasattr(data, "__arrow_c_stream__") and not hasattr(data, "__len__"))


def _is_sparse(data: Any) -> bool:
    return is_instance(data, "scipy.sparse", "sparray") or is_instance(data, "scipy.sparse", "spmatrix")


def _is_dense_matrix(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.ndim == 2


def _is_binary(cells: np.ndarray) -> bool:
    return cells.dtype == bool or (cells.dtype.kind in "iuf" and bool(((cells == 0) | (cells == 1)).all()))
