"""Every job gives the same result on partitioned data as in memory, whatever the sample."""

import random
from dataclasses import replace

import pandas as pd
import pytest

import fibad_solver as fs
from tests import oracles
from tests.scanning import inputs
from tests.support import write_lines


def describe(family):
    supports = None if family.supports is None else family.supports.tolist()
    return type(family), family.to_lists(), family.labels, supports, family.rows, family.kind, family.complete


def open_both(tmp_path, rows, **keywords):
    path = write_lines(tmp_path / "rows.dat", rows)
    return fs.scan_transactions(path, layout="baskets", **keywords), fs.read_transactions(path, layout="baskets")


@pytest.mark.parametrize("case", inputs.CASES)
def test_each_layout_equals_memory(case, tmp_path):
    write, options = inputs.CASES[case]
    write(inputs.generate_rows(len(case)), tmp_path)
    data = fs.scan_transactions(tmp_path, partition_size=3000 if "long" in case else 700, sample_size=1, **options)
    rows = fs.read_transactions(tmp_path, **options)
    assert (len(data), data.labels, data.item_counts.tolist()) == (len(rows), rows.labels, rows.item_counts.tolist())
    assert data.bin_edges == rows.bin_edges
    assert len(data.sample) < len(rows) / 3
    result = fs.borders(data, min_count=9)
    expected = fs.borders(rows, min_count=9)
    assert (result, describe(result.positive)) == (expected, describe(expected.positive))
    options = {"min_count": 9, "min_confidence": 0.6, "max_size": 3, "positive": result}
    assert list(fs.rules(data, **options)) == list(fs.rules(rows, **options))
    assert fs.certify(result, data).borders == replace(expected, certified=True)


@pytest.mark.parametrize("build_frame", [inputs.build_long_frame, inputs.build_onehot_frame])
def test_dask_frame_equals_memory(build_frame):
    dataframe = pytest.importorskip("dask.dataframe")
    frame = build_frame(inputs.generate_rows(1)).reset_index(drop=True)
    options = inputs.LONG if "order" in frame else {}
    data = fs.scan_transactions(dataframe.from_pandas(frame, npartitions=3), **options)
    assert fs.borders(data, min_count=9) == fs.borders(fs.as_transactions(frame, **options), min_count=9)


def test_borders_equal_brute_force_after_extra_scans(tmp_path):
    scan_counts = set()
    for seed in range(12):
        rows, rng = inputs.generate_rows(seed, range(8)), random.Random(seed)
        data, in_memory = open_both(tmp_path, rows, partition_size=400, sample_size=rng.choice([1, 100, 10_000]))
        min_count = rng.choice([1, 2, 5, 15, 40, 90, 91])
        result = fs.borders(data, min_count=min_count, universe=range(9), threads=1 + seed % 2)
        expected = oracles.compute_borders(list(map(frozenset, rows)), min_count, frozenset(range(9)))
        assert (set(result.positive), set(result.negative)) == tuple(map(set, expected))
        assert describe(result.positive) == describe(in_memory.counted(result.positive))
        scan_counts.add(data.scan_count)
    assert scan_counts >= {1, 2, 3}


@pytest.mark.parametrize("seed", range(8))
def test_itemsets_and_rules_equal_memory(seed, tmp_path):
    rng = random.Random(seed)
    data, rows = open_both(tmp_path, inputs.generate_rows(seed, range(7), 40), partition_size=200, sample_size=60)
    options = {
        "min_count": rng.choice([1, 3, 10, 41]),
        "max_size": rng.choice([None, None, 1, 3]),
        "positive": rng.choice([None, None, [[0, 1, 2], [2, 3, 4, 5]], []]),
    }
    selection = {"closed": seed % 2 == 0, "top": rng.choice([None, None, 1, 6])}
    selection |= rng.choice([{}, {"required": rows.labels[:1]}, {"forbidden": rows.labels[:1], "min_size": 2}])
    assert describe(fs.frequent_itemsets(data, **options, **selection)) == describe(
        fs.frequent_itemsets(rows, **options, **selection)
    )
    options |= {"min_confidence": 0.4, "minimal": seed % 3 == 0, "top": rng.choice([None, 4])}
    options |= {"consequent": rng.choice([None, rows.labels[:1], rows.labels[2:4]]), "sort": rng.choice([None, "lift"])}
    options |= rng.choice([{}, {"antecedent_contains": rows.labels[-1:]}, {"max_p_value": 0.9}])
    options |= {"consequent_in": rows.labels[:3]} if seed % 2 and not options["consequent"] else {}
    assert list(fs.iter_rules(data, **options)) == list(fs.rules(rows, **options))


