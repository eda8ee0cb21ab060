//! Calls that change nothing.

use super::{
    Place, Purpose, Resolved, Subtree, Visit,
    access::{EXECUTE, READ},
    path::{SNAPSHOT_DIRECTORY, live},
};
use crate::{
    error::{Kind, Result, refuse},
    namespace::{BlockHandle, InodeHandle, Node, Snapshot, Totals, name_order},
    proto::Quota,
    replicas::Replicas,
};

/// What a listing shows.
pub(crate) enum Page<'a> {
    File(Node),
    /// The entries from here on, and how many they are.
    Entries(Box<dyn Iterator<Item = Node> + 'a>, usize),
    Snapshots(&'a [Snapshot]),
}

pub(crate) struct Summary {
    pub node: Node,
    pub totals: Totals,
    /// What only snapshots hold, besides.
    pub retained: Totals,
    pub quota: Quota,
}

impl<'a> Visit<'a> {
    /// The path may lead to nothing.
    pub fn look_up(&self, path: &str) -> Result<Resolved> {
        match self.resolve(path, Purpose::Read) {
            // For a superuser, Hadoop takes a path through a file as merely missing.
            Err(refusal) if refusal.kind == Kind::AccessControl && self.user.is_super => {
                self.walk(path)
            }
            resolved => resolved,
        }
    }

    pub fn list(&self, path: &Resolved, after: &'a [u8]) -> Result<Option<Page<'a>>> {
        if path.place == Place::SnapshotList {
            let snapshots = self.namespace.snapshots_of(live(path.deepest())).unwrap_or_default();
            let start = snapshots
                .partition_point(|snapshot| name_order(snapshot.name.as_bytes(), after).is_le());
            return Ok(Some(Page::Snapshots(&snapshots[start..])));
        }
        match (path.target(), path.parent()) {
            (Some(node), _) if self.namespace.view(node).is_directory => {
                self.check(node, &path.text, READ | EXECUTE)?;
                let (entries, count) = self.namespace.children_after(node, after);
                Ok(Some(Page::Entries(entries, count)))
            }
            (Some(file), _) => Ok(Some(Page::File(file))),
            (None, Some((_, parent))) if path.name() == SNAPSHOT_DIRECTORY => {
                refuse!(Snapshot, "Directory is not a snapshottable directory: {parent}")
            }
            (None, _) => Ok(None),
        }
    }

    /// A file whose bytes the user may read.
    pub fn open(&self, path: &str) -> Result<(Resolved, Node)> {
        // Hadoop says that a file is missing even to one who may not look. We check the way first.
        let path = self.resolve(path, Purpose::Read)?;
        let file = self.file(&path)?;
        self.check(file, &path.text, READ)?;
        self.check_readable_by_superuser(file, &path.text)?;
        Ok((path, file))
    }

    pub fn summarize(&self, path: &str, rule: Subtree) -> Result<Summary> {
        let path = self.resolve(path, Purpose::Read)?;
        let node = path.existing()?;
        self.check_subtree(&path, READ | EXECUTE, rule)?;
        let retained = if path.place == Place::Live {
            self.namespace.retained_within(live(node))
        } else {
            Totals::NONE
        };
        Ok(Summary {
            node,
            totals: self.namespace.subtree_totals(node),
            retained,
            quota: self.namespace.quota(node),
        })
    }

    /// The missing blocks, numbered above `after`, of the files at or below a path, with those files' paths.
    pub fn missing_below(
        &self,
        replicas: &'a Replicas,
        path: &str,
        after: u32,
    ) -> Result<impl Iterator<Item = (BlockHandle, String)> + use<'a>> {
        let (namespace, top) = (self.namespace, self.resolve(path, Purpose::Read)?.inode());
        Ok(replicas.missing(after.saturating_add(1)).filter_map(move |block| {
            let file = namespace.blocks.get(block).file?;
            namespace.is_within(file, top?).then(|| (block, namespace.path(file)))
        }))
    }

    pub fn file(&self, path: &Resolved) -> Result<Node> {
        let node = path.existing()?;
        if self.namespace.view(node).is_directory {
            return refuse!(NotFound, "Path is not a file: {}", path.text);
        }
        Ok(node)
    }

    /// The live directory that a path names.
    pub(super) fn directory(&self, path: &Resolved) -> Result<InodeHandle> {
        match path.target() {
            None => refuse!(NotFound, "Directory does not exist: {}", path.text),
            Some(node) if !self.namespace.view(node).is_directory => {
                refuse!(NotDirectory, "`{}': Is not a directory", path.text)
            }
            Some(_) if path.place != Place::Live => {
                refuse!(Snapshot, "{} is in a snapshot", path.text)
            }
            Some(node) => Ok(live(node)),
        }
    }
}
