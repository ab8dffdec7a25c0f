"""The heuristic: each row in sequence chooses its cheapest edit, under penalties that are annealed.

An edit breaks the tracked sets that the row no longer contains. Breaking a non-sensitive itemset has a penalty, which
is highest where its support is at the threshold. Early in an annealing run the penalty is spread over a wide range of
supports, so that the damage concentrates on sets that are lost anyway. At the end only the sets at the threshold count.
Breaking a sensitive pattern has a reward, a negative penalty, which rises while the pattern is exposed and falls
otherwise, so the cheapest rows are edited. Shorter runs then raise the penalties of a few lost sets at a time.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fibad_solver.hiding.constraints import Workspace
from fibad_solver.kernels.primitives import (
    ZERO,
    Counts,
    Floats,
    Ids,
    Mask,
    Words,
    as_unsigned,
    copy_row,
    inline_kernel,
    intersect_row,
    iter_bits,
    iter_word_bits,
    kernel,
    pack_bits,
)
from fibad_solver.runtime.budget import Budget

_STEPS_PER_CALL, _STEPS_PER_WORD, _STEPS_PER_ITEM, _STEPS_PER_SWEEP = 20_000_000, 16, 8, 10_000
"""A step is the evaluation of one set in one row. These are the limit of one kernel call, and the estimated costs of a
word of 64 sets, of a deletable item, and of starting a sweep. A sweep is one visit to each row."""
_MAX_EXPONENT = 30.0
"""Bounds the exponent of a reward, which keeps the sum of a row's penalties finite."""
_MAX_VIOLATION_WEIGHT = 1e200
"""Keeps a weighted reward finite."""
_DOMINANT_WEIGHT = 1e9
"""A `violation_weight` at which a row keeps every necessary edit and reverts the others."""


@dataclass(frozen=True)
class SearchTuning:
    """The parameters of the search. A width is a fraction of the distance of a set's support from the threshold."""

    initial_steps: int = 200_000_000
    """The steps for the annealing run from no edits."""
    max_overrun: int = 3
    """The first annealing run may use this multiple of `initial_steps` to reach `max_sweeps`."""
    steps_per_effort: int = 100_000_000
    """The steps for retries, per unit of `effort`. They take about as long as one unit in `find_optimal_edits`."""
    min_sweeps: int = 4
    max_sweeps: int = 60
    min_sample_size: int = 2048
    """A sample of this many itemsets estimates the fraction that is lost to about 0.01."""
    initial_width: float = 0.5
    final_width: float = 0.002
    reward_scale: float = 0.03
    """The fraction of a pattern's initial excess that multiplies its reward by e. Less makes the edits oscillate."""
    learning_rate: float = 0.5
    """The change of a reward's logarithm per sweep."""
    initial_reward: float = 0.1
    """The reward for hiding a pattern, where losing a set costs 1. It is low, so that the cheapest rows go first."""
    total_deletion_cost: float = 0.01
    """The cost of all necessary deletions together. It only breaks ties."""
    retry_sweeps: int = 20
    retry_widths: tuple[float, ...] = tuple(np.geomspace(0.02, 0.5, 4))
    """One is drawn per retry. A small width makes local corrections, and a large one finds other solutions."""
    targets_per_retry: int = 3
    target_weight: float = 5.0
    """A retry tries to recover about `targets_per_retry` lost sets, whose losses have this weight."""
    retries_per_loss: int = 20
    """The maximum number of retries per unit of `effort` and per set that the first annealing run loses."""


TUNING = SearchTuning()


class _State(NamedTuple):
    """The rows and their edits. Between visits, `supports` are those of the edited data."""

    offsets: Counts  # (rows + 1,) row r may lose items[offsets[r]:offsets[r + 1]]
    items: Ids
    max_deletions: Counts  # (rows,)
    removal_costs: Counts  # (rows,)
    sets_by_row: Words  # (rows, words) the tracked sets that each row contains before any edit
    sets_without_item: Words  # (items, words) the tracked sets that a deletion of each item leaves intact
    edits: Mask  # as in `Workspace`
    supports: Counts  # (tracked sets,)


class _Penalties(NamedTuple):
    """The parameters of the penalty function. The first four are those of `Constraints`."""

    margin: int
    mining_threshold: Counts
    support_thresholds: Counts
    confidence_thresholds: Counts
    rewards: Floats  # (patterns,) the reward for breaking a pattern whose excess is 1
    reward_scales: Floats  # (patterns,) the excess that multiplies the reward by e
    widths: Floats  # (tracked sets,) the range of supports around the threshold over which a loss is spread
    weights: Floats  # (tracked sets,) the cost of a loss
    deletion_cost: float
    violation_weight: float  # if positive, it multiplies the rewards of exposed patterns, and the others are 0


