//! Which DataNodes a block is written to: failed ones are dropped, and others join as they can.

use std::{io, time::Duration};

use howdah_host::clock::Instant;
use howdah_wire::{
    hdfs::{client_protocol::*, op_write_block::Stage, *},
    transfer::{Link, Operation, PipelineFault, open_pipeline},
};
use tokio::time::{sleep, timeout};

use super::open_file::OpenFile;
use crate::Error;

/// How long the last node of a pipeline gets to come back, since nothing can replace it.
const RESTART_TIMEOUT: Duration = Duration::from_secs(90);
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
const FIRST_GROWTH_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_GROWTH_PAUSE: Duration = Duration::from_secs(8);
/// Writing within a block needs no NameNode, so it waits only this long for a spare node.
const OFFER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Membership {
    /// Its length is what has been acknowledged.
    pub block: LocatedBlock,
    /// When the only node first failed, if it has acknowledged nothing since.
    stalled_since: Option<Instant>,
    next_growth: Instant,
    growth_pause: Duration,
}

impl Membership {
    pub fn new(block: LocatedBlock) -> Self {
        let growth_pause = FIRST_GROWTH_PAUSE;
        Self {
            block,
            stalled_since: None,
            next_growth: Instant::now() + growth_pause,
            growth_pause,
        }
    }

    pub fn acknowledge(&mut self, length: u64) {
        self.block.block.length = self.block.block.length.max(length);
        self.stalled_since = None;
    }

    /// When to look for more nodes, if the pipeline is short of them.
    pub fn next_growth(&self, file: &OpenFile) -> Option<Instant> {
        (self.block.nodes.len() < file.replication).then_some(self.next_growth)
    }

