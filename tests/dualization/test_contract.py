"""Every backend, encoding and solver matches brute force."""

import itertools
import random
from typing import get_args

import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.dualization.backends.mmcs import backend as mmcs
from fibad_solver.dualization.registry import BACKENDS, make_backend
from fibad_solver.sat.encodings.protocol import ENCODINGS
from fibad_solver.sat.solvers.sat import NATIVE_CARDINALITY, SolverName
from tests import oracles
from tests.support import TABLE_1, set_families

# The optional features that each backend and encoding must support, declared independently of `unsupported`.
ALL_FEATURES = {"delta", "delta-free", "free", "costs", "clauses"}
FEATURES = {
    "default": ALL_FEATURES,
    "mmcs": {"delta", "delta-free"},
    "zdd": set(),
    "least-cost": {"delta", "costs"},
    "sat": ALL_FEATURES,
    "border-diff": set(),
    "mtminer": {"delta", "delta-free", "free"},
    "cp-sat": ALL_FEATURES,
}
ENCODING_FEATURES = {
    "cover": ALL_FEATURES - {"free"},
    "critical": ALL_FEATURES,
    "ladder": ALL_FEATURES,
    "trie": ALL_FEATURES - {"free"},
    "zdd": {"costs", "clauses"},
}

ENUMERATING_BACKENDS = ["default", *(name for name in BACKENDS if name != "least-cost")]
SOLVERS = [f"sat:solver={solver}" for solver in get_args(SolverName)]
SPECS = [
    *ENUMERATING_BACKENDS,
    *SOLVERS[1:],
    *(f"{backend}:encoding={encoding}" for backend in ("sat", "cp-sat") for encoding in ENCODINGS),
    *(f"{backend}:{split}" for backend in ("sat", "cp-sat") for split in ("split=off", "split=1", "part_size=3")),
    *(f"sat:cardinality={cardinality}" for cardinality in ("totalizer", "network")),
    *(f"sat:cardinality=native,solver={solver}" for solver in NATIVE_CARDINALITY),
]


def must_support(spec, options):
    name, _, encoding = spec.partition(":encoding=")
    features = FEATURES[name.partition(":")[0]] & ENCODING_FEATURES.get(encoding, ALL_FEATURES)
    used_features = {"delta", options.get("variant")} - {"minimal", None} if options.get("delta") else set()
    used_features |= {"costs"} if options.get("weights") is not None else set()
    used_features |= {"clauses"} if options.get("clauses") else set()
    return used_features <= features and (name != "least-cost" or "costs" in used_features)


def assert_result(edges, spec, expected, **options):
    """Assert that the backend returns `expected`, or raises at the call if it need not support `options`."""
    if must_support(spec, options):
        assert fs.transversals(edges, backend=spec, **options).to_lists() == expected
        if ":" not in spec:  # settings do not change how a backend counts
            assert fs.count_transversals(edges, backend=spec, **options) == len(expected)
    else:
        with pytest.raises(fs.UnsupportedError, match=r"The backend \S+ can\."):
            fs.iter_transversals(edges, backend=spec, **options)


def test_every_backend_and_encoding_has_declared_features():
    assert ({"default", *BACKENDS}, set(ENCODINGS)) == (set(FEATURES), set(ENCODING_FEATURES))


def test_contract_detects_wrong_rejection(monkeypatch):
    monkeypatch.setattr(type(make_backend("zdd")), "unsupported", lambda _self, problem: problem.max_size and "a bound")
    with pytest.raises(fs.UnsupportedError):
        assert_result([[1]], "zdd", [[1]], max_size=1)


@settings(max_examples=25)
@given(set_families())
def test_minimal_transversals(edges):
    expected = oracles.sort_canonically(oracles.find_transversals(edges))
    for spec in SPECS:
        assert fs.transversals(edges, backend=spec).to_lists() == expected, spec


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize(
    ("edges", "expected"),
    [([], [[]]), ([[]], []), ([[1], []], []), ([[1], [1]], [[1]]), ([[1, 2], [1]], [[1]]), ([[2], [1]], [[1, 2]])],
)
def test_degenerate_cases(spec, edges, expected):
    assert fs.transversals(edges, backend=spec).to_lists() == expected


@pytest.mark.parametrize("specs", [SPECS, ["least-cost"]], ids=["listing", "least-cost"])
@settings(max_examples=50)
@given(st.data())
def test_all_option_combinations(specs, data):
    """Drawing the options takes longer than most searches, so each draw is tested with all specs."""
    edges = data.draw(set_families(min_sets=1).filter(any))
    vertices = st.sampled_from(sorted(oracles.get_universe(edges)))
    small_sets = st.frozensets(vertices, max_size=2)
    required = data.draw(st.just(frozenset()) | small_sets)
    options = {
        "delta": data.draw(st.sampled_from([0, 0, 1, 2, 5])),
        "variant": data.draw(st.sampled_from(["minimal", "delta-free", "free"])),
        "edge_weights": data.draw(st.none() | st.lists(st.integers(1, 4), min_size=len(edges), max_size=len(edges))),
    }
    weights = st.dictionaries(vertices, st.integers(0, 5))
    selection = {
        "max_size": data.draw(st.none() | st.integers(0, 3)),
        "required": required,
        "forbidden": data.draw(small_sets) - required,
        "weights": data.draw(weights if "least-cost" in specs else st.none() | st.none() | weights),
        "clauses": data.draw(st.just([]) | st.lists(st.dictionaries(vertices, st.booleans(), max_size=3), max_size=2)),
    }
    expected = oracles.sort_canonically(
        members
        for members in oracles.find_transversals(edges, **options)
        if selection["required"] <= members
        and members.isdisjoint(selection["forbidden"])
        and (selection["max_size"] is None or len(members) <= selection["max_size"])
        and all(any((item in members) == sign for item, sign in clause.items()) for clause in selection["clauses"])
    )

    def compute_cost(members):
        return 0 if selection["weights"] is None else sum(selection["weights"].get(item, 1) for item in members)

    expected.sort(key=compute_cost)
    for spec in specs:
        note(spec)
        assert_result(edges, spec, expected, **options, **selection)
        if selection["weights"] is not None and must_support(spec, options | selection):
            streamed = fs.iter_transversals(edges, backend=spec, **options, **selection)
            assert [compute_cost(members) for members in streamed] == [compute_cost(members) for members in expected]


