//! What a model's trees hold, as plain rows for people and for other formats.

use std::borrow::Cow;

use arrow_array::temporal_conversions::{time64us_to_time, timestamp_us_to_datetime};
use gbm_base::data::{Cell, FeatureType, Value, number_text};

use crate::model::{Child, Decision, ModelData, Node, Split, TokenRule, Tree};

/// The totals over the splits on one feature.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Importance {
    pub feature: usize,
    pub gain: f64,
    pub splits: usize,
    pub cover: f64,
}

/// Every feature's importance, the largest gain first.
pub fn importance(data: &ModelData) -> Vec<Importance> {
    let mut totals: Vec<_> =
        (0..data.features.len()).map(|feature| Importance { feature, ..Importance::default() }).collect();
    for tree in &data.trees {
        for (split, below) in tree.splits.iter().zip(tree.subtrees()) {
            let total = &mut totals[split.feature as usize];
            total.gain += f64::from(split.gain);
            total.splits += 1;
            total.cover += below.cover;
        }
    }
    totals.sort_by(|a, b| b.gain.total_cmp(&a.gain));
    totals
}

/// A node's number within its tree: the splits from 0, and then the leaves.
pub fn node_number(tree: &Tree, child: Child) -> usize {
    match child.node() {
        Node::Split(split) => split,
        Node::Leaf(leaf) => tree.splits.len() + leaf,
    }
}

/// The codes of the categories that go the way that missing values do not, or that of a flag's term.
/// None for a split of numbers.
pub fn codes_apart<'a>(split: &'a Split, data: &ModelData) -> Option<Cow<'a, [u32]>> {
    let count = data.features[split.feature as usize].categories.as_ref()?.len() as u32;
    Some(match (&split.test, data.rule_of(split)) {
        (Decision::Categorical(codes), _) => Cow::Borrowed(codes),
        (_, Some(TokenRule::Flag(code))) => vec![code].into(),
        (_, Some(_)) => return None,
        _ => (0..count).filter(|&code| split.goes_left(code.into(), &data.encodings) != split.missing_left).collect(),
    })
}

/// A split's children and whether missing values go to the first, turned so that [`codes_apart`] go left.
/// The other side cannot be listed: it takes every category that the model does not name.
pub fn facing(split: &Split, data: &ModelData) -> ([Child; 2], bool) {
    match (&split.test, data.rule_of(split)) {
        (_, Some(TokenRule::Flag(_))) => ([split.right, split.left], false),
        (Decision::Categorical(_) | Decision::Derived { .. }, None) if split.missing_left => {
            ([split.right, split.left], false)
        }
        _ => ([split.left, split.right], split.missing_left),
    }
}

/// A timestamp in UTC or a time of day, from its seconds, as ISO 8601 text. It is rounded down to a microsecond.
pub fn time_text(feature_type: FeatureType, seconds: f64) -> Option<String> {
    // The nearest microsecond comes first, since the seconds were themselves rounded from one.
    let nearest = seconds.floor() * 1e6 + ((seconds - seconds.floor()) * 1e6).round();
    let micros = Some(nearest as i64).filter(|_| nearest.abs() < 1e18)?;
    let read_back = (micros / 1_000_000) as f64 + (micros % 1_000_000) as f64 / 1e6;
    let micros = micros - i64::from(read_back > seconds);
    match feature_type {
        FeatureType::Timestamp => timestamp_us_to_datetime(micros).map(|time| time.to_string()),
        FeatureType::Time if micros >= 0 => time64us_to_time(micros).map(|time| time.to_string()),
        _ => None,
    }
}

/// A feature's number as a person would write it.
pub fn value_text(feature_type: FeatureType, value: f64) -> String {
    match (feature_type, time_text(feature_type, value)) {
        (FeatureType::Timestamp, Some(time)) => time.trim_end_matches(" 00:00:00").into(),
        (_, Some(time)) => time,
        (FeatureType::Duration, None) => format!("{}s", number_text(value)),
        (_, None) => number_text(value),
    }
}

/// A plain value as a person would write it. `None` if it is missing.
pub fn text_of(value: &Value) -> Option<String> {
    Some(match &value.0 {
        Cell::Text(text) => text.to_string(),
        Cell::Flag(flag) => flag.to_string(),
        Cell::Float32(number) => (number + 0.0).to_string(),
        _ => value_text(value.feature_type()?, value.number()),
    })
}

#[test]
fn times_read_as_they_were_written() {
    assert_eq!(value_text(FeatureType::Timestamp, 1_706_659_200.0), "2024-01-31");
    assert_eq!(value_text(FeatureType::Timestamp, 1_706_659_200.0 + 0.123), "2024-01-31 00:00:00.123");
    assert_eq!(value_text(FeatureType::Timestamp, -0.5), "1969-12-31 23:59:59.500");
    assert_eq!(value_text(FeatureType::Time, 3_661.000_000_7), "01:01:01");
    assert_eq!(value_text(FeatureType::Duration, 90.0), "90s");
    assert_eq!(value_text(FeatureType::Timestamp, f64::INFINITY), "inf");
}
