import html
import json
import os
import random
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fibad_solver as fs
from tests.report.examples import BACKENDS, METHODS, build_approximation
from tests.support import TABLE_1, run_fibad, write_lines

SPECIAL_LABELS = ["<script>alert(1)</script>", r"$\nope$", "</svg><img src=x>", "牛乳\x00", "w" * 500]


@pytest.fixture
def render_page(tmp_path):
    def write(result):
        fs.write_report(result, tmp_path / "page.html")
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return write


def extract_text(markup):
    """Return the visible text outside the figures."""
    return " ".join(html.unescape(re.sub(r"(?s)<(style|svg|script)\b.*?</\1>|<[^>]*>", " ", markup)).split())


def test_exact_borders_list_most_frequent_sets_first(render_page):
    text = extract_text(render_page(fs.borders([["a", "b"]] * 7 + [["c"]] * 93, min_support=0.07)))
    assert "Exact Complete Not certified" in text
    assert "7% at least 7 of 100 rows" in text
    assert "c 93 93% a b 7 7%" in text


def test_borders_with_data_list_pairs_and_negative_supports(tmp_path):
    data = write_lines(tmp_path / "shop.txt", [list("abc")] * 4 + [list("ab")] * 3 + [list("ad")] * 2 + [list("z")] * 3)
    outcome = run_fibad("borders", data, "--min-count", 4, "-o", tmp_path / "page.html", "--title", "Our <shop>")
    text = extract_text((tmp_path / "page.html").read_text())
    assert outcome.exit_code == 0 and re.search(
        r"Our <shop> From shop.txt Read as .*\. Frequent means in at least 4 of the 12 baskets \(33.3%\)", text
    )
    assert "support a b 7 58.3% a c 4 33.3% b c 4 33.3%" in text and "support z 3 25% d 2 16.7%" in text
    run_fibad("borders", data, "--min-count", 4, "-o", tmp_path / "saved.json")
    reported = run_fibad("report", tmp_path / "saved.json", "--data", data, "--title", "Our <shop>", "-o", "-")
    assert extract_text(reported.stdout) == text
    with pytest.raises(fs.InputError, match="other data"):
        fs.write_report(fs.load(tmp_path / "saved.json"), tmp_path / "page.html", data=TABLE_1)


def test_long_border_without_supports_lists_items(render_page):
    text = extract_text(render_page(fs.borders([["a", item] for item in range(7)], min_count=1)))
    assert "how many of the 21 sets contain each item. items sets support 0 6 28.6%" in text


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (
            "itemsets --min-count 3 --closed",
            "one basket a line. Each itemset occurs in at least 3 of the 6 baskets (50%)",
        ),
        ("itemsets --top 4", "items size baskets support C E 2 4 66.7%"),
        ("rules --min-count 3 --min-confidence 80%", "confidence lift F H 3 50% 100% 1.50 B C 3 50% 100% 1.20"),
        ("rules --min-count 3 --min-confidence 0 --consequent C --sort support", "What leads to C From data.txt"),
        ("rules --min-count 6 --min-confidence 1", "No rule meets these conditions"),
        ("contrast --target E --max-other 1", "growth p-value C 1 4 100% 1 50% 2.0 0.33"),
        ("contrast --target E --min-count 4", "No pattern meets these conditions"),
    ],
)
def test_command_page_equals_report_of_saved_json(tmp_path, command, expected):
    name, *flags = command.split()
    for output in "page.html", "saved.json":
        assert (
            run_fibad(name, write_lines(tmp_path / "data.txt", TABLE_1), *flags, "-o", tmp_path / output).exit_code == 0
        )
    text = extract_text((tmp_path / "page.html").read_text())
    assert expected in text and text == extract_text(run_fibad("report", tmp_path / "saved.json", "-o", "-").stdout)


@pytest.mark.parametrize(
    "corruption", [('"count": 3', '"count": 5'), ('"rows": 6', '"rows": 0'), ('"antecedents"', '"x"')]
)
def test_corrupt_rules_are_rejected(tmp_path, corruption):
    fs.write_rules(fs.rules(TABLE_1, min_count=3, min_confidence=1), saved := tmp_path / "saved.json")
    outcome = run_fibad("report", "-", "-o", "-", stdin=saved.read_text().replace(*corruption))
    assert (outcome.exit_code, outcome.stdout) == (2, "") and "damaged" in outcome.stderr


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("rows", "figure_count"), [([["B", "C"], ["C"]], 1), ([["Z"]], 0)])
def test_recounted_rules_with_count_zero_are_saved_and_reported(render_page, tmp_path, rows, figure_count):
    rules = fs.as_transactions(rows).counted(fs.rules(TABLE_1, min_count=3, min_confidence=1))
    fs.write_rules(rules, saved := tmp_path / "saved.json", source="test")
    page = render_page(saved)
    assert "F H 0 0% - -" in extract_text(page) and "nan" not in extract_text(page)
    assert page.count("<svg") == len(fs.plot_rules(rules).axes[0].collections[0].get_offsets()) == figure_count


