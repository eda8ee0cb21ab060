//! Keeps the synced bytes of open blocks replicated. A writer mends its pipeline only as well as it
//! can, and may hold a file open for days.

use std::time::{Duration, Instant};

use howdah_runtime::control::hdfs::{Measurement, ReplicaState};

use super::{
    Need, NodeIndex, Replicas, Wish, heal::Donors, locations::Holders, survey::Survey,
    verdict::Absent,
};
use crate::namespace::{BlockHandle, Namespace};

const PASS_EVERY: Duration = Duration::from_secs(1);
/// How often a block is surveyed while something is wrong with it. Most are finished sooner.
const SOON: Duration = Duration::from_secs(2);
/// And otherwise, since a node may lose a replica and stay in the pipeline.
const SELDOM: Duration = Duration::from_secs(30);

pub(super) struct Watch {
    pub survey: Option<Survey>,
    surveyed_at: Instant,
    pub need: Need,
}

/// A replica that a survey has found.
#[derive(Clone, Copy)]
struct Found {
    node: NodeIndex,
    synced: u64,
    length: u64,
    is_corrupt: bool,
    /// It is of the present pipeline.
    is_current: bool,
    /// Its node has not restarted since the writer had it.
    is_live: bool,
    /// It was finalized under the present generation or a later one.
    is_finished: bool,
}

impl Replicas {
    pub(super) fn watch_open_blocks(&mut self, namespace: &Namespace, now: Instant) {
        if now < self.watched_at + PASS_EVERY {
            return;
        }
        self.watched_at = now;
        let mut due = Vec::new();
        for (block, _) in namespace.blocks.constructions().filter(|(_, it)| it.copy_of.is_none()) {
            let new = Watch { survey: None, surveyed_at: now, need: Need::Nothing };
            let watch = self.watches.entry(block).or_insert(new);
            let (since, was_well) = (watch.surveyed_at, watch.need == Need::Nothing);
            if let Some(survey) = watch.survey.take_if(|survey| survey.is_over(now)) {
                let need = self.protect(namespace, block, &survey, now);
                self.watches.entry(block).and_modify(|watch| watch.need = need);
                self.assess(namespace, block);
            } else if watch.survey.is_none() && now >= since + SOON {
                let mut nodes = self.holders(namespace, block);
                let is_steady = |&node: &NodeIndex| {
                    self.nodes[node].is_serving() && self.nodes[node].registered_at <= since
                };
                let is_whole = nodes.iter().all(is_steady)
                    && self.shortfall(&nodes, namespace.replication_of(block)).is_none();
                if !was_well || !is_whole || now >= since + SELDOM {
                    nodes.extend(
                        self.others_of(namespace.blocks.id(block)).iter().map(|it| it.node),
                    );
                    due.push((block, nodes));
                }
            }
        }
        for (block, survey) in self.survey(namespace, due, false, now) {
            self.watches
                .entry(block)
                .and_modify(|watch| (watch.survey, watch.surveyed_at) = (Some(survey), now));
        }
    }

    /// Has the synced bytes copied to one more node if they need it, and returns that need.
    fn protect(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        survey: &Survey,
        now: Instant,
    ) -> Need {
        let (state, lineage) = (namespace.blocks.get(block), self.lineage(namespace, block));
        let pipeline = self.holders(namespace, block);
        let found = survey.answers.iter().filter_map(|&(node, answer)| {
            let (replica, Measurement { length, is_corrupt, .. }) = (answer?.replica?, answer?);
            let held = replica.block.filter(|held| lineage.contains(held.generation))?;
            let is_current = pipeline.contains(&node) && held.generation >= state.generation;
            let is_live = is_current && replica.state() != ReplicaState::Interrupted;
            let is_finished =
                held.generation >= state.generation && replica.state() == ReplicaState::Finalized;
            Some(Found {
                node,
                synced: held.length,
                length,
                is_corrupt,
                is_current,
                is_live,
                is_finished,
            })
        });
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|it| it.is_corrupt.then_some(it.length));
        let sure = survey.answers.iter().filter(|it| it.1.is_some_and(|it| !it.in_doubt));
        let answered: Vec<_> = sure.map(|it| it.0).collect();
        let donors = Donors {
            nodes: found.iter().map(|it| (it.node, it.length)).collect(),
            are_all: self.absent(namespace, block, &answered) > Absent::Expected,
        };
        let (sound, corrupt): (Vec<Found>, Vec<_>) = found.iter().partition(|it| !it.is_corrupt);
        let corrupt: Vec<_> = corrupt.into_iter().filter(|it| it.is_current).collect();
        if !sound.iter().any(|it| it.is_current)
            && let Some(Found { node, length, .. }) = self.healing.take_turn(block, &corrupt)
        {
            // What follows the last sync that is known to have ended may be torn. It is given up
            // only once every node that could have it sound has been heard.
            let certain = found
                .iter()
                .map(|it| it.synced)
                .fold(namespace.blocks.finished_length(block), u64::max)
                .min(length);
            let least = if donors.are_all { certain } else { length };
            self.order_rebuild(namespace, block, node, least..=length, &donors, now);
            return Need::Urgent;
        }
        // A sync is acknowledged once every node that the writer still feeds has done it.
        let live = sound.iter().filter(|it| it.is_live).map(|it| it.synced).min();
        let Some(length) = live.or(sound.iter().map(|it| it.synced).max()) else {
            return if state.length > 0 { Need::Urgent } else { Need::Nothing };
        };
        let (whole, short): (Vec<Found>, Vec<_>) = sound.iter().partition(|it| it.synced >= length);
        let has_answered =
            |node| survey.answers.iter().any(|&(it, answer)| it == node && answer.is_some());
        let silent = pipeline.iter().copied().filter(|&node| !has_answered(node));
        let holders: Holders = whole.iter().map(|it| it.node).chain(silent).collect();
        let shortfall = self.shortfall(&holders, namespace.replication_of(block));
        let Some((need, _)) = shortfall.filter(|_| length > 0) else { return Need::Nothing };
        // A node that has the start of the block needs only the rest.
        let favored: Holders = short.into_iter().map(|it| it.node).collect();
        // A copy in the pipeline would be a witness, so it is made only from one, or from a whole block.
        let is_source = |it: &Found| it.is_current || it.is_finished;
        let excluded = if sound.iter().any(is_source) { &[][..] } else { &pipeline };
        let wish = Wish {
            count: 1,
            bytes: length,
            holders: &holders,
            favored: &favored,
            excluded,
            ..Wish::default()
        };
        if let Some(&target) = self.choose(&wish).first() {
            // A node of the pipeline is a witness, so it must not lack what was only flushed.
            let live = sound.iter().filter(|it| it.is_live && pipeline.contains(&target));
            let flushed = live.map(|it| it.length).min().unwrap_or(length);
            self.order_rebuild(namespace, block, target, length..=flushed, &donors, now);
        }
        need
    }
}
