//! Keeps block ids and generations from being given twice, whatever became of the masters' volumes.

use super::{Change, Edit};
use crate::{
    error::{Result, refuse},
    namespace::Blocks,
    proto::{SkipLost, UseGeneration},
    replicas::Foreign,
    state::Ids,
};

impl Change<'_> {
    /// Every change but an administrator's starts with this.
    pub fn check_safe_mode(&mut self) -> Result<()> {
        self.settle_ids();
        match self.state.refusal() {
            Some(refusal) => refuse!(SafeMode, "Name node is in safe mode. {refusal}"),
            None if self.state.is_read_only => refuse!(
                SafeMode,
                "Name node is in safe mode. It was turned on manually. Use \"hdfs dfsadmin -safemode leave\" to turn safe mode off."
            ),
            None => Ok(()),
        }
    }

    /// Moves ids past those that DataNodes have seen, or finds that an administrator must decide.
    pub fn settle_ids(&mut self) {
        if self.state.ids != Ids::Behind
            && self.state.replicas.take_news_of_progress()
            && let Some(foreign) = self.state.replicas.foreign(self.namespace())
        {
            // A restore has already said that later changes are lost.
            let is_expected = !foreign.is_ahead || self.namespace().blocks.is_just_restored();
            if !is_expected || self.skip(foreign).is_err() {
                self.state.ids = Ids::Behind;
                tracing::error!(?foreign, "{}", self.state.refusal().unwrap_or_default());
            }
        }
        let replicas = &self.state.replicas;
        if self.state.ids == Ids::Unsettled
            && !replicas.is_warming()
            && replicas.nodes.iter().any(|(_, node)| node.is_reachable())
        {
            // DataNodes that are away may have seen more, and their replicas must not pass for new ones.
            let blocks = &self.namespace().blocks;
            let generation = blocks.generation_at(self.now.ms);
            self.edit(Edit::UseGeneration(UseGeneration { generation }));
            self.state.ids = Ids::Settled;
        }
    }

    /// Gives up the changes that DataNodes have seen and the namespace has not.
    pub fn accept_rollback(&mut self) -> Result<()> {
        self.settle_ids();
        if self.state.ids == Ids::Behind {
            self.state.replicas.foreign(self.namespace()).map_or(Ok(()), |it| self.skip(it))?;
            self.state.ids = Ids::Unsettled;
        }
        Ok(())
    }

    fn skip(&mut self, foreign: Foreign) -> Result<()> {
        let blocks = &self.namespace().blocks;
        let edit = SkipLost {
            after_generation: blocks
                .next_generation()
                .min(foreign.oldest_generation)
                .saturating_sub(1),
            through_generation: blocks.generation_at(self.now.ms).max(foreign.newest_generation),
            era: blocks.era().max(foreign.era) + 1,
        };
        if let Err(error) = Blocks::check_era(edit.era) {
            return refuse!(Io, "Cannot leave the lost changes behind: {error}");
        }
        tracing::warn!(?edit, "leaving behind the ids of a lost part of the journal");
        self.edit(Edit::SkipLost(edit));
        self.state.ids = Ids::Unsettled;
        Ok(())
    }
}
