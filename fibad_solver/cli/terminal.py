"""Terminal output. Data goes to standard output, and notes and progress go to standard error.

Markup is disabled and control characters are escaped, so a user's label or path is displayed literally.
"""

import contextlib
import logging
import sys
import threading
from collections.abc import Iterator, Sequence

import fibad_solver as fs
from fibad_solver.runtime.errors import escape_unprintable

REFUTED, BAD_INPUT, INCOMPLETE, INTERNAL_ERROR, SIGNALLED = 1, 2, 3, 4, 128
"""The exit codes. REFUTED also means that backends disagree. After a signal, the code is SIGNALLED plus its number."""

_PROGRESS_DELAY_SECONDS = 1.0


def print_output(line: str) -> None:
    print(escape_unprintable(line))


def print_note(line: str) -> None:
    sys.stderr.write(f"{escape_unprintable(line)}\n")  # unlike `print`, a signal cannot interrupt it before the newline


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print aligned columns. Numbers are right-aligned, and None is printed as a dash."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for column, name in enumerate(header):
        is_number = all(isinstance(row[column], int | float | None) for row in rows)
        table.add_column(escape_unprintable(name), justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_format_cell, row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1000).print(table)


def describe_data(data: "fs.Transactions", min_count: int | None = None) -> str:
    """Describe how the data was read, and the support threshold as a count."""
    line = f"{len(data):,} rows over {len(data.labels):,} items, read as {data.layout}."
    if min_count is None:
        return line
    return f"{line} Frequent means in at least {min_count:,} rows ({100 * min_count / len(data):.4g}%)."


def hint_if_nothing_is_frequent(data: "fs.Transactions", min_count: int) -> None:
    """Print the support of the most frequent item if it is below `min_count`."""
    if data.labels and (max_count := int(data.item_counts.max())) < min_count:
        label = data.labels[data.item_counts.argmax()]
        print_note(
            f"No item is frequent. The top item, {label}, is in {max_count:,} rows "
            f"({100 * max_count / len(data):.4g}%). "
            "`fibad sweep` shows the borders' sizes over a range of supports."
        )


@contextlib.contextmanager
def show_progress(quiet: bool = False) -> Iterator[None]:
    """Display the stage, the count and the elapsed time, if standard error is a terminal."""
    if quiet or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    display: Progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = display.add_task("working")
    timer = threading.Timer(_PROGRESS_DELAY_SECONDS, display.start)
    timer.start()
    try:
        with fs.watching(lambda stage, count: display.update(task, description=f"{stage}: {count:,}")):
            yield
    finally:
        timer.cancel()
        timer.join()
        if display.live.is_started:
            display.stop()


class NoteHandler(logging.Handler):
    """Prints the library's log records as notes."""

    def emit(self, record: logging.LogRecord) -> None:
        print_note(record.getMessage())


def _format_cell(value: object) -> str:
    if isinstance(value, int | float):
        return format(value, "," if isinstance(value, int) else ",.3f")
    return "-" if value is None else escape_unprintable(value)
