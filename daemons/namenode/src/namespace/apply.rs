//! Applies edits. The active NameNode and its standbys run this same code.

use std::io;

use prost::Message;

use super::{
    BlockEvent, BlockId, InodeHandle, InodeId, MAX_NAME_BYTES, Namespace, Node, Snapshot,
    inconsistent, name_order,
    tree::{Content, Directory, Inode},
};
use crate::proto::{self, edit::Kind as Edit};

impl Namespace {
    /// An error means that the edit does not fit this state, which is then of no further use.
    pub fn apply(&mut self, edit: &Edit) -> io::Result<()> {
        if let Edit::RaiseFeatureLevel(edit) = edit {
            return self.set_feature_level(edit.level);
        }
        self.try_apply(edit).ok_or_else(|| inconsistent(format_args!("cannot apply {edit:?}")))
    }

    fn try_apply(&mut self, edit: &Edit) -> Option<()> {
        match edit {
            Edit::Initialize(_) => self.initialized = true,
            Edit::Create(create) => self.create(create)?,
            Edit::Delete(delete) => {
                let inode = self.inode(delete.id)?;
                let roots: Vec<_> = self
                    .snapshot_roots()
                    .map(|(root, _)| root)
                    .filter(|&root| self.is_within(root, inode))
                    .collect();
                roots.into_iter().try_for_each(|root| self.forbid_snapshots(root))?;
                self.unlink(inode, self.parent(inode)?, delete.time_ms);
                self.deleted.push(inode);
            }
            Edit::Reap(reap) => self.reap(reap.steps),
            Edit::Move(edit) => {
                let (inode, parent) =
                    (self.inode(edit.id)?, self.free_place(edit.parent, &edit.name)?);
                let old_parent = self.parent(inode).filter(|_| !self.is_within(parent, inode))?;
                self.preserve(inode);
                self.unlink(inode, old_parent, edit.time_ms);
                self.names.remove(self.inodes[inode].name);
                self.inodes[inode].name = self.names.insert(edit.name.as_bytes());
                self.link(inode, parent, edit.time_ms);
            }
            Edit::SetAttributes(edit) => {
                self.set_attributes(self.inode(edit.id)?, edit.attributes.as_ref()?)
            }
            Edit::SetTimes(edit) => {
                let inode = self.inode(edit.id)?;
                self.preserve(inode);
                let inode = &mut self.inodes[inode];
                inode.modified_ms = edit.modified_ms.unwrap_or(inode.modified_ms);
                inode.accessed_ms = edit.accessed_ms.unwrap_or(inode.accessed_ms);
            }
            Edit::SetQuota(edit) => {
                let inode = self.inode(edit.id)?;
                self.preserve(inode);
                self.directory_mut(inode)?.quota = edit.quota?;
            }
            Edit::SetLease(edit) => {
                drop(self.leases.insert(self.file(edit.id)?, edit.lease.clone()?))
            }
            Edit::AddBlock(edit) => {
                let file = self.file(edit.file)?;
                self.change(file, |namespace| {
                    let mut blocks = namespace.take_blocks(file);
                    blocks.push(namespace.blocks.add(edit.block.as_ref()?, file, None)?);
                    namespace.put_blocks(file, blocks);
                    Some(())
                })?;
            }
            Edit::UpdateBlock(edit) => {
                let state = edit.block.as_ref()?;
                let block = self.blocks.find(BlockId::new(state.id))?;
                match self.blocks.get(block).file {
                    Some(file) => {
                        self.change(file, |namespace| namespace.update_block(block, state))
                    }
                    None => self.update_block(block, state),
                }
            }
            Edit::Truncate(edit) => {
                let file = self.file(edit.file)?;
                self.change(file, |namespace| namespace.truncate(file, edit))?;
            }
            Edit::Close(edit) => {
                let file = self.file(edit.id)?;
                self.preserve(file);
                self.leases.remove(&file)?;
                self.inodes[file].modified_ms = edit.time_ms;
            }
            Edit::Concat(edit) => self.concat(edit)?,
            Edit::UseGeneration(edit) => {
                self.blocks.generation = self.blocks.generation.max(edit.generation)
            }
            Edit::SkipLost(edit) => self.blocks.skip(edit).ok()?,
            Edit::AllowSnapshots(edit) => {
                let directory =
                    self.inode(edit.directory).filter(|&inode| self.directory(inode).is_some())?;
                match edit.allowed {
                    true => drop(self.snapshots.roots.entry(directory).or_default()),
                    false => self.forbid_snapshots(directory)?,
                }
            }
            Edit::CreateSnapshot(edit) => {
                let directory = self.inode(edit.directory)?;
                let top = self.watch(&[directory], InodeId::new(edit.directory))[0];
                let snapshot = Snapshot {
                    id: self.snapshots.made,
                    name: edit.name.clone(),
                    time_ms: edit.time_ms,
                    top,
                };
                self.snapshots.made = self.snapshots.made.checked_add(1)?;
                self.put_snapshot(directory, snapshot)?;
            }
            Edit::DeleteSnapshot(edit) => {
                let snapshot = self.take_snapshot(self.inode(edit.directory)?, &edit.name)?;
                self.snapshots.released.push(snapshot.top);
            }
            Edit::RenameSnapshot(edit) => {
                let directory = self.inode(edit.directory)?;
                let snapshot = self.take_snapshot(directory, &edit.name)?;
                self.put_snapshot(
                    directory,
                    Snapshot { name: edit.new_name.clone(), time_ms: edit.time_ms, ..snapshot },
                )?;
            }
            Edit::SetWorkers(edit) => self.workers = Message::decode(&edit.list[..]).ok()?,
            Edit::RaiseFeatureLevel(_) => return None,
        }
        Some(())
    }

