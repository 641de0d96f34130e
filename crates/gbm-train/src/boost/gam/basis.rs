//! The basis of one column: the curves that its effect is a weighted sum of. Each curve has one value in each bin.
//!
//! Means and inner products here are over the training rows, so each bin is weighted by its fraction of those rows.

use std::f64::consts::PI;

use gbm_base::numeric::lbfgs::dot;
use gbm_tree::binning::FeatureBins;

/// A numeric column has two linear curves: a flag for whether the value is present, and a straight line.
const LINEAR_CURVES: usize = 2;
/// It also has this many cosine waves of the value's rank, with rising frequencies.
const WAVES: usize = 6;
const CURVES: usize = LINEAR_CURVES + WAVES;
/// The factor on the flag, relative to the line. The prior allows larger effects along a curve with a larger factor.
const FLAG_SCALE: f64 = 2.0;
/// A curve is dropped if its mean square is below this once the earlier curves have been subtracted from it.
const MIN_MEAN_SQUARE: f64 = 1e-9;
/// The line is flat beyond this many standard deviations, so that a few outliers do not set its slope.
const MAX_DEVIATIONS: f64 = 3.0;
/// Clipping outliers changes the mean and the standard deviation, so the line is standardised this many times.
const STANDARDISING_PASSES: usize = 3;

/// What a coefficient describes. The prior expects coefficients of one kind to be of a similar size.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CoefficientKind {
    Linear,
    Wave,
    Category,
}

impl CoefficientKind {
    pub const COUNT: usize = 3;
}

pub(super) enum Basis {
    /// The value of each curve in each bin. The curves have a mean of zero, and are uncorrelated.
    Numeric { curves_by_bin: Vec<[f64; CURVES]> },
    /// Each bin has a coefficient. A bin's effect is its coefficient minus the mean coefficient.
    Categorical { row_fractions: Vec<f64> },
}

impl Basis {
    /// Returns the basis of a column. `row_fractions` has each bin's fraction of the training rows.
    pub fn build(feature_bins: &FeatureBins, row_fractions: &[f64]) -> Self {
        let Some(edges) = &feature_bins.edges else { return Self::Categorical { row_fractions: row_fractions.into() } };
        // The bin of missing values is the last one. Every curve but the constant starts as 0 there.
        let missing_bin = feature_bins.missing_bin;
        let value_fractions = &row_fractions[..missing_bin];
        let constant = vec![1.0; missing_bin + 1];
        let flag = vec![1.0; missing_bin];
        let line = standardise(edges.centres(), value_fractions);
        let waves = cosine_waves(value_fractions, row_fractions[missing_bin]);

        // The constant goes first, which centres the other curves.
        // It is then left out, since the model has an intercept.
        let raw_curves = [constant, flag, line].into_iter().chain(waves);
        let curves = orthogonalise(raw_curves, missing_bin + 1, row_fractions).into_iter().skip(1);
        // Faster waves get smaller factors, which makes the prior favour smooth effects.
        let scales = [FLAG_SCALE, 1.0].into_iter().chain((1..=WAVES).map(|frequency| 1.0 / frequency as f64));
        let mut curves_by_bin = vec![[0.0; CURVES]; missing_bin + 1];
        for (index, (curve, scale)) in curves.zip(scales).enumerate() {
            let Some(curve) = curve else { continue };
            curves_by_bin.iter_mut().zip(&curve.values).for_each(|(curves, value)| curves[index] = scale * value);
        }
        Self::Numeric { curves_by_bin }
    }

    /// Returns the kind of each coefficient, and the mean square of its curve.
    pub fn kinds_and_mean_squares(&self, row_fractions: &[f64]) -> Vec<(CoefficientKind, f64)> {
        match self {
            Self::Categorical { .. } => {
                row_fractions.iter().map(|fraction| (CoefficientKind::Category, fraction * (1.0 - fraction))).collect()
            }
            Self::Numeric { curves_by_bin } => {
                let kind = |index| if index < LINEAR_CURVES { CoefficientKind::Linear } else { CoefficientKind::Wave };
                let mean_square = |index: usize| {
                    let bins = curves_by_bin.iter().zip(row_fractions);
                    bins.map(|(curves, fraction)| curves[index] * curves[index] * fraction).sum()
                };
                (0..CURVES).map(|index| (kind(index), mean_square(index))).collect()
            }
        }
    }

    /// Returns the effect of `coefficients` on the raw score in each bin.
    pub fn effect(&self, coefficients: &[f64]) -> Vec<f64> {
        match self {
            Self::Numeric { curves_by_bin } => curves_by_bin.iter().map(|curves| dot(curves, coefficients)).collect(),
            Self::Categorical { row_fractions } => {
                let mean = dot(row_fractions, coefficients);
                coefficients.iter().map(|coefficient| coefficient - mean).collect()
            }
        }
    }

