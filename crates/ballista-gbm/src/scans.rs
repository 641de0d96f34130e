//! Rewrites each table scan of a plan so that it reads the same rows on a cluster as it would in the client.

use std::sync::Arc;

use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{TableReference, plan_err};
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::listing::{ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use datafusion::object_store::path::Path;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use gbm_files::{FileTable, Snapshot};

use crate::limits::MAX_MESSAGE_BYTES;

/// Returns the plan with every table in a form that can be sent to the scheduler.
///
/// The executors read files themselves. The client reads any other table, such as `range(10)`, and sends its rows.
pub async fn with_sendable_scans(plan: LogicalPlan, session: &dyn Session) -> Result<LogicalPlan> {
    let mut scans = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            scans.push(scan.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    for scan in &mut scans {
        let table = source_as_provider(&scan.source)?;
        let sendable = match (table.downcast_ref::<ListingTable>(), table.downcast_ref::<FileTable>()) {
            (Some(files), _) if has_sendable_format(files) => expand_globs(files, session).await?,
            (_, Some(files)) if files.is_shared() => {
                Some(Arc::new(files.snapshot(scan.projection.as_ref(), session).await?) as _)
            }
            _ => (table.is::<MemTable>() || table.is::<Snapshot>()).then(|| table.clone()),
        };
        scan.source = provider_as_source(match sendable {
            Some(sendable) => sendable,
            None => {
                let rows = read_into_memory(scan, table.as_ref(), session).await?;
                // The new table has only the columns and rows that the scan asked for.
                (scan.projection, scan.filters) = (None, Vec::new());
                Arc::new(rows)
            }
        });
        // A column's qualifier is sent as text and parsed again, so 'sales.csv' arrives as the table `csv` in the
        // schema `sales`. The scan's name must be parsed in the same way, or its columns would not be found.
        scan.table_name = TableReference::parse_str_normalized(&scan.table_name.to_string(), true);
    }
    let mut scans = scans.into_iter();
    let replaced = plan.transform_down_with_subqueries(|node| match node {
        LogicalPlan::TableScan(scan) => Ok(Transformed::yes(LogicalPlan::TableScan(scans.next().unwrap_or(scan)))),
        other => Ok(Transformed::no(other)),
    })?;
    Ok(replaced.data)
}

/// Returns whether the executors will decode the files correctly. An encoded plan loses a file's compression, a CSV
/// file's line terminator, and the fact that a JSON file is one array.
fn has_sendable_format(table: &ListingTable) -> bool {
    let format = &table.options().format;
    !format.compression_type().is_some_and(|compression| compression.is_compressed())
        && format.downcast_ref::<CsvFormat>().is_none_or(|csv| csv.options().terminator.is_none())
        && format.downcast_ref::<JsonFormat>().is_none_or(|json| json.options().newline_delimited)
}

/// Returns the table with each pattern replaced by the files that it matches. An encoded plan keeps the folder of
/// `sales/2024-*.parquet`, but loses the pattern.
///
/// Returns `None` if naming the files would lose partition columns, or if a pattern matches none of its folder's files.
async fn expand_globs(table: &ListingTable, session: &dyn Session) -> Result<Option<Arc<dyn TableProvider>>> {
    let options = table.options();
    let list = async |url: &ListingTableUrl| -> Result<Vec<Path>> {
        let store = session.runtime_env().object_store(url)?;
        let files = url.list_all_files(session, store.as_ref(), &options.file_extension).await?;
        files.map_ok(|file| file.location).try_collect().await
    };
    let mut paths = Vec::new();
    for url in table.table_paths() {
        let folder = ListingTableUrl::try_new(url.get_url().clone(), None)?;
        if url.get_glob().is_none() {
            paths.push(folder);
            continue;
        }
        let mut matching_files = list(url).await?;
        let mut folder_files = list(&folder).await?;
        matching_files.sort();
        folder_files.sort();
        if matching_files == folder_files {
            paths.push(folder);
        } else if options.table_partition_cols.is_empty() && !matching_files.is_empty() {
            for file in matching_files {
                let mut file_url = url.get_url().clone();
                file_url.set_path(&file.as_ref().replace('%', "%25"));
                paths.push(ListingTableUrl::try_new(file_url, None)?);
            }
        } else {
            return Ok(None);
        }
    }
    if &paths == table.table_paths() {
        return Ok(Some(Arc::new(table.clone())));
    }
    let n_file_columns = table.schema().fields().len() - options.table_partition_cols.len();
    let schema = Arc::new(table.schema().project(&(0..n_file_columns).collect::<Vec<_>>())?);
    let config = ListingTableConfig::new_with_multi_paths(paths).with_listing_options(options.clone());
    Ok(Some(Arc::new(ListingTable::try_new(config.with_schema(schema))?)))
}

/// Reads a table into the client's memory. It reads only the columns in use, since a database may deny access to
/// others.
async fn read_into_memory(scan: &TableScan, table: &dyn TableProvider, session: &dyn Session) -> Result<MemTable> {
    let plan = table.scan(session, scan.projection.as_ref(), &scan.filters, scan.fetch).await?;
    let (schema, mut stream) = (plan.schema(), execute_stream(plan, session.task_ctx())?);
    let (mut batches, mut bytes) = (Vec::new(), 0);
    while let Some(batch) = stream.try_next().await? {
        bytes += batch.get_array_memory_size();
        if bytes > MAX_MESSAGE_BYTES as usize {
            return plan_err!("'{}' is too large to send to a cluster. Put it in a Parquet file", scan.table_name);
        }
        batches.push(batch);
    }
    MemTable::try_new(schema, vec![batches])
}
