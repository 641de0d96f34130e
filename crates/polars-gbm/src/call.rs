//! Parses the JSON description of a call that `polars_gbm/_call.py` writes, and runs the call on its input arrays.
//!
//! The inputs come in this order: the values, the options that are columns, the leaked columns, the uncast columns,
//! and last the struct of features. [`Call`] says which of them are present.

use std::sync::OnceLock;

use arrow_array::{ArrayRef, new_empty_array};
use arrow_gbm::query::{self, Arguments, Function, Parameter, feature_rules};
use arrow_gbm::{Monitor, Options};
use polars_arrow::array::{Array, ListArray, StructArray};
use polars_arrow::datatypes::ArrowDataType;
use polars_core::prelude::{DataType as PolarsType, PolarsResult};
use serde::Deserialize;

use crate::bridge::{self, Chunk};
use crate::columns::ColumnConverter;
use crate::errors::compute_error;

/// The name of a dummy field that keeps a struct of selected columns from being empty, which Polars refuses.
pub const PLACEHOLDER: &str = "(polars_gbm placeholder)";

/// The function to run and the meaning of each input. Inputs go by position: Polars drops their names under `group_by`.
#[derive(Deserialize)]
pub struct Call {
    function: String,
    /// The options that are constants, as a JSON object.
    constants: String,
    /// For each of the function's parameters other than `features`, the name that errors use for its input.
    values: Vec<String>,
    /// For each option that is a column, the option's name and the name that errors use for its input.
    options: Vec<(String, String)>,
    /// Whether there is an input of leaked columns: a struct of the columns that both the target and a selector inside
    /// a computed feature read. Only the query knows what a selector matches. The struct also has a [`PLACEHOLDER`].
    #[serde(default)]
    has_leaks: bool,
    /// The features that are a cast of the column with the same name. Each has an input with that column, uncast.
    #[serde(default)]
    casts: Vec<String>,
    /// Whether the features are not the user's choice, but those of the frame's columns that the model names.
    #[serde(default)]
    selects_model_features: bool,
    /// Whether the first input is one model, inside a list of lists.
    #[serde(default)]
    wrapped_model: bool,
    /// In training, the name of the target column, which no feature may have. Python cannot check that, because only
    /// the query knows the names of the features that a selector produces.
    target: Option<String>,
}

impl Call {
    pub fn parse(json: &str) -> PolarsResult<Self> {
        serde_json::from_str(json).map_err(compute_error)
    }

