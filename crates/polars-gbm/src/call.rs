//! A call of one of the core's functions, as `polars_gbm/_call.py` describes it.

use std::sync::OnceLock;

use arrow_array::{ArrayRef, new_empty_array};
use arrow_gbm::query::{self, Arguments, Function, Parameter, feature_rules};
use arrow_gbm::{Column, Monitor, Options};
use arrow_schema::DataType;
use polars_arrow::array::{Array, ListArray, StructArray};
use polars_arrow::datatypes::ArrowDataType;
use polars_core::prelude::{DataType as PolarsType, PolarsResult};
use serde::Deserialize;

use crate::bridge::{self, Chunk, failure};

/// The name of a field that only keeps a struct of selected columns from being empty, which Polars refuses.
pub const PLACEHOLDER: &str = "(polars_gbm placeholder)";

/// The function to run and the meaning of each input. Polars drops the names of inputs under `group_by`.
#[derive(Deserialize)]
pub struct Call {
    function: String,
    /// The options that are constants, as a JSON object.
    constants: String,
    /// What errors call the first inputs: the function's parameters other than its features.
    values: Vec<String>,
    /// The option that each next input holds, and what errors call it.
    options: Vec<(String, String)>,
    /// Whether the next input is a struct of the columns that a selector within a computed feature has taken from the
    /// target. Only the query knows what a selector matches. The struct has a [`PLACEHOLDER`] too.
    #[serde(default)]
    has_leaks: bool,
    /// The features that are casts of a column of their own name. Each next input is one of those columns, uncast.
    /// One more input is the struct of features.
    #[serde(default)]
    casts: Vec<String>,
    /// Whether the first input is one model, inside a list of lists.
    #[serde(default)]
    wrapped_model: bool,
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

    /// The type of the result, if some of its fields have the types of columns in `input`, which is an aggregate's.
    pub fn kept_type(&self, input: &ArrowDataType) -> PolarsResult<Option<PolarsType>> {
        let function = self.function()?;
        let (ArrowDataType::Struct(inputs), kept @ [_, ..]) = (input, function.kept_types()) else { return Ok(None) };
        let declared = bridge::to_series(&new_empty_array(&function.result_type()))?;
        let Some(PolarsType::Struct(mut fields)) = declared.dtype().inner_dtype().cloned() else { return Ok(None) };
        let names = function.parameters().iter().map(|own| own.name()).chain(self.options.iter().map(|own| &*own.0));
        for (name, input) in names.zip(inputs).filter(|(_, input)| input.dtype != ArrowDataType::Null) {
            let keeping = fields.iter_mut().filter(|field| kept.contains(&(field.name.as_str(), name)));
            keeping.for_each(|field| field.dtype = PolarsType::from_arrow_field(input));
        }
        Ok(Some(PolarsType::List(Box::new(PolarsType::Struct(fields)))))
    }

    /// Runs the function on its inputs, each a list of one or more chunks.
    pub fn run(&self, inputs: Vec<Vec<Chunk>>, monitor: &dyn Monitor) -> PolarsResult<ArrayRef> {
        crate::threads::follow_polars();
        let mut types = Types::default();
        let arguments = self.arguments(inputs, &mut types)?;
        self.function()?.consume(arguments, monitor).map_err(|error| failure(types.reword(error.to_string())))
    }

    /// Trains on blocks of the one input, which `scan` gives each time that it is called. `None` if there is none.
    pub fn train_in_scans<Blocks: Iterator<Item = Result<Vec<Chunk>, String>> + Send>(
        &self,
        scan: impl Fn() -> Blocks + Sync,
        monitor: &dyn Monitor,
    ) -> PolarsResult<Option<ArrayRef>> {
        crate::threads::follow_polars();
        let first_types = OnceLock::new();
        let arguments = |block: Result<Vec<Chunk>, String>| {
            let mut types = Types::default();
            let arguments = self.arguments(vec![block?], &mut types).map_err(|error| error.to_string());
            first_types.get_or_init(|| types);
            arguments
        };
        let model = query::large::train(&|| Box::new(scan().map(&arguments)), monitor);
        model.map_err(|error| failure(first_types.into_inner().unwrap_or_default().reword(error.to_string())))
    }

