//! The files that hold rows and models. Each is written once, and is deleted when nothing refers to it any more.

use std::collections::HashSet;
use std::error::Error;
use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::arrow::buffer::Buffer;
use datafusion::error::{DataFusionError, Result};
use gbm_postgres_types::{SqlState, sql_error};
use memmap2::Mmap;
use uuid::Uuid;

/// The extension of Arrow's streaming format.
pub const ROWS_EXTENSION: &str = "arrows";
pub const MODEL_EXTENSION: &str = "gbm";

/// The folder that holds a database's data files.
pub struct DataFolder(pub PathBuf);

impl DataFolder {
    /// Creates an empty file, which is deleted on drop unless a commit has listed it in the catalog.
    pub fn create(&self, extension: &str) -> Result<(DataFile, File)> {
        let path = self.0.join(format!("{}.{extension}", Uuid::new_v4()));
        let handle = File::create_new(&path).map_err(|cause| self.write_error(cause))?;
        Ok((DataFile { path, bytes: 0, is_listed: false.into(), contents: OnceLock::new() }, handle))
    }

    /// Returns a file that the catalog lists, or `None` if no data file can have such a name.
    pub fn listed(&self, name: &str, bytes: u64) -> Option<DataFile> {
        let path = self.0.join(name);
        is_data_file(name).then(|| DataFile { path, bytes, is_listed: true.into(), contents: OnceLock::new() })
    }

    /// Deletes the data files that are not `listed`. A process that was killed leaves such files behind.
    pub fn delete_all_but(&self, listed: &HashSet<&str>) -> io::Result<()> {
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            if entry.file_name().to_str().is_some_and(|name| is_data_file(name) && !listed.contains(name)) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// Makes some new files, and their names, last through a loss of power.
    pub fn sync(&self, files: &[&DataFile]) -> Result<()> {
        let paths = files.iter().map(|file| &file.path).chain((!files.is_empty()).then_some(&self.0));
        paths.into_iter().try_for_each(|path| sync(path)).map_err(|cause| self.write_error(cause))
    }

    pub fn write_error(&self, cause: impl Error + 'static) -> DataFusionError {
        let mut causes = std::iter::successors(Some(&cause as &dyn Error), |&cause| cause.source());
        let io_error = causes.find_map(|cause| cause.downcast_ref::<io::Error>());
        let is_full = io_error.is_some_and(|error| error.kind() == io::ErrorKind::StorageFull);
        let reason = io_error.map_or(cause.to_string(), io::Error::to_string);
        let state = if is_full { SqlState::DISK_FULL } else { SqlState::IO_ERROR };
        sql_error(state, format!("cannot write to the database folder: {reason}"))
    }
}

pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn is_data_file(name: &str) -> bool {
    let is_ours =
        |(id, extension)| Uuid::parse_str(id).is_ok() && [ROWS_EXTENSION, MODEL_EXTENSION].contains(&extension);
    name.split_once('.').is_some_and(is_ours)
}

pub struct DataFile {
    path: PathBuf,
    /// The size of the finished file.
    pub bytes: u64,
    /// Whether the catalog on the disk refers to the file, or may do so.
    is_listed: AtomicBool,
    contents: OnceLock<Buffer>,
}

impl DataFile {
    pub fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).expect("the name is an id and an extension")
    }

    pub fn set_listed(&self, is_listed: bool) {
        self.is_listed.store(is_listed, Relaxed);
    }

    /// Maps the file into memory. The buffer stays valid after the file has been deleted.
    pub fn contents(&self) -> Result<Buffer> {
        if let Some(contents) = self.contents.get() {
            return Ok(contents.clone());
        }
        // SAFETY: a finished file is never written again, and the folder's lock keeps out our other processes.
        let mapped = File::open(&self.path).and_then(|file| unsafe { Mmap::map(&file) });
        let mapped = mapped.map_err(|cause| self.damage_error(cause))?;
        if mapped.len() as u64 != self.bytes {
            return Err(self.damage_error(format!("it has {} bytes, and should have {}", mapped.len(), self.bytes)));
        }
        Ok(self.contents.get_or_init(|| bytes::Bytes::from_owner(mapped).into()).clone())
    }

    pub fn damage_error(&self, cause: impl Display) -> DataFusionError {
        let advice = "Restore the folder from a copy, or drop the table or model and make it again";
        sql_error(SqlState::DATA_CORRUPTED, format!("cannot read {}: {cause}. {advice}", self.path.display()))
    }
}

impl Drop for DataFile {
    fn drop(&mut self) {
        if !*self.is_listed.get_mut() {
            // A file that stays is deleted when the database is next opened.
            _ = fs::remove_file(&self.path);
        }
    }
}
