//! What keeps a block besides its file: snapshots, and a truncation that copies from it.
//!
//! Who pays for a block, and how many replicas it wants, follow from the holds that it has now and
//! never from their order, which a checkpoint does not keep.

use smallvec::SmallVec;

use super::{BlockEvent, BlockHandle, Blocks, InodeId, Namespace, Totals, blocks::Block};

/// How often each value is present.
pub(super) struct Tally<T>(SmallVec<[(T, u32); 1]>);

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<T: Copy + PartialEq> Tally<T> {
    pub fn add(&mut self, value: T) {
        match self.0.iter_mut().find(|(other, _)| *other == value) {
            Some((_, count)) => *count += 1,
            None => self.0.push((value, 1)),
        }
    }

    pub fn remove(&mut self, value: T) {
        self.0.retain(|(other, count)| {
            *count -= u32::from(*other == value);
            *count > 0
        });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn values(&self) -> impl Iterator<Item = T> {
        self.0.iter().map(|&(value, _)| value)
    }
}

/// One frozen file's use of a block.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Hold {
    pub payer: InodeId,
    pub replication: u32,
    /// A frozen file records its length, and so the end of its last block only.
    pub is_last: bool,
}

#[derive(Default)]
pub(super) struct Pin {
    holds: Tally<Hold>,
    /// The most bytes of it that a frozen file has held.
    longest: u64,
    /// The replication of the file whose truncation copies from it.
    copied_with: Option<u32>,
}

impl Pin {
    fn held_replication(&self) -> u32 {
        self.holds.values().map(|hold| hold.replication).max().unwrap_or(0)
    }
}

impl Blocks {
    /// Whether bytes can be added to it with no snapshot showing them.
    pub fn may_grow(&self, block: BlockHandle) -> bool {
        let is_whole =
            self.pins.get(&block).is_none_or(|pin| pin.longest <= self.all[block].length);
        is_whole && !self.is_followed(block)
    }

    /// Whether another block follows it in a snapshot's file, so that its length must stay.
    pub fn is_followed(&self, block: BlockHandle) -> bool {
        self.pins.get(&block).is_some_and(|pin| pin.holds.values().any(|hold| !hold.is_last))
    }

    /// What snapshots are charged for it, if no file holds it.
    fn charge(&self, block: BlockHandle) -> Option<(InodeId, Totals)> {
        let Block { length, file: None, .. } = self.all[block] else { return None };
        let pin = self.pins.get(&block)?;
        let payer = pin.holds.values().map(|hold| hold.payer).min()?;
        Some((payer, Totals::of_data(length, length, pin.held_replication())))
    }
}

impl Namespace {
    /// How many replicas a block should have.
    pub fn replication_of(&self, block: BlockHandle) -> usize {
        let live = self.blocks.all[block].file.map_or(0, |file| self.attributes(file).replication);
        let pinned = self
            .blocks
            .pins
            .get(&block)
            .map_or(0, |pin| pin.held_replication().max(pin.copied_with.unwrap_or(0)));
        live.max(pinned) as usize
    }

    pub(super) fn hold_block(&mut self, block: BlockHandle, hold: Hold, length: u64) {
        self.repaying(block, |blocks| {
            let pin = blocks.pins.entry(block).or_default();
            pin.holds.add(hold);
            pin.longest = pin.longest.max(length);
        });
    }

    pub(super) fn release_block(&mut self, block: BlockHandle, hold: Hold) {
        self.loosen(block, |pin| pin.holds.remove(hold));
    }

    /// `None` if another truncation copies from it already.
    pub(super) fn pin_source(&mut self, block: BlockHandle, replication: u32) -> Option<()> {
        let pin = self.blocks.pins.entry(block).or_default();
        pin.copied_with.replace(replication).is_none().then_some(())
    }

    pub(super) fn unpin_source(&mut self, block: BlockHandle) {
        self.loosen(block, |pin| pin.copied_with = None);
    }

    /// Its file no longer holds it.
    pub(super) fn disown_block(&mut self, block: BlockHandle) {
        self.repaying(block, |blocks| blocks.all[block].file = None);
        self.remove_if_unused(block);
    }

    pub(super) fn is_unused(&self, block: BlockHandle) -> bool {
        matches!(self.blocks.all[block], Block { file: None, .. })
            && !self.blocks.pins.contains_key(&block)
    }

    /// Runs a change to a block, keeping right what snapshots are charged for it.
    pub(super) fn repaying(&mut self, block: BlockHandle, change: impl FnOnce(&mut Blocks)) {
        if let Some((payer, totals)) = self.blocks.charge(block) {
            self.snapshots.charge(payer, Totals::NONE - totals);
        }
        change(&mut self.blocks);
        if let Some((payer, totals)) = self.blocks.charge(block) {
            self.snapshots.charge(payer, totals);
        }
    }

    fn loosen(&mut self, block: BlockHandle, change: impl FnOnce(&mut Pin)) {
        self.repaying(block, |blocks| {
            let pin = blocks.pins.get_mut(&block).expect("the block is pinned");
            change(pin);
            if pin.holds.is_empty() && pin.copied_with.is_none() {
                blocks.pins.remove(&block);
            }
        });
        self.remove_if_unused(block);
    }

    fn remove_if_unused(&mut self, block: BlockHandle) {
        if !self.is_unused(block) {
            return self.blocks.events.push(BlockEvent::Rewanted(block));
        }
        let (id, construction) = (self.blocks.id(block), self.blocks.constructions.remove(&block));
        let source = construction.as_ref().and_then(|construction| construction.copy_of);
        self.blocks.all.remove(block);
        self.blocks.lineages.remove(&block);
        self.blocks.events.push(BlockEvent::Removed(block, id, construction));
        source.into_iter().for_each(|source| self.unpin_source(source));
    }
}
