//! Notices a target that is not what its objective takes it for.

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::target::SumTarget;

use crate::input::BinnedDataset;

/// Among fewer rows, one may be the sum of the others, or far from them, by chance.
const MIN_ROWS_FOR_A_TOTAL: usize = 10;
const MIN_ROWS_FOR_A_WILD_VALUE: usize = 50;
/// A total may have been rounded, or summed before its terms were.
const ROUNDING: f64 = 2e-3;
/// A wild value has this share of the target's variance.
const WILD_SHARE: f64 = 0.9;
/// One that repeats, as a stand-in for a missing value does, is also this many of the others' deviations from them.
const WILD_DEVIATIONS: f64 = 20.0;

pub(super) fn check(dataset: &BinnedDataset, rows: usize) -> Result<Option<String>> {
    let (job, objective, extent) = (&dataset.job, &dataset.task.objective, dataset.value_summary.target);
    let (name, is_squared) = (job.target.name(), *objective == ObjectiveKind::SquaredError);
    let (centre, radius) = SumTarget { extent }.centre_and_radius();
    if !objective.predicts_the_target() || !radius.is_normal() || !dataset.value_summary.is_not_binary {
        return Ok(None);
    }

    // Distances are in radii from the centre.
    let sums = dataset.shard.ask(&SumTarget { extent })?;
    let [sum, squares] = [sums.sum, sums.sum_of_squares].map(|own| own as f64 / SumTarget::UNITS);
    let (count, mean) = (rows as f64, sum / rows as f64);
    let (far, end, copies) =
        if mean < 0.0 { (extent.high, 1.0, sums.rows_at_max) } else { (extent.low, -1.0, sums.rows_at_min) };
    let others = (centre + mean * radius) * count - far;
    // Subtotals count each row a second time.
    let is_total = |times: f64| copies == 1 && (others / times - far).abs() < ROUNDING * far.abs();
    if rows >= MIN_ROWS_FOR_A_TOTAL && is_total(1.0) {
        return Ok(Some(format!(
            "One row of target '{name}' holds {far}, which is the total of all the others. \
             If it is a row of totals, filter it out."
        )));
    }
    if rows >= MIN_ROWS_FOR_A_WILD_VALUE && is_total(2.0) {
        return Ok(Some(format!(
            "One row of target '{name}' holds {far}, which is half the total of all the others. \
             If it is a row of totals, filter it out, and the subtotals too."
        )));
    }

    let (wild, rest) = (copies as f64, count - copies as f64);
    let rest_mean = (sum - wild * end) / rest;
    let (gap, rest_squares) = ((end - rest_mean).powi(2), squares - wild - rest * rest_mean * rest_mean);
    let outweighs = wild * rest / count * gap > WILD_SHARE * (squares - sum * mean);
    let stands_apart = copies == 1
        || (gap * rest > WILD_DEVIATIONS.powi(2) * rest_squares && sums.rows_at_min + sums.rows_at_max < rows);
    Ok((is_squared && rows >= MIN_ROWS_FOR_A_WILD_VALUE && outweighs && stands_apart).then(|| match copies {
        1 => format!(
            "One row of target '{name}' holds {far}, so far from the others that it outweighs them all. \
             If it is a slip, filter it out. If not, try the objective 'huber'."
        ),
        _ => format!(
            "{copies} rows of target '{name}' hold {far}, so far from the others that they outweigh them all. \
             If it stands for a missing value, make it NULL. If not, try the objective 'huber'."
        ),
    }))
}
