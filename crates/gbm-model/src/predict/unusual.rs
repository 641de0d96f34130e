//! Looks for features whose values at scoring are mostly unlike those of training.
//!
//! It reads a handful of rows, and a larger sample only of a feature that is unusual on most of those. So its cost does
//! not grow with the rows.

use gbm_base::Monitor;
use gbm_base::data::{MISSING, Rows};
use gbm_base::monitor::{OddRows, Oddity, ScoredRows};
use gbm_base::numeric::math::mix;

use super::Inputs;
use super::expectation::{Expectation, ExpectedValues};

const FIRST_SAMPLE_ROWS: usize = 8;
const SECOND_SAMPLE_ROWS: usize = 512;

impl Inputs<'_> {
    /// Tells the monitor that these rows are being scored, and which features are unusual on them.
    pub fn report_unusual(&self, rows: &Rows, monitor: &dyn Monitor) {
        if rows.len() == 0 {
            return;
        }
        let (mut first_rows, mut second_rows) = ([0; FIRST_SAMPLE_ROWS], None);
        let first_sample = sample(rows, &mut first_rows);
        let mut unusual = Vec::new();
        for expected in self.model.expectations() {
            let odd_rows = self.odd_rows::<FIRST_SAMPLE_ROWS>(expected, &first_sample);
            if 2.0 * odd_rows.iter().sum::<f64>() < first_sample.len() as f64 {
                continue;
            }
            let second_sample = sample(rows, second_rows.get_or_insert([0; SECOND_SAMPLE_ROWS]));
            let scale = rows.len() as f64 / second_sample.len() as f64;
            let odd_rows = self.odd_rows::<SECOND_SAMPLE_ROWS>(expected, &second_sample).map(|count| scale * count);
            unusual.push((self.model.data.features[expected.feature].name.as_str(), odd_rows));
        }
        monitor.scored(&ScoredRows { model: std::ptr::from_ref(self.model).addr(), rows: rows.len(), unusual });
    }

    /// Counts the unusual values of one feature on at most `MAX_ROWS` rows.
    fn odd_rows<const MAX_ROWS: usize>(&self, expected: &Expectation, rows: &Rows) -> OddRows {
        let (feature, input) = (&self.model.data.features[expected.feature], self.input(expected.feature));
        let (mut missing, mut odd_rows) = (0, OddRows::default());
        if feature.is_bag() {
            let bags = self.bags(expected.feature, rows);
            missing = (0..rows.len()).filter(|&index| bags.get(index).is_none()).count();
        } else if feature.categories.is_some() {
            let codes = &mut [0; MAX_ROWS][..rows.len()];
            self.fill_codes(expected.feature, rows, codes);
            let uncoded = (0..rows.len()).filter(|&index| codes[index] == MISSING);
            for row in uncoded.map(|index| rows.get(index)) {
                if input.is_missing(row) {
                    missing += 1;
                    continue;
                }
                let is_odd = match &expected.values {
                    ExpectedValues::Known => true,
                    ExpectedValues::AnyButRespelled(known) => {
                        input.value(row).text().is_some_and(|text| known.contains(feature, text))
                    }
                    _ => false,
                };
                odd_rows[Oddity::Unseen as usize] += f64::from(is_odd);
            }
        } else {
            let values = &mut [0.0; MAX_ROWS][..rows.len()];
            input.fill(rows, values);
            missing = values.iter().filter(|value| value.is_nan()).count();
            if let ExpectedValues::Within([low, high]) = expected.values {
                let outside = values.iter().filter(|&&value| value < low || value > high);
                odd_rows[Oddity::OutOfRange as usize] = outside.count() as f64;
            }
        }
        if expected.is_missing_unusual {
            odd_rows[Oddity::Missing as usize] = missing as f64;
        }
        odd_rows
    }
}

/// As many of `rows` as fit in `buffer`: one from each of equal stretches. Its place in the stretch looks random, so
/// that no pattern in the rows lines up with the sample.
fn sample<'a>(rows: &Rows<'a>, buffer: &'a mut [u32]) -> Rows<'a> {
    let (count, size) = (rows.len(), buffer.len());
    if count <= size {
        return rows.clone();
    }
    for (stretch, row) in buffer.iter_mut().enumerate() {
        let (start, end) = (stretch * count / size, (stretch + 1) * count / size);
        *row = rows.get(start + (mix(stretch as u64 + 1) % (end - start) as u64) as usize) as u32;
    }
    Rows::Picked(buffer)
}
