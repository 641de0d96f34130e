"""`Model.predict` and the other scoring methods, against the Polars expressions."""

import datetime as dt
import enum
import pickle
from collections import OrderedDict, defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import polars_gbm as gbm
from tests.polars.tables import FEATURES, predictions

REGRESSOR_METHODS = ["predict", "predict_interval", "reasons"]
CLASSIFIER_METHODS = ["predict", "classify", "predict_proba", "reasons"]


def every_type(rows, seed):
    random = np.random.default_rng(seed)
    levels = random.integers(6, size=(16, rows))
    jitter = random.integers(10**6, size=rows)
    words = np.array(["", "café", "東京", "a value of more than twelve bytes", "nan", "x"])
    frame = pl.DataFrame(
        {
            "float": levels[0] + random.normal(size=rows),
            "single": pl.Series(levels[1] / 10, dtype=pl.Float32),
            "big": 2**60 + 2**10 * levels[2] + jitter,
            "flag": levels[3] > 2,
            "text": words[levels[4]],
            "code": levels[5],
            "day": pl.Series(levels[6] * 9_000 - 20_000, dtype=pl.Int32).cast(pl.Date),
            "naive": pl.Series((levels[7] - 3) * 10**15 + jitter).cast(pl.Datetime("us")),
            "zoned": pl.Series(1_698_537_600 * 10**6 + levels[8] * 18 * 10**8 + jitter).cast(
                pl.Datetime("us", "Europe/Berlin")
            ),
            "clock": pl.Series(levels[9] * 10**13 + jitter * 1000).cast(pl.Time),
            "wait": pl.Series((levels[10] - 3) * 10**11 + jitter).cast(pl.Duration("us")),
            "money": pl.Series(
                [Decimal(int(a * 10**18 + b)).scaleb(-9) for a, b in zip(levels[11], jitter, strict=True)]
            ),
            "tags": [[f"t{level}", "all"][: level % 3] for level in levels[12]],
            "ids": [[2**62 + int(level), None] for level in levels[13]],
            "pair": np.c_[levels[14], jitter] * 0.5,
            "home": [{"city": words[level], "at": {"x.y": float(level)}} for level in levels[15]],
            "review": [f"{['Great', 'awful'][a % 2]} food, no.{b}" for a, b in zip(levels[0], jitter % 9, strict=True)],
        }
    )
    with_nulls = [pl.when(pl.Series(random.random(rows) > 0.1)).then(name) for name in frame.columns]
    return frame.select(with_nulls).with_columns(y=levels.sum(axis=0) + random.normal(size=rows))


@pytest.fixture(scope="module")
def models():
    """Returns a regressor and a classifier, both trained on features of every type."""
    options = {"text": ["review"], "categorical": ["code"], "n_trees": 150, "validation_fraction": 0.3}
    train = every_type(3000, 0)
    return gbm.fit(train, "y", **options), gbm.fit(train, pl.col("y") > 40, **options)


@pytest.mark.parametrize(
    ("model_index", "function"),
    [*((0, name) for name in REGRESSOR_METHODS), *((1, name) for name in CLASSIFIER_METHODS)],
)
def test_every_type_scores_as_in_an_expression(models, model_index, function):
    model, rows = models[model_index], every_type(600, 1)
    rows = rows.with_columns(pl.col("text").replace("x", "never seen"))
    # `reasons` prints a Float32 with fewer digits than the Python float that replaces it in a dict.
    rows = rows.cast({"single": pl.Float64}) if function == "reasons" else rows
    assert model.importance()["splits"].min() > 0
    expected = rows.select(getattr(gbm, function)(model)).to_series()
    expected = expected == "true" if function == "classify" else expected
    method, records = getattr(model, function), rows.to_dicts()
    assert [method(record) for record in records[:150]] == expected[:150].to_list()
    for inputs in [records, rows, rows.lazy(), rows.to_arrow()]:
        assert method(inputs).equals(expected, check_dtypes=True, check_names=True)
    assert method(iter(records[:20])).equals(expected[:20])
    for empty in [[], rows[:0]]:
        assert method(empty).equals(expected[:0], check_dtypes=True)


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("models/v*/*.json")), ids=lambda p: p.stem)
def test_every_kind_of_stored_model(path):
    model, rows = gbm.Model.load(path.with_suffix(".parquet")), pl.read_parquet(path.with_name("rows.parquet"))
    options = {"multiclass": {"label": 1}, "quantile": {"quantile": 0.9}, "poisson": {"offset": "exposure"}}
    options = (options | {"exposure": {"exposure": "exposure"}}).get(path.stem, {})
    for extra in [{}, {"raw": True}, {"n_trees": 2}]:
        expected = predictions(model, rows, **options, **extra).tolist()
        assert [model.predict(row, **options, **extra) for row in rows.to_dicts()] == expected
        assert model.predict(rows.to_dicts(), **options, **extra).to_list() == expected
        assert model.predict(rows, **options, **extra).to_list() == expected


