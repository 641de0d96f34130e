"""Counted rows, tiny tables, an earlier model and stray targets neither spoil the model nor flatter its loss."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import polars_gbm as gbm
from tests.polars.tables import FEATURES, generated, predictions, rmse

pytestmark = pytest.mark.filterwarnings("ignore::polars_gbm.ModelWarning")


def subscribers(rows, sizes, seed):
    rng = np.random.default_rng(seed)
    codes = [rng.integers(size, size=rows) for size in sizes]
    odds = sum(rng.normal(0, 0.7, size)[code] for size, code in zip(sizes, codes, strict=True)) - 1
    features = {f"c{index}": pl.Series(code).cast(pl.String) for index, code in enumerate(codes)}
    return pl.DataFrame(features | {"y": rng.random(rows) < 1 / (1 + np.exp(-odds))})


@pytest.mark.parametrize("sizes", [(3, 2), (6, 5), (8, 8, 8)])
def test_counted_rows_train_as_well_as_the_rows_that_they_stand_for(sizes):
    frame = subscribers(50_000, sizes, seed=len(sizes))
    train, test = frame[:20_000], frame[20_000:]
    counted = train.group_by(pl.all()).len("n")
    models = gbm.fit(counted, "y", weight="n"), gbm.fit(train, "y")
    loss, reference = (log_loss(test["y"], predictions(model, test)) for model in models)
    assert loss < reference + 0.002
    assert models[0].summary()["validation_loss"] == pytest.approx(loss, rel=0.04)
    scores = counted.select(gbm.cross_validate("y", pl.all(), weight="n", effort="fast").explode().struct.unnest())
    assert scores.filter(metric="log_loss")["value"].mean() == pytest.approx(loss, rel=0.04)


def test_whole_weights_that_are_not_counts_leave_each_row_on_one_side():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": rng.normal(size=2000), "y": rng.random(2000) < 0.5, "w": rng.integers(50, 99, 2000)})
    assert gbm.fit(frame, "y", weight="w").summary()["validation_loss"] > 0.67


@pytest.mark.parametrize("strength", [0, 1, 4])
def test_the_loss_of_sixty_rows_is_not_flattered_by_the_search(strength):
    rng = np.random.default_rng(strength)
    x = rng.normal(size=(11_000, 6))
    frame = pl.DataFrame(x).with_columns(y=rng.random(11_000) < 1 / (1 + np.exp(-strength * (x[:, 0] + x[:, 1] / 2))))
    test, models = frame[9000:], [gbm.fit(frame[start : start + 60], "y") for start in range(0, 9000, 60)]
    real_loss = np.mean([log_loss(test["y"], predictions(model, test)) for model in models])
    assert real_loss == pytest.approx(np.mean([model.summary()["validation_loss"] for model in models]), rel=0.12)


def test_an_earlier_model_of_the_same_rows_does_not_flatter_the_loss_or_the_intervals():
    train, test = generated(seed=1), generated(4000, seed=2)
    features = [*FEATURES, "shop"]
    model = gbm.fit(train, "y", features, init_model=gbm.fit(train, "y", features))
    assert model.summary()["validation_loss"] ** 0.5 == pytest.approx(rmse(model, test), rel=0.2)
    bounds = test.select(gbm.predict_interval(model).struct.unnest())
    assert test["y"].is_between(bounds["lower"], bounds["upper"]).mean() > 0.86


@pytest.mark.parametrize(
    ("stray", "copies"),
    [(lambda y: y.sum(), 1), (lambda y: round(y.sum()), 1), (lambda _: 1e7, 1), (lambda _: -999, 9)],
)
def test_a_row_of_totals_or_a_wild_target_is_left_out(stray, copies):
    clean, test = (generated(seed=seed).with_columns(pl.col("y") + 20) for seed in (0, 1))
    untidy = pl.concat([clean, clean[:copies].with_columns(y=float(stray(clean["y"])))])
    model, reference = gbm.fit(untidy, "y", effort="fast"), gbm.fit(clean, "y", effort="fast")
    summary = model.summary()
    assert rmse(model, test) < 1.05 * rmse(reference, test)
    assert (summary["rows"], summary["skipped_rows"]) == (len(clean), copies)
    assert "left out" in summary["notes"][0]


def test_a_wild_target_is_kept_if_the_objective_is_named():
    frame = pl.concat([generated(), generated(1).with_columns(y=1e7)])
    assert gbm.fit(frame, "y", objective="squared_error", effort="fast").summary()["skipped_rows"] == 0


def test_heavy_tails_keep_their_largest_targets():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"g": np.arange(10_000) // 100, "x": rng.random(10_000), "y": rng.lognormal(0, 2, 10_000)})
    models = frame.group_by("g").agg(gbm.train("y", ["x"], effort="fast"))
    assert models.select(gbm.summary("model").struct.field("skipped_rows")).to_series().sum() <= 1


def test_subtotals_are_refused():
    clean = generated().with_columns(pl.col("y") + 20)
    subtotals = clean.group_by("shop").agg(pl.sum("y"))
    with pytest.raises(ValueError, match="has rows of subtotals"):
        gbm.fit(pl.concat([clean, subtotals, clean.select(pl.sum("y"))], how="diagonal"), "y")


@pytest.mark.parametrize("rate", [0.2, 3])
def test_intervals_hold_far_beyond_the_exposures_of_training(rate):
    rng = np.random.default_rng(0)

    def policies(rows, years):
        x, exposure = rng.normal(size=rows), years * rng.uniform(0.3, 1, rows)
        return pl.DataFrame({"x": x, "years": exposure, "y": rng.poisson(rate * exposure * np.exp(x / 2))})

    model = gbm.fit(policies(5000, 1), "y", objective="poisson", exposure="years")
    for years in (10, 1000, 100_000):
        test = policies(3000, years)
        bounds = test.select(gbm.predict_interval(model, exposure="years").struct.unnest())
        assert test["y"].is_between(bounds["lower"], bounds["upper"]).mean() > 0.87
