//! Where replicas are, and what should be done about that. None of it is journaled: DataNodes'
//! reports rebuild it. It does no I/O, and leaves its commands in an outbox.

mod balancer;
mod discard;
mod heal;
mod ledger;
mod locate;
mod locations;
mod needs;
mod nodes;
mod open_blocks;
mod placement;
mod progress;
mod recovery;
mod repair;
mod survey;
mod sweep;
mod verdict;
mod verification;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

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
    progress::Foreign,
    recovery::Recovered,
};
use self::{
    heal::Healing, locations::Locations, needs::Needs, open_blocks::Watch, recovery::Recovery,
    survey::Survey, sweep::Sweep,
};
use crate::namespace::{BlockHandle, BlockId, Namespace};

/// How long a NameNode that has just started waits for DataNodes that have not reported.
const WARM_UP: Duration = Duration::from_secs(30);
const DELETES_PER_COMMAND: usize = 10_000;
/// More than a slice of a delete frees, but so few that the answers hold no client up.
const DELETES_PER_ROUND: usize = 70_000;
/// The generation in a deletion that is no judgement of the NameNode's.
const DELETED_BY_USER: u64 = u64::MAX;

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
    /// How many more may begin before the next tick.
    recovery_room: usize,
    healing: Healing,
    watches: BTreeMap<BlockHandle, Watch>,
    watched_at: Instant,
    /// Those that snapshots have asked for.
    measures: HashMap<BlockHandle, Survey>,
    rounds: u64,
    /// The furthest that any DataNode has been told of, by any NameNode.
    progress_seen: hdfs::Progress,
    has_news_of_progress: bool,
    started: Instant,
    /// It has run for so long that a DataNode which it has not heard from counts as dead.
    has_heard_enough: bool,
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
            recovery_room: 0,
            healing: Healing::default(),
            watches: BTreeMap::new(),
            watched_at: now,
            measures: HashMap::default(),
            rounds: 0,
            progress_seen: hdfs::Progress::default(),
            has_news_of_progress: false,
            started: now,
            has_heard_enough: false,
            epoch: None,
            warming_until: Some(now + WARM_UP),
            outbox: Vec::new(),
            random: SmallRng::seed_from_u64(seed),
        }
    }

    pub fn activate(&mut self, epoch: u64) {
        (self.epoch, self.has_news_of_progress) = (Some(epoch), true);
        self.outbox.extend(
            self.nodes.iter().map(|(node, _)| (node, Command::ReportAgain(hdfs::ReportAgain {}))),
        );
        self.restart_sweep();
    }

    pub fn deactivate(&mut self) {
        (self.epoch, self.needs, self.healing, self.watches, self.measures) = Default::default();
        self.outbox.clear();
        self.recoveries.clear();
        self.balancer.leaving.clear();
        for node in self.nodes.iter_mut() {
            (node.deletes, node.told, node.verifications) = Default::default();
        }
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
        self.has_heard_enough = now >= self.started + nodes::DEAD_AFTER;
        self.end_warm_up(namespace, now);
        self.expire_incoming(namespace, now);
        self.nodes.iter_mut().for_each(|node| node.verifications.expire(now));
        if !self.is_in_charge() {
            return false;
        }
        self.count_recovery_room(now);
        let is_sweeping = self.sweep_slice(namespace, now);
        if may_command {
            self.repair_slice(namespace, now);
            self.heal_slice(namespace, now);
            self.watch_open_blocks(namespace, now);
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
        // What was decided on evidence must not wait until that is old.
        let is_due = |deletes: &[hdfs::Block]| {
            deletes.len() >= least || deletes.iter().any(|it| it.generation != DELETED_BY_USER)
        };
        for (index, node) in self.nodes.indexed_mut().filter(|(_, it)| is_due(&it.deletes)) {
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
