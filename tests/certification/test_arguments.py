"""Only a correctly read claim is refuted, and the limits apply while arguments are converted."""

import itertools
from dataclasses import replace

import pytest

import fibad_solver as fs
from tests.support import TABLE_1, run_fibad, write_lines

RESULTS = {
    "frequent itemsets": lambda: fs.frequent_itemsets(TABLE_1, min_count=3),
    "closed itemsets": lambda: fs.frequent_itemsets(TABLE_1, min_count=3, closed=True),
    "contrast patterns": lambda: fs.contrast(TABLE_1, "A", min_count=1),
    "positive border": lambda: fs.positive_border(TABLE_1, min_count=3),
    "negative border": lambda: fs.borders(TABLE_1, min_count=3).negative,
    "transversals": lambda: fs.transversals(TABLE_1),
    "rules": lambda: fs.rules(TABLE_1, min_count=3, min_confidence=0.5),
    "minimum transversal": lambda: fs.minimum_transversal(TABLE_1),
}
CALLS = {
    "positive border": lambda sets: fs.certify(data=TABLE_1, positive=sets, min_count=3),
    "negative border": lambda sets: fs.certify(data=TABLE_1, negative=sets, min_count=3),
    "transversals": lambda sets: fs.certify_transversals(TABLE_1, sets),
}


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "rows", TABLE_1)


def run_certify(*arguments):
    result = run_fibad("certify", "rows", *arguments)
    return result.exit_code, result.stderr.splitlines()[-1]


@pytest.mark.parametrize("kind", RESULTS)
def test_result_is_certified_only_as_its_kind(kind):
    result = RESULTS[kind]()
    for expected_kind, call in CALLS.items():
        if expected_kind == kind:
            assert call(result)
        else:
            with pytest.raises(fs.InputError, match=rf"Expected the {expected_kind}.*: {kind}\. .*fs\.certify"):
                call(result)


@pytest.mark.parametrize(
    ("build_result", "message"),
    [
        (lambda: fs.minimum_transversal(TABLE_1), r"certify_minimum\(edges, members\)"),
        (lambda: fs.transversals(TABLE_1), r"certify_transversals\(edges, sets\)"),
        (lambda: fs.diagram(TABLE_1), r"certify_transversals\(edges, sets\)"),
        (lambda: fs.iter_transversals(TABLE_1), r"certify_transversals\(edges, sets\)"),
        (lambda: fs.frequent_itemsets(TABLE_1, min_count=3).to_frame(), "frequent itemsets"),
    ],
)
def test_wrong_kind_is_reported_before_missing_threshold(build_result, message):
    with pytest.raises(fs.InputError, match=message):
        fs.certify(build_result(), TABLE_1)


def test_streams_and_diagrams_of_transversals_are_claims():
    assert fs.certify_transversals(TABLE_1, fs.diagram(TABLE_1))
    assert fs.certify_transversals(TABLE_1, fs.iter_transversals(TABLE_1))
    with pytest.raises(fs.InputError, match="incomplete"):
        fs.certify_transversals(TABLE_1, fs.iter_transversals(TABLE_1, limit=1))


def test_negative_border_equals_transversals_of_complements():
    borders = fs.borders(TABLE_1, min_count=3)
    edges = borders.positive.complements()
    assert fs.certify_transversals(edges, borders.negative)
    assert fs.certify(data=TABLE_1, negative=fs.transversals(edges), min_count=3)


@pytest.mark.parametrize("extension", ["json", "txt", "spmf", "csv"])
@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("itemsets rows --min-count 3", "frequent itemsets"),
        ("itemsets rows --min-count 2 --max-size 2", "frequent itemsets"),
        ("itemsets rows --min-count 3 --closed", "closed itemsets"),
        ("itemsets rows --top 9 --closed", "closed itemsets"),
        ("transversals rows", "transversals"),
    ],
)
def test_file_of_another_kind_exits_with_2(command, kind, extension):
    path = f"result.{extension}"
    assert run_fibad(*command.split(), "-o", path).exit_code == 0
    for flag in ["--positive", "--negative", "--result"][: 3 if (extension, kind) == ("json", "transversals") else 2]:
        code, message = run_certify("--min-count", 3, flag, path)
        assert (code, f"another kind: {kind}." in message) == (2, True), message


@pytest.mark.parametrize("extension", ["json", "txt", "csv"])
@pytest.mark.parametrize(("side", "flag"), [("negative", "--positive"), ("positive", "--negative")])
def test_file_of_other_border_exits_with_2(side, flag, extension):
    fs.write_sets(fs.borders(TABLE_1, min_count=3).sides[side], path := f"border.{extension}")
    assert run_certify("--min-count", 3, f"--{side}", path)[0] == 0
    code, message = run_certify("--min-count", 3, flag, path)
    assert (code, f"--{side} FILE" in message) == (2, True), message


@pytest.mark.parametrize("extension", ["txt", "csv"])
def test_files_of_patterns_and_itemsets_exit_with_2(extension):
    fs.write_patterns(RESULTS["contrast patterns"](), f"patterns.{extension}")
    code, message = run_certify("--min-count", 3, "--positive", f"patterns.{extension}")
    assert (code, "contrast patterns" in message) == (2, True), message
    fs.write_sets(RESULTS["closed itemsets"](), f"itemsets.{extension}")
    code, message = run_certify("--transversals", f"itemsets.{extension}")
    assert (code, "itemsets" in message) == (2, True), message


@pytest.mark.parametrize("extension", ["json", "txt", "csv"])
def test_file_of_rules_names_the_right_command(extension):
    fs.write_rules(RESULTS["rules"](), path := f"result.{extension}")
    for flags in ("--min-count 3 --positive", "--transversals"):
        code, message = run_certify(*flags.split(), path)
        assert (code, "Rules cannot be certified" in message, "fibad certify DATA" in message) == (2, True, True)


