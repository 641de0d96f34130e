//! Remembers the addresses of stored models whose digests have been checked, so that the next batch need not hash them.
//!
//! An address identifies a model only while its memory is neither freed nor changed. So the arrays of the latest few
//! calls are kept alive here.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use arrow_array::ArrayRef;
use foldhash::HashMap;
use gbm_base::Column;
use gbm_base::threads::lock;

const MAX_CALLS: usize = 8;
/// The most memory that the remembered arrays may hold in total. A buffer that several arrays share counts for each.
const MAX_BYTES: usize = 128 << 20;

/// The start and the length of a stored model in memory.
pub(super) type Address = (usize, usize);

/// The models of one call.
struct CheckedCall {
    /// The arrays that the addresses point into.
    _arrays: Vec<ArrayRef>,
    /// The memory that those arrays hold.
    bytes: usize,
    digests: HashMap<Address, u128>,
}

/// The most recent call is first.
static RECENT_CALLS: Mutex<VecDeque<Arc<CheckedCall>>> = Mutex::new(VecDeque::new());

pub(super) fn address(stored: &[u8]) -> Address {
    (stored.as_ptr().addr(), stored.len())
}

/// Returns the digest of each stored model that a recent call had at the same address.
pub(super) fn known_digests(stored_models: &[&[u8]]) -> Vec<Option<u128>> {
    let calls = lock(&RECENT_CALLS).clone();
    let find = |stored: &&[u8]| calls.iter().find_map(|call| call.digests.get(&address(stored)).copied());
    stored_models.iter().map(find).collect()
}

/// Remembers the digest of each stored model, and forgets the oldest calls. The models must lie in `column`.
pub(super) fn remember<'a>(column: &'a Column, models: impl Iterator<Item = (&'a [u8], u128)>) {
    let bytes = column.chunks().iter().map(|chunk| chunk.get_buffer_memory_size()).sum();
    if bytes > MAX_BYTES {
        return;
    }
    let digests = models.map(|(stored, digest)| (address(stored), digest)).collect();
    let call = Arc::new(CheckedCall { _arrays: column.chunks().to_vec(), bytes, digests });
    let mut calls = lock(&RECENT_CALLS);
    calls.push_front(call);
    let mut total_bytes = 0;
    let fits = |call: &&Arc<CheckedCall>| {
        total_bytes += call.bytes;
        total_bytes <= MAX_BYTES
    };
    let n_kept = calls.iter().take(MAX_CALLS).take_while(fits).count();
    // Freeing an array may call into its engine, so the forgotten calls are dropped after the lock is released.
    let _forgotten = calls.split_off(n_kept);
    drop(calls);
}