@pytest.mark.parametrize("spec", [*ENUMERATING_BACKENDS, "sat:split=3", "cp-sat:part_size=8", "sat:encoding=trie"])
@pytest.mark.parametrize("seed", range(8))
def test_delta_with_selection(spec, seed):
    rng = random.Random(seed)
    edges = [rng.sample(range(9), rng.randint(2, 5)) for _ in range(14)]
    weights = [rng.randint(1, 3) for _ in edges] if seed % 2 else None
    options = {"delta": seed // 2, "variant": ("delta-free", "free", "minimal")[seed % 3], "edge_weights": weights}
    kept = [
        members
        for members in oracles.find_transversals(edges, **options)
        if 0 in members and 1 not in members and len(members) <= 4
    ]
    assert_result(edges, spec, oracles.sort_canonically(kept), required=[0], forbidden=[1], max_size=4, **options)


@pytest.mark.parametrize("backend", ["sat", "cp-sat", "mtminer"])
def test_both_variants_on_table_1(backend):
    minimal = fs.transversals(TABLE_1, delta=1, backend=backend)
    assert set(minimal) == oracles.parse_sets("C AB AE AF AH BE BH DE EF EH FG GH BDG")
    assert len(fs.transversals(TABLE_1, delta=1, variant="free", backend=backend)) == 19


@pytest.mark.parametrize("spec", ENUMERATING_BACKENDS)
@pytest.mark.parametrize("size", [63, 64, 65, 129])
def test_word_boundaries(spec, size):
    vertices = set(range(size))
    ring = [vertices - {vertex, (vertex + 1) % size} for vertex in vertices]
    non_adjacent = [pair for pair in itertools.combinations(range(size), 2) if pair[1] - pair[0] not in (1, size - 1)]
    assert fs.transversals(ring, backend=spec).to_lists() == [list(pair) for pair in non_adjacent]


@pytest.mark.parametrize("spec", [spec for spec in ENUMERATING_BACKENDS if spec != "mtminer"])
def test_long_transversals(spec):
    edges = [[vertex] for vertex in range(129)] + [[0, 200], [201, 202]]
    assert fs.transversals(edges, backend=spec).to_lists() == [[*range(129), 201], [*range(129), 202]]


@pytest.mark.parametrize(
    "spec", [*ENUMERATING_BACKENDS, *(f"{solver},split=off" for solver in SOLVERS), "cp-sat:split=off"]
)
def test_over_ten_thousand_transversals(spec):
    """Use one solver instance, because lost phases and duplicates appear only after thousands of models."""
    edges = [range(22), range(22, 44), range(44, 66), range(66), range(10, 50)]
    expected = [list(members) for members in itertools.product(*edges[:3]) if not set(members).isdisjoint(edges[4])]
    assert len(expected) > 10_000
    assert fs.transversals(edges, backend=spec).to_lists() == expected


@pytest.mark.parametrize("backend", ["least-cost", "sat", "cp-sat"])
def test_cheapest_first_with_zero_weights(backend):
    edges, weights = [{1, 2}, {2, 3}], {1: 0, 2: 1, 3: 0}
    assert fs.transversals(edges, weights=weights, backend=backend).to_lists() == [[1, 3], [2]]


@pytest.mark.parametrize("backend", ["default", "sat", "cp-sat"])
def test_top_k_of_exponentially_many(backend):
    edges = [{2 * pair, 2 * pair + 1, 100 + pair // 2} for pair in range(46)]
    actual = fs.transversals(edges, order="smallest", limit=3, backend=backend)
    assert (actual.sizes.tolist(), actual.complete) == ([23, 24, 24], False)


@pytest.mark.parametrize("backend", ["default", "mmcs", "zdd", "sat"])
@pytest.mark.parametrize("kept", [7**4, 7**4 - 1])
def test_products_and_near_products(backend, kept, monkeypatch):
    """Edges with a line from each of four Fano planes, and a vertex that is in all of them."""
    monkeypatch.setattr(mmcs, "TUNING", mmcs.MmcsTuning(low_yield_count=10**9))
    lines = [(0, 1, 2), (0, 3, 4), (0, 5, 6), (1, 3, 5), (1, 4, 6), (2, 3, 6), (2, 4, 5)]
    planes = [[[7 * plane + point for point in line] for line in lines] for plane in range(4)]
    edges = [[99, *itertools.chain(*choice)] for choice in itertools.product(*planes)][:kept]
    assert fs.transversals(edges, backend=backend) == fs.transversals(edges, backend="border-diff")


@pytest.mark.parametrize("backend", ["sat:part_size=50", "cp-sat"])
def test_splitting_on_a_very_long_edge(backend):
    actual = fs.transversals([range(301), [*range(300), 301]], backend=backend)
    assert actual.to_lists() == [*([vertex] for vertex in range(300)), [300, 301]]
