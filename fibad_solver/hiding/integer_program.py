"""The optimal edits of a small problem, from an integer program that CP-SAT solves.

Each flag of `edits` is a Boolean variable. A tracked set is broken in a row if one of its items is deleted or the row
is removed. Its support is therefore its original support minus a sum of disjunctions, one per row that contains it.
"""

import functools
from typing import Any

import numpy as np

from fibad_solver.hiding.constraints import Workspace
from fibad_solver.kernels.primitives import Counts, Mask, unpack_bits
from fibad_solver.runtime.budget import Budget
from fibad_solver.sat.solvers.cp_sat import CpSatSolver, import_cp_model

_MAX_TERMS_PER_EFFORT = 3500
"""A term is one tracked set in one row that contains it. CP-SAT rarely solves a larger program within the effort."""
_BYTES_PER_TERM = 1000
"""CP-SAT's approximate memory per term."""


def find_optimal_edits(workspace: Workspace, effort: float, rng: np.random.Generator, budget: Budget) -> Mask | None:
    """Return edits that lose the fewest itemsets, and then delete the fewest items.

    Return None if the program is too large for `effort` or the memory limit, or if half of `effort` gives no proof.
    """
    if workspace.local_supports.sum() > min(effort * _MAX_TERMS_PER_EFFORT, budget.memory_limit // _BYTES_PER_TERM):
        return None
    model, constraints, costs = import_cp_model().CpModel(), workspace.constraints, workspace.edit_costs.tolist()
    # CP-SAT breaks ties by variable index. Without a shuffle, the edited rows would be adjacent in the file.
    edit_variables = np.empty(len(costs), object)
    for edit in rng.permutation(len(costs)):
        edit_variables[edit] = model.new_int_var(0, min(1, costs[edit]), "")
    supports, empty_set = _encode_supports(model, workspace, edit_variables, rng, budget), constraints.empty_set_index

    def build_excess(threshold: Counts, index: int, base_index: int, margin: int = 0) -> Any:
        """Return an expression that is >= 0 if the set `index` reaches `threshold` with `margin` more rows."""
        numerator, denominator, bias = threshold.tolist()
        # The margin adds to the pattern's support and to an antecedent's, but not to the number of rows.
        base_support = supports[base_index] + (0 if base_index == empty_set else margin)
        return denominator * (supports[index] + margin) - numerator * base_support - bias

    for index, threshold in enumerate(constraints.support_thresholds):
        low_support = model.add(build_excess(threshold, index, empty_set, constraints.margin) < 0)
        if index < len(constraints.antecedents):  # a rule is hidden by its support or by its confidence
            low_support.only_enforce_if(by_support := model.new_bool_var(""))
            confidence, antecedent = constraints.confidence_thresholds[index], len(constraints.itemsets) + index
            model.add(build_excess(confidence, index, antecedent, constraints.margin) < 0).only_enforce_if(~by_support)
    loss_variables = [model.new_bool_var("") for _ in supports[empty_set + 1 :]]
    for index, is_lost in enumerate(loss_variables, empty_set + 1):
        model.add(build_excess(constraints.mining_threshold, index, empty_set) >= 0).only_enforce_if(~is_lost)
    # One loss costs more than all edits together.
    model.minimize(sum(edit_variables * costs) + (sum(costs) + 1) * sum(loss_variables))
    solver = CpSatSolver(model, {"max_deterministic_time": effort / 2, "linearization_level": 2})
    if solver.solve_in_thread(budget) != "OPTIMAL":
        return None
    return np.fromiter(map(solver.native.value, edit_variables), bool)


def _encode_supports(
    model: Any, workspace: Workspace, edit_variables: np.ndarray, rng: np.random.Generator, budget: Budget
) -> list[Any]:
    """Bound the deletions of each row in the `CpModel`. Return the support of each tracked set as an expression."""

    @functools.cache
    def add_disjunction(*edits: int) -> Any:
        if len(edits) == 1:
            return edit_variables[edits[0]]
        result, variables = model.new_bool_var(""), edit_variables[list(edits)]
        for clause in ([~result, *variables], *([result, ~variable] for variable in variables)):
            model.add_bool_or(clause)
        return result

    deletable, set_count = workspace.deletable, len(workspace.tracked)
    sets_by_row, sets_by_item = workspace.build_bit_matrices(workspace.tracked, budget)
    has_item, supports = unpack_bits(sets_by_item, set_count), workspace.supports.tolist()
    for row in rng.permutation(len(sets_by_row)):
        budget.check()
        deletions, items = np.arange(*deletable.offsets[row : row + 2]), deletable.get_ids(row)
        removal = [len(deletable.items) + row] if workspace.removal_costs[row] else []
        model.add(sum(edit_variables[deletions]) <= int(workspace.max_deletions[row]))
        for index in np.flatnonzero(unpack_bits(sets_by_row[row], set_count)):
            if causes := [*deletions[has_item[items, index]], *removal]:
                supports[index] -= add_disjunction(*causes)
    return supports
