//! DataNodes' sessions: their reports in, and commands out.

use std::sync::Arc;

use howdah_runtime::control::hdfs::{
    DataNodeMessage, NameNodeMessage, Register, Registered,
    block_management_server::BlockManagement, data_node_message::Body,
    name_node_message::Body as Command,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::{NameNode, now};
use crate::replicas::NodeIndex;

/// Above what one round can decide, such as a question about each of many open files.
const QUEUED_COMMANDS: usize = 1 << 18;

#[derive(Clone)]
pub(super) struct Session {
    commands: mpsc::Sender<Result<NameNodeMessage, Status>>,
    ended: CancellationToken,
}

impl Session {
    /// A DataNode that does not keep up loses its session, and starts again from a full report.
    pub fn send(&self, message: NameNodeMessage) {
        if self.commands.try_send(Ok(message)).is_err() {
            self.ended.cancel();
        }
    }

    fn is(&self, other: Option<&Self>) -> bool {
        other.is_some_and(|other| self.commands.same_channel(&other.commands))
    }
}

pub(super) struct Sessions(pub Arc<NameNode>);

#[tonic::async_trait]
impl BlockManagement for Sessions {
    type SessionStream = ReceiverStream<Result<NameNodeMessage, Status>>;

    async fn session(
        &self,
        request: Request<Streaming<DataNodeMessage>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        let (commands, receiver) = mpsc::channel(QUEUED_COMMANDS);
        let (name_node, session) =
            (self.0.clone(), Session { commands, ended: CancellationToken::new() });
        howdah_host::task::spawn(async move {
            if let Err(status) = name_node.converse(&session, request.into_inner()).await {
                drop(session.commands.try_send(Err(status)));
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }
}

impl NameNode {
    async fn converse(
        &self,
        session: &Session,
        mut messages: Streaming<DataNodeMessage>,
    ) -> Result<(), Status> {
        let Some(Body::Register(register)) =
            messages.message().await?.and_then(|message| message.body)
        else {
            return Err(Status::invalid_argument("a session starts with Register"));
        };
        let name = register.node.clone();
        let node = self.register(session, register)?;
        tracing::info!(node = name, "a DataNode registered");
        while let Some(Ok(Some(message))) =
            session.ended.run_until_cancelled(messages.message()).await
        {
            let mut inner = self.inner.write();
            if !session.is(inner.sessions.get(&node)) {
                return Err(Status::aborted("this session was replaced"));
            }
            let is_news =
                message.body.is_some_and(|body| inner.state.receive(node, body, now().instant));
            let is_busy = is_news && inner.state.replicas.is_busy();
            drop(inner);
            if is_news {
                self.progress.notify_waiters();
            }
            if is_busy {
                self.chores.notify_one();
            }
        }
        let mut inner = self.inner.write();
        if session.is(inner.sessions.get(&node)) {
            tracing::warn!(node = name, "a DataNode's session ended");
            inner.sessions.remove(&node);
            inner.state.replicas.disconnect(node, now().instant);
        }
        Ok(())
    }

    fn register(&self, session: &Session, register: Register) -> Result<NodeIndex, Status> {
        let inner = &mut *self.inner.write();
        if inner.cluster_id.is_empty() {
            return Err(Status::unavailable("this NameNode has not loaded its state yet"));
        }
        if let Some(theirs) =
            register.cluster_id.as_ref().filter(|theirs| **theirs != inner.cluster_id)
        {
            tracing::error!(
                node = register.node,
                cluster = theirs,
                "refusing a DataNode whose disks belong to another cluster"
            );
            return Err(Status::failed_precondition(format!(
                "these disks belong to {theirs}, and this is {}",
                inner.cluster_id
            )));
        }
        let node = inner.state.replicas.register(&inner.state.namespace, register, now().instant);
        let node = node
            .ok_or_else(|| Status::resource_exhausted("a NameNode can know of 65,535 DataNodes"))?;
        let registered = Registered {
            cluster_id: inner.cluster_id.clone(),
            block_pool: inner.block_pool.clone(),
        };
        let epoch = inner.writer.as_ref().map_or(0, |writer| writer.epoch().0);
        session.send(NameNodeMessage {
            epoch,
            body: Some(Command::Registered(registered)),
            as_of_ms: None,
        });
        inner.sessions.insert(node, session.clone());
        Ok(node)
    }
}
