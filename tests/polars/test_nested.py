"""Tags, structs, and the option `exclude`."""

import numpy as np
import polars as pl
import pytest

import polars_gbm as gbm
from polars_gbm.sklearn import GBMRegressor
from tests.polars.tables import predictions, rmse, split

SMALL = {"n_trees": 30}


def tagged(rows=3000, count=12, seed=0):
    """Returns rows where tags 1 and 2 interact, tag 3 flips the slope of `x`, and tags from 12 on are additive."""
    rng = np.random.default_rng(seed)
    has, x = rng.random((rows, count)) < max(4 / count, 0.02), rng.normal(size=rows)
    y = 3 * (has[:, 1] & has[:, 2]) + x * np.where(has[:, 3], -1, 1) + has[:, 12:] @ rng.normal(size=count - 12)
    return pl.DataFrame({"tags": [np.flatnonzero(row).tolist() for row in has], "x": x, "y": y})


def test_tags_that_interact_are_learned():
    train, test = split(tagged())
    assert rmse(gbm.fit(train, "y"), test) < 0.1


def test_hundreds_of_tags_are_all_learned():
    train, test = split(tagged(12_000, count=400))
    assert rmse(gbm.fit(train, "y", effort="fast"), test) < 0.2 * test["y"].std()


def test_order_repeats_nulls_and_types_of_tags_do_not_change_the_model():
    rows, tags = tagged(600), pl.col("tags")
    expected = gbm.fit(rows, "y", **SMALL)
    for variant in (
        pl.concat_list(tags.list.reverse(), tags, pl.lit(None)),
        tags.cast(pl.List(pl.UInt8)),
        tags.cast(pl.List(pl.String)),
        tags.cast(pl.List(pl.String)).cast(pl.List(pl.Categorical)),
    ):
        other = rows.with_columns(variant)
        assert gbm.fit(other, "y", **SMALL) == expected
        assert predictions(expected, other.slice(7)).tolist() == predictions(expected, rows)[7:].tolist()


def test_tags_may_be_fixed_size_arrays():
    model, rows = gbm.fit(tagged(600), "y", **SMALL), pl.DataFrame({"tags": [[1, 2], [3, 7]], "x": 1.0})
    assert predictions(model, rows.cast({"tags": pl.Array(pl.Int64, 2)})).tolist() == predictions(model, rows).tolist()


def test_a_null_list_differs_from_an_empty_one_and_tags_are_not_tokenised():
    rows = pl.DataFrame({"tags": [None, [], ["New York"], ["new york"], ["York"]] * 40, "y": [1.0, 2, 3, 4, 5] * 40})
    model = gbm.fit(rows, "y", n_trees=200, learning_rate=0.3)
    assert predictions(model, rows[:5]) == pytest.approx([1, 2, 3, 4, 5], abs=0.01)
    for untyped, expected in (([None], 1), ([[]], 2), ([[None]], 2)):
        assert predictions(model, pl.DataFrame({"tags": untyped}))[0] == pytest.approx(expected, abs=0.01)
    assert rows[4:5].select(gbm.reasons(model).list.first().struct.field("value")).item() == "York"
    with pytest.raises(ValueError, match="cannot express the tags in 'tags'"):
        model.export("sql")
    with pytest.raises(pl.exceptions.ComputeError, match="held lists of tags in training, but now it holds text"):
        predictions(model, pl.DataFrame({"tags": ["York"]}))


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    city, floor, rooms = rng.choice(["Oslo", "Rome", None], 900), rng.integers(9, size=900), rng.integers(5, size=900)
    home = [
        None if is_null else {"floor": f, "rooms": r}
        for f, r, is_null in zip(floor.tolist(), rooms.tolist(), rng.random(900) < 0.1, strict=True)
    ]
    address = [
        {"city": c, "home": h, "near": ["park"] * (f % 2)} for c, h, f in zip(city, home, floor.tolist(), strict=True)
    ]
    rows = pl.DataFrame({"address": address, "age": rng.normal(size=900), "y": floor + 5.0 * (city == "Rome")})
    return rows.with_columns(pl.when(pl.int_range(pl.len()) % 9 > 0).then("address"))


def flatten(rows):
    field = pl.col("address").struct
    named = {
        "city": field["city"],
        "near": field["near"],
        **{f"home.{n}": field["home"].struct[n] for n in ("floor", "rooms")},
    }
    return rows.select(pl.exclude("address"), **{f"address.{name}": values for name, values in named.items()})


