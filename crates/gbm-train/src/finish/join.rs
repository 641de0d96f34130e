//! Joins the new trees to those of `init_model`, if there is one, and drops what the model does not need.
//!
//! Each set of trees has numbered its features, categories and encodings separately. The result has one numbering, and
//! keeps only the encodings and the terms that some split uses.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use gbm_base::data::{Categories, MISSING_CODE, natural_order};
use gbm_model::model::{Decision, Encoding, EncodingRule, Feature, GatedBlend, ModelData, Split, Tree};

/// A feature that no split uses still keeps its categories, so that unseen ones can be recognised, if it has at most
/// this many. More are likely to be ids.
const MAX_UNUSED_CATEGORIES: usize = 255;
/// The limit is higher for categories that mostly occur on several rows, which ids do not.
const MAX_UNUSED_REPEATED_CATEGORIES: usize = 10_000;

/// Trees and any other members, and the features and encodings that they refer to.
#[derive(Clone, Copy)]
pub(super) struct TreeSet<'a> {
    pub features: &'a [Feature],
    pub encodings: &'a [Encoding],
    pub trees: &'a [Tree],
    pub blends: &'a [GatedBlend],
    /// For each feature, its number of distinct values if its values repeat. It is empty if unknown.
    pub repeated_values: &'a [Option<usize>],
}

impl<'a> From<&'a ModelData> for TreeSet<'a> {
    fn from(data: &'a ModelData) -> Self {
        let ModelData { features, encodings, trees, blends, .. } = data;
        Self { features, encodings, trees, blends, repeated_values: &[] }
    }
}

/// A feature as one set of trees knows it.
#[derive(Clone)]
struct FeatureVersion<'a> {
    feature: &'a Feature,
    /// The categories or terms that the model must keep for that set. `None` if it has none, or if they can be dropped.
    needed_categories: Option<Cow<'a, Categories>>,
}

impl<'a> TreeSet<'a> {
    /// Returns this set's version of each of its features.
    fn feature_versions(self) -> impl Iterator<Item = FeatureVersion<'a>> {
        let mut is_used = vec![false; self.features.len()];
        self.splits().for_each(|split| is_used[split.feature as usize] = true);
        let blend_features = self.blends.iter().flat_map(|gated| gated.blend.inputs.features());
        blend_features.for_each(|(feature, _)| is_used[feature] = true);
        self.features.iter().zip(self.used_terms()).enumerate().map(move |(index, (feature, used_terms))| {
            let has_repeats = self.repeated_values.get(index).is_some_and(Option::is_some);
            let max_unused = if has_repeats { MAX_UNUSED_REPEATED_CATEGORIES } else { MAX_UNUSED_CATEGORIES };
            let needed_categories = feature.categories.as_ref().and_then(|categories| match feature.has_tokens() {
                true => Some(Cow::Owned(categories.take(used_terms))),
                false => (is_used[index] || categories.len() <= max_unused).then_some(Cow::Borrowed(categories)),
            });
            FeatureVersion { feature, needed_categories }
        })
    }

    /// Returns, for each feature, the codes of the terms that affect some split through a flag or a linear score.
    fn used_terms(self) -> Vec<BTreeSet<usize>> {
        let mut used_encodings = BTreeSet::new();
        for split in self.splits() {
            if let Decision::Derived { encoding, .. } = split.decision {
                used_encodings.insert(encoding as usize);
            }
        }
        let mut used_terms = vec![BTreeSet::new(); self.features.len()];
        for Encoding { feature, rule } in used_encodings.into_iter().map(|index| &self.encodings[index]) {
            let terms = &mut used_terms[*feature as usize];
            match rule {
                EncodingRule::HasToken(code) | EncodingRule::KeyValue(code) => terms.extend([*code as usize]),
                EncodingRule::TokenScore(weights) | EncodingRule::KeyScore { weights, .. } => {
                    terms.extend((0..weights.len()).filter(|&code| weights[code] != 0.0))
                }
                _ => {}
            }
        }
        used_terms
    }

    fn splits(self) -> impl Iterator<Item = &'a Split> {
        self.trees.iter().chain(self.blends.iter().map(|gated| &gated.gate)).flat_map(|tree| &tree.splits)
    }
}

/// The parts of a model that refer to its features by number.
#[derive(Default)]
pub(super) struct Joined {
    pub features: Vec<Feature>,
    pub encodings: Vec<Encoding>,
    pub trees: Vec<Tree>,
    pub blends: Vec<GatedBlend>,
}

/// Returns the parts of one model that has the trees of all the `sets`, in order.
///
/// The last set must have every feature, in the natural order of their names.
pub(super) fn join(sets: &[TreeSet]) -> Joined {
    let mut joined = Joined { features: merge_features(sets), ..Joined::default() };
    sets.iter().for_each(|set| append(set, &mut joined));
    joined
}