def exact_fit(values):
    """Returns a model that predicts each value's index in `values`."""
    rows = pl.DataFrame({"x": values}).with_row_index("y")
    return gbm.fit(rows, "y", n_trees=1, learning_rate=1, l2=0, min_leaf_rows=1, feature_sample=1)


class Colour(enum.Enum):
    RED = "red"


NOON = dt.datetime(2024, 7, 1, 12)
TICK = dt.timedelta(microseconds=1)


@pytest.mark.parametrize(
    ("trained", "inputs"),
    [
        ([0, 1, 2], [True, 1.0, np.int8(1), np.float32(1), np.longdouble(1), np.bool_(True), Decimal("1.00")]),
        ([0.0, None, 2.0], [None, float("nan"), pd.NA, Decimal("NaN"), np.float32("nan")]),
        ([0.0, 1e30, 1e31], [10**30]),
        (["blue", "red", "tan"], [np.str_("red"), Colour.RED]),
        (["blue", None, "tan"], [float("nan"), pd.NA, "unseen"]),
        (
            [NOON - TICK, NOON, NOON + TICK],
            [
                NOON.replace(hour=14, tzinfo=ZoneInfo("Europe/Berlin")),
                pd.Timestamp(NOON),
                pd.Timestamp("2024-07-01 08:00", tz="America/New_York"),
                np.datetime64(NOON, "ns"),
                np.datetime64(NOON, "s"),
            ],
        ),
        ([NOON, None, NOON + TICK], [pd.NaT, np.datetime64("NaT", "ns")]),
        ([dt.date(1, 1, day) for day in (1, 2, 3)], [dt.datetime(1, 1, 2), np.datetime64("0001-01-02")]),
        (pl.Series([-6, -5, -4]).cast(pl.Datetime("ns")), [pd.Timestamp(-5), np.datetime64(-5, "ns")]),
        (pl.Series([-6, -5, -4]).cast(pl.Duration("ns")), [pd.Timedelta(-5), np.timedelta64(-5, "ns")]),
        ([dt.time(hour) for hour in (8, 9, 10)], [dt.time(9, tzinfo=dt.timezone(dt.timedelta(hours=1)))]),
        (np.array([[0, 0], [0, 1], [1, 1.0]]), [(0, 1), np.array([0, 1], "float32"), pl.Series([0, 1])]),
    ],
)
def test_equivalent_python_numpy_and_pandas_values_score_alike(trained, inputs):
    model = exact_fit(trained)
    assert [model.predict({"x": value}) for value in inputs] == pytest.approx([1] * len(inputs), abs=1e-6)


def test_any_mapping_and_extra_keys(table, model):
    row = table.row(0, named=True) | {"other": object(), 7: [[{}]]}
    expected = predictions(model, table[:1])[0]
    for mapping in [row, OrderedDict(row), MappingProxyType(row), dict(reversed(row.items()))]:
        assert model.predict(mapping) == expected
    assert type(model.predict(row)) is float
    assert pickle.loads(pickle.dumps(model)).predict(row) == expected


