//! The curves of which one feature's effect is a sum.

use std::f64::consts::PI;

use gbm_tree::binning::FeatureBins;

use super::lbfgs::dot;

/// A number has this many curves: a flag for missing values, a straight line, and then waves along its ranks.
pub(super) const CURVES: usize = 8;
const FIRST_WAVE: usize = 2;
/// The line is flat beyond this many standard deviations, so that a few wild values do not set its slope.
const MAX_DEVIATIONS: f64 = 3.0;

/// What a coefficient describes. Those of one kind are expected to be of a like size.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Line,
    Wave,
    Category,
}

pub(super) enum Basis {
    /// The curves' heights in each bin. Over the rows, they have a mean of zero and are uncorrelated.
    Curves(Vec<[f64; CURVES]>),
    /// A coefficient for each bin, with its share of the rows. The effect is centred.
    Categories(Vec<f64>),
}

impl Basis {
    /// `shares` are those of the rows in each bin.
    pub fn new(feature_bins: &FeatureBins, shares: Vec<f64>) -> Self {
        let Some(edges) = &feature_bins.edges else { return Self::Categories(shares) };
        let (missing, dot) = (feature_bins.missing, |a: &[f64], b: &[f64]| {
            a.iter().zip(b).zip(&shares).map(|((a, b), share)| a * b * share).sum::<f64>()
        });
        let (present, mut below) = ((1.0 - shares[missing]).max(f64::MIN_POSITIVE), 0.0);
        let rank = |share: &f64| {
            below += share;
            libm::cos(PI * (below - share / 2.0) / present)
        };
        let first: Vec<f64> = shares[..missing].iter().map(rank).collect();
        let mut waves = vec![vec![1.0; missing], first.clone()];
        for next in 2..=CURVES - FIRST_WAVE {
            let height = |bin: usize| 2.0 * first[bin] * waves[next - 1][bin] - waves[next - 2][bin];
            waves.push((0..missing).map(height).collect());
        }
        let flag = waves.remove(0);
        let lines = [vec![1.0; missing + 1], flag, line(edges.centres(), &shares[..missing])];

        let (mut curves, mut heights) = (Vec::<(Vec<f64>, f64)>::new(), vec![[0.0; CURVES]; missing + 1]);
        for (index, mut curve) in lines.into_iter().chain(waves).enumerate() {
            curve.resize(missing + 1, 0.0);
            for (earlier, square) in &curves {
                let part = dot(&curve, earlier) / square;
                curve.iter_mut().zip(earlier).for_each(|(own, earlier)| *own -= part * earlier);
            }
            let square = dot(&curve, &curve);
            if square < 1e-9 {
                continue;
            }
            // Faster waves are lower, which makes the prior favour smooth effects.
            let scale = match index {
                0 => 0.0,
                1 => 2.0,
                2 => 1.0,
                _ => 1.0 / (index - FIRST_WAVE) as f64,
            };
            if index > 0 {
                heights.iter_mut().zip(&curve).for_each(|(heights, own)| heights[index - 1] = scale * own);
            }
            curves.push((curve, square));
        }
        Self::Curves(heights)
    }

    /// For each coefficient, its kind and the mean square of its curve.
    pub fn coefficients(&self, shares: &[f64]) -> Vec<(Kind, f64)> {
        match self {
            Self::Categories(shares) => shares.iter().map(|share| (Kind::Category, share * (1.0 - share))).collect(),
            Self::Curves(heights) => {
                let square = |at: usize| heights.iter().zip(shares).map(|(own, share)| own[at] * own[at] * share).sum();
                (0..CURVES).map(|at| (if at < FIRST_WAVE { Kind::Line } else { Kind::Wave }, square(at))).collect()
            }
        }
    }

    /// The effect in each bin.
    pub fn effect(&self, coefficients: &[f64]) -> Vec<f64> {
        match self {
            Self::Curves(heights) => heights.iter().map(|heights| dot(heights, coefficients)).collect(),
            Self::Categories(shares) => {
                let mean = dot(shares, coefficients);
                coefficients.iter().map(|own| own - mean).collect()
            }
        }
    }

    /// From the gradients in each bin, appends that of each coefficient.
    pub fn project(&self, gradients: impl Iterator<Item = f64>, total: f64, out: &mut Vec<f64>) {
        match self {
            Self::Categories(shares) => out.extend(gradients.zip(shares).map(|(own, share)| own - share * total)),
            Self::Curves(heights) => {
                let mut sums = [0.0; CURVES];
                for (gradient, heights) in gradients.zip(heights) {
                    sums.iter_mut().zip(heights).for_each(|(sum, height)| *sum += gradient * height);
                }
                out.extend(sums);
            }
        }
    }
}

/// The values in standard deviations from their mean. An infinity counts as the furthest finite value.
fn line(mut values: Vec<f64>, shares: &[f64]) -> Vec<f64> {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let (low, high) = (finite().next().unwrap_or(0.0), finite().next_back().unwrap_or(0.0));
    let (size, total) = (low.abs().max(high.abs()).max(f64::MIN_POSITIVE), shares.iter().sum::<f64>());
    values.iter_mut().for_each(|value| *value = value.max(low).min(high) / size);
    for _ in 0..3 {
        let mean = |term: &dyn Fn(f64) -> f64| {
            values.iter().zip(shares).map(|(&value, share)| term(value) * share).sum::<f64>() / total
        };
        let middle = mean(&|value| value);
        let deviation = mean(&|value| (value - middle) * (value - middle)).sqrt();
        if !deviation.is_normal() {
            return vec![0.0; values.len()];
        }
        values.iter_mut().for_each(|own| *own = ((*own - middle) / deviation).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS));
    }
    values
}
