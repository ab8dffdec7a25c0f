import random
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fibad_solver as fs
from fibad_solver.certification.checker import recount
from fibad_solver.dualization import duality
from tests import oracles
from tests.certification.support import PROVERS, select_in_scope
from tests.support import TABLE_1, load_dataset, needs_data, set_families

SEVEN_PERCENT = [["A", "B"]] * 7 + [["C"]] * 93


def generate_mutants(family, universe, rng):
    """Yield the family, and the family with a set added, removed, duplicated, shrunk or grown."""
    listed, items = sorted(family, key=sorted), sorted(universe)
    yield listed
    yield [*listed, frozenset(item for item in items if rng.random() < 0.5)]
    if listed:
        chosen = listed.pop(rng.randrange(len(listed)))
        yield listed
        yield [*listed, chosen, chosen]
        yield from ([*listed, chosen ^ {item}] for item in rng.sample(items, min(3, len(items))))


def assert_verdict(certificate, claimed, expected):
    """Assert that a true claim is certified, and that the witness of a false one is listed wrongly or missing."""
    witness = certificate.witness
    if all(sorted(map(sorted, sets)) == sorted(map(sorted, expected[side])) for side, sets in claimed.items()):
        assert (certificate.status, witness) == ("certified", None)
    else:
        assert certificate.status == "refuted"
        assert any(list(sets).count(witness) != (witness in expected[side]) for side, sets in claimed.items())


def compute_true_borders(rows, count, universe=None):
    return dict(zip(("positive", "negative"), oracles.compute_borders(rows, count, universe), strict=True))


@given(set_families(items=6, min_sets=1), st.integers(1, 4), st.randoms(use_true_random=True))
def test_no_mutated_border_is_accepted(rows, count, rng):
    expected = compute_true_borders(rows, count)
    for side, family in expected.items():
        for mutant in generate_mutants(family, oracles.get_universe(rows), rng):
            for claimed in ({side: mutant}, {**expected, side: mutant}):
                assert_verdict(
                    fs.certify(data=rows, min_count=count, prover=rng.choice(PROVERS), **claimed), claimed, expected
                )


@given(set_families(items=5, min_sets=2), st.integers(2, 4))
def test_verdict_follows_threshold_and_data(rows, count):
    claimed = compute_true_borders(rows, count, range(5))
    for data, threshold in ((rows, count - 1), (rows, count + 1), (rows[1:], count), ([*rows, {0, 1, 2}], count)):
        certificate = fs.certify(data=data, min_count=threshold, universe=range(5), **claimed)
        assert_verdict(certificate, claimed, compute_true_borders(data, threshold, range(5)))


@given(set_families(items=6), st.integers(0, 3), st.booleans(), st.randoms(use_true_random=True))
def test_no_mutated_list_of_transversals_is_accepted(edges, delta, is_weighted, rng):
    weights = [rng.randint(1, 5) for _ in edges] if is_weighted else None
    expected = oracles.find_transversals(edges, delta, edge_weights=weights)
    for mutant in generate_mutants(expected, oracles.get_universe(edges), rng):
        certificate = fs.certify_transversals(edges, mutant, delta=delta, edge_weights=weights)
        assert_verdict(certificate, {"negative": mutant}, {"negative": expected})


@given(set_families(items=5), st.randoms(use_true_random=True))
def test_no_mutated_dual_pair_is_accepted(sets, rng):
    expected = compute_true_borders(sets, 1, range(5))
    for mutant in generate_mutants(expected["negative"], range(5), rng):
        certificate = fs.certify(positive=expected["positive"], negative=mutant, universe=range(5))
        assert_verdict(certificate, {"negative": mutant}, expected)


@settings(max_examples=150)
@given(set_families(items=6), st.sampled_from([0, 0, 0, 1, 2]), st.randoms(use_true_random=True))
def test_no_mutated_scoped_list_is_accepted(edges, delta, rng):
    items = rng.sample(sorted(universe := oracles.get_universe(edges)), len(universe))
    scope = {"required": items[: rng.randrange(3)], "forbidden": items[2 : rng.randint(2, 4)]}
    scope["max_size"] = rng.choice([None, None, 0, 1, 2, 3])
    prover = rng.choice(PROVERS if scope["max_size"] is None else ["search", "sat"])
    weights = rng.choice([None, [rng.randint(1, 3) for _ in edges]])
    all_transversals = oracles.find_transversals(edges, delta, edge_weights=weights)
    expected = select_in_scope(all_transversals, **scope)
    for mutant in [list(all_transversals), *generate_mutants(expected, universe, rng)]:
        certificate = fs.certify_transversals(edges, mutant, delta=delta, edge_weights=weights, prover=prover, **scope)
        assert_verdict(certificate, {"negative": mutant}, {"negative": expected})


