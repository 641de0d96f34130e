//! `export`.

use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::DataType;
use gbm_base::{Result, ensure, error};
use gbm_interop::export;
use gbm_model::options::declared::{LABEL, LINK, RAW};
use gbm_model::options::value_at;
use gbm_model::predict::chosen_output;
use serde_json::Value;

use super::Parameter::{Format, Model};
use super::results::texts;
use super::scalar::Batch;
use super::{Body, Function};

pub(super) const EXPORT: Function = Function {
    name: "export",
    description: "The model as text: 'lightgbm' for LightGBM's model file, or 'sql' for one expression that predicts.",
    parameters: &[Model, Format],
    options: &[&[LABEL], LINK],
    result_type: || DataType::Utf8View,
    check_text: Some(|format| is_sql(format).map(drop)),
    body: Body::OfModel(run),
};

fn is_sql(format: &str) -> Result<bool> {
    ensure!(
        matches!(format, "lightgbm" | "sql"),
        Option,
        "there is no format '{format}'. There are: 'lightgbm', 'sql'."
    );
    Ok(format == "sql")
}

fn run(batch: &Batch) -> Result<ArrayRef> {
    let (data, settings) = (&batch.model.data, batch.settings);
    let text = match value_at(&batch.values[1], batch.rows.get(0))? {
        Value::Null => return Ok(new_null_array(&DataType::Utf8View, 1)),
        Value::String(format) if is_sql(&format)? => {
            export::check(data, "sql")?;
            export::sql(data, chosen_output(data, settings)?, settings.flag(RAW) == Some(true))?
        }
        Value::String(_) => {
            let unused = settings.has(LABEL) || settings.has(RAW);
            ensure!(!unused, Option, "the options 'label' and 'raw' are for the format 'sql'. Leave them out.");
            export::lightgbm(data)?
        }
        other => return Err(error!(Option, "the format must be 'lightgbm' or 'sql', but it is {other}.")),
    };
    Ok(texts([text]))
}
