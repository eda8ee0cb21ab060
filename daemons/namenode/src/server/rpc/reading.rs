//! Calls that read the namespace.

use howdah_runtime::clock;
use howdah_wire::{RemoteError, hdfs::*, rpc::Reply};

use super::{Client, Presenter, policies, verdict};
use crate::{
    error::{Kind, Result, refuse},
    namespace::{Node, ROOT},
    ops::{Page, Place, Purpose, READ, Resolved, Subtree, Visit},
};

/// Entries in a listing, or with locations, replicas.
const PAGE: usize = 1000;
const MAX_BATCHED_PATHS: usize = 100;
/// A file's access time is updated when it is read, if it is older than this.
const ACCESS_PRECISION_MS: u64 = 60 * 60 * 1000;

impl Client<'_> {
    pub(super) async fn block_locations(
        &self,
        request: &GetBlockLocationsRequest,
    ) -> Result<Reply> {
        let GetBlockLocationsRequest { path, offset, length } = request;
        if offset.cast_signed() < 0 || length.cast_signed() < 0 {
            return refuse!(
                IllegalArgument,
                "A negative offset or length is not supported. File: {path:.8000}"
            );
        }
        let locate = |visit: Visit, show: &Presenter| {
            let (path, file) = visit.open(path)?;
            let view = visit.namespace.view(file);
            let is_stale = path.place == Place::Live
                && clock::now_ms().saturating_sub(view.accessed_ms) > ACCESS_PRECISION_MS;
            Ok((
                show.locations(file, path.place, *offset..offset + length)?,
                is_stale.then_some(view.id),
            ))
        };
        let (locations, stale) = self.read(locate).await?;
        if let Some(id) = stale {
            // The reader does not wait for this to commit.
            let mut inner = self.name_node.inner.write();
            if inner.writer.is_some() && !inner.state.is_read_only {
                inner.journal(self.ticket.user, |change, _| change.note_access(id));
            }
        }
        Ok(Reply::new(&GetBlockLocationsResponse { locations: Some(locations) }))
    }
}

pub(super) fn status(
    visit: Visit,
    show: &Presenter,
    path: &str,
    with_locations: bool,
) -> Result<Reply> {
    let path = visit.look_up(path)?;
    let status = match path.target() {
        Some(node) => Some(FileStatus {
            locations: locate_if(with_locations, visit, show, &path, node)?,
            ..show.status(node, path.place)
        }),
        None => (path.place == Place::SnapshotList).then(|| FileStatus {
            file_type: FileType::Directory.into(),
            children: 0,
            ..FileStatus::default()
        }),
    };
    Ok(Reply::new(&FileStatusResponse { status }))
}

/// A file's locations. A user who may not read the file gets no tokens, and only the blocks' sizes
/// and hosts.
fn locate_if(
    wanted: bool,
    visit: Visit,
    show: &Presenter,
    path: &Resolved,
    node: Node,
) -> Result<Option<Box<LocatedBlocks>>> {
    if !wanted || visit.namespace.view(node).is_directory {
        return Ok(None);
    }
    let mut locations = show.locations(node, path.place, 0..visit.namespace.data(node).1)?;
    if visit.check(node, "", READ).is_err() {
        locations
            .blocks
            .iter_mut()
            .chain(&mut locations.last_block)
            .for_each(|located| (located.block.id, located.token) = Default::default());
    }
    Ok(Some(Box::new(locations)))
}

pub(super) fn listing(
    visit: Visit,
    show: &Presenter,
    request: &GetListingRequest,
) -> Result<Reply> {
    let GetListingRequest { path, start_after, need_locations } = request;
    let mut encoder = ListingEncoder::default();
    let each = |entry: &FileStatus| encoder.push(entry);
    Ok(match page(visit, show, path, start_after, *need_locations, &mut { PAGE }, each)? {
        Some(remaining) => encoder.finish(remaining),
        None => Reply::new(&GetListingResponse { listing: None }),
    })
}

/// Lists until `budget` is spent. Returns how many entries remain, if there is such a path.
fn page(
    visit: Visit,
    show: &Presenter,
    path: &str,
    after: &[u8],
    with_locations: bool,
    budget: &mut usize,
    mut each: impl FnMut(&FileStatus),
) -> Result<Option<u32>> {
    let path = visit.resolve(path, Purpose::Read)?;
    let locate = |node| locate_if(with_locations, visit, show, &path, node);
    let Some(page) = visit.list(&path, after)? else { return Ok(None) };
    let mut remaining = match page {
        Page::File(_) => 1,
        Page::Entries(_, count) => count,
        Page::Snapshots(snapshots) => snapshots.len(),
    };
    let mut has_room_after = |status: &FileStatus| {
        each(status);
        let blocks = status.locations.as_ref().map_or(0, |it| it.blocks.len());
        *budget = budget.saturating_sub((blocks * status.replication as usize).max(1));
        remaining -= 1;
        *budget > 0
    };
    match page {
        Page::File(file) => {
            has_room_after(&FileStatus {
                locations: locate(file)?,
                ..show.status(file, path.place)
            });
        }
        Page::Entries(nodes, _) => {
            let mut status = FileStatus::default();
            for node in nodes {
                show.describe(node, path.place, &mut status).clone_into(&mut status.name);
                status.locations = locate(node)?;
                if !has_room_after(&status) {
                    break;
                }
            }
        }
        Page::Snapshots(snapshots) => {
            _ = snapshots.iter().all(|it| has_room_after(&show.snapshot_status(it)));
        }
    }
    Ok(Some(remaining as u32))
}

