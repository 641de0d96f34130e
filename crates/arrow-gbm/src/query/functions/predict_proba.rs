//! `predict_proba`: a list of every label and its probability, for each row.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::{Result, ensure};
use gbm_model::model::ObjectiveKind;
use gbm_model::options::declared::SCORING;

use crate::query::batch::Batch;
use crate::query::function::Parameter::{Features, Model};
use crate::query::function::{Body, Function};
use crate::query::results::{list_type, lists, nulls_at_nan, numbers, repeated_names, struct_type, structs};

pub(crate) const PREDICT_PROBA: Function = Function {
    name: "predict_proba",
    description: "The probability of every label for each row.",
    parameters: &[Model, Features],
    options: &[SCORING],
    result_type: || list_type(struct_type(&[("label", DataType::Utf8View), ("probability", DataType::Float64)])),
    check_text: None,
    body: Body::Scalar(predict_proba),
};

fn predict_proba(batch: &Batch) -> Result<ArrayRef> {
    let data = &batch.model.data;
    let probabilities = label_probabilities(batch, "predict_proba")?;
    ensure!(
        data.objective != ObjectiveKind::Hinge,
        Model,
        "a hinge model has no probabilities. Use classify, or train with the objective 'log_loss'."
    );
    let (n_rows, n_labels) = (batch.rows.len(), data.predictions_per_row());
    let nulls = nulls_at_nan(probabilities.iter().copied().step_by(n_labels));
    let fields = vec![("label", repeated_names(&data.labels, n_rows)), ("probability", numbers(probabilities))];
    lists(structs(fields, None)?, std::iter::repeat_n(n_labels, n_rows), nulls)
}

/// Returns each row's probability of each label, in row-major order. It fails, naming `function`, unless the model is a
/// classifier.
pub(super) fn label_probabilities(batch: &Batch, function: &str) -> Result<Vec<f64>> {
    let data = &batch.model.data;
    ensure!(
        data.objective.is_classifier(),
        Model,
        "{function} needs a classifier, and this model's objective is {}. \
         Use predict, or train with the objective 'log_loss'.",
        data.objective.name()
    );
    batch.predictions()
}
