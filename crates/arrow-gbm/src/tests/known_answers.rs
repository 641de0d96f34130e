//! Training against answers that can be worked out on paper, or that a simple reference gives.

use gbm_base::{Column, ErrorKind, Monitor, Progress};
use gbm_model::Options;
use gbm_tree::Loss;
use serde_json::json;

use super::tables::*;
use crate::{train, train_with_loss};

fn assert_near(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    actual.iter().zip(expected).for_each(|(a, b)| assert!((a - b).abs() <= tolerance, "{a} is not {b}"));
}

fn uniform(seed: u64, rows: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..rows).map(|_| random.f64()).collect()
}

#[test]
fn each_round_moves_the_predictions_by_the_learning_rate() {
    let features = [numbers("experience", [2.0, 3.0, 4.0]), texts("degree", ["BE", "Masters", "PhD"].map(Some))];
    let options = unregularised(json!({"n_trees": 2, "max_leaves": 3, "learning_rate": 0.1}));
    let model = fit(&numbers("salary", [50.0, 70.0, 60.0]), &features, &options);
    for (rounds, expected) in [[60.0, 60.0, 60.0], [59.0, 61.0, 60.0], [58.1, 61.9, 60.0]].iter().enumerate() {
        assert_near(&predict(&model, &features, &Options::new().with("n_trees", rounds)), expected, 1e-9);
    }
}

/// Boosts stumps in plain floats, at a learning rate of 0.5. The only feature takes the values `0..n_values`, and the
/// result is the prediction for each of them.
fn reference_stumps(x: &[usize], y: &[f64], weight: &[f64], n_values: usize, n_rounds: usize) -> Vec<f64> {
    let total_weight: f64 = weight.iter().sum();
    let mut fitted = vec![y.iter().zip(weight).map(|(y, w)| y * w).sum::<f64>() / total_weight; n_values];
    for _ in 0..n_rounds {
        let (mut residuals, mut weights) = (vec![0.0; n_values], vec![0.0; n_values]);
        for ((&x, y), w) in x.iter().zip(y).zip(weight) {
            residuals[x] += w * (y - fitted[x]);
            weights[x] += w;
        }
        let sums_by_side = |cut| {
            [0..cut, cut..n_values]
                .map(|side| (residuals[side.clone()].iter().sum::<f64>(), weights[side].iter().sum::<f64>()))
        };
        let gain = |cut: &usize| sums_by_side(*cut).iter().map(|(sum, weight)| sum * sum / weight).sum::<f64>();
        let cut = (1..n_values).max_by(|a, b| gain(a).total_cmp(&gain(b))).unwrap();
        let leaf_values = sums_by_side(cut).map(|(sum, weight)| 0.5 * sum / weight);
        fitted.iter_mut().enumerate().for_each(|(x, fitted)| *fitted += leaf_values[usize::from(x >= cut)]);
    }
    fitted
}

#[test]
fn a_large_table_with_outliers_or_uneven_weights_matches_a_float_reference() {
    const ROWS: usize = 150_000;
    let x: Vec<usize> = uniform(1, ROWS).iter().map(|u| (u * 20.0) as usize).collect();
    let smooth_target: Vec<f64> = x.iter().zip(uniform(2, ROWS)).map(|(&x, u)| (x as f64).sqrt() + u).collect();
    let mut spiked_target = smooth_target.clone();
    spiked_target[7] = 3e5;
    let uneven_weights: Vec<f64> = uniform(3, ROWS).iter().map(|u| 10f64.powf(6.0 * u.powi(40))).collect();
    for (y, weight) in
        [(&smooth_target, &vec![1.0; ROWS]), (&spiked_target, &vec![1.0; ROWS]), (&smooth_target, &uneven_weights)]
    {
        let options = unregularised(json!({"n_trees": 6, "max_leaves": 2, "learning_rate": 0.5}));
        let options = options.with_column("weight", numbers("w", weight.clone()));
        let model = fit(&numbers("y", y.clone()), &[numbers("x", x.iter().map(|&x| x as f64))], &options);
        let actual = predict(&model, &[numbers("x", (0..20).map(f64::from))], &Options::new());
        assert_near(&actual, &reference_stumps(&x, y, weight, 20, 6), 1e-4);
    }
}

