//! Calls about snapshots.

use howdah_wire::{hdfs::*, rpc::Reply};
use tokio::task::block_in_place;

use super::{Client, Presenter};
use crate::{
    error::Result,
    namespace::{Difference, Node},
    ops::{Change, MAX_SNAPSHOTS, Place, Visit},
    server::gate::Ticket,
};

/// Large, since each page computes the whole comparison.
const DIFFERENCES_PER_PAGE: usize = 100_000;

pub(super) fn create(
    change: &mut Change,
    ticket: Ticket,
    request: &CreateSnapshotRequest,
) -> Result<Reply> {
    let time_ms =
        change.once(ticket.key, |change| change.create_snapshot(&request.root, request.name()))?;
    let path = format!(
        "{}/.snapshot/{}",
        request.root.trim_end_matches('/'),
        Change::snapshot_name(request.name(), time_ms)
    );
    Ok(Reply::new(&CreateSnapshotResponse { path }))
}

pub(super) fn directories(visit: Visit, show: &Presenter) -> Reply {
    let mut roots: Vec<_> = visit.snapshottable_directories().collect();
    roots.sort_by_cached_key(|&(root, _)| {
        (
            visit.namespace.parent(root).map(|parent| visit.namespace.path(parent)),
            visit.namespace.path(root),
        )
    });
    let directories = roots.into_iter().map(|(root, snapshots)| SnapshottableDirectory {
        status: show.named_status(Node::Live(root), Place::Live),
        snapshot_quota: MAX_SNAPSHOTS as u32,
        snapshots: snapshots.len() as u32,
        parent: visit
            .namespace
            .parent(root)
            .map(|parent| visit.namespace.path(parent).into_bytes())
            .unwrap_or_default(),
    });
    let listing = SnapshottableDirectories { directories: directories.collect() };
    Reply::new(&GetSnapshottableDirListingResponse {
        listing: Some(listing).filter(|it| !it.directories.is_empty()),
    })
}

pub(super) fn listing(visit: Visit, show: &Presenter, path: &str) -> Result<Reply> {
    let snapshots = visit.snapshots(path)?.iter();
    let snapshots = snapshots.map(|it| Snapshot {
        status: show.snapshot_status(it),
        id: it.id,
        parent: path.into(),
        deleted: false,
    });
    Ok(Reply::new(&GetSnapshotListingResponse {
        listing: Some(Snapshots { snapshots: snapshots.collect() }),
    }))
}

impl Client<'_> {
    /// Sorts and presents outside the lock, which takes longer than the comparison.
    pub(super) async fn compare(
        &self,
        [root, from, to]: [&str; 3],
        present: impl FnOnce(Vec<Difference>, bool) -> Reply,
    ) -> Result<Reply> {
        let (mut differences, is_forward) =
            self.read(|visit, _| visit.compare_snapshots(root, from, to)).await?;
        Ok(block_in_place(|| {
            differences.sort_by_cached_key(Difference::order);
            present(differences, is_forward)
        }))
    }
}

pub(super) fn report(
    request: &SnapshotDiffRequest,
    differences: Vec<Difference>,
    is_forward: bool,
) -> Reply {
    let entries = differences.into_iter().map(|difference| {
        let (label, path, target) =
            match if is_forward { difference } else { difference.reversed() } {
                Difference::Modified(path) => ("M", path, None),
                Difference::Created(path) => ("+", path, None),
                Difference::Deleted(path) => ("-", path, None),
                Difference::Renamed(path, target) => ("R", path, Some(target)),
            };
        DiffEntry { path, label: label.into(), target }
    });
    let report = DiffReport {
        root: request.root.clone(),
        from: request.from.clone(),
        to: request.to.clone(),
        entries: entries.collect(),
    };
    Reply::new(&SnapshotDiffResponse { report })
}

/// The client joins entries to their directory, and renames to their targets, by id. Any ids will do
/// for that, so they are places in the list, where each directory comes just before its entries.
pub(super) fn report_page(
    request: &SnapshotDiffListingRequest,
    differences: Vec<Difference>,
    from_is_earlier: bool,
) -> Reply {
    let start = request.cursor.as_ref().map_or(0, |cursor| cursor.index.max(0) as usize);
    let end = start + DIFFERENCES_PER_PAGE;
    let cursor = DiffCursor {
        path: Vec::new(),
        index: if end < differences.len() { end as i32 } else { -1 },
    };
    let mut listing =
        DiffListing { from_is_earlier, cursor: Some(cursor), ..DiffListing::default() };
    let mut directory_id = 0;
    for (id, difference) in (1..).zip(differences).take(end) {
        let (list, path, target, is_reference) = match difference {
            Difference::Modified(path) => {
                directory_id = id;
                (&mut listing.modified, path, None, true)
            }
            Difference::Created(path) => (&mut listing.created, path, None, false),
            Difference::Deleted(path) => (&mut listing.deleted, path, None, false),
            Difference::Renamed(path, target) => (&mut listing.deleted, path, Some(target), true),
        };
        if id as usize > start {
            list.push(DiffListingEntry {
                path,
                directory_id,
                is_reference,
                target,
                file_id: Some(id),
            });
        }
    }
    Reply::new(&SnapshotDiffListingResponse { listing })
}
