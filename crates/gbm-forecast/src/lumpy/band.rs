//! Puts a band around the mean of a lumpy series.
//!
//! A value above zero is a *sale*. A higher mean makes a sale likelier, as if customers arrived at random, and the rest
//! of the rise makes it larger. The quantiles of its size are those of the past sales.

use crate::forecast::Prediction;
use crate::statistics::mean;

/// The sales are measured over this many of the latest entries, or over more if those hold too few.
const MIN_ENTRIES: usize = 200;
const MIN_SALES: usize = 30;
/// Beyond the largest past sale, sizes are taken to spread by at least this fraction of it.
const MIN_SPREAD: f64 = 0.2;

/// How often a series sells, and how much.
pub(crate) struct Sizes {
    /// The chance of no sale is `exp(-arrivals_per_unit * mean)`.
    arrivals_per_unit: f64,
    /// Each past sale over the size that was expected of it, in ascending order.
    ratios: Vec<f64>,
}

impl Sizes {
    /// Measures the latest values. `expected` returns the mean that was expected at an index, or NaN.
    pub fn measure(values: &[f64], expected: impl Fn(usize) -> f64) -> Self {
        let earliest_sale = (0..values.len()).rev().filter(|&index| values[index] > 0.0).nth(MIN_SALES);
        let start = earliest_sale.unwrap_or(0).min(values.len().saturating_sub(MIN_ENTRIES));
        Self::measure_all(&values[start..], |index| expected(start + index))
    }

    /// Measures all the values.
    pub fn measure_all(values: &[f64], expected: impl Fn(usize) -> f64) -> Self {
        let average = mean(values.iter().copied());
        let known = values.iter().enumerate().filter(|(_, value)| !value.is_nan());
        let pairs: Vec<(f64, f64)> = known
            .map(|(index, &value)| (value, Some(expected(index)).filter(|&mean| mean > 0.0).unwrap_or(average)))
            .collect();
        let n_sales = pairs.iter().filter(|(value, _)| *value > 0.0).count() as f64;
        let mut sizes = Self { arrivals_per_unit: 0.0, ratios: Vec::new() };
        if n_sales == 0.0 || average <= 0.0 {
            return sizes;
        }
        // Newton's method finds the arrivals that give the number of sales. It approaches them from below.
        let wanted = n_sales.min(pairs.len() as f64 - 0.25);
        for _ in 0..12 {
            let (mut n_expected, mut slope) = (0.0, 0.0);
            for &(_, mean) in &pairs {
                let no_sale = libm::exp(-sizes.arrivals_per_unit * mean);
                (n_expected, slope) = (n_expected + 1.0 - no_sale, slope + mean * no_sale);
            }
            sizes.arrivals_per_unit += (wanted - n_expected) / slope;
            if wanted - n_expected < 0.1 {
                break;
            }
        }
        let sales = pairs.iter().filter(|(value, _)| *value > 0.0);
        sizes.ratios = sales.map(|&(value, mean)| value * sizes.chance_of_sale(mean) / mean).collect();
        sizes.ratios.sort_unstable_by(f64::total_cmp);
        sizes
    }

    fn chance_of_sale(&self, mean: f64) -> f64 {
        -libm::expm1(-self.arrivals_per_unit * mean)
    }

    /// Returns a quantile of the size of a sale, over its expected size.
    fn ratio(&self, level: f64) -> f64 {
        let (count, largest) = (self.ratios.len(), self.ratios[self.ratios.len() - 1]);
        let rank = level * (count + 1) as f64;
        if rank >= count as f64 {
            let spread = (largest - self.ratios[count * 3 / 4]).max(MIN_SPREAD * largest);
            return largest - spread * libm::log((count + 1) as f64 - rank);
        }
        let below = (rank as usize).checked_sub(1).map_or(0.0, |index| self.ratios[index]);
        below + rank.fract() * (self.ratios[rank as usize] - below)
    }

    /// Returns a mean with its band. If zeros are too common to leave out, the band starts at 0, and all the values
    /// that it misses lie above it.
    pub fn predict(&self, mean: f64, coverage: f64) -> Prediction {
        let forecast = mean.max(0.0);
        let (chance, miss) = (self.chance_of_sale(forecast), 1.0 - coverage);
        // This returns the value that is exceeded with a given chance.
        let exceeded =
            |tail: f64| if tail < chance { self.ratio(1.0 - tail / chance) * forecast / chance } else { 0.0 };
        let lower = exceeded(1.0 - miss / 2.0);
        let upper = exceeded(if lower > 0.0 { miss / 2.0 } else { miss });
        Prediction { forecast, lower: lower.min(forecast), upper: upper.max(forecast) }
    }
}
