//! One disk.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use howdah_runtime::{
    ClusterId,
    control::hdfs::Progress,
    disk::{self, Folder, Format},
    settings::{self, Reserve},
};
use parking_lot::Mutex;
use prost::Message;

use super::{
    aside::Aside,
    name::{self, Name},
};

const IDENTITY: Format = Format { magic: *b"HWDHDNID", version: 1 };
const EPOCH: Format = Format { magic: *b"HWDHEPCH", version: 1 };
const PROGRESS: Format = Format { magic: *b"HWDHPROG", version: 1 };
const BLANK: Format = Format { magic: *b"HWDHBLNK", version: 1 };
/// Replicas that were set aside leave this much free, or a twentieth of the disk if that is less.
const HEADROOM_BYTES: u64 = 8 << 30;

pub struct Volume {
    pub folder: Folder,
    pub(super) aside: Aside,
    reserve: Reserve,
    failed: AtomicBool,
    hung: AtomicBool,
    space: Mutex<Space>,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Space {
    /// Without the reserve.
    pub capacity: u64,
    pub reserved: u64,
    pub used: u64,
    /// With the room of the replicas that were set aside.
    pub remaining: u64,
    pub set_aside: u64,
}

impl Volume {
    pub fn open(settings: &settings::Volume, sets_aside: bool) -> io::Result<Self> {
        Ok(Self {
            folder: Folder::open(&settings.dir)?,
            aside: Aside::open(&settings.dir, sets_aside)?,
            hung: AtomicBool::new(false),
            reserve: settings.reserved,
            failed: AtomicBool::new(false),
            space: Mutex::default(),
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn uuid(&self) -> io::Result<Option<String>> {
        let bytes = unless_damaged(IDENTITY.read(&self.path().join("datanode")))?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// When the DataNode last started with an empty disk beside this one, or 0.
    pub fn blank_seen_ms(&self) -> io::Result<u64> {
        let bytes = unless_damaged(BLANK.read(&self.path().join("blank-seen")))?;
        Ok(bytes.unwrap_or_default().try_into().map_or(0, u64::from_le_bytes))
    }

    pub fn set_blank_seen(&self, ms: u64) -> io::Result<()> {
        BLANK.write(&self.path().join("blank-seen"), &ms.to_le_bytes())
    }

    /// A damaged stamp is written again from the name of a pool, which holds the cluster's id.
    pub fn cluster_id(&self) -> io::Result<Option<ClusterId>> {
        let stamped = self.folder.cluster_id();
        if !stamped.as_ref().map_or_else(is_damage, Option::is_none) {
            return stamped;
        }
        let Some(id) = self.pool_names()?.iter().find_map(|pool| ClusterId::of_block_pool(pool))
        else {
            return stamped;
        };
        tracing::warn!(volume = %self.path().display(), "writing a damaged or missing stamp again");
        if stamped.is_err() {
            fs::remove_file(self.path().join("stamp"))?;
        }
        self.folder.stamp(&id).map(|()| Some(id))
    }

    pub fn set_uuid(&self, uuid: &str) -> io::Result<()> {
        IDENTITY.write(&self.path().join("datanode"), uuid.as_bytes())
    }

    pub fn pool_names(&self) -> io::Result<Vec<String>> {
        let pools = self.path().join("pools");
        disk::create_dir(&pools)?;
        let names =
            fs::read_dir(pools)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into()));
        let mut names = names.collect::<io::Result<Vec<String>>>()?;
        names.sort();
        Ok(names)
    }

    /// Makes a pool's folders if they are missing, and lists its replicas and its `.lost` files.
    pub fn open_pool(&self, pool: &str) -> io::Result<(Vec<Name>, Vec<Name>)> {
        let dir = self.pool_dir(pool);
        disk::create_dir(&dir)?;
        let (mut names, mut lost) = (Vec::new(), Vec::new());
        for shard in (0..name::SHARDS).map(|id| dir.join(name::shard(id))) {
            fs::create_dir_all(&shard)?;
            for entry in fs::read_dir(&shard)? {
                let file = entry?.file_name();
                let file = file.to_str().unwrap_or_default();
                match file.strip_suffix(name::LOST) {
                    Some(file) => lost.extend(Name::parse(file)),
                    None => names.extend(Name::parse(file)),
                }
            }
        }
        disk::sync_dir(&dir)?;
        Ok((names, lost))
    }

    pub fn epoch(&self, pool: &str) -> io::Result<u64> {
        let bytes = unless_damaged(EPOCH.read(&self.pool_dir(pool).join("epoch")))?;
        let bytes = bytes.unwrap_or_default();
        Ok(bytes.try_into().map_or(0, u64::from_le_bytes))
    }

    pub fn set_epoch(&self, pool: &str, epoch: u64) -> io::Result<()> {
        EPOCH.write(&self.pool_dir(pool).join("epoch"), &epoch.to_le_bytes())
    }

    pub fn progress(&self, pool: &str) -> io::Result<Progress> {
        let bytes = unless_damaged(PROGRESS.read(&self.pool_dir(pool).join("progress")))?;
        Ok(Progress::decode(&bytes.unwrap_or_default()[..])?)
    }

    pub fn set_progress(&self, pool: &str, progress: &Progress) -> io::Result<()> {
        PROGRESS.write(&self.pool_dir(pool).join("progress"), &progress.encode_to_vec())
    }

    pub fn shard_dir(&self, pool: &str, id: i64) -> PathBuf {
        self.pool_dir(pool).join(name::shard(id))
    }

    pub fn file(&self, pool: &str, name: Name) -> PathBuf {
        self.shard_dir(pool, name.id).join(name.to_string())
    }

    pub fn is_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    pub fn is_hung(&self) -> bool {
        self.hung.load(Relaxed)
    }

    pub fn set_hung(&self, is_hung: bool) {
        self.hung.store(is_hung, Relaxed);
    }

    pub fn is_in_service(&self) -> bool {
        !self.is_failed() && !self.is_hung()
    }

    pub fn has_room(&self, bytes: u64) -> bool {
        self.is_in_service() && self.space().remaining >= bytes
    }

    /// Takes the disk out of service until the DataNode restarts.
    pub fn fail(&self, cause: &io::Error) {
        if !self.failed.swap(true, Relaxed) {
            tracing::error!(volume = %self.path().display(), %cause, "a disk failed");
        }
    }

    /// Judges the result of a sync. After a failed one, the kernel may have dropped the unwritten
    /// pages and would call the next sync a success.
    pub fn after_sync<T>(&self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| {
            if !is_shortage(error) {
                self.fail(error);
            }
        })
    }

    /// Fails the disk if it cannot take a small write.
    pub fn probe(&self) {
        let _ = self.after_sync(disk::replace(&self.path().join("probe"), b"probe\n"));
    }

    pub fn space(&self) -> Space {
        *self.space.lock()
    }

    /// `used` is what our replicas take. Other files use up the reserve first.
    pub fn measure(&self, used: u64) -> io::Result<()> {
        let disk::Space { total, free, available } = disk::space(self.path())?;
        let set_aside = self.aside.bytes();
        let (free, available) = (free + set_aside, available + set_aside);
        let reserved = match self.reserve {
            Reserve::Percent(percent) => total / 100 * u64::from(percent),
            Reserve::Bytes(bytes) => bytes,
        };
        let capacity = total.saturating_sub(reserved);
        let unspent_reserve = reserved.saturating_sub(total.saturating_sub(free + used));
        let remaining =
            available.saturating_sub(unspent_reserve).min(capacity.saturating_sub(used));
        *self.space.lock() = Space { capacity, reserved, used, remaining, set_aside };
        self.make_room(0);
        Ok(())
    }

    /// Deletes replicas that were set aside until `bytes` can be written.
    pub fn make_room(&self, bytes: u64) {
        let Space { capacity, remaining, set_aside, .. } = self.space();
        let wanted = bytes.saturating_add(HEADROOM_BYTES.min(capacity / 20));
        let freed = self.aside.evict(wanted.saturating_add(set_aside).saturating_sub(remaining));
        let mut space = self.space.lock();
        space.set_aside = space.set_aside.saturating_sub(freed);
    }

    fn pool_dir(&self, pool: &str) -> PathBuf {
        self.path().join("pools").join(pool)
    }
}

/// What a small file said can be learnt again, so damage to it counts as its absence.
fn unless_damaged<T>(read: io::Result<Option<T>>) -> io::Result<Option<T>> {
    match read {
        Err(error) if is_damage(&error) => {
            tracing::warn!(%error, "a damaged file will be written again");
            Ok(None)
        }
        read => read,
    }
}

fn is_damage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::InvalidData
}

/// Whether an error comes from a lack of room, memory or descriptors, which passes.
pub fn is_shortage(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    use rustix::io::Errno;
    matches!(error.kind(), StorageFull | QuotaExceeded | OutOfMemory)
        || matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}
