"""Conformal intervals on held-out rows."""

import numpy as np
import polars as pl
import pytest

import polars_gbm as gbm
from tests.polars.tables import predictions, real, split

TABLES = {
    "diamonds": ("ggplot2", "price", [], {}),
    "hotel_rates": ("modeldata", "avg_price_per_room", ["arrival_date"], {}),
    "movielens": ("dslabs", "rating", ["title"], {"categorical": ["movieId", "userId"]}),
    "DoctorContacts": ("Ecdat", "mdu", [], {"objective": "poisson", "holdout": "random"}),
}


def intervals(model, rows, target, coverage):
    bounds = rows.select(gbm.predict_interval(model, coverage=coverage).struct.unnest(), y=target)
    return bounds.select(covered=pl.col("y").is_between("lower", "upper"), width=pl.col("upper") - pl.col("lower"))


@pytest.mark.parametrize("name", TABLES)
def test_coverage_is_within_two_points(name):
    package, target, dropped, options = TABLES[name]
    train, test = split(real(package, name).drop(dropped))
    models = [gbm.fit(train, target, seed=seed, **options) for seed in range(3)]
    for coverage in (0.8, 0.95):
        covered = np.mean([intervals(model, test, target, coverage)["covered"].mean() for model in models])
        assert covered == pytest.approx(coverage, abs=0.02)


def simulated(kind, rows=24_000):
    rng = np.random.default_rng(1)
    x, z, noise = rng.normal(size=(3, rows))
    y = {
        "costs": np.exp(7 + 0.7 * x + 0.8 * noise),
        "spreading": 3 * x + np.exp(0.6 * z) * noise,
        "claims": rng.gamma(0.7, np.exp(6 + 0.5 * z)) * (rng.random(rows) < 1 / (1 + np.exp(0.5 - x))),
    }[kind]
    return pl.DataFrame({"x": x, "z": z, "y": y})


@pytest.mark.parametrize(
    ("kind", "objective", "order"),
    [
        ("diamonds", None, None),
        ("costs", None, None),
        ("costs", "gamma", None),
        ("claims", "tweedie", None),
        ("spreading", None, "z"),
        ("spreading", "absolute_error", "z"),
    ],
)
def test_coverage_holds_in_every_quintile_and_bounds_stay_in_the_targets_domain(kind, objective, order, diamonds):
    train, test = split(diamonds.rename({"y": "width", "price": "y"}) if kind == "diamonds" else simulated(kind))
    models = [gbm.fit(train, "y", objective=objective, effort="fast", seed=seed) for seed in range(3)]
    scored = [test.with_columns(gbm.predict(model), gbm.predict_interval(model).struct.unnest()) for model in models]
    bounds = pl.concat(scored).sort(order or "predict")
    covered = bounds.select(pl.col("y").is_between("lower", "upper")).to_series().to_numpy()
    assert covered.mean() == pytest.approx(0.9, abs=0.02)
    assert [part.mean() for part in np.array_split(covered, 5)] == pytest.approx([0.9] * 5, abs=0.06)
    widths = [part.mean() for part in np.array_split((bounds["upper"] - bounds["lower"]).to_numpy(), 5)]
    assert widths[4] > 2 * widths[0]
    assert (bounds["lower"].min() >= 0) == (kind != "spreading")
    assert objective != "gamma" or bounds["lower"].min() > 0


def test_intervals_are_nearly_as_narrow_as_the_true_ones():
    train, test = split(simulated("spreading"))
    true_width = (2 * 1.645 * (0.6 * test["z"]).exp()).mean()
    assert intervals(gbm.fit(train, "y"), test, "y", 0.9)["width"].mean() == pytest.approx(true_width, rel=0.06)


def test_a_few_hundred_rows_are_enough_for_the_width_to_follow_the_prediction():
    rows, high_end_coverages = simulated("costs"), []
    for first in range(0, 2400, 400):
        model, test = gbm.fit(rows[first : first + 400], "y"), rows[4000:].filter(pl.col("x") > 0.85)
        high_end_coverages.append(intervals(model, test, "y", 0.9)["covered"].mean())
    assert np.mean(high_end_coverages) > 0.84


