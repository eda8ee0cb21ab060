//! Reading a file, from whichever replicas are sound.

use std::{collections::BTreeMap, io, ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use howdah_wire::{
    RemoteError, exception,
    hdfs::{client_datanode_protocol::GET_REPLICA_VISIBLE_LENGTH, client_protocol::*, *},
    net,
    rpc::{Client, ClientOptions, Login},
};
use tokio::{io::AsyncBufRead, time::sleep};
use tokio_util::io::StreamReader;

use super::{
    Hdfs, Route,
    block_reader::{BlockReader, ReadFault},
};
use crate::Error;

/// Once every replica has failed, we ask where the block is now after each of these pauses.
const PAUSES: [Duration; 4] =
    [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(3), Duration::from_secs(6)];

/// A file as it was when opened. A clone reads the same bytes on its own, and calls nobody.
pub struct FileReader {
    hdfs: Hdfs,
    route: Route,
    pub(super) blocks: Arc<Vec<LocatedBlock>>,
    length: u64,
    /// What is still to be read.
    range: Range<u64>,
    current: Option<(BlockReader, DatanodeInfo)>,
    /// The nodes that failed at the current offset.
    tried: Vec<DatanodeId>,
    /// The nodes that failed anywhere in the current block. They may still have its other chunks.
    failed: Vec<DatanodeId>,
    /// Those of them that sent a corrupt chunk, which the NameNode may no longer list.
    corrupt: Vec<DatanodeInfo>,
    verify: bool,
}

impl Hdfs {
    /// Of a file that is being written, this gives what has been flushed.
    pub async fn open(&self, path: &str) -> Result<FileReader, Error> {
        let route = self.route(path)?;
        let mut pauses = PAUSES.iter();
        let blocks = loop {
            match (self.visible_blocks(route.blocks().await?).await, pauses.next()) {
                (Err(_), Some(&pause)) => sleep(pause).await,
                (blocks, _) => break Arc::new(blocks?),
            }
        };
        let length = blocks.last().map_or(0, |last| last.offset + last.block.length);
        let (hdfs, range) = (self.clone(), 0..length);
        Ok(FileReader {
            hdfs,
            route,
            blocks,
            length,
            range,
            current: None,
            tried: Vec::new(),
            failed: Vec::new(),
            corrupt: Vec::new(),
            verify: true,
        })
    }

    /// All of a small file.
    pub async fn read(&self, path: &str) -> Result<Vec<u8>, Error> {
        self.open(path).await?.read_to_end().await
    }

    async fn visible_blocks(&self, located: LocatedBlocks) -> Result<Vec<LocatedBlock>, Error> {
        let mut blocks = located.blocks;
        if let Some(mut last) = located.last_block.filter(|_| !located.last_block_complete) {
            // No answer takes back the bytes that the NameNode knows of.
            last.block.length = last.block.length.max(self.visible_length(&last).await?);
            blocks.pop_if(|block| block.block.id == last.block.id);
            blocks.push(last);
        }
        // A snapshot may hold less of its last block than the present file does.
        if let Some(last) = blocks.last_mut().filter(|_| located.last_block_complete) {
            last.block.length =
                last.block.length.min(located.file_length.saturating_sub(last.offset));
        }
        Ok(blocks)
    }

    async fn visible_length(&self, block: &LocatedBlock) -> Result<u64, Error> {
        // If every node says that it has no replica, the writer has yet to reach them.
        let mut outcome = Ok(0);
        for DatanodeInfo { id, .. } in &block.nodes {
            let options = ClientOptions { retry_for: Duration::ZERO, ..ClientOptions::default() };
            let address = net::address(self.host_of(id), id.rpc_port);
            let token = Some(block.token.clone()).filter(|token| !token.identifier.is_empty());
            let login = Login { private: self.0.login.private, ..Login::simple(self.user()) };
            let node = Client::new(vec![address], login.with_token(token), options);
            let request = ReplicaRequest { block: block.block.clone() };
            match node.call(GET_REPLICA_VISIBLE_LENGTH, &request).await {
                Ok(visible) => return Ok(visible.length),
                Err(error) if error.is(exception::REPLICA_NOT_FOUND) => {}
                Err(error) => outcome = Err(error),
            }
        }
        if block.nodes.is_empty() {
            return Err(io::Error::other("no DataNode has the file's unfinished block").into());
        }
        outcome
    }

    fn host_of<'a>(&self, node: &'a DatanodeId) -> &'a str {
        if self.0.settings.use_host_names { &node.host } else { &node.ip }
    }

    pub(super) fn address_of(&self, node: &DatanodeId) -> String {
        net::address(self.host_of(node), node.transfer_port)
    }
}

impl FileReader {
    /// Of the whole file.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// A reader of part of the file, cut off at its end. DataNodes send no more than that part.
    pub fn slice(&self, range: Range<u64>) -> Self {
        Self {
            hdfs: self.hdfs.clone(),
            route: self.route.clone(),
            blocks: self.blocks.clone(),
            length: self.length,
            range: range.start..range.end.min(self.length),
            current: None,
            tried: Vec::new(),
            failed: Vec::new(),
            corrupt: Vec::new(),
            verify: self.verify,
        }
    }

    /// For salvage: returns bytes even if they fail their checksums.
    pub fn unverified(self) -> Self {
        Self { verify: false, ..self }
    }

