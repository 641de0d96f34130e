//! The binned rows of a shard.

use std::collections::BTreeMap;
use std::sync::Arc;

use gbm_base::data::{Dataset, TokenSets, append, swap};
use gbm_base::memory::Reservation;
use gbm_tree::binning::BinnedColumn;

const UNSHARED: &str = "only a run shares a table's parts, and it holds the table too";

/// All that a shard keeps of its rows. Labels, groups and categories have the same codes in every shard.
pub struct Table<'a> {
    pub dataset: Arc<Dataset>,
    pub columns: Vec<Arc<BinnedColumn>>,
    /// The bins of each column.
    pub column_bins: Vec<usize>,
    /// For each feature that is encoded, each row's code. Empty for the others.
    pub codes: Vec<Vec<u32>>,
    /// For each feature that is free text or tags.
    pub bags: BTreeMap<usize, TokenSets>,
    /// Which copy of its contents each row is, from 0. Empty if no row repeats.
    pub copies: Vec<u32>,
    /// The options `validation` and `fold` on each row, or empty.
    pub marks: Vec<bool>,
    pub folds: Vec<f64>,
    /// The scores from `init_model`: for each row, one for each output. Empty without it.
    pub init_scores: Vec<f64>,
    /// Whether training knows its rows by their places.
    pub keeps_order: bool,
    pub _reservation: Reservation<'a>,
}

impl<'a> Table<'a> {
    pub fn new(
        dataset: Dataset,
        columns: Vec<Arc<BinnedColumn>>,
        column_bins: Vec<usize>,
        reservation: Reservation<'a>,
    ) -> Self {
        Self {
            dataset: Arc::new(dataset),
            columns,
            column_bins,
            codes: Vec::new(),
            bags: BTreeMap::new(),
            copies: Vec::new(),
            marks: Vec::new(),
            folds: Vec::new(),
            init_scores: Vec::new(),
            keeps_order: false,
            _reservation: reservation,
        }
    }

    /// The memory that each row takes, but for its words and tags.
    pub fn row_bytes(&self) -> usize {
        let per_row = |bytes: usize| bytes / self.dataset.len().max(1);
        self.column_bins.iter().map(|&bins| BinnedColumn::row_bytes(bins)).sum::<usize>()
            + self.dataset.row_bytes()
            + per_row(self.codes.iter().map(|codes| size_of_val(&codes[..])).sum())
            + per_row(self.marks.len() + size_of_val(&self.folds[..]) + size_of_val(&self.init_scores[..]))
    }

    /// Adds later rows, of which there will be `total` in the end. Their copies must not have been numbered.
    pub fn append(&mut self, later: Self, total: usize) {
        let outputs = later.init_scores.len() / later.dataset.len().max(1);
        Arc::get_mut(&mut self.dataset).expect(UNSHARED).append(Arc::unwrap_or_clone(later.dataset), total);
        for (own, later) in self.columns.iter_mut().zip(later.columns) {
            Arc::get_mut(own).expect(UNSHARED).append(Arc::into_inner(later).expect(UNSHARED), total);
        }
        self.codes.iter_mut().zip(later.codes).for_each(|(own, later)| append(own, later, total));
        later
            .bags
            .into_iter()
            .for_each(|(feature, own)| self.bags.entry(feature).or_insert(TokenSets::EMPTY).append(own));
        append(&mut self.marks, later.marks, total);
        append(&mut self.folds, later.folds, total);
        append(&mut self.init_scores, later.init_scores, total * outputs);
    }

    /// Moves some rows before all the others, and says whether it could.
    pub fn bring_forward(&mut self, rows: &[u32]) -> bool {
        if self.keeps_order || !self.bags.is_empty() {
            return false;
        }
        let (in_place, late) = rows.split_at(rows.partition_point(|&row| (row as usize) < rows.len()));
        let mut in_place = in_place.iter().peekable();
        let gaps = (0..).filter(|row| in_place.next_if_eq(&row).is_none());
        let pairs: Vec<[u32; 2]> = late.iter().zip(gaps).map(|(&late, gap)| [gap, late]).collect();

        // This thread holds the shard's lock, so it must not take up other tasks.
        self.columns.iter_mut().for_each(|column| Arc::get_mut(column).expect(UNSHARED).swap(&pairs));
        let outputs = self.init_scores.len() / self.dataset.len().max(1);
        Arc::get_mut(&mut self.dataset).expect(UNSHARED).swap(&pairs);
        self.codes.iter_mut().chain([&mut self.copies]).for_each(|values| swap(values, &pairs));
        swap(&mut self.marks, &pairs);
        swap(&mut self.folds, &pairs);
        for [first, second] in pairs.iter().map(|pair| pair.map(|row| row as usize * outputs)) {
            (0..outputs).for_each(|output| self.init_scores.swap(first + output, second + output));
        }
        true
    }
}
