"""Transactions that stay in their files. A pass maps a function over their partitions, and adds up the results."""

import re
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np

from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.labels import sort_labels
from fibad_solver.core.set_algebra import count_supersets
from fibad_solver.core.transactions import Transactions, sum_row_hashes
from fibad_solver.io import files, objects, partitions
from fibad_solver.io.read_options import AmbiguousFormatError, Bins, BinStyle, Layout, Names, ReadOptions
from fibad_solver.io.read_transactions import list_files
from fibad_solver.kernels.primitives import kernel
from fibad_solver.runtime.budget import Budget, ExecutorLike, parse_size, public_function
from fibad_solver.runtime.errors import InputError, bind_variable, build_options, format_count, uses_flag_names
from fibad_solver.runtime.workers import run_time_sliced

_MAX_PARTITION_SIZE = 32 * 10**6
_FRAME_PARTITION_SIZE = 10**8
"""The assumed size as plain text of a partition of a Dask DataFrame."""
_MEMORY_PER_BYTE = 8
"""About the peak memory of reading, per byte of plain text."""
_MIN_TABULATED_PAIRS = 5000
"""Fewer pairs are counted faster by their tidsets than in a table of all pairs."""


@public_function
def scan_transactions(
    source: files.PathLike | objects.Frame,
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
    header: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    partition_size: int | str | None = None,
    sample_size: int | str | None = None,
    spill_directory: files.PathLike | None = None,
    threads: int = 1,
    executor: ExecutorLike | None = None,
    memory_limit: int | str | None = None,
) -> "PartitionedTransactions":
    """Open transactions that need not fit in memory. Only their first rows are read until a job needs them.

    Parameters
    ----------
    source : str, path-like or dask.dataframe.DataFrame
        A file, a directory, a glob, or a Dask DataFrame, which keeps its own partitions.
    layout, transaction_col, item_col, count_col, drop_col, drop_item, drop_returns, where
        As for ``read_transactions``. The layout is inferred from the first rows.
    bins : mapping, optional
        The edges of each column to discretize, such as ``{"age": [18, 65]}``.
    bin_style, header, sheet, encoding
        As for ``read_transactions``.
    partition_size : int or str, optional
        The size of a partition as plain text, in bytes or as text such as ``"32MB"``. That is the default, unless
        ``memory_limit`` requires less.
    sample_size : int or str, optional
        The size of the sample as plain text, by default a quarter of ``partition_size``. It affects only the speed.
    spill_directory : str or path-like, optional
        Where a long table is regrouped by basket. All workers must share it. The default is the temporary directory.
    threads : int, default 1
        Minimum number of threads of every pass.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the passes of the jobs that have no ``executor`` of their own.
    memory_limit : int or str, optional
        The memory for reading one partition, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    PartitionedTransactions
        Data for ``borders``, ``positive_border``, ``frequent_itemsets``, ``rules``, ``sensitive_itemsets``,
        ``certify`` and ``verify``.

    Raises
    ------
    InputError
        If the input is invalid or ambiguous, cannot be read twice, or an option needs all rows at once.

    Examples
    --------
    >>> data = scan_transactions("sales/*.parquet", transaction_col="order", item_col="sku")  # doctest: +SKIP
    >>> borders(data, min_support=0.002)  # doctest: +SKIP
    """
    options, budget = build_options(ReadOptions, locals()), build_options(Budget, locals())
    if bins is not None and not (isinstance(bins, Mapping) and all(map(np.iterable, bins.values()))):
        raise InputError(f"Quantiles need all rows at once. To scan, give the edges of each column, not bins={bins}.")
    if spill_directory is not None and not Path(spill_directory).is_dir():
        raise InputError(f"spill_directory must be an existing directory, got {spill_directory}.")
    default_size = min(_MAX_PARTITION_SIZE, budget.memory_limit // _MEMORY_PER_BYTE + 1)
    size = parse_size(partition_size or default_size, "partition_size")
    paths = {} if hasattr(source, "npartitions") else list_files(source)  # type: ignore[arg-type]
    versions = {path: files.get_file_version(path) for path in paths}
    if None in versions.values():
        raise InputError(f"Cannot scan {source}: it is not a regular file, a directory or a glob.")
    reader, openers = partitions.split_source(source, paths, options, size)
    total_size = sum(partitions.measure_file(path)[0] for path in paths) or len(openers) * _FRAME_PARTITION_SIZE
    sample_fraction = min(1, parse_size(sample_size or size // 4 + 1, "sample_size") / total_size)
    return PartitionedTransactions(reader, openers, versions, sample_fraction, spill_directory, budget)


@public_function
def fits_in_memory(path: files.PathLike, *, memory_limit: int | str | None = None) -> bool:
    """Estimate whether ``read_transactions`` can read an input, or it needs ``scan_transactions``.

    Parameters
    ----------
    path : str or path-like
        A file, a directory or a glob. A pipe cannot be scanned, so it counts as empty.
    memory_limit : int or str, optional
        In bytes or as text such as ``"4GB"``. The default is as for ``Budget``.

    Returns
    -------
    bool
        The estimate, from the sizes of the files.

    Examples
    --------
    >>> fits_in_memory("sales/*.parquet", memory_limit="4GB")  # doctest: +SKIP
    False
    """
    size = sum(partitions.measure_file(file)[0] for file in list_files(path) if files.get_file_version(file))
    return size <= files.MAX_FILE_BYTES and Budget().memory.allows(_MEMORY_PER_BYTE * size)


@dataclass(eq=False, repr=False)
class PartitionedTransactions:
    """Transactions that are read one partition at a time. ``scan_transactions`` returns them.

    The first use makes a sampling pass, which also counts the rows and the items. ``len``, ``labels``,
    ``item_counts``, ``layout``, ``bin_edges`` and ``counted`` are as for ``Transactions``, and ``sample`` is a
    ``SetFamily`` of uniformly sampled rows.

    Attributes
    ----------
    scan_count : int
        The number of passes over the data so far, other than the sampling pass.
    """

    _reader: partitions.PartitionReader
    _openers: dict[str, partitions.Opener]
    _versions: dict[files.PathLike, Any]
    _sample_fraction: float
    _spill_directory: files.PathLike | None
    _workers: Budget
    _summary: dict[str, Any] = field(default_factory=dict)
    scan_count: int = 0
    counted = cast(Any, Transactions.counted)

    def __getattr__(self, name: str) -> Any:
        """Look up a result of the sampling pass, or an attribute of ``catalog``, which is one row with every item."""
        if name in ("catalog", "sample", "item_counts", "row_count", "multiset_digest"):
            return self.prepare(Budget())._summary[name]
        is_delegated = name in ("labels", "id_by_label", "find_ids", "extend_universe", "layout", "bin_edges")
        return getattr(self.catalog, name) if is_delegated else object.__getattribute__(self, name)

    def __len__(self) -> int:
        return self.row_count

    def __iter__(self) -> NoReturn:
        raise InputError(
            "This job needs all rows in memory, so it cannot scan. Give it the result of read_transactions."
        )

    def __repr__(self) -> str:
        return f"<PartitionedTransactions: {len(self._openers):,} partitions, scanned {self.scan_count} times>"

    def matches_digest(self, digest: str | None) -> bool:
        """Return whether a result with this ``digest`` may be from these rows.

        The longer, order-dependent digest of older results cannot be computed by a scan, so it is always accepted.
        """
        return digest in (None, self.multiset_digest) or len(str(digest)) > len(self.multiset_digest)

    def prepare(self, budget: Budget) -> "PartitionedTransactions":
        """Make the sampling pass within ``budget``, unless it has been made."""
        if self._summary:
            return self
        reader, openers = self._reader, self._openers
        if reader.options.where is not None:  # a column gets the first type that applies in every partition
            type_lists = [types for _, types in self._map(reader.list_sql_types, openers, budget)]
            reader = self._reader = replace(reader, sql_types=_select_common_types(type_lists))
        summary = self._take_sample(reader, openers, budget)
        raw = summary["sample"]
        labels = tuple(reader.parse_raw_labels(raw.labels, summary["spmf_header"]))
        all_items = replace(SetFamily.from_sets([labels] if summary["row_count"] else []), supports=raw.supports)
        layout = f"{reader.describe_reading(summary['omissions'])}, in {format_count(len(openers), 'partition')}"
        catalog = objects.finalize_transactions(all_items, layout, reader.bin_edges, "The data", reader.options)
        if not catalog.labels == labels == raw.labels:
            pairs = zip(raw.labels, labels, strict=True)
            reader = replace(reader, label_by_raw={key: label for key, label in pairs if label in catalog.id_by_label})
        if reader.plan.key_columns:  # a basket may span partitions
            directory = tempfile.TemporaryDirectory(prefix="fibad-", dir=self._spill_directory)
            weakref.finalize(self, directory.cleanup)
            spill = partial(reader.spill_cells, catalog.labels, directory.name)
            paths = [path for _, path in self._map(spill, openers, budget)]
            reader, openers = (
                partitions.PartitionReader(reader.options),
                {
                    f"{index} of the regrouped baskets": partial(reader.read_bucket, paths, index, catalog.labels)
                    for index in range(len(paths))
                },
            )
        # If the labels or the partitions changed above, the first sample does not describe them.
        summary = summary if reader is self._reader else self._take_sample(reader, openers, budget)
        self._reader, self._openers, self._summary = reader, openers, summary | {"catalog": catalog}
        self.scan_count -= 1
        return self

    def scan(self, function: Callable[[SetFamily], Any], budget: Budget) -> Iterator[Any]:
        """Yield the result of ``function`` on the rows of each partition, which have their own, unsorted labels."""
        hash_sums = self.prepare(budget)._summary["hash_sums"]
        for name, (hash_sum, result) in self._map(
            partial(_apply_to_partition, self._reader, function), self._openers, budget
        ):
            if hash_sum != hash_sums[name]:
                raise InputError(f"The partition {name} has changed since it was first read.")
            yield result

    def count_supports(self, family: SetFamily, budget: Budget) -> np.ndarray:
        """Return the number of rows that contain each set, in one scan."""
        family = self.prepare(budget).catalog.align_labels(family).drop_unused_labels()
        # A negative border has nearly all pairs of its items. Each worker counts all pairs in one triangular table,
        # so only the other sets are sent to it.
        table_size = len(family.labels) * (len(family.labels) - 1) // 2
        is_pair = (family.sizes == 2) & (
            np.count_nonzero(family.sizes == 2) > max(_MIN_TABULATED_PAIRS, table_size // 16)
        )
        first, second = family.take(is_pair).items.reshape(-1, 2).T.astype(np.int64)
        indices = np.cumsum(~is_pair) - 1
        indices[is_pair] = np.count_nonzero(~is_pair) + second * (second - 1) // 2 + first
        counts = self.scan(partial(_count_supports, family.take(~is_pair), table_size * is_pair.any()), budget)
        return sum(counts, np.zeros(1, np.int64))[indices]

    def _take_sample(
        self, reader: partitions.PartitionReader, openers: dict[str, partitions.Opener], budget: Budget
    ) -> dict[str, Any]:
        item_counts, omissions, results = Counter[Label](), Counter[tuple[str, str]](), {}
        take_sample = partial(_sample_partition, reader, self._sample_fraction)
        for name, (counts, local_omissions, result) in self._map(take_sample, openers, budget):
            item_counts.update(counts)
            omissions.update(local_omissions)
            results[name] = result
        samples, row_counts, hash_sums, spmf_headers = zip(*map(results.__getitem__, openers), strict=True)
        labels = sort_labels(item_counts)
        return {
            "sample": SetFamily.concatenate([sample.reindex_labels(labels) for sample in samples], labels),
            "item_counts": np.array([item_counts[label] for label in labels], np.int64),
            "row_count": sum(row_counts),
            "hash_sums": dict(zip(openers, hash_sums, strict=True)),
            "multiset_digest": f"{sum(hash_sums) % 2**64:016x}",
            "spmf_header": "".join(spmf_headers),
            "omissions": omissions,
        }

    def _map(
        self, function: Callable[[Any], Any], openers: dict[str, partitions.Opener], budget: Budget
    ) -> Iterator[tuple[str, Any]]:
        """Yield the name of each partition with the result of `function` on it, in order of completion."""
        if changed := [path for path, version in self._versions.items() if files.get_file_version(path) != version]:
            raise InputError(f"{changed[0]} has changed since it was opened. Call scan_transactions again.")
        thread_count = max(budget.threads, self._workers.threads)
        # Without an executor, `run_time_sliced` would read the first partition before it starts any thread.
        with ThreadPoolExecutor(thread_count) as threads:
            workers = Budget(threads=thread_count, executor=budget.executor or self._workers.executor or threads)
            workers.deadline = budget.deadline
            run_task = partial(_run_first_task, function, uses_flag_names.get())
            results = run_time_sliced(run_task, list(openers.items()), workers, "threads")
            for count, result in enumerate(results, 1):
                budget.report_progress("partitions", count)
                yield result
        self.scan_count += 1


def as_scannable(data: objects.DataLike, budget: Budget) -> Any:
    """Return `Transactions` or `PartitionedTransactions`, for a job that supports both."""
    return data.prepare(budget) if isinstance(data, PartitionedTransactions) else objects.as_transactions(data)


def _select_common_types(type_lists: list[dict[int, list[str | None]]]) -> dict[int, str]:
    """Return for each column the first type that the results of `list_sql_types` have in the same position."""
    return {
        index: next(
            names[0]
            for names in zip(*(types[index] for types in type_lists if index in types), strict=True)
            if names[0] and len(set(names)) == 1
        )
        for index in set().union(*type_lists)
    }


def _run_first_task(
    function: Callable[[Any], Any], has_flag_names: bool, tasks: list[Any], budget: Budget
) -> tuple[Any, list[Any]]:
    """Return the name of the first partition in `tasks` with the result of `function` on it, and the other tasks."""
    name, open_partition = tasks[0]
    try:
        with budget.activate(), bind_variable(uses_flag_names, has_flag_names):
            return (name, function(open_partition())), tasks[1:]
    except (InputError, OSError) as error:
        error_type = AmbiguousFormatError if isinstance(error, AmbiguousFormatError) else InputError
        raise error_type(f"In the partition {name}: {error}") from None


def _sample_partition(
    reader: partitions.PartitionReader, fraction: float, document: Any
) -> tuple[dict[Label, int], Any, Any]:
    """Return a partition's item counts, its omissions, and its sample, row count, sum of row hashes and SPMF header."""
    rows, cells = reader.read(document)
    rng = np.random.default_rng(hash_sum := sum_row_hashes(rows))
    sample = rows.take(rng.choice(len(rows), int(np.ceil(fraction * len(rows))), replace=False)).drop_unused_labels()
    spmf_header = "".join(re.findall(r"(?m)^[ \t]*@ITEM=.*\n", getattr(document, "text", "")))
    counts = dict(zip(rows.labels, rows.item_counts.tolist(), strict=True))
    return counts, cells.count_omissions() if cells else {}, (sample, len(rows), hash_sum, spmf_header)


def _apply_to_partition(reader: partitions.PartitionReader, function: Callable[[SetFamily], Any], document: Any) -> Any:
    """Return the sum of a partition's row hashes, and the result of `function` on its rows."""
    rows = reader.read(document)[0]
    return sum_row_hashes(rows), function(rows)


def _count_supports(family: SetFamily, table_size: int, rows: SetFamily) -> np.ndarray:
    """Return the supports of `family`, followed by the table of all pairs of its labels unless `table_size` is 0."""
    rows, table = rows.reindex_labels(family.labels), np.zeros(table_size, np.int32)
    if table_size:
        _count_pairs(rows.offsets, rows.items, table)
    return np.concatenate([count_supersets(family, rows, Budget()), table], dtype=np.int32)


@kernel
def _count_pairs(offsets: np.ndarray, items: np.ndarray, table: np.ndarray) -> None:
    """Count the pair of the items i < j at the index j * (j - 1) / 2 + i."""
    for row in range(len(offsets) - 1):
        for second in range(offsets[row] + 1, offsets[row + 1]):
            start = np.int64(items[second]) * (items[second] - 1) // 2
            for first in range(offsets[row], second):
                table[np.uint64(start + items[np.uint64(first)])] += 1
