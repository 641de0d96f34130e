"""scikit-learn estimators, for `Pipeline`, `GridSearchCV` and the like. They need the `sklearn` extra.

A DataFrame keeps its column names and types, so text and missing values need no encoding.
The columns of an array are named `x0`, `x1` and so on, and `model_` takes such an array as it is.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, TypeVar

import numpy as np
import polars as pl
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

import polars_gbm as gbm
from polars_gbm import _fork
from polars_gbm._call import plain_errors
from polars_gbm._constants import excluded_names
from polars_gbm._features import holders_of
from polars_gbm._frames import is_pandas, to_eager
from polars_gbm._options import Effort, Link, Objective

__all__ = ["GBMClassifier", "GBMRegressor"]

_Self = TypeVar("_Self", bound="_Booster")


@dataclass(kw_only=True, eq=False, repr=False)
class _Booster(BaseEstimator):  # type: ignore[misc]
    """The options that both estimators take. scikit-learn reads them from the signature; `None` is the default."""

    objective: Objective | None = None
    base_score: float | None = None
    effort: Effort | None = None
    n_trees: int | None = None
    learning_rate: float | None = None
    max_leaves: int | None = None
    max_depth: int | None = None
    max_bins: int | None = None
    min_leaf_rows: int | None = None
    min_leaf_hessian: float | None = None
    min_gain: float | None = None
    l1: float | None = None
    l2: float | None = None
    row_sample: float | None = None
    feature_sample: float | None = None
    seed: int | None = None
    early_stopping: int | None = None
    validation_fraction: float | None = None
    metric: str | None = None
    refit: bool | None = None
    exclude: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    text: Sequence[str] | None = None
    monotone: Mapping[str, int] | None = None
    interactions: Sequence[Sequence[str]] | None = None
    init_model: gbm.Model | None = None
    threads: int | None = None
    # scikit-learn's names for `seed` and `threads`. Its ensembles and searches set them, so they come first.
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None

    def fit(self: _Self, X: Any, y: Any, sample_weight: Any = None) -> _Self:
        """Train, and keep the `polars_gbm.Model` as `model_`."""
        rows = self._rows(X, reset=True)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(rows, y, sample_weight := _weights(sample_weight))
        target, options = self._target(y, sample_weight)
        options = self._options() | options
        self.model_ = gbm.fit(rows, pl.lit(target), progress=False, **options)
        self.n_iter_ = self.model_.summary()["n_trees"]
        return self

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the gain."""
        check_is_fitted(self)
        gains = dict.fromkeys(self._names(), 0.0)
        for feature, gain, *_ in self.model_.importance().iter_rows():
            gains[next(name for name in (feature, *holders_of(feature)) if name in gains)] += gain
        shares: NDArray[np.float64] = np.array(list(gains.values()))
        return shares / (float(shares.sum()) or 1.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = self.get_params()
        if (state := options.pop("random_state")) is not None:
            options["seed"] = state if isinstance(state, Integral) else check_random_state(state).randint(2**31)
        if (jobs := options.pop("n_jobs")) is not None:
            options["threads"] = min(effective_n_jobs(jobs), 1024)
        return options

    def _target(self, y: NDArray[Any], weights: Any) -> tuple[pl.Series, dict[str, Any]]:
        """Give the target column and the options that follow from it."""
        raise NotImplementedError

    def _default_objective(self, objective: Objective) -> dict[str, Any]:
        """The estimator's class settles the kind of model, so the target's values do not."""
        is_open = self.objective is None and self.init_model is None and getattr(self, "loss", None) is None
        return {"objective": objective} if is_open else {}

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)]))

    def _rows(self, X: Any, *, reset: bool) -> Any:
        """Give a frame whose columns have the features' names. It is a Polars frame, except for pandas in training."""
        if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            if reset and is_pandas(X):
                # `gbm.fit` needs to see which columns have the type `category`.
                return X.set_axis(self._names(), axis=1)
            rows = to_eager(X, excluded_names({"exclude": self.exclude}))
        else:
            if np.ma.isMaskedArray(X):
                X = np.ma.filled(X.astype(float), np.nan)
            array = validate_data(self, X, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite=False)
            _fork.check()
            rows = pl.DataFrame(array, orient="row")
        return rows.rename(dict(zip(rows.columns, self._names(), strict=True)))

    @plain_errors()
    def _score(self, X: Any, function: Any, **options: Any) -> pl.Series:
        check_is_fitted(self)
        rows: pl.DataFrame = self._rows(X, reset=False)
        return rows.select(function(self.model_, pl.all(), **options)).to_series()


