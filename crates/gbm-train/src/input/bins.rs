//! The bins that the features' values call for, and the terms of those that are free text or tags.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gbm_base::Result;
use gbm_base::data::{Categories, FeatureType};
use gbm_base::numeric::tasks;
use gbm_model::model::Distribution;
use gbm_shard::Shard;
use gbm_shard::requests::profile::{FeatureToProfile, ProfileFeatures};
use gbm_shard::requests::read::Prefetch;
use gbm_shard::requests::vocabulary::{
    CountTerms, CountTextLengths, DistinctSample, SampleTexts, TallyTermHashes, TextLengths,
};
use gbm_tree::binning::{BinMapper, CategoryCounts, FeatureProfile, USUAL_BINS};

use super::features::{Features, Reading};
use super::misread;

/// The most bins whose features are profiled at once, which bounds the memory that their sketches take.
const BINS_AT_ONCE: usize = 1 << 14;
const BINS_IN_A_SCAN: usize = 1 << 18;
/// The most terms of one feature, and the fewest rows that each must have.
const MAX_TERMS: usize = 1 << 16;
pub(crate) const MIN_ROWS_OF_A_TERM: usize = 2;

pub(super) struct ChosenBins {
    pub mapper: BinMapper,
    /// The chance that two rows have the same features, were those independent.
    pub collision_rate: f64,
    pub repeated_values: Vec<Option<usize>>,
    pub distributions: Vec<Distribution>,
}

impl Features<'_> {
    /// The requests that [`Self::find_prose`] and [`Self::choose_bins`] will begin with, on a shard that scans.
    pub fn foresee(&self, given_bins: Option<usize>, compares_offsets: bool) -> Prefetch {
        let (max_bins, mut plain) = (given_bins.unwrap_or(USUAL_BINS), self.plain());
        plain.truncate(features_at_once(max_bins, true));
        let profile = Some(ProfileFeatures { features: plain.into(), max_bins });
        Prefetch { compares_offsets, text_features: self.undeclared_texts(), profile }
    }

    fn undeclared_texts(&self) -> Vec<usize> {
        let is_open = |&index: &usize| self.sources[index].feature_type == FeatureType::Text && !self.declared[index];
        (0..self.sources.len()).filter(is_open).collect()
    }

    /// The features that are not free text or tags, each with whether it is categorical.
    fn plain(&self) -> Vec<FeatureToProfile> {
        let plain = self.readings.iter().enumerate().filter(|(_, reading)| **reading != Reading::TokenSet);
        plain
            .map(|(index, &reading)| FeatureToProfile { index, is_categorical: reading == Reading::Category })
            .collect()
    }

    /// Reads as words the text that is plainly prose, unless an option says what it is.
    pub fn find_prose(&mut self, shard: &dyn Shard, notes: &mut Vec<String>) -> Result<()> {
        let open = self.undeclared_texts();
        let lengths =
            if open.is_empty() { Vec::new() } else { shard.ask(&CountTextLengths { features: open.clone() })? };
        let has_long = |&TextLengths { short, long }: &TextLengths| 20 * long > short;
        let samples =
            if lengths.iter().any(has_long) { shard.ask(&SampleTexts { features: open.clone() })? } else { Vec::new() };
        let found = lengths.iter().zip(samples).map(|(own, sample)| has_long(own) && is_prose(own.long, &sample));
        for (index, _) in open.into_iter().zip(found).filter(|(_, is_prose)| *is_prose) {
            self.readings[index] = Reading::TokenSet;
            notes.push(format!(
                "Feature '{}' looks like prose, and was read by its words. \
                 Name it in the option 'text' to confirm that, or in 'categorical' to keep each value whole.",
                self.sources[index].name
            ));
        }
        Ok(())
    }

    pub fn choose_bins(
        &self,
        shard: &dyn Shard,
        rows: usize,
        given_bins: Option<usize>,
        notes: &mut Vec<String>,
    ) -> Result<ChosenBins> {
        let (max_bins, mut mappers) = (given_bins.unwrap_or(USUAL_BINS), BTreeMap::new());
        let (mut collision_rate, mut repeated_values) = (1.0, vec![None; self.sources.len()]);
        for (index, &reading) in self.readings.iter().enumerate() {
            if reading == Reading::TokenSet {
                let (terms, distinct, distribution) = common_terms(shard, index, rows)?;
                mappers.insert(index, (distribution, BinMapper::of_bag(index, &self.sources[index], terms)));
                // As with a number, many values count as continuous.
                collision_rate *= if self.sources[index].feature_type == FeatureType::Tags && distinct <= 255.0 {
                    1.0 / distinct
                } else {
                    0.0
                };
            }
        }
        for features in self.plain().chunks(features_at_once(max_bins, shard.scans_input())) {
            let profiles = shard.ask(&ProfileFeatures { features: features.into(), max_bins })?;
            for (&FeatureToProfile { index, .. }, profile) in features.iter().zip(&profiles) {
                collision_rate *= profile.collision_rate();
                repeated_values[index] = profile.repeated_values(rows);
            }
            let operations = 4 * profiles.iter().map(FeatureProfile::len).sum::<usize>();
            let of_each = |(&FeatureToProfile { index, .. }, profile): (_, FeatureProfile)| {
                (index, (profile.distribution(rows), BinMapper::of(index, &self.sources[index], profile, given_bins)))
            };
            mappers.extend(tasks::map(features.iter().zip(profiles), operations, of_each));
        }
        let (mut mapper, (distributions, mappers)): (_, (_, Vec<_>)) =
            (BinMapper::default(), mappers.into_values().unzip());
        mappers.into_iter().for_each(|own| mapper.append(own));
        self.check_categories(&mapper, notes)?;
        Ok(ChosenBins { mapper, collision_rate, repeated_values, distributions })
    }

    /// Refuses text that was meant as numbers or dates, and makes the notes on the categorical features.
    fn check_categories(&self, mapper: &BinMapper, notes: &mut Vec<String>) -> Result<()> {
        for (index, feature) in mapper.features.iter().enumerate() {
            let name = &feature.name;
            if let (Some(Categories::Text(values)), false) =
                (&feature.categories, self.declared[index] || feature.is_bag())
            {
                notes.extend(misread::respelt(name, values));
                notes.extend(misread::check("feature", name, values, "name it in the option 'categorical'")?);
                let is_all_pooled = mapper.columns.binary_search_by_key(&index, |column| column.feature).is_err();
                if is_all_pooled && mapper.encoded.binary_search(&index).is_ok() && are_phrases(values) {
                    notes.push(format!(
                        "Feature '{name}' has values of several words that seldom repeat, so it was of little use as \
                         categories. If it holds phrases, name it in the option 'text'."
                    ));
                }
            }
        }
        Ok(())
    }
}

