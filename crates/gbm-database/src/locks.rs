//! Makes the transactions that change one table or model take turns. Readers take no lock.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::error::Result;
use gbm_postgres_types::{SqlState, sql_error};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::catalog::Key;

type OwnerId = u64;

/// The locks of one database.
#[derive(Default)]
pub struct Locks {
    state: Mutex<State>,
    released: Notify,
}

#[derive(Default)]
struct State {
    last_id: OwnerId,
    owners: HashMap<Key, OwnerId>,
    /// The lock that each waiting transaction wants.
    wanted: HashMap<OwnerId, Key>,
}

impl State {
    /// Returns whether the owner of a lock waits, directly or through others, for the transaction `id`.
    fn would_deadlock(&self, id: OwnerId, key: &Key) -> bool {
        let owners = std::iter::successors(self.owners.get(key), |owner| self.owners.get(self.wanted.get(owner)?));
        owners.take(self.wanted.len() + 1).any(|&owner| owner == id)
    }
}

/// The locks of one transaction. Dropping this releases them.
pub struct LockOwner {
    locks: Arc<Locks>,
    id: OwnerId,
}

/// Records that a transaction no longer waits, even if its statement was cancelled.
struct StopWaiting<'a>(&'a LockOwner);

impl Drop for StopWaiting<'_> {
    fn drop(&mut self) {
        self.0.locks.state.lock().wanted.remove(&self.0.id);
    }
}

impl LockOwner {
    pub fn register(locks: Arc<Locks>) -> Self {
        let mut state = locks.state.lock();
        state.last_id += 1;
        Self { id: state.last_id, locks: locks.clone() }
    }

    /// Waits for a lock. Fails if the wait could never end.
    pub async fn acquire(&self, key: &Key) -> Result<()> {
        let _stop_waiting = StopWaiting(self);
        loop {
            let released = self.locks.released.notified();
            {
                let mut state = self.locks.state.lock();
                if *state.owners.entry(key.clone()).or_insert(self.id) == self.id {
                    state.wanted.remove(&self.id);
                    return Ok(());
                }
                if state.would_deadlock(self.id, key) {
                    let message = format!(
                        "deadlock detected: the transaction that is changing {key} is waiting for this one. \
                         Roll back, and try again"
                    );
                    return Err(sql_error(SqlState::T_R_DEADLOCK_DETECTED, message));
                }
                state.wanted.insert(self.id, key.clone());
            }
            released.await;
        }
    }
}

impl Drop for LockOwner {
    fn drop(&mut self) {
        self.locks.state.lock().owners.retain(|_, owner| *owner != self.id);
        self.locks.released.notify_waiters();
    }
}