def test_page_uses_noun_of_layout_and_states_what_was_dropped(render_page):
    sales = pd.DataFrame({"order": [1, 1, 2, 2, 3], "item": list("ababa"), "quantity": [1, 1, 1, 1, -1]})
    baskets = fs.as_transactions(sales, transaction_col="order", item_col="item", drop_returns=True)
    text = extract_text(render_page(fs.rules(baskets, min_count=2, min_confidence=1)))
    assert f"Read as {baskets.layout}." in text and "without 1 row" in baskets.layout
    assert "2 baskets contain its condition" in text and " row" not in text.replace(baskets.layout, "")
    table = fs.as_transactions(pd.DataFrame({"a": list("xxy"), "b": list("uuv")}), layout="table")
    assert "basket" not in extract_text(render_page(fs.rules(table, min_count=2, min_confidence=1)))


def test_contrast_page_leads_with_significant_patterns(render_page):
    rows = [["t", "rare"]] * 12 + [["t", "common"]] * 20 + [["t"]] * 18 + [["common"]] * 20 + [["other"]] * 30
    text = extract_text(render_page(fs.contrast(rows, "t", max_other=20)))
    assert re.search(r"Significant 1 of 2 .* Significant patterns .* rare 1 12 .* may be chance .* common 1 20 ", text)
    assert "No pattern is significant" not in text
    for options in {}, {"max_p_value": 0.05}:
        text = extract_text(render_page(fs.contrast(TABLE_1, "E", **options)))
        assert "No pattern is significant" in text and "Significant patterns" not in text


def test_many_rules_give_small_page(render_page):
    rules = fs.rules([random.Random(row).sample(range(12), 8) for row in range(50)], min_count=1, min_confidence=0)
    text = render_page(rules)
    assert len(rules) > 10**5 and len(text) < 500_000 and "<image" not in text
    assert f"it is {rules.lift.max():.2f} times as likely" in extract_text(text)


def test_approximation_is_shown_beside_exact_borders(render_page):
    result = replace(build_approximation(), certified=True)
    text = extract_text(render_page(result))
    assert "Approximated by hr" in text and "proof of their duality" in text
    assert f"sets {len(result.reference.positive)} {len(result.positive)} mean size" in text
    assert "distance 0.375" in text and "distance 0.625" in text and "uncovered 0" in text


def test_dual_pair_is_not_described_as_an_approximation(render_page):
    pair = fs.certify(positive=[[1]], negative=[[2]]).borders
    text = extract_text(render_page(pair))
    assert "Dual borders" in text and "not checked against data" in text and "approximat" not in text.lower()
    with pytest.raises(fs.InputError, match="record only that they are dual"):
        fs.certify(pair, [[1], [1], [2]], min_count=2)
    assert fs.certify(data=[[1], [1], [2]], min_count=2, positive=pair.positive, negative=pair.negative)


@pytest.mark.parametrize(
    ("build_result", "expected"),
    [
        (lambda: replace(fs.borders([[1]], min_count=1), certified=True), "a proof of the borders was checked"),
        (lambda: fs.borders([[1]], min_count=2), "the empty set"),
        (lambda: fs.borders([[]], min_count=1, only="negative"), "It has no sets"),
        (lambda: fs.Borders(fs.SetFamily.from_sets([[1]]).mark_incomplete(), None), "Incomplete: sets are missing"),
        (lambda: fs.SetFamily.from_sets([range(5000)]), "and 4,960 more"),
        (lambda: fs.SetFamily.from_sets([]).mark_incomplete(), "0 sets before a limit was reached"),
        (lambda: fs.Comparison.from_rows("methods", []), "0 of 0 runs"),
        (lambda: BACKENDS, "3 of 6 runs finished"),
    ],
)
def test_page_describes_result(render_page, build_result, expected):
    assert expected in extract_text(render_page(build_result()))


def test_labels_are_escaped_and_nothing_is_fetched(render_page):
    for text in render_page(fs.borders([SPECIAL_LABELS], min_count=1)), render_page(BACKENDS):
        assert "&lt;script&gt;" in text and r"$\nope$" in text
        assert not re.search(r"<script|<img|<link|\x00|url\((?!#)|href=\"(?!#)", text)


def test_labels_are_escaped_on_sortable_pages(tmp_path):
    rows = [SPECIAL_LABELS, SPECIAL_LABELS[1:3]]
    rules = fs.rules(rows, min_count=1, min_confidence=1, consequent=SPECIAL_LABELS[:1])
    for result in rules, fs.contrast(rows, SPECIAL_LABELS[0]), fs.frequent_itemsets(rows, top=9):
        fs.write_report(result, tmp_path / "page.html", source=SPECIAL_LABELS[2])
        text = (tmp_path / "page.html").read_text(encoding="utf-8")
        assert text.count("<script") == 1 and not re.search(r"<img|\x00", text)


