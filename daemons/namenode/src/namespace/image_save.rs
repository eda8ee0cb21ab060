//! Writes a checkpoint. `proto/image.proto` describes it.

use std::io::{self, Write};

use bytes::Bytes;
use prost::Message;

use super::{
    BlockHandle, IMAGE, InodeHandle, Namespace, Node,
    attributes::AttributesHandle,
    snapshots::{FrozenContent, Version, VersionState},
};
use crate::proto::{
    ImageBlock, ImageEnd, ImageInode, ImageSnapshot, ImageSnapshotRoot, ImageVersion, Page,
    Pipeline, Quota,
};

const PAGE_ENTRIES: usize = 1024;

impl Namespace {
    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&IMAGE.header())?;
        // The sets are listed without gaps, so they get new numbers.
        let mut numbers = vec![0; self.attributes.sets.slots() as usize];
        let sets = self.attributes.sets.iter().zip(1..).map(|((handle, set), number)| {
            numbers[handle.index()] = number;
            set.value.clone()
        });
        write_pages(out, sets, |attributes| Page { attributes, ..Page::default() })?;
        let number_of = |handle: AttributesHandle| numbers[handle.index()];

        let blocks = self.blocks.all.iter_slots().map(|(handle, reuses, block)| ImageBlock {
            reuses,
            ..block.map(|_| self.image_of_block(handle)).unwrap_or_default()
        });
        write_pages(out, blocks, |blocks| Page { blocks, ..Page::default() })?;

        let inodes = self.inodes.iter_slots().map(|(handle, reuses, inode)| ImageInode {
            reuses,
            ..inode
                .map(|inode| self.image_of_inode(handle, number_of(inode.attributes)))
                .unwrap_or_default()
        });
        write_pages(out, inodes, |inodes| Page { inodes, ..Page::default() })?;

        let versions = self.snapshots.versions.iter_slots().map(|(.., version)| version);
        let versions = versions.map(|version| {
            version.map(|version| self.image_of_version(version, number_of)).unwrap_or_default()
        });
        write_pages(out, versions, |versions| Page { versions, ..Page::default() })?;

        let roots = self.snapshot_roots().map(|(root, snapshots)| ImageSnapshotRoot {
            directory: root.number(),
            snapshots: snapshots
                .iter()
                .map(|it| ImageSnapshot {
                    id: it.id,
                    name: it.name.clone(),
                    time_ms: it.time_ms,
                    version: it.top.number(),
                })
                .collect(),
        });
        write_pages(out, roots, |snapshot_roots| Page { snapshot_roots, ..Page::default() })?;
        write_pages(out, self.answers.iter(), |answers| Page { answers, ..Page::default() })?;

        let end = ImageEnd {
            initialized: self.initialized,
            generation: self.blocks.generation,
            snapshots_made: self.snapshots.made,
            deleted_inodes: self.deleted.iter().map(|inode| inode.number()).collect(),
            released_versions: self
                .snapshots
                .released
                .iter()
                .map(|version| version.number())
                .collect(),
            workers: self.workers.encode_to_vec(),
            feature_level: self.feature_level,
            losses: self.blocks.losses.clone(),
        };
        write_page(out, &Page { end: Some(end), ..Page::default() })
    }

    fn image_of_block(&self, handle: BlockHandle) -> ImageBlock {
        let (block, construction) = (self.blocks.get(handle), self.blocks.construction(handle));
        ImageBlock {
            reuses: 0,
            generation: block.generation,
            length: block.length,
            pipeline: construction
                .map(|construction| Pipeline { data_nodes: construction.pipeline.clone() }),
            copy_of: construction
                .and_then(|construction| construction.copy_of)
                .map_or(0, BlockHandle::number),
            lineage: self.blocks.lineages.get(&handle).copied(),
        }
    }

    fn image_of_inode(&self, handle: InodeHandle, attributes: u32) -> ImageInode {
        let view = self.view(Node::Live(handle));
        ImageInode {
            reuses: 0,
            name: Bytes::copy_from_slice(view.name),
            attributes,
            modified_ms: view.modified_ms,
            accessed_ms: view.accessed_ms,
            is_directory: view.is_directory,
            parts: match self.directory(handle) {
                Some(directory) => directory.children.iter().map(InodeHandle::number).collect(),
                None => self.blocks_of(handle).iter().map(|block| block.number()).collect(),
            },
            quota: Some(self.quota(Node::Live(handle))).filter(|quota| *quota != Quota::default()),
            lease: self.lease(handle).cloned(),
        }
    }

    fn image_of_version(
        &self,
        version: &Version,
        number_of: impl Fn(AttributesHandle) -> u32,
    ) -> ImageVersion {
        let payer = version.payer.0;
        let frozen = match &version.state {
            VersionState::Unchanged(inode) => {
                return ImageVersion {
                    payer,
                    inode_id: self.id(*inode).0,
                    frozen: None,
                    length: 0,
                };
            }
            VersionState::Frozen(frozen) => &self.snapshots.frozen[*frozen],
        };
        let (parts, quota, length) = match &frozen.content {
            FrozenContent::File { blocks, length } => {
                (blocks.iter().map(|block| block.number()).collect(), None, *length)
            }
            FrozenContent::Directory { children, quota } => {
                (children.iter().map(|child| child.number()).collect(), Some(*quota), 0)
            }
        };
        let inode = ImageInode {
            name: Bytes::copy_from_slice(&frozen.name),
            attributes: number_of(frozen.attributes),
            modified_ms: frozen.modified_ms,
            accessed_ms: frozen.accessed_ms,
            is_directory: quota.is_some(),
            parts,
            quota,
            ..ImageInode::default()
        };
        ImageVersion { payer, inode_id: frozen.id.0, frozen: Some(inode), length }
    }
}

fn write_pages<T>(
    out: &mut dyn Write,
    mut entries: impl Iterator<Item = T>,
    page: impl Fn(Vec<T>) -> Page,
) -> io::Result<()> {
    loop {
        let some: Vec<_> = entries.by_ref().take(PAGE_ENTRIES).collect();
        if some.is_empty() {
            return Ok(());
        }
        write_page(out, &page(some))?;
    }
}

fn write_page(out: &mut dyn Write, page: &Page) -> io::Result<()> {
    let bytes = page.encode_to_vec();
    out.write_all(&u32::try_from(bytes.len()).map_err(io::Error::other)?.to_le_bytes())?;
    out.write_all(&bytes)
}
