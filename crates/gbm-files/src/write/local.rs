//! Publishes files to a local disk. They are written under a hidden name and synced, and then renamed into place.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use datafusion::object_store::ObjectMeta;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::destination::Destination;
use super::folder::is_written_by_copy;
use super::publication::{Publication, check_cancelled};
use super::spool::Draft;
use crate::versions::replace_beside_readers;

const HIDDEN_PREFIX: &str = ".draft-";

/// Returns the folder for the spool. It is on the destination's disk if possible, because the system's temporary folder
/// may be small or in memory.
pub(super) fn spool_folder(destination: &Destination) -> PathBuf {
    match destination.local_path() {
        Some(path) if !is_device(&path) => nearest_existing_folder(&resolve_links(&path)).into(),
        _ => std::env::temp_dir(),
    }
}

/// Returns whether a path is a pipe or a device, such as `/dev/stdout`. Those are written to, and never replaced.
fn is_device(path: &Path) -> bool {
    path.starts_with("/dev/fd")
        || path.parent() == Some(Path::new("/dev"))
        || path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Follows symbolic links, so that `COPY` replaces a link's target rather than the link.
fn resolve_links(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.components().collect())
}

/// Returns `path` or its nearest ancestor that is an existing folder. Missing folders are created only on success.
fn nearest_existing_folder(path: &Path) -> &Path {
    path.ancestors().find(|folder| folder.is_dir()).unwrap_or(path)
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub(super) fn publish(publication: &Publication, path: &Path, cancelled: &CancellationToken) -> io::Result<()> {
    match &publication.drafts[..] {
        _ if publication.destination.is_folder => publish_folder(publication, &resolve_links(path), cancelled),
        [draft] if is_device(path) => draft.copy_to(0..u64::MAX, &mut File::options().append(true).open(path)?),
        drafts => drafts.iter().try_for_each(|draft| publish_file(publication, draft, &resolve_links(path), cancelled)),
    }
}

fn publish_file(
    publication: &Publication,
    draft: &Draft,
    path: &Path,
    cancelled: &CancellationToken,
) -> io::Result<()> {
    let mut hidden = tempfile::Builder::new()
        .prefix(HIDDEN_PREFIX)
        .make_in(nearest_existing_folder(path), |name| File::create_new(name))?;
    if let Ok(old) = path.metadata() {
        hidden.as_file().set_permissions(old.permissions())?;
    }
    draft.copy_to(0..u64::MAX, hidden.as_file_mut())?;
    hidden.as_file().sync_all()?;
    check_cancelled(cancelled)?;
    fs::create_dir_all(parent(path))?;
    let old_file = (publication.destination.url.prefix().clone(), path.to_owned());
    replace_beside_readers(vec![old_file], Vec::new(), || hidden_folder_in(parent(path)), || hidden.persist(path))?;
    sync(parent(path))
}

fn publish_folder(publication: &Publication, folder: &Path, cancelled: &CancellationToken) -> io::Result<()> {
    let staging = hidden_folder_in(folder)?;
    let staged = Vec::from_iter(publication.drafts.iter().map(|draft| staging.path().join(&draft.path)));
    for (draft, path) in publication.drafts.iter().zip(&staged) {
        check_cancelled(cancelled)?;
        fs::create_dir_all(parent(path))?;
        draft.copy_to(0..u64::MAX, &mut File::create_new(path)?)?;
    }
    sync_up_to(staging.path(), staged.iter().map(PathBuf::as_path))?;
    check_cancelled(cancelled)?;

    let old_files = publication.old_files.iter().map(|old| (old.location.clone(), path_of(old, publication, folder)));
    let new_files = publication.drafts.iter().map(|draft| publication.location_of(draft)).collect::<Result<_, _>>()?;
    let move_in = || move_into_place(publication, staging.path(), folder);
    replace_beside_readers(old_files.collect(), new_files, || hidden_folder_in(parent(folder)), move_in)
}

fn hidden_folder_in(folder: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(HIDDEN_PREFIX).tempdir_in(nearest_existing_folder(folder))
}

/// Returns the path of one of the files in the destination, which is `folder`.
fn path_of(file: &ObjectMeta, publication: &Publication, folder: &Path) -> PathBuf {
    let relative_parts = file.location.prefix_match(publication.destination.url.prefix()).into_iter().flatten();
    relative_parts.fold(folder.to_owned(), |path, part| path.join(part.as_ref()))
}

fn move_into_place(publication: &Publication, staging: &Path, folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        fs::create_dir_all(parent(folder))?;
        fs::rename(staging, folder)?;
    } else {
        let can_replace_folder = !publication.destination.appends && holds_only_copied_files(folder)?;
        if !(can_replace_folder && swap_folders(staging, folder)?) {
            return move_each_file(publication, staging, folder);
        }
    }
    sync(parent(folder))
}

