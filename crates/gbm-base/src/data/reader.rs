//! Checks a column's type for its role in a call, and reads its values a block of rows at a time.

use arrow_schema::DataType;

use super::embedding::is_list_of_floats;
use super::reordered::{ReadOrder, ReorderedColumn};
use super::{Column, FeatureType, Rows, Value, ValueData, check_distinct_names, natural_order, number};
use crate::numeric::{TASK_ROWS, tasks};
use crate::{Error, Result, ensure, error, limits};

/// Reads one value per row, from a whole column or from one position of an embedding column.
#[derive(Clone, Debug)]
pub struct ColumnReader<'a> {
    /// The column's name, followed by `[position]` for an embedding.
    pub name: String,
    pub feature_type: FeatureType,
    pub column: &'a Column,
    /// The position to read in each list of an embedding column.
    position: Option<usize>,
    /// A copy of the column in the order in which its rows will be read.
    reordered: Option<ReorderedColumn<'a>>,
    /// The rows of the call that the column has values for. `None` means all rows.
    row_subset: Option<&'a Rows<'a>>,
}

fn unusable_type(column: &Column, role: &str, remedy: &str) -> Error {
    let (name, data_type) = (column.name(), column.value_type());
    error!(Data, "{role} '{name}' has the type {data_type}, which cannot be used. {remedy}")
}

impl<'a> ColumnReader<'a> {
    /// Creates a reader for a column that is not a feature, or fails unless it has one plain value on each row.
    /// `role`, such as "target" or "group", names the column's purpose in the error.
    pub fn new(column: &'a Column, role: &str) -> Result<Self> {
        let feature_type = FeatureType::of(column.value_type()).ok_or_else(|| {
            let remedy = match (role, column.value_type()) {
                ("target", DataType::Struct(_)) => "A model learns one target: pass one of its fields.",
                ("target", _) => "A target is one number, boolean or text on each row.",
                _ => "It takes one plain value on each row.",
            };
            unusable_type(column, role, remedy)
        })?;
        Ok(Self::with_type(column, feature_type))
    }

    /// Creates a reader for a column that is one feature. Unlike [`Self::new`], it also accepts tags and maps.
    pub fn feature(column: &'a Column) -> Result<Self> {
        let remedy = match is_list_of_floats(column.value_type()) {
            true => "An embedding needs the same number of values on every row that is not NULL.",
            false => {
                "Cast it to a number, a time, text, a list of text or numbers, or a map to numbers; \
                 or train with it in the option 'exclude'."
            }
        };
        let feature_type =
            FeatureType::of_feature(column.value_type()).ok_or_else(|| unusable_type(column, "feature", remedy))?;
        Ok(Self::with_type(column, feature_type))
    }

    fn with_type(column: &'a Column, feature_type: FeatureType) -> Self {
        Self { name: column.name().into(), feature_type, column, position: None, reordered: None, row_subset: None }
    }

    /// Like [`Self::new`], for a column that must hold numbers or booleans.
    pub fn numeric(column: &'a Column, role: &str) -> Result<Self> {
        let reader = Self::new(column, role)?;
        ensure!(
            reader.feature_type == FeatureType::Number,
            Data,
            "{role} '{}' must hold numbers, but it holds {}. Cast it to a number.",
            reader.name,
            reader.feature_type.plural()
        );
        Ok(reader)
    }

    /// Returns a reader for each feature in a column. An embedding has the features `name[0]`, `name[1]` and so on.
    /// Any other column is one feature.
    pub fn for_feature_column(column: &'a Column) -> Result<Vec<Self>> {
        let name = column.name();
        match column.value_type() {
            DataType::FixedSizeList(item, width) if FeatureType::of(item.data_type()) == Some(FeatureType::Number) => {
                check_feature_count(*width as usize)?;
                let reader_at = |position| Self {
                    name: format!("{name}[{position}]"),
                    feature_type: FeatureType::Number,
                    column,
                    position: Some(position),
                    reordered: None,
                    row_subset: None,
                };
                Ok((0..*width as usize).map(reader_at).collect())
            }
            _ => Ok(vec![Self::feature(column)?]),
        }
    }

    /// Returns a reader for each feature in some [flattened](Column::flatten_structs) columns. The readers are sorted
    /// by name, so that the order of the columns does not affect the model.
    pub fn for_feature_columns(columns: impl IntoIterator<Item = &'a Column>) -> Result<Vec<Self>> {
        let mut readers = Vec::new();
        for column in columns {
            readers.extend(Self::for_feature_column(column)?);
            check_feature_count(readers.len())?;
        }
        readers.sort_by(|a, b| natural_order(&a.name, &b.name));
        check_distinct_names(readers.iter().map(|reader| reader.name.as_str()))?;
        Ok(readers)
    }

    /// Returns the length of the embedding, if this reader reads one position of an embedding.
    pub fn embedding_width(&self) -> Option<usize> {
        match self.column.value_type() {
            DataType::FixedSizeList(_, width) => self.position.and(Some(*width as usize)),
            _ => None,
        }
    }

    pub fn is_boolean(&self) -> bool {
        self.column.value_type() == &DataType::Boolean
    }

    /// Converts a number that this reader gave to a [`Value`] of the column's type, so that it prints as the original.
    pub fn to_value(&self, number: f64) -> Value {
        let data_type = match self.column.value_type() {
            DataType::FixedSizeList(item, _) => item.data_type(),
            plain => plain,
        };
        match data_type {
            _ if number.is_nan() => Value::NULL,
            DataType::Boolean => (number == 1.0).into(),
            DataType::Float32 => (number as f32).into(),
            _ => Value(ValueData::Number(self.feature_type, number)),
        }
    }

    /// Writes the number on each of `rows` to `out`. NULL and text become NaN, and -0.0 becomes 0.0.
    pub fn fill(&self, rows: &Rows, out: &mut [f64]) {
        let in_copy = self.reordered.as_ref().and_then(|reordered| reordered.find(rows));
        let (column, mut rows) = in_copy.unwrap_or((self.column, rows.clone()));
        if let Some(subset) = self.row_subset.filter(|_| rows.len() > 0) {
            let start = subset.count_below(rows.get(0));
            rows = Rows::Range(start..start + rows.len());
        }
        column.read(&rows, out, |array, chunk_rows, out| number::read(array, self.position, chunk_rows, out));
    }

    /// Declares that the column holds values only for `rows`, in that order. [`Self::fill`] must then be given
    /// consecutive slices of `rows`.
    pub fn with_row_subset(self, rows: &'a Rows<'a>) -> Self {
        Self { row_subset: Some(rows), ..self }
    }

    /// Copies the column into `order`, which speeds up [`Self::fill`] for rows that are consecutive in that order.
    pub fn reorder(&mut self, order: &'a ReadOrder<'a>) {
        self.reordered = ReorderedColumn::copy_from(self.column, order);
    }

    /// Returns the number on each of `rows`, as [`Self::fill`] reads it.
    pub fn numbers(&self, rows: &Rows) -> Vec<f64> {
        let mut out = vec![0.0; rows.len()];
        let parts = out.chunks_mut(TASK_ROWS).enumerate();
        tasks::for_each(parts, rows.len(), |(index, out)| self.fill(&rows.block(index, TASK_ROWS), out));
        out
    }
}

fn check_feature_count(count: usize) -> Result<()> {
    let limit = limits::FEATURES;
    ensure!(count <= limit, Limit, "{count} features are past the limit of {limit}");
    Ok(())
}
