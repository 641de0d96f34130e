"""Explanations and descriptions of trained models, against the scores and against each other."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_gbm as gbm
from tests.interop.tables import contributions, features, targets

TEST = features(300, seed=1)
TRAIN = features().with_columns(**targets(features()))


def fit(target, **options):
    return gbm.fit(TRAIN, target, TEST.columns, categorical=["shop"], n_trees=15, **options)


@pytest.mark.parametrize(
    ("target", "training", "options"),
    [
        ("real", {}, {"n_trees": 4}),
        ("binary", {"objective": "log_loss"}, {"label": 0, "offset": "x"}),
        ("classes", {"objective": "log_loss"}, {"label": 2}),
        ("count", {"objective": "poisson", "offset": "x"}, {"offset": "gaps"}),
        # Quantiles this close together cross on many rows.
        ("real", {"objective": "quantile", "quantile": [0.48, 0.5, 0.52]}, {"quantile": 0.52}),
    ],
    ids=str,
)
def test_contributions_sum_to_the_raw_score(target, training, options):
    model = fit(target, **training)
    explained = gbm.explain(model, **options).struct
    total = explained["baseline"] + explained["contributions"].list.eval(pl.element().struct["contribution"]).list.sum()
    sums = TEST.select(total=total, score=gbm.predict(model, raw=True, **options))
    assert_allclose(sums["total"], sums["score"], atol=1e-12)


@pytest.mark.parametrize(("direction", "strength"), [(None, abs), ("up", np.positive), ("down", np.negative)])
def test_reasons_are_the_strongest_contributions(direction, strength):
    model = fit("real")
    names = model.summary()["features"]
    reasons = TEST.select(gbm.reasons(model, top=2, direction=direction)).to_series().to_list()
    for row_reasons, row in zip(reasons, contributions(model, TEST)[:, :-1], strict=True):
        expected = sorted(
            (pair for pair in zip(names, row, strict=True) if strength(pair[1]) > 0), key=lambda p: -strength(p[1])
        )
        assert [(reason["feature"], reason["contribution"]) for reason in row_reasons] == expected[:2]


def test_reasons_show_values_as_they_were_written():
    steps = np.random.default_rng(0).integers(0, 2, (6, 400))
    values = {
        "flag": pl.Series([False, True]),
        "single": pl.Series([0.5, 0.1], dtype=pl.Float32),
        "whole": pl.Series([3.0, 12.0]),
        "day": pl.Series([date(2020, 1, 1), date(2024, 2, 29)]),
        "kind": pl.Series(["b", "a"], dtype=pl.Categorical),
        "gap": pl.Series([1, None]),
    }
    table = pl.DataFrame({name: values[name].gather(step) for name, step in zip(values, steps, strict=True)})
    model = gbm.fit(table.with_columns(y=steps.sum(axis=0)), "y", n_trees=30)
    row = pl.DataFrame(values).tail(1).with_columns(kind=pl.lit("unseen").cast(pl.Categorical))
    shown = {reason["feature"]: reason["value"] for reason in row.select(gbm.reasons(model, top=6)).item()}
    assert shown == {
        "flag": "true",
        "single": "0.1",
        "whole": "12",
        "day": "2024-02-29",
        "kind": "unseen (unseen)",
        "gap": None,
    }


def test_walking_the_listed_trees_gives_the_score():
    model = fit("real", base_score=0)
    nodes = {(node["tree"], node["node"]): node for node in model.trees().iter_rows(named=True)}

    def leaf(tree, row):
        node = nodes[tree, 0]
        while node["feature"] is not None:
            value = row[node["feature"]]
            if value is None:
                left = node["missing_left"]
            else:
                left = value <= node["threshold"] if node["categories"] is None else str(value) in node["categories"]
            node = nodes[tree, node["left" if left else "right"]]
        return node["value"]

    scores = [sum(leaf(tree, row) for tree in range(15)) for row in TEST.iter_rows(named=True)]
    assert_allclose(scores, TEST.select(gbm.predict(model)).to_series())
    totals = model.trees().drop_nulls("feature").group_by("feature").agg(pl.sum("gain"), pl.len(), pl.sum("cover"))
    assert_allclose(totals.sort("gain", descending=True).drop("feature"), model.importance().drop("feature"))
