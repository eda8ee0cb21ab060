//! Reads a checkpoint, and believes none of its references until they are checked.

use std::{
    io::{self, BufRead, Read},
    panic::resume_unwind,
    sync::mpsc,
    thread,
};

use bytes::Bytes;
use howdah_runtime::disk::Format;
use prost::Message;

use super::{
    BlockHandle, Construction, IMAGE, InodeHandle, InodeId, MAX_NAME_BYTES, Namespace, ROOT,
    Snapshot, Totals,
    arena::Handle,
    attributes::AttributesHandle,
    blocks::Block,
    children::Children,
    inconsistent, name_order,
    snapshots::{Frozen, FrozenContent, Version, VersionHandle, VersionState},
    tree::{Content, Directory, Inode},
};
use crate::proto::{ImageBlock, ImageEnd, ImageInode, ImageSnapshotRoot, ImageVersion, Page};

const QUEUED_PAGES: usize = 16;

impl Namespace {
    pub fn load(input: &mut dyn BufRead) -> io::Result<Self> {
        let mut header = [0; Format::HEADER_BYTES];
        input.read_exact(&mut header)?;
        IMAGE.check(&header)?;
        // Decoding takes about as long as building, so each gets a thread.
        let (pages, decoded) = mpsc::sync_channel(QUEUED_PAGES);
        thread::scope(|scope| {
            let building = scope.spawn(|| Loader::default().build(decoded));
            loop {
                let page = read_page(input);
                let is_last = !page.as_ref().is_ok_and(|page| page.end.is_none());
                if pages.send(page).is_err() || is_last {
                    return building.join().unwrap_or_else(|panic| resume_unwind(panic));
                }
            }
        })
    }
}

fn read_page(input: &mut dyn BufRead) -> io::Result<Page> {
    let (mut length, mut bytes) = ([0; 4], Vec::new());
    input.read_exact(&mut length)?;
    let length = u64::from(u32::from_le_bytes(length));
    if input.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(Page::decode(Bytes::from(bytes))?)
}

#[derive(Default)]
struct Loader {
    namespace: Namespace,
    /// By their numbers in the image, less one.
    attributes: Vec<AttributesHandle>,
}

impl Loader {
    fn build(mut self, pages: mpsc::Receiver<io::Result<Page>>) -> io::Result<Namespace> {
        loop {
            let mut page = pages.recv().map_err(io::Error::other)??;
            let end = page.end.take();
            self.add_page(page)
                .ok_or_else(|| inconsistent("an entry of the checkpoint refers to nothing"))?;
            if let Some(end) = end {
                return self.finish(end);
            }
        }
    }

    fn add_page(&mut self, page: Page) -> Option<()> {
        self.attributes
            .extend(page.attributes.iter().map(|set| self.namespace.attributes.intern(set)));
        page.blocks.into_iter().for_each(|block| self.add_block(block));
        page.inodes.into_iter().try_for_each(|inode| self.add_inode(inode))?;
        page.versions.into_iter().try_for_each(|version| self.add_version(version))?;
        page.snapshot_roots.into_iter().try_for_each(|root| self.add_snapshot_root(root))?;
        page.answers.iter().for_each(|answer| self.namespace.answers.insert(answer));
        Some(())
    }

    fn add_block(
        &mut self,
        ImageBlock { reuses, generation, length, pipeline, copy_of, lineage }: ImageBlock,
    ) {
        let blocks = &mut self.namespace.blocks;
        let block =
            Block { generation, length, file: None, is_under_construction: pipeline.is_some() };
        let handle = blocks.all.push_slot(reuses, Some(block).filter(|_| generation > 0));
        blocks.lineages.extend(handle.zip(lineage));
        if let Some((handle, pipeline)) = handle.zip(pipeline) {
            blocks.constructions.insert(
                handle,
                Construction {
                    pipeline: pipeline.data_nodes,
                    copy_of: Handle::from_number(copy_of),
                },
            );
        }
    }

