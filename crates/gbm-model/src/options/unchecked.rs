//! Options as a caller gives them. Checking them against a function's declarations gives [`CheckedOptions`].

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array};
use arrow_schema::DataType;
use gbm_base::{Column, Result, ensure, error};
use serde_json::Value;

use super::{CheckedOptions, OptionSpec, Specs, constant_value, find_spec, value_at};

/// Named options, each a constant or a column. The function that receives them checks them.
#[derive(Clone, Debug, Default)]
pub struct Options {
    arguments: BTreeMap<String, Argument>,
}

#[derive(Clone, Debug)]
enum Argument {
    Constant(Value),
    Column(Column),
}

impl Options {
    /// Returns an empty set of options, so that every option takes its default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Parses options from a JSON object.
    pub fn from_json(text: &str) -> Result<Self> {
        let arguments: BTreeMap<String, Value> =
            serde_json::from_str(text).map_err(|e| error!(Option, "the options are not a JSON object: {e}"))?;
        Ok(Self { arguments: arguments.into_iter().map(|(name, value)| (name, Argument::Constant(value))).collect() })
    }

    /// Sets an option to a constant. Null selects the option's default.
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.arguments.insert(name.into(), Argument::Constant(value.into()));
        self
    }

    /// Sets an option to a column. An aggregate needs the same value on every row, unless the option is per row.
    pub fn with_column(mut self, name: impl Into<String>, column: Column) -> Self {
        self.arguments.insert(name.into(), Argument::Column(column));
        self
    }

    /// Returns the options that were set to columns, with their names.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &Column)> {
        self.arguments.iter().filter_map(|(name, argument)| match argument {
            Argument::Column(column) => Some((name.as_str(), column)),
            Argument::Constant(_) => None,
        })
    }

    /// Returns the options that are set to columns but are not per row, each extended with the rows of `later`.
    /// Checking the result shows whether each option keeps one value across both batches.
    pub fn followed_by(&self, later: &Self, specs: Specs) -> Result<Self> {
        let mut joined = Self::new();
        for (name, later_column) in later.columns() {
            let is_per_row = find_spec(specs, name)?.is_per_row();
            if !is_per_row && let Some(Argument::Column(column)) = self.arguments.get(name) {
                let chunks = [column.chunks(), later_column.chunks()].concat();
                joined = joined.with_column(name, Column::chunked(column.name(), chunks));
            }
        }
        Ok(joined)
    }

    /// Checks the options against `specs`. A column must hold one value throughout, unless its option is per row.
    pub fn check(&self, specs: Specs) -> Result<CheckedOptions> {
        self.resolve(specs, constant_value)
    }

    /// Checks the options against `specs`, taking the value of each column from one row.
    pub fn check_at_row(&self, specs: Specs, row: usize) -> Result<CheckedOptions> {
        self.resolve(specs, |_, column| if column.len() == 0 { Ok(Value::Null) } else { value_at(column, row) })
    }

    /// Checks each option. `read` returns the value of an option that takes a constant but was set to a column.
    fn resolve(&self, specs: Specs, read: impl Fn(&str, &Column) -> Result<Value>) -> Result<CheckedOptions> {
        let mut checked = CheckedOptions::default();
        for (name, argument) in &self.arguments {
            let spec = find_spec(specs, name)?;
            let value = match argument {
                Argument::Column(column) if column.value_type() == &DataType::Null => continue,
                Argument::Column(column) if spec.takes_column() => {
                    checked.columns.insert(spec.name, column.clone());
                    continue;
                }
                Argument::Column(column) => read(name, column)?,
                Argument::Constant(value) => value.clone(),
            };
            if value.is_null() {
                continue;
            }
            if spec.is_per_row() {
                checked.columns.insert(spec.name, constant_column(spec, &value)?);
            } else {
                checked.values.insert(spec.name, spec.normalise(&value)?);
            }
        }
        Ok(checked)
    }
}

/// Turns the constant that was given for a per-row option into a column of one row, which applies to every row.
fn constant_column(spec: &OptionSpec, value: &Value) -> Result<Column> {
    let name = spec.name;
    ensure!(
        value.is_boolean() || value.is_number(),
        Option,
        "option '{name}' takes a column, but it got the constant {value}. Pass the column itself, without quotes."
    );
    let array: ArrayRef = match value.as_bool() {
        Some(flag) => Arc::new(BooleanArray::from(vec![flag])),
        None => Arc::new(Float64Array::from(vec![value.as_f64()])),
    };
    Ok(Column::new(name, array))
}
