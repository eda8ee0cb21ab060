//! What a DataNode knows of one pool's replicas, and the rules for changing them. No I/O.

use std::{collections::BTreeMap, io, ops::Bound};

use howdah_runtime::control::hdfs::{self as control, ReplicaState, replica_change::Change};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{
    file::footprint,
    header::Mark,
    name::{Kind, Name, SHARDS},
};

/// A NameNode that falls this far behind gets a new session, and a whole report.
const MAX_UNSENT_CHANGES: usize = 200_000;
/// Fences of recoveries that never finish here are forgotten, oldest first, past this many.
const MAX_FENCES: usize = 100_000;
/// What a pool's empty folders take of a disk.
const FOLDER_BYTES: u64 = SHARDS as u64 * 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Replica {
    pub generation: u64,
    pub length: u64,
    /// What readers may be told of: the bytes that the rest of the pipeline has too.
    pub visible: u64,
    pub synced: u64,
    /// Known only until it is finalized.
    pub tail_crc: u32,
    pub volume: u16,
    pub state: State,
    pub corrupt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Finalized,
    BeingWritten,
    Interrupted,
}

impl Replica {
    /// One that is synced and visible to its end.
    pub fn new(generation: u64, end: Mark, volume: u16, state: State) -> Self {
        let Mark { length, tail_crc } = end;
        let (visible, synced) = (length, length);
        Self { generation, length, visible, synced, tail_crc, volume, state, corrupt: false }
    }

    pub fn name(&self, id: i64) -> Name {
        let kind = match self.state {
            State::Finalized => Kind::Finalized { length: self.length },
            State::BeingWritten | State::Interrupted => Kind::Open,
        };
        Name { id, generation: self.generation, kind }
    }

    /// Of two files of one block, the one that ranks higher stays.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.generation, !self.corrupt, self.state == State::Finalized, self.length)
    }

    /// Whether two replicas of one block have the same path.
    pub fn shares_file(&self, other: &Self) -> bool {
        (self.volume, self.name(0)) == (other.volume, other.name(0))
    }

    pub fn message(&self, id: i64) -> control::Replica {
        let state = match self.state {
            State::Finalized => ReplicaState::Finalized,
            State::BeingWritten => ReplicaState::BeingWritten,
            State::Interrupted => ReplicaState::Interrupted,
        };
        control::Replica { block: Some(self.block(id)), state: state.into() }
    }

    pub fn synced_part(&self, id: i64) -> control::Replica {
        Self { length: self.synced, ..*self }.message(id)
    }

    pub fn block(&self, id: i64) -> control::Block {
        control::Block { id, generation: self.generation, length: self.length }
    }
}

/// What stands behind a NameNode's order. It is checked under the index's lock at the moment that
/// the order takes hold, so that no report can miss the order's effect.
#[derive(Clone)]
pub struct Authority {
    pub epoch: u64,
    /// Cancelled when the session ends.
    pub session: CancellationToken,
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub bytes: u64,
    pub replicas: u64,
}

pub struct Index {
    replicas: BTreeMap<i64, Replica>,
    /// The generation of the latest recovery to begin, by block.
    fences: BTreeMap<i64, u64>,
    /// Of the newest NameNode heard from.
    pub epoch: u64,
    pub progress: control::Progress,
    /// The first generation that it was told of, if its disks were new when it started.
    joined_at: u64,
    /// The replicas of disks that hang. The NameNodes take them for gone.
    pub(super) withdrawn: Vec<(i64, Replica)>,
    /// By volume.
    usage: Vec<Usage>,
    feeds: Vec<mpsc::Sender<Change>>,
}

impl Index {
    pub fn new(volumes: usize) -> Self {
        Self {
            replicas: BTreeMap::new(),
            fences: BTreeMap::new(),
            epoch: 0,
            progress: control::Progress::default(),
            joined_at: 0,
            withdrawn: Vec::new(),
            usage: vec![Usage { bytes: FOLDER_BYTES, replicas: 0 }; volumes],
            feeds: Vec::new(),
        }
    }

    /// Records a NameNode's epoch, and returns whether it is the newest.
    pub fn observe_epoch(&mut self, epoch: u64) -> bool {
        self.epoch = self.epoch.max(epoch);
        self.epoch == epoch
    }

    pub fn observe_progress(&mut self, progress: &control::Progress) {
        if self.progress.generation == 0 {
            self.joined_at = progress.generation;
        }
        self.progress.merge(progress);
    }