/// The cursor is the index of a path, in one byte, and then the last name listed there.
pub(super) fn batched_listing(
    visit: Visit,
    show: &Presenter,
    request: &GetBatchedListingRequest,
) -> Result<Reply> {
    if request.paths.len() > MAX_BATCHED_PATHS {
        return refuse!(
            IllegalArgument,
            "Too many source paths ({} > {MAX_BATCHED_PATHS})",
            request.paths.len()
        );
    }
    let (&first, mut after) = request.start_after.split_first().unwrap_or((&0, &[]));
    let (mut response, mut budget) = (GetBatchedListingResponse::default(), PAGE);
    for (index, path) in request.paths.iter().enumerate().skip(first.into()) {
        if budget == 0 {
            (response.has_more, response.start_after) = (true, vec![index as u8]);
            break;
        }
        let mut entries = Vec::new();
        let found = page(
            visit,
            show,
            path,
            std::mem::take(&mut after),
            request.need_locations,
            &mut budget,
            |entry| entries.push(entry.clone()),
        );
        let mut listing = BatchedListing { path_index: index as u32, ..BatchedListing::default() };
        match found.and_then(|found| {
            found.map_or_else(|| refuse!(NotFound, "Path {path} does not exist"), Ok)
        }) {
            Ok(remaining) => {
                if let Some(last) = entries.last().filter(|_| remaining > 0) {
                    (response.has_more, response.start_after) =
                        (true, [&[index as u8], &last.name[..]].concat());
                }
                listing.entries = entries;
            }
            Err(refusal) if refusal.kind == Kind::Retriable => return Err(refusal),
            Err(refusal) => {
                let RemoteError { class, message } = refusal.into();
                listing.failure =
                    Some(ListingFailure { exception: class.into_owned(), message: Some(message) });
            }
        }
        response.listings.push(listing);
        if response.has_more {
            break;
        }
    }
    Ok(Reply::new(&response))
}

pub(super) fn content_summary(visit: Visit, path: &str) -> Result<Reply> {
    Ok(Reply::new(&GetContentSummaryResponse { summary: summary(visit, path, Subtree::Seen)? }))
}

pub(super) fn quota_usage(visit: Visit, path: &str) -> Result<Reply> {
    let ContentSummary { files, directories, name_quota, space_consumed, space_quota, .. } =
        summary(visit, path, Subtree::Owned)?;
    Ok(Reply::new(&GetQuotaUsageResponse {
        usage: QuotaUsage { names: files + directories, name_quota, space_consumed, space_quota },
    }))
}

fn summary(visit: Visit, path: &str, rule: Subtree) -> Result<ContentSummary> {
    let summary = visit.summarize(path, rule)?;
    let (all, retained) = (summary.totals + summary.retained, summary.retained);
    // Hadoop shows the root as having the largest quota there is.
    let no_name_quota = if summary.node == Node::Live(ROOT) { i64::MAX as u64 } else { QUOTA_NONE };
    Ok(ContentSummary {
        length: all.length as u64,
        files: all.files as u64,
        directories: all.directories as u64,
        space_consumed: all.space as u64,
        name_quota: summary.quota.names.unwrap_or(no_name_quota),
        space_quota: summary.quota.space_bytes.unwrap_or(QUOTA_NONE),
        snapshot_length: retained.length as u64,
        snapshot_files: retained.files as u64,
        snapshot_directories: retained.directories as u64,
        snapshot_space_consumed: retained.space as u64,
        erasure_coding_policy: if visit.namespace.view(summary.node).is_directory {
            ""
        } else {
            "Replicated"
        }
        .into(),
    })
}

pub(super) fn block_size(visit: Visit, path: &str) -> Result<Reply> {
    let file = visit.file(&visit.resolve(path, Purpose::Read)?)?;
    Ok(Reply::new(&GetPreferredBlockSizeResponse {
        block_size: visit.namespace.view(file).attributes.block_size,
    }))
}

pub(super) fn is_closed(visit: Visit, path: &str) -> Result<Reply> {
    let path = visit.resolve(path, Purpose::Read)?;
    Ok(verdict(
        !matches!(visit.file(&path)?, Node::Live(file) if path.place == Place::Live && visit.namespace.lease(file).is_some()),
    ))
}

pub(super) fn link_target(visit: Visit, path: &str) -> Result<Reply> {
    visit.look_up(path)?.existing()?;
    refuse!(Io, "Path {path} is not a symbolic link")
}

pub(super) fn enclosing_root(visit: Visit, path: &str) -> Result<Reply> {
    visit.resolve(path, Purpose::Read)?;
    Ok(Reply::new(&GetEnclosingRootResponse { path: "/".into() }))
}

pub(super) fn server_defaults(show: &Presenter, encrypt_data_transfer: bool) -> Reply {
    let policy = &show.state.policy;
    let defaults = ServerDefaults {
        block_size: policy.block_size_bytes,
        bytes_per_checksum: 512,
        packet_size: 64 << 10,
        replication: policy.replication.into(),
        file_buffer_size: 4096,
        encrypt_data_transfer,
        trash_minutes: policy.trash_minutes,
        checksum_type: ChecksumType::Crc32c.into(),
        // Empty, not absent: that tells clients that there is no key provider.
        key_provider: Some(String::new()),
        storage_policy: policies::HOT_ID,
    };
    Reply::new(&GetServerDefaultsResponse { defaults })
}
