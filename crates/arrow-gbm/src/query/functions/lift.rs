//! `lift`: a gains and calibration table, in bins of rows sorted by prediction.

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Float64, Int64};
use gbm_base::{Monitor, Result};
use gbm_model::metric::curves::{LiftBin, lift_bins};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::{BINS, GAINS, RANKING, WEIGHT};

use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Prediction, Target};
use crate::query::function::{Body, Function};
use crate::query::inputs::ranked_rows::{TargetKind, ranked_rows};
use crate::query::results::{counts, list_type, null, number_columns, struct_type, table};

const DEFAULT_BINS: usize = 10;
const FLOAT_FIELDS: [&str; 4] = ["mean_prediction", "mean_target", "lift", "captured"];

pub(crate) const LIFT: Function = Function {
    name: "lift",
    description: "Gains and calibration: the mean prediction and target in bins of equal size, \
                  the highest predictions first.",
    parameters: &[Target, Prediction],
    options: &[&[WEIGHT], RANKING, GAINS],
    result_type: || {
        list_type(struct_type(
            &[&[("bin", Int64), ("rows", Int64)], &FLOAT_FIELDS.map(|name| (name, Float64))[..]].concat(),
        ))
    },
    check_text: None,
    body: Body::Aggregate(lift),
};

fn lift(arguments: Arguments, options: &CheckedOptions, n_rows: usize, _: &dyn Monitor) -> Result<ArrayRef> {
    let rows = ranked_rows(&arguments, options, n_rows, TargetKind::NumberOrLabel)?;
    if rows.is_empty() {
        return Ok(null(&LIFT.result_type()));
    }
    let bins = lift_bins(&rows, options.count(BINS).unwrap_or(DEFAULT_BINS));
    let (total_weight, total_target) =
        bins.iter().fold((0.0, 0.0), |(weight, target), bin| (weight + bin.weight, target + bin.target_sum));
    // If the targets add up to zero, `lift` and `captured` are undefined, and NaN makes them NULL.
    let total_target = if total_target == 0.0 { f64::NAN } else { total_target };
    let mut cumulative_target = 0.0;
    let float_fields = |bin: &LiftBin| {
        cumulative_target += bin.target_sum;
        let mean_target = bin.target_sum / bin.weight;
        let lift = mean_target / (total_target / total_weight);
        [bin.prediction_sum / bin.weight, mean_target, lift, cumulative_target / total_target]
    };
    let float_rows: Vec<_> = bins.iter().map(float_fields).collect();
    let mut columns = vec![("bin", counts(1..=bins.len())), ("rows", counts(bins.iter().map(|bin| bin.rows)))];
    columns.extend(number_columns(FLOAT_FIELDS, &float_rows));
    table(columns)
}
