//! Chooses each feature's bins from a profile of its values. For free text and tags, it chooses a vocabulary instead.

use std::collections::BTreeMap;

use gbm_base::Result;
use gbm_base::data::{Categories, FeatureType};
use gbm_base::numeric::tasks;
use gbm_model::model::Distribution;
use gbm_shard::Shard;
use gbm_shard::requests::profile::{FeatureToProfile, ProfileFeatures};
use gbm_shard::requests::read::Prefetch;
use gbm_shard::requests::vocabulary::{CountTextLengths, DistinctSample, SampleTexts, TextLengths};
use gbm_tree::binning::{BinMapper, DEFAULT_MAX_BINS, FeatureProfile};

use super::features::{FeatureKind, Features};
use super::ids::{MIN_IDS, MIN_ROWS_PER_ID, is_named_as_id};
use super::misread;
use super::vocabulary::choose_vocabulary;

/// Features are profiled in batches with at most this many bins in all, which bounds the memory of their sketches.
const MAX_BATCH_BINS: usize = 1 << 14;
/// A shard that scans its input reads the whole table for each batch, so its batches are larger.
const MAX_BATCH_BINS_IN_A_SCAN: usize = 1 << 18;
/// Tags with more distinct values than this count as continuous, as numbers do: no two rows collide by chance.
const MAX_DISCRETE_VALUES: f64 = 255.0;
/// A text feature can be prose only if it has fewer than this many short values for each long one.
const MAX_SHORT_TEXTS_PER_LONG: usize = 20;

pub(super) struct ChosenBins {
    pub mapper: BinMapper,
    /// The probability that two rows would have the same features if the features were independent.
    pub collision_rate: f64,
    /// For each feature, its number of distinct values if its values repeat, and otherwise `None`.
    pub repeated_values: Vec<Option<usize>>,
    /// Whether each feature is numeric, and has only whole numbers.
    pub has_whole_numbers: Vec<bool>,
    /// For each feature, the distribution that the model stores for `drift`.
    pub distributions: Vec<Distribution>,
}

