//! Where replicas are, and what should be done about that. None of it is journaled: DataNodes'
//! reports rebuild it. It does no I/O, and leaves its commands in an outbox.

mod balancer;
mod ledger;
mod locate;
mod locations;
mod needs;
mod nodes;
mod placement;
mod recovery;
mod repair;
mod sweep;

use std::time::{Duration, Instant};

use foldhash::HashMap;
use howdah_runtime::control::{
    SLICE_REPLICAS,
    hdfs::{self, name_node_message::Body as Command},
    workers::Intent,
};
use rand::{SeedableRng, rngs::SmallRng};
use smallvec::SmallVec;

pub(crate) use self::{
    balancer::Balancer,
    locate::Reader,
    needs::Need,
    nodes::{DataNode, Liveness, NodeIndex, Nodes},
    placement::Wish,
    recovery::Recovered,
};
use self::{locations::Locations, needs::Needs, recovery::Recovery, sweep::Sweep};
use crate::namespace::{BlockHandle, BlockId, Namespace};

/// How long a NameNode that has just started waits for DataNodes that have not reported.
const WARM_UP: Duration = Duration::from_secs(30);
const DELETES_PER_COMMAND: usize = 10_000;
/// More than a slice of a delete frees, but so few that the answers hold no client up.
const DELETES_PER_ROUND: usize = 70_000;

pub(crate) struct Replicas {
    pub nodes: Nodes,
    pub balancer: Balancer,
    /// Finalized replicas that match their finished block.
    good: Locations,
    /// All other replicas. Their block may be unfinished, or one that a standby has yet to hear of.
    others: HashMap<BlockId, SmallVec<[Other; 3]>>,
    incoming: HashMap<BlockHandle, SmallVec<[Incoming; 3]>>,
    needs: Needs,
    sweep: Sweep,
    recoveries: HashMap<BlockId, Recovery>,
    /// Present while this NameNode is active.
    epoch: Option<u64>,
    warming_until: Option<Instant>,
    outbox: Vec<(NodeIndex, Command)>,
    random: SmallRng,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Other {
    node: NodeIndex,
    generation: u64,
    length: u64,
    state: OtherState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum OtherState {
    Finalized,
    Unfinished,
    Corrupt,
    /// Told to go. A report that crosses the command must not bring it back.
    Deleting,
}

/// A replica that is on its way.
#[derive(Clone, Copy)]
struct Incoming {
    node: NodeIndex,
    /// `None` for a client's write, whose report is about to arrive.
    source: Option<NodeIndex>,
    /// The balancer is moving the source's replica, not copying it.
    is_move: bool,
    until: Instant,
}

impl Replicas {
    pub fn new(balancer: Balancer, seed: u64, now: Instant) -> Self {
        Self {
            nodes: Nodes::default(),
            balancer,
            good: Locations::default(),
            others: HashMap::default(),
            incoming: HashMap::default(),
            needs: Needs::default(),
            sweep: Sweep::default(),
            recoveries: HashMap::default(),
            epoch: None,
            warming_until: Some(now + WARM_UP),
            outbox: Vec::new(),
            random: SmallRng::seed_from_u64(seed),
        }
    }

    pub fn activate(&mut self, epoch: u64) {
        self.epoch = Some(epoch);
        self.outbox.extend(
            self.nodes.iter().map(|(node, _)| (node, Command::ReportAgain(hdfs::ReportAgain {}))),
        );
        self.restart_sweep();
    }

    pub fn deactivate(&mut self) {
        (self.epoch, self.needs) = Default::default();
        self.outbox.clear();
        self.recoveries.clear();
        self.nodes.iter_mut().for_each(|node| node.deletes.clear());
        // Commands that were never sent are forgotten. The next full reports tell what is there.
        self.retain_others(|other| other.state != OtherState::Deleting);
    }

    /// Too few DataNodes have reported for their silence to mean anything.
    pub fn is_warming(&self) -> bool {
        self.warming_until.is_some()
    }

    /// The worker list has changed.
    pub fn place_workers(&mut self, namespace: &Namespace) {
        self.nodes.place(&namespace.workers);
        self.restart_sweep();
    }

    /// Does a bounded share of the work that is due. Returns whether more is due at once.
    pub fn tick(&mut self, namespace: &Namespace, may_command: bool, now: Instant) -> bool {
        if self.nodes.update_liveness(now) {
            self.restart_sweep();
        }
        self.end_warm_up(namespace, now);
        self.expire_incoming(namespace, now);
        if !self.is_in_charge() {
            return false;
        }
        let is_sweeping = self.sweep_slice(namespace, now);
        if may_command {
            self.repair_slice(namespace, now);
            self.balance_slice(namespace, now);
        }
        is_sweeping
    }

    /// Whether a report from a DataNode may let more work start.
    pub fn is_busy(&self) -> bool {
        !self.recoveries.is_empty() || !self.needs.queue.is_empty() || self.moves().next().is_some()
    }

    pub fn has_commands(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Send these only when all edits so far are committed: a deletion may rest on one.
    pub fn take_commands(&mut self, namespace: &Namespace) -> Vec<(NodeIndex, Command)> {
        // While a big delete is being freed, each slice of it has a few blocks for every node.
        let least = if namespace.has_garbage() { SLICE_REPLICAS } else { 1 };
        let mut room = DELETES_PER_ROUND;
        for (index, node) in self.nodes.indexed_mut().filter(|(_, it)| it.deletes.len() >= least) {
            let count = node.deletes.len().min(DELETES_PER_COMMAND);
            let Some(left) = room.checked_sub(count) else { break };
            room = left;
            let blocks = node.deletes.split_off(node.deletes.len() - count);
            self.outbox.push((index, Command::Delete(hdfs::Delete { blocks })));
        }
        std::mem::take(&mut self.outbox)
    }

    fn is_in_charge(&self) -> bool {
        self.epoch.is_some() && !self.is_warming()
    }

    fn end_warm_up(&mut self, namespace: &Namespace, now: Instant) {
        let Some(deadline) = self.warming_until else { return };
        let reported: foldhash::HashSet<_> =
            self.nodes.iter().filter(|(_, it)| it.is_reachable()).map(|(_, it)| &it.name).collect();
        let mut expected = namespace
            .workers
            .workers
            .iter()
            .filter(|worker| worker.intent() == Intent::Serve)
            .peekable();
        if now >= deadline
            || expected.peek().is_some() && expected.all(|worker| reported.contains(&worker.node))
        {
            self.warming_until = None;
            self.restart_sweep();
        }
    }

    fn retain_others(&mut self, keep: impl Fn(&Other) -> bool) {
        self.others.retain(|_, others| {
            others.retain(|other| keep(other));
            !others.is_empty()
        });
    }
}

/// A block as the control protocol names it.
fn control_block(id: BlockId, generation: u64, length: u64) -> hdfs::Block {
    hdfs::Block { id: id.0.cast_signed(), generation, length }
}

fn block_id(id: i64) -> BlockId {
    BlockId::new(id.cast_unsigned())
}
