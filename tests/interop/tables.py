"""Generated rows with the values that libraries treat differently: missing values, zeros, ties and categories."""

import numpy as np
import polars as pl

import polars_gbm as gbm

CITIES = ["Zürich", "O'Hare", 'the "Loop"', "", "東京", "a, b", "back\\slash", "a name of many bytes"]


def features(rows=1500, seed=0):
    random = np.random.default_rng(seed)

    def with_gaps(values):
        return pl.Series(values).scatter(np.flatnonzero(random.random(rows) < 0.1), None)

    return pl.DataFrame(
        {
            "x": random.normal(size=rows),
            "gaps": with_gaps(random.normal(size=rows)),
            "whole": random.integers(-3, 4, rows).astype(float),
            "city": with_gaps(random.choice(CITIES, rows)),
            "shop": random.choice(np.arange(40) * 7, rows),
        }
    )


def targets(table, seed=0):
    """Returns a target of each kind, all derived from one signal."""
    signal = table.select(
        pl.col("x") * pl.col("whole") / 2
        + pl.col("gaps").fill_null(1.5)
        + (pl.col("whole") == 0)
        + pl.col("city").str.len_bytes().fill_null(2) % 3
        + (pl.col("shop") % 5) / 2
    ).to_series()
    signal = (signal - signal.mean()).to_numpy() + np.random.default_rng(seed).normal(size=len(table)) / 2
    return {
        "real": signal,
        "positive": np.exp(signal / 3),
        "count": np.floor(np.exp(signal / 3)),
        "binary": (signal > 0).astype(int),
        "classes": np.digitize(signal, [-1, 1]),
    }


def to_pandas(table):
    """Converts to pandas, with the categories deliberately not in sorted order."""
    frame = table.to_pandas()
    kinds = {"city": CITIES, "shop": list(np.arange(40)[::-1] * 7)}
    for name in kinds.keys() & set(table.columns):
        frame[name] = frame[name].astype("category").cat.set_categories(kinds[name])
    return frame


def predictions(model, table, **options):
    """Returns one prediction per row, or one per row and label if the model has more than two labels."""
    labels = model.summary()["labels"]
    if len(labels) > 2:
        return table.select(gbm.predict(model, label=label, **options).alias(label) for label in labels).to_numpy()
    return table.select(gbm.predict(model, **options)).to_series().to_numpy()


def contributions(model, table, **options):
    """Returns a column of SHAP values per feature and then the baseline, which is LightGBM's and XGBoost's layout."""
    explained = table.select(gbm.explain(model, **options).struct.unnest())
    values = explained["contributions"].explode().struct.field("contribution").to_numpy()
    return np.column_stack([values.reshape(len(table), -1), explained["baseline"]])
