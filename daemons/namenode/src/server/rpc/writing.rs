//! The calls of a file's writer.

use howdah_wire::{hdfs::*, rpc::Reply};

use super::{Client, Presenter, policies, tree, verdict};
use crate::{
    error::{Kind, Result, refuse},
    namespace::{BlockId, InodeHandle, InodeId, Node},
    ops::{BlockRef, Change, NewFile, OpenFile, Place, Preferences, Visit},
    replicas::NodeIndex,
    server::gate::Ticket,
};

impl Client<'_> {
    /// Held until the file is durable, since some clients never ask twice.
    pub(super) async fn complete(&self, request: &CompleteRequest) -> Result<Reply> {
        let close = |change: &mut Change, pool: &str| {
            let last = request.last.as_ref().map(|last| block_ref(pool, last)).transpose()?;
            match change
                .complete(open_file(&request.path, request.file_id, &request.client), last)?
            {
                true => Ok(verdict(true)),
                false => refuse!(Retriable, "The file's last replicas have not been reported"),
            }
        };
        match self.change(close).await {
            Err(refusal) if refusal.kind == Kind::Retriable => Ok(verdict(false)),
            outcome => outcome,
        }
    }
}

pub(super) fn create(
    change: &mut Change,
    pool: &str,
    ticket: Ticket,
    request: &CreateRequest,
) -> Result<Reply> {
    policies::check_storage(request.storage_policy.as_deref().filter(|name| !name.is_empty()))?;
    policies::check_coding(
        request.erasure_coding_policy.as_deref().filter(|name| !name.is_empty()),
    )?;
    let new = NewFile {
        path: &request.path,
        modes: tree::modes(request.masked, request.unmasked),
        client: &request.client,
        may_create: request.flags & create_flag::CREATE != 0,
        may_overwrite: request.flags & create_flag::OVERWRITE != 0,
        make_parents: request.create_parent,
        replication: request.replication,
        block_size: request.block_size,
    };
    let file = open_once(change, ticket, &request.path, |change| change.create_file(&new))?;
    Ok(Reply::new(&FileStatusResponse {
        status: Some(
            Presenter::new(change.state, pool, ticket).status(Node::Live(file), Place::Live),
        ),
    }))
}

pub(super) fn append(
    change: &mut Change,
    pool: &str,
    ticket: Ticket,
    request: &AppendRequest,
) -> Result<Reply> {
    let new_block = request.flags() & create_flag::NEW_BLOCK != 0;
    let file = open_once(change, ticket, &request.path, |change| {
        change.append(&request.path, &request.client, new_block)
    })?;
    let (show, namespace) = (Presenter::new(change.state, pool, ticket), &change.state.namespace);
    let last = namespace
        .blocks_of(file)
        .last()
        .filter(|&&last| new_block || namespace.blocks.get(last).is_under_construction);
    Ok(Reply::new(&AppendResponse {
        last_block: last.map(|&last| show.for_writing(last)),
        status: Some(show.status(Node::Live(file), Place::Live)),
    }))
}

fn open_once(
    change: &mut Change,
    ticket: Ticket,
    path: &str,
    open: impl FnOnce(&mut Change) -> Result<InodeHandle>,
) -> Result<InodeHandle> {
    let id = change
        .once(ticket.key, |change| open(change).map(|file| change.state.namespace.id(file).0))?;
    change
        .state
        .namespace
        .find(InodeId::new(id))
        .map_or_else(|| refuse!(NotFound, "File {path} was deleted since it was opened"), Ok)
}

pub(super) fn add_block(
    change: &mut Change,
    pool: &str,
    ticket: Ticket,
    request: &AddBlockRequest,
) -> Result<Reply> {
    let favored = request.favored.iter().take(512).filter_map(|address| {
        let (host, port) = address.rsplit_once(':')?;
        change
            .state
            .replicas
            .nodes
            .iter()
            .find(|(_, node)| {
                node.address.host == host && port.parse() == Ok(node.address.transfer_port)
            })
            .map(|(index, _)| index)
    });
    let preferences = Preferences {
        excluded: known(change, &request.excluded),
        favored: favored.collect(),
        avoid_local: request.flags().any(|flag| flag == AddBlockFlag::NoLocalWrite),
        ignore_local: request.flags().any(|flag| flag == AddBlockFlag::IgnoreClientLocality),
    };
    let previous =
        request.previous.as_ref().map(|previous| block_ref(pool, previous)).transpose()?;
    let block = change.add_block(
        open_file(&request.path, request.file_id, &request.client),
        previous,
        &preferences,
    )?;
    Ok(Reply::new(&LocatedBlockResponse {
        block: Presenter::new(change.state, pool, ticket).for_writing(block),
    }))
}

