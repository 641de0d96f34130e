//! Lists the features of a job, and decides from their types and the options how training treats each of them.

use gbm_base::data::{ColumnReader, FeatureType, flatten_and_exclude, natural_order};
use gbm_base::error::suggest_name;
use gbm_base::{Column, Result, ensure, error};
use gbm_model::Model;
use gbm_model::options::OptionSpec;
use gbm_model::options::declared::{CATEGORICAL, INTERACTIONS, MONOTONE, TEXT};
use gbm_model::predict::FeatureColumns;
use gbm_tree::tree::Constraints;

use super::job::Job;
use crate::config::TrainConfig;

/// How training treats a feature's values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FeatureKind {
    Number,
    Category,
    /// Free text, tags or maps, in which each row has a set of terms.
    TokenSet,
}

/// The features that are not excluded. Each field has an entry for each feature.
pub(super) struct Features<'a> {
    /// The features' columns, in the natural order of their names.
    pub readers: Vec<ColumnReader<'a>>,
    pub kinds: Vec<FeatureKind>,
    /// Whether an option or `init_model` set the feature's kind. Otherwise the kind was inferred from the column.
    pub is_declared: Vec<bool>,
}

impl<'a> Features<'a> {
    /// Returns the job's features. Their kinds follow their types, unless an option or `init_model` says otherwise.
    pub fn resolve(job: &Job<'a>) -> Result<Self> {
        let excluded = job.config.exclude.iter().map(String::as_str).collect::<Vec<_>>();
        check_excluded(job, &excluded)?;
        let readers = ColumnReader::for_feature_columns(flatten_and_exclude(job.features, &excluded))?;
        ensure!(!readers.is_empty(), Data, "training needs at least one feature beside the target.");
        let default_kind = |reader: &ColumnReader| match reader.feature_type {
            FeatureType::Text => FeatureKind::Category,
            FeatureType::Tags | FeatureType::Map => FeatureKind::TokenSet,
            _ => FeatureKind::Number,
        };
        let kinds = readers.iter().map(default_kind).collect();
        let mut features = Self { is_declared: vec![false; readers.len()], readers, kinds };
        features.apply_options(job.config)?;
        if let Some(init_model) = job.init_model {
            // This fails unless the columns are valid input for a prediction by `init_model`.
            FeatureColumns::from_columns(job.features)?.inputs(init_model)?;
            features.apply_init_model(init_model)?;
        }
        Ok(features)
    }

    /// Returns the index of the feature that `option` names, or of every feature in an embedding or struct of that
    /// name.
    fn indices_of(&self, option: &OptionSpec, name: &str) -> Result<Vec<usize>> {
        let readers = &self.readers;
        if let Ok(index) = readers.binary_search_by(|reader| natural_order(&reader.name, name)) {
            return Ok(vec![index]);
        }
        let is_member = |&index: &usize| readers[index].column.names().any(|column_name| column_name == name);
        let members: Vec<usize> = (0..readers.len()).filter(is_member).collect();
        let advice = || suggest_name(name, readers.iter().map(|reader| reader.name.as_str()));
        ensure!(
            !members.is_empty(),
            Option,
            "option '{}' names '{name}', which is not a feature. {}",
            option.name(),
            advice()
        );
        Ok(members)
    }

    /// Sets the kinds of the features that the options `categorical` and `text` name.
    fn apply_options(&mut self, config: &TrainConfig) -> Result<()> {
        for name in &config.categorical {
            for index in self.indices_of(CATEGORICAL, name)? {
                if !self.readers[index].feature_type.is_collection() {
                    (self.kinds[index], self.is_declared[index]) = (FeatureKind::Category, true);
                }
            }
        }
        for name in &config.text {
            let indices = self.indices_of(TEXT, name)?;
            let feature_type = |index: usize| self.readers[index].feature_type;
            let texts: Vec<usize> =
                indices.iter().copied().filter(|&index| feature_type(index) == FeatureType::Text).collect();
            let contents = feature_type(indices[0]).plural();
            ensure!(
                !texts.is_empty(),
                Option,
                "option 'text' names '{name}', which holds {contents}. Cast it to text."
            );
            for index in texts {
                ensure!(
                    !self.is_declared[index] || self.kinds[index] == FeatureKind::TokenSet,
                    Option,
                    "options 'text' and 'categorical' both name '{}'. Leave it out of one.",
                    self.readers[index].name
                );
                (self.kinds[index], self.is_declared[index]) = (FeatureKind::TokenSet, true);
            }
        }
        Ok(())
    }

