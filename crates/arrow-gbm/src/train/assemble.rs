//! Joins new trees to those of `init_model`, keeping only the categories and encodings that some split uses.

use std::collections::BTreeMap;

use crate::model::{Encoding, Feature, Parts, Test, Tree};
use crate::read::{Categories, MISSING};

/// Trees, and the features and encodings that they refer to.
#[derive(Clone, Copy)]
pub(super) struct Forest<'a> {
    pub features: &'a [Feature],
    pub encodings: &'a [Encoding],
    pub trees: &'a [Tree],
}

impl<'a> From<&'a Parts> for Forest<'a> {
    fn from(parts: &'a Parts) -> Self {
        Self { features: &parts.features, encodings: &parts.encodings, trees: &parts.trees }
    }
}

impl Forest<'_> {
    /// For each feature, the categories that some split tells from missing values.
    fn categories_in_use(&self) -> Vec<Option<Categories>> {
        let unused = |feature: &Feature| vec![false; feature.categories.as_ref().map_or(0, Categories::len)];
        let mut used: Vec<Vec<bool>> = self.features.iter().map(unused).collect();
        let mut encoded = vec![false; self.features.len()];
        for split in self.trees.iter().flat_map(|tree| &tree.splits) {
            match &split.test {
                Test::Apart(codes) => codes.iter().for_each(|&code| used[split.feature as usize][code as usize] = true),
                Test::Encoded { .. } => encoded[split.feature as usize] = true,
                Test::AtMost(_) => {}
            }
        }
        let keep = |(index, feature): (usize, &Feature)| {
            Some(
                feature
                    .categories
                    .as_ref()?
                    .pick((0..used[index].len()).filter(|&code| encoded[index] || used[index][code])),
            )
        };
        self.features.iter().enumerate().map(keep).collect()
    }
}

/// The features, encodings and trees of all the forests. The last has every feature, in the order of their names.
pub(super) fn join(forests: &[Forest]) -> (Vec<Feature>, Vec<Encoding>, Vec<Tree>) {
    let all = forests.last().map_or(&[][..], |forest| forest.features);
    let place = |feature: &Feature| all.partition_point(|other| other.name < feature.name);
    let mut in_use: Vec<Vec<Categories>> = vec![Vec::new(); all.len()];
    for forest in forests {
        forest
            .features
            .iter()
            .zip(forest.categories_in_use())
            .for_each(|(feature, used)| in_use[place(feature)].extend(used));
    }
    let feature = |(feature, used): (&Feature, Vec<Categories>)| Feature {
        name: feature.name.clone(),
        categories: (!used.is_empty()).then(|| Categories::union(feature.family, &used)),
        ..*feature
    };
    let features: Vec<Feature> = all.iter().zip(in_use).map(feature).collect();

    let (mut encodings, mut trees) = (Vec::new(), Vec::new());
    for forest in forests {
        let places: Vec<usize> = forest.features.iter().map(place).collect();
        let codes = |(own, &place): (&Feature, &usize)| {
            own.categories.as_ref().zip(features[place].categories.as_ref()).map(|(own, all)| own.codes_in(all))
        };
        let codes: Vec<Vec<u32>> =
            forest.features.iter().zip(&places).map(|pair| codes(pair).unwrap_or_default()).collect();
        let mut moved = BTreeMap::new();
        for mut tree in forest.trees.iter().cloned() {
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
                            let known = codes.iter().zip(&forest.encodings[*encoding as usize].values);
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
