"""The report that a notebook shows for a model. Every value passes through `_text`, so none is read as markup."""

from __future__ import annotations

import json
from html import escape
from typing import Any

_SHOWN = 10
_LEFT = "text-align:left"


def html(title: str, summary: dict[str, Any], strengths: dict[str, float], measure: str, lead: str = "") -> str:
    """Lay out a model's main facts beside its strongest features, under a `lead` paragraph if there is one.

    `strengths` has the strongest feature first, and `measure` says what its numbers are.
    """
    notes = "".join(f"<li>{_text(note)}</li>" for note in summary["notes"])
    options = _rows(json.loads(summary["options"]))
    # The classes keep MathJax from typesetting what stands between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><strong>{_text(title)}</strong>'
        + (f"<p>{_text(lead)}</p>" if lead else "")
        + '<div style="display:flex;flex-wrap:wrap;gap:2em;align-items:flex-start">'
        f"<table>{_shares(strengths, measure)}</table><table>{_facts(summary)}</table></div>"
        f"<ul>{notes}</ul><details><summary>Options</summary><table>{options}</table></details></div>"
    )


def _facts(summary: dict[str, Any]) -> str:
    labels = summary["labels"] or []
    more = f" and {len(labels) - _SHOWN} more" if len(labels) > _SHOWN else ""
    facts = {
        name.replace("_", " "): summary[name] for name in ("rows", "skipped_rows", "train_loss", "validation_loss")
    }
    return _rows(facts | {"labels": ", ".join(labels[:_SHOWN]) + more or None})


def _rows(values: dict[str, Any]) -> str:
    return "".join(
        f'<tr><th style="{_LEFT}">{_text(name)}</th><td>{_text(value)}</td></tr>'
        for name, value in values.items()
        if value is not None
    )


def _shares(strengths: dict[str, float], measure: str) -> str:
    total = sum(strengths.values())
    if not total > 0:
        return ""
    rows = [f'<tr><th style="{_LEFT}">feature</th><th colspan="2" style="{_LEFT}">{_text(measure)}</th></tr>']
    for feature, strength in list(strengths.items())[:_SHOWN]:
        share = strength / total
        bar = f'<div style="width:{10 * share:.2f}em;height:0.8em;background:#4c78a8"></div>'
        rows.append(f'<tr><td style="{_LEFT}">{_text(feature)}</td><td>{share:.1%}</td><td>{bar}</td></tr>')
    return "".join(rows)


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return escape(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
