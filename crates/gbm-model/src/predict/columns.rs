//! Matches a model's features to the columns of a call, by name.

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use gbm_base::data::{ColumnReader, FeatureInput, ReadOrder, check_distinct_names, trim_and_lowercase};
use gbm_base::error::quote_list;
use gbm_base::{Column, Result, ensure};
use rayon::prelude::*;

use super::mismatch::{wrong_embedding_width, wrong_type};
use super::{Model, ScoringInputs};

/// The maximum memory that [`FeatureColumns::regroup`] spends on copies.
const MAX_REGROUPED_BYTES: usize = 256 << 20;

/// The feature columns of one call, which can be matched to any number of models.
pub struct FeatureColumns<'a> {
    /// Sorted by name.
    candidates: Vec<Candidate<'a>>,
    columns: &'a [Column],
    /// Maps a name, without its case and outer spaces, to its candidate, or to `None` if several candidates match.
    index_by_folded_name: OnceLock<HashMap<String, Option<usize>>>,
}

/// A column, a field of a struct or a position of an embedding, which a model may use as a feature.
struct Candidate<'a> {
    name: String,
    /// An error if the column cannot be a feature. The error is reported only if a model needs the column.
    reader: Result<ColumnReader<'a>>,
    is_all_null: OnceLock<bool>,
}

impl<'a> Candidate<'a> {
    fn new(name: String, reader: Result<ColumnReader<'a>>) -> Self {
        Self { name, reader, is_all_null: OnceLock::new() }
    }
}

impl<'a> FeatureColumns<'a> {
    /// Lists the features that the columns can supply. Returns an error if two of them have the same name.
    pub fn from_columns(columns: &'a [Column]) -> Result<Self> {
        let mut candidates = Vec::new();
        for column in Column::flatten_structs(columns) {
            // A top-level column hides a struct's field that has the same dotted name.
            if column.is_field() && columns.iter().any(|top_level| top_level.name() == column.name()) {
                continue;
            }
            match ColumnReader::for_feature_column(column) {
                Ok(readers) => {
                    candidates
                        .extend(readers.into_iter().map(|reader| Candidate::new(reader.name.clone(), Ok(reader))));
                }
                Err(error) => candidates.push(Candidate::new(column.name().into(), Err(error))),
            }
            // Lists of integers that all have the same length look like an embedding, but a model may know them as
            // tags.
            let is_embedding = candidates.last().is_some_and(|candidate| candidate.name != column.name());
            if is_embedding && let Ok(tags) = ColumnReader::feature(column) {
                candidates.push(Candidate::new(column.name().into(), Ok(tags)));
            }
        }
        candidates.sort_by(|a, b| a.name.cmp(&b.name));
        check_distinct_names(candidates.iter().map(|candidate| candidate.name.as_str()))?;
        Ok(Self { candidates, columns, index_by_folded_name: OnceLock::new() })
    }

    /// Speeds up reading any stretch of `order`, by copying the fixed-width columns that `model` reads. Columns that
    /// would take the copies past the memory limit are left as they are.
    pub fn regroup(&mut self, model: &Model, order: &'a ReadOrder<'a>) {
        let names: HashSet<_> = model.data.features.iter().map(|feature| &feature.name).collect();
        let mut readers: Vec<_> =
            self.candidates.iter_mut().filter_map(|candidate| candidate.reader.as_mut().ok()).collect();
        let mut bytes = 0;
        readers.retain(|reader| {
            let width = reader.column.value_type().primitive_width().filter(|_| names.contains(&reader.name));
            bytes += width.unwrap_or(0) * reader.column.len();
            width.is_some() && bytes <= MAX_REGROUPED_BYTES
        });
        readers.into_par_iter().for_each(|reader| reader.reorder(order));
    }

