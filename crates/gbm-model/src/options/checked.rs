//! Options that have been checked against a function's declarations, with a reader for each type of value.

use std::collections::BTreeMap;

use gbm_base::Column;
use serde_json::Value;

use super::OptionSpec;

/// The options that a caller set, each in its normal form. Every reader returns `None` for an option that was left out,
/// so the code that reads an option applies its default.
#[derive(Clone, Debug, Default)]
pub struct CheckedOptions {
    pub(super) values: BTreeMap<&'static str, Value>,
    pub(super) columns: BTreeMap<&'static str, Column>,
}

impl CheckedOptions {
    pub const EMPTY: Self = Self { values: BTreeMap::new(), columns: BTreeMap::new() };

    pub fn has(&self, spec: &OptionSpec) -> bool {
        self.values.contains_key(spec.name) || self.columns.contains_key(spec.name)
    }

    /// Returns the value in the normal form that its [`Kind`](super::Kind) describes.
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

    /// Returns the entries of an option that maps names to numbers.
    pub fn entries(&self, spec: &OptionSpec) -> Option<Vec<(&str, f64)>> {
        let entries = self.value(spec)?.as_object()?.iter();
        Some(entries.filter_map(|(name, value)| Some((name.as_str(), value.as_f64()?))).collect())
    }

    /// Returns the column of a per-row option, or of an option that holds a model.
    pub fn column(&self, spec: &OptionSpec) -> Option<&Column> {
        self.columns.get(spec.name)
    }

    /// Returns the options that have a single value, with their names.
    pub fn values(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        self.values.iter().map(|(&name, value)| (name, value))
    }
}
