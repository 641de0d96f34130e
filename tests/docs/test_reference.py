"""Holds the reference pages to the core's declarations."""

import re

import pytest

import polars_gbm as gbm
from polars_gbm import _native
from tests.docs.options_page import PAGE, render


def test_the_options_page_is_current():
    assert PAGE.read_text() == render(), "run `make options`"


@pytest.mark.parametrize("function", _native.functions())
def test_the_functions_page_gives_each_signature(function):
    parameters = ", ".join(_native.declaration(function)["parameters"])
    assert f"`{function}({parameters})`" in PAGE.with_name("functions.md").read_text()


def test_each_foreign_name_on_the_migrating_page_points_to_ours():
    rows = re.findall(
        r"^\| `(\w+)` \|([^|]*\|[^|]*)\|", (PAGE.parents[1] / "guides/from-lightgbm.md").read_text(), re.MULTILINE
    )
    known = _native.declaration("train")["options"]
    pairs = [(ours, name) for ours, cells in rows if ours in known for name in re.findall(r"`(\w+)`", cells)]
    assert len(pairs) > 30
    for ours, theirs in pairs:
        if theirs not in known:
            with pytest.raises(ValueError, match=f"'{ours}'"):
                gbm.train("y", "x", **{theirs: 1})
