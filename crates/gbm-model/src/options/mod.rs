//! Options as a caller gives them ([`Options`]), and as a function reads them once checked ([`Settings`]).

mod cell;
pub mod declared;
mod foreign;
mod spec;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array};
use arrow_schema::DataType;
pub use cell::{constant, is_constant, value_at};
use gbm_base::error::suggestion;
use gbm_base::{Column, Result, ensure, error};
use serde_json::Value;
pub use spec::{Kind, OptionSpec, Specs};

/// Named options, each a constant or a column. They are checked by the function that receives them.
#[derive(Clone, Debug, Default)]
pub struct Options {
    given: BTreeMap<String, Given>,
}

#[derive(Clone, Debug)]
enum Given {
    Constant(Value),
    Column(Column),
}

impl Options {
    /// No options: every one takes its default.
    pub fn new() -> Self {
        Self::default()
    }

    /// The options in a JSON object.
    pub fn from_json(text: &str) -> Result<Self> {
        let given: BTreeMap<String, Value> =
            serde_json::from_str(text).map_err(|e| error!(Option, "the options are not a JSON object: {e}"))?;
        Ok(Self { given: given.into_iter().map(|(name, value)| (name, Given::Constant(value))).collect() })
    }

    /// Sets an option to a constant. Null means its default.
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.given.insert(name.into(), Given::Constant(value.into()));
        self
    }

    /// Sets an option to a column. Unless the option is per row, an aggregate needs one value throughout.
    pub fn with_column(mut self, name: impl Into<String>, column: Column) -> Self {
        self.given.insert(name.into(), Given::Column(column));
        self
    }

    /// The options that are columns, by name.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &Column)> {
        self.given.iter().filter_map(|(name, given)| match given {
            Given::Column(column) => Some((name.as_str(), column)),
            Given::Constant(_) => None,
        })
    }

    /// Those of its columns that must be constant, each with the values of some later rows.
    pub fn followed_by(&self, later: &Self, specs: Specs) -> Result<Self> {
        let mut joined = Self::new();
        for (name, column) in later.columns() {
            if let (Some(Given::Column(own)), false) = (self.given.get(name), find(specs, name)?.is_per_row()) {
                joined =
                    joined.with_column(name, Column::chunked(own.name(), [own.chunks(), column.chunks()].concat()));
            }
        }
        Ok(joined)
    }

    /// Checks the options, of which all but the per-row ones must be constant.
    pub fn settings(&self, specs: Specs) -> Result<Settings> {
        self.resolve(specs, constant)
    }

    /// Checks the options as they stand on one row.
    pub fn settings_at(&self, specs: Specs, row: usize) -> Result<Settings> {
        self.resolve(specs, |_, column| if column.len() == 0 { Ok(Value::Null) } else { value_at(column, row) })
    }

    fn resolve(&self, specs: Specs, read: impl Fn(&str, &Column) -> Result<Value>) -> Result<Settings> {
        let mut settings = Settings::default();
        for (name, given) in &self.given {
            let spec = find(specs, name)?;
            let value = match given {
                Given::Column(column) if column.value_type() == &DataType::Null => continue,
                Given::Column(column) if spec.takes_column() => {
                    settings.columns.insert(spec.name, column.clone());
                    continue;
                }
                Given::Column(column) => read(name, column)?,
                Given::Constant(value) => value.clone(),
            };
            if value.is_null() {
                continue;
            }
            if spec.is_per_row() {
                settings.columns.insert(spec.name, repeated(spec, &value)?);
            } else {
                settings.values.insert(spec.name, spec.accept(&value)?);
            }
        }
        Ok(settings)
    }
}

/// The declaration of an option, or an error that points to the right name.
pub fn find(specs: Specs, name: &str) -> Result<&'static OptionSpec> {
    let all = || specs.iter().flat_map(|group| group.iter().copied());
    if let Some(spec) = all().find(|spec| spec.name == name) {
        return Ok(spec);
    }
    let advice = match foreign::our_name(name).filter(|ours| all().any(|spec| spec.name == *ours)) {
        Some(ours) => format!("Here it is called '{ours}'."),
        None => suggestion(name, all().map(|spec| spec.name)),
    };
    Err(error!(Option, "unknown option '{name}'. {advice}"))
}

/// A per-row option's constant as a column.
fn repeated(spec: &OptionSpec, value: &Value) -> Result<Column> {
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

/// Checked options. Each reader gives `None` for an option that was left to its default.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    values: BTreeMap<&'static str, Value>,
    columns: BTreeMap<&'static str, Column>,
}

impl Settings {
    pub const NONE: Self = Self { values: BTreeMap::new(), columns: BTreeMap::new() };

    pub fn has(&self, spec: &OptionSpec) -> bool {
        self.values.contains_key(spec.name) || self.columns.contains_key(spec.name)
    }

    /// The value in the normal form that its [`Kind`] describes.
    pub fn value(&self, spec: &OptionSpec) -> Option<&Value> {
        self.values.get(spec.name)
    }

    pub fn number(&self, spec: &OptionSpec) -> Option<f64> {
        self.value(spec)?.as_f64()
    }

    pub fn count(&self, spec: &OptionSpec) -> Option<usize> {
        self.value(spec)?.as_u64().map(|count| count as usize)
    }

    pub fn flag(&self, spec: &OptionSpec) -> Option<bool> {
        self.value(spec)?.as_bool()
    }

    pub fn text(&self, spec: &OptionSpec) -> Option<&str> {
        self.value(spec)?.as_str()
    }

    pub fn texts(&self, spec: &OptionSpec) -> Option<Vec<&str>> {
        Some(self.value(spec)?.as_array()?.iter().filter_map(Value::as_str).collect())
    }

    pub fn numbers(&self, spec: &OptionSpec) -> Option<Vec<f64>> {
        Some(self.value(spec)?.as_array()?.iter().filter_map(Value::as_f64).collect())
    }

    /// The entries of an option that maps names to numbers.
    pub fn entries(&self, spec: &OptionSpec) -> Option<Vec<(&str, f64)>> {
        let entries = self.value(spec)?.as_object()?.iter();
        Some(entries.filter_map(|(name, value)| Some((name.as_str(), value.as_f64()?))).collect())
    }

    /// A per-row option, or one that holds a model.
    pub fn column(&self, spec: &OptionSpec) -> Option<&Column> {
        self.columns.get(spec.name)
    }

    /// The options that were given as constants, by name.
    pub fn values(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        self.values.iter().map(|(&name, value)| (name, value))
    }
}
