//! A pass over all blocks, in slices, after any change to the nodes. It is what spares each replica
//! a place in a list of its node's. It also counts what keeps a node from stopping or leaving.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use howdah_runtime::control::workers::Intent;

use super::{Liveness, Need, NodeIndex, Replicas, locations::Holders};
use crate::namespace::{BlockHandle, Namespace};

const BLOCKS_PER_SLICE: u32 = 20_000;
/// Between passes, while any node is stopping or leaving.
const REST: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Sweep {
    /// The last block number visited, while a pass runs.
    done_through: Option<u32>,
    /// The nodes changed during this pass. Starting again at once might never reach the end.
    is_outdated: bool,
    blockers: HashMap<NodeIndex, u64>,
    ended_at: Option<Instant>,
}

impl Replicas {
    /// Whether needs and blockers reflect the nodes as they are now.
    pub fn is_swept(&self) -> bool {
        self.is_in_charge() && !self.sweep.is_outdated && self.sweep.ended_at.is_some()
    }

    pub(super) fn restart_sweep(&mut self) {
        (self.sweep.is_outdated, self.sweep.ended_at) = (true, None);
        self.nodes.iter_mut().for_each(|node| node.blockers = None);
    }

    /// Returns whether the pass goes on.
    pub(super) fn sweep_slice(&mut self, namespace: &Namespace, now: Instant) -> bool {
        let is_draining = self.nodes.iter().any(|(_, node)| node.intent != Intent::Serve);
        let is_due = self.sweep.is_outdated
            || is_draining && self.sweep.ended_at.is_none_or(|ended| now >= ended + REST);
        let start = match self.sweep.done_through {
            Some(done) => done,
            None if is_due => {
                self.sweep.is_outdated = false;
                0
            }
            None => return false,
        };
        let end = namespace.blocks.slots().min(start.saturating_add(BLOCKS_PER_SLICE));
        for block in (start + 1..=end).filter_map(|number| namespace.blocks.numbered(number)) {
            self.assess(namespace, block);
            if is_draining {
                self.blocked_by(namespace, block)
                    .into_iter()
                    .for_each(|node| *self.sweep.blockers.entry(node).or_default() += 1);
            }
        }
        self.sweep.done_through = Some(end).filter(|&end| end < namespace.blocks.slots());
        if self.sweep.done_through.is_none() {
            let mut blockers = std::mem::take(&mut self.sweep.blockers);
            self.add_unseen_disks(&mut blockers);
            if !self.sweep.is_outdated {
                self.sweep.ended_at = Some(now);
                // Until a connected node has reported, what it holds is not known.
                for (index, node) in self
                    .nodes
                    .indexed_mut()
                    .filter(|(_, node)| node.report_epoch.is_some() || !node.is_connected)
                {
                    node.blockers = Some(blockers.get(&index).copied().unwrap_or(0));
                }
            }
        }
        self.sweep.done_through.is_some() || self.sweep.is_outdated
    }

    /// A node that is leaving may have started without its mount, and would take those disks with it.
    fn add_unseen_disks(&self, blockers: &mut HashMap<NodeIndex, u64>) {
        let leaving = || self.nodes.iter().filter(|(_, node)| node.intent == Intent::Decommission);
        let replaced = leaving()
            .filter(|(_, node)| node.liveness == Liveness::Replaced && !node.is_given_up)
            .filter_map(|(index, node)| Some((&node.name, *blockers.get(&index)?)));
        let replaced: Vec<_> = replaced.collect();
        for (index, node) in leaving().filter(|(_, node)| node.liveness != Liveness::Replaced) {
            let earlier = replaced.iter().filter(|(name, _)| **name == node.name).map(|it| it.1);
            // This NameNode may never have seen the other disks.
            let missing = if node.replicas == 0 { self.count(Need::Missing) } else { 0 };
            *blockers.entry(index).or_default() += earlier.sum::<u64>().max(missing);
        }
    }

    /// The nodes that may not stop or leave because of this block.
    pub fn blocked_by(&self, namespace: &Namespace, block: BlockHandle) -> Holders {
        let (construction, nodes) = (namespace.blocks.construction(block), &self.nodes);
        let mut holders = self.good.of(block);
        match construction {
            Some(construction) => holders
                .extend(construction.pipeline.iter().filter_map(|uuid| nodes.with_uuid(uuid))),
            None => holders.extend(
                self.incoming
                    .get(&block)
                    .into_iter()
                    .flatten()
                    .filter(|it| it.source.is_none())
                    .map(|it| it.node),
            ),
        }
        let is_safe =
            |node: &&NodeIndex| nodes[**node].is_serving() && nodes[**node].is_reachable();
        let elsewhere = if construction.is_some() { holders.clone() } else { self.good.of(block) }
            .iter()
            .filter(is_safe)
            .count();
        // With no good replica, any other may be what the block is rebuilt from.
        if holders.is_empty() && !self.healing.hopeless.contains(&block) {
            holders.extend(self.donors(namespace, block).into_iter().map(|(node, _)| node));
        }
        let full = namespace.replication_of(block).min(nodes.census.serving).max(1);
        holders.retain(|node| match nodes[*node].intent {
            Intent::Serve => false,
            Intent::Maintenance => elsewhere == 0,
            // A writer drops a dead node from its pipeline only when it next writes, which may be never.
            Intent::Decommission if construction.is_some() => {
                !nodes[*node].is_dead() || elsewhere == 0
            }
            Intent::Decommission => elsewhere < full,
        });
        holders
    }
}
