//! Chooses how far an interval reaches below the prediction, relative to how far it reaches above.

use gbm_model::model::IntervalShape;

use super::conformal::{CalibrationRow, reference_margin};

/// The ratios of the lower side to the upper side that are tried, apart from 1.
const SIDE_RATIOS: [f64; 7] = [0.8, 1.25, 0.6, 1.6, 0.4, 2.5, 0.25];
/// With fewer rows than this, the sides stay equal.
const MIN_ROWS: usize = 100;
/// The ratios are compared on at most this many rows.
const MAX_ROWS: usize = 4_000;

/// Returns `symmetric` with the ratio of sides that gives the narrowest intervals. `rows` must be in random order.
pub(super) fn narrowest_shape(symmetric: IntervalShape, rows: &[CalibrationRow]) -> IntervalShape {
    if rows.len() < MIN_ROWS {
        return symmetric;
    }
    let rows = &rows[..rows.len().min(MAX_ROWS)];
    // Unequal sides must be narrower than equal ones by more than chance explains.
    let chance_fraction = 1.0 / (rows.len() as f64).sqrt();
    let (mut best_shape, mut best_width) = (symmetric, total_width(symmetric, rows) * (1.0 - chance_fraction));
    for ratio in SIDE_RATIOS {
        let shape = IntervalShape { side_factors: [ratio, 1.0], ..symmetric };
        let width = total_width(shape, rows);
        if width < best_width {
            (best_shape, best_width) = (shape, width);
        }
    }
    best_shape
}

/// Returns the weighted sum of the widths of the rows' intervals, at the reference coverage.
fn total_width(shape: IntervalShape, rows: &[CalibrationRow]) -> f64 {
    let margin = reference_margin(shape, rows);
    let weighted_width = |row: &CalibrationRow| {
        let [lower, upper] = shape.bounds(row.predictions, margin * row.scale);
        row.weight * (upper - lower)
    };
    rows.iter().map(weighted_width).sum()
}
