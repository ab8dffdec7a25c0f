"""Certificates of frequent and closed itemsets."""

import functools
import json
import random
from dataclasses import replace

import fim
import pytest

import fibad_solver as fs
from fibad_solver.certification import check_itemsets
from fibad_solver.certification.checker import itemsets as itemset_checker
from fibad_solver.itemsets.frequent.search import ItemsetMiner
from tests import oracles
from tests.certification.support import edit_claim, is_accepted_by_script, try_verify
from tests.support import TABLE_1, load_dataset, needs_data, run_fibad, write_lines


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "rows", TABLE_1)


@functools.cache
def compute_supports(rows):
    return {items: oracles.count_support(rows, items) for items in oracles.list_subsets(oracles.get_universe(rows))}


def compute_expected(rows, min_count, closed, max_size=None):
    """Return the support of each nonempty frequent or closed itemset, by brute force."""
    supports, universe = compute_supports(tuple(rows)), oracles.get_universe(rows)
    return {
        frozenset(items): count
        for items, count in supports.items()
        if count >= min_count
        and 0 < len(items) <= (max_size or len(items))
        and not (closed and any(count == supports[items | {item}] for item in set(universe) - items))
    }


def generate_cases(seed, case_count):
    """Yield rows, the keywords of a claim, and its true itemsets. Long data is counted by row, and short by word."""
    rng = random.Random(seed)
    for _ in range(case_count):
        row_count, density = rng.choice([1, 5, 9, 63, 64, 65, 129]), rng.choice([0.05, 0.4, 0.85])
        rows = [frozenset(item for item in range(6) if rng.random() < density) for _ in range(row_count)]
        rows = [row | {6} for row in rows] if rng.random() < 0.3 or not any(rows) else rows
        keywords = {
            "min_count": rng.choice([1, 2, rng.randint(1, row_count + 1)]),
            "closed": rng.random() < 0.5,
            "max_size": rng.choice([None, None, 1, 3]),
        }
        yield rng, rows, keywords, compute_expected(rows, **keywords)


def test_only_the_true_list_is_certified():
    for rng, rows, keywords, expected in generate_cases(0, 120):
        pairs = rng.sample(list(expected.items()), len(expected))
        assert fs.certify(data=rows, itemsets=pairs, **keywords)
        assert fs.certify(data=rows, itemsets=list(expected), **keywords)
        unlisted = [
            items for items in oracles.list_subsets(oracles.get_universe(rows)) if items and items not in expected
        ]
        wrong_lists = [([*pairs, (items, oracles.count_support(rows, items))], items) for items in unlisted[::17]]
        for items, count in pairs[:1]:
            wrong_lists += [(pairs[1:], items), ([*pairs, pairs[0]], items), ([(items, count + 1), *pairs[1:]], items)]
        for claimed, witness in wrong_lists:
            assert fs.certify(data=rows, itemsets=claimed, **keywords).witness == witness


@pytest.mark.parametrize(
    ("itemsets", "closed", "reason"),
    [
        (["a", "b", "ab"], False, "exactly the frequent itemsets at count 2 of 4 rows, without the empty set."),
        (["", "a", "b", "ab"], False, "including the empty set."),
        (["", "a", "ab"], True, "exactly the closed itemsets at count 2 of 4 rows, including the empty set."),
        (["a", "b"], False, "{a, b} occurs 2 times but is not listed."),
        (["a"], True, "{a, b} occurs 2 times and is closed, but is not listed."),
        (["a", "ab", "b"], True, "{b} is listed but is not closed: {a, b} also occurs 2 times."),
        (["a", "ab", "c"], True, "{c} is listed but occurs only once."),
        (["a", "ab", "a"], True, "{a} is listed more than once."),
    ],
)
def test_reason_names_the_convention_or_the_error(itemsets, closed, reason):
    rows = [list(row) for row in ("ab", "ab", "a", "c")]
    assert fs.certify(data=rows, itemsets=list(map(list, itemsets)), closed=closed, min_count=2).reason.endswith(reason)


def test_empty_set_is_not_closed_if_an_item_is_in_every_row():
    assert fs.certify(data=[[1], [1, 2]], itemsets=[[], [1]], closed=True, min_count=2).witness == frozenset()