    fn inode(&self, id: u64) -> Option<InodeHandle> {
        self.find(InodeId::new(id))
    }

    fn file(&self, id: u64) -> Option<InodeHandle> {
        self.inode(id).filter(|&inode| self.directory(inode).is_none())
    }

    /// The directory `parent`, if it can take an entry called `name`.
    fn free_place(&self, parent: u64, name: &str) -> Option<InodeHandle> {
        let parent = self.inode(parent).filter(|&inode| self.directory(inode).is_some())?;
        ((1..=MAX_NAME_BYTES).contains(&name.len())
            && self.child(Node::Live(parent), name.as_bytes()).is_none())
        .then_some(parent)
    }

    fn create(&mut self, edit: &proto::Create) -> Option<()> {
        let parent = self.free_place(edit.parent, &edit.name)?;
        let (content, accessed_ms) = match edit.lease {
            Some(_) => (Content::NoBlocks, edit.time_ms),
            None => (Content::Directory(self.directories.insert(Directory::empty())), 0),
        };
        let (name, attributes) = (
            self.names.insert(edit.name.as_bytes()),
            self.attributes.intern(edit.attributes.as_ref()?),
        );
        let inode = Inode {
            parent: None,
            name,
            attributes,
            modified_ms: edit.time_ms,
            accessed_ms,
            content,
        };
        let inode = self.inodes.insert_as(InodeId::new(edit.id), inode)?;
        self.leases.extend(edit.lease.clone().map(|lease| (inode, lease)));
        self.link(inode, parent, edit.time_ms);
        Some(())
    }

    fn set_attributes(&mut self, inode: InodeHandle, attributes: &proto::Attributes) {
        if attributes.replication != self.attributes(inode).replication {
            let blocks = self.blocks_of(inode).to_vec();
            self.blocks.events.extend(blocks.into_iter().map(BlockEvent::Rewanted));
        }
        self.change(inode, |namespace| {
            let new = namespace.attributes.intern(attributes);
            namespace
                .attributes
                .release(std::mem::replace(&mut namespace.inodes[inode].attributes, new));
        });
    }

    fn truncate(&mut self, file: InodeHandle, edit: &proto::Truncate) -> Option<()> {
        let mut blocks = self.take_blocks(file);
        let dropped =
            blocks.split_off(Some(edit.blocks_kept as usize).filter(|&kept| kept <= blocks.len())?);
        if let Some(tail) = &edit.tail {
            let source = *dropped.first()?;
            self.pin_source(source, self.attributes(file).replication)?;
            blocks.push(self.blocks.add(tail, file, Some(source))?);
        }
        self.put_blocks(file, blocks);
        dropped.into_iter().for_each(|block| self.disown_block(block));
        Some(())
    }

    fn concat(&mut self, edit: &proto::Concat) -> Option<()> {
        let (target, mut moved) = (self.file(edit.target)?, Vec::new());
        for &source in &edit.sources {
            let source = self.file(source)?;
            moved.extend(self.change(source, |namespace| namespace.take_blocks(source)));
        }
        self.change(target, |namespace| {
            for &block in &moved {
                namespace.blocks.all[block].file = Some(target);
                namespace.blocks.events.push(BlockEvent::Rewanted(block));
            }
            let blocks = [namespace.take_blocks(target), moved].concat();
            namespace.put_blocks(target, blocks);
        });
        Some(())
    }

    fn forbid_snapshots(&mut self, directory: InodeHandle) -> Option<()> {
        self.snapshots.roots.remove(&directory)?.is_empty().then_some(())
    }

    fn put_snapshot(&mut self, directory: InodeHandle, snapshot: Snapshot) -> Option<()> {
        let snapshots = self.snapshots.roots.get_mut(&directory)?;
        let place = snapshots
            .binary_search_by(|other| name_order(other.name.as_bytes(), snapshot.name.as_bytes()))
            .err()?;
        snapshots.insert(place, snapshot);
        Some(())
    }

    fn take_snapshot(&mut self, directory: InodeHandle, name: &str) -> Option<Snapshot> {
        let snapshots = self.snapshots.roots.get_mut(&directory)?;
        Some(snapshots.remove(snapshots.iter().position(|snapshot| snapshot.name == name)?))
    }
}