@pytest.mark.parametrize("exposure", [3, 20])
def test_intervals_scale_beyond_the_exposures_of_training(exposure):
    rng = np.random.default_rng(1)
    # A binary feature keeps the model's estimation error small. That error grows faster with exposure than the noise.
    x, years = rng.integers(2, size=10_000), rng.uniform(0.5, 1, 10_000)
    rows = pl.DataFrame({"x": x, "years": years, "y": rng.poisson(years * np.where(x > 0.5, 12, 6))})
    model = gbm.fit(rows, "y", objective="poisson", exposure="years", effort="fast")
    bounds = rows.select(gbm.predict_interval(model, exposure=exposure).struct.unnest())
    later = pl.Series(rng.poisson(exposure * np.where(x > 0.5, 12, 6)))
    assert later.is_between(bounds["lower"], bounds["upper"]).mean() == pytest.approx(0.9, abs=0.04)


def test_intervals_are_nested_and_do_not_depend_on_the_batch():
    rows = simulated("spreading", 3000)
    model = gbm.fit(rows, "y", effort="fast")
    narrow, wide = (rows.select(gbm.predict_interval(model, coverage=c).struct.unnest()) for c in (0.5, 0.95))
    middle = pl.Series(predictions(model, rows))
    assert ((wide["lower"] < narrow["lower"]) & (narrow["lower"] < middle) & (narrow["upper"] < wide["upper"])).all()
    level = pl.when(pl.col("x") > 0).then(0.5).otherwise(0.95)
    mixed = rows.select(gbm.predict_interval(model, coverage=level).struct.field("upper")).to_series()
    assert mixed.equals(narrow["upper"].zip_with(rows["x"] > 0, wide["upper"]))
    assert rows[5:6].select(gbm.predict_interval(model, coverage=0.5)).item() == narrow.row(5, named=True)


def test_a_target_that_was_never_positive_gets_no_positive_bound():
    rows = simulated("claims", 3000).with_columns(-pl.col("y"))
    assert rows.select(gbm.predict_interval(gbm.fit(rows, "y", effort="fast")).struct.field("upper").max()).item() == 0


@pytest.mark.parametrize("objective", ["squared_error", "tweedie"])
def test_a_constant_models_interval_covers_a_mostly_zero_target(objective):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"x": np.ones(20_000), "y": rng.exponential(size=20_000) * (rng.random(20_000) < 0.06)})
    model = gbm.Model(rows.select(gbm.train("y", "x", objective=objective)).item())
    assert intervals(model, rows, "y", 0.9)["covered"].mean() >= 0.9


@pytest.mark.parametrize("options", [{}, {"objective": "quantile", "quantile": [0.2, 0.8]}])
def test_coverage_is_weighted_by_the_training_weights(options):
    rng = np.random.default_rng(15)
    x, heavy = rng.normal(size=30_000), rng.random(30_000) < 0.2
    rows = pl.DataFrame({"x": x, "y": x + rng.normal(scale=np.where(heavy, 3, 0.3)), "w": np.where(heavy, 20.0, 1)})
    model = gbm.fit(rows[:10_000], "y", weight="w", **options)
    covered = intervals(model, rows[10_000:], "y", 0.9)["covered"]
    assert np.average(covered, weights=rows["w"][10_000:]) == pytest.approx(0.9, abs=0.025)


def test_a_quantile_models_interval_adapts_to_the_row(diamonds):
    train, test = split(diamonds)
    model = gbm.fit(train, "price", objective="quantile", quantile=[0.1, 0.9], n_trees=200, early_stopping=20)
    result = intervals(model, test, "price", 0.8)
    assert result["covered"].mean() == pytest.approx(0.8, abs=0.02)
    assert result.filter(test["carat"] > 1.5)["width"].mean() > 3 * result.filter(test["carat"] < 0.5)["width"].mean()


def test_intervals_without_a_validation_set_give_an_error_with_the_remedy(table, model):
    with pytest.raises(pl.exceptions.ComputeError, match="validation"):
        table.select(gbm.predict_interval(model))
