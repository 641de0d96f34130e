"""Which targets give a classifier, and the type of its labels."""

import pickle

import lightgbm
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss, root_mean_squared_error

import polars_gbm as gbm
from polars_gbm.sklearn import GBMClassifier, GBMRegressor
from tests.polars.tables import FEATURES, generated, predictions

PAIRS = [(False, True), (0, 1), (-3, 20), (0.5, 1.5), ("no", "yes"), ("false", "true"), ("0", "1"), ("007", "7")]


def metrics(rows, aggregate):
    return dict(rows.select(aggregate).item().struct.unnest().select("metric", "value").rows())


@pytest.mark.parametrize("labels", PAIRS, ids=repr)
def test_classify_gives_labels_in_the_targets_type(table, labels):
    rows = table.select("shop", y=pl.Series(labels).gather((table["shop"] > 0).cast(pl.UInt8)))
    model = pickle.loads(pickle.dumps(gbm.fit(rows, "y", objective="log_loss", n_trees=10)))
    for inputs in (rows, rows.to_dicts()):
        assert model.classify(inputs).equals(rows["y"], check_dtypes=True)
    assert model.classify([]).dtype == rows["y"].dtype
    predicted = [model.classify({"shop": shop}) for shop in (0, 1)]
    assert [(label, type(label)) for label in predicted] == [(label, type(label)) for label in labels]
    assert rows.select(gbm.classify(model)).dtypes == [pl.String]


@pytest.mark.parametrize("labels", [pair for pair in PAIRS if pair != (0.5, 1.5)], ids=repr)
def test_an_estimators_model_and_an_imported_one_keep_the_type_of_the_classes(table, labels):
    x, y = table.select("shop").to_numpy(), np.array(labels)[(table["shop"] > 0).cast(pl.UInt8)]
    imported = gbm.Model.from_lightgbm(lightgbm.LGBMClassifier(verbose=-1).fit(x, y))
    for model in (GBMClassifier(n_trees=10).fit(x, y).model_, imported):
        assert model.classify(x).equals(pl.Series(y), check_dtypes=True)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Float64, pl.Decimal(5, 2)])
def test_a_target_of_zeros_and_ones_is_a_classifier(table, dtype):
    rows = table.with_columns((pl.col("y") > 1).cast(pl.Int8).cast(dtype))
    model, boolean_model = (
        gbm.fit(rows, "y", effort="fast"),
        gbm.fit(rows.cast({"y": pl.Int8}), pl.col("y") == 1, effort="fast"),
    )
    assert (model.summary()["objective"], model.summary()["notes"]) == ("log_loss", [])
    assert_array_equal(predictions(model, rows), predictions(boolean_model, rows))
    scores, y = metrics(rows, gbm.evaluate(model, "y")), rows["y"].cast(pl.Int8)
    assert scores["log_loss"] == pytest.approx(log_loss(y, predictions(model, rows)))
    assert scores["rmse"] == pytest.approx(root_mean_squared_error(y, predictions(model, rows)))


def test_a_regression_on_zeros_and_ones_can_be_asked_for(table):
    rows = table.with_columns((pl.col("y") > 1).cast(pl.Int8))
    for options in ({"objective": "squared_error"}, {"metric": "mae", "early_stopping": 2}):
        assert gbm.fit(rows, "y", n_trees=3, **options).summary()["objective"] == "squared_error"
    assert gbm.fit(rows, "y", n_trees=3, loss="abs(prediction - target)").summary()["objective"] == "formula"
    regression = GBMRegressor(n_trees=3).fit(rows.select(FEATURES), rows["y"]).model_
    assert regression.summary()["objective"] == "squared_error"
    assert gbm.fit(rows, "y", n_trees=3, init_model=regression).summary()["objective"] == "squared_error"


@pytest.fixture(scope="module")
def counts():
    """Returns sales counts where shop 0 has only zeros and ones, and shop 1 has only zeros."""
    rows = generated(3000)
    sold = pl.Series(np.random.default_rng(1).poisson(np.exp(rows["a"].to_numpy() / 2)))
    return rows.with_columns(y=pl.min_horizontal(sold, pl.Series([1, 0, 99]).gather(rows["shop"])))


