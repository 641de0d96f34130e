"""Each loss against LightGBM, or XGBoost for hinge, on held-out rows of real tables at equal settings."""

import lightgbm
import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
import xgboost
from sklearn import metrics

import polars_gbm as gbm
from tests.polars.tables import predictions, real, split

GBM_OPTIONS = {"n_trees": 100, "learning_rate": 0.1, "max_leaves": 31, "min_leaf_rows": 20, "min_leaf_hessian": 1e-3}
GBM_OPTIONS |= {"l2": 0, "row_sample": 1, "feature_sample": 1}
LIGHTGBM_PARAMS = {"learning_rate": 0.1, "num_leaves": 31, "min_data_in_leaf": 20, "verbose": -1, "num_threads": 1}


def to_lightgbm_frame(frame, target):
    coded = frame.drop(target).with_columns(cs.string().cast(pl.Categorical))
    return coded.to_pandas()


def lightgbm_predictions(train, test, target, weight=None, group=None, **settings):
    x = to_lightgbm_frame(pl.concat([train, test]), target)
    data = lightgbm.Dataset(x[: len(train)], train[target].to_numpy(), weight=weight, group=group)
    return lightgbm.train(LIGHTGBM_PARAMS | settings, data, 100).predict(x[len(train) :])


def huber(y, predicted, delta=10):
    error = np.abs(y - predicted)
    return np.mean(np.where(error <= delta, error**2 / 2, delta * (error - delta / 2)))


DIAMONDS = ("ggplot2", "diamonds", "price")
VISITS = ("Ecdat", "DoctorContacts", "mdu")
WAGES = ("ISLR", "Wage", "wage")


@pytest.mark.parametrize(
    ("source", "ours", "theirs", "loss"),
    [
        (DIAMONDS, {"objective": "squared_error"}, {"objective": "l2"}, metrics.root_mean_squared_error),
        (DIAMONDS, {"objective": "absolute_error"}, {"objective": "l1"}, metrics.mean_absolute_error),
        (WAGES, {"objective": "huber", "huber_delta": 10}, {"objective": "huber", "alpha": 10}, huber),
        (
            DIAMONDS,
            {"objective": "quantile", "quantile": 0.9},
            {"objective": "quantile", "alpha": 0.9},
            lambda y, predicted: metrics.mean_pinball_loss(y, predicted, alpha=0.9),
        ),
        (VISITS, {"objective": "poisson"}, {"objective": "poisson"}, metrics.mean_poisson_deviance),
        (DIAMONDS, {"objective": "gamma"}, {"objective": "gamma"}, metrics.mean_gamma_deviance),
        (
            VISITS,
            {"objective": "tweedie", "tweedie_power": 1.5},
            {"objective": "tweedie", "tweedie_variance_power": 1.5},
            lambda y, predicted: metrics.mean_tweedie_deviance(y, predicted, power=1.5),
        ),
    ],
    ids=["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"],
)
def test_regression(source, ours, theirs, loss):
    *name, target = source
    train, test = split(real(*name).drop("logwage", strict=False))
    y = test[target].to_numpy()
    reference = loss(y, lightgbm_predictions(train, test, target, **theirs))
    assert loss(y, predictions(gbm.fit(train, target, **GBM_OPTIONS, **ours), test)) <= 1.02 * reference


@pytest.fixture(scope="module")
def delays(flights):
    features = [
        "month",
        "day",
        "sched_dep_time",
        "sched_arr_time",
        "carrier",
        "flight",
        "origin",
        "dest",
        "distance",
        "hour",
    ]
    return flights.select(*features, late=pl.col("arr_delay") > 15)


def test_binary_log_loss_on_flights(delays):
    train, test = split(delays)
    reference = metrics.log_loss(test["late"], lightgbm_predictions(train, test, "late", objective="binary"))
    assert metrics.log_loss(test["late"], predictions(gbm.fit(train, "late", **GBM_OPTIONS), test)) <= 1.005 * reference


def test_multiclass_log_loss(diamonds):
    train, test = split(diamonds.with_columns(pl.col("cut").rank("dense") - 1))
    theirs = lightgbm_predictions(train, test, "cut", objective="multiclass", num_class=5)
    model = gbm.fit(train, "cut", objective="log_loss", **GBM_OPTIONS)
    ours = np.column_stack([predictions(model, test, label=label) for label in range(5)])
    assert metrics.log_loss(test["cut"], ours) <= 1.02 * metrics.log_loss(test["cut"], theirs)


