"""The real tables that training with no options is judged on."""

from dataclasses import dataclass

import polars as pl

from .snapshots import Snapshots
from .sources import PackagedFile, RDataset, keel, uci

#: Below this many rows, a table's loss is the mean of three splits.
MIN_ROWS_FOR_ONE_SPLIT = 3_000


@dataclass(frozen=True)
class Table:
    """A table, its target, and the columns to drop or to read as categories."""

    source: RDataset | PackagedFile | Snapshots
    target: str = "y"
    objective: str = "squared_error"
    drop: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    #: Whether some rows are copies of others, and not alike by chance. Copies would reward learning by heart.
    has_copies: bool = False

    @property
    def name(self) -> str:
        """The name of its source."""
        return self.source.name

    def load(self) -> pl.DataFrame:
        """Return the rows that have a target, without copies, and with categories and labels as text."""
        frame = pl.from_pandas(self.source.read()).drop(self.drop).drop_nulls(self.target)
        frame = frame.unique(maintain_order=True) if self.has_copies else frame
        frame = frame.with_columns(pl.col(self.categories).cast(pl.String))
        return frame.cast({self.target: pl.String if self.objective == "log_loss" else pl.Float64})


#: The defaults were tuned on these tables.
TUNING = [
    Table(RDataset("ggplot2/diamonds"), "price"),
    Table(RDataset("modeldata/hotel_rates"), "avg_price_per_room", drop=("arrival_date",), has_copies=True),
    Table(RDataset("dslabs/movielens"), "rating", drop=("title",), categories=("movieId", "userId")),
    Table(RDataset("MASS/Boston"), "medv"),
    Table(RDataset("modeldata/concrete"), "compressive_strength", has_copies=True),
    Table(RDataset("modeldata/ames"), "Sale_Price"),
    Table(RDataset("ISLR/Wage"), "wage", drop=("logwage",)),
    Table(RDataset("ISLR/Carseats"), "Sales"),
    Table(RDataset("AER/CPS1988"), "wage"),
    Table(RDataset("Ecdat/Computers"), "price"),
    Table(RDataset("modeldata/Sacramento"), "price"),
    Table(RDataset("ISLR/College"), "Grad.Rate"),
    Table(RDataset("ISLR/Hitters"), "Salary"),
    Table(RDataset("mosaicData/SaratogaHouses"), "price"),
    Table(RDataset("modeldata/Chicago"), "ridership", drop=("date",)),
    Table(RDataset("modeldata/deliveries"), "time_to_delivery"),
    Table(RDataset("ggplot2/txhousing"), "median", drop=("volume",)),
    Table(uci("regression/airfoil/airfoil_self_noise.dat.txt", "\t")),
    Table(uci("regression/casp/CASP.csv", has_header=True), "RMSD", has_copies=True),
    Table(uci("regression/electrical_grid_stability/Data_for_UCI_named.csv", ",", True), "stab", drop=("stabf",)),
    Table(uci("regression/puma32h/puma32h.dat")),
    Table(uci("regression/mortgage/mortgage.dat")),
    Table(RDataset("modeldata/lending_club"), "Class", "log_loss"),
    Table(RDataset("AER/Fertility"), "morekids", "log_loss"),
    Table(RDataset("dplyr/storms"), "status", "log_loss", drop=("category",)),
    Table(RDataset("modeldata/credit_data"), "Status", "log_loss"),
    Table(RDataset("modeldata/mlc_churn"), "churn", "log_loss"),
    Table(RDataset("modeldata/attrition"), "Attrition", "log_loss"),
    Table(RDataset("modeldata/hpc_data"), "class", "log_loss"),
    Table(RDataset("ISLR/Default"), "default", "log_loss"),
    Table(RDataset("ISLR/OJ"), "Purchase", "log_loss"),
    Table(RDataset("modeldata/wa_churn"), "churn", "log_loss"),
    Table(RDataset("modeldata/cells"), "class", "log_loss", drop=("case",)),
    Table(RDataset("AER/HealthInsurance"), "insurance", "log_loss"),
    Table(RDataset("carData/Chile"), "vote", "log_loss"),
    Table(keel("penbased"), objective="log_loss"),
    Table(keel("phoneme"), objective="log_loss"),
    Table(keel("satimage"), objective="log_loss"),
    Table(keel("spambase"), objective="log_loss", has_copies=True),
    Table(keel("chess"), objective="log_loss"),
    Table(keel("ionosphere"), objective="log_loss"),
    Table(RDataset("AER/NMES1988"), "visits", "poisson"),
    Table(RDataset("AER/DoctorVisits"), "visits", "poisson"),
    Table(
        RDataset("nycflights13/flights"),
        "air_time",
        drop=("year", "arr_time", "arr_delay", "sched_arr_time", "time_hour"),
    ),
    Table(RDataset("nycflights13/weather"), "pressure", drop=("year", "time_hour")),
    Table(RDataset("lme4/InstEval"), categories=("s", "d", "dept")),
    Table(RDataset("stevedata/gss_wages"), "realrinc"),
    Table(RDataset("modeldata/car_prices"), "Price"),
    Table(RDataset("datasets/quakes"), "mag"),
    Table(uci("regression/compactiv/compactiv.dat")),
    Table(uci("regression/laser/laser.dat")),
    Table(uci("regression/wizmir/wizmir.dat")),
    Table(uci("regression/winequality_white/winequality-white.csv", ";", True), "quality", has_copies=True),
    Table(uci("regression/insurance/insurance.csv", has_header=True), "charges"),
    Table(RDataset("stevedata/TV16"), "votetrump", "log_loss", drop=("uid",)),
    Table(RDataset("DAAG/nassCDS"), "dead", "log_loss", drop=("injSeverity", "caseid")),
    Table(RDataset("modeldata/taxi"), "tip", "log_loss"),
    Table(RDataset("modeldata/ad_data"), "Class", "log_loss"),
    Table(keel("magic"), objective="log_loss"),
    Table(keel("optdigits"), objective="log_loss"),
    Table(keel("segment"), objective="log_loss", has_copies=True),
    Table(keel("splice"), objective="log_loss", has_copies=True),
    Table(keel("vehicle"), objective="log_loss"),
    Table(keel("sonar"), objective="log_loss"),
    Table(RDataset("openintro/email"), "num_char", drop=("time",)),
    Table(RDataset("AER/RecreationDemand"), "trips", "poisson"),
]

