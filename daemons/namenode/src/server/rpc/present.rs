//! Inodes, blocks and DataNodes as Hadoop's messages show them.

use std::{cell::OnceCell, ops::Range};

use howdah_auth::BlockKeys;
use howdah_host::random::rng;
use howdah_runtime::{clock, control::workers::Intent};
use howdah_wire::{
    Token,
    hdfs::{
        AccessMode, AdminState, DatanodeId, DatanodeInfo, ExtendedBlock, FileStatus, FileType,
        LocatedBlock, LocatedBlocks, StorageType, status_flag,
    },
};

use crate::{
    error::{Result, refuse},
    namespace::{BlockHandle, BlockId, Node, Snapshot},
    ops::Place,
    replicas::{DataNode, NodeIndex, Reader},
    server::gate::Ticket,
    state::State,
};

pub(super) struct Presenter<'a> {
    pub state: &'a State,
    pub pool: &'a str,
    ticket: Ticket<'a>,
    reader: OnceCell<Reader<'a>>,
}

impl<'a> Presenter<'a> {
    pub fn new(state: &'a State, pool: &'a str, ticket: Ticket<'a>) -> Self {
        Self { state, pool, ticket, reader: OnceCell::new() }
    }

    /// With no name, as for the path that was asked for.
    pub fn status(&self, node: Node, place: Place) -> FileStatus {
        let mut status = FileStatus::default();
        self.describe(node, place, &mut status);
        status
    }

    pub fn named_status(&self, node: Node, place: Place) -> FileStatus {
        let mut status = FileStatus::default();
        self.describe(node, place, &mut status).clone_into(&mut status.name);
        status
    }

    /// Sets all but the name, which it returns, and the locations. A listing uses one `status`, and
    /// the room in its strings, for every entry.
    pub fn describe(&self, node: Node, place: Place, status: &mut FileStatus) -> &'a [u8] {
        let namespace = &self.state.namespace;
        let view = namespace.view(node);
        let is_snapshottable = matches!(node, Node::Live(inode) if place == Place::Live && view.is_directory && namespace.snapshots_of(inode).is_some());
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        status.set_file_type(if view.is_directory { FileType::Directory } else { FileType::File });
        status.length = namespace.data(node).1;
        status.permission = view.attributes.mode.into();
        status.owner.clone_from(&view.attributes.owner);
        status.group.clone_from(&view.attributes.group);
        status.modified_ms = view.modified_ms;
        status.accessed_ms = view.accessed_ms;
        status.replication = view.attributes.replication;
        status.block_size = view.attributes.block_size;
        status.file_id = view.id.0;
        status.children = namespace.child_count(node) as i32;
        status.flags = flag(!view.attributes.acl.is_empty(), status_flag::HAS_ACL)
            | flag(is_snapshottable, status_flag::SNAPSHOTTABLE);
        view.name
    }

    pub fn snapshot_status(&self, snapshot: &Snapshot) -> FileStatus {
        let top = self.status(self.state.namespace.top_of(snapshot), Place::Snapshot);
        FileStatus {
            name: snapshot.name.clone().into_bytes(),
            modified_ms: snapshot.time_ms,
            ..top
        }
    }

    /// The blocks of a file that overlap `range`; at least one, if it starts inside the file.
    pub fn locations(&self, file: Node, place: Place, range: Range<u64>) -> Result<LocatedBlocks> {
        let namespace = &self.state.namespace;
        let (mut blocks, length) = namespace.data(file);
        let is_open = matches!(file, Node::Live(inode) if place == Place::Live && namespace.lease(inode).is_some());
        if !is_open && blocks.last().is_some_and(|&last| namespace.blocks.get(last).length == 0) {
            blocks = &blocks[..blocks.len() - 1];
        }
        let mut located = LocatedBlocks {
            file_length: length,
            under_construction: is_open,
            ..LocatedBlocks::default()
        };
        let mut offset = 0;
        for (index, &block) in blocks.iter().enumerate() {
            let is_last = index + 1 == blocks.len();
            // A last block that has lost bytes of a snapshot gives an error, and not a shorter file.
            let rest = length - offset;
            let size = if is_last { rest } else { namespace.blocks.get(block).length.min(rest) };
            let is_wanted = range.start < offset + size
                && (offset < range.end || located.blocks.is_empty())
                || size == 0 && range.contains(&offset) && offset > 0;
            if is_wanted || is_last {
                let construction = namespace.blocks.construction(block);
                // Until a truncation is done, its bytes are read from the old block.
                let source = construction.and_then(|it| it.copy_of);
                let found = self.for_reading(source.unwrap_or(block), place, offset, size)?;
                located.blocks.extend(is_wanted.then(|| found.clone()));
                if is_last {
                    located.last_block_complete =
                        !is_open || construction.is_none() || source.is_some();
                    // The client asks a DataNode how long an unfinished block is, and adds that.
                    located.file_length = if located.last_block_complete { length } else { offset };
                    located.last_block = Some(found);
                }
            }
            offset += size;
        }
        Ok(located)
    }

    fn for_reading(
        &self,
        block: BlockHandle,
        place: Place,
        offset: u64,
        length: u64,
    ) -> Result<LocatedBlock> {
        let State { namespace, replicas, .. } = self.state;
        let reader = self.reader.get_or_init(|| replicas.reader(self.ticket.user.address));
        let (nodes, corrupt) = replicas.locate(namespace, block, reader, &mut rng());
        if nodes.is_empty() && replicas.is_warming() {
            return refuse!(
                Retriable,
                "The NameNode is waiting for DataNodes to report their blocks"
            );
        }
        let block = ExtendedBlock { length, ..self.block(block) };
        let token = match (place, self.ticket.keys) {
            (Place::Live, _) | (_, None) => self.token(&block, AccessMode::Read),
            // The block may gain bytes that a snapshot's reader has no right to.
            (_, Some(keys)) => {
                keys.prefix_token(self.ticket.user.name, self.pool, block.id, length)
            }
        };
        Ok(LocatedBlock { corrupt, token, ..self.located(block, offset, &nodes) })
    }

    /// A file's last block, on its pipeline.
    pub fn for_writing(&self, block: BlockHandle) -> LocatedBlock {
        let State { namespace, replicas, .. } = self.state;
        let state = namespace.blocks.get(block);
        let offset = state.file.map_or(0, |file| namespace.data(Node::Live(file)).1 - state.length);
        let nodes = if state.is_under_construction {
            replicas.holders(namespace, block)
        } else {
            Vec::new()
        };
        self.on_pipeline(self.block(block), offset, &nodes)
    }

    /// The caller may have named any block, so there is a token only if they are writing this one.
    pub fn on_pipeline(
        &self,
        block: ExtendedBlock,
        offset: u64,
        nodes: &[NodeIndex],
    ) -> LocatedBlock {
        let (namespace, user) = (&self.state.namespace, self.ticket.user);
        let state =
            namespace.blocks.find(BlockId::new(block.id)).map(|it| namespace.blocks.get(it));
        let file = state.filter(|state| state.is_under_construction).and_then(|state| state.file);
        let token = match file.and_then(|file| namespace.lease(file)) {
            Some(lease) if user.is_super || lease.user == user.name => {
                self.token(&block, AccessMode::Write)
            }
            _ => Token::default(),
        };
        LocatedBlock { token, ..self.located(block, offset, nodes) }
    }

    fn token(&self, block: &ExtendedBlock, mode: AccessMode) -> Token {
        let sign = |keys: &BlockKeys| keys.token(self.ticket.user.name, self.pool, block.id, mode);
        self.ticket.keys.map(sign).unwrap_or_default()
    }

    fn located(&self, block: ExtendedBlock, offset: u64, nodes: &[NodeIndex]) -> LocatedBlock {
        let nodes = nodes.iter().map(|&node| &self.state.replicas.nodes[node]);
        LocatedBlock {
            block,
            offset,
            nodes: nodes.clone().map(brief_info).collect(),
            cached: vec![false; nodes.len()],
            storage_types: vec![StorageType::Disk.into(); nodes.len()],
            storage_ids: nodes.map(storage_id).collect(),
            ..LocatedBlock::default()
        }
    }

    fn block(&self, block: BlockHandle) -> ExtendedBlock {
        let (blocks, state) =
            (&self.state.namespace.blocks, self.state.namespace.blocks.get(block));
        ExtendedBlock {
            pool: self.pool.into(),
            id: blocks.id(block).0,
            generation: state.generation,
            length: state.length,
        }
    }
}

