//! A database on a disk: a SQLite file with the catalog, and a folder of data files.
//!
//! A commit syncs its new data files first, and then names them in one SQLite transaction. So after a crash the catalog
//! is either the old one or the new one, and every file that it names is whole.

pub mod data_file;
mod format;

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::error::Result;
use gbm_postgres_types::{SqlState, sql_error};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, params};

use self::data_file::{DataFile, DataFolder, sync};
use self::format::{FormatResult, StoredEntry, files_of, key_columns};
use crate::catalog::{Catalog, Changes, Entry};

/// The version of the folder's format, which SQLite keeps as its `user_version`.
const FORMAT_VERSION: i32 = 1;
const CATALOG_FILE: &str = "catalog.sqlite";
const DATA_FOLDER: &str = "data";

const CREATE_CATALOG: &str = "
    CREATE TABLE entries (
        kind TEXT NOT NULL, schema TEXT NOT NULL, name TEXT NOT NULL,
        definition TEXT NOT NULL, columns BLOB, is_from_setup INTEGER NOT NULL,
        PRIMARY KEY (kind, schema, name))";
/// A journal that is kept between commits has its room already, so a table can be dropped from a full disk. Unlike a
/// write-ahead log, it also lets a program with no right to write read the catalog.
const SETTINGS: &str = "PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL; PRAGMA fullfsync = true";

pub struct Folder {
    pub path: PathBuf,
    pub data: DataFolder,
    connection: Mutex<Connection>,
    /// The open folder, whose lock keeps out other processes. The system frees it however this process ends.
    _lock: File,
}

impl Folder {
    /// Opens a database, and returns its catalog. A folder that is missing or empty becomes a new database.
    pub fn open(path: &Path) -> FormatResult<(Self, Catalog)> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let path = path.canonicalize()?;
        let _lock = File::open(&path)?;
        _lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => "another gbm has it open. If that is a server, connect to it with psql".into(),
            TryLockError::Error(cause) => format!("it cannot be locked: {cause}"),
        })?;
        let (catalog_file, data) = (path.join(CATALOG_FILE), DataFolder(path.join(DATA_FOLDER)));
        if !catalog_file.exists() && fs::read_dir(&path)?.next().is_some() {
            return Err(format!("it holds other files, and no {CATALOG_FILE}. Name a new or empty folder").into());
        }
        let connection = Connection::open(&catalog_file)?;
        connection.execute_batch(SETTINGS)?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            FORMAT_VERSION => {}
            0 if !data.0.exists() => connection
                .execute_batch(&format!("BEGIN; {CREATE_CATALOG}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT"))?,
            ..FORMAT_VERSION => return Err(format!("its {CATALOG_FILE} is damaged. Restore it from a copy").into()),
            later => return Err(format!("it has the format {later}, from a later release. Upgrade gbm").into()),
        }
        if !data.0.exists() {
            DirBuilder::new().mode(0o700).create(&data.0)?;
            path.ancestors().take(2).try_for_each(sync)?;
        }
        let catalog = read_catalog(&connection, &data)?;
        data.delete_all_but(&files_by_name(catalog.0.values()).into_keys().collect())?;
        Ok((Self { path, data, connection: connection.into(), _lock }, catalog))
    }

    /// Stores the changes to a catalog. The files that it no longer needs are deleted when their last reader ends.
    pub fn commit(&self, old: &Catalog, changes: &Changes) -> Result<()> {
        let old_files = files_by_name(changes.keys().filter_map(|key| old.0.get(key)));
        let new_files = files_by_name(changes.values().flatten());
        let (added, removed) = (difference(&new_files, &old_files), difference(&old_files, &new_files));
        self.data.sync(&added)?;
        added.iter().for_each(|file| file.set_listed(true));
        if let Err(cause) = self.write_entries(changes) {
            // After any other error the commit may have reached the disk, so its files stay until the next start.
            let is_full =
                cause.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) == Some(ErrorCode::DiskFull);
            added.iter().for_each(|file| file.set_listed(!is_full));
            let state = if is_full { SqlState::DISK_FULL } else { SqlState::IO_ERROR };
            return Err(sql_error(state, format!("cannot write to the database folder: {cause}")));
        }
        removed.iter().for_each(|file| file.set_listed(false));
        Ok(())
    }

    fn write_entries(&self, changes: &Changes) -> FormatResult<()> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        for (key, entry) in changes {
            let [kind, schema, name] = key_columns(key);
            transaction.execute("DELETE FROM entries WHERE (kind, schema, name) = (?, ?, ?)", [kind, schema, name])?;
            if let Some(entry) = entry {
                let StoredEntry { definition, columns, is_from_setup } = StoredEntry::from_entry(entry)?;
                let values = params![kind, schema, name, definition, columns, is_from_setup];
                transaction.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", values)?;
            }
        }
        Ok(transaction.commit()?)
    }
}

fn read_catalog(connection: &Connection, data: &DataFolder) -> FormatResult<Catalog> {
    let mut query = connection.prepare("SELECT schema, name, definition, columns, is_from_setup FROM entries")?;
    let (mut rows, mut catalog) = (query.query([])?, Catalog::default());
    while let Some(row) = rows.next()? {
        let stored = StoredEntry { definition: row.get(2)?, columns: row.get(3)?, is_from_setup: row.get(4)? };
        let (key, entry) = stored.into_entry(row.get(0)?, row.get(1)?, data)?;
        catalog.0.insert(key, Arc::new(entry));
    }
    Ok(catalog)
}

type FilesByName<'a> = HashMap<&'a str, &'a DataFile>;

fn files_by_name<'a>(entries: impl Iterator<Item = &'a Arc<Entry>>) -> FilesByName<'a> {
    entries.flat_map(|entry| files_of(entry)).map(|file| (file.name(), file)).collect()
}

fn difference<'a>(files: &FilesByName<'a>, others: &FilesByName) -> Vec<&'a DataFile> {
    files.iter().filter(|(name, _)| !others.contains_key(*name)).map(|(_, &file)| file).collect()
}
