//! Sending a replica to other DataNodes.

use std::{io, sync::Arc};

use bytes::Bytes;
use howdah_runtime::control::hdfs as control;
use howdah_wire::{
    Token,
    hdfs::{op_write_block::Stage, *},
    transfer::{Link, Packet},
};
use tokio::sync::Semaphore;

use crate::{
    DataNode,
    access::Access,
    pace::Pace,
    store::{Pool, Replica, ReplicaFile, State, blocking},
};

const PARALLEL_COPIES: usize = 8;
const MAX_UNACKED_PACKETS: i64 = 64;

/// Carries out the copies that NameNodes order.
pub struct Copier {
    slots: Semaphore,
    pace: Pace,
    access: Arc<Access>,
}

impl Copier {
    pub fn new(access: Arc<Access>) -> Self {
        Self { access, slots: Semaphore::new(PARALLEL_COPIES), pace: Pace::new() }
    }

    pub async fn copy(&self, pool: Arc<Pool>, order: control::Copy) -> io::Result<()> {
        // Throttled copies are slow on purpose, and must not keep repairs waiting.
        let _slot =
            if order.bytes_per_second == 0 { Some(self.slots.acquire().await) } else { None };
        let control::Block { id, generation, length } = order.block.unwrap_or_default();
        let token = self.access.token_to_write(&pool.name, id);
        let source = Source::open(pool, id, generation, length).await?;
        let Replica { state, generation: ours, length: our_length, .. } = source.replica;
        if (state, ours, our_length) != (State::Finalized, generation, length) {
            return Err(io::Error::other("the replica has changed since the copy was ordered"));
        }
        let targets = order.targets.into_iter().map(|target| {
            let id = DatanodeId {
                ip: target.host,
                transfer_port: target.transfer_port,
                ..Default::default()
            };
            DatanodeInfo { id, ..Default::default() }
        });
        source
            .push(&self.access, token, targets.collect(), &self.pace, order.bytes_per_second)
            .await
    }
}

/// Brings the replacement for a node of a client's pipeline up to date.
pub async fn transfer(node: &DataNode, request: OpTransferBlock) -> io::Result<BlockOpResponse> {
    let ExtendedBlock { pool, id, generation, length } = request.header.base.block;
    let source = Source::open(node.store.pool(&pool)?, id as i64, generation, length).await?;
    // The client chose the targets, so they get no token but its own.
    source.push(&node.access, request.header.base.token, request.targets, &Pace::new(), 0).await?;
    Ok(BlockOpResponse::success())
}

struct Source {
    pool: Arc<Pool>,
    replica: Replica,
    file: Arc<ReplicaFile>,
}

impl Source {
    async fn open(pool: Arc<Pool>, id: i64, generation: u64, length: u64) -> io::Result<Self> {
        pool.await_length(id, length).await;
        blocking(move || {
            let (replica, file) = pool.read(id, generation, length)?;
            Ok(Self { pool, replica, file: Arc::new(file) })
        })
        .await
    }

    async fn push(
        self,
        access: &Access,
        token: Token,
        targets: Vec<DatanodeInfo>,
        pace: &Pace,
        rate: u64,
    ) -> io::Result<()> {
        let Self { pool, replica, file } = self;
        let (id, checksums) = (file.header.id, file.checksums());
        let Replica { generation, length, state, .. } = replica;
        let block = ExtendedBlock { pool: pool.name.clone(), id: id as u64, generation, length };
        let finalized = state == State::Finalized;
        let stage = if finalized { Stage::TransferFinalized } else { Stage::TransferUnfinished };
        let request = OpWriteBlock {
            header: ClientHeader { base: BlockHeader { block, token }, client: String::new() },
            pipeline_size: targets.len() as u32,
            targets,
            stage: stage.into(),
            checksum: checksums.into(),
            ..OpWriteBlock::default()
        };
        let mut link = access.open_pipeline(request).await.map_err(|fault| fault.cause)?;
        let (mut offset, mut sequence) = (0, 0);
        loop {
            let (last, file) = (offset == length, file.clone());
            let header =
                PacketHeader { offset: offset as i64, sequence, last, ..Default::default() };
            let read = move || {
                let data = if last { Bytes::new() } else { file.read_verified(offset)?.into() };
                Ok(Packet::new(header, checksums, data))
            };
            let packet =
                blocking(read).await.inspect_err(|error| _ = pool.suspect(id, &replica, error))?;
            pace.spend(packet.data.len() as u64, rate).await;
            link.send_bytes(packet.as_buf()).await?;
            (offset, sequence) = (packet.end(), sequence + 1);
            if sequence > MAX_UNACKED_PACKETS {
                await_ack(&mut link).await?;
            }
            if last {
                break;
            }
        }
        for _ in 0..sequence.min(MAX_UNACKED_PACKETS) {
            await_ack(&mut link).await?;
        }
        Ok(())
    }
}

async fn await_ack(link: &mut Link) -> io::Result<()> {
    match link.inbox.message::<PipelineAck>().await?.failure() {
        Some((node, status)) => Err(io::Error::other(format!("target {node} answered {status:?}"))),
        None => Ok(()),
    }
}