def test_saved_minimum_is_not_refuted_as_another_kind():
    assert run_fibad("minimum", "rows", "-o", "minimum.json").exit_code == 0
    for flags in ("--min-count 3 --result", "--min-count 3 --negative", "--transversals"):
        code, message = run_certify(*flags.split(), "minimum.json")
        assert (code, "another kind: minimum transversal" in message) == (2, True), message


def test_itemset_support_pairs_are_not_refuted_as_border():
    pairs = list(fs.iter_frequent_itemsets(TABLE_1, min_count=3, closed=True))
    with pytest.raises(fs.InputError, match="closed itemsets"):
        fs.certify(pairs, TABLE_1, min_count=3)


def test_border_file_with_non_maximal_set_is_refuted(tmp_path):
    positive = fs.positive_border(TABLE_1, min_count=3).to_lists()
    write_lines(tmp_path / "claim", [*positive, positive[-1][1:]])
    code, message = run_certify("--min-count", 3, "--positive", "claim")
    assert (code, "is not maximal" in message) == (1, True)


@pytest.mark.parametrize("flag", ["--result", "--positive"])
def test_result_for_other_threshold_or_data_exits_with_2(flag):
    fs.save(fs.borders(TABLE_1, min_count=3), "same.json")
    fs.save(fs.borders([TABLE_1[1], *TABLE_1[1:]], min_count=3), "other.json")
    fs.save(fs.positive_border(TABLE_1[1:], min_count=3), "side.json")
    for path, count, cause in (("same", 2, "at count 3, not 2"), ("other", 3, "other data"), ("side", 3, "other data")):
        code, message = run_certify("--min-count", count, flag, f"{path}.json")
        assert (code, cause in message) == (2, True), message


def test_true_result_is_certified_for_reordered_rows():
    assert fs.certify(fs.borders(TABLE_1, min_count=3), TABLE_1[::-1])


@pytest.mark.parametrize("claim", ["{'A'}\n{'B'}\n", "A B:2\n", "A a\n"])
@pytest.mark.parametrize("flags", ["--min-count 3 --positive", "--min-count 3 --negative", "--transversals"])
def test_unknown_label_exits_with_2(tmp_path, claim, flags):
    (tmp_path / "claim").write_text(claim)
    assert run_certify(*flags.split(), "claim")[0] == 2


def test_unknown_label_is_named():
    with pytest.raises(fs.InputError, match=r"item 'oat:2'.*parsed incorrectly.*universe="):
        fs.certify([["A", "oat:2"]], TABLE_1, min_count=3)
    other = replace(fs.borders([["A", "Z"]] * len(TABLE_1), min_count=3), digest=None)
    with pytest.raises(fs.InputError, match="item 'Z'"):
        fs.certify(other, TABLE_1)


def test_larger_universe_is_explicit_or_recorded():
    universe = list("ABCDEFGHZ")
    wider = fs.borders(TABLE_1, min_count=3, universe=universe)
    fs.save(wider, "wider.json")
    assert fs.certify(data=TABLE_1, negative=wider.negative, min_count=3)
    assert fs.certify(data=TABLE_1, negative=wider.negative.to_lists(), min_count=3, universe=universe)
    assert run_certify("--result", "wider.json")[0] == run_certify("--min-count", 3, "--negative", "wider.json")[0] == 0
    assert fs.certify([["Z"]], TABLE_1, min_count=3, universe=universe).witness == {"Z"}


def generate_infinite_sets():
    return ([index, index + 1] for index in itertools.count())


CYCLE = [[index, (index + 1) % 200] for index in range(200)]
UNBOUNDED_CALLS = {
    "diagram": lambda **limits: fs.certify_transversals(CYCLE, fs.diagram(CYCLE), **limits),
    "edges": lambda **limits: fs.certify_transversals(generate_infinite_sets(), [], **limits),
    "one set": lambda **limits: fs.certify_transversals(CYCLE, [itertools.count()], **limits),
    "required": lambda **limits: fs.certify_transversals(CYCLE, [], required=itertools.repeat(0), **limits),
    "edge weights": lambda **limits: fs.certify_transversals(CYCLE, [], edge_weights=itertools.repeat(1), **limits),
    "positive": lambda **limits: fs.certify(generate_infinite_sets(), CYCLE, min_count=1, **limits),
    "pairs": lambda **limits: fs.certify(itertools.repeat(((0,), 2)), CYCLE, min_count=1, **limits),
    "data": lambda **limits: fs.certify(data=generate_infinite_sets(), min_count=1, **limits),
    "universe": lambda **limits: fs.certify(data=CYCLE, min_count=1, universe=itertools.count(), **limits),
    "itemsets": lambda **limits: fs.certify(data=CYCLE, itemsets=generate_infinite_sets(), min_count=1, **limits),
    "minimum": lambda **limits: fs.certify_minimum(CYCLE, itertools.count(), **limits),
    "verified data": lambda **limits: fs.verify("proof", generate_infinite_sets(), **limits),
    "verified weights": lambda **limits: fs.verify("proof", [[1]], edge_weights=itertools.repeat(1), **limits),
}


@pytest.mark.parametrize("argument", UNBOUNDED_CALLS)
def test_limits_apply_during_argument_conversion(argument):
    fs.certify_transversals([[1]], [[1]], save_to="proof")
    for limits, cause in (({"time_limit": 0.02}, "time limit"), ({"memory_limit": "200kB"}, "memory limit")):
        certificate = UNBOUNDED_CALLS[argument](**limits)
        assert (certificate.status, cause in certificate.reason) == ("unknown", True)