    /// Gives each feature of `init_model` the kind that it has in that model.
    fn apply_init_model(&mut self, init_model: &Model) -> Result<()> {
        for feature in &init_model.data.features {
            let name = &feature.name;
            let index = self.readers.binary_search_by(|reader| natural_order(&reader.name, name)).map_err(|_| {
                error!(Option, "'init_model' needs a feature named '{name}'. Give it that name, and do not exclude it.")
            })?;
            let (kind, description) = match &feature.categories {
                _ if feature.has_tokens() => (FeatureKind::TokenSet, "free text"),
                Some(_) => (FeatureKind::Category, "a category"),
                None => (FeatureKind::Number, "a number"),
            };
            ensure!(
                !feature.zero_is_missing,
                Model,
                "'init_model' reads a zero in '{name}' as missing, which training cannot do."
            );
            ensure!(
                feature.feature_type == self.readers[index].feature_type,
                Data,
                "feature '{name}' must hold {} for 'init_model'.",
                feature.feature_type.plural()
            );
            ensure!(
                !self.is_declared[index] || self.kinds[index] == kind,
                Option,
                "option '{}' names '{name}', which is {description} to 'init_model'.",
                if self.kinds[index] == FeatureKind::TokenSet { TEXT } else { CATEGORICAL }.name()
            );
            (self.kinds[index], self.is_declared[index]) = (kind, true);
        }
        Ok(())
    }

    /// Returns the options `monotone` and `interactions`, with indices in place of the features' names.
    pub fn constraints(&self, config: &TrainConfig) -> Result<Constraints> {
        let n_features = self.readers.len();
        let mut constraints = Constraints { monotone_directions: vec![0; n_features], ..Constraints::default() };
        for &(ref name, direction) in config.monotone.iter().flatten() {
            for index in self.indices_of(MONOTONE, name)? {
                let remedy = match (self.kinds[index], self.is_declared[index]) {
                    (FeatureKind::Number, _) => None,
                    (FeatureKind::Category, true) => {
                        Some("categories have no order. Leave it out of 'categorical' or of 'monotone'")
                    }
                    (FeatureKind::Category, false) => {
                        Some("categories have no order. Pass it as a number that rises in the order that you mean")
                    }
                    (FeatureKind::TokenSet, _) => Some("words, tags or keys have no order. Leave it out of 'monotone'"),
                };
                if let Some(remedy) = remedy.filter(|_| direction != 0) {
                    return Err(error!(Option, "option 'monotone' names '{name}', whose {remedy}."));
                }
                constraints.monotone_directions[index] = direction;
            }
        }
        if let Some(lists) = &config.interactions {
            let mut is_unlisted = vec![true; n_features];
            for names in lists {
                let mut indices = Vec::new();
                for name in names {
                    indices.extend(self.indices_of(INTERACTIONS, name)?);
                }
                indices.sort_unstable();
                indices.iter().for_each(|&index| is_unlisted[index] = false);
                constraints.interactions.push(indices);
            }
            // The features that no list names may interact with each other.
            constraints.interactions.push((0..n_features).filter(|&index| is_unlisted[index]).collect());
        }
        Ok(constraints)
    }
}

/// Returns an error if the option `exclude` names something that is not a feature.
///
/// The option may name the target, because the user cannot see that a wildcard has left the target out already.
fn check_excluded(job: &Job, excluded: &[&str]) -> Result<()> {
    let leaves = Column::flatten_structs(job.features);
    let feature_names = || leaves.iter().flat_map(|leaf| leaf.names()).chain(job.features.iter().map(Column::name));
    let is_known = |name: &str| name == job.target.name() || feature_names().any(|feature_name| feature_name == name);
    let Some(name) = excluded.iter().find(|name| !is_known(name)) else { return Ok(()) };

    let mut choices: Vec<&str> = feature_names().collect();
    choices.sort_by(|a, b| natural_order(a, b));
    choices.dedup();
    let advice = suggest_name(name, choices);
    Err(error!(Option, "option 'exclude' names '{name}', which is not among the features that were given. {advice}"))
}
