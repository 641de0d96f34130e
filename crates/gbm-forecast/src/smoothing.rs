//! The statistical forecast of one series: exponential smoothing, once its seasons are out.
//!
//! Nothing is optimised. Each kind of trend is run with several rates side by side, and those are averaged by how well
//! they have done. That is fast enough to be done afresh from every origin, so that no forecast has seen its future.

use crate::numbers::{mean, slope, weighted_mean};
use crate::outliers::tamed;
use crate::season::Seasonal;

const RATES: [f64; 8] = [0.03, 0.1, 0.18, 0.3, 0.45, 0.6, 0.8, 1.0];
/// How strongly past errors choose among rates, and among trends. The past says less about the next trend.
const CHOICE_OF_RATE: f64 = 0.5;
const CHOICE_OF_TREND: f64 = 0.15;

/// How a trend is learned and carried on.
#[derive(Clone, Copy)]
struct Trend {
    /// The share of the series' slope that it starts from.
    start: f64,
    /// The share of the level's correction that the trend takes too.
    rate: f64,
    damping: f64,
    /// Its weight before any value is seen.
    prior: f64,
    /// Whether its slope is a share of its level.
    compounds: bool,
}

/// None, the Theta method's, a full drift, two that are damped, and growth at a steady rate.
const TRENDS: [Trend; 6] = [
    Trend { start: 0.0, rate: 0.0, damping: 1.0, prior: 1.0, compounds: false },
    Trend { start: 0.5, rate: 0.0, damping: 1.0, prior: 2.0, compounds: false },
    Trend { start: 1.0, rate: 0.0, damping: 1.0, prior: 2.0, compounds: false },
    Trend { start: 1.0, rate: 0.08, damping: 0.98, prior: 1.0, compounds: false },
    Trend { start: 1.0, rate: 0.3, damping: 0.88, prior: 1.0, compounds: false },
    Trend { start: 0.0, rate: 0.0, damping: 0.99, prior: 0.1, compounds: true },
];
pub(crate) const KINDS: usize = TRENDS.len();

pub(crate) struct Smoothed {
    seasonal: Seasonal,
    /// The values that it has seen, without their seasons.
    pub adjusted: Vec<f64>,
    /// For each kind of trend: its weight, its level and its slope.
    pub states: [[f64; 3]; KINDS],
    /// The mean size of the recent errors one step ahead. It is above zero.
    pub noise: f64,
    /// How much of each error stays in the level.
    pub rate: f64,
    /// The logarithm of the factor by which it grows in a step, or 0 if some value is not positive.
    growth: f64,
}

impl Smoothed {
    /// The last of the values is not missing.
    pub fn new(values: &[f64], periods: &[usize]) -> Self {
        let longest = periods.iter().copied().filter(|&period| 2 * period <= values.len()).max().unwrap_or(0);
        let values = &values[values.len().saturating_sub((8 * longest).max(300))..];
        let values = &tamed(&values[values.iter().position(|value| !value.is_nan()).unwrap_or(0)..], periods)[..];
        let size = mean(values.iter().map(|value| value.abs()));
        let is_positive = values.iter().all(|&value| value.is_nan() || value > 0.01 * size);
        let seasonal = Seasonal::new(values, periods, is_positive);
        let adjusted: Vec<f64> =
            values.iter().enumerate().map(|(place, &value)| seasonal.removed(value, place)).collect();

        let memory = 1.0 - 1.0 / (60.0 + 4.0 * longest as f64);
        // A slope through few or noisy values is mostly chance.
        let count = adjusted.iter().filter(|value| !value.is_nan()).count() as f64;
        let slope_of = |values: &[f64]| slope(values, 1.0 - (1.0 - memory) * 0.5) * (1.0 - 2.0 / count).max(0.0).sqrt();
        let logs = || Vec::from_iter(adjusted.iter().map(|&value| libm::log(value)));
        let growth = if adjusted.iter().any(|&value| value <= 0.0) { 0.0 } else { slope_of(&logs()).clamp(-0.5, 0.5) };
        let slope = slope_of(&adjusted);
        let runs = TRENDS.map(|trend| run(&adjusted, trend, slope, libm::expm1(growth), memory));
        let least = runs.iter().flat_map(|run| run.missed).fold(f64::MAX, f64::min).max(f64::MIN_POSITIVE);
        let evidence = (1.0 - libm::pow(memory, count)) / (1.0 - memory);
        let (mut states, mut noise, mut rate) = ([[0.0; 3]; KINDS], 0.0, 0.0);
        for (index, (run, state)) in runs.iter().zip(&mut states).enumerate() {
            let best = run.missed.into_iter().fold(f64::MAX, f64::min).max(least);
            let beliefs = run.missed.map(|missed| libm::pow(best / missed.max(best), CHOICE_OF_RATE * evidence));
            let of = |values: &[f64; 8]| weighted_mean(values.iter().copied().zip(beliefs));
            *state = [
                TRENDS[index].prior * libm::pow(least / best, CHOICE_OF_TREND * evidence),
                of(&run.levels),
                of(&run.slopes),
            ];
            (noise, rate) = (noise + state[0] * of(&run.missed), rate + state[0] * of(&RATES));
        }
        let total: f64 = states.iter().map(|state| state[0]).sum();
        states.iter_mut().for_each(|state| state[0] /= total);
        // With few errors to go by, a share of the values' size stands in for them.
        let guess = if count < 6.0 { 0.3 * size / (count * count * count) } else { 0.0 };
        let noise = (noise / total + guess).max(1e-9 * size).max(f64::MIN_POSITIVE);
        Self { seasonal, adjusted, states, noise, rate: rate / total, growth }
    }

