//! Gauss-Legendre quadrature on the interval from 0 to 1.

use std::f64::consts::PI;
use std::sync::OnceLock;

/// Returns the points, as `(t, weight)`, that integrate a product of fewer than `factors` positive linear factors.
///
/// A rule with half as many points as factors is exact. From 76 factors on, fewer points are enough: the error of `n`
/// points falls as `exp(-2 n^2 / factors)`, which is below rounding error at `n = 4.3 * sqrt(factors)`.
pub(super) fn rule_for(factors: usize) -> &'static [(f64, f64)] {
    const MAX_POINTS: usize = 5 * gbm_base::limits::TREE_DEPTH.isqrt();
    static RULES: [OnceLock<Vec<(f64, f64)>>; MAX_POINTS] = [const { OnceLock::new() }; MAX_POINTS];
    let exact = factors.div_ceil(2);
    let within_rounding = (4.3 * (factors as f64).sqrt()).ceil() as usize;
    let n_points = exact.min(within_rounding).max(1);
    RULES[n_points].get_or_init(|| (0..n_points).map(|index| point(index, n_points)).collect())
}

/// Returns one point of the rule with `n` points, and its weight. The point comes from a root of the Legendre
/// polynomial of degree `n`, which is found by Newton's method.
fn point(index: usize, n: usize) -> (f64, f64) {
    const NEWTON_STEPS: usize = 8;
    let mut x = libm::cos(PI * (index as f64 + 0.75) / (n as f64 + 0.5));
    let mut slope = 1.0;
    for _ in 0..NEWTON_STEPS {
        let (mut previous, mut value) = (1.0, x);
        for k in (2..=n).map(|k| k as f64) {
            (previous, value) = (value, ((2.0 * k - 1.0) * x * value - (k - 1.0) * previous) / k);
        }
        slope = n as f64 * (previous - x * value) / (1.0 - x * x);
        x -= value / slope;
    }
    ((1.0 - x) / 2.0, 1.0 / ((1.0 - x * x) * slope * slope))
}

#[test]
fn rules_integrate_products_of_linear_factors() {
    for factors in [1, 2, 3, 8, 15, 74, 76, 100, gbm_base::limits::TREE_DEPTH] {
        let degree = factors as i32 - 1;
        for k in [0, degree / 3, degree / 2] {
            // Each Bernstein polynomial integrates to 1 / (degree + 1).
            let choices: f64 = (0..k).map(|i| f64::from(degree - i) / f64::from(i + 1)).product();
            let term = |&(t, weight): &(f64, f64)| choices * t.powi(k) * (1.0 - t).powi(degree - k) * weight;
            let integral: f64 = rule_for(factors).iter().map(term).sum();
            assert!((integral * factors as f64 - 1.0).abs() < 1e-11, "{factors} factors, power {k}: {integral}");
        }
    }
}
