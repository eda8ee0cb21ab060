//! Room that a JournalNode holds back in a file, and gives up bit by bit when its disk is full.
//!
//! Writers stop making changes as soon as any of it is spent. The first half takes the records that
//! were under way, so that they commit and reads go on. The second half is for elections alone.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use howdah_runtime::disk;
use parking_lot::Mutex;
use rustix::{
    fs::{FallocateFlags, fallocate},
    io::Errno,
};

use super::segments::Segments;
use crate::{
    probe::is_full,
    proto::{Batch, Room},
    protocol::{Epoch, Store, TxId},
};

const RESERVE_BYTES: u64 = 8 << 20;
const FOR_ELECTIONS_BYTES: u64 = RESERVE_BYTES / 2;
const STEP_BYTES: u64 = 512 << 10;
/// The reserve is not refilled from the disk's last bytes, which the logs need first.
const MARGIN_BYTES: u64 = 2 << 20;

pub(super) struct Reserve {
    dir: PathBuf,
    /// Locked while the file's size changes. The rest is read by renewals, which wait for no disk.
    resizing: Mutex<()>,
    held_bytes: AtomicU64,
    is_disk_full: AtomicBool,
}

impl Reserve {
    pub fn open(dir: &Path) -> Self {
        let held_bytes = dir.join("reserve").metadata().map_or(0, |it| it.len()).into();
        let (resizing, is_disk_full) = Default::default();
        Self { dir: dir.to_owned(), resizing, held_bytes, is_disk_full }
    }

    pub fn room(&self) -> Room {
        match RESERVE_BYTES.saturating_sub(self.held_bytes.load(Relaxed)) {
            0 if !self.is_disk_full.load(Relaxed) => Room::Ample,
            spent if spent < RESERVE_BYTES / 4 => Room::Short,
            _ => Room::Spent,
        }
    }

    /// Takes back what the disk can spare, and returns the bytes that were available before.
    pub fn refill(&self) -> io::Result<u64> {
        let _resizing = self.resizing.lock();
        let (available, held) = (disk::space(&self.dir)?.available, self.held_bytes.load(Relaxed));
        self.is_disk_full.store(available < STEP_BYTES, Relaxed);
        let wanted = RESERVE_BYTES.min(held + available.saturating_sub(MARGIN_BYTES));
        if wanted > held {
            let grow = |file: File| match fallocate(&file, FallocateFlags::empty(), 0, wanted) {
                // Such a file system can hold nothing back.
                Err(Errno::OPNOTSUPP) => file.set_len(wanted),
                outcome => Ok(outcome?),
            };
            match self.file().and_then(grow) {
                Ok(()) => self.held_bytes.store(wanted, Relaxed),
                Err(error) if is_full(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(available)
    }

    /// Tries `write` until it finds room, or only `kept_bytes` of the reserve are left.
    fn spend_on(
        &self,
        kept_bytes: u64,
        mut write: impl FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        loop {
            let error = match write() {
                Err(error) if is_full(&error) => error,
                outcome => return outcome,
            };
            let _resizing = self.resizing.lock();
            let held = self.held_bytes.load(Relaxed);
            if held <= kept_bytes {
                return Err(error);
            }
            if held >= RESERVE_BYTES {
                tracing::warn!("the disk is full, so the reserve is being spent");
            }
            let left = held.saturating_sub(STEP_BYTES).max(kept_bytes);
            self.file()?.set_len(left)?;
            self.held_bytes.store(left, Relaxed);
        }
    }

    fn file(&self) -> io::Result<File> {
        File::options().write(true).create(true).truncate(false).open(self.dir.join("reserve"))
    }
}

/// A log's files, which draw on the node's reserve.
pub(super) struct ReservedStore {
    pub segments: Segments,
    pub reserve: Arc<Reserve>,
}

impl Store for ReservedStore {
    fn save_promise(&mut self, epoch: Epoch) -> io::Result<()> {
        self.reserve.spend_on(0, || self.segments.save_promise(epoch))
    }

    fn write(&mut self, batch: &Batch, continues: bool) -> io::Result<()> {
        // A winner copies the records that it took over, and then its empty one.
        let is_for_election = batch.epoch < self.segments.promised().0
            || batch.records.iter().all(|record| record.is_empty());
        let kept_bytes = if is_for_election { 0 } else { FOR_ELECTIONS_BYTES };
        self.reserve.spend_on(kept_bytes, || self.segments.write(batch, continues))
    }

    fn read(&self, after: TxId) -> io::Result<Batch> {
        self.segments.read(after)
    }

    fn trim(&mut self, id: TxId) -> io::Result<TxId> {
        self.segments.trim(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_stop_first_and_an_election_has_room_when_records_have_none() {
        let dir = tempfile::tempdir().unwrap();
        let reserve = Reserve::open(dir.path());
        reserve.refill().unwrap();
        assert_eq!(reserve.room(), Room::Ample);

        // The disk has only the room that the reserve gives up.
        let mut used = 0u64;
        let mut write = |kept_bytes, bytes: u64| {
            reserve.spend_on(kept_bytes, || {
                if used + bytes + reserve.file()?.metadata()?.len() > RESERVE_BYTES {
                    return Err(io::ErrorKind::StorageFull.into());
                }
                used += bytes;
                Ok(())
            })
        };
        write(FOR_ELECTIONS_BYTES, 1).unwrap();
        assert_eq!(reserve.room(), Room::Short);
        write(FOR_ELECTIONS_BYTES, 3 << 20).unwrap();
        write(FOR_ELECTIONS_BYTES, 1 << 20).unwrap_err();
        assert_eq!((reserve.room(), Reserve::open(dir.path()).room()), (Room::Spent, Room::Spent));
        write(0, 3 << 20).unwrap();

        reserve.refill().unwrap();
        assert_eq!(reserve.room(), Room::Ample);
    }
}
