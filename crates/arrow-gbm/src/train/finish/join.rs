//! Joins new trees to those of `init_model`, keeping only the encodings that some split uses.

use std::collections::BTreeMap;

use crate::data::{Categories, MISSING};
use crate::model::{Encoding, Feature, ModelData, Test, Tree};

/// Trees, and the features and encodings that they refer to.
#[derive(Clone, Copy)]
pub(super) struct TreeSet<'a> {
    pub features: &'a [Feature],
    pub encodings: &'a [Encoding],
    pub trees: &'a [Tree],
}

impl<'a> From<&'a ModelData> for TreeSet<'a> {
    fn from(data: &'a ModelData) -> Self {
        Self { features: &data.features, encodings: &data.encodings, trees: &data.trees }
    }
}

/// A feature that no split uses keeps its categories only if they are this few. More are likely to be ids.
const MOST_UNUSED_CATEGORIES: usize = 255;

/// The features, encodings and trees of all the sets. The last has every feature, in the order of their names.
pub(super) fn join(sets: &[TreeSet]) -> (Vec<Feature>, Vec<Encoding>, Vec<Tree>) {
    let all = sets.last().map_or(&[][..], |set| set.features);
    let place = |feature: &Feature| all.partition_point(|other| other.name < feature.name);
    let mut versions: Vec<Vec<(&Feature, bool)>> = vec![Vec::new(); all.len()];
    for set in sets {
        let mut used = vec![false; set.features.len()];
        set.trees.iter().flat_map(|tree| &tree.splits).for_each(|split| used[split.feature as usize] = true);
        for (feature, used) in set.features.iter().zip(used) {
            let is_few = feature.categories.as_ref().is_some_and(|own| own.len() <= MOST_UNUSED_CATEGORIES);
            versions[place(feature)].push((feature, used || is_few));
        }
    }
    let feature = |(feature, versions): (&Feature, Vec<(&Feature, bool)>)| {
        let kept = versions.iter().filter(|(_, kept)| *kept).filter_map(|(own, _)| own.categories.as_ref());
        Feature {
            name: feature.name.clone(),
            categories: feature.categories.as_ref().map(|_| Categories::union(feature.family, kept)),
            lists_all_seen: versions.iter().all(|(own, kept)| *kept && own.lists_all_seen),
            ..*feature
        }
    };
    let features: Vec<Feature> = all.iter().zip(versions).map(feature).collect();

    let (mut encodings, mut trees) = (Vec::new(), Vec::new());
    for set in sets {
        let places: Vec<usize> = set.features.iter().map(place).collect();
        let codes = |(own, &place): (&Feature, &usize)| {
            own.categories.as_ref().zip(features[place].categories.as_ref()).map(|(own, all)| own.codes_in(all))
        };
        let codes: Vec<Vec<u32>> =
            set.features.iter().zip(&places).map(|pair| codes(pair).unwrap_or_default()).collect();
        let mut moved = BTreeMap::new();
        for mut tree in set.trees.iter().cloned() {
            for split in &mut tree.splits {
                let (codes, place) = (&codes[split.feature as usize], places[split.feature as usize]);
                split.feature = place as u32;
                match &mut split.test {
                    Test::AtMost(_) => {}
                    Test::Apart(listed) => listed.iter_mut().for_each(|code| *code = codes[*code as usize]),
                    Test::Encoded { encoding, .. } => {
                        *encoding = *moved.entry(*encoding).or_insert_with(|| {
                            let mut values =
                                vec![f32::NAN; features[place].categories.as_ref().map_or(0, Categories::len)];
                            let known = codes.iter().zip(&set.encodings[*encoding as usize].values);
                            known
                                .filter(|(code, _)| **code != MISSING)
                                .for_each(|(&code, &value)| values[code as usize] = value);
                            encodings.push(Encoding { feature: place as u32, values });
                            encodings.len() as u32 - 1
                        });
                    }
                }
            }
            trees.push(tree);
        }
    }
    (features, encodings, trees)
}
