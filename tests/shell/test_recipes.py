"""The scripts in sql/ and the first three guides give the results that their comments and prose promise."""

import pytest

from tests.docs.test_examples import ROOT, script

RECIPES = ROOT / "sql"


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


def run_guide(shell, name, then=""):
    """Run a guide's SQL and `then`, and return the rows of each query, without the row counts that `COPY` reports."""
    results = shell.results("-c", script(ROOT / "docs/guides" / name, "sql") + "\n" + then)
    return [rows for rows in results if list(rows[0]) != ["count"]]


def test_the_first_model_beats_its_baselines(shell):
    cost_curve = """
        SELECT unnest(unnest(gbm_thresholds(churned, gbm_predict((SELECT model FROM m), c.*),
                                            {false_positive_cost: 20, false_negative_cost: 30})))
        FROM tuning c
    """
    _found, _told, metrics, (aucs,), lift, (policy,), (costs,), curve = run_guide(shell, "first-model.md", cost_curve)
    assert {row["metric"]: row["value"] for row in metrics}["log_loss"] < 0.65
    assert aucs["model_auc"] > aucs["silence_auc"] + 0.05
    assert aucs["model_auc"] == pytest.approx(aucs["orders_auc"], abs=0.02)
    assert lift[0]["lift"] > 1.2
    # An offer breaks even where 30p = 20(1 - p). The cost is nearly flat from that 0.4 to 0.5.
    cheapest = min(row["cost"] for row in curve)
    assert max(row["cost"] for row in curve if 0.4 <= row["threshold"] <= 0.5) < 1.03 * cheapest
    assert 0.35 < policy["threshold"] < 0.55
    assert costs["offers_by_risk"] < costs["offers_to_all"] < costs["no_offers"]


def test_the_explanations_find_the_drivers_and_the_leak(shell):
    drivers, _by_contract, tenures, reasons, _explanation, (leak,) = run_guide(shell, "explain.md")
    assert {row["feature"] for row in drivers[:2]} == {"contract", "tenure"}
    assert tenures[0]["prediction"] > 2 * tenures[-1]["prediction"]
    assert all(row["contribution"] > 0 for row in reasons)
    assert leak["top_driver"] == "closing_fee"
    assert leak["auc"] > 0.95


def test_the_deployed_model_shows_drift_and_loses_to_its_challenger(shell):
    _risk, months, (champion, challenger) = run_guide(shell, "deploy.md")
    assert [(row["month"], row["feature"]) for row in months if row["psi"] > 0.1] == [(3, "contract")]
    assert challenger["cost"] < champion["cost"]
    assert shell.rows("SELECT version FROM 'churn_model.parquet'") == [{"version": 2}]