@dataclass(kw_only=True, eq=False, repr=False)
class GBMRegressor(RegressorMixin, _Booster):  # type: ignore[misc]
    """Gradient boosting for a numeric target. The parameters are the options of `polars_gbm.train`.

    `exposure` names a column of `X`, which is then no feature, and which `predict` reads too.
    """

    loss: str | None = None
    link: Link | None = None
    exposure: str | None = None
    quantile: float | None = None
    huber_delta: float | None = None
    tweedie_power: float | None = None

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict each row's value."""
        return self._score(X, gbm.predict, exposure=self.exposure).to_numpy(writable=True)

    def _target(self, y: NDArray[Any], weights: Any) -> tuple[pl.Series, dict[str, Any]]:
        return pl.Series("y", y.astype(np.float64)), {"weight": weights} | self._default_objective("squared_error")


@dataclass(kw_only=True, eq=False, repr=False)
class GBMClassifier(ClassifierMixin, _Booster):  # type: ignore[misc]
    """Gradient boosting for two or more classes. The parameters are the options of `polars_gbm.train`."""

    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's likeliest class."""
        labels = self._score(X, gbm.classify)
        return np.take(self.classes_, labels.cast(pl.Enum(self._labels())).to_physical().to_numpy())

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Give the raw score of each of `classes_`, or of the second alone where there are two."""
        check_is_fitted(self)
        if len(labels := self._labels()) == 2:
            return self._score(X, gbm.predict, label=labels[1], raw=True).to_numpy(writable=True)
        return np.column_stack([self._score(X, gbm.predict, label=label, raw=True) for label in labels])

    @available_if(lambda self: self.objective != "hinge")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Predict the probability of each of `classes_`."""
        lists = self._score(X, gbm.predict_proba).list.eval(pl.element().struct.field("probability"))
        stored = self.model_.summary()["labels"]
        return lists.list.to_array(len(stored)).to_numpy()[:, [stored.index(label) for label in self._labels()]]

    def _labels(self) -> list[str]:
        return [_label_text(label) for label in self.classes_.tolist()]

    def _target(self, y: NDArray[Any], weights: Any) -> tuple[pl.Series, dict[str, Any]]:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        options: dict[str, Any] = {"labels": self._labels(), "weight": weights} | self._default_objective("log_loss")
        if isinstance(self.class_weight, Mapping):
            factors = self._class_factors(self.class_weight)
            options["class_weight"] = {label: factor for label, factor in factors.items() if factor != 0}
            if 0 in factors.values():
                counts = np.array([factors.get(label) != 0 for label in self._labels()], dtype=np.float64)[codes]
                options["weight"] = counts if weights is None else counts * weights
        # `model_.classify` gives labels of the target's type. Numbers too long for a Float64 must go as text.
        classes = self.classes_.tolist()
        is_exact = all(isinstance(label, int | float) and abs(label) < 2**53 for label in classes)
        return pl.Series("y", classes if is_exact else self._labels(), strict=False).gather(codes), options

    def _class_factors(self, given: Mapping[Any, float]) -> dict[str, float]:
        """Key the weights by label. A key equals its class, as 1 does True, or is spelt as its label."""
        labels = {label: label for label in self._labels()} | dict(
            zip(self.classes_.tolist(), self._labels(), strict=True)
        )
        keys = {key: labels.get(key, labels.get(_label_text(key))) for key in given}
        factors = {label: given[key] for key, label in keys.items() if label is not None}
        # As in scikit-learn, a class that a fold lacks is passed over, unless it may be a slip for one with no weight.
        if len(factors) < min(len(given), len(self.classes_)):
            unknown = [key for key, label in keys.items() if label is None]
            raise ValueError(f"class_weight names {unknown}, but the classes are {self.classes_.tolist()}")
        return factors


def _label_text(label: object) -> str:
    """Spell a class as the core does, so that `model_` serves in Polars and SQL as well."""
    if isinstance(label, bool):
        return str(label).lower()
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _weights(sample_weight: Any) -> Any:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    return column_or_1d(weights)
