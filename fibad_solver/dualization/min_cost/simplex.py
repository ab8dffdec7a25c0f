"""The dual simplex method on dense tableaux, one per depth of the branch and bound.

The LP relaxation has these variables, all >= 0 and numbered in this order: one per vertex, a surplus variable per edge,
and for `delta` > 0 a miss variable per edge (1 if the edge is not hit) and the slack variable of the constraint
that the missed edges have a total weight <= `delta`. A tableau is stored with its headers, which are variable numbers:

    unused           unused             nonbasic variable  ...
    unused           objective value    its reduced cost   ...
    basic variable   its value          coefficient        ...

A basic variable equals its value plus the sum of each coefficient times the variable of that column. The reduced cost
of a surplus variable is the dual value of its edge.

A variable that the search has fixed is deleted from the tableau, and so is the row of an edge that is hit. Tableaux
therefore shrink with depth, where most nodes are. Backtracking needs no pivot, and rounding errors accumulate only
along one path. They cannot cause a wrong result, because the dual values are used only as Lagrange multipliers.
"""

from typing import NamedTuple

import numpy as np

from fibad_solver.dualization.min_cost.covering import Covering
from fibad_solver.kernels.primitives import (
    Floats,
    Record,
    Records,
    add_reassociated,
    allocate_records,
    as_unsigned,
    inline_kernel,
)

FREE, REDUNDANT = -1, -2
"""The states of a variable that is not fixed at 0 or 1. A redundant one is the surplus of an edge that is hit."""

MAX_TABLEAU_CELLS = 1 << 22
"""Pivots on a larger tableau are too slow to be useful."""
_MAX_TABLEAUX_BYTES = 1 << 27
_FEASIBILITY_TOLERANCE, _PIVOT_TOLERANCE, _ZERO_TOLERANCE = 1e-7, 1e-6, 1e-11
_COST_PERTURBATION = 1e-6
"""Costs are lowered by up to this fraction, because equal costs cause degenerate pivots."""
_MAX_PIVOTS_PER_ROW = 20
"""A guard against cycling."""
_CELLS_PER_WORK_UNIT = 4
"""A vectorized pivot updates about this many cells in the time of one random memory access."""


