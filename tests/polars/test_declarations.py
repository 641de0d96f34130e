"""Fails when the Python signatures drift from the core's declaration of its functions and options."""

import inspect
import re
import typing
from collections.abc import Mapping, Sequence

import polars as pl
import pytest

import polars_gbm as gbm
from polars_gbm import _native, _options
from polars_gbm.sklearn import GBMClassifier, GBMRegressor

# How the core's description of a value starts, and a type that the annotation must then admit.
TYPES = {
    "an integer": int,
    "a number between 0 and 1, or a list": Sequence[float],
    "a number": float,
    "true or false": bool,
    "text": str,
    "a label": str,
    "a list of distinct labels": Sequence[_options.Label],
    "a list of feature names": Sequence[str],
    "a list of lists": Sequence[Sequence[str]],
    "'balanced', or a map": Mapping[typing.Any, float],
    "a map from feature name to 1": Mapping[str, int],
    "a model": bytes,
    "a duration": str,
    "a column": str,
}


def typed_options(function):
    parameter = inspect.signature(function).parameters.get("options")
    name = parameter and re.fullmatch(r"Unpack\[(\w+)\]", parameter.annotation)[1]
    return typing.get_type_hints(getattr(_options, name)) if name else {}


def test_the_package_offers_every_function_and_little_else():
    assert sorted(gbm.__all__) == sorted([*_native.functions(), "Model", "ModelWarning", "fit", "plot_forecast"])
    assert {name for name in dir(gbm) if not name.startswith("_")} <= {*gbm.__all__, "sklearn"}


@pytest.mark.parametrize("name", _native.functions())
def test_parameters_and_options_follow_the_core(name):
    declared, function = _native.declaration(name), getattr(gbm, name)
    assert [p for p in inspect.signature(function).parameters if p != "options"] == declared["parameters"]
    hints = typed_options(function)
    assert hints.keys() == declared["options"].keys()
    for option, spec in declared["options"].items():
        if spec["kind"].startswith("one of"):
            expected = typing.Literal[tuple(re.findall(r"'(\w+)'", spec["kind"]))]
        else:
            expected = next(wanted for words, wanted in TYPES.items() if spec["kind"].startswith(words))
        assert {expected, pl.Expr, type(None)} <= set(typing.get_args(hints[option])), option
        assert spec["description"] in function.__doc__


def test_fit_takes_the_options_of_train():
    assert typed_options(gbm.fit) == typed_options(gbm.train)


def test_the_estimators_take_every_option_that_is_not_per_row():
    constants = {name for name, spec in _native.declaration("train")["options"].items() if not spec["per_row"]}
    # A classifier's labels are its `classes_`. The exposure is a column of X, so that it follows the rows in a search.
    parameters = GBMRegressor().get_params().keys() | GBMClassifier().get_params().keys()
    assert parameters == constants - {"labels"} | {"exposure", "random_state", "n_jobs"}
