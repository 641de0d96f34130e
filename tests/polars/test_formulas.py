"""The option `loss`, against the built-in objectives, SciPy's minimiser and LightGBM with a custom objective."""

import lightgbm
import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize_scalar

import polars_gbm as gbm

ASYMMETRIC = "CASE WHEN prediction < target THEN 3 ELSE 1 END * power(prediction - target, 2)"
FEATURES, FIXED = ["a", "b", "c"], {"n_trees": 100, "learning_rate": 0.1, "max_leaves": 15}


def table(seed, count=8000):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 3))
    signal = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] / 2
    return pl.DataFrame(x, FEATURES).with_columns(
        y=signal + random.normal(size=count),
        count=random.poisson(np.exp(signal)),
        flag=(signal + random.logistic(size=count) > 0).astype(int),
        size=np.exp(signal + random.normal(3, 0.5, count)),
    )


TRAIN, TEST = table(0), table(1, 30_000)


@pytest.mark.parametrize("options", [FIXED, {"effort": "fast"}], ids=["fixed", "fast"])
@pytest.mark.parametrize(
    ("target", "loss", "link", "objective", "metric"),
    [
        ("y", "power(target - prediction, 2) / 2", None, "squared_error", "mse"),
        ("y", "abs(target - prediction)", None, "absolute_error", "mae"),
        ("y", "greatest(0.9 * (target - prediction), 0.1 * (prediction - target))", None, "quantile", "pinball"),
        ("count", "prediction - target * ln(prediction)", "log", "poisson", "poisson_deviance"),
        ("size", "target / prediction + ln(prediction)", "log", "gamma", "gamma_deviance"),
        ("flag", "-target * ln(prediction) - (1 - target) * ln(1 - prediction)", "logit", "log_loss", "log_loss"),
    ],
)
def test_a_formula_is_as_accurate_as_the_built_in_objective(target, loss, link, objective, metric, options):
    level = {"quantile": 0.9} if objective == "quantile" else {}
    ours = gbm.fit(TRAIN, target, FEATURES, loss=loss, link=link, **options)
    built_in = gbm.fit(TRAIN, target, FEATURES, objective=objective, **level, **options)
    actual, expected = (
        TEST.select(gbm.metric(metric, target, gbm.predict(model), **level)).item() for model in (ours, built_in)
    )
    assert actual < 1.01 * expected


def test_an_asymmetric_loss_matches_lightgbm_and_is_stored_and_reported():
    def derivatives(scores, rows):
        weights = np.where(scores < rows.get_label(), 6.0, 2.0)
        return weights * (scores - rows.get_label()), weights

    def loss(predictions):
        gaps = np.asarray(predictions) - TEST["y"].to_numpy()
        return np.mean(np.where(gaps < 0, 3, 1) * gaps**2)

    rows = lightgbm.Dataset(TRAIN[FEATURES].to_numpy(), TRAIN["y"].to_numpy())
    booster = lightgbm.train({"objective": derivatives, "num_leaves": 15, "verbose": -1}, rows, 100)
    model = gbm.Model(bytes(gbm.fit(TRAIN, "y", FEATURES, loss=ASYMMETRIC, **FIXED)))
    assert loss(model.predict(TEST)) < 1.01 * loss(booster.predict(TEST[FEATURES].to_numpy()))
    reported = dict(TEST.select(gbm.evaluate(model, "y").explode().struct.unnest()).rows())
    assert reported["loss"] == pytest.approx(loss(model.predict(TEST)), rel=1e-12)
    summary = model.summary()
    assert (summary["objective"], summary["options"]["loss"]) == ("formula", ASYMMETRIC)


UNUSUAL_LOSSES = {
    "abs(prediction - target) / target": lambda p, y: np.abs(p - y) / y,
    "ln(1 + power((prediction - target) / 10, 2))": lambda p, y: np.log1p(((p - y) / 10) ** 2),
    "power(abs(prediction - target), 1.5)": lambda p, y: np.abs(p - y) ** 1.5,
    "power(prediction - target, 4)": lambda p, y: (p - y) ** 4,
    "greatest(abs(prediction - target) - 5, 0)": lambda p, y: np.maximum(np.abs(p - y) - 5, 0),
    "sqrt(1 + power(prediction - target, 2))": lambda p, y: np.sqrt(1 + (p - y) ** 2),
    "least(abs(prediction - target), 30)": lambda p, y: np.minimum(np.abs(p - y), 30),
}


@pytest.mark.parametrize("loss", UNUSUAL_LOSSES)
def test_an_unusual_loss_starts_at_its_weighted_minimum_and_improves(loss):
    weights, targets = TRAIN["count"].to_numpy() + 1, TRAIN["size"].to_numpy()
    best = minimize_scalar(
        lambda prediction: np.average(UNUSUAL_LOSSES[loss](prediction, targets), weights=weights), bounds=(1, 1000)
    ).fun
    start = gbm.fit(TRAIN, "size", FEATURES, loss=loss, n_trees=0, weight=pl.col("count") + 1).predict(TRAIN)[0]
    assert np.average(UNUSUAL_LOSSES[loss](start, targets), weights=weights) == pytest.approx(best, rel=1e-4)
    trained = gbm.fit(TRAIN, "size", FEATURES, loss=loss, effort="fast").predict(TEST).to_numpy()
    assert (
        UNUSUAL_LOSSES[loss](trained, TEST["size"].to_numpy()).mean()
        < 0.8 * UNUSUAL_LOSSES[loss](start, TEST["size"].to_numpy()).mean()
    )


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("abs(prediction - target", "cannot be read"),
        ("abs(prediction - target) target", "cannot be read"),
        ("abs(prediction - price)", "unknown name 'price' at character 18. A loss sees no column"),
        ("abs(predicton - target)", "unknown name 'predicton' at character 5. Did you mean 'prediction'"),
        ("cosh(prediction - target)", "unknown function 'cosh'"),
        ("power(prediction - target)", "power takes"),
        ("abs(target)", "prediction"),
        ("prediction - target", "no minimum: it goes on falling as the prediction falls"),
        ("-power(prediction - target, 2)", "no minimum"),
        ("power(prediction - sqrt(target), 2)", r"sqrt\(target\) is NaN"),
        ("CASE WHEN prediction > target THEN prediction END", "needs an ELSE"),
        ("prediction % target", "unknown symbol '%' at character 12"),
        ("mae", "'objective' as 'absolute_error'"),
        ("(" * 500 + "prediction" + ")" * 500, "past the limit of 64"),
        ("prediction" + " + target" * 500, "past the limit of 2000"),
    ],
    ids=lambda text: text[:30],
)
def test_an_error_points_at_its_cause(loss, message):
    with pytest.raises((ValueError, pl.exceptions.ComputeError), match=message):
        gbm.fit(TRAIN, "y", FEATURES, loss=loss, n_trees=3)
