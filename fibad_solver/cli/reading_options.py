"""The flags and functions with which commands read files of sets and of transactions."""

import dataclasses
from collections.abc import Hashable, Iterable
from typing import Annotated, Any, Literal

import fibad_solver as fs
from fibad_solver.cli import terminal
from fibad_solver.cli.options import ScanLimits, declare_option
from fibad_solver.io.files import get_display_name
from fibad_solver.runtime.errors import format_count

READING_PANEL = "Reading the input"


@dataclasses.dataclass
class SetReading:
    """The options for a file of edges."""

    header: Annotated[
        bool | None,
        declare_option(READING_PANEL, "Whether the first row is a title or names the columns.", "--header/--no-header"),
    ] = None
    encoding: Annotated[
        str | None, declare_option(READING_PANEL, "The text encoding, if it is not UTF-8.", metavar="NAME")
    ] = None
    input_format: Annotated[
        Literal["text", "csv", "json", "pace", "hmetis", "dimacs", "cnf", "orlib", "orlib-rail", "hif"] | None,
        declare_option(READING_PANEL, "The format of a file of edges, if it cannot be detected."),
    ] = None

    def read_edges(self, path: str) -> "fs.SetFile":
        """Read a hypergraph, and report its format on standard error. An empty file is an error."""
        edges = fs.read_sets(path, input_format=self.input_format, header=self.header, encoding=self.encoding)
        if not len(edges):
            raise fs.InputError(f"{get_display_name(path)} has no edges.")
        return _report_layout(edges, path, "edge")


@dataclasses.dataclass
class Reading(SetReading):
    """The options for a file of transactions."""

    layout: Annotated[
        Literal["baskets", "long", "onehot", "table"] | None,
        declare_option(READING_PANEL, "The layout of a table, if it is ambiguous."),
    ] = None
    transaction_col: Annotated[
        list[str] | None,
        declare_option(READING_PANEL, "In a long table, a column that names the basket. Repeatable.", metavar="NAME"),
    ] = None
    item_col: Annotated[
        str | None, declare_option(READING_PANEL, "In a long table, the column of items.", metavar="NAME")
    ] = None
    count_col: Annotated[
        str | None,
        declare_option(
            READING_PANEL, "A column with the number of transactions that a row stands for.", metavar="NAME"
        ),
    ] = None
    where: Annotated[
        str | None,
        declare_option(READING_PANEL, "Read only the rows that satisfy this SQL condition.", metavar="CONDITION"),
    ] = None
    drop_col: Annotated[
        list[str] | None, declare_option(READING_PANEL, "A column to ignore. Repeatable.", metavar="NAME")
    ] = None
    drop_item: Annotated[
        list[str] | None,
        declare_option(READING_PANEL, "An item to remove, such as NONE. Repeatable.", metavar="ITEM"),
    ] = None
    drop_returns: Annotated[
        bool, declare_option(READING_PANEL, "Drop the rows whose quantity is 0 or less.", "--drop-returns")
    ] = False
    bins: Annotated[
        list[str] | None,
        declare_option(
            READING_PANEL,
            "Cut a numeric column into N quantile bins, as in age=4. Repeatable. Omit NAME= for all other columns.",
            metavar="NAME=N",
        ),
    ] = None
    bin_edges: Annotated[
        list[str] | None,
        declare_option(
            READING_PANEL, "Cut a column of numbers at these edges, as in age=18,65. Repeatable.", metavar="NAME=A,B"
        ),
    ] = None
    bin_style: Annotated[
        Literal["ranges", "thresholds"] | None,
        declare_option(READING_PANEL, "An item per bin (the default), or x<c or x>=c for each edge c."),
    ] = None
    sheet: Annotated[str | None, declare_option(READING_PANEL, "The sheet of an Excel workbook.", metavar="NAME")] = (
        None
    )

    def to_keywords(self) -> dict[str, Any]:
        """Return the options that were set, as keywords of `read_transactions`."""
        user_options = dataclasses.asdict(self) | {
            "bins": self._parse_bins(),
            "bin_edges": None,
            "drop_returns": self.drop_returns or None,
        }
        return {name: value for name, value in user_options.items() if value is not None}

    def read(self, path: str) -> "fs.Transactions":
        if self.input_format is not None:
            raise fs.InputError("--input-format applies to a file of edges, not to transactions.")
        return fs.read_transactions(path, **self.to_keywords())

    def read_and_describe(self, path: str, limits: ScanLimits | None = None) -> "fs.Transactions":
        """Read transactions and print how they were read, for a command that has no threshold to report."""
        terminal.print_note(terminal.describe_data(rows := limits.read(self, path) if limits else self.read(path)))
        return rows

    def _parse_bins(self) -> Any:
        counts, edges = ([entry.rpartition("=") for entry in entries or ()] for entries in (self.bins, self.bin_edges))
        try:
            bins: dict[str, Any] = {name or "*": int(count) for name, _, count in counts}
            bins |= {name: list(map(float, edge_list.split(","))) for name, _, edge_list in edges}
        except ValueError:
            raise fs.InputError("Give bins as in --bins age=4, or their edges as in --bin-edges age=18,65.") from None
        if len(bins) < len(counts + edges) or "" in bins:
            raise fs.InputError("Name each column once in --bins or --bin-edges. --bins N alone is for all the others.")
        return bins or None


def read_result(
    path: str, side: Literal["positive", "negative"] | None = None, labels: Iterable[Hashable] = ()
) -> "fs.SetFile":
    """Read a border, itemsets or transversals, and report the format on standard error."""
    try:
        return _report_layout(fs.read_sets(path, side=side, labels=labels), path, "set")
    except fs.AmbiguousFormatError as error:
        raise type(error)(f"{error} The reading flags apply only to the data, so edit this file instead.") from None


def _report_layout(sets: "fs.SetFile", path: str, noun: str) -> "fs.SetFile":
    size = f"{format_count(len(sets), noun)} over {len(sets.labels):,} items"
    terminal.print_note(f"{get_display_name(path)}: {size}, read as {sets.layout}.")
    return sets
