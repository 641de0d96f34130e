"""Tables whose test rows are later than the training rows, or belong to other entities, such as other customers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from .snapshots import Snapshots
from .sources import RDataset, keel
from .tables import Table


@dataclass(frozen=True)
class InTime:
    """A table that is tested on its last fifth in time. `columns` are computed first, and `time` orders the rows."""

    table: Table
    time: tuple[str, ...]
    columns: tuple[pl.Expr, ...] = ()

    def split(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the training rows and the test rows. Rows with the same time are on one side."""
        frame = self.table.load().with_columns(self.columns)
        is_test = pl.struct(self.time).rank("max") > 0.8 * frame.height
        return frame.filter(~is_test), frame.filter(is_test)


@dataclass(frozen=True)
class Panel:
    """A table with many rows for each entity, which is tested on 30% of its entities."""

    table: Table
    entity: str
    #: Whether the entity's id is among the features. Without it, only other values give an entity away.
    keeps_id: bool = False

    def split(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the training rows and the test rows."""
        frame = self.table.load()
        entities = frame[self.entity].unique().sort()
        tested = entities.gather(np.random.default_rng(0).permutation(len(entities))[: round(0.3 * len(entities))])
        is_test = frame[self.entity].is_in(tested.implode())
        frame = frame if self.keeps_id else frame.drop(self.entity)
        return frame.filter(~is_test), frame.filter(is_test)


def _date(name: str) -> tuple[pl.Expr, ...]:
    return (pl.col(name).str.slice(0, 10).str.to_date(),)


_DAY = ("year", "month", "day")
_HALF_HOURS = pl.lit(datetime(2014, 1, 1)) + pl.duration(minutes=30 * pl.int_range(pl.len()))
_MONTHS_SINCE_1993 = pl.date(1993 + (pl.col("trend") - 1) // 12, (pl.col("trend") - 1) % 12 + 1, 1)
_MORE_TEMPERATURES = ("high_temp", "low_temp", "high_dewpt", "avg_dewpt", "low_dewpt", "precip")

LATER_ROWS = [
    InTime(Table(RDataset("nycflights13/flights"), "arr_delay", drop=("arr_time", "air_time", "time_hour")), _DAY),
    InTime(Table(RDataset("nycflights13/weather"), "pressure", drop=("time_hour",)), _DAY),
    InTime(Table(RDataset("fpp2/elecdemand"), "Demand"), ("time",), (_HALF_HOURS.alias("time"),)),
    InTime(
        Table(RDataset("modeldata/hotel_rates"), "avg_price_per_room", drop=("arrival_date_num",)),
        ("arrival_date",),
        _date("arrival_date"),
    ),
    InTime(Table(RDataset("Ecdat/Computers"), "price"), ("trend",), (_MONTHS_SINCE_1993.alias("trend"),)),
    InTime(Table(RDataset("ggplot2/txhousing"), "median", drop=("volume", "date")), ("year", "month")),
    InTime(Table(RDataset("dplyr/storms"), "wind", drop=("category", "status")), _DAY),
    InTime(Table(RDataset("modeldata/Chicago"), "ridership"), ("date",), _date("date")),
    InTime(
        Table(RDataset("dslabs/movielens"), "rating", drop=("title",), categories=("movieId", "userId")),
        ("timestamp",),
        (pl.from_epoch("timestamp"),),
    ),
    InTime(Table(RDataset("mosaicData/Births"), "births"), ("date",), _date("date")),
    InTime(Table(RDataset("stevedata/gss_wages"), "realrinc"), ("year",)),
    InTime(Table(RDataset("modeldata/ames"), "Sale_Price"), ("Year_Sold", "Mo_Sold")),
    InTime(Table(RDataset("openintro/email"), "spam", "log_loss"), ("time",), _date("time")),
    InTime(Table(RDataset("mosaicData/Weather"), "avg_temp", drop=_MORE_TEMPERATURES), ("date",), _date("date")),
    InTime(Table(RDataset("carData/Arrests"), "released", "log_loss"), ("year",)),
    InTime(Table(RDataset("ISLR/Smarket"), "Direction", "log_loss", drop=("Today",)), ("Year",)),
    InTime(Table(RDataset("carData/GSSvocab"), "vocab"), ("year",)),
    InTime(Table(RDataset("gapminder/gapminder"), "lifeExp"), ("year",)),
    InTime(Table(Snapshots("snapshots", 1, seed=1), objective="log_loss", drop=("customer",)), ("month",)),
    InTime(Table(Snapshots("snapshots with ids", 1, seed=2), objective="log_loss"), ("month",)),
    InTime(Table(Snapshots("weak snapshots", 0.4, seed=3), objective="log_loss", drop=("customer",)), ("month",)),
]

NEW_ENTITIES = [
    Panel(Table(RDataset("nlme/Remifentanil"), "conc", drop=("ID",)), "Subject"),
    Panel(Table(RDataset("wooldridge/airfare"), "fare", drop=("lfare",)), "id"),
    Panel(Table(RDataset("AER/PSID7682"), "wage"), "id"),
    Panel(Table(RDataset("wooldridge/wagepan"), "lwage"), "nr", keeps_id=True),
    Panel(Table(RDataset("AER/Guns"), "violent", drop=("murder", "robbery")), "state"),
    Panel(Table(RDataset("COUNT/rwm5yr"), "docvis", "poisson"), "id", keeps_id=True),
    Panel(Table(RDataset("geepack/dietox"), "Weight"), "Pig"),
    Panel(Table(RDataset("survival/pbcseq"), "bili", drop=("futime", "status")), "id"),
    Panel(Table(RDataset("Ecdat/Crime"), "crmrte"), "county"),
    Panel(Table(RDataset("lme4/VerbAgg"), "r2", "log_loss", drop=("resp",), categories=("id",)), "id", keeps_id=True),
    Panel(Table(RDataset("nlme/MathAchieve"), "MathAch"), "School"),
    Panel(Table(keel("vowel"), objective="log_loss"), "x1"),
    # This table has a row for each person in each year, and no id. A family's income stands in for one.
    Panel(Table(RDataset("Ecdat/DoctorContacts"), "mdu", "poisson"), "linc", keeps_id=True),
]

#: The features of these snapshots say nothing about the label, so no model can beat a constant.
PURE_NOISE = [
    InTime(Table(Snapshots("noise", 0, seed=4), objective="log_loss", drop=("customer",)), ("month",)),
    InTime(Table(Snapshots("noise with ids", 0, seed=5), objective="log_loss"), ("month",)),
    InTime(
        Table(Snapshots("small noise", 0, 6, n_customers=400), objective="log_loss", drop=("customer",)), ("month",)
    ),
]

KINDS: dict[str, Sequence[InTime | Panel]] = {
    "later rows": LATER_ROWS,
    "new entities": NEW_ENTITIES,
    "pure noise": PURE_NOISE,
}


def cases(set_aside: bool) -> list[tuple[str, InTime | Panel]]:
    """Return the kind and the table of each case. Every third one is set aside: choose nothing by those."""
    return [
        (kind, case)
        for kind, tables in KINDS.items()
        for index, case in enumerate(tables)
        if (index % 3 == 2) == set_aside
    ]
