//! Turns features into the columns that members read. Each column has a mean near 0, and a spread of at most about 1.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use gbm_base::numeric::math::precise_ln;
use gbm_base::numeric::simd::dispatch;
use serde::{Deserialize, Serialize};

use crate::algebra::Matrix;

/// The most columns for all the features together, and for the categories of one feature.
const MAX_COLUMNS: usize = 256;
const MAX_CATEGORIES: usize = 64;
/// A number gets a second, logarithmic column if that brings it this much nearer to a bell curve. The measure is the
/// correlation of its quantiles with the curve's.
const MIN_GAIN_OF_LOGARITHM: f64 = 0.02;
const N_QUANTILES: usize = 200;

/// One feature's value on each row: a number or a category's code, or NaN if it is missing.
pub struct FeatureValues {
    pub feature: u32,
    pub is_categorical: bool,
    pub values: Vec<f64>,
}

/// The columns. Those of one feature are adjacent, and the most important features come first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inputs(Vec<Input>);

/// A column whose value is `(transform(value) - mean) * factor`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Input {
    feature: u32,
    transform: Transform,
    mean: f64,
    factor: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Transform {
    /// The number, clamped to a range.
    Number([f64; 2]),
    /// The inverse hyperbolic sine of `(number - origin) / unit`, which is a logarithm far from the origin.
    Logarithm {
        range: [f64; 2],
        origin: f64,
        unit: f64,
    },
    IsMissing,
    /// Whether the category has this code.
    IsCategory(u32),
}

impl Transform {
    /// Returns NaN for a missing number.
    #[inline(always)]
    fn apply(self, value: f64) -> f64 {
        let clamp = |[low, high]: [f64; 2]| {
            if value < low {
                low
            } else if value > high {
                high
            } else {
                value
            }
        };
        match self {
            Self::Number(range) => clamp(range),
            Self::Logarithm { range, origin, unit } => {
                let distance = (clamp(range) - origin) / unit;
                precise_ln(distance.abs() + distance.mul_add(distance, 1.0).sqrt()).copysign(distance)
            }
            Self::IsMissing => value.is_nan().into(),
            Self::IsCategory(code) => (value == f64::from(code)).into(),
        }
    }
}

impl Input {
    /// Standardises a transform of a feature. Returns `None` if it does not vary.
    fn fit(feature: &FeatureValues, transform: Transform, spread: Option<f64>) -> Option<Self> {
        let known = feature.values.iter().map(|&value| transform.apply(value)).filter(|value| !value.is_nan());
        let (mean, deviation) = mean_and_deviation(&Vec::from_iter(known));
        let factor = spread.map_or(1.0, |spread| spread / deviation);
        (deviation.is_normal() && factor.is_normal()).then_some(Self {
            feature: feature.feature,
            transform,
            mean,
            factor,
        })
    }

    /// A missing number gets the mean.
    #[inline(always)]
    fn encode(self, value: f64) -> f32 {
        let standard = (self.transform.apply(value) - self.mean) * self.factor;
        if standard.is_finite() { standard as f32 } else { 0.0 }
    }
}

fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    // Measuring from the first value gives a constant a deviation of exactly 0.
    let (first, count) = (values.first().copied().unwrap_or(0.0), values.len() as f64);
    let mean = values.iter().map(|value| value - first).sum::<f64>() / count;
    (first + mean, (values.iter().map(|value| (value - first - mean).powi(2)).sum::<f64>() / count).sqrt())
}

