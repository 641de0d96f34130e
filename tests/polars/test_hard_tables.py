"""Ordinary tables on which greedy splitting, binning or early stopping can fail silently."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, mean_pinball_loss, mean_tweedie_deviance

import polars_gbm as gbm
from tests.polars.tables import predictions, rmse


def frame(x, **others):
    return pl.DataFrame({f"x{i}": column for i, column in enumerate(x.T)} | others)


@pytest.mark.parametrize("options", [{}, {"n_trees": 300}, {"objective": "absolute_error"}])
def test_a_product_is_learned_on_a_balanced_grid(options):
    x = np.array(list(product(range(-6, 7), range(-4, 5), range(3))) * 2, dtype=float)
    table = frame(x, y=x[:, 0] * x[:, 1])
    assert rmse(gbm.fit(table, "y", **options), table) < 0.25 * table["y"].std()


@pytest.mark.parametrize("options", [{}, {"n_trees": 100}, {"effort": "fast"}])
@pytest.mark.parametrize(("flags", "kind"), [(2, pl.Boolean), (3, pl.Boolean), (2, pl.String)])
def test_the_parity_of_balanced_flags_is_learned(options, flags, kind):
    x = np.array(list(product([False, True], repeat=flags)) * 100)
    table = frame(x).cast(kind).with_columns(y=x.sum(axis=1) % 2 == 1)
    assert log_loss(table["y"], predictions(gbm.fit(table, "y", **options), table)) < 0.1


@pytest.mark.parametrize(("stores", "max_error"), [(330, 0.15), (900, 0.35)])
def test_each_category_gets_its_own_slope_when_there_are_more_than_the_default_bins(stores, max_error):
    rng = np.random.default_rng(0)
    store, x = rng.integers(stores, size=20_000), rng.uniform(-1, 1, size=(20_000, 1))
    table = frame(x, store=[f"store {code}" for code in store], y=rng.choice([-2, 2], size=stores)[store] * x[:, 0])
    assert rmse(gbm.fit(table[:15_000], "y", effort="fast"), table[15_000:]) < max_error


@pytest.mark.parametrize("has_time", [False, True])
def test_a_table_with_no_noise_gets_a_model_that_is_small_enough_to_ship(has_time):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, size=(160_000, 6))
    table = frame(x, y=np.sin(4 * x[:, 0] * x[:, 1]) + np.cos(3 * x[:, 2:].sum(axis=1)))
    if has_time:
        table = table.with_columns(year=rng.integers(2020, 2024, len(x)), month=rng.integers(1, 13, len(x)))
        table = table.filter((pl.col("year") < 2023) | (pl.col("month") < 7))
    model = gbm.fit(table[5_000:], "y")
    assert rmse(model, table[:5_000]) < 0.25 * table["y"].std()
    assert len(bytes(model)) < 6e6
    assert model.summary()["notes"] == []


@pytest.mark.parametrize(
    ("options", "level"),
    [({"objective": "absolute_error"}, 0.5), ({"objective": "huber"}, 0.5), ({"objective": "quantile"}, 0.9)],
)
@pytest.mark.parametrize("effort", ["fast", "normal"])
def test_one_outlier_target_does_not_harm_a_robust_loss(options, level, effort):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(3_000, 3))
    table = frame(x, y=2 * x[:, 0] + np.abs(x[:, 1]) + rng.normal(scale=0.3, size=len(x)))
    train, test = table[:1_000], table[1_000:]
    options = options | ({"quantile": level} if level != 0.5 else {})

    def loss(rows):
        model = gbm.fit(rows, "y", effort=effort, **options)
        return mean_pinball_loss(test["y"], predictions(model, test), alpha=level)

    outlier_losses = [loss(train.with_columns(train["y"].clone().scatter(row, 1e10))) for row in range(6)]
    assert max(outlier_losses) < 1.25 * loss(train)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_step_far_out_in_a_heavy_tail_is_found(sign):
    rng = np.random.default_rng(2)
    x = np.exp(3 * rng.normal(size=(60_000, 1)))
    table = frame(sign * x, y=20.0 * (x[:, 0] > 5_000))
    wrong = np.abs(predictions(gbm.fit(table[:30_000], "y"), table[30_000:]) - table["y"][30_000:].to_numpy()) > 10
    assert wrong.sum() < 0.1 * (table["y"][30_000:] > 0).sum()


def claims(rows, rate, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    return frame(x, y=rng.gamma(3 * rng.poisson(rate * np.exp(0.8 * x[:, 0])), 200.0))


@pytest.mark.parametrize(("rows", "rate"), [(15_000, 0.01), (4_000, 0.05)])
@pytest.mark.parametrize("options", [{}, {"n_trees": 100}])
def test_tweedie_on_mostly_zeros_beats_the_mean(rows, rate, options):
    train, test = claims(rows, rate, 3), claims(40_000, rate, 4)
    predicted = predictions(gbm.fit(train, "y", objective="tweedie", **options), test)
    mean = np.full(len(test), train["y"].mean())
    assert mean_tweedie_deviance(test["y"], predicted, power=1.5) < mean_tweedie_deviance(test["y"], mean, power=1.5)


@pytest.mark.parametrize("objective", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("options", [{}, {"n_trees": 50}, {"weight": pl.col("x1").abs()}])
def test_with_a_log_link_the_training_predictions_sum_to_the_targets(objective, options):
    table = claims(2_000, 0.2, 5).with_columns(pl.col("y") + (objective == "gamma"))
    weights = table["x1"].abs().to_numpy() if "weight" in options else 1
    predicted = predictions(gbm.fit(table, "y", objective=objective, **options), table)
    assert (weights * predicted).sum() == pytest.approx((weights * table["y"].to_numpy()).sum(), rel=1e-6)


def test_early_stopping_does_not_harm_a_model_that_reaches_n_trees():
    rng = np.random.default_rng(6)
    x = rng.normal(size=(12_000, 4))
    table = frame(x, y=3 * np.sin(5 * x[:, 0]) + 2 * np.cos(7 * x[:, 1]) + rng.normal(scale=0.3, size=len(x)))
    without_stopping, with_stopping = (
        gbm.fit(table[:8_000], "y", n_trees=80, **options) for options in ({}, {"early_stopping": 5})
    )
    assert rmse(with_stopping, table[8_000:]) < 1.05 * rmse(without_stopping, table[8_000:])


def test_no_round_is_kept_if_every_round_raises_the_validation_loss():
    x = np.arange(400.0)[:, None]
    table = frame(x, y=np.where(x[:, 0] % 2, x[:, 0], -x[:, 0]), odd=x[:, 0] % 2 == 1)
    model = gbm.fit(table, "y", ["x0"], validation="odd")
    assert model.summary()["n_trees"] == 0
    start = gbm.fit(table.filter(~pl.col("odd")), "y", ["x0"], n_trees=3)
    assert gbm.fit(table, "y", ["x0"], validation="odd", init_model=start).summary()["n_trees"] == 3


def test_a_split_that_only_the_held_out_rows_allow_is_learned_by_the_refit():
    table = pl.DataFrame({"flag": np.arange(200) < 40}).with_columns(y=5.0 * pl.col("flag"))
    assert rmse(gbm.fit(table, "y", ["flag"], validation="flag", refit=True), table) < 0.1


@pytest.mark.parametrize(("heavy_rows", "weight"), [(1, 1e6), (50, 1e6), (50, 1e7)])
def test_light_rows_are_learned_beside_a_few_very_heavy_ones(heavy_rows, weight):
    def table(rows):
        x = random.normal(size=(rows, 5))
        return frame(x, y=x[:, 0] + np.sin(2 * x[:, 1]) + 0.5 * x[:, 0] * x[:, 2] + random.normal(size=rows))

    random, errors = np.random.default_rng(0), []
    for _ in range(3):
        weighted = table(5000).with_columns(w=np.where(np.arange(5000) < heavy_rows, weight, 1.0))
        errors.append(rmse(gbm.fit(weighted, "y", weight="w"), table(5000)))
    # The noise alone gives 1, and the 50 heavy rows alone give about 1.35.
    assert np.mean(errors) < 1.15


@pytest.mark.parametrize("seed", range(6))
def test_huber_never_gives_a_leaf_to_a_few_outliers(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(6_000, 5))
    y = 2 * x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + rng.normal(scale=0.3, size=6_000)
    rows = pl.DataFrame(x).with_columns(y=np.where(np.arange(6_000) < 20, 9_999, y))
    model = gbm.fit(rows[:1_000], "y", objective="huber")
    assert np.abs(rows[1_000:].select(gbm.predict(model)).to_numpy()).max() < 20
