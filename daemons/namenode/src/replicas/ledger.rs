//! Keeps the record of replicas true, as DataNodes report and as blocks change.

use std::time::{Duration, Instant};

use howdah_runtime::control::hdfs::{
    Block, Heartbeat, Register, Replica, ReplicaState, ReportSlice, replica_change::Change,
};

use super::{
    DELETED_BY_USER, Incoming, NodeIndex, Other, OtherState, Replicas, block_id, control_block,
};
use crate::namespace::{BlockEvent, BlockHandle, BlockId, Namespace};

/// How long after a client has finished a block its pipeline's reports may take.
const REPORT_GRACE: Duration = Duration::from_secs(5);

impl Replicas {
    pub fn register(
        &mut self,
        namespace: &Namespace,
        register: Register,
        now: Instant,
    ) -> Option<NodeIndex> {
        let node = self.nodes.register(register, &namespace.workers, now)?;
        // The last session's commands ended with it. The report will tell what they did.
        self.outbox.retain(|(to, _)| *to != node);
        self.retain_others(|other| other.node != node || other.state != OtherState::Deleting);
        self.restart_sweep();
        Some(node)
    }

    pub fn disconnect(&mut self, node: NodeIndex, now: Instant) {
        let record = &mut self.nodes[node];
        (record.is_connected, record.named) = (false, None);
        (record.deletes, record.verifications) = Default::default();
        self.outbox.retain(|(to, _)| *to != node);
        let copies = self
            .incoming
            .values_mut()
            .flatten()
            .filter(|copy| copy.node == node || copy.source == Some(node));
        copies.for_each(|copy| copy.until = now);
    }

    pub fn on_heartbeat(&mut self, node: NodeIndex, heartbeat: Heartbeat, now: Instant) {
        (self.nodes[node].usage, self.nodes[node].heard_at) = (heartbeat, now);
    }

    pub fn on_report(
        &mut self,
        namespace: &Namespace,
        node: NodeIndex,
        slice: ReportSlice,
        now: Instant,
    ) {
        self.nodes[node].named.get_or_insert_default();
        for replica in slice.replicas {
            let block = replica.block.unwrap_or_default();
            // A DataNode forgets what it found corrupt when it restarts.
            let is_corrupt = self.others_of(block_id(block.id)).iter().any(|it| {
                (it.node, it.generation, it.state) == (node, block.generation, OtherState::Corrupt)
            });
            let state = if is_corrupt { OtherState::Corrupt } else { state_of(replica) };
            self.on_held(namespace, node, block, state);
        }
        for block in slice.corrupt {
            self.on_held(namespace, node, block, OtherState::Corrupt);
        }
        if slice.last {
            self.progress_seen.merge(&slice.progress.unwrap_or_default());
            self.has_news_of_progress = true;
            self.drop_unnamed(namespace, node);
            self.end_expectations(namespace, node);
            self.nodes[node].report_epoch = Some(slice.epoch);
            self.end_warm_up(namespace, now);
        }
    }

    pub fn on_change(
        &mut self,
        namespace: &Namespace,
        node: NodeIndex,
        change: Change,
        now: Instant,
    ) {
        let (block, state) = match change {
            Change::Removed(id) => return self.forget(namespace, node, block_id(id)),
            Change::Stored(replica) => (replica.block.unwrap_or_default(), state_of(replica)),
            Change::Corrupt(block) => (block, OtherState::Corrupt),
            Change::Verified(block) => (block, OtherState::Finalized),
        };
        self.on_held(namespace, node, block, state);
        if let Change::Verified(block) = change {
            self.nodes[node].verifications.passed(block, now);
        }
    }

