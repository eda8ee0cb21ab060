//! Counting promises.

use howdah_host::clock::Instant;

use super::{History, LEASE, Proposer, despite_drift, majority};
use crate::proto::{Claim, PromiseReply};

#[cfg_attr(test, derive(Clone, Hash))]
pub(crate) struct Election {
    claim: Claim,
    asked_at: Instant,
    promises: Vec<Option<History>>,
}

impl Election {
    /// Call this before sending the requests.
    pub fn new(claim: Claim, nodes: usize, now: Instant) -> Self {
        Self { claim, asked_at: now, promises: vec![None; nodes] }
    }

    /// Promises count only until then: a node that loses its disk forgets its own, and waits one
    /// lease before it asks its peers what they promised.
    pub fn deadline(&self) -> Instant {
        self.asked_at + despite_drift(LEASE)
    }

    /// Returns the new writer once a majority has promised.
    pub fn count(&mut self, node: usize, reply: PromiseReply, now: Instant) -> Option<Proposer> {
        self.promises[node] = reply.shape.map(History::from);
        let promised = self.promises.iter().flatten();
        if now >= self.deadline() || promised.clone().count() < majority(self.promises.len()) {
            return None;
        }
        let most_advanced = promised.max_by_key(|history| history.last())?;
        Some(Proposer::new(self.claim, most_advanced.clone(), self.promises.len()))
    }
}