/// A DataNode's disks are its own business, so clients see it as one storage.
pub(super) fn storage_id(node: &DataNode) -> String {
    format!("DS-{}", node.address.uuid)
}

fn brief_info(node: &DataNode) -> DatanodeInfo {
    let address = &node.address;
    let id = DatanodeId {
        ip: address.host.clone(),
        host: address.host.clone(),
        uuid: address.uuid.clone(),
        transfer_port: address.transfer_port,
        http_port: address.http_port,
        rpc_port: address.rpc_port,
    };
    DatanodeInfo { id, rack: Some(node.rack.to_string()), ..DatanodeInfo::default() }
}

pub(super) fn full_info(node: &DataNode) -> DatanodeInfo {
    let usage = node.usage;
    DatanodeInfo {
        capacity: Some(usage.capacity_bytes),
        used: Some(usage.used_bytes),
        remaining: Some(usage.remaining_bytes),
        pool_used: Some(usage.pool_used_bytes),
        non_dfs_used: Some(
            usage.capacity_bytes.saturating_sub(usage.used_bytes + usage.remaining_bytes),
        ),
        last_contact_ms: Some(
            clock::now_ms().saturating_sub(node.heard_at.elapsed().as_millis() as u64),
        ),
        open_streams: Some(usage.open_streams),
        admin_state: Some(admin_state(node).into()),
        replicas: Some(node.replicas as u32),
        version: Some(node.version.clone()),
        ..brief_info(node)
    }
}

pub(in crate::server) fn admin_state(node: &DataNode) -> AdminState {
    match (node.intent, node.is_released()) {
        (Intent::Serve, _) => AdminState::Normal,
        (Intent::Decommission, false) => AdminState::Decommissioning,
        (Intent::Decommission, true) => AdminState::Decommissioned,
        (Intent::Maintenance, false) => AdminState::EnteringMaintenance,
        (Intent::Maintenance, true) => AdminState::InMaintenance,
    }
}
