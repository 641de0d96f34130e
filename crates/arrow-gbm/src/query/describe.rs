//! `summary`, `history` and `importance`.

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Float64, Int64, Utf8View};
use gbm_base::Result;
use gbm_model::model::describe;

use super::Parameter::Model;
use super::results::{counts, floats, list_type, one_list, struct_type, structs, texts};
use super::scalar::Batch;
use super::{Body, Function};

pub(super) const SUMMARY: Function = Function {
    name: "summary",
    description: "What a model is and how its training went, with the options that were chosen and any notes.",
    parameters: &[Model],
    options: &[],
    result_type: || {
        struct_type(&[
            ("objective", Utf8View),
            ("n_trees", Int64),
            ("features", list_type(Utf8View)),
            ("labels", list_type(Utf8View)),
            ("rows", Int64),
            ("skipped_rows", Int64),
            ("train_loss", Float64),
            ("validation_loss", Float64),
            ("options", Utf8View),
            ("notes", list_type(Utf8View)),
        ])
    },
    check_text: None,
    body: Body::OfModel(summary),
};

pub(super) const HISTORY: Function = Function {
    name: "history",
    description: "The training and validation loss after each round.",
    parameters: &[Model],
    options: &[],
    result_type: || list_type(struct_type(&[("round", Int64), ("train_loss", Float64), ("validation_loss", Float64)])),
    check_text: None,
    body: Body::OfModel(history),
};

pub(super) const IMPORTANCE: Function = Function {
    name: "importance",
    description: "The total gain, number and cover of the splits on each feature, the largest gain first.",
    parameters: &[Model],
    options: &[],
    result_type: || {
        list_type(struct_type(&[("feature", Utf8View), ("gain", Float64), ("splits", Int64), ("cover", Float64)]))
    },
    check_text: None,
    body: Body::OfModel(importance),
};

fn summary(batch: &Batch) -> Result<ArrayRef> {
    let data = &batch.model.data;
    let summary = &data.summary;
    let fields = vec![
        ("objective", texts([data.objective.name()])),
        ("n_trees", counts([data.rounds()])),
        ("features", one_list(texts(data.features.iter().map(|feature| &feature.name)))?),
        ("labels", one_list(texts(&data.labels))?),
        ("rows", counts([summary.rows.map(|rows| rows as usize)])),
        ("skipped_rows", counts([summary.skipped_rows.map(|rows| rows as usize)])),
        ("train_loss", floats([summary.train_loss])),
        ("validation_loss", floats([summary.validation_loss])),
        ("options", texts([&summary.options])),
        ("notes", one_list(texts(&summary.notes))?),
    ];
    structs(fields, None)
}

fn history(batch: &Batch) -> Result<ArrayRef> {
    let rounds = &batch.model.data.summary.history;
    let fields = vec![
        ("round", counts(1..=rounds.len())),
        ("train_loss", floats(rounds.iter().map(|round| round.train_loss))),
        ("validation_loss", floats(rounds.iter().map(|round| round.validation_loss))),
    ];
    one_list(structs(fields, None)?)
}

fn importance(batch: &Batch) -> Result<ArrayRef> {
    let data = &batch.model.data;
    let totals = describe::importance(data);
    let fields = vec![
        ("feature", texts(totals.iter().map(|total| &data.features[total.feature].name))),
        ("gain", floats(totals.iter().map(|total| total.gain))),
        ("splits", counts(totals.iter().map(|total| total.splits))),
        ("cover", floats(totals.iter().map(|total| total.cover))),
    ];
    one_list(structs(fields, None)?)
}