    pub fn function(&self) -> PolarsResult<&'static Function> {
        find_function(&self.function)
    }

    /// Checks the options, and `text` if it is the call's literal metric name or format.
    pub fn check(&self, text: Option<&str>) -> PolarsResult<()> {
        let mut options = Options::from_json(&self.constants).map_err(compute_error)?;
        for (option, _) in &self.options {
            options = options.with(option, serde_json::Value::Null);
        }
        let function = self.function()?;
        function.check(&options).map_err(compute_error)?;
        text.map_or(Ok(()), |text| function.check_text(text)).map_err(compute_error)
    }

    /// Returns the result's type for a function, such as `forecast`, whose result has fields with the types of its
    /// inputs. `input` is the struct of an aggregate's inputs. Returns `None` if the result's type is fixed.
    pub fn input_dependent_type(&self, input: &ArrowDataType) -> PolarsResult<Option<PolarsType>> {
        let function = self.function()?;
        let (ArrowDataType::Struct(inputs), input_typed_fields @ [_, ..]) = (input, function.input_typed_fields())
        else {
            return Ok(None);
        };
        let declared = bridge::to_series(&new_empty_array(&function.result_type()))?;
        let Some(PolarsType::Struct(mut fields)) = declared.dtype().inner_dtype().cloned() else { return Ok(None) };
        let parameter_names = function.parameters().iter().map(|parameter| parameter.name());
        let input_names = parameter_names.chain(self.options.iter().map(|(option, _)| option.as_str()));
        for (name, input) in input_names.zip(inputs).filter(|(_, input)| input.dtype != ArrowDataType::Null) {
            for field in fields.iter_mut().filter(|field| input_typed_fields.contains(&(field.name.as_str(), name))) {
                field.dtype = PolarsType::from_arrow_field(input);
            }
        }
        Ok(Some(PolarsType::List(Box::new(PolarsType::Struct(fields)))))
    }

    /// Runs the function on its inputs, each a list of one or more chunks.
    pub fn run(&self, inputs: Vec<Vec<Chunk>>, monitor: &dyn Monitor) -> PolarsResult<ArrayRef> {
        crate::threads::follow_polars();
        let mut converter = ColumnConverter::default();
        let arguments = self.arguments(inputs, &mut converter)?;
        let result = self.function()?.consume(arguments, monitor);
        result.map_err(|error| compute_error(self.reword_absent_feature(converter.reword(error.to_string()))))
    }

    /// Removes the list of columns from the error for an absent feature, if the core saw only some of the frame's.
    fn reword_absent_feature(&self, message: String) -> String {
        match message.split_once(", which is not among those given").filter(|_| self.selects_model_features) {
            Some((need, _)) => {
                format!("{need}, but the frame has no such column. If it was renamed, restore the name.")
            }
            None => message,
        }
    }

    /// Trains on blocks of the aggregate's one input. Each call of `scan` starts a pass over the blocks.
    /// Returns `None` if there is no block.
    pub fn train_in_scans<Blocks: Iterator<Item = Result<Vec<Chunk>, String>> + Send>(
        &self,
        scan: impl Fn() -> Blocks + Sync,
        monitor: &dyn Monitor,
    ) -> PolarsResult<Option<ArrayRef>> {
        crate::threads::follow_polars();
        let first_converter = OnceLock::new();
        let arguments = |block: Result<Vec<Chunk>, String>| {
            let mut converter = ColumnConverter::default();
            let arguments = self.arguments(vec![block?], &mut converter).map_err(|error| error.to_string());
            first_converter.get_or_init(|| converter);
            arguments
        };
        let model = query::large::train(&|| Box::new(scan().map(&arguments)), monitor);
        model.map_err(|error| compute_error(first_converter.into_inner().unwrap_or_default().reword(error.to_string())))
    }

    /// Sorts the inputs into values, options and features, and checks what Python could not check without the query.
    fn arguments(&self, mut inputs: Vec<Vec<Chunk>>, converter: &mut ColumnConverter) -> PolarsResult<Arguments> {
        // Polars runs groups in parallel only for a function of one input, so an aggregate's come in one struct.
        if self.function()?.is_aggregate() {
            inputs = fields(&inputs.concat())?.into_iter().map(|(_, chunks)| chunks).collect();
        }
        if let Some(model) = inputs.first_mut().filter(|_| self.wrapped_model) {
            *model = vec![unwrap_nested_list(model)?];
        }
        // The key of a hash, and the times and series of a forecast, need their exact values.
        converter.keeps_wide_integers =
            matches!(self.function()?.parameters(), [Parameter::Key] | [_, Parameter::Time]);
        let mut inputs = inputs.into_iter();
        let mut next =
            |name: &str| converter.convert(name, inputs.next().ok_or_else(|| compute_error("an input is missing"))?);

        let values = self.values.iter().map(|name| next(name)).collect::<PolarsResult<_>>()?;
        let mut options = Options::from_json(&self.constants).map_err(compute_error)?;
        for (option, name) in &self.options {
            options = options.with_column(option, next(name)?);
        }
        if self.has_leaks
            && let Some((name, _)) = fields(&inputs.next().unwrap_or_default())?.first()
        {
            return Err(compute_error(format!(
                "a selector within a computed feature takes in '{name}', which the target reads. \
                 Leave it out of the selector, as in (cs.numeric() - cs.by_name({name:?}))."
            )));
        }
        let uncast: Vec<_> = self.casts.iter().zip(inputs.by_ref()).collect();
        let features = fields(&inputs.next().unwrap_or_default())?;
        for (name, column) in uncast {
            let feature = features.iter().find(|(feature, _)| feature == name);
            check_cast(name, &column, feature.map_or(&[], |(_, chunks)| chunks))?;
        }
        if let Some((name, _)) = features.iter().find(|(name, _)| Some(name) == self.target.as_ref()) {
            return Err(compute_error(format!(
                "'{name}' is both the target and a feature. Leave it out of the features."
            )));
        }
        let features =
            features.into_iter().map(|(name, chunks)| converter.convert(&name, chunks)).collect::<PolarsResult<_>>()?;
        Ok(Arguments::new(values, features, options))
    }
}

/// Fails if a feature that keeps its column's name is a cast that rounds the column's values.
fn check_cast(name: &str, column: &[Chunk], feature: &[Chunk]) -> PolarsResult<()> {
    let Some((column, feature)) = column.first().zip(feature.first()) else { return Ok(()) };
    let [from, to] = [column, feature].map(|chunk| bridge::to_arrow(chunk.sliced(0, 0), false));
    match feature_rules::may_cast_keep_name(from?.data_type(), to?.data_type()) {
        true => Ok(()),
        false => Err(compute_error(feature_rules::shadowing_error(name))),
    }
}

pub fn find_function(name: &str) -> PolarsResult<&'static Function> {
    query::function(name).ok_or_else(|| compute_error(format!("there is no function `{name}`")))
}

/// Returns the one value that every row of a list of lists holds, or an empty chunk if there is no row.
fn unwrap_nested_list(chunks: &[Chunk]) -> PolarsResult<Chunk> {
    let items = |lists: Option<&Chunk>| {
        let lists: &ListArray<i64> = lists?.as_any().downcast_ref()?;
        Some(if lists.is_empty() { lists.values().sliced(0, 0) } else { lists.value(0) })
    };
    let outer = chunks.iter().find(|chunk| !chunk.is_empty()).or(chunks.first());
    items(items(outer).as_ref()).ok_or_else(|| compute_error("expected a list of lists"))
}

/// Returns the name and chunks of each field of a struct column, except a [`PLACEHOLDER`].
/// Polars has already copied the struct's nulls into its fields.
fn fields(chunks: &[Chunk]) -> PolarsResult<Vec<(String, Vec<Chunk>)>> {
    let mut fields: Vec<(String, Vec<Chunk>)> = Vec::new();
    for chunk in chunks {
        let chunk: &StructArray = chunk.as_any().downcast_ref().ok_or_else(|| compute_error("expected a struct"))?;
        if fields.is_empty() {
            fields.extend(chunk.fields().iter().map(|field| (field.name.to_string(), Vec::new())));
        }
        for ((_, chunks), values) in fields.iter_mut().zip(chunk.values()) {
            chunks.push(values.clone());
        }
    }
    fields.retain(|(name, _)| name != PLACEHOLDER);
    Ok(fields)
}
