"""Jobs and inputs that cannot be scanned, data that changes, and workers that die."""

import gc
import os
import signal

import pytest

import fibad_solver as fs
from fibad_solver.io import partitions
from fibad_solver.runtime.errors import bind_variable, uses_flag_names
from tests.scanning import inputs
from tests.support import write_lines

ROWS = inputs.generate_rows(0, range(7))


@pytest.fixture
def path(tmp_path):
    return write_lines(tmp_path / "rows.dat", ROWS)


@pytest.mark.parametrize(
    "job",
    [
        fs.as_transactions,
        fs.transversals,
        lambda data: fs.approximate(data, min_count=5),
        lambda data: fs.contrast(data, 1, min_count=5),
        lambda data: fs.hide(data, [[1, 2]], min_count=5),
        lambda data: fs.sweep(data, min_support=[0.5]),
    ],
)
def test_other_jobs_fail_before_any_pass(job, path):
    data = fs.scan_transactions(path)
    path.unlink()
    with pytest.raises(fs.InputError, match="needs all rows in memory"):
        job(data)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,2\n3,4\n", {"bins": 2}, "give the edges"),
        ("order,item,n\n1,tea,2\n1,jam,2\n", {"count_col": "n"}, "cannot be scanned with count_col"),
        ("order,item\n", {}, "has no transactions"),
        ("tea,jam\ntea\n", {"drop_item": "ham"}, "'ham' does not occur"),
        ("1 2 #SUP: 3\n1 #SUP: 4\n", {}, "result"),
        ("order,item,qty\n" + "1,tea,1\n" * 2100 + "2,jam,-1\n", {}, r"partition .*from byte 1\d,.*as for a return"),
        ("id,cart\n" + "1,tea\n" * 2100 + "2,tea;jam\n", {"layout": "baskets", "item_col": "cart"}, "separator"),
        ("a,NA\n" * 1300 + "NA,b\n", {"layout": "baskets", "header": False}, "'NA' is padding.*drop_item"),
        (
            "k,a,b\nx,c\n" + "y,c,NA\n" * 1500 + "y,NA,c\n" * 1500,
            {"layout": "baskets", "header": True, "where": "k = 'y'"},
            "'NA' is padding.*drop_item",
        ),
        ("1 2\n3\n" * 1100 + "4 x\n", {}, r"from byte 6,.*'x' stands among integers"),
        ("a,b,c\n" + "1,0,1\n0,1,1\n" * 600 + "99,0,1\n", {}, "look one-hot, but not 'a'"),
        ("1 2\n", {"sample_size": "big"}, "sample_size must be a size"),
        ("tea,jam\n", {"spill_directory": "missing"}, "spill_directory must be an existing directory"),
    ],
    ids=range(13),
)
def test_invalid_input(text, options, message, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_HEAD_SIZE", 5000)
    (path := tmp_path / "data.txt").write_text(text)
    with pytest.raises(fs.InputError, match=message):
        len(fs.scan_transactions(path, partition_size=6000, **options))


@pytest.mark.parametrize("source", ["-", "missing.dat"])
def test_source_must_be_a_regular_file(source):
    with pytest.raises(fs.InputError, match="not a regular file"):
        fs.scan_transactions(source)


@pytest.mark.parametrize("change", ["append", "delete", "edit with the same size and time"])
def test_changed_file_is_named(change, path):
    data, status, text = fs.scan_transactions(path, partition_size=200), path.stat(), path.read_text()
    assert len(data) == len(ROWS)
    path.write_text(text + "1 2\n" if change == "append" else text.replace("3", "8", 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    if change == "delete":
        path.unlink()
    with pytest.raises(fs.InputError, match=r"rows\.dat.* has changed"):
        fs.borders(data, min_count=5)


@pytest.mark.parametrize("damaged", [slice(10, 60), slice(-20, None)], ids=["pages", "footer"])
def test_damaged_partition_is_named(damaged, tmp_path):
    inputs.write_frame(inputs.build_onehot_frame(inputs.generate_rows(0)), tmp_path, "parquet", file_count=5)
    content = bytearray((tmp_path / "part4.parquet").read_bytes())
    content[damaged] = b"\xff" * len(content[damaged])
    (tmp_path / "part4.parquet").write_bytes(content)
    with pytest.raises(fs.InputError, match=r"part4\.parquet"):
        fs.borders(fs.scan_transactions(tmp_path), min_count=5)


def test_spill_files_are_deleted_with_the_data(tmp_path):
    (spill_directory := tmp_path / "spill").mkdir()
    (path := tmp_path / "long.csv").write_text("order,item\n1,tea\n2,tea\n1,jam\n")
    data = fs.scan_transactions(path, spill_directory=spill_directory)
    assert (len(data), len(list(spill_directory.glob("*/*")))) == (2, 1)
    del data
    gc.collect()
    assert not list(spill_directory.iterdir())


def test_limit_gives_no_partial_result_from_the_sample(tmp_path):
    data = fs.scan_transactions(write_lines(tmp_path / "rows.dat", [range(40)] * 3), layout="baskets")
    with pytest.raises(fs.MemoryLimitError) as failure:
        fs.frequent_itemsets(data, min_count=2, memory_limit="1MB")
    assert failure.value.partial is None


def test_killed_worker_causes_no_loss_or_duplicate(path):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        data, worker_pids = fs.scan_transactions(path, partition_size=40), list(client.run(os.getpid).values())

        def kill_worker_during_scan(stage, count):
            if stage == "partitions" and count == 4 and worker_pids:
                os.kill(worker_pids.pop(), signal.SIGKILL)

        assert len(data) == len(ROWS)
        with fs.watching(kill_worker_during_scan):
            result = fs.borders(data, min_count=9, executor=client)
    expected = fs.borders(ROWS, min_count=9)
    assert not worker_pids
    assert (result, result.positive.supports.tolist()) == (expected, expected.positive.supports.tolist())


@pytest.mark.parametrize("open_data", [fs.read_transactions, fs.scan_transactions])
def test_source_that_is_not_a_path_is_rejected(open_data):
    for source in (["a.csv"], b"a.csv", inputs.build_onehot_frame(ROWS)):
        with pytest.raises(fs.InputError, match="Expected the path"):
            open_data(source)


@pytest.mark.parametrize(("second_date", "basket_count"), [("2024-01-02", None), ("2024-01-01", 20), ("", 20)])
def test_order_numbers_that_restart_in_each_file_are_not_merged(second_date, basket_count, tmp_path):
    for index, date in enumerate(["2024-01-01", second_date]):
        rows = "".join(f"{order},{item}{index},{date}\n" for order in range(20) for item in "ab")
        (tmp_path / f"{index}.csv").write_text(f"order,item,date\n{rows}")
    for open_data in (fs.read_transactions, fs.scan_transactions):
        if basket_count:
            assert len(open_data(tmp_path)) == basket_count
            continue
        with pytest.raises(fs.AmbiguousFormatError, match=r"transaction_col=\['order', 'date'\]"):
            len(open_data(tmp_path))
        assert len(open_data(tmp_path, transaction_col=["order", "date"])) == 40


def test_error_in_a_worker_names_flags_in_a_command(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_HEAD_SIZE", 5000)
    (path := tmp_path / "data.csv").write_text("order,item,qty\n" + "1,tea,1\n" * 2100 + "2,jam,-1\n")
    with bind_variable(uses_flag_names, True), pytest.raises(fs.AmbiguousFormatError, match="add: --drop-returns"):
        len(fs.scan_transactions(path, partition_size=6000))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("order,item,note\n" + "1,tea,\n" * 900 + '2,jam,"a\nb"\n' * 1500, {}),
        ("a,b,c\nb,c\n" * 600 + "c,d,NA\n" * 1500, {"layout": "baskets", "header": False}),
        ("Item 1,Item 2\n" + "a,b\n" * 1500 + "c,NA\n" * 1500, {"drop_item": "NA"}),
        ("Item 1,Item 2\n" + "c,NA\n" * 1500 + "NA,b\n" * 1500, {"drop_item": "NA"}),
    ],
    ids=["quoted line ends", "item NA", "late padding", "early padding"],
)
def test_rows_that_differ_from_the_first_ones_are_read(text, options, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_HEAD_SIZE", 5000)
    (path := tmp_path / "data.csv").write_text(text)
    (expected_path := tmp_path / "expected.csv").write_text(text.replace("NA", "") if "drop_item" in options else text)
    expected = fs.read_transactions(expected_path, **({} if "drop_item" in options else options))
    assert fs.scan_transactions(path, partition_size=6001, **options).multiset_digest == expected.multiset_digest


def test_layout_reports_the_columns_and_all_omitted_rows(tmp_path):
    rows = "".join(f"{order},tea,1,x\n{order},NULL,1,x\n{order},jam,-1,x\n{order},ham,1,y\n" for order in range(1500))
    (path := tmp_path / "data.csv").write_text(f"order,item,qty,shop\n{rows}")
    options = {"drop_returns": True, "where": "shop = 'x'"}
    expected = fs.read_transactions(path, **options).layout
    assert expected.count("1,500 rows") == 3
    assert fs.scan_transactions(path, partition_size="30kB", **options).layout == f"{expected}, in 3 partitions"


def test_order_of_omissions_is_independent_of_their_partitions(tmp_path):
    (path := tmp_path / "data.csv").write_text("order,item,qty\n1,NULL,1\n" + "1,a,1\n2,b,-1\n" * 1500 + ",,\n")
    expected = fs.read_transactions(path, drop_returns=True).layout
    assert fs.scan_transactions(path, partition_size=6000, drop_returns=True).layout == f"{expected}, in 4 partitions"


@pytest.mark.parametrize("line", ['{"order": 1, "item": "tea"}\n', '["tea"]\n'])
def test_malformed_json_error_names_the_input_file(line, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_HEAD_SIZE", 5000)
    (path := tmp_path / "data.jsonl").write_text(line * 1500 + line[:4] + "\n" + line)
    with pytest.raises(fs.InputError, match=r'Malformed JSON in file "[^"]*data\.jsonl"'):
        len(fs.scan_transactions(path, partition_size=6000))
