//! A named column, made of any number of Arrow arrays.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, new_null_array};
use arrow_schema::DataType;

use super::{ChunkRows, Rows, embedding};
use crate::{Result, ensure, limits};

/// A named Arrow column, which is read without copying. A column of length 1 gives its value to every row.
#[derive(Clone, Debug)]
pub struct Column {
    name: String,
    data_type: DataType,
    /// The arrays that hold the values. None of them is empty.
    chunks: Vec<ArrayRef>,
    /// For each chunk, the index of the first row after it.
    chunk_ends: Vec<usize>,
    /// The fields of a struct column, named `name.field`. A field is NULL wherever the struct is NULL.
    fields: Vec<Column>,
    /// For a field, the length of the name of each enclosing struct, outermost first. Each is a prefix of `name`.
    parent_name_lengths: Vec<usize>,
}

impl Column {
    /// Creates a column from one array.
    pub fn new(name: impl Into<String>, values: ArrayRef) -> Self {
        Self::chunked(name, vec![values])
    }

    /// Creates a column from consecutive arrays of one type.
    pub fn chunked(name: impl Into<String>, chunks: Vec<ArrayRef>) -> Self {
        Self::with_parents(name.into(), chunks, Vec::new())
    }

    fn with_parents(name: String, mut chunks: Vec<ArrayRef>, parent_name_lengths: Vec<usize>) -> Self {
        let data_type = chunks.first().map_or(DataType::Null, |chunk| chunk.data_type().clone());
        let mut fields = Vec::new();
        if let DataType::Struct(declared) = &data_type {
            for (index, field) in declared.iter().enumerate() {
                let field_name = format!("{name}.{}", field.name());
                let field_chunks = chunks.iter().filter_map(|chunk| struct_field(chunk, index)).collect();
                let field_parents = [&parent_name_lengths[..], &[name.len()]].concat();
                fields.push(Self::with_parents(field_name, field_chunks, field_parents));
            }
        }
        chunks.retain(|chunk| !chunk.is_empty());
        let chunk_ends = chunks.iter().scan(0, |end, chunk| {
            *end += chunk.len();
            Some(*end)
        });
        Self { name, data_type, chunk_ends: chunk_ends.collect(), chunks, fields, parent_name_lengths }
    }

    /// Returns a column with the same name and type, and no rows.
    #[doc(hidden)]
    pub fn without_rows(&self) -> Self {
        let (name, data_type, parent_name_lengths) =
            (self.name.clone(), self.data_type.clone(), self.parent_name_lengths.clone());
        let fields = self.fields.iter().map(Self::without_rows).collect();
        Self { name, data_type, chunks: Vec::new(), chunk_ends: Vec::new(), fields, parent_name_lengths }
    }

    /// Returns the column with its lists of floats as fixed-size lists, if they all have one length.
    #[doc(hidden)]
    pub fn with_embeddings(mut self) -> Self {
        if let Some(chunks) = embedding::to_fixed_size(&self.chunks) {
            (self.data_type, self.chunks) = (chunks[0].data_type().clone(), chunks);
        }
        self.fields = self.fields.into_iter().map(Self::with_embeddings).collect();
        self
    }

    /// Gives each embedding the length that it has in `first`, which is the same column in an earlier block of rows.
    #[doc(hidden)]
    pub fn match_embeddings(&mut self, first: &Self) -> Result<()> {
        if let DataType::FixedSizeList(_, width) = first.data_type
            && self.data_type != first.data_type
        {
            ensure!(
                self.is_all_null(),
                Data,
                "feature '{}' has {width} positions on some rows, but not on all.",
                self.name
            );
            self.data_type = first.data_type.clone();
            self.chunks.iter_mut().for_each(|chunk| *chunk = new_null_array(&first.data_type, chunk.len()));
        }
        self.fields.iter_mut().zip(&first.fields).try_for_each(|(field, first)| field.match_embeddings(first))
    }

    /// Returns the columns, with each struct replaced by its fields at every level of nesting.
    #[doc(hidden)]
    pub fn flatten_structs(columns: &[Self]) -> Vec<&Self> {
        let mut flattened = Vec::with_capacity(columns.len());
        columns.iter().for_each(|column| column.push_flattened(&mut flattened));
        flattened
    }

