//! DataNodes with no disks, each on its own connection to Howdah's NameNode.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use howdah_runtime::{
    control::SLICE_REPLICAS,
    control::hdfs::{
        block_management_client::BlockManagementClient, data_node_message::Body,
        name_node_message::Body as Command, replica_change::Change, *,
    },
    grpc::Channel,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;

use crate::work::scale::{FILE_BYTES, Files};

/// As in `Reporter.java`.
const REPORTING_AT_ONCE: usize = 8;
const CAPACITY_BYTES: u64 = 1 << 50;

type Outbox = mpsc::Sender<DataNodeMessage>;

pub struct DataNodes {
    _tasks: Vec<AbortOnDropHandle<Result<()>>>,
}

impl DataNodes {
    pub fn name(node: u64) -> String {
        format!("simulated-{node}")
    }

    /// Returns when all have sent their reports.
    pub async fn start(
        files: Files,
        connect: impl Fn() -> BlockManagementClient<Channel>,
    ) -> Result<Self> {
        let (outboxes, inboxes): (Vec<_>, Vec<_>) =
            (0..files.nodes).map(|_| mpsc::channel(1)).unzip();
        let outboxes: Arc<[Outbox]> = outboxes.into();
        let start = async |(node, inbox): (u64, _)| {
            let (outbox, all) = (outboxes[node as usize].clone(), outboxes.clone());
            send(&outbox, Body::Register(register(node))).await?;
            let mut commands = connect().session(ReceiverStream::new(inbox)).await?.into_inner();
            let epoch = commands.message().await?.unwrap_or_default().epoch;
            report(&outbox, files.blocks_on(node).collect(), epoch).await?;
            anyhow::Ok(AbortOnDropHandle::new(tokio::spawn(async move {
                let mut beats = tokio::time::interval(Duration::from_secs(1));
                loop {
                    tokio::select! {
                        _ = beats.tick() => send(&outbox, heartbeat()).await?,
                        command = commands.message() => match command?.map(|it| it.body) {
                            Some(command) => obey(command, &outbox, &all).await?,
                            None => return Ok(()),
                        },
                    }
                }
            })))
        };
        let starts = stream::iter((0..).zip(inboxes)).map(start);
        Ok(Self { _tasks: starts.buffer_unordered(REPORTING_AT_ONCE).try_collect().await? })
    }
}

/// Its port is its number, and nothing listens there.
fn register(node: u64) -> Register {
    let (uuid, host) = (DataNodes::name(node), "127.0.0.1".into());
    let address = DataNodeAddress { host, transfer_port: node as u32, ..Default::default() };
    Register { node: uuid.clone(), uuid, address: Some(address), ..Default::default() }
}

fn heartbeat() -> Body {
    let (capacity_bytes, remaining_bytes) = (CAPACITY_BYTES, CAPACITY_BYTES);
    Body::Heartbeat(Heartbeat { capacity_bytes, remaining_bytes, ..Default::default() })
}

async fn report(outbox: &Outbox, blocks: Vec<u64>, epoch: u64) -> Result<()> {
    send(outbox, heartbeat()).await?;
    for slice in blocks.chunks(SLICE_REPLICAS) {
        let block =
            |&number: &u64| Block { id: number as i64, generation: number, length: FILE_BYTES };
        let replicas = slice.iter().map(block).map(finalized).collect();
        let last = slice.last() == blocks.last();
        send(outbox, Body::Report(ReportSlice { replicas, last, epoch, ..Default::default() }))
            .await?;
    }
    Ok(())
}

/// Copies and deletions take no time.
async fn obey(command: Option<Command>, own: &Outbox, all: &[Outbox]) -> Result<()> {
    let changed = |changes: Vec<Change>| {
        let changes = changes.into_iter().map(|change| ReplicaChange { change: Some(change) });
        Body::Changes(ReplicaChanges { changes: changes.collect() })
    };
    match command {
        Some(Command::Copy(Copy { block: Some(block), targets, .. })) => {
            for target in targets {
                let stored = changed(vec![Change::Stored(finalized(block))]);
                send(&all[target.transfer_port as usize], stored).await?;
            }
            Ok(())
        }
        Some(Command::Delete(Delete { blocks })) => {
            send(own, changed(blocks.iter().map(|block| Change::Removed(block.id)).collect())).await
        }
        _ => Ok(()),
    }
}

fn finalized(block: Block) -> Replica {
    Replica { block: Some(block), state: ReplicaState::Finalized.into() }
}

async fn send(outbox: &Outbox, body: Body) -> Result<()> {
    Ok(outbox.send(DataNodeMessage { body: Some(body) }).await?)
}
