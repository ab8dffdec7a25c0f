"""The time and memory limits apply while a public function converts an infinite argument."""

import inspect
import itertools

import pytest

import fibad_solver as fs

SETS = [[1, 2], [2, 3]]
LIMITS = [({"time_limit": 0.02}, fs.TimeLimitError), ({"memory_limit": "1MB"}, fs.MemoryLimitError)]
REQUIRED_ARGUMENTS = {
    **dict.fromkeys(
        ["borders", "positive_border", "frequent_itemsets", "iter_frequent_itemsets"], ((), {"min_count": 1})
    ),
    "compare_methods": ((), {"min_count": 1}),
    **dict.fromkeys(["rules", "iter_rules", "sensitive_itemsets"], ((), {"min_count": 1, "min_confidence": 1})),
    **dict.fromkeys(["distance", "mean_distance", "match_rows"], ((SETS,), {})),
    "contrast": ((1,), {}),
    "hide": (([[1]],), {"min_count": 1}),
    "write_shards": (("shards",), {}),
}


def takes_sets_and_limits(name):
    """Exclude `certify*`, which returns the status `unknown` instead of raising. It has its own tests."""
    function = getattr(fs, name)
    parameters = list(inspect.signature(function).parameters) if inspect.isfunction(function) else []
    return (
        "time_limit" in parameters
        and name not in ("dualize", "borders_of", "verify", "check_encoding", "generate")
        and not name.startswith("certify")
    )


@pytest.mark.parametrize(("limit", "error"), LIMITS)
@pytest.mark.parametrize("name", list(filter(takes_sets_and_limits, fs.__all__)))
def test_infinite_first_argument(name, limit, error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if not limit.keys() <= inspect.signature(getattr(fs, name)).parameters.keys():
        pytest.skip("the function does not take this limit")
    arguments, keywords = REQUIRED_ARGUMENTS.get(name, ((), {}))
    with pytest.raises(error):
        getattr(fs, name)(([index, -1] for index in itertools.count()), *arguments, **keywords, **limit)


@pytest.mark.parametrize(("limit", "error"), LIMITS)
@pytest.mark.parametrize(
    "call",
    [
        lambda **limit: fs.transversals([itertools.count()], **limit),
        lambda **limit: fs.transversals([range(10**12)], **limit),
        lambda **limit: fs.transversals(SETS, required=itertools.repeat(1), **limit),
        lambda **limit: fs.transversals(SETS, edge_weights=itertools.repeat(1), **limit),
        lambda **limit: fs.transversals(SETS, clauses=itertools.repeat({1: True}), **limit),
        lambda **limit: fs.dualize(positive=itertools.repeat([1]), **limit),
        lambda **limit: fs.borders(SETS, min_count=1, universe=itertools.count(), **limit),
        lambda **limit: fs.borders_of(bool, itertools.count(), **limit),
        lambda **limit: fs.hide(SETS, itertools.repeat([1]), min_count=1, **limit),
        lambda **limit: fs.compare(SETS, forbidden=itertools.repeat(1), **limit),
        lambda **limit: fs.sweep(SETS, min_count=itertools.count(1), **limit),
        lambda **limit: fs.compare(SETS, min_count=itertools.count(1), **limit),
        lambda **limit: fs.compare_methods(SETS, min_count=itertools.count(1), **limit),
    ],
)
def test_other_infinite_arguments(call, limit, error):
    with pytest.raises(error):
        call(**limit)
