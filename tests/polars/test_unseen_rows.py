"""With no options, the reported loss and the intervals hold on later rows and on new customers."""

import datetime as dt
import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import polars_gbm as gbm
from tests.polars.tables import predictions, real, rmse, split

pytestmark = pytest.mark.filterwarnings("ignore::polars_gbm.ModelWarning")
START = dt.date(2021, 1, 1)


def snapshots(signal=0.0, movement=0.0, customers=900, seed=0):
    """Returns 24 monthly rows for each customer. The label says whether the next six months hold a late payment."""
    rng = np.random.default_rng(seed)
    customer, month = np.divmod(np.arange(customers * 24), 24)
    traits = rng.normal(size=(customers, 4))
    is_late = rng.random((customers, 30)) < 1 / (1 + np.exp(2.7 - signal * traits[:, :1]))
    label = np.any([is_late[customer, month + ahead] for ahead in range(1, 7)], axis=0)
    features = traits[customer] + movement * rng.normal(size=(len(customer), 4))
    dates = [dt.date(2021 + index // 12, 1 + index % 12, 1) for index in month]
    return pl.DataFrame(features, schema=list("abcd")).with_columns(customer=customer, month=pl.Series(dates), y=label)


def before_and_after_a_gap(frame):
    return frame.filter(pl.col("month") < dt.date(2022, 1, 1)), frame.filter(pl.col("month") >= dt.date(2022, 7, 1))


def daily(days=600, rows_per_day=8, slope=0.0, day_effect=2.0, seed=0):
    """Returns rows whose target has an effect of `x`, a trend, and an effect of each day that no earlier day tells."""
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(days), rows_per_day)
    x = rng.normal(size=len(day))
    y = 2 * x + slope * day + day_effect * rng.normal(size=days)[day] + rng.normal(scale=0.5, size=len(day))
    return pl.DataFrame({"date": [START + dt.timedelta(int(index)) for index in day], "x": x, "y": y})


def in_parts(frame):
    date = pl.col("date").dt
    return frame.select("x", "y", Year=date.year(), Month=date.month(), Day=date.day())


def panel(entities=300, rows=10, seed=0):
    """Returns rows whose target has an effect of `x`, and an effect of the customer that no feature explains."""
    rng = np.random.default_rng(seed)
    customer = np.repeat(np.arange(entities), rows)
    x = rng.normal(size=len(customer))
    y = x + 2 * rng.normal(size=entities)[customer] + rng.normal(scale=0.5, size=len(customer))
    return pl.DataFrame({"customer": rng.permutation(entities)[customer], "x": x, "y": y})


def coverage(model, frame, target="y", **options):
    bounds = frame.select(gbm.predict_interval(model, **options).struct.unnest())
    return frame[target].is_between(bounds["lower"], bounds["upper"]).mean()


def reported_rmse(model):
    return model.summary()["validation_loss"] ** 0.5


@pytest.mark.parametrize(
    ("movement", "dropped"), [(0, ["customer"]), (0.03, ["customer"]), (0.03, []), (0, ["customer", "month"])]
)
def test_snapshots_of_pure_noise_are_as_good_as_a_constant_and_say_so(movement, dropped):
    train, test = (frame.drop(dropped) for frame in before_and_after_a_gap(snapshots(movement=movement)))
    model = gbm.fit(train, "y")
    summary, constant = model.summary(), log_loss(test["y"], np.full(len(test), train["y"].mean()))
    assert log_loss(test["y"], predictions(model, test)) < 1.03 * constant
    assert summary["validation_loss"] > 0.97 * summary["baseline_loss"]


def test_a_random_holdout_is_misled_by_those_snapshots():
    train, test = before_and_after_a_gap(snapshots().drop("customer"))
    model = gbm.fit(train, "y", holdout="random", effort="fast")
    assert log_loss(test["y"], predictions(model, test)) > 2 * model.summary()["validation_loss"]
    assert model.summary()["holdout"] == "Training was validated on a random 20% of the rows."


@pytest.mark.parametrize(
    "options", [{}, {"time": "month"}, {"time": "month", "gap": "6mo"}, {"time": "month", "group": "customer"}]
)
def test_snapshots_with_a_signal_report_the_loss_of_later_months(options):
    train, test = before_and_after_a_gap(snapshots(signal=1, movement=0.02))
    model = gbm.fit(train, "y", list("abcd") if options else None, **options)
    loss, summary = log_loss(test["y"], predictions(model, test)), model.summary()
    assert loss < 0.88 * log_loss(test["y"], np.full(len(test), train["y"].mean()))
    assert loss == pytest.approx(summary["validation_loss"], rel=0.12)
    assert any("'gap'" in note for note in summary["notes"]) == ("gap" not in options)


def test_a_history_shorter_than_the_labels_window_is_not_trusted_to_recall_ids():
    frame = snapshots(signal=1, customers=3000)
    train, test = frame.filter(pl.col("month") < dt.date(2021, 5, 1)), before_and_after_a_gap(frame)[1]
    model = gbm.fit(train, "y")
    assert log_loss(test["y"], predictions(model, test)) == pytest.approx(model.summary()["validation_loss"], rel=0.1)


def test_an_effect_that_lasts_is_recalled_for_later_rows():
    frame = panel(rows=20).with_columns(year=2000 + pl.int_range(pl.len()).over("customer"))
    model = gbm.fit(frame.filter(pl.col("year") < 2016), "y")
    assert rmse(model, frame.filter(pl.col("year") >= 2016)) < 0.7


@pytest.mark.parametrize("form", [lambda frame: frame, in_parts], ids=["date", "parts"])
def test_one_model_serves_the_period_and_the_days_after_it(form):
    # Training ends partway through a month of its second year.
    frame, cut = daily(days=750), dt.date(2022, 8, 17)
    train, within = (form(part) for part in split(frame.filter(pl.col("date") < cut)))
    later = form(frame.filter(pl.col("date") >= cut))
    model, unaware = gbm.fit(train, "y"), gbm.fit(train, "y", holdout="random")

    if form is in_parts:
        # Each tree is needed three times, so fewer of them fit in the model's budget of leaves.
        assert rmse(model, within) < 1.05 * rmse(unaware, within)
    else:
        assert_allclose(predictions(model, within), predictions(unaware, within), rtol=0, atol=1e-9)
    assert 0.86 < coverage(model, within) < 0.95
    assert rmse(model, later) < 1.15 * np.hypot(2, 0.5)
    assert rmse(model, later) == pytest.approx(reported_rmse(model), rel=0.2)
    assert coverage(model, later) > 0.84
    # The first later days are in the same month as the last training rows.
    widths = later.select(gbm.predict_interval(model).struct.unnest()).select(pl.col("upper") - pl.col("lower"))
    assert widths.to_series()[:100].mean() > 5


@pytest.mark.parametrize("form", [lambda frame: frame, in_parts], ids=["date", "parts"])
@pytest.mark.parametrize("objective", ["squared_error", "poisson"])
def test_a_steady_trend_is_carried_forward(form, objective):
    frame = daily(days=3750, rows_per_day=1, slope=0.007, day_effect=0)
    if objective == "poisson":
        frame = frame.with_columns(y=np.random.default_rng(1).poisson(20 * np.exp(frame["y"].to_numpy() / 15)))
    train, later = form(frame[:3000]), form(frame[3000:])
    model, unaware = (gbm.fit(train, "y", objective=objective, holdout=kind) for kind in ("auto", "random"))
    assert rmse(model, later) < 0.7 * rmse(unaware, later)
    assert_allclose(predictions(model, train), predictions(unaware, train), rtol=1e-9, atol=1e-9)


def test_a_model_that_cannot_see_the_time_moves_to_the_latest_level():
    frame = daily(days=1250, rows_per_day=3, slope=0.02, day_effect=0)
    model = gbm.fit(frame[:3000], "y", time="date")
    assert model.summary()["features"] == ["x"]
    assert rmse(model, frame[3000:]) < 0.6 * rmse(gbm.fit(frame[:3000], "y", ["x"]), frame[3000:])


def test_one_date_in_the_far_future_does_not_put_later_rows_within_the_period():
    frame = daily(days=750)
    typo = frame[:1].with_columns(date=dt.date(2202, 1, 1))
    assert coverage(gbm.fit(pl.concat([frame[:4800], typo]), "y"), frame[4800:]) > 0.84


@pytest.mark.parametrize("id_type", [pl.Int64, pl.String])
def test_one_model_serves_known_and_unseen_ids(id_type):
    frame = panel(entities=450).cast({"customer": id_type})
    (train, known), unseen = split(frame[:3000]), frame[3000:]
    model, unaware = gbm.fit(train, "y"), gbm.fit(train, "y", holdout="random")
    assert rmse(model, known) < 1.001 * rmse(unaware, known)
    assert rmse(model, unseen) < 1.02 * rmse(gbm.fit(train, "y", ["x"]), unseen)
    assert rmse(model, unseen) == pytest.approx(reported_rmse(model), rel=0.15)
    assert 0.85 < coverage(model, known) < 0.95
    assert 0.84 < coverage(model, unseen) < 0.96
    assert "unseen values of 'customer'" in model.summary()["holdout"]


def test_real_subjects_are_held_out_whole_without_their_id():
    doses = real("nlme", "Remifentanil").drop_nulls("conc")
    is_new = pl.col("Subject") % 3 == 0
    train, test = (part.drop("ID", "Subject") for part in (doses.filter(~is_new), doses.filter(is_new)))
    model, unaware = gbm.fit(train, "conc"), gbm.fit(train, "conc", holdout="random")
    assert rmse(model, test, "conc") < 1.5 * reported_rmse(model)
    assert rmse(unaware, test, "conc") > 2.5 * reported_rmse(unaware)
    assert coverage(model, test, "conc") > 0.8


@pytest.mark.parametrize("seed", range(6))
def test_independent_rows_get_the_model_of_a_random_holdout(seed):
    rng = np.random.default_rng(seed)
    rows = [400, 3000][seed % 2]
    x = rng.normal(size=(rows, 4))
    age, city = rng.integers(18, 90, rows), rng.integers(30, size=rows)
    y = np.sin(2 * x[:, 0]) * x[:, 1] + age / 30 + rng.normal(scale=[0.05, 0.3, 2][seed % 3], size=rows)
    frame = pl.DataFrame(x).with_columns(age=age, city=pl.Series(city).cast(pl.String), y=y)
    models = [gbm.fit(frame, "y", holdout=kind, effort="fast") for kind in ("auto", "random")]
    assert models[0].trees().equals(models[1].trees())


@pytest.mark.parametrize(("gap", "as_number"), [(None, False), ("2mo", False), ("59d", False), (2, True)])
def test_the_latest_rows_are_held_out_and_those_in_the_gap_are_not_fitted(gap, as_number):
    # Each month has its number as its target, so the constant shows which months were fitted.
    month = np.repeat(np.arange(10), 20)
    time = pl.Series(month if as_number else [dt.date(2021, 1 + index, 1) for index in month])
    frame = pl.DataFrame({"t": time, "x": 1.0, "y": month * 1.0})
    summary = gbm.fit(frame, "y", time="t", gap=gap, n_trees=1, validation_fraction=0.2).summary()
    fitted_mean = np.arange(8 if gap is None else 7).mean()
    assert summary["baseline_loss"] == pytest.approx(np.mean((np.array([8, 9]) - fitted_mean) ** 2))
    assert summary["train_loss"] == pytest.approx(np.var(month))


def test_with_time_and_group_no_group_is_on_both_sides():
    frame = panel().with_columns(t=pl.int_range(pl.len()).over("customer"), copy=pl.col("customer").cast(pl.String))
    alone = gbm.fit(frame, "y", ["x", "copy"], time="t", holdout="random")
    grouped = gbm.fit(frame, "y", ["x", "copy"], time="t", group="customer")
    assert reported_rmse(alone) < 0.9
    assert reported_rmse(grouped) > 1.8


def test_cross_validation_goes_forward():
    month = np.repeat(np.arange(10), 20)
    frame = pl.DataFrame({"t": month, "x": 1.0, "y": month * 1.0})
    scores = frame.select(gbm.cross_validate("y", ["x"], time="t", n_trees=1).explode().struct.unnest())
    # The fold of month m is predicted by the mean of the months before it.
    assert_allclose(scores.filter(metric="rmse").sort("fold")["value"], [m - (m - 1) / 2 for m in range(5, 10)])


def test_cross_validation_finds_the_customers():
    def mean_rmse(**options):
        scores = panel().select(gbm.cross_validate("y", pl.all(), effort="fast", **options).explode().struct.unnest())
        return scores.filter(metric="rmse")["value"].mean()

    assert mean_rmse() == pytest.approx(np.hypot(2, 0.5), rel=0.15)
    assert mean_rmse(categorical=["customer"], holdout="random") < 1


def test_a_target_encoding_does_not_leak_through_time():
    # Each campaign runs for one day, so its encoding says nothing about a later row.
    frame = daily(days=750).with_columns(campaign=pl.format("c{}", pl.col("date").to_physical()))
    model = gbm.fit(frame[:4800], "y", ["x", "campaign"], time="date", holdout="random", max_bins=50)
    assert model.importance()["feature"][0] == "x"
    assert rmse(model, frame[4800:]) < 1.15 * np.hypot(2, 0.5)


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "absolute_error"},
        {"objective": "quantile", "quantile": [0.1, 0.9]},
        {"objective": "tweedie"},
        {"objective": "cox", "event": pl.col("x") > -1},
        {"loss": "power(prediction - target, 2)"},
        {"metric": "r2"},
    ],
    ids=lambda options: str(next(iter(options.values()))),
)
def test_every_objective_is_validated_on_later_rows(options):
    frame = daily(days=200).with_columns(pl.col("y") + 20, z=pl.col("x"))
    summary = gbm.fit(frame, "y", ["date", "z"], effort="fast", **options).summary()
    assert summary["holdout"].startswith("Training was validated on the latest rows by 'date'")


