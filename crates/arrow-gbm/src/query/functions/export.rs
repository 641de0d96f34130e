//! `export`: a model as a LightGBM text file or as a SQL expression.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::{Result, ensure, error};
use gbm_interop::export;
use gbm_model::options::declared::{LABEL, LINK, RAW};
use gbm_model::options::value_at;
use gbm_model::predict::chosen_output;
use serde_json::Value;

use crate::query::batch::Batch;
use crate::query::function::Parameter::{Format, Model};
use crate::query::function::{Body, Function};
use crate::query::results::{null, texts};

pub(crate) const EXPORT: Function = Function {
    name: "export",
    description: "The model as text: 'lightgbm' for LightGBM's model file, or 'sql' for one expression that predicts.",
    parameters: &[Model, Format],
    options: &[&[LABEL], LINK],
    result_type: || DataType::Utf8View,
    check_text: Some(|format| ExportFormat::parse(format).map(drop)),
    body: Body::PerModel(export),
};

enum ExportFormat {
    LightGbm,
    Sql,
}

impl ExportFormat {
    fn parse(format: &str) -> Result<Self> {
        match format {
            "lightgbm" => Ok(Self::LightGbm),
            "sql" => Ok(Self::Sql),
            "onnx" => Err(error!(
                Option,
                "an ONNX file is not text. Write it with `gbm export MODEL FILE.onnx`, or with Model.export in Python."
            )),
            _ => Err(error!(Option, "there is no format '{format}'. There are: 'lightgbm', 'sql'.")),
        }
    }
}

fn export(batch: &Batch) -> Result<ArrayRef> {
    let (data, options) = (&batch.model.data, batch.options);
    let format = match value_at(&batch.values[1], batch.rows.get(0))? {
        Value::Null => return Ok(null(&DataType::Utf8View)),
        Value::String(format) => ExportFormat::parse(&format)?,
        other => return Err(error!(Option, "the format must be 'lightgbm' or 'sql', but it is {other}.")),
    };
    let text = match format {
        ExportFormat::Sql => {
            export::check_exportable(data, "sql")?;
            export::to_sql(data, chosen_output(data, options)?, options.flag(RAW) == Some(true))?
        }
        ExportFormat::LightGbm => {
            let has_sql_options = options.has(LABEL) || options.has(RAW);
            ensure!(
                !has_sql_options,
                Option,
                "the options 'label' and 'raw' are for the format 'sql'. Leave them out."
            );
            export::to_lightgbm(data)?
        }
    };
    Ok(texts([text]))
}
