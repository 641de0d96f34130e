//! Looks through raw text and tags: for whether a text is prose, and for the terms that are common.
//!
//! Most word pairs occur once, and a list of them all would outgrow the table. So terms are first tallied by their
//! hashes, and only those in the fullest slots are then counted one by one.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;
use gbm_base::data::{Categories, Rows, Source, Terms, WORD, text_at, wordiness};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::{Merge, tasks};
use gbm_base::{Result, merge_fields};
use gbm_tree::binning::CategoryCounts;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;

/// A text of fewer bytes is no sentence.
const SHORT: usize = 16;
const SAMPLED: usize = 256;

/// Asks, of some text features, for the texts that are short and for those that are not. Empty ones are neither.
#[derive(Serialize, Deserialize)]
pub struct CountTextLengths {
    pub features: Vec<usize>,
}

impl Request for CountTextLengths {
    type Answer = Vec<TextLengths>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        each_text(shard, &self.features, |counts: &mut TextLengths, text| {
            let is_long = text.len() >= SHORT;
            counts.long += usize::from(is_long);
            counts.short += usize::from(!is_long);
        })
    }
}

/// Asks, of some text features, for a sample of the distinct texts with the [`wordiness`] of each.
#[derive(Serialize, Deserialize)]
pub struct SampleTexts {
    pub features: Vec<usize>,
}

impl Request for SampleTexts {
    type Answer = Vec<DistinctSample>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        each_text(shard, &self.features, |sample: &mut DistinctSample, text| {
            sample.add(xxh3_64(text.as_bytes()), || wordiness(text))
        })
    }
}

/// For each feature, folds the texts that are not empty.
fn each_text<T: Merge + Default + Send>(
    shard: &LocalShard,
    features: &[usize],
    add: impl Fn(&mut T, &str) + Sync,
) -> Result<Vec<T>> {
    let fold = |source: &Source, rows: &Rows| {
        let mut found = T::default();
        source.column.each(rows, |array, place| {
            if let Some(text) = text_at(array, place).filter(|text| !text.is_empty()) {
                add(&mut found, text);
            }
        });
        found
    };
    shard.with_features(|sources, rows, _| {
        let of_feature = |&feature: &usize| {
            shard
                .check_cancelled()
                .map(|()| tasks::merged(rows.len(), |part| fold(&sources[feature], &rows.slice(part))))
        };
        features.iter().map(of_feature).collect()
    })
}

/// The distinct values with the least hashes, and a size of each. The more values there are, the lower these lie.
#[derive(Default, Serialize, Deserialize)]
pub struct DistinctSample(BTreeMap<u64, usize>);

impl DistinctSample {
    fn add(&mut self, hash: u64, size: impl FnOnce() -> usize) {
        if self.limit().is_none_or(|limit| hash < limit) {
            self.0.entry(hash).or_insert_with(size);
            if self.0.len() > SAMPLED {
                self.0.pop_last();
            }
        }
    }

    fn limit(&self) -> Option<u64> {
        self.0.last_key_value().filter(|_| self.0.len() == SAMPLED).map(|(&last, _)| last)
    }

    /// An estimate, unless they are few.
    pub fn estimate_distinct(&self) -> f64 {
        self.limit().map_or(self.0.len() as f64, |last| (SAMPLED - 1) as f64 * (u64::MAX as f64 / last as f64))
    }

    /// Of a sample of texts: the mean of their words.
    pub fn mean_words(&self) -> f64 {
        self.0.values().sum::<usize>() as f64 / self.0.len() as f64 / WORD as f64
    }

    /// Names and codes have few words.
    pub fn may_be_prose(&self) -> bool {
        self.mean_words() >= 5.0
    }
}

impl Merge for DistinctSample {
    fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(hash, size)| self.add(hash, || size));
    }
}

/// Folds the terms of each row, and whether it is not NULL, into one value for each thread.
fn fold_terms<T: Send>(
    shard: &LocalShard,
    feature: usize,
    empty: impl Fn() -> T + Sync,
    add: impl Fn(&mut T, &Terms, bool) + Sync,
) -> Result<Vec<T>> {
    shard.with_features(|sources, rows, _| {
        let fold = |part| {
            let (rows, mut found, mut terms) = (rows.slice(part), empty(), Terms::default());
            for part in tasks::ranges(rows.len(), 4_096) {
                shard.check_cancelled()?;
                sources[feature].column.each(&rows.slice(part), |array, place| {
                    let is_present = terms.read(array, place);
                    add(&mut found, &terms, is_present);
                });
            }
            Ok(found)
        };
        let size = rows.len().div_ceil(tasks::threads().min(MAX_THREADS)).max(1_024);
        tasks::map(tasks::ranges(rows.len(), size), usize::MAX, fold).into_iter().collect()
    })
}

/// Each thread has a tally of its own, so more would take much memory.
const MAX_THREADS: usize = 8;

/// Asks for the rows of the terms whose hashes fall in each of so many slots, which is a power of two.
#[derive(Serialize, Deserialize)]
pub struct TallyTermHashes {
    pub feature: usize,
    pub buckets: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TermTally {
    /// Empty if there are no rows.
    pub bucket_rows: Vec<usize>,
    /// The rows that are NULL, and the others that have no term.
    pub null_rows: usize,
    pub empty_rows: usize,
    pub distinct_values: DistinctSample,
}

merge_fields!(TermTally { bucket_rows, null_rows, empty_rows, distinct_values });

impl Request for TallyTermHashes {
    type Answer = TermTally;

    fn answer(&self, shard: &LocalShard) -> Result<TermTally> {
        let _tallies =
            Reservation::of(shard.monitor, 8 * self.buckets * tasks::threads().min(MAX_THREADS), Purpose::Rows)?;
        let empty = || TermTally { bucket_rows: vec![0; self.buckets], ..TermTally::default() };
        let tallies = fold_terms(shard, self.feature, empty, |tally, terms, is_present| {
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

/// Asks for the terms whose slots are chosen, and the rows of each.
#[derive(Serialize, Deserialize)]
pub struct CountTerms<'a> {
    pub feature: usize,
    pub bucket_mask: Cow<'a, [bool]>,
}

impl Request for CountTerms<'_> {
    type Answer = CategoryCounts;

    fn answer(&self, shard: &LocalShard) -> Result<CategoryCounts> {
        let parts = fold_terms(shard, self.feature, HashMap::<u64, (String, usize)>::default, |counts, terms, _| {
            for (hash, term) in
                terms.iter().filter(|(hash, _)| self.bucket_mask[*hash as usize & (self.bucket_mask.len() - 1)])
            {
                counts.entry(hash).or_insert_with(|| (term.into(), 0)).1 += 1;
            }
        })?;
        let sorted = |counts: HashMap<u64, (String, usize)>| {
            let mut counts: Vec<_> = counts.into_values().collect();
            counts.sort_unstable();
            let (terms, rows): (_, Vec<_>) = counts.into_iter().unzip();
            CategoryCounts { categories: Categories::Text(terms), rows: [rows, vec![0]].concat() }
        };
        Ok(Merge::merge_all(tasks::map(parts, usize::MAX, sorted)).unwrap_or_else(|| sorted(HashMap::default())))
    }
}
#[derive(Default, Serialize, Deserialize)]
pub struct TextLengths {
    pub short: usize,
    pub long: usize,
}
merge_fields!(TextLengths { short, long });
