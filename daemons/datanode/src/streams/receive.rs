//! One node's part in a pipeline: store each packet, pass it on, and acknowledge it once both are done.

use std::{io, time::Duration};

use howdah_runtime::control::hdfs::Block;
use howdah_wire::{
    hdfs::{op_write_block::Stage, *},
    transfer::{Checksums, HEARTBEAT, Inbox, Link, Outbox, Packet, patience},
};
use tokio::{sync::mpsc, time::timeout};

use super::{
    acknowledge::{Responder, Stored},
    refusal,
};
use crate::{
    DataNode,
    store::{Arrival, Store, Writer, blocking},
};

const MAX_UNACKED_PACKETS: usize = 1024;
const MAX_PIPELINE_NODES: usize = 512;
/// How long a failed stream is read on, so that its sender gets to see the failure.
const LINGER: Duration = Duration::from_secs(10);

pub async fn receive(node: &DataNode, mut upstream: Link, request: OpWriteBlock) -> io::Result<()> {
    let DataNode { store, access, .. } = node;
    let _pipeline = node.pipelines.token();
    let (stage, block) = (request.stage(), request.header.base.block.clone());
    let downstream_nodes = request.targets.len();
    let (opened, downstream) = tokio::join!(open(store, &request), async {
        match downstream_nodes {
            1..MAX_PIPELINE_NODES => access.open_pipeline(request.clone()).await.map(Some),
            _ => Ok(None),
        }
    });
    let (writer, checksums, downstream) = match (opened, downstream) {
        (Ok((writer, checksums)), Ok(downstream)) => (writer, checksums, downstream),
        (Err(error), _) => {
            tracing::warn!(block = block.id, ?stage, %error, "cannot take a block");
            // Naming no node blames this one.
            let response =
                BlockOpResponse { first_bad_link: Some(String::new()), ..refusal(&error) };
            return upstream.send(&response).await;
        }
        (_, Err(fault)) => {
            let first_bad_link = Some(request.targets[fault.node].id.transfer_address());
            return upstream
                .send(&BlockOpResponse { first_bad_link, ..refusal(&fault.cause) })
                .await;
        }
    };
    let ready =
        BlockOpResponse { first_bad_link: Some(String::new()), ..BlockOpResponse::success() };
    let generation = writer.generation();
    if stage == Stage::CloseRecovery {
        let finalized = blocking(move || writer.finalize(generation)).await;
        return upstream.send(&finalized.map_or_else(|error| refusal(&error), |()| ready)).await;
    }
    upstream.send(&ready).await?;

    let pool = store.pool(&block.pool)?;
    let wanted = writer.wanted();
    let Link { mut inbox, outbox } = upstream;
    // A sender's heartbeats stop while it waits on a node further down.
    inbox.patience = 2 * patience(request.pipeline_size.min(MAX_PIPELINE_NODES as u32) as usize);
    let (acks, mirror) = downstream.map(|link| (link.inbox, link.outbox)).unzip();
    let (done, stored) = mpsc::channel(MAX_UNACKED_PACKETS);
    let mut receiver =
        Receiver { checksums, stage, mirror, patience: patience(downstream_nodes), done };
    // A token of its own keeps streams from contending for the parent's lock.
    let (id, stopping) = (block.id as i64, node.daemon.shutdown.child_token());
    let responder = Responder { pool: &pool, id, generation, outbox, acks, stored, stopping };
    let outcome = {
        tokio::pin! {
            let responding = responder.run();
        }
        tokio::select! {
            outcome = &mut responding => outcome,
            received = wanted.run_until_cancelled(receiver.run(&mut inbox, writer)) => {
                received.ok_or(io::Error::other("the replica was taken from this writer"))??;
                // The receiver has said its last word, and the responder passes it on.
                receiver.done = mpsc::channel(1).0;
                responding.await
            }
        }
    };
    drop(receiver);
    if let Err(error) = &outcome {
        tracing::warn!(block = block.id, %error, "a pipeline broke");
        let _ = timeout(LINGER, inbox.drain()).await;
    }
    outcome
}

