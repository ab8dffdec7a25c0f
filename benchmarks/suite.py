"""The benchmark hypergraphs. Generated and derived ones are written on first use."""

from pathlib import Path

import numpy as np

import fibad_solver as fs
from benchmarks.harness import DATA, get_scratch_path, get_transactions_path
from fibad_solver.sat.generate import shuffle_hypergraph

# "X c f" is the complemented positive border of the data set X at count c, and "X c g" its negative border.
SUITE = (
    "chess 1598 f",
    "chess 1279 f",
    "chess 1279 g",
    "mushroom 162 f",
    "mushroom 162 g",
    "mushroom 41 f",
    "win3200",
    "win6400",
    "lose800",
    "p8_1000",
    "dualmatching32",
    "SDTH402",
    "SDFP37",
    "retail 177 f",
)
HELD_OUT = (
    "connect 20000 f",
    "connect 20000 g",
    "accidents_first10k 1500 f",
    "accidents_first10k 2500 g",
    "chess 700 f sampled",
    "mushroom 50 g sampled",
    "BMS-WebView-2 300 f",
    "win3200 shuffled",
    "p8_1000 shuffled",
    "SDFP37 shuffled",
    "SDTH402 shuffled",
    "dualmatching32 shuffled",
)
"""More instances. `sampled` uses half of the rows, and `shuffled` permutes the labels and the edges."""

_GENERATED = {
    "matching32": "matching:n=32",
    "dualmatching20": "dual-matching:n=20",
    "dualmatching32": "dual-matching:n=32",
    "TH300": "threshold:n=300",
    "SDTH402": "self-dual-threshold:n=402",
    "SDFP23": "self-dual-fano:n=23",
    "SDFP37": "self-dual-fano:n=37",
}
"""Generator specs by their names in the literature. A published file has priority, since its edge order differs."""


def get_hypergraph_path(name: str) -> Path:
    for directory in ("hypergraphs", "cut-sets"):
        if (published_path := DATA / directory / f"{name}.dat").exists():
            return published_path
    if not (generated_path := get_scratch_path(f"{name.replace(' ', '_')}.dat")).exists():
        fs.write_sets(_build_hypergraph(name), generated_path)
    return generated_path


def compute_file_digest(path: Path) -> str:
    """Return a digest of the sets in a file that does not depend on their order."""
    return fs.read_sets(path).canonical().digest


def _build_hypergraph(name: str) -> fs.SetFamily:
    if name.endswith(" shuffled"):
        return shuffle_hypergraph(fs.read_sets(get_hypergraph_path(name.removesuffix(" shuffled"))), 0)
    if name in _GENERATED:
        return fs.generate(_GENERATED[name])
    data_set, count, side, *sampled = name.split()
    rows = fs.read_transactions(get_transactions_path(data_set))
    data = rows.take(np.random.default_rng(0).random(len(rows)) < 0.5).drop_unused_labels() if sampled else rows
    borders = fs.borders(data, min_count=int(count))
    return borders.positive.complements() if side == "f" else borders.negative
