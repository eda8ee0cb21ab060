//! A DataNode as `proto/hdfs.proto` describes it, with lengths in place of bytes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use howdah_runtime::control::{
    hdfs::{
        data_node_message::Body, name_node_message::Body as Command, replica_change::Change, *,
    },
    workers::Intent,
};

#[derive(Default)]
pub(super) struct Model {
    pub is_up: bool,
    pub intent: Intent,
    pub capacity_bytes: Option<u64>,
    pub replicas: BTreeMap<i64, Replica>,
    /// For each NameNode.
    pub unsent: [VecDeque<Body>; 2],
    commands: VecDeque<(u64, Command)>,
    epoch: u64,
    progress: Progress,
    /// The blocks whose replicas would fail their checksums.
    pub rotten: BTreeSet<i64>,
}

pub(super) fn replica(block: Block, state: ReplicaState) -> Replica {
    Replica { block: Some(block), state: state.into() }
}

impl Model {
    pub fn connect(&mut self, name_node: usize, epoch: u64) {
        self.epoch = self.epoch.max(epoch);
        self.unsent[name_node] = [self.report()].into();
    }

    pub fn stop(&mut self) {
        (self.is_up, self.unsent, self.commands) = Default::default();
        let written = self
            .replicas
            .values_mut()
            .filter(|replica| replica.state() == ReplicaState::BeingWritten);
        written.for_each(|replica| replica.set_state(ReplicaState::Interrupted));
    }

    pub fn heartbeat(&self) -> Heartbeat {
        let capacity_bytes = self.capacity_bytes.unwrap_or(1 << 30);
        let used_bytes = self.replicas.values().map(|replica| replica.block.unwrap().length).sum();
        Heartbeat {
            capacity_bytes,
            used_bytes,
            remaining_bytes: capacity_bytes.saturating_sub(used_bytes),
            ..Heartbeat::default()
        }
    }

    pub fn holds(&self, block: Block) -> bool {
        self.replicas.get(&block.id) == Some(&replica(block, ReplicaState::Finalized))
    }

    pub fn enqueue(&mut self, epoch: u64, command: Command) {
        self.commands.extend(self.is_up.then_some((epoch, command)));
    }

    pub fn store(&mut self, replica: Replica) {
        self.replicas.insert(replica.block.unwrap().id, replica);
        self.rotten.remove(&replica.block.unwrap().id);
        self.tell_of(Change::Stored(replica));
    }

    pub fn remove(&mut self, id: i64) {
        self.replicas.remove(&id);
        self.tell_of(Change::Removed(id));
    }

    fn report(&self) -> Body {
        Body::Report(ReportSlice {
            replicas: self.replicas.values().copied().collect(),
            last: true,
            epoch: self.epoch,
            progress: Some(self.progress.clone()),
            corrupt: Vec::new(),
        })
    }

    fn tell_of(&mut self, change: Change) {
        self.tell(Body::Changes(ReplicaChanges {
            changes: vec![ReplicaChange { change: Some(change) }],
        }));
    }

    fn tell(&mut self, message: Body) {
        self.unsent.iter_mut().for_each(|unsent| unsent.push_back(message.clone()));
    }
}

/// Returns false if the node had no command waiting.
pub(super) fn obey_one(nodes: &mut [Model], index: usize) -> bool {
    let node = &mut nodes[index];
    let Some((epoch, command)) = node.commands.pop_front() else { return false };
    node.epoch = node.epoch.max(epoch);
    match command {
        _ if epoch < node.epoch => {}
        Command::Registered(_) | Command::Revive(_) => {}
        Command::Progress(progress) => node.progress.merge(&progress),
        Command::Verify(Verify { block_id }) => node.tell_of(match node.replicas.get(&block_id) {
            None => Change::Removed(block_id),
            Some(it) if node.rotten.contains(&block_id) => Change::Corrupt(it.block.unwrap()),
            Some(it) if it.state() == ReplicaState::Finalized => {
                Change::Verified(it.block.unwrap())
            }
            Some(it) => Change::Stored(*it),
        }),
        Command::Measure(Measure { round, block_ids, .. }) => {
            let measure = |block_id| Measurement {
                block_id,
                replica: node.replicas.get(&block_id).copied(),
                length: node.replicas.get(&block_id).map_or(0, |it| it.block.unwrap().length),
                ..Measurement::default()
            };
            let measurements = block_ids.into_iter().map(measure).collect();
            node.tell(Body::Measured(Measured { round, measurements }));
        }
        Command::ReportAgain(_) => node.tell(node.report()),
        Command::Delete(delete) => {
            for block in delete.blocks {
                if node
                    .replicas
                    .get(&block.id)
                    .is_none_or(|replica| replica.block.unwrap().generation <= block.generation)
                {
                    node.remove(block.id);
                }
            }
        }
        Command::BeginRecovery(BeginRecovery { block_id, recovery_generation }) => {
            node.replicas.get(&block_id).copied().inspect(|&it| node.tell_of(Change::Stored(it)));
            node.tell(Body::RecoveryReplica(RecoveryReplica {
                block_id,
                recovery_generation,
                replica: node.replicas.get(&block_id).copied(),
                ..RecoveryReplica::default()
            }));
        }
        Command::FinishRecovery(FinishRecovery {
            block_id,
            recovery_generation: generation,
            length,
            copy_to,
        }) => {
            if let Some(old) = node
                .replicas
                .get(&block_id)
                .and_then(|replica| replica.block)
                .filter(|old| old.generation <= generation)
            {
                assert!(old.length >= length, "a replica is told to grow");
                node.store(replica(
                    Block { id: copy_to.unwrap_or(block_id), generation, length },
                    ReplicaState::Finalized,
                ));
            }
        }
        Command::Rebuild(order) => {
            let (block, lineage) = (order.block.unwrap(), order.lineage.clone().unwrap());
            let held = |node: &Model| node.replicas.get(&block.id).and_then(|it| it.block);
            let has_it = |node: &Model| {
                let is_whole =
                    |it: Block| lineage.contains(it.generation) && it.length >= block.length;
                node.is_up && held(node).is_some_and(is_whole) && !node.rotten.contains(&block.id)
            };
            let donors =
                order.donors.iter().map(|it| it.address.as_ref().unwrap().uuid.parse().unwrap());
            let is_possible = donors.chain([index]).any(|node: usize| has_it(&nodes[node]));
            let node = &mut nodes[index];
            if is_possible && held(node).is_none_or(|own| own.generation <= order.newest_generation)
            {
                let state = if order.least_open_length.is_some() {
                    ReplicaState::Interrupted
                } else {
                    ReplicaState::Finalized
                };
                node.store(replica(block, state));
            } else {
                node.tell(Body::RebuildFailed(CopyFailed {
                    block_id: block.id,
                    reason: "refused".into(),
                    lacks_bytes: false,
                }));
            }
        }
        Command::Copy(copy) => {
            let (block, is_held) = (copy.block.unwrap(), node.holds(copy.block.unwrap()));
            for target in copy.targets.iter().map(|target| target.uuid.parse::<usize>().unwrap()) {
                if is_held && nodes[target].is_up && !nodes[target].replicas.contains_key(&block.id)
                {
                    nodes[target].store(replica(block, ReplicaState::Finalized));
                } else {
                    nodes[index].tell(Body::CopyFailed(CopyFailed {
                        block_id: block.id,
                        reason: "refused".into(),
                        lacks_bytes: false,
                    }));
                }
            }
        }
    }
    true
}
