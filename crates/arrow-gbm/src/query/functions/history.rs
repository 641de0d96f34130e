//! `history`: a model's losses after each round of training.

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Float64, Int64};
use gbm_base::Result;

use crate::query::batch::Batch;
use crate::query::function::Parameter::Model;
use crate::query::function::{Body, Function};
use crate::query::results::{counts, floats, list_type, struct_type, table};

pub(crate) const HISTORY: Function = Function {
    name: "history",
    description: "The training and validation loss after each round.",
    parameters: &[Model],
    options: &[],
    result_type: || list_type(struct_type(&[("round", Int64), ("train_loss", Float64), ("validation_loss", Float64)])),
    check_text: None,
    body: Body::PerModel(history),
};

fn history(batch: &Batch) -> Result<ArrayRef> {
    let rounds = &batch.model.data.summary.history;
    table(vec![
        ("round", counts(1..=rounds.len())),
        ("train_loss", floats(rounds.iter().map(|round| round.train_loss))),
        ("validation_loss", floats(rounds.iter().map(|round| round.validation_loss))),
    ])
}
