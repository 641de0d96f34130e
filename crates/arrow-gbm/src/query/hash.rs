//! `hash`. Its values are the same in every release.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::data::canonical::{NOTHING, writer};
use gbm_base::{Result, error};
use gbm_model::options::declared::{HASH_SEED, HASHING};
use gbm_model::options::is_constant;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Parameter::Key;
use super::results::numbers;
use super::{Arguments, Body, Function};

pub(super) const HASH: Function = Function {
    name: "hash",
    description: "A number from 0 up to 1 that depends on the key's value alone, in every engine and release. \
                  A range of it is a sample that keeps each key's rows together.",
    parameters: &[Key],
    options: &[HASHING],
    result_type: || DataType::Float64,
    check_text: None,
    body: Body::Plain(hash),
};

fn hash(arguments: &Arguments, rows: usize) -> Result<ArrayRef> {
    let (key, options) = (&arguments.values[0], &arguments.options);
    let seed_at = |row| options.settings_at(HASH.options, row).map(|own| own.count(HASH_SEED).unwrap_or(0) as u64);
    let shared = options.columns().all(|(_, column)| is_constant(column)).then(|| seed_at(0)).transpose()?;
    let (mut hashes, mut bytes) = (Vec::with_capacity(rows), Vec::new());
    for chunk in key.chunks() {
        let write = writer(chunk).ok_or_else(|| {
            error!(Data, "key '{}' has the type {}, which has no hash. Cast it to text.", key.name(), key.value_type())
        })?;
        for place in 0..if key.len() == 1 { rows } else { chunk.len() } {
            bytes.clear();
            write(place.min(chunk.len() - 1), &mut bytes);
            let hash = xxh3_64_with_seed(&bytes, shared.map_or_else(|| seed_at(hashes.len()), Ok)?);
            hashes.push(if bytes == [NOTHING] { f64::NAN } else { (hash >> 11) as f64 / (1_u64 << 53) as f64 });
        }
    }
    Ok(numbers(hashes))
}
