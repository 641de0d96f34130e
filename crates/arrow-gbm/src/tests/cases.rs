//! Answers that are known by hand, or from a plain reference.

use gbm_base::{Column, ErrorKind, Monitor, Progress};
use gbm_model::Options;
use gbm_tree::Loss;
use serde_json::json;

use super::tables::*;
use crate::{train, train_with_loss};

fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    found.iter().zip(expected).for_each(|(a, b)| assert!((a - b).abs() <= tolerance, "{a} is not {b}"));
}

fn uniform(seed: u64, rows: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..rows).map(|_| random.f64()).collect()
}

#[test]
fn three_salaries() {
    let features = [numbers("experience", [2.0, 3.0, 4.0]), texts("degree", ["BE", "Masters", "PhD"].map(Some))];
    let options = plain(json!({"n_trees": 2, "max_leaves": 3, "learning_rate": 0.1}));
    let model = fit(&numbers("salary", [50.0, 70.0, 60.0]), &features, &options);
    for (rounds, expected) in [[60.0, 60.0, 60.0], [59.0, 61.0, 60.0], [58.1, 61.9, 60.0]].iter().enumerate() {
        assert_near(&predict(&model, &features, &Options::new().with("n_trees", rounds)), expected, 1e-9);
    }
}

/// Boosted stumps in plain floats, on one feature whose values are `0..values`.
fn float_stumps(x: &[usize], y: &[f64], weight: &[f64], values: usize, rounds: usize) -> Vec<f64> {
    let total: f64 = weight.iter().sum();
    let mut fitted = vec![y.iter().zip(weight).map(|(y, w)| y * w).sum::<f64>() / total; values];
    for _ in 0..rounds {
        let (mut pulls, mut masses) = (vec![0.0; values], vec![0.0; values]);
        for ((&x, y), w) in x.iter().zip(y).zip(weight) {
            pulls[x] += w * (y - fitted[x]);
            masses[x] += w;
        }
        let sides = |cut| {
            [0..cut, cut..values]
                .map(|side| (pulls[side.clone()].iter().sum::<f64>(), masses[side].iter().sum::<f64>()))
        };
        let worth = |cut: &usize| sides(*cut).iter().map(|(pull, mass)| pull * pull / mass).sum::<f64>();
        let cut = (1..values).max_by(|a, b| worth(a).total_cmp(&worth(b))).unwrap();
        let steps = sides(cut).map(|(pull, mass)| 0.5 * pull / mass);
        fitted.iter_mut().enumerate().for_each(|(x, fitted)| *fitted += steps[usize::from(x >= cut)]);
    }
    fitted
}

#[test]
fn large_tables_heavy_tails_and_spread_weights_match_plain_floats() {
    const ROWS: usize = 150_000;
    let x: Vec<usize> = uniform(1, ROWS).iter().map(|u| (u * 20.0) as usize).collect();
    let calm: Vec<f64> = x.iter().zip(uniform(2, ROWS)).map(|(&x, u)| (x as f64).sqrt() + u).collect();
    let mut spiked = calm.clone();
    spiked[7] = 3e5;
    let spread: Vec<f64> = uniform(3, ROWS).iter().map(|u| 10f64.powf(6.0 * u.powi(40))).collect();
    for (y, weight) in [(&calm, &vec![1.0; ROWS]), (&spiked, &vec![1.0; ROWS]), (&calm, &spread)] {
        let options = plain(json!({"n_trees": 6, "max_leaves": 2, "learning_rate": 0.5}));
        let options = options.with_column("weight", numbers("w", weight.clone()));
        let model = fit(&numbers("y", y.clone()), &[numbers("x", x.iter().map(|&x| x as f64))], &options);
        let found = predict(&model, &[numbers("x", (0..20).map(f64::from))], &Options::new());
        assert_near(&found, &float_stumps(&x, y, weight, 20, 6), 1e-4);
    }
}

