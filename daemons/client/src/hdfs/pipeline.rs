//! Writing one block through a chain of DataNodes, and mending the chain when one fails.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use bytes::Bytes;
use howdah_host::clock::Instant;
use howdah_wire::{
    hdfs::{client_protocol::*, op_write_block::Stage, *},
    rpc::Client,
    transfer::{Checksums, HEARTBEAT, Link, Operation, Packet, PipelineFault, open_pipeline},
};

use super::{Hdfs, Route, namenode::Lease};
use crate::Error;

/// So few that their acknowledgements fit the socket's buffer while we are busy sending.
const MAX_UNACKED_PACKETS: usize = 32;
const EXCLUDE_FOR: Duration = Duration::from_secs(60);

/// What the blocks of one writer share.
pub struct OpenFile {
    hdfs: Hdfs,
    route: Route,
    pub id: u64,
    pub block_size: u64,
    replication: usize,
    /// The last one finished.
    pub last_block: Option<ExtendedBlock>,
    excluded: Vec<(DatanodeInfo, Instant)>,
    _lease: Arc<Lease>,
}

impl OpenFile {
    pub fn new(hdfs: Hdfs, route: Route, status: &FileStatus) -> Self {
        Self {
            _lease: route.name_node.lease(),
            hdfs,
            route,
            id: status.file_id,
            block_size: status.block_size,
            replication: status.replication as usize,
            last_block: None,
            excluded: Vec::new(),
        }
    }

    pub fn rpc(&self) -> &Client {
        &self.route.name_node.rpc
    }

    pub fn path(&self) -> String {
        self.route.path.clone()
    }

    pub fn client(&self) -> String {
        self.route.name_node.client_name.clone()
    }

    pub fn checksums(&self) -> Checksums {
        self.hdfs.0.settings.checksums
    }

    pub fn exclude(&mut self, node: DatanodeInfo, cause: &io::Error) {
        tracing::warn!(path = self.route.path, %cause, "writing on without a DataNode");
        self.excluded.push((node, Instant::now()));
    }

    pub fn excluded(&mut self) -> Vec<DatanodeInfo> {
        self.excluded.retain(|(_, since)| since.elapsed() < EXCLUDE_FOR);
        self.excluded.iter().map(|(node, _)| node.clone()).collect()
    }
}

pub struct Pipeline {
    /// Its length is what has been acknowledged.
    block: LocatedBlock,
    link: Link,
    sent: u64,
    next_sequence: i64,
    unacked: VecDeque<Packet>,
    /// Whether the NameNode has been asked to remember this block.
    persisted: bool,
}

impl Pipeline {
    pub async fn create(file: &OpenFile, block: LocatedBlock) -> Result<Self, PipelineFault> {
        let link = connect(file, &block, Stage::Create, 0, 0).await?;
        Ok(Self::new(block, link))
    }

    pub async fn reopen(file: &mut OpenFile, mut block: LocatedBlock) -> Result<Self, Error> {
        let length = block.block.length;
        let link = restamp(file, &mut block, Stage::Append, length, None).await?;
        Ok(Self::new(block, link))
    }

    fn new(block: LocatedBlock, link: Link) -> Self {
        let sent = block.block.length;
        Self { block, link, sent, next_sequence: 0, unacked: VecDeque::new(), persisted: false }
    }

    pub fn length(&self) -> u64 {
        self.sent
    }

    pub async fn write(&mut self, file: &mut OpenFile, data: Bytes) -> Result<(), Error> {
        self.send(file, PacketHeader::default(), data, MAX_UNACKED_PACKETS).await
    }

    pub async fn heartbeat(&mut self, file: &mut OpenFile) -> Result<(), Error> {
        let header = PacketHeader { sequence: HEARTBEAT, ..PacketHeader::default() };
        self.send(file, header, Bytes::new(), 0).await
    }

    pub async fn flush(&mut self, file: &mut OpenFile, sync: bool) -> Result<(), Error> {
        let header = PacketHeader { sync: Some(sync), ..PacketHeader::default() };
        self.send(file, header, Bytes::new(), 0).await?;
        if !self.persisted {
            let (path, client) = (file.path(), file.client());
            let request = FsyncRequest { path, client, last_block_length: -1, file_id: file.id };
            file.rpc().call(FSYNC, &request).await?;
            self.persisted = true;
        }
        Ok(())
    }

    pub async fn finish(mut self, file: &mut OpenFile) -> Result<(), Error> {
        // Our DataNodes sync anyway. This asks Apache's to.
        let header = PacketHeader { last: true, sync: Some(true), ..PacketHeader::default() };
        self.send(file, header, Bytes::new(), 0).await?;
        file.last_block = Some(self.block.block);
        Ok(())
    }

    /// Sends a packet, and waits until no more than `window` are unacknowledged.
    async fn send(
        &mut self,
        file: &mut OpenFile,
        mut header: PacketHeader,
        data: Bytes,
        window: usize,
    ) -> Result<(), Error> {
        if header.sequence != HEARTBEAT {
            (header.offset, header.sequence) = (self.sent as i64, self.next_sequence);
            self.next_sequence += 1;
        }
        self.sent += data.len() as u64;
        self.unacked.push_back(Packet::new(header, file.checksums(), data));
        let mut unsent = self.unacked.len() - 1;
        while let Err(fault) = self.exchange(unsent, window).await {
            let closing = header.last && self.block.block.length == self.sent;
            let stage = if closing { Stage::CloseRecovery } else { Stage::StreamingRecovery };
            self.link = restamp(file, &mut self.block, stage, self.sent, Some(fault)).await?;
            if closing {
                break;
            }
            unsent = 0;
        }
        Ok(())
    }