class _Trial(NamedTuple):
    """Scratch space for the row that is being visited."""

    penalties: Floats  # (tracked sets,)
    current_sets: Words  # the sets that the row contains with its current edit
    trial_sets: Words  # the sets that it contains with the trial edit
    is_chosen: Mask  # (items,) whether the trial edit deletes the item


class PenaltySearch:
    """Finds edits that hide every pattern and lose few non-sensitive itemsets."""

    def __init__(self, workspace: Workspace, rng: np.random.Generator, budget: Budget) -> None:
        self._workspace, self._constraints, self._rng, self._budget = workspace, workspace.constraints, rng, budget
        constraints, deletable, row_count = workspace.constraints, workspace.deletable, len(workspace.rows)
        # Evaluate the sets of the constraints, and as many non-sensitive itemsets as the steps permit.
        steps, first_non_sensitive = workspace.local_supports + row_count // 64, len(constraints.tracked)
        shuffled = first_non_sensitive + rng.permutation(len(steps) - first_non_sensitive)
        sample_size = np.searchsorted(np.cumsum(steps[shuffled]), TUNING.initial_steps // TUNING.max_sweeps)
        sample = np.delete(np.arange(len(steps)), shuffled[max(TUNING.min_sample_size, sample_size) :])
        supports = workspace.supports[sample]
        self._steps_per_sweep = steps[sample].sum() + _STEPS_PER_ITEM * len(deletable.items) + _STEPS_PER_SWEEP
        sets_by_row, sets_by_item = workspace.build_bit_matrices(workspace.tracked.take(sample), budget)
        self._state = _State(
            deletable.offsets,
            deletable.items,
            workspace.max_deletions,
            workspace.removal_costs,
            sets_by_row,
            ~sets_by_item,
            np.zeros(len(deletable.items) + row_count, bool),
            supports,
        )
        self._trial = _Trial(
            penalties=np.empty(len(sample)),
            current_sets=np.empty_like(sets_by_row[0]),
            trial_sets=np.empty_like(sets_by_row[0]),
            is_chosen=np.empty(len(deletable.labels), bool),
        )
        self._distances = np.abs(supports - self._compute_min_count()) + 1.0
        excess = np.maximum(1, constraints.compute_excess(supports))
        self._penalties = _Penalties(
            constraints.margin,
            constraints.mining_threshold,
            constraints.support_thresholds,
            constraints.confidence_thresholds,
            rewards=TUNING.initial_reward / excess,
            reward_scales=np.maximum(1.0, TUNING.reward_scale * excess),
            widths=self._distances.copy(),
            weights=np.ones(len(sample)),
            deletion_cost=TUNING.total_deletion_cost / excess.sum(),
            violation_weight=0.0,
        )

    def find_edits(self, effort: float) -> Mask:
        """Anneal from no edits, and then again from the current edits as often as `effort` permits. Return the best."""
        max_sweeps = TUNING.max_overrun * TUNING.initial_steps / self._steps_per_sweep
        sweep_count = int(np.clip(max_sweeps, TUNING.min_sweeps, TUNING.max_sweeps))
        self._anneal(TUNING.initial_width, sweep_count, is_target=np.zeros(len(self._distances), bool))
        best_cost, best_edits = self._compute_cost(), self._state.edits.copy()
        max_retries = TUNING.steps_per_effort / (self._steps_per_sweep * TUNING.retry_sweeps)
        for _ in range(int(effort * min(max_retries, TUNING.retries_per_loss * best_cost[0]))):
            if best_cost[0] == 0:
                break
            is_lost = self._flag_lost_sets()
            is_target = is_lost & (self._rng.random(len(is_lost)) * is_lost.sum() < TUNING.targets_per_retry)
            self._anneal(self._rng.choice(TUNING.retry_widths), TUNING.retry_sweeps, is_target)
            if (cost := self._compute_cost()) < best_cost:
                best_cost, best_edits = cost, self._state.edits.copy()
        return best_edits

    def _anneal(self, width: float, sweep_count: int, is_target: Mask) -> None:
        """Sweep all rows with decreasing widths while the rewards adapt, and repair violations.

        `is_target` flags lost sets. Their penalties are raised, and at first extend down to their current supports.
        """
        penalties, supports, rows = self._penalties, self._state.supports, np.arange(len(self._workspace.rows))
        penalties.weights[:] = np.where(is_target, TUNING.target_weight, 1)
        target_widths = is_target * (self._compute_min_count() - supports + 1)
        for sweep, sweep_width in enumerate(np.geomspace(width, TUNING.final_width, sweep_count)):
            self._budget.report_progress("sweeps", sweep)
            penalties.widths[:] = np.maximum(sweep_width * self._distances, target_widths * (1 - sweep / sweep_count))
            self._sweep(rows, 0.0, may_revert=True)
            errors = (self._constraints.compute_excess(supports) - 0.5) / penalties.reward_scales
            factors = np.exp(TUNING.learning_rate * np.clip(errors, -1, 2))
            penalties.rewards[:] = np.maximum(penalties.deletion_cost / 2, penalties.rewards * factors)
        self._repair_violations()
        self._sweep(rows, _DOMINANT_WEIGHT, may_revert=True)
        self._repair_violations()

    def _repair_violations(self) -> None:
        """Add edits until no pattern is exposed. It terminates: rewards outgrow penalties, and no edit is reverted."""
        violation_weight = 0.5
        while (is_exposed := self._constraints.compute_excess(self._state.supports) > 0).any():
            exposed = pack_bits(is_exposed)
            rows = np.flatnonzero((self._state.sets_by_row[:, : len(exposed)] & exposed).any(axis=1))
            self._sweep(rows, violation_weight, may_revert=False)
            violation_weight = min(1.5 * violation_weight, _MAX_VIOLATION_WEIGHT)

    def _sweep(self, rows: Counts, violation_weight: float, may_revert: bool) -> None:
        state, penalties = self._state, self._penalties._replace(violation_weight=violation_weight)
        steps_per_row = _STEPS_PER_WORD * len(self._trial.trial_sets) * (1 + self._workspace.deletable.mean_size)
        for chunk in np.array_split(self._rng.permutation(rows), 1 + int(len(rows) * steps_per_row) // _STEPS_PER_CALL):
            self._budget.check()
            _visit_rows(state, penalties, self._trial, chunk, may_revert)

    def _compute_min_count(self) -> int:
        return self._constraints.compute_min_count(self._state.supports[self._constraints.empty_set_index])

    def _flag_lost_sets(self) -> Mask:
        """Flag the tracked sets that are non-sensitive and now infrequent."""
        supports = self._state.supports
        return (supports < self._compute_min_count()) & (np.arange(len(supports)) >= len(self._constraints.tracked))

    def _compute_cost(self) -> tuple[int, int]:
        """Return the numbers of lost sets and of deleted items."""
        return int(self._flag_lost_sets().sum()), int(self._workspace.edit_costs[self._state.edits].sum())


@kernel
def _visit_rows(state: _State, penalties: _Penalties, trial: _Trial, rows: Counts, may_revert: bool) -> None:
    """Give each of `rows` its cheapest edit.

    With `may_revert`, a row chooses from scratch. Otherwise it only adds to its current edit.
    """
    for row in rows:
        start, end, removal_index = state.offsets[row], state.offsets[row + 1], len(state.items) + row
        copy_row(trial.current_sets, state.sets_by_row[row])
        is_removed = state.edits[removal_index]
        if is_removed:
            trial.current_sets[:] = ZERO
        deletion_count = 0
        for entry in range(start, end):
            trial.is_chosen[state.items[entry]] = state.edits[entry] and not may_revert
            if state.edits[entry]:
                deletion_count += 1
                intersect_row(trial.current_sets, state.sets_without_item[state.items[entry]])
        # Until the end of the visit, the supports are those without this row's revertible edit.
        base_sets = state.sets_by_row[row] if may_revert else trial.current_sets
        _add_to_supports(state.supports, base_sets, trial.current_sets, 1)
        _compute_penalties(state.supports, penalties, base_sets, trial.penalties)
        removal_cost = penalties.deletion_cost * state.removal_costs[row] if state.removal_costs[row] else math.inf
        current_cost = (removal_cost if is_removed else penalties.deletion_cost * deletion_count) if may_revert else 0.0
        for word, sets in enumerate(base_sets):
            current_cost += _sum_penalties(trial.penalties, word, sets & ~trial.current_sets[word])
            removal_cost += _sum_penalties(trial.penalties, word, sets if state.removal_costs[row] else ZERO)
        copy_row(trial.trial_sets, base_sets)
        max_count = state.max_deletions[row] - (0 if may_revert else deletion_count)
        deletion_cost = _choose_deletions(state, penalties, trial, start, end, max_count)
        is_improved = min(deletion_cost, removal_cost) < current_cost
        if is_improved:
            state.edits[removal_index] = is_removed = removal_cost < deletion_cost
            for entry in range(start, end):
                state.edits[entry] = trial.is_chosen[state.items[entry]] and not is_removed
            if is_removed:
                trial.trial_sets[:] = ZERO
        _add_to_supports(state.supports, base_sets, trial.trial_sets if is_improved else trial.current_sets, -1)


@inline_kernel
def _add_to_supports(supports: Counts, sets: Words, excluded: Words, change: int) -> None:
    """Add `change` to the support of each set that is in `sets` but not in `excluded`."""
    for word in range(len(sets)):
        for index in iter_word_bits(sets[word] & ~excluded[word], word):
            supports[as_unsigned(index)] += change


@inline_kernel
def _sum_penalties(penalties: Floats, word_index: int, bits: np.uint64) -> float:
    total = 0.0
    for index in iter_word_bits(bits, word_index):
        total += penalties[as_unsigned(index)]
    return total


@inline_kernel
def _compute_max_count(threshold: Counts, base: int) -> int:
    """Return the largest count below `threshold`. This is the kernel version of `constraints.compute_max_counts`."""
    return (threshold[0] * base + threshold[2] - 1) // threshold[1]


@inline_kernel
def _compute_penalties(supports: Counts, penalties: _Penalties, sets: Words, out: Floats) -> None:
    """Store in `out` the penalty for lowering the support of each of `sets` by 1."""
    empty_set = len(penalties.rewards) + len(penalties.confidence_thresholds)
    min_count = _compute_max_count(penalties.mining_threshold, supports[empty_set]) + 1
    for set_index in iter_bits(sets):
        index = as_unsigned(set_index)
        if index > as_unsigned(empty_set):
            # The slope of a smoothed step function: steepest at the threshold, and small far from it.
            distance = penalties.widths[index] + abs(supports[index] - min_count)
            out[index] = penalties.weights[index] * penalties.widths[index] / (distance * (distance + 1))
        else:
            out[index] = _compute_pattern_penalty(supports, penalties, set_index, empty_set)


@inline_kernel
def _compute_pattern_penalty(supports: Counts, penalties: _Penalties, index: int, empty_set: int) -> float:
    """Return the negated reward for breaking a pattern, or the penalty for breaking a rule's antecedent."""
    if index == empty_set:
        return 0.0
    pattern_count, margin, confidence = len(penalties.rewards), penalties.margin, 0.0
    pattern = index if index < pattern_count else index - pattern_count
    max_count = _compute_max_count(penalties.support_thresholds[pattern], supports[empty_set])
    if pattern < len(penalties.confidence_thresholds):
        threshold = penalties.confidence_thresholds[pattern]
        count = _compute_max_count(threshold, supports[pattern_count + pattern] + margin)
        if count > max_count:
            max_count, confidence = count, threshold[0] / threshold[1]
    excess = supports[pattern] - max(0, max_count - margin)
    if penalties.violation_weight == 0:
        factor = math.exp(min(_MAX_EXPONENT, (excess - 1) / penalties.reward_scales[pattern]))
    else:
        factor = penalties.violation_weight * (excess > 0) if index == pattern else 1.0 * (excess >= 0)
    return penalties.rewards[pattern] * factor * (-1.0 if index == pattern else confidence)


@inline_kernel
def _choose_deletions(
    state: _State, penalties: _Penalties, trial: _Trial, start: int, end: int, max_count: int
) -> float:
    """Greedily add up to `max_count` deletions of negative cost. Return their cost."""
    total_cost, reward_word_count = 0.0, (len(penalties.rewards) + 63) >> 6
    for _ in range(max_count):
        best_item, best_cost = -1, 0.0
        for entry in range(start, end):
            intact_sets, cost = state.sets_without_item[state.items[entry]], penalties.deletion_cost
            for word, sets in enumerate(trial.trial_sets):
                if word >= reward_word_count and cost >= best_cost:  # the remaining penalties are all positive
                    break
                cost += _sum_penalties(trial.penalties, word, sets & ~intact_sets[word])
            if cost < best_cost:
                best_item, best_cost = state.items[entry], cost
        if best_item < 0:
            break
        total_cost, trial.is_chosen[best_item] = total_cost + best_cost, True
        intersect_row(trial.trial_sets, state.sets_without_item[best_item])
    return total_cost
