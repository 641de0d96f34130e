//! One feature's or option's value on each row, read a block at a time.

use arrow_schema::DataType;

use super::regrouped::{Order, Regrouped};
use super::{Cell, Column, FeatureType, Rows, Value, check_distinct, natural_order, number};
use crate::numeric::{TASK_ROWS, tasks};
use crate::{Result, ensure, error, limits};

/// One value per row: a whole column, or one position of an embedding.
#[derive(Clone, Debug)]
pub struct Source<'a> {
    pub name: String,
    pub feature_type: FeatureType,
    pub column: &'a Column,
    position: Option<usize>,
    regrouped: Option<Regrouped<'a>>,
    /// The rows of the call that the column has values for, unless it has one for each.
    only_on: Option<&'a Rows<'a>>,
}

impl<'a> Source<'a> {
    /// A plain column. `role` is its part in the call, such as "target", for messages.
    pub fn new(column: &'a Column, role: &str) -> Result<Self> {
        let (name, data_type) = (column.name(), column.value_type());
        let feature_type =
            if role == "feature" { FeatureType::of_feature(data_type) } else { FeatureType::of(data_type) };
        let feature_type = feature_type.ok_or_else(|| {
            let remedy = match (role, data_type) {
                ("feature", _) => {
                    "Cast it to a number, a time, text, a list of text or integers, or a fixed-size list of numbers; \
                     or train with it in the option 'exclude'."
                }
                ("target", DataType::Struct(_)) => "A model learns one target: pass one of its fields.",
                ("target", _) => "A target is one number, boolean or text on each row.",
                _ => "It takes one plain value on each row.",
            };
            error!(Data, "{role} '{name}' has the type {data_type}, which cannot be used. {remedy}")
        })?;
        Ok(Self { name: name.into(), feature_type, column, position: None, regrouped: None, only_on: None })
    }

    /// A plain column that must hold numbers or booleans.
    pub fn numeric(column: &'a Column, role: &str) -> Result<Self> {
        let source = Self::new(column, role)?;
        ensure!(
            source.feature_type == FeatureType::Number,
            Data,
            "{role} '{}' must hold numbers, but it holds {}. Cast it to a number.",
            source.name,
            source.feature_type.plural()
        );
        Ok(source)
    }

    /// The features in a column: itself, or `name[0]`, `name[1]`, ... for an embedding.
    pub fn features_of(column: &'a Column) -> Result<Vec<Self>> {
        let name = column.name();
        match column.value_type() {
            DataType::FixedSizeList(item, width) if FeatureType::of(item.data_type()) == Some(FeatureType::Number) => {
                check_feature_count(*width as usize)?;
                let at = |position| Self {
                    name: format!("{name}[{position}]"),
                    feature_type: FeatureType::Number,
                    column,
                    position: Some(position),
                    regrouped: None,
                    only_on: None,
                };
                Ok((0..*width as usize).map(at).collect())
            }
            _ => Ok(vec![Self::new(column, "feature")?]),
        }
    }

    /// All the features in some [leaves](Column::leaves), in the natural order of their names, so that the columns' order changes nothing.
    pub fn features(columns: impl IntoIterator<Item = &'a Column>) -> Result<Vec<Self>> {
        let mut sources = Vec::new();
        for column in columns {
            sources.extend(Self::features_of(column)?);
            check_feature_count(sources.len())?;
        }
        sources.sort_by(|a, b| natural_order(&a.name, &b.name));
        check_distinct(sources.iter().map(|source| source.name.as_str()))?;
        Ok(sources)
    }

    /// The positions of the embedding that this is one of.
    pub fn embedding_width(&self) -> Option<usize> {
        match self.column.value_type() {
            DataType::FixedSizeList(_, width) => self.position.and(Some(*width as usize)),
            _ => None,
        }
    }

    pub fn is_boolean(&self) -> bool {
        self.column.value_type() == &DataType::Boolean
    }

    /// One of its numbers, with the type that says how to write it.
    pub fn value_of(&self, number: f64) -> Value {
        let data_type = match self.column.value_type() {
            DataType::FixedSizeList(item, _) => item.data_type(),
            plain => plain,
        };
        match data_type {
            _ if number.is_nan() => Value::NULL,
            DataType::Boolean => (number == 1.0).into(),
            DataType::Float32 => (number as f32).into(),
            _ => Value(Cell::Number(self.feature_type, number)),
        }
    }

    /// Writes the number on each of `rows`: NaN where it is NULL or text, and never -0.0.
    pub fn fill(&self, rows: &Rows, out: &mut [f64]) {
        let together = self.regrouped.as_ref().and_then(|regrouped| regrouped.find(rows));
        let (column, mut rows) = together.unwrap_or((self.column, rows.clone()));
        if let Some(all) = self.only_on.filter(|_| rows.len() > 0) {
            let first = all.count_below(rows.get(0));
            rows = Rows::Range(first..first + rows.len());
        }
        column.read(&rows, out, |array, places, out| number::read(array, self.position, places, out));
    }

    /// The same, for a column whose values are those of just these rows. It is then filled by stretches of them.
    pub fn only_on(self, rows: &'a Rows<'a>) -> Self {
        Self { only_on: Some(rows), ..self }
    }

    /// Speeds up [`Self::fill`] for any stretch of `order`, at the cost of a copy.
    pub fn regroup(&mut self, order: &'a Order<'a>) {
        self.regrouped = Regrouped::new(self.column, order);
    }

    /// The number on each of `rows`, as [`Self::fill`] gives it.
    pub fn numbers(&self, rows: &Rows) -> Vec<f64> {
        let mut out = vec![0.0; rows.len()];
        let parts = out.chunks_mut(TASK_ROWS).enumerate();
        tasks::each(parts, rows.len(), |(index, out)| self.fill(&rows.block(index, TASK_ROWS), out));
        out
    }
}

fn check_feature_count(count: usize) -> Result<()> {
    let limit = limits::FEATURES;
    ensure!(count <= limit, Limit, "{count} features are past the limit of {limit}");
    Ok(())
}
