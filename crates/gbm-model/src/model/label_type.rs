//! The type of a classifier's target. Labels are stored as text, and this says what that text spells.

use gbm_base::data::number_text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabelType {
    Boolean,
    /// Whole numbers of any type, since 1 and 1.0 are one label.
    Integer,
    Float,
    Text,
}

impl LabelType {
    /// The type of which these are the usual spellings: `true` is a boolean and `7` an integer, but `007` is text.
    pub fn spelled_by(labels: &[String]) -> Self {
        let all = |is_spelling: fn(&str) -> bool| !labels.is_empty() && labels.iter().all(|label| is_spelling(label));
        if all(|label| label.parse::<bool>().is_ok()) {
            Self::Boolean
        } else if all(|label| label.parse::<i64>().is_ok_and(|integer| integer.to_string() == label)) {
            Self::Integer
        } else if all(|label| {
            label.parse::<f64>().is_ok_and(|number| number.is_finite() && number_text(number) == label)
        }) {
            Self::Float
        } else {
            Self::Text
        }
    }
}
