//! What each block needs, and the order in which needs are met.

use std::collections::BTreeSet;

use howdah_runtime::control::workers::Intent;

use super::{Liveness, NodeIndex, Other, OtherState, Replicas, locations::Holders};
use crate::namespace::{BlockHandle, Column, Namespace};

/// Those that can be acted on come first, the most pressing first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// One more loss could leave no replica.
    Urgent,
    Short,
    /// All its replicas are in one rack.
    Misplaced,
    /// It has spare replicas, or stale or corrupt ones.
    Surplus,
    /// No live node holds it.
    Missing,
    /// It wants more replicas than there are nodes.
    Capped,
    #[default]
    Nothing,
}

#[derive(Default)]
pub(super) struct Needs {
    by_block: Column<Need>,
    counts: [u64; Need::Nothing as usize],
    pub queue: BTreeSet<(Need, BlockHandle)>,
    /// Where the last slice of repairs stopped, so that blocks that cannot be helped starve no others.
    pub resume_at: Option<(Need, BlockHandle)>,
}

impl Needs {
    pub fn of(&self, block: BlockHandle) -> Need {
        self.by_block.get(block.index()).copied().unwrap_or_default()
    }

    /// In order, from the one after `after`.
    pub fn missing(&self, after: Option<BlockHandle>) -> impl Iterator<Item = BlockHandle> {
        let rest = self.queue.range((Need::Missing, after.unwrap_or(BlockHandle::FIRST))..);
        rest.map(|&(_, block)| block).filter(move |&block| Some(block) != after)
    }

    pub fn set(&mut self, block: BlockHandle, need: Need) {
        let old = self.of(block);
        if old == need {
            return;
        }
        *self.by_block.entry(block.index()) = need;
        self.queue.remove(&(old, block));
        if need <= Need::Missing {
            self.queue.insert((need, block));
        }
        self.counts.get_mut(old as usize).into_iter().for_each(|count| *count -= 1);
        self.counts.get_mut(need as usize).into_iter().for_each(|count| *count += 1);
    }
}

/// A finished block's good replicas, weighed against what it wants.
pub(super) struct Standing {
    pub serving: Holders,
    pub wanted: usize,
    /// How many more it should be given.
    pub lacking: usize,
    pub need: Need,
}

impl Replicas {
    /// Counts are kept only by the active NameNode.
    pub fn count(&self, need: Need) -> u64 {
        self.needs.counts[need as usize]
    }

    pub fn under_replicated(&self) -> u64 {
        self.count(Need::Urgent) + self.count(Need::Short) + self.count(Need::Capped)
    }

    pub fn need_of(&self, namespace: &Namespace, block: BlockHandle) -> Need {
        if namespace.blocks.get(block).is_under_construction {
            self.watches.get(&block).map_or(Need::Nothing, |watch| watch.need)
        } else {
            self.standing(namespace, block).need
        }
    }

    pub(super) fn assess(&mut self, namespace: &Namespace, block: BlockHandle) {
        // Later in the same edit, the block may have been removed.
        if self.is_in_charge() && namespace.blocks.numbered(block.number()).is_some() {
            let need = self.need_of(namespace, block);
            self.needs.set(block, need);
            if need != Need::Surplus && !self.balancer.leaving.is_empty() {
                self.balancer.leaving.remove(&block);
            }
        }
    }

