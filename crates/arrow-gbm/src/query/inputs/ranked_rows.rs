//! Reads the targets and predictions of `thresholds` and `lift`, and sorts the rows by prediction.

use arrow_schema::DataType;
use gbm_base::data::{ColumnReader, FeatureType};
use gbm_base::error::quote_list;
use gbm_base::{Result, error};
use gbm_model::metric::curves::CurveRow;
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::EVENT_LABEL;
use gbm_model::predict::default_label;
use rayon::prelude::*;

use super::labels::LabelColumn;
use super::probabilities::ProbabilityLists;
use super::usable_rows::UsableRows;
use crate::query::arguments::Arguments;

const MIN_ROWS_PER_TASK: usize = 1 << 16;

/// How the target is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TargetKind {
    /// As 1 for the positive label, and 0 for any other.
    Label,
    /// As its value if it is numeric, unless the option `label` or lists of probabilities show that it is a label.
    NumberOrLabel,
}

/// Returns the usable rows, with the highest prediction first. Ties are in a fixed order too, so that sums over the
/// rows do not depend on the order of the input. Returns no rows if the target has several labels, and none is
/// positive.
pub(crate) fn ranked_rows(
    arguments: &Arguments,
    options: &CheckedOptions,
    n_rows: usize,
    target_kind: TargetKind,
) -> Result<Vec<CurveRow>> {
    let (target, prediction) = (&arguments.values[0], &arguments.values[1]);
    let usable = UsableRows::select(n_rows, &[target, prediction], options)?;
    let selection = usable.rows();
    if selection.len() == 0 {
        return Ok(Vec::new());
    }
    let has_lists = matches!(prediction.value_type(), DataType::List(_) | DataType::LargeList(_));
    let is_numeric = ColumnReader::new(target, "target")?.feature_type == FeatureType::Number;
    let is_label = target_kind == TargetKind::Label || !is_numeric || has_lists || options.has(EVENT_LABEL);
    let (targets, predictions) = if !is_label {
        (usable.numbers(target, "target")?, usable.numbers(prediction, "prediction")?)
    } else {
        let labels = LabelColumn::read(target, "target", &selection)?;
        let default_positive = || default_label(&labels.names).map(String::from);
        let positive = labels.label_option(options).or_else(default_positive).ok_or_else(|| {
            error!(
                Option,
                "the target's labels are {}. Give the option 'label': the label that '{}' is the probability of.",
                quote_list(&labels.names),
                prediction.name()
            )
        })?;
        let positive_code = labels.names.iter().position(|name| *name == positive).map(|code| code as u32);
        if positive_code.is_none() && labels.names.len() > 1 {
            return Ok(Vec::new());
        }
        let is_positive = |name: &str| match options.has(EVENT_LABEL) {
            true => labels.respell(name) == positive,
            false => labels.respell(name).eq_ignore_ascii_case(&positive),
        };
        let predictions = match has_lists {
            true => ProbabilityLists::read(prediction, &selection)?.probabilities_of(is_positive),
            false => usable.numbers(prediction, "prediction")?,
        };
        (labels.codes.iter().map(|&code| f64::from(Some(code) == positive_code)).collect(), predictions)
    };
    let row = |index| CurveRow { prediction: predictions[index], target: targets[index], weight: usable.weight(index) };
    let mut rows: Vec<CurveRow> = (0..targets.len()).into_par_iter().with_min_len(MIN_ROWS_PER_TASK).map(row).collect();
    drop((targets, predictions));
    CurveRow::sort(&mut rows);
    Ok(rows)
}