#[test]
fn many_categories_are_learned_without_leaking_the_target() {
    const ROWS: usize = 40_000;
    let names = |codes: &[usize]| texts("shop", codes.iter().map(|code| Some(format!("shop {code}"))));
    let shops: Vec<usize> = uniform(4, ROWS).iter().map(|u| (u * 4_000.0) as usize).collect();
    let (effects, noise) = (uniform(5, 4_000), uniform(6, ROWS));
    let options = options(json!({"n_trees": 60, "learning_rate": 0.2}));
    // This returns the RMSE against each shop's true mean, and the training loss.
    let train_and_measure = |y: Vec<f64>, truth: &dyn Fn(usize) -> f64| {
        let ids = |rows: usize| texts("id", (0..rows).map(|row| Some(format!("row {row}"))));
        let model = fit(&numbers("y", y), &[names(&shops), ids(ROWS)], &options);
        assert!(model.inner.data.features[0].categories.as_ref().is_some_and(|ids| ids.len() == 0));
        let actual = predict(&model, &[names(&(0..4_000).collect::<Vec<_>>()), ids(4_000)], &Options::new());
        let squares: f64 = actual.iter().enumerate().map(|(shop, actual)| (actual - truth(shop)).powi(2)).sum();
        ((squares / 4_000.0).sqrt(), model.inner.data.summary.train_loss.unwrap())
    };
    // Ten rows, with noise whose standard deviation is 0.29, determine a shop's effect to within about 0.09.
    let signal = shops.iter().zip(&noise).map(|(&shop, noise)| effects[shop] + noise).collect();
    let (rmse, _) = train_and_measure(signal, &|shop| effects[shop] + 0.5);
    assert!(rmse < 0.11);
    // A leak would show as a training loss well below the noise's variance of 1/12.
    let (rmse, train_loss) = train_and_measure(noise.clone(), &|_| 0.5);
    assert!(rmse < 0.04 && train_loss > 0.95 / 12.0, "{rmse} {train_loss}");
}

struct CustomSquaredError;

impl Loss for CustomSquaredError {
    fn name(&self) -> &str {
        "mine"
    }

    fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64) {
        ((score - target).powi(2) / 2.0, score - target, 1.0)
    }

    fn accepts(&self, target: f64) -> bool {
        target >= 0.0
    }
}

#[test]
fn a_custom_loss_trains_like_the_equivalent_built_in_loss() {
    let x = uniform(7, 500);
    let (target, features) = (numbers("y", x.iter().map(|x| 1e6 + 100.0 * x * x)), [numbers("x", x)]);
    let options = options(json!({"n_trees": 10}));
    let custom = train_with_loss(&target, &features, &CustomSquaredError, &options, &()).unwrap().unwrap();
    let built_in = fit(&target, &features, &options);
    assert_near(&predict(&custom, &features, &Options::new()), &predict(&built_in, &features, &Options::new()), 1e-5);
    let error = train_with_loss(&numbers("y", [-2.0]), &features, &CustomSquaredError, &options, &()).unwrap_err();
    assert!(error.to_string().contains("-2"), "{error}");
}

#[test]
fn a_monitor_stops_training() {
    struct StopAtRoundThree(std::sync::atomic::AtomicUsize);
    impl Monitor for StopAtRoundThree {
        fn progress(&self, progress: &Progress) {
            self.0.store(progress.round, std::sync::atomic::Ordering::Relaxed);
        }
        fn cancelled(&self) -> bool {
            self.0.load(std::sync::atomic::Ordering::Relaxed) >= 3
        }
    }
    // Each of the runs that train in parallel finishes its current round.
    for threads in [1, 2] {
        let (monitor, options) = (StopAtRoundThree(0.into()), Options::new().with("threads", threads));
        let stopped = train(&numbers("y", uniform(8, 99)), &[numbers("x", uniform(9, 99))], &options, &monitor);
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Cancelled);
        assert!((3..3 + threads).contains(&monitor.0.into_inner()));
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let error_kind_of =
        |target: Column, features: &[Column], options| train(&target, features, &options, &()).unwrap_err().kind();
    let (y, x) = (|| numbers("y", [1.0, 2.0]), [numbers("x", [1.0])]);
    let wide: Vec<Column> = (0..100_001).map(|index| numbers(&format!("x{index}"), [1.0])).collect();
    assert_eq!(error_kind_of(y(), &wide, Options::new()), ErrorKind::Limit);
    assert_eq!(
        error_kind_of(texts("y", (0..1_001).map(|n| Some(format!("label {n}")))), &x, Options::new()),
        ErrorKind::Limit
    );
    assert_eq!(error_kind_of(y(), &x, Options::new().with("max_leaves", 65_536)), ErrorKind::Option);
    assert_eq!(error_kind_of(y(), &x, Options::new().with("n_trees", 1_000_001)), ErrorKind::Option);
    assert_eq!(error_kind_of(numbers("y", [1e300, -1e300]), &x, Options::new()), ErrorKind::Data);
}

#[test]
fn targets_in_extreme_units_give_the_same_predictions() {
    let x = uniform(10, 400);
    let features = [numbers("x", x.clone())];
    let scaled = |unit: f64| -> Vec<f64> {
        let model = fit(&numbers("y", x.iter().map(|x| unit * (9.0 * x).sin())), &features, &Options::new());
        predict(&model, &features, &Options::new()).iter().map(|actual| actual / unit).collect()
    };
    for unit in [2f64.powi(-300), 2f64.powi(300)] {
        assert_near(&scaled(unit), &scaled(1.0), 0.03);
    }
}
