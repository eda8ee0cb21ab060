//! Deletes surplus, stale and corrupt replicas, on fresh evidence that those which stay are sound.

use std::time::Instant;

use rand::seq::IteratorRandom;

use super::{
    NodeIndex, Other, OtherState, Replicas, control_block, locations::Holders, needs::Standing,
    placement,
};
use crate::namespace::{BlockHandle, Namespace};

/// So many of the replicas that stay are verified, if there are so many.
const WITNESSES: usize = 2;

impl Replicas {
    /// Deletes the `bad` replicas and the good ones that are not wanted, or asks for the evidence.
    pub(super) fn discard(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        standing: Standing,
        bad: Vec<Other>,
        now: Instant,
    ) {
        let (id, state) = (namespace.blocks.id(block), namespace.blocks.get(block));
        let mut doomed: Vec<_> = bad.into_iter().map(|it| (it.node, it.generation)).collect();
        let mut staying = standing.serving;
        while let Some(spare) = self.spare(block, &staying, standing.wanted) {
            staying.retain(|node| *node != spare);
            doomed.push((spare, state.generation));
        }
        doomed.retain(|&(node, _)| self.nodes[node].is_reachable());
        if doomed.is_empty() || !self.are_sound(namespace, block, &staying, now) {
            return;
        }
        staying.iter().for_each(|&node| self.nodes[node].verifications.forget(id));
        self.balancer.leaving.remove(&block);
        for (node, generation) in doomed {
            self.remove_good(block, node);
            self.put_other(id, Other { node, generation, length: 0, state: OtherState::Deleting });
            self.nodes[node].deletes.push(control_block(id, generation, 0));
        }
    }

    /// The source of a move, unless that would cost a rack.
    fn spare(&self, block: BlockHandle, holders: &Holders, wanted: usize) -> Option<NodeIndex> {
        if holders.len() <= wanted.max(1) {
            return None;
        }
        let racks = self.nodes.racks(holders.iter().copied()).min(2).min(wanted);
        let may_go = |source: &NodeIndex| {
            let rest = holders.iter().copied().filter(|node| node != source);
            holders.contains(source) && self.nodes.racks(rest) >= racks
        };
        let moved = self.balancer.leaving.get(&block).copied().filter(may_go);
        moved.or_else(|| placement::choose_spare(&self.nodes, holders))
    }

    /// Whether the nodes are known to have the block, and enough have just verified it. If not,
    /// they are asked to.
    fn are_sound(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        nodes: &[NodeIndex],
        now: Instant,
    ) -> bool {
        if nodes.is_empty() || !nodes.iter().all(|&node| self.is_fresh(node)) {
            return false;
        }
        let (id, state) = (namespace.blocks.id(block), namespace.blocks.get(block));
        let whole = control_block(id, state.generation, state.length);
        let each = || nodes.iter().map(|&node| (node, &self.nodes[node].verifications));
        let lacking = WITNESSES
            .min(nodes.len())
            .saturating_sub(each().filter(|(_, it)| it.has_passed(whole)).count());
        let pending = each().filter(|(_, it)| it.is_pending(id)).count();
        let idle =
            each().filter(|(_, it)| it.has_room() && !it.has_passed(whole) && !it.is_pending(id));
        let asked =
            idle.map(|(node, _)| node).sample(&mut self.random, lacking.saturating_sub(pending));
        asked.into_iter().for_each(|node| self.verify(node, id, now));
        if lacking > 0 && pending > 0 {
            nodes.iter().for_each(|&node| self.nodes[node].verifications.extend(id, now));
        }
        lacking == 0
    }

    /// Reachable, and its report began after this NameNode took over. What an earlier one had it
    /// delete is then in that report.
    fn is_fresh(&self, node: NodeIndex) -> bool {
        self.nodes[node].is_reachable()
            && self.epoch.is_some()
            && self.nodes[node].report_epoch >= self.epoch
    }
}
