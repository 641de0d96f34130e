//! Finds the words, tags or keys that contributed most to a row's score.
//!
//! Each encoding of the feature gets a SHAP value of its own. If the encoding tests for one token, that token gets the
//! value. If it is a score, the value is divided among the row's tokens by their weights. Only contributions with the
//! same sign as the feature's total are counted.

use std::collections::BTreeMap;

use gbm_base::Result;
use gbm_base::data::{Rows, TokenSet};

use super::Explainer;
use super::traversal::Attribution;
use crate::model::{EncodingRule, ModelData};
use crate::predict::ScoringInputs;

/// The maximum number of tokens to report for one feature on one row.
const MAX_TOKENS: usize = 5;
/// A token is left out if its effect is below this fraction of the strongest token's effect.
const MIN_EFFECT_FRACTION: f64 = 0.15;

pub struct TokenExplainer<'a> {
    data: &'a ModelData,
    explainer: Explainer<'a>,
    /// For each input, a number that is positive if the raw score mostly rises with the input.
    trends: Vec<f64>,
}

impl<'a> TokenExplainer<'a> {
    /// Prepares the trees of `output` in the first `layers` layers.
    pub fn build(data: &'a ModelData, output: usize, layers: usize) -> Result<Self> {
        let mut trends = vec![0.0; data.n_inputs()];
        for tree in data.trees_of_output(output).take(layers) {
            let subtrees = tree.subtree_summaries();
            for split in &tree.splits {
                let [left, right] = [split.left, split.right].map(|child| tree.node_summary(child, &subtrees));
                trends[data.input_index(split)] += left.cover.min(right.cover) * (right.value - left.value);
            }
        }
        let explainer = Explainer::with_attribution(data, output, layers, Attribution::PerInput)?;
        Ok(Self { data, explainer, trends })
    }

    /// Returns the codes of the tokens that contributed most, with the strongest first. The result has an entry for
    /// each of `features` on each row, row by row. An entry is `None` where the feature is NULL.
    pub fn explain(&self, inputs: &ScoringInputs, rows: &Rows, features: &[usize]) -> Vec<Option<Vec<u32>>> {
        let n_inputs = self.trends.len();
        let mut contributions = vec![0.0; rows.len() * n_inputs];
        self.explainer.explain(inputs.reader(rows), &mut contributions);
        let token_sets: Vec<_> = features.iter().map(|&feature| inputs.token_sets(feature, rows)).collect();
        let mut explanations = Vec::new();
        for (row, contributions) in contributions.chunks(n_inputs).enumerate() {
            for (&feature, token_sets) in features.iter().zip(&token_sets) {
                let effects = token_sets.get(row).map(|tokens| self.token_effects(feature, tokens, contributions));
                explanations.push(effects.map(|effects| self.strongest(feature, effects)));
            }
        }
        explanations
    }

    /// Returns the size of each token's effect on one row, by code. `contributions` has a SHAP value for each input.
    fn token_effects(&self, feature: usize, tokens: TokenSet, contributions: &[f64]) -> BTreeMap<u32, f64> {
        let encodings = self.data.encodings.iter().zip(self.data.features.len()..);
        let encodings = encodings.filter(|(encoding, _)| encoding.feature as usize == feature);
        let direction = encodings.clone().map(|(_, input)| contributions[input]).sum::<f64>().signum();
        let mut effects = BTreeMap::<u32, f64>::new();
        for (encoding, input) in encodings.filter(|&(_, input)| direction * contributions[input] > 0.0) {
            // How strongly a token moves the score in the feature's direction, through this encoding.
            let weight = |code: u32| match &encoding.rule {
                EncodingRule::HasToken(tested_code) | EncodingRule::KeyValue(tested_code) => {
                    f64::from(*tested_code == code)
                }
                EncodingRule::TokenScore(weights) | EncodingRule::KeyScore { weights, .. } => {
                    let term = f64::from(weights[code as usize] * tokens.value(code));
                    if term.is_finite() { (direction * self.trends[input].signum() * term).max(0.0) } else { 0.0 }
                }
                _ => 0.0,
            };
            let total_weight: f64 = tokens.codes.iter().map(|&code| weight(code)).sum();
            for &code in tokens.codes.iter().filter(|&&code| weight(code) > 0.0) {
                *effects.entry(code).or_default() += contributions[input].abs() * weight(code) / total_weight;
            }
        }
        effects
    }

    /// Returns the codes of the tokens with the largest effects. A word is reported only once, alone or in a pair.
    fn strongest(&self, feature: usize, effects: BTreeMap<u32, f64>) -> Vec<u32> {
        let mut effects = Vec::from_iter(effects);
        effects.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let max_effect = effects.first().map_or(0.0, |&(_, effect)| effect);
        let strong = effects.iter().take_while(|(_, effect)| *effect >= MIN_EFFECT_FRACTION * max_effect);

        let feature = &self.data.features[feature];
        let vocabulary = feature.categories.as_ref().filter(|_| feature.is_free_text);
        let mut reported_words = Vec::new();
        let has_only_new_words = |code: &u32| {
            let token = vocabulary.map(|vocabulary| vocabulary.text(*code as usize));
            let words: Vec<String> = token.iter().flat_map(|token| token.split(' ')).map(String::from).collect();
            let are_new = words.iter().all(|word| !reported_words.contains(word));
            if are_new {
                reported_words.extend(words);
            }
            are_new
        };
        strong.map(|&(code, _)| code).filter(has_only_new_words).take(MAX_TOKENS).collect()
    }
}
