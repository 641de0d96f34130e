"""The accepted forms of features, models and options, and the errors for invalid ones."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_array_equal
from polars.exceptions import ComputeError, DuplicateError

import polars_gbm as gbm
from tests.polars.tables import FEATURES, predictions


def features_of(table, *arguments, **options):
    return gbm.fit(table, *arguments, n_trees=1, **options).summary()["features"]


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (None, ["a", "b", "kind", "shop"]),
        ("*", ["a", "b", "kind", "shop"]),
        ("a", ["a"]),
        (("b", "a"), ["a", "b"]),
        (cs.float(), ["a", "b"]),
        (pl.exclude("shop"), ["a", "b", "kind"]),
        ([cs.string(), pl.col("a").shift(1).alias("lag")], ["kind", "lag"]),
        (pl.col("a", "b").abs().name.suffix("_abs"), ["a_abs", "b_abs"]),
        (pl.col("y").shift(12).alias("last_year"), ["last_year"]),
    ],
    ids=str,
)
def test_forms_of_features(table, features, expected):
    assert features_of(table, "y", features) == expected


def test_a_wildcard_skips_columns_that_serve_as_target_weight_or_offset(table):
    assert features_of(table, pl.col("y") > pl.col("b"), weight="shop") == ["a", "kind"]
    assert features_of(table, "y", weight=pl.col("shop") + 1, offset=pl.col("b")) == ["a", "kind"]
    assert features_of(table, "y", offset=pl.col("b") / 2, validation=pl.col("shop") == 0) == ["a", "kind", "shop"]
    assert features_of(table, pl.sum_horizontal(cs.float()).over("kind")) == ["shop"]
    assert features_of(table, table["y"], weight=table.to_pandas()["shop"]) == ["a", "b", "kind"]
    assert features_of(table, "y", ["a", "shop"], weight="shop") == ["a", "shop"]


@pytest.mark.parametrize(
    "feature", [pl.col("a").shift(12), pl.col("a").shift(pl.lit(12).alias("n")), cs.float().abs()], ids=str
)
def test_a_computed_feature_needs_an_alias(feature, model):
    with pytest.raises(ValueError, match="needs an alias"):
        gbm.train("y", [feature])
    with pytest.raises(ValueError, match="needs an alias"):
        gbm.predict(model, [feature])


@pytest.mark.parametrize("feature", ["y", pl.col("y").alias("z"), cs.float().fill_null(0).name.keep()], ids=str)
def test_the_target_is_refused_as_a_feature(table, feature):
    with pytest.raises(ValueError, match="target"):
        gbm.fit(table, "y", ["kind", feature])


def test_a_name_used_twice_is_refused(table):
    with pytest.raises(DuplicateError, match="'a'"):
        gbm.fit(table, "y", ["a", pl.col("b").alias("a")])


def test_a_target_of_several_columns_is_refused():
    with pytest.raises(ValueError, match="target must be one column"):
        gbm.train(pl.col("y", "a"), "b")


def test_the_error_names_a_feature_that_is_missing_or_has_the_wrong_type(table, model):
    with pytest.raises(ComputeError, match="'b'"):
        table.select(gbm.predict(model, ["a", "kind"]))
    with pytest.raises(ComputeError, match="needs the feature 'b'"):
        table.drop("b").select(gbm.predict(model))
    with pytest.raises(ComputeError, match="needs the feature 'a'"):
        table.select("y").select(gbm.predict(model))
    with pytest.raises(ComputeError, match=r"'b'.*text"):
        table.cast({"b": pl.String}).select(gbm.predict(model))


def test_forms_of_a_model(table, model):
    data = model.to_bytes()
    rows = table.with_columns(m=pl.lit(data))
    for form in (gbm.predict(data), gbm.predict("m", pl.all()), gbm.predict(pl.col("m").first(), FEATURES)):
        assert_array_equal(rows.select(form).to_series(), predictions(model, table))


def test_the_error_names_a_missing_embedding_that_is_the_only_feature(table):
    model = gbm.fit(table, "y", pl.concat_arr("a", "b").alias("v"), n_trees=1)
    with pytest.raises(ComputeError, match=r"v\[0\]"):
        table.select(gbm.predict(model))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: gbm.train("y", "a", max_dept=3), ValueError, "max_depth"),
        (lambda: gbm.train("y", "a", max_dept=pl.col("d")), ValueError, "max_depth"),
        (lambda: gbm.train("y", "a", num_leaves=3), ValueError, "max_leaves"),
        (lambda: gbm.train("y", "a", n_estimators=3), ValueError, "n_trees"),
        (lambda: gbm.train("y", "a", learning_rate=-1), ValueError, "learning_rate"),
        (lambda: gbm.train("y", "a", learning_rate=float("nan")), ValueError, "learning_rate"),
        (lambda: gbm.train("y", "a", n_trees="many"), ValueError, "n_trees"),
        (lambda: gbm.train("y", "a", n_trees=10**30), ValueError, "n_trees"),
        (lambda: gbm.train("y", "a", objective="poison"), ValueError, "poisson"),
        (lambda: gbm.train("y", "a", seed=object()), TypeError, "seed"),
        (lambda: gbm.train("y", []), ValueError, "features is empty"),
        (lambda: gbm.train("y", [1]), TypeError, "a feature must be"),
        (lambda: gbm.train("y", pl.DataFrame({"a": [1]})), TypeError, "features must be"),
        (lambda: gbm.train("y", {"a": pl.col("b")}), TypeError, "features must be"),
        (lambda: gbm.train("y", "a", group=["b", "c"]), TypeError, "group must be"),
        (lambda: gbm.train(3, "a"), TypeError, "target must be"),
        (lambda: gbm.predict("model"), TypeError, "features may be left out only"),
        (lambda: gbm.predict(None, "a"), TypeError, "model must be"),
        (lambda: gbm.predict(b"junk"), ValueError, "model"),
        (lambda: gbm.predict("model", "a", max_depth=3), ValueError, "max_depth"),
        (lambda: gbm.metric("rsme", "y", "a"), ValueError, "rmse"),
        (lambda: gbm.export("model", "pmml"), ValueError, "lightgbm"),
        (lambda: gbm.export("model", "onnx"), ValueError, "Model.export"),
    ],
)
def test_a_bad_call_fails_before_any_query_runs(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize("value", [b"junk", b"", 3, "text\0"])
def test_a_column_that_holds_no_model_is_an_error(value):
    with pytest.raises(ComputeError, match="model"):
        pl.DataFrame({"m": [value], "a": [1]}).select(gbm.predict("m", "a"))


def test_options_may_be_numpy_values_series_and_none(table):
    weights = (table["shop"] + 1).to_numpy()
    expected = gbm.fit(table, "y", FEATURES, n_trees=3, l2=0.5, monotone={"a": 1}, weight=pl.col("shop") + 1)
    options = {"n_trees": np.int32(3), "l2": np.float32(0.5), "monotone": {"a": np.int8(1)}, "max_depth": None}
    for weight in (weights, pl.Series(weights)):
        assert gbm.fit(table, "y", FEATURES, weight=weight, **options) == expected
    labelled = gbm.fit(table, "kind", "a", n_trees=1, labels=table["kind"].unique().sort())
    assert labelled.summary()["labels"] == list("pqrs")


def test_list_and_map_options_may_be_expressions(table):
    constants = {"monotone": {"a": 1}, "categorical": ["shop"], "objective": "huber"}
    computed = {"monotone": pl.struct(a=pl.lit(1)), "categorical": pl.lit(["shop"]), "objective": pl.lit("huber")}
    model = gbm.fit(table, "y", n_trees=3, **constants)
    assert gbm.fit(table, "y", n_trees=3, **computed) == model
    assert model.summary()["options"].items() >= constants.items()


def test_prediction_options_may_vary_by_row(table, model):
    varied = table.select(gbm.predict(model, n_trees=pl.col("shop") + 1)).to_series()
    assert_array_equal(varied, np.choose(table["shop"], [predictions(model, table, n_trees=n) for n in (1, 2, 3)]))


def test_the_fields_of_a_struct_are_features_by_their_names(table, model):
    packed = table.select("y", s=pl.struct(FEATURES))
    for features in [
        pl.col("s").struct.unnest(),
        [pl.col("s").struct.field("a", "b"), pl.col("s").struct.field("kind")],
    ]:
        assert gbm.fit(packed, "y", features, n_trees=20) == model
        assert packed.select(gbm.predict(model, features)).equals(table.select(gbm.predict(model)))
    with pytest.raises(ValueError, match="needs an alias"):
        gbm.train("y", pl.col("s").shift(1).struct.unnest())
    with pytest.raises(ValueError, match="'a' is both the target and a feature"):
        gbm.fit(packed, pl.col("s").struct.field("a"), pl.col("s").struct.unnest())


def test_a_feature_name_matches_in_another_case_unless_it_is_ambiguous(table, model):
    assert table.rename({"a": " A"}).select(gbm.predict(model, pl.all())).equals(table.select(gbm.predict(model)))
    with pytest.raises(pl.exceptions.ComputeError, match="needs the feature 'a'"):
        table.rename({"a": " A", "y": "A"}).select(gbm.predict(model, pl.all()))
