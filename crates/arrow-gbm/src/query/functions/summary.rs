//! `summary`: one struct that describes a model and its training.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringViewArray};
use arrow_schema::DataType::{Float64, Int64, Utf8View};
use gbm_base::Result;

use crate::query::batch::Batch;
use crate::query::function::Parameter::Model;
use crate::query::function::{Body, Function};
use crate::query::results::{counts, floats, list_type, one_list, struct_type, structs, table, texts};

pub(crate) const SUMMARY: Function = Function {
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
            ("target", Utf8View),
            ("holdout", Utf8View),
            ("baseline_loss", Float64),
            ("bytes", Int64),
            ("members", list_type(struct_type(&[("name", Utf8View), ("weight", Float64), ("stored_rows", Int64)]))),
        ])
    },
    check_text: None,
    body: Body::PerModel(summary),
};

fn summary(batch: &Batch) -> Result<ArrayRef> {
    let data = &batch.model.data;
    let (summary, holdout) = (&data.summary, data.summary.holdout.as_ref());
    let members = || data.blends.iter().flat_map(|gated| &gated.blend.members);
    let member_fields = vec![
        ("name", texts(members().map(|(_, member)| member.name()))),
        ("weight", floats(members().map(|(weight, _)| *weight))),
        ("stored_rows", counts(members().map(|(_, member)| member.stored_rows()))),
    ];
    let fields = vec![
        ("objective", texts([data.objective.name()])),
        ("n_trees", counts([data.n_rounds()])),
        ("features", one_list(texts(data.features.iter().map(|feature| &feature.name)))?),
        ("labels", one_list(texts(&data.labels))?),
        ("rows", counts([summary.rows.map(|rows| rows as usize)])),
        ("skipped_rows", counts([summary.skipped_rows.map(|rows| rows as usize)])),
        ("train_loss", floats([summary.train_loss])),
        ("validation_loss", floats([summary.validation_loss])),
        ("options", texts([&summary.options])),
        ("notes", one_list(texts(&summary.notes))?),
        ("target", Arc::new(StringViewArray::from(vec![summary.target.as_deref()]))),
        ("holdout", Arc::new(StringViewArray::from(vec![holdout.map(|holdout| holdout.explanation.as_str())]))),
        ("baseline_loss", floats([holdout.and_then(|holdout| holdout.baseline_loss)])),
        ("bytes", counts([batch.model.stored_size()])),
        ("members", table(member_fields)?),
    ];
    structs(fields, None)
}