    pub(super) fn standing(&self, namespace: &Namespace, block: BlockHandle) -> Standing {
        let (nodes, census) = (&self.nodes, self.nodes.census);
        let holders = self.good.of(block);
        // A pipeline's replicas exist, though their reports are still on the way.
        let written = self
            .incoming
            .get(&block)
            .into_iter()
            .flatten()
            .filter(|it| it.source.is_none())
            .map(|it| it.node);
        let all: Holders = holders.iter().copied().chain(written).collect();
        let count =
            |test: &dyn Fn(NodeIndex) -> bool| all.iter().filter(|&&node| test(node)).count();
        let serving: Holders =
            holders.iter().copied().filter(|&node| nodes[node].is_serving()).collect();
        let (wanted, served) =
            (namespace.replication_of(block), count(&|node| nodes[node].is_serving()));
        let staying = count(&|node| nodes[node].is_staying());
        let shortfall = self.shortfall(&all, wanted);
        let need = if count(&|node| nodes[node].liveness == Liveness::Alive) == 0 {
            Need::Missing
        } else if let Some((need, _)) = shortfall {
            need
        } else if served >= 2
            && wanted >= 2
            && census.serving_racks >= 2
            && nodes.racks(all.iter().copied().filter(|&node| nodes[node].is_staying())) == 1
        {
            Need::Misplaced
        } else if serving.len() > wanted || self.bad_replicas(namespace, block).next().is_some() {
            Need::Surplus
        } else if staying < wanted {
            Need::Capped
        } else {
            Need::Nothing
        };
        Standing { serving, wanted, lacking: shortfall.map_or(0, |(_, lacking)| lacking), need }
    }

    /// How pressing it is that a block with these holders gets more replicas, and how many.
    pub(super) fn shortfall(&self, holders: &[NodeIndex], wanted: usize) -> Option<(Need, usize)> {
        let (holders, census) = (holders.iter().map(|&node| &self.nodes[node]), self.nodes.census);
        // A silent node gets a few minutes to return, unless it held the last spare copy.
        let has_silent = holders
            .clone()
            .any(|node| node.liveness == Liveness::Silent && node.intent == Intent::Serve);
        // A node that leaves for good does not count on those that are away.
        let has_leaving =
            holders.clone().any(|node| !node.is_dead() && node.intent == Intent::Decommission);
        let floor = if has_leaving { wanted } else { wanted.min(1 + usize::from(has_silent)) };
        let staying = holders.clone().filter(|node| node.is_staying()).count();
        let served = holders.filter(|node| node.is_serving()).count();
        let lacking = (wanted.min(census.staying).saturating_sub(staying))
            .max(floor.min(census.serving).saturating_sub(served));
        (lacking > 0).then_some((if served <= 1 { Need::Urgent } else { Need::Short }, lacking))
    }

    /// A finished block's replicas that are not good, on nodes that could be told to mend or delete them.
    pub(super) fn bad_replicas(
        &self,
        namespace: &Namespace,
        block: BlockHandle,
    ) -> impl Iterator<Item = Other> {
        // One whose generation was never given out is from another history, and is left alone.
        let next_generation = namespace.blocks.next_generation();
        let is_expected = move |node| {
            self.incoming.get(&block).is_some_and(|all| all.iter().any(|it| it.node == node))
        };
        self.others_of(namespace.blocks.id(block)).iter().copied().filter(move |other| {
            other.state != OtherState::Deleting
                && other.generation < next_generation
                && self.nodes[other.node].liveness == Liveness::Alive
                && !is_expected(other.node)
        })
    }

    /// Whether a finished block would survive the loss of a node and of a rack, as far as the cluster allows.
    pub fn is_durable(&self, namespace: &Namespace, block: BlockHandle) -> bool {
        let holders = self.good.of(block);
        let alive =
            || holders.iter().copied().filter(|&node| self.nodes[node].liveness == Liveness::Alive);
        let goal = namespace.replication_of(block).min(2);
        let (have, have_racks) = (alive().count(), self.nodes.racks(alive()));
        if have >= goal && have_racks >= goal.min(self.nodes.census.serving_racks) {
            return true;
        }
        let length = namespace.blocks.get(block).length;
        let spare = self.nodes.iter().filter(|(index, node)| {
            node.is_serving() && node.usage.remaining_bytes >= length && !holders.contains(index)
        });
        let possible = alive().chain(spare.map(|(index, _)| index));
        have > 0
            && have >= goal.min(possible.clone().count())
            && have_racks >= goal.min(self.nodes.racks(possible))
    }
}
