//! Asks DataNodes how much of an open block they have synced. Stock clients tell the NameNode little of that.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use howdah_runtime::control::{
    SLICE_REPLICAS,
    hdfs::{Measure, Measured, Measurement, name_node_message::Body as Command},
};

use super::{NodeIndex, Replicas, block_id, verdict::Absent};
use crate::namespace::{BlockHandle, Namespace};

/// How long the slower nodes get.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Survey {
    round: u64,
    asked_at: Instant,
    /// Each node asked, and its answer once it has given one.
    pub answers: Vec<(NodeIndex, Option<Measurement>)>,
}

impl Survey {
    pub fn is_over(&self, now: Instant) -> bool {
        now >= self.asked_at + PATIENCE || self.answers.iter().all(|(_, answer)| answer.is_some())
    }
}

impl Replicas {
    /// A length of an open block that is synced, and has all that was acknowledged at `since`.
    /// `None` until its pipeline has answered.
    pub fn measure(
        &mut self,
        namespace: &Namespace,
        block: BlockHandle,
        since: Instant,
        now: Instant,
    ) -> Option<u64> {
        let (state, lineage) = (namespace.blocks.get(block), self.lineage(namespace, block));
        match self.measures.get(&block) {
            Some(survey) if !survey.is_over(now) => return None,
            Some(survey) if survey.asked_at >= since => {
                let answers = || survey.answers.iter().filter_map(|(_, answer)| *answer);
                let current = (answers()
                    .filter(|it| !it.is_corrupt)
                    .filter_map(|it| it.replica?.block))
                .filter(|it| it.generation >= state.generation && lineage.contains(it.generation));
                // A sync reaches the whole pipeline, so one node without a replica shows that there was none.
                let is_unwritten = answers().any(|it| it.replica.is_none() && !it.in_doubt);
                let is_lost = self.absent(namespace, block, &[]) > Absent::Expected;
                let length =
                    current.map(|it| it.length).min().or((is_unwritten || is_lost).then_some(0));
                if length.is_some() || now < survey.asked_at + PATIENCE {
                    return length.map(|length| length.max(state.length));
                }
            }
            _ => {}
        }
        let pipeline = self.holders(namespace, block);
        let surveys = self.survey(namespace, vec![(block, pipeline)], true, now);
        self.measures.extend(surveys);
        None
    }

    /// Asks each block's nodes, as far as they are reachable.
    pub(super) fn survey(
        &mut self,
        namespace: &Namespace,
        blocks: Vec<(BlockHandle, Vec<NodeIndex>)>,
        syncs: bool,
        now: Instant,
    ) -> Vec<(BlockHandle, Survey)> {
        self.rounds += 1;
        let (round, mut questions) = (self.rounds, BTreeMap::<_, Vec<_>>::new());
        let mut surveys = Vec::with_capacity(blocks.len());
        for (block, mut nodes) in blocks {
            nodes.retain(|&node| self.nodes[node].is_reachable());
            nodes.sort_unstable();
            nodes.dedup();
            let id = namespace.blocks.id(block).0.cast_signed();
            nodes.iter().for_each(|&node| questions.entry(node).or_default().push(id));
            let answers = nodes.into_iter().map(|node| (node, None)).collect();
            surveys.push((block, Survey { round, asked_at: now, answers }));
        }
        for (node, ids) in questions {
            let ask =
                |ids: &[i64]| Command::Measure(Measure { round, block_ids: ids.to_vec(), syncs });
            self.outbox.extend(ids.chunks(SLICE_REPLICAS).map(|ids| (node, ask(ids))));
        }
        surveys
    }

    pub fn on_measured(&mut self, namespace: &Namespace, node: NodeIndex, measured: Measured) {
        for measurement in measured.measurements {
            let Some(block) = namespace.blocks.find(block_id(measurement.block_id)) else {
                continue;
            };
            let watched = self.watches.get_mut(&block).and_then(|watch| watch.survey.as_mut());
            let surveys = watched.into_iter().chain(self.measures.get_mut(&block));
            let answers =
                surveys.filter(|it| it.round == measured.round).flat_map(|it| &mut it.answers);
            answers
                .filter(|(asked, _)| *asked == node)
                .for_each(|(_, slot)| *slot = Some(measurement));
        }
    }
}
