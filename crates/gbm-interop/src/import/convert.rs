//! Turns a [`Foreign`] model and the import's options into a [`Model`].

use std::collections::VecDeque;

use gbm_base::data::{Categories, FeatureType, check_distinct};
use gbm_base::error::suggestion;
use gbm_base::{Result, ensure, error};
use gbm_model::Model;
use gbm_model::model::{Child, Decision, Encoding, Feature, LabelType, ModelData, Split, TrainingSummary, Tree};
use gbm_model::options::Settings;
use gbm_model::options::declared::{CATEGORIES, CLASSES, FEATURE_NAMES, HAD_OFFSET};

use super::{Doubt, Foreign, ForeignDecision, ForeignFeature, ForeignNode, damaged, listed_values, pandas};

/// Where a file does not say how many codes a feature has, at least this many are taken to exist.
const ASSUMED_CODES: u32 = 250;

pub(super) fn model(mut foreign: Foreign, settings: &Settings, file_bytes: usize) -> Result<Model> {
    let labels = labels(&foreign, settings)?;
    apply_options(&mut foreign, settings)?;
    let Foreign { library, features, objective, mut base, trees, forest, mut notes, .. } = foreign;
    let needs_offset = settings.flag(HAD_OFFSET) == Some(true);
    if needs_offset {
        ensure!(base.len() == 1, Option, "option 'offset' is for models of one output, and this has {}.", base.len());
        // XGBoost's margin takes the place of its starting score. LightGBM has none beside an init_score.
        base = vec![0.0];
    }
    let mut converter = Converter { library, codings: vec![], encodings: vec![], budget: 64 * file_bytes + (1 << 20) };
    let mut converted = Vec::new();
    for (feature, usage) in features.iter().zip(usages(features.len(), &trees, library)?) {
        converted.push(converter.feature(feature, usage, &mut notes)?);
    }
    let trees = trees.iter().map(|nodes| converter.tree(nodes)).collect::<Result<_>>()?;
    notes.insert(0, format!("Imported from {library}."));
    let summary = TrainingSummary { options: "{}".into(), notes, ..TrainingSummary::default() };
    let (features, encodings, calibration) = (converted, converter.encodings, None);
    Model::new(ModelData {
        features,
        objective,
        label_type: LabelType::spelled_by(&labels),
        is_inferred_classifier: false,
        labels,
        needs_offset,
        needs_exposure: false,
        base,
        encodings,
        trees,
        forest,
        calibration,
        baseline: None,
        summary,
    })
}

fn labels(foreign: &Foreign, settings: &Settings) -> Result<Vec<String>> {
    let classes = if foreign.objective.is_classifier() { foreign.base.len().max(2) } else { 0 };
    let Some(labels) = settings.texts(CLASSES) else {
        return Ok((0..classes).map(|class| class.to_string()).collect());
    };
    let (given, objective) = (labels.len(), foreign.objective.name());
    ensure!(classes > 0, Option, "option 'labels' is for classifiers, and this model's objective is {objective}.");
    ensure!(given == classes, Option, "option 'labels' has {given} labels, but the model has {classes} classes.");
    Ok(labels.into_iter().map(String::from).collect())
}

fn apply_options(foreign: &mut Foreign, settings: &Settings) -> Result<()> {
    let features = &mut foreign.features;
    if let Some(names) = settings.texts(FEATURE_NAMES) {
        let (given, count) = (names.len(), features.len());
        ensure!(given == count, Option, "option 'features' has {given} names, but the model has {count} features.");
        features.iter_mut().zip(names).for_each(|(feature, name)| feature.name = name.into());
    }
    check_distinct(features.iter().map(|feature| feature.name.as_str()))?;
    let lists = settings.value(CATEGORIES).and_then(|lists| lists.as_object());
    for (name, list) in lists.into_iter().flatten() {
        let place = features.iter().position(|feature| feature.name == *name).ok_or_else(|| {
            let advice = suggestion(name, features.iter().map(|feature| feature.name.as_str()));
            error!(Option, "option 'categories' names '{name}', which is not a feature. {advice}")
        })?;
        let mixed = || error!(Option, "option 'categories' mixes text and numbers in the values of '{name}'.");
        features[place].values = Some(listed_values(list).ok_or_else(mixed)?);
    }
    pandas::place(&foreign.unplaced, features)
}

