//! Allowing, taking, renaming, deleting and comparing snapshots.

use std::time::Instant;

use jiff::Timestamp;

use super::{
    Change, Edit, Place, Purpose, Resolved, Subtree, Visit,
    access::READ,
    path::{SNAPSHOT_DIRECTORY, check_new_name, is_valid_name, live},
};
use crate::{
    error::{Result, refuse},
    namespace::{BlockHandle, BlockId, Difference, InodeHandle, RECOVERY, Snapshot},
    proto::{AllowSnapshots, CreateSnapshot, DeleteSnapshot, RenameSnapshot},
};

/// For each directory.
pub(crate) const MAX_SNAPSHOTS: usize = 1 << 16;

/// The blocks that were open when a snapshot was asked for, and whose length is yet to be measured.
/// Later blocks are not waited for, or busy writers could hold a snapshot off for ever.
#[derive(Default)]
pub(crate) struct Unmeasured(Option<(Instant, Vec<BlockId>)>);

impl Change<'_> {
    pub fn allow_snapshots(&mut self, path: &str, allowed: bool) -> Result<()> {
        self.user.require_super()?;
        let path = self.visit().resolve(path, Purpose::Create)?;
        let (directory, namespace, path) =
            (self.visit().directory(&path)?, self.namespace(), &path.text);
        match namespace.snapshots_of(directory) {
            snapshots if snapshots.is_some() == allowed => return Ok(()),
            Some(snapshots @ [_, ..]) => {
                return refuse!(
                    Snapshot,
                    "The directory {path} has snapshot(s). Please redo the operation after removing all {} of them.",
                    snapshots.len()
                );
            }
            _ => {}
        }
        let is_nested = |root: &InodeHandle| {
            allowed
                && (namespace.is_within(*root, directory) || namespace.is_within(directory, *root))
        };
        if let Some(root) = namespace.snapshot_roots().map(|(root, _)| root).find(is_nested) {
            let other = namespace.path(root);
            return refuse!(
                Snapshot,
                "Nested snapshottable directories not allowed: path={path}, {other} is already a snapshottable directory."
            );
        }
        self.edit(Edit::AllowSnapshots(AllowSnapshots {
            directory: namespace.id(directory).0,
            allowed,
        }));
        Ok(())
    }

    /// With no name, it is named after the time, which is returned. Every attempt at one call takes
    /// the same `unmeasured`.
    pub fn create_snapshot(
        &mut self,
        path: &str,
        name: &str,
        unmeasured: &mut Unmeasured,
    ) -> Result<u64> {
        let name = Self::snapshot_name(name, self.now.ms);
        let (root, snapshots) = self.visit().own_snapshots(path, || {
            if is_valid_name(&name) {
                check_new_name(&name, || path.into())
            } else {
                refuse!(InvalidPath, "Invalid snapshot name: {name:.300}")
            }
        })?;
        if snapshots >= MAX_SNAPSHOTS {
            return refuse!(
                Snapshot,
                "Failed to add snapshot: there are already {snapshots} snapshot(s), which is the limit"
            );
        }
        if self.namespace().snapshot(root, &name).is_some() {
            return refuse!(
                Snapshot,
                "Failed to add snapshot: there is already a snapshot with the same name \"{name}\"."
            );
        }
        self.measure_open_files(root, unmeasured)?;
        self.touch(root);
        self.edit(Edit::CreateSnapshot(CreateSnapshot {
            directory: self.namespace().id(root).0,
            name,
            time_ms: self.now.ms,
        }));
        Ok(self.now.ms)
    }

    /// A writer's `hsync` does not tell the NameNode how far it has come, so its DataNodes are asked.
    fn measure_open_files(&mut self, root: InodeHandle, unmeasured: &mut Unmeasured) -> Result<()> {
        let (since, open) = unmeasured.0.get_or_insert_with(|| {
            let blocks = &self.namespace().blocks;
            (self.now.instant, blocks.constructions().map(|(block, _)| blocks.id(block)).collect())
        });
        let mut awaited = None;
        open.retain(|&id| {
            let Some((block, file)) = self.written_block(id) else { return false };
            if !self.namespace().is_within(file, root) {
                // Its file may be moved in while the call waits.
                return true;
            }
            // A recovery may have chosen its length already, so its outcome is waited for.
            let is_recovering =
                self.namespace().lease(file).is_none_or(|lease| lease.holder == RECOVERY);
            let length = match is_recovering {
                true => None,
                false => self.state.replicas.measure(
                    &self.state.namespace,
                    block,
                    *since,
                    self.now.instant,
                ),
            };
            match length {
                Some(length) => self.note_length(block, length),
                None => awaited = Some(file),
            }
            length.is_none()
        });
        let Some(file) = awaited else { return Ok(()) };
        refuse!(
            Retriable,
            "The snapshot waits for the DataNodes of the open file {} to say how much of it is stored",
            self.namespace().path(file)
        )
    }

    /// The block and its file, while a writer may have added bytes that the namespace does not count.
    fn written_block(&self, id: BlockId) -> Option<(BlockHandle, InodeHandle)> {
        let blocks = &self.namespace().blocks;
        let block = blocks.find(id)?;
        blocks.construction(block).filter(|construction| construction.copy_of.is_none())?;
        Some((block, blocks.get(block).file?))
    }

    pub fn snapshot_name(given: &str, time_ms: u64) -> String {
        let time = Timestamp::from_millisecond(time_ms as i64).unwrap_or_default();
        if given.is_empty() {
            time.strftime("s%Y%m%d-%H%M%S%.3f").to_string()
        } else {
            given.to_owned()
        }
    }

    pub fn rename_snapshot(&mut self, path: &str, name: &str, new_name: &str) -> Result<()> {
        let (root, _) = self.visit().own_snapshots(path, || {
            match is_valid_name(new_name) && !new_name.is_empty() {
                true => check_new_name(new_name, || path.into()),
                false => refuse!(HadoopIllegalArgument, "Invalid snapshot name: {new_name:.300}"),
            }
        })?;
        if self.namespace().snapshot(root, name).is_none() {
            return refuse!(
                Snapshot,
                "The snapshot {name:.300} does not exist for directory {path}"
            );
        }
        if name != new_name {
            if self.namespace().snapshot(root, new_name).is_some() {
                return refuse!(
                    Snapshot,
                    "The snapshot {new_name} already exists for directory {path}"
                );
            }
            let (directory, time_ms) = (self.namespace().id(root).0, self.now.ms);
            self.edit(Edit::RenameSnapshot(RenameSnapshot {
                directory,
                name: name.into(),
                new_name: new_name.into(),
                time_ms,
            }));
        }
        Ok(())
    }

    pub fn delete_snapshot(&mut self, path: &str, name: &str) -> Result<()> {
        let (root, _) = self.visit().own_snapshots(path, || Ok(()))?;
        if self.namespace().snapshot(root, name).is_none() {
            return refuse!(
                Snapshot,
                "Cannot delete snapshot {name:.300} from path {path}: the snapshot does not exist."
            );
        }
        self.touch(root);
        self.edit(Edit::DeleteSnapshot(DeleteSnapshot {
            directory: self.namespace().id(root).0,
            name: name.into(),
        }));
        self.reap_some();
        Ok(())
    }
}

