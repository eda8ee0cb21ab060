//! Which of a block's earlier generations hold the same bytes as its present one.
//!
//! A writer that mends its pipeline sends the same bytes again, so a replica that it left behind
//! is still a true start of the block. That ends only when bytes that some replica may hold are
//! left out of the block, by a recovery or a restore, and others are then appended in their place.

use super::{BlockHandle, Blocks, Namespace, RECOVERY};
use crate::proto::{BlockState, Lineage};

impl Blocks {
    /// The oldest generation whose replicas agree with the block, as far as both go.
    pub fn oldest_generation(&self, block: BlockHandle) -> u64 {
        let generation = self.all[block].generation;
        self.lineages.get(&block).map_or(generation, |it| it.oldest_generation.min(generation))
    }

    /// Whether a recovery closed the block without word from every node, and nobody has appended since.
    pub fn is_provisional(&self, block: BlockHandle) -> bool {
        self.lineages.get(&block).is_some_and(|it| it.cut_through >= self.all[block].generation)
    }

    /// Whether such a recovery did not see all of a replica with this generation and length.
    pub fn was_overlooked(&self, block: BlockHandle, generation: u64, length: u64) -> bool {
        let lineage = self.lineages.get(&block);
        lineage.is_some_and(|it| {
            generation <= it.provisional_through && length > it.provisional_length
        })
    }

    /// How much of an open block is older than the append that opened it, and so was synced for certain.
    pub fn finished_length(&self, block: BlockHandle) -> u64 {
        self.lineages.get(&block).map_or(0, |it| it.finished_length)
    }
}

impl Namespace {
    /// Call it just before the block takes `state`.
    pub(super) fn trace_lineage(&mut self, block: BlockHandle, state: &BlockState) {
        let before = self.blocks.all[block];
        let lease = before.file.and_then(|file| self.lease(file));
        let is_recovered = lease.is_some_and(|lease| lease.holder == RECOVERY);
        let plain = Lineage { oldest_generation: before.generation, ..Lineage::default() };
        let mut lineage = self.blocks.lineages.get(&block).copied().unwrap_or(plain);
        match (before.is_under_construction, state.pipeline.is_some()) {
            (false, true) => {
                let lost_through = self.blocks.losses.last().map_or(0, |loss| loss.through);
                let spoilt_through = lineage.cut_through.max(lost_through);
                lineage.oldest_generation = lineage.oldest_generation.max(spoilt_through + 1);
                (lineage.cut_through, lineage.finished_length) = (0, before.length);
            }
            // Only the replicas that a recovery has cut take its generation.
            (true, true) if is_recovered && state.generation > before.generation => {
                lineage.cut_through = state.generation - 1;
            }
            (true, false) if is_recovered && lineage.cut_through == 0 => {
                lineage.cut_through = self.blocks.generation;
                lineage.provisional_through = self.blocks.generation;
                lineage.provisional_length = state.length;
            }
            (false, false) => lineage.provisional_length = state.length,
            _ => {}
        }
        if state.pipeline.is_none() {
            lineage.finished_length = 0;
        }
        if lineage == (Lineage { oldest_generation: state.generation, ..Lineage::default() }) {
            self.blocks.lineages.remove(&block);
        } else {
            self.blocks.lineages.insert(block, lineage);
        }
    }
}
