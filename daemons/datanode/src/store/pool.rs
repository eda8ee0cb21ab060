//! The replicas of one namespace, on all disks.

use std::{
    collections::BTreeMap,
    fs, io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::sleep;

use super::{
    claims::Claims,
    damaged,
    file::ReplicaFile,
    header::Mark,
    index::{Index, Replica, State},
    name::Name,
    volume::{Volume, is_shortage},
};

/// A reader waits three seconds for a replica that is being renamed, or for bytes on their way.
pub(super) const LOOKS: usize = 600;
pub(super) const BETWEEN_LOOKS: Duration = Duration::from_millis(5);

/// Its methods block on the disk, unless they are async.
pub struct Pool {
    pub name: String,
    pub index: Mutex<Index>,
    pub(super) claims: Claims,
    pub(super) volumes: Arc<[Volume]>,
    /// The `.lost` files of each block, with their disks.
    pub(super) lost: Mutex<BTreeMap<i64, Vec<(u16, Name)>>>,
    next_volume: AtomicUsize,
}

impl Pool {
    pub(super) fn new(name: &str, volumes: Arc<[Volume]>) -> Self {
        Self {
            name: name.to_owned(),
            index: Mutex::new(Index::new(volumes.len())),
            claims: Claims::default(),
            volumes,
            lost: Mutex::default(),
            next_volume: AtomicUsize::new(0),
        }
    }

    /// Waits a little while a writer may yet bring the replica to `length`.
    pub async fn await_length(&self, id: i64, length: u64) {
        for _ in 0..LOOKS {
            let is_short = self.index.lock().get(id).is_some_and(|it| it.length < length);
            if !is_short || !self.claims.is_held(id) {
                return;
            }
            sleep(BETWEEN_LOOKS).await;
        }
    }

    /// Opens a replica of at least `generation` and `length`, as it is now.
    pub fn read(
        &self,
        id: i64,
        generation: u64,
        length: u64,
    ) -> io::Result<(Replica, ReplicaFile)> {
        for _ in 0..LOOKS {
            let replica = self.find(id, generation)?;
            let opened = if replica.corrupt {
                self.salvage(id, &replica)
            } else {
                self.open(id, &replica, false)
            };
            match opened {
                Ok(file) if replica.length >= length => return Ok((replica, file)),
                Ok(_) => {
                    let length = replica.length;
                    return Err(io::Error::other(format!("the replica has only {length} bytes")));
                }
                Err(error) if self.suspect(id, &replica, &error) => return Err(error),
                Err(_) if self.index.lock().get(id) != Some(replica) => {}
                // Another thread has renamed the file, and is about to say so.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    thread::sleep(BETWEEN_LOOKS)
                }
                Err(error) => return Err(error),
            }
        }
        Err(io::Error::other("the replica keeps changing"))
    }

    pub fn find(&self, id: i64, generation: u64) -> io::Result<Replica> {
        let replica = self.index.lock().get(id).filter(|replica| replica.generation >= generation);
        let missing = || format!("Replica not found for {}:blk_{id}_{generation}", self.name);
        replica.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, missing()))
    }

    /// Reports a replica that could not be read, unless a change to it explains that.
    pub fn suspect(&self, id: i64, replica: &Replica, error: &io::Error) -> bool {
        let mut index = self.index.lock();
        if is_shortage(error) || self.claims.is_held(id) || index.get(id) != Some(*replica) {
            return false;
        }
        tracing::warn!(pool = self.name, block = id, %error, "a replica is damaged");
        match error.kind() {
            io::ErrorKind::NotFound => drop(index.remove(id)),
            _ => index.mark_corrupt(id),
        }
        true
    }

    /// Reports the replicas of disks out of service as gone. It touches no disk.
    pub(super) fn withdraw_replicas(&self) {
        let mut index = self.index.lock();
        let mut usage = self.volumes.iter().zip(index.usage());
        if usage.any(|(volume, usage)| !volume.is_in_service() && usage.replicas > 0) {
            let lost = index.after(None).filter(|(_, it)| !self.volume(it.volume).is_in_service());
            for (id, replica) in lost.collect::<Vec<_>>() {
                index.remove(id);
                if !self.volume(replica.volume).is_failed() {
                    index.withdrawn.push((id, replica));
                }
            }
        }
    }

    pub(super) fn open(
        &self,
        id: i64,
        replica: &Replica,
        writable: bool,
    ) -> io::Result<ReplicaFile> {
        let mut file =
            ReplicaFile::open(&self.path(replica.volume, replica.name(id)), id, writable)?;
        if replica.state != State::Finalized {
            file.end = Mark { length: replica.length, tail_crc: replica.tail_crc };
        } else if file.end.length != replica.length {
            return Err(damaged("the file's name and header differ in its length"));
        }
        Ok(file)
    }

    /// Opens a replica that may be damaged, for its sound chunks.
    pub fn salvage(&self, id: i64, replica: &Replica) -> io::Result<ReplicaFile> {
        ReplicaFile::salvage(&self.path(replica.volume, replica.name(id)), id, replica.length)
    }

    /// The next disk in turn that has room.
    pub(super) fn choose_volume(&self, bytes: u64) -> io::Result<u16> {
        let roomy = self.sound_volumes().filter(|(_, volume)| volume.has_room(bytes));
        let roomy: Vec<_> = roomy.map(|(number, _)| number).collect();
        let turn = self.next_volume.fetch_add(1, Relaxed).checked_rem(roomy.len());
        let full = || format!("no disk has room for {bytes} bytes");
        turn.map(|turn| roomy[turn])
            .ok_or_else(|| io::Error::new(io::ErrorKind::StorageFull, full()))
    }

    pub(super) fn volume(&self, number: u16) -> &Volume {
        &self.volumes[number as usize]
    }

    pub(super) fn path(&self, volume: u16, name: Name) -> PathBuf {
        self.volume(volume).file(&self.name, name)
    }

    /// Takes the file of a replica that the index no longer has.
    pub(super) fn set_aside(&self, id: i64, replica: &Replica) {
        let (volume, name) = (replica.volume, replica.name(id));
        self.volume(volume).aside.keep(&self.path(volume, name), &self.name, name);
        self.unlink(volume, name);
    }

    pub(super) fn unlink(&self, volume: u16, name: Name) {
        match fs::remove_file(self.path(volume, name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::warn!(%name, %error, "cannot delete a replica");
                self.volume(volume).probe();
            }
            _ => {}
        }
    }

    pub(super) fn sound_volumes(&self) -> impl Iterator<Item = (u16, &Volume)> {
        (0..).zip(self.volumes.iter()).filter(|(_, volume)| volume.is_in_service())
    }
}
