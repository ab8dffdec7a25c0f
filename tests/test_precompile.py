import importlib
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import psutil
import pytest

import fibad_solver as fs
from fibad_solver import precompile
from tests.support import run_fibad, write_lines

PACKAGE = Path(fs.__file__).parent


def list_entry_kernels():
    """Return the kernels that no other kernel calls."""
    paths = [path for path in PACKAGE.rglob("*.py") if "@kernel" in path.read_text(encoding="utf-8")]
    names = [".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in paths]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    kernels = {value for value in values if hasattr(value, "py_func")}
    called_names = {name for kernel in kernels for name in kernel.py_func.__code__.co_names}
    return [
        kernel
        for kernel in kernels
        if kernel.__name__ not in called_names and "forceinline" not in kernel.targetoptions
    ]


def test_examples_call_every_kernel_with_one_signature():
    script = """
import sys
from fibad_solver.precompile import EXAMPLES
from tests.test_precompile import list_entry_kernels
[run_example() for examples in EXAMPLES.values() for run_example in examples]
counts = {kernel.__name__: len(kernel.signatures) for kernel in list_entry_kernels()}
print(len(counts) > 40, {name: count for name, count in counts.items() if count != 1})
"""
    outcome = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=PACKAGE.parent)
    # `_map_nodes` is specialized on whether an optional argument is None.
    assert outcome.stdout.splitlines()[-1] == "True {'_map_nodes': 2}", outcome.stderr


def test_compile_command_runs_groups_and_reports_failure():
    with mock.patch.object(precompile, "EXAMPLES", ["writing"]):
        assert run_fibad("compile").exit_code == 0
    with mock.patch.object(precompile, "EXAMPLES", ["missing"]), pytest.raises(fs.SolverError, match="missing"):
        fs.compile_kernels()


def test_background_compilation_ends_with_command(tmp_path):
    edges = write_lines(tmp_path / "edges.txt", [[1, 2], [2, 3]])
    command = [sys.executable, "-m", "fibad_solver", "transversals", edges, "--threads", "2", "--max-size", "-1"]
    environment = {**os.environ, "FIBAD_CACHE_DIR": str(tmp_path / "cache")}
    with psutil.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("Compiling")
        children = process.children()
        assert process.wait(120) == 2
    assert len(children) == 1 and not children[0].is_running()


def test_library_says_that_it_compiles(tmp_path):
    command = [sys.executable, "-c", "import fibad_solver as fs; fs.as_family([[1]]).item_counts"]
    environment = {**os.environ, "FIBAD_CACHE_DIR": str(tmp_path)}
    messages = [subprocess.run(command, env=environment, capture_output=True, text=True).stderr for _ in range(2)]
    assert messages == ["Compiling kernels on first use. Later runs load them from the cache.\n", ""]
