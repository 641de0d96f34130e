//! Overlays one schema on another.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::Result;

/// Two schemas that appear as one.
#[derive(Debug)]
pub struct LayeredSchema {
    /// The schema that is searched first.
    pub upper: Arc<dyn SchemaProvider>,
    /// The schema that is searched second.
    pub lower: Arc<dyn SchemaProvider>,
}

impl LayeredSchema {
    fn layer_for(&self, name: &str) -> &dyn SchemaProvider {
        if self.upper.table_exist(name) { self.upper.as_ref() } else { self.lower.as_ref() }
    }
}

#[async_trait]
impl SchemaProvider for LayeredSchema {
    fn table_names(&self) -> Vec<String> {
        let mut names = [self.upper.table_names(), self.lower.table_names()].concat();
        names.sort();
        names.dedup();
        names
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        self.layer_for(name).table(name).await
    }

    fn table_exist(&self, name: &str) -> bool {
        self.layer_for(name).table_exist(name)
    }
}
