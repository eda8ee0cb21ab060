//! Meets blocks' needs with copies, rebuilds and deletions.

use std::time::{Duration, Instant};

use howdah_runtime::control::hdfs::{self, name_node_message::Body as Command};
use rand::seq::IteratorRandom;

use super::{
    Incoming, Need, NodeIndex, Other, Replicas, Wish, block_id, control_block, locations::Holders,
};
use crate::namespace::{BlockHandle, Namespace};

const BLOCKS_PER_SLICE: usize = 1000;
/// For each source. Urgent copies may go past it, up to twice as many.
const MAX_COPIES_OUT: usize = 16;
const COPY_TIMEOUT: Duration = Duration::from_mins(10);
const PAUSE_AFTER_FAILED_COPY: Duration = Duration::from_secs(1);

impl Replicas {
    pub(super) fn repair_slice(&mut self, namespace: &Namespace, now: Instant) {
        // Half goes to the head of the queue, and half to the rest in turn.
        let queue = &self.needs.queue;
        let mut slice: Vec<_> = queue.iter().take(BLOCKS_PER_SLICE / 2).copied().collect();
        if let Some(&last) = slice.last() {
            let start = self.needs.resume_at.map_or(last, |resume_at| resume_at.max(last));
            slice.extend(
                queue.range(start..).filter(|&&entry| entry != last).take(BLOCKS_PER_SLICE / 2),
            );
        }
        self.needs.resume_at = slice.last().copied().filter(|_| slice.len() == BLOCKS_PER_SLICE);
        slice.into_iter().for_each(|(_, block)| self.repair(namespace, block, now));
    }

    /// Starts whatever a finished block needs, unless it is under way.
    pub fn repair(&mut self, namespace: &Namespace, block: BlockHandle, now: Instant) {
        if !self.is_in_charge() || namespace.blocks.get(block).is_under_construction {
            return;
        }
        if self.settle_longer(namespace, block, now) {
            return;
        }
        let standing = self.standing(namespace, block);
        let copies = self
            .incoming
            .get(&block)
            .into_iter()
            .flatten()
            .filter(|it| it.source.is_some())
            .count();
        let is_starved = match standing.need {
            need @ (Need::Urgent | Need::Short) => {
                !self.copy(namespace, block, need, standing.lacking.saturating_sub(copies), now)
            }
            need @ Need::Misplaced => {
                !self.copy(namespace, block, need, 1usize.saturating_sub(copies), now)
            }
            need => need == Need::Missing,
        };
        let mut bad: Vec<_> = self.bad_replicas(namespace, block).collect();
        if is_starved {
            // Where only nodes with a bad replica are left, that is mended and not deleted first.
            let suits =
                |it: &&Other| standing.need == Need::Missing || self.nodes[it.node].is_serving();
            let nodes = bad.iter().filter(suits).map(|it| it.node).collect();
            self.rebuild_on_one_of(namespace, block, nodes, now);
            // Only a node that has no room for that gives its own up.
            let length = namespace.blocks.get(block).length;
            bad.retain(|it| self.nodes[it.node].usage.remaining_bytes < length);
            bad.truncate(1);
        }
        if is_starved || standing.need == Need::Surplus {
            let longer = self.continuation(namespace, block);
            bad.retain(|it| Some(*it) != longer && !self.is_irreplaceable(namespace, block, it));
            self.discard(namespace, block, standing, bad, now);
        }
        self.assess(namespace, block);
    }