    fn arguments(&self, mut inputs: Vec<Vec<Chunk>>, types: &mut Types) -> PolarsResult<Arguments> {
        // Polars runs groups in parallel only for a function of one input, so an aggregate's come in one struct.
        if self.function()?.is_aggregate() {
            inputs = fields(&inputs.concat())?.into_iter().map(|(_, chunks)| chunks).collect();
        }
        if let Some(model) = inputs.first_mut().filter(|_| self.wrapped_model) {
            *model = vec![unwrapped(model)?];
        }
        types.keeps_wide_integers = matches!(self.function()?.parameters(), [Parameter::Key] | [_, Parameter::Time]);
        let mut inputs = inputs.into_iter();
        let mut next = |name: &str| types.column(name, inputs.next().ok_or_else(|| failure("an input is missing"))?);

        let values = self.values.iter().map(|name| next(name)).collect::<PolarsResult<_>>()?;
        let mut options = Options::from_json(&self.constants).map_err(failure)?;
        for (option, name) in &self.options {
            options = options.with_column(option, next(name)?);
        }
        if self.has_leaks
            && let Some((name, _)) = fields(&inputs.next().unwrap_or_default())?.first()
        {
            return Err(failure(format!(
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
            return Err(failure(format!("'{name}' is both the target and a feature. Leave it out of the features.")));
        }
        let features =
            features.into_iter().map(|(name, chunks)| types.column(&name, chunks)).collect::<PolarsResult<_>>()?;
        Ok(Arguments::new(values, features, options))
    }
}

/// Refuses a feature that has the name of a column, and is a cast that rounds that column's values.
fn check_cast(name: &str, column: &[Chunk], feature: &[Chunk]) -> PolarsResult<()> {
    let Some((column, feature)) = column.first().zip(feature.first()) else { return Ok(()) };
    let [from, to] = [column, feature].map(|chunk| bridge::to_arrow(chunk.sliced(0, 0), false));
    match feature_rules::may_cast_keep_name(from?.data_type(), to?.data_type()) {
        true => Ok(()),
        false => Err(failure(feature_rules::shadowing_error(name))),
    }
}

pub fn find_function(name: &str) -> PolarsResult<&'static Function> {
    query::function(name).ok_or_else(|| failure(format!("there is no function `{name}`")))
}

/// Makes the core's columns, and remembers their types for its messages.
#[derive(Default)]
pub struct Types {
    /// The name of each input that is not a number, with its type in Arrow and as it came from Polars.
    seen: Vec<(String, DataType, ArrowDataType)>,
    keeps_wide_integers: bool,
}

impl Types {
    pub fn column(&mut self, name: &str, chunks: Vec<Chunk>) -> PolarsResult<Column> {
        let sent = chunks.first().map(|chunk| chunk.dtype().clone());
        let chunks: PolarsResult<Vec<ArrayRef>> =
            chunks.into_iter().map(|chunk| bridge::to_arrow(chunk, self.keeps_wide_integers)).collect();
        let chunks = chunks.map_err(|error| failure(format!("cannot read `{name}`: {error}")))?;
        if let Some((chunk, sent)) = chunks.first().filter(|chunk| !chunk.data_type().is_numeric()).zip(sent) {
            self.seen.push((name.into(), chunk.data_type().clone(), sent));
        }
        Ok(Column::chunked(name, chunks))
    }

    /// Puts one of the core's messages in Polars' words.
    pub fn reword(&self, mut message: String) -> String {
        for (name, arrow, sent) in &self.seen {
            if !message.contains(&format!("'{name}'")) {
                continue;
            }
            let (polars, is_coded) = (PolarsType::from_arrow_dtype(sent), matches!(arrow, DataType::Dictionary(..)));
            for lead in ["the type", "its type is"] {
                message = message.replace(&format!("{lead} {arrow}"), &format!("{lead} {polars:?}"));
            }
            if is_coded && message.contains("whose categories have no order") {
                let alias = format!("{name}_rank");
                message += &format!(" For the order of an Enum: pl.col({name:?}).to_physical().alias({alias:?}).");
            }
        }
        message
    }
}

/// The one value that every row of a list of lists holds. There is none if there is no row.
fn unwrapped(chunks: &[Chunk]) -> PolarsResult<Chunk> {
    let items = |lists: Option<&Chunk>| {
        let lists: &ListArray<i64> = lists?.as_any().downcast_ref()?;
        Some(if lists.is_empty() { lists.values().sliced(0, 0) } else { lists.value(0) })
    };
    let outer = chunks.iter().find(|chunk| !chunk.is_empty()).or(chunks.first());
    items(items(outer).as_ref()).ok_or_else(|| failure("expected a list of lists"))
}

/// The name and chunks of each field of a struct column, but for a [`PLACEHOLDER`].
/// Polars has already copied its nulls into the fields.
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
    fields.retain(|(name, _)| name != PLACEHOLDER);
    Ok(fields)
}