    /// Appends to `gradient` the loss's derivative with respect to each coefficient.
    ///
    /// `bin_gradients` has the sum of the rows' gradients in each bin, and `total` is their sum over all the bins.
    pub fn append_gradient(&self, bin_gradients: impl Iterator<Item = f64>, total: f64, gradient: &mut Vec<f64>) {
        match self {
            Self::Categorical { row_fractions } => {
                let bins = bin_gradients.zip(row_fractions);
                gradient.extend(bins.map(|(bin_gradient, fraction)| bin_gradient - fraction * total));
            }
            Self::Numeric { curves_by_bin } => {
                let mut sums = [0.0; CURVES];
                for (bin_gradient, curves) in bin_gradients.zip(curves_by_bin) {
                    sums.iter_mut().zip(curves).for_each(|(sum, value)| *sum += bin_gradient * value);
                }
                gradient.extend(sums);
            }
        }
    }
}

struct Curve {
    /// The value in each bin.
    values: Vec<f64>,
    mean_square: f64,
}

/// Makes curves orthogonal by the modified Gram-Schmidt process, after padding each with zeros to `bins` values.
///
/// A curve that is a combination of earlier ones becomes `None`.
fn orthogonalise(raw_curves: impl Iterator<Item = Vec<f64>>, bins: usize, row_fractions: &[f64]) -> Vec<Option<Curve>> {
    let inner_product = |a: &[f64], b: &[f64]| -> f64 {
        a.iter().zip(b).zip(row_fractions).map(|((a, b), fraction)| a * b * fraction).sum()
    };
    let mut curves: Vec<Option<Curve>> = Vec::new();
    for mut values in raw_curves {
        values.resize(bins, 0.0);
        for earlier in curves.iter().flatten() {
            let projection = inner_product(&values, &earlier.values) / earlier.mean_square;
            values.iter_mut().zip(&earlier.values).for_each(|(value, earlier)| *value -= projection * earlier);
        }
        let mean_square = inner_product(&values, &values);
        curves.push(if mean_square < MIN_MEAN_SQUARE { None } else { Some(Curve { values, mean_square }) });
    }
    curves
}

/// Returns the curves `cos(k * pi * rank)`, for each frequency `k` from 1 to `WAVES`.
///
/// A bin's rank is the fraction of the present values that lie below the bin's middle row.
fn cosine_waves(value_fractions: &[f64], missing_fraction: f64) -> Vec<Vec<f64>> {
    let present_fraction = (1.0 - missing_fraction).max(f64::MIN_POSITIVE);
    let mut cumulative_fraction = 0.0;
    let cosine_of_rank = |fraction: &f64| {
        cumulative_fraction += fraction;
        libm::cos(PI * (cumulative_fraction - fraction / 2.0) / present_fraction)
    };
    let cosines: Vec<f64> = value_fractions.iter().map(cosine_of_rank).collect();
    // Chebyshev's recurrence gives each wave from the two before it, starting from the frequencies 0 and 1.
    let mut waves = vec![vec![1.0; cosines.len()], cosines.clone()];
    for frequency in 2..=WAVES {
        let value = |bin: usize| 2.0 * cosines[bin] * waves[frequency - 1][bin] - waves[frequency - 2][bin];
        waves.push((0..cosines.len()).map(value).collect());
    }
    waves.remove(0);
    waves
}

/// Returns the ascending `values` as standard deviations from their mean, clipped to `MAX_DEVIATIONS`.
///
/// An infinity counts as the nearest finite value. If the values do not vary, they all become 0.
fn standardise(mut values: Vec<f64>, row_fractions: &[f64]) -> Vec<f64> {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let (min, max) = (finite().next().unwrap_or(0.0), finite().next_back().unwrap_or(0.0));
    // Dividing by the largest magnitude keeps the squares from overflowing.
    let magnitude = min.abs().max(max.abs()).max(f64::MIN_POSITIVE);
    values.iter_mut().for_each(|value| *value = value.max(min).min(max) / magnitude);

    let total_fraction: f64 = row_fractions.iter().sum();
    for _ in 0..STANDARDISING_PASSES {
        let mean_of = |term: &dyn Fn(f64) -> f64| {
            let terms = values.iter().zip(row_fractions).map(|(&value, fraction)| term(value) * fraction);
            terms.sum::<f64>() / total_fraction
        };
        let mean = mean_of(&|value| value);
        let deviation = mean_of(&|value| (value - mean) * (value - mean)).sqrt();
        if !deviation.is_normal() {
            return vec![0.0; values.len()];
        }
        for value in &mut values {
            *value = ((*value - mean) / deviation).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS);
        }
    }
    values
}
