"""Identical rows. Duplicates from a join must stay on one side of a train/validation split. Rows that are identical by
chance must be split as usual.
"""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import polars_gbm as gbm
from tests.polars.tables import predictions, rmse


def noisy(rows, seed, width=6):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width))
    frame = pl.DataFrame({f"x{i}": column for i, column in enumerate(x.T)})
    return frame.with_columns(y=x[:, 0] + rng.normal(size=rows))


def duplicated(frame, copies):
    """Returns each row `copies` times in random order, or from one to twelve times if `copies` is None."""
    counts = np.random.default_rng(0).integers(1, 13, size=len(frame)) if copies is None else copies
    return frame[np.repeat(np.arange(len(frame)), counts)].sample(fraction=1, shuffle=True, seed=0)


def fold_scores(frame, metric, **options):
    features = frame.drop("y", "marked", strict=False).columns
    scores = frame.select(gbm.cross_validate("y", features, **options).explode().struct.unnest())
    return scores.filter(metric=metric)["value"].to_numpy()


@pytest.mark.parametrize("copies", [2, 5, 20, None])
def test_a_classifier_on_repeated_rows_is_about_as_good_as_on_the_rows_themselves(copies):
    train, test = (noisy(rows, rows).with_columns(pl.col("y") > 0) for rows in (1_500, 10_000))
    clean, repeated = (
        log_loss(test["y"], predictions(gbm.fit(t, "y"), test)) for t in (train, duplicated(train, copies))
    )
    assert repeated < 1.05 * clean


@pytest.mark.parametrize(("copies", "width"), [(4, 6), (None, 6), (10, 1)])
def test_intervals_from_repeated_rows_cover_new_rows(copies, width):
    model, test = gbm.fit(duplicated(noisy(1_500, 1, width), copies), "y"), noisy(10_000, 2, width)
    bounds = test.with_columns(gbm.predict_interval(model, coverage=0.9).struct.unnest())
    assert 0.85 < bounds.select(pl.col("y").is_between("lower", "upper").mean()).item() < 0.95


@pytest.mark.parametrize("copies", [5, None])
def test_cross_validation_of_repeated_rows_does_not_beat_the_noise(copies):
    deep = {"n_trees": 100, "max_leaves": 64, "min_leaf_rows": 1}
    assert fold_scores(duplicated(noisy(600, 3), copies), "rmse", **deep).mean() > 0.95


def test_duplicates_of_boolean_rows_stay_in_one_fold():
    rng = np.random.default_rng(4)
    flags = pl.DataFrame({f"x{i}": rng.random(600) < 0.5 for i in range(9)}).with_columns(y=rng.random(600) < 0.5)
    assert fold_scores(duplicated(flags, 7), "auc", n_trees=100, max_leaves=64, min_leaf_rows=1).mean() < 0.6


def test_duplicates_do_not_leak_through_target_encoding():
    def with_ids(frame):
        return frame.with_columns(id=pl.format("id {}", pl.int_range(pl.len())))

    model = gbm.fit(duplicated(with_ids(noisy(1_000, 5, width=2)), 8), "y", n_trees=50)
    assert model.importance().filter(feature="id")["splits"].sum() == 0


@pytest.mark.parametrize("noise", [0, 0.1])
def test_two_booleans_on_a_million_rows_are_learned_in_full(noise):
    rng = np.random.default_rng(6)
    a, b, flip = rng.random((3, 1_000_000)) < [[0.5], [0.3], [noise]]
    table = pl.DataFrame({"a": a, "b": b, "y": (a & ~b) ^ flip})
    expected = table.select(pl.mean("y").over("a", "b")).to_series().to_numpy()
    assert np.abs(predictions(gbm.fit(table, "y"), table) - expected).max() < 0.01


@pytest.mark.parametrize("has_redundant_column", [False, True])
def test_a_target_determined_by_the_categories_is_learned_in_full(has_redundant_column):
    rng = np.random.default_rng(7)
    shop = rng.integers(120, size=20_000 if has_redundant_column else 3_000)
    table = pl.DataFrame({"shop": [f"shop {code}" for code in shop], "y": rng.normal(size=120)[shop]})
    table = table.with_columns(name=pl.col("shop") + " ltd") if has_redundant_column else table
    assert rmse(gbm.fit(table, "y"), table) < 0.05


def test_rows_identical_by_chance_give_each_category_its_rate():
    rng = np.random.default_rng(8)
    rates, shop = rng.random(200), rng.integers(200, size=8_000)
    table = pl.DataFrame({"shop": [f"shop {code}" for code in shop], "y": rng.random(len(shop)) < rates[shop]})
    table = table.with_columns(name=pl.col("shop") + " ltd")
    assert np.sqrt(np.mean((predictions(gbm.fit(table, "y"), table) - rates[shop]) ** 2)) < 0.09


def test_cross_validation_with_duplicates_and_a_validation_column_ignores_row_order():
    rng = np.random.default_rng(9)
    a, b, extra = rng.integers(4, size=(3, 1_000))
    table = pl.DataFrame({"a": a, "b": b, "y": a + extra, "marked": rng.random(1_000) < 0.2})
    forward, backward = (fold_scores(order, "rmse", folds=3, validation="marked") for order in (table, table.reverse()))
    assert forward.tolist() == backward.tolist()
