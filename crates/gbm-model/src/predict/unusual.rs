//! The input checks, which find features whose values at prediction are mostly unlike their values in training.
//!
//! The checks read a small sample of every watched feature. They read a larger sample only if at least half of the
//! small one is unusual. So their cost does not grow with the number of rows.

use gbm_base::Monitor;
use gbm_base::data::{MISSING_CODE, Rows};
use gbm_base::monitor::{ScoredRows, UnusualCounts};
use gbm_base::numeric::math::mix;

use super::ScoringInputs;
use super::expectation::{Expectation, ExpectedValues};

const FIRST_SAMPLE_ROWS: usize = 8;
const SECOND_SAMPLE_ROWS: usize = 512;

impl ScoringInputs<'_> {
    /// Tells the monitor that these rows are being scored, and which features are unusual on them.
    pub fn report_unusual(&self, rows: &Rows, monitor: &dyn Monitor) {
        if rows.len() == 0 {
            return;
        }
        let (mut first_buffer, mut second_buffer) = ([0; FIRST_SAMPLE_ROWS], None);
        let first_sample = sample(rows, &mut first_buffer);
        let mut unusual = Vec::new();
        for expected in self.model.expectations() {
            let unusual_counts = self.unusual_counts::<FIRST_SAMPLE_ROWS>(expected, &first_sample);
            if 2.0 * unusual_counts.total() < first_sample.len() as f64 {
                continue;
            }
            let second_sample = sample(rows, second_buffer.get_or_insert([0; SECOND_SAMPLE_ROWS]));
            let scale = rows.len() as f64 / second_sample.len() as f64;
            let unusual_counts = self.unusual_counts::<SECOND_SAMPLE_ROWS>(expected, &second_sample).scaled(scale);
            unusual.push((self.model.data.features[expected.feature].name.as_str(), unusual_counts));
        }
        monitor.scored(&ScoredRows { model: std::ptr::from_ref(self.model).addr(), rows: rows.len(), unusual });
    }

    /// Counts each kind of unusual value of one feature. `rows` must not have more than `MAX_ROWS` rows.
    fn unusual_counts<const MAX_ROWS: usize>(&self, expected: &Expectation, rows: &Rows) -> UnusualCounts {
        let (feature, input) = (&self.model.data.features[expected.feature], self.input(expected.feature));
        let (mut missing, mut unusual_counts) = (0, UnusualCounts::default());
        if feature.has_tokens() {
            let token_sets = self.token_sets(expected.feature, rows);
            missing = (0..rows.len()).filter(|&index| token_sets.get(index).is_none()).count();
        } else if feature.categories.is_some() {
            let codes = &mut [0; MAX_ROWS][..rows.len()];
            self.fill_codes(expected.feature, rows, codes);
            let uncoded = (0..rows.len()).filter(|&index| codes[index] == MISSING_CODE);
            for row in uncoded.map(|index| rows.get(index)) {
                if input.is_missing(row) {
                    missing += 1;
                    continue;
                }
                let is_unusual = match &expected.values {
                    ExpectedValues::Known => true,
                    ExpectedValues::AnyButRespelled(categories) => {
                        input.value(row).text().is_some_and(|text| categories.contains(feature, text))
                    }
                    _ => false,
                };
                unusual_counts.unseen += f64::from(is_unusual);
            }
        } else {
            let values = &mut [0.0; MAX_ROWS][..rows.len()];
            input.fill(rows, values);
            missing = values.iter().filter(|value| value.is_nan()).count();
            if let ExpectedValues::Within([low, high]) = expected.values {
                let outside = values.iter().filter(|&&value| value < low || value > high);
                unusual_counts.out_of_range = outside.count() as f64;
            }
        }
        if expected.is_missing_unusual {
            unusual_counts.missing = missing as f64;
        }
        unusual_counts
    }
}

/// Returns as many of `rows` as fit in `buffer`. The rows are divided into equal strata, and one is drawn from each.
/// Its position in the stratum is pseudo-random, so that no periodic pattern in the rows lines up with the sample.
fn sample<'a>(rows: &Rows<'a>, buffer: &'a mut [u32]) -> Rows<'a> {
    let (n_rows, n_strata) = (rows.len(), buffer.len());
    if n_rows <= n_strata {
        return rows.clone();
    }
    for (stratum, row) in buffer.iter_mut().enumerate() {
        let (start, end) = (stratum * n_rows / n_strata, (stratum + 1) * n_rows / n_strata);
        let offset = mix(stratum as u64 + 1) % (end - start) as u64;
        *row = rows.get(start + offset as usize) as u32;
    }
    Rows::Indices(buffer)
}
