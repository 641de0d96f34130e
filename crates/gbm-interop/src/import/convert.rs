//! Converts a [`ParsedModel`] to a [`Model`]: applies the import options, renumbers the categories in sorted order, and
//! renumbers each tree's nodes in breadth-first order.

use std::collections::VecDeque;

use gbm_base::data::{Categories, FeatureType, check_distinct_names};
use gbm_base::error::suggest_name;
use gbm_base::{Result, ensure, error};
use gbm_model::Model;
use gbm_model::model::{Child, Decision, Encoding, Feature, LabelType, ModelData, Split, TrainingSummary, Tree};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::{CATEGORIES, CLASSES, FEATURE_NAMES, HAD_OFFSET};

use super::errors::damaged;
use super::parsed::{CategoryProblem, ParsedDecision, ParsedFeature, ParsedModel, ParsedNode, ParsedSplit};
use super::{json, pandas};

/// If a file does not list a feature's categories, the feature is assumed to have at least this many codes.
const MIN_ASSUMED_CODES: u32 = 250;
/// A few bytes of a file can stand for millions of category codes. To bound memory, an import may create only this
/// many codes for each byte of the file, plus `BASE_CODE_BUDGET`.
const CODE_BUDGET_PER_BYTE: usize = 64;
const BASE_CODE_BUDGET: usize = 1 << 20;
/// An assumed category is stored in several tables, so it counts as this many codes against the budget.
const COST_OF_ASSUMED_CODE: usize = 16;

pub(super) fn convert_model(mut parsed: ParsedModel, options: &CheckedOptions, file_bytes: usize) -> Result<Model> {
    let labels = class_labels(&parsed, options)?;
    apply_feature_options(&mut parsed, options)?;
    let ParsedModel {
        library, features: parsed_features, objective, mut base_scores, trees, forest, mut notes, ..
    } = parsed;
    let needs_offset = options.flag(HAD_OFFSET) == Some(true);
    if needs_offset {
        let outputs = base_scores.len();
        ensure!(outputs == 1, Option, "option 'offset' is for models of one output, and this has {outputs}.");
        // XGBoost's `base_margin` replaces its base score, and LightGBM has no base score if it has an `init_score`.
        base_scores = vec![0.0];
    }
    let code_budget = CODE_BUDGET_PER_BYTE * file_bytes + BASE_CODE_BUDGET;
    let mut converter = Converter { library, code_maps: vec![], encodings: vec![], code_budget };
    let mut features = Vec::new();
    for (feature, usage) in parsed_features.iter().zip(scan_splits(parsed_features.len(), &trees, library)?) {
        features.push(converter.convert_feature(feature, usage, &mut notes)?);
    }
    let trees = trees.iter().map(|nodes| converter.convert_tree(nodes)).collect::<Result<_>>()?;
    notes.insert(0, format!("Imported from {library}."));
    let summary = TrainingSummary { options: "{}".into(), notes, ..TrainingSummary::default() };
    Model::try_new(ModelData {
        features,
        objective,
        label_type: LabelType::infer(&labels),
        is_inferred_classifier: false,
        labels,
        needs_offset,
        needs_exposure: false,
        base_scores,
        encodings: converter.encodings,
        trees,
        forest,
        calibration: None,
        blends: Vec::new(),
        regions: None,
        baseline_hazard: None,
        summary,
    })
}

/// Returns a classifier's labels from the option `labels`, or else 0, 1, 2, ... Other models have no labels.
fn class_labels(parsed: &ParsedModel, options: &CheckedOptions) -> Result<Vec<String>> {
    let classes = if parsed.objective.is_classifier() { parsed.base_scores.len().max(2) } else { 0 };
    let Some(labels) = options.texts(CLASSES) else {
        return Ok((0..classes).map(|class| class.to_string()).collect());
    };
    let (count, objective) = (labels.len(), parsed.objective.name());
    ensure!(classes > 0, Option, "option 'labels' is for classifiers, and this model's objective is {objective}.");
    ensure!(count == classes, Option, "option 'labels' has {count} labels, but the model has {classes} classes.");
    Ok(labels.into_iter().map(String::from).collect())
}

/// Applies the options `features` and `categories`, and then assigns the file's pandas categories.
fn apply_feature_options(parsed: &mut ParsedModel, options: &CheckedOptions) -> Result<()> {
    let features = &mut parsed.features;
    if let Some(names) = options.texts(FEATURE_NAMES) {
        let (count, expected) = (names.len(), features.len());
        ensure!(
            count == expected,
            Option,
            "option 'features' has {count} names, but the model has {expected} features."
        );
        features.iter_mut().zip(names).for_each(|(feature, name)| feature.name = name.into());
    }
    check_distinct_names(features.iter().map(|feature| feature.name.as_str()))?;
    let lists = options.value(CATEGORIES).and_then(|lists| lists.as_object());
    for (name, list) in lists.into_iter().flatten() {
        let index = features.iter().position(|feature| feature.name == *name).ok_or_else(|| {
            let advice = suggest_name(name, features.iter().map(|feature| feature.name.as_str()));
            error!(Option, "option 'categories' names '{name}', which is not a feature. {advice}")
        })?;
        let mixed_types = || error!(Option, "option 'categories' mixes text and numbers in the values of '{name}'.");
        features[index].categories = Some(json::to_categories(list).ok_or_else(mixed_types)?);
    }
    pandas::assign_categories(&parsed.pandas_categories, features)
}

