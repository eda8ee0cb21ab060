//! The gRPC services: NodeManagers' sessions, and the operator's calls.

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use howdah_journal::MasterHandle;
use howdah_runtime::control::{
    workers::{StatusRequest, StepDownRequest, SteppedDown, WorkerList, WorkerListAccepted},
    yarn::{
        ApplicationsKilled, KillApplicationsRequest, NodeEvent, NodeOrder, ResourceManagerStatus,
        Scheduling, SchedulingAccepted, node_event::Event, node_tracker_server::NodeTracker,
        resource_manager_admin_server::ResourceManagerAdmin,
    },
};
use prost::Message;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, Streaming};

use crate::{
    cluster::{Cluster, SessionId},
    refusal::Refusal,
    state::State,
};

type Answer<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Control {
    pub state: Arc<State>,
    pub master: MasterHandle,
}

/// Tells the cluster when a session has ended, however that came about.
struct Connected {
    state: Arc<State>,
    node: String,
    session: SessionId,
}

impl Drop for Connected {
    fn drop(&mut self) {
        self.state.tell(|cluster| cluster.on_disconnect(&self.node, self.session));
    }
}

#[tonic::async_trait]
impl NodeTracker for Control {
    type SessionStream = BoxStream<'static, Result<NodeOrder, Status>>;

    async fn session(&self, request: Request<Streaming<NodeEvent>>) -> Answer<Self::SessionStream> {
        let session = SessionId(rand::random());
        let orders = self.state.open_session(session)?;
        let mut events = request.into_inner();
        let Some(NodeEvent { event: Some(Event::Register(register)) }) = events.message().await?
        else {
            return Err(Status::invalid_argument("a session starts with a registration"));
        };
        let node = register.node.as_ref().map(|info| info.node.clone()).unwrap_or_default();
        let connected = Connected { state: self.state.clone(), node, session };
        self.state.call(|cluster| cluster.register_node(session, register)).await?;

        let listener = AbortOnDropHandle::new(tokio::spawn(async move {
            let Connected { state, node, .. } = &connected;
            while let Ok(Some(NodeEvent { event: Some(event) })) = events.message().await {
                let leaves = matches!(event, Event::Leave(_));
                state.tell(|cluster| cluster.on_node_event(node, session, event));
                if leaves {
                    break;
                }
            }
        }));
        let orders = futures::stream::unfold(orders, async |mut orders| {
            let (gate, order) = orders.recv().await?;
            gate.pass_whenever().await.ok()?;
            Some((Ok(NodeOrder { order: Some(order) }), orders))
        });
        Ok(Response::new(orders.take_until(listener).boxed()))
    }
}

impl Control {
    async fn change<T>(&self, answer: T, change: impl FnOnce(&mut Cluster)) -> Answer<T> {
        let call = |cluster: &mut Cluster| {
            change(cluster);
            Ok(Response::new(answer))
        };
        Ok(self.state.call(call).await?)
    }
}

fn check_size(message: &impl Message) -> Result<(), Status> {
    let fits = message.encoded_len() < howdah_journal::MAX_RECORD_BYTES - 1024;
    fits.then_some(()).ok_or_else(|| Status::invalid_argument("the list is too long to journal"))
}

#[tonic::async_trait]
impl ResourceManagerAdmin for Control {
    async fn status(&self, _: Request<StatusRequest>) -> Answer<ResourceManagerStatus> {
        if !self.state.is_active() {
            return Ok(Response::new(ResourceManagerStatus::default()));
        }
        Ok(Response::new(self.state.call(|cluster| Ok(cluster.status())).await.unwrap_or_default()))
    }

    async fn set_workers(&self, request: Request<WorkerList>) -> Answer<WorkerListAccepted> {
        check_size(request.get_ref())?;
        self.change(WorkerListAccepted {}, |cluster| cluster.set_workers(request.into_inner()))
            .await
    }

    async fn set_scheduling(&self, request: Request<Scheduling>) -> Answer<SchedulingAccepted> {
        check_size(request.get_ref())?;
        let set = |cluster: &mut Cluster| {
            cluster
                .set_scheduling(request.into_inner())
                .map_err(|fault| Refusal::Invalid(fault.to_string()))
        };
        self.state.call(set).await?;
        Ok(Response::new(SchedulingAccepted {}))
    }

    async fn kill_applications(
        &self,
        request: Request<KillApplicationsRequest>,
    ) -> Answer<ApplicationsKilled> {
        self.change(ApplicationsKilled {}, |cluster| cluster.kill_tagged(&request.get_ref().tag))
            .await
    }

    async fn step_down(&self, _: Request<StepDownRequest>) -> Answer<SteppedDown> {
        self.master.step_down().await.map_err(Refusal::from)?;
        Ok(Response::new(SteppedDown {}))
    }
}
