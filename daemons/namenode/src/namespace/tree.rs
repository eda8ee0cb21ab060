//! The live tree: inodes, and the links between them.

use super::{
    BlockHandle, Namespace, Totals,
    arena::{Handle, Id},
    attributes::AttributesHandle,
    children::Children,
    name_order,
    names::Name,
};
use crate::proto::{Attributes, Quota};

pub(crate) type InodeHandle = Handle<Inode>;
pub(crate) type InodeId = Id<Inode>;

pub(crate) const ROOT: InodeHandle = Handle::FIRST;

/// Its times are unaligned, so they can be copied but not borrowed.
#[repr(Rust, packed(4))]
pub(crate) struct Inode {
    /// `None` for the root, and for the top of a deleted subtree.
    pub(super) parent: Option<InodeHandle>,
    pub(super) name: Name,
    pub(super) attributes: AttributesHandle,
    pub(super) modified_ms: u64,
    pub(super) accessed_ms: u64,
    pub(super) content: Content,
}

const _: () = assert!(size_of::<Option<Inode>>() == 36, "every byte here is a byte for each file");

#[derive(Clone, Copy)]
pub(super) enum Content {
    NoBlocks,
    OneBlock(BlockHandle),
    Blocks(Handle<Vec<BlockHandle>>),
    Directory(Handle<Directory>),
}

pub(super) struct Directory {
    pub children: Children,
    pub totals: Totals,
    pub quota: Quota,
}

impl Directory {
    pub fn empty() -> Self {
        Self { children: Children::default(), totals: Totals::DIRECTORY, quota: Quota::default() }
    }
}

impl Namespace {
    pub fn id(&self, inode: InodeHandle) -> InodeId {
        self.inodes.id(inode)
    }

    pub fn next_inode_id(&self) -> InodeId {
        self.inodes.next_id()
    }

    /// The inode with this id, unless it is deleted.
    pub fn find(&self, id: InodeId) -> Option<InodeHandle> {
        self.inodes.find(id).filter(|&inode| self.is_linked(inode))
    }

    pub fn is_linked(&self, inode: InodeHandle) -> bool {
        self.lineage(inode).last() == Some(ROOT)
    }

    pub fn parent(&self, inode: InodeHandle) -> Option<InodeHandle> {
        self.inodes[inode].parent
    }

    /// The inode, then its ancestors upwards.
    pub fn lineage(&self, inode: InodeHandle) -> impl Iterator<Item = InodeHandle> {
        std::iter::successors(Some(inode), |&inode| self.parent(inode))
    }

    pub fn is_within(&self, inode: InodeHandle, top: InodeHandle) -> bool {
        self.lineage(inode).any(|ancestor| ancestor == top)
    }

    pub fn path(&self, inode: InodeHandle) -> String {
        let mut names: Vec<_> = self
            .lineage(inode)
            .filter(|&inode| inode != ROOT)
            .map(|inode| self.name(inode))
            .collect();
        names.reverse();
        format!("/{}", String::from_utf8_lossy(&names.join(&b'/')))
    }

    pub fn attributes(&self, inode: InodeHandle) -> &Attributes {
        self.attributes.get(self.inodes[inode].attributes)
    }

    /// Empty for a directory.
    pub fn blocks_of(&self, inode: InodeHandle) -> &[BlockHandle] {
        match &self.inodes[inode].content {
            Content::NoBlocks | Content::Directory(_) => &[],
            Content::OneBlock(block) => std::slice::from_ref(block),
            Content::Blocks(list) => &self.block_lists[*list],
        }
    }

    pub fn totals(&self, inode: InodeHandle) -> Totals {
        if let Some(directory) = self.directory(inode) {
            return directory.totals;
        }
        let (blocks, attributes) = (self.blocks_of(inode), self.attributes(inode));
        let length = self.blocks.length_of(blocks);
        let growing = blocks
            .last()
            .map(|&last| self.blocks.get(last))
            .filter(|last| last.is_under_construction);
        let room = growing.map_or(0, |last| attributes.block_size.saturating_sub(last.length));
        Totals::FILE + Totals::of_data(length, length.wrapping_add(room), attributes.replication)
    }

    pub(super) fn name(&self, inode: InodeHandle) -> &[u8] {
        self.names.get(self.inodes[inode].name)
    }

    pub(super) fn directory(&self, inode: InodeHandle) -> Option<&Directory> {
        match self.inodes[inode].content {
            Content::Directory(directory) => Some(&self.directories[directory]),
            _ => None,
        }
    }

    pub(super) fn directory_mut(&mut self, inode: InodeHandle) -> Option<&mut Directory> {
        match self.inodes[inode].content {
            Content::Directory(directory) => Some(&mut self.directories[directory]),
            _ => None,
        }
    }

    pub(super) fn link(&mut self, inode: InodeHandle, parent: InodeHandle, time_ms: u64) {
        self.change_children(inode, parent, time_ms, |children, order| {
            children.insert(inode, order)
        });
        self.inodes[inode].parent = Some(parent);
        self.add_to_ancestors(inode, self.totals(inode));
    }

    pub(super) fn unlink(&mut self, inode: InodeHandle, parent: InodeHandle, time_ms: u64) {
        self.change_children(inode, parent, time_ms, |children, order| children.remove(order));
        self.add_to_ancestors(inode, Totals::NONE - self.totals(inode));
        self.inodes[inode].parent = None;
    }

    fn change_children(
        &mut self,
        inode: InodeHandle,
        parent: InodeHandle,
        time_ms: u64,
        change: impl FnOnce(&mut Children, &dyn Fn(InodeHandle) -> std::cmp::Ordering),
    ) {
        self.preserve(parent);
        let Self { inodes, directories, names, .. } = self;
        let Content::Directory(directory) = inodes[parent].content else {
            unreachable!("a parent is a directory")
        };
        let name = names.get(inodes[inode].name);
        change(&mut directories[directory].children, &|entry| {
            name_order(names.get(inodes[entry].name), name)
        });
        inodes[parent].modified_ms = inodes[parent].modified_ms.max(time_ms);
    }

    /// Runs a change to one inode, keeping snapshots as they were and totals right.
    pub(super) fn change<T>(
        &mut self,
        inode: InodeHandle,
        change: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.preserve(inode);
        let before = self.totals(inode);
        let result = change(self);
        self.add_to_ancestors(inode, self.totals(inode) - before);
        result
    }

    pub(super) fn take_blocks(&mut self, file: InodeHandle) -> Vec<BlockHandle> {
        match std::mem::replace(&mut self.inodes[file].content, Content::NoBlocks) {
            Content::NoBlocks => Vec::new(),
            Content::OneBlock(block) => vec![block],
            Content::Blocks(list) => self.block_lists.remove(list),
            Content::Directory(_) => unreachable!("only a file's blocks are taken"),
        }
    }

    /// The file must have none.
    pub(super) fn put_blocks(&mut self, file: InodeHandle, blocks: Vec<BlockHandle>) {
        self.inodes[file].content = match blocks[..] {
            [] => Content::NoBlocks,
            [block] => Content::OneBlock(block),
            _ => Content::Blocks(self.block_lists.insert(blocks)),
        };
    }

    fn add_to_ancestors(&mut self, mut inode: InodeHandle, change: Totals) {
        while let Some(parent) = self.parent(inode).filter(|_| change != Totals::NONE) {
            let directory = self.directory_mut(parent).expect("a parent is a directory");
            directory.totals = directory.totals + change;
            inode = parent;
        }
    }
}
