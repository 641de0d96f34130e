//! A least-recently-used cache of decoded models, which all threads share. Its capacity in bytes adapts to the
//! workload.

use std::sync::{Arc, LazyLock, Mutex};

use gbm_base::Result;
use gbm_base::threads::lock;
use gbm_model::Model;
use gbm_model::format::StoredModel;
use lru::LruCache;

/// A decoded model, with the tables that prediction builds from it, takes about this many times its stored size.
const DECODED_SIZE_FACTOR: usize = 6;
const MIN_CAPACITY: usize = 32 << 20;
const MAX_CAPACITY: usize = 2 << 30;
/// The cache remembers the digests of this many evicted models.
const MAX_EVICTED: usize = 1 << 16;
/// When the cache is full and cannot grow, it readmits one in this many evicted models.
const READMIT_ONE_IN: u128 = 16;

/// A decoded model with the [digest](StoredModel::identity) of its stored bytes.
pub(super) struct Decoded {
    pub digest: u128,
    pub model: Arc<Model>,
}

struct Entry {
    model: Arc<Model>,
    bytes: usize,
}

struct Cache {
    /// The models, by digest.
    entries: LruCache<u128, Entry>,
    used_bytes: usize,
    capacity: usize,
    /// The digests of recently evicted models. If one of them is needed again, the capacity was too small.
    evicted: LruCache<u128, ()>,
}

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(|| Mutex::new(Cache::new()));

/// Returns the model of each digest that is known and in the cache.
pub(super) fn get_all(digests: &[Option<u128>]) -> Vec<Option<Decoded>> {
    let mut cache = lock(&CACHE);
    let mut get = |digest: u128| Some(Decoded { digest, model: cache.entries.get(&digest)?.model.clone() });
    digests.iter().map(|&digest| get(digest?)).collect()
}

/// Checks a stored model's digest, and returns the cached model or else decodes and caches it.
pub(super) fn get_or_decode(bytes: &[u8]) -> Result<Decoded> {
    let stored = StoredModel::verify(bytes)?;
    let digest = stored.identity();
    if let Some(entry) = lock(&CACHE).entries.get(&digest) {
        return Ok(Decoded { digest, model: entry.model.clone() });
    }
    let model = Arc::new(stored.decode()?);
    let mut cache = lock(&CACHE);
    // Another thread may have decoded the model meanwhile. All threads must use one copy, because a query keeps its
    // counts of unusual inputs by the model's address.
    if let Some(entry) = cache.entries.get(&digest) {
        return Ok(Decoded { digest, model: entry.model.clone() });
    }
    cache.insert(digest, &model, DECODED_SIZE_FACTOR * stored.size());
    Ok(Decoded { digest, model })
}

impl Cache {
    fn new() -> Self {
        let evicted = LruCache::new(MAX_EVICTED.try_into().expect("not zero"));
        Self { entries: LruCache::unbounded(), used_bytes: 0, capacity: MIN_CAPACITY, evicted }
    }

    /// Adds a model, and evicts others to make room. The capacity grows only for a model that was evicted before, so
    /// models that are used once leave the cache small.
    fn insert(&mut self, digest: u128, model: &Arc<Model>, bytes: usize) {
        if self.evicted.pop(&digest).is_some() {
            // If a query cycles through more models than fit, each would be evicted just before its turn. Refusing most
            // of the returning models keeps the others cached.
            let is_full = self.capacity == MAX_CAPACITY && self.used_bytes + bytes > self.capacity;
            if is_full && !digest.is_multiple_of(READMIT_ONE_IN) {
                self.evicted.put(digest, ());
                return;
            }
            self.capacity = (self.capacity + bytes).min(MAX_CAPACITY);
        }
        if self.entries.put(digest, Entry { model: model.clone(), bytes }).is_none() {
            self.used_bytes += bytes;
        }
        while self.used_bytes > self.capacity && self.entries.len() > 1 {
            if let Some((digest, entry)) = self.entries.pop_lru() {
                self.used_bytes -= entry.bytes;
                self.evicted.put(digest, ());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::tables;

    /// Makes three passes over `n_models` models of `bytes` each. Returns the last pass's misses, and the bytes in use.
    fn cycle_through(n_models: u128, bytes: usize) -> (usize, usize) {
        let (mut cache, model) = (Cache::new(), Arc::new(tables::small_model().inner));
        let mut misses = 0;
        for _ in 0..3 {
            misses = 0;
            for digest in 0..n_models {
                if cache.entries.get(&digest).is_none() {
                    misses += 1;
                    cache.insert(digest, &model, bytes);
                }
            }
        }
        (misses, cache.used_bytes)
    }

    #[test]
    fn the_cache_grows_to_hold_models_that_are_reused() {
        let (misses, _) = cycle_through(10_000, 100_000);
        assert_eq!(misses, 0);
    }

    #[test]
    fn more_models_than_fit_stay_bounded_and_partly_cached() {
        let (misses, used_bytes) = cycle_through(10_000, 300_000);
        assert!(used_bytes <= MAX_CAPACITY && misses < 5_000, "{misses}");
    }
}
