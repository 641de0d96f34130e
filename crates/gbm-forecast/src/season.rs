//! Takes the seasons out of a series by classical decomposition, and finds a season where the times give none.

use crate::numbers::{filled, mean, moving_average};

/// How much each cycle counts beside the next. Each series takes the one that has foreseen its cycles best.
const DECAYS: [f64; 4] = [1.0, 0.8, 0.6, 0.35];

/// The effect of each phase of some seasons.
pub(crate) struct Seasonal {
    /// Whether effects are logarithms of factors, rather than terms.
    pub is_multiplicative: bool,
    effects: Vec<Vec<f64>>,
    /// The share of the variation around the trend that the strongest season explains.
    pub strength: f64,
}

impl Seasonal {
    /// The periods ascend.
    pub fn new(values: &[f64], periods: &[usize], is_multiplicative: bool) -> Self {
        let mut rest: Vec<f64> =
            if is_multiplicative { values.iter().map(|&value| libm::log(value)).collect() } else { values.into() };
        let mut seasonal = Self { is_multiplicative, effects: Vec::new(), strength: 0.0 };
        for &period in periods.iter().filter(|&&period| 2 * values.len() >= 3 * period + 2) {
            let trend = moving_average(&filled(&rest), period);
            let gaps: Vec<f64> = rest.iter().zip(trend).map(|(value, trend)| value - trend).collect();
            let (mut effects, strength) = effects(&gaps, period);
            let centre = match is_multiplicative {
                true => libm::log(mean(effects.iter().map(|&effect| libm::exp(effect)))),
                false => mean(effects.iter().copied()),
            };
            effects.iter_mut().for_each(|effect| *effect -= centre);
            rest.iter_mut().zip(effects.iter().cycle()).for_each(|(value, effect)| *value -= effect);
            effects.iter_mut().filter(|_| is_multiplicative).for_each(|effect| *effect = libm::exp(*effect));
            seasonal.effects.push(effects);
            seasonal.strength = seasonal.strength.max(strength);
        }
        seasonal
    }

    /// The factor or the term in one place, which may lie past the values.
    pub fn at(&self, place: usize) -> f64 {
        let each = self.effects.iter().map(|effects| effects[place % effects.len()]);
        if self.is_multiplicative { each.product() } else { each.sum() }
    }

    pub fn removed(&self, value: f64, place: usize) -> f64 {
        if self.is_multiplicative { value / self.at(place) } else { value - self.at(place) }
    }

    pub fn restored(&self, value: f64, place: usize) -> f64 {
        if self.is_multiplicative { value * self.at(place) } else { value + self.at(place) }
    }

    /// The largest factor over the smallest.
    pub fn range(&self) -> f64 {
        let range =
            |own: &Vec<f64>| own.iter().fold(0.0, |a: f64, &b| a.max(b)) / own.iter().fold(f64::MAX, |a, &b| a.min(b));
        if self.is_multiplicative { self.effects.iter().map(range).product() } else { 1.0 }
    }
}

