//! Moves replicas from full nodes to empty ones, while any differs from the mean by more than the threshold.

use std::time::Instant;

use foldhash::HashMap;
use rand::seq::IteratorRandom;

use super::{Need, NodeIndex, Replicas};
use crate::namespace::{BlockHandle, Namespace};

const BLOCKS_PER_SLICE: u32 = 2000;
/// For each node, in or out. Few, since heartbeats tell of a move's effect only later.
const MAX_MOVES: usize = 4;

pub(crate) struct Balancer {
    pub threshold_percent: u32,
    pub bytes_per_second: u64,
    pub bytes_moved: u64,
    /// The sources of moves that have arrived. Their replicas are the surplus ones.
    pub(super) leaving: HashMap<BlockHandle, NodeIndex>,
    /// The last block number considered.
    cursor: u32,
}

impl Balancer {
    pub fn new(threshold_percent: u32, bytes_per_second: u64) -> Self {
        Self {
            threshold_percent,
            bytes_per_second,
            bytes_moved: 0,
            leaving: HashMap::default(),
            cursor: 0,
        }
    }
}

impl Replicas {
    pub fn is_balanced(&self) -> bool {
        let (mean, threshold) = (self.mean_fullness(), self.threshold());
        self.balanced_nodes().all(|node| (self.nodes[node].fullness() - mean).abs() <= threshold)
    }

    /// Each move under way, as its source and its target.
    pub fn moves(&self) -> impl Iterator<Item = (NodeIndex, NodeIndex)> {
        self.incoming
            .values()
            .flatten()
            .filter(|it| it.is_move)
            .filter_map(|it| Some((it.source?, it.node)))
    }

    pub(super) fn balance_slice(&mut self, namespace: &Namespace, now: Instant) {
        if self.count(Need::Urgent) > 0 || namespace.blocks.slots() == 0 || self.is_balanced() {
            return;
        }
        let (mean, threshold) = (self.mean_fullness(), self.threshold());
        let mut busy: Vec<_> = self.moves().flat_map(|(source, target)| [source, target]).collect();
        busy.extend(self.balancer.leaving.values());
        let (full, empty): (Vec<_>, Vec<_>) =
            self.balanced_nodes().partition(|&node| self.nodes[node].fullness() > mean);
        for _ in 0..BLOCKS_PER_SLICE.min(namespace.blocks.slots()) {
            self.balancer.cursor = self.balancer.cursor % namespace.blocks.slots() + 1;
            let Some(block) = namespace.blocks.numbered(self.balancer.cursor) else { continue };
            let (nodes, holders, length) =
                (&self.nodes, self.good.of(block), namespace.blocks.get(block).length);
            let is_idle =
                |node: &NodeIndex| busy.iter().filter(|other| *other == node).count() < MAX_MOVES;
            let Some(source) = holders
                .iter()
                .copied()
                .filter(|node| full.contains(node))
                .filter(is_idle)
                .choose(&mut self.random)
            else {
                continue;
            };
            if self.needs.of(block) != Need::Nothing
                || self.incoming.contains_key(&block)
                || !self.others_of(namespace.blocks.id(block)).is_empty()
            {
                continue;
            }
            let share = |node: NodeIndex| {
                length as f64
                    / (nodes[node].usage.used_bytes + nodes[node].usage.remaining_bytes).max(1)
                        as f64
            };
            let suits = |&target: &NodeIndex| {
                let (from, to) = (nodes[source].fullness(), nodes[target].fullness());
                let after = holders.iter().map(|&node| if node == source { target } else { node });
                (from - mean > threshold || mean - to > threshold)
                    // Or else the block would only go to and fro.
                    && from - share(source) >= to + share(target)
                    && !holders.contains(&target)
                    && nodes[target].can_take(length)
                    && nodes.racks(after) >= nodes.racks(holders.iter().copied())
            };
            if let Some(target) =
                empty.iter().copied().filter(is_idle).filter(suits).choose(&mut self.random)
            {
                busy.extend([source, target]);
                self.send_copy(
                    namespace,
                    block,
                    source,
                    &[target],
                    Some(self.balancer.bytes_per_second),
                    now,
                );
            }
        }
    }

    fn balanced_nodes(&self) -> impl Iterator<Item = NodeIndex> {
        self.nodes.iter().filter(|(_, node)| node.can_take(0)).map(|(index, _)| index)
    }

    fn mean_fullness(&self) -> f64 {
        let usages = self.balanced_nodes().map(|node| self.nodes[node].usage);
        let (used, all) = usages.fold((0, 0), |(used, all), it| {
            (used + it.used_bytes, all + it.used_bytes + it.remaining_bytes)
        });
        used as f64 / all.max(1) as f64
    }

    fn threshold(&self) -> f64 {
        f64::from(self.balancer.threshold_percent) / 100.0
    }
}
