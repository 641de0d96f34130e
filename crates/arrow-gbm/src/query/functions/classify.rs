//! `classify`: the most probable label of each row.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::Result;
use gbm_model::options::declared::SCORING;

use super::predict_proba::label_probabilities;
use crate::query::batch::Batch;
use crate::query::function::Parameter::{Features, Model};
use crate::query::function::{Body, Function};
use crate::query::results::names_at;

pub(crate) const CLASSIFY: Function = Function {
    name: "classify",
    description: "The likeliest label for each row, as text.",
    parameters: &[Model, Features],
    options: &[SCORING],
    result_type: || DataType::Utf8View,
    check_text: None,
    body: Body::Scalar(classify),
};

fn classify(batch: &Batch) -> Result<ArrayRef> {
    let data = &batch.model.data;
    let probabilities = label_probabilities(batch, "classify")?;
    // The first label wins a tie.
    let most_probable = |row: &[f64]| {
        let best = (0..row.len()).fold(0, |best, label| if row[label] > row[best] { label } else { best });
        (!row[0].is_nan()).then_some(best as u32)
    };
    names_at(&data.labels, &probabilities.chunks(data.predictions_per_row()).map(most_probable).collect())
}
