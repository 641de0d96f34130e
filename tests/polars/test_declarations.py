"""Checks the hand-written Python functions against the core's declaration of its functions."""

import inspect

import pytest

import polars_gbm as gbm
from polars_gbm import _native
from polars_gbm.sklearn import GBMClassifier, GBMRegressor
from tools.generate_options import options_class_name


def test_the_package_offers_every_function_and_little_else():
    plots = ["plot_anomalies", "plot_backtest", "plot_forecast"]
    assert sorted(gbm.__all__) == sorted([*_native.functions(), "Model", "ModelWarning", "fit", *plots])
    assert {name for name in dir(gbm) if not name.startswith("_")} <= {*gbm.__all__, "sklearn"}


@pytest.mark.parametrize("name", _native.functions())
def test_each_function_has_the_declared_parameters_and_options(name):
    declared, function = _native.declaration(name), getattr(gbm, name)
    parameters = dict(inspect.signature(function).parameters)
    if declared["options"]:
        assert parameters.pop("options").annotation == f"Unpack[{options_class_name(name)}]"
    assert list(parameters) == declared["parameters"]
    assert all(spec["description"] in function.__doc__ for spec in declared["options"].values())


@pytest.mark.parametrize("estimator", [GBMRegressor, GBMClassifier])
def test_help_describes_every_parameter_of_an_estimator(estimator):
    for name in estimator().get_params():
        assert f"\n{name} : " in inspect.getdoc(estimator)
