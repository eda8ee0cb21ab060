//! `/fsck`: walks a subtree a page at a time, and streams what it finds. Clients take their exit
//! code from the end of the last line.

use std::{collections::HashMap, convert::Infallible, fmt::Write, net::SocketAddr, sync::Arc};

use axum::{
    Extension,
    body::Body,
    extract::{ConnectInfo, Query, State},
    http::header,
    response::IntoResponse,
};
use howdah_host::{clock::Instant, task::spawn};
use howdah_runtime::access::User;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::fsck_report::{Options, Report, on_one_line};
use crate::{
    error::{Kind, Result, refuse},
    ops::{Cleared, Page, Purpose, Visit},
    server::{Inner, NameNode, gate::Ticket},
};

const ENTRIES_PER_STEP: usize = 1000;
const UNSUPPORTED: [&str; 6] =
    ["move", "blockId", "storagepolicies", "upgradedomains", "replicadetails", "replicate"];

type Output = mpsc::Sender<Result<String, Infallible>>;

/// A directory, and the last name of it that was checked.
type Cursor = (String, Vec<u8>);

pub(super) async fn serve(
    State(name_node): State<Arc<NameNode>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Extension(user): Extension<Arc<User>>,
    Query(query): Query<HashMap<String, String>>,
) -> impl IntoResponse {
    let (output, text) = mpsc::channel(4);
    spawn(async move {
        let path = query.get("path").map_or("/", String::as_str);
        let fsck = Fsck {
            name_node: &name_node,
            ticket: Ticket::new(&user, peer.ip()),
            path,
            output: &output,
        };
        let last = fsck.run(&query).await.unwrap_or_else(|refusal| match refusal.kind {
            Kind::NotFound => format!("Path '{path}' does not exist\n"),
            _ => format!("{refusal}\n\nFsck on path '{path}' FAILED\n"),
        });
        drop(output.send(Ok(last)).await);
    });
    (
        [
            (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ],
        Body::from_stream(ReceiverStream::new(text)),
    )
}

struct Fsck<'a> {
    name_node: &'a NameNode,
    ticket: Ticket<'a>,
    path: &'a str,
    output: &'a Output,
}

