"""scikit-learn estimators, for `Pipeline`, `GridSearchCV` and the like. They need the `sklearn` extra.

A DataFrame keeps its column names and types, so text and missing values need no encoding.
The columns of an array are named `x0`, `x1` and so on, and `model_` scores such an array without needing names.
"""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeVar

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
from polars_gbm._call import unwrap_plugin_errors
from polars_gbm._constant_options import excluded_names
from polars_gbm._docstrings import document_parameters
from polars_gbm._estimator_parameters import ClassifierParameters, RegressorParameters, SharedParameters
from polars_gbm._features import parent_columns
from polars_gbm._frames import is_pandas, to_eager

__all__ = ["GBMClassifier", "GBMRegressor"]

# The largest value that the option `threads` accepts.
_MAX_THREADS = 1024

_Self = TypeVar("_Self", bound="_Booster")


class _Booster(SharedParameters, BaseEstimator):  # type: ignore[misc]
    """The training and scoring that both estimators share."""

    def fit(self: _Self, X: Any, y: Any, sample_weight: Any = None) -> _Self:
        """Train on the features `X` and the target `y`, store the model as `model_`, and return the estimator."""
        rows = self._to_frame(X, reset=True)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(rows, y, sample_weight := _check_weights(sample_weight))
        target, options = self._prepare_target(y, sample_weight)
        options = self._training_options() | options
        self.model_ = gbm.fit(rows, pl.lit(target), progress=False, **options)
        self.n_iter_ = self.model_.summary()["n_trees"]
        return self

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's fraction of the total gain, in the order of the columns of `X`."""
        check_is_fitted(self)
        gains = dict.fromkeys(self._column_names(), 0.0)
        for feature, gain, *_ in self.model_.importance().iter_rows():
            # A struct's fields and an embedding's positions count towards the column that holds them.
            column = next(name for name in (feature, *parent_columns(feature)) if name in gains)
            gains[column] += gain
        importances: NDArray[np.float64] = np.array(list(gains.values()))
        return importances / (float(importances.sum()) or 1.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _training_options(self) -> dict[str, Any]:
        options: dict[str, Any] = self.get_params()
        if (state := options.pop("random_state")) is not None:
            options["seed"] = state if isinstance(state, Integral) else check_random_state(state).randint(2**31)
        if (jobs := options.pop("n_jobs")) is not None:
            options["threads"] = min(effective_n_jobs(jobs), _MAX_THREADS)
        return options

    def _prepare_target(self, y: NDArray[Any], weights: Any) -> tuple[pl.Series, dict[str, Any]]:
        """Return the target column, and the options that depend on the target and the weights."""
        raise NotImplementedError

    def _default_objective(self, objective: str) -> dict[str, Any]:
        """Return `objective` as an option unless the user chose a loss, so that it is not inferred from the target."""
        is_objective_unset = self.objective is None and self.init_model is None and getattr(self, "loss", None) is None
        return {"objective": objective} if is_objective_unset else {}

    def _column_names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)]))

    def _to_frame(self, X: Any, *, reset: bool) -> Any:
        """Validate `X`, and return it as a Polars frame with the features' names. In training, pandas stays pandas."""
        if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            if reset and is_pandas(X):
                # `gbm.fit` needs to see which columns have the type `category`.
                return X.set_axis(self._column_names(), axis=1)
            rows = to_eager(X, excluded_names({"exclude": self.exclude}))
        else:
            if np.ma.isMaskedArray(X):
                X = np.ma.filled(X.astype(float), np.nan)
            array = validate_data(self, X, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite=False)
            _fork.check()
            rows = pl.DataFrame(array, orient="row")
        return rows.rename(dict(zip(rows.columns, self._column_names(), strict=True)))

    @unwrap_plugin_errors()
    def _score(self, X: Any, function: Any, **options: Any) -> pl.Series:
        check_is_fitted(self)
        rows: pl.DataFrame = self._to_frame(X, reset=False)
        return rows.select(function(self.model_, pl.all(), **options)).to_series()


