//! Registers the two ways to use files as a table: a path in `FROM`, and `CREATE EXTERNAL TABLE`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{DynamicFileCatalog, Session, TableProvider, TableProviderFactory, UrlTableFactory};
use datafusion::datasource::provider::DefaultTableFactory;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;
use datafusion::prelude::SessionContext;

use super::table::FileTable;
use crate::format::Format;

/// Makes `CREATE EXTERNAL TABLE` create a [`FileTable`].
pub fn register_external_tables(state: &mut SessionState) {
    for name in Format::names() {
        state.table_factories_mut().insert(name, Arc::new(ExternalTables));
    }
}

/// Returns a state for planning one statement, in which an unknown table name may be a path.
///
/// `is_path` returns whether to look for a name among the files, or an error if that name is forbidden.
pub fn with_paths_as_tables(
    state: &SessionState,
    is_path: impl Fn(&str) -> Result<bool> + Send + Sync + 'static,
) -> SessionState {
    let paths = Arc::new(Paths { state: state.clone(), is_path: Box::new(is_path) });
    let ctx = SessionContext::new_with_state(state.clone());
    ctx.register_catalog_list(Arc::new(DynamicFileCatalog::new(state.catalog_list().clone(), paths)));
    ctx.state()
}

type IsPath = Box<dyn Fn(&str) -> Result<bool> + Send + Sync>;

struct Paths {
    state: SessionState,
    is_path: IsPath,
}

impl std::fmt::Debug for Paths {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Paths")
    }
}

#[async_trait]
impl UrlTableFactory for Paths {
    async fn try_new(&self, path: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if !(self.is_path)(path)? {
            return Ok(None);
        }
        Ok(FileTable::open_path(path, &self.state).await?.map(|table| Arc::new(table) as _))
    }
}

#[derive(Debug)]
struct ExternalTables;

#[async_trait]
impl TableProviderFactory for ExternalTables {
    async fn create(&self, session: &dyn Session, command: &CreateExternalTable) -> Result<Arc<dyn TableProvider>> {
        // An unbounded table is a stream, such as a named pipe. A `FileTable` would need to read it twice.
        if command.unbounded {
            return DefaultTableFactory::new().create(session, command).await;
        }
        Ok(Arc::new(FileTable::open_external(command, session).await?))
    }
}