def test_hash_collisions_do_not_change_the_verdict(monkeypatch):
    index_sets = itemset_checker._index_sets
    monkeypatch.setattr(itemset_checker, "_index_sets", lambda listed: (listed.keys.fill(0), index_sets(listed)))
    itemsets = fs.frequent_itemsets(TABLE_1, min_count=2)
    assert fs.certify(itemsets, TABLE_1)
    assert all(fs.certify(itemsets[:size], TABLE_1).witness in itemsets[size:] for size in range(len(itemsets)))


@pytest.mark.parametrize("keywords", [{}, {"closed": True}, {"max_size": 2}, {"closed": True, "max_size": 2}])
def test_result_is_certified_with_its_recorded_parameters(keywords):
    result = fs.frequent_itemsets(TABLE_1, min_count=2, **keywords)
    fs.save(result, "result.json")
    certificate = fs.certify(result, TABLE_1)
    assert (
        certificate
        and f"{result.kind}{' of at most 2 items' * ('max_size' in keywords)} at count 2" in certificate.reason
    )
    assert fs.certify(fs.load("result.json"), TABLE_1).reason == certificate.reason
    assert fs.certify(result[1:], TABLE_1).witness == result[0]
    for claimed in (result.to_frame(), fs.iter_frequent_itemsets(TABLE_1, min_count=2, **keywords)):
        assert fs.certify(data=TABLE_1, itemsets=claimed, min_count=2, **keywords).reason == certificate.reason


@pytest.mark.parametrize(
    ("build_result", "keywords", "message"),
    [
        (lambda: fs.frequent_itemsets(TABLE_1, top=4), {}, "4 most frequent"),
        (lambda: fs.frequent_itemsets(TABLE_1, min_count=3), {"min_count": 2}, "at least 3 of"),
        (lambda: fs.frequent_itemsets(TABLE_1, min_count=2), {"max_size": 1}, "does not claim"),
        (lambda: fs.frequent_itemsets(TABLE_1, min_count=3), {"closed": True}, "another kind: frequent"),
        (lambda: fs.frequent_itemsets(TABLE_1[1:], min_count=3), {}, "other data"),
        (lambda: fs.positive_border(TABLE_1, min_count=3), {"min_count": 3}, "another kind: positive"),
        (lambda: [["A"]], {}, "threshold"),
        (lambda: [["Z"]], {"min_count": 3}, "item 'Z'"),
        (lambda: [["A"]], {"min_count": 3, "max_size": 0}, "max_size"),
        (lambda: [["A"]], {"min_count": 3, "positive": []}, "without a border"),
        (lambda: None, {"min_count": 3, "closed": True}, "only to itemsets"),
    ],
)
def test_result_of_another_problem_is_not_refuted(build_result, keywords, message):
    with pytest.raises(fs.InputError, match=message):
        fs.certify(data=TABLE_1, itemsets=build_result(), **keywords)


@pytest.mark.parametrize("extension", ["json", "txt", "spmf", "csv"])
@pytest.mark.parametrize("closed", [[], ["--closed"]])
def test_written_itemsets_are_certified_and_verified(extension, closed):
    run_fibad("itemsets", "rows", "--min-count", 3, *closed, "-o", path := f"result.{extension}")
    claims = [["--itemsets", path, "--min-count", 3, *closed]]
    for claim in claims + [["--itemsets", path], ["--result", path]] * (extension == "json"):
        certified = run_fibad("certify", "rows", *claim, "-o", "proof")
        assert (certified.exit_code, "with correct supports" in certified.stderr) == (0, True), certified.stderr
        assert run_fibad("verify", "proof", "rows").stderr.splitlines()[-1] == certified.stderr.splitlines()[-1]
    if extension != "json":
        mistaken = run_fibad("certify", "rows", "--itemsets", path, "--min-count", 3, *([] if closed else ["--closed"]))
        assert (mistaken.exit_code, "another kind" in mistaken.stderr) == (2, True)
        assert run_fibad("certify", "rows", "--itemsets", path, "--min-count", 2, *closed).exit_code == 1