    pub async fn connect(
        &self,
        file: &OpenFile,
        stage: Stage,
        sent: u64,
        new_generation: u64,
    ) -> Result<Link, PipelineFault> {
        let mut header = ClientHeader::new(&self.block, &file.route.name_node.client_name);
        // So that the DataNode can pick a disk with room.
        header.base.block.length = file.block_size;
        let mut targets = self.block.nodes.clone();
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
            min_length: self.block.block.length,
            max_length: sent,
            new_generation,
            checksum: file.checksums().into(),
            target_storage_types: Vec::new(),
        };
        open_pipeline(request, key.as_ref()).await
    }

    /// Opens a pipeline under a new generation, which makes the replicas of dropped nodes stale.
    pub async fn restamp(
        &mut self,
        file: &mut OpenFile,
        mut stage: Stage,
        sent: u64,
    ) -> Result<Link, Error> {
        loop {
            let (old_block, client) = (self.block.block.clone(), file.client());
            let request = UpdateBlockForPipelineRequest { block: old_block.clone(), client };
            let fresh = file.rpc().call(UPDATE_BLOCK_FOR_PIPELINE, &request).await?.block;
            self.block.token = fresh.token;
            let started = Instant::now();
            match self.connect(file, stage, sent, fresh.block.generation).await {
                Ok(link) => {
                    self.block.block.generation = fresh.block.generation;
                    let request = UpdatePipelineRequest {
                        client: request.client,
                        old_block,
                        new_block: self.block.block.clone(),
                        nodes: self.block.nodes.iter().map(|node| node.id.clone()).collect(),
                        storage_ids: self.block.storage_ids.clone(),
                    };
                    file.rpc().call(UPDATE_PIPELINE, &request).await?;
                    return Ok(link);
                }
                Err(fault) => self.blame(file, fault, started.elapsed()).await?,
            }
            if stage == Stage::Append {
                stage = Stage::AppendRecovery;
            }
        }
    }

    /// Drops the node that failed after the writer had waited for `lost`, or waits for the only one.
    pub async fn blame(
        &mut self,
        file: &mut OpenFile,
        PipelineFault { node, cause }: PipelineFault,
        lost: Duration,
    ) -> Result<(), Error> {
        if self.block.nodes.len() <= 1 {
            return self.await_restart(file, cause).await;
        }
        tracing::warn!(path = file.route.path, %cause, "writing on without a DataNode");
        let node = node.min(self.block.nodes.len() - 1);
        if node < self.block.storage_ids.len() {
            self.block.storage_ids.remove(node);
        }
        file.exclusions.add(self.block.nodes.remove(node), lost, Instant::now());
        self.growth_pause = FIRST_GROWTH_PAUSE;
        Ok(())
    }

    /// Copies the block to the nodes that a short pipeline can get. Returns whether any joined, and
    /// the pipeline must then be restamped.
    pub async fn grow(&mut self, file: &mut OpenFile) -> bool {
        let before = self.block.nodes.len();
        while self.block.nodes.len() < file.replication {
            let Some(offer) = self.ask_for_node(file).await else { break };
            let is_new = |node: &&DatanodeInfo| !self.includes(node);
            let Some(added) = offer.nodes.iter().find(is_new).cloned() else { break };
            let started = Instant::now();
            if let Err(error) = self.transfer(file, &offer, &added).await {
                tracing::warn!(path = file.route.path, %error, "cannot add a DataNode");
                file.exclusions.add(added, started.elapsed(), Instant::now());
                break;
            }
            (self.block.nodes, self.block.storage_ids) = (offer.nodes, offer.storage_ids);
        }
        self.next_growth = Instant::now() + self.growth_pause;
        self.growth_pause = (2 * self.growth_pause).min(LONGEST_GROWTH_PAUSE);
        self.block.nodes.len() > before
    }

    async fn await_restart(&mut self, file: &OpenFile, cause: io::Error) -> Result<(), Error> {
        let stalled = self.stalled_since.get_or_insert_with(Instant::now).elapsed();
        let was_refused = cause.kind() == io::ErrorKind::InvalidInput;
        if was_refused || stalled >= RESTART_TIMEOUT || self.block.nodes.is_empty() {
            let message = format!("every DataNode of the pipeline failed, last: {cause}");
            return Err(io::Error::other(message).into());
        }
        sleep(RECONNECT_PAUSE + stalled / 10).await;
        // A pod comes back at another address.
        let mut listed = self.ask_for_node(file).await.into_iter().flat_map(|offer| offer.nodes);
        if let Some(node) = listed.find(|node| self.includes(node)) {
            self.block.nodes = vec![node];
        }
        Ok(())
    }

    /// The pipeline as the NameNode knows its nodes, and one more if it has any to spare.
    async fn ask_for_node(&self, file: &OpenFile) -> Option<LocatedBlock> {
        let request = GetAdditionalDatanodeRequest {
            path: file.path(),
            block: self.block.block.clone(),
            existing: self.block.nodes.clone(),
            excluded: file.exclusions.at(Instant::now()),
            wanted: 1,
            client: file.client(),
            existing_storage_ids: self.block.storage_ids.clone(),
            file_id: file.id,
        };
        let offer = timeout(OFFER_TIMEOUT, file.rpc().call(GET_ADDITIONAL_DATANODE, &request));
        let offer = offer.await.ok()?;
        Some(
            offer
                .inspect_err(|error| tracing::debug!(%error, "no DataNode is offered"))
                .ok()?
                .block,
        )
    }

    async fn transfer(
        &self,
        file: &OpenFile,
        offer: &LocatedBlock,
        target: &DatanodeInfo,
    ) -> io::Result<()> {
        let transfer = Operation::Transfer(OpTransferBlock {
            header: ClientHeader::new(offer, &file.client()),
            targets: vec![target.clone()],
            target_storage_types: vec![StorageType::Disk.into()],
            target_storage_ids: Vec::new(),
        });
        let source = file.hdfs.address_of(&self.block.nodes[0].id);
        file.hdfs.0.data_nodes.ask(&file.route.name_node, &source, &transfer).await.map(drop)
    }

    fn includes(&self, node: &DatanodeInfo) -> bool {
        self.block.nodes.iter().any(|member| member.id.uuid == node.id.uuid)
    }
}
