//! Compares the namespace with what DataNodes have seen, since it may be older than they are: after
//! a restore, or when the masters' volumes have gone back to an earlier copy.

use std::time::{Duration, Instant};

use howdah_runtime::control::hdfs::{Generations, Progress, name_node_message::Body as Command};

use super::Replicas;
use crate::namespace::{BlockHandle, Namespace};

const TELL_EVERY: Duration = Duration::from_secs(1);
/// A client chooses its replicas' generations. No NameNode's come near this.
const MAX_BELIEVED_GENERATION: u64 = 1 << 62;

/// What DataNodes have seen of another history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Foreign {
    pub oldest_generation: u64,
    pub newest_generation: u64,
    pub era: u32,
    /// Some of it is not among what the namespace knows to be lost.
    pub is_ahead: bool,
}

impl Replicas {
    /// Whether reports have come since the last call that [`Self::foreign`] may find news in.
    pub fn take_news_of_progress(&mut self) -> bool {
        std::mem::take(&mut self.has_news_of_progress)
    }

    /// `None` unless the namespace could give out an id or a generation that a DataNode has seen.
    pub fn foreign(&self, namespace: &Namespace) -> Option<Foreign> {
        let (blocks, seen) = (&namespace.blocks, &self.progress_seen);
        let is_told =
            seen.generation >= blocks.next_generation() || blocks.is_lost(seen.generation);
        let told = is_told.then_some((seen.generation, seen.era));
        let unknown = (self.others.iter())
            .filter(|&(&id, _)| blocks.find(id).is_none() && !blocks.is_spent(id))
            .flat_map(|(id, others)| others.iter().map(|other| (other.generation, id.era())))
            .filter(|&(generation, _)| generation <= MAX_BELIEVED_GENERATION);
        let each = told.into_iter().chain(unknown).map(|(generation, era)| Foreign {
            oldest_generation: generation,
            newest_generation: generation,
            era,
            is_ahead: !blocks.is_lost(generation),
        });
        each.filter(|it| it.is_ahead || it.era >= blocks.era()).reduce(|a, b| Foreign {
            oldest_generation: a.oldest_generation.min(b.oldest_generation),
            newest_generation: a.newest_generation.max(b.newest_generation),
            era: a.era.max(b.era),
            is_ahead: a.is_ahead || b.is_ahead,
        })
    }

    /// The highest epoch that a DataNode obeys.
    pub fn epoch_seen(&self) -> u64 {
        self.nodes.iter().filter_map(|(_, node)| node.report_epoch).max().unwrap_or(0)
    }

    /// The generations whose replicas hold the same bytes as the block, as far as both go.
    pub(super) fn lineage(&self, namespace: &Namespace, block: BlockHandle) -> Generations {
        let generation = namespace.blocks.get(block).generation;
        // A history that lost this generation went on from an earlier state of the block.
        let forks = self.progress_seen.losses.iter().filter(|loss| loss.contains(generation));
        let is_foreign =
            |loss: &&Generations| !namespace.blocks.losses().any(|own| own.through == loss.last);
        let last = forks.filter(is_foreign).map(|loss| loss.last).min().unwrap_or(u64::MAX);
        Generations { first: namespace.blocks.oldest_generation(block), last }
    }

    pub fn tell_progress(&mut self, namespace: &Namespace, now: Instant) {
        let blocks = &namespace.blocks;
        let generation = blocks.next_generation() - 1;
        for (index, node) in self.nodes.indexed_mut().filter(|(_, node)| node.is_reachable()) {
            if node.told.is_none_or(|(told, at)| told != generation && now >= at + TELL_EVERY) {
                node.told = Some((generation, now));
                let losses =
                    blocks.losses().map(|it| Generations { first: it.after + 1, last: it.through });
                let progress = Progress { era: blocks.era(), generation, losses: losses.collect() };
                self.outbox.push((index, Command::Progress(progress)));
            }
        }
    }
}