    async fn exchange(&mut self, unsent: usize, mut window: usize) -> Result<(), PipelineFault> {
        let mut broken = Ok(());
        for packet in self.unacked.range(unsent..) {
            broken = self.link.send_bytes(packet.as_buf()).await;
            if broken.is_err() {
                // An acknowledgement may yet say whose fault it is.
                self.link.inbox.patience = Duration::from_secs(1);
                window = 0;
                break;
            }
        }
        let first = |cause| PipelineFault { node: 0, cause };
        while self.unacked.len() > window {
            let ack: PipelineAck = self.link.inbox.message().await.map_err(first)?;
            if let Some((node, status)) = ack.failure() {
                let cause =
                    io::Error::other(format!("a DataNode answered {}", status.as_str_name()));
                return Err(PipelineFault { node, cause });
            }
            let packet = self.unacked.pop_front_if(|packet| packet.header.sequence == ack.sequence);
            let packet = packet.ok_or_else(|| first(io::Error::other("an ack is out of order")))?;
            self.block.block.length = self.block.block.length.max(packet.end());
        }
        broken.map_err(first)
    }
}

async fn connect(
    file: &OpenFile,
    block: &LocatedBlock,
    stage: Stage,
    sent: u64,
    new_generation: u64,
) -> Result<Link, PipelineFault> {
    let mut header = ClientHeader::new(block, &file.route.name_node.client_name);
    // So that the DataNode can pick a disk with room.
    header.base.block.length = file.block_size;
    let mut targets = block.nodes.clone();
    if let Some(first) = targets.first_mut().filter(|_| file.hdfs.0.settings.use_host_names) {
        first.id.ip = first.id.host.clone();
    }
    let key = file.route.name_node.stream_key().await;
    let key = key.map_err(|error| PipelineFault { node: 0, cause: error.into() })?;
    let request = OpWriteBlock {
        header,
        pipeline_size: targets.len() as u32,
        targets,
        stage: stage.into(),
        min_length: block.block.length,
        max_length: sent,
        new_generation,
        checksum: file.checksums().into(),
        target_storage_types: Vec::new(),
    };
    open_pipeline(request, key.as_ref()).await
}

/// Opens a pipeline under a new generation, which makes the replicas of failed nodes stale.
async fn restamp(
    file: &mut OpenFile,
    block: &mut LocatedBlock,
    mut stage: Stage,
    sent: u64,
    mut fault: Option<PipelineFault>,
) -> Result<Link, Error> {
    loop {
        if let Some(PipelineFault { node, cause }) = fault {
            if block.nodes.len() <= 1 {
                let message = format!("every DataNode of the pipeline failed, last: {cause}");
                return Err(io::Error::other(message).into());
            }
            let node = node.min(block.nodes.len() - 1);
            if node < block.storage_ids.len() {
                block.storage_ids.remove(node);
            }
            file.exclude(block.nodes.remove(node), &cause);
            if stage == Stage::Append {
                stage = Stage::AppendRecovery;
            }
            if stage != Stage::CloseRecovery
                && let Err(error) = add_replacement(file, block).await
            {
                tracing::warn!(%error, "cannot replace a DataNode");
            }
        }
        let (old_block, client) = (block.block.clone(), file.client());
        let request = UpdateBlockForPipelineRequest { block: old_block.clone(), client };
        let fresh = file.rpc().call(UPDATE_BLOCK_FOR_PIPELINE, &request).await?.block;
        block.token = fresh.token;
        match connect(file, block, stage, sent, fresh.block.generation).await {
            Ok(link) => {
                block.block.generation = fresh.block.generation;
                let request = UpdatePipelineRequest {
                    client: request.client,
                    old_block,
                    new_block: block.block.clone(),
                    nodes: block.nodes.iter().map(|node| node.id.clone()).collect(),
                    storage_ids: block.storage_ids.clone(),
                };
                file.rpc().call(UPDATE_PIPELINE, &request).await?;
                return Ok(link);
            }
            Err(next) => fault = Some(next),
        }
    }
}

/// Adds a node to a short pipeline, if the cluster has one to spare.
async fn add_replacement(file: &mut OpenFile, block: &mut LocatedBlock) -> Result<(), Error> {
    if block.nodes.len() >= file.replication {
        return Ok(());
    }
    let request = GetAdditionalDatanodeRequest {
        path: file.path(),
        block: block.block.clone(),
        existing: block.nodes.clone(),
        excluded: file.excluded(),
        wanted: 1,
        client: file.client(),
        existing_storage_ids: block.storage_ids.clone(),
        file_id: file.id,
    };
    let longer = file.rpc().call(GET_ADDITIONAL_DATANODE, &request).await?.block;
    let is_new = |node: &&DatanodeInfo| block.nodes.iter().all(|old| old.id != node.id);
    let Some(added) = longer.nodes.iter().find(is_new) else { return Ok(()) };
    let transfer = Operation::Transfer(OpTransferBlock {
        header: ClientHeader::new(&longer, &request.client),
        targets: vec![added.clone()],
        target_storage_types: vec![StorageType::Disk.into()],
        target_storage_ids: Vec::new(),
    });
    let source = file.hdfs.address_of(&block.nodes[0].id);
    file.hdfs.0.data_nodes.ask(&file.route.name_node, &source, &transfer).await?;
    (block.nodes, block.storage_ids) = (longer.nodes, longer.storage_ids);
    Ok(())
}
