"""scikit-learn estimators, for `Pipeline`, `GridSearchCV` and the like. They need the `sklearn` extra.

A DataFrame keeps its column names and types, so text and missing values need no encoding.
The columns of an array are named `x0`, `x1` and so on, and `model_` scores such an array without needing names. A
sparse matrix is never made dense, unless it is small or mostly full.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Integral
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
import polars as pl
from joblib import effective_n_jobs
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

import polars_gbm as gbm
from polars_gbm import _fork, _pandas_categories, _sparse
from polars_gbm._call import unwrap_plugin_errors
from polars_gbm._constant_options import listed_names
from polars_gbm._descriptions import probability_table
from polars_gbm._docstrings import document_parameters
from polars_gbm._estimator_parameters import ClassifierParameters, RegressorParameters, SharedParameters
from polars_gbm._features import parent_columns
from polars_gbm._frames import is_pandas, to_eager

__all__ = ["GBMClassifier", "GBMRegressor"]

# The largest value that the option `threads` accepts.
_MAX_THREADS = 1024
_MAX_LABELS_SHOWN = 10

_Self = TypeVar("_Self", bound="_Booster")


class _Booster(SharedParameters, BaseEstimator):  # type: ignore[misc]
    """The training and scoring that both estimators share."""

    #: The columns of the frame that the model was trained on.
    _schema: Mapping[str, pl.DataType] = MappingProxyType({})

    def fit(self: _Self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, eval_set: Any = None) -> _Self:
        """Train on the features `X` and the target `y`, store the model as `model_`, and return the estimator.

        Parameters
        ----------
        sample_weight
            The weight of each row of `X`.
        groups
            The group of each row of `X`, such as a customer's id. The rows of one group stay on the same side of the
            validation split. If the ids are a column of `X`, name it in the parameter `group` instead.
        eval_set
            The validation set, as `[(X_valid, y_valid)]` or `(X_valid, y_valid)`. Its rows have a weight of 1. They
            stop training early, and are not trained on unless `refit` is true. With `n_trees`, also give
            `early_stopping`. As in LightGBM, a pair in the list that holds `X` itself is skipped. At most one other
            pair is allowed.
        """
        rows = self._to_frame(X, reset=True)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        target_name = _target_name(y, rows.columns)
        y, weights, groups = _check_target(y), _check_weights(sample_weight), _check_groups(groups)
        check_consistent_length(rows, y, weights, groups)
        eval_pair = _eval_pair(eval_set, X)
        self._check_conflicts(has_groups=groups is not None, has_eval_set=eval_pair is not None)
        options = self._training_options()
        options |= _pandas_categories.feature_options(self._category_features(X), options)

        if eval_pair is not None:
            eval_rows, eval_y = self._check_eval_pair(*eval_pair)
            options["validation"] = np.repeat([False, True], [len(y), len(eval_y)])
            rows, y = _stack_rows(rows, eval_rows), self._stack_targets(y, eval_y)
            weights = None if weights is None else np.concatenate([weights, np.ones(len(eval_y))])
            groups = None if groups is None else groups.extend_constant(None, len(eval_y))
        if groups is not None:
            # A bare Series would keep the column of the same name out of the features.
            options["group"] = pl.lit(groups)
        target, target_options = self._prepare_target(y, weights)
        rows = rows.with_columns(target.alias(target_name))
        self.model_ = gbm.fit(rows, target_name, progress=False, **(options | target_options))
        self.n_iter_ = self.model_.summary()["n_trees"]
        return self

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's fraction of the total gain, in the order of the columns of `X`."""
        check_is_fitted(self)
        gains = dict.fromkeys(self._column_names(), 0.0)
        for feature, gain, *_ in self.model_.importance().iter_rows():
            # A struct's fields and a map's keys count towards the column that holds them.
            candidates = (feature, _sparse.column_of_key(feature), *parent_columns(feature), feature.partition("[")[0])
            if gain > 0:
                gains[next(name for name in candidates if name in gains)] += gain
        importances: NDArray[np.float64] = np.array(list(gains.values()))
        return importances / (float(importances.sum()) or 1.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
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

    def _check_conflicts(self, *, has_groups: bool, has_eval_set: bool) -> None:
        if has_groups and self.group is not None:
            raise ValueError(f"fit got groups, but the parameter group is already {self.group!r}. Give one of them.")
        if not has_eval_set:
            return
        for name in ("gap", "validation_fraction"):
            if getattr(self, name) is not None:
                raise ValueError(f"eval_set is the validation set, so {name} cannot apply. Give one of them.")
        if has_groups and self.objective == "lambdarank":
            raise ValueError(
                "lambdarank needs the groups of eval_set too, but groups covers only X. "
                "Put the groups in a column of both tables, and name it in the parameter group."
            )

    def _check_eval_pair(self, X: Any, y: Any) -> tuple[pl.DataFrame, NDArray[Any]]:
        """Validate the features and the target of `eval_set`. An error says that it is about `eval_set`."""
        try:
            rows, y = self._to_frame(X, reset=False), _check_target(y)
            check_consistent_length(rows, y)
        except ValueError as error:
            raise ValueError(f"in eval_set: {error}") from error
        return rows, y

    def _category_features(self, X: Any) -> set[str]:
        """Return the features that only pandas' type `category` marks as categorical. Polars loses that mark."""
        if not is_pandas(X):
            return set()
        not_features = [getattr(self, name, None) for name in ("time", "group", "exposure")]
        categories = _pandas_categories.category_columns(X.set_axis(self._column_names(), axis=1))
        return categories - {name for name in not_features if isinstance(name, str)}

    def _stack_targets(self, y: NDArray[Any], eval_y: NDArray[Any]) -> NDArray[Any]:
        """Return the training targets followed by those of `eval_set`."""
        return np.concatenate([y, eval_y])

    def _prepare_target(self, y: NDArray[Any], weights: Any) -> tuple[pl.Series, dict[str, Any]]:
        """Return the target column, and the options that depend on the target and the weights."""
        raise NotImplementedError

    def _default_objective(self, objective: str) -> dict[str, Any]:
        """Return `objective` as an option unless the user chose a loss, so that it is not inferred from the target."""
        is_objective_unset = self.objective is None and self.init_model is None and getattr(self, "loss", None) is None
        return {"objective": objective} if is_objective_unset else {}

    def _column_names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)]))

    def _to_frame(self, X: Any, *, reset: bool) -> pl.DataFrame:
        """Validate `X`, and return it as a Polars frame with the features' names."""
        rows = pl.concat(self._to_blocks(X, reset=reset))
        if reset:
            self._schema = rows.schema
        return rows

    def _to_blocks(self, X: Any, *, reset: bool) -> Iterable[pl.DataFrame]:
        """Return the rows of `_to_frame` in blocks. Only a sparse matrix has more than one."""
        has_names = not reset and hasattr(self, "feature_names_in_")
        if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            named = X.set_axis(self._column_names(), axis=1) if is_pandas(X) else X
            rows = to_eager(named, [*listed_names(self.exclude), *listed_names(self.group)])
            return [rows.rename(dict(zip(rows.columns, self._column_names(), strict=True)))]
        _fork.check()
        # `permutation_importance` turns a Polars frame into an array.
        if has_names and isinstance(X, np.ndarray) and any(_kind(dtype) != "number" for dtype in self._schema.values()):
            validate_data(self, X, reset=False, dtype=None, ensure_all_finite=False)
            return [_array_to_frame(X, self._schema)]
        if np.ma.isMaskedArray(X):
            X = np.ma.filled(X.astype(float), np.nan)
        floats = [np.float64, np.float32]
        matrix = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=floats, ensure_all_finite=False)
        if reset and issparse(matrix):
            return [_sparse.training_features(matrix, self._names_in_options())]
        if not reset and not has_names and (issparse(matrix) or _sparse.MAP_FEATURE in self._schema):
            return _sparse.model_features(csr_array(matrix), self._schema or self._column_names())
        return [pl.DataFrame(matrix.toarray() if issparse(matrix) else matrix, self._column_names(), orient="row")]

    def _names_in_options(self) -> set[str]:
        """Return every text among the parameters, at any depth. Any of them may name a column."""
        names, values = set(), list(self.get_params().values())
        while values:
            if isinstance(value := values.pop(), str):
                names.add(value)
            elif isinstance(value, Mapping | list | tuple | set):
                values.extend(value)
        return names

    @unwrap_plugin_errors()
    def _score(self, X: Any, function: Any, **options: Any) -> pl.Series:
        check_is_fitted(self)
        call = function(self.model_, pl.all(), **options)
        return pl.concat(rows.select(call).to_series() for rows in self._to_blocks(X, reset=False))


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
        lists = self._score(X, gbm.predict_proba)
        table = probability_table(lists, self.model_.summary()["labels"])
        return np.column_stack([table.get_column(label) for label in self._labels()])

    def _labels(self) -> list[str]:
        return [_label_text(label) for label in self.classes_.tolist()]

    def _stack_targets(self, y: NDArray[Any], eval_y: NDArray[Any]) -> NDArray[Any]:
        check_classification_targets(y)
        classes = np.unique(y).tolist()
        if unknown := sorted(set(eval_y.tolist()) - set(classes), key=str):
            raise ValueError(
                f"eval_set has the labels {unknown[:_MAX_LABELS_SHOWN]}, which y lacks. The model cannot learn a label "
                "without training rows. Remove those rows from eval_set, or stratify the split by label."
            )
        # The cast keeps the type of `classes_`, if one target has 1 where the other has 1.0 or True.
        return np.concatenate([y, eval_y.astype(y.dtype)])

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


