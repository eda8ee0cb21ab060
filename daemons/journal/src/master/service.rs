//! What a master with a checkpoint folder serves: its checkpoints to its peers, and its state to an
//! operator who is rebuilding the journal.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use howdah_host::task::{block_in_place, blocking};
use howdah_runtime::ClusterId;
use tokio::time::timeout;
use tonic::{Request, Response, Status};

use super::{MasterHandle, Order, folder::CheckpointFolder};
use crate::{
    TxId,
    proto::{checkpoints_server::Checkpoints, salvage_server::Salvage, *},
};

/// A standby that is further behind than this leaves the checkpoint to the active.
const CATCH_UP: Duration = Duration::from_secs(30);

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(super) struct Service {
    pub folder: Arc<CheckpointFolder>,
    pub master: MasterHandle,
}

#[tonic::async_trait]
impl Checkpoints for Service {
    type DownloadStream = BoxStream<'static, Result<CheckpointPiece, Status>>;

    async fn newest(&self, _: Request<NewestRequest>) -> Reply<CheckpointId> {
        if self.master.checkpoints.situation().has_disk_fault {
            return Err(disk_fault());
        }
        Ok(Response::new(CheckpointId { id: self.folder.newest().0 }))
    }

    async fn make(&self, request: Request<CheckpointId>) -> Reply<Done> {
        let caught_up = self.master.ask(|done| Order::Reach(TxId(request.get_ref().id), done));
        timeout(CATCH_UP, caught_up).await.map_err(|_| Status::unavailable("far behind"))??;
        let mut situation = self.master.checkpoints.folder()?.1.situation.subscribe();
        tokio::select! {
            biased;
            _ = situation.wait_for(|it| it.has_disk_fault) => Err(disk_fault()),
            made = self.master.checkpoint() => Ok(made.map(|_| Response::new(Done {}))?),
        }
    }

    async fn download(&self, request: Request<CheckpointId>) -> Reply<Self::DownloadStream> {
        let (folder, id) = (self.folder.clone(), TxId(request.get_ref().id));
        // Only this master can replace one that is damaged, so it must be the one to notice.
        let file = blocking(move || folder.verified(id)).await?;
        let pieces = file.into_pieces().map_ok(|bytes| CheckpointPiece { bytes });
        Ok(Response::new(pieces.err_into().boxed()))
    }
}

fn disk_fault() -> Status {
    Status::unavailable("this master's disk hangs or fails")
}

#[tonic::async_trait]
impl Salvage for Service {
    async fn offer(&self, _: Request<OfferRequest>) -> Reply<Offered> {
        // With neither a stamp nor a journal, the master has not begun to take orders.
        Ok(Response::new(match self.folder.cluster_id() {
            Some(_) => self.master.ask(Order::Offer).await?,
            None => Offered::default(),
        }))
    }

    async fn adopt(&self, request: Request<AdoptRequest>) -> Reply<Done> {
        let request = request.into_inner();
        let id = request.cluster_id.parse::<ClusterId>();
        let id = id.map_err(|error| Status::invalid_argument(error.to_string()))?;
        block_in_place(|| self.folder.stamp(&id))?;
        self.master.ask(|done| Order::Adopt(request, done)).await?;
        Ok(Response::new(Done {}))
    }
}
