//! A call of one of the core's functions, as `polars_gbm/_call.py` describes it.

use arrow_array::ArrayRef;
use arrow_gbm::query::{self, Arguments, Function};
use arrow_gbm::{Column, Options};
use polars_arrow::array::StructArray;
use polars_core::prelude::PolarsResult;
use serde::Deserialize;

use crate::bridge::{self, Chunk, failure};

/// The function to run and the meaning of each input. Polars drops the names of inputs under `group_by`.
#[derive(Deserialize)]
pub struct Call {
    function: String,
    /// The options that are constants, as a JSON object.
    constants: String,
    /// What errors call the first inputs: the function's parameters other than its features.
    values: Vec<String>,
    /// The option that each next input holds, and what errors call it. One more input is the struct of features.
    options: Vec<(String, String)>,
    /// In training, the column that is the target. Only the query knows what a computed selector's columns are called.
    target: Option<String>,
}

impl Call {
    pub fn parse(json: &str) -> PolarsResult<Self> {
        serde_json::from_str(json).map_err(failure)
    }

    pub fn function(&self) -> PolarsResult<&'static Function> {
        find_function(&self.function)
    }

    /// Checks the options, and `text` if it is the call's literal metric name or format.
    pub fn check(&self, text: Option<&str>) -> PolarsResult<()> {
        let mut options = Options::from_json(&self.constants).map_err(failure)?;
        for (option, _) in &self.options {
            options = options.with(option, serde_json::Value::Null);
        }
        let function = self.function()?;
        function.check(&options).map_err(failure)?;
        text.map_or(Ok(()), |text| function.check_text(text)).map_err(failure)
    }

    /// Sorts the inputs, each a list of one or more chunks, into the core's arguments.
    pub fn arguments(&self, mut inputs: Vec<Vec<Chunk>>) -> PolarsResult<Arguments> {
        // Polars runs groups in parallel only for a function of one input, so an aggregate's come in one struct.
        if self.function()?.is_aggregate() {
            inputs = fields(&inputs.concat())?.into_iter().map(|(_, chunks)| chunks).collect();
        }
        let mut inputs = inputs.into_iter();
        let mut next = |name: &str| column(name, inputs.next().ok_or_else(|| failure("an input is missing"))?);

        let values = self.values.iter().map(|name| next(name)).collect::<PolarsResult<_>>()?;
        let mut options = Options::from_json(&self.constants).map_err(failure)?;
        for (option, name) in &self.options {
            options = options.with_column(option, next(name)?);
        }
        let features = fields(&inputs.next().unwrap_or_default())?;
        if let Some((name, _)) = features.iter().find(|(name, _)| Some(name) == self.target.as_ref()) {
            return Err(failure(format!("'{name}' is both the target and a feature. Leave it out of the features.")));
        }
        let features = features.into_iter().map(|(name, chunks)| column(&name, chunks)).collect::<PolarsResult<_>>()?;
        Ok(Arguments::new(values, features, options))
    }
}

pub fn find_function(name: &str) -> PolarsResult<&'static Function> {
    query::function(name).ok_or_else(|| failure(format!("there is no function `{name}`")))
}

fn column(name: &str, chunks: Vec<Chunk>) -> PolarsResult<Column> {
    let chunks: PolarsResult<Vec<ArrayRef>> = chunks.into_iter().map(bridge::to_arrow).collect();
    Ok(Column::chunked(name, chunks.map_err(|error| failure(format!("cannot read `{name}`: {error}")))?))
}

/// The name and chunks of each field of a struct column. Polars has already copied its nulls into the fields.
fn fields(chunks: &[Chunk]) -> PolarsResult<Vec<(String, Vec<Chunk>)>> {
    let mut fields: Vec<(String, Vec<Chunk>)> = Vec::new();
    for chunk in chunks {
        let chunk: &StructArray = chunk.as_any().downcast_ref().ok_or_else(|| failure("expected a struct"))?;
        if fields.is_empty() {
            fields.extend(chunk.fields().iter().map(|field| (field.name.to_string(), Vec::new())));
        }
        for ((_, chunks), values) in fields.iter_mut().zip(chunk.values()) {
            chunks.push(values.clone());
        }
    }
    Ok(fields)
}
