"""Compiling kernels ahead of their use, by running small examples of each feature in separate processes.

The argument types with which an example calls a kernel determine the signature that numba compiles and caches.
`python -m fibad_solver.precompile NAME...` runs the named groups of `EXAMPLES` and discards their return values. The
group "writing" prints sets to standard output.
"""

import itertools
import os
import sys
import tempfile
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import fibad_solver as fs
from fibad_solver.itemsets.frequent.search import MiningOptions
from fibad_solver.itemsets.rules.generation import RuleGenerator, RuleOptions
from fibad_solver.runtime.errors import check_keywords
from fibad_solver.runtime.workers import exit_with_parent, map_in_threads, run_program

_SETS = [[1, 2, 3], [1, 2, 4], [1, 3, 5], [2, 5, 6], [3, 4, 6], [4, 5]]


def _generate_rules() -> None:
    """Compile the rule kernels without calling the miner, which the group "mining" can then compile in parallel."""
    data, options = fs.as_transactions([[1, 2]]), RuleOptions(Fraction(0))
    generator = RuleGenerator(data, MiningOptions(1), options, fs.Budget())
    list(generator.iter_batches(data.counted(fs.as_family([[1], [2], [1, 2]])), options))


def _read_files() -> None:
    with tempfile.TemporaryDirectory() as directory:
        fs.write_sets(_SETS, Path(directory, "sets.txt"))
        fs.save(fs.read_sets(Path(directory, "sets.txt")), Path(directory, "sets.json"))
        fs.load(Path(directory, "sets.json"))


def _scan_file() -> None:
    """Count enough 2-itemsets that both the scan and the checker call their kernels for a table of pair counts."""
    with tempfile.TemporaryDirectory() as directory:
        fs.write_sets(rows := [[item] for item in range(120)], Path(directory, "rows.txt"))
        data = fs.scan_transactions(directory, layout="baskets", header=False)
        data.counted(fs.as_family(itertools.combinations(range(120), 2)))
        fs.certify(itemsets=rows, data=data, min_count=1)


EXAMPLES: dict[str, list[Callable[[], object]]] = {
    "minimum": [
        lambda: fs.minimum_transversal(fs.generate("random:n=40,m=150,size=4,seed=1")),
        lambda: fs.transversals(_SETS, order="smallest"),
        lambda: fs.certify_minimum(itertools.combinations(range(5), 2), range(4)),
    ],
    "certification": [
        lambda: [
            fs.certify_transversals(_SETS, fs.transversals(_SETS), prover=name) for name in ("search", "diagram", "sat")
        ],
        lambda: fs.certify(fs.frequent_itemsets(_SETS, min_count=1), _SETS),
    ],
    "approximation": [
        lambda: [fs.approximate(_SETS, method=name) for name in ("hr", "cover:size=2", "staccato:lambda=1")],
        lambda: fs.hide(_SETS * 5, [[1, 2]], min_count=5, effort=0),
    ],
    "backends": [
        lambda: [fs.transversals(_SETS, backend=name) for name in ("border-diff", "mtminer", "sat:split=1")],
        lambda: fs.transversals(fs.generate("matching:n=200"), backend="mmcs", limit=2),
    ],
    "diagrams": [
        lambda: fs.diagram(fs.generate("path:n=5000")).sample(2),
        lambda: fs.transversals(fs.generate("self-dual-threshold:n=202"), backend="zdd"),
        lambda: fs.transversals(fs.generate("matching:n=8")),
    ],
    "mining": [
        lambda: fs.borders(_SETS, min_count=2, only="positive"),
        lambda: fs.frequent_itemsets(_SETS, min_count=1, closed=True),
        lambda: fs.rules(_SETS, min_count=1, min_confidence=0, minimal=True),
    ],
    "mmcs": [lambda: fs.dualize(positive=_SETS, backend="mmcs")],
    "scanning": [_scan_file],
    "rules": [_generate_rules],
    "writing": [lambda: fs.write_sets(fs.as_family(_SETS).canonical(), "-")],
    "reading": [_read_files],
}
"""Together the examples call every kernel. The groups that take longest to compile come first."""


@check_keywords
def compile_kernels(*, threads: int = 1) -> None:
    """Compile every kernel that the cache lacks, so that no later job has to.

    Parameters
    ----------
    threads : int, default 1
        Number of processes that compile at the same time.

    Raises
    ------
    SolverError
        If one of the processes fails.
    """
    budget, commands = fs.Budget(threads=threads), [[sys.executable, "-m", __name__, name] for name in EXAMPLES]
    for count, process in enumerate(map_in_threads(run_program, commands, budget), 1):
        if process.returncode:
            raise fs.SolverError(f"Compiling failed with exit code {process.returncode}: {process.stderr[-300:]}")
        budget.report_progress("groups of kernels compiled", count)


if __name__ == "__main__":
    exit_with_parent(os.getppid())
    for group_name in sys.argv[1:]:
        for run_example in EXAMPLES[group_name]:
            run_example()