def _eval_pair(eval_set: Any, X: Any) -> Any:
    """Return the one `(X, y)` pair in `eval_set` that is not the training data, or None if there is none."""
    if eval_set is None:
        return None
    pairs = [eval_set] if _is_pair(eval_set) and not all(map(_is_pair, eval_set)) else eval_set
    if not isinstance(pairs, list | tuple) or not all(map(_is_pair, pairs)):
        raise TypeError("eval_set must be a pair (X, y), or a list that holds such a pair.")
    held_out = [pair for pair in pairs if pair[0] is not X]
    if len(held_out) > 1:
        raise ValueError(
            f"eval_set has {len(held_out)} pairs, but training uses one validation set. "
            "Pass only the pair that should stop training, and score the others afterwards."
        )
    return held_out[0] if held_out else None


def _is_pair(value: object) -> bool:
    """Return whether the value is two collections, as `(X, y)` is. A list of two labels is not."""
    return isinstance(value, list | tuple) and len(value) == 2 and not any(map(np.isscalar, value))


def _stack_rows(rows: pl.DataFrame, eval_rows: pl.DataFrame) -> pl.DataFrame:
    """Return the training rows followed by those of `eval_set`. Each column keeps the kind of values that it has."""
    for name, dtype in rows.schema.items():
        eval_column = eval_rows[name]
        if eval_column.dtype == dtype:
            continue
        if eval_column.null_count() == len(eval_column):
            eval_rows = eval_rows.with_columns(pl.lit(None, dtype).alias(name))
        elif _kind(dtype) != _kind(eval_column.dtype):
            raise ValueError(
                f"the column '{name}' has the type {dtype} in X, but {eval_column.dtype} in eval_set. Cast one of them."
            )
        elif _kind(dtype) == "text":
            # Two Enums with different categories have no common type but text.
            rows, eval_rows = rows.cast({name: pl.String}), eval_rows.cast({name: pl.String})
    return pl.concat([rows, eval_rows], how="vertical_relaxed")


