"""Boosting, against examples worked by hand and against a loop over scikit-learn's trees."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeRegressor

import polars_gbm as gbm
from tests.polars.tables import PLAIN, predictions


@pytest.mark.parametrize(("n_trees", "expected"), [(1, [59, 61, 60]), (2, [58.1, 61.9, 60])])
def test_three_salaries(n_trees, expected):
    people = pl.DataFrame({"experience": [2, 3, 4], "degree": ["BE", "Masters", "PhD"], "salary": [50, 70, 60]})
    model = gbm.fit(people, "salary", **PLAIN, max_leaves=3, n_trees=n_trees)
    assert predictions(model, people) == pytest.approx(expected)
    assert predictions(model, people, n_trees=0) == pytest.approx([60, 60, 60])


def test_training_matches_fitting_scikit_learn_trees_to_residuals():
    x, y = make_classification(n_samples=500, n_features=10, random_state=42)
    x_train, x_test, y_train, y_test = train_test_split(x, y, test_size=0.3, random_state=42)
    rows = pl.DataFrame(np.vstack([x_train, x_test])).with_columns(
        y=np.concatenate([y_train, y_test]), test=pl.int_range(500) >= len(y_train)
    )
    options = {"objective": "squared_error", "base_score": 0, "max_depth": 2, "max_bins": 512, "n_trees": 100}
    model = gbm.fit(rows, "y", **PLAIN, **options, validation="test")

    score, expected = np.zeros(len(y_train)), []
    for _ in range(100):
        score += 0.1 * DecisionTreeRegressor(max_depth=2, random_state=0).fit(x_train, y_train - score).predict(x_train)
        expected.append(np.mean((y_train - score) ** 2))

    rounds, train, test = model.history()
    assert rounds.to_list() == list(range(1, 101))
    assert train.to_list() == pytest.approx(expected, abs=1e-5)
    assert [train[0], train[9], train[99]] == pytest.approx([0.4253906, 0.1074774, 0.0134025], abs=1e-5)
    assert [test[0], test[9]] == pytest.approx([0.3917602, 0.1069555], abs=1e-5)
    # Splits that tie on the training rows differ on the test rows. These bounds are scikit-learn's range over 40 seeds.
    assert 0.06198 <= test[99] <= 0.06308


def test_identical_features_are_split_on_about_equally_often():
    x = np.random.default_rng(0).normal(size=500)
    model = gbm.fit(pl.DataFrame({"a": x, "b": x, "y": np.sin(3 * x)}), "y", **PLAIN, n_trees=50)
    first, second = model.importance()["splits"]
    assert 0.4 < first / (first + second) < 0.6
