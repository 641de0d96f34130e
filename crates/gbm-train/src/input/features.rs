//! The features of a job, and what its options say about each.

use gbm_base::data::{FeatureType, Source, kept, natural_order};
use gbm_base::error::suggestion;
use gbm_base::{Column, Result, ensure, error};
use gbm_model::Model;
use gbm_model::options::OptionSpec;
use gbm_model::options::declared::{CATEGORICAL, INTERACTIONS, MONOTONE, TEXT};
use gbm_model::predict::Frame;
use gbm_tree::tree::Constraints;

use super::job::Job;
use crate::config::TrainConfig;

/// What a feature's values are taken for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    Number,
    Category,
    /// Free text, or tags.
    TokenSet,
}

pub(super) struct Features<'a> {
    /// In the natural order of their names.
    pub sources: Vec<Source<'a>>,
    pub readings: Vec<Reading>,
    /// Whether an option or `init_model` said how to read the feature, rather than its type.
    pub declared: Vec<bool>,
}

impl<'a> Features<'a> {
    pub fn new(job: &Job<'a>) -> Result<Self> {
        let excluded = job.config.exclude.iter().map(String::as_str).collect::<Vec<_>>();
        check_excluded(job, &excluded)?;
        let sources = Source::features(kept(job.features, &excluded))?;
        ensure!(!sources.is_empty(), Data, "training needs at least one feature beside the target.");
        let by_type = |source: &Source| match source.feature_type {
            FeatureType::Text => Reading::Category,
            FeatureType::Tags => Reading::TokenSet,
            _ => Reading::Number,
        };
        let (readings, declared) = (sources.iter().map(by_type).collect(), vec![false; sources.len()]);
        let mut features = Self { sources, readings, declared };
        features.declare(job.config)?;
        if let Some(init) = job.init_model {
            Frame::new(job.features)?.inputs(init)?;
            features.inherit(init)?;
        }
        Ok(features)
    }

    /// The features that a name stands for: one, or all those of an embedding or a struct.
    fn named(&self, option: &OptionSpec, name: &str) -> Result<Vec<usize>> {
        let sources = &self.sources;
        if let Ok(index) = sources.binary_search_by(|source| natural_order(&source.name, name)) {
            return Ok(vec![index]);
        }
        let found: Vec<usize> =
            (0..sources.len()).filter(|&at| sources[at].column.names().any(|own| own == name)).collect();
        let advice = || suggestion(name, sources.iter().map(|source| source.name.as_str()));
        ensure!(
            !found.is_empty(),
            Option,
            "option '{}' names '{name}', which is not a feature. {}",
            option.name(),
            advice()
        );
        Ok(found)
    }

    fn declare(&mut self, config: &TrainConfig) -> Result<()> {
        for name in &config.categorical {
            for index in self.named(CATEGORICAL, name)? {
                if self.sources[index].feature_type != FeatureType::Tags {
                    (self.readings[index], self.declared[index]) = (Reading::Category, true);
                }
            }
        }
        for name in &config.text {
            let (named, feature_type) = (self.named(TEXT, name)?, |index: usize| self.sources[index].feature_type);
            let texts: Vec<usize> =
                named.iter().copied().filter(|&index| feature_type(index) == FeatureType::Text).collect();
            let held = feature_type(named[0]).plural();
            ensure!(!texts.is_empty(), Option, "option 'text' names '{name}', which holds {held}. Cast it to text.");
            for index in texts {
                ensure!(
                    !self.declared[index] || self.readings[index] == Reading::TokenSet,
                    Option,
                    "options 'text' and 'categorical' both name '{}'. Leave it out of one.",
                    self.sources[index].name
                );
                (self.readings[index], self.declared[index]) = (Reading::TokenSet, true);
            }
        }
        Ok(())
    }

    fn inherit(&mut self, init: &Model) -> Result<()> {
        for feature in &init.data.features {
            let name = &feature.name;
            let index = self.sources.binary_search_by(|source| natural_order(&source.name, name)).map_err(|_| {
                error!(Option, "'init_model' needs a feature named '{name}'. Give it that name, and do not exclude it.")
            })?;
            let (reading, held) = match &feature.categories {
                _ if feature.is_bag() => (Reading::TokenSet, "free text"),
                Some(_) => (Reading::Category, "a category"),
                None => (Reading::Number, "a number"),
            };
            ensure!(
                !feature.zero_is_missing,
                Model,
                "'init_model' reads a zero in '{name}' as missing, which training cannot do."
            );
            ensure!(
                feature.feature_type == self.sources[index].feature_type,
                Data,
                "feature '{name}' must hold {} for 'init_model'.",
                feature.feature_type.plural()
            );
            ensure!(
                !self.declared[index] || self.readings[index] == reading,
                Option,
                "option '{}' names '{name}', which is {held} to 'init_model'.",
                if self.readings[index] == Reading::TokenSet { TEXT } else { CATEGORICAL }.name()
            );
            (self.readings[index], self.declared[index]) = (reading, true);
        }
        Ok(())
    }

    pub fn constraints(&self, config: &TrainConfig) -> Result<Constraints> {
        let count = self.sources.len();
        let mut constraints = Constraints { directions: vec![0; count], interactions: Vec::new() };
        for &(ref name, direction) in config.monotone.iter().flatten() {
            for index in self.named(MONOTONE, name)? {
                let remedy = match (self.readings[index], self.declared[index]) {
                    (Reading::Number, _) => None,
                    (Reading::Category, true) => {
                        Some("categories have no order. Leave it out of 'categorical' or of 'monotone'")
                    }
                    (Reading::Category, false) => {
                        Some("categories have no order. Pass it as a number that rises in the order that you mean")
                    }
                    (Reading::TokenSet, _) => Some("words or tags have no order. Leave it out of 'monotone'"),
                };
                if let Some(remedy) = remedy.filter(|_| direction != 0) {
                    return Err(error!(Option, "option 'monotone' names '{name}', whose {remedy}."));
                }
                constraints.directions[index] = direction;
            }
        }
        if let Some(lists) = &config.interactions {
            let mut unlisted = vec![true; count];
            for names in lists {
                let mut set = Vec::new();
                for name in names {
                    set.extend(self.named(INTERACTIONS, name)?);
                }
                set.sort_unstable();
                set.iter().for_each(|&index| unlisted[index] = false);
                constraints.interactions.push(set);
            }
            constraints.interactions.push((0..count).filter(|&index| unlisted[index]).collect());
        }
        Ok(constraints)
    }
}

/// The target may be named, since a wildcard has left it out unseen.
fn check_excluded(job: &Job, excluded: &[&str]) -> Result<()> {
    let leaves = Column::leaves(job.features);
    let known = || leaves.iter().flat_map(|leaf| leaf.names()).chain(job.features.iter().map(Column::name));
    match excluded.iter().find(|&&name| name != job.target.name() && !known().any(|own| own == name)) {
        Some(name) => {
            let mut given: Vec<&str> = known().collect();
            given.sort_by(|a, b| natural_order(a, b));
            given.dedup();
            let advice = suggestion(name, given);
            Err(error!(
                Option,
                "option 'exclude' names '{name}', which is not among the features that were given. {advice}"
            ))
        }
        None => Ok(()),
    }
}
