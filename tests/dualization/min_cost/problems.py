"""Random minimum-cost problems."""

import random
from dataclasses import replace

from hypothesis import strategies as st

import fibad_solver as fs
from tests import oracles
from tests.support import set_families


@st.composite
def small_problems(draw):
    """Draw edges and the keyword arguments of `minimum_transversal`."""
    edges = draw(set_families(8, 12))
    roles = {
        item: draw(st.sampled_from(["free"] * 6 + ["required", "forbidden"]))
        for item in sorted(oracles.get_universe(edges))
    }
    costs = draw(st.sampled_from([st.just(1), st.integers(0, 3), st.integers(1, 50), st.sampled_from([0, 1, 10**9])]))
    return edges, {
        "weights": {item: draw(costs) for item in roles},
        "delta": draw(st.sampled_from([0, 0, 1, 3])),
        "edge_weights": draw(st.none() | st.lists(st.integers(1, 4), min_size=len(edges), max_size=len(edges))),
        "required": {item for item, role in roles.items() if role == "required"},
        "forbidden": {item for item, role in roles.items() if role == "forbidden"},
    }


def generate_problem(seed, vertex_count=26):
    """Return edges and options that need branching, but whose minimal transversals can all be listed."""
    rng = random.Random(seed)
    edges = fs.generate(f"random:n={vertex_count},m={rng.randint(25, 60)},size=2,max_size=5,seed={seed}")
    max_weight, delta = rng.choice([1, 5, 100]), rng.choice([0, 0, 2])
    return edges, {
        "weights": {item: rng.randint(1, max_weight) for item in edges.labels},
        "delta": delta,
        "edge_weights": [rng.randint(1, 1 + seed % 3) for _ in edges],
    }


def compute_costs(family, weights):
    return [sum(weights[item] for item in members) for members in family]


def list_transversals(edges, weights=None, **options):
    """List the minimal transversals with a backend that shares no code with the minimum-cost search."""
    return fs.transversals(edges, backend="mmcs", **options)


def compute_min_cost(edges, weights, **options):
    return min(compute_costs(list_transversals(edges, **options), weights))


def override_tuning(monkeypatch, module, **values):
    monkeypatch.setattr(module, "TUNING", replace(module.TUNING, **values))
