//! `thresholds` and `lift`.

use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::DataType::{Float64, Int64};
use gbm_base::{Monitor, Result};
use gbm_model::metric::ranked::{Bin, Flagged, Thresholds, bins};
use gbm_model::options::Settings;
use gbm_model::options::declared::*;

use super::Parameter::{Prediction, Target};
use super::ranked::{Outcome, ranked};
use super::results::{counts, list_type, numbers, one_list, struct_type, structs};
use super::{Arguments, Body, Function};

const DECISIONS: [&str; 8] = [
    "threshold",
    "true_positives",
    "false_positives",
    "false_negatives",
    "true_negatives",
    "precision",
    "recall",
    "cost",
];
const MEANS: [&str; 4] = ["mean_prediction", "mean_target", "lift", "captured"];

pub(super) const THRESHOLDS: Function = Function {
    name: "thresholds",
    description: "The confusion matrix, precision, recall and cost at a range of thresholds, \
                  the highest first. The cheapest of all is among them.",
    parameters: &[Target, Prediction],
    options: &[&[WEIGHT], RANKING, COSTS],
    result_type: || list_type(struct_type(&DECISIONS.map(|name| (name, Float64)))),
    check_text: None,
    body: Body::Aggregate(thresholds),
};

pub(super) const LIFT: Function = Function {
    name: "lift",
    description: "Gains and calibration: the mean prediction and target in bins of equal size, \
                  the highest predictions first.",
    parameters: &[Target, Prediction],
    options: &[&[WEIGHT], RANKING, GAINS],
    result_type: || {
        list_type(struct_type(&[&[("bin", Int64), ("rows", Int64)], &MEANS.map(|name| (name, Float64))[..]].concat()))
    },
    check_text: None,
    body: Body::Aggregate(lift),
};

fn thresholds(arguments: Arguments, settings: &Settings, rows: usize, _: &dyn Monitor) -> Result<ArrayRef> {
    let rows = ranked(&arguments, settings, rows, Outcome::Label)?;
    if rows.is_empty() {
        return Ok(new_null_array(&THRESHOLDS.result_type(), 1));
    }
    let costs = [FALSE_POSITIVE_COST, FALSE_NEGATIVE_COST].map(|option| settings.number(option).unwrap_or(1.0));
    let curve = Thresholds::new(&rows, costs);
    let entry = |at: &Flagged| {
        let (&Flagged { threshold, positives, negatives }, all) = (at, curve.all);
        let (precision, recall) = (positives / (positives + negatives), positives / all.positives);
        let (missed, cleared) = (all.positives - positives, all.negatives - negatives);
        [threshold, positives, negatives, missed, cleared, precision, recall, curve.cost(at)]
    };
    let entries: Vec<_> = curve.choose(settings.count(THRESHOLD_POINTS).unwrap_or(100)).iter().map(entry).collect();
    one_list(structs(columns(DECISIONS, &entries), None)?)
}

fn lift(arguments: Arguments, settings: &Settings, rows: usize, _: &dyn Monitor) -> Result<ArrayRef> {
    let rows = ranked(&arguments, settings, rows, Outcome::Amount)?;
    if rows.is_empty() {
        return Ok(new_null_array(&LIFT.result_type(), 1));
    }
    let bins = bins(&rows, settings.count(BINS).unwrap_or(10));
    let (weight, total) =
        bins.iter().fold((0.0, 0.0), |(weight, total), bin| (weight + bin.weight, total + bin.target));
    // Nothing has a share of a total of zero.
    let (total, mut through) = (if total == 0.0 { f64::NAN } else { total }, 0.0);
    let entry = |bin: &Bin| {
        through += bin.target;
        let mean = bin.target / bin.weight;
        [bin.prediction / bin.weight, mean, mean / (total / weight), through / total]
    };
    let entries: Vec<_> = bins.iter().map(entry).collect();
    let sizes = vec![("bin", counts(1..=bins.len())), ("rows", counts(bins.iter().map(|bin| bin.rows)))];
    one_list(structs([sizes, columns(MEANS, &entries)].concat(), None)?)
}

fn columns<const N: usize>(names: [&'static str; N], entries: &[[f64; N]]) -> Vec<(&'static str, ArrayRef)> {
    (0..N).map(|at| (names[at], numbers(entries.iter().map(|entry| entry[at]).collect()))).collect()
}
