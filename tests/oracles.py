"""Brute force over frozensets. Imports nothing from the package."""

from itertools import combinations


def parse_sets(text):
    """Read "AB C" as {{A, B}, {C}}."""
    return {frozenset(word) for word in text.split()}


def list_subsets(universe):
    items = list(universe)
    return [frozenset(chosen) for size in range(len(items) + 1) for chosen in combinations(items, size)]


def get_universe(family):
    return frozenset().union(*family)


def select_minimal(family):
    family = set(map(frozenset, family))
    return {members for members in family if not any(other < members for other in family)}


def select_maximal(family):
    family = set(map(frozenset, family))
    return {members for members in family if not any(other > members for other in family)}


def sort_canonically(family):
    """Return sets of labels of one type as lists in canonical order."""
    return sorted((sorted(members) for members in family), key=lambda members: (len(members), members))


def count_support(rows, itemset):
    return sum(map(frozenset(itemset).issubset, rows))


def find_frequent(rows, min_count):
    """Return the support of every frequent itemset, including the empty set."""
    supports = {members: count_support(rows, members) for members in list_subsets(get_universe(rows))}
    return {members: count for members, count in supports.items() if count >= min_count}


def compute_borders(rows, min_count, universe=None):
    supports = find_frequent(rows, min_count)
    all_subsets = list_subsets(get_universe(rows) if universe is None else universe)
    return select_maximal(supports), select_minimal(members for members in all_subsets if members not in supports)


def find_transversals(edges, delta=0, variant="minimal", edge_weights=None):
    weights = edge_weights or [1] * len(edges)
    missed_weight = {
        members: sum(weight for edge, weight in zip(edges, weights, strict=True) if members.isdisjoint(edge))
        for members in list_subsets(get_universe(edges))
    }

    def get_bound(set_weight):
        """Return the bound that the missed weight must exceed after the removal of any one item."""
        return {"minimal": delta, "delta-free": set_weight + delta, "free": set_weight}[variant]

    return {
        members
        for members, set_weight in missed_weight.items()
        if set_weight <= delta and all(missed_weight[members - {item}] > get_bound(set_weight) for item in members)
    }