/// Returns the features of the last set, each with the union of the categories that any set needs.
fn merge_features(sets: &[TreeSet]) -> Vec<Feature> {
    let features = sets.last().map_or(&[][..], |set| set.features);
    let mut versions: Vec<Vec<FeatureVersion>> = vec![Vec::new(); features.len()];
    for version in sets.iter().flat_map(|set| set.feature_versions()) {
        versions[index_by_name(features, version.feature)].push(version);
    }
    let merge = |(feature, versions): (&Feature, Vec<FeatureVersion>)| {
        let needed = versions.iter().filter_map(|version| version.needed_categories.as_deref());
        let is_complete =
            |version: &FeatureVersion| version.needed_categories.is_some() && version.feature.lists_all_seen;
        Feature {
            name: feature.name.clone(),
            categories: feature.categories.as_ref().map(|_| Categories::union(feature.feature_type, needed)),
            lists_all_seen: versions.iter().all(is_complete),
            ..*feature
        }
    };
    features.iter().zip(versions).map(merge).collect()
}

/// Returns the index in `features` of the one that has the same name as `feature`.
fn index_by_name(features: &[Feature], feature: &Feature) -> usize {
    features.partition_point(|other| natural_order(&other.name, &feature.name).is_lt())
}

/// Appends the trees and the blends of `set`, and the encodings that they use. All are renumbered to refer to the
/// merged features.
fn append(set: &TreeSet, Joined { features, encodings, trees, blends }: &mut Joined) {
    let renumberings: Vec<Renumbering> = set.features.iter().map(|old| Renumbering::find(old, features)).collect();
    let new_feature = |feature: u32| renumberings[feature as usize].feature;
    let mut new_encoding_indices = BTreeMap::new();
    let mut renumber = |tree: &Tree| {
        let mut tree = tree.clone();
        for split in &mut tree.splits {
            let renumbering = &renumberings[split.feature as usize];
            split.feature = renumbering.feature;
            match &mut split.decision {
                Decision::Numerical(_) => {}
                Decision::Categorical(codes) => codes.iter_mut().for_each(|code| *code = renumbering.new_code(*code)),
                Decision::Derived { encoding, .. } => {
                    *encoding = *new_encoding_indices.entry(*encoding).or_insert_with(|| {
                        encodings.push(renumbering.apply(&set.encodings[*encoding as usize], new_feature));
                        encodings.len() as u32 - 1
                    });
                }
            }
        }
        tree
    };
    trees.extend(set.trees.iter().map(&mut renumber));
    for GatedBlend { gate, blend } in set.blends {
        let mut blend = blend.clone();
        blend.inputs.renumber(new_feature, |feature, code| renumberings[feature as usize].new_code(code));
        blends.push(GatedBlend { gate: renumber(gate), blend });
    }
}

/// How one set's feature and its categories are numbered in the joined model.
struct Renumbering {
    /// The index of the merged feature.
    feature: u32,
    /// The new code for each old code, or `MISSING_CODE` for a category that was dropped.
    new_codes: Vec<u32>,
    /// The number of categories that the merged feature has.
    n_categories: usize,
}

impl Renumbering {
    fn find(old_feature: &Feature, merged_features: &[Feature]) -> Self {
        let index = index_by_name(merged_features, old_feature);
        let merged_categories = merged_features[index].categories.as_ref();
        let new_codes =
            old_feature.categories.as_ref().zip(merged_categories).map(|(old, merged)| old.codes_in(merged));
        Self {
            feature: index as u32,
            new_codes: new_codes.unwrap_or_default(),
            n_categories: merged_categories.map_or(0, Categories::len),
        }
    }

    fn new_code(&self, old_code: u32) -> u32 {
        self.new_codes[old_code as usize]
    }

    /// Returns `encoding` under the new numbers. A category that it lacks is encoded as missing, and a term that it
    /// lacks gets a weight of 0.
    fn apply(&self, encoding: &Encoding, new_feature: impl Fn(u32) -> u32) -> Encoding {
        let by_new_code = |old_numbers: &[f32], absent: f32| {
            let mut numbers = vec![absent; self.n_categories];
            for (&new_code, &number) in self.new_codes.iter().zip(old_numbers) {
                if new_code != MISSING_CODE {
                    numbers[new_code as usize] = number;
                }
            }
            numbers
        };
        let rule = match &encoding.rule {
            EncodingRule::ByCategory(numbers) => EncodingRule::ByCategory(by_new_code(numbers, f32::NAN)),
            EncodingRule::TokenScore(weights) => EncodingRule::TokenScore(by_new_code(weights, 0.0)),
            EncodingRule::KeyScore { weights, shares } => {
                EncodingRule::KeyScore { weights: by_new_code(weights, 0.0), shares: by_new_code(shares, 0.0) }
            }
            &EncodingRule::HasToken(code) => EncodingRule::HasToken(self.new_code(code)),
            &EncodingRule::KeyValue(code) => EncodingRule::KeyValue(self.new_code(code)),
            EncodingRule::TokenCount => EncodingRule::TokenCount,
            &EncodingRule::Pair { operator, second } => EncodingRule::Pair { operator, second: new_feature(second) },
        };
        Encoding { feature: self.feature, rule }
    }
}
