//! The DataFusion session in which one client's queries of the system catalog are planned.

use std::sync::Arc;

use datafusion::catalog::{CatalogProvider, CatalogProviderList, MemorySchemaProvider, SchemaProvider};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionContext;
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::setup_pg_catalog;
use gbm_sql::Cancellation;
use parking_lot::Mutex;

use super::functions::{register_catalog_functions, register_session_functions};
use super::layered::LayeredSchema;
use crate::settings::Settings;

/// It lasts as long as the client's session, so that a table keeps its id from one query to the next. It sees the
/// client's tables, but cannot query a file by path.
pub struct CatalogContext {
    ctx: SessionContext,
    catalogs: Arc<LatestCatalogs>,
}

impl CatalogContext {
    /// `session` has the client's settings, and `state` is that of the first query.
    pub fn build(session: &SessionContext, state: &SessionState, settings: &Settings) -> Result<Self> {
        let catalogs = Arc::new(LatestCatalogs(state.catalog_list().clone().into()));
        let builder = SessionStateBuilder::new()
            .with_default_features()
            .with_config(session.copied_config().with_target_partitions(1))
            .with_runtime_env(session.runtime_env());
        let ctx = SessionContext::new_with_state(builder.with_catalog_list(catalogs.clone()).build());
        let database = &state.config_options().catalog.default_catalog;
        setup_pg_catalog(&ctx, database, EmptyContextProvider).map_err(|error| *error)?;
        register_session_functions(&ctx, settings);
        register_catalog_functions(&ctx);
        // The `pg_settings` of datafusion-pg-catalog lacks settings that JDBC needs, so another table hides it.
        let upper = Arc::new(MemorySchemaProvider::new());
        upper.register_table("pg_settings".into(), ctx.read_batch(settings.to_batch()?)?.into_view())?;
        let missing = || internal_datafusion_err!("there is no pg_catalog");
        let catalog = catalogs.catalog(database).ok_or_else(missing)?;
        let lower = catalog.schema("pg_catalog").ok_or_else(missing)?;
        catalog.register_schema("pg_catalog", Arc::new(LayeredSchema { upper, lower }))?;
        Ok(Self { ctx, catalogs })
    }

    /// Returns the state for a query that sees the tables of `statement_state`.
    pub fn state_for(&self, statement_state: &SessionState) -> SessionState {
        *self.catalogs.0.lock() = statement_state.catalog_list().clone();
        let mut state = self.ctx.state();
        state.config_mut().options_mut().catalog = statement_state.config_options().catalog.clone();
        statement_state
            .config()
            .get_extension::<Cancellation>()
            .into_iter()
            .for_each(|token| state.config_mut().set_extension(token));
        state
    }
}

/// The catalogs of the latest query.
#[derive(Debug)]
struct LatestCatalogs(Mutex<Arc<dyn CatalogProviderList>>);

impl CatalogProviderList for LatestCatalogs {
    fn register_catalog(&self, name: String, catalog: Arc<dyn CatalogProvider>) -> Option<Arc<dyn CatalogProvider>> {
        self.0.lock().register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        self.0.lock().catalog_names()
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        self.0.lock().catalog(name)
    }
}
