//! Cases small enough to work out on paper. `tests/interop` compares each metric with scikit-learn.

use super::*;

fn plain(metric: Metric, target: &[f64], predictions: &[f64]) -> Result<Option<f64>> {
    let width = predictions.len() / target.len();
    metric.of(&Scored { target, predictions, width, weight: None, group: None }, &Settings::DEFAULT)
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
    assert_eq!(plain(Metric::Auc, &[0.0, 0.0, 1.0, 1.0], &predictions).unwrap(), Some(0.875));
}

#[test]
fn undefined_metrics_are_none() {
    assert_eq!(plain(Metric::Auc, &[1.0, 1.0], &[0.4, 0.6, 0.3, 0.7]).unwrap(), None);
    assert_eq!(plain(Metric::Precision, &[0.0, 1.0], &[0.9, 0.1, 0.8, 0.2]).unwrap(), None);
    assert_eq!(plain(Metric::R2, &[0.1, 0.1, 0.1], &[1.0, 2.0, 3.0]).unwrap(), None);
    assert_eq!(plain(Metric::Mape, &[0.0, 1.0], &[1.0, 2.0]).unwrap(), None);
    assert_eq!(plain(Metric::Ndcg, &[0.0, 0.0], &[1.0, 2.0]).unwrap(), None);
}

#[test]
fn a_value_outside_the_domain_is_shown() {
    let message = plain(Metric::GammaDeviance, &[1.0, -2.0], &[1.0, 1.0]).unwrap_err().to_string();
    assert_eq!(message, "the metric 'gamma_deviance' needs targets above 0, but one is -2");
}

#[test]
fn row_order_changes_no_bit() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut row = || {
        let shares = [(); 3].map(|()| f64::from(random.u8(1..5)));
        let probabilities = shares.map(|share| share / shares.iter().sum::<f64>());
        (f64::from(random.u8(1..3)), probabilities, 10f64.powf(random.f64() * 6.0), random.u32(0..20))
    };
    let mut rows: Vec<_> = (0..2000).map(|_| row()).collect();
    let mut measure = || {
        random.shuffle(&mut rows);
        let (target, weight): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row.0, row.2)).unzip();
        let predictions: Vec<_> = rows.iter().flat_map(|row| row.1).collect();
        let group: Vec<_> = rows.iter().map(|row| row.3).collect();
        let scored =
            Scored { target: &target, predictions: &predictions, width: 3, weight: Some(&weight), group: Some(&group) };
        let settings = Settings { quantiles: &[0.1, 0.5, 0.9], ..Settings::DEFAULT };
        NAMES.map(|(metric, _)| metric.of(&scored, &settings).unwrap().unwrap().to_bits())
    };
    assert_eq!(measure(), measure());
}