    /// Returns false if no node can take a copy.
    fn copy(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        need: Need,
        count: usize,
        now: Instant,
    ) -> bool {
        let limit = if need == Need::Urgent { 2 * MAX_COPIES_OUT } else { MAX_COPIES_OUT };
        let holders = self.good.of(block);
        let sources = holders
            .iter()
            .copied()
            .filter(|&node| self.nodes[node].is_reachable() && self.nodes[node].copies_out < limit);
        let Some(source) = sources.choose(&mut self.random).filter(|_| count > 0) else {
            return true;
        };

        let mut staying: Holders =
            holders.into_iter().filter(|&node| self.nodes[node].is_serving()).collect();
        staying.extend(self.incoming.get(&block).into_iter().flatten().map(|it| it.node));
        let excluded: Holders =
            self.others_of(namespace.blocks.id(block)).iter().map(|other| other.node).collect();
        let bytes = namespace.blocks.get(block).length;
        let mut targets = self.choose(&Wish {
            count,
            bytes,
            holders: &staying,
            excluded: &excluded,
            ..Wish::default()
        });
        if need == Need::Misplaced {
            let rack = |node: NodeIndex| &self.nodes[node].rack;
            targets.retain(|&target| staying.iter().all(|&node| rack(node) != rack(target)));
        }
        if !targets.is_empty() {
            self.send_copy(namespace, block, source, &targets, None, now);
        }
        !targets.is_empty()
    }

    /// With `move_rate`, the copy is throttled, and replaces the source's replica.
    pub(super) fn send_copy(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        source: NodeIndex,
        targets: &[NodeIndex],
        move_rate: Option<u64>,
        now: Instant,
    ) {
        let incoming = targets.iter().map(|&node| Incoming {
            node,
            source: Some(source),
            is_move: move_rate.is_some(),
            until: now + COPY_TIMEOUT,
        });
        self.incoming.entry(block).or_default().extend(incoming);
        self.nodes[source].copies_out += targets.len();
        let state = namespace.blocks.get(block);
        let copy = hdfs::Copy {
            block: Some(control_block(namespace.blocks.id(block), state.generation, state.length)),
            targets: targets.iter().map(|&node| self.nodes[node].address.clone()).collect(),
            bytes_per_second: move_rate.unwrap_or(0),
        };
        self.outbox.push((source, Command::Copy(copy)));
    }

    pub fn on_copy_failed(
        &mut self,
        namespace: &Namespace,
        source: NodeIndex,
        failure: &hdfs::CopyFailed,
        now: Instant,
    ) {
        tracing::warn!(
            block = failure.block_id,
            node = self.nodes[source].name,
            reason = failure.reason,
            "a copy failed"
        );
        let copies = namespace
            .blocks
            .find(block_id(failure.block_id))
            .and_then(|block| self.incoming.get_mut(&block));
        for copy in copies.into_iter().flatten().filter(|copy| copy.source == Some(source)) {
            copy.until = now + PAUSE_AFTER_FAILED_COPY;
        }
    }

    /// A node has reported a good replica.
    pub(super) fn on_arrival(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        node: NodeIndex,
    ) {
        let arrived = self
            .incoming
            .get(&block)
            .and_then(|all| all.iter().find(|it| it.node == node).copied());
        self.cancel_incoming(block, |it| it.node == node);
        if let Some(Incoming { source: Some(source), is_move: true, .. }) = arrived {
            self.balancer.bytes_moved += namespace.blocks.get(block).length;
            self.balancer.leaving.insert(block, source);
        }
    }

    pub(super) fn cancel_incoming(
        &mut self,
        block: BlockHandle,
        cancel: impl Fn(&Incoming) -> bool,
    ) {
        let Some(all) = self.incoming.get_mut(&block) else { return };
        all.iter()
            .filter(|it| cancel(it))
            .filter_map(|it| it.source)
            .for_each(|source| self.nodes[source].copies_out -= 1);
        all.retain(|it| !cancel(it));
        if all.is_empty() {
            self.incoming.remove(&block);
        }
    }

    pub(super) fn expire_incoming(&mut self, namespace: &Namespace, now: Instant) {
        let is_late = |incoming: &Incoming| incoming.until <= now;
        let late =
            self.incoming.iter().filter(|(_, all)| all.is_empty() || all.iter().any(is_late));
        let mut late: Vec<_> = late.map(|(&block, _)| block).collect();
        late.sort_unstable();
        for block in late {
            self.cancel_incoming(block, is_late);
            self.assess(namespace, block);
        }
    }
}
