"""The sizes and thresholds of the table readers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadTuning:
    max_sample_rows: int = 1000
    max_sample_cells: int = 50_000
    """A sample of a wide table has fewer rows: `min_sample_rows`, plus as many as contain this many cells."""
    min_sample_rows: int = 100
    max_small_bytes: int = 1 << 21
    """A text file up to this size is read as Python objects, which is faster than importing DuckDB."""
    max_batch_rows: int = 1 << 16
    """The maximum number of rows in an Arrow record batch that is fetched from DuckDB."""
    max_numeric_levels: int = 20
    """A numeric column with more distinct values is a measurement or a key rather than a category."""
    max_text_levels: int = 100
    """A text column with more distinct values is reported as not being a category."""

    def compute_sample_row_count(self, column_count: int) -> int:
        return min(self.max_sample_rows, self.min_sample_rows + self.max_sample_cells // max(1, column_count))


DEFAULT = ReadTuning()
