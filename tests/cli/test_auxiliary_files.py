"""Saved results, borders, weights and sensitive patterns as the input of a command."""

import json
from pathlib import Path

import pytest

import fibad_solver as fs
from tests.support import run_fibad

DATA = ("data.txt", "--min-count", 2)


@pytest.fixture(autouse=True)
def create_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.txt").write_text("a b c\na b c\na b\nd\nd\n")
    Path("empty.txt").touch()
    Path("lists.json").write_text('[["a", "b"]]')
    run_fibad("borders", *DATA, "-o", "saved.json")
    run_fibad("rules", *DATA, "--min-confidence", 1, "-o", "rules.json")


@pytest.mark.parametrize("command", ["approximate {}", "recommend {} a", "itemsets data.txt --positive {}"])
def test_saved_result_can_be_piped(command):
    piped = run_fibad(*command.format("-").split(), stdin=Path("saved.json").read_text())
    from_file = run_fibad(*command.format("saved.json").split())
    assert (piped.exit_code, piped.stdout) == (0, from_file.stdout)
    assert piped.stderr == from_file.stderr.replace("saved.json", "standard input")


@pytest.mark.parametrize("name", ["sets.txt", "sets.csv", "sets.json", "sets.spmf"])
@pytest.mark.parametrize("piped", [False, True])
def test_hide_reads_border_in_every_format(name, piped):
    run_fibad("borders", *DATA, "--only", "positive", "-o", name)
    source = "-" if piped else name
    outcome = run_fibad(
        "hide", *DATA, "--sensitive", source, "--effort", 0, "-o", "out.txt", stdin=Path(name).read_text()
    )
    assert "2, and 0 already hidden" in outcome.stdout


def test_json_list_of_lists_is_read_as_sets():
    assert fs.read_sensitive("lists.json", [["a", "b"]]) == [{"a", "b"}]
    assert run_fibad("itemsets", "data.txt", "--positive", "lists.json", "--count").stdout == "3\n"


@pytest.mark.parametrize("delimiter", ",;\t")
def test_sensitive_file_saved_by_spreadsheet(delimiter):
    rows = [["whole milk", "tea", "tea #2", "jam"]]
    Path("sensitive.csv").write_text("whole milk,tea\r\njam,\r\n,\r\n".replace(",", delimiter))
    assert fs.read_sensitive("sensitive.csv", rows) == [{"whole milk", "tea"}, {"jam"}]
    Path("sensitive.csv").write_text(f"jam{delimiter}tea #2")
    with pytest.raises(fs.InputError, match="would start a comment"):
        fs.read_sensitive("sensitive.csv", rows)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("sensitive_text", ["crème thé", "itemset,size\ncrème thé,2"])
def test_sensitive_file_encoding(encoding, sensitive_text):
    Path("data.txt").write_text("crème thé\n" * 2, encoding)
    hide = ("hide", *DATA, "--sensitive", "sensitive.txt", "--effort", 0, "-o", "out.txt", "--encoding", encoding)
    Path("sensitive.txt").write_text(sensitive_text, encoding)
    assert "1, and 0 already hidden" in run_fibad(*hide).stdout
    Path("sensitive.txt").write_text(sensitive_text, "utf-8")
    assert "--sensitive-encoding" in run_fibad(*hide).stderr
    assert "1, and 0 already hidden" in run_fibad(*hide, "--sensitive-encoding", "utf-8").stdout


@pytest.mark.parametrize("arrow", ["=>", "==>"])
def test_quoted_arrow_label_is_not_a_rule(arrow):
    rows = [["1x", arrow, "a"]]
    fs.write_sets(rows, "sets.txt")
    assert fs.read_sensitive("sets.txt", rows) == [set(rows[0])]
    rules = fs.rules(rows, min_count=1, min_confidence=1)
    fs.write_rules(rules, "rules.txt")
    expected = [fs.SensitiveRule(rule.antecedent, rule.consequent) for rule in rules]
    assert fs.read_sensitive("rules.txt", rows) == expected


@pytest.mark.parametrize("line", ['"say \\"hi\\"" 0', '"say ""hi""",0', '# costs\nsay "hi";0.0'])
def test_weighted_item_may_contain_quotes(line):
    Path("edges.json").write_text(json.dumps([["a", 'say "hi"']]))
    Path("weights.txt").write_text(line)
    assert run_fibad("transversals", "edges.json", "--weights", "weights.txt").stdout == '"say \\"hi\\""\na\n'


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("transversals - --weights -", "Only one file can be standard input"),
        ("itemsets - --positive -", "Only one file can be standard input"),
        ("transversals data.txt --weights empty.txt", "empty.txt has no weights"),
        ("itemsets data.txt --positive empty.txt", "empty.txt has no sets"),
        ("approximate -", "give a threshold"),
        ("approximate saved.json --miner apriori", "--miner requires transactions"),
        ("approximate saved.json --min-count 2", "saved.json is a saved result, not transactions"),
        ("approximate rules.json", "it is a table of rules"),
        ("report saved.json -o rules.json", "Cannot write a report as .json"),
        ("sweep data.txt -o sizes.xlsx", "Cannot write a table as .xlsx"),
        ("compare data.txt -o times.parquet", "Cannot write a table as .parquet"),
    ],
)
def test_misused_file_is_named_in_error(command, message):
    outcome = run_fibad(*command.split(), stdin="a b\n")
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert message in outcome.stderr
