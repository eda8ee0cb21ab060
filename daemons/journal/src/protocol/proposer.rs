//! The writer's side: what to send each node, what is committed, and how long the lease lasts.

use std::collections::VecDeque;

use bytes::Bytes;
use howdah_host::clock::Instant;

use super::{BATCH_BYTES, Epoch, History, Position, RELIED_LEASE, TxId, majority, weight};
use crate::proto::{
    AppendReply, AppendRequest, Batch, Claim, RenewReply, RenewRequest, append_reply::Outcome,
};

/// Committed records kept for a slow node. One that falls further behind is fed from its peers.
const TAIL_BYTES: usize = if cfg!(test) { 64 } else { 16 << 20 };

#[cfg_attr(test, derive(Clone, Hash))]
pub(crate) struct Proposer {
    claim: Claim,
    history: History,
    /// The empty record that opens this epoch.
    opening: TxId,
    /// The newest records, all of this epoch.
    tail: VecDeque<Bytes>,
    tail_bytes: usize,
    committed: TxId,
    nodes: Vec<Node>,
}

#[derive(Clone, Default, Hash)]
struct Node {
    /// Where its log is thought to agree with ours; `None` if nowhere.
    agrees_through: Option<TxId>,
    /// The incarnation that confirmed `agrees_through`.
    confirmed_by: Option<u64>,
    /// The incarnation that last granted the lease, and when we stop relying on that.
    grant: Option<(u64, Instant)>,
    fenced: bool,
}

/// What a node needs next.
pub(crate) enum Step {
    Rest,
    Send(AppendRequest),
    /// Read the records after this id from another node, and pass them through [`Proposer::relay`].
    Fetch(TxId),
}

impl Proposer {
    pub fn new(claim: Claim, history: History, nodes: usize) -> Self {
        let inherited = history.last().id;
        let mut proposer = Self {
            claim,
            committed: history.base().id,
            history,
            opening: TxId(inherited.0 + 1),
            tail: VecDeque::new(),
            tail_bytes: 0,
            nodes: vec![Node { agrees_through: Some(inherited), ..Node::default() }; nodes],
        };
        proposer.append(Bytes::new());
        proposer
    }

    pub fn claim(&self) -> Claim {
        self.claim
    }

    #[cfg(test)]
    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn opening(&self) -> TxId {
        self.opening
    }

    pub fn last(&self) -> TxId {
        self.history.last().id
    }

    pub fn committed(&self) -> TxId {
        self.committed
    }

    /// No majority is left that would listen.
    pub fn is_deposed(&self) -> bool {
        self.nodes.iter().filter(|node| !node.fenced).count() < majority(self.nodes.len())
    }

    /// A node promised a higher epoch, perhaps to a loser. Only a new election wins it back.
    pub fn is_outbid(&self) -> bool {
        self.nodes.iter().any(|node| node.fenced)
    }

    /// Until then, nobody else can have been elected.
    pub fn lease_end(&self) -> Option<Instant> {
        self.reached_by_majority(|node| node.grant.map(|(_, end)| end))
    }

    pub fn append(&mut self, record: Bytes) -> TxId {
        let last = self.history.last();
        let id = TxId(last.id.0 + 1);
        self.history.write(last, Position { epoch: Epoch(self.claim.epoch), id });
        self.tail_bytes += weight(&record);
        self.tail.push_back(record);
        id
    }

    pub fn step(&self, node: usize) -> Step {
        let node = &self.nodes[node];
        // A restarted node may have lost its disk, so it is asked again.
        let confirmed =
            node.confirmed_by.is_some_and(|by| node.grant.is_none_or(|(granter, _)| granter == by));
        match node.agrees_through {
            _ if node.fenced => Step::Rest,
            Some(id) if id == self.last() && confirmed => Step::Rest,
            Some(id) if id >= self.before_tail() => {
                let mut bytes = 0;
                let records = self.tail.range((id.0 - self.before_tail().0) as usize..).take_while(
                    |record| {
                        let has_room = bytes < BATCH_BYTES;
                        bytes += weight(record);
                        has_room
                    },
                );
                let previous = self.history.at(id).map(Into::into);
                let batch = Batch {
                    previous,
                    epoch: self.claim.epoch,
                    records: records.cloned().collect(),
                };
                Step::Send(self.request(batch, false))
            }
            behind => Step::Fetch(behind.unwrap_or_default().max(self.history.base().id)),
        }
    }