def test_both_checkers_accept_exactly_the_true_certificates(tmp_path):
    proof, accepted_count = tmp_path / "proof", 0
    for rng, rows, keywords, expected in generate_cases(1, 40):
        fs.certify(data=rows, itemsets=list(expected), **keywords).save(proof)
        fs.write_sets(rows, "data")
        saved = json.loads((proof / "certificate.json").read_text())
        sets, supports, extra = saved["itemsets"], saved["supports"], rng.sample(range(len(saved["items"])), 1)
        for changes in (
            {},
            {"itemsets": sets[1:], "supports": supports[1:]},
            {"itemsets": sets[:-1], "supports": supports[:-1]},
            {
                "itemsets": [*sets, extra],
                "supports": [*supports, oracles.count_support(rows, {saved["items"][extra[0]]})],
            },
            {"supports": [count + 1 for count in supports]},
            {"closed": not saved["closed"]},
            {"min_count": saved["min_count"] + 1},
            {"min_count": max(1, saved["min_count"] - 1)},
            {"max_size": 2},
        ):
            edit_claim(proof, **(claim := saved | changes))
            listed = [frozenset(claim["items"][item] for item in items) for items in claim["itemsets"]]
            truth = compute_expected(rows, *(claim[key] for key in ("min_count", "closed", "max_size")))
            is_true = len(listed) == len(truth) and dict(zip(listed, claim["supports"], strict=True)) == truth
            assert bool(try_verify(proof, rows)) == is_accepted_by_script(proof, "data", check_itemsets) == is_true
            accepted_count += is_true
    assert 40 < accepted_count < 200


@pytest.mark.parametrize("key", ["closed", "min_count", "max_size", "supports", "itemsets"])
@pytest.mark.parametrize("value", [0, -1, "3", 2.5, [[-1]], [3]])
def test_damaged_field_is_rejected(tmp_path, key, value):
    fs.certify(fs.frequent_itemsets(TABLE_1, min_count=3), TABLE_1, save_to="proof")
    edit_claim(tmp_path / "proof", **{key: value})
    assert try_verify("proof", TABLE_1) is None and not is_accepted_by_script("proof", "rows", check_itemsets)


@pytest.mark.parametrize("fault", [lambda sets: sets[:-1], lambda sets: replace(sets, supports=sets.supports + 1)])
@pytest.mark.parametrize("closed", [False, True])
def test_output_of_faulty_miner_is_refuted(fault, closed, monkeypatch):
    collect = ItemsetMiner.collect
    monkeypatch.setattr(ItemsetMiner, "collect", lambda miner: fault(collect(miner)))
    assert fs.certify(fs.frequent_itemsets(TABLE_1, min_count=2, closed=closed), TABLE_1).status == "refuted"


def test_limits_give_unknown():
    itemsets = fs.frequent_itemsets(TABLE_1, min_count=1)
    for limits in ({"time_limit": 1e-9}, {"memory_limit": 500}):
        assert fs.certify(itemsets, fs.as_transactions(TABLE_1), **limits).status == "unknown"


@needs_data
@pytest.mark.parametrize("target", ["s", "c"])
@pytest.mark.parametrize(
    ("name", "count", "witness"), [("chess", 2557, None), ("retail", 440, None), ("mushroom", 3249, {85})]
)
def test_output_of_pyfim(name, count, witness, target):
    rows = load_dataset(name)
    pairs = fim.fpgrowth(rows.to_lists(), target=target, supp=-count, report="a")
    certificate = fs.certify(data=rows, itemsets=pairs, closed=target == "c", min_count=count)
    assert (bool(certificate), certificate.witness) == (witness is None, witness)


@pytest.mark.parametrize("support", [2, 2.0, 0.5, 50.0])
def test_a_float_support_may_be_a_count_a_fraction_or_a_percentage(support):
    assert fs.certify(data=[["a"], ["a"], ["b"], ["c"]], itemsets=[(("a",), support)], min_count=2)


@pytest.mark.parametrize(("support", "message"), [(float("nan"), "missing"), (-0.5, "negative"), (50.0, "percentages")])
def test_an_invalid_or_ambiguous_support_gets_no_verdict(support, message):
    with pytest.raises(fs.InputError, match=message):
        fs.certify(data=[["a"], []] * 100, itemsets=[(("a",), support)], min_count=2)
