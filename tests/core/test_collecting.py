"""Collecting batches in canonical order, against Python's sort."""

import random

import pytest

import fibad_solver as fs
from fibad_solver.core import collecting


def split_into_batches(sets, labels):
    for start in range(0, len(sets), 70):
        yield fs.SetFamily.of_ids(sets[start : start + 70], labels)


@pytest.mark.parametrize("label_count", [0, 1, 8, 9, 63, 64, 65, 127, 128, 129, 300])
@pytest.mark.parametrize("threads", [1, 2])
def test_collected_sets_are_in_canonical_order(label_count, threads, monkeypatch):
    monkeypatch.setattr(collecting, "_MIN_PARTITIONED_SORT_SIZE", 0)
    rng, labels = random.Random(label_count), tuple(range(label_count))
    sizes = [min(size, label_count) for size in (0, 1, 2, 3, label_count // 2, max(0, label_count - 1), label_count)]
    sets = [sorted(rng.sample(labels, rng.choice(sizes))) for _ in range(400)]
    batches = split_into_batches(sets, labels)
    actual = collecting.collect_canonically(batches, labels, fs.Budget(threads=threads), "transversals")
    assert actual.id_lists() == sorted(sets, key=lambda members: (len(members), members))
    assert (actual.kind, actual.complete, actual.labels) == ("transversals", True, labels)


@pytest.mark.parametrize("label_count", [100, 200])
def test_memory_limit_error_has_the_collected_sets(label_count):
    labels = tuple(range(label_count))
    sets = [[first, second] for first in range(50) for second in range(50, 100)]
    with pytest.raises(fs.MemoryLimitError) as raised:
        collecting.collect_canonically(
            split_into_batches(sets, labels), labels, fs.Budget(memory_limit="10kB"), "transversals"
        )
    partial = raised.value.partial
    assert not partial.complete and 0 < len(partial) < len(sets)
    assert partial.id_lists() == sets[: len(partial)]