/// Syncs files or folders to disk, and each of their ancestors up to `top`.
fn sync_up_to<'a>(top: &Path, paths: impl Iterator<Item = &'a Path>) -> io::Result<()> {
    let to_sync: BTreeSet<&Path> = paths.flat_map(Path::ancestors).filter(|path| path.starts_with(top)).collect();
    to_sync.into_iter().try_for_each(sync)
}

/// Returns whether a folder holds only what `COPY` wrote, so that the whole folder can be replaced.
fn holds_only_copied_files(folder: &Path) -> io::Result<bool> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (name, kind) = (entry.file_name().to_string_lossy().into_owned(), entry.file_type()?);
        let is_partition = kind.is_dir() && name.contains('=') && holds_only_copied_files(&entry.path())?;
        if !(is_partition || name.starts_with(HIDDEN_PREFIX) || (kind.is_file() && is_written_by_copy(&name))) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Atomically replaces `folder` with `staging`, which is inside it. A reader, or a kill, finds either the old contents
/// or the new.
///
/// Returns `false`, and leaves `folder` as it was, if that is impossible: for a folder that contains the working
/// folder, for a mount point, or on a file system without an atomic exchange.
fn swap_folders(staging: &Path, folder: &Path) -> io::Result<bool> {
    let sibling = parent(folder).join(staging.file_name().unwrap_or_default());
    fs::set_permissions(staging, folder.metadata()?.permissions())?;
    if std::env::current_dir()?.starts_with(folder) || fs::rename(staging, &sibling).is_err() {
        return Ok(false);
    }
    if renameat_with(CWD, &sibling, CWD, folder, RenameFlags::EXCHANGE).is_err() {
        return fs::rename(&sibling, staging).map(|()| false);
    }
    fs::remove_dir_all(sibling).map(|()| true)
}

/// Moves the staged files into `folder` one at a time, and then deletes the files that they replace.
fn move_each_file(publication: &Publication, staging: &Path, folder: &Path) -> io::Result<()> {
    let new_files = Vec::from_iter(publication.drafts.iter().map(|draft| folder.join(&draft.path)));
    let mut moves = publication.drafts.iter().zip(&new_files);
    let moved = moves.try_for_each(|(draft, path)| {
        fs::create_dir_all(parent(path)).and_then(|()| fs::rename(staging.join(&draft.path), path))
    });
    if let Err(cause) = moved.and_then(|()| sync_up_to(folder, new_files.iter().map(|path| parent(path)))) {
        new_files.iter().for_each(|path| _ = fs::remove_file(path));
        return Err(cause);
    }
    for old in &publication.old_files {
        let path = path_of(old, publication, folder);
        fs::remove_file(&path)?;
        // Removes the partition folders that have become empty. `remove_dir` fails at the first one that is not.
        _ = parent(&path).ancestors().take_while(|&ancestor| ancestor != folder).try_for_each(fs::remove_dir);
    }
    sync(folder)
}
