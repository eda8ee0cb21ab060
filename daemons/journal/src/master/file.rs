//! A checkpoint file: a header, the state, then the last record's id and epoch, and a CRC32C of all
//! before it.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};
use howdah_runtime::disk::Format;

use super::pieces::{Pieces, create_anew, read_pieces};
use crate::{Epoch, TxId, probe::forget_cached, protocol::Position};

const CHECKPOINT: Format = Format { magic: *b"HWDHCKPT", version: 1 };
const HEADER_BYTES: u64 = Format::HEADER_BYTES as u64;
const TRAILER_BYTES: u64 = 20;
const CRC_BYTES: u64 = 4;
const BUFFER_BYTES: usize = 1 << 20;

/// A checkpoint that lacks its trailer.
pub(super) struct Draft {
    file: File,
    digest: Digest,
}

impl Draft {
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut draft = Self { file: create_anew(path)?, digest: new_digest() };
        draft.write_all(&CHECKPOINT.header())?;
        Ok(draft)
    }

    pub fn finish(mut self, last: Position) -> io::Result<()> {
        self.write_all(&last.id.0.to_le_bytes())?;
        self.write_all(&last.epoch.0.to_le_bytes())?;
        self.file.write_all(&(self.digest.finalize() as u32).to_le_bytes())
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.digest.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// A checkpoint whose every byte has been checked.
pub(super) struct Verified {
    pub last: Position,
    file: File,
    bytes: u64,
}

impl Verified {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::check(File::open(path)?)
    }

    /// Reads the disk, and not what the kernel remembers of it.
    pub fn open_uncached(path: &Path) -> io::Result<Self> {
        Self::check(File::open(path).inspect(forget_cached)?)
    }

    fn check(file: File) -> io::Result<Self> {
        let bytes = file.metadata()?.len().max(HEADER_BYTES + TRAILER_BYTES);
        let (mut header, mut trailer) = ([0; HEADER_BYTES as usize], [0; TRAILER_BYTES as usize]);
        file.read_exact_at(&mut header, 0)?;
        file.read_exact_at(&mut trailer, bytes - TRAILER_BYTES)?;
        let (&[id, epoch], crc) = trailer.as_chunks() else { unreachable!("it has 20 bytes") };
        let last =
            Position { id: TxId(u64::from_le_bytes(id)), epoch: Epoch(u64::from_le_bytes(epoch)) };
        if crc != checksum((&file).take(bytes - CRC_BYTES))?.to_le_bytes() {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "fails its checksum"));
        }
        CHECKPOINT.check(&header)?;
        Ok(Self { last, file, bytes })
    }

    /// What the master saved.
    pub fn into_state(mut self) -> io::Result<impl BufRead> {
        self.file.seek(SeekFrom::Start(HEADER_BYTES))?;
        let state = self.file.take(self.bytes - HEADER_BYTES - TRAILER_BYTES);
        Ok(BufReader::with_capacity(BUFFER_BYTES, state))
    }

    pub fn into_pieces(self) -> Pieces {
        read_pieces(Part { file: Arc::new(self.file), offset: 0 })
    }

    /// `redact` reads the start of the state, and returns what is to stand in its place.
    pub fn export(mut self, redact: Redact) -> io::Result<Export> {
        self.file.seek(SeekFrom::Start(HEADER_BYTES))?;
        let mut state = BufReader::new(&self.file);
        let head = [&CHECKPOINT.header()[..], &redact(&mut state)?].concat().into();
        let rest_at = state.stream_position()?;
        let (rest_bytes, rest) =
            (self.bytes - CRC_BYTES - rest_at, Part { file: Arc::new(self.file), offset: rest_at });
        let mut export = Export { last: self.last, head, rest, rest_bytes, crc: 0 };
        export.crc = checksum(export.without_crc())?;
        Ok(export)
    }
}

pub type Redact = fn(&mut dyn BufRead) -> io::Result<Vec<u8>>;

/// A checkpoint with its secrets taken out, to be kept elsewhere. It stays readable when its file
/// has made way for newer ones.
#[derive(Clone)]
pub struct Export {
    last: Position,
    head: Bytes,
    rest: Part,
    rest_bytes: u64,
    crc: u32,
}

impl Export {
    /// Its last record.
    pub fn last(&self) -> (Epoch, TxId) {
        (self.last.epoch, self.last.id)
    }

    pub fn bytes(&self) -> u64 {
        self.head.len() as u64 + self.rest_bytes + CRC_BYTES
    }

    pub fn pieces(&self) -> Pieces {
        read_pieces(self.without_crc().chain(Cursor::new(self.crc.to_le_bytes())))
    }

    fn without_crc(&self) -> impl Read + use<> {
        Cursor::new(self.head.clone()).chain(self.rest.clone().take(self.rest_bytes))
    }
}

/// Reads a whole checkpoint from the disk, and gives its last record if it is sound.
pub fn verify_checkpoint(path: &Path) -> io::Result<(Epoch, TxId)> {
    Verified::open_uncached(path).map(|it| (it.last.epoch, it.last.id))
}

/// Whether an error from reading a checkpoint means that its bytes are lost.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof)
        || rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::IO)
}

/// A file from some offset on, which several may read at once.
#[derive(Clone)]
struct Part {
    file: Arc<File>,
    offset: u64,
}

impl Read for Part {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

fn new_digest() -> Digest {
    Digest::new(CrcAlgorithm::Crc32Iscsi)
}

fn checksum(bytes: impl Read) -> io::Result<u32> {
    let mut digest = new_digest();
    io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, bytes), &mut digest)?;
    Ok(digest.finalize() as u32)
}
