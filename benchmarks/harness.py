"""The measurement harness. Each run has its own process, a warm-up and a time limit."""

import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import loky

from fibad_solver.comparison.isolation import get_peak_rss

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("FIBAD_DATA", ROOT.parent / "shared" / "data"))
RESULTS = ROOT / "benchmarks" / "results"
"""Tables, figures and generated inputs. Not under version control."""

_REPEAT_SECONDS = 1.2
_MAX_RUNS = 5
_prepared_arguments: list[Any] = []


@dataclass(frozen=True)
class Run:
    seconds: float
    """The minimum over the repeats, or the time limit if the run exceeded it."""
    finished: bool = True
    value: Any = None
    peak_mb: float | None = None

    def __str__(self) -> str:
        return _format_number(self.seconds) if self.finished else f">{self.seconds:g}"


class LowerBound(float):
    """A speed-up over a peer that timed out."""


@dataclass
class Table:
    """One table of results. Rows are printed as they are added."""

    title: str
    header: Sequence[str]
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    raw_rows: list[Sequence[object]] = field(default_factory=list)
    """The unformatted cells of `rows`."""

    def add(self, *cells: object) -> None:
        self.raw_rows.append(cells)
        self.rows.append([_format_cell(cell) for cell in cells])
        print(f"{self.title}: {' | '.join(self.rows[-1])}", file=sys.stderr, flush=True)

    def to_json(self) -> dict[str, Any]:
        """Return the unrounded results. A run is stored with its seconds, its completion and its peak memory."""
        rows = [[_serialize_cell(cell) for cell in cells] for cells in self.raw_rows]
        return {"title": self.title, "header": list(self.header), "rows": rows, "notes": self.notes}

    def to_markdown(self) -> str:
        separator = ["---", *["--:"] * (len(self.header) - 1)]
        lines = ["| " + " | ".join(row) + " |" for row in [self.header, separator, *self.rows]]
        return "\n\n".join([f"### {self.title}", "\n".join(lines), *self.notes]) + "\n"


def get_transactions_path(name: str) -> Path:
    return DATA / "transactions" / f"{name}.dat"


def get_scratch_path(name: str) -> Path:
    """Return a path for a generated input or an output."""
    (RESULTS / "scratch").mkdir(parents=True, exist_ok=True)
    return RESULTS / "scratch" / name


def measure(
    work: Callable[..., Any],
    *,
    prepare: Callable[[], Any] | None = None,
    warm_up: Callable[[], Any] | None = None,
    summarise: Callable[[Any], Any] = lambda value: value,
    limit: float = 60,
    runs: int | None = None,
) -> Run:
    """Time `work()` in a new process, after `warm_up()`, which should run the same code on a small input.

    If `prepare` is given, it runs untimed in the same process, and `work` receives its result. `Run.value` is the
    result of `work`, passed through `summarise`. By default, the number of `runs` depends on the first one's time.
    """
    with loky.ProcessPoolExecutor(1) as process:
        process.submit(_set_up, warm_up, prepare).result()
        try:
            first = process.submit(_time_call, work, summarise).result(timeout=limit)
        except TimeoutError:
            process.shutdown(kill_workers=True)
            return Run(limit, finished=False)
        repeat_count = _count_repeats(first.seconds) if runs is None else runs - 1
        repeats = [process.submit(_time_call, work, lambda _: None).result() for _ in range(repeat_count)]
    return Run(min(run.seconds for run in [first, *repeats]), True, first.value, first.peak_mb)


def measure_program(*command: object, limit: float = 60, codes: Sequence[int] = (0,)) -> Run | None:
    """Time a whole process. `Run.value` is its output. Return None if the program is not on PATH."""
    program = shutil.which(str(command[0]), path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if program is None:
        return None

    def run_once() -> Run:
        start = time.perf_counter()
        try:
            process = subprocess.run([program, *map(str, command[1:])], capture_output=True, text=True, timeout=limit)
        except subprocess.TimeoutExpired:
            return Run(limit, finished=False)
        if process.returncode not in codes:
            raise RuntimeError(f"{command} exited with code {process.returncode}: {process.stderr}")
        return Run(time.perf_counter() - start, value=process.stdout)

    if not (first := run_once()).finished:
        return first
    return min([first, *(run_once() for _ in range(_count_repeats(first.seconds)))], key=lambda run: run.seconds)


def compute_peer_timeout(subject: Run, minimum: float) -> float:
    """Return the timeout of a peer: at least ten times the time of `subject`."""
    return max(minimum, math.ceil(10 * subject.seconds))


def compute_speedup(peer: Run | None, subject: Run | None) -> float | None:
    """Return how many times faster `subject` is: a `LowerBound` if `peer` timed out, and None if `subject` did."""
    if not (peer and subject and subject.finished):
        return None
    return (float if peer.finished else LowerBound)(peer.seconds / subject.seconds)


def summarize_speedups(name: str, ratios: Iterable[float | None]) -> str:
    """Format the geometric mean and the minimum of some speed-ups."""
    speedups = [ratio for ratio in ratios if ratio is not None]
    if not speedups:
        return f"{name}: not measured."
    mean, worst = statistics.geometric_mean(speedups), min(speedups)
    mean_prefix = "at least " if any(isinstance(speedup, LowerBound) for speedup in speedups) else ""
    worst_prefix = "at least " if isinstance(worst, LowerBound) else ""
    return f"{name}: {mean_prefix}{mean:.1f}x (geometric mean of {len(speedups)}), worst {worst_prefix}{worst:.1f}x."


def check_agreement(instance: str, *all_results: object) -> None:
    """Raise `AssertionError` unless all results other than None are equal."""
    results = [result for result in all_results if result is not None]
    if any(result != results[0] for result in results):
        raise AssertionError(f"The answers differ on {instance}: {results}")


def _count_repeats(seconds: float) -> int:
    return min(_MAX_RUNS - 1, int(_REPEAT_SECONDS / seconds))


def _set_up(warm_up: Callable[[], Any] | None, prepare: Callable[[], Any] | None) -> None:
    if warm_up:
        warm_up()
    _prepared_arguments[:] = [prepare()] if prepare else []


def _time_call(work: Callable[..., Any], summarise: Callable[[Any], Any]) -> Run:
    start = time.perf_counter()
    value = work(*_prepared_arguments)
    seconds = time.perf_counter() - start
    peak = get_peak_rss()
    return Run(seconds, True, summarise(value), peak and peak / 1e6)


def _serialize_cell(cell: object) -> object:
    if isinstance(cell, Run):
        return {"seconds": cell.seconds, "finished": cell.finished, "peak_mb": cell.peak_mb}
    return cell if isinstance(cell, int | float | None) else str(cell)


def _format_number(value: float) -> str:
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}" if value else "0"


def _format_cell(cell: object) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, float):
        return f"{'>' if isinstance(cell, LowerBound) else ''}{_format_number(cell)}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)
