//! Finishes a block that has no writer: stop its replicas, agree on a length, and finalize them.

use std::time::{Duration, Instant};

use howdah_runtime::control::hdfs::{
    BeginRecovery, FinishRecovery, RecoveryReplica, ReplicaState,
    name_node_message::Body as Command,
};

use super::{
    Liveness, NodeIndex, OtherState, Replicas, block_id,
    nodes::DEAD_AFTER,
    verdict::{Absent, Known, Verdict, Witness, judge},
};
use crate::namespace::{BlockHandle, BlockId, Namespace};

/// How long the slower nodes get for each step.
const PATIENCE: Duration = Duration::from_secs(3);
/// A step that has got nowhere by then is tried again. It doubles with each attempt, for slow disks.
const FIRST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DOUBLINGS: u32 = 6;
/// A truncation tries so often to give its block two replicas, before it makes do with one.
const TRUNCATION_ATTEMPTS: u32 = 3;
/// Each has its replicas read through, and thousands of leases can expire together.
const MAX_AT_WORK: usize = 256;

pub(super) struct Recovery {
    generation: u64,
    began: Instant,
    /// How many came before this one.
    attempts: u32,
    since: Instant,
    step: Step,
}

enum Step {
    /// Each node asked, and its answer once it has given one.
    Asking(Vec<(NodeIndex, Option<RecoveryReplica>)>),
    Finishing {
        length: u64,
        nodes: Vec<NodeIndex>,
    },
    /// This attempt is given up.
    Over,
}

/// What the namespace should do next about a block under recovery.
#[derive(Debug, PartialEq)]
pub(crate) enum Recovered {
    NotYet,
    /// Journal a new generation, and pass it to [`Replicas::begin_recovery`].
    NeedsGeneration,
    Finished {
        generation: u64,
        length: u64,
        nodes: Vec<NodeIndex>,
    },
    /// None of its bytes was ever synced, and none is left.
    Empty,
    /// Not every node could be heard, and there is no use in waiting longer.
    Provisional {
        length: u64,
    },
}

impl Replicas {
    pub fn begin_recovery(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        generation: u64,
        now: Instant,
    ) {
        let (id, (source, nodes)) =
            (namespace.blocks.id(block), self.recovery_sources(namespace, block));
        let begin = BeginRecovery {
            block_id: namespace.blocks.id(source).0.cast_signed(),
            recovery_generation: generation,
        };
        self.outbox.extend(nodes.iter().map(|&node| (node, Command::BeginRecovery(begin))));
        self.recovery_room = self.recovery_room.saturating_sub(1);
        let step = Step::Asking(nodes.into_iter().map(|node| (node, None)).collect());
        let (began, attempts) =
            self.recoveries.get(&id).map_or((now, 0), |it| (it.began, it.attempts + 1));
        self.recoveries.insert(id, Recovery { generation, began, attempts, since: now, step });
    }

    /// Those that only wait for a node that is away or slow take no room, or they would starve the rest.
    pub(super) fn count_recovery_room(&mut self, now: Instant) {
        let is_at_work = |recovery: &&Recovery| match &recovery.step {
            _ if now >= recovery.since + FIRST_TIMEOUT => false,
            Step::Asking(answers) => answers.iter().any(|(_, answer)| answer.is_none()),
            Step::Finishing { .. } => true,
            Step::Over => false,
        };
        self.recovery_room =
            MAX_AT_WORK.saturating_sub(self.recoveries.values().filter(is_at_work).count());
    }

    pub fn on_recovery_replica(&mut self, node: NodeIndex, answer: RecoveryReplica) {
        // Generations are unique, and a truncation asks about another block than its own.
        let is_this = |recovery: &&mut Recovery| recovery.generation == answer.recovery_generation;
        let by_id = self.recoveries.contains_key(&block_id(answer.block_id));
        let recovery = if by_id {
            self.recoveries.get_mut(&block_id(answer.block_id)).filter(is_this)
        } else {
            self.recoveries.values_mut().find(is_this)
        };
        if let Some(Recovery { step: Step::Asking(answers), .. }) = recovery {
            answers
                .iter_mut()
                .filter(|(asked, _)| *asked == node)
                .for_each(|(_, slot)| *slot = Some(answer));
        }
    }

    /// A node has reported a replica. If it had answered that it has no sound one, it is asked again.
    pub(super) fn reconsider_recovery(&mut self, id: BlockId, node: NodeIndex) {
        let had_none = |&(asked, answer): &(NodeIndex, Option<RecoveryReplica>)| {
            asked == node && answer.is_some_and(|it| it.replica.is_none())
        };
        if let Some(recovery) = self.recoveries.get_mut(&id)
            && matches!(&recovery.step, Step::Asking(answers) if answers.iter().any(had_none))
        {
            recovery.step = Step::Over;
        }
    }

