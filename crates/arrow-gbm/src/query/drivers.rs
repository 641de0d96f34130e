//! `drivers`.

use std::collections::BTreeMap;

use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::DataType::{Float64, Utf8View};
use gbm_base::data::{Rows, natural_order};
use gbm_base::numeric::ExactSum;
use gbm_base::{Monitor, Result};
use gbm_model::options::Settings;
use gbm_model::options::declared::{LABEL, OUTPUT, QUANTILE, WEIGHT};
use gbm_model::predict::{Frame, chosen_output};

use super::Parameter::{Features, Model};
use super::explain::Explained;
use super::judged::Judged;
use super::models::Models;
use super::results::{list_type, numbers, one_list, struct_type, structs, texts};
use super::scalar::{Batch, Given};
use super::{Arguments, Body, Function};

/// The most SHAP values that are held at once.
const VALUES_AT_ONCE: usize = 1 << 21;

pub(super) const DRIVERS: Function = Function {
    name: "drivers",
    description: "Each feature's mean absolute SHAP value over the rows of a group, the largest first.",
    parameters: &[Model, Features],
    options: &[OUTPUT, &[WEIGHT]],
    result_type: || list_type(struct_type(&[("feature", Utf8View), ("effect", Float64), ("share", Float64)])),
    check_text: None,
    body: Body::Aggregate(aggregate),
};

fn aggregate(arguments: Arguments, settings: &Settings, rows: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    let models = Models::read(&arguments.values[0])?;
    let (judged, frame) = (Judged::new(rows, &[&arguments.values[0]], settings)?, Frame::new(&arguments.features)?);
    let rows = judged.rows();
    if rows.len() == 0 {
        return Ok(new_null_array(&DRIVERS.result_type(), 1));
    }
    let mut sums = BTreeMap::<&str, ExactSum>::new();
    for (model, indices) in models.shares(&rows) {
        let (data, inputs) = (&model.data, frame.inputs(model)?);
        // The values for one of two labels are the negatives of the other's.
        let is_moot = data.width() > data.outputs() && !settings.has(LABEL) && !settings.has(QUANTILE);
        let (place, features) = (if is_moot { 1 } else { chosen_output(data, settings)? }, data.features.len());
        for indices in indices.chunks((VALUES_AT_ONCE / features.max(1)).max(64)) {
            let picked: Vec<_> = indices.iter().map(|&index| rows.get(index) as u32).collect();
            let (rows, given) = (Rows::Picked(&picked), Given::Columns(&frame));
            let batch = Batch { model, settings, rows, values: &[], monitor, given, checks_inputs: false };
            inputs.report_unusual(&batch.rows, monitor);
            let contributions = Explained::new(&batch, &inputs, place)?.contributions;
            for (at, feature) in data.features.iter().enumerate() {
                let (sum, values) = (sums.entry(&feature.name).or_default(), contributions[at..].iter());
                values
                    .step_by(features)
                    .zip(indices)
                    .for_each(|(own, &index)| sum.add(judged.weight(index) * own.abs()));
            }
        }
    }
    let weight = judged.total_weight();
    let mut effects: Vec<_> = sums.into_iter().map(|(name, sum)| (name, sum.value() / weight)).collect();
    effects.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| natural_order(a.0, b.0)));
    let total: f64 = effects.iter().map(|own| own.1).sum();
    let fields = vec![
        ("feature", texts(effects.iter().map(|own| own.0))),
        ("effect", numbers(effects.iter().map(|own| own.1).collect())),
        ("share", numbers(effects.iter().map(|own| own.1 / total).collect())),
    ];
    one_list(structs(fields, None)?)
}
