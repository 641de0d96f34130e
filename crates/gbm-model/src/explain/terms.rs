//! Finds the words or tags that counted on a row.
//!
//! Each encoding of the feature gets a SHAP value of its own. A flag's goes to its term, and a score's is shared among
//! the row's terms by their weights. Only what pulls the way of the whole feature counts.

use std::collections::BTreeMap;

use gbm_base::Result;
use gbm_base::data::{Rows, TokenSet};

use super::Explainer;
use crate::model::{ModelData, TokenRule};
use crate::predict::Inputs;

const MAX_TERMS: usize = 5;
/// A term with less than this share of the strongest one's effect is left out.
const MIN_SHARE: f64 = 0.15;

pub struct TermExplainer<'a> {
    data: &'a ModelData,
    explainer: Explainer<'a>,
    /// For each input: positive if the output mostly rises with it.
    slopes: Vec<f64>,
}

impl<'a> TermExplainer<'a> {
    pub fn new(data: &'a ModelData, output: usize, layers: usize) -> Result<Self> {
        let mut slopes = vec![0.0; data.inputs()];
        for tree in data.trees.iter().skip(output).step_by(data.outputs()).take(layers) {
            let subtrees = tree.subtrees();
            for split in &tree.splits {
                let [left, right] = [split.left, split.right].map(|child| tree.summary(child, &subtrees));
                slopes[data.input_of(split)] += left.cover.min(right.cover) * (right.value - left.value);
            }
        }
        Ok(Self { data, explainer: Explainer::of(data, output, layers, true)?, slopes })
    }

    /// For each of a block's rows and each of some features: the codes of its terms that counted, the strongest first.
    /// `None` where the row is NULL.
    pub fn explain(&self, inputs: &Inputs, rows: &Rows, features: &[usize]) -> Vec<Option<Vec<u32>>> {
        let mut contributions = vec![0.0; rows.len() * self.slopes.len()];
        self.explainer.explain(inputs.reader(rows), &mut contributions);
        let bags: Vec<_> = features.iter().map(|&feature| (feature, inputs.bags(feature, rows))).collect();
        let mut found = Vec::new();
        for (row, own) in contributions.chunks(self.slopes.len()).enumerate() {
            found.extend(bags.iter().map(|(feature, bags)| Some(self.strongest(*feature, bags.get(row)?, own))));
        }
        found
    }

    fn strongest(&self, feature: usize, bag: TokenSet, contributions: &[f64]) -> Vec<u32> {
        let encodings = self.data.encodings.iter().zip(self.data.features.len()..);
        let encodings = encodings.filter(|(encoding, _)| encoding.feature as usize == feature);
        let way = encodings.clone().map(|(_, input)| contributions[input]).sum::<f64>().signum();
        let mut effects = BTreeMap::<u32, f64>::new();
        for (encoding, input) in encodings.filter(|&(_, input)| way * contributions[input] > 0.0) {
            let pull = |code: u32| match encoding.rule {
                Some(TokenRule::Flag(own)) => f64::from(own == code),
                Some(TokenRule::Score) => {
                    (way * self.slopes[input].signum() * f64::from(encoding.values[code as usize])).max(0.0)
                }
                _ => 0.0,
            };
            let total: f64 = bag.codes.iter().map(|&code| pull(code)).sum();
            for &code in bag.codes.iter().filter(|&&code| pull(code) > 0.0) {
                *effects.entry(code).or_default() += contributions[input].abs() * pull(code) / total;
            }
        }
        let mut effects = Vec::from_iter(effects);
        effects.sort_by(|a, b| b.1.total_cmp(&a.1));
        let strong = effects.iter().take_while(|(_, effect)| *effect >= MIN_SHARE * effects[0].1);
        // A word is told once, alone or in a pair.
        let (feature, mut told) = (&self.data.features[feature], Vec::new());
        let is_new = |code: &u32| {
            let term =
                feature.categories.as_ref().filter(|_| feature.is_free_text).map(|terms| terms.text(*code as usize));
            let words: Vec<String> = term.iter().flat_map(|term| term.split(' ')).map(String::from).collect();
            words.iter().all(|word| !told.contains(word)).then(|| told.extend(words)).is_some()
        };
        strong.map(|&(code, _)| code).filter(is_new).take(MAX_TERMS).collect()
    }
}
