//! `thresholds`: the confusion matrix of a classifier at a range of decision thresholds.

use arrow_array::ArrayRef;
use arrow_schema::DataType::Float64;
use gbm_base::{Monitor, Result};
use gbm_model::metric::curves::{ThresholdCurve, ThresholdPoint};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::*;

use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Prediction, Target};
use crate::query::function::{Body, Function};
use crate::query::inputs::ranked_rows::{TargetKind, ranked_rows};
use crate::query::results::{list_type, null, number_columns, struct_type, table};

const DEFAULT_POINTS: usize = 100;
const FIELDS: [&str; 8] = [
    "threshold",
    "true_positives",
    "false_positives",
    "false_negatives",
    "true_negatives",
    "precision",
    "recall",
    "cost",
];

pub(crate) const THRESHOLDS: Function = Function {
    name: "thresholds",
    description: "The confusion matrix, precision, recall and cost at a range of thresholds, \
                  the highest first. The cheapest of all is among them.",
    parameters: &[Target, Prediction],
    options: &[&[WEIGHT], RANKING, COSTS],
    result_type: || list_type(struct_type(&FIELDS.map(|name| (name, Float64)))),
    check_text: None,
    body: Body::Aggregate(thresholds),
};

fn thresholds(arguments: Arguments, options: &CheckedOptions, n_rows: usize, _: &dyn Monitor) -> Result<ArrayRef> {
    let rows = ranked_rows(&arguments, options, n_rows, TargetKind::Label)?;
    if rows.is_empty() {
        return Ok(null(&THRESHOLDS.result_type()));
    }
    let costs = [FALSE_POSITIVE_COST, FALSE_NEGATIVE_COST].map(|option| options.number(option).unwrap_or(1.0));
    let curve = ThresholdCurve::scan(&rows, costs);
    let fields = |point: &ThresholdPoint| {
        let (true_positives, false_positives) = (point.true_positives, point.false_positives);
        let false_negatives = curve.all_flagged.true_positives - true_positives;
        let true_negatives = curve.all_flagged.false_positives - false_positives;
        let precision = true_positives / (true_positives + false_positives);
        let recall = true_positives / curve.all_flagged.true_positives;
        let cost = curve.cost(point);
        [point.threshold, true_positives, false_positives, false_negatives, true_negatives, precision, recall, cost]
    };
    let points = curve.select_points(options.count(THRESHOLD_POINTS).unwrap_or(DEFAULT_POINTS));
    table(number_columns(FIELDS, &points.iter().map(fields).collect::<Vec<_>>()))
}
