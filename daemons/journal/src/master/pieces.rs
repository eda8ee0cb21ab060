//! Checkpoint files as streams, for the network.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
    time::Duration,
};

use bytes::Bytes;
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use howdah_host::task::blocking;
use tokio::time::timeout;

const PIECE_BYTES: u64 = 1 << 20;
/// A sender that is silent for this long has a disk that hangs.
const STALL: Duration = Duration::from_mins(1);

/// A file's bytes, in order.
pub type Pieces = BoxStream<'static, io::Result<Bytes>>;

pub fn read_pieces(source: impl Read + Send + 'static) -> Pieces {
    let next = |mut source| {
        blocking(move || {
            let mut piece = Vec::new();
            Read::take(&mut source, PIECE_BYTES).read_to_end(&mut piece)?;
            Ok((!piece.is_empty()).then(|| (piece.into(), source)))
        })
    };
    stream::try_unfold(source, next).boxed()
}

/// Writes a new file, and does not sync it.
pub async fn write_pieces(
    path: &Path,
    pieces: impl Stream<Item = io::Result<Bytes>>,
) -> io::Result<File> {
    let (path, mut pieces) = (path.to_owned(), std::pin::pin!(pieces));
    let mut file = blocking(move || create_anew(&path)).await?;
    while let Some(piece) = timeout(STALL, pieces.next()).await? {
        let piece = piece?;
        file = blocking(move || file.write_all(&piece).map(|()| file)).await?;
    }
    Ok(file)
}

/// An abandoned write to an earlier file of this name cannot reach the new one.
pub(super) fn create_anew(path: &Path) -> io::Result<File> {
    drop(std::fs::remove_file(path));
    File::create_new(path)
}
