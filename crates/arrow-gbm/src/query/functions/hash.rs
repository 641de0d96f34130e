//! `hash`: a uniform number between 0 and 1 for each key. Its values must be the same in every release.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::data::canonical::{NULL_TAG, writer};
use gbm_base::{Result, error};
use gbm_model::options::declared::{HASH_SEED, HASHING};
use gbm_model::options::is_constant;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::query::arguments::Arguments;
use crate::query::function::Parameter::Key;
use crate::query::function::{Body, Function};
use crate::query::results::numbers;

pub(crate) const HASH: Function = Function {
    name: "hash",
    description: "A number from 0 up to 1 that depends on the key's value alone, in every engine and release. \
                  A range of it is a sample that keeps each key's rows together.",
    parameters: &[Key],
    options: &[HASHING],
    result_type: || DataType::Float64,
    check_text: None,
    body: Body::WithoutModel(hash),
};

fn hash(arguments: &Arguments, n_rows: usize) -> Result<ArrayRef> {
    let (key, options) = (&arguments.values[0], &arguments.options);
    let seed_at =
        |row| -> Result<u64> { Ok(options.check_at_row(HASH.options, row)?.count(HASH_SEED).unwrap_or(0) as u64) };
    let is_seed_constant = options.columns().all(|(_, column)| is_constant(column));
    let constant_seed = if is_seed_constant { Some(seed_at(0)?) } else { None };
    let (mut hashes, mut bytes) = (Vec::with_capacity(n_rows), Vec::new());
    for chunk in key.chunks() {
        let write = writer(chunk).ok_or_else(|| {
            error!(Data, "key '{}' has the type {}, which has no hash. Cast it to text.", key.name(), key.value_type())
        })?;
        // A column of one value stands for every row.
        let n_chunk_rows = if key.len() == 1 { n_rows } else { chunk.len() };
        for index in 0..n_chunk_rows {
            bytes.clear();
            write(index.min(chunk.len() - 1), &mut bytes);
            let seed = constant_seed.map_or_else(|| seed_at(hashes.len()), Ok)?;
            // The top 53 bits of the hash fill a float's mantissa.
            let fraction = (xxh3_64_with_seed(&bytes, seed) >> 11) as f64 / (1_u64 << 53) as f64;
            hashes.push(if bytes == [NULL_TAG] { f64::NAN } else { fraction });
        }
    }
    Ok(numbers(hashes))
}
