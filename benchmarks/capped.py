"""Each backend's exit code and message when the result exceeds the address space limit."""

import resource
import subprocess
import sys

import fibad_solver as fs
from benchmarks.harness import Table, get_scratch_path
from fibad_solver.dualization.registry import BACKENDS

_ADDRESS_SPACE_BYTES = 2 * 10**9


def run() -> list[Table]:
    table = Table("2^45 transversals under a 2 GB cap", ["backend", "exit code", "message"])
    fs.write_sets([(2 * pair, 2 * pair + 1) for pair in range(45)], get_scratch_path("pairs.txt"))
    for backend in BACKENDS:
        process = subprocess.run(
            [sys.executable, "-m", "fibad_solver", "transversals", get_scratch_path("pairs.txt"), "--backend", backend],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE_BYTES, _ADDRESS_SPACE_BYTES)),
            capture_output=True,
            text=True,
        )
        table.add(f"`{backend}`", process.returncode, process.stderr.splitlines()[-1])
    return [table]