    /// Turns what another node returned for [`Step::Fetch`] into a request, if it is from our log.
    pub fn relay(&self, after: TxId, mut batch: Batch) -> Option<AppendRequest> {
        batch.keep_through(self.history.end_of(Epoch(batch.epoch))?);
        // Either the source or our own history begins here, so it was trimmed, so it is in checkpoints.
        let restart = batch.start().id > after || batch.start() == self.history.base();
        (!batch.records.is_empty() && self.history.holds(batch.end()))
            .then(|| self.request(batch, restart))
    }

    pub fn on_appended(&mut self, node: usize, reply: AppendReply, now: Instant) {
        let node = &mut self.nodes[node];
        match reply.outcome {
            Some(Outcome::Stored(id)) => {
                (node.agrees_through, node.confirmed_by) = (Some(TxId(id)), Some(reply.incarnation))
            }
            Some(Outcome::Mismatch(shape)) => {
                node.agrees_through =
                    self.history.last_in_common(&shape.into()).map(|position| position.id);
                node.confirmed_by = None;
            }
            Some(Outcome::Fenced(_)) => node.fenced = true,
            None => {}
        }
        self.advance(now);
    }

    pub fn renewal(&self) -> RenewRequest {
        RenewRequest {
            log: None,
            claim: Some(self.claim),
            committed: self.history.at(self.committed).map(Into::into),
        }
    }

    pub fn on_renewed(&mut self, node: usize, asked_at: Instant, reply: RenewReply, now: Instant) {
        let node = &mut self.nodes[node];
        if reply.granted {
            node.grant = Some((reply.incarnation, asked_at + RELIED_LEASE));
        } else {
            node.fenced = true;
        }
        self.advance(now);
    }

    fn advance(&mut self, now: Instant) {
        // An acknowledgement counts only while its author is known to be alive. A node that loses
        // its disk waits one lease before it copies from its peers, so by then they hold all that
        // was committed with its help.
        let stored = self.reached_by_majority(|node| {
            let (granter, end) = node.grant?;
            node.agrees_through.filter(|_| now < end && node.confirmed_by == Some(granter))
        });
        // Inherited records can still be overwritten until one of our own is on a majority.
        if let Some(id) = stored.filter(|&id| id >= self.opening) {
            self.committed = self.committed.max(id);
        }
        let everywhere =
            self.nodes.iter().map(|node| node.agrees_through).min().flatten().unwrap_or_default();
        while self.before_tail() < self.committed
            && (self.before_tail() < everywhere || self.tail_bytes > TAIL_BYTES)
        {
            self.tail_bytes -= self.tail.pop_front().map_or(0, |record| weight(&record));
        }
    }

    fn before_tail(&self) -> TxId {
        TxId(self.last().0 - self.tail.len() as u64)
    }

    fn request(&self, batch: Batch, restart: bool) -> AppendRequest {
        AppendRequest {
            log: None,
            epoch: self.claim.epoch,
            batch: Some(batch),
            committed: self.committed.0,
            restart,
        }
    }

    /// The greatest value that a majority of nodes has reached.
    fn reached_by_majority<T: Ord + Copy>(&self, value: impl Fn(&Node) -> Option<T>) -> Option<T> {
        let values = || self.nodes.iter().filter_map(&value);
        values()
            .filter(|&value| {
                values().filter(|&other| other >= value).count() >= majority(self.nodes.len())
            })
            .max()
    }
}
