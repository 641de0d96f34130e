//! Records the object stores that the set-up files use. Clients may use only those stores.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry, ObjectStoreUrl};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use object_store::ObjectStore;
use parking_lot::Mutex;
use url::Url;

use super::root::Root;

/// Wraps a registry, and remembers each remote store that is looked up in it.
#[derive(Debug)]
pub struct RecordingRegistry {
    inner: Arc<dyn ObjectStoreRegistry>,
    used: Mutex<HashMap<Url, Arc<dyn ObjectStore>>>,
}

impl RecordingRegistry {
    /// Wraps the registry of `state`, and returns the new state with the wrapper.
    pub fn install(state: SessionState) -> Result<(SessionState, Arc<Self>)> {
        let inner = state.runtime_env().object_store_registry.clone();
        let registry = Arc::new(Self { inner, used: Mutex::default() });
        let runtime =
            RuntimeEnvBuilder::from_runtime_env(state.runtime_env()).with_object_store_registry(registry.clone());
        Ok((SessionStateBuilder::new_from_existing(state).with_runtime_env(runtime.build_arc()?).build(), registry))
    }

    /// Returns a runtime for a client. It shares the memory pool and the spill folder of `runtime`, but its only stores
    /// are the recorded ones and the root folder.
    pub fn client_runtime(&self, runtime: &RuntimeEnv, root: Arc<Root>) -> Result<Arc<RuntimeEnv>> {
        let registry = DefaultObjectStoreRegistry::new();
        for (url, store) in self.used.lock().iter() {
            registry.register_store(url, store.clone());
        }
        registry.register_store(ObjectStoreUrl::local_filesystem().as_ref(), root);
        RuntimeEnvBuilder::from_runtime_env(runtime).with_object_store_registry(Arc::new(registry)).build_arc()
    }
}

impl ObjectStoreRegistry for RecordingRegistry {
    fn register_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.inner.register_store(url, store)
    }

    fn deregister_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.inner.deregister_store(url)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        let store = self.inner.get_store(url)?;
        if url.scheme() != "file" {
            self.used.lock().insert(url.clone(), store.clone());
        }
        Ok(store)
    }
}