pub(super) fn abandon_block(
    change: &mut Change,
    pool: &str,
    request: &AbandonBlockRequest,
) -> Result<Reply> {
    change.abandon_block(
        open_file(&request.path, request.file_id, &request.client),
        block_ref(pool, &request.block)?.id,
    )?;
    Ok(Reply::empty())
}

pub(super) fn extend_pipeline(
    change: &mut Change,
    pool: &str,
    ticket: Ticket,
    request: &GetAdditionalDatanodeRequest,
) -> Result<Reply> {
    let (survivors, excluded) =
        (known(change, &request.existing), known(change, &request.excluded));
    if survivors.len() < request.existing.len() {
        return refuse!(
            Retriable,
            "A DataNode of the pipeline has not registered with this NameNode"
        );
    }
    let file = open_file(&request.path, request.file_id, &request.client);
    let nodes = change.extend_pipeline(file, &survivors, &excluded, request.wanted as usize)?;
    Ok(Reply::new(&LocatedBlockResponse {
        block: Presenter::new(change.state, pool, ticket).on_pipeline(
            request.block.clone(),
            0,
            &nodes,
        ),
    }))
}

pub(super) fn next_generation(
    change: &mut Change,
    pool: &str,
    ticket: Ticket,
    request: &UpdateBlockForPipelineRequest,
) -> Result<Reply> {
    let generation =
        change.next_generation_of(block_ref(pool, &request.block)?.id, &request.client)?;
    Ok(Reply::new(&LocatedBlockResponse {
        block: Presenter::new(change.state, pool, ticket).on_pipeline(
            ExtendedBlock { generation, ..request.block.clone() },
            0,
            &[],
        ),
    }))
}

pub(super) fn update_pipeline(
    change: &mut Change,
    pool: &str,
    ticket: Ticket,
    request: &UpdatePipelineRequest,
) -> Result<Reply> {
    let (new, nodes) = (
        block_ref(pool, &request.new_block)?,
        request.nodes.iter().map(|node| node.uuid.clone()).collect(),
    );
    change.once(ticket.key, |change| {
        change.update_pipeline(&request.client, new, nodes).map(|()| 0)
    })?;
    Ok(Reply::empty())
}

pub(super) fn sync(change: &mut Change, request: &FsyncRequest) -> Result<Reply> {
    change.sync(
        open_file(&request.path, request.file_id, &request.client),
        request.last_block_length.try_into().ok(),
    )?;
    Ok(Reply::empty())
}

pub(super) fn report_bad_blocks(change: &mut Change, pool: &str, request: &ReportBadBlocksRequest) {
    for located in &request.blocks {
        let Ok(block) = block_ref(pool, &located.block) else { continue };
        if !may_read(change.visit(), block.id) {
            continue;
        }
        for node in known(change, &located.nodes) {
            change.state.replicas.suspect(&change.state.namespace, node, block.id);
        }
    }
}

/// Only a reader can have found a replica corrupt. The scrubber sees to blocks that are in no file.
fn may_read(visit: Visit, block: BlockId) -> bool {
    let namespace = visit.namespace;
    let file = namespace.blocks.find(block).and_then(|block| namespace.blocks.get(block).file);
    visit.user.is_super || file.is_some_and(|file| visit.open(&namespace.path(file)).is_ok())
}

fn known(change: &Change, nodes: &[DatanodeInfo]) -> Vec<NodeIndex> {
    nodes
        .iter()
        .take(4096)
        .filter_map(|node| change.state.replicas.nodes.with_uuid(&node.id.uuid))
        .collect()
}

fn open_file<'a>(path: &'a str, id: u64, client: &'a str) -> OpenFile<'a> {
    OpenFile { path, id: InodeId::new(id), client }
}

fn block_ref(pool: &str, block: &ExtendedBlock) -> Result<BlockRef> {
    if block.pool != pool {
        return refuse!(Io, "Unexpected BlockPoolId {:.200} - expected {pool}", block.pool);
    }
    Ok(BlockRef { id: BlockId::new(block.id), generation: block.generation, length: block.length })
}
