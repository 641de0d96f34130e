//! Describes a model's trees and values in the terms that reports and exports need.

use std::borrow::Cow;
use std::convert::identity;

use arrow_array::temporal_conversions::{time64us_to_time, timestamp_us_to_datetime};
use gbm_base::data::{FeatureType, Value, ValueData, format_number};

use crate::model::{Child, Decision, EncodingRule, ModelData, Node, ObjectiveKind, Split, Tree};

/// Returns a sentence that compares the model's validation loss with a constant's, and says on which rows.
/// Returns `None` if training validated nothing.
pub fn accuracy_sentence(data: &ModelData) -> Option<String> {
    let (holdout, loss) = (data.summary.holdout.as_ref()?, data.summary.validation_loss?);
    let options: serde_json::Value = serde_json::from_str(&data.summary.options).ok()?;
    let (measure, convert): (&str, fn(f64) -> f64) = match (options["metric"].as_str(), &data.objective) {
        (Some(metric), _) => (metric, identity),
        (None, ObjectiveKind::SquaredError) => ("RMSE", f64::sqrt),
        (None, ObjectiveKind::AbsoluteError) => ("mean absolute error", identity),
        (None, ObjectiveKind::LogLoss) => ("log loss", identity),
        (None, _) => ("loss", identity),
    };
    let show = |loss: f64| three_digits(convert(loss));
    let comparison = holdout.baseline_loss.map(|loss| format!(", against {} for a constant", show(loss)));
    Some(format!("Its {measure} on {} is {}{}.", holdout.rows, show(loss), comparison.unwrap_or_default()))
}

/// Formats a number rounded to three significant digits.
pub fn three_digits(number: f64) -> String {
    format_number(format!("{number:.2e}").parse().unwrap_or(number))
}

/// Returns a node's number within its tree. The splits are numbered from 0, and the leaves follow them.
pub fn node_number(tree: &Tree, child: Child) -> usize {
    match child.node() {
        Node::Split(split) => split,
        Node::Leaf(leaf) => tree.splits.len() + leaf,
    }
}

/// Returns the codes of the categories that go to the opposite side from missing values. For a split that tests for
/// one token, it returns that token's code. It returns `None` for a split on a number, a token score or a token count.
pub fn listed_codes<'a>(split: &'a Split, data: &ModelData) -> Option<Cow<'a, [u32]>> {
    let n_categories = data.features[split.feature as usize].categories.as_ref()?.len() as u32;
    Some(match (&split.decision, data.input_rule(split)) {
        (Decision::Categorical(codes), _) => Cow::Borrowed(codes),
        (_, Some(EncodingRule::HasToken(code))) => vec![*code].into(),
        (_, Some(_)) => return None,
        _ => (0..n_categories)
            .filter(|&code| split.goes_left(code.into(), &data.encodings) != split.missing_left)
            .collect(),
    })
}

/// A split's children, on the sides where descriptions and exported models show them.
pub struct OrientedChildren {
    /// The child that the [`listed_codes`] go to, if the split has any.
    pub left: Child,
    pub right: Child,
    /// Whether missing values go to `left`.
    pub missing_left: bool,
}

/// Returns a split's children, swapped if necessary so that the [`listed_codes`] go left. The codes of the other side
/// cannot be listed, because that side takes every category that the model does not name.
pub fn oriented_children(split: &Split, data: &ModelData) -> OrientedChildren {
    let swapped = OrientedChildren { left: split.right, right: split.left, missing_left: false };
    match (&split.decision, data.input_rule(split)) {
        (_, Some(EncodingRule::HasToken(_))) => swapped,
        (Decision::Categorical(_) | Decision::Derived { .. }, None) if split.missing_left => swapped,
        _ => OrientedChildren { left: split.left, right: split.right, missing_left: split.missing_left },
    }
}

/// Formats seconds as a timestamp in UTC or as a time of day, in ISO 8601, rounded down to a microsecond.
/// Returns `None` for any other type of feature, and for seconds that are out of range.
pub fn time_text(feature_type: FeatureType, seconds: f64) -> Option<String> {
    const MAX_MICROS: f64 = 1e18;
    // The seconds were themselves rounded from microseconds, so plain truncation could land one too low. Take the
    // nearest microsecond, and step back only if it reads back as a later time.
    let nearest = seconds.floor() * 1e6 + ((seconds - seconds.floor()) * 1e6).round();
    let micros = (nearest.abs() < MAX_MICROS).then_some(nearest as i64)?;
    let read_back = (micros / 1_000_000) as f64 + (micros % 1_000_000) as f64 / 1e6;
    let micros = micros - i64::from(read_back > seconds);
    match feature_type {
        FeatureType::Timestamp => timestamp_us_to_datetime(micros).map(|time| time.to_string()),
        FeatureType::Time if micros >= 0 => time64us_to_time(micros).map(|time| time.to_string()),
        _ => None,
    }
}

/// Formats a feature's number as a person would write it. Times and durations are given in seconds.
pub fn format_feature_value(feature_type: FeatureType, value: f64) -> String {
    match (feature_type, time_text(feature_type, value)) {
        (FeatureType::Timestamp, Some(time)) => time.trim_end_matches(" 00:00:00").into(),
        (_, Some(time)) => time,
        (FeatureType::Duration, None) => format!("{}s", format_number(value)),
        (_, None) => format_number(value),
    }
}

/// Formats a [`Value`] as a person would write it. Returns `None` if the value is missing.
pub fn format_value(value: &Value) -> Option<String> {
    Some(match &value.0 {
        ValueData::Text(text) => text.to_string(),
        ValueData::Boolean(flag) => flag.to_string(),
        ValueData::Float32(number) => (number + 0.0).to_string(),
        _ => format_feature_value(value.feature_type()?, value.number()),
    })
}

#[test]
fn times_read_as_they_were_written() {
    assert_eq!(format_feature_value(FeatureType::Timestamp, 1_706_659_200.0), "2024-01-31");
    assert_eq!(format_feature_value(FeatureType::Timestamp, 1_706_659_200.0 + 0.123), "2024-01-31 00:00:00.123");
    assert_eq!(format_feature_value(FeatureType::Timestamp, -0.5), "1969-12-31 23:59:59.500");
    assert_eq!(format_feature_value(FeatureType::Time, 3_661.000_000_7), "01:01:01");
    assert_eq!(format_feature_value(FeatureType::Duration, 90.0), "90s");
    assert_eq!(format_feature_value(FeatureType::Timestamp, f64::INFINITY), "inf");
}