    /// Takes the recovery of a block under construction as far as it can go now.
    pub fn advance_recovery(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        now: Instant,
    ) -> Recovered {
        if !self.is_in_charge() {
            return Recovered::NotYet;
        }
        let (id, (source, reachable)) =
            (namespace.blocks.id(block), self.recovery_sources(namespace, block));
        let Some(recovery) = self.recoveries.get(&id).filter(|it| !matches!(it.step, Step::Over))
        else {
            let length = namespace.blocks.get(block).length;
            return match reachable.is_empty() {
                true if source == block => {
                    let verdict = self.judge(namespace, block, &[], false);
                    self.follow(namespace, block, verdict, now)
                }
                // After a restore, the truncation may have ended long ago, and its old block gone.
                true if self.can_rebuild(namespace, block, length) => {
                    Recovered::Provisional { length }
                }
                true => Recovered::NotYet,
                false if self.recovery_room == 0 => Recovered::NotYet,
                false => Recovered::NeedsGeneration,
            };
        };
        let waited = now.saturating_duration_since(recovery.since);
        let is_in_session = |&node: &NodeIndex| {
            self.nodes[node].is_reachable() && self.nodes[node].registered_at <= recovery.since
        };
        let is_late = waited >= FIRST_TIMEOUT * (1 << recovery.attempts.min(MAX_DOUBLINGS));
        let is_over = match &recovery.step {
            Step::Asking(answers) => {
                let given: Vec<_> =
                    answers.iter().filter_map(|&(node, it)| Some((node, it?))).collect();
                // A disk may have come back since, so the last word is asked for after the wait.
                let disks_due = recovery.began + DEAD_AFTER;
                let expects_disks = recovery.since < disks_due;
                let verdict = match source == block {
                    _ if given.len() < answers.len() && waited < PATIENCE => Verdict::Wait,
                    true => self.judge(namespace, block, &given, expects_disks),
                    false => truncated(namespace, block, source, &given),
                };
                if verdict != Verdict::Wait {
                    return self.follow(namespace, block, verdict, now);
                }
                let was_asked = |node: &NodeIndex| {
                    is_in_session(node) && answers.iter().any(|(it, _)| it == node)
                };
                is_late || expects_disks && now >= disks_due || !reachable.iter().all(was_asked)
            }
            Step::Finishing { length, nodes } => {
                let (generation, length) = (recovery.generation, *length);
                let done: Vec<_> = (self.others_of(id).iter())
                    .filter(|it| {
                        (it.generation, it.length, it.state)
                            == (generation, length, OtherState::Finalized)
                    })
                    .map(|it| it.node)
                    .collect();
                // A truncation's old block is deleted next, so the new one must stand a loss by itself.
                let least = match source != block && recovery.attempts < TRUNCATION_ATTEMPTS {
                    true => {
                        namespace.replication_of(block).min(self.nodes.census.serving).clamp(1, 2)
                    }
                    false => 1,
                };
                let is_awaited =
                    nodes.iter().any(|node| !done.contains(node) && is_in_session(node));
                if done.len() >= least && (!is_awaited || waited >= PATIENCE) {
                    return Recovered::Finished { generation, length, nodes: done };
                }
                is_late || !is_awaited && waited >= PATIENCE
            }
            Step::Over => true,
        };
        if is_over {
            self.recoveries.entry(id).and_modify(|recovery| recovery.step = Step::Over);
        }
        Recovered::NotYet
    }

    fn follow(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        verdict: Verdict,
        now: Instant,
    ) -> Recovered {
        let id = namespace.blocks.id(block);
        let recovered = match (verdict, self.recoveries.get_mut(&id)) {
            (Verdict::Agreed { length, nodes }, Some(recovery)) => {
                let source = namespace.blocks.construction(block).and_then(|it| it.copy_of);
                let finish = FinishRecovery {
                    block_id: namespace.blocks.id(source.unwrap_or(block)).0.cast_signed(),
                    recovery_generation: recovery.generation,
                    length,
                    copy_to: source.map(|_| id.0.cast_signed()),
                };
                self.outbox
                    .extend(nodes.iter().map(|&node| (node, Command::FinishRecovery(finish))));
                (recovery.step, recovery.since) = (Step::Finishing { length, nodes }, now);
                return Recovered::NotYet;
            }
            (Verdict::Wait | Verdict::Agreed { .. }, _) => return Recovered::NotYet,
            (Verdict::Empty, _) => Recovered::Empty,
            (Verdict::Provisional { length }, _) => {
                tracing::warn!(
                    block = id.0,
                    length,
                    "closing a block without word from all its replicas"
                );
                Recovered::Provisional { length }
            }
        };
        self.recoveries.remove(&id);
        recovered
    }