    fn push_flattened<'a>(&'a self, out: &mut Vec<&'a Self>) {
        match self.data_type {
            DataType::Struct(_) => self.fields.iter().for_each(|field| field.push_flattened(out)),
            _ => out.push(self),
        }
    }

    /// Returns the names by which an option can refer to this column: those of its enclosing structs, then its own.
    #[doc(hidden)]
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parent_name_lengths.iter().map(|&end| &self.name[..end]).chain([self.name()])
    }

    /// Returns whether this column is a field of a struct.
    #[doc(hidden)]
    pub fn is_field(&self) -> bool {
        !self.parent_name_lengths.is_empty()
    }

    #[doc(hidden)]
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    #[doc(hidden)]
    #[inline]
    pub fn len(&self) -> usize {
        self.chunk_ends.last().copied().unwrap_or(0)
    }

    /// Returns the column's type, or the type of the values if the column is dictionary-encoded.
    #[doc(hidden)]
    #[inline]
    pub fn value_type(&self) -> &DataType {
        match &self.data_type {
            DataType::Dictionary(_, values) => values,
            plain => plain,
        }
    }

    #[doc(hidden)]
    #[inline]
    pub fn chunks(&self) -> &[ArrayRef] {
        &self.chunks
    }

    #[doc(hidden)]
    pub fn is_all_null(&self) -> bool {
        self.chunks.iter().all(|chunk| chunk.logical_null_count() == chunk.len())
    }

    /// Returns the chunk that holds a row, and the row's index in that chunk.
    #[doc(hidden)]
    #[inline]
    pub fn locate(&self, row: usize) -> (&ArrayRef, usize) {
        let row = if self.len() == 1 { 0 } else { row };
        let (chunk, chunk_range) = self.chunk_of(row);
        (chunk, row - chunk_range.start)
    }

    /// Returns the chunk that holds a row, and the range of rows that the chunk covers.
    #[inline]
    fn chunk_of(&self, row: usize) -> (&ArrayRef, Range<usize>) {
        let index = self.chunk_ends.partition_point(|&end| end <= row);
        let start = self.chunk_ends[..index].last().copied().unwrap_or(0);
        (&self.chunks[index], start..self.chunk_ends[index])
    }

    /// Calls `visit` for each of `rows`, with the chunk that holds the row and the row's index in that chunk.
    #[doc(hidden)]
    pub fn for_each_row<'a>(&'a self, rows: &Rows, mut visit: impl FnMut(&'a dyn Array, usize)) {
        let mut current: Option<(&ArrayRef, Range<usize>)> = None;
        for row in (0..rows.len()).map(|index| if self.len() == 1 { 0 } else { rows.get(index) }) {
            current.take_if(|(_, chunk_range)| row >= chunk_range.end);
            let (chunk, chunk_range) = current.get_or_insert_with(|| self.chunk_of(row));
            visit(&**chunk, row - chunk_range.start);
        }
    }

    /// Writes one value to `out` for each of `rows`, by calling `read_chunk` on each chunk that holds some of them.
    #[doc(hidden)]
    pub fn read<T: Copy>(
        &self,
        rows: &Rows,
        out: &mut [T],
        mut read_chunk: impl FnMut(&dyn Array, &ChunkRows, &mut [T]),
    ) {
        if self.len() == 1 && !out.is_empty() {
            read_chunk(&self.chunks[0], &ChunkRows::single(0), &mut out[..1]);
            return out.fill(out[0]);
        }
        let mut start = 0;
        while start < out.len() {
            let (chunk, chunk_range) = self.chunk_of(rows.get(start));
            let end = rows.count_below(chunk_range.end);
            let chunk_rows = ChunkRows { rows: rows.slice(start..end), chunk_start: chunk_range.start };
            read_chunk(chunk.as_ref(), &chunk_rows, &mut out[start..end]);
            start = end;
        }
    }
}

/// [Flattens](Column::flatten_structs) the columns, and removes each one that `excluded` names directly or through an
/// enclosing struct.
pub fn flatten_and_exclude<'a>(columns: &'a [Column], excluded: &[&str]) -> Vec<&'a Column> {
    let mut flattened = Column::flatten_structs(columns);
    flattened.retain(|column| !column.names().any(|name| excluded.contains(&name)));
    flattened
}

/// Returns one field of a struct array. The field is made NULL wherever the struct is NULL, because Arrow leaves those
/// values undefined.
fn struct_field(array: &ArrayRef, index: usize) -> Option<ArrayRef> {
    let values = array.as_struct_opt()?.columns().get(index)?;
    let has_null_buffer = !matches!(values.data_type(), DataType::Union(..) | DataType::RunEndEncoded(..));
    match array.nulls().filter(|nulls| nulls.null_count() > 0 && has_null_buffer) {
        Some(nulls) => arrow_select::nullif::nullif(values, &BooleanArray::new(!nulls.inner(), None)).ok(),
        None => Some(values.clone()),
    }
}

/// Returns the number of rows in the columns, or fails if their lengths differ. A length of 1 matches any length.
pub fn row_count<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Result<usize> {
    let mut non_scalar = columns.into_iter().filter(|column| column.len() != 1);
    let Some(first) = non_scalar.next() else { return Ok(1) };
    let (name, rows) = (first.name(), first.len());
    for other in non_scalar {
        let (other, count) = (other.name(), other.len());
        ensure!(count == rows, Data, "column '{other}' has {count} rows, but '{name}' has {rows}");
    }
    ensure!(rows <= limits::ROWS, Limit, "{rows} rows are past the limit of {}", limits::ROWS);
    Ok(rows)
}
