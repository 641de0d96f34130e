//! Matches a model's features to the columns at hand, by name.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use foldhash::HashSet;
use rayon::prelude::*;

use crate::data::{Bags, MISSING, Order, Rows, Source, check_distinct, folded};
use crate::error::{ensure, listed};
use crate::model::Feature;
use crate::{Column, Model, Result};

/// The most memory that [`Frame::regroup`] spends on copies.
const REGROUPED_BYTES: usize = 256 << 20;

const MISPLACED: &str =
    " If the import gave some categories to the wrong feature, place them with its option 'categories'.";

/// The feature columns of one call, ready for any number of models.
pub(crate) struct Frame<'a> {
    /// By name. A column that cannot be a feature is an error only to a model that needs it.
    sources: Vec<(String, Result<Source<'a>>, OnceLock<bool>)>,
    columns: &'a [Column],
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
        Ok(Self { sources, columns })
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
        let wanted = folded(name);
        let is_alike = |other: &str| folded(other) == wanted;
        let mut columns = (0..self.sources.len()).filter(|&index| is_alike(&self.sources[index].0));
        let features = || model.data.features.iter().filter(|feature| is_alike(&feature.name)).count();
        columns.next().filter(|_| columns.next().is_none() && features() == 1)
    }

    /// Whether a feature is a field of a struct for which there is a column of nothing but NULLs, of any type.
    fn lies_in_nulls(&self, name: &str) -> bool {
        let is_parent = |column: &Column| name.strip_prefix(column.name()).is_some_and(|rest| rest.starts_with('.'));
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
            let fits = source.family == feature.family;
            // A column of nothing but NULLs has whatever type its reader guessed.
            ensure!(
                fits || *all_null.get_or_init(|| source.column.is_all_null()),
                Data,
                "feature '{name}' held {} in training, but now it holds {}. Cast it to the type it had.{}",
                feature.family.plural(),
                source.family.plural(),
                if model.data.summary.is_imported() { MISPLACED } else { "" }
            );
            sources.push(fits.then_some(source));
        }
        check_embeddings(&sources)?;
        Ok(Inputs { model, sources })
    }
}

/// An embedding of another width is another embedding, so its extra positions are not ignored.
fn check_embeddings(sources: &[Option<&Source>]) -> Result<()> {
    for run in sources.chunk_by(|a, b| a.zip(*b).is_some_and(|(a, b)| std::ptr::eq(a.column, b.column))) {
        let Some((source, width)) = run[0].and_then(|source| Some((source, source.embedding_width()?))) else {
            continue;
        };
        let used = sources.iter().flatten().filter(|other| std::ptr::eq(other.column, source.column)).count();
        let name = source.column.name();
        ensure!(used == width, Data, "feature '{name}' had {used} positions in training, but now it has {width}.");
    }
    Ok(())
}

/// A model with a column for each of its features.
pub(crate) struct Inputs<'a> {
    pub model: &'a Model,
    /// `None` where every value is missing.
    sources: Vec<Option<&'a Source<'a>>>,
}

impl<'a> Inputs<'a> {
    /// The column of a feature, unless it holds only NULLs of another type.
    pub fn source(&self, feature: usize) -> Option<&'a Source<'a>> {
        self.sources[feature]
    }

    /// The inputs of the model of the errors' scale, whose last feature is the `prediction`.
    pub fn of_scale<'b>(&self, scale: &'b Model, prediction: &'b Source<'b>) -> Inputs<'b>
    where
        'a: 'b,
    {
        let (all, own) = (&self.model.data.features, &scale.data.features);
        let source = |own: &Feature| self.sources[all.binary_search_by(|other| other.name.cmp(&own.name)).ok()?];
        let sources = own[..own.len() - 1].iter().map(source).chain([Some(prediction)]).collect();
        Inputs { model: scale, sources }
    }

    /// The terms on some rows of free text or tags.
    pub fn bags(&self, feature: usize, rows: &Rows) -> Bags {
        self.sources[feature].map_or(Bags::EMPTY, |source| Bags::read(source, rows, self.model.vocabulary(feature)))
    }

    /// Gives what writes any of the model's [inputs](crate::model::ModelData::inputs) on some rows.
    pub fn reader(&self, rows: &Rows) -> impl FnMut(usize, &mut [f64]) {
        let (data, mut read) = (&self.model.data, BTreeMap::new());
        move |input, out| match input.checked_sub(data.features.len()).map(|at| &data.encodings[at]) {
            None if !data.features[input].is_bag() => self.fill(input, rows, out),
            Some(encoding) if encoding.rule.is_some() => {
                let feature = encoding.feature as usize;
                let bags = read.entry(feature).or_insert_with(|| self.bags(feature, rows));
                out.iter_mut().enumerate().for_each(|(row, slot)| *slot = encoding.of_bag(bags.get(row)));
            }
            _ => out.fill(f64::NAN),
        }
    }

    /// Writes the values that splits route: numbers, or a category's code, or NaN for missing.
    pub fn fill(&self, feature: usize, rows: &Rows, out: &mut [f64]) {
        let declared = &self.model.data.features[feature];
        let Some(source) = self.sources[feature] else { return out.fill(f64::NAN) };
        if declared.categories.is_some() {
            let mut codes = vec![0; out.len()];
            self.fill_codes(feature, rows, &mut codes);
            for (slot, code) in out.iter_mut().zip(codes) {
                *slot = if code == MISSING { f64::NAN } else { code.into() };
            }
            return;
        }
        source.fill(rows, out);
        if declared.zero_is_missing {
            out.iter_mut().filter(|value| value.abs() <= f64::from(1e-35_f32)).for_each(|value| *value = f64::NAN);
        }
    }

    /// Writes the codes of a categorical feature.
    pub fn fill_codes(&self, feature: usize, rows: &Rows, out: &mut [u32]) {
        match self.sources[feature].zip(self.model.lookup(feature)) {
            Some((source, lookup)) => lookup.fill(source, rows, out),
            None => out.fill(MISSING),
        }
    }
}