fn features_at_once(max_bins: usize, scans: bool) -> usize {
    (if scans { BINS_IN_A_SCAN } else { BINS_AT_ONCE } / max_bins).max(2 * tasks::threads())
}

/// Whether some texts have more words, on average, than ids and people's names do.
fn are_phrases(texts: &[String]) -> bool {
    const MAX_SAMPLED_TEXTS: usize = 1_000;
    const MIN_MEAN_WORDS: f64 = 2.3;
    let sample = texts.iter().step_by(texts.len() / MAX_SAMPLED_TEXTS + 1);
    let words =
        sample.clone().flat_map(|text| text.split_whitespace()).filter(|word| word.starts_with(char::is_alphabetic));
    words.count() as f64 > MIN_MEAN_WORDS * sample.count() as f64
}

/// Categories of several words have few values, beside the texts that are `long`; but whole paragraphs are prose
/// however often a join has repeated them.
fn is_prose(long: usize, sample: &DistinctSample) -> bool {
    let distinct = sample.estimate_distinct();
    sample.may_be_prose()
        && (distinct >= (long as f64 / 5.0).max(20.0) || (sample.mean_words() >= 12.0 && distinct >= 100.0))
}

/// A feature's commonest terms, roughly how many distinct values it has, and what the model will remember of it.
fn common_terms(shard: &dyn Shard, feature: usize, rows: usize) -> Result<(Categories, f64, Distribution)> {
    let tally = shard.ask(&TallyTermHashes { feature, buckets: (256 * rows).next_power_of_two().min(1 << 22) })?;
    let mut common: Vec<usize> = tally.bucket_rows.iter().copied().filter(|&rows| rows >= MIN_ROWS_OF_A_TERM).collect();
    let least = match common.len() > MAX_TERMS {
        true => *common.select_nth_unstable_by_key(MAX_TERMS, |&rows| Reverse(rows)).1,
        false => MIN_ROWS_OF_A_TERM,
    };
    // Where slots are crowded, those that tie at the limit could hold most of the table's terms.
    let ties = common.iter().filter(|&&rows| rows >= least).count() > 4 * MAX_TERMS;
    let chosen = tally.bucket_rows.iter().map(|&rows| rows >= least + usize::from(ties)).collect();

    let counts = shard.ask(&CountTerms { feature, bucket_mask: chosen })?;
    let distribution =
        counts.term_distribution(rows, [tally.null_rows, tally.empty_rows], tally.bucket_rows.iter().sum());
    let CategoryCounts { categories, rows } = counts;
    let mut codes: Vec<usize> = (0..categories.len()).filter(|&code| rows[code] >= MIN_ROWS_OF_A_TERM).collect();
    codes.sort_by_key(|&code| Reverse(rows[code]));
    codes.truncate(MAX_TERMS);
    codes.sort_unstable();
    Ok((categories.take(codes), tally.distinct_values.estimate_distinct(), distribution))
}
