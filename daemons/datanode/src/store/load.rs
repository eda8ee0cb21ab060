//! Finds a pool's replicas at the start, and repairs those that were open.

use std::{fs, io, path::Path, sync::Arc};

use super::{
    Pool, blocking,
    file::ReplicaFile,
    header::Mark,
    index::{Replica, State},
    name::{Kind, Name},
    repair::{Repair, repair},
    volume::{Volume, is_shortage},
};

impl Pool {
    pub(super) fn load(name: &str, volumes: Arc<[Volume]>) -> io::Result<Arc<Self>> {
        let pool = Self::new(name, volumes);
        pool.sound_volumes().try_for_each(|(number, _)| pool.scan(number))?;
        Ok(Arc::new(pool))
    }

    pub(super) async fn load_in_parallel(
        name: &str,
        volumes: Arc<[Volume]>,
    ) -> io::Result<Arc<Self>> {
        let pool = Arc::new(Self::new(name, volumes));
        let scan = |(number, _)| {
            let pool = pool.clone();
            blocking(move || pool.scan(number))
        };
        for scan in pool.sound_volumes().map(scan).collect::<Vec<_>>() {
            scan.await?;
        }
        Ok(pool)
    }

    /// A disk that cannot be read fails alone.
    fn scan(&self, volume: u16) -> io::Result<()> {
        self.load_volume(volume).or_else(|error| {
            if is_shortage(&error) || error.kind() == io::ErrorKind::Unsupported {
                return Err(error);
            }
            self.volume(volume).fail(&error);
            Ok(())
        })
    }

    fn load_volume(&self, number: u16) -> io::Result<()> {
        let volume = self.volume(number);
        let (mut names, lost) = volume.open_pool(&self.name)?;
        lost.into_iter().for_each(|name| self.remember_lost(number, name));
        // Last, as a repair may rename one of these over a finalized file.
        names.sort_by_key(|it| (!matches!(it.kind, Kind::Finalized { .. }), it.id, it.generation));
        let (epoch, progress) = (volume.epoch(&self.name)?, volume.progress(&self.name)?);
        for name in names {
            let path = self.path(number, name);
            let Some(found) = examine(&path, name, number)? else {
                self.unlink(number, name);
                continue;
            };
            if found.name(name.id) != name {
                fs::rename(path, self.path(number, found.name(name.id)))?;
            }
            // A crash can leave a replica beside the one that was to replace it.
            let mut index = self.index.lock();
            let (kept, spare) = match index.get(name.id) {
                Some(other) if other.rank() > found.rank() => (other, Some(found)),
                other => (found, other),
            };
            index.put(name.id, kept);
            drop(index);
            if let Some(spare) = spare.filter(|spare| !spare.shares_file(&kept)) {
                self.set_aside(name.id, &spare);
            }
        }
        let mut index = self.index.lock();
        index.observe_epoch(epoch);
        index.progress.merge(&progress);
        Ok(())
    }
}

/// The replica in a file that nobody is writing. `None` if it holds nothing that anyone was promised.
pub(super) fn examine(path: &Path, name: Name, volume: u16) -> io::Result<Option<Replica>> {
    let replica = |generation, end, state| Replica::new(generation, end, volume, state);
    if let Kind::Finalized { length } = name.kind {
        return Ok(Some(replica(name.generation, Mark { length, tail_crc: 0 }, State::Finalized)));
    }
    let mut file = match ReplicaFile::open(path, name.id, true) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            // A header that never reached the disk looks like one that the disk has lost.
            let length = ReplicaFile::salvage(path, name.id, 0)?.stored_length()?;
            let found = replica(name.generation, Mark { length, tail_crc: 0 }, State::Interrupted);
            let may_matter = length > 0 && name.kind == Kind::Open;
            return Ok(may_matter.then_some(Replica { corrupt: true, synced: 0, ..found }));
        }
        opened => opened?,
    };
    Ok(match repair(&mut file, name.generation)? {
        Repair::Sealed(generation) => Some(replica(generation, file.end, State::Finalized)),
        _ if name.kind == Kind::Copy => None,
        Repair::Interrupted => Some(replica(name.generation, file.end, State::Interrupted)),
        Repair::Corrupt => Some(Replica {
            corrupt: true,
            synced: file.header.durable.length,
            ..replica(name.generation, file.end, State::Interrupted)
        }),
    })
}