def test_each_group_finds_its_own_structure():
    frame = pl.concat([daily(days=200).with_columns(shop=1), daily(days=200).with_columns(shop=2, date=START)])
    models = frame.group_by("shop", maintain_order=True).agg(gbm.train("y", ["date", "x"], effort="fast"))
    first, second = models.select(gbm.summary("model").struct.field("holdout")).to_series()
    assert "latest rows" in first
    assert "latest rows" not in second


@pytest.mark.parametrize(
    "options", [{"max_depth": 2}, {"max_leaves": 4}, {"interactions": [["x"], ["date"]]}, {"monotone": {"date": 1}}]
)
def test_options_that_limit_the_trees_still_hold(options):
    frame = daily(days=300, slope=-0.01)
    model = gbm.fit(frame, "y", effort="fast", **options)
    splits = model.trees().drop_nulls("feature").group_by("tree").agg(n=pl.len(), features=pl.n_unique("feature"))
    if "monotone" in options:
        assert (np.diff(predictions(model, daily(days=400).with_columns(x=0.0))) >= 0).all()
    else:
        assert splits["features"].max() == 1 if "interactions" in options else splits["n"].max() <= 3
    assert "latest rows" in model.summary()["holdout"]


def test_later_rows_are_not_explained_by_what_the_model_recalls_of_the_period():
    train, test = before_and_after_a_gap(snapshots(signal=1))
    model = gbm.fit(train, "y", effort="fast")
    effects = test[::20].select(gbm.explain(model).struct.field("contributions").explode().struct.unnest())
    sizes = dict(effects.group_by("feature").agg(pl.col("contribution").abs().mean()).iter_rows())
    assert sizes["a"] > 10 * sizes["month"]


