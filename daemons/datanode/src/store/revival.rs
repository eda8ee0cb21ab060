//! Takes files back into service: those that were set aside, and those of a disk that hung.

use std::{fs, io, path::PathBuf};

use howdah_runtime::{control::hdfs::MissingBlock, disk};

use super::{
    Pool, Replica, ReplicaFile, State,
    load::examine,
    name::{self, Name},
};

impl Pool {
    /// Whether [`Self::revive`] has anything to try. It touches no disk.
    pub fn may_revive(&self, missing: &MissingBlock) -> bool {
        !self.discarded(missing).is_empty()
    }

    /// Takes back a file that holds the whole block, in place of a replica that does not. With no
    /// replica at all, any part of the block will do: it may be what a rebuild lacks.
    pub fn revive(&self, missing: &MissingBlock) -> io::Result<()> {
        let (block, lineage) =
            (missing.block.unwrap_or_default(), missing.lineage.clone().unwrap_or_default());
        let Some(_claim) = self.claims.try_take(block.id) else { return Ok(()) };
        let fits = |it: &Replica| {
            !it.corrupt && lineage.contains(it.generation) && it.length >= block.length
        };
        let present = self.index.lock().get(block.id);
        if present.as_ref().is_some_and(fits) {
            return Ok(());
        }
        let mut found = Vec::new();
        for (volume, path, name) in self.discarded(missing) {
            if let Ok(Some(mut replica)) = examine(&path, name, volume) {
                replica.corrupt |= !is_sound(ReplicaFile::open(&path, block.id, false));
                found.push((replica, path));
            }
        }
        let best = found.into_iter().max_by_key(|(it, _)| (fits(it), it.length, it.generation));
        let Some((replica, path)) = best.filter(|(it, _)| fits(it) || present.is_none()) else {
            return Ok(());
        };
        tracing::warn!(block = block.id, "taking back a replica that was set aside");
        let volume = self.volume(replica.volume);
        if let Some(old) = present {
            if old.generation > block.generation && !lineage.contains(old.generation) {
                self.keep_as_lost(block.id, &old)?;
            }
            self.set_aside(block.id, &old);
        }
        fs::rename(&path, self.path(replica.volume, replica.name(block.id)))?;
        volume.aside.forget(&path);
        if let Some(lost) = self.lost.lock().get_mut(&block.id) {
            lost.retain(|&(volume, name)| self.lost_path(volume, name) != path);
        }
        volume.after_sync(disk::sync_dir(&volume.shard_dir(&self.name, block.id)))?;
        let mut index = self.index.lock();
        index.put(block.id, replica);
        index.report_on(block.id, None);
        Ok(())
    }

    /// Keeps a replica's file under another name, until someone deletes it.
    pub fn keep_as_lost(&self, id: i64, replica: &Replica) -> io::Result<()> {
        let (volume, name) = (replica.volume, replica.name(id));
        match fs::hard_link(self.path(volume, name), self.lost_path(volume, name)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            linked => linked.map(|()| self.remember_lost(volume, name))?,
        }
        disk::sync_dir(&self.volume(volume).shard_dir(&self.name, id))
    }

    pub(super) fn remember_lost(&self, volume: u16, name: Name) {
        self.lost.lock().entry(name.id).or_default().push((volume, name));
    }

    /// Reports the replicas of disks that answer again, but for those that better ones have replaced.
    pub fn readmit_replicas(&self) {
        let is_back = |(_, it): &mut (i64, Replica)| self.volume(it.volume).is_in_service();
        let back: Vec<_> = self.index.lock().withdrawn.extract_if(.., is_back).collect();
        for (id, mut replica) in back {
            if replica.state == State::BeingWritten {
                replica.state = State::Interrupted;
            }
            let (claim, mut index) = (self.claims.try_take(id), self.index.lock());
            let spare = match index.get(id) {
                Some(other) if other.volume == replica.volume => None,
                Some(other) if claim.is_none() || other.rank() >= replica.rank() => Some(replica),
                _ => {
                    let other = index.put(id, replica);
                    index.report_on(id, None);
                    other
                }
            };
            drop(index);
            spare.inspect(|spare| self.set_aside(id, spare));
        }
    }

    fn discarded(&self, missing: &MissingBlock) -> Vec<(u16, PathBuf, Name)> {
        let (block, lineage) =
            (missing.block.unwrap_or_default(), missing.lineage.clone().unwrap_or_default());
        let lost = self.lost.lock().get(&block.id).cloned().unwrap_or_default();
        let mut files: Vec<_> = lost
            .into_iter()
            .map(|(volume, name)| (volume, self.lost_path(volume, name), name))
            .collect();
        for (number, volume) in self.sound_volumes() {
            let aside = volume.aside.of_block(&self.name, block.id);
            files.extend(aside.into_iter().map(|(path, name)| (number, path, name)));
        }
        files.retain(|(volume, _, name)| {
            lineage.contains(name.generation) && self.volume(*volume).is_in_service()
        });
        files
    }

    fn lost_path(&self, volume: u16, name: Name) -> PathBuf {
        self.volume(volume).shard_dir(&self.name, name.id).join(format!("{name}{}", name::LOST))
    }
}

fn is_sound(opened: io::Result<ReplicaFile>) -> bool {
    let read_through = |file: ReplicaFile| {
        let mut offset = 0;
        while offset < file.end.length {
            offset += file.read_verified(offset)?.len() as u64;
        }
        Ok(())
    };
    opened.and_then(read_through).is_ok()
}
