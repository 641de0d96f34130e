//! Publishes to a disk. Files are written under a hidden name and synced, and then one rename shows them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tokio_util::sync::CancellationToken;

use super::destination::Destination;
use super::folder::is_copied;
use super::publish::{Publication, check_cancelled};
use super::spool::Draft;

const HIDDEN_PREFIX: &str = ".draft-";

/// Returns a folder on the destination's own disk, since the temporary folder may be small or be memory.
pub(super) fn spool_folder(destination: &Destination) -> PathBuf {
    let path = destination.url.get_url().to_file_path().ok().filter(|_| destination.url.scheme() == "file");
    path.filter(|path| !is_device(path))
        .map_or_else(std::env::temp_dir, |path| existing_folder(&resolved(&path)).into())
}

/// Whether a path is a pipe or a device, such as `/dev/stdout`, which is written to and never replaced.
fn is_device(path: &Path) -> bool {
    path.starts_with("/dev/fd")
        || path.parent() == Some(Path::new("/dev"))
        || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Follows links, so that a link stays one and leads to the new file.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.components().collect())
}

/// Returns the nearest folder that exists. New folders are made only on success.
fn existing_folder(path: &Path) -> &Path {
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
        _ if publication.destination.is_folder => publish_folder(publication, &resolved(path), cancelled),
        [draft] if is_device(path) => draft.copy_to(0..u64::MAX, &mut File::options().append(true).open(path)?),
        drafts => drafts.iter().try_for_each(|draft| publish_file(draft, &resolved(path), cancelled)),
    }
}

fn publish_file(draft: &Draft, path: &Path, cancelled: &CancellationToken) -> io::Result<()> {
    let mut hidden =
        tempfile::Builder::new().prefix(HIDDEN_PREFIX).make_in(existing_folder(path), |name| File::create_new(name))?;
    if let Ok(old) = path.metadata() {
        hidden.as_file().set_permissions(old.permissions())?;
    }
    draft.copy_to(0..u64::MAX, hidden.as_file_mut())?;
    hidden.as_file().sync_all()?;
    check_cancelled(cancelled)?;
    fs::create_dir_all(parent(path))?;
    hidden.persist(path)?;
    sync(parent(path))
}

fn publish_folder(publication: &Publication, folder: &Path, cancelled: &CancellationToken) -> io::Result<()> {
    let staging = tempfile::Builder::new().prefix(HIDDEN_PREFIX).tempdir_in(existing_folder(folder))?;
    let staged = Vec::from_iter(publication.drafts.iter().map(|draft| staging.path().join(&draft.path)));
    for (draft, path) in publication.drafts.iter().zip(&staged) {
        check_cancelled(cancelled)?;
        fs::create_dir_all(parent(path))?;
        draft.copy_to(0..u64::MAX, &mut File::create_new(path)?)?;
    }
    sync_up_to(staging.path(), staged.iter().map(PathBuf::as_path))?;
    check_cancelled(cancelled)?;

    if !folder.exists() {
        fs::create_dir_all(parent(folder))?;
        fs::rename(staging.path(), folder)?;
    } else if publication.destination.appends || !holds_only_copies(folder)? || !swap(staging.path(), folder)? {
        return move_each_file(publication, staging.path(), folder);
    }
    sync(parent(folder))
}

/// Syncs some files or folders, and each folder above them up to `top`.
fn sync_up_to<'a>(top: &Path, paths: impl Iterator<Item = &'a Path>) -> io::Result<()> {
    let all: BTreeSet<&Path> = paths.flat_map(Path::ancestors).filter(|path| path.starts_with(top)).collect();
    all.into_iter().try_for_each(sync)
}

/// Whether a folder has nothing but what `COPY` wrote, so that all of it may go.
fn holds_only_copies(folder: &Path) -> io::Result<bool> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (name, kind) = (entry.file_name().to_string_lossy().into_owned(), entry.file_type()?);
        let is_partition = kind.is_dir() && name.contains('=') && holds_only_copies(&entry.path())?;
        if !(is_partition || name.starts_with(HIDDEN_PREFIX) || (kind.is_file() && is_copied(&name))) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Replaces `folder` with `staging`, which lies within it, in one step that no reader and no kill can divide.
///
/// Returns `false`, with nothing changed, where that cannot be done: for the working folder, a mount point, or a file
/// system that lacks the step.
fn swap(staging: &Path, folder: &Path) -> io::Result<bool> {
    let beside = parent(folder).join(staging.file_name().unwrap_or_default());
    fs::set_permissions(staging, folder.metadata()?.permissions())?;
    if std::env::current_dir()?.starts_with(folder) || fs::rename(staging, &beside).is_err() {
        return Ok(false);
    }
    if renameat_with(CWD, &beside, CWD, folder, RenameFlags::EXCHANGE).is_err() {
        return fs::rename(&beside, staging).map(|()| false);
    }
    fs::remove_dir_all(beside).map(|()| true)
}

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
        let within = old.location.prefix_match(publication.destination.url.prefix()).into_iter().flatten();
        let path = within.fold(folder.to_owned(), |path, part| path.join(part.as_ref()));
        fs::remove_file(&path)?;
        // This stops at the first folder that is not empty.
        _ = parent(&path).ancestors().take_while(|&above| above != folder).try_for_each(fs::remove_dir);
    }
    sync(folder)
}
