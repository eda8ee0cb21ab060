//! Calls about snapshots.

use howdah_wire::{hdfs::*, rpc::Reply};

use super::Presenter;
use crate::{
    error::Result,
    namespace::Node,
    ops::{Change, MAX_SNAPSHOTS, Place, Unmeasured, Visit},
    server::gate::Ticket,
};

pub(super) fn create(
    change: &mut Change,
    ticket: Ticket,
    request: &CreateSnapshotRequest,
    unmeasured: &mut Unmeasured,
) -> Result<Reply> {
    let time_ms = change.once(ticket.key, |change| {
        change.create_snapshot(&request.root, request.name(), unmeasured)
    })?;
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
