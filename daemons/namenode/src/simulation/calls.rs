//! Random calls, valid and not, and a client that writes.

use std::time::Duration;

use howdah_runtime::control::hdfs::{Block, ReplicaState};
use rand::{RngExt, seq::IndexedRandom};

use super::{BLOCK_BYTES, World, data_node::replica, describe};
use crate::{
    error::{Kind, Result},
    namespace::{BlockHandle, InodeHandle, InodeId, Node},
    ops::{
        AclChange, BlockRef, Change, Modes, NewFile, OpenFile, Preferences, QuotaChange, User,
        XattrWrite,
    },
    proto::{AclEntry, Xattr},
};

const MODES: Modes = Modes { masked: 0o777, unmasked: None };

impl World {
    pub(super) fn random_path(&mut self) -> String {
        let depth = self.random.random_range(1..=3);
        (0..depth)
            .map(|level| {
                *["/a", "/b", "/c", "/é", "/dd", "/e"][..3 + level]
                    .choose(&mut self.random)
                    .unwrap()
            })
            .collect()
    }

    pub(super) fn random_call(&mut self) {
        let (path, other, number) =
            (self.random_path(), self.random_path(), self.random.random_range(0..1000u32));
        let user = User { name: "ann", is_super: !number.is_multiple_of(5), ..User::SYSTEM };
        let (top, name) = (path[..2].to_owned(), format!("s{}", number % 3));
        let pick = self.random.random_range(0..24);
        let _refused: Result<()> = match pick {
            0..4 => {
                self.write(&path, None, (number % 3 + 1, number.into()), !number.is_multiple_of(7))
            }
            4..6 => self
                .change(user, |it| it.append(&path, "writer", number.is_multiple_of(4)))
                .and_then(|file| self.write(&path, Some(file), (0, number.into()), number > 100)),
            20..22 => self.take_snapshot(user, &top, &name),
            _ => self.change(user, |change| match pick {
                6..9 => change.make_directories(&path, MODES, true),
                9 => change.delete(&path, number > 100).map(drop),
                10..12 => change.rename(&path, &other).map(drop),
                12 => change.rename_strictly(&path, &other, true, false),
                13 => change
                    .truncate(&path, u64::from(number % 6) * BLOCK_BYTES / 2, "cutter")
                    .map(drop),
                14 => change.concat(&path, &[format!("{}/b", path.rsplit_once('/').unwrap().0)]),
                15 => change.set_replication(&path, number % 4 + 1).map(drop),
                16 => change.recover_lease(&path).map(drop),
                17 => change.set_xattr(
                    &path,
                    Xattr { name: "user.x".into(), value: vec![number as u8] },
                    XattrWrite { may_create: true, may_replace: true },
                ),
                18 => change.change_acl(
                    &path,
                    AclChange::Merge(vec![AclEntry {
                        is_default: number < 500,
                        kind: 0,
                        name: Some("bob".into()),
                        bits: number,
                    }]),
                ),
                19 => change.set_quota(
                    &path,
                    QuotaChange::Set((number % 30 + 2).into()),
                    QuotaChange::Keep,
                ),
                22 => change.delete_snapshot(&top, &name),
                _ => change.set_times(&path, Some(number.into()), None),
            }),
        };
        let namespace = &self.name_nodes[0].namespace;
        for snapshot in namespace.snapshot_roots().flat_map(|(_, snapshots)| snapshots) {
            self.snapshots
                .entry(snapshot.id)
                .or_insert_with(|| describe(namespace, namespace.top_of(snapshot), false));
        }
    }

    /// Tries a second time, once the DataNodes have said how long the open blocks are.
    fn take_snapshot(&mut self, user: User, root: &str, name: &str) -> Result<()> {
        let mut unmeasured = Default::default();
        let mut attempt = |change: &mut Change| {
            change.allow_snapshots(root, true)?;
            change.create_snapshot(root, name, &mut unmeasured).map(drop)
        };
        match self.change(user, &mut attempt) {
            Err(refusal) if refusal.kind == Kind::Retriable => {
                self.run_for(Duration::from_millis(20));
                self.change(user, attempt)
            }
            outcome => outcome,
        }
    }

    /// Writes up to three blocks to a new file, or to one just opened. The writer may die before it closes.
    pub(super) fn write(
        &mut self,
        path: &str,
        opened: Option<InodeHandle>,
        (replication, size): (u32, u64),
        closes: bool,
    ) -> Result<()> {
        let new = NewFile {
            path,
            modes: MODES,
            client: "writer",
            may_create: true,
            may_overwrite: true,
            make_parents: true,
            replication,
            block_size: BLOCK_BYTES,
        };
        let inode = opened
            .map_or_else(|| self.change(User::SYSTEM, |change| change.create_file(&new)), Ok)?;
        let namespace = &self.active().namespace;
        let file = OpenFile { path, id: namespace.id(inode), client: "writer" };
        let reopened = namespace
            .blocks_of(inode)
            .last()
            .copied()
            .filter(|&last| namespace.blocks.get(last).is_under_construction);
        let (mut left, mut last) = (size % (3 * BLOCK_BYTES), None);
        if let Some(block) = reopened {
            let (id, state, pipeline) =
                (namespace.blocks.id(block), namespace.blocks.get(block), self.pipeline(block));
            let nodes: Vec<_> = pipeline
                .into_iter()
                .filter(|&node| self.data_nodes[node].is_up)
                .map(|node| node.to_string())
                .collect();
            self.change(User::SYSTEM, |change| {
                let generation = change.next_generation_of(id, file.client)?;
                change.update_pipeline(
                    file.client,
                    BlockRef { id, generation, length: state.length },
                    nodes,
                )
            })?;
            last = Some(self.fill(block, &mut left, closes));
        }
        while left > 0 {
            let block = self.change(User::SYSTEM, |change| {
                change.add_block(file, last, &Preferences::default())
            })?;
            last = Some(self.fill(block, &mut left, closes));
        }
        match last.filter(|_| !closes) {
            Some(last) => self.change(User::SYSTEM, |change| change.sync(file, Some(last.length))),
            None => {
                (0..self.data_nodes.len()).for_each(|node| self.deliver_reports(node, 0));
                self.change(User::SYSTEM, |change| change.complete(file, last).map(drop))
            }
        }
    }

    fn fill(&mut self, block: BlockHandle, left: &mut u64, closes: bool) -> BlockRef {
        let (id, state) =
            (self.active().namespace.blocks.id(block), self.active().namespace.blocks.get(block));
        let length = BLOCK_BYTES.min(state.length + *left);
        *left -= length - state.length;
        let stage =
            if closes || *left > 0 { ReplicaState::Finalized } else { ReplicaState::BeingWritten };
        for node in self.pipeline(block) {
            self.data_nodes[node].store(replica(
                Block { id: id.0 as i64, generation: state.generation, length },
                stage,
            ));
        }
        BlockRef { id, generation: state.generation, length }
    }

    fn pipeline(&self, block: BlockHandle) -> Vec<usize> {
        self.active()
            .namespace
            .blocks
            .construction(block)
            .unwrap()
            .pipeline
            .iter()
            .map(|uuid| uuid.parse().unwrap())
            .collect()
    }

    pub(super) fn inode(&self, path: &str) -> (InodeId, Node) {
        let visit = crate::ops::Visit { namespace: &self.active().namespace, user: User::SYSTEM };
        let node = visit.walk(path).unwrap().target().unwrap();
        (visit.namespace.view(node).id, node)
    }
}
