//! Detects an extreme target that is probably a mistake: a row of totals, a typing error, or a code for "missing".
//!
//! Where it is plainly one, its rows are left out of training. Where it might be real, the model gets a note.

use gbm_base::numeric::MinMax;
use gbm_base::{Result, ensure};
use gbm_model::model::ObjectiveKind;
use gbm_shard::FoldAssignment;
use gbm_shard::requests::target::SumTarget;

use super::dataset::BinnedDataset;

/// With fewer rows than these, one target could be the sum of the others, or far from them, by chance.
const MIN_ROWS_FOR_A_TOTAL: usize = 10;
const MIN_ROWS_FOR_SUBTOTALS: usize = 50;
const MIN_ROWS_FOR_AN_OUTLIER: usize = 50;
/// A total may differ from the sum by this fraction, because it or its terms may have been rounded.
const TOTAL_TOLERANCE: f64 = 2e-3;
/// Within this fraction, a total is exact. Only small whole numbers do that by chance.
const EXACT_TOLERANCE: f64 = 1e-9;
const MIN_EXACT_WHOLE_TOTAL: f64 = 10_000.0;
/// A total that may have been rounded is plainly one if it is this many times any other target.
const MIN_TOTAL_OVER_OTHERS: f64 = 5.0;
/// An outlier accounts for more than this fraction of the target's variance.
const MIN_VARIANCE_FRACTION: f64 = 0.9;
/// An outlier that repeats, as a code for "missing" does, must also be this many standard deviations from the others.
const MIN_DEVIATIONS: f64 = 20.0;
/// An outlier is plainly a mistake only if it is this many times as far from the mean as any other target.
const MIN_WILD_RATIO: f64 = 8.0;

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
    /// The range of the other targets.
    other_targets: MinMax,
    /// Whether every target is either the minimum or the maximum.
    has_two_values: bool,
}

