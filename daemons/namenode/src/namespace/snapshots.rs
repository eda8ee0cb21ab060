//! Snapshots, copied lazily.
//!
//! A snapshot holds a version of its directory. A version starts out as a mere pointer to the live
//! inode, which is then "watched". Just before a watched inode or anything below it changes, its
//! version is frozen into a copy, and a frozen directory holds versions of its children in turn.
//! So taking a snapshot costs nothing, and snapshots share all that is unchanged between them.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    BlockHandle, InodeHandle, InodeId, Namespace, Totals,
    arena::{Arena, Handle},
    attributes::AttributesHandle,
    pins::{Hold, Tally},
    sparse::Sparse,
};
use crate::proto::Quota;

pub(crate) type VersionHandle = Handle<Version>;

pub(crate) struct Snapshot {
    pub id: u32,
    pub name: String,
    pub time_ms: u64,
    pub(super) top: VersionHandle,
}

#[repr(Rust, packed(4))]
pub(crate) struct Version {
    pub(super) holders: u32,
    /// The directory whose snapshot first needed it.
    pub(super) payer: InodeId,
    pub(super) state: VersionState,
}

const _: () = assert!(
    size_of::<Option<Version>>() == 20,
    "a freeze fills one for each entry, under the lock"
);

#[derive(Clone, Copy)]
pub(super) enum VersionState {
    Unchanged(InodeHandle),
    Frozen(Handle<Frozen>),
}

pub(super) struct Frozen {
    pub id: InodeId,
    pub name: Box<[u8]>,
    pub attributes: AttributesHandle,
    pub modified_ms: u64,
    pub accessed_ms: u64,
    pub content: FrozenContent,
}

pub(super) enum FrozenContent {
    /// The last block may have grown past `length` since. No other may grow.
    File {
        blocks: Box<[BlockHandle]>,
        length: u64,
    },
    Directory {
        children: Box<[VersionHandle]>,
        quota: Quota,
    },
}

/// The frozen versions of one inode.
struct Copies {
    payers: Tally<InodeId>,
    /// One file, or one directory.
    totals: Totals,
}

#[derive(Default)]
pub(super) struct Snapshots {
    /// The directories that allow snapshots, and theirs in the order of names.
    pub roots: BTreeMap<InodeHandle, Vec<Snapshot>>,
    pub versions: Arena<Version>,
    pub frozen: Arena<Frozen>,
    /// By inode.
    pub watched: Sparse<Option<VersionHandle>>,
    /// Holds that are given up, but not yet counted down.
    pub released: Vec<VersionHandle>,
    pub made: u32,
    copies: BTreeMap<InodeId, Copies>,
    /// What exists only in snapshots, by payer.
    retained: HashMap<InodeId, Totals>,
}

impl Snapshots {
    pub fn charge(&mut self, payer: InodeId, change: Totals) {
        let total = self.retained.remove(&payer).unwrap_or_default() + change;
        if total != Totals::NONE {
            self.retained.insert(payer, total);
        }
    }

    /// The live inode is gone, so its name now counts against snapshots.
    pub fn note_freed(&mut self, id: InodeId) {
        if let Some((payer, totals)) = self.charge_for_name(id) {
            self.charge(payer, totals);
        }
    }

    /// The payer does not depend on the order of the copies, which a checkpoint does not keep.
    fn charge_for_name(&self, id: InodeId) -> Option<(InodeId, Totals)> {
        let Copies { payers, totals } = self.copies.get(&id)?;
        Some((payers.values().min()?, *totals))
    }
}

impl Namespace {
    /// `None` unless the directory allows snapshots.
    pub fn snapshots_of(&self, directory: InodeHandle) -> Option<&[Snapshot]> {
        self.snapshots.roots.get(&directory).map(Vec::as_slice)
    }

    pub fn snapshot_roots(&self) -> impl Iterator<Item = (InodeHandle, &[Snapshot])> {
        self.snapshots.roots.iter().map(|(&root, snapshots)| (root, snapshots.as_slice()))
    }

    pub fn snapshot(&self, directory: InodeHandle, name: &str) -> Option<&Snapshot> {
        self.snapshots_of(directory)?.iter().find(|snapshot| snapshot.name == name)
    }

    pub fn is_in_a_snapshot(&self, inode: InodeHandle) -> bool {
        self.snapshots.copies.contains_key(&self.id(inode))
            || self.lineage(inode).any(|inode| self.snapshots.watched.get(inode.index()).is_some())
    }

    /// What only the snapshots of `top`, and of directories below it, still hold.
    pub fn retained_within(&self, top: InodeHandle) -> Totals {
        let within = |payer: InodeId| {
            self.inodes.find(payer).is_some_and(|payer| self.is_within(payer, top))
        };
        self.snapshots
            .retained
            .iter()
            .filter(|(payer, _)| within(**payer))
            .fold(Totals::NONE, |sum, (_, totals)| sum + *totals)
    }

