"""Models stored by earlier releases must load, and give the results that were recorded with them."""

import json
from pathlib import Path

import polars as pl
import pytest

import polars_gbm as gbm
from tests.models.make import results

STORED = sorted(Path(__file__).parent.glob("v*/*.json"))


def by_column(importance):
    """Adds up the positions of the embedding, which some results were recorded with."""
    totals = pl.DataFrame(importance).group_by(pl.col("feature").str.replace(r"^pair\[\d\]$", "pair")).sum()
    return {(feature, name): value for feature, name, value in totals.unpivot(index="feature").rows()}


def test_there_are_stored_models():
    assert len(STORED) >= 30


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_gives_its_stored_results(path):
    model = gbm.Model.load(path.with_suffix(".parquet"))
    found, stored = (
        results(path.stem, model, pl.read_parquet(path.with_name("rows.parquet"))),
        json.loads(path.read_text()),
    )
    # A later release may add fields to the summary.
    found["summary"] = {name: found["summary"][name] for name in stored["summary"]}
    if isinstance(options := stored["summary"]["options"], str):
        stored["summary"]["options"] = json.loads(options)
    assert by_column(found.pop("importance")) == pytest.approx(by_column(stored.pop("importance")), rel=1e-12)
    assert found == stored