    pub fn on_block_event(&mut self, namespace: &Namespace, event: BlockEvent, now: Instant) {
        match event {
            BlockEvent::Rewanted(handle) => self.assess(namespace, handle),
            BlockEvent::Changed(handle, before, construction) => {
                let id = namespace.blocks.id(handle);
                for node in self.good.of(handle) {
                    self.remove_good(handle, node);
                    self.put_other(
                        id,
                        Other {
                            node,
                            generation: before.generation,
                            length: before.length,
                            state: OtherState::Finalized,
                        },
                    );
                }
                self.cancel_incoming(handle, |_| true);
                if !namespace.blocks.get(handle).is_under_construction {
                    self.recoveries.remove(&id);
                }
                if before.is_under_construction
                    != namespace.blocks.get(handle).is_under_construction
                {
                    self.end_work_on(handle);
                }
                if !namespace.blocks.get(handle).is_under_construction {
                    let pipeline = construction
                        .iter()
                        .flat_map(|it| &it.pipeline)
                        .filter_map(|uuid| self.nodes.with_uuid(uuid));
                    let expected = pipeline.map(|node| Incoming {
                        node,
                        source: None,
                        is_move: false,
                        until: now + REPORT_GRACE,
                    });
                    self.incoming.insert(handle, expected.collect());
                }
                for other in self.others.remove(&id).into_iter().flatten() {
                    self.file_replica(namespace, handle, other);
                }
                self.assess(namespace, handle);
            }
            BlockEvent::Removed(handle, id, construction) => {
                let mut holders = self.good.of(handle);
                for &node in &holders {
                    self.remove_good(handle, node);
                }
                holders
                    .extend(self.others.remove(&id).into_iter().flatten().map(|other| other.node));
                holders.extend(
                    construction
                        .iter()
                        .flat_map(|it| &it.pipeline)
                        .filter_map(|uuid| self.nodes.with_uuid(uuid)),
                );
                holders.sort_unstable();
                holders.dedup();
                holders.into_iter().for_each(|node| self.delete_orphan(node, id));
                self.cancel_incoming(handle, |_| true);
                self.recoveries.remove(&id);
                self.end_work_on(handle);
                self.needs.set(handle, super::Need::Nothing);
            }
        }
    }

    fn end_work_on(&mut self, block: BlockHandle) {
        self.healing.forget(block);
        self.watches.remove(&block);
        self.measures.remove(&block);
        self.balancer.leaving.remove(&block);
    }

    fn on_held(&mut self, namespace: &Namespace, node: NodeIndex, block: Block, state: OtherState) {
        let Block { id, generation, length } = block;
        let id = block_id(id);
        if let Some(named) = &mut self.nodes[node].named {
            named.insert(id.0);
        }
        self.nodes[node].verifications.forget(id);
        let is_doomed = |other: &Other| {
            (other.node, other.state) == (node, OtherState::Deleting)
                && generation <= other.generation
        };
        if self.others_of(id).iter().any(is_doomed) {
            return;
        }
        self.take_other(id, node);
        let replica = Other { node, generation, length, state };
        match namespace.blocks.find(id) {
            Some(handle) => {
                self.healing.on_news(handle, node, state == OtherState::Corrupt);
                if state != OtherState::Corrupt {
                    self.reconsider_recovery(id, node);
                }
                self.file_replica(namespace, handle, replica);
                self.assess(namespace, handle);
            }
            // A recovery may have dropped its block as empty while this replica was out of sight.
            None if namespace.blocks.was_removed(id, generation)
                && state == OtherState::Unfinished =>
            {
                self.delete_unknown(node, id, generation)
            }
            None if namespace.blocks.was_removed(id, generation) => self.delete_orphan(node, id),
            // A standby will hear of it. If the active never has, it is kept: metadata may have been lost.
            None => self.put_other(id, replica),
        }
    }

    fn file_replica(&mut self, namespace: &Namespace, handle: BlockHandle, replica: Other) {
        let block = namespace.blocks.get(handle);
        let is_same = (replica.generation, replica.length) == (block.generation, block.length);
        if is_same && replica.state == OtherState::Finalized && !block.is_under_construction {
            self.nodes[replica.node].replicas += u64::from(self.good.add(handle, replica.node));
            self.on_arrival(namespace, handle, replica.node);
        } else {
            self.remove_good(handle, replica.node);
            self.put_other(namespace.blocks.id(handle), replica);
        }
    }

