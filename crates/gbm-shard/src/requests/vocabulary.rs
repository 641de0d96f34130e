//! Requests about raw text and tags. They tell whether a text feature is prose, and find its common terms.
//!
//! Most word pairs occur once, and a list of them all would be larger than the table. So terms are found in two passes:
//! [`TallyTermHashes`] counts them in hash buckets, and [`CountTerms`] counts only the terms of the fullest buckets.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;
use gbm_base::data::{Categories, ColumnReader, Rows, Tokenizer, UNITS_PER_WORD, estimate_word_units, text_at};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::{Merge, tasks};
use gbm_base::{Result, merge_fields};
use gbm_tree::binning::CategoryCounts;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;

/// A text of fewer bytes is too short to be a sentence.
const MIN_SENTENCE_BYTES: usize = 16;
/// Names and codes have fewer words than this, on average.
const MIN_MEAN_WORDS_OF_PROSE: f64 = 5.0;
/// The number of values that a [`DistinctSample`] keeps.
const SAMPLE_SIZE: usize = 256;
/// Each thread counts terms in a table of its own, so more threads would take too much memory.
const MAX_THREADS: usize = 8;
const MIN_ROWS_PER_THREAD: usize = 1_024;
const ROWS_PER_CANCEL_CHECK: usize = 4_096;

/// Asks how many short and long texts each of some features has.
#[derive(Serialize, Deserialize)]
pub struct CountTextLengths {
    pub features: Vec<usize>,
}

/// Row counts. Empty texts and NULLs are in neither.
#[derive(Default, Serialize, Deserialize)]
pub struct TextLengths {
    /// The number of texts that are too short to be a sentence.
    pub short: usize,
    pub long: usize,
}

merge_fields!(TextLengths { short, long });

impl Request for CountTextLengths {
    type Answer = Vec<TextLengths>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        accumulate_texts(shard, &self.features, |lengths: &mut TextLengths, text| {
            let is_long = text.len() >= MIN_SENTENCE_BYTES;
            lengths.long += usize::from(is_long);
            lengths.short += usize::from(!is_long);
        })
    }
}

/// Asks for a sample of each of some features' distinct texts. The size of a text is its [`estimate_word_units`].
#[derive(Serialize, Deserialize)]
pub struct SampleTexts {
    pub features: Vec<usize>,
}

impl Request for SampleTexts {
    type Answer = Vec<DistinctSample>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        accumulate_texts(shard, &self.features, |sample: &mut DistinctSample, text| {
            sample.add(xxh3_64(text.as_bytes()), || estimate_word_units(text))
        })
    }
}

/// Returns an accumulator for each feature, after calling `add` with each of its texts that is not empty or NULL.
fn accumulate_texts<T: Merge + Default + Send>(
    shard: &LocalShard,
    features: &[usize],
    add: impl Fn(&mut T, &str) + Sync,
) -> Result<Vec<T>> {
    let accumulate_rows = |reader: &ColumnReader, rows: &Rows| {
        let mut accumulator = T::default();
        reader.column.for_each_row(rows, |array, index| {
            if let Some(text) = text_at(array, index).filter(|text| !text.is_empty()) {
                add(&mut accumulator, text);
            }
        });
        accumulator
    };
    shard.with_raw_features(|readers, rows, _| {
        let accumulate_feature = |&feature: &usize| {
            shard.check_cancelled()?;
            Ok(tasks::map_merge(rows.len(), |chunk| accumulate_rows(&readers[feature], &rows.slice(chunk))))
        };
        features.iter().map(accumulate_feature).collect()
    })
}

/// A k-minimum-values sketch: the distinct values with the smallest hashes. They are a uniform sample of the distinct
/// values, and the more of those there are, the smaller the sampled hashes are.
#[derive(Default, Serialize, Deserialize)]
pub struct DistinctSample {
    /// The size of each sampled value, by its hash. The request says what a size is.
    sizes: BTreeMap<u64, usize>,
}

impl DistinctSample {
    fn add(&mut self, hash: u64, size: impl FnOnce() -> usize) {
        if self.hash_limit().is_none_or(|limit| hash < limit) {
            self.sizes.entry(hash).or_insert_with(size);
            if self.sizes.len() > SAMPLE_SIZE {
                self.sizes.pop_last();
            }
        }
    }

    /// Returns the largest hash in the sample, or `None` if the sample is not full.
    fn hash_limit(&self) -> Option<u64> {
        self.sizes.last_key_value().filter(|_| self.sizes.len() == SAMPLE_SIZE).map(|(&hash, _)| hash)
    }

    /// Estimates the number of distinct values. The number is exact if the sample is not full.
    pub fn estimate_distinct(&self) -> f64 {
        match self.hash_limit() {
            Some(limit) => (SAMPLE_SIZE - 1) as f64 * (u64::MAX as f64 / limit as f64),
            None => self.sizes.len() as f64,
        }
    }

    /// Returns the mean number of words in a text. The sample must come from [`SampleTexts`].
    pub fn mean_words(&self) -> f64 {
        self.sizes.values().sum::<usize>() as f64 / self.sizes.len() as f64 / UNITS_PER_WORD as f64
    }

