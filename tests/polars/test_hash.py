"""`hash`, against its definition in the manual. Users rely on these values, so never change one."""

import datetime as dt
import struct
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import xxhash
from scipy import stats

import polars_gbm as gbm

DAY, NOON = dt.date(1969, 7, 20), dt.datetime(2024, 7, 1, 12, 0, 0, 250_000)
INTEGERS = [pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.UInt128]
FLOATS, UNITS = [pl.Float16, pl.Float32, pl.Float64], ["ms", "us", "ns"]


def encode_integer(tag, number):
    return bytes([tag]) + (number % 2**128).to_bytes(16, "little")


def encode_sequence(tag, count, *parts):
    return bytes([tag]) + count.to_bytes(8, "little") + b"".join(parts)


def reference_hash(encoded, seed=0):
    return (xxhash.xxh3_64_intdigest(encoded, seed) >> 11) / 2**53


def hashes(values, **options):
    return pl.DataFrame({"k": values}).select(gbm.hash("k", **options)).to_series().to_list()


SEVEN, TEXT = encode_integer(1, 7), encode_sequence(3, 6, "東京".encode())
CASES = {
    "integer": (7, [*INTEGERS, *FLOATS, pl.Decimal(10, 0), pl.Decimal(38, 20)], SEVEN),
    "negative": (-7, [*INTEGERS[:5], *FLOATS, pl.Decimal(5, 2)], encode_integer(1, -7)),
    "zero": (-0.0, [*FLOATS, pl.Int8, pl.Boolean], encode_integer(1, 0)),
    "true": (True, [pl.Boolean, pl.Int64], encode_integer(1, 1)),
    "large": (2**62 + 1, [pl.Int64, pl.UInt64, pl.Int128, pl.Decimal(38, 3)], encode_integer(1, 2**62 + 1)),
    "wide": (2**126 + 2**125 + 1, [pl.Int128, pl.UInt128], encode_integer(1, 2**126 + 2**125 + 1)),
    "fraction": (Decimal("1.5"), [*FLOATS, pl.Decimal(3, 1), pl.Decimal(30, 25)], b"\2" + struct.pack("<d", 1.5)),
    "decimal": (Decimal("0.1"), [pl.Decimal(3, 1), pl.Decimal(38, 30), pl.Float64], b"\2" + struct.pack("<d", 0.1)),
    "infinity": (np.inf, FLOATS, b"\2" + struct.pack("<d", np.inf)),
    "text": ("東京", [pl.String, pl.Categorical, pl.Enum(["a", "東京"])], TEXT),
    "empty": ("", [pl.String], encode_sequence(3, 0)),
    "binary": (b"\0\xff", [pl.Binary], encode_sequence(4, 2, b"\0\xff")),
    "date": (DAY, [pl.Date, *map(pl.Datetime, UNITS)], encode_integer(7, -165 * 86_400 * 10**9)),
    "timestamp": (
        NOON,
        [*map(pl.Datetime, UNITS), pl.Datetime("us", "Asia/Tokyo")],
        encode_integer(7, 1719835200_250 * 10**6),
    ),
    "time": (dt.time(1, 0, 1), [pl.Time], encode_integer(8, 3601 * 10**9)),
    "duration": (dt.timedelta(days=1, seconds=1), list(map(pl.Duration, UNITS)), encode_integer(9, 86_401 * 10**9)),
    "list": (
        [7, None],
        [pl.List(pl.Int8), pl.List(pl.Int128), pl.Array(pl.Float32, 2)],
        encode_sequence(5, 2, SEVEN, b"\0"),
    ),
    "struct": (
        {"a": 7, "b": "東京", "c": None},
        [pl.Struct({"a": kind, "b": pl.Categorical, "c": pl.Null}) for kind in (pl.Int8, pl.UInt128)],
        encode_sequence(6, 3, SEVEN, TEXT, b"\0"),
    ),
}
PINNED = {
    "integer": 0.6438253160474938,
    "negative": 0.8818655765558161,
    "zero": 0.6468057400311216,
    "true": 0.5405890937525831,
    "large": 0.2380651507022159,
    "wide": 0.47093725392651853,
    "fraction": 0.2109750511863907,
    "decimal": 0.16767894766536118,
    "infinity": 0.4833187425642771,
    "text": 0.631598044247088,
    "empty": 0.8196265917515245,
    "binary": 0.1618959768650352,
    "date": 0.3264173869991551,
    "timestamp": 0.7102220715940195,
    "time": 0.9224186695112818,
    "duration": 0.35262249712272387,
    "list": 0.6907825210526833,
    "struct": 0.3214757447404101,
}


@pytest.mark.parametrize("name", CASES)
def test_every_type_and_width(name):
    value, dtypes, encoded = CASES[name]
    assert reference_hash(encoded) == PINNED[name]
    for dtype in dtypes:
        values = pl.Series([None, value, value]).cast(dtype)
        assert hashes(values) == [None, PINNED[name], PINNED[name]], dtype
        assert hashes(values[2:], seed=2**53) == [reference_hash(encoded, 2**53)]


def test_nan_and_null_hash_to_null():
    assert hashes([np.nan, None]) == hashes([None, None]) == [None, None]
    assert hashes(pl.Series([], dtype=pl.String)) == []


def test_hashes_are_uniform_and_seeds_independent():
    for keys in [np.arange(50_000), [f"customer {number}" for number in range(50_000)], np.arange(50_000) + 2**62]:
        first, second = hashes(keys), hashes(keys, seed=1)
        assert len(set(first)) == 50_000
        assert stats.kstest(first, "uniform").pvalue > 0.001
        assert abs(np.corrcoef(first, second)[0, 1]) < 0.02


def test_a_seed_for_each_row():
    rows = pl.DataFrame({"seed": [0, 5, None]})
    expected = [reference_hash(SEVEN), reference_hash(SEVEN, 5), reference_hash(SEVEN)]
    assert rows.select(gbm.hash(pl.lit(7), seed=pl.col("seed"))).to_series().to_list() == expected
