"""`exclude`, `text`, tags, structs and `exposure`."""

import polars as pl
import pytest

import polars_gbm as gbm
from tests.released.programs import Column, python, sql, training_rows

TRAIN = training_rows().select(
    "y", "w", note=pl.format("kind {}", "k"), tags=pl.concat_list("k", "part"), place=pl.struct("a", "b")
)


@pytest.mark.parametrize(
    ("options", "features"),
    [
        ({"exclude": ["w", "place.b"], "text": ["note"]}, {"note", "tags", "place.a"}),
        ({"exclude": ["place"], "objective": "gamma", "exposure": Column("w")}, {"note", "tags"}),
    ],
)
def test_columns(program, options, features):
    model = gbm.fit(TRAIN, "y", n_trees=4, **{name: python(value) for name, value in options.items()})
    assert set(model.summary()["features"]) == features
    TRAIN.write_parquet(program.folder / "kinds.parquet")
    query = f"SELECT encode(gbm_train(y, k.*, {sql(options | {'n_trees': 4})}), 'hex') AS m FROM 'kinds.parquet' k"
    assert program.rows(query) == [{"m": bytes(model).hex()}]


def test_an_exposure_multiplies_the_prediction():
    model = gbm.fit(TRAIN, "y", "place", objective="poisson", exposure="w", n_trees=4)
    found = TRAIN.select(gbm.predict(model, exposure="w") / gbm.predict(model, exposure=1)).to_series()
    assert found.to_list() == pytest.approx(TRAIN["w"].to_list())


def test_the_warning_for_notes():
    with pytest.warns(gbm.ModelWarning):
        gbm.fit(TRAIN.with_columns(leak="y"), "y", ["leak", "w"])
