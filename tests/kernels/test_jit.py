import os
import resource
import subprocess
import sys

import pytest

from fibad_solver.kernels.cache import CacheEntries, report_first_miss

CALLER = """
{}
from fibad_solver.kernels.primitives import kernel

@kernel
def get_value():
    return {}()
"""
IMPORTS = [
    ("from fibad_solver.core.callee import value", "value"),
    ("from fibad_solver.core import (\n    callee,\n)", "callee.value"),
]
CALLEE = """
from fibad_solver.kernels.primitives import inline_kernel

@inline_kernel
def value():
    return {}
"""
MAIN = """
import sys, fibad_solver.core, fibad_solver.itemsets
fibad_solver.core.__path__.append(sys.argv[1])
fibad_solver.itemsets.__path__.append(sys.argv[1])
from fibad_solver.itemsets.caller import get_value
print(get_value(), sum(get_value.stats.cache_hits.values()))
"""


def run_kernel(directory, value, cache, import_style=IMPORTS[0], **keywords):
    """Return the kernel's value in a new process, and whether it came from the cache."""
    (directory / "caller.py").exists() or (directory / "caller.py").write_text(CALLER.format(*import_style))
    (directory / "callee.py").write_text(CALLEE.format(value))
    environment = {**os.environ, "FIBAD_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", MAIN, directory]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True, **keywords
    ).stdout.split()


@pytest.mark.parametrize("import_style", IMPORTS)
def test_cache_is_invalidated_by_callee_in_another_package(tmp_path, import_style):
    cache = tmp_path / "cache"
    assert [run_kernel(tmp_path, value, cache, import_style) for value in (1, 1, 22)] == [
        ["1", "0"],
        ["1", "1"],
        ["22", "0"],
    ]


def test_kernels_run_without_writable_cache(tmp_path):
    (tmp_path / "file").touch()
    assert run_kernel(tmp_path, 1, tmp_path / "file" / "cache") == ["1", "0"]


@pytest.mark.parametrize("length", [0, 10, 500])
def test_truncated_cache_entry_is_a_miss(tmp_path, monkeypatch, length):
    monkeypatch.setenv("FIBAD_CACHE_DIR", str(tmp_path))
    (entries := CacheEntries(report_first_miss)).write("key", payload := bytes(range(256)) * 4)
    assert entries.read("key") == payload
    os.truncate(next(tmp_path.iterdir()), length)
    assert entries.read("key") is None


def test_corrupt_cache_entry_is_recompiled(tmp_path):
    run_kernel(tmp_path, 1, cache := tmp_path / "cache")
    (entry,) = cache.iterdir()
    entry.write_bytes((code := entry.read_bytes())[:900] + bytes(99) + code[999:])
    assert [run_kernel(tmp_path, 1, cache) for _ in range(2)] == [["1", "0"], ["1", "1"]]


def test_full_disk_keeps_cache_usable(tmp_path):
    full_disk = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))}
    cache = tmp_path / "cache"
    assert run_kernel(tmp_path, 1, cache, **full_disk) == ["1", "0"] and not list(cache.iterdir())
    run_kernel(tmp_path, 1, cache)
    cache.chmod(0o555)
    assert run_kernel(tmp_path, 1, cache, **full_disk) == ["1", "1"]


def test_kernels_compile_with_numba_disabled(tmp_path):
    script = "import fibad_solver as fs, numba; sets = fs.as_family([[2], [1]]).canonical()\n"
    script += "print(sets.to_lists(), numba.config.DISABLE_JIT)"
    environment = {**os.environ, "FIBAD_CACHE_DIR": str(tmp_path), "NUMBA_DISABLE_JIT": "1"}
    outcome = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert outcome.stdout == "[[1], [2]] 1\n", outcome.stderr
