//! Profiles a table's CSV, JSON or Excel files, and checks that its columns can hold what they hold.
//!
//! A profile takes a pass over the whole file, so it is kept for as long as the file is unchanged.

use std::collections::HashMap;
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

use super::schemas::{changed_type, holds};
use super::source::StoredFile;
use super::table::FileSet;
use crate::format::Format;
use crate::listing::{ListedFile, joined, url_of};
use crate::warn;

const MAX_CACHED_FILES: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();
/// A smaller share of a file is not worth a thread.
const BYTES_PER_THREAD: u64 = 2 << 20;
/// The options that DataFusion's writers take, and that mean nothing to these readers.
const NOT_FOR_READING: [&str; 9] = [
    "compression",
    "compression_level",
    "double_quote",
    "ignore_leading_whitespace",
    "ignore_trailing_whitespace",
    "newline_delimited",
    "quote_style",
    "schema_infer_max_rec",
    "time_format",
];

/// A file's version, and how it is read.
type Key = (String, TextFormat, ReadOptions);
static PROFILES: LazyLock<Mutex<LruCache<Key, Arc<Profile>>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(MAX_CACHED_FILES)));

/// Returns the readers' options, and refuses a name that no reader or writer knows.
pub(super) fn read_options(files: &FileSet, session: &dyn Session) -> Result<ReadOptions> {
    let mut options = ReadOptions::default();
    let has_header = ("has_header".to_owned(), session.config_options().catalog.has_header.to_string());
    let mut given =
        Vec::from_iter(files.options.iter().map(|(name, value)| (name.replacen("format.", "", 1), value.clone())));
    given.sort();
    for (name, value) in [has_header].iter().chain(&given) {
        if !options.set(name, value).map_err(|cause| plan_datafusion_err!("{cause}"))?
            && !NOT_FOR_READING.contains(&name.as_str())
        {
            return plan_err!(
                "there is no option {name}. Some are: delimiter, has_header, skip_rows, skip_footer, encoding, \
                 date_format, decimal_mark, null_values and sheet"
            );
        }
    }
    Ok(options)
}

/// Returns the options with which `INSERT` writes files that the table then reads.
pub(super) fn write_options(files: &FileSet) -> Result<HashMap<String, String>> {
    let mut options = files.options.clone();
    if let Some(name) = ["skip_rows", "skip_footer", "encoding", "decimal_mark", "sheet"]
        .into_iter()
        .find(|name| options.contains_key(&format!("format.{name}")))
    {
        return plan_err!("INSERT cannot write the files of a table that has the option {name}. Use COPY");
    }
    options.remove("format.null_values");
    Ok(options)
}

/// Profiles the files, and joins them as a table with the `declared` columns, or else with their own.
pub(super) async fn join(
    files: &FileSet,
    listed: &[ListedFile],
    declared: Option<&Schema>,
    session: &dyn Session,
) -> Result<Table> {
    let (options, n_threads) = (read_options(files, session)?, session.config().target_partitions());
    let profile = |file: ListedFile| profile(files, file, options.clone(), n_threads, session);
    // A small file spends as long waiting to be opened as being read.
    let profiles: Vec<Arc<Profile>> =
        stream::iter(listed.to_vec()).map(profile).buffered(2 * n_threads).try_collect().await?;
    let named: Vec<(&str, &Profile)> =
        listed.iter().zip(&profiles).map(|(file, profile)| (&*file.shown, &**profile)).collect();
    for (file, profile) in &named {
        profile.warnings.iter().for_each(|warning| warn(session, &format!("{file}: {warning}.")));
    }
    for file in listed.iter().filter(|file| file.meta.size == 0 && listed.len() > 1) {
        warn(session, &format!("{} is empty.", file.shown));
    }
    Table::join(&named, declared).map_err(|cause| plan_datafusion_err!("{cause}"))
}

async fn profile(
    files: &FileSet,
    file: ListedFile,
    options: ReadOptions,
    max_threads: usize,
    session: &dyn Session,
) -> Result<Arc<Profile>> {
    let format = Format::of_file(file.name()).filter(|found| found.is_like(files.format)).unwrap_or(files.format);
    let format = format.as_text().expect("only the formats of text are profiled");
    let (store_url, compression) = (url_of(&files.places[0])?.object_store(), files.options.get("format.compression"));
    let key = (format!("{store_url} {:?} {compression:?}", file.meta), format, options.clone());
    if let Some(profile) = PROFILES.lock().get(&key) {
        return Ok(profile.clone());
    }
    let cancelled = CancellationToken::new();
    let _cancel_when_dropped = cancelled.clone().drop_guard();
    let n_threads = max_threads.min(1 + (file.meta.size / BYTES_PER_THREAD) as usize);
    let source = StoredFile::new(session.runtime_env().object_store(&store_url)?, file.meta, compression, cancelled)?;
    let profile =
        joined(SpawnedTask::spawn_blocking(move || gbm_formats::profile(&source, format, &options, n_threads))).await?;
    let profile = Arc::new(profile.map_err(|cause| exec_datafusion_err!("cannot read {}: {cause}", file.shown))?);
    PROFILES.lock().put(key, profile.clone());
    Ok(profile)
}

/// The columns that a table expects of its files.
pub(super) struct Columns<'a> {
    pub fields: &'a [FieldRef],
    /// The positions of those that the query reads.
    pub used: &'a [usize],
    pub is_declared: bool,
}

/// Returns a reader for each file, if the columns in use can hold what the files hold now.
pub(super) async fn readers(
    files: &FileSet,
    listed: &[ListedFile],
    columns: Columns<'_>,
    session: &dyn Session,
) -> Result<Vec<FileReader>> {
    let schema = Schema::new(columns.fields.to_vec());
    let table = match columns.is_declared {
        true => join(files, listed, Some(&schema), session).await?,
        false => join(files, listed, None, session).await?.select(&schema),
    };
    for &position in columns.used.iter().filter(|&&position| position < columns.fields.len()) {
        let (field, found) = (&columns.fields[position], &table.columns[position]);
        let (wanted, found_type) = (field.data_type(), found.field.data_type());
        if let Some(ambiguity) =
            found.ambiguity.as_ref().filter(|_| !wanted.is_string() || found_type == &DataType::Null)
        {
            return plan_err!("{ambiguity}");
        }
        if !columns.is_declared && !holds(wanted, found_type) {
            return Err(changed_type(field, found_type));
        }
        if let Some(warning) = found.warning.as_ref().filter(|_| !columns.is_declared || found.is_lacking) {
            warn(session, warning);
        }
    }
    Ok(table.readers)
}
