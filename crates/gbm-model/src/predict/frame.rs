//! Matches a model's features to the columns at hand, by name.

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use gbm_base::data::{FeatureType, Input, Order, Source, check_distinct, folded};
use gbm_base::error::listed;
use gbm_base::{Column, Error, Result, ensure, error};
use rayon::prelude::*;

use super::Inputs;
use crate::Model;
use crate::model::{Feature, ModelData};

/// The most memory that [`Frame::regroup`] spends on copies.
const REGROUPED_BYTES: usize = 256 << 20;

const MISPLACED: &str =
    " If the import gave some categories to the wrong feature, place them with its option 'categories'.";

/// The feature columns of one call, ready for any number of models.
pub struct Frame<'a> {
    /// By name. A column that cannot be a feature is an error only to a model that needs it.
    sources: Vec<(String, Result<Source<'a>>, OnceLock<bool>)>,
    columns: &'a [Column],
    /// `None` where the names of several sources fold alike.
    places_by_folded_name: OnceLock<HashMap<String, Option<usize>>>,
}

impl<'a> Frame<'a> {
    pub fn new(columns: &'a [Column]) -> Result<Self> {
        let mut sources = Vec::new();
        for column in Column::leaves(columns) {
            // A column hides the field of a struct that has its name.
            if column.is_field() && columns.iter().any(|own| own.name() == column.name()) {
                continue;
            }
            match Source::features_of(column) {
                Ok(found) => sources.extend(found.into_iter().map(|s| (s.name.clone(), Ok(s), OnceLock::new()))),
                Err(error) => sources.push((column.name().into(), Err(error), OnceLock::new())),
            }
            // To a model that knows it as tags, a list of integers is that even if all have one length.
            if sources.last().is_some_and(|(name, ..)| name != column.name()) {
                sources.extend(
                    Source::new(column, "feature").ok().map(|tags| (column.name().into(), Ok(tags), OnceLock::new())),
                );
            }
        }
        sources.sort_by(|a, b| a.0.cmp(&b.0));
        check_distinct(sources.iter().map(|(name, ..)| name.as_str()))?;
        Ok(Self { sources, columns, places_by_folded_name: OnceLock::new() })
    }

    /// Prepares the columns that `model` reads for being read a stretch of `order` at a time.
    pub fn regroup(&mut self, model: &Model, order: &'a Order<'a>) {
        let names: HashSet<_> = model.data.features.iter().map(|feature| &feature.name).collect();
        let mut sources: Vec<_> = self.sources.iter_mut().filter_map(|(_, source, _)| source.as_mut().ok()).collect();
        let mut bytes = 0;
        sources.retain(|source| {
            let width = source.column.value_type().primitive_width().filter(|_| names.contains(&source.name));
            bytes += width.unwrap_or(0) * source.column.len();
            width.is_some() && bytes <= REGROUPED_BYTES
        });
        sources.into_par_iter().for_each(|source| source.regroup(order));
    }

    /// The one column whose name differs from `name` only in case or outer spaces, unless it is another feature.
    fn respelling(&self, name: &str, model: &Model) -> Option<usize> {
        let places = self.places_by_folded_name.get_or_init(|| {
            let mut places = HashMap::default();
            for (place, (name, ..)) in self.sources.iter().enumerate() {
                places.entry(folded(name)).and_modify(|known| *known = None).or_insert(Some(place));
            }
            places
        });
        model.names().spelling(name).and(*places.get(&folded(name))?)
    }

    /// Whether a feature is a field of a struct for which there is a column of nothing but NULLs, of any type.
    fn lies_in_nulls(&self, name: &str) -> bool {
        let is_parent = |column: &Column| {
            folded(name).strip_prefix(&folded(column.name())).is_some_and(|rest| rest.starts_with('.'))
        };
        Column::leaves(self.columns).into_iter().any(|column| is_parent(column) && column.is_all_null())
    }

    /// The column for each of the model's features, or an error that names the one that does not fit.
    pub fn inputs(&'a self, model: &'a Model) -> Result<Inputs<'a>> {
        let mut sources = Vec::with_capacity(model.data.features.len());
        for feature in &model.data.features {
            let name = &feature.name;
            let found = self.sources.binary_search_by(|(other, ..)| other.cmp(name)).ok();
            let Some(found) = found.or_else(|| self.respelling(name, model)) else {
                let given = listed(Column::leaves(self.columns).into_iter().map(Column::name));
                ensure!(
                    self.lies_in_nulls(name),
                    Data,
                    "the model needs the feature '{name}', which is not among those given: {given}."
                );
                sources.push(None);
                continue;
            };
            let (_, source, all_null) = &self.sources[found];
            let source = source.as_ref().map_err(Clone::clone)?;
            let fits = source.feature_type == feature.feature_type;
            // A column of nothing but NULLs has whatever type its reader guessed.
            if !fits && !*all_null.get_or_init(|| source.column.is_all_null()) {
                return Err(wrong_family(&model.data, feature, source.feature_type));
            }
            sources.push(fits.then_some(source));
        }
        check_embeddings(&sources)?;
        Ok(Inputs::new(model, sources.into_iter().map(|source| source.map_or(Input::MISSING, Input::Column)).collect()))
    }
}

#[cold]
pub(super) fn wrong_family(data: &ModelData, feature: &Feature, given: FeatureType) -> Error {
    error!(
        Data,
        "feature '{}' held {} in training, but now it holds {}. Cast it to the type it had.{}",
        feature.name,
        feature.feature_type.plural(),
        given.plural(),
        if data.summary.is_imported() { MISPLACED } else { "" }
    )
}

pub(super) fn wrong_width(name: &str, trained: usize, given: usize) -> Error {
    error!(Data, "feature '{name}' had {trained} positions in training, but now it has {given}.")
}

/// An embedding of another width is another embedding, so its extra positions are not ignored.
fn check_embeddings(sources: &[Option<&Source>]) -> Result<()> {
    for run in sources.chunk_by(|a, b| a.zip(*b).is_some_and(|(a, b)| std::ptr::eq(a.column, b.column))) {
        let Some((source, width)) = run[0].and_then(|source| Some((source, source.embedding_width()?))) else {
            continue;
        };
        let used = sources.iter().flatten().filter(|other| std::ptr::eq(other.column, source.column)).count();
        if used != width {
            return Err(wrong_width(source.column.name(), used, width));
        }
    }
    Ok(())
}
