//! Notes the object stores that the set-up uses, which are the only ones that clients get.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::error::Result;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry, ObjectStoreUrl};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use object_store::ObjectStore;
use url::Url;

use crate::root::Root;

#[derive(Debug)]
pub struct Stores {
    all: Arc<dyn ObjectStoreRegistry>,
    used: Mutex<HashMap<Url, Arc<dyn ObjectStore>>>,
}

impl Stores {
    pub fn record(state: SessionState) -> Result<(SessionState, Arc<Self>)> {
        let stores = Arc::new(Self { all: state.runtime_env().object_store_registry.clone(), used: Mutex::default() });
        let runtime =
            RuntimeEnvBuilder::from_runtime_env(state.runtime_env()).with_object_store_registry(stores.clone());
        Ok((SessionStateBuilder::new_from_existing(state).with_runtime_env(runtime.build_arc()?).build(), stores))
    }

    /// A client's runtime: the same memory and the same disk for spills, with those stores and the root folder.
    pub fn confined(&self, runtime: &RuntimeEnv, root: Arc<Root>) -> Result<Arc<RuntimeEnv>> {
        let registry = DefaultObjectStoreRegistry::new();
        for (url, store) in self.used.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            registry.register_store(url, store.clone());
        }
        registry.register_store(ObjectStoreUrl::local_filesystem().as_ref(), root);
        RuntimeEnvBuilder::from_runtime_env(runtime).with_object_store_registry(Arc::new(registry)).build_arc()
    }
}

impl ObjectStoreRegistry for Stores {
    fn register_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.all.register_store(url, store)
    }

    fn deregister_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.all.deregister_store(url)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        let store = self.all.get_store(url)?;
        if url.scheme() != "file" {
            self.used.lock().unwrap_or_else(PoisonError::into_inner).insert(url.clone(), store.clone());
        }
        Ok(store)
    }
}
