//! Joins new trees to those of `init_model`, keeping only the encodings that some split uses.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use gbm_base::data::{Categories, MISSING, natural_order};
use gbm_model::model::{Decision, Encoding, Feature, ModelData, TokenRule, Tree};

/// Trees, and the features and encodings that they refer to.
#[derive(Clone, Copy)]
pub(super) struct TreeSet<'a> {
    pub features: &'a [Feature],
    pub encodings: &'a [Encoding],
    pub trees: &'a [Tree],
    /// For each feature, how many values it has if those mostly repeat. Empty if that is not known.
    pub repeated_values: &'a [Option<usize>],
}

impl<'a> From<&'a ModelData> for TreeSet<'a> {
    fn from(data: &'a ModelData) -> Self {
        Self { features: &data.features, encodings: &data.encodings, trees: &data.trees, repeated_values: &[] }
    }
}

/// A feature that no split uses keeps its categories, to tell unseen ones by, only if they are this few. More are
/// likely to be ids, unless they repeat.
const MAX_UNUSED_CATEGORIES: usize = 255;
const MAX_UNUSED_REPEATED: usize = 10_000;

impl<'a> TreeSet<'a> {
    /// For each feature, the categories or terms that the model must keep.
    fn kept_categories(self) -> impl Iterator<Item = Option<Cow<'a, Categories>>> {
        let (mut used, mut encodings) = (vec![false; self.features.len()], BTreeSet::new());
        for split in self.trees.iter().flat_map(|tree| &tree.splits) {
            used[split.feature as usize] = true;
            if let Decision::Derived { encoding, .. } = split.test {
                encodings.insert(encoding as usize);
            }
        }
        let mut terms = vec![BTreeSet::new(); self.features.len()];
        for Encoding { feature, values, rule } in encodings.into_iter().map(|at| &self.encodings[at]) {
            match rule {
                Some(TokenRule::Flag(code)) => terms[*feature as usize].extend([*code as usize]),
                Some(TokenRule::Score) => {
                    terms[*feature as usize].extend((0..values.len()).filter(|&at| values[at] != 0.0))
                }
                _ => {}
            }
        }
        self.features.iter().zip(used).zip(terms).enumerate().map(move |(index, ((feature, used), terms))| {
            let repeats = self.repeated_values.get(index).is_some_and(Option::is_some);
            let most = if repeats { MAX_UNUSED_REPEATED } else { MAX_UNUSED_CATEGORIES };
            let all = feature.categories.as_ref()?;
            match feature.is_bag() {
                true => Some(Cow::Owned(all.take(terms))),
                false => (used || all.len() <= most).then_some(Cow::Borrowed(all)),
            }
        })
    }
}

/// An encoding for the feature at `place`, which has `count` categories. `codes` has the new code of each old one.
fn recoded(encoding: &Encoding, place: usize, codes: &[u32], count: usize) -> Encoding {
    let (mut values, rule) = match encoding.rule {
        None => (vec![f32::NAN; count], None),
        Some(TokenRule::Score) => (vec![0.0; count], encoding.rule),
        Some(TokenRule::Flag(code)) => (Vec::new(), Some(TokenRule::Flag(codes[code as usize]))),
        Some(TokenRule::Count) => (Vec::new(), encoding.rule),
    };
    let known = codes.iter().zip(&encoding.values).filter(|(code, _)| **code != MISSING);
    known.for_each(|(&code, &value)| values[code as usize] = value);
    Encoding { feature: place as u32, values, rule }
}

/// A feature as one set has it, and what that set keeps of its categories.
type Version<'a> = (&'a Feature, Option<Cow<'a, Categories>>);

/// The features, encodings and trees of all the sets. The last has every feature, in the natural order of their names.
pub(super) fn join(sets: &[TreeSet]) -> (Vec<Feature>, Vec<Encoding>, Vec<Tree>) {
    let all = sets.last().map_or(&[][..], |set| set.features);
    let place = |feature: &Feature| all.partition_point(|other| natural_order(&other.name, &feature.name).is_lt());
    let mut versions: Vec<Vec<Version>> = vec![Vec::new(); all.len()];
    for set in sets {
        set.features.iter().zip(set.kept_categories()).for_each(|own| versions[place(own.0)].push(own));
    }
    let feature = |(feature, versions): (&Feature, Vec<Version>)| {
        let kept = versions.iter().filter_map(|(_, kept)| kept.as_deref());
        Feature {
            name: feature.name.clone(),
            categories: feature.categories.as_ref().map(|_| Categories::union(feature.feature_type, kept)),
            lists_all_seen: versions.iter().all(|(own, kept)| kept.is_some() && own.lists_all_seen),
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
                    Decision::Numerical(_) => {}
                    Decision::Categorical(listed) => listed.iter_mut().for_each(|code| *code = codes[*code as usize]),
                    Decision::Derived { encoding, .. } => {
                        *encoding = *moved.entry(*encoding).or_insert_with(|| {
                            let count = features[place].categories.as_ref().map_or(0, Categories::len);
                            encodings.push(recoded(&set.encodings[*encoding as usize], place, codes, count));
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
