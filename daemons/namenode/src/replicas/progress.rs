//! Compares the namespace with what DataNodes have seen, since it may be older than they are: after
//! a restore, or when the masters' volumes have gone back to an earlier copy.

use std::time::{Duration, Instant};

use howdah_runtime::control::hdfs::{
    Generations, Lineage, Progress, name_node_message::Body as Command,
};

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

    pub(super) fn lineage(&self, namespace: &Namespace, block: BlockHandle) -> Lineage {
        let generation = namespace.blocks.get(block).generation;
        let own_start = namespace.blocks.losses().last().map_or(u64::MAX, |loss| loss.through);
        let mut foreign = branches_without(generation, &self.progress_seen.losses);
        // Whatever came before, the history since the last restore is this one.
        foreign.retain(|branch| branch.first <= own_start);
        foreign.iter_mut().for_each(|branch| branch.last = branch.last.min(own_start));
        Lineage { first: namespace.blocks.oldest_generation(block), foreign }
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

/// The later generations whose history does not include `generation`. Each loss starts a branch,
/// which goes on from the generation just before the loss, and lasts until the next one starts.
fn branches_without(generation: u64, losses: &[Generations]) -> Vec<Generations> {
    let mut losses: Vec<_> = losses.iter().filter(|loss| loss.last >= generation).collect();
    losses.sort_by_key(|loss| loss.last);
    let mut foreign = Vec::<Generations>::new();
    for (index, loss) in losses.iter().enumerate() {
        let base = loss.first.saturating_sub(1);
        let has_foreign_base = foreign.iter().any(|it| (it.first - 1..=it.last).contains(&base));
        if base < generation || has_foreign_base {
            let last = losses.get(index + 1).map_or(u64::MAX, |next| next.last);
            foreign.push(Generations { first: loss.last + 1, last });
        }
    }
    foreign
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_is_foreign_if_it_goes_on_from_before_the_block_or_from_a_foreign_one() {
        let span = |first, last| Generations { first, last };
        // Backups of generations 5, 20 and 150 are restored in turn, and the block has generation 10.
        let losses = [span(151, 300), span(6, 100), span(21, 200)];
        assert_eq!(branches_without(10, &losses), [span(101, 200), span(301, u64::MAX)]);
        assert_eq!(branches_without(5, &losses), []);
    }
}