impl<'a> Visit<'a> {
    /// The directories that allow snapshots, and that the user owns or is a superuser of.
    pub fn snapshottable_directories(&self) -> impl Iterator<Item = (InodeHandle, &'a [Snapshot])> {
        let Self { namespace, user } = *self;
        namespace.snapshot_roots().filter(move |(root, _)| {
            user.is_super || namespace.attributes(*root).owner == user.name
        })
    }

    pub fn snapshots(&self, path: &str) -> Result<&'a [Snapshot]> {
        let path = self.resolve(path, Purpose::Read)?;
        self.check_target(&path, READ)?;
        self.snapshots_of(self.directory(&path)?, &path.text)
    }

    /// How a directory at or below a snapshottable one changed, from the earlier of two snapshots to
    /// the later; an empty name is the present. Also returns whether `from` is the earlier.
    pub fn compare_snapshots(
        &self,
        path: &str,
        from: &str,
        to: &str,
    ) -> Result<(Vec<Difference>, bool)> {
        let (path, namespace) = (self.resolve(path, Purpose::Read)?, self.namespace);
        // The snapshots are below the directory, so the user must be able to pass through it.
        for name in [from, to] {
            self.resolve(&format!("{}/{SNAPSHOT_DIRECTORY}/{name}", path.text), Purpose::Read)?;
        }
        let Some(nearest) = path
            .target()
            .or(path.parent().map(|(parent, _)| parent))
            .filter(|_| path.place == Place::Live)
        else {
            return refuse!(NotFound, "Directory does not exist: {}", path.text);
        };
        let Some(root) =
            namespace.lineage(live(nearest)).find(|&inode| namespace.snapshots_of(inode).is_some())
        else {
            return refuse!(
                Snapshot,
                "The path {} is neither snapshottable nor under a snapshot root!",
                path.text
            );
        };
        self.directory(&path)?;
        let root_path = namespace.path(root);
        let side = |name: &str| {
            let text = format!(
                "{root_path}/{SNAPSHOT_DIRECTORY}/{name}/{}",
                &path.text[root_path.len()..]
            );
            let side =
                self.resolve(if name.is_empty() { &path.text } else { &text }, Purpose::Read)?;
            if name.is_empty() {
                Ok(side)
            } else {
                self.check_subtree(&side, READ, Subtree::Owned).map(|()| side)
            }
        };
        let sides = (side(from)?, side(to)?);
        let found = |name: &str, side: Resolved| match namespace.snapshot(root, name) {
            _ if name.is_empty() => Ok((u32::MAX, side.existing()?)),
            Some(snapshot) => Ok((snapshot.id, side.existing()?)),
            None => refuse!(
                Snapshot,
                "Cannot find the snapshot of directory {root_path} with name {name:.300}"
            ),
        };
        let (from, to) = (found(from, sides.0)?, found(to, sides.1)?);
        if from.0.max(to.0) == u32::MAX {
            // Hadoop does not check the present side, and so names the files of closed directories.
            self.check_subtree(&path, READ, Subtree::Seen)?;
        }
        let (earlier, later) = if from.0 <= to.0 { (from.1, to.1) } else { (to.1, from.1) };
        Ok((namespace.differences(earlier, later), from.0 <= to.0))
    }

    /// The user's snapshottable directory at `path`, and how many snapshots it has.
    fn own_snapshots(
        &self,
        path: &str,
        check_name: impl FnOnce() -> Result<()>,
    ) -> Result<(InodeHandle, usize)> {
        let path = self.resolve(path, Purpose::Write)?;
        self.check_owner(&path)?;
        check_name()?;
        let root = self.directory(&path)?;
        Ok((root, self.snapshots_of(root, &path.text)?.len()))
    }

    fn snapshots_of(&self, directory: InodeHandle, path: &str) -> Result<&'a [Snapshot]> {
        self.namespace.snapshots_of(directory).map_or_else(
            || refuse!(Snapshot, "Directory is not a snapshottable directory: {path}"),
            Ok,
        )
    }
}
