//! Estimates the *rate* of a lumpy series: its mean value where the factor is 1.
//!
//! A rate is a weighted sum of the values over the same sum of the factors, so it is unbiased. Several speeds of
//! forgetting run side by side. They are averaged by how well they forecast this series, and all the others.

const N_SPEEDS: usize = 8;
/// The fraction of its weight that each earlier value loses in a step.
const SPEEDS: [f64; N_SPEEDS] = [0.0005, 0.003, 0.008, 0.02, 0.045, 0.1, 0.22, 0.5];
/// Errors are forgotten at this speed.
const ERROR_SPEED: f64 = 0.002;
/// The fraction of a log likelihood that counts as evidence. Errors are correlated, and an average is safer than a
/// choice.
const SELECTIVITY: f64 = 0.5;
/// All the series together count as much as this many, and one of them gives them at most this much evidence.
const MAX_SHARED_COUNT: f64 = 4.0;
const MAX_SHARED_EVIDENCE: f64 = 4.0;

/// The evidence against each speed: the logarithm of the factor by which it falls behind the best.
pub(super) type Evidence = [f64; N_SPEEDS];

/// Yields the rate at each speed from the first 0, 1, 2 and so on of the values, up to all of them.
fn rates_by_speed<'a>(values: &'a [f64], factors: &'a [f64]) -> impl Iterator<Item = [f64; N_SPEEDS]> {
    let (mut totals, mut exposures) = ([0.0; N_SPEEDS], [0.0; N_SPEEDS]);
    let later = values.iter().zip(factors).map(move |(&value, &factor)| {
        if !value.is_nan() {
            for i in 0..N_SPEEDS {
                // An entry at which little was expected says little, so little is forgotten for it.
                let kept = 1.0 - SPEEDS[i] * factor.min(1.0);
                totals[i] = kept * totals[i] + value;
                exposures[i] = kept * exposures[i] + factor;
            }
        }
        std::array::from_fn(|i| totals[i] / exposures[i])
    });
    std::iter::once([f64::NAN; N_SPEEDS]).chain(later)
}

/// Compares the speeds by their squared errors over the `horizon` steps after each past entry.
pub(super) fn evidence(values: &[f64], factors: &[f64], horizon: usize) -> Evidence {
    // The squared error of a rate r is Σv² - 2rΣvf + r²Σf². These are the running totals of the three sums, and a
    // count.
    let mut sums = vec![[0.0; 4]];
    for (&value, &factor) in values.iter().zip(factors) {
        let terms = if value.is_nan() { [0.0; 4] } else { [value * value, value * factor, factor * factor, 1.0] };
        let previous = sums[sums.len() - 1];
        sums.push(std::array::from_fn(|i| previous[i] + terms[i]));
    }
    let (mut losses, mut count) = ([0.0; N_SPEEDS], 0.0);
    for (origin, rates) in rates_by_speed(values, factors).enumerate().filter(|(_, rates)| rates[0] > 0.0) {
        let end = (origin + horizon).min(values.len());
        let [squares, products, exposure, n_values] = std::array::from_fn(|i| sums[end][i] - sums[origin][i]);
        for (loss, rate) in losses.iter_mut().zip(rates) {
            *loss = (1.0 - ERROR_SPEED) * *loss + (squares - rate * (2.0 * products - rate * exposure)).max(0.0);
        }
        count = (1.0 - ERROR_SPEED) * count + n_values / horizon as f64;
    }
    let least = losses.into_iter().fold(f64::MAX, f64::min).max(f64::MIN_POSITIVE);
    losses.map(|loss| SELECTIVITY * 0.5 * count * (libm::log(loss.max(least)) - libm::log(least)))
}

/// Returns what all the series say about the speeds.
pub(super) fn shared_evidence(all_evidence: &[Evidence]) -> Evidence {
    let weight = (MAX_SHARED_COUNT / all_evidence.len() as f64).min(1.0);
    std::array::from_fn(|i| weight * all_evidence.iter().map(|own| own[i].min(MAX_SHARED_EVIDENCE)).sum::<f64>())
}

/// Returns the rate from the first 0, 1, 2 and so on of the values, up to all of them. It is NaN before the first
/// value.
pub(super) fn rates(values: &[f64], factors: &[f64], own: Evidence, shared: Evidence) -> Vec<f64> {
    let evidence: Evidence = std::array::from_fn(|i| own[i] + shared[i]);
    let least = evidence.into_iter().fold(f64::MAX, f64::min);
    let weights = evidence.map(|evidence| libm::exp(least - evidence));
    let total_weight: f64 = weights.iter().sum();
    let average = |rates: [f64; N_SPEEDS]| rates.iter().zip(weights).map(|(rate, weight)| rate * weight).sum::<f64>();
    rates_by_speed(values, factors).map(|rates| average(rates) / total_weight).collect()
}
