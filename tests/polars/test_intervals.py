"""Conformal intervals on held-out rows of real tables."""

import polars as pl
import pytest

import polars_gbm as gbm
from tests.polars.tables import real, split

TABLES = {
    "diamonds": ("ggplot2", "price", [], {}),
    "hotel_rates": ("modeldata", "avg_price_per_room", ["arrival_date"], {}),
    "movielens": ("dslabs", "rating", ["title"], {"categorical": ["movieId", "userId"]}),
    "DoctorContacts": ("Ecdat", "mdu", [], {"objective": "poisson"}),
}


def intervals(model, rows, target, coverage):
    bounds = rows.select(gbm.predict_interval(model, coverage=coverage).struct.unnest(), y=target)
    return bounds.select(covered=pl.col("y").is_between("lower", "upper"), width=pl.col("upper") - pl.col("lower"))


@pytest.mark.parametrize("name", TABLES)
def test_coverage_is_within_two_points(name):
    package, target, dropped, options = TABLES[name]
    train, test = split(real(package, name).drop(dropped))
    model = gbm.fit(train, target, **options)
    for coverage in (0.8, 0.95):
        assert intervals(model, test, target, coverage)["covered"].mean() == pytest.approx(coverage, abs=0.02)


def test_a_quantile_models_interval_adapts_to_the_row(diamonds):
    train, test = split(diamonds)
    model = gbm.fit(train, "price", objective="quantile", quantile=[0.1, 0.9], n_trees=200, early_stopping=20)
    result = intervals(model, test, "price", 0.8)
    assert result["covered"].mean() == pytest.approx(0.8, abs=0.02)
    assert result.filter(test["carat"] > 1.5)["width"].mean() > 3 * result.filter(test["carat"] < 0.5)["width"].mean()


def test_a_model_with_no_holdout_says_how_to_get_one(table, model):
    with pytest.raises(pl.exceptions.ComputeError, match="validation"):
        table.select(gbm.predict_interval(model))
