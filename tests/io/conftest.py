from dataclasses import replace

import pytest

from fibad_solver.io.tables import tuning


@pytest.fixture
def small_batches(monkeypatch):
    """Make a few rows exceed the sample, go to DuckDB, and span several Arrow batches."""
    monkeypatch.setattr(
        tuning, "DEFAULT", replace(tuning.DEFAULT, max_sample_rows=5, max_small_bytes=0, max_batch_rows=4)
    )


@pytest.fixture(params=[0, tuning.DEFAULT.max_small_bytes], ids=["duckdb", "python"])
def each_csv_parser(request, monkeypatch):
    monkeypatch.setattr(tuning, "DEFAULT", replace(tuning.DEFAULT, max_small_bytes=request.param))