    /// One kind of trend's forecast, without the seasons.
    pub fn of_kind(&self, kind: usize, step: usize) -> f64 {
        let ([_, level, slope], damping) = (self.states[kind], TRENDS[kind].damping);
        let steps = |step: usize| match damping {
            1.0 => step as f64,
            _ => damping * (1.0 - libm::pow(damping, step as f64)) / (1.0 - damping),
        };
        match TRENDS[kind].compounds {
            // It grows for no longer than it has been seen to.
            true => level * libm::exp(self.growth * steps(step.min(self.adjusted.len()))),
            false => level + slope * steps(step),
        }
    }

    /// The forecast without the seasons.
    pub fn level(&self, step: usize) -> f64 {
        weighted_mean((0..KINDS).map(|kind| (self.of_kind(kind, step), self.states[kind][0])))
    }

    pub fn forecast(&self, step: usize) -> f64 {
        self.seasonal.restored(self.level(step), self.adjusted.len() - 1 + step)
    }

    /// The factor by which the season stretches a change in the level.
    pub fn stretch(&self, step: usize) -> f64 {
        if self.seasonal.is_multiplicative { self.seasonal.at(self.adjusted.len() - 1 + step) } else { 1.0 }
    }

    /// The size that errors are likely to have, before that factor.
    pub fn scale(&self, step: usize) -> f64 {
        self.noise * (1.0 + (self.rate * self.rate + 0.02) * (step - 1) as f64).sqrt()
    }

    pub fn seasonal(&self) -> &Seasonal {
        &self.seasonal
    }
}

/// Where one kind of trend ends, with each of [`RATES`].
struct Run {
    levels: [f64; 8],
    slopes: [f64; 8],
    /// The mean size of its errors, in which each counts `memory` times as much as the next.
    missed: [f64; 8],
}

fn run(values: &[f64], trend: Trend, slope: f64, growth: f64, memory: f64) -> Run {
    let mut run = Run { levels: [values[0]; 8], slopes: [trend.start * slope; 8], missed: [0.0; 8] };
    let (mut seen, mut weight) = (1.0, 0.0);
    for &value in &values[1..] {
        for lane in 0..8 {
            run.slopes[lane] =
                if trend.compounds { growth * run.levels[lane] } else { trend.damping * run.slopes[lane] };
            run.levels[lane] += run.slopes[lane];
        }
        if value.is_nan() {
            continue;
        }
        (seen, weight) = (seen + 1.0, memory * weight + 1.0);
        // At first, a level is the mean of all the values so far.
        let least = 1.0 / seen;
        for (lane, &rate) in RATES.iter().enumerate() {
            let error = value - run.levels[lane];
            run.missed[lane] = memory * run.missed[lane] + error.abs();
            run.levels[lane] += error * if rate > least { rate } else { least };
            run.slopes[lane] += error * rate * trend.rate;
        }
    }
    Run { missed: run.missed.map(|missed| missed / weight.max(1.0)), ..run }
}
