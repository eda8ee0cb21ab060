//! The data transfer port.

mod acknowledge;
mod checksum;
mod copy;
mod receive;
mod send;

use std::{io, sync::Arc, time::Duration};

use howdah_host::task::inherit;
use howdah_wire::{
    hdfs::{BlockOpResponse, Status},
    net::{self, TcpListener},
    transfer::{Link, Operation, patience},
};
use tokio::{task::JoinSet, time::timeout};

pub use self::copy::Copier;
use crate::DataNode;

pub const MAX_STREAMS: usize = 8192;
/// How long a connection may wait for its next operation.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// How long writers get to hear that the DataNode is stopping.
const NOTICE_TIMEOUT: Duration = Duration::from_secs(1);

/// Serves until shutdown.
pub async fn serve(node: Arc<DataNode>, listener: TcpListener) {
    let mut connections = JoinSet::new();
    let shutdown = &node.daemon.shutdown;
    while let Some((socket, peer)) = shutdown.run_until_cancelled(net::accept(&listener)).await {
        while connections.try_join_next().is_some() {}
        let node = node.clone();
        connections.spawn(inherit(async move {
            if let Err(error) = converse(&node, Link::new(socket)).await {
                tracing::debug!(%peer, %error, "a block stream ended");
            }
        }));
    }
    drop(listener);
    node.pipelines.close();
    let _ = timeout(NOTICE_TIMEOUT, node.pipelines.wait()).await;
    connections.shutdown().await;
}

async fn converse(node: &DataNode, mut link: Link) -> io::Result<()> {
    let Ok(_permit) = node.streams.try_acquire() else {
        let message = format!("the DataNode has its limit of {MAX_STREAMS} streams");
        return link.send(&refusal(&io::Error::other(message))).await;
    };
    if let Err(error) = node.access.greet(&mut link).await {
        link.inbox.patience = Duration::from_secs(1);
        link.inbox.drain().await;
        return Err(error);
    }
    let mut idle_timeout = patience(0);
    loop {
        link.inbox.patience = idle_timeout;
        let operation = match link.inbox.operation().await {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                return link.send(&refusal(&error)).await;
            }
            operation => operation?,
        };
        link.inbox.patience = patience(0);
        if let Err(refusal) = node.access.check(&operation) {
            let (status, message) = (Status::ErrorAccessToken.into(), Some(refusal.message));
            let first_bad_link = Some(String::new());
            let response =
                BlockOpResponse { status, message, first_bad_link, ..Default::default() };
            return link.send(&response).await;
        }
        let calls = &node.daemon.metrics.calls;
        let outcome = match operation {
            Operation::Write(request) => {
                return calls.time("writeBlock", receive::receive(node, link, request)).await;
            }
            Operation::Read(request) => {
                link = calls.time("readBlock", send::send(&node.store, link, request)).await?;
                Ok(None)
            }
            Operation::Checksum(request) => checksum::answer(&node.store, request).await.map(Some),
            Operation::Transfer(request) => copy::transfer(node, request).await.map(Some),
        };
        if let Some(response) = outcome.unwrap_or_else(|error| Some(refusal(&error))) {
            link.send(&response).await?;
        }
        idle_timeout = IDLE_TIMEOUT;
    }
}

fn refusal(error: &io::Error) -> BlockOpResponse {
    let status = match error.kind() {
        io::ErrorKind::AlreadyExists => Status::ErrorExists,
        _ => Status::Error,
    };
    BlockOpResponse {
        status: status.into(),
        message: Some(error.to_string()),
        ..Default::default()
    }
}
