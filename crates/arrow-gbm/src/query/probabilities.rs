//! Reads the lists that `predict_proba` gives.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use gbm_base::data::{Rows, Source};
use gbm_base::{Column, Error, Result, ensure, error};

use super::judged::Labelled;

/// The entries of the lists that `predict_proba` gives.
pub(super) struct Entries {
    /// Where each row's entries lie.
    pub ranges: Vec<std::ops::Range<usize>>,
    pub labels: Labelled,
    pub probabilities: Vec<f64>,
}

impl Entries {
    pub fn read(column: &Column, rows: &Rows) -> Result<Self> {
        let name = column.name();
        let chunks: Vec<&dyn Array> = column.chunks().iter().map(AsRef::as_ref).collect();
        let lists = arrow_select::concat::concat(&chunks).map_err(Error::arrow)?;
        let (offsets, items): (Vec<usize>, _) = match (lists.as_list_opt::<i32>(), lists.as_list_opt::<i64>()) {
            (Some(lists), _) => (lists.offsets().iter().map(|&at| at as usize).collect(), Some(lists.values())),
            (_, Some(lists)) => (lists.offsets().iter().map(|&at| at as usize).collect(), Some(lists.values())),
            _ => (vec![], None),
        };
        let field = |field| Some(Column::new(name, items?.as_struct_opt()?.column_by_name(field)?.clone()));
        let (labels, probabilities) = field("label").zip(field("probability")).ok_or_else(|| {
            error!(
                Data,
                "prediction '{name}' is a list, so it must hold {{label, probability}}, as predict_proba gives."
            )
        })?;
        let (mut picked, mut ranges) = (Vec::new(), Vec::new());
        for index in 0..if column.len() == 1 { 1 } else { rows.len() } {
            let (row, start) = (rows.get(index) % column.len(), picked.len());
            picked.extend(offsets[row] as u32..offsets[row + 1] as u32);
            ranges.push(start..picked.len());
        }
        ranges.resize(rows.len(), 0..picked.len());
        let labels = Labelled::read(&labels, "prediction", &Rows::Picked(&picked))?;
        let probabilities = Source::numeric(&probabilities, "prediction")?.numbers(&Rows::Picked(&picked));
        let is_whole = !labels.codes.contains(&gbm_base::data::MISSING) && !probabilities.iter().any(|p| p.is_nan());
        ensure!(is_whole, Data, "prediction '{name}' has a list with a NULL label or probability in it.");
        Ok(Self { ranges, labels, probabilities })
    }

    /// Each row's probability of one label, which is 0 where its list lacks that.
    pub fn probabilities_of(&self, is_meant: impl Fn(&str) -> bool) -> Vec<f64> {
        let is_meant: Vec<bool> = self.labels.names.iter().map(|name| is_meant(name)).collect();
        let meant = |range: &std::ops::Range<usize>| range.clone().find(|&at| is_meant[self.labels.codes[at] as usize]);
        self.ranges.iter().map(|range| meant(range).map_or(0.0, |at| self.probabilities[at])).collect()
    }
}