def test_a_classifier_inferred_from_zero_one_counts_supports_regression_functions(counts):
    models = counts.group_by("shop").agg(gbm.train("y", FEATURES, effort="fast")).sort("shop")
    objectives = models.select(gbm.summary("model").struct.field("objective")).to_series()
    assert objectives.to_list() == ["log_loss", "log_loss", "squared_error"]
    rows = counts.join(models, on="shop").with_columns(
        gbm.predict("model", FEATURES), gbm.predict_interval("model", FEATURES, coverage=0.8).struct.unnest()
    )
    # A regression may predict a count below 0, and its interval then starts at 0.
    assert rows["predict"].clip(0).is_between(rows["lower"], rows["upper"]).all()
    covered = rows.group_by("shop").agg(pl.col("y").is_between("lower", "upper").mean())
    assert covered["y"].min() > 0.78
    assert rows.filter(shop=1)["upper"].max() < 1e-6

    later = rows.with_columns(pl.col("y") + (pl.col("b") > 2))
    for subset in (rows, rows.filter(shop=0), rows.filter(shop=1), later, later.filter(shop=0)):
        expected = root_mean_squared_error(subset["y"], subset["predict"])
        assert metrics(subset, gbm.evaluate("model", "y", FEATURES))["rmse"] == pytest.approx(expected)
    folds = counts.group_by("shop").agg(gbm.cross_validate("y", FEATURES, n_trees=5, folds=2))
    errors = folds.explode("cross_validate").unnest("cross_validate").filter(metric="rmse")
    assert errors["value"].is_finite().to_list() == [True] * 6


def test_continuing_an_inferred_classifier_on_larger_counts_gives_an_error_with_the_remedy(counts):
    first = gbm.fit(counts.filter(shop=0), "y", FEATURES, n_trees=3)
    continued = gbm.fit(counts.filter(shop=0), "y", FEATURES, n_trees=3, init_model=first)
    assert len(continued.predict_interval(counts)) == len(counts)
    with pytest.raises(ValueError, match="again with the objective 'squared_error'"):
        gbm.fit(counts, "y", FEATURES, init_model=first)


@pytest.mark.parametrize(("last", "objective"), [(1, "log_loss"), (2, "squared_error")])
def test_the_objective_is_inferred_from_every_block_of_a_scanned_table(tmp_path, last, objective):
    rows = pl.DataFrame({"x": np.arange(600_000) % 1000}).with_columns(y=(pl.int_range(pl.len()) > 400_000).cast(int))
    rows[-1, "y"] = last
    rows.write_parquet(tmp_path / "rows.parquet")
    model = gbm.fit(pl.scan_parquet(tmp_path / "rows.parquet"), "y", n_trees=2)
    assert model.summary()["objective"] == objective
    assert model == gbm.fit(rows, "y", n_trees=2)


def churn_table(labels):
    return pl.DataFrame({"x": np.arange(300.0), "churn": [labels[row * len(labels) // 300] for row in range(300)]})


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["No", "Yes", ""], "holds '', which looks like a missing value"),
        (["N", "Y", "N/A"], "holds 'N/A', which looks like a missing value"),
        (["false", "true", "?"], "holds '\\?', which looks like a missing value"),
        (["gold", "silver", " "], "holds ' ', which looks like a missing value"),
        (["No", "Yes", "yes"], "holds both 'Yes' and 'yes'"),
        (["no", "no ", "yes"], "holds both 'no' and 'no '"),
    ],
)
def test_an_untidy_target_is_refused_unless_its_labels_are_listed(labels, cause):
    table = churn_table(labels)
    with pytest.raises(ValueError, match=f"target 'churn' {cause}"):
        gbm.fit(table, "churn", n_trees=3)
    assert gbm.fit(table, "churn", n_trees=3, labels=labels).summary()["labels"] == labels


@pytest.mark.parametrize("labels", [["", "x"], ["+", "-"], ["+", "-", "="], ["None", "Apnea", "Insomnia"]])
def test_labels_that_only_resemble_missing_values_are_kept(labels):
    summary = gbm.fit(churn_table(labels), "churn", n_trees=3).summary()
    assert (summary["labels"], summary["notes"]) == (sorted(labels), [])


def test_other_labels_that_differ_only_in_case_get_a_note():
    summary = gbm.fit(churn_table(["a", "A", "b"]), "churn", n_trees=3).summary()
    assert len(summary["labels"]) == 3
    assert "holds both 'A' and 'a'" in summary["notes"][0]


@pytest.mark.parametrize(
    ("stray", "cause"),
    [("", "looks like a missing value"), ("N/A", "looks like a missing value"), ("YES ", "spell it 'Yes'")],
)
def test_metrics_refuse_an_untidy_target_rather_than_count_its_rows_as_mistakes(stray, cause):
    model = gbm.fit(churn_table(["No", "Yes"]), "churn", n_trees=3)
    for metrics in [gbm.evaluate(model, "churn"), gbm.metric("log_loss", "churn", gbm.predict_proba(model))]:
        with pytest.raises(pl.exceptions.ComputeError, match=f"the target holds '{stray}'.*{cause}"):
            churn_table(["No", "Yes", stray]).select(metrics)