def test_the_summary_and_the_display_say_how_good_the_model_is():
    model = gbm.fit(daily(days=200), "y", effort="fast")
    summary = model.summary()
    assert (summary["target"], summary["bytes"]) == ("y", len(bytes(model)))
    loss, baseline = (float(f"{summary[name] ** 0.5:.3g}") for name in ("validation_loss", "baseline_loss"))
    assert f"Its RMSE on the latest rows by 'date' is {loss:g}, against {baseline:g} for a constant." in repr(model)
    unvalidated = gbm.fit(daily(days=20), pl.col("y") * 2, ["x"], n_trees=2).summary()
    assert [unvalidated[name] for name in ("target", "holdout", "baseline_loss")] == [None] * 3
    assert "holdout" not in summary["options"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": pl.col("date").cast(pl.String)}, "must hold dates, timestamps or numbers, but it holds text"),
        ({"time": "date", "gap": 6}, "must be a count and a unit"),
        ({"time": "date", "gap": "soon"}, "but it is 'soon'"),
        ({"time": pl.col("date").to_physical(), "gap": "6mo"}, "the times are numbers"),
        ({"time": pl.col("date").to_physical(), "gap": -1}, "0 or more"),
        ({"time": "date", "gap": "6m"}, "For months, write '6mo'"),
        ({"time": "date", "gap": "3y"}, "leaves too few rows"),
        ({"gap": "1d"}, "needs the time of each row"),
        ({"gap": "1d", "validation": pl.col("x") > 0}, "conflict"),
    ],
)
def test_a_time_or_a_gap_that_cannot_be_used_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gbm.fit(daily(days=100), "y", ["x"], **options)


