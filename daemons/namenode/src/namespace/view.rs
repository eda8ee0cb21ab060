//! Reading inodes the same way whether they are live or in a snapshot.

use super::{
    BlockHandle, InodeHandle, InodeId, Namespace, Snapshot, Totals, name_order,
    snapshots::{Frozen, FrozenContent, VersionHandle, VersionState},
};
use crate::proto::{Attributes, Quota};

/// Equal nodes have equal subtrees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Node {
    /// Also what a snapshot holds of a subtree that has not changed.
    Live(InodeHandle),
    Frozen(VersionHandle),
}

pub(crate) struct View<'a> {
    pub id: InodeId,
    pub name: &'a [u8],
    pub attributes: &'a Attributes,
    pub modified_ms: u64,
    pub accessed_ms: u64,
    pub is_directory: bool,
}

type Nodes<'a> = Box<dyn Iterator<Item = Node> + 'a>;

impl Namespace {
    pub fn view(&self, node: Node) -> View<'_> {
        match node {
            Node::Live(handle) => {
                let inode = &self.inodes[handle];
                View {
                    id: self.id(handle),
                    name: self.names.get(inode.name),
                    attributes: self.attributes.get(inode.attributes),
                    modified_ms: inode.modified_ms,
                    accessed_ms: inode.accessed_ms,
                    is_directory: self.directory(handle).is_some(),
                }
            }
            Node::Frozen(version) => {
                let frozen = self.frozen(version);
                View {
                    id: frozen.id,
                    name: &frozen.name,
                    attributes: self.attributes.get(frozen.attributes),
                    modified_ms: frozen.modified_ms,
                    accessed_ms: frozen.accessed_ms,
                    is_directory: matches!(frozen.content, FrozenContent::Directory { .. }),
                }
            }
        }
    }

    pub fn top_of(&self, snapshot: &Snapshot) -> Node {
        self.node_of(snapshot.top)
    }

    /// A file's blocks and its length, to which the last block is cut. A directory has neither.
    pub fn data(&self, node: Node) -> (&[BlockHandle], u64) {
        match node {
            Node::Live(inode) => {
                (self.blocks_of(inode), self.blocks.length_of(self.blocks_of(inode)))
            }
            Node::Frozen(version) => match &self.frozen(version).content {
                FrozenContent::File { blocks, length } => (blocks, *length),
                FrozenContent::Directory { .. } => (&[], 0),
            },
        }
    }

    pub fn quota(&self, node: Node) -> Quota {
        match node {
            Node::Live(inode) => {
                self.directory(inode).map(|directory| directory.quota).unwrap_or_default()
            }
            Node::Frozen(version) => match self.frozen(version).content {
                FrozenContent::Directory { quota, .. } => quota,
                FrozenContent::File { .. } => Quota::default(),
            },
        }
    }

    pub fn child(&self, node: Node, name: &[u8]) -> Option<Node> {
        match node {
            Node::Live(inode) => self
                .directory(inode)?
                .children
                .find(|entry| name_order(self.name(entry), name))
                .map(Node::Live),
            Node::Frozen(version) => {
                let children = self.frozen_children(version);
                Some(self.node_of(children[self.search_frozen(children, name).ok()?]))
            }
        }
    }

    pub fn child_count(&self, node: Node) -> usize {
        match node {
            Node::Live(inode) => {
                self.directory(inode).map_or(0, |directory| directory.children.len())
            }
            Node::Frozen(version) => self.frozen_children(version).len(),
        }
    }

    pub fn children(&self, node: Node) -> Nodes<'_> {
        self.children_after(node, b"").0
    }

    /// The children whose names sort after `name`, and how many they are.
    pub fn children_after<'a>(&'a self, node: Node, name: &'a [u8]) -> (Nodes<'a>, usize) {
        match node {
            Node::Live(inode) => {
                let Some(directory) = self.directory(inode) else {
                    return (Box::new(std::iter::empty()), 0);
                };
                let (entries, count) =
                    directory.children.after(|entry| name_order(self.name(entry), name));
                (Box::new(entries.map(Node::Live)), count)
            }
            Node::Frozen(version) => {
                let children = self.frozen_children(version);
                let later = &children[self
                    .search_frozen(children, name)
                    .map_or_else(|next| next, |same| same + 1)..];
                (Box::new(later.iter().map(|&version| self.node_of(version))), later.len())
            }
        }
    }

    pub fn subdirectories(&self, node: Node) -> impl Iterator<Item = Node> {
        let has_none = matches!(node, Node::Live(inode) if self.directory(inode).is_none_or(|it| it.totals.directories == 1));
        self.children(node)
            .take_while(move |_| !has_none)
            .filter(|&child| self.view(child).is_directory)
    }

    /// A walk only where a snapshot differs from the live tree.
    pub fn subtree_totals(&self, top: Node) -> Totals {
        let (mut sum, mut pending) = (Totals::NONE, vec![top]);
        while let Some(node) = pending.pop() {
            sum = sum
                + match (node, self.view(node)) {
                    (Node::Live(inode), _) => self.totals(inode),
                    (_, View { is_directory: true, .. }) => {
                        pending.extend(self.children(node));
                        Totals::DIRECTORY
                    }
                    (_, file) => {
                        let length = self.data(node).1;
                        Totals::FILE + Totals::of_data(length, length, file.attributes.replication)
                    }
                };
        }
        sum
    }

    fn node_of(&self, version: VersionHandle) -> Node {
        match self.snapshots.versions[version].state {
            VersionState::Unchanged(inode) => Node::Live(inode),
            VersionState::Frozen(_) => Node::Frozen(version),
        }
    }

    fn frozen(&self, version: VersionHandle) -> &Frozen {
        match self.snapshots.versions[version].state {
            VersionState::Frozen(frozen) => &self.snapshots.frozen[frozen],
            VersionState::Unchanged(_) => unreachable!("a frozen version stays frozen"),
        }
    }

    fn frozen_children(&self, version: VersionHandle) -> &[VersionHandle] {
        match &self.frozen(version).content {
            FrozenContent::Directory { children, .. } => children,
            FrozenContent::File { .. } => &[],
        }
    }

    fn search_frozen(&self, children: &[VersionHandle], name: &[u8]) -> Result<usize, usize> {
        children.binary_search_by(|&child| name_order(self.view(self.node_of(child)).name, name))
    }
}
