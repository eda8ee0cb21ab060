//! Makes good replicas out of those that are not: corrupt, stale, too long, or set aside.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use howdah_runtime::control::hdfs::{
    self, CopyFailed, Donor, MissingBlock, Revive, name_node_message::Body as Command,
};

use super::{Need, NodeIndex, Other, OtherState, Replicas, Wish, block_id, control_block};
use crate::namespace::{BlockHandle, Namespace};

const REBUILDS_PER_NODE: usize = 16;
const REBUILD_TIMEOUT: Duration = Duration::from_mins(10);
/// The pause after a failed rebuild doubles from a second to this, since each reads whole replicas.
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
const REVIVALS_PER_SLICE: usize = 1000;
const REVIVE_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Healing {
    /// At most one for each block.
    rebuilds: BTreeMap<BlockHandle, UnderWay>,
    /// How many rebuilds have failed in a row, and when the next may start.
    failures: BTreeMap<BlockHandle, (u32, Option<Instant>)>,
    /// Blocks of which the last rebuild found some chunk to be sound nowhere.
    pub hopeless: BTreeSet<BlockHandle>,
    /// Blocks of which a longer replica has been verified.
    grown: BTreeSet<BlockHandle>,
    /// When missing blocks were last asked for, and the last of them if more are to come.
    revived: Option<(Instant, Option<BlockHandle>)>,
}

struct UnderWay {
    node: NodeIndex,
    since: Instant,
    is_last_resort: bool,
}

/// What a rebuild draws on.
pub(super) struct Donors {
    /// Each with its length, in the order in which they are asked.
    pub nodes: Vec<(NodeIndex, u64)>,
    /// No node is away that may have a chunk which these lack.
    pub are_all: bool,
}

impl Healing {
    pub fn forget(&mut self, block: BlockHandle) {
        self.rebuilds.remove(&block);
        self.failures.remove(&block);
        self.grown.remove(&block);
        self.hopeless.remove(&block);
    }

    /// A node has said something of its replica, which may be just what a rebuild lacked.
    pub fn on_news(&mut self, block: BlockHandle, node: NodeIndex, is_corrupt: bool) {
        if !is_corrupt && self.rebuilds.get(&block).is_some_and(|it| it.node == node) {
            self.forget(block);
        }
        if !is_corrupt {
            self.hopeless.remove(&block);
        }
        self.failures.entry(block).and_modify(|(_, pause_ends)| *pause_ends = None);
    }

    /// Each in turn, as a rebuild that fails on one node may succeed on another.
    pub fn take_turn<T: Copy>(&self, block: BlockHandle, choices: &[T]) -> Option<T> {
        let tries = self.failures.get(&block).map_or(0, |(count, _)| *count as usize);
        tries.checked_rem(choices.len()).map(|turn| choices[turn])
    }

    fn fail(&mut self, block: BlockHandle, now: Instant) {
        self.rebuilds.remove(&block);
        let (count, pause_ends) = self.failures.entry(block).or_default();
        *pause_ends = Some(now + Duration::from_secs(1 << (*count).min(16)).min(LONGEST_PAUSE));
        *count += 1;
    }
}

impl Replicas {
    /// Whether nothing that is silent, unheard or damaged could yet bring a block back.
    pub fn is_lost_for_good(&self, namespace: &Namespace, block: BlockHandle) -> bool {
        let id = namespace.blocks.id(block);
        let is_gone = |node: NodeIndex| self.nodes[node].is_given_up;
        let has_failed = self.healing.hopeless.contains(&block);
        !namespace.blocks.get(block).is_under_construction
            && !self.is_warming()
            && self.holders(namespace, block).is_empty()
            && self.good.of(block).into_iter().all(is_gone)
            && self
                .others_of(id)
                .iter()
                .all(|it| is_gone(it.node) || self.nodes[it.node].is_reachable())
            && (has_failed
                || !self.can_rebuild(namespace, block, namespace.blocks.get(block).length))
            && self.nodes.iter().all(|(_, node)| node.is_given_up || node.usage.hung_volumes == 0)
            // As a standby it may have missed a replica that a node has since fallen silent with.
            && self.nodes.iter().all(|(_, node)| node.is_given_up || node.report_epoch >= self.epoch)
            && (self.has_heard_enough || self.has_heard_of_all(namespace))
    }

    pub(super) fn has_heard_of_all(&self, namespace: &Namespace) -> bool {
        let known: foldhash::HashSet<_> = self.nodes.iter().map(|(_, node)| &node.name).collect();
        let workers = &namespace.workers.workers;
        !workers.is_empty() && workers.iter().all(|worker| known.contains(&worker.node))
    }

