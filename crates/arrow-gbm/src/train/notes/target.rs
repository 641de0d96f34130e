//! Notices a target that is not what its objective takes it for.

use crate::Result;
use crate::model::ObjectiveKind;
use crate::options::declared::OBJECTIVE;
use crate::shard::Shard;
use crate::shard::survey::SumTarget;
use crate::train::input::Prepared;

/// Among fewer rows, one may be the sum of the others, or far from them, by chance.
const FEWEST_ROWS_FOR_A_TOTAL: usize = 10;
const FEWEST_ROWS_FOR_A_WILD_VALUE: usize = 50;
/// A total may have been rounded, or summed before its terms were.
const ROUNDING: f64 = 2e-3;
/// A wild value has this share of the target's variance.
const WILD_SHARE: f64 = 0.9;

pub(super) fn check<S: Shard>(prepared: &Prepared<S>, rows: usize) -> Result<Option<String>> {
    let (job, objective, extent) = (&prepared.job, &prepared.task.objective, prepared.values.target);
    let (name, is_squared) = (job.target.name(), *objective == ObjectiveKind::SquaredError);
    let (centre, radius) = (extent.low.midpoint(extent.high), extent.high / 2.0 - extent.low / 2.0);
    if !objective.predicts_the_target() || !radius.is_normal() {
        return Ok(None);
    }
    if !prepared.values.is_not_binary {
        return Ok((is_squared && !job.settings.has(OBJECTIVE) && job.init.is_none()).then(|| {
            format!(
                "Target '{name}' holds only 0 and 1, and was fitted as a number, so predictions may fall outside them. \
                 For probabilities, cast it to a boolean or give the objective 'log_loss'."
            )
        }));
    }

    // Both are in radii from the centre.
    let [sum, squares] = prepared.shard.ask(&SumTarget { centre, radius })?.map(|own| own as f64 / SumTarget::UNITS);
    let (count, mean) = (rows as f64, sum / rows as f64);
    let (far, distance) = if mean < 0.0 { (extent.high, 1.0 - mean) } else { (extent.low, 1.0 + mean) };
    let others = (centre + mean * radius) * count - far;
    Ok(if rows >= FEWEST_ROWS_FOR_A_TOTAL && (others - far).abs() < ROUNDING * far.abs() {
        Some(format!(
            "One row of target '{name}' holds {far}, which is the total of all the others. \
             If it is a row of totals, filter it out."
        ))
    } else if is_squared
        && rows >= FEWEST_ROWS_FOR_A_WILD_VALUE
        && distance * distance > WILD_SHARE * (squares - sum * mean)
    {
        Some(format!(
            "One row of target '{name}' holds {far}, so far from the others that it outweighs them all. \
             If it is a slip, filter it out. If not, try the objective 'huber'."
        ))
    } else {
        None
    })
}
