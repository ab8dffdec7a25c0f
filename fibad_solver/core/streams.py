"""Lazy results that are computed in batches."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class ResultStream(Iterator[T], Generic[T]):
    """An iterator over a result that is computed lazily, in batches.

    The ``iter_`` functions return one. The ``write_`` functions accept one, and write it in constant memory without
    creating a Python object per element.

    Parameters
    ----------
    batches : generator of SetFamily or Rules
        The batches.
    iter_elements : callable, default iter
        Returns the elements of one batch.

    Attributes
    ----------
    count : int
        Number of elements in the batches computed so far.
    complete : bool
        False once a batch was truncated by ``limit``.
    """

    def __init__(self, batches: Generator[Any, None, None], iter_elements: Callable[[Any], Iterable[T]] = iter) -> None:
        self.count, self.complete, self._batches, self._iter_elements = 0, True, batches, iter_elements
        self._batch: Any = None
        self._elements: Iterator[T] = iter(())
        self._yielded_count = 0

    def __next__(self) -> T:
        while (element := next(self._elements, None)) is None:
            self._batch, self._yielded_count = self._compute_batch(), 0
            self._elements = iter(self._iter_elements(self._batch))
        self._yielded_count += 1
        return element

    def iter_batches(self) -> Iterator[Any]:
        """Consume the stream, and return an iterator over the batches of the elements not yet yielded."""
        remainder = [] if self._batch is None else [self._batch[self._yielded_count :]]
        self._batch, self._elements = None, iter(())
        return itertools.chain(remainder, iter(self._compute_batch, None))

    def close(self) -> None:
        """Stop the computation and release its workers."""
        self._batch, self._elements = None, iter(())
        self._batches.close()

    def _compute_batch(self) -> Any:
        batch = next(self._batches)
        self.count += len(batch)
        self.complete &= getattr(batch, "complete", True)
        return batch