    /// Deals with a finished block's replicas that hold more than it does, and must not be taken
    /// for stale. Returns whether there are any.
    pub(super) fn settle_longer(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        now: Instant,
    ) -> bool {
        let (id, state) = (namespace.blocks.id(block), namespace.blocks.get(block));
        if let Some(longer) = self.continuation(namespace, block) {
            let whole = control_block(id, state.generation, longer.length);
            if (longer.generation, longer.state) != (state.generation, OtherState::Finalized) {
                self.rebuild(namespace, block, longer.node, longer.length, now);
            } else if self.nodes[longer.node].verifications.has_passed(whole) {
                self.healing.grown.insert(block);
            } else {
                self.verify(longer.node, id, now);
            }
            // If it cannot be had, the block is at least mended at the length that it has.
            return !self.healing.failures.contains_key(&block);
        }
        let lost =
            self.others_of(id).iter().filter(|it| self.is_irreplaceable(namespace, block, it));
        let lost: Vec<_> = lost.map(|it| it.node).collect();
        !lost.is_empty()
            && self.rebuild_on_one_of(namespace, block, lost, now)
            && !self.healing.failures.contains_key(&block)
    }

    /// A recovery that could not hear every node closes a file at the length that it knows of.
    /// This is the longest replica that has come back since with more.
    pub(super) fn continuation(&self, namespace: &Namespace, block: BlockHandle) -> Option<Other> {
        let (id, state) = (namespace.blocks.id(block), namespace.blocks.get(block));
        let file = state.file.filter(|&file| namespace.lease(file).is_none())?;
        if !namespace.blocks.is_provisional(block) || namespace.blocks.is_followed(block) {
            return None;
        }
        let lineage = self.lineage(namespace, block);
        let continues = |it: &&Other| {
            it.generation >= state.generation
                && lineage.contains(it.generation)
                && !self.is_from_lost_time(namespace, block, it)
                && (state.length + 1..=namespace.attributes(file).block_size).contains(&it.length)
                && matches!(it.state, OtherState::Finalized | OtherState::Unfinished)
                && self.nodes[it.node].is_reachable()
        };
        let longest = self
            .others_of(id)
            .iter()
            .filter(continues)
            .max_by_key(|it| (it.length, it.state == OtherState::Finalized));
        longest.copied().filter(|_| namespace.blocks_of(file).last() == Some(&block))
    }

    /// The blocks that should grow, each with its new length.
    pub fn take_grown(&mut self, namespace: &Namespace) -> Vec<(BlockHandle, u64)> {
        let grown = std::mem::take(&mut self.healing.grown).into_iter().filter_map(|block| {
            let (longer, id) = (self.continuation(namespace, block)?, namespace.blocks.id(block));
            let whole = control_block(id, namespace.blocks.get(block).generation, longer.length);
            self.nodes[longer.node]
                .verifications
                .has_passed(whole)
                .then_some((block, longer.length))
        });
        grown.collect()
    }

    /// Whether a replica may hold acknowledged bytes that its file has gone on without.
    pub(super) fn is_irreplaceable(
        &self,
        namespace: &Namespace,
        block: BlockHandle,
        replica: &Other,
    ) -> bool {
        self.is_from_lost_time(namespace, block, replica)
            || namespace.blocks.was_overlooked(block, replica.generation, replica.length)
    }

    /// Whether a replica changed in a part of the journal that is lost.
    fn is_from_lost_time(
        &self,
        namespace: &Namespace,
        block: BlockHandle,
        replica: &Other,
    ) -> bool {
        replica.generation > namespace.blocks.get(block).generation
            && namespace.blocks.is_lost(replica.generation)
    }

    /// Rebuilds one of a finished block's replicas where it is, or a missing block wherever there is room. Returns whether one is under way.
    pub(super) fn rebuild_on_one_of(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        mut nodes: Vec<NodeIndex>,
        now: Instant,
    ) -> bool {
        let length = namespace.blocks.get(block).length;
        nodes.retain(|&node| {
            self.nodes[node].is_reachable() && self.nodes[node].usage.remaining_bytes >= length
        });
        if nodes.is_empty()
            && self.good.of(block).is_empty()
            && self.can_rebuild(namespace, block, length)
        {
            nodes = self.choose(&Wish { count: 1, bytes: length, ..Wish::default() });
        }
        let node = self.healing.take_turn(block, &nodes);
        node.is_some_and(|node| self.rebuild(namespace, block, node, length, now))
    }

    fn rebuild(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        node: NodeIndex,
        length: u64,
        now: Instant,
    ) -> bool {
        let others = self.others_of(namespace.blocks.id(block)).iter().map(|other| other.node);
        let is_heard =
            |node: NodeIndex| self.nodes[node].is_reachable() || self.nodes[node].is_given_up;
        let are_all = self.good.of(block).into_iter().chain(others).all(is_heard);
        let donors = Donors { nodes: self.donors(namespace, block), are_all };
        self.can_rebuild(namespace, block, length)
            && self.order_rebuild(namespace, block, node, length..=length, &donors, now)
    }

