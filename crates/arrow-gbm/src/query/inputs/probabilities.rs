//! Reads a column of the `{label, probability}` lists that `predict_proba` returns.

use std::ops::Range;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use gbm_base::data::{ColumnReader, MISSING_CODE, Rows};
use gbm_base::{Column, Error, Result, ensure, error};

use super::labels::LabelColumn;

/// Lists of labels and probabilities, flattened into entries.
pub(crate) struct ProbabilityLists {
    /// The range of each row's entries.
    pub ranges: Vec<Range<usize>>,
    /// The label of each entry.
    pub labels: LabelColumn,
    /// The probability of each entry.
    pub probabilities: Vec<f64>,
}

impl ProbabilityLists {
    pub fn read(column: &Column, rows: &Rows) -> Result<Self> {
        let name = column.name();
        let chunks: Vec<&dyn Array> = column.chunks().iter().map(AsRef::as_ref).collect();
        let lists = arrow_select::concat::concat(&chunks).map_err(Error::arrow)?;
        let (offsets, items): (Vec<usize>, _) = match (lists.as_list_opt::<i32>(), lists.as_list_opt::<i64>()) {
            (Some(lists), _) => (lists.offsets().iter().map(|&offset| offset as usize).collect(), Some(lists.values())),
            (_, Some(lists)) => (lists.offsets().iter().map(|&offset| offset as usize).collect(), Some(lists.values())),
            _ => (vec![], None),
        };
        let field = |field| Some(Column::new(name, items?.as_struct_opt()?.column_by_name(field)?.clone()));
        let (labels, probabilities) = field("label").zip(field("probability")).ok_or_else(|| {
            error!(
                Data,
                "prediction '{name}' is a list, so it must hold {{label, probability}}, as predict_proba gives."
            )
        })?;
        // A column of one list stands for every row, so all the rows share its entries.
        let n_lists = if column.len() == 1 { 1 } else { rows.len() };
        let (mut entries, mut ranges) = (Vec::new(), Vec::new());
        for index in 0..n_lists {
            let (row, start) = (rows.get(index) % column.len(), entries.len());
            entries.extend(offsets[row] as u32..offsets[row + 1] as u32);
            ranges.push(start..entries.len());
        }
        ranges.resize(rows.len(), 0..entries.len());
        let labels = LabelColumn::read(&labels, "prediction", &Rows::Indices(&entries))?;
        let probabilities = ColumnReader::numeric(&probabilities, "prediction")?.numbers(&Rows::Indices(&entries));
        let has_nulls = labels.codes.contains(&MISSING_CODE) || probabilities.iter().any(|p| p.is_nan());
        ensure!(!has_nulls, Data, "prediction '{name}' has a list with a NULL label or probability in it.");
        Ok(Self { ranges, labels, probabilities })
    }

    /// Returns each row's probability of the label that `is_wanted` accepts, or 0 if the row's list lacks that label.
    pub fn probabilities_of(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<f64> {
        let is_wanted: Vec<bool> = self.labels.names.iter().map(|name| is_wanted(name)).collect();
        let find = |range: &Range<usize>| range.clone().find(|&entry| is_wanted[self.labels.codes[entry] as usize]);
        self.ranges.iter().map(|range| find(range).map_or(0.0, |entry| self.probabilities[entry])).collect()
    }
}