    fn add_inode(&mut self, image: ImageInode) -> Option<()> {
        let Some(number) = image.attributes.checked_sub(1) else {
            self.namespace.inodes.push_slot(image.reuses, None);
            return Some(());
        };
        let namespace = &mut self.namespace;
        let inode = Inode {
            parent: None,
            name: namespace
                .names
                .insert(Some(&image.name).filter(|name| name.len() <= MAX_NAME_BYTES)?),
            attributes: namespace.attributes.share(*self.attributes.get(number as usize)?),
            modified_ms: image.modified_ms,
            accessed_ms: image.accessed_ms,
            content: Content::NoBlocks,
        };
        let handle = namespace.inodes.push_slot(image.reuses, Some(inode))?;
        if image.is_directory {
            let children: Vec<_> =
                image.parts.into_iter().map(Handle::from_number).collect::<Option<_>>()?;
            let directory = Directory {
                children: Children::from_sorted(&children),
                quota: image.quota.unwrap_or_default(),
                ..Directory::empty()
            };
            namespace.inodes[handle].content =
                Content::Directory(namespace.directories.insert(directory));
        } else {
            let mut claim = |number| {
                let block = namespace.blocks.numbered(number)?;
                let owner = namespace.blocks.all[block].file;
                namespace.blocks.all[block].file = Some(handle);
                owner.is_none().then_some(block)
            };
            let blocks = image.parts.into_iter().map(&mut claim).collect::<Option<_>>()?;
            namespace.put_blocks(handle, blocks);
            namespace.leases.extend(image.lease.map(|lease| (handle, lease)));
        }
        Some(())
    }

    fn add_version(&mut self, image: ImageVersion) -> Option<()> {
        let (namespace, id, payer) =
            (&mut self.namespace, InodeId::new(image.inode_id), InodeId::new(image.payer));
        let state = match image.frozen {
            _ if id == InodeId::NONE => None,
            None => Some(VersionState::Unchanged(namespace.inodes.find(id)?)),
            Some(inode) => {
                let parts = inode.parts.into_iter();
                let content = if inode.is_directory {
                    FrozenContent::Directory {
                        children: parts.map(Handle::from_number).collect::<Option<_>>()?,
                        quota: inode.quota?,
                    }
                } else {
                    let blocks = parts
                        .map(|number| namespace.blocks.numbered(number))
                        .collect::<Option<_>>()?;
                    FrozenContent::File { blocks, length: image.length }
                };
                let attributes = *self.attributes.get(inode.attributes.checked_sub(1)? as usize)?;
                let (modified_ms, accessed_ms) = (inode.modified_ms, inode.accessed_ms);
                let frozen = Frozen {
                    id,
                    name: inode.name[..].into(),
                    attributes,
                    modified_ms,
                    accessed_ms,
                    content,
                };
                namespace.hold_parts(&frozen, payer);
                Some(VersionState::Frozen(namespace.snapshots.frozen.insert(frozen)))
            }
        };
        let version = namespace
            .snapshots
            .versions
            .push_slot(0, state.map(|state| Version { holders: 0, payer, state }));
        if let Some(version) = version
            && let VersionState::Unchanged(inode) = namespace.snapshots.versions[version].state
        {
            namespace.snapshots.watched.set(inode.index(), Some(version)).is_none().then_some(())?;
        }
        Some(())
    }

    fn add_snapshot_root(&mut self, image: ImageSnapshotRoot) -> Option<()> {
        let namespace = &mut self.namespace;
        let root = namespace
            .inodes
            .occupied(image.directory)
            .filter(|&inode| namespace.directory(inode).is_some())?;
        let snapshots = image.snapshots.into_iter().map(|snapshot| {
            let top = namespace.snapshots.versions.occupied(snapshot.version)?;
            Some(Snapshot { id: snapshot.id, name: snapshot.name, time_ms: snapshot.time_ms, top })
        });
        let snapshots = snapshots.collect::<Option<_>>()?;
        namespace.snapshots.roots.insert(root, snapshots).is_none().then_some(())
    }

    fn finish(self, end: ImageEnd) -> io::Result<Namespace> {
        let Self { mut namespace, attributes } = self;
        attributes.into_iter().for_each(|set| namespace.attributes.release(set));
        (namespace.initialized, namespace.blocks.generation, namespace.snapshots.made) =
            (end.initialized, end.generation, end.snapshots_made);
        namespace.set_feature_level(end.feature_level)?;
        namespace.blocks.set_losses(end.losses)?;
        namespace.workers = Message::decode(&end.workers[..])?;
        namespace
            .link_inodes(&end.deleted_inodes)
            .ok_or_else(|| inconsistent("the checkpoint's inodes are not a tree"))?;
        namespace
            .count_holders(&end.released_versions)
            .ok_or_else(|| inconsistent("the checkpoint's snapshots are not trees"))?;
        namespace
            .pin_copied_blocks()
            .ok_or_else(|| inconsistent("a block of the checkpoint belongs to nothing"))?;
        Ok(namespace)
    }
}

