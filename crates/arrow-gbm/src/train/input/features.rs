//! The features of a job: what its options say about each, and the bins that their values call for.

use std::borrow::Cow;

use super::job::Job;
use super::misread;
use crate::Result;
use crate::binning::{BinMapper, FeatureProfile, USUAL_BINS};
use crate::data::{Categories, Family, Source};
use crate::error::{ensure, error, suggestion};
use crate::numeric::tasks;
use crate::options::OptionSpec;
use crate::options::declared::{CATEGORICAL, INTERACTIONS, MONOTONE};
use crate::predict::Frame;
use crate::shard::Shard;
use crate::shard::read::ProfileFeatures;
use crate::tree::Constraints;

/// The most bins whose features are profiled at once, which bounds the memory that their sketches take.
const BINS_AT_ONCE: usize = 1 << 14;

pub(super) struct Features<'a> {
    /// In the order of their names.
    sources: Vec<Source<'a>>,
    categorical: Vec<bool>,
    /// Whether the user said that the feature is categorical, rather than its type.
    declared: Vec<bool>,
    pub constraints: Constraints,
}

pub(super) struct ChosenBins {
    pub mapper: BinMapper,
    /// The chance that two rows have the same features, were those independent.
    pub collision_rate: f64,
    pub repeated_values: Vec<Option<usize>>,
}

impl<'a> Features<'a> {
    pub fn new(job: &Job<'a>) -> Result<Self> {
        let (sources, settings) = (Source::features(job.features)?, job.settings);
        ensure!(!sources.is_empty(), Data, "training needs at least one feature beside the target.");
        // An embedding's name stands for all its positions.
        let named = |option: &OptionSpec, name: &str| -> Result<Vec<usize>> {
            if let Ok(index) = sources.binary_search_by(|source| source.name.as_str().cmp(name)) {
                return Ok(vec![index]);
            }
            let found: Vec<usize> = (0..sources.len()).filter(|&index| sources[index].column.name() == name).collect();
            let advice = || suggestion(name, sources.iter().map(|source| source.name.as_str()));
            ensure!(
                !found.is_empty(),
                Option,
                "option '{}' names '{name}', which is not a feature. {}",
                option.name(),
                advice()
            );
            Ok(found)
        };

        let mut declared = vec![false; sources.len()];
        for name in settings.texts(CATEGORICAL).unwrap_or_default() {
            named(CATEGORICAL, name)?.into_iter().for_each(|index| declared[index] = true);
        }
        if let Some(init) = job.init {
            Frame::new(job.features)?.inputs(init)?;
            for feature in &init.data.features {
                let (name, index) = (&feature.name, named(CATEGORICAL, &feature.name)?[0]);
                let is_categorical = feature.categories.is_some();
                ensure!(
                    is_categorical || !declared[index],
                    Option,
                    "option 'categorical' names '{name}', which is a number to 'init_model'."
                );
                ensure!(
                    !feature.zero_is_missing,
                    Model,
                    "'init_model' reads a zero in '{name}' as missing, which training cannot do."
                );
                ensure!(
                    feature.family == sources[index].family,
                    Data,
                    "feature '{name}' must hold {} for 'init_model'.",
                    feature.family.plural()
                );
                declared[index] = is_categorical;
            }
        }
        let categorical: Vec<bool> = sources
            .iter()
            .zip(&declared)
            .map(|(source, &declared)| declared || source.family == Family::Text)
            .collect();

        let mut constraints = Constraints { directions: vec![0; sources.len()], interactions: Vec::new() };
        for (name, direction) in settings.entries(MONOTONE).unwrap_or_default() {
            for index in named(MONOTONE, name)? {
                if categorical[index] && direction != 0.0 {
                    let remedy = match declared[index] {
                        true => "Leave it out of 'categorical' or of 'monotone'.",
                        false => "Pass it as a number that rises in the order that you mean.",
                    };
                    return Err(error!(
                        Option,
                        "option 'monotone' names '{name}', whose categories have no order. {remedy}"
                    ));
                }
                constraints.directions[index] = direction as i8;
            }
        }
        if let Some(lists) = settings.value(INTERACTIONS).and_then(|lists| lists.as_array()) {
            let mut unlisted = vec![true; sources.len()];
            for names in lists.iter().filter_map(|names| names.as_array()) {
                let mut set = Vec::new();
                for name in names.iter().filter_map(|name| name.as_str()) {
                    set.extend(named(INTERACTIONS, name)?);
                }
                set.sort_unstable();
                set.iter().for_each(|&index| unlisted[index] = false);
                constraints.interactions.push(set);
            }
            constraints.interactions.push((0..sources.len()).filter(|&index| unlisted[index]).collect());
        }
        Ok(Self { sources, categorical, declared, constraints })
    }

    pub fn choose_bins(
        &self,
        shard: &impl Shard,
        rows: usize,
        given_bins: Option<usize>,
        notes: &mut Vec<String>,
    ) -> Result<ChosenBins> {
        let max_bins = given_bins.unwrap_or(USUAL_BINS);
        let (mut mapper, mut collision_rate, mut repeated_values) = (BinMapper::default(), 1.0, Vec::new());
        for features in tasks::ranges(self.sources.len(), (BINS_AT_ONCE / max_bins).max(2 * tasks::threads())) {
            let categorical = Cow::Borrowed(&self.categorical[..]);
            let profiles = shard.ask(&ProfileFeatures { features: features.clone(), categorical, max_bins })?;
            profiles.iter().for_each(|profile| collision_rate *= profile.collision_rate());
            repeated_values.extend(profiles.iter().map(|profile| profile.repeated_values(rows)));
            let operations = 4 * profiles.iter().map(FeatureProfile::len).sum::<usize>();
            let of_each = |(index, profile)| BinMapper::of(index, &self.sources[index], profile, given_bins);
            tasks::map(features.zip(profiles), operations, of_each).into_iter().for_each(|own| mapper.append(own));
        }
        self.check_categories(&mapper, given_bins.is_some(), notes)?;
        Ok(ChosenBins { mapper, collision_rate, repeated_values })
    }

    /// Refuses text that was meant as numbers or dates, and makes the notes on the categorical features.
    fn check_categories(&self, mapper: &BinMapper, are_bins_given: bool, notes: &mut Vec<String>) -> Result<()> {
        for (index, feature) in mapper.features.iter().enumerate() {
            let name = &feature.name;
            if let (Some(Categories::Text(values)), false) = (&feature.categories, self.declared[index]) {
                notes.extend(misread::respelt(name, values));
                notes.extend(misread::check("feature", name, values, "name it in the option 'categorical'")?);
            }
            // Pooling a tail of rare categories is routine. Pooling all of them suggests an id.
            let is_all_pooled = mapper.columns.binary_search_by_key(&index, |column| column.feature).is_err();
            if mapper.encoded.binary_search(&index).is_ok() && (is_all_pooled || are_bins_given) {
                notes.push(format!(
                    "Feature '{name}' has more categories than max_bins, so rare ones were pooled, \
                     and are told apart only by their counts and their targets."
                ));
            }
        }
        Ok(())
    }
}
