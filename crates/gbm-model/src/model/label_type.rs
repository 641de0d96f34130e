//! The type of a classifier's target. Labels are stored as text, and [`LabelType`] says what to convert them back to.

use gbm_base::data::format_number;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabelType {
    Boolean,
    /// Whole numbers, whatever the type of their column, because 1 and 1.0 are the same label.
    Integer,
    Float,
    Text,
}

impl LabelType {
    /// Returns the type whose values are normally written like these labels. For example, `true` is a boolean and `7`
    /// is an integer, but `007` is text.
    pub fn infer(labels: &[String]) -> Self {
        let all = |matches: fn(&str) -> bool| !labels.is_empty() && labels.iter().all(|label| matches(label));
        let is_boolean = |label: &str| label.parse::<bool>().is_ok();
        let is_integer = |label: &str| label.parse::<i64>().is_ok_and(|integer| integer.to_string() == label);
        let is_float = |label: &str| label.parse::<f64>().is_ok_and(|x| x.is_finite() && format_number(x) == label);
        if all(is_boolean) {
            Self::Boolean
        } else if all(is_integer) {
            Self::Integer
        } else if all(is_float) {
            Self::Float
        } else {
            Self::Text
        }
    }
}