    /// The next bytes, with their checksums verified, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        if self.range.is_empty() {
            return Ok(None);
        }
        let index = self.blocks.partition_point(|b| b.offset + b.block.length <= self.range.start);
        let mut pauses = PAUSES.iter();
        let mut last_fault = String::from("no DataNode has it");
        loop {
            let attempt = match self.current.take() {
                Some((reader, node)) => Some((Ok(reader), node)),
                None => self.open_replica(index).await,
            };
            let Some((reader, node)) = attempt else {
                let Some(&pause) = pauses.next() else {
                    return Err(self.missing(index, &last_fault));
                };
                sleep(pause).await;
                self.locate_again().await?;
                continue;
            };
            let read = async {
                let mut reader = reader?;
                Ok((reader.next(self.verify).await?, reader))
            };
            match read.await {
                Ok((data, reader)) => {
                    self.range.start += data.len() as u64;
                    self.tried.clear();
                    if reader.is_done() {
                        reader.finish(&self.hdfs.0.data_nodes).await;
                        self.failed.clear();
                        self.corrupt.clear();
                    } else {
                        self.current = Some((reader, node));
                    }
                    return Ok(Some(data));
                }
                Err(fault) => last_fault = self.give_up_on(index, node, fault).await,
            }
        }
    }

    pub async fn read_to_end(mut self) -> Result<Vec<u8>, Error> {
        let mut all = Vec::new();
        while let Some(data) = self.next().await? {
            all.extend_from_slice(&data);
        }
        Ok(all)
    }

    pub fn into_stream(self) -> impl Stream<Item = Result<Bytes, Error>> + Send + 'static {
        stream::try_unfold(self, |mut reader| async {
            Ok(reader.next().await?.map(|data| (data, reader)))
        })
    }

    pub fn into_async_read(self) -> impl AsyncBufRead + Send + Unpin + 'static {
        StreamReader::new(Box::pin(self.into_stream().map_err(io::Error::from)))
    }

    /// Tries the nearest node that has not failed, or returns `None` if all have.
    async fn open_replica(&self, index: usize) -> Option<(io::Result<BlockReader>, DatanodeInfo)> {
        let (block, nodes) = (&self.blocks[index], &self.hdfs.0.data_nodes);
        let holders = block.nodes.iter().chain(&self.corrupt);
        let node = holders.filter(|node| !self.tried.contains(&node.id)).min_by_key(|node| {
            (nodes.failed_lately(&self.hdfs.address_of(&node.id)), self.failed.contains(&node.id))
        })?;
        let end = (self.range.end - block.offset).min(block.block.length);
        let wanted = self.range.start.saturating_sub(block.offset)..end;
        let header = ClientHeader::new(block, &self.route.name_node.client_name);
        let reader = BlockReader::open(
            nodes,
            &self.route.name_node,
            self.hdfs.address_of(&node.id),
            header,
            wanted,
        );
        Some((reader.await, node.clone()))
    }

    async fn give_up_on(&mut self, index: usize, node: DatanodeInfo, fault: ReadFault) -> String {
        let address = node.id.transfer_address();
        self.tried.push(node.id.clone());
        if !self.failed.contains(&node.id) {
            self.failed.push(node.id.clone());
        }
        match fault {
            ReadFault::Io(error) => format!("{address}: {error}"),
            ReadFault::Corrupt { offset } => {
                if self.corrupt.iter().all(|reported| reported.id != node.id) {
                    self.corrupt.push(node.clone());
                    self.report_corrupt(index, node).await;
                }
                format!("{address}: checksum error at byte {offset} of the block")
            }
        }
    }

    async fn report_corrupt(&mut self, index: usize, node: DatanodeInfo) {
        let bad = LocatedBlock {
            nodes: vec![node],
            cached: vec![false],
            storage_types: Vec::new(),
            storage_ids: Vec::new(),
            ..self.blocks[index].clone()
        };
        let report = ReportBadBlocksRequest { blocks: vec![bad] };
        if let Err(error) = self.route.name_node.rpc.call(REPORT_BAD_BLOCKS, &report).await {
            tracing::warn!(%error, "cannot report a corrupt replica");
        }
    }

    /// Refreshes every block, since what moved one block's nodes has often moved them all.
    async fn locate_again(&mut self) -> Result<(), Error> {
        self.tried.clear();
        // The path may name another file by now, so only the same blocks will do.
        let now = self.route.blocks().await?;
        let blocks = now.blocks.into_iter().chain(now.last_block);
        let mut fresh: BTreeMap<_, _> = blocks.map(|block| (block.block.id, block)).collect();
        for known in Arc::make_mut(&mut self.blocks) {
            if let Some(fresh) = fresh.remove(&known.block.id) {
                (known.nodes, known.token) = (fresh.nodes, fresh.token);
            }
        }
        Ok(())
    }

    fn missing(&self, index: usize, fault: &str) -> Error {
        let ExtendedBlock { pool, id, generation, .. } = &self.blocks[index].block;
        let (id, path) = (*id as i64, &self.route.path);
        let message =
            format!("Could not obtain block: {pool}:blk_{id}_{generation} file={path} ({fault})");
        RemoteError::new(exception::IO, message).into()
    }
}

impl Clone for FileReader {
    fn clone(&self) -> Self {
        self.slice(self.range.clone())
    }
}