impl Namespace {
    /// Sets parents and totals.
    fn link_inodes(&mut self, deleted: &[u32]) -> Option<()> {
        self.deleted =
            deleted.iter().map(|&number| self.inodes.occupied(number)).collect::<Option<_>>()?;
        self.inodes.get(ROOT).and_then(|_| self.directory(ROOT))?;
        let mut seen = vec![false; self.inodes.slots() as usize];
        let mut visit = |inode: InodeHandle| {
            (!std::mem::replace(seen.get_mut(inode.index())?, true)).then_some(inode)
        };
        let mut order: Vec<_> = std::iter::once(ROOT)
            .chain(self.deleted.iter().copied())
            .map(&mut visit)
            .collect::<Option<_>>()?;
        let (mut next, mut reached) = (0, order.len());
        while let Some(&parent) = order.get(next) {
            next += 1;
            let children: Vec<_> = self
                .directory(parent)
                .into_iter()
                .flat_map(|directory| directory.children.iter())
                .collect();
            let mut files = Totals::NONE;
            for &child in &children {
                self.inodes.get(visit(child)?)?;
                self.inodes[child].parent = Some(parent);
                match self.directory(child) {
                    Some(_) => order.push(child),
                    None => files = files + self.totals(child),
                }
            }
            children
                .is_sorted_by(|&a, &b| name_order(self.name(a), self.name(b)).is_lt())
                .then_some(())?;
            reached += children.len();
            self.directory_mut(parent)
                .into_iter()
                .for_each(|directory| directory.totals = directory.totals + files);
        }
        for inode in order.into_iter().rev() {
            let totals = self.totals(inode);
            if let Some(parent) = self.parent(inode).and_then(|parent| self.directory_mut(parent)) {
                parent.totals = parent.totals + totals;
            }
        }
        (reached == self.inodes.len()
            && self.snapshot_roots().all(|(root, _)| self.is_linked(root)))
        .then_some(())
    }

    fn count_holders(&mut self, released: &[u32]) -> Option<()> {
        let snapshots = &mut self.snapshots;
        snapshots.released = released
            .iter()
            .map(|&number| snapshots.versions.occupied(number))
            .collect::<Option<_>>()?;
        let children = |version: &Version| match version.state {
            VersionState::Frozen(frozen) => match &snapshots.frozen[frozen].content {
                FrozenContent::Directory { children, .. } => children.to_vec(),
                FrozenContent::File { .. } => Vec::new(),
            },
            VersionState::Unchanged(_) => Vec::new(),
        };
        let mut holds: Vec<VersionHandle> =
            snapshots.roots.values().flatten().map(|snapshot| snapshot.top).collect();
        holds.extend(&snapshots.released);
        let mut holders = vec![0; snapshots.versions.slots() as usize];
        for held in snapshots
            .versions
            .iter()
            .flat_map(|(_, version)| children(version))
            .chain(holds.iter().copied())
        {
            snapshots.versions.get(held)?;
            holders[held.index()] += 1;
        }
        // Giving up every hold must free every version, which it would not with a cycle.
        let mut freed = 0;
        while let Some(held) = holds.pop() {
            let version = &mut snapshots.versions[held];
            version.holders += 1;
            if version.holders == holders[held.index()] {
                freed += 1;
                holds.extend(children(version));
            }
        }
        (freed == snapshots.versions.len()).then_some(())
    }

    fn pin_copied_blocks(&mut self) -> Option<()> {
        let copies: Vec<(BlockHandle, BlockHandle)> = self
            .blocks
            .constructions()
            .filter_map(|(block, construction)| Some((block, construction.copy_of?)))
            .collect();
        for (block, source) in copies {
            self.blocks.all.get(source).filter(|source| !source.is_under_construction)?;
            self.pin_source(source, self.replication_of(block) as u32)?;
        }
        self.blocks.all.iter().all(|(block, _)| !self.is_unused(block)).then_some(())
    }
}