#[test]
fn many_categories_are_learned_without_leaking_the_target() {
    const ROWS: usize = 40_000;
    let names = |codes: &[usize]| texts("shop", codes.iter().map(|code| Some(format!("shop {code}"))));
    let shops: Vec<usize> = uniform(4, ROWS).iter().map(|u| (u * 4_000.0) as usize).collect();
    let (effects, noise) = (uniform(5, 4_000), uniform(6, ROWS));
    let options = options(json!({"n_trees": 60, "learning_rate": 0.2}));
    let error = |y: Vec<f64>, truth: &dyn Fn(usize) -> f64| {
        let ids = |rows: usize| texts("id", (0..rows).map(|row| Some(format!("row {row}"))));
        let model = fit(&numbers("y", y), &[names(&shops), ids(ROWS)], &options);
        assert!(model.inner.data.features[0].categories.as_ref().is_some_and(|ids| ids.len() == 0));
        let found = predict(&model, &[names(&(0..4_000).collect::<Vec<_>>()), ids(4_000)], &Options::new());
        let squares: f64 = found.iter().enumerate().map(|(shop, found)| (found - truth(shop)).powi(2)).sum();
        ((squares / 4_000.0).sqrt(), model.inner.data.summary.train_loss.unwrap())
    };
    // Ten rows with a noise of 0.29 fix a shop's effect to about 0.09.
    let signal = shops.iter().zip(&noise).map(|(&shop, noise)| effects[shop] + noise).collect();
    assert!(error(signal, &|shop| effects[shop] + 0.5).0 < 0.11);
    // A leak would show as a training loss well below the noise's variance of 1/12.
    let (error, train_loss) = error(noise.clone(), &|_| 0.5);
    assert!(error < 0.04 && train_loss > 0.95 / 12.0, "{error} {train_loss}");
}

struct Squared;

impl Loss for Squared {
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
fn a_loss_of_ones_own_trains_as_the_same_built_in_one_does() {
    let x = uniform(7, 500);
    let (target, features) = (numbers("y", x.iter().map(|x| 1e6 + 100.0 * x * x)), [numbers("x", x)]);
    let options = options(json!({"n_trees": 10}));
    let own = train_with_loss(&target, &features, &Squared, &options, &()).unwrap().unwrap();
    let built_in = fit(&target, &features, &options);
    assert_near(&predict(&own, &features, &Options::new()), &predict(&built_in, &features, &Options::new()), 1e-5);
    let refused = train_with_loss(&numbers("y", [-2.0]), &features, &Squared, &options, &()).unwrap_err();
    assert!(refused.to_string().contains("-2"), "{refused}");
}

#[test]
fn a_monitor_stops_training() {
    struct StopAtThree(std::sync::atomic::AtomicUsize);
    impl Monitor for StopAtThree {
        fn progress(&self, progress: &Progress) {
            self.0.store(progress.round, std::sync::atomic::Ordering::Relaxed);
        }
        fn cancelled(&self) -> bool {
            self.0.load(std::sync::atomic::Ordering::Relaxed) >= 3
        }
    }
    // Runs that go side by side each finish the round that they are in.
    for threads in [1, 2] {
        let (monitor, options) = (StopAtThree(0.into()), Options::new().with("threads", threads));
        let stopped = train(&numbers("y", uniform(8, 99)), &[numbers("x", uniform(9, 99))], &options, &monitor);
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Cancelled);
        assert!((3..3 + threads).contains(&monitor.0.into_inner()));
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let kind =
        |target: Column, features: &[Column], options| train(&target, features, &options, &()).unwrap_err().kind();
    let (y, x) = (|| numbers("y", [1.0, 2.0]), [numbers("x", [1.0])]);
    let wide: Vec<Column> = (0..100_001).map(|index| numbers(&format!("x{index}"), [1.0])).collect();
    assert_eq!(kind(y(), &wide, Options::new()), ErrorKind::Limit);
    assert_eq!(kind(texts("y", (0..1_001).map(|n| Some(format!("label {n}")))), &x, Options::new()), ErrorKind::Limit);
    assert_eq!(kind(y(), &x, Options::new().with("max_leaves", 65_536)), ErrorKind::Option);
    assert_eq!(kind(y(), &x, Options::new().with("n_trees", 1_000_001)), ErrorKind::Option);
    assert_eq!(kind(numbers("y", [1e300, -1e300]), &x, Options::new()), ErrorKind::Data);
}

#[test]
fn targets_in_extreme_units_are_learned_as_well() {
    let x = uniform(10, 400);
    let features = [numbers("x", x.clone())];
    let scaled = |unit: f64| -> Vec<f64> {
        let model = fit(&numbers("y", x.iter().map(|x| unit * (9.0 * x).sin())), &features, &Options::new());
        predict(&model, &features, &Options::new()).iter().map(|found| found / unit).collect()
    };
    for unit in [2f64.powi(-300), 2f64.powi(300)] {
        assert_near(&scaled(unit), &scaled(1.0), 0.02);
    }
}