@pytest.mark.parametrize("size", [1, 63, 64, 65, 129])
def test_recounting_across_words_and_threads(size, monkeypatch):
    monkeypatch.setattr(recount, "_MAX_WORDS_PER_CALL", 30)
    rng = random.Random(size)
    rows = [set(rng.sample(range(6), rng.randint(2, 5))) for _ in range(size)]
    borders = fs.certify(data=rows, min_count=size // 4 + 1, threads=3).borders
    for family in (borders.positive, borders.negative):
        assert family.supports.tolist() == [sum(members <= row for row in rows) for members in family]
    options = {"delta": size // 3, "edge_weights": [rng.randint(1, 9) for _ in rows]}
    expected = sorted(
        oracles.find_transversals(rows, options["delta"], edge_weights=options["edge_weights"]), key=sorted
    )
    for mutant in generate_mutants(expected, oracles.get_universe(rows), rng):
        assert_verdict(
            fs.certify_transversals(rows, mutant, threads=3, **options), {"negative": mutant}, {"negative": expected}
        )


@pytest.mark.parametrize(
    ("listed", "scope", "reason"),
    [
        ([[2], [1, 3]], {"max_size": 1}, "{1, 3} is listed but is larger than the bound of 1."),
        ([[2]], {"required": [1]}, "{2} is listed but lacks the required item 1."),
        ([[2], [1, 3]], {"forbidden": [3]}, "{1, 3} is listed but contains the forbidden item 3."),
        ([[1, 2]], {"required": [1]}, "{1, 2} is not minimal: it lies above {2}, which meets every edge."),
        ([], {"required": [1]}, "{1, 3} meets every edge and lies above no listed set."),
        ([], {"max_size": 0}, "Among the minimal transversals of the 2 edges, there is none with size at most 0."),
    ],
)
def test_reason_names_scope_violation(listed, scope, reason):
    assert fs.certify_transversals([[1, 2], [2, 3]], listed, **scope).reason == reason


@pytest.mark.parametrize(
    ("claimed", "reason"),
    [
        ({"positive": "A B C"}, "{A, B} occurs 7 times and lies under no listed set."),
        ({"positive": "AB AC"}, "{A, C} is listed as positive but occurs 0 times."),
        ({"positive": "AB A C"}, "{A} is not maximal: it lies under the listed set {A, B}."),
        ({"negative": "AC"}, "{B, C} occurs 0 times and lies above no listed set."),
        ({"negative": "AC BC ABC"}, "{A, B, C} is not minimal: it lies above the listed set {A, C}."),
        ({"positive": "C AB", "negative": "AC"}, "{B, C} occurs 0 times and lies above no listed negative set."),
    ],
)
def test_reason_names_witness_and_violation(claimed, reason):
    sides = {side: oracles.parse_sets(text) for side, text in claimed.items()}
    certificate = fs.certify(data=SEVEN_PERCENT, min_support=0.07, **sides)
    assert (bool(certificate), certificate.reason, certificate.borders) == (False, reason, None)


def test_certificate_has_both_borders():
    exact = fs.borders(TABLE_1, min_count=3)
    for arguments in ({}, {"result": exact}, {"result": exact.positive}, {"negative": exact.negative}):
        assert fs.certify(data=TABLE_1, min_count=3, **arguments).borders == replace(exact, certified=True)
    wider = fs.borders(TABLE_1, min_count=3, universe=list("ABCDEFGHZ"))
    assert fs.certify(wider, TABLE_1).reason.endswith("rows, in a wider universe of 9 items.")
    assert fs.certify(exact.positive, TABLE_1, min_count=2).status == "refuted"


def test_approximation_is_certified_as_dual_pair():
    approximation = replace(fs.borders(TABLE_1, min_count=2), method="hr", min_count=3)
    certificate = fs.certify(approximation, TABLE_1)
    assert certificate.borders == replace(approximation, certified=True)
    assert "That is all that was proved" in certificate.reason


def test_wrong_supports_refute():
    positive = fs.positive_border(SEVEN_PERCENT, min_count=7)
    assert fs.certify(positive.to_frame(), SEVEN_PERCENT, min_count=7)
    frame = pd.DataFrame({"support": [0.08, 0.93], "itemsets": [frozenset("AB"), frozenset("C")]})
    for wrong in (replace(positive, supports=[93, 8]), frame, frame.assign(support=[8, 93])):
        assert (
            fs.certify(wrong, SEVEN_PERCENT, min_count=7).reason
            == "{A, B} is listed with support 8 but occurs 7 times."
        )


def test_pyfim_pairs_state_supports():
    rows = [[1, 2], [1, 2], [3]]
    assert fs.certify([((2, 1), 2)], rows, min_count=2).status == "certified"
    assert fs.certify([((2, 1), 2 / 3)], rows, min_count=2).status == "certified"
    assert fs.certify([((2, 1), 3)], rows, min_count=2).reason == "{1, 2} is listed with support 3 but occurs 2 times."


def test_integer_labels_match_text_labels():
    assert fs.certify([[2, 10]], [["2", "10", "x"], ["2", "10"]], min_count=2)
    assert fs.certify([["2", "10"]], [[2, 10, 3], [2, 10]], min_count=2)
    assert fs.certify([[7]], [["007"], ["7"], ["007"]], min_count=2).status == "refuted"


def test_formula_has_variables_for_frequent_items_only(tmp_path):
    rows = [[0, 1, 2 + index] for index in range(5000)]
    assert fs.certify(data=rows, min_count=2, save_to=tmp_path)
    assert (tmp_path / "formula.cnf").read_text() == "c variable 1 is 0\nc variable 2 is 1\np cnf 2 1\n0\n"


def test_recount_refutes_before_dualization(monkeypatch):
    monkeypatch.setattr(duality, "compute_negative_border", None)
    for claimed in ("ABC", "A AB C", "AB", "A B C"):
        assert fs.certify(oracles.parse_sets(claimed), SEVEN_PERCENT, min_count=7).status == "refuted"


def test_claim_with_exponential_dual_is_refuted_without_dualization(monkeypatch):
    monkeypatch.setattr(duality, "compute_negative_border", None)
    monkeypatch.setattr(duality, "compute_positive_border", None)
    pairs, everything = [{2 * index, 2 * index + 1} for index in range(45)], frozenset(range(90))
    claimed = [everything - pair for pair in pairs]
    assert fs.certify(claimed, [everything], min_count=1).witness == everything
    triples = [{*pair, 90} for pair in pairs]
    assert len(fs.certify(None, [{item} for item in range(91)], negative=triples, min_count=1).witness) == 2


@pytest.mark.parametrize("derived", ["AC", "AC BC AB", "AC BC ABC", "AC BC C", "ABC"])
def test_faulty_backend_raises_solver_error(derived, monkeypatch):
    wrong = fs.SetFamily.from_sets(oracles.parse_sets(derived)).reindex_labels(tuple("ABC"))
    monkeypatch.setattr(duality, "compute_negative_border", lambda *_: wrong)
    with pytest.raises(fs.SolverError, match="backend"):
        fs.certify(oracles.parse_sets("AB C"), SEVEN_PERCENT, min_count=7)


def test_limit_gives_status_unknown():
    assert fs.certify(data=TABLE_1, min_count=3, time_limit=1e-9).status == "unknown"
    assert fs.certify_transversals([{1, 2}], [{1}, {2}], memory_limit=1).status == "unknown"


def test_invalid_arguments_raise_input_error():
    exact = fs.borders(TABLE_1, min_count=3)
    for message, call in {
        "incomplete": lambda: fs.certify(replace(exact, negative=exact.negative.mark_incomplete()), TABLE_1),
        "a limit": lambda: fs.certify_transversals([{1, 2}], fs.transversals([{1, 2}], limit=1)),
        "needs the transactions": lambda: fs.certify(exact),
        "threshold": lambda: fs.certify(exact.positive, TABLE_1),
        "both borders": lambda: fs.certify(exact.positive),
        "approximated by hr": lambda: fs.certify(fs.approximate(exact), TABLE_1, min_count=3),
        "single border": lambda: fs.certify(fs.approximate(exact, method="contour"), TABLE_1),
        "twice": lambda: fs.certify(exact, TABLE_1, negative=exact.negative),
    }.items():
        with pytest.raises(fs.InputError, match=message):
            call()


@needs_data
def test_delta_transversals_of_real_data():
    edges = fs.positive_border(load_dataset("chess"), min_count=2557).complements()
    listed = fs.transversals(edges, delta=2)
    assert fs.certify_transversals(edges, listed, delta=2).reason.startswith("The sets, 415 in all, are exactly")
    assert fs.certify_transversals(edges, listed, delta=1).status == "refuted"


def test_duality_depends_on_universe():
    assert fs.certify(positive=[[1]], negative=[[2]], universe=[1, 2])
    assert fs.certify(positive=[[1]], negative=[[2]], universe=[1, 2, 3]).status == "refuted"
    for universe in ([], [1]):
        with pytest.raises(fs.InputError, match="not in the universe"):
            fs.certify(positive=[[1]], negative=[[2]], universe=universe)
