"""Every metric against scikit-learn, with and without weights, on predictions full of ties."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import polars_gbm as gbm
from tests.interop.tables import features, predictions, targets

random = np.random.default_rng(0)
ROWS = 600
LABELS = ["ant", "bee", "cat"]
CLASS_COUNTS = random.integers(1, 6, (ROWS, 3))
PROBABILITIES = CLASS_COUNTS / CLASS_COUNTS.sum(axis=1, keepdims=True)
TABLE = pl.DataFrame(
    {
        "value": random.gamma(2, size=ROWS),
        "count": random.poisson(1, ROWS),
        "estimate": random.gamma(2, size=ROWS).round(1) + 0.1,
        "event": random.random(ROWS) < 0.3,
        "chance": random.random(ROWS).round(1),
        "animal": [random.choice(LABELS, p=row) for row in PROBABILITIES],
        "likeliest": np.array(LABELS)[PROBABILITIES.argmax(axis=1)],
        "chances": [
            [{"label": a, "probability": p} for a, p in zip(LABELS, row, strict=True)] for row in PROBABILITIES
        ],
        "weight": random.random(ROWS) * (random.random(ROWS) < 0.9),
    }
)
PROBABILITY_METRICS = {
    "log_loss": metrics.log_loss,
    "brier": metrics.brier_score_loss,
    "auc": partial(metrics.roc_auc_score, multi_class="ovr"),
    "average_precision": metrics.average_precision_score,
}
LABEL_METRICS = {"precision": metrics.precision_score, "recall": metrics.recall_score, "f1": metrics.f1_score}


def measure(name, target, prediction, table=TABLE, **options):
    return table.select(gbm.metric(name, target, prediction, **options)).item()


@pytest.fixture(params=[None, "weight"])
def assert_matches(request):
    """Returns a function that compares one of our metrics with scikit-learn's `reference`."""
    weights = TABLE["weight"].to_numpy() if request.param else None

    def check(name, target, prediction, reference, reference_inputs=None, **options):
        reference_inputs = reference_inputs or (TABLE[target], TABLE[prediction])
        expected = reference(*map(np.asarray, reference_inputs), sample_weight=weights)
        assert measure(name, target, prediction, weight=request.param, **options) == pytest.approx(expected, rel=1e-10)

    return check


@pytest.mark.parametrize(
    ("name", "target", "reference", "options"),
    [
        ("mse", "value", metrics.mean_squared_error, {}),
        ("rmse", "value", metrics.root_mean_squared_error, {}),
        ("mae", "value", metrics.mean_absolute_error, {}),
        ("mape", "value", metrics.mean_absolute_percentage_error, {}),
        ("r2", "value", metrics.r2_score, {}),
        ("pinball", "value", metrics.mean_pinball_loss, {}),
        ("pinball", "value", partial(metrics.mean_pinball_loss, alpha=0.9), {"quantile": 0.9}),
        ("poisson_deviance", "count", metrics.mean_poisson_deviance, {}),
        ("gamma_deviance", "value", metrics.mean_gamma_deviance, {}),
        ("tweedie_deviance", "count", partial(metrics.mean_tweedie_deviance, power=1.5), {}),
        ("tweedie_deviance", "count", partial(metrics.mean_tweedie_deviance, power=1.2), {"tweedie_power": 1.2}),
    ],
)
def test_regression(assert_matches, name, target, reference, options):
    assert_matches(name, target, "estimate", reference, **options)


@pytest.mark.parametrize(("name", "reference"), PROBABILITY_METRICS.items())
def test_probabilities(assert_matches, name, reference):
    assert_matches(name, "event", "chance", reference)
    assert_matches(name, "animal", "chances", reference, (TABLE["animal"], PROBABILITIES))
    assert_matches(name, "animal", "chances", reference, (TABLE["animal"] == "bee", PROBABILITIES[:, 1]), label="bee")
    assert_matches(name, "animal", "chance", reference, (TABLE["animal"] == "ant", TABLE["chance"]), label="ant")


@pytest.mark.parametrize(("name", "reference"), [*LABEL_METRICS.items(), ("accuracy", metrics.accuracy_score)])
def test_metrics_of_predicted_labels(assert_matches, name, reference):
    event, chance, animal = TABLE["event"], TABLE["chance"], TABLE["animal"]
    assert_matches(name, "event", "chance", reference, (event, chance >= 0.5))
    assert_matches(name, "event", "chance", reference, (event, chance >= 0.2), threshold=0.2)
    assert_matches(name, "event", (pl.col("chance") > 0.7).cast(pl.Int8), reference, (event, chance > 0.7))
    bee = (animal == "bee", PROBABILITIES[:, 1] >= 0.3)
    assert_matches(name, "animal", "chances", reference, bee, label="bee", threshold=0.3)
    macro = partial(reference, average="macro") if name in LABEL_METRICS else reference
    for prediction in ["chances", "likeliest"]:
        assert_matches(name, "animal", prediction, macro, (animal, TABLE["likeliest"]))
        assert_matches(
            name, "animal", prediction, reference, (animal == "cat", TABLE["likeliest"] == "cat"), label="cat"
        )


