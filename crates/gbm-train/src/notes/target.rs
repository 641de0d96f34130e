//! Detects an extreme target that is probably a mistake: a row of totals, a typing error, or a code for "missing".

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::target::SumTarget;

use crate::input::BinnedDataset;

/// With fewer rows than these, one target could be the sum of the others, or far from them, by chance.
const MIN_ROWS_FOR_A_TOTAL: usize = 10;
const MIN_ROWS_FOR_SUBTOTALS: usize = 50;
const MIN_ROWS_FOR_AN_OUTLIER: usize = 50;
/// A total may differ from the sum by this fraction, because it or its terms may have been rounded.
const TOTAL_TOLERANCE: f64 = 2e-3;
/// An outlier accounts for more than this fraction of the target's variance.
const MIN_VARIANCE_FRACTION: f64 = 0.9;
/// An outlier that repeats, as a code for "missing" does, must also be this many standard deviations from the others.
const MIN_DEVIATIONS: f64 = 20.0;

/// The moments of the targets, and the extreme that is farther from their mean.
///
/// A *normalised* target has been mapped so that the minimum is -1 and the maximum is 1.
struct TargetStats {
    rows: usize,
    /// The sum of the targets, in their own units.
    total: f64,
    normalised_sum: f64,
    normalised_sum_of_squares: f64,
    /// The minimum or the maximum, whichever is farther from the mean.
    extreme: f64,
    normalised_extreme: f64,
    /// The number of rows whose target is `extreme`.
    extreme_rows: usize,
    /// Whether every target is either the minimum or the maximum.
    has_two_values: bool,
}

/// Returns a note if the target's most extreme value is a total or an outlier.
/// `rows` is the number of rows in the table.
pub(super) fn check(dataset: &BinnedDataset, rows: usize) -> Result<Option<String>> {
    let (objective, name) = (&dataset.task.objective, dataset.job.target.name());
    if !objective.predicts_the_target() || !dataset.value_summary.is_not_binary {
        return Ok(None);
    }
    let Some(stats) = TargetStats::measure(dataset, rows)? else { return Ok(None) };
    let TargetStats { extreme, extreme_rows, .. } = stats;

    if rows >= MIN_ROWS_FOR_A_TOTAL && stats.is_extreme_a_total(1.0) {
        return Ok(Some(format!(
            "One row of target '{name}' holds {extreme}, which is the total of all the others. \
             If it is a row of totals, filter it out."
        )));
    }
    // Rows of subtotals count each ordinary row a second time.
    if rows >= MIN_ROWS_FOR_SUBTOTALS && stats.is_extreme_a_total(2.0) {
        return Ok(Some(format!(
            "One row of target '{name}' holds {extreme}, which is half the total of all the others. \
             If it is a row of totals, filter it out, and the subtotals too."
        )));
    }
    let has_outlier =
        *objective == ObjectiveKind::SquaredError && rows >= MIN_ROWS_FOR_AN_OUTLIER && stats.is_extreme_an_outlier();
    Ok(has_outlier.then(|| match extreme_rows {
        1 => format!(
            "One row of target '{name}' holds {extreme}, so far from the others that it outweighs them all. \
             If it is a slip, filter it out. If not, try the objective 'huber'."
        ),
        _ => format!(
            "{extreme_rows} rows of target '{name}' hold {extreme}, so far from the others that they outweigh them all. \
             If it stands for a missing value, make it NULL. If not, try the objective 'huber'."
        ),
    }))
}

impl TargetStats {
    /// Asks the shard for the targets' sums. Returns `None` if the targets do not vary.
    fn measure(dataset: &BinnedDataset, rows: usize) -> Result<Option<Self>> {
        let target_range = dataset.value_summary.target;
        let (centre, radius) = SumTarget { target_range }.centre_and_radius();
        if !radius.is_normal() {
            return Ok(None);
        }
        let sums = dataset.shard.ask(&SumTarget { target_range })?;
        let normalised_sum = sums.sum as f64 / SumTarget::UNITS;
        let normalised_mean = normalised_sum / rows as f64;
        let (extreme, normalised_extreme, extreme_rows) = match normalised_mean < 0.0 {
            true => (target_range.max, 1.0, sums.rows_at_max),
            false => (target_range.min, -1.0, sums.rows_at_min),
        };
        Ok(Some(Self {
            rows,
            total: (centre + normalised_mean * radius) * rows as f64,
            normalised_sum,
            normalised_sum_of_squares: sums.sum_of_squares as f64 / SumTarget::UNITS,
            extreme,
            normalised_extreme,
            extreme_rows,
            has_two_values: sums.rows_at_min + sums.rows_at_max >= rows,
        }))
    }

    /// Whether one row has the extreme target, and the other rows add up to `multiple` times that target.
    fn is_extreme_a_total(&self, multiple: f64) -> bool {
        let others_total = self.total - self.extreme;
        self.extreme_rows == 1 && (others_total / multiple - self.extreme).abs() < TOTAL_TOLERANCE * self.extreme.abs()
    }

    /// Whether the distance between the extreme rows and the other rows makes up most of the target's variance.
    fn is_extreme_an_outlier(&self) -> bool {
        let (sum, sum_of_squares, extreme) =
            (self.normalised_sum, self.normalised_sum_of_squares, self.normalised_extreme);
        let (rows, extreme_rows) = (self.rows as f64, self.extreme_rows as f64);
        let other_rows = rows - extreme_rows;
        let others_mean = (sum - extreme_rows * extreme) / other_rows;
        let squared_distance = (extreme - others_mean).powi(2);

        // These are the sums of squared deviations in an analysis of variance. Each extreme target has a square of 1.
        let total_squares = sum_of_squares - sum * (sum / rows);
        let between_squares = extreme_rows * other_rows / rows * squared_distance;
        let within_squares = sum_of_squares - extreme_rows - other_rows * others_mean * others_mean;

        let dominates_variance = between_squares > MIN_VARIANCE_FRACTION * total_squares;
        let is_far_from_others = squared_distance * other_rows > MIN_DEVIATIONS.powi(2) * within_squares;
        dominates_variance && (self.extreme_rows == 1 || (is_far_from_others && !self.has_two_values))
    }
}
