//! Keeps the record of replicas true, as DataNodes report and as blocks change.

use std::time::{Duration, Instant};

use howdah_runtime::control::hdfs::{
    Block, Heartbeat, Register, Replica, ReplicaState, ReportSlice, Rewind,
    name_node_message::Body as Command, replica_change::Change,
};

use super::{Incoming, NodeIndex, Other, OtherState, Replicas, block_id, control_block};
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
        // Deletions sent in the last session may not have arrived. The report will tell.
        self.retain_others(|other| other.node != node || other.state != OtherState::Deleting);
        self.restart_sweep();
        Some(node)
    }

    pub fn disconnect(&mut self, node: NodeIndex, now: Instant) {
        let record = &mut self.nodes[node];
        (record.is_connected, record.named) = (false, None);
        record.deletes.clear();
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
        slice.replicas.into_iter().for_each(|replica| self.on_stored(namespace, node, replica));
        if slice.last {
            self.drop_unnamed(namespace, node);
            self.nodes[node].report_epoch = Some(slice.epoch);
            self.end_warm_up(namespace, now);
        }
    }

    pub fn on_change(&mut self, namespace: &Namespace, node: NodeIndex, change: Change) {
        match change {
            Change::Stored(replica) => self.on_stored(namespace, node, replica),
            Change::Removed(id) => self.forget(namespace, node, block_id(id)),
            Change::Corrupt(block) => self.on_held(namespace, node, block, OtherState::Corrupt),
        }
    }

    /// Takes a client's word. Only a replica counted as good can be marked: a late complaint is void.
    pub fn mark_corrupt(
        &mut self,
        namespace: &Namespace,
        node: NodeIndex,
        id: BlockId,
        generation: u64,
    ) {
        let Some(handle) = namespace.blocks.find(id) else { return };
        let block = namespace.blocks.get(handle);
        if block.generation == generation && self.remove_good(handle, node) {
            tracing::warn!(block = id.0, node = self.nodes[node].name, "a replica is corrupt");
            self.put_other(
                id,
                Other { node, generation, length: block.length, state: OtherState::Corrupt },
            );
            self.assess(namespace, handle);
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
                self.needs.set(handle, super::Need::Nothing);
            }
        }
    }

    fn on_stored(&mut self, namespace: &Namespace, node: NodeIndex, replica: Replica) {
        let is_finalized = replica.state() == ReplicaState::Finalized;
        let state = if is_finalized { OtherState::Finalized } else { OtherState::Unfinished };
        self.on_held(namespace, node, replica.block.unwrap_or_default(), state);
    }

    fn on_held(&mut self, namespace: &Namespace, node: NodeIndex, block: Block, state: OtherState) {
        let Block { id, generation, length } = block;
        let id = block_id(id);
        if let Some(named) = &mut self.nodes[node].named {
            named.insert(id.0);
        }
        let is_condemned =
            |other: &Other| matches!(other.state, OtherState::Corrupt | OtherState::Deleting);
        if self.others_of(id).iter().any(|other| {
            other.node == node && other.generation == generation && is_condemned(other)
        }) {
            return;
        }
        self.take_other(id, node);
        let replica = Other { node, generation, length, state };
        match namespace.blocks.find(id) {
            Some(handle) => {
                self.file_replica(namespace, handle, replica);
                self.assess(namespace, handle);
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
            self.rewind(namespace, handle, replica);
            self.remove_good(handle, replica.node);
            self.put_other(namespace.blocks.id(handle), replica);
        }
    }

    /// A replica that was appended to in a lost part of the journal still starts with the block.
    fn rewind(&mut self, namespace: &Namespace, handle: BlockHandle, replica: Other) {
        let (id, block) = (namespace.blocks.id(handle), namespace.blocks.get(handle));
        if replica.generation > block.generation
            && namespace.blocks.is_lost(replica.generation)
            && matches!(replica.state, OtherState::Finalized | OtherState::Unfinished)
            && !block.is_under_construction
            && self.epoch.is_some()
        {
            let block = Some(control_block(id, block.generation, block.length));
            let rewind = Rewind { block, from_generation: replica.generation };
            self.outbox.push((replica.node, Command::Rewind(rewind)));
        }
    }

    /// Deletes the replicas that a lost part of the journal made, and that no file has.
    pub fn discard_lost(&mut self, namespace: &Namespace) {
        let unknown = self.others.iter().filter(|(id, _)| namespace.blocks.find(**id).is_none());
        let lost: Vec<_> = unknown
            .flat_map(|(&id, others)| others.iter().map(move |other| (id, *other)))
            .filter(|(_, other)| namespace.blocks.is_lost(other.generation))
            .collect();
        lost.into_iter().for_each(|(id, other)| self.delete_orphan(other.node, id));
    }

    fn forget(&mut self, namespace: &Namespace, node: NodeIndex, id: BlockId) {
        self.take_other(id, node);
        if let Some(handle) = namespace.blocks.find(id) {
            self.remove_good(handle, node);
            self.assess(namespace, handle);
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

    /// A node that is not told now reports the replica in its next session, and is told then.
    fn delete_orphan(&mut self, node: NodeIndex, id: BlockId) {
        if self.epoch.is_some() && self.nodes[node].is_connected {
            self.nodes[node].deletes.push(control_block(id, u64::MAX, 0));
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
