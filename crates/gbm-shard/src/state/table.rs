//! The binned rows of a shard. Labels, groups and categories have the same codes in every shard.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use gbm_base::data::{RowMetadata, TokenSets, append_rows, swap_rows};
use gbm_base::memory::Reservation;
use gbm_base::numeric::math::mix;
use gbm_tree::binning::BinnedColumn;

const UNSHARED: &str = "only a run shares a table's parts, and it holds the table too";

/// Everything that a shard keeps of its rows once the raw columns are freed.
pub(crate) struct Table<'a> {
    pub metadata: Arc<RowMetadata>,
    pub columns: Vec<Arc<BinnedColumn>>,
    /// The number of bins in each column.
    pub bin_counts: Vec<usize>,
    /// For each target-encoded feature, each row's category. The lists of the other features are empty.
    pub category_codes: Vec<Vec<u32>>,
    /// For a hybrid model, each feature's number or category code on each row, with NaN for a missing value. The list
    /// of free text or tags is empty. Other models have no lists.
    pub values: Vec<Vec<f64>>,
    /// The terms of each row, for each feature that is free text or tags.
    pub token_sets: BTreeMap<usize, TokenSets>,
    /// Each row's number among the rows with the same features and target, from 0. It is empty if no row repeats.
    pub copy_numbers: Vec<u32>,
    /// Each row's value of the option `validation`. It is empty without that option.
    pub validation_mask: Vec<bool>,
    /// Each row's value of the option `fold`, with NaN for NULL. It is empty without that option.
    pub folds: Vec<f64>,
    /// Each row's time, with NaN for NULL. It is empty if the table has no time.
    pub times: Vec<f64>,
    /// Each row's group and their memory, if training has found entities in a table without the option `group`.
    pub found_groups: OnceLock<(Vec<u32>, Reservation<'a>)>,
    /// The raw scores from `init_model`, at `row * n_outputs + output`. It is empty without that option.
    pub init_scores: Vec<f64>,
    /// Whether training identifies these rows by their positions, so that they must not be moved.
    pub has_fixed_order: bool,
    pub _reservation: Reservation<'a>,
}

impl<'a> Table<'a> {
    /// Returns a table whose optional parts are all empty.
    pub fn new(
        metadata: RowMetadata,
        columns: Vec<Arc<BinnedColumn>>,
        bin_counts: Vec<usize>,
        reservation: Reservation<'a>,
    ) -> Self {
        Self {
            metadata: Arc::new(metadata),
            columns,
            bin_counts,
            category_codes: Vec::new(),
            values: Vec::new(),
            token_sets: BTreeMap::new(),
            copy_numbers: Vec::new(),
            validation_mask: Vec::new(),
            folds: Vec::new(),
            times: Vec::new(),
            found_groups: OnceLock::new(),
            init_scores: Vec::new(),
            has_fixed_order: false,
            _reservation: reservation,
        }
    }

    /// Returns the bytes that each row takes, not counting its token sets.
    pub fn row_bytes(&self) -> usize {
        let per_row = |bytes: usize| bytes / self.metadata.len().max(1);
        let code_bytes = self.category_codes.iter().map(|codes| size_of_val(&codes[..])).sum();
        let numbers = self.values.iter().map(Vec::len).sum::<usize>()
            + self.folds.len()
            + self.times.len()
            + self.init_scores.len();
        let option_bytes = self.validation_mask.len() + numbers * size_of::<f64>();
        binned_row_bytes(&self.bin_counts) + self.metadata.row_bytes() + per_row(code_bytes) + per_row(option_bytes)
    }

    /// Appends the rows of `other`, and reserves room for `total_rows` in all. Neither table may have copy numbers.
    pub fn append(&mut self, other: Self, total_rows: usize) {
        let n_outputs = other.n_init_outputs();
        Arc::get_mut(&mut self.metadata).expect(UNSHARED).append(Arc::unwrap_or_clone(other.metadata), total_rows);
        for (column, other) in self.columns.iter_mut().zip(other.columns) {
            Arc::get_mut(column).expect(UNSHARED).append(Arc::into_inner(other).expect(UNSHARED), total_rows);
        }
        for (codes, other) in self.category_codes.iter_mut().zip(other.category_codes) {
            append_rows(codes, other, total_rows);
        }
        for (values, other) in self.values.iter_mut().zip(other.values) {
            append_rows(values, other, total_rows);
        }
        for (feature, other) in other.token_sets {
            self.token_sets.entry(feature).or_insert(TokenSets::EMPTY).append(other);
        }
        append_rows(&mut self.validation_mask, other.validation_mask, total_rows);
        append_rows(&mut self.folds, other.folds, total_rows);
        append_rows(&mut self.times, other.times, total_rows);
        append_rows(&mut self.init_scores, other.init_scores, total_rows * n_outputs);
    }

