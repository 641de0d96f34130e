//! Cases small enough to work out on paper. `tests/interop` compares each metric with scikit-learn.

use gbm_base::Result;

use super::kind::NAMES;
use super::*;

fn evaluate(metric: Metric, target: &[f64], predictions: &[f64]) -> Result<Option<f64>> {
    let per_row = predictions.len() / target.len();
    metric.evaluate(
        &MetricRows { target, predictions, predictions_per_row: per_row, weight: None, group: None },
        &MetricParams::DEFAULT,
    )
}

#[test]
fn names_and_metrics_agree() {
    for (metric, name) in NAMES {
        assert_eq!((Metric::parse(name).unwrap(), metric.name()), (metric, name));
    }
    assert!(Metric::parse("roc_auc").unwrap_err().to_string().contains("'average_precision'"));
}

#[test]
fn ties_count_half_in_the_auc() {
    let predictions = [0.9, 0.1, 0.5, 0.5, 0.5, 0.5, 0.2, 0.8];
    assert_eq!(evaluate(Metric::Auc, &[0.0, 0.0, 1.0, 1.0], &predictions).unwrap(), Some(0.875));
}

#[test]
fn undefined_metrics_are_none() {
    assert_eq!(evaluate(Metric::Auc, &[1.0, 1.0], &[0.4, 0.6, 0.3, 0.7]).unwrap(), None);
    assert_eq!(evaluate(Metric::Precision, &[0.0, 1.0], &[0.9, 0.1, 0.8, 0.2]).unwrap(), None);
    assert_eq!(evaluate(Metric::R2, &[0.1, 0.1, 0.1], &[1.0, 2.0, 3.0]).unwrap(), None);
    assert_eq!(evaluate(Metric::Mape, &[0.0, 1.0], &[1.0, 2.0]).unwrap(), None);
    assert_eq!(evaluate(Metric::Ndcg, &[0.0, 0.0], &[1.0, 2.0]).unwrap(), None);
}

#[test]
fn a_value_outside_the_domain_is_shown() {
    let message = evaluate(Metric::GammaDeviance, &[1.0, -2.0], &[1.0, 1.0]).unwrap_err().to_string();
    assert_eq!(message, "the metric 'gamma_deviance' needs targets above 0, but one is -2");
}

#[test]
fn row_order_changes_no_bit() {
    struct Row {
        target: f64,
        probabilities: [f64; 3],
        weight: f64,
        group: u32,
    }
    let mut random = fastrand::Rng::with_seed(5);
    let mut random_row = || {
        let odds = [(); 3].map(|()| f64::from(random.u8(1..5)));
        Row {
            target: f64::from(random.u8(1..3)),
            probabilities: odds.map(|label_odds| label_odds / odds.iter().sum::<f64>()),
            weight: 10f64.powf(random.f64() * 6.0),
            group: random.u32(0..20),
        }
    };
    let mut rows: Vec<_> = (0..2000).map(|_| random_row()).collect();
    let mut shuffle_and_evaluate = || {
        random.shuffle(&mut rows);
        let (target, weight): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row.target, row.weight)).unzip();
        let predictions: Vec<_> = rows.iter().flat_map(|row| row.probabilities).collect();
        let group: Vec<_> = rows.iter().map(|row| row.group).collect();
        let rows = MetricRows {
            target: &target,
            predictions: &predictions,
            predictions_per_row: 3,
            weight: Some(&weight),
            group: Some(&group),
        };
        let params = MetricParams { quantiles: &[0.1, 0.5, 0.9], ..MetricParams::DEFAULT };
        NAMES.map(|(metric, _)| metric.evaluate(&rows, &params).unwrap().unwrap().to_bits())
    };
    assert_eq!(shuffle_and_evaluate(), shuffle_and_evaluate());
}
