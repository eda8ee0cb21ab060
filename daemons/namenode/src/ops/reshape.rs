//! Changing the data of a closed file: append, truncate and concat.

use super::{
    Change, Edit, Purpose, Visit,
    access::{READ, WRITE},
    leases::RECOVERY,
    path::live,
    write::MAX_BLOCKS,
};
use crate::{
    error::{Result, refuse},
    namespace::{BlockHandle, InodeHandle, Node, Totals},
    proto::{BlockState, Concat, Delete, SetTimes, Truncate},
    replicas::NodeIndex,
};

/// So that a concat fits one journal record, and is atomic.
const MAX_CONCAT_SOURCES: usize = 20_000;

impl Change<'_> {
    /// Opens the file, and its last block too, unless that is full, a `new_block` is asked for, or
    /// a snapshot would show what is added to it.
    pub fn append(&mut self, path: &str, client: &str, new_block: bool) -> Result<InodeHandle> {
        let path = self.visit().resolve(path, Purpose::Write)?;
        let text = &path.text;
        let file = match path.target() {
            None => {
                return refuse!(
                    NotFound,
                    "Failed to append to non-existent file {text} for client {}",
                    self.user.address
                );
            }
            Some(node) if self.namespace().view(node).is_directory => {
                return refuse!(
                    AlreadyExists,
                    "Cannot append to directory {text}; already exists as a directory."
                );
            }
            Some(node) => live(node),
        };
        self.visit().check_target(&path, WRITE)?;
        self.take_over(file, text, client, "APPEND_FILE")?;

        let (namespace, attributes) = (self.namespace(), self.namespace().attributes(file));
        let (count, last) =
            (namespace.blocks_of(file).len(), namespace.blocks_of(file).last().copied());
        let room = last.map_or(0, |last| {
            attributes.block_size.saturating_sub(namespace.blocks.get(last).length)
        });
        self.visit().check_quota(file, Totals::of_data(0, room, attributes.replication), None)?;
        match last.filter(|&last| room > 0 && !new_block && namespace.blocks.may_grow(last)) {
            Some(last) => {
                let (block, nodes) =
                    (namespace.blocks.get(last), self.writable_holders(last, text)?);
                self.set_lease(file, client, count - 1);
                self.update_block(
                    last,
                    block.generation,
                    block.length,
                    Some(self.pipeline(&nodes)),
                );
            }
            None => self.set_lease(file, client, count),
        }
        Ok(file)
    }

    /// Returns false if the file is open until DataNodes have cut its last block.
    pub fn truncate(&mut self, path: &str, length: u64, client: &str) -> Result<bool> {
        if length.cast_signed() < 0 {
            return refuse!(
                HadoopIllegalArgument,
                "Cannot truncate to a negative file size: {}.",
                length.cast_signed()
            );
        }
        let path = self.visit().resolve(path, Purpose::Write)?;
        self.visit().check_target(&path, WRITE)?;
        let (node, text) = (self.visit().file(&path)?, &path.text);
        let file = live(node);
        if self
            .growing_block(file)
            .and_then(|last| self.namespace().blocks.construction(last)?.copy_of)
            .is_some()
        {
            return match self.namespace().data(node).1 == length {
                true => Ok(false),
                false => refuse!(
                    AlreadyBeingCreated,
                    "Failed to TRUNCATE_FILE {text} for {client:.255} because it is being truncated."
                ),
            };
        }
        self.take_over(file, text, client, "TRUNCATE_FILE")?;

        let namespace = self.namespace();
        let (blocks, old_length) = namespace.data(node);
        if length == old_length {
            return Ok(true);
        }
        if length > old_length {
            return refuse!(
                HadoopIllegalArgument,
                "Cannot truncate to a larger file size. Current size: {old_length}, truncate size: {length}."
            );
        }
        let (mut kept, mut rest) = (0, length);
        while rest > 0 && rest >= namespace.blocks.get(blocks[kept]).length {
            rest -= namespace.blocks.get(blocks[kept]).length;
            kept += 1;
        }
        // The rest goes into a new block: the old one stays whole until the new one is, and for snapshots.
        let (id, generation) = (namespace.blocks.next_id(), namespace.blocks.next_generation());
        let tail = match rest {
            0 => None,
            length => Some(BlockState {
                id: id.0,
                generation,
                length,
                pipeline: Some(self.pipeline(&self.writable_holders(blocks[kept], text)?)),
            }),
        };
        let file_id = namespace.id(file).0;
        self.edit(Edit::Truncate(Truncate { file: file_id, blocks_kept: kept as u32, tail }));
        self.touch(file);
        if let Some(tail) = self.growing_block(file) {
            self.set_lease(file, RECOVERY, kept);
            self.advance_recovery(tail);
        }
        Ok(rest == 0)
    }

    pub fn concat(&mut self, target: &str, sources: &[String]) -> Result<()> {
        if target.is_empty() || !(1..=MAX_CONCAT_SOURCES).contains(&sources.len()) {
            return refuse!(
                IllegalArgument,
                "concat needs a target, and from 1 to {MAX_CONCAT_SOURCES} sources"
            );
        }
        let (visit, namespace) = (self.visit(), self.namespace());
        let path = visit.resolve(target, Purpose::Write)?;
        visit.check_target(&path, WRITE)?;
        let file = live(visit.file(&path)?);
        if namespace.lease(file).is_some() {
            return refuse!(
                HadoopIllegalArgument,
                "concat: target file {target} is under construction"
            );
        }
        let sources: Vec<_> = sources
            .iter()
            .map(|source| visit.concat_source(source, file))
            .collect::<Result<_>>()?;
        if sources.iter().collect::<foldhash::HashSet<_>>().len() < sources.len() {
            return refuse!(
                HadoopIllegalArgument,
                "concat: at least two of the source files are the same"
            );
        }
        if sources.iter().chain([&file]).map(|&file| namespace.blocks_of(file).len()).sum::<usize>()
            > MAX_BLOCKS
        {
            return refuse!(Io, "concat: {target} would pass the limit of {MAX_BLOCKS} blocks");
        }
        let before =
            sources.iter().fold(Totals::NONE, |sum, &source| sum + namespace.totals(source));
        let after = Totals::of_data(
            before.length as u64,
            before.length as u64,
            namespace.attributes(file).replication,
        );
        visit.check_quota(file, after - before, None)?;

        let (target, time_ms) = (namespace.id(file).0, self.now.ms);
        let sources: Vec<_> = sources.into_iter().map(|source| namespace.id(source).0).collect();
        self.edit(Edit::Concat(Concat { target, sources: sources.clone() }));
        sources.into_iter().for_each(|id| self.edit(Edit::Delete(Delete { id, time_ms })));
        self.edit(Edit::SetTimes(SetTimes {
            id: target,
            modified_ms: Some(time_ms),
            accessed_ms: None,
        }));
        self.reap_some();
        Ok(())
    }

    /// The holders that a write to a finished block should go through.
    fn writable_holders(&self, block: BlockHandle, path: &str) -> Result<Vec<NodeIndex>> {
        let replicas = &self.state.replicas;
        let mut nodes = replicas.holders(self.namespace(), block);
        nodes.retain(|&node| replicas.nodes[node].is_reachable());
        if nodes.iter().any(|&node| replicas.nodes[node].is_serving()) {
            nodes.retain(|&node| replicas.nodes[node].is_serving());
        }
        if nodes.is_empty() || replicas.is_warming() {
            return refuse!(
                Retriable,
                "No DataNode that holds the block to be changed in {path} has reported"
            );
        }
        Ok(nodes)
    }
}

impl Visit<'_> {
    fn concat_source(&self, text: &str, target: InodeHandle) -> Result<InodeHandle> {
        let (path, namespace) = (self.resolve(text, Purpose::Write)?, self.namespace);
        self.check_target(&path, READ)?;
        self.check_removal(&path)?;
        let source = live(self.file(&path)?);
        self.check_readable_by_superuser(Node::Live(source), text)?;
        let fault = if namespace.parent(source) != namespace.parent(target) {
            "is not in the same directory with the target"
        } else if namespace.is_in_a_snapshot(source) {
            return refuse!(Snapshot, "Concat: the source file {text} is in snapshot");
        } else if source == target {
            "is the same with the target file"
        } else if namespace.lease(source).is_some() || namespace.blocks_of(source).is_empty() {
            "is invalid or empty or underConstruction"
        } else if namespace.attributes(source).block_size > namespace.attributes(target).block_size
        {
            "has a preferred block size greater than the target file's"
        } else {
            return Ok(source);
        };
        refuse!(HadoopIllegalArgument, "concat: source file {text} {fault}")
    }
}
