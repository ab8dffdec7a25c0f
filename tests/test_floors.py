"""A smoke test of every dependency. `make floors` runs it on the oldest releases that are allowed."""

import pandas as pd
import pytest

import fibad_solver as fs
from fibad_solver.cli.app import COMMANDS
from tests.support import run_fibad, write_lines

ORDERS = pd.DataFrame({"order": [1, 1, 2, 2, 3], "item": ["tea", "milk", "tea", "milk", None]})


@pytest.mark.parametrize("command", [[], *([command.__name__] for command in COMMANDS)], ids=str)
def test_help_shows_no_value_after_flag(command):
    outcome = run_fibad(*command, "--help")
    assert outcome.exit_code == 0 and "Usage" in outcome.stdout and "<bool>" not in outcome.stdout


@pytest.mark.parametrize(("extension", "method"), [("csv", "csv"), ("parquet", "parquet"), ("xlsx", "excel")])
def test_tables(tmp_path, extension, method):
    getattr(ORDERS, f"to_{method}")(path := tmp_path / f"orders.{extension}", index=False)
    columns = "--transaction-col", "order", "--item-col", "item"
    assert run_fibad("borders", path, *columns, "--min-count", 2, "--only", "positive").stdout == "milk tea\n"


def test_scanning_parquet_by_row_range(tmp_path):
    ORDERS.to_parquet(path := tmp_path / "orders.parquet", index=False, row_group_size=2)
    data = fs.scan_transactions(path, where="item = 'tea'", partition_size=16)
    assert fs.positive_border(data, min_count=2).to_lists() == [["tea"]]


def test_frame_input_and_frame_and_page_output(tmp_path):
    result = fs.borders(fs.as_transactions(ORDERS, transaction_col="order", item_col="item"), min_count=2)
    assert result.positive.to_frame()["itemsets"].tolist() == [{"milk", "tea"}]
    fs.write_report(result, tmp_path / "page.html")
    assert "<svg" in (tmp_path / "page.html").read_text()


def test_p_values_and_pattern_features():
    assert fs.contrast([["ill", "a"], ["b"]], "ill").p_value.tolist() == pytest.approx([0.5])
    frame = pd.DataFrame({"age": [20, 30, 40, 50], "plan": ["a", "b", "a", None]})
    transformer = fs.PatternTransformer(max_features=2)
    assert transformer.fit_transform(frame, [0, 0, 1, 1]).tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
    assert transformer.get_feature_names_out().tolist() == ["age<40", "age>=40"]


@pytest.mark.parametrize("backend", ["sat", "cp-sat"])
def test_solvers(tmp_path, backend):
    edges = write_lines(tmp_path / "edges.txt", [[1, 2], [2, 3]])
    assert run_fibad("transversals", edges, "--backend", backend).stdout == "2\n1 3\n"


def test_dask_cluster():
    import distributed

    with distributed.Client(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as client:
        assert fs.transversals([[1, 2], [2, 3]], backend="mmcs", executor=client).to_lists() == [[2], [1, 3]]
