//! Decides whether weights count rows, and whether the copies of a row are one observation or many. Copies have the
//! same features and the same target.
//!
//! If a join has repeated the rows, a copy among the validation rows would reward memorising its twin, so the copies
//! stay in one fold. But rows of a few flags and categories are identical by chance, as new rows will be too. Holding
//! out every copy of such a row would hide a case that the model must learn, so those copies are assigned separately.

use gbm_base::Result;
use gbm_shard::DuplicateStats;

/// With fewer distinct rows than this, there are too few to hold out all the copies of any.
const MIN_DISTINCT_ROWS: usize = 50;
/// Chance explains the duplicates if it accounts for at least one in this many.
const COPIES_PER_CHANCE_COPY: f64 = 8.0;
/// The features determine the target if rows with the same features agree on it this many times as often as they
/// differ.
const MIN_AGREEMENTS_PER_CONFLICT: f64 = 4.0;
/// Copies stay together only up to one part in this many of the table. More would leave a fold no room for other rows.
const MIN_PARTS_OF_TABLE: usize = 20;
/// A table is taken for the result of a `GROUP BY` if chance would have made this many of its rows copies.
const MIN_EXPECTED_COPIES: f64 = 3.0;

/// Whether the rows look as if they were grouped by their features and target, so that whole weights are their counts.
///
/// Many rows then have the same features and different targets, and yet no row is a copy of another.
pub(super) fn are_counted(stats: &DuplicateStats, target_collision_rate: impl FnOnce() -> Result<f64>) -> Result<bool> {
    let rows_with_rivals = stats.different_target as f64 / DuplicateStats::UNITS_PER_ROW as f64;
    if stats.same_target > 0 || rows_with_rivals < MIN_EXPECTED_COPIES {
        return Ok(false);
    }
    // A target that never repeats agrees only with itself, and that does not count.
    let agreement_rate = target_collision_rate()? - 1.0 / stats.distinct_rows as f64;
    Ok(rows_with_rivals * agreement_rate / (1.0 - agreement_rate) >= MIN_EXPECTED_COPIES)
}

/// Returns how many copies of a row go to the same fold. 1 means that each copy is assigned separately.
///
/// `feature_collision_rate` is the probability that two rows would have the same features if the features were
/// independent. `target_collision_rate` returns the probability that two rows have the same target.
pub(super) fn copies_together(
    stats: &DuplicateStats,
    rows: usize,
    feature_collision_rate: f64,
    target_collision_rate: impl FnOnce() -> Result<f64>,
) -> Result<u32> {
    if stats.distinct_rows == rows || stats.distinct_rows < MIN_DISTINCT_ROWS.max(rows.isqrt()) {
        return Ok(1);
    }

    // Rows with the same features and different targets are separate observations. Their number tells how many other
    // separate observations have the same target by chance.
    let (same_target, different_target) = (stats.same_target as f64, stats.different_target as f64);
    let agreement_rate = target_collision_rate()?;
    let same_by_chance = different_target * agreement_rate / (1.0 - agreement_rate);
    if same_by_chance >= same_target / COPIES_PER_CHANCE_COPY {
        // Chance would not give every row's number of copies a common divisor, so that many copies stay together.
        return Ok(stats.copies_gcd.0 as u32);
    }

    // If the features determine the target, chance shows instead as a table with most combinations of their values.
    let features_determine_target = different_target <= same_target / MIN_AGREEMENTS_PER_CONFLICT;
    let has_most_combinations = stats.distinct_features as f64 * feature_collision_rate >= 0.5;
    if features_determine_target && has_most_combinations {
        return Ok(1);
    }
    Ok((rows / MIN_PARTS_OF_TABLE) as u32)
}