def test_a_struct_gives_the_same_model_as_its_flattened_fields(people):
    model = gbm.fit(people, "y", **SMALL)
    assert model.summary()["features"] == [
        "address.city",
        "address.home.floor",
        "address.home.rooms",
        "address.near",
        "age",
    ]
    assert model == gbm.fit(flatten(people), "y", **SMALL)
    field = pl.col("address").struct
    shuffled = people.with_columns(address=pl.struct(field["near"], field["home"], field["city"], extra=pl.lit(b"?")))
    for rows in (people, shuffled):
        assert predictions(model, rows).tolist() == predictions(model, flatten(people)).tolist()
    assert model.explain(people).columns == model.summary()["features"]
    assert predictions(model, people[:1].with_columns(address=None))[0] == predictions(model, people[:1])[0]
    with pytest.raises(pl.exceptions.ComputeError, match=r"needs the feature 'address\.home\.floor'"):
        predictions(model, people.with_columns(address=pl.struct(field["city"])))


def test_an_option_may_name_a_struct_or_a_field(people):
    by_struct = gbm.fit(people, "y", monotone={"address.home": 1}, interactions=[["address"]], **SMALL)
    names = [name for name in flatten(people).columns if name.startswith("address")]
    by_field = gbm.fit(people, "y", monotone=dict.fromkeys(names[2:], 1), interactions=[names], **SMALL)
    assert by_struct.trees().equals(by_field.trees())
    assert not by_struct.trees().equals(gbm.fit(people, "y", **SMALL).trees())


def test_structs_in_groups_charts_and_estimators(people):
    grouped = people.group_by(young=pl.col("age") < 0).agg(gbm.train("y", pl.all(), **SMALL))
    assert grouped.filter("young")["model"].item() == bytes(gbm.fit(people.filter(pl.col("age") < 0), "y", **SMALL))
    model = gbm.fit(people, "y", **SMALL)
    chart = model.plot.partial_dependence(people, "address.home.floor").to_dict()
    means = [point["mean"] for points in chart["datasets"].values() for point in points]
    assert means[-1] - means[0] > 4
    assert "address.near = [" in str(model.plot.waterfall(people, row=1).to_dict())
    importances = GBMRegressor(**SMALL).fit(people.drop("y").to_pandas(), people["y"]).feature_importances_
    assert importances[0] > 0.95


def test_excluding_a_column_equals_dropping_it(table):
    expected = gbm.fit(table.drop("shop"), "y", weight=table["a"].abs().to_numpy(), **SMALL)
    with_extras = table.with_columns(raw=pl.lit(b"?"), thing=pl.Series([object()] * len(table)), w=pl.col("a").abs())
    assert gbm.fit(with_extras, "y", weight="w", exclude=["shop", "raw", "thing", "w", "y"], **SMALL) == expected
    assert gbm.fit(with_extras, "y", ["a", "b", "kind", "raw"], weight="w", exclude="raw", **SMALL) == expected


def test_an_excluded_column_of_pandas_may_hold_any_objects(table):
    rows, expected = table.to_pandas().assign(id=[1, "a"] * 600), gbm.fit(table, "y", **SMALL)
    assert gbm.fit(rows, "y", exclude=["id"], **SMALL) == expected
    regressor = GBMRegressor(exclude=["id"], **SMALL).fit(rows.drop(columns="y"), rows["y"])
    assert regressor.predict(rows.drop(columns="y")).tolist() == predictions(expected, table).tolist()


def test_fields_can_be_excluded(people):
    model = gbm.fit(people, "y", exclude=["address.home", "address.near"], **SMALL)
    assert model.summary()["features"] == ["address.city", "age"]
    assert gbm.fit(people, "y", exclude=["address"], **SMALL).summary()["features"] == ["age"]


def test_wrong_exclusions_and_types_are_explained(table, model):
    for options, message in [
        ({"exclude": ["shpo"]}, "'exclude' names 'shpo'.* Did you mean 'shop'"),
        ({"exclude": ["shop", "a", "b", "kind"]}, "at least one feature"),
        ({"exclude": ["a"], "init_model": model}, "'a'"),
    ]:
        with pytest.raises(ValueError, match=message):
            gbm.fit(table, "y", **options)
    with pytest.raises(ValueError, match=r"feature 's\.sizes' has the type .*'exclude'"):
        gbm.fit(table.with_columns(s=pl.struct(sizes=pl.lit(b"bytes"))), "y")