def test_rows_with_no_time_are_fitted():
    frame = daily(days=100).with_columns(date=pl.when(pl.int_range(pl.len()) % 5 > 0).then("date"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        summary = gbm.fit(frame, "y", time="date", effort="fast").summary()
    assert (summary["rows"], summary["skipped_rows"]) == (800, 0)


def visits(customers, visits_each, target):
    rng = np.random.default_rng(0)
    age, income, tenure = (
        rng.integers(18, 80, customers),
        rng.lognormal(size=customers),
        rng.integers(99, size=customers),
    )
    table = pl.DataFrame({"age": age, "income": income, "tenure": tenure, "luck": rng.normal(size=customers)})
    table = table.with_row_index("customer")[np.repeat(np.arange(customers), visits_each)]
    table = table.with_columns(basket=rng.normal(size=len(table)), weekday=rng.integers(7, size=len(table)))
    return table.with_columns(y=target).drop("luck")


def holdout_of(frame):
    return gbm.fit(frame, "y", effort="fast").summary()["holdout"]


@pytest.mark.parametrize("target", [pl.col("age") / 20 + pl.col("luck"), pl.col("age") / 20 + pl.col("luck") > 2.5])
@pytest.mark.parametrize("dropped", [[], ["income"]])
@pytest.mark.parametrize("visits_each", [4, 20])
def test_customers_are_found_by_their_attributes(target, dropped, visits_each):
    assert "unseen entities" in holdout_of(visits(300, visits_each, target).drop("customer", *dropped))


def test_customers_are_found_by_a_combination_of_categories_or_by_their_names():
    table = visits(250, 20, pl.col("basket") + 2 * pl.col("luck"))
    codes = {f"code {seed}": pl.format("kind {}", pl.col("customer").hash(seed) % 6) for seed in range(5)}
    assert "unseen entities" in holdout_of(table.select("y", "basket", weekend=pl.col("weekday") > 4, **codes))
    assert "unseen values of 'name'" in holdout_of(table.select("y", "basket", name=pl.format("c {}", "customer")))


def test_customers_without_an_individual_effect_are_not_held_out():
    table = visits(300, 10, pl.col("age") / 20 + pl.col("basket").round() / 2 + pl.col("luck").shuffle(0) / 2)
    assert "random" in holdout_of(table.drop("customer"))


@pytest.mark.parametrize("dropped", [[], ["customer"]])
def test_three_snapshots_are_enough_to_hold_customers_out(dropped):
    frame = snapshots(signal=1, customers=3000).drop(dropped)
    train, test = frame.filter(pl.col("month") < dt.date(2021, 4, 1)), before_and_after_a_gap(frame)[1]
    model = gbm.fit(train, "y")
    assert log_loss(test["y"], predictions(model, test)) == pytest.approx(model.summary()["validation_loss"], rel=0.1)


@pytest.mark.parametrize(("name", "pattern"), [("month", "%Y%m"), ("period", "%Y%m"), ("day", "%Y%m%d")])
def test_a_date_written_as_a_number_is_a_time_that_does_not_jump_at_new_year(name, pattern):
    frame = daily(days=761, slope=0.01, day_effect=0)
    coded = frame.select("x", "y", pl.col("date").dt.strftime(pattern).cast(pl.Int64).alias(name))
    train, january = coded[: 730 * 8], coded[730 * 8 :]
    model = gbm.fit(train, "y", effort="fast")
    assert f"latest rows by '{name}'" in model.summary()["holdout"]
    assert rmse(model, january) < 0.8

    def baseline(rows, time):
        return gbm.fit(rows, "y", ["x"], time=time, gap="9mo", effort="fast").summary()["baseline_loss"]

    dates = frame[: 730 * 8].with_columns(pl.col("date").dt.truncate("1d" if name == "day" else "1mo"))
    assert baseline(train, name) == pytest.approx(baseline(dates, "date"))


def test_a_load_date_and_the_end_of_a_contract_are_not_taken_for_the_time():
    frame, days = daily(), pl.duration(days=pl.int_range(pl.len()).shuffle(0) % 300)
    frame = frame.with_columns(contract_end=dt.date(2024, 1, 1) + days, stamp=dt.date(2023, 1, 1) + days / 100)
    assert "latest rows by 'date'" in holdout_of(frame)


def test_intervals_stay_centred_on_a_trend_that_is_carried_forward():
    frame = daily(days=900, slope=0.01, day_effect=0)
    assert coverage(gbm.fit(frame[:6000], "y"), frame[6000:]) > 0.88


def lasting_panel():
    return panel(entities=400, rows=20).with_columns(year=2000 + pl.int_range(pl.len()).over("customer"))


def test_entities_with_no_id_are_recalled_for_later_rows_if_their_effect_lasts():
    frame = lasting_panel().with_columns(size=pl.col("customer") / 7).filter(pl.col("customer") < 100).drop("customer")
    model = gbm.fit(frame.filter(pl.col("year") < 2016), "y")
    assert "unseen entities" in model.summary()["holdout"]
    assert rmse(model, frame.filter(pl.col("year") >= 2016)) < 0.7


def test_with_a_time_unseen_ids_still_get_their_own_intervals():
    frame = lasting_panel()
    assert coverage(gbm.fit(frame[:6000], "y", time="year", effort="fast"), frame[6000:]) > 0.84


def test_continuing_on_the_next_year_does_not_inflate_the_intervals():
    first, second, third = (
        lasting_panel().filter(pl.col("year").is_between(*years)) for years in [(0, 2015), (2016, 2016), (2017, 2019)]
    )
    model = gbm.fit(second, "y", init_model=gbm.fit(first, "y", effort="fast"), effort="fast")
    assert reported_rmse(model) == pytest.approx(rmse(model, third), rel=0.25)
