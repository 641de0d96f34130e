"""The sentences that open a report: what the model predicts, what it relies on, and how well it does."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl

from polars_gbm import _descriptions, _plot_data
from polars_gbm._call import make_expression

_MAX_FEATURES_NAMED = 3


def describe(
    model: bytes,
    rows: pl.DataFrame,
    target: str | pl.Expr | None,
    effects: Mapping[str, float],
    options: Mapping[str, object],
) -> str:
    """Return the opening sentences. `effects` maps each feature to its mean absolute SHAP value, largest first."""
    name = target.meta.output_name(raise_if_undetermined=False) if isinstance(target, pl.Expr) else target
    if isinstance(target, pl.Expr) and not target.meta.is_column() and target.meta.undo_aliases().meta.eq(target):
        name = f"a target computed from {name}" if name else None
    subject = f"The model predicts {name}. Its predictions" if name else "The model's predictions"
    strongest = [feature for feature, effect in effects.items() if effect > 0][:_MAX_FEATURES_NAMED]
    if strongest:
        named = " and ".join(filter(None, [", ".join(strongest[:-1]), strongest[-1]]))
        fraction = sum(effects[feature] for feature in strongest) / sum(effects.values())
        reliance = f"{subject} depend most on {named}, with {fraction:.0%} of the features' total effect."
    else:
        reliance = f"{subject} depend on no feature."
    return reliance if target is None else f"{reliance} {_quality(model, rows, target, options)}".rstrip()


def _quality(model: bytes, rows: pl.DataFrame, target: str | pl.Expr, options: Mapping[str, object]) -> str:
    """Return a sentence on the model's accuracy, or "" if it predicts neither labels nor the target's value."""
    summary = _descriptions.summary(model)
    if summary["objective"] in ("cox", "lambdarank", "quantile"):
        return ""
    evaluated = make_expression("evaluate", options, model=model, target=target, features=None)
    metrics = dict(_plot_data.collect_table(rows.lazy(), evaluated).rows())
    if "accuracy" in metrics:
        auc = "" if metrics.get("auc") is None else f" Its AUC is {metrics['auc']:.3f}, where guessing gives 0.5."
        return f"On these {len(rows):,} rows it gives the right label {metrics['accuracy']:.1%} of the time.{auc}"
    explained = "" if metrics["r2"] is None else f", and explains {max(metrics['r2'], 0):.0%} of the variance"
    return f"On these {len(rows):,} rows it is off by {metrics['mae']:,.4g} on average{explained}."
