//! What a file's writer asks for: blocks, new pipelines, and the close.

use super::{Change, Edit, Purpose};
use crate::{
    error::{Result, refuse},
    namespace::{BlockHandle, BlockId, InodeHandle, InodeId, Namespace, Node, Totals},
    proto::{AddBlock, BlockState, Close, Pipeline, Truncate, UpdateBlock, UseGeneration},
    replicas::{NodeIndex, Wish},
    state::State,
};

pub(super) const MAX_BLOCKS: usize = 100_000;

/// How a writer names its file. The id wins if it has one, since an open file can be renamed.
#[derive(Clone, Copy)]
pub(crate) struct OpenFile<'a> {
    pub path: &'a str,
    pub id: InodeId,
    pub client: &'a str,
}

/// A block as its writer knows it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockRef {
    pub id: BlockId,
    pub generation: u64,
    pub length: u64,
}

/// Where a writer wants its replicas.
#[derive(Default)]
pub(crate) struct Preferences {
    pub excluded: Vec<NodeIndex>,
    pub favored: Vec<NodeIndex>,
    pub avoid_local: bool,
    pub ignore_local: bool,
}

impl Change<'_> {
    /// Ends `previous` at the writer's length, and returns the next block. A repeat returns the same one.
    pub fn add_block(
        &mut self,
        file: OpenFile,
        previous: Option<BlockRef>,
        preferences: &Preferences,
    ) -> Result<BlockHandle> {
        let inode = self.held(file)?;
        let (namespace, attributes) = (self.namespace(), self.namespace().attributes(inode));
        let (blocks, block_size, replication) =
            (namespace.blocks_of(inode), attributes.block_size, attributes.replication);
        let (last, before_last) = (blocks.last().copied(), blocks.iter().nth_back(1).copied());
        let growing = last.filter(|&last| namespace.blocks.get(last).is_under_construction);
        // A writer that appends at a block's end has no previous block.
        let follows = |block: Option<BlockHandle>| match previous {
            Some(previous) => block.is_some_and(|block| self.is_same(block, previous)),
            None => block.is_none_or(|block| !namespace.blocks.get(block).is_under_construction),
        };
        match growing {
            _ if follows(last) => {}
            Some(growing) if follows(before_last) && namespace.blocks.get(growing).length == 0 => {
                return Ok(growing);
            }
            _ => {
                return refuse!(
                    Io,
                    "Cannot allocate block in {}: passed 'previous' block {previous:?} is not the file's last",
                    file.path
                );
            }
        }
        if blocks.len() >= MAX_BLOCKS {
            return refuse!(Io, "File {} has reached the limit of {MAX_BLOCKS} blocks", file.path);
        }

        let nodes =
            self.choose_pipeline(file.path, replication as usize, block_size, preferences)?;
        self.end_block(inode, previous)?;
        self.visit().check_quota(inode, Totals::of_data(0, block_size, replication), None)?;
        let (id, generation) =
            (self.namespace().blocks.next_id(), self.namespace().blocks.next_generation());
        let block =
            BlockState { id: id.0, generation, length: 0, pipeline: Some(self.pipeline(&nodes)) };
        self.edit(Edit::AddBlock(AddBlock {
            file: self.namespace().id(inode).0,
            block: Some(block),
        }));
        Ok(self.namespace().blocks.find(id).expect("it was just made"))
    }

    /// Drops a new block that its writer could not start.
    pub fn abandon_block(&mut self, file: OpenFile, id: BlockId) -> Result<()> {
        let inode = self.held(file)?;
        match self.growing_block(inode).filter(|&block| self.namespace().blocks.id(block) == id) {
            Some(block) if self.namespace().blocks.get(block).length > 0 => {
                refuse!(Io, "Block {} holds data, and cannot be abandoned", id.0)
            }
            Some(_) => {
                self.drop_last_block(inode);
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// The survivors of a pipeline, then up to `count` more nodes.
    pub fn extend_pipeline(
        &mut self,
        file: OpenFile,
        survivors: &[NodeIndex],
        excluded: &[NodeIndex],
        count: usize,
    ) -> Result<Vec<NodeIndex>> {
        let inode = self.held(file)?;
        let bytes = self.namespace().attributes(inode).block_size;
        let wish =
            Wish { count: count.min(512), bytes, holders: survivors, excluded, ..Wish::default() };
        let mut more = self.state.replicas.choose(&wish);
        if let Some(block) = self.growing_block(inode).filter(|_| more.is_empty()) {
            // Hadoop's client excludes a node that failed for ever, but takes whatever it is given.
            // So a node that has registered again since is offered once more.
            let (id, pipeline) = (self.namespace().blocks.id(block), self.pipeline_of(block));
            let mut excluded = excluded.to_vec();
            excluded.retain(|node| {
                pipeline.contains(node) || self.state.replicas.nodes[*node].dropped_by.contains(&id)
            });
            more = self.state.replicas.choose(&Wish { excluded: &excluded, ..wish });
            more.iter().for_each(|&node| self.note_dropped(node, id));
        }
        Ok([survivors, &more].concat())
    }

    fn note_dropped(&mut self, node: NodeIndex, block: BlockId) {
        let State { namespace: Namespace { blocks, .. }, replicas, .. } = &mut *self.state;
        let is_open = |id| blocks.find(id).is_some_and(|it| blocks.get(it).is_under_construction);
        let dropped_by = &mut replicas.nodes[node].dropped_by;
        dropped_by.retain(|&id| id != block && is_open(id));
        dropped_by.push(block);
    }

    fn pipeline_of(&self, block: BlockHandle) -> Vec<NodeIndex> {
        let construction = self.namespace().blocks.construction(block);
        let uuids = construction.into_iter().flat_map(|construction| &construction.pipeline);
        uuids.filter_map(|uuid| self.state.replicas.nodes.with_uuid(uuid)).collect()
    }

    /// A generation for a new pipeline. The block keeps its own until [`Self::update_pipeline`].
    pub fn next_generation_of(&mut self, id: BlockId, client: &str) -> Result<u64> {
        self.own_growing_block(id, client)?;
        if self.state.replicas.is_warming() {
            return refuse!(Retriable, "The NameNode is waiting for DataNodes to report");
        }
        Ok(self.use_generation())
    }

    pub fn update_pipeline(
        &mut self,
        client: &str,
        new: BlockRef,
        nodes: Vec<String>,
    ) -> Result<()> {
        let handle = self.own_growing_block(new.id, client)?;
        let (blocks, old) = (&self.namespace().blocks, self.namespace().blocks.get(handle));
        if new.generation <= old.generation || new.generation >= blocks.next_generation() {
            return refuse!(
                Io,
                "Cannot update block {} of generation {} and length {} to {new:?}",
                new.id.0,
                { old.generation },
                { old.length }
            );
        }
        if nodes.is_empty() || nodes.len() > 512 || nodes.iter().any(|uuid| uuid.len() > 64) {
            return refuse!(IllegalArgument, "A pipeline has from 1 to 512 DataNodes");
        }
        self.check_length(handle, new.length)?;
        for node in self.pipeline_of(handle) {
            if !nodes.contains(&self.state.replicas.nodes[node].address.uuid) {
                self.note_dropped(node, new.id);
            }
        }
        // A snapshot may have measured bytes whose acknowledgement never reached the writer.
        let length = new.length.max(old.length);
        self.update_block(handle, new.generation, length, Some(Pipeline { data_nodes: nodes }));
        Ok(())
    }

    /// Makes the length of the last block known. The file's blocks are journaled already.
    pub fn sync(&mut self, file: OpenFile, last_length: Option<u64>) -> Result<()> {
        let inode = self.held(file)?;
        if let Some((handle, length)) = self.growing_block(inode).zip(last_length) {
            self.check_length(handle, length)?;
            self.note_length(handle, length);
        }
        Ok(())
    }

    /// Records that an open block has at least so many bytes.
    pub(super) fn note_length(&mut self, handle: BlockHandle, length: u64) {
        let blocks = &self.namespace().blocks;
        let (block, construction) = (blocks.get(handle), blocks.construction(handle));
        if length > block.length {
            let pipeline = construction.map(|it| Pipeline { data_nodes: it.pipeline.clone() });
            self.update_block(handle, block.generation, length, pipeline);
        }
    }

    /// Closes the file once all that this writer wrote is durable, and until then returns false.
    pub fn complete(&mut self, file: OpenFile, last: Option<BlockRef>) -> Result<bool> {
        let inode = match self.held(file) {
            Ok(inode) => inode,
            // A lease's recovery may have closed it, which waits for no second replica.
            Err(refusal) => {
                let inode = self.closed_with(file, last).ok_or(refusal)?;
                return Ok(self.make_durable(inode, 0));
            }
        };
        self.end_block(inode, last)?;
        if self.growing_block(inode).is_some() {
            return refuse!(Io, "Cannot close {}: {last:?} is not its last block", file.path);
        }
        let first = self.namespace().lease(inode).map_or(0, |lease| lease.first_block as usize);
        let is_durable = self.make_durable(inode, first);
        if is_durable {
            self.close(inode);
        }
        Ok(is_durable)
    }

    /// Starts copying the fragile blocks from `first` on, and returns whether there were none.
    fn make_durable(&mut self, inode: InodeHandle, first: usize) -> bool {
        let (namespace, replicas) = (&self.state.namespace, &mut self.state.replicas);
        let fragile: Vec<_> = namespace
            .blocks_of(inode)
            .iter()
            .skip(first)
            .filter(|&&block| !replicas.is_durable(namespace, block))
            .collect();
        fragile.iter().for_each(|&&block| replicas.repair(namespace, block, self.now.instant));
        fragile.is_empty() && !replicas.is_warming()
    }

    /// The file, if it is closed and ends as a repeated `complete` says.
    fn closed_with(&self, file: OpenFile, last: Option<BlockRef>) -> Option<InodeHandle> {
        let inode = self.find_open(file).ok()?;
        let is_last = match (self.namespace().blocks_of(inode).last(), last) {
            (Some(&block), Some(last)) => self.is_same(block, last),
            (_, last) => last.is_none(),
        };
        (is_last && self.namespace().lease(inode).is_none()).then_some(inode)
    }

    fn choose_pipeline(
        &mut self,
        path: &str,
        count: usize,
        bytes: u64,
        preferences: &Preferences,
    ) -> Result<Vec<NodeIndex>> {
        let (replicas, host) = (&mut self.state.replicas, self.user.address.to_string());
        if replicas.is_warming() {
            return refuse!(
                Retriable,
                "Cannot add a block to {path}: the NameNode is waiting for DataNodes to report"
            );
        }
        let writer = Some(self.user.address)
            .filter(|_| !preferences.avoid_local && !preferences.ignore_local);
        let wish = Wish {
            count,
            bytes,
            holders: &[],
            excluded: &preferences.excluded,
            favored: &preferences.favored,
            writer,
        };
        if preferences.avoid_local {
            let local = replicas
                .nodes
                .iter()
                .filter(|(_, node)| node.address.host == host)
                .map(|(index, _)| index);
            let excluded: Vec<_> = local.chain(preferences.excluded.iter().copied()).collect();
            let remote = replicas.choose(&Wish { excluded: &excluded, ..wish });
            if remote.len() == count {
                return Ok(remote);
            }
        }
        let mut nodes = replicas.choose(&wish);
        if nodes.is_empty() {
            // The writer would fail, and the nodes that it shuns may have restarted since.
            nodes = replicas.choose(&Wish { excluded: &[], ..wish });
        }
        if !nodes.is_empty() {
            return Ok(nodes);
        }
        let running = replicas.nodes.iter().filter(|(_, node)| node.can_take(0)).count();
        let message = format!(
            "File {path} could only be written to 0 DataNodes. There are {running} running, and a block needs {bytes} bytes free."
        );
        if running == 0 { refuse!(Retriable, "{message}") } else { refuse!(Io, "{message}") }
    }

    /// Takes the writer's word for the final length of the last block, if that is the one it names.
    fn end_block(&mut self, file: InodeHandle, last: Option<BlockRef>) -> Result<()> {
        let Some((block, last)) =
            self.growing_block(file).zip(last).filter(|&(block, last)| self.is_same(block, last))
        else {
            return Ok(());
        };
        let known = self.namespace().blocks.get(block).length;
        if last.length < known {
            return refuse!(
                Io,
                "Block {} cannot end at {} bytes: it already has {known}",
                last.id.0,
                last.length
            );
        }
        self.check_length(block, last.length)?;
        self.update_block(block, last.generation, last.length, None);
        Ok(())
    }

    fn check_length(&self, block: BlockHandle, length: u64) -> Result<()> {
        let limit = self
            .namespace()
            .blocks
            .get(block)
            .file
            .map_or(0, |file| self.namespace().attributes(file).block_size);
        if length <= limit {
            Ok(())
        } else {
            refuse!(Io, "A block of {length} bytes is longer than its file's block size, {limit}")
        }
    }

    fn is_same(&self, block: BlockHandle, theirs: BlockRef) -> bool {
        self.namespace().blocks.id(block) == theirs.id
            && self.namespace().blocks.get(block).generation == theirs.generation
    }

    fn own_growing_block(&mut self, id: BlockId, client: &str) -> Result<BlockHandle> {
        let namespace = self.namespace();
        let found = namespace.blocks.find(id).map(|handle| (handle, namespace.blocks.get(handle)));
        let Some((handle, file)) = found
            .filter(|(_, block)| block.is_under_construction)
            .and_then(|(handle, block)| Some((handle, block.file?)))
        else {
            return refuse!(Io, "Block {} does not exist or is not under construction", id.0);
        };
        self.held(OpenFile { path: "", id: namespace.id(file), client }).map(|_| handle)
    }

    pub(super) fn find_open(&self, file: OpenFile) -> Result<InodeHandle> {
        let inode = match file.id == InodeId::NONE {
            true => self.visit().resolve(file.path, Purpose::Write)?.inode(),
            false => self.namespace().find(file.id),
        };
        match inode {
            None => {
                refuse!(NotFound, "File does not exist: {:.8000} (inode {})", file.path, file.id.0)
            }
            Some(inode) if self.namespace().view(Node::Live(inode)).is_directory => {
                refuse!(LeaseExpired, "Not a regular file: {:.8000}", file.path)
            }
            Some(inode) => Ok(inode),
        }
    }

    pub(super) fn growing_block(&self, file: InodeHandle) -> Option<BlockHandle> {
        self.namespace()
            .blocks_of(file)
            .last()
            .copied()
            .filter(|&last| self.namespace().blocks.get(last).is_under_construction)
    }

    pub(super) fn pipeline(&self, nodes: &[NodeIndex]) -> Pipeline {
        Pipeline { data_nodes: self.state.replicas.nodes.uuids(nodes) }
    }

    pub(super) fn use_generation(&mut self) -> u64 {
        let generation = self.namespace().blocks.next_generation();
        self.edit(Edit::UseGeneration(UseGeneration { generation }));
        generation
    }

    pub(super) fn update_block(
        &mut self,
        block: BlockHandle,
        generation: u64,
        length: u64,
        pipeline: Option<Pipeline>,
    ) {
        let block =
            BlockState { id: self.namespace().blocks.id(block).0, generation, length, pipeline };
        self.edit(Edit::UpdateBlock(UpdateBlock { block: Some(block) }));
    }

    pub(super) fn drop_last_block(&mut self, file: InodeHandle) {
        let blocks_kept = self.namespace().blocks_of(file).len() as u32 - 1;
        self.edit(Edit::Truncate(Truncate {
            file: self.namespace().id(file).0,
            blocks_kept,
            tail: None,
        }));
    }

    pub(super) fn close(&mut self, file: InodeHandle) {
        self.edit(Edit::Close(Close { id: self.namespace().id(file).0, time_ms: self.now.ms }));
    }
}