def test_many_pairs_are_counted_exactly(tmp_path):
    rng = random.Random(0)
    data, rows = open_both(tmp_path, [rng.sample(range(120), 6) for _ in range(600)], partition_size=5000)
    result = fs.borders(data, min_count=4)
    assert result == fs.borders(rows, min_count=4)
    assert (result.negative.sizes == 2).sum() > 5000
    assert describe(data.counted(result.negative)) == describe(rows.counted(result.negative))
    assert (
        fs.certify(result, data).borders.negative.supports.tolist() == rows.counted(result.negative).supports.tolist()
    )


@pytest.mark.parametrize("sample_size", [1, 1000])
def test_dense_data_needs_no_list_of_frequent_itemsets(sample_size, tmp_path):
    rows = [range(40)] * 10 + [range(30, 70)] * 9 + [[100]] * 200
    data, in_memory = open_both(tmp_path, rows, sample_size=sample_size)
    assert fs.borders(data, min_count=10, time_limit=60) == fs.borders(in_memory, min_count=10)
    assert data.scan_count <= 4


def test_closed_itemsets_need_no_list_of_frequent_itemsets(tmp_path):
    rows = [range(60)] * 10 + [range(40, 100)] * 9 + [range(start, 70) for start in range(5)] + [[100]] * 50
    data, in_memory = open_both(tmp_path, rows, partition_size=1500, sample_size=1)
    options = {"min_count": 10, "closed": True, "time_limit": 60}
    result = fs.frequent_itemsets(data, **options)
    assert describe(result) == describe(fs.frequent_itemsets(in_memory, **options))
    assert fs.certify(result, data, time_limit=60)
    assert fs.certify(itemsets=result.to_lists()[:-1], data=data, **options).witness == result[-1]


@pytest.mark.parametrize(
    ("extension", "first", "second", "where"),
    [
        ("csv", [10, 4], [7, "x"], "code < '5'"),
        ("csv", [10, 4], [7, "C1"], "code NOT LIKE '1%'"),
        ("csv", [10, 4], [7, 0.5], "code::VARCHAR <> '4.0'"),
        ("csv", [None, None], [10, 4], "code IS NULL OR code > 5"),
        ("parquet", ["10", "4"], [7, 3], "code < '5'"),
    ],
)
def test_where_has_the_types_of_whole_columns(extension, first, second, where, tmp_path):
    for index, codes in enumerate([first, second]):
        frame = pd.DataFrame({"order": [2 * index, 2 * index + 1], "item": [f"a{index}", f"b{index}"], "code": codes})
        getattr(frame, f"to_{extension}")(tmp_path / f"{index}.{extension}", index=False)
    data, rows = fs.scan_transactions(tmp_path, where=where), fs.read_transactions(tmp_path, where=where)
    assert (data.labels, data.multiset_digest) == (rows.labels, rows.multiset_digest)
    assert 0 < len(data) < 4


def test_representative_sample_needs_one_scan(tmp_path):
    data, _ = open_both(tmp_path, sorted(inputs.generate_rows(0, range(7), 20_000)), sample_size="20kB")
    stages = []
    with fs.watching(lambda stage, count: stages.append((stage, count))):
        fs.borders(data, min_support=0.2)
    assert (data.scan_count, stages.count(("partitions", 1))) == (1, 2)