class Tableaux(NamedTuple):
    layouts: Records  # (depths,) each tableau's offset and shape; `row_count` is 0 if it does not fit in `cells`
    cells: Floats
    states: np.ndarray  # (variables,) 0, 1, FREE or REDUNDANT
    cost_scale: float  # the vertex cost that corresponds to 1 in the objective

    @staticmethod
    def create(covering: Covering, memory_limit: int) -> "Tableaux":
        """Allocate at most `memory_limit` bytes of cells, and fill in the tableau of depth 0."""
        vertex_count, edge_count = len(covering.costs), len(covering.weights)
        soft_edges = np.flatnonzero(covering.weights <= covering.delta)
        row_count, column_count = 2 + edge_count + (len(soft_edges) > 0), 2 + vertex_count + len(soft_edges)
        layouts = allocate_records(1 + min(vertex_count, edge_count), "start row_count column_count stride pivot_count")
        states = np.full(vertex_count + 2 * edge_count + 1, FREE, np.int8)
        if row_count * column_count > min(MAX_TABLEAU_CELLS, memory_limit // 8):
            return Tableaux(layouts, np.empty(0), states, 1.0)
        cost_scale = max(1.0, int(covering.costs.sum()) / max(1, vertex_count))
        cells = np.empty(min(len(layouts) * row_count * column_count, min(_MAX_TABLEAUX_BYTES, memory_limit) // 8))
        layouts[0] = 0, row_count, column_count, column_count, 0
        root = cells[: row_count * column_count].reshape(row_count, column_count)
        root[:] = 0
        root[0, 2:] = np.concatenate([np.arange(vertex_count), vertex_count + edge_count + soft_edges])
        noise = np.arange(vertex_count) * 0.618034 % 1  # a low-discrepancy sequence in [0, 1)
        root[1, 2 : 2 + vertex_count] = covering.costs / cost_scale * (1 - _COST_PERTURBATION * noise)
        root[2 : 2 + edge_count, 0], root[2 : 2 + edge_count, 1] = vertex_count + np.arange(edge_count), -1
        root[2 + covering.edges, 2 + np.repeat(np.arange(vertex_count), np.diff(covering.vertex_starts))] = 1
        if len(soft_edges):
            root[2 + soft_edges, 2 + vertex_count + np.arange(len(soft_edges))] = 1
            weights = covering.weights[soft_edges]
            root[-1, :2] = len(states) - 1, covering.delta / weights.max()
            root[-1, 2 + vertex_count :] = -weights / weights.max()
        return Tableaux(layouts, cells, states, cost_scale)


@inline_kernel
def _get_cell(tableaux: Tableaux, layout: Record, row: int, column: int) -> float:
    return tableaux.cells[as_unsigned(layout.start + row * layout.stride + column)]


@inline_kernel
def _get_state(tableaux: Tableaux, layout: Record, row: int, column: int) -> int:
    """Return the state of the variable in a header cell."""
    return tableaux.states[as_unsigned(int(_get_cell(tableaux, layout, row, column)))]


@inline_kernel
def _copy_cells(cells: Floats, target: int, source: int, count: int) -> None:
    for index in range(count):
        cells[as_unsigned(target + index)] = cells[as_unsigned(source + index)]


@inline_kernel
def copy_to_child(tableaux: Tableaux, depth: int) -> int:
    """Copy the tableau of `depth` to `depth + 1` without its deleted columns, if it fits. Return the work done."""
    parent, child = tableaux.layouts[depth], tableaux.layouts[depth + 1]
    child.start, child.pivot_count = parent.start + parent.row_count * parent.stride, 0
    has_capacity = child.start + parent.row_count * parent.column_count <= len(tableaux.cells)
    child.row_count = parent.row_count if has_capacity else 0
    child.column_count = child.stride = parent.column_count if has_capacity else 0
    for row in range(child.row_count):
        _copy_cells(tableaux.cells, child.start + row * child.stride, parent.start + row * parent.stride, child.stride)
    return child.row_count * child.stride // _CELLS_PER_WORK_UNIT


@inline_kernel
def write_solution(tableaux: Tableaux, layout: Record, values: Floats, multipliers: Floats) -> None:
    """Write the value of each basic vertex, and the dual value of each edge whose surplus variable is nonbasic."""
    for row in range(2, layout.row_count):
        vertex = int(_get_cell(tableaux, layout, row, 0))
        if vertex < len(values):
            values[vertex] = _get_cell(tableaux, layout, row, 1)
    for column in range(2, layout.column_count):
        edge = int(_get_cell(tableaux, layout, 0, column)) - len(values)
        if 0 <= edge < len(multipliers):
            multipliers[edge] = _get_cell(tableaux, layout, 1, column) * tableaux.cost_scale


@inline_kernel
def _delete_column_if_fixed(tableaux: Tableaux, layout: Record, column: int) -> int:
    """Substitute the value of a fixed variable, and overwrite its column with the last one. Return the work done."""
    cells, value = tableaux.cells, _get_state(tableaux, layout, 0, column)
    if value < 0:
        return 0
    layout.column_count = last = layout.column_count - 1
    for row in range(layout.row_count):
        start = layout.start + row * layout.stride
        cells[as_unsigned(start + 1)] += value * cells[as_unsigned(start + column)]
        cells[as_unsigned(start + column)] = cells[as_unsigned(start + last)]
    return 2 * layout.row_count


@inline_kernel
def _delete_row_if_redundant(tableaux: Tableaux, layout: Record, row: int) -> int:
    """Overwrite the row of an edge that is hit with the last row. Return the work done."""
    if _get_state(tableaux, layout, row, 0) != REDUNDANT:
        return 0
    layout.row_count = last = layout.row_count - 1
    target, source = layout.start + row * layout.stride, layout.start + last * layout.stride
    _copy_cells(tableaux.cells, target, source, layout.column_count)
    return layout.column_count // _CELLS_PER_WORK_UNIT


@inline_kernel
def _select_leaving_row(tableaux: Tableaux, layout: Record) -> tuple[int, float]:
    """Apply the steepest-edge rule. Return the row, or 0 if all are feasible, and its signed infeasibility."""
    best_row, best_infeasibility, best_score = 0, 0.0, 0.0
    for row in range(2, layout.row_count):
        state, value = _get_state(tableaux, layout, row, 0), _get_cell(tableaux, layout, row, 1)
        infeasibility = max(0.0, -value) if state < 0 else state - value
        if abs(infeasibility) > _FEASIBILITY_TOLERANCE and infeasibility**2 > best_score:  # every norm is >= 1
            squared_norm = 1.0
            for column in range(2, layout.column_count):
                squared_norm = add_reassociated(squared_norm, _get_cell(tableaux, layout, row, column) ** 2)
            if infeasibility**2 > best_score * squared_norm:
                best_row, best_infeasibility, best_score = row, infeasibility, infeasibility**2 / squared_norm
    return best_row, best_infeasibility


@inline_kernel
def _select_entering_column(tableaux: Tableaux, layout: Record, row: int, sign: float) -> int:
    """Return the column with the minimum ratio of reduced cost to pivot element.

    Ties at a reduced cost of 0 go to the largest pivot element. `sign` is the direction in which the variable of `row`
    must move. Return 0 if no column can move it.
    """
    min_ratio, best_column = np.inf, 0
    for column in range(2, layout.column_count):
        pivot = sign * _get_cell(tableaux, layout, row, column)
        cost = max(0.0, _get_cell(tableaux, layout, 1, column)) + _ZERO_TOLERANCE
        if (pivot > _PIVOT_TOLERANCE) & (cost < min_ratio * pivot):
            min_ratio, best_column = cost / pivot, column
    return best_column


@inline_kernel
def _pivot(tableaux: Tableaux, layout: Record, row: int, column: int) -> int:
    """Exchange the variables of `row` and `column`. Return the work done."""
    cells, column_count, pivot_start = tableaux.cells, layout.column_count, layout.start + row * layout.stride
    pivot_row, leaving = cells[pivot_start : pivot_start + column_count], cells[pivot_start]
    scale, work = 1 / pivot_row[column], 4 * (layout.row_count + column_count)
    for index in range(column_count):
        pivot_row[index] *= -scale
    pivot_row[0], pivot_row[column] = 0.0, scale  # adding this row changes no header
    for other_row in range(1, layout.row_count):
        start = layout.start + other_row * layout.stride
        factor = cells[as_unsigned(start + column)]
        if abs(factor) > _ZERO_TOLERANCE and other_row != row:
            for index in range(column_count):
                cells[as_unsigned(start + index)] += factor * pivot_row[index]
            cells[as_unsigned(start + column)] = factor * scale
            work += column_count // _CELLS_PER_WORK_UNIT + 8
    pivot_row[0], cells[layout.start + column] = cells[layout.start + column], leaving
    return work + _delete_column_if_fixed(tableaux, layout, column) + _delete_row_if_redundant(tableaux, layout, row)


@inline_kernel
def reoptimize(tableaux: Tableaux, layout: Record, max_cost: int, work_limit: int) -> int:
    """Apply `tableaux.states` to a tableau, and pivot until it is optimal or its objective exceeds `max_cost`.

    Return the work done. If that exceeds `work_limit`, the method may have stopped early, and another call resumes it.
    """
    work = 0
    for row in range(layout.row_count - 1, 1, -1):
        work += _delete_row_if_redundant(tableaux, layout, row)
    for column in range(layout.column_count - 1, 1, -1):
        work += _delete_column_if_fixed(tableaux, layout, column)
    max_objective = (max_cost + _FEASIBILITY_TOLERANCE * (1 + max_cost)) / tableaux.cost_scale
    while (
        work <= work_limit
        and layout.pivot_count < _MAX_PIVOTS_PER_ROW * layout.row_count
        and _get_cell(tableaux, layout, 1, 1) <= max_objective
    ):
        row, infeasibility = _select_leaving_row(tableaux, layout)
        column = _select_entering_column(tableaux, layout, row, np.sign(infeasibility)) if row else 0
        if not column:
            break
        work += _pivot(tableaux, layout, row, column)
        layout.pivot_count += 1
    if work <= work_limit:
        layout.pivot_count = 0
    return work