    /// Returns the candidate whose name differs from `name` only in case or outer spaces. There must be exactly one
    /// such candidate, and exactly one such name in the model.
    fn find_respelled(&self, name: &str, model: &Model) -> Option<usize> {
        let indices = self.index_by_folded_name.get_or_init(|| {
            let mut indices = HashMap::default();
            for (index, candidate) in self.candidates.iter().enumerate() {
                indices
                    .entry(trim_and_lowercase(&candidate.name))
                    .and_modify(|earlier| *earlier = None)
                    .or_insert(Some(index));
            }
            indices
        });
        model.names().spelling(name).and(*indices.get(&trim_and_lowercase(name))?)
    }

    /// Returns whether a feature is part of a struct or an embedding that was passed as only NULLs, of any type.
    fn is_field_of_null_column(&self, name: &str) -> bool {
        let is_parent = |column: &Column| {
            trim_and_lowercase(name)
                .strip_prefix(&trim_and_lowercase(column.name()))
                .is_some_and(|rest| rest.starts_with(['.', '[']))
        };
        Column::flatten_structs(self.columns).into_iter().any(|column| is_parent(column) && column.is_all_null())
    }

    /// Matches a column to each of the model's features. Returns an error that names a feature which is absent, or
    /// whose column has the wrong type.
    pub fn inputs(&'a self, model: &'a Model) -> Result<ScoringInputs<'a>> {
        // `None` stands for a feature that is missing on every row.
        let mut readers = Vec::with_capacity(model.data.features.len());
        for feature in &model.data.features {
            let name = &feature.name;
            let exact_match = self.candidates.binary_search_by(|candidate| candidate.name.cmp(name)).ok();
            let Some(index) = exact_match.or_else(|| self.find_respelled(name, model)) else {
                // Lists of several lengths are no embedding.
                if let Some((embedding, _)) = feature.embedding()
                    && let Ok(index) =
                        self.candidates.binary_search_by(|candidate| candidate.name.as_str().cmp(embedding))
                    && !self.is_field_of_null_column(name)
                {
                    self.candidates[index].reader.as_ref().map_err(Clone::clone)?;
                }
                let column_names = quote_list(Column::flatten_structs(self.columns).into_iter().map(Column::name));
                ensure!(
                    self.is_field_of_null_column(name),
                    Data,
                    "the model needs the feature '{name}', which is not among those given: {column_names}. \
                     If its column was renamed, restore the name."
                );
                readers.push(None);
                continue;
            };
            let candidate = &self.candidates[index];
            let reader = candidate.reader.as_ref().map_err(Clone::clone)?;
            let has_right_type = reader.feature_type == feature.feature_type;
            // A column of only NULLs has whatever type its reader guessed, so any type is accepted.
            if !has_right_type && !*candidate.is_all_null.get_or_init(|| reader.column.is_all_null()) {
                return Err(wrong_type(&model.data, feature, reader.feature_type));
            }
            readers.push(has_right_type.then_some(reader));
        }
        check_embedding_widths(&readers)?;
        Ok(ScoringInputs::new(
            model,
            readers.into_iter().map(|reader| reader.map_or(FeatureInput::MISSING, FeatureInput::Column)).collect(),
        ))
    }
}

/// Returns an error if an embedding has more positions than the model uses. Extra columns are ignored, but extra
/// positions are not, because an embedding of another width is a different embedding.
fn check_embedding_widths(readers: &[Option<&ColumnReader>]) -> Result<()> {
    let is_same_column = |a: &ColumnReader, b: &ColumnReader| std::ptr::eq(a.column, b.column);
    for run in readers.chunk_by(|a, b| a.zip(*b).is_some_and(|(a, b)| is_same_column(a, b))) {
        let Some(reader) = run[0] else { continue };
        let Some(width) = reader.embedding_width() else { continue };
        let positions_used = readers.iter().flatten().filter(|other| is_same_column(other, reader)).count();
        if positions_used != width {
            return Err(wrong_embedding_width(reader.column.name(), positions_used, width));
        }
    }
    Ok(())
}