async fn open(store: &Store, request: &OpWriteBlock) -> io::Result<(Writer, Checksums)> {
    let block = &request.header.base.block;
    let (pool, id) = (store.pool(&block.pool)?, block.id as i64);
    let checksums = request.checksum.try_into()?;
    let generation = block.generation.max(request.new_generation);
    let (generations, acked) = (block.generation..=generation, request.min_length);
    if request.targets.len() >= MAX_PIPELINE_NODES {
        return Err(io::Error::other(format!("a pipeline has {MAX_PIPELINE_NODES} nodes at most")));
    }
    let writer = match Stage::try_from(request.stage).map_err(io::Error::other)? {
        stage @ (Stage::Create | Stage::TransferUnfinished | Stage::TransferFinalized) => {
            let arrival = match stage {
                Stage::Create => Arrival::Write,
                Stage::TransferUnfinished => Arrival::Transfer,
                _ => Arrival::Copy,
            };
            let block = Block { id, generation, length: block.length };
            Writer::create(pool, block, arrival, checksums).await
        }
        Stage::Append | Stage::AppendRecovery | Stage::CloseRecovery => {
            Writer::reopen(pool, id, generations, acked..=acked).await
        }
        // Bytes past those acknowledged were verified, and the client is about to send the same again.
        Stage::StreamingRecovery => Writer::reopen(pool, id, generations, acked..=u64::MAX).await,
    };
    Ok((writer?, checksums))
}

struct Receiver {
    checksums: Checksums,
    stage: Stage,
    mirror: Option<Outbox>,
    patience: Duration,
    done: mpsc::Sender<Stored>,
}

impl Receiver {
    /// Returns after the last packet, or one that could not be stored.
    async fn run(&mut self, inbox: &mut Inbox, writer: Writer) -> io::Result<()> {
        let mut writer = Some(writer);
        while let Some(mut current) = writer {
            let first = tokio::select! {
                biased;
                () = current.sync_wanted() => None,
                packet = inbox.packet() => Some(packet?),
            };
            let Some(first) = first else {
                writer = Some(blocking(move || current.sync().map(|()| current)).await?);
                continue;
            };
            // All that has arrived goes to the disk's thread in one trip.
            let mut batch = vec![first];
            while let Some(packet) = inbox.buffered_packet()? {
                batch.push(packet);
            }
            let (packets, checksums, stage) = (batch.clone(), self.checksums, self.stage);
            let storing = blocking(move || store_all(current, &packets, checksums, stage));
            let outcomes;
            ((writer, outcomes), ()) = tokio::join!(storing, self.forward(batch));
            for stored in outcomes {
                self.done.send(stored).await.map_err(io::Error::other)?;
            }
        }
        Ok(())
    }

    /// A failure shows when the acknowledgement does not come.
    async fn forward(&mut self, batch: Vec<Packet>) {
        let Some(mirror) = &mut self.mirror else { return };
        let sending = async {
            for packet in &batch {
                mirror.send(packet.as_buf()).await?;
            }
            io::Result::Ok(())
        };
        if !matches!(timeout(self.patience, sending).await, Ok(Ok(()))) {
            self.mirror = None;
        }
    }
}

/// Returns the writer if more packets should follow.
fn store_all(
    writer: Writer,
    packets: &[Packet],
    checksums: Checksums,
    stage: Stage,
) -> (Option<Writer>, Vec<Stored>) {
    let (mut writer, mut outcomes) = (Some(writer), Vec::with_capacity(packets.len()));
    for packet in packets {
        let Some(current) = writer.take() else { break };
        // Each node verifies, so that none ever holds bytes that a recovery must not keep.
        let status = match checksums.verify(&packet.data, packet.sums()) {
            Err(_) => Status::ErrorChecksum,
            Ok(()) => match store_one(current, packet, checksums, stage) {
                Ok(next) => {
                    writer = next;
                    Status::Success
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot store a packet");
                    Status::Error
                }
            },
        };
        let PacketHeader { sequence, last, .. } = packet.header;
        outcomes.push(Stored { sequence, end: packet.end(), is_last: last, status });
    }
    (writer, outcomes)
}

fn store_one(
    mut writer: Writer,
    packet: &Packet,
    checksums: Checksums,
    stage: Stage,
) -> io::Result<Option<Writer>> {
    if packet.header.sequence != HEARTBEAT {
        writer.write(packet, checksums)?;
    }
    if packet.header.last && stage == Stage::TransferUnfinished {
        return writer.leave_open().map(|()| None);
    }
    if packet.header.last {
        let generation = writer.generation();
        return writer.finalize(generation).map(|()| None);
    }
    if packet.header.sync() {
        writer.sync()?;
    }
    Ok(Some(writer))
}