def test_ndcg():
    table = TABLE.with_columns(query=pl.int_range(ROWS) // 4).with_columns(pl.col("value").first().over("query"))
    gains, scores = (table[name].to_numpy().reshape(-1, 4) for name in ["count", "chance"])
    assert not gains.sum(axis=1).all()
    assert measure("ndcg", "count", "chance", table, group="query") == pytest.approx(metrics.ndcg_score(gains, scores))
    weighted = metrics.ndcg_score(gains, scores, sample_weight=table["value"].gather_every(4))
    assert measure("ndcg", "count", "chance", table, group="query", weight="value") == pytest.approx(weighted)
    assert measure("ndcg", "count", "chance") == pytest.approx(metrics.ndcg_score([gains.ravel()], [scores.ravel()]))


def test_a_metric_is_computed_per_group_and_may_be_null():
    table = pl.DataFrame(
        {
            "group": [1, 1, 1, 1, 2, 2, 3],
            "y": [True, False, None, True, True, True, None],
            "p": [0.9, 0.1, 0.0, np.nan, 0.2, 0.3, 0.5],
        }
    )
    assert table.group_by("group").agg(auc=gbm.metric("auc", "y", "p")).sort("group")["auc"].to_list() == [
        1,
        None,
        None,
    ]


def test_lists_are_read_in_any_chunking_and_order():
    shuffled = TABLE.with_columns(
        chances=pl.when("event").then(pl.col("chances").list.reverse()).otherwise("chances")
    ).sample(fraction=1, shuffle=True, seed=1)
    chunked = pl.concat([shuffled[100:], shuffled[:100]], rechunk=False)
    assert measure("log_loss", "animal", "chances", chunked) == measure("log_loss", "animal", "chances")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("roc", "event", "chance"), {}, "'auc'"),
        (("auc", "animal", "chance"), {}, "option 'label'"),
        (("auc", "animal", "likeliest"), {}, "needs probabilities"),
        (("auc", "animal", "chances"), {"label": "dog"}, "'ant', 'bee', 'cat'"),
        (("f1", "animal", "chances"), {"threshold": 0.5}, "needs the option 'label'"),
        (("log_loss", "event", "estimate"), {}, "probabilities from 0 to 1"),
        (("rmse", "animal", "estimate"), {}, "target 'animal' must hold numbers"),
        (("rmse", "value", "estimate"), {"threshold": 0.5}, "option 'threshold' is for"),
        (("rmse", "value", "estimate"), {"weight": -pl.col("value")}, "0 or more"),
        (("gamma_deviance", "count", "estimate"), {}, "targets above 0"),
    ],
)
def test_errors_name_their_cause(arguments, options, message):
    with pytest.raises((ValueError, pl.exceptions.ComputeError), match=message):
        measure(*arguments, **options)


def evaluate(table, model, *arguments, **options):
    return dict(table.select(gbm.evaluate(model, *arguments, **options).explode().struct.unnest()).iter_rows())


def test_evaluate_gives_the_metrics_of_the_models_predictions():
    table = features().with_columns(**targets(features()), w=pl.col("x").abs())
    names, weights = features().columns, table["w"]
    model = gbm.fit(table, "classes", names, objective="log_loss", n_trees=5)
    scores, probabilities = evaluate(table, model, "classes", weight="w"), predictions(model, table)
    for name, reference in PROBABILITY_METRICS.items():
        assert scores[name] == pytest.approx(reference(table["classes"], probabilities, sample_weight=weights))
    for name, reference in LABEL_METRICS.items():
        assert scores[name] == pytest.approx(
            reference(table["classes"], probabilities.argmax(1), average="macro", sample_weight=weights)
        )

    model = gbm.fit(table, "count", names, objective="tweedie", tweedie_power=1.2, offset="w", n_trees=5)
    expected = metrics.mean_tweedie_deviance(table["count"], predictions(model, table, offset="w"), power=1.2)
    assert evaluate(table, model, "count", offset="w")["tweedie_deviance"] == pytest.approx(expected)

    model = gbm.fit(table, "real", names, objective="quantile", quantile=[0.1, 0.8], n_trees=5)
    losses = [
        metrics.mean_pinball_loss(table["real"], predictions(model, table, quantile=q), alpha=q) for q in [0.1, 0.8]
    ]
    assert evaluate(table, model, "real") == {"pinball": pytest.approx(np.mean(losses))}


def test_evaluate_pools_models_with_different_labels():
    table = pl.DataFrame({"shop": [1] * 4 + [2] * 4 + [3], "y": [*"aaabbccc", None], "x": 0.0})
    table = table.with_columns(model=gbm.train("y", "x", n_trees=0).over("shop"))
    table = table.with_columns(y=pl.col("y").fill_null("unseen"))
    scores = evaluate(table, "model", "y", "x")
    assert scores["accuracy"] == 0.75
    assert scores["log_loss"] == pytest.approx(-(0.75 * np.log(0.75) + 0.25 * np.log(0.25)))


def test_true_and_one_are_the_same_label():
    table = TABLE.with_columns(number=pl.col("event").cast(pl.Int8))
    model = gbm.fit(table, "event", ["chance"], n_trees=3)
    assert evaluate(table, model, "number") == evaluate(table, model, "event")
    assert measure("f1", "number", gbm.classify(model), table) == evaluate(table, model, "event")["f1"]


def test_labels_that_match_nothing_give_null_or_an_error():
    assert measure("accuracy", "animal", "likeliest", label="Bee") is None
    with pytest.raises(pl.exceptions.ComputeError, match="the predictions are for 'ant', 'bee', 'cat'"):
        measure("auc", "event", "chances")
    with pytest.raises(pl.exceptions.ComputeError, match="the target's labels are 'false', 'true'"):
        evaluate(TABLE, gbm.fit(TABLE, "animal", ["chance"], n_trees=1), "event")
