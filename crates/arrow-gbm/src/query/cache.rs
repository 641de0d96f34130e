//! Decoded models, shared by all threads and bounded in bytes.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use gbm_base::Result;
use gbm_model::Model;
use gbm_model::format::Verified;
use lru::LruCache;

/// A decoded model with what prediction builds from it takes about this many times its stored size.
const GROWTH: usize = 6;
const MIN_ROOM: usize = 32 << 20;
const MAX_ROOM: usize = 2 << 30;

struct Cache {
    models: LruCache<u128, (Arc<Model>, usize)>,
    bytes: usize,
    /// The digests of models lately dropped. One that comes back shows that the room is too small.
    dropped: LruCache<u128, ()>,
    room: usize,
}

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(|| Mutex::new(Cache::new()));

fn cache() -> MutexGuard<'static, Cache> {
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The model of each identity, where it is held.
pub(super) fn held(identities: &[Option<u128>]) -> Vec<Option<(u128, Arc<Model>)>> {
    let mut cache = cache();
    identities.iter().map(|&own| Some((own?, cache.models.get(&own?)?.0.clone()))).collect()
}

pub(super) fn model(stored: &Verified) -> Result<Arc<Model>> {
    let digest = stored.identity();
    if let Some((model, _)) = cache().models.get(&digest) {
        return Ok(model.clone());
    }
    let model = Arc::new(stored.model()?);
    let mut cache = cache();
    // Another thread may have decoded it meanwhile. A query's totals of unusual inputs are kept by the model's address.
    if let Some((first, _)) = cache.models.get(&digest) {
        return Ok(first.clone());
    }
    cache.insert(digest, &model, GROWTH * stored.size());
    Ok(model)
}

impl Cache {
    fn new() -> Self {
        let dropped = LruCache::new((1 << 16).try_into().expect("not zero"));
        Self { models: LruCache::unbounded(), bytes: 0, dropped, room: MIN_ROOM }
    }

    /// Models that are used once leave the room small; models that keep coming back widen it.
    fn insert(&mut self, digest: u128, model: &Arc<Model>, bytes: usize) {
        if self.dropped.pop(&digest).is_some() {
            // With all the room taken, a cycle of models would push each out just before its turn.
            // Turning most of the newcomers away keeps the others in.
            if self.room == MAX_ROOM && self.bytes + bytes > self.room && !digest.is_multiple_of(16) {
                self.dropped.put(digest, ());
                return;
            }
            self.room = (self.room + bytes).min(MAX_ROOM);
        }
        if self.models.put(digest, (model.clone(), bytes)).is_none() {
            self.bytes += bytes;
        }
        while self.bytes > self.room && self.models.len() > 1 {
            if let Some((digest, (_, bytes))) = self.models.pop_lru() {
                self.bytes -= bytes;
                self.dropped.put(digest, ());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::tables;

    /// The misses in each of three passes over `count` models of `bytes` each, and the bytes then held.
    fn cycle(count: u128, bytes: usize) -> (Vec<u128>, usize) {
        let (mut cache, model) = (Cache::new(), Arc::new(tables::small_model().inner));
        let mut misses = vec![0; 3];
        for misses in &mut misses {
            for digest in 0..count {
                if cache.models.get(&digest).is_none() {
                    *misses += 1;
                    cache.insert(digest, &model, bytes);
                }
            }
        }
        (misses, cache.bytes)
    }

    #[test]
    fn models_that_come_back_stay() {
        assert_eq!(cycle(10_000, 100_000).0[2], 0);
    }

    #[test]
    fn more_models_than_fit_stay_bounded_and_partly_cached() {
        let (misses, held) = cycle(10_000, 300_000);
        assert!(held <= MAX_ROOM && misses[2] < 5_000, "{misses:?}");
    }
}
