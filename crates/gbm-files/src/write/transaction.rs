//! Holds back the files that a transaction writes until it commits. Its own statements see them at once.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::object_store::ObjectStore;
use parking_lot::Mutex;
use url::{Position, Url};

use super::publication::Publication;
use super::publish::publish;
use crate::versions::{SeenFiles, VersionedStore};

/// The writes of one transaction, in order. Dropping this discards them.
#[derive(Default)]
pub struct PendingFiles(Arc<Mutex<Vec<Publication>>>);

impl PendingFiles {
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// Discards all but the first `len` writes.
    pub fn truncate(&self, len: usize) {
        self.0.lock().truncate(len);
    }

    /// Puts the files in place, one write after another.
    pub async fn publish(&self) -> Result<()> {
        let publications = std::mem::take(&mut *self.0.lock());
        for publication in publications {
            publish(publication).await?;
        }
        Ok(())
    }

    /// Returns the state for one statement. The statement reads the files as this transaction has left them, and its
    /// writes are added to the transaction. It goes on seeing a file that another statement of this process replaces.
    pub fn prepare_statement(&self, mut state: SessionState) -> SessionState {
        let files = Arc::new(StatementFiles {
            stores: state.runtime_env().object_store_registry.clone(),
            pending: self.0.clone(),
            n_earlier_writes: self.len(),
            seen_by_store: Mutex::default(),
        });
        let runtime = RuntimeEnv { object_store_registry: files.clone(), ..state.runtime_env().as_ref().clone() };
        state.config_mut().set_extension(files);
        let id = state.session_id().into();
        let mut state = SessionStateBuilder::new_from_existing(state)
            .with_session_id(id)
            .with_runtime_env(Arc::new(runtime))
            .build();
        state.mark_start_execution();
        state
    }
}

/// The object stores as one statement sees them.
pub(crate) struct StatementFiles {
    stores: Arc<dyn ObjectStoreRegistry>,
    pending: Arc<Mutex<Vec<Publication>>>,
    /// How many of the pending writes came before the statement.
    n_earlier_writes: usize,
    /// By each store's scheme and host.
    seen_by_store: Mutex<HashMap<String, Arc<SeenFiles>>>,
}

fn store_name(url: &Url) -> &str {
    &url[..Position::AfterPort]
}

impl StatementFiles {
    pub(super) fn real_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.stores.get_store(url)
    }

    pub(super) fn add_pending(&self, publication: Publication) {
        self.pending.lock().push(publication);
    }

    /// Returns the files that the statement sees otherwise than the store of `url` has them.
    pub fn seen_files(&self, url: &Url) -> Result<Arc<SeenFiles>> {
        let mut by_store = self.seen_by_store.lock();
        if let Some(seen) = by_store.get(store_name(url)) {
            return Ok(seen.clone());
        }
        let mut versions = Vec::new();
        for publication in self.pending.lock().iter().take(self.n_earlier_writes) {
            if store_name(publication.destination.url.as_ref()) == store_name(url) {
                versions.extend(publication.new_versions()?);
            }
        }
        let seen = SeenFiles::register(versions, url.scheme() == "file");
        Ok(by_store.entry(store_name(url).into()).or_insert(seen).clone())
    }
}

impl fmt::Debug for StatementFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stores.fmt(f)
    }
}

impl ObjectStoreRegistry for StatementFiles {
    fn register_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.stores.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        Ok(Arc::new(VersionedStore { store: self.real_store(url)?, seen: self.seen_files(url)? }))
    }
}
