//! The state that is journaled: the tree, its blocks and its snapshots. Only an edit changes it.

mod apply;
mod arena;
mod attributes;
mod blocks;
mod children;
mod diff;
mod image_load;
mod image_save;
mod lineage;
mod losses;
mod names;
mod pins;
mod reap;
mod retry_cache;
mod snapshots;
mod sparse;
mod totals;
mod tree;
mod view;

use std::collections::BTreeMap;

use howdah_runtime::{VERSION, control::workers::WorkerList, disk::Format};

use self::{
    arena::Arena,
    attributes::Interner,
    names::Names,
    retry_cache::RetryCache,
    snapshots::Snapshots,
    tree::{Content, Directory, Inode},
};
pub(crate) use self::{
    arena::Column,
    blocks::{BlockEvent, BlockHandle, BlockId, Blocks, Construction},
    diff::Difference,
    names::{MAX_NAME_BYTES, name_order},
    snapshots::Snapshot,
    totals::Totals,
    tree::{InodeHandle, InodeId, ROOT},
    view::{Node, View},
};
use crate::proto::{Attributes, Lease};

const IMAGE: Format = Format { magic: *b"HWDHNAME", version: 1 };

/// The highest that this version knows. A new namespace starts with it.
pub(crate) const FEATURE_LEVEL: u32 = 1;

/// Holds a file while its last block is recovered, which shuts the old writer out.
pub(crate) const RECOVERY: &str = "HDFS_NameNode";

#[derive(Default)]
pub(crate) struct Namespace {
    inodes: Arena<Inode>,
    directories: Arena<Directory>,
    /// The blocks of files that have more than one.
    block_lists: Arena<Vec<BlockHandle>>,
    names: Names,
    attributes: Interner,
    snapshots: Snapshots,
    /// Unlinked subtrees that have yet to be freed.
    deleted: Vec<InodeHandle>,
    leases: BTreeMap<InodeHandle, Lease>,
    pub blocks: Blocks,
    pub answers: RetryCache,
    pub workers: WorkerList,
    pub initialized: bool,
    pub feature_level: u32,
}

impl Namespace {
    /// An empty root, owned by nobody until the first active NameNode sets it up.
    pub fn new() -> Self {
        let mut namespace = Self::default();
        let root = Inode {
            parent: None,
            name: namespace.names.insert(b""),
            attributes: namespace.attributes.intern(&Attributes::default()),
            modified_ms: 0,
            accessed_ms: 0,
            content: Content::Directory(namespace.directories.insert(Directory::empty())),
        };
        namespace.inodes.insert(root);
        namespace
    }

    fn set_feature_level(&mut self, level: u32) -> std::io::Result<()> {
        if level > FEATURE_LEVEL {
            return Err(std::io::Error::new(
                std::io::ErrorKind::Unsupported,
                format!(
                    "a later version finalized this namespace at feature level {level}, and \
                     version {VERSION} knows {FEATURE_LEVEL}: run the later version"
                ),
            ));
        }
        self.feature_level = level;
        Ok(())
    }

    /// False while an earlier version could still take the namespace back.
    pub fn is_finalized(&self) -> bool {
        self.feature_level == FEATURE_LEVEL
    }

    pub fn lease(&self, file: InodeHandle) -> Option<&Lease> {
        self.leases.get(&file)
    }

    /// Open files, but for those that are deleted.
    pub fn leases(&self) -> impl Iterator<Item = (InodeHandle, &Lease)> {
        self.leases
            .iter()
            .map(|(&file, lease)| (file, lease))
            .filter(|&(file, _)| self.is_linked(file))
    }
}

/// A checkpoint or an edit that contradicts the state.
fn inconsistent(what: impl std::fmt::Display) -> std::io::Error {
    std::io::Error::new(
        std::io::ErrorKind::InvalidData,
        format!("the namespace is inconsistent: {what}"),
    )
}