impl Features<'_> {
    /// Returns the first requests that [`Self::detect_prose`] and [`Self::choose_bins`] will make, so that a shard that
    /// scans its input can answer them in its first scan.
    pub fn plan_prefetch(&self, max_bins_option: Option<usize>, compares_offsets: bool) -> Prefetch {
        let max_bins = max_bins_option.unwrap_or(DEFAULT_MAX_BINS);
        let mut first_batch = self.features_to_profile();
        first_batch.truncate(features_per_batch(max_bins, true));
        let profile = Some(ProfileFeatures { features: first_batch.into(), max_bins });
        Prefetch { compares_offsets, text_features: self.undeclared_texts(), profile }
    }

    /// Returns the indices of the text features whose kind neither an option nor `init_model` has set.
    fn undeclared_texts(&self) -> Vec<usize> {
        let is_text = |index: usize| self.readers[index].feature_type == FeatureType::Text;
        (0..self.readers.len()).filter(|&index| is_text(index) && !self.is_declared[index]).collect()
    }

    /// Returns the numeric and categorical features.
    fn features_to_profile(&self) -> Vec<FeatureToProfile> {
        let kinds = self.kinds.iter().enumerate().filter(|(_, kind)| **kind != FeatureKind::TokenSet);
        kinds.map(|(index, &kind)| FeatureToProfile { index, is_categorical: kind == FeatureKind::Category }).collect()
    }

    /// Treats each undeclared text feature that is plainly prose as free text, and adds a note that says so.
    pub fn detect_prose(&mut self, shard: &dyn Shard, notes: &mut Vec<String>) -> Result<()> {
        let features = self.undeclared_texts();
        if features.is_empty() {
            return Ok(());
        }
        let lengths = shard.ask(&CountTextLengths { features: features.clone() })?;
        let has_long_texts = |&TextLengths { short, long }: &TextLengths| MAX_SHORT_TEXTS_PER_LONG * long > short;
        if !lengths.iter().any(has_long_texts) {
            return Ok(());
        }
        let samples = shard.ask(&SampleTexts { features: features.clone() })?;
        for ((index, lengths), sample) in features.into_iter().zip(&lengths).zip(samples) {
            if has_long_texts(lengths) && is_prose(lengths.long, &sample) {
                self.kinds[index] = FeatureKind::TokenSet;
                notes.push(format!(
                    "Feature '{}' looks like prose, and was read by its words. \
                     Name it in the option 'text' to confirm that, or in 'categorical' to keep each value whole.",
                    self.readers[index].name
                ));
            }
        }
        Ok(())
    }

    /// Has the shard profile each feature, and chooses the feature's bins or vocabulary.
    ///
    /// A feature of whole numbers that is named as an id, and whose values repeat, becomes categorical if `may_be_id`
    /// allows it. Only then can a model tell a known id from an unseen one.
    pub fn choose_bins(
        &mut self,
        shard: &dyn Shard,
        rows: usize,
        max_bins_option: Option<usize>,
        may_be_id: impl Fn(usize) -> bool,
        notes: &mut Vec<String>,
    ) -> Result<ChosenBins> {
        let max_bins = max_bins_option.unwrap_or(DEFAULT_MAX_BINS);
        let mut by_feature: BTreeMap<usize, (Distribution, BinMapper)> = BTreeMap::new();
        let mut collision_rate = 1.0;
        let mut repeated_values = vec![None; self.readers.len()];
        let mut has_whole_numbers = vec![false; self.readers.len()];

        for (index, reader) in self.readers.iter().enumerate() {
            if self.kinds[index] == FeatureKind::TokenSet {
                let vocabulary = choose_vocabulary(shard, index, rows)?;
                let distinct_values = vocabulary.distinct_values;
                let is_discrete = reader.feature_type.is_collection() && distinct_values <= MAX_DISCRETE_VALUES;
                collision_rate *= if is_discrete { 1.0 / distinct_values } else { 0.0 };
                by_feature.insert(
                    index,
                    (vocabulary.distribution, BinMapper::for_text_feature(index, reader, vocabulary.terms)),
                );
            }
        }
        for batch in self.features_to_profile().chunks(features_per_batch(max_bins, shard.scans_input())) {
            let mut profiles = shard.ask(&ProfileFeatures { features: batch.into(), max_bins })?;
            self.profile_ids_as_categories(shard, batch, &mut profiles, rows, &may_be_id)?;
            for (&FeatureToProfile { index, .. }, profile) in batch.iter().zip(&profiles) {
                collision_rate *= profile.collision_rate();
                repeated_values[index] = profile.repeated_values(rows);
                has_whole_numbers[index] = profile.distinct_whole_numbers().is_some();
            }
            let operations = 4 * profiles.iter().map(FeatureProfile::len).sum::<usize>();
            let bin_feature = |(&FeatureToProfile { index, .. }, profile): (_, FeatureProfile)| {
                let distribution = profile.distribution(rows);
                (index, (distribution, BinMapper::for_feature(index, &self.readers[index], profile, max_bins_option)))
            };
            by_feature.extend(tasks::map(batch.iter().zip(profiles), operations, bin_feature));
        }

        let (mut mapper, mut distributions) = (BinMapper::default(), Vec::with_capacity(by_feature.len()));
        for (distribution, feature_mapper) in by_feature.into_values() {
            distributions.push(distribution);
            mapper.append(feature_mapper);
        }
        self.check_categories(&mapper, notes)?;
        Ok(ChosenBins { mapper, collision_rate, repeated_values, has_whole_numbers, distributions })
    }

    /// Makes the numeric ids in `batch` categorical, and replaces their `profiles`.
    fn profile_ids_as_categories(
        &mut self,
        shard: &dyn Shard,
        batch: &[FeatureToProfile],
        profiles: &mut [FeatureProfile],
        rows: usize,
        may_be_id: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let is_id = |&position: &usize| {
            let (index, profile) = (batch[position].index, &profiles[position]);
            let repeats = |ids: usize| ids >= MIN_IDS && MIN_ROWS_PER_ID * ids as f64 <= rows as f64;
            let is_number = self.readers[index].feature_type == FeatureType::Number && !self.is_declared[index];
            is_number
                && may_be_id(index)
                && is_named_as_id(&self.readers[index].name)
                && profile.distinct_whole_numbers().is_some_and(repeats)
        };
        let positions: Vec<usize> = (0..batch.len()).filter(is_id).collect();
        if positions.is_empty() {
            return Ok(());
        }
        let features = positions.iter().map(|&position| FeatureToProfile { is_categorical: true, ..batch[position] });
        let id_profiles = shard.ask(&ProfileFeatures { features: features.collect(), max_bins: DEFAULT_MAX_BINS })?;
        for (position, profile) in positions.into_iter().zip(id_profiles) {
            (self.kinds[batch[position].index], profiles[position]) = (FeatureKind::Category, profile);
        }
        Ok(())
    }

    /// Refuses undeclared categories that were meant as numbers or dates, and adds notes on other doubtful ones.
    fn check_categories(&self, mapper: &BinMapper, notes: &mut Vec<String>) -> Result<()> {
        for (index, feature) in mapper.features.iter().enumerate() {
            let Some(Categories::Text(values)) = &feature.categories else { continue };
            if self.is_declared[index] || feature.has_tokens() {
                continue;
            }
            let name = &feature.name;
            notes.extend(misread::note_on_spelling_variants(name, values));
            notes.extend(misread::check_text_values("feature", name, values, "name it in the option 'categorical'")?);
            let is_split_directly = mapper.columns.binary_search_by_key(&index, |column| column.feature).is_ok();
            let is_only_encoded = !is_split_directly && mapper.encoded_features.binary_search(&index).is_ok();
            if is_only_encoded && are_phrases(values) {
                notes.push(format!(
                    "Feature '{name}' has values of several words that seldom repeat, so it was of little use as \
                     categories. If it holds phrases, name it in the option 'text'."
                ));
            }
        }
        Ok(())
    }
}

