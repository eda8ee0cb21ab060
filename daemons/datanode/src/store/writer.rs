//! A replica that is being written.

use std::{io, ops::RangeInclusive, sync::Arc};

use howdah_runtime::{control::hdfs::Block, disk};
use howdah_wire::{
    hdfs::ChecksumType,
    transfer::{Checksums, Packet},
};
use tokio_util::sync::CancellationToken;

use super::{
    Pool, blocking,
    claims::Claim,
    file::ReplicaFile,
    header::Mark,
    index::{Replica, State},
    name::{Kind, Name},
};

const WRITE_BACK_BYTES: u64 = 8 << 20;

/// How a new replica comes here.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// A client writes it.
    Write,
    /// It is the start of a block, for a node that is about to join a client's pipeline.
    Transfer,
    /// It is a whole block.
    Copy,
}

/// Its methods block on the disk, unless they are async.
pub struct Writer {
    pool: Arc<Pool>,
    pub(super) file: ReplicaFile,
    volume: u16,
    /// The file's name now.
    name: Name,
    name_is_durable: bool,
    written_back: u64,
    claim: Claim,
}

impl Writer {
    /// Starts a replica, with room for the block's length.
    pub async fn create(
        pool: Arc<Pool>,
        block: Block,
        arrival: Arrival,
        checksums: Checksums,
    ) -> io::Result<Self> {
        // Also before the claim, so that a hopeless request stops nobody.
        check_vacant(&pool, block, arrival)?;
        let claim = pool.claims.take(block.id).await;
        blocking(move || {
            check_vacant(&pool, block, arrival)?;
            if arrival != Arrival::Write {
                return Self::replace(pool, claim, block, checksums);
            }
            let writer = Self::start(pool, claim, block, Kind::Open, checksums)?;
            let old = writer.pool.index.lock().put(block.id, writer.replica(State::BeingWritten));
            old.inspect(|old| writer.pool.set_aside(block.id, old));
            Ok(writer)
        })
        .await
    }

    /// Starts a replica that nobody sees, and that takes the place of any other once it is whole.
    pub fn replace(
        pool: Arc<Pool>,
        claim: Claim,
        block: Block,
        checksums: Checksums,
    ) -> io::Result<Self> {
        Self::start(pool, claim, block, Kind::Copy, checksums)
    }

    /// Takes over a replica whose generation is in `generations`, and stamps it with the last.
    pub async fn reopen(
        pool: Arc<Pool>,
        id: i64,
        generations: RangeInclusive<u64>,
        lengths: RangeInclusive<u64>,
    ) -> io::Result<Self> {
        let (oldest, generation) = generations.into_inner();
        pool.index.lock().admit(id, generation)?;
        let claim = pool.claims.take(id).await;
        blocking(move || {
            pool.index.lock().admit(id, generation)?;
            let replica = pool.find(id, oldest)?;
            if !lengths.contains(&replica.length) {
                let (has, wanted) = (replica.length, lengths.start());
                return Err(io::Error::other(format!("the replica has {has} bytes, not {wanted}")));
            }
            let mut writer = Self::resume(pool, claim, id, replica, generation, replica.state)?;
            // The NameNode is about to record this length, and would miss it after a power cut.
            if replica.state != State::Finalized {
                writer.sync()?;
            }
            let visible = replica.visible.max(*lengths.start());
            let reopened = Replica { visible, ..writer.replica(State::BeingWritten) };
            writer.pool.index.lock().put_and_report(id, reopened);
            Ok(writer)
        })
        .await
    }

    fn start(
        pool: Arc<Pool>,
        claim: Claim,
        Block { id, generation, length }: Block,
        kind: Kind,
        checksums: Checksums,
    ) -> io::Result<Self> {
        // A copy goes beside the replica that it replaces, so that one rename settles which counts.
        let old = pool.index.lock().get(id);
        let volume = match old {
            Some(old) if pool.volume(old.volume).has_room(length) => old.volume,
            _ => pool.choose_volume(length)?,
        };
        pool.volume(volume).make_room(length);
        let checksums =
            if checksums.kind() == ChecksumType::Null { Checksums::DEFAULT } else { checksums };
        let name = Name { id, generation, kind };
        let file = ReplicaFile::create(&pool.path(volume, name), id, checksums)
            .inspect_err(|_| pool.volume(volume).probe())?;
        Ok(Self { pool, file, volume, name, name_is_durable: false, written_back: 0, claim })
    }