@document_parameters(RegressorParameters)
class GBMRegressor(RegressorMixin, RegressorParameters, _Booster):  # type: ignore[misc]
    """Gradient boosting for a numeric target. After `fit`, `model_` holds the trained `polars_gbm.Model`."""

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return each row's predicted value."""
        return self._score(X, gbm.predict, exposure=self.exposure).to_numpy(writable=True)

    def _prepare_target(self, y: NDArray[Any], weights: Any) -> tuple[pl.Series, dict[str, Any]]:
        return pl.Series("y", y.astype(np.float64)), {"weight": weights} | self._default_objective("squared_error")


@document_parameters(ClassifierParameters)
class GBMClassifier(ClassifierMixin, ClassifierParameters, _Booster):  # type: ignore[misc]
    """Gradient boosting for two or more classes. After `fit`, `model_` holds the trained `polars_gbm.Model`."""

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's most likely class."""
        labels = self._score(X, gbm.classify)
        return np.take(self.classes_, labels.cast(pl.Enum(self._labels())).to_physical().to_numpy())

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return the raw scores, with a column for each of `classes_`. With two classes, return only the second's."""
        check_is_fitted(self)
        if len(labels := self._labels()) == 2:
            return self._score(X, gbm.predict, label=labels[1], raw=True).to_numpy(writable=True)
        return np.column_stack([self._score(X, gbm.predict, label=label, raw=True) for label in labels])

    @available_if(lambda self: self.objective != "hinge")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the probabilities, with a column for each of `classes_`."""
        lists = self._score(X, gbm.predict_proba).list.eval(pl.element().struct.field("probability"))
        model_labels = self.model_.summary()["labels"]
        class_order = [model_labels.index(label) for label in self._labels()]
        return lists.list.to_array(len(model_labels)).to_numpy()[:, class_order]

    def _labels(self) -> list[str]:
        return [_label_text(label) for label in self.classes_.tolist()]

    def _prepare_target(self, y: NDArray[Any], weights: Any) -> tuple[pl.Series, dict[str, Any]]:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        options: dict[str, Any] = {"labels": self._labels(), "weight": weights} | self._default_objective("log_loss")
        if isinstance(self.class_weight, Mapping):
            factors = self._class_factors(self.class_weight)
            options["class_weight"] = {label: factor for label, factor in factors.items() if factor != 0}
            # The core needs positive class weights, so a weight of 0 is applied to the class's rows instead.
            if 0 in factors.values():
                is_weighted = np.array([factors.get(label) != 0 for label in self._labels()], dtype=np.float64)[codes]
                options["weight"] = is_weighted if weights is None else is_weighted * weights
        # `model_.classify` returns labels in the target's type, so keep numbers unless Float64 would round them.
        classes = self.classes_.tolist()
        is_exact = all(isinstance(label, int | float) and abs(label) < 2**53 for label in classes)
        return pl.Series("y", classes if is_exact else self._labels(), strict=False).gather(codes), options

    def _class_factors(self, class_weight: Mapping[Any, float]) -> dict[str, float]:
        """Return the class weights keyed by label text. A key may equal a class, as 1 equals True, or be its text."""
        labels = {label: label for label in self._labels()} | dict(
            zip(self.classes_.tolist(), self._labels(), strict=True)
        )
        keys = {key: labels.get(key, labels.get(_label_text(key))) for key in class_weight}
        factors = {label: class_weight[key] for key, label in keys.items() if label is not None}
        # As in scikit-learn, a key for a class that this fold lacks is ignored. But if some class also has no weight,
        # the key may be a typo for that class.
        if len(factors) < min(len(class_weight), len(self.classes_)):
            unknown = [key for key, label in keys.items() if label is None]
            raise ValueError(f"class_weight names {unknown}, but the classes are {self.classes_.tolist()}")
        return factors


def _label_text(label: object) -> str:
    """Return a class as the core spells it, so that `model_` also works in Polars and SQL."""
    if isinstance(label, bool):
        return str(label).lower()
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _check_weights(sample_weight: Any) -> Any:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    return column_or_1d(weights)