def test_hinge(diamonds):
    train, test = split(diamonds.select(cs.numeric(), ideal=pl.col("cut") == "Ideal"))
    settings = {"objective": "binary:hinge", "eta": 0.1, "max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
    booster = xgboost.train(
        settings | {"lambda": 0, "nthread": 1}, xgboost.DMatrix(train.drop("ideal"), train["ideal"]), 100
    )
    theirs = booster.predict(xgboost.DMatrix(test.drop("ideal")), output_margin=True)
    ours = predictions(gbm.fit(train, "ideal", objective="hinge", **GBM_OPTIONS), test, raw=True)
    assert metrics.hinge_loss(test["ideal"], ours) <= 1.02 * metrics.hinge_loss(test["ideal"], theirs)


def test_lambdarank():
    ratings = real("dslabs", "movielens").filter(pl.len().over("userId") < 300).sort("userId")
    films = ratings.select(
        "userId", "year", "movieId", "timestamp", votes=pl.len().over("movieId"), grade=pl.col("rating").floor()
    )
    train, test = films.filter(pl.col("userId") % 4 > 0), films.filter(pl.col("userId") % 4 == 0)
    sizes = train["userId"].rle().struct.field("len").to_numpy()
    theirs = lightgbm_predictions(
        train.drop("userId"), test.drop("userId"), "grade", group=sizes, objective="lambdarank"
    )
    ours = predictions(gbm.fit(train, "grade", objective="lambdarank", group="userId", **GBM_OPTIONS), test)

    def ndcg(scores):
        users = test.with_columns(score=scores).partition_by("userId")
        return np.mean(
            [metrics.ndcg_score([2 ** user["grade"].to_numpy() - 1], [user["score"]], k=10) for user in users]
        )

    assert ndcg(ours) >= 0.98 * ndcg(theirs)


@pytest.mark.parametrize("case", ["outlier", "rare positives", "spread weights"])
def test_extreme_tables_lose_nothing_to_integer_gradients(case):
    rng = np.random.default_rng(0)
    rows = 400_000 if case == "rare positives" else 40_000
    # With few distinct values both sides have the same bins, so only the arithmetic differs.
    x = rng.integers(-20, 21, size=(rows, 3)) / 10
    signal = x[:, 0] + x[:, 1] * x[:, 2] / 2
    y, weight = signal + rng.normal(size=rows), np.ones(rows)
    ours, theirs, loss = {}, {"objective": "l2"}, metrics.mean_squared_error
    if case == "outlier":
        y = np.exp(y / 2)
        y[0] = 100_000
    elif case == "rare positives":
        y = rng.random(rows) < 1e-4 * np.exp(signal) / np.exp(signal).mean()
        ours, theirs, loss = {"l2": 1}, {"objective": "binary", "lambda_l2": 1}, metrics.log_loss
    else:
        weight = 10 ** rng.uniform(0, 6, rows)
    table, half = pl.DataFrame(x).with_columns(y=y), rows // 2
    reference = lightgbm_predictions(table[:half], table[half:], "y", weight=weight[:half], **theirs)
    fitted = predictions(gbm.fit(table[:half], "y", weight=weight[:half], **GBM_OPTIONS | ours), table[half:])
    held_out = {"sample_weight": weight[half:]}
    assert loss(y[half:], fitted, **held_out) <= 1.01 * loss(y[half:], reference, **held_out)


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ({"objective": "poisson"}, -1.5),
        ({"objective": "gamma"}, 0),
        ({"objective": "tweedie"}, -2),
        ({"objective": "lambdarank", "group": "x"}, -3),
        ({}, float("inf")),
    ],
    ids=str,
)
def test_the_error_shows_a_target_value_outside_the_domain(options, value):
    with pytest.raises(ValueError, match=f"(?s)amount.*{value}"):
        gbm.fit(pl.DataFrame({"x": [1, 1, 2], "amount": [1.0, value, 2.0]}), "amount", "x", **options)


@pytest.mark.parametrize("max_grade", [39, 1e9])
def test_lambdarank_takes_grades_of_any_size(max_grade):
    random = np.random.default_rng(0)
    x = random.normal(size=(200 * 40, 2))
    grades = (x[:, 0] - x[:, 1] / 2 + random.normal(size=len(x)) / 4).reshape(200, 40).argsort().argsort()
    rows = pl.DataFrame(x).with_columns(list=np.arange(len(x)) // 40, y=grades.ravel() * max_grade / 39)
    model = gbm.fit(rows[:4000], "y", objective="lambdarank", group="list", n_trees=50)
    assert metrics.ndcg_score(grades[100:], predictions(model, rows[4000:]).reshape(100, 40), k=10) > 0.97
