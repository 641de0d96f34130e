//! Encodings, which derive a number from a category or from a set of tokens so that a split can compare it with a
//! threshold. Target encoding and count encoding are examples.

use gbm_base::data::TokenSet;

/// A number derived from one feature. NaN counts as missing.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    pub feature: u32,
    /// The number for each category, indexed by code. Under [`TokenRule::Score`], these are the weights of the tokens.
    /// The other rules do not use them.
    pub values: Vec<f32>,
    /// How the number is computed from a row of free text or tags. A categorical feature has `None`.
    pub token_rule: Option<TokenRule>,
}

/// How a row's tokens become one number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TokenRule {
    /// 1 if the row has the token with this code, and otherwise 0.
    Contains(u32),
    /// The [scaled sum](TokenSet::score) of the weights of the row's tokens.
    Score,
    /// The number of distinct tokens on the row.
    Count,
}

impl Encoding {
    /// Returns the number for a category's code, or NaN for a missing value. The input of a split on free text or tags
    /// has already been through [`Self::encode_tokens`], so it is returned unchanged.
    #[inline]
    pub fn encode(&self, code: f64) -> f64 {
        if code.is_nan() || self.token_rule.is_some() { code } else { self.values[code as usize].into() }
    }

    /// Returns the number for a row of free text or tags. `tokens` is `None` if the row is NULL.
    #[inline]
    pub fn encode_tokens(&self, tokens: Option<TokenSet>) -> f64 {
        match (self.token_rule, tokens) {
            (Some(TokenRule::Contains(code)), _) => {
                tokens.is_some_and(|tokens| tokens.codes.binary_search(&code).is_ok()).into()
            }
            (Some(TokenRule::Score), Some(tokens)) => tokens.score(&self.values).into(),
            (Some(TokenRule::Count), Some(tokens)) => tokens.token_count as f64,
            _ => f64::NAN,
        }
    }
}
