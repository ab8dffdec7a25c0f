"""HR and `cover` on large borders, compared with the time of mining them."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import fibad_solver as fs
from benchmarks.harness import Run, Table, get_transactions_path, measure


class Summary(NamedTuple):
    set_count: int
    distance: float
    distance_seconds: float


def run() -> list[Table]:
    return [_benchmark_hr(), _benchmark_cover()]


def _benchmark_hr() -> Table:
    table = Table("HR, seconds", ["border", "sets", "mining", "HR", "HR / mining", "its distances"])
    for name, count in (("chess", 900), ("retail", 7), ("chess", 500), ("connect", 13512), ("BMS-WebView-2", 10)):
        path = get_transactions_path(name)
        mining = measure(_create_mining_job(path, count), warm_up=_create_mining_job(path, 3000), summarise=len)
        hr = _measure_method(path, count, "hr")
        table.add(f"{name} {count}", mining.value, mining, hr, hr.seconds / mining.seconds, hr.value.distance_seconds)
    return table


def _benchmark_cover() -> Table:
    table = Table("cover", ["border", "setting", "seconds", "sets", "distance"])
    for name, count in (("chess", 1279), ("connect", 13512), ("chess", 900), ("retail", 7)):
        for setting in ("size=100", "distance=0.15"):
            cover = _measure_method(get_transactions_path(name), count, f"cover:{setting}")
            table.add(f"{name} {count}", setting, cover, *(cover.value[:2] if cover.finished else (None, None)))
    return table


def _create_mining_job(path: Path, min_count: int) -> Callable[[], fs.SetFamily]:
    return lambda: fs.positive_border(fs.read_transactions(path), min_count=min_count)


def _measure_method(path: Path, min_count: int, method: str) -> Run:
    """Time `method` from the exact positive border. The value of the run is a `Summary`."""
    options: dict[str, Any] = {"method": method, "only": "positive", "measure": False}

    def prepare() -> fs.Borders:
        exact = fs.borders(fs.read_transactions(path), min_count=min_count, only="positive")
        fs.mean_distance(exact.positive[:50], fs.approximate(exact.positive[-700:], **options).positive)  # a warm-up
        return exact

    def summarize(result: fs.Borders) -> Summary:
        exact, start = result.reference.positive, time.perf_counter()
        fs.mean_distance(exact, result.positive)
        seconds = time.perf_counter() - start
        return Summary(len(result.positive), fs.distance(exact, result.positive), seconds)

    return measure(lambda exact: fs.approximate(exact, **options), prepare=prepare, summarise=summarize, limit=200)
