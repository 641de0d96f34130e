//! Remembers where models lie whose digests have been checked, so that the next batch need not read them again.
//!
//! An address says what lies there only for as long as its memory is neither freed nor changed. So the arrays are kept
//! too, and only those of the latest few calls.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use arrow_array::ArrayRef;
use foldhash::HashMap;
use gbm_base::Column;
use gbm_base::threads::lock;

const MAX_CALLS: usize = 8;
/// What their arrays may hold between them. Memory that several share counts for each.
const MAX_BYTES: usize = 128 << 20;

struct Checked {
    _arrays: Vec<ArrayRef>,
    bytes: usize,
    identities: HashMap<(usize, usize), u128>,
}

/// The latest first.
static CALLS: Mutex<VecDeque<Arc<Checked>>> = Mutex::new(VecDeque::new());

pub(super) fn address(stored: &[u8]) -> (usize, usize) {
    (stored.as_ptr().addr(), stored.len())
}

/// The [identity](gbm_model::format::Verified::identity) of each model that a recent call had at the same address.
pub(super) fn identities(models: &[&[u8]]) -> Vec<Option<u128>> {
    let calls = lock(&CALLS).clone();
    models.iter().map(|own| calls.iter().find_map(|call| call.identities.get(&address(own)).copied())).collect()
}

/// `models` must lie in the column.
pub(super) fn remember<'a>(column: &'a Column, models: impl Iterator<Item = (&'a [u8], u128)>) {
    let bytes = column.chunks().iter().map(|chunk| chunk.get_buffer_memory_size()).sum();
    if bytes > MAX_BYTES {
        return;
    }
    let identities = models.map(|(stored, identity)| (address(stored), identity)).collect();
    let own = Arc::new(Checked { _arrays: column.chunks().to_vec(), bytes, identities });
    let mut calls = lock(&CALLS);
    calls.push_front(own);
    let mut total = 0;
    let fits = |call: &&Arc<Checked>| {
        total += call.bytes;
        total <= MAX_BYTES
    };
    let kept = calls.iter().take(MAX_CALLS).take_while(fits).count();
    // Freeing an array may call into its engine, which is not done under the lock.
    let _forgotten = calls.split_off(kept);
    drop(calls);
}
