//! `importance`: the totals of a model's splits on each feature.

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Float64, Int64, Utf8View};
use gbm_base::Result;

use crate::query::batch::Batch;
use crate::query::function::Parameter::Model;
use crate::query::function::{Body, Function};
use crate::query::results::{counts, floats, list_type, struct_type, table, texts};

pub(crate) const IMPORTANCE: Function = Function {
    name: "importance",
    description: "The total gain, number and cover of the splits on each feature, the largest gain first.",
    parameters: &[Model],
    options: &[],
    result_type: || {
        list_type(struct_type(&[("feature", Utf8View), ("gain", Float64), ("splits", Int64), ("cover", Float64)]))
    },
    check_text: None,
    body: Body::PerModel(importance),
};

fn importance(batch: &Batch) -> Result<ArrayRef> {
    let totals = batch.model.data.importance();
    table(vec![
        ("feature", texts(totals.iter().map(|total| &total.name))),
        ("gain", floats(totals.iter().map(|total| total.gain))),
        ("splits", counts(totals.iter().map(|total| total.splits))),
        ("cover", floats(totals.iter().map(|total| total.cover))),
    ])
}
