//! Calls that compare snapshots.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use howdah_host::task::{block_in_place, spawn};
use howdah_wire::{hdfs::*, rpc::Reply};
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::Client;
use crate::{error::Result, namespace::Difference};

/// Large, since a page whose comparison was not kept makes all of it again.
const DIFFERENCES_PER_PAGE: usize = 100_000;
const KEPT_FOR: Duration = Duration::from_secs(60);

/// The last comparison that has pages still to be fetched, and the task that holds it for a while.
#[derive(Default)]
pub(in crate::server) struct Unfinished(Mutex<Option<(Weak<Comparison>, AbortOnDropHandle<()>)>>);

struct Comparison {
    question: Question,
    differences: Vec<Difference>,
    from_is_earlier: bool,
}

#[derive(PartialEq)]
struct Question {
    user: String,
    client_id: Option<[u8; 16]>,
    root_from_to: [String; 3],
}

impl Unfinished {
    fn find(&self, question: &Question) -> Option<Arc<Comparison>> {
        self.0.lock().as_ref()?.0.upgrade().filter(|kept| kept.question == *question)
    }

    /// Keeps `comparison` if it has more pages, and forgets any earlier answer to its question.
    fn note(&self, comparison: Arc<Comparison>, has_more: bool) {
        if has_more {
            let kept = Arc::downgrade(&comparison);
            let holder = spawn(async move {
                sleep(KEPT_FOR).await;
                drop(comparison);
            });
            *self.0.lock() = Some((kept, AbortOnDropHandle::new(holder)));
        } else if self.find(&comparison.question).is_some() {
            *self.0.lock() = None;
        }
    }
}

impl Client<'_> {
    pub(super) async fn differences(&self, request: &SnapshotDiffRequest) -> Result<Reply> {
        let SnapshotDiffRequest { root, from, to } = request;
        let comparison = self.compare(self.question([root, from, to])).await?;
        Ok(block_in_place(|| comparison.whole()))
    }

    pub(super) async fn page_of_differences(
        &self,
        request: &SnapshotDiffListingRequest,
    ) -> Result<Reply> {
        let SnapshotDiffListingRequest { root, from, to, cursor } = request;
        let (question, unfinished) = (self.question([root, from, to]), &self.name_node.comparison);
        let start = cursor.as_ref().map_or(0, |cursor| cursor.index.max(0) as usize);
        let comparison = match unfinished.find(&question).filter(|_| start > 0) {
            Some(kept) => kept,
            None => Arc::new(self.compare(question).await?),
        };
        let (reply, has_more) = block_in_place(|| comparison.page(start));
        unfinished.note(comparison, has_more);
        Ok(reply)
    }

    fn question(&self, root_from_to: [&String; 3]) -> Question {
        Question {
            user: self.ticket.user.name.into(),
            client_id: self.ticket.key.map(|(client_id, _)| client_id),
            root_from_to: root_from_to.map(String::clone),
        }
    }

    /// Sorts outside the lock, which takes longer than the comparison.
    async fn compare(&self, question: Question) -> Result<Comparison> {
        let [root, from, to] = &question.root_from_to;
        let (mut differences, from_is_earlier) =
            self.read(|visit, _| visit.compare_snapshots(root, from, to)).await?;
        block_in_place(|| differences.sort_by_cached_key(Difference::order));
        Ok(Comparison { question, differences, from_is_earlier })
    }
}

impl Comparison {
    fn whole(self) -> Reply {
        let entries = self.differences.into_iter().map(|difference| {
            let (label, path, target) =
                match if self.from_is_earlier { difference } else { difference.reversed() } {
                    Difference::Modified(path) => ("M", path, None),
                    Difference::Created(path) => ("+", path, None),
                    Difference::Deleted(path) => ("-", path, None),
                    Difference::Renamed(path, target) => ("R", path, Some(target)),
                };
            DiffEntry { path, label: label.into(), target }
        });
        let [root, from, to] = self.question.root_from_to;
        let report = DiffReport { root, from, to, entries: entries.collect() };
        Reply::new(&SnapshotDiffResponse { report })
    }

    /// Also returns whether more follow.
    ///
    /// The client joins entries to their directory, and renames to their targets, by id. Any ids will
    /// do for that, so they are places in the list, where each directory comes just before its entries.
    fn page(&self, start: usize) -> (Reply, bool) {
        let (earlier, rest) = self.differences.split_at(start.min(self.differences.len()));
        let has_more = rest.len() > DIFFERENCES_PER_PAGE;
        let index = if has_more { (start + DIFFERENCES_PER_PAGE) as i32 } else { -1 };
        let mut listing = DiffListing {
            from_is_earlier: self.from_is_earlier,
            cursor: Some(DiffCursor { path: Vec::new(), index }),
            ..DiffListing::default()
        };
        let directory = earlier.iter().rposition(|it| matches!(it, Difference::Modified(_)));
        let mut directory_id = directory.map_or(0, |place| place as u64 + 1);
        for (id, difference) in (start as u64 + 1..).zip(rest).take(DIFFERENCES_PER_PAGE) {
            let (list, path, target, is_reference) = match difference.clone() {
                Difference::Modified(path) => {
                    directory_id = id;
                    (&mut listing.modified, path, None, true)
                }
                Difference::Created(path) => (&mut listing.created, path, None, false),
                Difference::Deleted(path) => (&mut listing.deleted, path, None, false),
                Difference::Renamed(path, target) => {
                    (&mut listing.deleted, path, Some(target), true)
                }
            };
            list.push(DiffListingEntry {
                path,
                directory_id,
                is_reference,
                target,
                file_id: Some(id),
            });
        }
        (Reply::new(&SnapshotDiffListingResponse { listing }), has_more)
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    fn question(user: &str) -> Question {
        Question { user: user.into(), client_id: None, root_from_to: Default::default() }
    }

    fn deletions(user: &str, count: usize) -> Arc<Comparison> {
        let mut differences =
            vec![Difference::Modified(b"a".into()), Difference::Modified(b"b".into())];
        differences.resize(2 + count, Difference::Deleted(b"b/file".into()));
        Arc::new(Comparison { question: question(user), differences, from_is_earlier: true })
    }

    #[test]
    fn a_later_page_goes_on_in_the_same_directory() {
        let comparison = deletions("ada", DIFFERENCES_PER_PAGE);
        let page = |start| {
            let (Reply(bytes), has_more) = comparison.page(start);
            (SnapshotDiffListingResponse::decode(&bytes[..]).unwrap().listing, has_more)
        };
        let (first, has_more) = page(0);
        assert!(has_more);
        let (last, has_more) = page(first.cursor.unwrap().index as usize);
        assert_eq!((has_more, last.cursor.unwrap().index), (false, -1));
        assert_eq!(first.deleted.len() + last.deleted.len(), DIFFERENCES_PER_PAGE);
        assert_eq!(last.deleted[0].directory_id, first.modified[1].file_id());
        assert!(page(i32::MAX as usize).0.deleted.is_empty());
    }

    #[tokio::test]
    async fn a_comparison_is_kept_for_its_asker_until_its_last_page() {
        let unfinished = Unfinished::default();
        unfinished.note(deletions("ada", 1), true);
        unfinished.note(deletions("bob", 1), false);
        assert!(unfinished.find(&question("bob")).is_none());
        unfinished.note(unfinished.find(&question("ada")).unwrap(), false);
        assert!(unfinished.find(&question("ada")).is_none());
    }
}
