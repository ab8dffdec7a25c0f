"""The portfolio scheduler, which interleaves algorithms for one problem by weighted fair queueing."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Generic

from fibad_solver.runtime.errors import InputError, MemoryLimitError, T


@dataclass(eq=False)
class Strategy(Generic[T]):
    """One algorithm of a portfolio. The caller may change any field between two time slices."""

    slices: Generator[T, None, Any]
    """Runs one time slice per `next`. It returns once it has solved the problem."""
    weight: float = 1.0
    """Strategies receive work in proportion to their weights."""
    virtual_time: float = 0.0
    """The sum of `work / weight` over the slices so far. A positive initial value delays the strategy."""
    expected_work: float = 0.0
    """Estimated work of the next slice. `select_next_strategy` adds it, divided by `weight`, to `virtual_time`."""
    is_required: bool = False
    """Whether a failure of this strategy fails the portfolio, even if other strategies remain."""


def select_next_strategy(strategies: list[Strategy[T]]) -> Strategy[T]:
    """Return the strategy whose next slice ends at the earliest virtual time. Ties go to the first in the list."""
    return min(strategies, key=lambda strategy: strategy.virtual_time + strategy.expected_work / strategy.weight)


def run_portfolio(
    strategies: list[Strategy[T]], get_work: Callable[[Any], float] = float
) -> Generator[tuple[Strategy[T], T], None, Any]:
    """Yield each strategy with the output of its slice, and return the value of the first strategy that returns.

    `get_work(output)` is the work of a slice. It is charged when the caller resumes this generator, so the caller can
    first update the weights, or add and remove entries of `strategies`. A strategy that raises `MemoryLimitError` or
    any `InputError` is removed. If it is required or the last one, the error propagates instead. The strategies that
    are still in the list are closed at the end.
    """
    try:
        while True:
            strategy = select_next_strategy(strategies)
            try:
                output = next(strategy.slices)
            except StopIteration as stop:
                return stop.value
            except (InputError, MemoryLimitError):
                if strategy.is_required or len(strategies) == 1:
                    raise
                strategies.remove(strategy)
                continue
            yield strategy, output
            strategy.virtual_time += get_work(output) / strategy.weight
    finally:
        for strategy in strategies:
            strategy.slices.close()
