//! Files that survive a power cut, and say which format they have.

mod format;
mod stamp;
#[cfg(feature = "rig")]
mod volatile;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

pub use format::Format;
pub use stamp::Folder;
#[cfg(feature = "rig")]
pub use volatile::{Contents, VolatileDisk};

/// Replaces `path` in one step. After a crash it holds the old bytes or the new.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_with(path, |file| file.write_all(bytes))
}

/// Like [`replace`], for contents that `write` streams.
pub fn replace_with<T>(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<T>,
) -> io::Result<T> {
    let draft = draft_of(path);
    let mut file = File::create(&draft)?;
    let written = write(&mut file)?;
    sync_file(&file, &draft)?;
    fs::rename(&draft, path)?;
    sync_parent(path)?;
    Ok(written)
}

/// Replaces `path` in one step for its readers, where a crash may lose it: it is written anew at each start.
pub fn replace_unsynced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = draft_of(path);
    fs::write(&draft, bytes)?;
    fs::rename(&draft, path)
}

/// Makes `dir` and any missing parents, durably.
pub fn create_dir(dir: &Path) -> io::Result<()> {
    if dir.as_os_str().is_empty() || dir.is_dir() {
        return Ok(());
    }
    dir.parent().map_or(Ok(()), create_dir)?;
    match fs::create_dir(dir) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => sync_parent(dir),
    }
}

/// Makes the creations, renames and deletions in `dir` durable.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    simulated_sync(dir).unwrap_or_else(|| File::open(dir)?.sync_all())
}

/// Makes the bytes of `file` durable, but not `path`, which is its name now.
pub fn sync_file(file: &File, path: &Path) -> io::Result<()> {
    simulated_sync(path).unwrap_or_else(|| file.sync_data())
}

/// The size of a file system, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub total: u64,
    pub free: u64,
    /// What a user other than root may take of the free space.
    pub available: u64,
}

/// Measures the file system that holds `path`.
pub fn space(path: &Path) -> io::Result<Space> {
    #[cfg(feature = "rig")]
    if let Some(space) = volatile::space(path) {
        return Ok(space);
    }
    let stats = rustix::fs::statvfs(path)?;
    let [total, free, available] =
        [stats.f_blocks, stats.f_bfree, stats.f_bavail].map(|blocks| blocks * stats.f_frsize);
    Ok(Space { total, free, available })
}

#[cfg(feature = "rig")]
use volatile::sync as simulated_sync;

#[cfg(not(feature = "rig"))]
fn simulated_sync(_: &Path) -> Option<io::Result<()>> {
    None
}

fn sync_parent(path: &Path) -> io::Result<()> {
    sync_dir(
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(".")),
    )
}

fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension("draft")
}

/// Adds the path to an error, which `std` leaves out.
pub fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
