"""The time and memory limits apply while arguments and formulas are converted."""

import itertools
import time

import pytest

import fibad_solver as fs
from tests.support import run_fibad

EDGES = [{1, 2}, {2, 3}]

INFINITE_CALLS = {
    "add": lambda formula: formula.add(itertools.repeat(1)),
    "extend": lambda formula: formula.extend(itertools.repeat([1])),
    "extend-empty": lambda formula: formula.extend(itertools.repeat([])),
    "extend-nested": lambda formula: formula.extend([itertools.repeat(1)]),
    "at-most-literals": lambda formula: formula.add_at_most(itertools.repeat(1), 1),
    "at-most-weights": lambda formula: formula.add_at_most([1], 1, weights=itertools.repeat(1)),
    "repeated-add": lambda formula: [formula.add([]) for _ in itertools.count()],
}


def iter_slowly(value):
    for _ in range(2000):
        time.sleep(0.01)
        yield value
    pytest.fail("The time limit was ignored.")


class SlowEncoding(fs.Encoding):
    def encode(self, problem, formula):
        formula.extend(fs.variables_of(iter_slowly({1})))


@pytest.mark.parametrize("name", INFINITE_CALLS)
def test_formula_stops_infinite_argument_at_memory_limit(name):
    with pytest.raises(fs.MemoryLimitError):
        INFINITE_CALLS[name](fs.Formula(1, fs.Budget(memory_limit="100KB", time_limit=20)))


@pytest.mark.parametrize(
    "call",
    [
        lambda: fs.Formula(1, fs.Budget(time_limit=0.05)).add(iter_slowly(1)),
        lambda: fs.Formula(1, fs.Budget(time_limit=0.05)).extend(iter_slowly([1])),
        lambda: fs.encode(iter_slowly({1}), time_limit=0.05),
        lambda: fs.encode(EDGES, clauses=iter_slowly({1: True}), time_limit=0.05),
        lambda: fs.encode(EDGES, required=iter_slowly(1), time_limit=0.05),
        lambda: fs.check_encoding(SlowEncoding(), time_limit=0.05),
        lambda: fs.check_encoding("cover", trials=10**9, time_limit=0.05),
        lambda: fs.generate("random:n=1000,m=1000000,size=10", time_limit=0.05),
    ],
)
def test_time_limit_applies(call):
    with pytest.raises(fs.TimeLimitError):
        call()


def test_encode_does_not_expand_diagram_beyond_memory_limit():
    with pytest.raises(fs.MemoryLimitError):
        fs.encode(fs.diagram(fs.generate("cycle:n=200")), memory_limit="1MB")


def test_commands_have_memory_limit():
    assert run_fibad("generate", "dual-matching:n=30", "--memory-limit", "1MB").exit_code == 3
    assert run_fibad("encode", "-", "--memory-limit", "100KB", stdin="1 2 3\n" * 1000).exit_code == 3