    /// Whether a replica of `generation` could be on other disks of this node, which are not mounted.
    pub fn predates_disks(&self, generation: u64) -> bool {
        self.progress.generation == 0 || generation <= self.joined_at
    }

    pub fn obeys(&self, authority: &Authority) -> bool {
        self.epoch == authority.epoch && !authority.session.is_cancelled()
    }

    pub fn get(&self, id: i64) -> Option<Replica> {
        self.replicas.get(&id).copied()
    }

    pub fn after(&self, id: Option<i64>) -> impl Iterator<Item = (i64, Replica)> {
        let start = id.map_or(Bound::Unbounded, Bound::Excluded);
        self.replicas.range((start, Bound::Unbounded)).map(|(&id, &replica)| (id, replica))
    }

    pub fn usage(&self) -> &[Usage] {
        &self.usage
    }

    /// Changes, from now on.
    pub fn subscribe(&mut self) -> mpsc::Receiver<Change> {
        let (feed, changes) = mpsc::channel(MAX_UNSENT_CHANGES);
        self.feeds.push(feed);
        changes
    }

    /// Returns the replica that it replaces. The NameNodes are not told.
    pub fn put(&mut self, id: i64, replica: Replica) -> Option<Replica> {
        let usage = &mut self.usage[replica.volume as usize];
        usage.bytes += footprint(replica.length);
        usage.replicas += 1;
        self.replicas.insert(id, replica).inspect(|old| self.uncount(old))
    }

    pub fn put_and_report(&mut self, id: i64, replica: Replica) -> Option<Replica> {
        self.report(Change::Stored(replica.message(id)));
        self.put(id, replica)
    }

    pub fn remove(&mut self, id: i64) -> Option<Replica> {
        self.report(Change::Removed(id));
        self.replicas.remove(&id).inspect(|old| self.uncount(old))
    }

    pub fn acknowledge(&mut self, id: i64, generation: u64, length: u64) {
        if let Some(replica) = self.replicas.get_mut(&id).filter(|r| r.generation == generation) {
            replica.visible = replica.visible.max(length.min(replica.length));
        }
    }

    pub fn mark_synced(&mut self, id: i64, length: u64) {
        self.replicas.get_mut(&id).into_iter().for_each(|replica| replica.synced = length);
    }

    /// Tells the NameNodes how a replica stands. `verified` is one that has just been read through.
    pub fn report_on(&mut self, id: i64, verified: Option<Replica>) {
        let found = self.get(id);
        self.report(match found {
            None => Change::Removed(id),
            Some(it) if it.corrupt => Change::Corrupt(it.block(id)),
            Some(it) if it.state == State::Finalized && found == verified => {
                Change::Verified(it.block(id))
            }
            Some(it) => Change::Stored(it.message(id)),
        });
    }

    pub fn mark_corrupt(&mut self, id: i64) {
        if let Some(replica) = self.replicas.get_mut(&id) {
            replica.corrupt = true;
            let block = replica.block(id);
            self.report(Change::Corrupt(block));
        }
    }

    /// Shuts out writers up to `generation`, unless a later recovery has begun.
    pub fn fence(&mut self, id: i64, generation: u64) -> bool {
        if self.fences.len() >= MAX_FENCES {
            let oldest = self.fences.iter().min_by_key(|(_, generation)| **generation);
            oldest.map(|(&id, _)| id).map(|id| self.fences.remove(&id));
        }
        let fence = self.fences.entry(id).or_default();
        *fence = generation.max(*fence);
        *fence == generation
    }

    pub fn lift_fence(&mut self, id: i64, generation: u64) {
        if self.fences.get(&id) == Some(&generation) {
            self.fences.remove(&id);
        }
    }

    /// Whether a writer may have the block under `generation`.
    pub fn admit(&self, id: i64, generation: u64) -> io::Result<()> {
        if self.fences.get(&id).is_some_and(|&fence| fence >= generation) {
            return Err(io::Error::other("the block is being recovered from its writer"));
        }
        match self.get(id) {
            Some(replica) if replica.generation > generation => Err(io::Error::other(format!(
                "the replica has generation {}, which is past {generation}",
                replica.generation
            ))),
            _ => Ok(()),
        }
    }

    fn report(&mut self, change: Change) {
        self.feeds.retain(|feed| feed.try_send(change).is_ok());
    }

    fn uncount(&mut self, replica: &Replica) {
        let usage = &mut self.usage[replica.volume as usize];
        usage.bytes -= footprint(replica.length);
        usage.replicas -= 1;
    }
}