/// How the splits use one feature.
#[derive(Clone, Default)]
struct Usage {
    /// The codes that any split names, in ascending order.
    codes: Vec<u32>,
    has_sets: bool,
    has_thresholds: bool,
    /// Whether some split parts the codes that it does not name from the missing values.
    needs_every_code: bool,
}

fn usages(features: usize, trees: &[Vec<ForeignNode>], library: &str) -> Result<Vec<Usage>> {
    let mut usages = vec![Usage::default(); features];
    for node in trees.iter().flatten() {
        let ForeignNode::Split { feature, test, missing_left, .. } = node else { continue };
        let usage = usages.get_mut(*feature).ok_or_else(|| damaged(library, "a split names no feature"))?;
        match test {
            ForeignDecision::Numerical(_) => usage.has_thresholds = true,
            ForeignDecision::Left(codes) => {
                usage.codes.extend(codes);
                usage.has_sets = true;
                usage.needs_every_code |= missing_left;
            }
        }
    }
    for usage in &mut usages {
        usage.codes.sort_unstable();
        usage.codes.dedup();
    }
    Ok(usages)
}

/// How a categorical feature's codes in the file become ours.
struct Coding {
    /// The file's codes in ascending order, each with ours.
    pairs: Vec<(u32, u32)>,
    /// For splits that compare the file's codes as numbers.
    encoding: u32,
}

struct Converter {
    library: &'static str,
    codings: Vec<Option<Coding>>,
    encodings: Vec<Encoding>,
    /// The codes that may still be written out. A few bytes of a file can stand for millions.
    budget: usize,
}

impl Converter {
    fn spend(&mut self, codes: usize) -> Result<()> {
        ensure!(codes <= self.budget, Limit, "the {} model's category codes are too many for its size.", self.library);
        self.budget -= codes;
        Ok(())
    }

    fn feature(&mut self, foreign: &ForeignFeature, usage: Usage, notes: &mut Vec<String>) -> Result<Feature> {
        let name = foreign.name.clone();
        let doubt = foreign.doubt.filter(|_| foreign.values.is_none());
        let remedy = "Give its values, in the order of their codes, in the option 'categories'.";
        ensure!(
            doubt != Some(Doubt::Garbled),
            Model,
            "the file's list of the categories of '{name}' is garbled, as XGBoost 3.1 to 3.3 garble text that is \
             not ASCII. {remedy}"
        );
        if doubt == Some(Doubt::Unlisted) {
            notes.push(format!(
                "The file has only codes for the categories of '{name}', so its column must hold those codes. \
                 If it was a pandas category, import it again. {remedy}"
            ));
        }
        let (codes, values): (Vec<u32>, _) = match &foreign.values {
            None if !foreign.is_categorical && !usage.has_sets => {
                self.codings.push(None);
                return Ok(Feature {
                    zero_is_missing: foreign.zero_is_missing,
                    ..Feature::new(name, FeatureType::Number)
                });
            }
            None => {
                ensure!(!usage.has_thresholds, Model, "'{name}' is split both as a category and as a number.");
                let mut codes = usage.codes;
                if usage.needs_every_code {
                    let last = codes.last().map_or(0, |&last| last).max(ASSUMED_CODES - 1);
                    self.spend(16 * last as usize)?;
                    codes = (0..=last).collect();
                    notes.push(format!(
                        "The file does not list the categories of '{name}', so codes above {last} are read as missing."
                    ));
                }
                (codes.clone(), Categories::Numbers(codes.into_iter().map(f64::from).collect()))
            }
            Some(values) => {
                let (count, last) = (values.len(), usage.codes.last().map_or(-1, |&last| i64::from(last)));
                ensure!(
                    last < count as i64,
                    Option,
                    "'{name}' has {count} categories, but a split names the code {last}."
                );
                ((0..count as u32).collect(), values.clone())
            }
        };
        let feature_type = if matches!(values, Categories::Text(_)) { FeatureType::Text } else { FeatureType::Number };
        let sorted = Categories::union(feature_type, [&values]);
        ensure!(sorted.len() == values.len(), Model, "'{name}' has the same category twice.");
        let pairs: Vec<_> = codes.into_iter().zip(values.codes_in(&sorted)).collect();
        let encoding = self.encodings.len() as u32;
        if usage.has_thresholds {
            let mut values = vec![0.0; pairs.len()];
            let number = |code: u32| if code == 0 && foreign.zero_is_missing { f32::NAN } else { code as f32 };
            pairs.iter().for_each(|&(theirs, ours)| values[ours as usize] = number(theirs));
            self.encodings.push(Encoding { feature: self.codings.len() as u32, values, rule: None });
        }
        self.codings.push(Some(Coding { pairs, encoding }));
        Ok(Feature {
            categories: Some(sorted),
            lists_all_seen: foreign.values.is_some(),
            ..Feature::new(name, feature_type)
        })
    }