/// Returns how many features to profile in one request. It is enough to keep every thread busy.
fn features_per_batch(max_bins: usize, scans_input: bool) -> usize {
    let max_batch_bins = if scans_input { MAX_BATCH_BINS_IN_A_SCAN } else { MAX_BATCH_BINS };
    (max_batch_bins / max_bins).max(2 * tasks::available_threads())
}

/// Whether `texts` have more words, on average, than ids and people's names do.
fn are_phrases(texts: &[String]) -> bool {
    const MAX_SAMPLED_TEXTS: usize = 1_000;
    const MIN_MEAN_WORDS: f64 = 2.3;
    let sample = texts.iter().step_by(texts.len() / MAX_SAMPLED_TEXTS + 1);
    let words =
        sample.clone().flat_map(|text| text.split_whitespace()).filter(|word| word.starts_with(char::is_alphabetic));
    words.count() as f64 > MIN_MEAN_WORDS * sample.count() as f64
}

/// Whether a feature is prose, given its number of long values and a sample of its distinct values.
///
/// Categories can have several words too, but they repeat often. Paragraphs are prose even if a join has repeated them.
fn is_prose(long_texts: usize, sample: &DistinctSample) -> bool {
    const MAX_MEAN_REPEATS: f64 = 5.0;
    const MIN_DISTINCT_TEXTS: f64 = 20.0;
    const MIN_PARAGRAPH_WORDS: f64 = 12.0;
    const MIN_DISTINCT_PARAGRAPHS: f64 = 100.0;
    let distinct = sample.estimate_distinct();
    let seldom_repeats = distinct >= (long_texts as f64 / MAX_MEAN_REPEATS).max(MIN_DISTINCT_TEXTS);
    let has_paragraphs = sample.mean_words() >= MIN_PARAGRAPH_WORDS && distinct >= MIN_DISTINCT_PARAGRAPHS;
    sample.may_be_prose() && (seldom_repeats || has_paragraphs)
}
