//! The blocks of one pool. Where their replicas are is not journaled: see `replicas`.

use std::collections::BTreeMap;

use super::{
    InodeHandle, Namespace,
    arena::{Arena, Handle, Id},
    pins::Pin,
};
use crate::proto::{BlockState, Lineage, LostGenerations};

pub(crate) type BlockHandle = Handle<Block>;
/// Negative ids, which erasure coding would use, are never given out.
pub(crate) type BlockId = Id<Block>;

/// Its fields are unaligned, so they can be copied but not borrowed.
#[derive(Clone, Copy)]
#[repr(Rust, packed)]
pub(crate) struct Block {
    pub generation: u64,
    /// While under construction, only what the writer has told us of.
    pub length: u64,
    /// `None` if only snapshots hold it.
    pub file: Option<InodeHandle>,
    pub is_under_construction: bool,
}

const _: () = assert!(size_of::<Option<Block>>() == 21, "every byte here is a byte for each block");

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Construction {
    /// The UUIDs of the DataNodes that it is written to.
    pub pipeline: Vec<String>,
    /// The block that a truncation takes this one's bytes from.
    pub copy_of: Option<BlockHandle>,
}

/// What the keepers of replicas must hear of. Each carries the block as it was before.
pub(crate) enum BlockEvent {
    Changed(BlockHandle, Block, Option<Construction>),
    Removed(BlockHandle, BlockId, Option<Construction>),
    /// It wants another number of replicas.
    Rewanted(BlockHandle),
}

#[derive(Default)]
pub(crate) struct Blocks {
    pub(super) all: Arena<Block>,
    pub(super) constructions: BTreeMap<BlockHandle, Construction>,
    pub(super) pins: BTreeMap<BlockHandle, Pin>,
    /// For the blocks whose generation has changed.
    pub(super) lineages: BTreeMap<BlockHandle, Lineage>,
    /// The highest generation stamp given out.
    pub(super) generation: u64,
    pub(super) losses: Vec<LostGenerations>,
    pub(super) events: Vec<BlockEvent>,
}

impl Blocks {
    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// The highest number that [`Self::numbered`] can find.
    pub fn slots(&self) -> u32 {
        self.all.slots()
    }

    pub fn numbered(&self, number: u32) -> Option<BlockHandle> {
        self.all.occupied(number)
    }

    pub fn get(&self, block: BlockHandle) -> Block {
        self.all[block]
    }

    pub fn id(&self, block: BlockHandle) -> BlockId {
        self.all.id(block)
    }

    pub fn find(&self, id: BlockId) -> Option<BlockHandle> {
        self.all.find(id)
    }

    pub fn next_id(&self) -> BlockId {
        self.all.next_id()
    }

    pub fn next_generation(&self) -> u64 {
        self.generation + 1
    }

    pub fn construction(&self, block: BlockHandle) -> Option<&Construction> {
        self.all[block].is_under_construction.then(|| &self.constructions[&block])
    }

    pub fn constructions(&self) -> impl Iterator<Item = (BlockHandle, &Construction)> {
        self.constructions.iter().map(|(&block, construction)| (block, construction))
    }

    pub fn length_of(&self, blocks: &[BlockHandle]) -> u64 {
        blocks.iter().fold(0, |sum, &block| sum.wrapping_add(self.all[block].length))
    }

    pub fn take_events(&mut self) -> Vec<BlockEvent> {
        std::mem::take(&mut self.events)
    }

    pub(super) fn add(
        &mut self,
        state: &BlockState,
        file: InodeHandle,
        copy_of: Option<BlockHandle>,
    ) -> Option<BlockHandle> {
        let block = Block {
            generation: state.generation,
            length: state.length,
            file: Some(file),
            is_under_construction: true,
        };
        let pipeline = state.pipeline.as_ref()?.data_nodes.clone();
        let handle = self.all.insert_as(Id::new(state.id), block)?;
        self.constructions.insert(handle, Construction { pipeline, copy_of });
        self.generation = self.generation.max(state.generation);
        Some(handle)
    }
}

impl Namespace {
    pub(super) fn update_block(&mut self, handle: BlockHandle, state: &BlockState) {
        self.trace_lineage(handle, state);
        let before = self.blocks.all[handle];
        let construction = self.blocks.constructions.remove(&handle);
        let copy_of = construction.as_ref().and_then(|construction| construction.copy_of);
        let (generation, length, is_under_construction) =
            (state.generation, state.length, state.pipeline.is_some());
        self.repaying(handle, |blocks| {
            blocks.all[handle] = Block { generation, length, is_under_construction, ..before }
        });
        self.blocks.generation = self.blocks.generation.max(generation);
        self.blocks.events.push(BlockEvent::Changed(handle, before, construction));
        match (&state.pipeline, copy_of) {
            (Some(pipeline), _) => {
                self.blocks.constructions.insert(
                    handle,
                    Construction { pipeline: pipeline.data_nodes.clone(), copy_of },
                );
            }
            (None, Some(source)) => self.unpin_source(source),
            (None, None) => {}
        }
    }
}