    /// Returns whether a rebuild is under way.
    pub(super) fn order_rebuild(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        node: NodeIndex,
        lengths: RangeInclusive<u64>,
        donors: &Donors,
        now: Instant,
    ) -> bool {
        let Healing { rebuilds, failures, .. } = &self.healing;
        if rebuilds.contains_key(&block) {
            return true;
        }
        let is_pausing = failures.get(&block).is_some_and(|(_, ends)| Some(now) < *ends);
        if is_pausing || rebuilds.len() >= REBUILDS_PER_NODE * self.nodes.census.staying.max(1) {
            return false;
        }
        let (id, state) = (namespace.blocks.id(block), namespace.blocks.get(block));
        let own = self.others_of(id).iter().find(|other| other.node == node);
        let donor = |&(node, length): &(NodeIndex, u64)| Donor {
            address: Some(self.nodes[node].address.clone()),
            length,
        };
        let is_growing = *lengths.end() > state.length && !state.is_under_construction;
        let keeps_lost =
            !is_growing && own.is_some_and(|own| self.is_irreplaceable(namespace, block, own));
        if keeps_lost {
            let node = &self.nodes[node].name;
            tracing::warn!(
                block = id.0,
                node,
                "a replica has bytes that its file lacks, and is kept as .lost"
            );
        }
        let rebuild = hdfs::Rebuild {
            block: Some(control_block(id, state.generation, *lengths.end())),
            lineage: Some(self.lineage(namespace, block)),
            // An open block's newer replicas are its writer's, while they are sound.
            newest_generation: own
                .filter(|own| !state.is_under_construction || own.state == OtherState::Corrupt)
                .map_or(state.generation, |own| own.generation.max(state.generation)),
            donors: donors.nodes.iter().filter(|(from, _)| *from != node).map(donor).collect(),
            least_open_length: state.is_under_construction.then_some(*lengths.start()),
            keeps_lost,
        };
        self.outbox.push((node, Command::Rebuild(rebuild)));
        self.healing
            .rebuilds
            .insert(block, UnderWay { node, since: now, is_last_resort: donors.are_all });
        true
    }

    pub(super) fn can_rebuild(
        &self,
        namespace: &Namespace,
        block: BlockHandle,
        length: u64,
    ) -> bool {
        self.donors(namespace, block).iter().any(|&(_, held)| held >= length)
    }

    /// The nodes that have some of a finished block's bytes, and how many; the good ones first.
    pub(super) fn donors(
        &self,
        namespace: &Namespace,
        block: BlockHandle,
    ) -> Vec<(NodeIndex, u64)> {
        let (lineage, length) =
            (self.lineage(namespace, block), namespace.blocks.get(block).length);
        let others = (self.others_of(namespace.blocks.id(block)).iter())
            .filter(|it| lineage.contains(it.generation) && it.state != OtherState::Deleting)
            .map(|it| (it.node, it.length));
        let all = self.good.of(block).into_iter().map(|node| (node, length)).chain(others);
        all.filter(|&(node, _)| self.nodes[node].is_reachable()).collect()
    }

    pub fn on_rebuild_failed(
        &mut self,
        namespace: &Namespace,
        node: NodeIndex,
        failure: &CopyFailed,
        now: Instant,
    ) {
        let name = &self.nodes[node].name;
        tracing::warn!(
            block = failure.block_id,
            node = name,
            reason = failure.reason,
            "a rebuild failed"
        );
        let is_this = |block: &BlockHandle| {
            self.healing.rebuilds.get(block).is_some_and(|it| it.node == node)
        };
        if let Some(block) = namespace.blocks.find(block_id(failure.block_id)).filter(is_this) {
            if failure.lacks_bytes && self.healing.rebuilds[&block].is_last_resort {
                self.healing.hopeless.insert(block);
            }
            self.healing.fail(block, now);
        }
    }

    /// Gives up rebuilds whose session is over, and asks all nodes for missing blocks that they set aside.
    pub(super) fn heal_slice(&mut self, namespace: &Namespace, now: Instant) {
        self.healing.rebuilds.retain(|_, &mut UnderWay { node, since, .. }| {
            let node = &self.nodes[node];
            node.is_connected && node.registered_at <= since && now < since + REBUILD_TIMEOUT
        });
        let (at, after) = self.healing.revived.unzip();
        if self.count(Need::Missing) == 0 || at.is_some_and(|at| now < at + REVIVE_EVERY) {
            return;
        }
        let missing: Vec<_> =
            self.needs.missing(after.flatten()).take(REVIVALS_PER_SLICE).collect();
        self.healing.revived = Some((now, missing.get(REVIVALS_PER_SLICE - 1).copied()));
        let describe = |block| {
            let (id, state) = (namespace.blocks.id(block), namespace.blocks.get(block));
            let lineage = Some(self.lineage(namespace, block));
            MissingBlock { block: Some(control_block(id, state.generation, state.length)), lineage }
        };
        let revive = Revive { blocks: missing.into_iter().map(describe).collect() };
        let nodes = self.nodes.iter().filter(|(_, node)| node.is_reachable());
        self.outbox.extend(nodes.map(|(node, _)| (node, Command::Revive(revive.clone()))));
    }
}
