import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import fibad_solver as fs

FRAME = pd.DataFrame(
    {
        "age": pd.array([20, 25, 30, None, 50, 55, 60, 65, 70], "Int64"),
        "plan": ["a", "b", None, "a", "b", "c", "c", "c", "a"],
        "zone": pd.Categorical([1, 1, 2, 2, 3, 3, 1, 2, 3]),
        "is_new": [True, False, True] * 3,
        "constant": 1.5,
        "blank": np.nan,
    }
)
CLASSES = list("xxxyyyzzz")


@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_estimator_checks():
    transformer = fs.PatternTransformer(max_features=6, max_other=0.2)
    estimator_checks.check_estimator(transformer, on_skip=None)
    for check in (
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
    ):
        check("PatternTransformer", transformer)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_accuracy_with_logistic_regression(load):
    pipeline = make_pipeline(fs.PatternTransformer(), LogisticRegression())
    assert cross_val_score(pipeline, *load(return_X_y=True, as_frame=True), cv=5).mean() >= 0.92


def test_features_equal_their_names_on_new_rows():
    transformer = fs.PatternTransformer(max_features=20).fit(FRAME, CLASSES)
    new_rows = FRAME.assign(age=[-5, 1000, 30, 31, None, 49, 50, 60, 61], plan=["unseen", None, *"abcabca"])

    def evaluate_item(item):
        name, equals, value = item.partition("=")
        is_category = equals and name in FRAME
        return new_rows[name].astype(str) == value if is_category else new_rows.eval(item)

    names = transformer.get_feature_names_out()
    expected = [np.all([evaluate_item(item) for item in name.split(" & ")], axis=0) for name in names]
    assert len(set(names)) == 20 and np.array_equal(transformer.transform(new_rows), np.transpose(expected))
    assert transformer.bin_edges_.keys() == {"age", "constant", "blank"}


def test_transform_of_row_does_not_depend_on_other_rows():
    transformer = fs.PatternTransformer().fit(FRAME, CLASSES)
    assert np.array_equal(
        np.vstack([transformer.transform(FRAME[row : row + 1]) for row in range(9)]), transformer.transform(FRAME)
    )


@pytest.mark.parametrize("dtype", [int, float, object, "Int64"])
@pytest.mark.parametrize("name", ["zone", "is_new"])
def test_category_matches_value_of_another_type(name, dtype):
    """A missing value makes pandas read integers as floats, and a database may return booleans as 0 and 1."""
    classes = FRAME[name].astype(int).to_numpy()
    transformer = fs.PatternTransformer().fit(FRAME[[name]], classes)
    expected = transformer.transform(FRAME[[name]])
    values = pd.Series(classes).astype(dtype).to_frame(name)
    assert expected.sum(axis=1).all() and np.array_equal(transformer.transform(values), expected)
    assert np.array_equal(transformer.transform(values.reindex(range(10))), [*expected, np.zeros(expected.shape[1])])


def test_distinct_text_categories_stay_distinct():
    frame = pd.DataFrame({"version": ["1", "1.0"] * 4})
    assert fs.PatternTransformer().fit(frame, [0, 1] * 4).transform(frame[:2]).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    ("known", "unseen"),
    [("1.2", "1.2.0"), ("1.2.0", "1.2"), ("1", "1.0"), ("1", "True"), ("0ly", "Falsely"), ("1.2.0", 1.2), (1, "1.0")],
)
def test_unseen_category_gives_no_item(known, unseen, dtype):
    transformer = fs.PatternTransformer().fit(pd.DataFrame({"v": [known, "other"] * 4}, dtype=dtype), [0, 1] * 4)
    assert transformer.transform(pd.DataFrame({"v": [known, unseen]}, dtype=dtype)).tolist() == [[1, 0], [0, 0]]


def test_number_is_normalized_but_text_with_same_label_is_not():
    transformer = fs.PatternTransformer().fit(pd.DataFrame({"v": ["1", "other"] * 4}), [0, 1] * 4)
    assert transformer.transform(pd.DataFrame({"v": [1.0, "1.0", None]})).tolist() == [[1, 0], [0, 0], [0, 0]]


def test_polars_frame_and_array_give_same_features():
    frame = FRAME[["age", "plan"]].dropna().astype({"age": float})
    classes, names = list("xxyyzzz"), list(frame)
    expected = fs.PatternTransformer().fit(frame, classes).get_feature_names_out()
    for data in pl.DataFrame(frame.to_dict("list")), frame.to_numpy(), frame.to_numpy().tolist():
        assert fs.PatternTransformer().fit(data, classes).get_feature_names_out(names).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("options", "classes", "message"),
    [
        ({"max_features": 0}, CLASSES, "max_features must be"),
        ({"bins": 1}, CLASSES, "bins must be"),
        ({"min_support": 2}, CLASSES, "min_support must be"),
        ({"max_other": 1.5}, CLASSES, "max_other must be"),
        ({}, ["x"] * 9, "two classes"),
        ({}, np.linspace(0, 1, 9), "continuous"),
    ],
)
def test_invalid_arguments_raise_in_fit(options, classes, message):
    with pytest.raises(ValueError, match=message):
        fs.PatternTransformer(**options).fit(FRAME, classes)


def test_missing_scikit_learn_names_the_extra():
    script = (
        "import sys; sys.modules['sklearn'] = None; from fibad_solver import PatternTransformer; PatternTransformer()"
    )
    assert (
        "DependencyError: PatternTransformer needs"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("convert", [list, pd.Series, lambda labels: pd.Series(labels, dtype="string")])
def test_missing_class_is_rejected(convert):
    with pytest.raises(fs.InputError, match="y contains NaN"):
        fs.PatternTransformer().fit(FRAME, convert([np.nan, *CLASSES[1:]]))


def test_fit_without_patterns_warns(caplog):
    transformer = fs.PatternTransformer(min_support=0.99, max_other=0).fit([["a"]] * 4, list("xxyy"))
    assert not len(transformer.patterns_) and "no features" in caplog.text
