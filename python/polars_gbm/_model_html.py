"""The HTML that a notebook shows for a model. Every value passes through `_escaped`, so none is read as markup."""

from __future__ import annotations

import json
from html import escape
from typing import Any

_MAX_LISTED = 10
_LEFT = "text-align:left"
_FACTS = ("rows", "skipped_rows", "train_loss", "validation_loss", "baseline_loss", "holdout")


def html(description: str, summary: dict[str, Any], strengths: dict[str, float], measure: str, lead: str = "") -> str:
    """Return HTML that shows a model's main facts beside its strongest features, under an optional `lead` paragraph.

    `description` is the model's one line: a title, which a sentence on the model's accuracy may follow. `strengths`
    lists the strongest feature first, and `measure` is the heading for its numbers.
    """
    title, _, accuracy = description.partition(". ")
    notes = "".join(f"<li>{_escaped(note)}</li>" for note in summary["notes"])
    options = _table_rows(summary["options"])
    # These classes stop MathJax from typesetting text between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><strong>{_escaped(title)}</strong>'
        + "".join(f"<p>{_escaped(paragraph)}</p>" for paragraph in (accuracy, lead) if paragraph)
        + '<div style="display:flex;flex-wrap:wrap;gap:2em;align-items:flex-start">'
        f"<table>{_strength_rows(strengths, measure)}</table><table>{_fact_rows(summary)}</table></div>"
        f"<ul>{notes}</ul><details><summary>Options</summary><table>{options}</table></details></div>"
    )


def _fact_rows(summary: dict[str, Any]) -> str:
    labels = summary["labels"] or []
    more = f" and {len(labels) - _MAX_LISTED} more" if len(labels) > _MAX_LISTED else ""
    facts = {name.replace("_", " "): summary[name] for name in _FACTS}
    members = [f"{member['name']} ({member['weight']:.0%})" for member in summary["members"]]
    facts["members beside the trees"] = ", ".join(members) or None
    facts["training rows that it holds"] = sum(member["stored_rows"] for member in summary["members"]) or None
    return _table_rows(facts | {"labels": ", ".join(labels[:_MAX_LISTED]) + more or None})


def _table_rows(values: dict[str, Any]) -> str:
    return "".join(
        f'<tr><th style="{_LEFT}">{_escaped(name)}</th><td style="max-width:30em">{_escaped(value)}</td></tr>'
        for name, value in values.items()
        if value is not None
    )


def _strength_rows(strengths: dict[str, float], measure: str) -> str:
    total = sum(strengths.values())
    if not total > 0:
        return ""
    rows = [f'<tr><th style="{_LEFT}">feature</th><th colspan="2" style="{_LEFT}">{_escaped(measure)}</th></tr>']
    for feature, strength in list(strengths.items())[:_MAX_LISTED]:
        fraction = strength / total
        bar = f'<div style="width:{10 * fraction:.2f}em;height:0.8em;background:#4c78a8"></div>'
        rows.append(f'<tr><td style="{_LEFT}">{_escaped(feature)}</td><td>{fraction:.1%}</td><td>{bar}</td></tr>')
    return "".join(rows)


def _escaped(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return escape(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