def _kind(dtype: pl.DataType) -> str:
    """Return a name that is the same for types whose values can share a column."""
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "number"
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return "text"
    return "time" if isinstance(dtype, pl.Date | pl.Datetime) else str(dtype.base_type())


def _array_to_frame(array: NDArray[Any], names: Iterable[str]) -> pl.DataFrame:
    """Undo `DataFrame.to_numpy`, which gives objects if there is text, and NaN for a missing number."""
    columns = ([None if isinstance(cell, float) and np.isnan(cell) else cell for cell in column] for column in array.T)
    return pl.DataFrame([pl.Series(name, cells, strict=False) for name, cells in zip(names, columns, strict=True)])


def _target_name(y: Any, columns: list[str]) -> str:
    """Return the name that the model records for its target: that of the Series, or `y`. No column has that name."""
    name = getattr(y, "name", None)
    # Polars would read `*` and `^...$` as selections of several columns.
    target_name = name if isinstance(name, str) and name and not name.startswith(("*", "^")) else "y"
    while target_name in columns:
        target_name += "_"
    return target_name


def _check_target(y: Any) -> Any:
    return column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)


def _check_groups(groups: Any) -> pl.Series | None:
    if groups is None or isinstance(groups, pl.Series):
        return groups
    if hasattr(groups, "to_frame"):
        return to_eager(groups.to_frame(name="groups"), ["groups"]).to_series()
    values = column_or_1d(groups, input_name="groups")
    return pl.Series("groups", values.tolist() if values.dtype == object else values, strict=False)


def _check_weights(sample_weight: Any) -> Any:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    return column_or_1d(weights)
