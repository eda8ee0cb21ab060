//! Calls to JournalNodes, each with a time limit.

use std::{sync::Arc, time::Duration};

use howdah_runtime::{
    ClusterId, Role,
    grpc::{self, Channel},
    settings::Address,
    telemetry::traces::Parent,
    tls::Tls,
};
use tokio::{sync::mpsc, time::timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status, Streaming};

use crate::{
    proto::{
        formatting_client::FormattingClient, inventory_client::InventoryClient,
        reading_client::ReadingClient, writing_client::WritingClient, *,
    },
    protocol::{self, LEASE, TxId},
};

/// Longer than a node's long poll.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// Giving up on a stalled disk would only queue the same work behind it again.
const DISK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Nodes {
    tls: Tls,
    addresses: Arc<[Address]>,
    channels: Arc<[Channel]>,
}

pub(crate) struct Appends {
    requests: mpsc::Sender<TracedAppend>,
    replies: Streaming<AppendReply>,
}

impl Nodes {
    pub fn new<'a>(tls: &Tls, addresses: impl IntoIterator<Item = &'a Address>) -> Self {
        let addresses: Arc<[_]> = addresses.into_iter().cloned().collect();
        let channels = addresses
            .iter()
            .map(|address| grpc::channel(tls, Role::JournalNode, address))
            .collect();
        Self { tls: tls.clone(), addresses, channels }
    }

    /// The same nodes, over new connections that belong to the current runtime.
    pub fn reconnect(&self) -> Self {
        Self::new(&self.tls, self.addresses.iter())
    }

    pub fn len(&self) -> usize {
        self.channels.len()
    }

    pub fn address(&self, node: usize) -> &Address {
        &self.addresses[node]
    }

    pub async fn list(&self) -> Vec<Result<Contents, Status>> {
        futures::future::join_all((0..self.len()).map(|node| self.list_one(node))).await
    }

    pub async fn list_one(&self, node: usize) -> Result<Contents, Status> {
        within(CALL_TIMEOUT, InventoryClient::new(self.channels[node].clone()).list(ListRequest {}))
            .await
    }

    pub async fn format(&self, node: usize, id: &ClusterId) -> Result<Done, Status> {
        let request = FormatRequest { cluster_id: id.to_string() };
        within(DISK_TIMEOUT, FormattingClient::new(self.channels[node].clone()).format(request))
            .await
    }

    pub async fn rebuild(&self, node: usize, request: RebuildRequest) -> Result<Done, Status> {
        within(DISK_TIMEOUT, FormattingClient::new(self.channels[node].clone()).rebuild(request))
            .await
    }

    pub async fn read(
        &self,
        node: usize,
        log: &LogName,
        after: TxId,
        committed_only: bool,
    ) -> Option<Batch> {
        let request = ReadRequest { log: Some(log.clone()), after: after.0, committed_only };
        within(DISK_TIMEOUT, ReadingClient::new(self.channels[node].clone()).read(request))
            .await
            .ok()?
            .batch
    }

    pub async fn probe(
        &self,
        node: usize,
        log: &LogName,
        quiet: bool,
    ) -> Result<ProbeReply, Status> {
        within(
            CALL_TIMEOUT,
            self.writing(node).probe(ProbeRequest { log: Some(log.clone()), quiet }),
        )
        .await
    }

    pub async fn promise(
        &self,
        node: usize,
        log: &LogName,
        claim: Claim,
    ) -> Result<PromiseReply, Status> {
        within(
            LEASE,
            self.writing(node)
                .promise(PromiseRequest { log: Some(log.clone()), claim: Some(claim) }),
        )
        .await
    }

    pub async fn renew(
        &self,
        node: usize,
        log: &LogName,
        request: RenewRequest,
    ) -> Result<RenewReply, Status> {
        within(LEASE, self.writing(node).renew(RenewRequest { log: Some(log.clone()), ..request }))
            .await
    }

    /// Lets the node see when this process dies. Returns only when the connection fails.
    pub async fn attend(&self, node: usize, log: &LogName, claim: Claim) -> Result<(), Status> {
        let request = AttendRequest { log: Some(log.clone()), claim: Some(claim) };
        self.writing(node).attend(request).await?.into_inner().message().await.map(drop)
    }

    /// Uses the `stream` that the last call left, and leaves one only if it succeeds.
    pub async fn append(
        &self,
        node: usize,
        stream: &mut Option<Appends>,
        log: &LogName,
        request: AppendRequest,
    ) -> Result<AppendReply, Status> {
        let request = TracedAppend {
            request: Some(AppendRequest { log: Some(log.clone()), ..request }),
            trace_parent: Parent::current().and_then(|parent| parent.to_text()),
        };
        let exchange = async {
            let mut open = match stream.take() {
                Some(open) => open,
                None => {
                    let (requests, queue) = mpsc::channel(1);
                    let replies = self.writing(node).append(ReceiverStream::new(queue)).await?;
                    Appends { requests, replies: replies.into_inner() }
                }
            };
            // If the stream has ended, its replies say why.
            let _ = open.requests.send(request).await;
            let reply = open.replies.message().await?;
            let reply = reply.ok_or_else(|| Status::unavailable("it ended the stream"))?;
            *stream = Some(open);
            Ok(Response::new(reply))
        };
        within(DISK_TIMEOUT, exchange).await
    }

    /// Ends the claim's lease early on the nodes that can be reached. On the rest it runs out.
    pub async fn release(&self, log: &LogName, claim: Claim) {
        let release = async |node| {
            within(
                LEASE,
                self.writing(node)
                    .release(ReleaseRequest { log: Some(log.clone()), claim: Some(claim) }),
            )
            .await
        };
        futures::future::join_all((0..self.len()).map(release)).await;
    }

    pub async fn trim(
        &self,
        node: usize,
        log: &LogName,
        through: protocol::Position,
    ) -> Result<TrimReply, Status> {
        let request =
            TrimRequest { log: Some(log.clone()), through: through.id.0, epoch: through.epoch.0 };
        within(CALL_TIMEOUT, self.writing(node).trim(request)).await
    }

    fn writing(&self, node: usize) -> WritingClient<Channel> {
        WritingClient::new(self.channels[node].clone())
    }
}

pub(crate) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Status> {
    let answer = timeout(limit, call)
        .await
        .map_err(|_| Status::deadline_exceeded(format!("no answer in {limit:?}")))?;
    Ok(answer?.into_inner())
}
