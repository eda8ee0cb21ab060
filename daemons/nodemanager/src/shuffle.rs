//! The shuffle service: hands each reducer its part of the maps' output, for Java and native jobs.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, sync::Arc};

use axum::{
    Router,
    body::Body,
    extract::{Query, State},
    http::{HeaderMap, StatusCode, Uri, header::CONTENT_LENGTH},
    response::{IntoResponse, Response},
    routing::get,
};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use howdah_wire::yarn::{
    ApplicationId,
    shuffle::{self, DATA_FILE, HEADERS, INDEX_FILE, OUTPUT_DIR, REPLY_HASH, Segment, URL_HASH},
};
use serde::Deserialize;
use tokio::task::spawn_blocking;

use crate::{folders::open_beneath, node::Node};

/// Each is an open file. Java's reducers ask for 20.
const MAX_MAPS_PER_REQUEST: usize = 100;
const CHUNK_BYTES: u64 = 512 << 10;
const SMALL_PART_BYTES: u64 = 32 << 10;

#[derive(Deserialize)]
struct Wanted {
    job: String,
    reduce: u32,
    /// Attempts, with commas between.
    map: String,
}

pub fn routes(node: Arc<Node>) -> Router {
    Router::new().route("/mapOutput", get(map_output)).with_state(node)
}

async fn map_output(
    State(node): State<Arc<Node>>,
    Query(wanted): Query<Wanted>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, (StatusCode, String)> {
    let signed =
        format!("{}{}?{}", node.settings.shuffle_port, uri.path(), uri.query().unwrap_or_default());
    let signature = headers.get(URL_HASH).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (id, secret) = (wanted.job.parse().ok())
        .and_then(|id| Some((id, node.shuffle_secret(id)?)))
        .filter(|(_, secret)| shuffle::verify(secret, &signed, signature.as_bytes()))
        .ok_or((
            StatusCode::UNAUTHORIZED,
            "the request is not signed by a job on this node".to_owned(),
        ))?;
    if wanted.map.split(',').count() > MAX_MAPS_PER_REQUEST {
        return Err((
            StatusCode::BAD_REQUEST,
            format!("ask for at most {MAX_MAPS_PER_REQUEST} maps"),
        ));
    }

    let open_all = move || {
        let open = |attempt| {
            let lost = |cause| (StatusCode::NOT_FOUND, format!("{attempt}: {cause}"));
            let (file, segment) = open(&node, id, attempt, wanted.reduce).map_err(lost)?;
            let (mut head, mut rest) = (segment.header(attempt, wanted.reduce), segment.bytes);
            // A trip to the disk's thread for each would cost more than reading it.
            if rest.end - rest.start <= SMALL_PART_BYTES {
                head.extend(read_chunk(&file, rest.clone()).map_err(lost)?);
                rest.start = rest.end;
            }
            Ok((head, file, rest))
        };
        wanted.map.split(',').map(open).collect::<Result<Vec<_>, _>>()
    };
    let parts = spawn_blocking(open_all)
        .await
        .map_err(|cause| (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string()))??;
    let len: u64 =
        parts.iter().map(|(header, _, bytes)| header.len() as u64 + bytes.end - bytes.start).sum();
    let body = stream::iter(parts).flat_map(|(header, file, bytes)| {
        stream::iter([Ok(header.into())]).chain(read_range(file, bytes))
    });
    let own = [
        (REPLY_HASH, shuffle::sign(&secret, signature)),
        (CONTENT_LENGTH.as_str(), len.to_string()),
    ];
    Ok((HEADERS, own, Body::from_stream(body)).into_response())
}

fn open(
    node: &Node,
    id: ApplicationId,
    attempt: &str,
    reducer: u32,
) -> io::Result<(File, Segment)> {
    // A task may have put its two files on different disks.
    let find = |name| {
        let dirs = node.folders.application(id);
        let found =
            dirs.iter().find_map(|dir| open_beneath(dir, &[OUTPUT_DIR, attempt, name]).ok());
        found.ok_or_else(|| io::Error::other(format!("its {name} is gone")))
    };
    let (data, segment) = (find(DATA_FILE)?, Segment::read(&find(INDEX_FILE)?, reducer)?);
    if segment.bytes.end > data.metadata()?.len() {
        return Err(io::Error::other("its data is shorter than its index says"));
    }
    Ok((data, segment))
}

pub fn read_range(file: File, range: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> {
    let (file, end) = (Arc::new(file), range.end);
    let read = move |start: u64| {
        let file = file.clone();
        let reading =
            spawn_blocking(move || read_chunk(&file, start..end.min(start + CHUNK_BYTES)));
        async { reading.await?.map(Bytes::from) }
    };
    stream::iter(range.step_by(CHUNK_BYTES as usize)).map(read).buffered(2)
}

fn read_chunk(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut chunk = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut chunk, range.start).map(|()| chunk)
}
