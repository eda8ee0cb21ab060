//! The journal's rules, with no I/O and no clock.
//!
//! A candidate wins an epoch from a majority ([`Election`]), takes over the most advanced log among
//! them, and ends it with an empty record of its own epoch. It then copies that log to every node
//! ([`Proposer`]). A record is committed once a majority holds a record of the writer's epoch at or
//! after it. Each node's side is a [`Replica`].

mod election;
mod history;
#[cfg(test)]
mod model;
mod proposer;
mod replica;

use std::{fmt, time::Duration};

pub(crate) use self::{
    election::Election,
    history::{History, Position},
    proposer::{Proposer, Step},
    replica::{Replica, Store},
};
use crate::proto::Batch;

/// How long a JournalNode refuses other candidates after it has heard from the writer.
pub const LEASE: Duration = Duration::from_millis(1200);

/// The last part of a lease, on which no writer relies. It spares a slow writer an election, so a
/// node may cut it off at any hint that the writer is dead.
const GRACE: Duration = Duration::from_millis(560);

/// How long the writer relies on a grant, counted from its request.
const RELIED_LEASE: Duration = despite_drift(LEASE.saturating_sub(GRACE));

/// A writer that has not renewed for this long is probably gone.
pub(crate) const QUIET: Duration = Duration::from_millis(300);

/// A batch is closed once it passes this size.
pub(crate) const BATCH_BYTES: usize = 1 << 20;

/// With a full batch before it, a record of this size still fits a gRPC message.
pub const MAX_RECORD_BYTES: usize = 2 << 20;

/// A record's number in its log. The first is 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TxId(pub u64);

/// One writer's time in office. A higher epoch fences all lower ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Epoch(pub u64);

impl fmt::Display for TxId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What another process may count on of a node's wait, when their clocks' rates differ by a tenth.
const fn despite_drift(wait: Duration) -> Duration {
    Duration::from_millis(wait.as_millis() as u64 * 7 / 8)
}

pub(crate) fn majority(nodes: usize) -> usize {
    nodes / 2 + 1
}

/// How many peers an emptied node must hear from: enough to meet every majority that it was part of.
pub(crate) fn peers_to_recover_from(nodes: usize) -> usize {
    nodes - majority(nodes) + 1
}

/// What a record counts for in a batch's size, so that many small ones fill it too.
pub(crate) fn weight(record: &[u8]) -> usize {
    record.len() + 8
}

impl Batch {
    pub(crate) fn start(&self) -> Position {
        self.previous.unwrap_or_default().into()
    }

    pub(crate) fn end(&self) -> Position {
        match self.records.len() as u64 {
            0 => self.start(),
            count => Position { epoch: Epoch(self.epoch), id: TxId(self.start().id.0 + count) },
        }
    }

    /// Drops the records up to and including `id`.
    pub(crate) fn drop_through(&mut self, id: TxId) {
        let id = id.min(self.end().id);
        if id > self.start().id {
            self.records.drain(..(id.0 - self.start().id.0) as usize);
            self.previous = Some(Position { epoch: Epoch(self.epoch), id }.into());
        }
    }

    /// Drops the records after `id`.
    pub(crate) fn keep_through(&mut self, id: TxId) {
        self.records.truncate(id.0.saturating_sub(self.start().id.0) as usize);
    }
}
