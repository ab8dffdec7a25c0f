"""Item recommendation from the sets of a positive border, or from association rules."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fibad_solver.core.borders import Borders
from fibad_solver.core.family import Label
from fibad_solver.core.labels import format_label, format_set
from fibad_solver.io.objects import SetsLike
from fibad_solver.itemsets.borders import get_positive_border
from fibad_solver.itemsets.rules.rule_table import ANTECEDENT, Rules
from fibad_solver.kernels.primitives import Ids
from fibad_solver.kernels.sets import invert_sets
from fibad_solver.runtime.budget import iter_within_limits, public_function
from fibad_solver.runtime.errors import InputError, validate_collection, validate_integer


class Recommendation(NamedTuple):
    """One recommended item.

    Attributes
    ----------
    item : hashable
        The item.
    score : float
        The score that ``Recommender`` defines. It is 0 if no set contains both the item and an item of the basket.
    explanation : frozenset
        The border set that contains the item and the most items of the basket. Ties go to the highest support.
        For rules, it is the antecedent of the rule that gives the score.
    """

    item: Label
    score: float
    explanation: frozenset[Label]

    def format_row(self) -> tuple[str, float, str]:
        """Return the fields for a table, with the item and the explanation as text."""
        return format_label(self.item), self.score, format_set(self.explanation)


class Recommender:
    """An index of a positive border or of rules, which ranks items for any number of baskets.

    The weight of a set is its support, or 1 if that is unknown or 0. For each item of the basket, a candidate scores
    the square of the weighted fraction of that item's sets that also contain the candidate. Ties go to the candidate
    whose sets have the highest total weight, and then to canonical order.

    With rules, the candidates are the consequent items of the rules whose antecedent the basket contains. A candidate
    scores the highest confidence of those rules. Ties go to the rule with the highest support.

    Parameters
    ----------
    border : Borders, SetFamily, iterable of iterables or Rules
        An exact or approximate positive border, or association rules.

    Raises
    ------
    InputError
        If ``border`` is incomplete or another kind of result, such as a negative border.

    Examples
    --------
    >>> recommender = Recommender([["bread", "butter", "jam"], ["bread", "butter", "tea"], ["beer", "nuts"]])
    >>> [(item, score) for item, score, _ in recommender.recommend(["bread"], top=4)]
    [('butter', 1.0), ('jam', 0.25), ('tea', 0.25), ('beer', 0.0)]
    """

    def __init__(self, border: Borders | SetsLike | Rules) -> None:
        self._ranker = _RuleRanker(border) if isinstance(border, Rules) else _BorderRanker(border)
        self._id_by_text = {str(label): item for item, label in enumerate(self._ranker.sets.labels)}

    def recommend(self, basket: Iterable[Label], *, top: int = 10) -> list[Recommendation]:
        """Rank the items that are not in a basket.

        Parameters
        ----------
        basket : iterable of hashable
            The items of the basket. Those that are in no set or rule are ignored.
        top : int, default 10
            Maximum number of recommendations.

        Returns
        -------
        list of Recommendation
            The recommendations by decreasing score.
        """
        validate_collection(basket, "basket")
        try:  # an unknown item matches a label with the same text, such as 7 for "7"
            ids = {
                self._ranker.sets.id_by_label.get(item, self._id_by_text.get(str(item), -1))
                for item in iter_within_limits(basket, "the basket")
            }
        except TypeError as error:
            raise InputError(f"basket must be a collection of items, which are hashable: {error}.") from None
        return self._ranker.rank(ids - {-1}, validate_integer(top, "top", 1))


class _RuleRanker:
    def __init__(self, rules: Rules) -> None:
        if not rules.complete:
            raise InputError("Cannot recommend from rules that a limit truncated. Compute all of them first.")
        self._rules = rules[rules.counts > 0].sort_by("support").sort_by("confidence").drop_unused_itemsets()
        self.sets = self._rules.itemsets

    def rank(self, basket_ids: set[int], top: int) -> list[Recommendation]:
        is_in_basket = np.isin(np.arange(len(self.sets.labels)), list(basket_ids))
        applicable = self._rules[(self.sets.sum_per_set(~is_in_basket) == 0)[self._rules.indices[ANTECEDENT]]]
        items, first_positions = np.unique(applicable.consequents.items, return_index=True)
        positions = np.sort(first_positions[~is_in_basket[items]])[:top]
        best_rules = applicable[np.searchsorted(applicable.consequents.offsets, positions, "right") - 1]
        return [
            Recommendation(self.sets.labels[item], rule.confidence, rule.antecedent)
            for item, rule in zip(applicable.consequents.items[positions], best_rules, strict=True)
        ]


class _BorderRanker:
    def __init__(self, border: Borders | SetsLike) -> None:
        sets = get_positive_border(border, "recommend from").drop_unused_labels().canonical()
        weights = np.ones(len(sets)) if sets.supports is None else np.maximum(sets.supports, 1.0)
        order = np.argsort(-weights, kind="stable")
        self.sets, self._weights = sets.take(order), weights[order]
        self._index_offsets, self._set_indices = invert_sets(self.sets.offsets, self.sets.items, sets.item_counts)
        self._items_by_popularity = np.argsort(-np.bincount(sets.items, np.repeat(weights, sets.sizes)), kind="stable")
        self._scores_by_sets: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def rank(self, basket_ids: set[int], top: int) -> list[Recommendation]:
        scores, overlaps = np.zeros(len(self.sets.labels)), np.zeros(len(self.sets), np.int32)
        # Items that occur in the same sets contribute the same scores, so each such class is processed once.
        for key, multiplicity in Counter(self._get_set_indices(item).tobytes() for item in sorted(basket_ids)).items():
            if key not in self._scores_by_sets:
                self._scores_by_sets[key] = self._compute_scores(np.frombuffer(key, np.int32))
            candidates, item_scores = self._scores_by_sets[key]
            scores[candidates] += multiplicity * item_scores
            overlaps[np.frombuffer(key, np.int32)] += multiplicity
        order = np.argsort(-scores[self._items_by_popularity], kind="stable")[: top + len(basket_ids)]
        selected = [item for item in self._items_by_popularity[order].tolist() if item not in basket_ids][:top]
        best_sets = [indices[overlaps[indices].argmax()] for indices in map(self._get_set_indices, selected)]
        return [
            Recommendation(self.sets.labels[item], float(scores[item]), self.sets[index])
            for item, index in zip(selected, best_sets, strict=True)
        ]

    def _get_set_indices(self, item: int) -> Ids:
        return self._set_indices[self._index_offsets[item] : self._index_offsets[item + 1]]

    def _compute_scores(self, set_indices: Ids) -> tuple[np.ndarray, np.ndarray]:
        """Return the items of the sets of one basket item, and the score that this item contributes to each."""
        sets, weights = self.sets.take(set_indices), self._weights[set_indices]
        candidates, inverse = np.unique(sets.items, return_inverse=True)
        return candidates, (np.bincount(inverse, np.repeat(weights, sets.sizes)) / weights.sum()) ** 2


@public_function
def recommend(border: Borders | SetsLike | Rules, basket: Iterable[Label], *, top: int = 10) -> list[Recommendation]:
    """Rank items for one basket. For many baskets, build a ``Recommender``, which also defines the score.

    Parameters
    ----------
    border : Borders, SetFamily, iterable of iterables or Rules
        An exact or approximate positive border, or association rules.
    basket : iterable of hashable
        The items of the basket. Those that are in no set or rule are ignored.
    top : int, default 10
        Maximum number of recommendations.

    Returns
    -------
    list of Recommendation
        The recommendations by decreasing score.

    Raises
    ------
    InputError
        If an argument is invalid, or ``border`` is incomplete or another kind of result.

    Examples
    --------
    >>> [(item, sorted(explanation)) for item, _, explanation in recommend([["a", "b"], ["c", "d"]], ["a"], top=1)]
    [('b', ['a', 'b'])]
    """
    return Recommender(border).recommend(basket, top=top)