def test_a_dotted_key_overrides_the_nested_field_of_that_name(models):
    row = every_type(1, 3).row(0, named=True) | {"home": {"city": "x", "at": {"x.y": 5.0}}}
    expected = models[0].predict(row | {"home": {"city": "", "at": {"x.y": 5.0}}})
    assert models[0].predict(row | {"home.city": ""}) == models[0].predict({"home.city": ""} | row) == expected
    assert models[0].predict(row) != expected


def test_frames_of_other_libraries_and_arrays(table, model):
    expected = predictions(model, table).tolist()
    pandas = table.to_pandas().assign(other=[object(), 1] * 600)
    for frame in [pandas, pandas.astype({"kind": "category"}), duckdb.from_arrow(table.to_arrow())]:
        assert model.predict(frame).to_list() == expected
    assert model.predict(table.select(FEATURES).to_numpy(), columns=FEATURES).to_list() == expected

    numeric = gbm.fit(table, "y", ["shop", "b", "a"], n_trees=10)
    names = ["shop", "a", "b"]
    for dtype in [pl.Float64, pl.Float32, pl.Int16]:
        rows = table.select(names).cast(dtype)
        for order in ["c", "fortran"]:
            assert (
                numeric.predict(rows.to_numpy(order=order), columns=names).to_list()
                == predictions(numeric, rows).tolist()
            )
            assert numeric.reasons(rows.to_numpy(order=order)[:5], columns=names).equals(numeric.reasons(rows[:5]))
    masked = np.ma.masked_equal([[1.0, -9, 2]], -9)
    assert numeric.predict(masked, columns=names).item() == numeric.predict(dict(zip(names, [1, None, 2], strict=True)))
    assert numeric.predict(np.empty((0, 3)), columns=names).to_list() == []
    for wrong in [np.zeros(3), np.zeros((2, 4))]:
        with pytest.raises(ValueError, match=r"3 columns.*shape is \("):
            numeric.predict(wrong, columns=names)


def test_a_row_of_pandas_is_a_mapping(table, model):
    expected, pandas = predictions(model, table[:50]).tolist(), table[:50].to_pandas()
    assert model.predict(pandas.iloc[7]) == expected[7]
    assert pandas.apply(model.predict, axis=1).tolist() == expected
    assert model.predict(pd.Series(table[:50].to_dicts())).to_list() == expected
    with pytest.raises(ValueError, match="'kind'"):
        model.predict(pandas.iloc[7].drop("kind"))


