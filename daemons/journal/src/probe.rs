//! Judges a daemon by its disk: a small write now and then shows one that hangs or has failed.

use std::{fs, io, pin::pin, time::Duration};

use howdah_runtime::{
    ClusterId,
    disk::{self, Folder},
};
use tokio::time::timeout;

pub(crate) const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const HUNG_AFTER: Duration = Duration::from_secs(30);
/// Completes "waiting for ...".
pub(crate) const ITS_DISK: &str = "its disk, which hangs or fails";

/// Waits for work on a disk however long it takes, and calls `on_hang` if that is too long.
pub(crate) async fn watched<T>(work: impl Future<Output = T>, on_hang: impl FnOnce()) -> T {
    let mut work = pin!(work);
    if let Ok(outcome) = timeout(HUNG_AFTER, &mut work).await {
        return outcome;
    }
    tracing::error!("the disk has not answered for {HUNG_AFTER:?}");
    on_hang();
    let outcome = work.await;
    tracing::info!("the disk has answered");
    outcome
}

/// Writes a small file, and the stamp again if it is damaged. A full disk passes.
pub(crate) fn probe(folder: &Folder, id: Option<&ClusterId>) -> io::Result<()> {
    let write = || {
        disk::replace(&folder.path().join("probe"), b"probe\n")?;
        let Some(id) = id else { return Ok(()) };
        readable_stamp(folder)?;
        folder.stamp(id)
    };
    match write() {
        Err(error) if is_full(&error) => Ok(()),
        outcome => outcome.map_err(disk::at(folder.path())),
    }
}

/// The folder's stamp. One that is damaged is set aside, to be learnt again.
pub(crate) fn readable_stamp(folder: &Folder) -> io::Result<Option<ClusterId>> {
    match folder.cluster_id() {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            tracing::error!(%error, "setting a damaged stamp aside");
            fs::rename(folder.path().join("stamp"), folder.path().join(DAMAGED_STAMP))?;
            Ok(None)
        }
        stamp => stamp,
    }
}

pub(crate) const DAMAGED_STAMP: &str = "stamp.damaged";

pub(crate) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Makes the next read of `file` come from the disk, where rot is, and not from memory.
pub(crate) fn forget_cached(file: &fs::File) {
    // It is only advice.
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}