    /// Moves `rows`, which must be in ascending order, before all the other rows.
    ///
    /// Returns false, and moves nothing, if the order is fixed or the table has token sets.
    pub fn move_to_front(&mut self, rows: &[u32]) -> bool {
        if self.has_fixed_order || !self.token_sets.is_empty() {
            return false;
        }
        // Each row that lies beyond the front swaps with a row in the front that was not chosen.
        let (in_front, beyond) = rows.split_at(rows.partition_point(|&row| (row as usize) < rows.len()));
        let mut in_front = in_front.iter().peekable();
        let gaps = (0..).filter(|row| in_front.next_if_eq(&row).is_none());
        let pairs: Vec<[u32; 2]> = beyond.iter().zip(gaps).map(|(&row, gap)| [gap, row]).collect();

        // The swaps are serial. This thread holds the shard's lock, and a parallel step could have it run other tasks.
        self.columns.iter_mut().for_each(|column| Arc::get_mut(column).expect(UNSHARED).swap(&pairs));
        let n_outputs = self.n_init_outputs();
        Arc::get_mut(&mut self.metadata).expect(UNSHARED).swap(&pairs);
        self.category_codes.iter_mut().for_each(|codes| swap_rows(codes, &pairs));
        self.values.iter_mut().for_each(|values| swap_rows(values, &pairs));
        swap_rows(&mut self.copy_numbers, &pairs);
        swap_rows(&mut self.validation_mask, &pairs);
        swap_rows(&mut self.folds, &pairs);
        swap_rows(&mut self.times, &pairs);
        self.found_groups.get_mut().into_iter().for_each(|(groups, _)| swap_rows(groups, &pairs));
        for [first, second] in pairs.iter().map(|pair| pair.map(|row| row as usize * n_outputs)) {
            (0..n_outputs).for_each(|output| self.init_scores.swap(first + output, second + output));
        }
        true
    }

    /// Returns how many `init_scores` each row has.
    fn n_init_outputs(&self) -> usize {
        self.init_scores.len() / self.metadata.len().max(1)
    }

    /// Returns a hash of a row's bins and categories.
    pub fn hash_features(&self, row: usize) -> u64 {
        let bins = self.columns.iter().map(|column| column.get(row) as u64);
        let codes = self.category_codes.iter().filter_map(|codes| codes.get(row).map(|&code| u64::from(code)));
        bins.chain(codes).fold(0, |hash, value| mix(hash ^ (1 + value)))
    }

    /// Returns a row's key, or 0 if the rows have no keys.
    #[inline]
    pub fn key(&self, row: usize) -> u64 {
        self.metadata.keys.as_ref().map_or(0, |keys| keys[row])
    }

    /// Whether a row stays together with an earlier copy of itself, if copies do so in batches of `batch_size`.
    #[inline]
    pub fn follows_a_copy(&self, row: usize, batch_size: u32) -> bool {
        self.copy_numbers.get(row).is_some_and(|&number| number > 0 && number % batch_size > 0)
    }

    /// Returns each row's group: its value of the option `group`, or the entity that training found. It is empty if
    /// the table has neither.
    #[inline]
    pub fn groups(&self) -> &[u32] {
        let found = || self.found_groups.get().map(|(groups, _)| groups);
        self.metadata.group.as_ref().or_else(found).map_or(&[], |groups| groups)
    }

    /// Returns a row's period, given the times at which each period but the first begins.
    #[inline]
    pub fn period(&self, starts: &[f64], row: usize) -> usize {
        starts.partition_point(|&start| start <= self.times[row])
    }

    /// Returns a row's stratum: its label if there are several strata, and otherwise 0.
    #[inline]
    pub fn stratum(&self, n_strata: usize, row: usize) -> usize {
        if n_strata > 1 { self.metadata.target[row] as usize } else { 0 }
    }
}

/// Returns the bytes that one row takes in columns with these numbers of bins.
pub(crate) fn binned_row_bytes(bin_counts: &[usize]) -> usize {
    bin_counts.iter().map(|&n_bins| BinnedColumn::row_bytes(n_bins)).sum()
}
