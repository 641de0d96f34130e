"""CSV files as people save them: read plainly, each gives the clean file's model or an error that names the cause."""

import io
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import polars_gbm as gbm

HEADER = ["größe", "area", "sold", "town", "price"]
RNG = np.random.default_rng(0)
ROWS = [
    [
        None if row % 17 == 5 else round(RNG.uniform(1, 90), 1),
        int(RNG.integers(500, 9000)),
        date(2023, 1, 1) + timedelta(int(RNG.integers(700))),
        ["Zürich", "Genève", "Bern"][row % 3],
        round(RNG.uniform(100, 900), 2),
    ]
    for row in range(400)
]


def saved(separator=",", null="", end="\n", floats=str, integers=str, dates=str):
    spell = {type(None): lambda _: null, float: floats, int: integers, date: dates, str: str}
    cells = [[spell[type(value)](value) for value in row] for row in [HEADER, *ROWS]]
    return "".join(separator.join(f'"{c}"' if separator in c else c for c in row) + end for row in cells)


def fit(text, mend=(), **reader):
    rows = pl.read_csv(io.BytesIO(text.encode()), **{"try_parse_dates": True} | reader)
    return gbm.fit(rows.with_columns(mend), "price", n_trees=5)


def comma(number):
    return str(number).replace(".", ",")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + saved(),
        saved(end="\r\n"),
        saved(end="\n\n"),
        saved() + ",,,,\n,,,,\n",
        saved(dates=lambda day: f"{day:%d/%m/%Y}"),
    ],
    ids=["byte-order mark", "CRLF", "blank rows", "empty cells at the end", "day first"],
)
def test_forms_that_need_no_option(text):
    assert fit(text).trees().equals(fit(saved()).trees())


@pytest.mark.parametrize(
    ("text", "named", "remedy"),
    [
        (saved(";"), "price.*größe;area", {"separator": ";"}),
        (saved(floats=comma), "price|größe", {"decimal_comma": True}),
        (saved(null="NA"), "größe", {"null_values": "NA"}),
        ("Sales in 2023,,,,\n" + saved(), "price.*Sales in 2023", {"skip_rows": 1}),
        (saved(integers="{:,}".format), "area", {"mend": pl.col("area").str.replace_all(",", "").cast(int)}),
        (
            saved(floats="${}".format),
            "price|größe",
            {"mend": pl.col("größe", "price").str.strip_prefix("$").cast(float)},
        ),
        (saved(dates="{:%d %b %Y}".format), "sold", {"mend": pl.col("sold").str.to_date("%d %b %Y")}),
        (saved(dates="{:%B %d, %Y}".format), "sold", {"mend": pl.col("sold").str.to_date("%B %d, %Y")}),
    ],
    ids=["semicolons", "decimal commas", "NA", "title row", "thousands", "currency", "short months", "long months"],
)
def test_forms_that_are_refused_until_mended(text, named, remedy):
    with pytest.raises((ValueError, pl.exceptions.ColumnNotFoundError), match=named):
        fit(text)
    assert fit(text, **remedy) == fit(saved())


def test_iso_dates_left_as_text_are_refused():
    with pytest.raises(ValueError, match="sold"):
        fit(saved(), try_parse_dates=False)