    /// While it `expects_disks`, a node that lacks one counts as away.
    fn judge(
        &self,
        namespace: &Namespace,
        block: BlockHandle,
        answers: &[(NodeIndex, RecoveryReplica)],
        expects_disks: bool,
    ) -> Verdict {
        let pipeline = namespace.blocks.construction(block).map_or(&[][..], |it| &it.pipeline);
        let witness = |&(node, answer): &(NodeIndex, RecoveryReplica)| Witness {
            node,
            is_in_pipeline: pipeline.contains(&self.nodes[node].address.uuid),
            answer,
        };
        let witnesses: Vec<_> = answers.iter().map(witness).collect();
        let is_blind = |it: &Witness| {
            it.is_in_pipeline
                && it.answer.lacks_disk
                && it.answer.replica.or(it.answer.corrupt).is_none()
        };
        let blind = match witnesses.iter().any(is_blind) {
            true if expects_disks => Absent::Expected,
            true => Absent::Gone,
            false => Absent::Nobody,
        };
        let answered: Vec<_> = answers.iter().map(|&(node, _)| node).collect();
        let (state, absent) =
            (namespace.blocks.get(block), self.absent(namespace, block, &answered).min(blind));
        let known = Known {
            generation: state.generation,
            length: state.length,
            was_finished: namespace.blocks.finished_length(block) > 0,
            lineage: self.lineage(namespace, block),
            is_beyond_repair: self.healing.hopeless.contains(&block),
        };
        judge(known, &witnesses, absent)
    }

    pub(super) fn absent(
        &self,
        namespace: &Namespace,
        block: BlockHandle,
        answered: &[NodeIndex],
    ) -> Absent {
        let is_listed =
            |name: &String| namespace.workers.workers.iter().any(|worker| worker.node == *name);
        let hope = |uuid: &String| match self.nodes.with_uuid(uuid).map(|it| (it, &self.nodes[it]))
        {
            Some((index, _)) if answered.contains(&index) => Absent::Nobody,
            // Even one with other disks: it may only have started without its mount.
            Some((_, node)) if !node.is_given_up => Absent::Expected,
            Some((_, node)) if node.liveness == Liveness::Replaced || !is_listed(&node.name) => {
                Absent::Gone
            }
            None if !self.has_heard_enough => Absent::Expected,
            None if self.has_heard_of_all(namespace) => Absent::Gone,
            _ => Absent::Dead,
        };
        let pipeline = namespace.blocks.construction(block).into_iter().flat_map(|it| &it.pipeline);
        pipeline.map(hope).min().unwrap_or(Absent::Nobody)
    }

    /// The block whose replicas hold the bytes, and its holders that can be asked.
    fn recovery_sources(
        &self,
        namespace: &Namespace,
        block: BlockHandle,
    ) -> (BlockHandle, Vec<NodeIndex>) {
        let source = namespace.blocks.construction(block).and_then(|it| it.copy_of);
        let mut nodes = self.holders(namespace, source.unwrap_or(block));
        if source.is_none() {
            nodes.extend(self.others_of(namespace.blocks.id(block)).iter().map(|other| other.node));
        }
        nodes.retain(|&node| self.nodes[node].is_reachable());
        nodes.sort_unstable();
        nodes.dedup();
        (source.unwrap_or(block), nodes)
    }
}

/// A truncation's length is known, and any whole replica of its `source` can give those bytes.
fn truncated(
    namespace: &Namespace,
    block: BlockHandle,
    source: BlockHandle,
    answers: &[(NodeIndex, RecoveryReplica)],
) -> Verdict {
    let (length, generation) =
        (namespace.blocks.get(block).length, namespace.blocks.get(source).generation);
    let has_it = |answer: &RecoveryReplica| {
        let whole = answer
            .replica
            .filter(|it| it.state() == ReplicaState::Finalized)
            .and_then(|it| it.block);
        whole.is_some_and(|it| it.generation == generation && it.length >= length)
    };
    let nodes: Vec<_> =
        answers.iter().filter(|(_, answer)| has_it(answer)).map(|&(node, _)| node).collect();
    if nodes.is_empty() { Verdict::Wait } else { Verdict::Agreed { length, nodes } }
}
