//! Encodings, which derive a number from a row's features so that a split can compare it with a threshold. A target
//! encoding, the score of a text and the ratio of two numbers are examples.

use gbm_base::data::TokenSet;
use serde::{Deserialize, Serialize};

/// A derived feature. NaN counts as missing.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    /// The feature that it is derived from, or the first of the two.
    pub feature: u32,
    pub rule: EncodingRule,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EncodingRule {
    /// The number for each category, indexed by code.
    ByCategory(Vec<f32>),
    /// 1 if a row of free text or tags has the token with this code, and otherwise 0.
    HasToken(u32),
    /// The [scaled sum](TokenSet::score) of the weights of the row's tokens. The weights are indexed by code.
    TokenScore(Vec<f32>),
    /// The number of distinct tokens on the row.
    TokenCount,
    /// The value of the key with this code in a map, or 0 if the row lacks the key.
    KeyValue(u32),
    /// The sum of a map's values, each times the weight of its key. `shares` has the fraction of that sum's variance
    /// that each key caused in training. Both are indexed by code.
    KeyScore { weights: Vec<f32>, shares: Vec<f32> },
    /// Arithmetic on this number and the one in the feature `second`. Only hybrid models have these.
    Pair { operator: Operator, second: u32 },
}

/// It is stored as it is, so the order of its variants must never change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operator {
    Difference,
    Product,
    Ratio,
}

impl Operator {
    /// A result that is not finite counts as missing.
    #[inline]
    pub fn apply(self, first: f64, second: f64) -> f64 {
        let result = match self {
            Self::Difference => first - second,
            Self::Product => first * second,
            Self::Ratio => first / second,
        };
        // Adding zero turns -0.0 into 0.0.
        if result.is_finite() { result + 0.0 } else { f64::NAN }
    }

    pub fn symbol(self) -> char {
        match self {
            Self::Difference => '-',
            Self::Product => '*',
            Self::Ratio => '/',
        }
    }
}

impl Encoding {
    pub fn by_category(feature: u32, numbers: Vec<f32>) -> Self {
        Self { feature, rule: EncodingRule::ByCategory(numbers) }
    }

    /// Returns whether the number is computed as a row is read, so that it is one of the model's
    /// [inputs](super::ModelData::n_inputs). Otherwise a split looks it up by the category's code.
    #[inline]
    pub fn is_input(&self) -> bool {
        !matches!(self.rule, EncodingRule::ByCategory(_))
    }

    /// Returns the number or the weight of each code. The list is empty if the rule has none.
    pub fn numbers(&self) -> &[f32] {
        match &self.rule {
            EncodingRule::ByCategory(numbers)
            | EncodingRule::TokenScore(numbers)
            | EncodingRule::KeyScore { weights: numbers, .. } => numbers,
            _ => &[],
        }
    }

    /// Returns the second feature of a pair.
    pub fn second_feature(&self) -> Option<u32> {
        if let EncodingRule::Pair { second, .. } = self.rule { Some(second) } else { None }
    }

    /// Returns the number that a split compares, given the value of its input. That is a category's code, or else the
    /// number itself.
    #[inline]
    pub fn encode(&self, input: f64) -> f64 {
        match &self.rule {
            EncodingRule::ByCategory(numbers) if !input.is_nan() => numbers[input as usize].into(),
            _ => input,
        }
    }

    /// Returns the number for a row of free text, tags or maps. `tokens` is `None` if the row is NULL.
    #[inline]
    pub fn encode_tokens(&self, tokens: Option<TokenSet>) -> f64 {
        match (&self.rule, tokens) {
            (EncodingRule::HasToken(code), _) => {
                tokens.is_some_and(|tokens| tokens.codes.binary_search(code).is_ok()).into()
            }
            (EncodingRule::KeyValue(code), Some(tokens)) => tokens.value(*code).into(),
            (EncodingRule::TokenScore(weights) | EncodingRule::KeyScore { weights, .. }, Some(tokens)) => {
                tokens.score(weights).into()
            }
            (EncodingRule::TokenCount, Some(tokens)) => tokens.token_count as f64,
            _ => f64::NAN,
        }
    }
}