/// The mean gap of each phase, drawn towards zero by as much as noise would explain, and the season's strength.
fn effects(gaps: &[f64], period: usize) -> (Vec<f64>, f64) {
    let with = |decay: f64| {
        // For each phase: the weighted sum of its gaps, of their weights, and of the squares of those.
        let (mut sums, mut missed, mut unit, mut count) = (vec![[0.0; 3]; period], 0.0, 0.0, 0.0);
        for (place, &gap) in gaps.iter().enumerate().filter(|(_, gap)| !gap.is_nan()) {
            let [sum, weight, squares] = &mut sums[place % period];
            if *weight > 0.0 {
                missed += (gap - *sum / *weight).powi(2);
                (unit, count) = (unit + 1.0 + *squares / (*weight * *weight), count + 1.0);
            }
            (*sum, *weight, *squares) = (decay * *sum + gap, decay * *weight + 1.0, decay * decay * *squares + 1.0);
        }
        (missed, if count > 0.0 { missed / unit } else { f64::INFINITY }, count, sums)
    };
    let tried = DECAYS.map(with);
    let least = tried.iter().fold(f64::MAX, |least, own| least.min(own.0)).max(f64::MIN_POSITIVE);
    let (mut effects, mut total, mut strength) = (vec![0.0; period], 0.0, 0.0);
    for (missed, noise, count, sums) in tried {
        let belief = libm::pow(least / missed.max(least), 0.25 * count);
        let seen = || sums.iter().filter(|own| own[1] > 0.0);
        let (spread, doubt) = (
            mean(seen().map(|own| (own[0] / own[1]).powi(2))),
            noise * mean(seen().map(|own| own[2] / (own[1] * own[1]))),
        );
        let mut own: Vec<f64> = sums.iter().map(|own| if own[1] > 0.0 { own[0] / own[1] } else { 0.0 }).collect();
        let (left, size) = if period >= 12 && doubt.is_finite() { pooled(&mut own, doubt) } else { (doubt, spread) };
        let kept = (1.0 - (1.0 + 1.0 / (period as f64).sqrt()) * left / size).max(0.0);
        effects.iter_mut().zip(own).for_each(|(effect, own)| *effect += belief * kept * own);
        (total, strength) = (total + belief, strength + belief * (1.0 - noise / (spread + noise)).max(0.0) * kept);
    }
    (effects.into_iter().map(|effect| effect / total).collect(), strength / total)
}

/// Draws each phase towards its neighbours, by as much as its error `doubt` explains of their differences.
/// Gives the squared error that is left, and the effects' mean square.
fn pooled(effects: &mut [f64], doubt: f64) -> (f64, f64) {
    let period = effects.len();
    let around = |at: usize| (effects[(at + period - 1) % period] + effects[at] + effects[(at + 1) % period]) / 3.0;
    let smooth: Vec<f64> = (0..period).map(around).collect();
    let rough = mean(effects.iter().zip(&smooth).map(|(own, smooth)| (own - smooth).powi(2)));
    let pull = if rough > 0.0 { (2.0 / 3.0 * doubt / rough).min(1.0) } else { 0.0 };
    effects.iter_mut().zip(smooth).for_each(|(own, smooth)| *own += pull * (smooth - *own));
    (doubt * (1.0 - pull * (4.0 - 2.0 * pull) / 3.0), mean(effects.iter().map(|own| own * own)))
}

/// The lag at which the changes of many series repeat most, if they do so by more than chance.
pub fn found<'a>(series: impl Iterator<Item = &'a [f64]>) -> Option<usize> {
    const LONGEST: usize = 400;
    let mut sums = vec![[0.0; 2]; LONGEST + 2];
    for values in series.take(500) {
        let values = &values[values.len().saturating_sub(6 * LONGEST)..];
        let changes: Vec<f64> = values.iter().zip(values.iter().skip(1)).map(|(a, b)| b - a).collect();
        let centre = mean(changes.iter().copied());
        let spread = mean(changes.iter().map(|own| (own - centre).powi(2)));
        for (lag, sums) in sums.iter_mut().enumerate().take(values.len() / 2).skip(1).filter(|_| spread > 0.0) {
            let products = changes.iter().zip(&changes[lag..]).map(|(a, b)| (a - centre) * (b - centre) / spread);
            products.filter(|own| !own.is_nan()).for_each(|own| *sums = [sums[0] + own, sums[1] + 1.0]);
        }
    }
    let likeness = |lag: usize| sums[lag][0] / sums[lag][1].max(1.0);
    let is_peak = |&lag: &usize| {
        likeness(lag) > (3.5 / sums[lag][1].sqrt()).max(0.08)
            && likeness(lag) >= likeness(lag - 1).max(likeness(lag + 1))
    };
    let best = (2..=LONGEST).filter(is_peak).map(likeness).fold(0.0, f64::max);
    (2..=LONGEST).filter(is_peak).find(|&lag| likeness(lag) > 0.7 * best)
}