#: These tables played no part in choosing the defaults.
UNTOUCHED = [
    Table(RDataset("Ecdat/BudgetFood"), "wfood"),
    Table(
        RDataset("openintro/loans_full_schema"),
        "interest_rate",
        drop=(
            *("grade", "sub_grade", "installment", "loan_status", "balance"),
            *("paid_total", "paid_principal", "paid_interest", "paid_late_fees"),
        ),
    ),
    Table(RDataset("modeldata/check_times"), "check_time", drop=("package", "status")),
    Table(RDataset("ggplot2movies/movies"), "rating", drop=("title", *(f"r{decile}" for decile in range(1, 11)))),
    Table(RDataset("modeldata/biomass"), "HHV", drop=("sample", "dataset")),
    Table(RDataset("openintro/bdims"), "wgt"),
    Table(RDataset("wooldridge/gpa2"), "colgpa"),
    Table(uci("classification/abalone/abalone.data.txt")),
    Table(uci("regression/qsar-fish-toxicity/qsar_fish_toxicity.csv", ";")),
    Table(RDataset("Ecdat/VietNamI"), "pharvis", "poisson"),
    Table(RDataset("modeldata/stackoverflow"), "Remote", "log_loss"),
    Table(RDataset("carData/BEPS"), "vote", "log_loss"),
    Table(RDataset("Ecdat/HI"), "whi", "log_loss", drop=("wght",)),
    Table(RDataset("ISLR/Caravan"), "Purchase", "log_loss"),
    Table(uci("classification/page-blocks/page-blocks.dat"), objective="log_loss"),
    Table(keel("letter"), objective="log_loss", has_copies=True),
    Table(keel("texture"), objective="log_loss"),
    Table(keel("marketing"), objective="log_loss"),
    Table(keel("german"), objective="log_loss"),
    Table(keel("wdbc"), objective="log_loss"),
]

SETS = {"tuning": TUNING, "untouched": UNTOUCHED}