    /// Returns whether the sampled texts have enough words to be prose.
    pub fn may_be_prose(&self) -> bool {
        self.mean_words() >= MIN_MEAN_WORDS_OF_PROSE
    }
}

impl Merge for DistinctSample {
    fn merge(&mut self, other: Self) {
        other.sizes.into_iter().for_each(|(hash, size)| self.add(hash, || size));
    }
}

/// Asks how often a feature's terms fall in each hash bucket.
#[derive(Serialize, Deserialize)]
pub struct TallyTermHashes {
    pub feature: usize,
    /// The number of buckets, which must be a power of two.
    pub buckets: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TermTally {
    /// For each bucket, the sum of its terms' row counts. The list is empty if there are no rows.
    pub bucket_rows: Vec<usize>,
    pub null_rows: usize,
    /// The number of rows that are not NULL, but have no term.
    pub empty_rows: usize,
    /// A sample of the rows' distinct sets of terms. The size of a set is its number of terms.
    pub distinct_values: DistinctSample,
}

merge_fields!(TermTally { bucket_rows, null_rows, empty_rows, distinct_values });

impl Request for TallyTermHashes {
    type Answer = TermTally;

    fn answer(&self, shard: &LocalShard) -> Result<TermTally> {
        let tally_bytes = size_of::<usize>() * self.buckets * tasks::available_threads().min(MAX_THREADS);
        let _tally_memory = Reservation::reserve(shard.monitor, tally_bytes, Purpose::Rows)?;
        let new_tally = || TermTally { bucket_rows: vec![0; self.buckets], ..TermTally::default() };
        let tallies = accumulate_terms(shard, self.feature, new_tally, |tally, terms, is_present| {
            if terms.hashes().len() == 0 {
                tally.empty_rows += usize::from(is_present);
                tally.null_rows += usize::from(!is_present);
            }
            terms.hashes().for_each(|hash| tally.bucket_rows[hash as usize & (self.buckets - 1)] += 1);
            tally.distinct_values.add(terms.digest(), || terms.hashes().len());
        })?;
        Ok(Merge::merge_all(tallies).unwrap_or_default())
    }
}

/// Asks for the terms in some of the buckets of [`TallyTermHashes`], and the number of rows that have each term.
#[derive(Serialize, Deserialize)]
pub struct CountTerms<'a> {
    pub feature: usize,
    /// Whether to count the terms of each bucket.
    pub bucket_mask: Cow<'a, [bool]>,
}

/// Each term and its row count, by the term's hash.
type TermCounts = HashMap<u64, (String, usize)>;

impl Request for CountTerms<'_> {
    type Answer = CategoryCounts;

    fn answer(&self, shard: &LocalShard) -> Result<CategoryCounts> {
        let is_wanted = |hash: u64| self.bucket_mask[hash as usize & (self.bucket_mask.len() - 1)];
        let counts_by_thread = accumulate_terms(shard, self.feature, TermCounts::default, |counts, terms, _| {
            for (hash, term) in terms.iter().filter(|&(hash, _)| is_wanted(hash)) {
                let (_, n_rows) = counts.entry(hash).or_insert_with(|| (term.into(), 0));
                *n_rows += 1;
            }
        })?;
        let sorted = tasks::map(counts_by_thread, usize::MAX, sort_terms);
        Ok(Merge::merge_all(sorted).unwrap_or_else(|| sort_terms(TermCounts::default())))
    }
}

fn sort_terms(counts: TermCounts) -> CategoryCounts {
    let mut counts: Vec<_> = counts.into_values().collect();
    counts.sort_unstable();
    let (terms, mut rows): (_, Vec<_>) = counts.into_iter().unzip();
    // The last entry counts missing values, which `TermTally` reports instead.
    rows.push(0);
    CategoryCounts { categories: Categories::Text(terms), rows }
}

/// Returns an accumulator for each thread, after calling `add` with each row's terms and whether the row is not NULL.
fn accumulate_terms<T: Send>(
    shard: &LocalShard,
    feature: usize,
    new_accumulator: impl Fn() -> T + Sync,
    add: impl Fn(&mut T, &Tokenizer, bool) + Sync,
) -> Result<Vec<T>> {
    shard.with_raw_features(|readers, rows, _| {
        let accumulate_rows = |range| {
            let (rows, mut accumulator, mut terms) = (rows.slice(range), new_accumulator(), Tokenizer::default());
            for chunk in tasks::ranges(rows.len(), ROWS_PER_CANCEL_CHECK) {
                shard.check_cancelled()?;
                readers[feature].column.for_each_row(&rows.slice(chunk), |array, index| {
                    let is_present = terms.read(array, index);
                    add(&mut accumulator, &terms, is_present);
                });
            }
            Ok(accumulator)
        };
        let rows_per_thread = rows.len().div_ceil(tasks::available_threads().min(MAX_THREADS)).max(MIN_ROWS_PER_THREAD);
        tasks::map(tasks::ranges(rows.len(), rows_per_thread), usize::MAX, accumulate_rows).into_iter().collect()
    })
}
