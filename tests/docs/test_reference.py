"""Checks the generated files and the reference pages against the core's declaration of its functions and options."""

import re

import pytest

import polars_gbm as gbm
from polars_gbm import _native
from tools.generate_options import GENERATORS, ROOT


@pytest.mark.parametrize("path", GENERATORS)
def test_the_generated_files_are_current(path):
    assert (ROOT / path).read_text() == GENERATORS[path](), "run `make options`"


@pytest.mark.parametrize("function", _native.functions())
def test_the_functions_page_gives_each_signature(function):
    parameters = ", ".join(_native.declaration(function)["parameters"])
    assert f"`{function}({parameters})`" in (ROOT / "docs/reference/functions.md").read_text()


def test_each_foreign_name_on_the_migrating_page_points_to_ours():
    rows = re.findall(
        r"^\| `(\w+)` \|([^|]*\|[^|]*)\|", (ROOT / "docs/guides/from-lightgbm.md").read_text(), re.MULTILINE
    )
    known = _native.declaration("train")["options"]
    pairs = [(ours, name) for ours, cells in rows if ours in known for name in re.findall(r"`(\w+)`", cells)]
    assert len(pairs) > 30
    for ours, theirs in pairs:
        if theirs not in known:
            with pytest.raises(ValueError, match=f"'{ours}'"):
                gbm.train("y", "x", **{theirs: 1})