    /// Opens a replica again under `generation`. Block recovery sees it as `state` meanwhile.
    pub fn resume(
        pool: Arc<Pool>,
        claim: Claim,
        id: i64,
        replica: Replica,
        generation: u64,
        state: State,
    ) -> io::Result<Self> {
        if replica.corrupt {
            return Err(super::damaged("the replica is corrupt"));
        }
        // A last chunk that is bad must not grow, or no replica would have all of it.
        let opened = pool.open(id, &replica, true).and_then(|file| {
            file.mark_at(replica.length)?;
            Ok(file)
        });
        let file = opened.inspect_err(|error| {
            if error.kind() == io::ErrorKind::InvalidData {
                pool.index.lock().mark_corrupt(id);
            }
        })?;
        let (volume, name, written_back) = (replica.volume, replica.name(id), replica.length);
        let mut writer =
            Self { pool, file, volume, name, name_is_durable: false, written_back, claim };
        writer.rename(Name { id, generation, kind: Kind::Open })?;
        let state = if state == State::Finalized { State::BeingWritten } else { state };
        let Replica { visible, synced, .. } = replica;
        writer.pool.index.lock().put(id, Replica { visible, synced, ..writer.replica(state) });
        // Before the content changes, and before the NameNode learns of the new generation.
        writer.sync_name()?;
        writer.file.unseal()?;
        Ok(writer)
    }

    pub fn length(&self) -> u64 {
        self.file.end.length
    }

    /// Ends when a NameNode wants what has been written so far to be durable.
    pub async fn sync_wanted(&self) {
        self.claim.sync_wanted().await
    }

    pub fn generation(&self) -> u64 {
        self.name.generation
    }

    /// Cancelled when the replica is wanted by a recovery, a deletion or a newer pipeline.
    pub fn wanted(&self) -> CancellationToken {
        self.claim.wanted()
    }

    /// Stores what is new in a packet, whose checksums of the kind `sent_as` have been verified.
    pub fn write(&mut self, packet: &Packet, sent_as: Checksums) -> io::Result<()> {
        let length = self.file.end.length;
        if packet.offset() > length || packet.header.last && packet.end() < length {
            let offset = packet.offset();
            return Err(io::Error::other(format!(
                "a packet at {offset} cannot follow {length} bytes"
            )));
        }
        // After a flush or a recovery, clients send again bytes that we have.
        let known = (length - packet.offset()) as usize;
        let sums = (known == 0 && sent_as == self.file.checksums()).then(|| packet.sums());
        self.append(packet.data.get(known..).unwrap_or_default(), sums)
    }

    pub fn append(&mut self, data: &[u8], sums: Option<&[u8]>) -> io::Result<()> {
        let appended = self.file.append(data, sums);
        appended.inspect_err(|_| self.pool.volume(self.volume).probe())?;
        let length = self.file.end.length;
        if length - self.written_back >= WRITE_BACK_BYTES {
            self.file.start_write_back(self.written_back..length);
            self.written_back = length;
        }
        if self.name.kind == Kind::Open {
            let mut index = self.pool.index.lock();
            let old = index.get(self.name.id).ok_or(io::Error::other("the replica is gone"))?;
            index.put(self.name.id, Replica { length, tail_crc: self.file.end.tail_crc, ..old });
        }
        Ok(())
    }

    pub(super) fn cut(&mut self, mark: Mark) -> io::Result<()> {
        self.file.cut(mark)?;
        self.pool.index.lock().put(self.name.id, self.replica(State::Interrupted));
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.sync_as(0)?;
        if self.name.kind == Kind::Open {
            self.pool.index.lock().mark_synced(self.name.id, self.length());
        }
        Ok(())
    }

