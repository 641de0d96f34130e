"""Notes are raised as warnings, and errors are short and use Polars' names for types."""

import warnings

import polars as pl
import pytest

import polars_gbm as gbm
from polars_gbm.sklearn import GBMRegressor
from tests.polars.tables import FEATURES

CAPPED = {"n_trees": 2, "early_stopping": 5}


def test_notes_are_warnings_attributed_to_the_callers_line(table):
    with pytest.warns(gbm.ModelWarning, match="limit of 2 rounds") as caught:
        model = gbm.fit(table, "y", **CAPPED)
    assert [(str(w.message), w.filename) for w in caught] == [(note, __file__) for note in model.summary()["notes"]]
    with pytest.warns(gbm.ModelWarning, match="limit of 2 rounds"):
        GBMRegressor(**CAPPED).fit(table.select(FEATURES), table["y"])


def test_a_model_without_notes_and_a_loaded_model_do_not_warn(table):
    noted = gbm.fit(table, "y", **CAPPED)
    with warnings.catch_warnings(action="error"):
        assert gbm.fit(table, "y").summary()["notes"] == []
        assert gbm.Model(noted.to_bytes()) == noted


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_a_train_expression_gives_its_notes_when_the_query_ends(table, engine):
    with pytest.warns(gbm.ModelWarning) as caught:
        model = gbm.Model(table.lazy().select(gbm.train("y", FEATURES, **CAPPED)).collect(engine=engine).item())
    assert [(str(w.message), w.filename) for w in caught] == [(note, __file__) for note in model.summary()["notes"]]
    with pytest.warns(gbm.ModelWarning) as caught:
        table.lazy().group_by("shop").agg(gbm.train("y", FEATURES, **CAPPED)).collect(engine=engine)
    assert [str(w.message)[:34] for w in caught] == ["On 3 models: The limit of 2 rounds"]
    with warnings.catch_warnings(action="error"), pytest.raises(gbm.ModelWarning, match="limit of 2 rounds"):
        table.select(gbm.train("y", FEATURES, **CAPPED))


@pytest.mark.parametrize("options", [{}, {"max_bins": 16}])
@pytest.mark.parametrize("pattern", ["c{}", "customer {}", "Ada Lovelace{}"])
@pytest.mark.parametrize("rows_per_id", [1, 3])
def test_an_id_gets_no_note(table, pattern, rows_per_id, options):
    rows = table.with_columns(customer=pl.format(pattern, pl.int_range(pl.len()) // rows_per_id))
    assert gbm.fit(rows, "y", n_trees=5, **options).summary()["notes"] == []


def test_a_reason_says_when_a_category_was_unseen(table):
    rare = table.with_columns(kind=pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("rare")).otherwise("kind"))
    model = gbm.fit(rare, "y", ["kind"], n_trees=3)
    reasons = pl.DataFrame({"kind": ["r", "rare", "new", None]}).select(gbm.reasons(model).list.first().struct[1])
    assert reasons.to_series().to_list() == ["r", "rare", "new (unseen)", None]


def test_long_values_are_truncated_in_errors():
    rows = pl.DataFrame({"x": [1, 2, 3], "y": [letter * 1_000_000 for letter in "abc"]})
    model = gbm.fit(rows, "y", n_trees=1)
    for call, ending in [
        (lambda: model.explain(rows), "option 'label'."),
        (lambda: model.explain(rows, label="d" * 1_000_000), "c...'."),
        (lambda: gbm.fit(rows, "y", labels=["a"]), "labels 'a'."),
        (lambda: gbm.fit(rows, "y", **{"z" * 1_000_000: 1}), "'threads'."),
    ]:
        with pytest.raises(ValueError, match=ending) as caught:
            call()
        assert len(str(caught.value)) < 1500


def test_type_errors_use_polars_names_and_give_advice_for_the_columns_role(table):
    with pytest.raises(ValueError, match=r"feature 'raw' has the type List\(Binary\), .* option 'exclude'"):
        gbm.fit(table.with_columns(raw=pl.concat_list(pl.col("kind").cast(pl.Binary))), "y")
    with pytest.raises(ValueError, match=r"target 'both' has the type Struct\(.*one of its fields"):
        gbm.fit(table.select("a", both=pl.struct("y", "b")), "both")
    with pytest.raises(ValueError, match="its type is String"):
        gbm.fit(table, "y", validation="kind")


def test_monotone_on_an_enum_shows_a_cast_that_works(table):
    sized = table.with_columns(pl.col("kind").cast(pl.Enum(list("pqsr"))))
    with pytest.raises(ValueError, match="no order") as caught:
        gbm.fit(sized, "y", monotone={"kind": 1})
    cast = eval(str(caught.value).rpartition(": ")[2].rstrip("."))
    model = gbm.fit(sized, "y", [cast], monotone={"kind_rank": 1}, n_trees=30)
    assert sized.sort("kind").select(gbm.predict(model, [cast])).to_series().is_sorted()


def test_an_absent_feature_is_not_reported_with_a_partial_list_of_the_columns():
    table = pl.DataFrame({"y": [1.0, 2.0], "fee": [1.0, 2.0], "plan": ["a", "b"]})
    model, renamed = gbm.fit(table, "y", n_trees=1), table.rename({"fee": "fee_usd"})
    with pytest.raises(pl.exceptions.ComputeError, match="needs the feature 'fee', but the frame has no such column"):
        renamed.select(gbm.predict(model))
    with pytest.raises(pl.exceptions.ComputeError, match="not among those given: 'y', 'fee_usd', 'plan'"):
        renamed.select(gbm.predict(model, pl.all()))


@pytest.mark.parametrize(
    ("options", "ours"), [({"valid_sets": [object()]}, "validation"), ({"metric": "binary_logloss"}, "log_loss")]
)
def test_a_lightgbm_name_gets_our_name_whatever_its_value(options, ours):
    with pytest.raises(ValueError, match=f"Here it is called '{ours}'"):
        gbm.fit(pl.DataFrame({"y": [True, False], "x": [1, 2]}), "y", **options)
