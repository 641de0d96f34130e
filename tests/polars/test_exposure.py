"""The option `exposure`."""

import sqlite3

import numpy as np
import polars as pl
import pytest

import polars_gbm as gbm
from polars_gbm.sklearn import GBMRegressor
from tests.polars.tables import predictions

POISSON = {"objective": "poisson", "n_trees": 40, "max_leaves": 4}


@pytest.fixture(scope="module")
def policies():
    rng = np.random.default_rng(0)
    young, years = rng.random(8000) < 0.4, rng.uniform(0.1, 3, 8000)
    return pl.DataFrame(
        {"young": young * 1.0, "years": years, "claims": rng.poisson(years * np.where(young, 0.9, 0.3))}
    )


@pytest.fixture(scope="module")
def frequency_model(policies):
    return gbm.fit(policies, "claims", exposure="years", validation_fraction=0.2, **POISSON)


def test_exposure_equals_its_logarithm_as_an_offset(policies, frequency_model):
    offset = pl.col("years").log()
    by_hand = gbm.fit(policies, "claims", "young", offset=offset, validation_fraction=0.2, **POISSON)
    expected = predictions(by_hand, policies, offset=offset)
    assert predictions(frequency_model, policies, exposure="years") == pytest.approx(expected, rel=1e-6)
    assert predictions(by_hand, policies, exposure="years") == pytest.approx(expected, rel=1e-12)
    rates = policies.group_by("young").agg(rate=pl.sum("claims") / pl.sum("years"))
    assert predictions(frequency_model, rates, exposure=1) == pytest.approx(rates["rate"].to_numpy(), rel=0.01)


def test_a_wildcard_skips_the_columns_that_the_exposure_reads(policies, frequency_model):
    assert frequency_model.summary()["features"] == ["young"]
    assert gbm.fit(policies, "claims", exposure=pl.col("years") * 12, **POISSON).summary()["features"] == ["young"]


def test_zero_exposure_skips_a_row_in_training_and_predicts_zero(policies, frequency_model):
    unexposed = pl.DataFrame({"young": [1.0, 0.0], "years": [0.0, None], "claims": [5, 5]})
    model = gbm.fit(pl.concat([policies, unexposed]), "claims", exposure="years", validation_fraction=0.2, **POISSON)
    assert model.trees().equals(frequency_model.trees())
    assert model.summary()["skipped_rows"] == 2
    scored = unexposed.select(gbm.predict(model, exposure="years"), gbm.predict_interval(model, exposure="years"))
    assert scored.rows() == [(0, {"lower": 0, "upper": 0}), (None, None)]
    evaluation = gbm.evaluate(model, "claims", exposure="years")
    assert pl.concat([policies, unexposed]).select(evaluation).equals(policies.select(evaluation))


def test_an_offset_and_an_exposure_combine(policies):
    model = gbm.fit(policies, "claims", exposure="years", offset=pl.lit(2.0), **POISSON)
    assert predictions(model, policies, exposure="years", offset=2).sum() == pytest.approx(policies["claims"].sum())
    with pytest.raises(pl.exceptions.ComputeError, match="needs the option 'offset'"):
        predictions(model, policies, exposure="years")


def test_exported_sql_reads_the_exposure_from_a_column(policies, frequency_model):
    database, rows = sqlite3.connect(":memory:"), policies[:20]
    database.create_function("EXP", 1, np.exp)
    query = f"SELECT {frequency_model.export('sql')} FROM (SELECT ? AS young, ? AS exposure)"
    actual = [database.execute(query, row).fetchone()[0] for row in rows.drop("claims").rows()]
    database.close()
    assert actual == pytest.approx(predictions(frequency_model, rows, exposure="years"))
    with pytest.raises(ValueError, match="needs an exposure"):
        frequency_model.export("lightgbm")


def test_the_regressor_reads_the_exposure_from_a_column(policies, frequency_model):
    regressor = GBMRegressor(exposure="years", validation_fraction=0.2, **POISSON).fit(
        policies.drop("claims"), policies["claims"]
    )
    assert (
        regressor.predict(policies.drop("claims")).tolist()
        == predictions(frequency_model, policies, exposure="years").tolist()
    )


@pytest.mark.parametrize("offset", [pl.col("years").log(), (pl.col("years") / 365).cast(pl.Float32).log()])
def test_an_offset_that_is_also_a_feature_gets_a_note(policies, offset):
    with pytest.warns(gbm.ModelWarning, match="logarithm of feature 'years'.* 'exposure'"):
        gbm.fit(policies, "claims", ["young", "years"], offset=offset, **POISSON)
    assert gbm.fit(policies, "claims", offset=offset, **POISSON).summary()["notes"] == []


def test_misuse_of_exposure_gives_a_clear_error(policies, frequency_model, model, table):
    for options, message in [
        ({"exposure": "years"}, "'exposure' needs the objective 'poisson'"),
        ({"exposure": -pl.col("years"), **POISSON}, "must be finite and 0 or more, but it holds -2.9"),
        ({"exposure": pl.col("years") / 0, **POISSON}, "exposure .* it holds inf"),
        ({"init_model": frequency_model}, "needs the option 'exposure'"),
    ]:
        with pytest.raises(ValueError, match=message):
            gbm.fit(policies, "claims", **options)
    for scoring_model, rows, options, message in [
        (frequency_model, policies, {}, "needs the option 'exposure'. An exposure of 1 gives the rate"),
        (frequency_model, policies, {"exposure": -1}, "must be finite and 0 or more"),
        (model, table, {"exposure": 1}, "this model's objective is squared_error"),
    ]:
        with pytest.raises(pl.exceptions.ComputeError, match=message):
            predictions(scoring_model, rows, **options)
