"""Check a certificate of a minimum: `python check.py DIRECTORY DATA`. The exit code is 0 only if the claim is true.

DATA is a text or SPMF file with one edge per line. Only the standard library is needed.

The claim is that `members` is a cheapest set that intersects every edge, has the required items and has no forbidden
item. The weight of an item is its entry of `costs` divided by `cost_denominator`. The proof multiplies all costs by
the integer `scale`, so that its multipliers can be integers.

The proof works through a stack of subproblems, which together contain every cheaper transversal. A subproblem fixes
some items to 0 or 1. Each line gives the edges multipliers >= 0. The reduced cost of an item is its cost times `scale`,
minus the multipliers of its edges. A transversal intersects every edge, so its cost times `scale` is at least the sum
of all multipliers and of its items' reduced costs. The minimum of that sum over a subproblem is a lower bound.

A line may instead partition the items into components that no edge connects. If some transversal is cheaper, then it
is cheaper within one component, and stays cheaper when it takes the values of `members` in all others. The proof then
restarts with one such subproblem per component.
"""

import json
from collections.abc import Iterator
from math import gcd
from pathlib import Path

from fibad_solver.certification.check import read_claim, read_rows, require, run_check


def are_natural_numbers(values: list, bound: float = float("inf")) -> bool:
    return all(type(value) is int and 0 <= value < bound for value in values)


def check_proof(
    steps: Iterator[dict], edges: list[frozenset], costs: list[int], members: frozenset, root: dict, max_cost: int
) -> None:
    """Check that no transversal with the fixed values of `root` costs at most `max_cost`. All costs are scaled."""
    stack = [root]
    while stack:
        fixed, step = stack.pop(), next(steps, {})
        require(step, "the proof ends before every subproblem is closed")
        if (components := step.get("components")) is not None:
            require(are_natural_numbers(components) and len(components) == len(costs), "a component is invalid")
            require(all(len({components[item] for item in edge}) == 1 for edge in edges), "an edge joins components")
            stack = [
                root | {item: int(item in members) for item in range(len(costs)) if components[item] != component}
                for component in sorted({0, *components})  # 0 ensures one subproblem if there are no items
            ]
            continue
        reduced_costs, bound = list(costs), 0
        for edge, multiplier in step["multipliers"]:
            require(are_natural_numbers([edge, multiplier]), "an edge or a multiplier is not an integer >= 0")
            bound += multiplier
            for item in edges[edge]:
                reduced_costs[item] -= multiplier
        # The cheapest choice for a free item is 1 if its reduced cost is negative.
        bound += sum(cost * fixed.get(item, cost < 0) for item, cost in enumerate(reduced_costs))
        if bound > max_cost:
            continue
        # A free item keeps that choice if the other one would raise the bound above `max_cost`.
        fixed = {item: int(cost < 0) for item, cost in enumerate(reduced_costs) if bound + abs(cost) > max_cost} | fixed
        if step["branch"] is None or step["branch"] in fixed:
            stack.append(fixed)
        else:
            stack += [fixed | {step["branch"]: 0}, fixed | {step["branch"]: 1}]


def check_certificate(directory: str, data_path: str) -> None:
    """Run all checks, and print what they proved."""
    saved = read_claim(directory, "minimum")
    edges, labels, costs, scale = read_rows(data_path, saved), saved["items"], saved["costs"], saved["scale"]
    members, required, forbidden = (frozenset(saved[key]) for key in ("members", "required", "forbidden"))
    require(are_natural_numbers([*members, *required, *forbidden], len(labels)), "an item is unknown")
    require(len(costs) == len(labels), "there is not one cost per item")
    require(are_natural_numbers([*costs, scale - 1, saved["cost_denominator"] - 1]), "a cost or a scale is invalid")
    require(required <= members and not forbidden & members, "the set lacks a required item or has a forbidden one")
    require(all(edge & members for edge in edges), "the set misses an edge")

    # A cheaper set is cheaper by at least the greatest common divisor of the costs.
    cost, root = sum(costs[item] for item in members), dict.fromkeys(required, 1) | dict.fromkeys(forbidden, 0)
    max_cost = scale * (cost - max(1, gcd(*costs)))
    with Path(directory, "proof.jsonl").open() as proof:
        check_proof(map(json.loads, proof), edges, [scale * item_cost for item_cost in costs], members, root, max_cost)

    parameters: dict = {key: [labels[item] for item in saved[key]] for key in ("members", "required", "forbidden")}
    parameters |= {"cost": cost, "cost of all items": sum(costs), "cost_denominator": saved["cost_denominator"]}
    print(f"Certified: minimum over {len(labels)} items and {len(edges)} edges, {json.dumps(parameters)}")


if __name__ == "__main__":
    run_check(check_certificate)
