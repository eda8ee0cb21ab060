//! A master's part in a [`crate::Rebuild`].

use std::io;

use futures::FutureExt;
use howdah_host::task::block_in_place;

use super::{Driver, Stage};
use crate::{
    master::MasterError,
    proto::{AdoptRequest, Offered},
    protocol::Position,
};

impl Offered {
    pub(crate) fn of(last: Position, is_ahead: bool) -> Self {
        Self { id: last.id.0, epoch: last.epoch.0, is_ahead }
    }
}

impl Driver {
    /// A restore may have put a later checkpoint in the folder.
    pub(super) fn offer(&mut self) -> Result<Offered, MasterError> {
        let applied = self.progress.applied.id;
        if self.checkpoints.folder().is_ok_and(|(folder, _)| folder.newest() > applied) {
            self.load()?;
        }
        Ok(Offered::of(self.progress.applied, self.progress.stage == Stage::Ahead))
    }

    pub(super) async fn adopt(
        &mut self,
        request: AdoptRequest,
    ) -> Result<io::Result<()>, MasterError> {
        let outcome = self.start_again(request).await;
        match outcome {
            Ok(()) => self.loaded(self.progress.applied),
            Err(_) => self.load()?,
        }
        Ok(outcome)
    }

    async fn start_again(&mut self, request: AdoptRequest) -> io::Result<()> {
        let [offered, end, start] =
            [request.offered, request.end, request.start].map(|it| it.unwrap_or_default().into());
        if self.progress.applied != offered {
            return Err(io::Error::other("its state has changed since"));
        }
        while self.progress.applied != end {
            let applied = self.progress.applied;
            let batch = self.log.read_from(request.source as usize, applied.id).await;
            let batch = batch.filter(|it| it.start() == applied && it.end() <= end);
            let batch = batch.ok_or_else(|| io::Error::other("the JournalNode has changed"))?;
            self.apply(batch).map_err(io::Error::other)?;
        }
        if self.saver.is_running() {
            drop(self.saver.finished().await);
        }
        block_in_place(|| self.machine.skip_lost_records())?;
        self.progress.applied = start;
        self.save(None, std::future::pending().boxed());
        self.saver.finished().await.map(drop)
    }
}
