"""CSV files in common dialects, read with default options. Each gives the same model as the clean file, or an error
that names the cause.
"""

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


def csv_text(separator=",", null="", end="\n", floats=str, integers=str, dates=str):
    formatters = {type(None): lambda _: null, float: floats, int: integers, date: dates, str: str}
    cells = [[formatters[type(value)](value) for value in row] for row in [HEADER, *ROWS]]
    return "".join(separator.join(f'"{c}"' if separator in c else c for c in row) + end for row in cells)


def fit(text, conversion=(), **read_options):
    rows = pl.read_csv(io.BytesIO(text.encode()), **{"try_parse_dates": True} | read_options)
    return gbm.fit(rows.with_columns(conversion), "price", n_trees=5)


def decimal_comma(number):
    return str(number).replace(".", ",")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + csv_text(),
        csv_text(end="\r\n"),
        csv_text(end="\n\n"),
        csv_text() + ",,,,\n,,,,\n",
        csv_text(dates=lambda day: f"{day:%d/%m/%Y}"),
    ],
    ids=["byte-order mark", "CRLF", "blank rows", "empty cells at the end", "day first"],
)
def test_dialects_that_need_no_option(text):
    assert fit(text).trees().equals(fit(csv_text()).trees())


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        (csv_text(";"), "price.*größe;area", {"separator": ";"}),
        (csv_text(floats=decimal_comma), "price|größe", {"decimal_comma": True}),
        (csv_text(null="NA"), "größe", {"null_values": "NA"}),
        ("Sales in 2023,,,,\n" + csv_text(), "price.*Sales in 2023", {"skip_rows": 1}),
        (csv_text(integers="{:,}".format), "area", {"conversion": pl.col("area").str.replace_all(",", "").cast(int)}),
        (
            csv_text(floats="${}".format),
            "price|größe",
            {"conversion": pl.col("größe", "price").str.strip_prefix("$").cast(float)},
        ),
        (csv_text(dates="{:%d %b %Y}".format), "sold", {"conversion": pl.col("sold").str.to_date("%d %b %Y")}),
        (csv_text(dates="{:%B %d, %Y}".format), "sold", {"conversion": pl.col("sold").str.to_date("%B %d, %Y")}),
    ],
    ids=["semicolons", "decimal commas", "NA", "title row", "thousands", "currency", "short months", "long months"],
)
def test_dialects_that_are_refused_until_read_with_the_right_option(text, message, remedy):
    with pytest.raises((ValueError, pl.exceptions.ColumnNotFoundError), match=message):
        fit(text)
    assert fit(text, **remedy) == fit(csv_text())


def test_iso_dates_left_as_text_are_refused():
    with pytest.raises(ValueError, match="sold"):
        fit(csv_text(), try_parse_dates=False)
