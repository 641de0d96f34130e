"""`thresholds` and `lift`, against scikit-learn."""

import numpy as np
import polars as pl
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, precision_recall_curve

import polars_gbm as gbm


def scored(rows=1003, digits=9, seed=0):
    random = np.random.default_rng(seed)
    probability = random.beta(1, 3, rows).round(digits)
    weights = {"w": random.exponential(size=rows), "copies": random.integers(1, 4, rows), "one": 1}
    return pl.DataFrame({"y": random.random(rows) < probability, "p": probability, **weights})


def aggregate(rows, call):
    return rows.select(call).item().struct.unnest()


@pytest.mark.parametrize("weight", ["one", "w"])
@pytest.mark.parametrize("digits", [1, 2, 9])
def test_every_threshold_matches_scikit_learn(weight, digits):
    rows = scored(digits=digits)
    result = aggregate(rows, gbm.thresholds("y", "p", weight=weight, points=5000))
    precision, recall, thresholds = precision_recall_curve(rows["y"], rows["p"], sample_weight=rows[weight])
    assert result["threshold"].to_list() == thresholds[::-1].tolist()
    np.testing.assert_allclose(result.select("precision", "recall"), np.c_[precision, recall][-2::-1], rtol=1e-12)
    for entry in result.gather_every(37).rows(named=True):
        matrix = confusion_matrix(rows["y"], rows["p"] >= entry["threshold"], sample_weight=rows[weight]).ravel()
        ours = [entry[name] for name in ("true_negatives", "false_positives", "false_negatives", "true_positives")]
        assert [*ours, entry["cost"]] == pytest.approx([*matrix, matrix[1] + matrix[2]], abs=1e-9)


@pytest.mark.parametrize("points", [1, 2, 3, 10, None])
@pytest.mark.parametrize("costs", [(1, 1), (1, 7), (3, 2), (0.001, 50)])
def test_the_cheapest_threshold_is_always_included(points, costs):
    rows = scored()
    y, p, w = (rows[name].to_numpy() for name in "ypw")
    flagged = p >= np.r_[p, np.inf][:, None]
    min_cost = (costs[0] * (flagged & ~y) @ w + costs[1] * (~flagged & y) @ w).min()
    options = {"false_positive_cost": costs[0], "false_negative_cost": costs[1], "points": points}
    result = aggregate(rows, gbm.thresholds("y", "p", weight="w", **options))
    assert result["cost"].min() == pytest.approx(min_cost)
    assert 0.9 * (points or 100) <= len(result) == result["threshold"].n_unique() <= (points or 100)
    assert result["threshold"].is_sorted(descending=True)
    assert points == 1 or result["recall"][-1] == 1


def test_it_may_be_cheapest_to_flag_no_row():
    rows = pl.DataFrame({"y": [0, 1, 0], "p": [0.9, 0.5, 0.1]})
    assert aggregate(rows, gbm.thresholds("y", "p", false_positive_cost=5)).row(0) == (np.inf, 0, 0, 1, 2, None, 0, 1)
    assert aggregate(rows, gbm.thresholds("y", "p"))["threshold"].to_list() == [0.9, 0.5, 0.1]


def test_thresholds_are_dense_where_rare_positives_are():
    random = np.random.default_rng(0)
    y = random.random(100_000) < 0.002
    result = aggregate(pl.DataFrame({"y": y, "p": 4 * y + random.normal(size=len(y))}), gbm.thresholds("y", "p"))
    assert result["recall"].diff().max() < 0.05


