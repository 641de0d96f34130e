//! Gathers the values of some keys of a map feature, key by key, without the zeros.

use crate::state::text_columns::TextRows;

pub(crate) struct KeyValues {
    /// For each key, the rows that have it, with its value on each.
    by_key: Vec<Vec<(u32, f32)>>,
    /// The rows whose map is NULL, on which every key is missing.
    null_rows: Vec<u32>,
    n_rows: usize,
}

impl KeyValues {
    /// Gathers the keys with these codes, in a vocabulary of `terms` keys.
    pub fn gather(maps: &TextRows, terms: usize, codes: impl ExactSizeIterator<Item = u32>) -> Self {
        let mut gathered = Self { by_key: vec![Vec::new(); codes.len()], null_rows: Vec::new(), n_rows: maps.len() };
        let mut key_of_code = vec![u32::MAX; terms];
        codes.zip(0..).for_each(|(code, key)| key_of_code[code as usize] = key);
        for row in 0..if gathered.by_key.is_empty() { 0 } else { maps.len() } {
            let Some(entries) = maps.get(row) else {
                gathered.null_rows.push(row as u32);
                continue;
            };
            for (&code, &value) in entries.codes.iter().zip(entries.values) {
                if let Some(values) = gathered.by_key.get_mut(key_of_code[code as usize] as usize) {
                    values.push((row as u32, value));
                }
            }
        }
        gathered
    }

    /// Writes one key's value on each row from `first` on.
    pub fn fill(&self, key: usize, first: usize, out: &mut [f64]) {
        out.fill(0.0);
        let (values, nulls) = (&self.by_key[key], &self.null_rows);
        let values = values[values.partition_point(|&(row, _)| (row as usize) < first)..].iter().copied();
        let nulls = nulls[nulls.partition_point(|&row| (row as usize) < first)..].iter().map(|&row| (row, f32::NAN));
        let end = first + out.len();
        let is_before_end = |&(row, _): &(u32, f32)| (row as usize) < end;
        for (row, value) in values.take_while(is_before_end).chain(nulls.take_while(is_before_end)) {
            out[row as usize - first] = value.into();
        }
    }

    /// Returns one key's values, each with its number of rows.
    pub fn counts(&self, key: usize) -> impl Iterator<Item = (f64, usize)> {
        let (values, n_nulls) = (&self.by_key[key], self.null_rows.len());
        let others = [(0.0, self.n_rows - values.len() - n_nulls), (f64::NAN, n_nulls)];
        values.iter().map(|&(_, value)| (value.into(), 1)).chain(others.into_iter().filter(|&(_, count)| count > 0))
    }
}
