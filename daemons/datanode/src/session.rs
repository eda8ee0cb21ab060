//! A DataNode's session with one NameNode: reports go up, and orders come down.

use std::{error::Error, sync::Arc, time::Duration};

use howdah_runtime::{
    Role, VERSION,
    control::{
        SLICE_REPLICAS,
        hdfs::{
            block_management_client::BlockManagementClient, data_node_message::Body as Up,
            name_node_message::Body as Down, replica_change::Change, *,
        },
    },
    grpc,
    settings::Address,
};
use tokio::{
    sync::mpsc,
    time::{Instant, MissedTickBehavior, interval, sleep, sleep_until},
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Streaming;

use crate::{
    DataNode,
    orders::Order,
    store::{Authority, Pool, blocking},
};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// No call waits on a standby, so it gets its changes in batches.
const STANDBY_PACE: Duration = Duration::from_millis(20);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// An order to delete or replace a file that rests on older knowledge than this is void. It is when a NameNode would call this node silent.
const ORDER_LIFETIME: Duration = Duration::from_secs(10);
const MAX_ORDER_BYTES: usize = 64 << 20;

type Failure = Box<dyn Error + Send + Sync>;

/// Keeps a session up, for ever.
pub async fn keep(node: Arc<DataNode>, name_node: Address) {
    let (mut pause, mut last_failure) = (FIRST_PAUSE, String::new());
    loop {
        let failure = match Session::open(&node, &name_node).await {
            Ok((session, orders)) => {
                tracing::info!(%name_node, pool = session.pool.name, "registered");
                (pause, last_failure) = (FIRST_PAUSE, String::new());
                let Err(failure) = session.run(orders).await;
                failure
            }
            Err(failure) => failure,
        };
        let failure = failure.to_string();
        if failure != last_failure {
            tracing::warn!(%name_node, failure, "no session with a NameNode");
            last_failure = failure;
        }
        sleep(pause).await;
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    }
}

struct Session {
    node: Arc<DataNode>,
    pool: Arc<Pool>,
    out: Outbox,
    changes: mpsc::Receiver<Change>,
    report: Option<Report>,
    /// The NameNode has sent nothing with an epoch.
    is_standby: bool,
    began: Instant,
}

/// A report in progress.
struct Report {
    epoch: u64,
    after: Option<i64>,
}

#[derive(Clone)]
pub struct Outbox(mpsc::Sender<DataNodeMessage>);

impl Outbox {
    pub async fn send(&self, body: Up) -> Result<(), Failure> {
        Ok(self.0.send(DataNodeMessage { body: Some(body) }).await?)
    }
}

impl Session {
    async fn open(
        node: &Arc<DataNode>,
        name_node: &Address,
    ) -> Result<(Self, Streaming<NameNodeMessage>), Failure> {
        let (sender, messages) = mpsc::channel(4);
        let out = Outbox(sender);
        out.send(Up::Register(Register {
            uuid: node.store.uuid.clone(),
            cluster_id: node.daemon.health.cluster_id().map(|id| id.to_string()),
            node: node.daemon.instance.node.clone(),
            address: Some(node.address.clone()),
            version: VERSION.to_owned(),
        }))
        .await?;
        let channel = grpc::channel(&node.daemon.tls, Role::NameNode, name_node);
        let mut client =
            BlockManagementClient::new(channel).max_decoding_message_size(MAX_ORDER_BYTES);
        let mut orders = client.session(ReceiverStream::new(messages)).await?.into_inner();
        let Some(NameNodeMessage { epoch, body: Some(Down::Registered(registered)), .. }) =
            orders.message().await?
        else {
            return Err("the NameNode did not accept the registration".into());
        };
        let cluster = registered.cluster_id.parse()?;
        let node = node.clone();
        blocking(move || {
            let pool = node.store.join(&cluster, &registered.block_pool)?;
            node.daemon.health.set_cluster_id(cluster);
            if !node.store.volumes().is_empty() {
                node.daemon.health.set_ready();
            }
            pool.index.lock().observe_epoch(epoch);
            let changes = pool.index.lock().subscribe();
            let (is_standby, began) = (epoch == 0, Instant::now());
            Ok((Self { node, pool, out, changes, report: None, is_standby, began }, orders))
        })
        .await
    }

    async fn run(
        mut self,
        mut orders: Streaming<NameNodeMessage>,
    ) -> Result<std::convert::Infallible, Failure> {
        // However this ends, its orders end with it: the next session reports what is left.
        let ended = CancellationToken::new();
        let _ends = ended.drop_guard_ref();
        let mut heartbeats = interval(HEARTBEAT_INTERVAL);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        heartbeats.tick().await;
        self.out.send(self.heartbeat()).await?;
        self.begin_report();
        let mut report_wanted = self.node.report_wanted.subscribe();
        let mut changes_sent = Instant::now();
        loop {
            let mut changes = Vec::new();
            let next_changes = async {
                if self.is_standby {
                    sleep_until(changes_sent + STANDBY_PACE).await;
                }
                self.changes.recv_many(&mut changes, SLICE_REPLICAS).await
            };
            tokio::select! {
                _ = heartbeats.tick() => self.out.send(self.heartbeat()).await?,
                order = orders.message() => self.obey(order?.ok_or("the NameNode ended the session")?, &ended)?,
                count = next_changes => match count {
                    0 => return Err("the NameNode fell too far behind".into()),
                    _ => {
                        changes_sent = Instant::now();
                        self.send_changes(changes).await?
                    }
                },
                _ = report_wanted.changed() => self.begin_report(),
                () = async {}, if self.report.is_some() => self.send_slice().await?,
            }
        }
    }

    fn heartbeat(&self) -> Up {
        let space = self.node.store.space();
        Up::Heartbeat(Heartbeat {
            capacity_bytes: space.capacity,
            used_bytes: space.used,
            remaining_bytes: space.remaining,
            pool_used_bytes: self.pool.index.lock().usage().iter().map(|usage| usage.bytes).sum(),
            open_streams: self.node.open_streams(),
            failed_volumes: self.node.store.failed_volumes() as u32,
            hung_volumes: self.node.store.all_volumes().iter().filter(|it| it.is_hung()).count()
                as u32,
            sent_ms: self.began.elapsed().as_millis() as u64,
        })
    }

    fn begin_report(&mut self) {
        self.report = Some(Report { epoch: self.pool.index.lock().epoch, after: None });
    }

    async fn send_slice(&mut self) -> Result<(), Failure> {
        let Some(Report { epoch, after }) = self.report.take() else { return Ok(()) };
        let (earlier, slice, progress) = {
            // Under one lock, so that no change older than the slice can follow it.
            let index = self.pool.index.lock();
            let earlier: Vec<_> = std::iter::from_fn(|| self.changes.try_recv().ok()).collect();
            let slice: Vec<_> = index.after(after).take(SLICE_REPLICAS).collect();
            (earlier, slice, Some(index.progress.clone()))
        };
        self.send_changes(earlier).await?;
        let last = slice.len() < SLICE_REPLICAS;
        if !last {
            self.report = Some(Report { epoch, after: slice.last().map(|&(id, _)| id) });
        }
        let sound = slice.iter().filter(|(_, replica)| !replica.corrupt);
        let replicas = sound.map(|(id, replica)| replica.message(*id)).collect();
        let corrupt = slice.iter().filter(|(_, replica)| replica.corrupt);
        let corrupt = corrupt.map(|(id, replica)| replica.block(*id)).collect();
        self.out.send(Up::Report(ReportSlice { replicas, corrupt, last, epoch, progress })).await
    }

    async fn send_changes(&self, changes: Vec<Change>) -> Result<(), Failure> {
        for part in changes.chunks(SLICE_REPLICAS) {
            let changes =
                part.iter().map(|&change| ReplicaChange { change: Some(change) }).collect();
            self.out.send(Up::Changes(ReplicaChanges { changes })).await?;
        }
        Ok(())
    }

    fn obey(&mut self, order: NameNodeMessage, ended: &CancellationToken) -> Result<(), Failure> {
        let NameNodeMessage { epoch, body, as_of_ms } = order;
        self.is_standby &= epoch == 0;
        if !self.pool.index.lock().observe_epoch(epoch) {
            tracing::warn!(epoch, "dropped an order from a deposed NameNode");
            return Ok(());
        }
        let age = as_of_ms.map(|ms| self.began.elapsed().saturating_sub(Duration::from_millis(ms)));
        match body {
            Some(Down::ReportAgain(_)) => self.begin_report(),
            Some(Down::Delete(_) | Down::Rebuild(_)) if age > Some(ORDER_LIFETIME) => {
                return Err("an order came too late".into());
            }
            Some(body) => {
                let (node, pool, out) = (self.node.clone(), self.pool.clone(), self.out.clone());
                let authority = Authority { epoch, session: ended.clone() };
                Order { node, pool, out, authority }.start(body);
            }
            None => {}
        }
        Ok(())
    }
}