@pytest.mark.parametrize("bins", [1, 7, 10, 100])
@pytest.mark.parametrize(("count", "digits"), [(1000, 9), (1003, 9), (1003, 2), (1000, 1)])
def test_calibration_matches_scikit_learn(bins, count, digits):
    rows = scored(count, digits)
    result = aggregate(rows, gbm.lift("y", "p", bins=bins))
    target, prediction = calibration_curve(rows["y"], rows["p"], n_bins=bins, strategy="quantile")
    np.testing.assert_allclose(result.select("mean_target", "mean_prediction"), np.c_[target, prediction][::-1])
    assert result["bin"].to_list() == list(range(1, len(result) + 1))
    ends, ranked = result["rows"].cum_sum(), rows.sort("p", descending=True)["y"]
    assert ends[-1] == count
    np.testing.assert_allclose(result["captured"], ranked.cum_sum().gather(ends - 1) / ranked.sum())
    np.testing.assert_allclose(result["lift"], result["mean_target"] / ranked.mean())


@pytest.mark.parametrize("digits", [2, 9])
def test_a_weight_equals_repeated_rows(digits):
    rows = scored().with_columns(pl.col("p").round(digits))
    copied = rows[np.repeat(np.arange(len(rows)), rows["copies"])].with_columns(first=pl.col("w").is_first_distinct())
    weighted = aggregate(rows, gbm.lift("y", "p", weight="copies")).drop("rows")
    np.testing.assert_allclose(weighted, aggregate(copied, gbm.lift("y", "p")).drop("rows"))
    np.testing.assert_allclose(aggregate(rows, gbm.lift("y", "p", weight=0.1)), aggregate(rows, gbm.lift("y", "p")))


def test_lift_with_a_continuous_target():
    rows = pl.DataFrame({"y": [10.0, 30, 0, 40, None, 5], "p": [1.0, 3, 2, 4, 5, np.nan]})
    assert aggregate(rows, gbm.lift("y", "p", bins=2)).rows() == [(1, 2, 3.5, 35, 1.75, 0.875), (2, 2, 1.5, 5, 0.25, 1)]
    assert aggregate(rows, gbm.lift(pl.col("y") * 0, "p", bins=1)).rows() == [(1, 4, 2.5, 0, None, None)]


@pytest.mark.parametrize("function", [gbm.thresholds, gbm.lift])
def test_order_and_the_spelling_of_labels_change_nothing(function):
    rows = scored(40_000, digits=2)
    expected = aggregate(rows, function("y", "p", weight="w"))
    rows = pl.concat(rows.sample(fraction=1, shuffle=True, seed=1).iter_slices(999), rechunk=False)

    def relabelled(no, yes):
        return pl.when("y").then(pl.lit(yes)).otherwise(pl.lit(no))

    lists = pl.concat_list(
        pl.struct(label=pl.lit("stay"), probability=1 - pl.col("p")), pl.struct(label=pl.lit("go"), probability="p")
    )
    for target, prediction, label in [
        ("y", "p", None),
        (relabelled(0, 1), "p", None),
        (relabelled("No", "Yes"), "p", None),
        (relabelled(7, 3), "p", 3),
        (relabelled("stay", "go"), "p", "go"),
        (relabelled("stay", "go"), lists, "go"),
    ]:
        assert aggregate(rows, function(target, prediction, weight="w", label=label)).equals(expected)
    with pytest.raises(pl.exceptions.ComputeError, match="labels are 'go', 'stay'. Give the option 'label'"):  # noqa: RUF043
        rows.select(function(relabelled("stay", "go"), "p"))
    assert rows.select(function(relabelled("stay", "go"), "p", label="Go")).item() is None
    assert rows.select(function("y", "p", weight=0)).item() is rows[:0].select(function("y", "p")).item() is None


def test_a_group_with_one_label():
    rows = pl.DataFrame({"y": ["No", "No", "Yes"], "p": [0.2, 0.4, 0.9], "g": [0, 0, 1]})
    result = dict(rows.group_by("g").agg(gbm.thresholds("y", "p")).rows())
    assert [(entry["threshold"], entry["recall"]) for entry in result[0]] == [(np.inf, None), (0.4, None), (0.2, None)]
    assert [(entry["precision"], entry["recall"]) for entry in result[1]] == [(1, 1)]
