//! Has DataNodes read their replicas through, so that "good" and "corrupt" are more than hearsay.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use howdah_runtime::control::hdfs::{Block, Verify, name_node_message::Body as Command};

use super::{NodeIndex, Replicas, block_id};
use crate::namespace::{BlockId, Namespace};

/// How long a node gets to answer, and how long its answer then counts.
const TIMEOUT: Duration = Duration::from_mins(2);
const LIFETIME: Duration = Duration::from_secs(10);
/// For each node. Readers' complaints may go past it, up to four times as many.
const MAX_PENDING: usize = 64;

/// Those of one node's session.
#[derive(Default)]
pub(super) struct Verifications {
    pending: BTreeMap<BlockId, Instant>,
    passed: BTreeMap<BlockId, (Block, Instant)>,
}

impl Verifications {
    pub fn passed(&mut self, block: Block, now: Instant) {
        self.passed.insert(block_id(block.id), (block, now + LIFETIME));
    }

    pub fn has_passed(&self, block: Block) -> bool {
        self.passed.get(&block_id(block.id)).is_some_and(|(passed, _)| *passed == block)
    }

    pub fn is_pending(&self, id: BlockId) -> bool {
        self.pending.contains_key(&id)
    }

    pub fn has_room(&self) -> bool {
        self.pending.len() < MAX_PENDING
    }

    pub fn forget(&mut self, id: BlockId) {
        self.pending.remove(&id);
        self.passed.remove(&id);
    }

    /// An answer that waits for a slower node's gets longer, or the two might never meet.
    pub fn extend(&mut self, id: BlockId, now: Instant) {
        self.passed.entry(id).and_modify(|(_, until)| *until = now + LIFETIME);
    }

    pub fn expire(&mut self, now: Instant) {
        self.pending.retain(|_, until| now < *until);
        self.passed.retain(|_, (_, until)| now < *until);
    }
}

impl Replicas {
    /// A reader has found a bad checksum. The fault may be its own, so the DataNode decides.
    pub fn suspect(&mut self, namespace: &Namespace, node: NodeIndex, id: BlockId) {
        let record = &mut self.nodes[node];
        record.verifications.passed.remove(&id);
        if namespace.blocks.find(id).is_some()
            && record.is_reachable()
            && record.verifications.pending.len() < 4 * MAX_PENDING
        {
            let now = record.heard_at;
            self.verify(node, id, now);
        }
    }

    pub(super) fn verify(&mut self, node: NodeIndex, id: BlockId, now: Instant) {
        let verifications = &mut self.nodes[node].verifications;
        if !verifications.is_pending(id) {
            verifications.pending.insert(id, now + TIMEOUT);
            self.outbox.push((node, Command::Verify(Verify { block_id: id.0.cast_signed() })));
        }
    }
}