    /// Makes the replica durable and final under `generation`, and reports it.
    pub fn finalize(mut self, generation: u64) -> io::Result<()> {
        self.sync_as(generation)?;
        // This rename need not be synced: after a crash, the seal in the header repeats it.
        let kind = Kind::Finalized { length: self.length() };
        self.publish(Name { generation, kind, ..self.name }, State::Finalized)
    }

    /// Makes the start of a block durable, and reports it. No writer has it yet.
    pub fn leave_open(mut self) -> io::Result<()> {
        self.sync_as(0)?;
        self.publish(Name { kind: Kind::Open, ..self.name }, State::Interrupted)
    }

    fn publish(&mut self, name: Name, state: State) -> io::Result<()> {
        let (pool, id) = (self.pool.clone(), name.id);
        let old = pool.index.lock().get(id).filter(|_| self.name.kind == Kind::Copy);
        let old = old.map(|old| (old.volume, old.name(id)));
        if let Some((volume, name)) = old {
            pool.volume(volume).aside.keep(&pool.path(volume, name), &pool.name, name);
        }
        // A start would delete a copy that has no seal, or prefer the replica that it replaces.
        let must_sync = self.name.kind == Kind::Copy && (name.kind == Kind::Open || old.is_some());
        self.rename(name)?;
        self.name_is_durable &= !must_sync;
        let synced = self.sync_name();
        if let Some((volume, name)) = old.filter(|&it| synced.is_ok() && it != (self.volume, name))
        {
            pool.unlink(volume, name);
        }
        synced.map(|()| _ = pool.index.lock().put_and_report(id, self.replica(state)))
    }

    fn sync_as(&mut self, sealed: u64) -> io::Result<()> {
        let volume = self.pool.volume(self.volume);
        if !volume.is_in_service() {
            return Err(io::Error::other("the replica's disk is out of service"));
        }
        if let Err(error) = volume.after_sync(self.file.sync(sealed)) {
            // Its unwritten pages may be gone, though they still read back.
            if self.name.kind == Kind::Open {
                self.pool.index.lock().mark_corrupt(self.name.id);
            }
            return Err(error);
        }
        self.sync_name()
    }

    fn sync_name(&mut self) -> io::Result<()> {
        if !self.name_is_durable {
            let volume = self.pool.volume(self.volume);
            volume.after_sync(disk::sync_dir(&volume.shard_dir(&self.pool.name, self.name.id)))?;
            self.name_is_durable = true;
        }
        Ok(())
    }

    fn rename(&mut self, name: Name) -> io::Result<()> {
        self.file
            .rename(self.pool.path(self.volume, name))
            .inspect_err(|_| self.pool.volume(self.volume).probe())?;
        self.name = name;
        Ok(())
    }

    fn replica(&self, state: State) -> Replica {
        Replica::new(self.name.generation, self.file.end, self.volume, state)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.name.kind == Kind::Copy {
            self.pool.unlink(self.volume, self.name);
        }
    }
}

/// Fails if the replica that is here must not make way for a new one.
fn check_vacant(pool: &Pool, new: Block, arrival: Arrival) -> io::Result<()> {
    let index = pool.index.lock();
    if arrival != Arrival::Copy {
        index.admit(new.id, new.generation)?;
    }
    let Some(old) = index.get(new.id).filter(|old| old.generation >= new.generation) else {
        return Ok(());
    };
    let is_open = old.state != State::Finalized;
    let makes_way = match arrival {
        Arrival::Write => false,
        Arrival::Transfer => old.corrupt || is_open,
        // A longer one may hold bytes that were appended after this copy was ordered.
        Arrival::Copy => {
            old.length < new.length || old.length == new.length && (old.corrupt || is_open)
        }
    };
    if old.generation == new.generation && makes_way {
        return Ok(());
    }
    let exists = format!("a replica of generation {} is here already", old.generation);
    Err(io::Error::new(io::ErrorKind::AlreadyExists, exists))
}
