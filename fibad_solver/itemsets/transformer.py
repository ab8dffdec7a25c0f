"""A scikit-learn transformer whose features are the contrast patterns of each class."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fibad_solver.core.bin_labels import convert_to_thresholds, format_bin_labels
from fibad_solver.core.family import Label, SetFamily
from fibad_solver.core.set_algebra import drop_duplicates
from fibad_solver.core.transactions import Transactions
from fibad_solver.io.tables.items import compute_quantile_edges
from fibad_solver.itemsets.contrast import contrast
from fibad_solver.itemsets.frequent.search import add_items
from fibad_solver.itemsets.matching import match_rows
from fibad_solver.kernels.primitives import Floats, Mask
from fibad_solver.kernels.sets import compute_offsets, sum_item_weights
from fibad_solver.runtime.errors import DependencyError, FractionLike, InputError, validate_integer

try:
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils import multiclass, validation
except ImportError:  # `from fibad_solver import *` must work without the extra, so only the constructor raises
    BaseEstimator, TransformerMixin, validation = object, type("TransformerMixin", (), {}), None

_MAX_ITEMS = 256
"""Only this many items are searched for a class: those whose relative support most exceeds that in the other rows."""
_CANDIDATES_PER_FEATURE = 10
"""Each search returns this many patterns per feature of its class."""
_COVERED_WEIGHT = 0.8
"""A selected pattern multiplies the weights of the rows of its class that it matches by this factor."""


class PatternTransformer(TransformerMixin, BaseEstimator):
    """Convert rows to binary features, each a pattern that distinguishes one class from the others.

    ``fit`` cuts each numeric column at its quantiles into the items ``x<c`` and ``x>=c``, and makes an item
    ``column=value`` of any other value. A missing or unseen value gives no item. For each class, it mines the most
    frequent contrast patterns, and greedily selects those that cover its rows best. The classes contribute patterns
    in round-robin order, each at most ``ceil(max_features / number of classes)``. It needs the extra ``sklearn``.

    Parameters
    ----------
    max_features : int, default 100
        Maximum number of output features.
    bins : int, default 5
        Maximum number of quantile ranges of a numeric column.
    max_size : int, default 2
        Maximum number of items in a pattern.
    min_support : float or str, default 0.05
        Minimum fraction of the rows of its class that contain a pattern.
    max_other : float or sequence of float, default (0.01, 0.05, 0.25)
        Maximum fraction of the other rows that contain a pattern. Each value is one search, as in ``contrast``.

    Attributes
    ----------
    patterns_ : SetFamily
        The pattern of each output feature.
    bin_edges_ : dict of str to list of float
        The edges of each numeric column.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : numpy.ndarray of str
        The names of the input columns, if they have names.

    Examples
    --------
    >>> frame = pd.DataFrame({"age": [20, 30, 40, 50], "plan": ["a", "b", "a", "b"]})
    >>> transformer = PatternTransformer(max_features=2).fit(frame, ["stays", "stays", "leaves", "leaves"])
    >>> transformer.get_feature_names_out().tolist(), transformer.transform(frame[:1]).tolist()
    (['age>=40', 'age<40'], [[0.0, 1.0]])
    """

    def __init__(
        self,
        *,
        max_features: int = 100,
        bins: int = 5,
        max_size: int = 2,
        min_support: FractionLike = 0.05,
        max_other: float | Sequence[float] = (0.01, 0.05, 0.25),
    ) -> None:
        if validation is None:
            raise DependencyError('PatternTransformer needs scikit-learn: pip install "fibad-solver[sklearn]".')
        self.max_features, self.bins, self.max_size = max_features, bins, max_size
        self.min_support, self.max_other = min_support, max_other

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        """Fit the bins and the patterns to the frame or array ``X`` and the class ``y`` of each row."""
        max_features = validate_integer(self.max_features, "max_features", 1)
        if y is not None and pd.isna(np.asarray(y, object)).any():  # as text, NaN would become the class "nan"
            raise InputError("Input y contains NaN or None. Drop the rows that have no class.")
        frame, y = self._validate_frame(X, reset=True), validation.column_or_1d(y, warn=True)
        validation.check_consistent_length(frame, y)
        multiclass.check_classification_targets(y)
        if len(class_labels := np.unique(y)) < 2:
            raise InputError("y must have at least two classes, got one class.")
        self.bin_edges_: dict[Label, list[float]] = {}
        for name in frame.select_dtypes("number", exclude="timedelta"):
            values = frame[name].to_numpy(float, na_value=np.nan)
            self.bin_edges_[name] = compute_quantile_edges(
                values[np.isfinite(values)], validate_integer(self.bins, "bins", 2)
            )
        rows, feature_count = self._encode_rows(frame, ()), -(-max_features // len(class_labels))
        ranked = itertools.zip_longest(
            *(self._iter_patterns(rows, y == label, feature_count) for label in class_labels)
        )
        distinct_patterns = list(dict.fromkeys(filter(None, itertools.chain(*ranked))))
        if not distinct_patterns:
            logging.getLogger(__name__).warning(
                f"No pattern satisfies min_support={self.min_support} and max_other={self.max_other}, "
                "so there are no features. Lower min_support, or raise max_other or max_size."
            )
        self.patterns_ = SetFamily.from_sets(distinct_patterns[:max_features]).reindex_labels(rows.labels)
        return self

    def transform(self, X: Any) -> Floats:  # noqa: N803
        """Return an array with a row per row of ``X``, which is 1 for each pattern that it contains and 0 elsewhere."""
        validation.check_is_fitted(self)
        rows = self._encode_rows(self._validate_frame(X, reset=False), self.patterns_.labels)
        return match_rows(self.patterns_, rows).toarray().astype(float)

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> NDArray[np.object_]:
        """Return each pattern as text, such as ``age>=35 & plan=basic``. ``input_features`` names unnamed columns."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # validates the input's names

        def format_item(label: Label) -> str:
            return (
                str(label)
                if hasattr(self, "feature_names_in_")
                else re.sub(r"^x(\d+)", lambda match: names[int(match[1])], str(label))
            )

        return np.array([" & ".join(map(format_item, labels)) for labels in self.patterns_.to_lists()], object)

    def _validate_frame(self, data: Any, reset: bool) -> pd.DataFrame:
        is_pandas = isinstance(data, pd.DataFrame)  # converting it to an array would lose the types of its columns
        data = validation.validate_data(
            self,
            data,
            reset=reset,
            skip_check_array=is_pandas,
            dtype=object if isinstance(data, list) else None,
            ensure_all_finite=False,
        )
        return pd.DataFrame(data).infer_objects().set_axis(OneToOneFeatureMixin.get_feature_names_out(self), axis=1)

    def _encode_rows(self, frame: pd.DataFrame, known_labels: Sequence[Label]) -> Transactions:
        """Convert `frame` to items. A non-text category that is not in `known_labels` maps to an equal known one.

        Equality is that of `_normalize_category`, so the float 3.0 maps to `zone=3`, but the text "3.0" does not.
        """
        items, is_normalizable = np.full(frame.shape, None), np.zeros(frame.shape, bool)
        for index, (name, column) in enumerate(frame.items()):
            is_present = column.notna().to_numpy()
            if name not in self.bin_edges_:
                items[is_present, index] = f"{name}=" + column[is_present].astype(str)
                is_normalizable[:, index] = [not isinstance(value, str) for value in column.to_numpy()]
            elif edges := self.bin_edges_[name]:
                bin_indices = np.searchsorted(edges, column[is_present].to_numpy(float), "right")
                items[is_present, index] = np.array(format_bin_labels(name, edges), object)[bin_indices]
        codes, labels = pd.factorize(items.ravel())
        # A known label maps to itself, and any other to a known label of the same normal form.
        known = {_normalize_category(label): label for label in known_labels} | {label: label for label in known_labels}
        mapped_labels = [known.get(label) or known.get(_normalize_category(label), label) for label in labels]
        codes = (codes + len(labels) * is_normalizable.ravel())[codes >= 0]  # these cells index `mapped_labels`
        rows = SetFamily.from_codes(compute_offsets(pd.notna(items).sum(axis=1)), codes, [*labels, *mapped_labels])
        return Transactions.from_family(convert_to_thresholds(rows, self.bin_edges_))

    def _iter_patterns(self, rows: SetFamily, is_target: Mask, feature_count: int) -> Iterator[frozenset[Label]]:
        """Yield the patterns of one class, each with the highest total weight of the rows that it matches.

        The rows of the class have positive weights, which decay as they are covered, and the others negative ones.
        """
        weights = np.where(is_target, 1 / is_target.sum(), -1 / (~is_target).sum())
        item_scores = sum_item_weights(rows.offsets, rows.items, weights, len(rows.labels))
        best_items = np.sort(np.argsort(-item_scores, kind="stable")[:_MAX_ITEMS])
        # The label of an extra item that flags the rows of the class. Integers sort before strings, so its id is 0 too.
        target = 0
        rows = rows.reindex_labels((target, *(rows.labels[item] for item in best_items)))
        classes = [add_items(rows.take(is_target), np.array([target], np.int32)), rows.take(~is_target)]
        data = Transactions.from_family(SetFamily.concatenate(classes, rows.labels))
        top = _CANDIDATES_PER_FEATURE * feature_count
        searches = [
            contrast(data, target, max_other=max_other, min_support=self.min_support, max_size=self.max_size, top=top)
            for max_other in np.ravel(self.max_other).tolist()
        ]
        candidates = drop_duplicates(SetFamily.concatenate(searches, rows.labels))
        matches = match_rows(candidates, Transactions.from_family(rows))
        scores = weights @ matches
        for _ in range(min(feature_count, len(candidates))):
            yield candidates[best := int(scores.argmax())]
            is_covered = is_target & matches[:, [best]].toarray().ravel()
            scores -= (1 - _COVERED_WEIGHT) * weights[is_covered] @ matches[is_covered]
            weights[is_covered] *= _COVERED_WEIGHT
            scores[best] = -np.inf


def _normalize_category(label: Label) -> str:
    """Write the value of a category as an integer if it is one. A missing value turns a column's integers into floats.

    >>> _normalize_category("zone=3.0"), _normalize_category("is_new=True"), _normalize_category("v=1.2.0")
    ('zone=3', 'is_new=1', 'v=1.2.0')
    """
    name, _, value = str(label).rpartition("=")
    return f"{name}=" + {"True": "1", "False": "0"}.get(value, re.sub(r"^(-?\d+)\.0\Z", r"\1", value))