    /// Numbers the nodes that the root reaches, level by level.
    fn tree(&mut self, nodes: &[ForeignNode]) -> Result<Tree> {
        let library = self.library;
        let (mut leaves, mut splits, mut waiting) = (Vec::new(), Vec::new(), VecDeque::new());
        let (mut seen, mut numbered) = (vec![false; nodes.len()], 0);
        let mut reach = |index: usize, waiting: &mut VecDeque<_>| {
            let is_new = seen.get_mut(index).is_some_and(|seen| !std::mem::replace(seen, true));
            Ok(match nodes.get(index).filter(|_| is_new).ok_or_else(|| damaged(library, "a tree is not a tree"))? {
                ForeignNode::Leaf(leaf) => {
                    leaves.push(*leaf);
                    Child::leaf(leaves.len() - 1)
                }
                ForeignNode::Split { feature, test, missing_left, children, gain } => {
                    waiting.push_back((*feature, test, *missing_left, *children, *gain));
                    numbered += 1;
                    Child::split(numbered - 1)
                }
            })
        };
        reach(0, &mut waiting)?;
        while let Some((feature, test, missing_left, children, gain)) = waiting.pop_front() {
            let (left, right) = (reach(children[0], &mut waiting)?, reach(children[1], &mut waiting)?);
            let test = self.test(feature, test, missing_left)?;
            splits.push(Split { feature: feature as u32, test, missing_left, left, right, gain });
        }
        Ok(Tree { splits, leaves })
    }

    fn test(&mut self, feature: usize, test: &ForeignDecision, missing_left: bool) -> Result<Decision> {
        let mut apart: Vec<u32> = match (test, &self.codings[feature]) {
            (&ForeignDecision::Numerical(at_most), None) => return Ok(Decision::Numerical(at_most)),
            (&ForeignDecision::Numerical(at_most), Some(coding)) => {
                return Ok(Decision::Derived { encoding: coding.encoding, at_most });
            }
            (ForeignDecision::Left(_), None) => unreachable!("a feature with a set has a coding"),
            (ForeignDecision::Left(codes), Some(Coding { pairs, .. })) => {
                let places = codes.iter().filter_map(|code| pairs.binary_search_by_key(code, |pair| pair.0).ok());
                if missing_left {
                    let mut is_right = vec![true; pairs.len()];
                    places.for_each(|place| is_right[place] = false);
                    pairs.iter().zip(is_right).filter(|(_, is_right)| *is_right).map(|(pair, _)| pair.1).collect()
                } else {
                    places.map(|place| pairs[place].1).collect()
                }
            }
        };
        self.spend(apart.len())?;
        apart.sort_unstable();
        apart.dedup();
        Ok(Decision::Categorical(apart.into()))
    }
}