    /// Deletes the replicas that a lost part of the journal made, and that no file has.
    pub fn discard_lost(&mut self, namespace: &Namespace) {
        let unknown = self.others.iter().filter(|(id, _)| namespace.blocks.find(**id).is_none());
        let lost: Vec<_> = unknown
            .flat_map(|(&id, others)| others.iter().map(move |other| (id, *other)))
            .filter(|(_, other)| namespace.blocks.is_lost(other.generation))
            .collect();
        lost.into_iter()
            .for_each(|(id, other)| self.delete_unknown(other.node, id, other.generation));
    }

    fn forget(&mut self, namespace: &Namespace, node: NodeIndex, id: BlockId) {
        self.take_other(id, node);
        self.nodes[node].verifications.forget(id);
        if let Some(handle) = namespace.blocks.find(id) {
            self.remove_good(handle, node);
            self.assess(namespace, handle);
        }
    }

    /// A replayed edit makes its pipeline's replicas expected, however old it is. A whole report is the last word.
    fn end_expectations(&mut self, namespace: &Namespace, node: NodeIndex) {
        let is_expected = |it: &Incoming| it.node == node && it.source.is_none();
        let blocks = self.incoming.iter().filter(|(_, all)| all.iter().any(is_expected));
        for block in blocks.map(|(&block, _)| block).collect::<Vec<_>>() {
            self.cancel_incoming(block, is_expected);
            self.assess(namespace, block);
        }
    }

    /// Forgets the node's replicas that its report did not name.
    fn drop_unnamed(&mut self, namespace: &Namespace, node: NodeIndex) {
        let named = self.nodes[node].named.take().unwrap_or_default();
        let is_held = |block: &BlockHandle| self.good.of(*block).contains(&node);
        let others =
            self.others.iter().filter(|(_, others)| others.iter().any(|other| other.node == node));
        let mut held: Vec<_> = others.map(|(&id, _)| id).collect();
        // Only a node that has lost replicas costs a pass over all blocks.
        let known = named.iter().filter_map(|id| namespace.blocks.find(BlockId::new(id)));
        if known.filter(is_held).count() as u64 != self.nodes[node].replicas {
            let blocks = (1..=namespace.blocks.slots())
                .filter_map(|number| namespace.blocks.numbered(number));
            held.extend(blocks.filter(is_held).map(|block| namespace.blocks.id(block)));
        }
        held.into_iter()
            .filter(|id| !named.contains(id.0))
            .for_each(|id| self.forget(namespace, node, id));
    }

    fn delete_orphan(&mut self, node: NodeIndex, id: BlockId) {
        self.delete_unknown(node, id, DELETED_BY_USER);
    }

    /// A node that is not told now reports the replica in its next session, and is told then.
    fn delete_unknown(&mut self, node: NodeIndex, id: BlockId, generation: u64) {
        if self.epoch.is_some() && self.nodes[node].is_connected {
            self.nodes[node].deletes.push(control_block(id, generation, 0));
        }
    }

    pub(super) fn remove_good(&mut self, block: BlockHandle, node: NodeIndex) -> bool {
        let was_held = self.good.remove(block, node);
        self.nodes[node].replicas -= u64::from(was_held);
        was_held
    }

    pub(super) fn others_of(&self, id: BlockId) -> &[Other] {
        self.others.get(&id).map_or(&[], |others| others)
    }

    pub(super) fn put_other(&mut self, id: BlockId, other: Other) {
        self.take_other(id, other.node);
        self.others.entry(id).or_default().push(other);
    }

    fn take_other(&mut self, id: BlockId, node: NodeIndex) {
        let Some(others) = self.others.get_mut(&id) else { return };
        others.retain(|other| other.node != node);
        if others.is_empty() {
            self.others.remove(&id);
        }
    }
}

fn state_of(replica: Replica) -> OtherState {
    match replica.state() {
        ReplicaState::Finalized => OtherState::Finalized,
        ReplicaState::BeingWritten | ReplicaState::Interrupted => OtherState::Unfinished,
    }
}
