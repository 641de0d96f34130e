//! Adds up the splits on each feature. An embedding has one total, and a map has one for each key.

use std::collections::BTreeMap;
use std::ops::Range;

use gbm_base::data::FeatureType;

use super::{EncodingRule, Feature, ModelData};

/// A feature as reports name it: one of the model's features, or all the positions of an embedding.
pub struct ReportedFeature<'a> {
    pub name: &'a str,
    pub features: Range<usize>,
}

/// The totals over the splits on one feature, embedding or key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Importance {
    pub name: String,
    pub gain: f64,
    pub splits: usize,
    pub cover: f64,
}

impl Importance {
    fn add(&mut self, other: &Self) {
        self.gain += other.gain;
        self.splits += other.splits;
        self.cover += other.cover;
    }
}

impl ModelData {
    pub fn reported_features(&self) -> Vec<ReportedFeature<'_>> {
        fn embedding(feature: &Feature) -> Option<&str> {
            feature.embedding().map(|(name, _)| name)
        }
        let mut end = 0;
        let runs = self.features.chunk_by(|a, b| embedding(a).is_some() && embedding(a) == embedding(b));
        let report = |run: &'_ [Feature]| {
            end += run.len();
            let first = &self.features[end - run.len()];
            let name = embedding(first).filter(|_| run.len() > 1).unwrap_or(&first.name);
            ReportedFeature { name, features: end - run.len()..end }
        };
        runs.map(report).collect()
    }

    /// Returns the importances, with the largest gain first. The features of a pair share its gain, and the keys of a
    /// map share that of its score. A key without any gain is left out.
    pub fn importance(&self) -> Vec<Importance> {
        let mut by_feature = vec![Importance::default(); self.features.len()];
        let mut by_input = vec![Importance::default(); self.n_inputs()];
        for tree in &self.trees {
            for (split, subtree) in tree.splits.iter().zip(tree.subtree_summaries()) {
                let features = split.features(&self.encodings);
                let gain = f64::from(split.gain) / features.clone().count() as f64;
                let totals = Importance { name: String::new(), gain, splits: 1, cover: subtree.cover };
                features.for_each(|feature| by_feature[feature].add(&totals));
                by_input[self.input_index(split)].add(&totals);
            }
        }
        let mut importances = Vec::new();
        for ReportedFeature { name, features } in self.reported_features() {
            let mut totals = Importance { name: name.into(), ..Importance::default() };
            by_feature[features.clone()].iter().for_each(|own| totals.add(own));
            match self.features[features.start].feature_type {
                FeatureType::Map if totals.splits > 0 => importances.extend(self.by_key(features.start, &by_input)),
                _ => importances.push(totals),
            }
        }
        importances.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        importances
    }

    fn by_key(&self, feature: usize, by_input: &[Importance]) -> impl Iterator<Item = Importance> {
        let mut by_code: BTreeMap<usize, Importance> = BTreeMap::new();
        let encodings = self.encodings.iter().zip(&by_input[self.features.len()..]);
        for (encoding, totals) in encodings.filter(|(encoding, _)| encoding.feature as usize == feature) {
            match &encoding.rule {
                EncodingRule::KeyValue(code) => by_code.entry(*code as usize).or_default().add(totals),
                EncodingRule::KeyScore { shares, .. } => {
                    for (code, &share) in shares.iter().enumerate() {
                        by_code.entry(code).or_default().gain += f64::from(share) * totals.gain;
                    }
                }
                _ => {}
            }
        }
        let with_gain = by_code.into_iter().filter(|(_, totals)| totals.gain > 0.0);
        with_gain.map(move |(code, totals)| Importance { name: self.features[feature].key_name(code), ..totals })
    }
}
