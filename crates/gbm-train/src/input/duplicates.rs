//! Decides whether identical rows are one observation or many.
//!
//! Where a join has repeated rows, a copy in the holdout would reward learning its twin by heart, so copies stay
//! together. But rows of a few flags and categories are identical by chance, as new rows will be too. Holding out all the
//! copies of such a row would hide a case that the model must learn, so those are dealt out one by one.

use gbm_base::Result;
use gbm_shard::DuplicateStats;

/// Fewer distinct rows than this are too few to hold any out.
const MIN_DISTINCT_ROWS: usize = 50;

/// How many copies of a row stay together. The collision rates are the chances that two rows have the same features,
/// were those independent, and that they have the same target.
pub(crate) fn copies_together(
    repeats: &DuplicateStats,
    rows: usize,
    feature_collision_rate: f64,
    target_collision_rate: impl FnOnce() -> Result<f64>,
) -> Result<u32> {
    let distinct = repeats.distinct_rows;
    if distinct == rows || distinct < MIN_DISTINCT_ROWS.max(rows.isqrt()) {
        return Ok(1);
    }
    // Rows with the same features and different targets are separate observations. Of such rows, some agree by chance.
    let (copies, others, rate) =
        (repeats.same_target as f64, repeats.different_target as f64, target_collision_rate()?);
    if others * rate / (1.0 - rate) >= copies / 8.0 {
        // Every count could hardly have a common divisor by chance too.
        return Ok(repeats.copies_gcd.0 as u32);
    }
    // Where the features settle the target, the sign is a table that has most combinations of their values.
    if others <= copies / 4.0 && repeats.distinct_features as f64 * feature_collision_rate >= 0.5 {
        return Ok(1);
    }
    // One row that is over a twentieth of the table would leave a holdout or a fold no room for others.
    Ok((rows / 20) as u32)
}
