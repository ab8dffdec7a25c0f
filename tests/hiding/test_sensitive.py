import pytest

import fibad_solver as fs
from fibad_solver.hiding.sensitive import SensitiveRule, read_sensitive

LABELS = [
    "whole milk",
    "tea",
    "jam",
    "nuts, salted",
    "ice",
    "cream",
    "ice cream",
    "no #5",
    "#vegan",
    "age=>30",
    "=>",
    "007",
    "7",
]


def parse_text(tmp_path, text, labels=LABELS):
    path = tmp_path / "sensitive.txt"
    path.write_bytes(text.encode())
    return read_sensitive(path, [labels])


@pytest.mark.parametrize(
    ("line", "items"),
    [
        ("tea jam", ["tea", "jam"]),
        ("tea\tjam  # support: 3 => many", ["tea", "jam"]),
        ('"whole milk" tea', ["whole milk", "tea"]),
        ("whole milk", ["whole milk"]),
        ("whole milk, tea,jam,,", ["whole milk", "tea", "jam"]),
        ('{tea, "nuts, salted"}', ["tea", "nuts, salted"]),
        ('"no #5" tea #5', ["no #5", "tea"]),
        ('age=>30 "=>"', ["age=>30", "=>"]),
        ('"ice cream"', ["ice cream"]),
        ("ice, cream", ["ice", "cream"]),
        ("7 007", ["7", "007"]),
    ],
)
def test_itemset_syntax(tmp_path, line, items):
    assert parse_text(tmp_path, f"\ufeff# sensitive\r\n\r\n{line}\r\n") == [frozenset(items)]


@pytest.mark.parametrize(
    "line", ['"whole milk" tea => jam # 0.9', "whole milk, tea => jam", "{whole milk,tea} => {jam}"]
)
def test_rule_syntax(tmp_path, line):
    assert parse_text(tmp_path, line) == [SensitiveRule(["whole milk", "tea"], ["jam"])]


def test_numbers_resolve_to_the_label_type_of_the_data(tmp_path):
    assert parse_text(tmp_path, '1 "2"\n3,1', [1, 2, 3]) == [{1, 2}, {1, 3}]
    assert parse_text(tmp_path, "1 2", ["1", "2", "x"]) == [{"1", "2"}]
    assert parse_text(tmp_path, '1\n"1"', ["1", 1]) == [{1}, {"1"}]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tea jma", "'jma' does not occur. Did you mean 'jam'"),
        ("whole mlik", "Did you mean 'whole milk'"),
        ("tea, whole mlik", "'whole mlik' does not occur. Did you mean 'whole milk'"),
        ("whole milk tea", "Did you mean 'whole milk'"),
        ('"whole milk tea', "does not occur"),
        ("07", "does not occur"),
        ("ice cream", 'could be {cream, ice} or {"ice cream"}'),
        ("tea => jam => ice", "one =>"),
        ("tea =>", "both sides"),
        ("{}", "empty set"),
        ("#vegan tea", "would start a comment"),
        ("tea, no #5", "would start a comment"),
    ],
)
def test_ambiguous_or_unknown_item_is_refused(tmp_path, line, message):
    with pytest.raises(fs.InputError, match=f"line 2: .*{message}"):
        parse_text(tmp_path, f"tea\n{line}\n")


@pytest.mark.parametrize("header", ["Itemset", "Sensitive itemsets:", '"Item 1";"Item 2"', "sep=;\n;\nPATTERNS;"])
def test_conventional_header_is_skipped(tmp_path, header):
    assert parse_text(tmp_path, f"{header}\ntea;jam\n", ["tea", "jam"]) == [{"tea", "jam"}]


@pytest.mark.parametrize(
    ("first", "label"),
    [
        ("Patterns of May", "rice"),
        ("rcie", "rice"),
        ("zzz", "rice"),
        ("rules", "rolls"),
        ("Itemset", "itemset"),
        ("Item 1,Item 2", "item1"),
        ("Item 1,Item 2", 2),
        ("item 7", 3),
        ("itemset,jam", "rice"),
        ("itemset\npatterns", "ox"),
        ("sep=9", "sep=8"),
    ],
)
def test_first_line_that_could_be_a_pattern_is_not_skipped(tmp_path, first, label):
    with pytest.raises(fs.InputError, match=r"does not occur.*title"):
        parse_text(tmp_path, f"{first}\njam\n", ["jam", label])


def test_header_after_a_pattern_is_refused(tmp_path):
    with pytest.raises(fs.InputError, match=r"line 2.*does not occur\.$"):
        parse_text(tmp_path, "jam\nitemset\n", ["jam"])


def test_table_of_rules_is_refused(tmp_path):
    with pytest.raises(fs.InputError, match="table of rules"):
        parse_text(tmp_path, '"Antecedent";"Consequent"\ntea;jam\n')


def test_unicode_normalization_forms_match(tmp_path):
    assert parse_text(tmp_path, "e\u0301 \xe0", ["\xe9", "a\u0300"]) == [{"\xe9", "a\u0300"}]


def test_sensitive_item_may_be_an_equal_number_of_another_type():
    hiding = fs.hide([[1, 2], [1, 2], [1], [2]], [[1.0, 2]], min_count=2, effort=0, randomize=False)
    assert sum({1, 2} <= row for row in hiding.data) == 1
