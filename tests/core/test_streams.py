import pytest
from hypothesis import given
from hypothesis import strategies as st

import fibad_solver as fs
from tests.support import set_families


@given(st.lists(set_families(max_sets=3), max_size=4), st.integers(0, 5))
def test_batches_continue_after_yielded_elements(batches, element_count):
    stream = fs.ResultStream(fs.SetFamily.from_sets(batch) for batch in batches)
    head = [members for _, members in zip(range(element_count), stream, strict=False)]
    tail = [members for batch in stream.iter_batches() for members in batch]
    assert head + tail == [members for batch in batches for members in batch]
    assert stream.count == len(head + tail) and list(stream) == []


def test_closed_stream_is_exhausted():
    stream = fs.iter_transversals([[1, 2, 3]])
    next(stream)
    stream.close()
    with pytest.raises(StopIteration):
        next(stream)
