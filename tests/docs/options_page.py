"""Writes docs/reference/options.md from the core's declaration of the options. `make options` runs it."""

from collections import defaultdict
from pathlib import Path

from polars_gbm import _native

PAGE = Path(__file__).parents[2] / "docs/reference/options.md"

INTRODUCTION = """\
# Options

Options have the same names and values in Polars, where they are keyword arguments, and in SQL, where they are a struct
after the features:

```text
gbm.train("price", features, n_trees=200, monotone={"carat": 1}, weight="stock")
gbm_train(price, carat, cut, {n_trees: 200, monotone: {carat: 1}, weight: stock})
```

- A null option means its default. The `options` field of `summary` shows what training chose.
- An unknown name is an error that gives the nearest right one. So is an option that cannot apply, such as
  `huber_delta` with another objective.
- An option that takes a column has a value on each row; a number stands for that value on every row. In Polars a
  string names the column.
- Any other option may be an expression too. It must be constant within a group of an aggregate, and may differ between
  groups. In Polars write `pl.col("leaves")`: a string is the value itself.

<!-- `make options` writes this page from crates/arrow-gbm/src/options/declared.rs. -->

## Training

`train`, `fit` and `cross_validate` take these."""


def table(headings, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def cells(name, spec):
    return f"`{name}`", spec["kind"], spec["default"], spec["description"]


def render():
    training = _native.declaration("train")["options"]
    groups, others = defaultdict(list), defaultdict(lambda: defaultdict(list))
    for name, spec in training.items():
        groups[spec["group"]].append(cells(name, spec))
    for function in _native.functions():
        options = _native.declaration(function)["options"]
        for name, spec in options.items():
            if not (options.keys() >= training.keys() and name in training):
                others[spec["group"]][cells(name, spec)].append(f"`{function}`")

    headings = ["Option", "Value", "Default", "Meaning"]
    parts = [INTRODUCTION]
    for group, rows in groups.items():
        parts += [f"### {group}", table(headings, rows)]
    parts.append("## Other functions")
    for group, users in others.items():
        parts += [f"### {group}", table([*headings, "Functions"], [[*row, ", ".join(users[row])] for row in users])]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