def test_million_sets_give_small_page(render_page):
    pairs = np.stack(np.divmod(np.arange(10**6), 1000), axis=1) + np.array([0, 1000])
    family = fs.SetFamily(np.arange(0, 2 * 10**6 + 1, 2), pairs.ravel(), tuple(range(2000)), np.arange(10**6), 10**6)
    text = render_page(family)
    assert len(text) < 100_000
    assert "The 200 most frequent of 1,000,000 sets" in extract_text(
        text
    ) and "support 999 1999 2 999,999 99.9999%" in extract_text(text)


def test_command_accepts_every_result_kind(tmp_path):
    fs.save(fs.transversals([["format", "fibad-comparison"]]), tmp_path / "sets.json")
    fs.sweep(TABLE_1).save(tmp_path / "sweep.json")
    assert "A family of sets" in run_fibad("report", tmp_path / "sets.json", "-o", "-").stdout
    piped = run_fibad("report", "-", "-o", "-", stdin=(tmp_path / "sweep.json").read_text())
    assert "Comparison of thresholds" in piped.stdout and piped.stdout.count("<svg") == 3


@pytest.mark.parametrize("extension", ["tex", "md", "csv", "txt"])
@pytest.mark.parametrize("comparison", [METHODS, BACKENDS], ids=["methods", "backends"])
def test_command_writes_same_table_as_compare(tmp_path, comparison, extension):
    comparison.save(tmp_path / "runs.json")
    comparison.save(expected := tmp_path / f"expected.{extension}")
    assert run_fibad("report", tmp_path / "runs.json", "-o", actual := tmp_path / f"actual.{extension}").exit_code == 0
    assert actual.read_text() == expected.read_text()
    assert comparison is BACKENDS or "distance" in actual.read_text()


def test_command_writes_summary_csv_on_request(tmp_path):
    BACKENDS.save(tmp_path / "runs.json")
    assert "PAR-2" in run_fibad("report", tmp_path / "runs.json", "-o", "-", "--format", "summary-csv").stdout


def test_command_keeps_output_on_invalid_input(tmp_path):
    (tmp_path / "page.html").write_text("old")
    (tmp_path / "data.txt").write_text("1 2\n")
    for source in "data.txt", "missing.json", "page.html":
        outcome = run_fibad("report", tmp_path / source, "-o", tmp_path / "page.html")
        assert outcome.exit_code == 2 and source in outcome.stderr
    assert (tmp_path / "page.html").read_text() == "old"


# The pages' Content-Security-Policy blocks injected scripts, so an outer page measures them in phone-sized frames.
FRAMES = """<script>onload = () => { document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    figures: [...page.querySelectorAll("svg")].filter(figure => figure.clientWidth > 250).length,
    foreign: page.querySelectorAll("main script, img").length,
    sorted: [...page.querySelectorAll("th:last-child button")].flatMap(button => [0, 1].map(() =>
      (button.click(), page.querySelector(".sortable tbody td:last-child").textContent))),
    searched: [...page.querySelectorAll(".search:not([hidden]) input")].map(box => (
      box.value = " d  a", box.dispatchEvent(new Event("input", {bubbles: true})),
      [...page.querySelectorAll(".rules tbody tr")].filter(row => row.offsetHeight).length)),
    textColour: getComputedStyle(page.querySelector("svg text")).fill,
  }))) }</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_pages_fit_phone_in_dark_mode(tmp_path):
    results = [
        fs.borders([SPECIAL_LABELS], min_count=1),
        fs.rules(TABLE_1, min_count=1, min_confidence=0, sort="support"),
        METHODS,
    ]
    for index, result in enumerate(results):
        fs.write_report(result, tmp_path / f"{index}.html")
    frames = "".join(f'<iframe src="{index}.html" width="360"></iframe>' for index in range(len(results)))
    (tmp_path / "frames.html").write_text(FRAMES + frames)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --blink-settings=preferredColorScheme=0"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    outcome = subprocess.run(
        [*command, (tmp_path / "frames.html").as_uri()], capture_output=True, text=True, timeout=600
    )
    measurements = json.loads(re.search(r"<body>(.*)</body>", outcome.stdout)[1])
    assert [measurement.pop("sorted") for measurement in measurements] == [[], ["6.00", "0.50"], []]
    match_count = sum(rule.antecedent | rule.consequent >= {"A", "D"} for rule in results[1][:200])
    assert [measurement.pop("searched") for measurement in measurements] == [[], [match_count], []] and match_count
    assert [measurement.pop("figures") > 0 for measurement in measurements] == [True] * 3
    assert measurements == [{"overflow": 0, "foreign": 0, "textColour": "rgb(230, 234, 240)"}] * 3
