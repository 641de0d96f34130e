"""The option `hybrid`: derived features, and members that are not trees."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import polars_gbm as gbm
from polars_gbm.sklearn import GBMClassifier
from tests.polars.tables import predictions, rmse


def waves(rows, seed):
    """Returns rows whose `signal` is smooth, but follows no axis. `unused` does not matter."""
    rng = np.random.default_rng(seed)
    x, kind = rng.uniform(-1, 1, size=(rows, 5)), rng.integers(3, size=rows)
    signal = np.sin(2.5 * (x[:, 0] + x[:, 1] - x[:, 2])) + x[:, 3] + 0.5 * (kind == 1)
    return pl.DataFrame(x, schema=["a", "b", "c", "d", "unused"]).with_columns(
        kind=pl.Series(["p", "q", None]).gather(kind), signal=signal, y=signal + rng.normal(scale=0.05, size=rows)
    )


FEATURES = ["a", "b", "c", "d", "kind", "unused"]
TRAIN, TEST = waves(700, 0), waves(3_000, 1)


@pytest.fixture(scope="module")
def model():
    return gbm.fit(TRAIN, "y", FEATURES, hybrid=True)


def member_names(model):
    return [member["name"] for member in model.summary()["members"]]


def explanation_total(model, rows, **options):
    shap = rows.select(gbm.explain(model, **options).struct.unnest())
    return (shap["baseline"] + shap["contributions"].list.eval(pl.element().struct[1]).list.sum()).to_numpy()


def test_it_beats_the_trees_on_a_smooth_target(model):
    trees = gbm.fit(TRAIN, "y", FEATURES)
    assert rmse(model, TEST) < 0.6 * rmse(trees, TEST)
    assert trees.summary()["members"] == []


def test_reported_losses_and_intervals_match_new_rows():
    train = waves(3_000, 10)
    model = gbm.fit(train, "y", FEATURES, hybrid=True)
    summary = model.summary()
    assert summary["train_loss"] == pytest.approx(rmse(model, train) ** 2, rel=1e-4)
    assert summary["validation_loss"] == pytest.approx(rmse(model, TEST) ** 2, rel=0.25)
    bounds = TEST.with_columns(gbm.predict_interval(model).struct.unnest())
    assert 0.86 < bounds.select(pl.col("y").is_between("lower", "upper").mean()).item() < 0.94


def test_the_summary_says_how_many_training_rows_the_model_holds(model):
    members = model.summary()["members"]
    assert {member["name"]: member["stored_rows"] for member in members if member["stored_rows"]} == {"kernel": 700}
    assert 0 < sum(member["weight"] for member in members) < 1


def test_contributions_add_up_and_estimate_the_additive_effects(model):
    rows = TEST.head(200)
    assert explanation_total(model, rows) == pytest.approx(predictions(model, rows), abs=1e-9)
    shap = model.explain(rows)
    assert (shap["d"] - rows["d"]).std() < 0.08
    assert shap["unused"].abs().mean() < 0.02


def test_a_row_scores_the_same_alone_and_through_dependence(model):
    rows = TEST.head(50)
    assert [model.predict(row) for row in rows.iter_rows(named=True)] == predictions(model, rows).tolist()
    curve = rows.select(gbm.dependence(model, feature="d").explode().struct.unnest())
    point = curve.row(0, named=True)
    assert point["prediction"] == pytest.approx(predictions(model, rows.with_columns(d=point["number"])).mean())


def test_wild_and_missing_values_get_bounded_predictions(model):
    for value in (1e300, -np.inf, np.nan, None):
        rows = TEST.head(20).with_columns(d=pl.lit(value, pl.Float64), kind=pl.lit("new"))
        assert np.abs(predictions(model, rows)).max() < 2 * TRAIN["y"].abs().max()


def test_training_can_go_on_from_a_hybrid_model(model):
    # The new rows add a feature and a category that sort first, so everything is renumbered.
    more = waves(400, 2).with_columns(pl.col("kind").replace("p", "a new kind"), A=pl.col("a") ** 2)
    continued = gbm.fit(more, "y", ["A", *FEATURES], init_model=model, n_trees=3)
    rows = TEST.with_columns(A=0.0)
    assert predictions(continued, rows, n_trees=model.summary()["n_trees"]) == pytest.approx(predictions(model, rows))


@pytest.mark.parametrize("format", ["sql", "lightgbm"])
def test_an_export_is_refused(model, format):
    with pytest.raises(pl.exceptions.ComputeError, match="train without the option 'hybrid'"):
        pl.select(gbm.export(model, format))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"d": 1}}, "'hybrid' and 'monotone' conflict"),
        ({"interactions": [["a", "b"]]}, "'hybrid' and 'interactions' conflict"),
        ({"n_trees": 10}, "'hybrid' needs a holdout"),
    ],
)
def test_options_that_it_cannot_honour_are_errors(options, message):
    with pytest.raises(Exception, match=message):
        gbm.fit(TRAIN, "y", FEATURES, hybrid=True, **options)


def test_the_trees_find_a_ratio_and_a_difference_of_dates():
    def loans(rows, seed):
        rng = np.random.default_rng(seed)
        (debt, income), due = rng.lognormal(10, 1, size=(2, rows)), rng.integers(15_000, 20_000, size=rows)
        paid = due + rng.integers(-30, 30, size=rows)
        frame = pl.DataFrame({"debt": debt, "income": income, "due": due, "paid": paid})
        return frame.cast({"due": pl.Date, "paid": pl.Date}).with_columns(y=1.0 * (debt > income) + 2 * (paid > due))

    train, test = loans(1_500, 0), loans(2_000, 1)
    hybrid, trees = (gbm.fit(train, "y", hybrid=hybrid, holdout="random") for hybrid in (True, False))
    assert rmse(hybrid, test) < 0.2 * rmse(trees, test)
    strongest = set(hybrid.trees().group_by("feature").agg(pl.sum("gain")).top_k(2, by="gain")["feature"])
    assert strongest & {"debt / income", "income / debt", "debt - income", "income - debt"}
    assert strongest & {"paid - due", "due - paid"}
    shap = hybrid.explain(test.head(100))
    assert shap["due"].abs().mean() == pytest.approx(shap["paid"].abs().mean(), rel=0.1)
    assert explanation_total(hybrid, test.head(100)) == pytest.approx(predictions(hybrid, test.head(100)), abs=1e-9)


@pytest.mark.parametrize("cuts", [[0.2], [-0.5, 0.2, 0.9]])
def test_a_classifier_gains_too(cuts):
    train, test = (rows.with_columns(y=np.digitize(rows["y"], cuts)) for rows in (TRAIN, TEST))
    hybrid, trees = (GBMClassifier(hybrid=hybrid).fit(train[FEATURES], train["y"]) for hybrid in (True, False))
    losses = [log_loss(test["y"], one.predict_proba(test[FEATURES])) for one in (hybrid, trees)]
    assert losses[0] < 0.8 * losses[1]
    raw = predictions(hybrid.model_, test.head(20), label="0", raw=True)
    assert explanation_total(hybrid.model_, test.head(20), label="0") == pytest.approx(raw, abs=1e-9)


def test_counts_with_an_exposure_add_up_to_their_total():
    def claims(rows):
        rng = np.random.default_rng(rows.height)
        years = rng.uniform(5, 50, rows.height)
        return rows.with_columns(years=years, y=rng.poisson(years * np.exp(rows["signal"].to_numpy())))

    train, test, options = claims(TRAIN), claims(TEST), {"objective": "poisson", "exposure": "years"}
    hybrid, trees = (gbm.fit(train, "y", FEATURES, hybrid=hybrid, **options) for hybrid in (True, False))
    assert member_names(hybrid)
    assert predictions(hybrid, train, exposure="years").sum() == pytest.approx(train["y"].sum(), rel=1e-6)
    errors = [
        np.std(predictions(one, test, exposure=1, raw=True) - test["signal"].to_numpy()) for one in (hybrid, trees)
    ]
    assert errors[0] < 0.8 * errors[1]


def test_a_marked_validation_set_has_the_loss_that_is_reported():
    is_held_out = pl.col("d") > 0.5
    model = gbm.fit(TRAIN, "y", FEATURES, hybrid=True, validation=is_held_out)
    assert member_names(model)
    assert model.summary()["validation_loss"] == pytest.approx(rmse(model, TRAIN.filter(is_held_out)) ** 2, rel=1e-4)


def test_cross_validation_measures_the_whole_model():
    def error(hybrid):
        folds = gbm.cross_validate("y", FEATURES, folds=2, effort="fast", hybrid=hybrid)
        return TRAIN.select(folds.explode().struct.unnest()).filter(metric="rmse")["value"].mean()

    assert error(True) < 0.6 * error(False)


def test_later_rows_gain_from_a_member_that_follows_a_rising_feature():
    rng = np.random.default_rng(0)
    day = np.arange(1_500)
    visits = day / 100 + rng.normal(size=1_500)
    rows = pl.DataFrame({"day": day + 18_000, "visits": visits, "y": 3 * visits + rng.normal(size=1_500)})
    train, later = rows.cast({"day": pl.Date})[:1_200], rows.cast({"day": pl.Date})[1_200:]
    hybrid, trees = (gbm.fit(train, "y", hybrid=hybrid) for hybrid in (True, False))
    assert rmse(hybrid, later) < min(1.5, 0.7 * rmse(trees, later))
    both = pl.concat([train.head(10), later.tail(10)])
    assert explanation_total(hybrid, both) == pytest.approx(predictions(hybrid, both), abs=1e-9)


def test_it_loses_nothing_on_steps_in_much_noise():
    def steps(rows, seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(rows, 6))
        return pl.DataFrame(x).with_columns(y=(x[:, 0] > 0.3) * (1 + (x[:, 1] > 0)) + rng.normal(size=rows))

    train, test = steps(2_500, 0), steps(20_000, 1)
    assert rmse(gbm.fit(train, "y", hybrid=True), test) < 1.01 * rmse(gbm.fit(train, "y"), test)


def test_each_group_gets_the_model_that_it_gets_alone():
    rows = waves(240, 3).with_columns(shop=np.repeat([0, 1, 2], [200, 39, 1]))
    models = rows.group_by("shop").agg(gbm.train("y", FEATURES, hybrid=True, effort="fast")).sort("shop")["model"]
    for shop, stored in enumerate(models):
        assert gbm.Model(stored) == gbm.fit(rows.filter(shop=shop).lazy(), "y", FEATURES, hybrid=True, effort="fast")


def test_later_rows_do_not_get_the_latest_slope_of_a_slow_wave():
    rng, day = np.random.default_rng(0), np.arange(4_000)
    rows = waves(4_000, 4).with_columns(day=pl.Series(day + 15_000).cast(pl.Date))
    rows = rows.with_columns(y=pl.col("signal") + 3 * np.sin(day / 300) + rng.normal(scale=0.5, size=4_000))
    hybrid, trees = (gbm.fit(rows[:2_000], "y", [*FEATURES, "day"], hybrid=hybrid) for hybrid in (True, False))
    assert rmse(hybrid, rows[2_000:]) < 1.02 * rmse(trees, rows[2_000:])


@pytest.mark.parametrize("seed", range(3))
def test_a_sum_of_features_with_heavy_tails_gains_and_is_never_negative(seed):
    parts = np.random.default_rng(seed).lognormal(size=(3_300, 1), sigma=1.3) * np.random.default_rng(9).random(
        (3_300, 4)
    )
    rows = pl.DataFrame(parts).with_columns(y=parts.sum(axis=1))
    hybrid, trees = (gbm.fit(rows[:300], "y", hybrid=hybrid) for hybrid in (True, False))
    assert rmse(hybrid, rows[300:]) < rmse(trees, rows[300:])
    assert predictions(hybrid, rows[300:]).min() >= min(0, predictions(trees, rows[300:]).min())
