//! What the input checks expect of a feature's values at prediction, based on the model's record of training.
//!
//! New times and new ids are not unusual, because later rows are expected to have them.

use std::sync::OnceLock;

use foldhash::HashSet;
use gbm_base::data::{Categories, FeatureType, trim_and_lowercase};

use crate::model::{Buckets, Distribution, Feature, ModelData};

/// If a feature was missing on more than this fraction of the training rows, missing values are never unusual.
const MAX_TRAINED_MISSING_FRACTION: f64 = 0.75;
/// A feature with more categories than this is treated as an id.
const MAX_CATEGORIES: usize = 100;
/// A feature is also treated as an id if more than this fraction of the rows had a category that no other row had.
const MAX_SINGLETON_FRACTION: f64 = 0.3;
/// A counter, such as a row number, spans at least this many integers.
const MIN_COUNTER_SPAN: f64 = 100.0;
/// A counter spans at most this many integers for each row.
const MAX_COUNTER_SPAN_PER_ROW: f64 = 3.0;
/// A counter's cumulative distribution differs from a uniform one by less than this.
const MAX_COUNTER_UNEVENNESS: f64 = 0.1;
/// At prediction, a counter may exceed its maximum in training by this many times its span.
const MAX_COUNTER_GROWTH: f64 = 10.0;

/// A name that ends in one of these words marks an id or a part of a time, as in `customer_id` and `OrderYear`.
const ID_AND_TIME_WORDS: [&str; 17] = [
    "id",
    "key",
    "uuid",
    "guid",
    "index",
    "year",
    "yr",
    "quarter",
    "month",
    "week",
    "day",
    "date",
    "time",
    "datetime",
    "timestamp",
    "ts",
    "period",
];

/// What is expected of one feature.
#[derive(Debug)]
pub(super) struct Expectation {
    pub feature: usize,
    pub is_missing_unusual: bool,
    pub values: ExpectedValues,
}

#[derive(Debug)]
pub(super) enum ExpectedValues {
    Any,
    /// Numbers from this minimum to this maximum.
    Within([f64; 2]),
    /// Only the categories that training saw.
    Known,
    /// Any text, unless it differs from a known category only in case or outer spaces.
    AnyButRespelled(FoldedCategories),
}

/// A feature's categories without their case and outer spaces. The set is built when the first unseen value arrives.
#[derive(Debug, Default)]
pub(super) struct FoldedCategories(OnceLock<HashSet<String>>);

impl FoldedCategories {
    pub fn contains(&self, feature: &Feature, text: &str) -> bool {
        let Some(Categories::Text(categories)) = &feature.categories else { return false };
        self.0
            .get_or_init(|| categories.iter().map(|category| trim_and_lowercase(category)).collect())
            .contains(&trim_and_lowercase(text))
    }
}

impl Expectation {
    /// Returns an expectation for each feature that the model uses, unless no value of the feature could be unusual.
    pub fn for_used_features(data: &ModelData) -> Vec<Self> {
        let is_used = data.used_features();
        let is_time =
            |index: usize| matches!(data.features[index].feature_type, FeatureType::Timestamp | FeatureType::Time);
        let watched = (0..data.features.len()).filter(|&index| is_used[index] && !is_time(index));
        let expectations = watched.map(|index| {
            let trained = data.summary.distributions.get(index);
            let is_missing_unusual = trained
                .is_some_and(|trained| trained.missing as f64 <= MAX_TRAINED_MISSING_FRACTION * trained.rows as f64);
            Self {
                feature: index,
                is_missing_unusual,
                values: ExpectedValues::for_feature(&data.features[index], trained),
            }
        });
        expectations
            .filter(|expected| expected.is_missing_unusual || !matches!(expected.values, ExpectedValues::Any))
            .collect()
    }
}

impl ExpectedValues {
    fn for_feature(feature: &Feature, trained: Option<&Distribution>) -> Self {
        let is_named_id_or_time = ID_AND_TIME_WORDS.contains(&last_word(&feature.name).as_str());
        if let Some(categories) = &feature.categories {
            let has_many_singletons = trained.is_some_and(|trained| {
                matches!(trained.buckets, Buckets::Categories { singletons, .. }
                    if singletons as f64 > MAX_SINGLETON_FRACTION * trained.rows as f64)
            });
            let is_id = is_named_id_or_time || categories.len() > MAX_CATEGORIES || has_many_singletons;
            return match feature.feature_type {
                _ if feature.has_tokens() || !feature.lists_all_seen => Self::Any,
                _ if !is_id => Self::Known,
                FeatureType::Text => Self::AnyButRespelled(FoldedCategories::default()),
                _ => Self::Any,
            };
        }
        match trained {
            Some(Distribution { buckets: Buckets::Numbers { range, edges }, counts, .. }) if !is_named_id_or_time => {
                let [low, high] = *range;
                let is_counter = is_counter(*range, edges, counts);
                Self::Within([low, if is_counter { high + MAX_COUNTER_GROWTH * (high - low) } else { high }])
            }
            _ => Self::Any,
        }
    }
}

/// Returns whether the training values look like consecutive integers: whole, dense and evenly spread.
fn is_counter([low, high]: [f64; 2], edges: &[f64], counts: &[u64]) -> bool {
    let (rows, span) = (counts.iter().map(|&count| count as f64).sum::<f64>(), high - low);
    let mut rows_below = 0.0;
    let is_even = edges.iter().zip(counts).all(|(edge, &count)| {
        rows_below += count as f64;
        ((edge - low) / span - rows_below / rows).abs() < MAX_COUNTER_UNEVENNESS
    });
    let is_whole = low.fract() == 0.0 && high.fract() == 0.0;
    let is_dense = (MIN_COUNTER_SPAN..=MAX_COUNTER_SPAN_PER_ROW * rows).contains(&span);
    is_whole && is_dense && is_even
}

/// Returns the last word of a name, in lower case. A word begins after any character that is not a letter or a digit,
/// and at a capital that follows a lower-case letter.
fn last_word(name: &str) -> String {
    let word = name.rsplit(|letter: char| !letter.is_alphanumeric()).find(|word| !word.is_empty()).unwrap_or_default();
    let pairs = word.chars().zip(word.char_indices().skip(1));
    let capitals = pairs.filter(|(before, (_, letter))| before.is_lowercase() && letter.is_uppercase());
    word[capitals.last().map_or(0, |(_, (start, _))| start)..].to_lowercase()
}

#[test]
fn a_name_ends_in_its_last_word() {
    let names = ["customer_id", "customerID", "OrderYear", "ORDER DATE ", "paid", "tenure_months", "day_charge", ""];
    assert_eq!(names.map(last_word), ["id", "id", "year", "date", "paid", "months", "charge", ""]);
}