def test_per_row_options(table):
    rows = table.with_columns(n=pl.col("y").abs().round(), years=pl.col("shop") + 1)
    model = gbm.fit(rows, "n", FEATURES, objective="poisson", exposure="years", n_trees=5)
    rows = rows[:4].with_columns(years=pl.Series([2, None, 0, 1]))
    expected = rows.select(gbm.predict(model, exposure="years")).to_series().to_list()
    assert [model.predict(row, exposure="years") for row in rows.to_dicts()] == expected
    for exposure in ["years", rows["years"], [2, None, 0, 1]]:
        for inputs in [rows, rows.to_dicts(), rows.lazy(), rows.to_pandas()]:
            assert model.predict(inputs, exposure=exposure).to_list() == expected
    assert model.predict(rows.row(0, named=True), exposure=np.float32(2)) == expected[0]
    for options, message in [
        ({}, "needs the option 'exposure'"),
        ({"exposure": "months"}, "'months', which the rows lack"),
        ({"exposure": "kind"}, "'kind' must hold numbers"),
        ({"exposure": [1, 2]}, "2 values, but there are 4 rows"),
        ({"exposure": -1}, "0 or more"),
        ({"exposure": 1, "n_tree": 2}, "Did you mean 'n_trees'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(rows.to_dicts(), **options)
    with pytest.raises(TypeError, match=r"gbm\.predict"):
        model.predict(rows, exposure=pl.col("years"))


@pytest.mark.parametrize(
    ("change", "error_type", "message"),
    [
        ({"text": 3}, ValueError, "'text' held text in training, but now it holds numbers"),
        ({"day": "2024-01-31"}, ValueError, "'day' held dates or timestamps in training, but now it holds text"),
        ({"float": b"1"}, TypeError, "'float' holds a value of type bytes"),
        ({"float": {"a": 1}}, TypeError, "'float' holds a value of type dict"),
        ({"float": 10**400}, ValueError, "'float' holds an integer that is too large"),
        ({"tags": [1.5]}, ValueError, "'tags' holds tags"),
        ({"tags": [["a"]]}, TypeError, "'tags' holds a value of type list"),
        ({"pair": [1, 2, 3]}, ValueError, "'pair' had 2 positions in training, but now it has 3"),
        ({"home": {"city": "x"}}, ValueError, r"needs the feature 'home\.at\.x\.y'"),
        ({"home": "x"}, ValueError, r"needs the feature 'home\."),
    ],
)
def test_a_wrong_value_is_an_error_that_names_it(models, change, error_type, message):
    row = every_type(1, 1).row(0, named=True)
    with pytest.raises(error_type, match=message):
        models[0].predict(row | change)
    with pytest.raises(error_type, match=f"row 1: .*{message}"):
        models[0].predict([row, row | change])


def test_a_missing_key_or_column_is_an_error_that_names_it(table, model):
    row = table.drop("b").row(0, named=True)
    for inputs in [row, defaultdict(float, row), [row], table.drop("b"), table.drop("b").to_pandas()]:
        with pytest.raises(ValueError, match="needs the feature 'b'"):
            model.predict(inputs)
    for inputs in [3, "a", [[1, 2, "p"]]]:
        with pytest.raises(TypeError, match="must be a mapping"):
            model.predict(inputs)


def test_threads_share_a_model(table, model):
    reloaded, rows = gbm.Model(bytes(model)), table.to_dicts()

    def work(turn):
        return [reloaded.predict(row) for row in rows] if turn % 2 else reloaded.predict(rows).to_list()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(16))) == [predictions(model, table).tolist()] * 16


@pytest.mark.parametrize("function", [*dict.fromkeys([*REGRESSOR_METHODS, *CLASSIFIER_METHODS]), "explain"])
def test_an_unseen_category_may_be_an_error(models, function):
    model, rows = models[function in CLASSIFIER_METHODS], every_type(40, 1)
    call = getattr(gbm, function)
    assert rows.select(call(model, unseen="error")).equals(rows.select(call(model, unseen="missing")))
    for name, value in [("text", "CAFÉ"), ("code", 17)]:
        changed = rows.with_columns(pl.when(pl.int_range(40) == 30).then(pl.lit(value)).otherwise(name).alias(name))
        message = f"feature '{name}' holds '{value}', which training never saw"
        with pytest.raises(pl.exceptions.ComputeError, match=message):
            changed.select(call(model, unseen="error"))
        with pytest.raises(ValueError, match=message):
            getattr(model, function)(changed if function == "explain" else changed.row(30, named=True), unseen="error")


def test_unseen_in_aggregates_and_old_models(table, model):
    rows = table.with_columns(pl.col("kind").str.to_uppercase())
    for call in [gbm.evaluate(model, "y", unseen="error"), gbm.dependence(model, feature="a", unseen="error")]:
        with pytest.raises(pl.exceptions.ComputeError, match="feature 'kind' holds '[PQRS]'"):  # noqa: RUF043
            rows.select(call)
    folder = Path(__file__).parents[1] / "models/v1"
    old, row = gbm.Model.load(folder / "huber.parquet"), pl.read_parquet(folder / "rows.parquet").row(0, named=True)
    with pytest.raises(ValueError, match="holds 'new', which the model does not list"):
        old.predict(row | {"shop": "new", "colour": None, "code": None}, unseen="error")
