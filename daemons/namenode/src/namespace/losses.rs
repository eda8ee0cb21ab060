//! The ids and generations that lost parts of the journal gave out. None is given out again.

use std::io;

use super::{BlockId, Blocks, arena::LAST_ERA};
use crate::proto::{LostGenerations, SkipLost};

/// For when the clock is behind the generations, and so says nothing of how many were given out.
const MARGIN: u64 = 1 << 32;

impl Blocks {
    /// No NameNode gives out a thousand generations in a millisecond, so counting on from the clock
    /// passes all that any other history has given out.
    pub fn generation_at(&self, now_ms: u64) -> u64 {
        match self.generation < (now_ms + 1000) << 10 {
            true => self.next_generation().max(now_ms << 10),
            false => self.generation + MARGIN,
        }
    }

    pub fn era(&self) -> u32 {
        self.losses.len() as u32
    }

    pub fn losses(&self) -> impl Iterator<Item = LostGenerations> {
        self.losses.iter().copied().filter(|loss| loss.after < loss.through)
    }

    /// False for a replica that may be someone's only copy: its id was never given out, or only
    /// by a part of the journal that is lost.
    pub fn was_removed(&self, id: BlockId, generation: u64) -> bool {
        self.is_spent(id) && !self.is_lost(generation)
    }

    /// Whether this id will never be given out from here on, nor is in use.
    pub fn is_spent(&self, id: BlockId) -> bool {
        self.all.was_removed(id)
    }

    /// Whether only a lost part of the journal can have given this generation out.
    pub fn is_lost(&self, generation: u64) -> bool {
        self.losses.iter().any(|lost| lost.after < generation && generation <= lost.through)
    }

    /// Whether no generation has been given out since the last loss.
    pub fn is_just_restored(&self) -> bool {
        self.losses.last().is_some_and(|loss| loss.through == self.generation)
    }

    /// Edits later than this state were made, and are lost.
    pub fn skip_lost_edits(&mut self, now_ms: u64) -> io::Result<()> {
        self.skip(&SkipLost {
            after_generation: self.generation,
            through_generation: self.generation_at(now_ms),
            era: self.era() + 1,
        })
    }

    pub fn check_era(era: u32) -> io::Result<()> {
        let too_many = || io::Error::other(format!("a journal can be rebuilt {LAST_ERA} times"));
        (era <= LAST_ERA).then_some(()).ok_or_else(too_many)
    }

    pub(super) fn skip(&mut self, edit: &SkipLost) -> io::Result<()> {
        Self::check_era(edit.era)?;
        // The era is the number of losses, so an era that other histories used has an empty one.
        let mut losses = self.losses.clone();
        losses.resize(edit.era.saturating_sub(1).max(self.era()) as usize, Default::default());
        losses.push(LostGenerations {
            after: edit.after_generation,
            through: edit.through_generation,
        });
        self.set_losses(losses)?;
        self.generation = self.generation.max(edit.through_generation);
        Ok(())
    }

    pub(super) fn set_losses(&mut self, losses: Vec<LostGenerations>) -> io::Result<()> {
        let era = u32::try_from(losses.len()).unwrap_or(u32::MAX);
        Self::check_era(era)?;
        self.all.set_era(era);
        self.losses = losses;
        Ok(())
    }
}
