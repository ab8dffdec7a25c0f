"""Conversion of the arguments of the transversal functions, and the kinds of their results."""

import itertools
from collections.abc import Mapping

import pandas as pd
import pytest

import fibad_solver as fs

EDGES = [{1, 2}, {2, 3}]


class InfiniteMapping(Mapping):
    """Maps every integer from 2 on to `value`."""

    def __init__(self, value):
        self.value = value

    def __getitem__(self, key):
        if key < 2:
            raise KeyError(key)
        return self.value

    def __iter__(self):
        return itertools.count(2)

    def __len__(self):
        return 10**18


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edge_weights": {1: 5, 2: 1}, "delta": 2}, "edge_weights must be a list .* got a dict"),
        ({"edge_weights": {5, 1}, "delta": 2}, "edge_weights must be a list .* got a set"),
        ({"weights": [1, 2, 3]}, "weights must map .* got a list"),
        ({"weights": pd.Series({1: 0, 2: 1})}, "weights must map .* got a Series"),
        ({"clauses": [{1: "no"}]}, "True or False"),
        ({"clauses": {1: True}}, "True or False"),
        ({"clauses": None}, "clauses must be a collection"),
        ({"max_size": -1}, "max_size must be an integer >= 0, got -1"),
    ],
)
def test_option_of_wrong_type_is_rejected(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.transversals(EDGES, **options)


@pytest.mark.parametrize("function", [fs.transversals, fs.iter_transversals, fs.count_transversals, fs.diagram])
@pytest.mark.parametrize(
    "arguments",
    [
        {"edges": itertools.repeat([1, 2])},
        {"edge_weights": itertools.repeat(1)},
        {"required": itertools.repeat(1)},
        {"weights": InfiniteMapping(1)},
        {"clauses": itertools.repeat({1: True})},
        {"clauses": [InfiniteMapping(True)]},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_limits_apply_to_infinite_argument(function, arguments):
    with pytest.raises(fs.MemoryLimitError):
        function(**{"edges": EDGES, **arguments}, memory_limit="10kB")
    with pytest.raises(fs.TimeLimitError):
        function(**{"edges": EDGES, **arguments}, time_limit=0.005)


def test_limits_apply_to_diagram_passed_as_sets(tmp_path):
    covers = fs.diagram(fs.generate("cycle:n=200"))
    with pytest.raises(fs.MemoryLimitError):
        fs.write_shards(covers, tmp_path, memory_limit="1MB")
    with pytest.raises(fs.TimeLimitError):
        fs.dualize(positive=covers, time_limit=0.02)


def test_results_record_their_kind():
    stream = fs.iter_transversals(EDGES, backend="mmcs")
    results = [fs.transversals(EDGES), fs.transversals([[]]), fs.diagram(EDGES).sample(1), *stream.iter_batches()]
    assert {(type(result), result.kind) for result in results} == {(fs.SetFamily, "transversals")}
    assert fs.dualize(positive=EDGES, universe=range(5)).kind == "negative border"
    assert fs.dualize(negative=EDGES).kind == "positive border"
    with pytest.raises(fs.MemoryLimitError) as caught:
        fs.dualize(positive=fs.generate("matching:n=60").complements(), memory_limit="200kB")
    assert caught.value.partial.kind == "negative border"
