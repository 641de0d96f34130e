"""Appends the options' descriptions to docstrings, so that `help` shows them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TypeVar

from polars_gbm._call import declaration

_Documented = TypeVar("_Documented", bound=Callable[..., object])


def with_default(description: str, default: str) -> str:
    """Return an option's description, followed by a sentence that gives its default."""
    return f"{description} Required." if default == "required" else f"{description} Default: {default}."


def document_options(function: str) -> Callable[[_Documented], _Documented]:
    """Return a decorator that appends the options of the core's `function` to a docstring."""
    entries = [
        f"{name} : {spec['kind']}\n    {with_default(spec['description'], spec['default'])}"
        for name, spec in declaration(function)["options"].items()
    ]
    return _append_to_docstring("\n".join(["Other Parameters", "----------------", *entries]))


def document_parameters(parameters: type) -> Callable[[_Documented], _Documented]:
    """Return a decorator that appends the docstring of a generated class of parameters to an estimator's."""
    return _append_to_docstring(inspect.cleandoc(parameters.__doc__ or ""))


def _append_to_docstring(text: str) -> Callable[[_Documented], _Documented]:
    def append(documented: _Documented) -> _Documented:
        # `python -OO` drops docstrings.
        if documented.__doc__:
            documented.__doc__ = f"{inspect.cleandoc(documented.__doc__)}\n\n{text}"
        return documented

    return append
