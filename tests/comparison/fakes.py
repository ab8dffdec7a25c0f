"""A backend with injectable faults. Except for `always-hangs`, the faults do not affect the warm-up."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np

import fibad_solver as fs
from tests import oracles

EDGES = [["a", "b"], ["b", "c"], ["c", "d"]]
"""The minimal transversals are ac, bc and bd."""


@numba.njit
def _late_kernel():
    """Compile outside the warm-up, which does not call this."""


@dataclass(frozen=True)
class Fake(fs.Backend):
    fault: str = "none"
    pid_file: str = ""

    name = "fake"

    def unsupported(self, problem):
        return "delta above 0" if problem.delta else None

    def search(self, problem, part, budget):
        transversals = oracles.sort_canonically(oracles.find_transversals(problem.edges.id_lists()))
        is_warm_up = "a" not in problem.edges.labels
        fault = "none" if is_warm_up else self.fault
        if self.pid_file and is_warm_up:  # The time limit does not apply to the warm-up.
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
            Path(self.pid_file + ".part").write_text(f"{os.getpid()} {child.pid}")
            Path(self.pid_file + ".part").replace(self.pid_file)
        if fault == "counts":
            print("debug output")
            budget.statistics["encoding_seconds"] += 1e-6
            budget.statistics["clauses"] += 7
            budget.statistics["conflicts"] += 0
        if fault in ("compiles", "counts-kernels"):
            budget.statistics["clauses"] += len(_late_kernel.signatures)
        if fault == "compiles":
            _late_kernel()
        if fault == "raises":
            raise RuntimeError("injected fault")
        if fault == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "hangs" or self.fault == "always-hangs":
            time.sleep(100)
        if fault == "allocates":
            allocation = np.ones(200_000_000, np.uint8)
            time.sleep(100 + allocation[0])
        malformed = {"id-too-large": [[0, 4]], "negative-id": [[-1]], "unsorted-ids": [[0], [], [2, 1]]}
        transversals = {"drops": transversals[:-1], "repeats": transversals + transversals[:1], **malformed}.get(
            fault, transversals
        )
        yield fs.SetFamily.of_ids(transversals[::-1], problem.edges.labels)
        while fault == "yields-forever":
            yield fs.SetFamily.of_ids([], problem.edges.labels)
            time.sleep(0.01)