    /// Takes a hold on each of these different inodes as it is now.
    pub(super) fn watch(&mut self, inodes: &[InodeHandle], payer: InodeId) -> Box<[VersionHandle]> {
        let Snapshots { versions, watched, .. } = &mut self.snapshots;
        // In three passes, so that the table's cache misses overlap.
        let known: Vec<_> = inodes.iter().map(|inode| watched.get(inode.index())).collect();
        let hold = |(known, &inode): (Option<VersionHandle>, _)| match known {
            Some(version) => {
                versions[version].holders += 1;
                version
            }
            None => versions.insert(Version {
                holders: 1,
                payer,
                state: VersionState::Unchanged(inode),
            }),
        };
        let held: Box<[_]> = known.into_iter().zip(inodes).map(hold).collect();
        for (inode, &version) in inodes.iter().zip(&held) {
            watched.set(inode.index(), Some(version));
        }
        held
    }

    /// Call before the inode changes.
    pub(super) fn preserve(&mut self, inode: InodeHandle) {
        if !self.snapshots.watched.is_empty() {
            // From the top, since freezing a directory is what makes its children watched.
            let lineage: Vec<_> = self.lineage(inode).collect();
            lineage.into_iter().rev().for_each(|inode| self.freeze(inode));
        }
    }

    pub(super) fn freeze(&mut self, inode: InodeHandle) {
        let Some(version) = self.snapshots.watched.set(inode.index(), None) else { return };
        let payer = self.snapshots.versions[version].payer;
        let content = match self.directory(inode) {
            Some(directory) => {
                let (mut children, quota) =
                    (Vec::with_capacity(directory.children.len()), directory.quota);
                children.extend(directory.children.iter());
                FrozenContent::Directory { children: self.watch(&children, payer), quota }
            }
            None => {
                let blocks = self
                    .blocks_of(inode)
                    .iter()
                    .copied()
                    .filter(|&block| self.blocks.get(block).length > 0);
                FrozenContent::File {
                    blocks: blocks.collect(),
                    length: self.blocks.length_of(self.blocks_of(inode)),
                }
            }
        };
        let live = &self.inodes[inode];
        let frozen = Frozen {
            id: self.id(inode),
            name: self.name(inode).into(),
            attributes: live.attributes,
            modified_ms: live.modified_ms,
            accessed_ms: live.accessed_ms,
            content,
        };
        self.hold_parts(&frozen, payer);
        self.snapshots.versions[version].state =
            VersionState::Frozen(self.snapshots.frozen.insert(frozen));
    }

    /// Counts a new frozen copy as a user of its attributes, its blocks and its name.
    pub(super) fn hold_parts(&mut self, frozen: &Frozen, payer: InodeId) {
        self.attributes.share(frozen.attributes);
        let replication = self.attributes.get(frozen.attributes).replication;
        let totals = match &frozen.content {
            FrozenContent::Directory { .. } => Totals::DIRECTORY,
            FrozenContent::File { blocks, length } => {
                let mut left = *length;
                for (block, hold) in holds(blocks, payer, replication) {
                    let held = if hold.is_last { left } else { self.blocks.get(block).length };
                    self.hold_block(block, hold, held);
                    left = left.saturating_sub(held);
                }
                Totals::FILE
            }
        };
        self.change_copies(frozen.id, totals, |payers| payers.add(payer));
    }

    /// Changes who holds copies of an inode, keeping right what they are charged for its name.
    fn change_copies(
        &mut self,
        id: InodeId,
        totals: Totals,
        change: impl FnOnce(&mut Tally<InodeId>),
    ) {
        let (is_freed, snapshots) = (self.inodes.find(id).is_none(), &mut self.snapshots);
        if let Some((payer, totals)) = snapshots.charge_for_name(id).filter(|_| is_freed) {
            snapshots.charge(payer, Totals::NONE - totals);
        }
        let copies =
            snapshots.copies.entry(id).or_insert(Copies { payers: Tally::default(), totals });
        change(&mut copies.payers);
        if copies.payers.is_empty() {
            snapshots.copies.remove(&id);
        } else if is_freed {
            snapshots.note_freed(id);
        }
    }

    /// Gives up one hold. The last frees the version, and queues its own holds to be given up.
    pub(super) fn release(&mut self, version: VersionHandle) {
        self.snapshots.versions[version].holders -= 1;
        if self.snapshots.versions[version].holders > 0 {
            return;
        }
        let Version { payer, state, .. } = self.snapshots.versions.remove(version);
        let frozen = match state {
            VersionState::Unchanged(inode) => {
                self.snapshots.watched.set(inode.index(), None);
                return;
            }
            VersionState::Frozen(frozen) => self.snapshots.frozen.remove(frozen),
        };
        let replication = self.attributes.get(frozen.attributes).replication;
        self.attributes.release(frozen.attributes);
        let totals = match frozen.content {
            FrozenContent::Directory { children, .. } => {
                self.snapshots.released.extend(children);
                Totals::DIRECTORY
            }
            FrozenContent::File { blocks, .. } => {
                for (block, hold) in holds(&blocks, payer, replication) {
                    self.release_block(block, hold);
                }
                Totals::FILE
            }
        };
        self.change_copies(frozen.id, totals, |payers| payers.remove(payer));
    }
}

fn holds(
    blocks: &[BlockHandle],
    payer: InodeId,
    replication: u32,
) -> impl Iterator<Item = (BlockHandle, Hold)> {
    blocks.iter().zip(1..).map(move |(&block, place)| {
        (block, Hold { payer, replication, is_last: place == blocks.len() })
    })
}
