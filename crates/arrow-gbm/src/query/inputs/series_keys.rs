//! Numbers the series of a call by their keys, and adds the keys of the subtotals.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType;
use arrow_select::take::take;
use gbm_base::error::shorten;
use gbm_base::{Column, Error, Result, ensure, error};
use gbm_model::options::value_at;

use crate::query::results::structs;

/// The keys of this many rows are converted to Arrow's row format at a time.
const KEYS_AT_ONCE: usize = 1 << 14;

/// The distinct values of the option `series` in ascending order, or `None` without that option.
pub(crate) struct SeriesKeys(Option<ArrayRef>);

impl SeriesKeys {
    /// Returns the distinct keys, and each row's series id, which is the index of its key.
    pub fn factorize(column: Option<&Column>, n_rows: usize) -> Result<(Self, Vec<u32>)> {
        let Some((column, first)) = column.and_then(|column| Some((column, column.chunks().first()?))) else {
            return Ok((Self(None), vec![0; n_rows]));
        };
        let converter = RowConverter::new(vec![SortField::new(first.data_type().clone())]).map_err(|_| {
            error!(
                Data,
                "series '{}' has the type {}, which has no order. Cast it to text.",
                column.name(),
                column.value_type()
            )
        })?;
        // The ids are in order of first appearance, until the keys have been sorted.
        let mut id_by_key = foldhash::HashMap::<Box<[u8]>, u32>::default();
        let mut ids = Vec::with_capacity(n_rows);
        for chunk in column.chunks() {
            for start in (0..chunk.len()).step_by(KEYS_AT_ONCE) {
                let slice = chunk.slice(start, KEYS_AT_ONCE.min(chunk.len() - start));
                for key in &converter.convert_columns(&[slice]).map_err(Error::arrow)? {
                    let (existing_id, next_id) = (id_by_key.get(key.data()).copied(), id_by_key.len() as u32);
                    ids.push(existing_id.unwrap_or_else(|| *id_by_key.entry(key.data().into()).or_insert(next_id)));
                }
            }
        }
        let mut sorted = Vec::from_iter(id_by_key);
        sorted.sort_unstable();
        let mut ranks = vec![0; sorted.len()];
        sorted.iter().enumerate().for_each(|(rank, &(_, id))| ranks[id as usize] = rank as u32);
        ids.iter_mut().for_each(|id| *id = ranks[*id as usize]);
        // A column of one value stands for every row.
        ids.resize(n_rows, 0);
        let parser = converter.parser();
        let keys = converter.convert_rows(sorted.iter().map(|(key, _)| parser.parse(key))).map_err(Error::arrow)?;
        Ok((Self(keys.into_iter().next().map(with_nullable_fields).transpose()?), ids))
    }

    /// Adds a key for each leading subtotal, with NULL in the other fields. Returns the id of the subtotal that each
    /// key is part of. The finest subtotals come first, and the grand total comes last.
    pub fn add_subtotals(&mut self) -> Result<Vec<Option<u32>>> {
        let keys = self.0.as_ref().ok_or_else(|| error!(Option, "the option 'totals' needs the option 'series'."))?;
        let fields = keys.as_struct_opt().map_or(std::slice::from_ref(keys), |keys| keys.columns());
        ensure!(
            keys.logical_null_count() == 0 && fields.iter().all(|field| field.logical_null_count() == 0),
            Data,
            "a series has NULL in its key, which the option 'totals' keeps for subtotals. Give it a name, such as 'other'."
        );
        // Each key is made from the first fields of a series' key. These are that series, and the number of fields.
        let mut sources: Vec<(usize, usize)> = (0..keys.len()).map(|series| (series, fields.len())).collect();
        let mut parents = Vec::new();
        for n_fields in (0..fields.len()).rev() {
            let prefix = |series: usize| fields[..n_fields].iter().map(move |field| field.slice(series, 1));
            let level = parents.len()..sources.len();
            for part in level.clone() {
                let series = sources[part].0;
                if part == level.start || !prefix(series).eq(prefix(sources[part - 1].0)) {
                    sources.push((series, n_fields));
                }
                parents.push(Some(sources.len() as u32 - 1));
            }
        }
        parents.resize(sources.len(), None);
        let extend = |(index, field): (usize, &ArrayRef)| {
            let rows = sources.iter().map(|&(series, n_fields)| (index < n_fields).then_some(series as u32));
            take(field, &UInt32Array::from_iter(rows), None).map_err(Error::arrow)
        };
        let mut columns: Vec<ArrayRef> = fields.iter().enumerate().map(extend).collect::<Result<_>>()?;
        self.0 = match keys.as_struct_opt() {
            Some(keys) => {
                let names = keys.column_names().into_iter();
                Some(structs(names.zip(columns).collect(), None)?)
            }
            None => columns.pop(),
        };
        Ok(parents)
    }

    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(1, Array::len)
    }

    /// Returns the key of each series id, or NULL without the option `series`.
    pub fn take(&self, ids: impl Iterator<Item = u32>) -> Result<ArrayRef> {
        let ids = &UInt32Array::from_iter_values(ids);
        let Some(keys) = &self.0 else { return Ok(new_null_array(&DataType::Utf8View, ids.len())) };
        take(keys, ids, None).map_err(Error::arrow)
    }

    /// Returns the words that identify a series in a message, such as ` of series "Austin"`.
    pub fn describe(&self, id: u32) -> String {
        let key = self.0.clone().and_then(|keys| value_at(&Column::new("series", keys), id as usize).ok());
        key.map_or(String::new(), |key| format!(" of series {}", shorten(&key.to_string())))
    }
}

/// Lets the fields of a struct hold NULL, as those of a subtotal do.
fn with_nullable_fields(keys: ArrayRef) -> Result<ArrayRef> {
    let Some(fields) = keys.as_struct_opt().filter(|fields| fields.num_columns() > 0) else { return Ok(keys) };
    structs(fields.column_names().into_iter().zip(fields.columns().to_vec()).collect(), fields.nulls().cloned())
}