/// Leaves out the rows with the most extreme target if that is plainly a mistake, or adds a note if it may be one.
/// `rows` is the number of rows in the table.
pub(super) fn check(dataset: &mut BinnedDataset, rows: usize) -> Result<()> {
    let (objective, config, name) = (&dataset.task.objective, dataset.job.config, dataset.job.target.name());
    if !objective.predicts_the_target() || !dataset.value_summary.is_not_binary {
        return Ok(());
    }
    let Some(stats) = TargetStats::measure(dataset, rows)? else { return Ok(()) };
    let TargetStats { extreme, extreme_rows, .. } = stats;
    let holds = match extreme_rows {
        1 => format!("One row of target '{name}' holds {extreme}"),
        _ => format!("{extreme_rows} rows of target '{name}' hold {extreme}"),
    };

    let (note, leaves_out) = if rows >= MIN_ROWS_FOR_A_TOTAL && stats.is_extreme_a_total(1.0, TOTAL_TOLERANCE) {
        let is_plain = stats.is_exact_total(1.0) || stats.is_far_above_others();
        let action =
            if is_plain { "It was left out, as a row of totals." } else { "If it is a row of totals, filter it out." };
        (format!("{holds}, which is the total of all the others. {action}"), is_plain)
    } else if rows >= MIN_ROWS_FOR_SUBTOTALS && stats.is_extreme_a_total(2.0, TOTAL_TOLERANCE) {
        // Rows of subtotals count each ordinary row a second time. They cannot be told from those rows.
        ensure!(
            !stats.is_exact_total(2.0),
            Data,
            "target '{name}' has rows of subtotals: one row holds {extreme}, exactly half the total of all the others. \
             Filter out the rows of totals and subtotals."
        );
        let advice = "If it is a row of totals, filter it out, and the subtotals too.";
        (format!("{holds}, which is half the total of all the others. {advice}"), false)
    } else if *objective == ObjectiveKind::SquaredError
        && rows >= MIN_ROWS_FOR_AN_OUTLIER
        && stats.is_extreme_an_outlier()
    {
        // A user who names the objective, or the number of trees, gets that model of all the rows.
        let is_plain = config.objective.is_none() && config.n_trees.is_none() && stats.is_extreme_wild(dataset)?;
        let action = match (is_plain, extreme_rows) {
            (true, _) => "That value was left out, as a mistake. To keep it, give the objective 'squared_error'.",
            (false, 1) => "If it is a slip, filter it out. If not, try the objective 'huber'.",
            (false, _) => "If it stands for a missing value, make it NULL. If not, try the objective 'huber'.",
        };
        let outweighs = if extreme_rows == 1 { "it outweighs" } else { "they outweigh" };
        (format!("{holds}, so far from the others that {outweighs} them all. {action}"), is_plain)
    } else {
        return Ok(());
    };
    dataset.notes.push(note);
    if leaves_out {
        dataset.rows = dataset.rows.split(&FoldAssignment::Target(extreme), 1).train;
        dataset.skipped_rows += extreme_rows;
        dataset.value_summary.target = stats.other_targets;
    }
    Ok(())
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
        let (extreme, normalised_extreme, extreme_rows, other_targets) = match normalised_mean < 0.0 {
            true => (target_range.max, 1.0, sums.rows_at_max, sums.ranges_without_end[1]),
            false => (target_range.min, -1.0, sums.rows_at_min, sums.ranges_without_end[0]),
        };
        Ok(Some(Self {
            rows,
            total: (centre + normalised_mean * radius) * rows as f64,
            normalised_sum,
            normalised_sum_of_squares: sums.sum_of_squares as f64 / SumTarget::UNITS,
            extreme,
            normalised_extreme,
            extreme_rows,
            other_targets,
            has_two_values: sums.rows_at_min + sums.rows_at_max >= rows,
        }))
    }

    /// Whether one row has the extreme target, and the other rows add up to `multiple` times that target.
    fn is_extreme_a_total(&self, multiple: f64, tolerance: f64) -> bool {
        let others_total = self.total - self.extreme;
        self.extreme_rows == 1 && (others_total / multiple - self.extreme).abs() < tolerance * self.extreme.abs()
    }

    fn is_exact_total(&self, multiple: f64) -> bool {
        let is_small_whole_number = self.extreme.fract() == 0.0 && self.extreme.abs() < MIN_EXACT_WHOLE_TOTAL;
        self.is_extreme_a_total(multiple, EXACT_TOLERANCE) && !is_small_whole_number
    }

    fn is_far_above_others(&self) -> bool {
        self.extreme.abs() >= MIN_TOTAL_OVER_OTHERS * self.other_targets.max.max(-self.other_targets.min)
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

    /// Whether an outlier is too far out even for the tail that the other targets have, or is a code such as -999.
    fn is_extreme_wild(&self, dataset: &BinnedDataset) -> Result<bool> {
        if self.has_two_values {
            return Ok(false);
        }
        // Beside the extreme, the other targets' sums have too few digits, so they are summed again in their own range.
        let request = SumTarget { target_range: self.other_targets };
        let (sums, (centre, radius)) = (dataset.shard.ask(&request)?, request.centre_and_radius());
        let per_row = |sum: i128| sum as f64 / SumTarget::UNITS / (self.rows - self.extreme_rows) as f64;
        let (mean, mean_square) = (per_row(sums.sum), per_row(sums.sum_of_squares));
        let (reach, variance) = (1.0 + mean.abs(), mean_square - mean * mean);
        // The farthest of the others is about 3 deviations out in a normal distribution, and 10 in a heavy tail.
        let min_ratio = MIN_WILD_RATIO.max(reach * reach / variance / 2.0);
        let is_beyond_tail = ((self.extreme - centre) / radius - mean).abs() >= min_ratio * reach;
        let is_code = self.extreme.abs() >= 99.0 && self.extreme.abs().to_string().bytes().all(|digit| digit == b'9');
        Ok(is_code || (is_beyond_tail && self.extreme_rows == 1))
    }
}
