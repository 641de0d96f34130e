//! Profiles a table's CSV, JSON or Excel files, and checks that the table's column types can hold the files' values.
//!
//! Profiling reads the whole file, so each profile is cached for as long as its file is unchanged.

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{exec_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt, stream};
use gbm_formats::{FileReader, Profile, ReadOptions, Table, TextFormat};
use lru::LruCache;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::file_set::FileSet;
use super::stored_file::StoredFile;
use super::types::{can_hold, changed_type_error};
use crate::format::Format;
use crate::listing::ListedFile;
use crate::tasks::join_task;
use crate::warnings::warn;

const MAX_CACHED_FILES: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();
/// A file is profiled with one more thread for each this many bytes. Less work does not repay starting a thread.
const BYTES_PER_THREAD: u64 = 2 << 20;

#[derive(PartialEq, Eq, Hash)]
struct CacheKey {
    /// The file's store, location, size, modification time and compression, as text.
    file_version: String,
    format: TextFormat,
    options: ReadOptions,
}

static PROFILES: LazyLock<Mutex<LruCache<CacheKey, Arc<Profile>>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(MAX_CACHED_FILES)));

/// Profiles the files, and combines them into one table. The table has the `declared` columns, or else those of the
/// files.
pub(super) async fn profile_table(
    files: &FileSet,
    listed: &[ListedFile],
    declared: Option<&Schema>,
    session: &dyn Session,
) -> Result<Table> {
    let (options, n_threads) = (files.read_options(session)?, session.config().target_partitions());
    let profile = |file: ListedFile| profile(files, file, options.clone(), n_threads, session);
    // Twice as many files as threads are in progress, because opening a small file takes as long as reading it.
    let profiles: Vec<Arc<Profile>> =
        stream::iter(listed.to_vec()).map(profile).buffered(2 * n_threads).try_collect().await?;
    let named: Vec<(&str, &Profile)> =
        listed.iter().zip(&profiles).map(|(file, profile)| (&*file.display_path, &**profile)).collect();
    for (file, profile) in &named {
        profile.warnings.iter().for_each(|warning| warn(session, &format!("{file}: {warning}.")));
    }
    for file in listed.iter().filter(|file| file.meta.size == 0 && listed.len() > 1) {
        warn(session, &format!("{} is empty.", file.display_path));
    }
    Table::join(&named, declared).map_err(|cause| plan_datafusion_err!("{cause}"))
}

/// Returns one file's profile, from the cache if it is there.
async fn profile(
    files: &FileSet,
    file: ListedFile,
    options: ReadOptions,
    max_threads: usize,
    session: &dyn Session,
) -> Result<Arc<Profile>> {
    let format_by_name = Format::of_file(file.name()).filter(|format| format.is_compatible_with(files.format));
    let format = format_by_name.unwrap_or(files.format).as_text().expect("only text formats are profiled");
    let (store_url, compression) = (files.store_url()?, files.options.get("format.compression"));
    let file_version = format!("{store_url} {:?} {compression:?}", file.meta);
    let key = CacheKey { file_version, format, options: options.clone() };
    if let Some(profile) = PROFILES.lock().get(&key) {
        return Ok(profile.clone());
    }
    let cancelled = CancellationToken::new();
    let _cancel_when_dropped = cancelled.clone().drop_guard();
    let n_threads = max_threads.min(1 + (file.meta.size / BYTES_PER_THREAD) as usize);
    let source = StoredFile::new(session.runtime_env().object_store(&store_url)?, file.meta, compression, cancelled)?;
    let profile =
        join_task(SpawnedTask::spawn_blocking(move || gbm_formats::profile(&source, format, &options, n_threads)))
            .await?;
    let profile =
        Arc::new(profile.map_err(|cause| exec_datafusion_err!("cannot read {}: {cause}", file.display_path))?);
    PROFILES.lock().put(key, profile.clone());
    Ok(profile)
}

/// The columns that a table expects its files to have.
pub(super) struct ExpectedColumns<'a> {
    pub fields: &'a [FieldRef],
    /// The positions of the columns that the query reads. Those beyond `fields` are partition columns.
    pub used: &'a [usize],
    /// Whether the user declared the columns. Otherwise they were inferred when the table was opened.
    pub is_declared: bool,
}

/// Returns a reader for each file. Fails if a column that the query reads cannot hold the files' current values.
pub(super) async fn readers(
    files: &FileSet,
    listed: &[ListedFile],
    columns: ExpectedColumns<'_>,
    session: &dyn Session,
) -> Result<Vec<FileReader>> {
    let schema = Schema::new(columns.fields.to_vec());
    let table = match columns.is_declared {
        true => profile_table(files, listed, Some(&schema), session).await?,
        false => profile_table(files, listed, None, session).await?.select(&schema),
    };
    for &position in columns.used.iter().filter(|&&position| position < columns.fields.len()) {
        let (field, current) = (&columns.fields[position], &table.columns[position]);
        let (expected_type, current_type) = (field.data_type(), current.field.data_type());
        // An ambiguous column can still be read as text, unless it has no type at all.
        let is_read_as_text = expected_type.is_string() && current_type != &DataType::Null;
        if let Some(ambiguity) = current.ambiguity.as_ref().filter(|_| !is_read_as_text) {
            return plan_err!("{ambiguity}");
        }
        if !columns.is_declared && !can_hold(expected_type, current_type) {
            return Err(changed_type_error(field, current_type));
        }
        if let Some(warning) =
            current.warning.as_ref().filter(|_| !columns.is_declared || current.is_missing_in_some_file)
        {
            warn(session, warning);
        }
    }
    Ok(table.readers)
}