/// How the splits use one feature.
#[derive(Clone, Default)]
struct FeatureUsage {
    /// The distinct codes that the categorical splits list, in ascending order.
    codes: Vec<u32>,
    has_categorical_splits: bool,
    has_numerical_splits: bool,
    /// Whether some split sends missing values one way and unlisted codes the other way. Our models treat an unknown
    /// category as missing, so such a feature must also know the codes that no split lists.
    needs_every_code: bool,
}

/// Returns how the splits use each feature. It fails if a split refers to a feature that does not exist.
fn scan_splits(feature_count: usize, trees: &[Vec<ParsedNode>], library: &str) -> Result<Vec<FeatureUsage>> {
    let mut usages = vec![FeatureUsage::default(); feature_count];
    for node in trees.iter().flatten() {
        let ParsedNode::Split(split) = node else { continue };
        let usage = usages.get_mut(split.feature).ok_or_else(|| damaged(library, "a split names no feature"))?;
        match &split.decision {
            ParsedDecision::Numerical(_) => usage.has_numerical_splits = true,
            ParsedDecision::Categorical(codes) => {
                usage.codes.extend(codes);
                usage.has_categorical_splits = true;
                usage.needs_every_code |= split.missing_left;
            }
        }
    }
    for usage in &mut usages {
        usage.codes.sort_unstable();
        usage.codes.dedup();
    }
    Ok(usages)
}

/// Maps the file's codes for one categorical feature to the model's codes.
struct CodeMap {
    /// The file's codes, in ascending order.
    file_codes: Vec<u32>,
    /// The model's code for each of `file_codes`.
    model_codes: Vec<u32>,
    /// The index of the encoding that maps each category back to its code in the file. The encoding exists only if a
    /// numerical split compares those codes with a threshold.
    encoding: u32,
}

struct Converter {
    library: &'static str,
    /// The map of each feature converted so far, or `None` for a numeric feature.
    code_maps: Vec<Option<CodeMap>>,
    encodings: Vec<Encoding>,
    /// The number of category codes that the import may still create.
    code_budget: usize,
}

impl Converter {
    fn spend_budget(&mut self, codes: usize) -> Result<()> {
        ensure!(
            codes <= self.code_budget,
            Limit,
            "the {} model's category codes are too many for its size.",
            self.library
        );
        self.code_budget -= codes;
        Ok(())
    }

    /// Converts the next feature, and records its code map for [`Self::convert_tree`].
    fn convert_feature(
        &mut self,
        parsed: &ParsedFeature,
        usage: FeatureUsage,
        notes: &mut Vec<String>,
    ) -> Result<Feature> {
        report_category_problem(parsed, notes)?;
        let name = parsed.name.clone();
        let has_numerical_splits = usage.has_numerical_splits;
        let (file_codes, categories): (Vec<u32>, _) = match &parsed.categories {
            None if !parsed.is_categorical && !usage.has_categorical_splits => {
                self.code_maps.push(None);
                return Ok(Feature {
                    zero_is_missing: parsed.zero_is_missing,
                    ..Feature::new(name, FeatureType::Number)
                });
            }
            // Without a list of categories, the codes themselves are the categories.
            None => {
                let codes = self.infer_codes(&name, usage, notes)?;
                (codes.clone(), Categories::Numbers(codes.into_iter().map(f64::from).collect()))
            }
            Some(categories) => {
                let (count, max_code) = (categories.len(), usage.codes.last().map_or(-1, |&code| i64::from(code)));
                ensure!(
                    max_code < count as i64,
                    Option,
                    "'{name}' has {count} categories, but a split names the code {max_code}."
                );
                ((0..count as u32).collect(), categories.clone())
            }
        };
        let feature_type =
            if matches!(categories, Categories::Text(_)) { FeatureType::Text } else { FeatureType::Number };
        let sorted = Categories::union(feature_type, [&categories]);
        ensure!(sorted.len() == categories.len(), Model, "'{name}' has the same category twice.");
        let model_codes = categories.codes_in(&sorted);
        let encoding = self.encodings.len() as u32;
        if has_numerical_splits {
            let mut values = vec![0.0; file_codes.len()];
            for (&file_code, &model_code) in file_codes.iter().zip(&model_codes) {
                let is_missing = file_code == 0 && parsed.zero_is_missing;
                values[model_code as usize] = if is_missing { f32::NAN } else { file_code as f32 };
            }
            self.encodings.push(Encoding::by_category(self.code_maps.len() as u32, values));
        }
        self.code_maps.push(Some(CodeMap { file_codes, model_codes, encoding }));
        Ok(Feature {
            categories: Some(sorted),
            lists_all_seen: parsed.categories.is_some(),
            ..Feature::new(name, feature_type)
        })
    }

