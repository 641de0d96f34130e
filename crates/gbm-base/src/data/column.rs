//! A named column in any chunking.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_schema::DataType;

use super::{Places, Rows};
use crate::{Result, ensure, limits};

/// A named Arrow column, read in place. A column of one value stands for that value on every row.
#[derive(Clone, Debug)]
pub struct Column {
    name: String,
    data_type: DataType,
    /// None is empty.
    chunks: Vec<ArrayRef>,
    /// The row at which each chunk ends.
    ends: Vec<usize>,
    /// A struct's fields, named `name.field`. Each is NULL where the struct is.
    fields: Vec<Column>,
    /// For a field, the length of the name of each struct that it lies in.
    parents: Vec<usize>,
}

impl Column {
    /// A column of one array.
    pub fn new(name: impl Into<String>, values: ArrayRef) -> Self {
        Self::chunked(name, vec![values])
    }

    /// A column of several arrays of one type, end to end.
    pub fn chunked(name: impl Into<String>, chunks: Vec<ArrayRef>) -> Self {
        Self::within(name.into(), chunks, Vec::new())
    }

    fn within(name: String, mut chunks: Vec<ArrayRef>, parents: Vec<usize>) -> Self {
        let data_type = chunks.first().map_or(DataType::Null, |chunk| chunk.data_type().clone());
        let mut fields = Vec::new();
        if let DataType::Struct(declared) = &data_type {
            for (index, field) in declared.iter().enumerate() {
                let values = chunks.iter().filter_map(|chunk| field_of(chunk, index)).collect();
                fields.push(Self::within(
                    format!("{name}.{}", field.name()),
                    values,
                    [&parents[..], &[name.len()]].concat(),
                ));
            }
        }
        chunks.retain(|chunk| !chunk.is_empty());
        let ends = chunks.iter().scan(0, |end, chunk| {
            *end += chunk.len();
            Some(*end)
        });
        Self { name, data_type, ends: ends.collect(), chunks, fields, parents }
    }

    /// The same name and type, with no rows.
    pub fn emptied(&self) -> Self {
        let (name, data_type, parents) = (self.name.clone(), self.data_type.clone(), self.parents.clone());
        let fields = self.fields.iter().map(Self::emptied).collect();
        Self { name, data_type, chunks: Vec::new(), ends: Vec::new(), fields, parents }
    }

    /// The columns, with each struct replaced by its fields.
    pub fn leaves(columns: &[Self]) -> Vec<&Self> {
        let mut leaves = Vec::with_capacity(columns.len());
        for column in columns {
            match column.data_type {
                DataType::Struct(_) => leaves.extend(Self::leaves(&column.fields)),
                _ => leaves.push(column),
            }
        }
        leaves
    }

    /// The names that stand for it: those of the structs that it lies in, and then its own.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parents.iter().map(|&end| &self.name[..end]).chain([self.name()])
    }

    pub fn is_field(&self) -> bool {
        !self.parents.is_empty()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The type of the values: a dictionary counts as its value type.
    pub fn value_type(&self) -> &DataType {
        match &self.data_type {
            DataType::Dictionary(_, values) => values,
            plain => plain,
        }
    }

    pub fn chunks(&self) -> &[ArrayRef] {
        &self.chunks
    }

    pub fn is_all_null(&self) -> bool {
        self.chunks.iter().all(|chunk| chunk.logical_null_count() == chunk.len())
    }

    /// The chunk that holds a row, and the row's place in it.
    pub fn locate(&self, row: usize) -> (&ArrayRef, usize) {
        let row = if self.len() == 1 { 0 } else { row };
        let (chunk, span) = self.chunk_of(row);
        (chunk, row - span.start)
    }

    /// The chunk that holds a row, and all its rows.
    fn chunk_of(&self, row: usize) -> (&ArrayRef, Range<usize>) {
        let chunk = self.ends.partition_point(|&end| end <= row);
        (&self.chunks[chunk], self.ends[..chunk].last().copied().unwrap_or(0)..self.ends[chunk])
    }

    /// Calls `visit` with the chunk that holds each of `rows`, and the row's place in it.
    pub fn each<'a>(&'a self, rows: &Rows, mut visit: impl FnMut(&'a dyn Array, usize)) {
        let mut current: Option<(&ArrayRef, Range<usize>)> = None;
        for row in (0..rows.len()).map(|index| if self.len() == 1 { 0 } else { rows.get(index) }) {
            current.take_if(|(_, span)| row >= span.end);
            let (chunk, span) = current.get_or_insert_with(|| self.chunk_of(row));
            visit(&**chunk, row - span.start);
        }
    }

    /// Fills `out`, one value for each of `rows`, by calling `read` on each chunk that they touch.
    pub fn read<T: Copy>(&self, rows: &Rows, out: &mut [T], mut read: impl FnMut(&dyn Array, &Places, &mut [T])) {
        if self.len() == 1 && !out.is_empty() {
            read(&self.chunks[0], &Places { rows: Rows::Range(0..1), first: 0 }, &mut out[..1]);
            return out.fill(out[0]);
        }
        let mut done = 0;
        while done < out.len() {
            let (chunk, span) = self.chunk_of(rows.get(done));
            let end = rows.count_below(span.end);
            read(chunk.as_ref(), &Places { rows: rows.slice(done..end), first: span.start }, &mut out[done..end]);
            done = end;
        }
    }
}

/// The [leaves](Column::leaves) for which none of the `excluded` names stands.
pub fn kept<'a>(columns: &'a [Column], excluded: &[&str]) -> Vec<&'a Column> {
    let mut leaves = Column::leaves(columns);
    leaves.retain(|leaf| !leaf.names().any(|name| excluded.contains(&name)));
    leaves
}

/// One field of a struct array. What lies under a NULL struct means nothing.
fn field_of(array: &ArrayRef, index: usize) -> Option<ArrayRef> {
    let values = array.as_struct_opt()?.columns().get(index)?;
    let has_own_nulls = !matches!(values.data_type(), DataType::Union(..) | DataType::RunEndEncoded(..));
    match array.nulls().filter(|nulls| nulls.null_count() > 0 && has_own_nulls) {
        Some(nulls) => arrow_select::nullif::nullif(values, &BooleanArray::new(!nulls.inner(), None)).ok(),
        None => Some(values.clone()),
    }
}

/// The number of rows that columns share.
pub fn row_count<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Result<usize> {
    let mut full = columns.into_iter().filter(|column| column.len() != 1);
    let Some(first) = full.next() else { return Ok(1) };
    let (name, rows) = (first.name(), first.len());
    for other in full {
        let (other, count) = (other.name(), other.len());
        ensure!(count == rows, Data, "column '{other}' has {count} rows, but '{name}' has {rows}");
    }
    ensure!(rows <= limits::ROWS, Limit, "{rows} rows are past the limit of {}", limits::ROWS);
    Ok(rows)
}
