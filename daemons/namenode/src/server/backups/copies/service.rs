//! The calls about copies of checkpoints that DataNodes and the operator make.

use std::{io, sync::Arc, time::Duration};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use howdah_journal::{
    TxId,
    copies::{
        CheckpointCopy, Done, FindRequest, Found, Holdings, Order, Piece,
        copy_admin_server::{CopyAdmin, CopyAdminServer},
        copy_keeping_server::{CopyKeeping, CopyKeepingServer},
        order::Kind,
    },
};
use howdah_runtime::{ClusterId, Role, grpc::Services};
use tokio::time::timeout;
use tonic::{Request, Response, Status, Streaming};

use crate::server::{NameNode, backups::name::Name};

/// For one node to give back a checkpoint of a billion files.
const GIVE_BACK_TIMEOUT: Duration = Duration::from_mins(30);

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(in crate::server) struct CopyService(pub Arc<NameNode>);

impl CopyService {
    pub fn add_to(self, services: Services) -> Services {
        services
            .add(CopyKeepingServer::new(self.clone()), &[Role::DataNode])
            .add(CopyAdminServer::new(self), &[Role::Operator])
    }

    fn cluster_of(copy: &CheckpointCopy) -> Result<ClusterId, Status> {
        let name = Name::parse(&copy.name);
        name.map(|name| name.cluster)
            .ok_or_else(|| Status::invalid_argument("that is no backup's name"))
    }
}

#[tonic::async_trait]
impl CopyKeeping for CopyService {
    type FetchStream = BoxStream<'static, Result<Piece, Status>>;

    async fn report(&self, request: Request<Holdings>) -> Reply<Order> {
        let order = self.0.copies.keepers.report(request.into_inner());
        Ok(Response::new(Order { kind: order.await.ok() }))
    }

    async fn fetch(&self, request: Request<CheckpointCopy>) -> Reply<Self::FetchStream> {
        let offered = self.0.copies.offered.lock().clone().filter(|it| it.0 == *request.get_ref());
        let (_, export) = offered.ok_or_else(|| Status::not_found("that copy is not on offer"))?;
        Ok(Response::new(
            export.pieces().map_ok(|bytes| Piece { bytes, of: None }).err_into().boxed(),
        ))
    }

    async fn give_back(&self, request: Request<Streaming<Piece>>) -> Reply<Done> {
        let mut rest = request.into_inner();
        let first = rest.message().await?.unwrap_or_default();
        let wanted = self.0.copies.wanted.lock().take_if(|it| Some(&*it) == first.of.as_ref());
        let copy =
            wanted.ok_or_else(|| Status::failed_precondition("nobody has asked for that copy"))?;
        let pieces = stream::iter([Ok(first)]).chain(rest).map_ok(|piece| piece.bytes);
        self.0
            .master
            .salvage(&Self::cluster_of(&copy)?, pieces.map_err(io::Error::other).boxed())
            .await?;
        tracing::info!(name = copy.name, "fetched a checkpoint from a core node");
        Ok(Response::new(Done {}))
    }
}

#[tonic::async_trait]
impl CopyAdmin for CopyService {
    async fn refresh(&self, _: Request<Done>) -> Reply<Done> {
        self.0.refresh_copies().await?;
        Ok(Response::new(Done {}))
    }

    async fn find(&self, request: Request<FindRequest>) -> Reply<Found> {
        let cluster = request.get_ref().cluster_id.parse::<ClusterId>();
        let cluster = cluster.map_err(|error| Status::invalid_argument(error.to_string()))?;
        let held = self.0.copies.keepers.newest_of(&self.0.settings.namespace, &cluster);
        let data_nodes = held.len() as u32;
        let newest = held.into_values().flatten().max_by_key(CheckpointCopy::rank);
        Ok(Response::new(Found { newest, data_nodes }))
    }

    async fn retrieve(&self, request: Request<CheckpointCopy>) -> Reply<Done> {
        let (NameNode { copies, master, settings, .. }, wanted) = (&*self.0, request.into_inner());
        let mut failure = String::from("no DataNode that is connected has it");
        for (node, copy) in
            copies.keepers.newest_of(&settings.namespace, &Self::cluster_of(&wanted)?)
        {
            // Nodes that got the same state at different times have it under different names.
            let Some(copy) = copy.filter(|copy| copy.rank() == wanted.rank()) else { continue };
            *copies.wanted.lock() = Some(copy.clone());
            let given =
                timeout(GIVE_BACK_TIMEOUT, copies.keepers.order(&node, Kind::GiveBack(copy))).await;
            *copies.wanted.lock() = None;
            if master.checkpointed() >= Some(TxId(wanted.id)) {
                return Ok(Response::new(Done {}));
            }
            if let Err(error) = given.unwrap_or_else(|late| Err(late.into())) {
                failure = format!("{node}: {error}");
            }
        }
        Err(Status::unavailable(format!("cannot fetch {}: {failure}", wanted.name)))
    }
}