impl Inputs {
    /// Chooses the columns of `features`, the most important of which must come first. Returns `None` if none varies.
    /// A number may pass its range in `features` by the fraction `reach` of that range, and is clamped beyond that.
    pub fn fit(features: &[FeatureValues], reach: f64) -> Option<Self> {
        let columns_of = |feature: &FeatureValues| match feature.is_categorical {
            true => category_columns(feature),
            false => number_columns(feature, reach),
        };
        let mut by_feature: Vec<Vec<Input>> = features.iter().map(columns_of).collect();
        // The rarest categories of the features with the most columns are dropped first.
        while by_feature.iter().map(Vec::len).sum::<usize>() > MAX_COLUMNS {
            by_feature.iter_mut().max_by_key(|columns| columns.len())?.pop();
        }
        Some(Self(by_feature.concat())).filter(|inputs| inputs.len() > 0)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns each feature that is read, and its columns.
    pub fn features(&self) -> Vec<(usize, Range<usize>)> {
        let mut end = 0;
        let describe = |inputs: &[Input]| {
            end += inputs.len();
            (inputs[0].feature as usize, end - inputs.len()..end)
        };
        self.0.chunk_by(|a, b| a.feature == b.feature).map(describe).collect()
    }

    /// Returns the columns of some rows. `fill(feature, values)` must write a feature's value on each of them.
    pub fn encode(&self, n_rows: usize, mut fill: impl FnMut(usize, &mut [f64])) -> Matrix {
        let mut matrix = Matrix::zeros(n_rows, self.len());
        let (mut values, mut encoded) = (vec![0.0; n_rows], vec![0.0; n_rows]);
        for (feature, columns) in self.features() {
            fill(feature, &mut values);
            for column in columns {
                let input = self.0[column];
                let [no, yes] = [0.0, 1.0].map(|flag| ((flag - input.mean) * input.factor) as f32);
                let pairs = encoded.iter_mut().zip(&values);
                dispatch(
                    #[inline(always)]
                    |_| match input.transform {
                        Transform::IsCategory(code) => {
                            pairs.for_each(|(out, &value)| *out = if value == f64::from(code) { yes } else { no });
                        }
                        _ => {
                            for (out, &value) in pairs {
                                *out = input.encode(value);
                            }
                        }
                    },
                );
                matrix.rows_mut().zip(&encoded).for_each(|(row, &value)| row[column] = value);
            }
        }
        matrix
    }

    /// Gives the features and their categories new numbers. `new_code` takes a feature's old number and an old code.
    pub fn renumber(&mut self, new_feature: impl Fn(u32) -> u32, new_code: impl Fn(u32, u32) -> u32) {
        for Input { feature, transform, .. } in &mut self.0 {
            if let Transform::IsCategory(code) = transform {
                *code = new_code(*feature, *code);
            }
            *feature = new_feature(*feature);
        }
    }
}

/// Returns a column for each of the commonest categories, with the commonest first. A missing value counts as one.
fn category_columns(feature: &FeatureValues) -> Vec<Input> {
    let mut counts = BTreeMap::<Option<u32>, usize>::new();
    feature.values.iter().for_each(|&code| *counts.entry((!code.is_nan()).then_some(code as u32)).or_default() += 1);
    let max_columns = if counts.len() == 2 { 1 } else { MAX_CATEGORIES };
    let mut counts: Vec<_> = counts.into_iter().filter(|&(_, count)| count > 1).collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    let to_column = |(code, _): (Option<u32>, usize)| {
        Input::fit(feature, code.map_or(Transform::IsMissing, Transform::IsCategory), None)
    };
    counts.into_iter().take(max_columns).filter_map(to_column).collect()
}

fn number_columns(feature: &FeatureValues, reach: f64) -> Vec<Input> {
    let mut columns = Vec::new();
    let mut sorted: Vec<f64> = feature.values.iter().copied().filter(|value| value.is_finite()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    if let [min, .., max] = sorted[..] {
        let range = [min - reach * (max - min), max + reach * (max - min)];
        if sorted.iter().all(|&value| value == min || value == max) {
            columns.extend(
                Input::fit(feature, Transform::Number([min, max]), Some(1.0))
                    .map(|input| Input { factor: 1.0 / (max - min), ..input }),
            );
        } else {
            let logarithm = best_logarithm(&sorted, range);
            let spread = Some(if logarithm.is_some() { 0.5_f64.sqrt() } else { 1.0 });
            let transforms = logarithm.into_iter().chain([Transform::Number(range)]);
            columns.extend(transforms.filter_map(|transform| Input::fit(feature, transform, spread)));
        }
    }
    columns.extend(Input::fit(feature, Transform::IsMissing, None));
    columns
}

/// Returns the logarithm that makes some sorted numbers most like a bell curve, unless they are near enough already.
fn best_logarithm(sorted: &[f64], range: [f64; 2]) -> Option<Transform> {
    let levels = (0..N_QUANTILES).map(|index| (index as f64 + 0.5) / N_QUANTILES as f64);
    let mut quantiles: Vec<f64> = levels.clone().map(|level| sorted[(level * sorted.len() as f64) as usize]).collect();
    // A single wild value would squeeze all the others into a corner of the plain column.
    (quantiles[0], quantiles[N_QUANTILES - 1]) = (sorted[0], sorted[sorted.len() - 1]);
    // Tukey's lambda distribution with this power is close to the normal one.
    let bell: Vec<f64> = levels.map(|level| libm::pow(level, 0.14) - libm::pow(1.0 - level, 0.14)).collect();
    let bell_deviation = mean_and_deviation(&bell).1;
    let correlation = |transform: Transform| {
        let values: Vec<f64> = quantiles.iter().map(|&value| transform.apply(value)).collect();
        let (mean, deviation) = mean_and_deviation(&values);
        let covariance = values.iter().zip(&bell).map(|(value, bell)| (value - mean) * bell).sum::<f64>();
        covariance / (N_QUANTILES as f64 * deviation * bell_deviation)
    };
    let (mut best, mut best_correlation) = (None, correlation(Transform::Number(range)) + MIN_GAIN_OF_LOGARITHM);
    for origin in [quantiles[N_QUANTILES / 2], quantiles[0], quantiles[N_QUANTILES - 1]] {
        let mut distances: Vec<f64> =
            quantiles.iter().map(|value| (value - origin).abs()).filter(|&d| d > 0.0).collect();
        distances.sort_unstable_by(f64::total_cmp);
        for fraction in [1.0, 0.3, 0.1] {
            let transform = Transform::Logarithm { range, origin, unit: fraction * distances[distances.len() / 2] };
            if correlation(transform) > best_correlation {
                (best, best_correlation) = (Some(transform), correlation(transform));
            }
        }
    }
    best
}