impl Fsck<'_> {
    /// Returns the closing lines.
    async fn run(&self, query: &HashMap<String, String>) -> Result<String> {
        let has = |option: &str| query.contains_key(option);
        if let Some(option) = UNSUPPORTED.into_iter().find(|option| has(option)) {
            return refuse!(Unsupported, "Howdah's fsck does not support -{option}");
        }
        if has("listcorruptfileblocks") {
            let after = query.get("startblockafter").and_then(|cookie| cookie.parse().ok());
            return self
                .name_node
                .read(self.ticket, |visit, inner| self.list_missing(visit, inner, after))
                .await;
        }
        let options = Options {
            files: has("files"),
            blocks: has("blocks"),
            locations: has("locations"),
            racks: has("racks"),
            open_files: has("openforwrite"),
        };
        let (started, user) = (Instant::now(), self.ticket.user);
        let mut report = Report::new(
            options,
            format!(
                "FSCK started by {} from /{} for path {} at {}\n",
                user.name,
                user.address,
                self.path,
                date()
            ),
        );
        let mut cursors = vec![(self.path.to_owned(), Vec::new())];
        while let Some(cursor) = cursors.pop() {
            let step = |visit: Visit, inner: &Inner| {
                check_page(visit, inner, &cursor, has("includeSnapshots"), &mut report)
            };
            match self.name_node.read(self.ticket, step).await {
                Ok(more) => cursors.extend(more),
                // It was deleted during the walk.
                Err(refusal)
                    if refusal.kind == Kind::NotFound
                        && cursor != (self.path.to_owned(), Vec::new()) => {}
                Err(refusal) => return Err(refusal),
            }
            for path in
                std::mem::take(&mut report.broken_files).into_iter().filter(|_| has("delete"))
            {
                let outcome = self.clear(&path).await?;
                let _ = writeln!(report.text, "{}: {}", on_one_line(&path), on_one_line(&outcome));
            }
            if !report.text.is_empty()
                && self.output.send(Ok(std::mem::take(&mut report.text))).await.is_err()
            {
                break;
            }
            tokio::task::yield_now().await;
        }
        let summary = report.summary(&self.name_node.inner.read().state);
        let (verdict, took) = (report.verdict(), started.elapsed().as_millis());
        Ok(format!(
            "{summary}FSCK ended at {} in {took} milliseconds\n\n\nThe filesystem under path '{}' is {verdict}\n",
            date(),
            self.path
        ))
    }

    /// Says what `-delete` did about a file with a missing or corrupt block.
    async fn clear(&self, path: &str) -> Result<String> {
        let cleared = self.name_node.change(self.ticket, |change, _| change.clear_lost_file(path));
        Ok(match cleared.await {
            Ok(Cleared::Spared) => "Not deleted, as its blocks may yet come back.".into(),
            Ok(Cleared::InTrash(place)) => format!("What can still be read of it is at {place}"),
            Ok(Cleared::Deleted) => "Deleted.".into(),
            Err(refusal) if refusal.kind == Kind::NotFound => "It is gone already.".into(),
            Err(refusal) => return Err(refusal),
        })
    }

    fn list_missing(&self, visit: Visit, inner: &Inner, after: Option<u32>) -> Result<String> {
        visit.user.require_super()?;
        visit.resolve(self.path, Purpose::Read)?.existing()?;
        let (mut text, mut last, mut count) = (String::new(), after.unwrap_or(0), 0);
        for (block, path) in
            visit.missing_below(&inner.state.replicas, self.path, last)?.take(ENTRIES_PER_STEP)
        {
            let _ = writeln!(
                text,
                "blk_{}\t{}",
                visit.namespace.blocks.id(block).0,
                on_one_line(&path)
            );
            (last, count) = (block.number(), count + 1);
        }
        // Apache's tool asks for the next page until it reads one of the first two endings.
        let amount = match count {
            0 if last == 0 => "no CORRUPT files".into(),
            0 => "no more CORRUPT files".into(),
            count => format!("{count} CORRUPT blocks"),
        };
        Ok(format!(
            "Cookie:\t{last}\n{text}\n\nThe filesystem under path '{}' has {amount}\n\n",
            self.path
        ))
    }
}

/// Checks entries up to the next subdirectory, and returns where to go on, the nearest last.
fn check_page(
    visit: Visit,
    inner: &Inner,
    (text, after): &Cursor,
    with_snapshots: bool,
    report: &mut Report,
) -> Result<Vec<Cursor>> {
    if inner.state.replicas.is_warming() {
        return refuse!(Retriable, "The NameNode is waiting for DataNodes to report their blocks");
    }
    let path = visit.resolve(text, Purpose::Read)?;
    let start_of = |path: String| (path, Vec::new());
    let entries = match visit.list(&path, after)? {
        None => return refuse!(NotFound, "{text} does not exist"),
        Some(Page::Snapshots(snapshots)) => {
            return Ok(snapshots
                .iter()
                .rev()
                .map(|it| start_of(format!("{}/{}", path.text, it.name)))
                .collect());
        }
        Some(Page::File(file)) => {
            report.add_file(inner, &path.text, path.place, file);
            return Ok(Vec::new());
        }
        Some(Page::Entries(entries, _)) => entries,
    };
    let mut next = Vec::new();
    if after.is_empty() {
        report.add_directory(&path.text);
        let has_snapshots = with_snapshots
            && path.inode().is_some_and(|inode| visit.namespace.snapshots_of(inode).is_some());
        next.extend(has_snapshots.then(|| start_of(format!("{}/.snapshot", path.text))));
    }
    for (index, entry) in entries.enumerate() {
        let (view, below) = (visit.namespace.view(entry), visit.path_below(&path.text, entry));
        if !view.is_directory {
            report.add_file(inner, &below, path.place, entry);
        }
        if view.is_directory || index + 1 == ENTRIES_PER_STEP {
            next.push((text.clone(), view.name.to_vec()));
            next.extend(view.is_directory.then(|| start_of(below)));
            break;
        }
    }
    Ok(next)
}

fn date() -> String {
    let now = jiff::Timestamp::from_millisecond(howdah_runtime::clock::now_ms() as i64)
        .unwrap_or_default();
    now.strftime("%a %b %d %H:%M:%S UTC %Y").to_string()
}
