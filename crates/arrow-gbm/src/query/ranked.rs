//! The rows of `thresholds` and `lift`, in the order of their predictions.

use arrow_schema::DataType;
use gbm_base::data::{FeatureType, Source};
use gbm_base::error::listed;
use gbm_base::{Result, error};
use gbm_model::metric::ranked::Row;
use gbm_model::options::Settings;
use gbm_model::options::declared::EVENT_LABEL;
use gbm_model::predict::default_label;
use rayon::prelude::*;

use super::Arguments;
use super::judged::{Judged, Labelled};
use super::probabilities::Entries;

/// What the target is taken for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Label,
    /// Its own number, if it has one and no label is named.
    Amount,
}

/// The highest prediction first. Tied rows are in an order too, so that their sums do not depend on that of the input.
/// There are none if the option `label` names none of several labels.
pub(super) fn ranked(arguments: &Arguments, settings: &Settings, rows: usize, outcome: Outcome) -> Result<Vec<Row>> {
    let (target, prediction) = (&arguments.values[0], &arguments.values[1]);
    let judged = Judged::new(rows, &[target, prediction], settings)?;
    let picked = judged.rows();
    if picked.len() == 0 {
        return Ok(Vec::new());
    }
    let has_lists = matches!(prediction.value_type(), DataType::List(_) | DataType::LargeList(_));
    let is_number = Source::new(target, "target")?.feature_type == FeatureType::Number;
    let (targets, predictions) = if outcome == Outcome::Amount && is_number && !has_lists && !settings.has(EVENT_LABEL)
    {
        (judged.numbers(target, "target")?, judged.numbers(prediction, "prediction")?)
    } else {
        let labels = Labelled::read(target, "target", &picked)?;
        let natural = || default_label(&labels.names).map(String::from);
        let positive = labels.asked(settings).or_else(natural).ok_or_else(|| {
            error!(
                Option,
                "the target's labels are {}. Say with the option 'label' whose probability '{}' is.",
                listed(&labels.names),
                prediction.name()
            )
        })?;
        let place = labels.names.iter().position(|name| *name == positive).map(|place| place as u32);
        if place.is_none() && labels.names.len() > 1 {
            return Ok(Vec::new());
        }
        let is_positive = |name: &str| match settings.has(EVENT_LABEL) {
            true => labels.spelt(name) == positive,
            false => labels.spelt(name).eq_ignore_ascii_case(&positive),
        };
        let predictions = match has_lists {
            true => Entries::read(prediction, &picked)?.probabilities_of(is_positive),
            false => judged.numbers(prediction, "prediction")?,
        };
        (labels.codes.iter().map(|&code| f64::from(Some(code) == place)).collect(), predictions)
    };
    let row = |index| Row { prediction: predictions[index], target: targets[index], weight: judged.weight(index) };
    let mut rows: Vec<Row> = (0..targets.len()).into_par_iter().with_min_len(1 << 16).map(row).collect();
    drop((targets, predictions));
    Row::sort(&mut rows);
    Ok(rows)
}
