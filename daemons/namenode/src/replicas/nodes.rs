//! The DataNodes that this NameNode has heard from.

use std::{
    num::NonZeroU16,
    ops::{Index, IndexMut},
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use howdah_runtime::control::{
    DEFAULT_RACK,
    hdfs::{Block, DataNodeAddress, Heartbeat, Register},
    workers::{Intent, WorkerList},
};
use roaring::RoaringTreemap;

use super::verification::Verifications;
use crate::namespace::BlockId;

const SILENT_AFTER: Duration = Duration::from_secs(10);
pub(super) const DEAD_AFTER: Duration = Duration::from_mins(5);
/// A node in maintenance is expected to be away, but not for ever.
const DEAD_IN_MAINTENANCE_AFTER: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeIndex(NonZeroU16);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Liveness {
    Alive,
    /// Avoided, but its replicas are still expected back.
    Silent,
    Dead,
    /// Dead, and its worker now has other disks.
    Replaced,
}

pub(crate) struct DataNode {
    pub address: DataNodeAddress,
    /// Its name in the worker list.
    pub name: String,
    pub version: String,
    pub rack: Arc<str>,
    pub intent: Intent,
    pub usage: Heartbeat,
    pub liveness: Liveness,
    pub heard_at: Instant,
    pub is_connected: bool,
    pub(super) registered_at: Instant,
    /// It has been silent for as long as makes a node dead, even if it was replaced at once.
    pub(super) is_given_up: bool,
    /// The last generation that this session has told it of, and when.
    pub(super) told: Option<(u64, Instant)>,
    pub(super) verifications: Verifications,
    /// The epoch in which its last whole report began; `None` until this session has made one.
    pub report_epoch: Option<u64>,
    pub replicas: u64,
    /// Blocks that its intent waits for; `None` until they are counted.
    pub blockers: Option<u64>,
    /// The open blocks whose writers have given up on it since it registered.
    pub dropped_by: Vec<BlockId>,
    pub(super) copies_out: usize,
    pub(super) deletes: Vec<Block>,
    /// The ids of the replicas named since its report began.
    pub(super) named: Option<RoaringTreemap>,
}

impl DataNode {
    pub fn is_reachable(&self) -> bool {
        self.liveness == Liveness::Alive && self.is_connected && self.report_epoch.is_some()
    }

    /// Its replicas count in full. A moment's disconnection does not change that.
    pub fn is_serving(&self) -> bool {
        self.liveness == Liveness::Alive && self.intent == Intent::Serve
    }

    /// Its replicas count towards replication, though it may be away for now.
    pub fn is_staying(&self) -> bool {
        !self.is_dead() && self.intent != Intent::Decommission
    }

    pub fn is_dead(&self) -> bool {
        matches!(self.liveness, Liveness::Dead | Liveness::Replaced)
    }

    pub fn is_released(&self) -> bool {
        self.intent != Intent::Serve && self.blockers == Some(0)
    }

    pub fn can_take(&self, bytes: u64) -> bool {
        self.is_serving() && self.is_reachable() && self.usage.remaining_bytes >= bytes
    }

    /// From 0 to 1.
    pub fn fullness(&self) -> f64 {
        self.usage.used_bytes as f64
            / (self.usage.used_bytes + self.usage.remaining_bytes).max(1) as f64
    }

    pub fn pending_deletes(&self) -> usize {
        self.deletes.len()
    }
}

#[derive(Default)]
pub(crate) struct Nodes {
    all: Vec<DataNode>,
    by_uuid: HashMap<String, NodeIndex>,
    pub(super) census: Census,
}

/// What the cluster can offer a block.
#[derive(Clone, Copy, Default)]
pub(super) struct Census {
    pub staying: usize,
    pub serving: usize,
    pub serving_racks: usize,
}

impl Nodes {
    pub fn iter(&self) -> impl Iterator<Item = (NodeIndex, &DataNode)> + Clone {
        indexes().zip(&self.all)
    }

    pub fn with_uuid(&self, uuid: &str) -> Option<NodeIndex> {
        self.by_uuid.get(uuid).copied()
    }

    /// Of the nodes that are alive. One that is leaving counts only for what it holds.
    pub fn usage(&self) -> Heartbeat {
        self.all.iter().filter(|node| node.liveness == Liveness::Alive).fold(
            Heartbeat::default(),
            |sum, node| {
                let (usage, is_leaving) = (node.usage, node.intent == Intent::Decommission);
                Heartbeat {
                    capacity_bytes: sum.capacity_bytes
                        + if is_leaving { usage.used_bytes } else { usage.capacity_bytes },
                    used_bytes: sum.used_bytes + usage.used_bytes,
                    remaining_bytes: sum.remaining_bytes
                        + if is_leaving { 0 } else { usage.remaining_bytes },
                    pool_used_bytes: sum.pool_used_bytes + usage.pool_used_bytes,
                    open_streams: sum.open_streams + usage.open_streams,
                    failed_volumes: sum.failed_volumes + usage.failed_volumes,
                    ..sum
                }
            },
        )
    }

    pub fn uuids(&self, nodes: &[NodeIndex]) -> Vec<String> {
        nodes.iter().map(|&node| self[node].address.uuid.clone()).collect()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut DataNode> {
        self.all.iter_mut()
    }

    pub(super) fn indexed_mut(&mut self) -> impl Iterator<Item = (NodeIndex, &mut DataNode)> {
        indexes().zip(&mut self.all)
    }

    /// Fails past 65,535 nodes.
    pub(super) fn register(
        &mut self,
        register: Register,
        workers: &WorkerList,
        now: Instant,
    ) -> Option<NodeIndex> {
        let known = self.with_uuid(&register.uuid);
        let index = known.or_else(|| indexes().nth(self.all.len()))?;
        for other in
            self.all.iter_mut().filter(|other| other.name == register.node && !other.is_connected)
        {
            other.liveness = Liveness::Replaced;
        }
        let node = DataNode {
            address: DataNodeAddress {
                uuid: register.uuid.clone(),
                ..register.address.unwrap_or_default()
            },
            name: register.node,
            version: register.version,
            rack: DEFAULT_RACK.into(),
            intent: Intent::Serve,
            usage: Heartbeat {
                sent_ms: 0,
                ..known.map(|known| self[known].usage).unwrap_or_default()
            },
            liveness: Liveness::Alive,
            heard_at: now,
            is_connected: true,
            registered_at: now,
            is_given_up: false,
            told: None,
            verifications: Verifications::default(),
            report_epoch: None,
            replicas: known.map_or(0, |known| self[known].replicas),
            blockers: None,
            dropped_by: Vec::new(),
            copies_out: known.map_or(0, |known| self[known].copies_out),
            deletes: Vec::new(),
            named: None,
        };
        match known {
            Some(known) => self[known] = node,
            None => self.all.push(node),
        }
        self.by_uuid.insert(register.uuid, index);
        self.place(workers);
        Some(index)
    }

    pub(super) fn place(&mut self, list: &WorkerList) {
        let workers: HashMap<_, _> =
            list.workers.iter().map(|worker| (worker.node.as_str(), worker)).collect();
        let mut racks = HashMap::<&str, Arc<str>>::default();
        for node in &mut self.all {
            let worker = workers.get(node.name.as_str());
            let rack = worker
                .map(|worker| worker.rack.as_str())
                .filter(|rack| !rack.is_empty())
                .unwrap_or(DEFAULT_RACK);
            node.rack = racks.entry(rack).or_insert_with(|| rack.into()).clone();
            node.intent = worker.map_or(Intent::Serve, |worker| worker.intent());
        }
        self.count();
    }

    /// Returns whether any changed.
    pub(super) fn update_liveness(&mut self, now: Instant) -> bool {
        let mut changed = false;
        for node in &mut self.all {
            let dead_after = if node.intent == Intent::Maintenance {
                DEAD_IN_MAINTENANCE_AFTER
            } else {
                DEAD_AFTER
            };
            let liveness = match now.saturating_duration_since(node.heard_at) {
                silence if silence >= dead_after => Liveness::Dead,
                silence if silence >= SILENT_AFTER => Liveness::Silent,
                _ => Liveness::Alive,
            };
            node.is_given_up = liveness == Liveness::Dead;
            if node.liveness != Liveness::Replaced {
                changed |= std::mem::replace(&mut node.liveness, liveness) != liveness;
            }
        }
        if changed {
            self.count();
        }
        changed
    }

    /// How many racks the nodes are in.
    pub(super) fn racks(&self, nodes: impl IntoIterator<Item = NodeIndex>) -> usize {
        let mut racks: smallvec::SmallVec<[&str; 4]> =
            nodes.into_iter().map(|node| &*self[node].rack).collect();
        racks.sort_unstable();
        racks.dedup();
        racks.len()
    }

    fn count(&mut self) {
        let serving = self.iter().filter(|(_, node)| node.is_serving()).map(|(index, _)| index);
        let staying = self.all.iter().filter(|node| node.is_staying()).count();
        self.census = Census {
            staying,
            serving: serving.clone().count(),
            serving_racks: self.racks(serving),
        };
    }
}

fn indexes() -> impl Iterator<Item = NodeIndex> + Clone {
    (1..=u16::MAX).filter_map(NonZeroU16::new).map(NodeIndex)
}

impl Index<NodeIndex> for Nodes {
    type Output = DataNode;

    fn index(&self, index: NodeIndex) -> &DataNode {
        &self.all[usize::from(index.0.get()) - 1]
    }
}

impl IndexMut<NodeIndex> for Nodes {
    fn index_mut(&mut self, index: NodeIndex) -> &mut DataNode {
        &mut self.all[usize::from(index.0.get()) - 1]
    }
}
