//! `drivers`: global feature importance, as each feature's mean absolute SHAP value over a group.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Float64, Utf8View};
use gbm_base::data::{Rows, natural_order};
use gbm_base::numeric::ExactSum;
use gbm_base::{Monitor, Result};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::{LABEL, OUTPUT, QUANTILE, WEIGHT};
use gbm_model::predict::{FeatureColumns, chosen_output};

use super::explain::ShapValues;
use crate::query::arguments::Arguments;
use crate::query::batch::{Batch, FeatureValues};
use crate::query::function::Parameter::{Features, Model};
use crate::query::function::{Body, Function};
use crate::query::inputs::usable_rows::UsableRows;
use crate::query::models::{ModelColumn, ModelRows};
use crate::query::results::{list_type, null, numbers, struct_type, table, texts};

/// About this many SHAP values are held in memory at a time.
const VALUES_PER_CHUNK: usize = 1 << 21;
const MIN_ROWS_PER_CHUNK: usize = 64;

pub(crate) const DRIVERS: Function = Function {
    name: "drivers",
    description: "Each feature's mean absolute SHAP value over the rows of a group, the largest first.",
    parameters: &[Model, Features],
    options: &[OUTPUT, &[WEIGHT]],
    result_type: || list_type(struct_type(&[("feature", Utf8View), ("effect", Float64), ("share", Float64)])),
    check_text: None,
    body: Body::Aggregate(drivers),
};

fn drivers(arguments: Arguments, options: &CheckedOptions, n_rows: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    let model_column = &arguments.values[0];
    let models = ModelColumn::read(model_column)?;
    let usable = UsableRows::select(n_rows, &[model_column], options)?;
    let feature_columns = FeatureColumns::from_columns(&arguments.features)?;
    if usable.rows().len() == 0 {
        return Ok(null(&DRIVERS.result_type()));
    }
    // The sums are kept by name, because the models of a group may have different features.
    let mut sums = BTreeMap::<&str, ExactSum>::new();
    for ModelRows { model, indices } in models.group_rows(&usable.rows()) {
        let (data, inputs) = (&model.data, feature_columns.inputs(model)?);
        let n_features = data.features.len();
        // A binary classifier's two labels have the same absolute SHAP values, so the user need not choose one.
        let is_binary = data.predictions_per_row() > data.n_outputs();
        let any_label_will_do = is_binary && !options.has(LABEL) && !options.has(QUANTILE);
        let prediction_index = if any_label_will_do { 1 } else { chosen_output(data, options)? };
        for indices in indices.chunks((VALUES_PER_CHUNK / n_features.max(1)).max(MIN_ROWS_PER_CHUNK)) {
            let chunk_rows = usable.rows_at(indices);
            let (rows, features) = (Rows::Indices(&chunk_rows), FeatureValues::Columns(&feature_columns));
            let batch = Batch { model, options, rows, values: &[], monitor, features, checks_inputs: false };
            inputs.report_unusual(&batch.rows, monitor);
            let contributions = ShapValues::compute(&batch, &inputs, prediction_index)?.contributions;
            for (feature_index, feature) in data.features.iter().enumerate() {
                let sum = sums.entry(&feature.name).or_default();
                let column = contributions[feature_index..].iter().step_by(n_features);
                column.zip(indices).for_each(|(value, &index)| sum.add(usable.weight(index) * value.abs()));
            }
        }
    }
    let total_weight = usable.total_weight();
    let mut effects: Vec<_> = sums.into_iter().map(|(name, sum)| (name, sum.value() / total_weight)).collect();
    effects.sort_by(|(name_a, a), (name_b, b)| b.total_cmp(a).then_with(|| natural_order(name_a, name_b)));
    let (names, effects): (Vec<&str>, Vec<f64>) = effects.into_iter().unzip();
    let total_effect: f64 = effects.iter().sum();
    let fractions = effects.iter().map(|effect| effect / total_effect).collect();
    table(vec![("feature", texts(names)), ("effect", numbers(effects)), ("share", numbers(fractions))])
}