    /// Returns the codes that the model must know for a categorical feature whose categories are not listed.
    fn infer_codes(&mut self, name: &str, usage: FeatureUsage, notes: &mut Vec<String>) -> Result<Vec<u32>> {
        ensure!(!usage.has_numerical_splits, Model, "'{name}' is split both as a category and as a number.");
        if !usage.needs_every_code {
            return Ok(usage.codes);
        }
        let max_code = usage.codes.last().copied().unwrap_or(0).max(MIN_ASSUMED_CODES - 1);
        self.spend_budget(COST_OF_ASSUMED_CODE * max_code as usize)?;
        notes.push(format!(
            "The file does not list the categories of '{name}', so codes above {max_code} are read as missing."
        ));
        Ok((0..=max_code).collect())
    }

    /// Converts the nodes that are reachable from the root, numbering them in breadth-first order.
    /// It fails if a child does not exist or is reached twice.
    fn convert_tree<'a>(&mut self, nodes: &'a [ParsedNode]) -> Result<Tree> {
        let library = self.library;
        let (mut leaves, mut splits, mut queue) = (Vec::new(), Vec::new(), VecDeque::new());
        let (mut visited, mut split_count) = (vec![false; nodes.len()], 0);
        let mut visit = |index: usize, queue: &mut VecDeque<&'a ParsedSplit>| {
            if index >= nodes.len() || visited[index] {
                return Err(damaged(library, "a tree is not a tree"));
            }
            visited[index] = true;
            Ok(match &nodes[index] {
                ParsedNode::Leaf(leaf) => {
                    leaves.push(*leaf);
                    Child::leaf(leaves.len() - 1)
                }
                ParsedNode::Split(split) => {
                    queue.push_back(split);
                    split_count += 1;
                    Child::split(split_count - 1)
                }
            })
        };
        visit(0, &mut queue)?;
        while let Some(split) = queue.pop_front() {
            splits.push(Split {
                feature: split.feature as u32,
                left: visit(split.left, &mut queue)?,
                right: visit(split.right, &mut queue)?,
                decision: self.convert_decision(split)?,
                missing_left: split.missing_left,
                gain: split.gain,
            });
        }
        Ok(Tree { splits, leaves })
    }

    fn convert_decision(&mut self, split: &ParsedSplit) -> Result<Decision> {
        let (left_codes, code_map) = match (&split.decision, &self.code_maps[split.feature]) {
            (&ParsedDecision::Numerical(threshold), None) => return Ok(Decision::Numerical(threshold)),
            (&ParsedDecision::Numerical(threshold), Some(code_map)) => {
                return Ok(Decision::Derived { encoding: code_map.encoding, threshold });
            }
            (ParsedDecision::Categorical(_), None) => unreachable!("a feature with a categorical split has a code map"),
            (ParsedDecision::Categorical(left_codes), Some(code_map)) => (left_codes, code_map),
        };
        // Our categorical split lists the categories that go the opposite way to missing values.
        let left_indices = left_codes.iter().filter_map(|code| code_map.file_codes.binary_search(code).ok());
        let mut codes: Vec<u32> = if split.missing_left {
            let mut goes_right = vec![true; code_map.model_codes.len()];
            left_indices.for_each(|index| goes_right[index] = false);
            code_map
                .model_codes
                .iter()
                .zip(goes_right)
                .filter_map(|(&code, goes_right)| goes_right.then_some(code))
                .collect()
        } else {
            left_indices.map(|index| code_map.model_codes[index]).collect()
        };
        self.spend_budget(codes.len())?;
        codes.sort_unstable();
        codes.dedup();
        Ok(Decision::Categorical(codes.into()))
    }
}

/// Fails if a feature's categories are garbled, and adds a note if they are not listed.
fn report_category_problem(feature: &ParsedFeature, notes: &mut Vec<String>) -> Result<()> {
    let name = &feature.name;
    let problem = feature.category_problem.filter(|_| feature.categories.is_none());
    let remedy = "Give its values, in the order of their codes, in the option 'categories'.";
    ensure!(
        problem != Some(CategoryProblem::Garbled),
        Model,
        "the file's list of the categories of '{name}' is garbled, as XGBoost 3.1 to 3.3 garble text that is \
         not ASCII. {remedy}"
    );
    if problem == Some(CategoryProblem::NotListed) {
        notes.push(format!(
            "The file has only codes for the categories of '{name}', so its column must hold those codes. \
             If it was a pandas category, import it again. {remedy}"
        ));
    }
    Ok(())
}
