import itertools
from collections import Counter

import pytest

import fibad_solver as fs
from fibad_solver.runtime.portfolio import Strategy, run_portfolio


def yield_work(work, slice_count=None, error=None):
    yield from itertools.islice(itertools.repeat(work), slice_count)
    if error:
        raise error
    return work


def test_work_is_proportional_to_weights():
    strategies = [Strategy(yield_work(1), weight=3), Strategy(yield_work(5))]
    work_by_weight = Counter()
    for strategy, work in itertools.islice(run_portfolio(strategies), 1600):
        work_by_weight[strategy.weight] += work
    assert work_by_weight == {3: 1500, 1: 500}


def test_first_finished_strategy_wins_and_closes_the_others():
    strategies = [Strategy(yield_work(1)), Strategy(yield_work(2, slice_count=0), virtual_time=2.5)]
    portfolio = run_portfolio(strategies)
    assert [work for _, work in itertools.islice(portfolio, 3)] == [1, 1, 1]
    with pytest.raises(StopIteration) as stop:
        next(portfolio)
    assert stop.value.value == 2 and list(strategies[0].slices) == []


def test_failed_strategy_is_removed_unless_required_or_last():
    def create_failing(**fields):
        return Strategy(yield_work(1, 0, fs.MemoryLimitError("too large")), **fields)

    assert [work for _, work in run_portfolio([create_failing(), Strategy(yield_work(7, 2))])] == [7, 7]
    for strategies in [create_failing(), create_failing()], [create_failing(is_required=True), Strategy(yield_work(7))]:
        with pytest.raises(fs.MemoryLimitError):
            next(run_portfolio(strategies))
