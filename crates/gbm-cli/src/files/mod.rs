//! Files as tables: by their path in a query, or through `CREATE EXTERNAL TABLE`.

mod dialect;
mod pattern;
mod tidy;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{DynamicFileCatalog, Session, TableProvider, TableProviderFactory, UrlTableFactory};
use datafusion::common::{GetExt, internal_datafusion_err, plan_err};
use datafusion::datasource::file_format::csv::{CsvFormat, CsvFormatFactory};
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableConfigExt, ListingTableUrl,
};
use datafusion::datasource::listing_table_factory::ListingTableFactory;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;
use datafusion::prelude::SessionContext;

use self::dialect::Dialect;
use self::tidy::Tidy;
use crate::root;
use crate::watch::Watch;

type Table = Arc<dyn TableProvider>;

pub fn register(ctx: &SessionContext) -> Result<()> {
    let weak = ctx.state_weak_ref();
    let by_path = Arc::new(ByPath(Box::new(move || weak.upgrade().map(|state| state.read().clone()))));
    ctx.register_catalog_list(Arc::new(DynamicFileCatalog::new(ctx.state().catalog_list().clone(), by_path)));
    let state = ctx.state_ref();
    let mut state = state.write();
    state.table_factories_mut().insert("CSV".into(), Arc::new(ExternalCsv));
    state.register_file_format(Arc::new(TabSeparated("tsv")), true)?;
    state.register_file_format(Arc::new(TabSeparated("txt")), true)
}

/// CSV with tabs, under an extension of its own.
#[derive(Debug)]
struct TabSeparated(&'static str);

impl GetExt for TabSeparated {
    fn get_ext(&self) -> String {
        self.0.into()
    }
}

impl FileFormatFactory for TabSeparated {
    fn create(&self, session: &dyn Session, options: &HashMap<String, String>) -> Result<Arc<dyn FileFormat>> {
        let mut options = options.clone();
        options.entry("format.delimiter".into()).or_insert("\t".into());
        CsvFormatFactory::new().create(session, &options)
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        Arc::new(CsvFormat::default().with_delimiter(b'\t'))
    }
}

/// Opens `FROM 'sales.csv'`. It holds a way to the session's present state.
struct ByPath(Box<dyn Fn() -> Option<SessionState> + Send + Sync>);

impl std::fmt::Debug for ByPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("ByPath")
    }
}

#[async_trait]
impl UrlTableFactory for ByPath {
    async fn try_new(&self, path: &str) -> Result<Option<Table>> {
        let state = &self.0().ok_or_else(|| internal_datafusion_err!("the session has ended"))?;
        root::check(path, state)?;
        let url =
            if Path::new(path).is_file() { pattern::exactly(path.as_ref()) } else { ListingTableUrl::parse(path) };
        let Ok(url) = url else { return Ok(None) };
        // To DataFusion, `**` stands for no folder at all.
        let is_deep = url.get_glob().is_some() && path.contains("**");
        if !is_deep && let Ok(config) = ListingTableConfig::new(url).infer_options(state).await {
            return open(config, state).await.map(Some);
        }
        let Some(matches) = pattern::expand(path)? else { return Ok(None) };
        let config = ListingTableConfig::new_with_multi_paths(matches.paths.clone());
        let Ok(config) = config.infer_options(state).await else { return Ok(None) };
        matches.narrow(open(config, state).await?).map(Some)
    }
}

async fn open(config: ListingTableConfig, state: &SessionState) -> Result<Table> {
    let plain = listing(config.clone(), state).await;
    reread(plain, config, Dialect::default(), state).await
}

async fn listing(config: ListingTableConfig, state: &SessionState) -> Result<Table> {
    let config = config.infer_partitions_from_path(state).await?.infer_schema(state).await?;
    Ok(Arc::new(ListingTable::try_new(config)?))
}

/// The `plain` table if it has columns to show, and otherwise its CSV files in the dialect that they seem to have.
async fn reread(
    plain: Result<Table>,
    mut config: ListingTableConfig,
    given: Dialect,
    state: &SessionState,
) -> Result<Table> {
    let is_asked = given != Dialect::default();
    if !is_asked && plain.as_ref().is_ok_and(|table| dialect::reads_well(table.as_ref())) {
        return plain;
    }
    let Some(mut tidy) = Tidy::new(&config, given, state).await? else { return plain };
    let delimiter = tidy.options.delimiter;
    if let Some((warning, watch)) = tidy.sniff()?.zip(state.config().get_extension::<Watch>()) {
        watch.notes.warning(&warning);
    }
    if tidy.dialect == Dialect::default() && tidy.options.delimiter != delimiter {
        // DataFusion's own reader is parallel, and runs on a cluster.
        let format = Arc::new(CsvFormat::default().with_options(tidy.options.clone()));
        config.options = config.options.map(|options| ListingOptions { format, ..options });
        if let Ok(table) = listing(config, state).await {
            return Ok(table);
        }
    } else if tidy.dialect == Dialect::default() && plain.is_ok() {
        return plain;
    }
    tidy.into_table(None, state).await
}

/// `STORED AS CSV`, with the options `skip_rows` and `encoding` beside DataFusion's.
#[derive(Debug)]
struct ExternalCsv;

#[async_trait]
impl TableProviderFactory for ExternalCsv {
    async fn create(&self, session: &dyn Session, command: &CreateExternalTable) -> Result<Table> {
        let state = session.as_any().downcast_ref().ok_or_else(|| internal_datafusion_err!("no session"))?;
        let mut command = command.clone();
        let given = Dialect::take_options(&mut command.options)?;
        let plain = ListingTableFactory::new().create(session, &command).await;

        let paths = command.locations.iter().map(ListingTableUrl::parse).collect::<Result<_>>()?;
        let options = ListingOptions::new(CsvFormatFactory::new().create(session, &command.options)?);
        let config =
            ListingTableConfig::new_with_multi_paths(paths).with_listing_options(options.with_file_extension(""));
        let columns = Some(command.schema.inner().clone()).filter(|schema| !schema.fields().is_empty());
        let has_folders = !command.table_partition_cols.is_empty();
        if columns.is_none() && command.options.is_empty() && !has_folders {
            return reread(plain, config, given, state).await;
        }
        if given == Dialect::default() {
            return plain;
        }
        if has_folders {
            return plan_err!("the options skip_rows and encoding cannot be used with PARTITIONED BY");
        }
        match Tidy::new(&config, given, state).await? {
            Some(tidy) => tidy.into_table(columns, state).await,
            None => plain,
        }
    }
}
