"""Each file in sql/ runs, and its results are what its comments promise."""

import re
from pathlib import Path

import pytest

RECIPES = Path(__file__).parents[2] / "sql"


def check_quickstart(_model, quality, riskiest, importance):
    quality = {row["metric"]: row["value"] for row in quality}
    assert quality["auc"] > 0.65
    assert quality["log_loss"] < 0.55
    assert all(0.5 < row["risk"] < 1 for row in riskiest)
    assert "sched_dep_time" in [row["feature"] for row in importance]


def check_forecast(ahead, methods):
    assert len({(row["series"], row["time"]) for row in ahead}) == 46 * 12
    assert [row["method"] for row in methods] == ["gbm", "seasonal_naive"]


def check_claims(segments):
    assert [row["rate"] for row in segments] == pytest.approx([0.1, 0.15, 0.2, 0.3], rel=0.15)
    assert [row["expected"] for row in segments] == pytest.approx([row["claims"] for row in segments], rel=0.2)


def check_grid_search(candidates):
    assert len({row["rmse"] for row in candidates}) == 6
    assert candidates[0]["rmse"] < 600
    assert candidates[-1]["leaves"] == 4


def check_out_of_fold(cuts):
    assert sum(row["diamonds"] for row in cuts) == 53940
    assert all(0.9 < row["r2"] < 0.995 for row in cuts)


def check_credit_scoring(policy, confusion, segments, reasons):
    # Lending breaks even where 4p = 1 - p.
    assert policy[0]["threshold"] == pytest.approx(0.2, abs=0.051)
    assert sum(row["defaulted"] + row["repaid"] for row in confusion) == 6000
    assert all(row["auc"] > 0.75 for row in segments)
    assert len({row["id"] for row in reasons}) == 3
    assert all(row["contribution"] >= 0 for row in reasons)


def check_partial_dependence(curve):
    prices = [row["price"] for row in curve]
    assert prices == sorted(prices)
    assert prices[-1] > 10 * prices[0]


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("*.sql")), ids=lambda path: path.stem)
def test_recipe(shell, recipe):
    globals()[f"check_{recipe.stem}"](*shell.results("-f", recipe))


def test_the_churn_recipe_of_the_manual(shell):
    script = re.search(r"```sql\n(.*?)```", (RECIPES.parent / "docs/guides/recipes.md").read_text(), re.DOTALL)[1]
    (champion, challenger), *_, lift, drivers, months = shell.results("-c", script)
    assert challenger["cost"] < champion["cost"]
    # An offer breaks even where 100p = 20(1 - p).
    assert challenger["threshold"] == pytest.approx(1 / 6, abs=0.08)
    assert lift[0]["lift"] > 2
    assert drivers[0]["feature"] in ("contract", "tenure")
    assert [(row["month"], row["feature"]) for row in months if row["psi"] > 0.1] == [(3, "contract")]
