//! One file holds a replica's data and its checksums, so one sync makes both durable.
//!
//! It is a row of segments, each a page of checksums followed by the chunks that they cover. The
//! header takes the start of the first page. `docs/datanode-format.md` has the details.

use std::{
    fs::{self, File, OpenOptions},
    io,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use howdah_runtime::disk;
use howdah_wire::transfer::Checksums;

use super::{
    damaged,
    header::{Header, Mark},
};
use crate::os;

const PAGE_BYTES: u64 = 4096;
const SEGMENT_CHUNKS: u64 = (PAGE_BYTES - Header::BYTES as u64) / 4;
/// A quarter of a segment of default chunks, which stays in the reader's cache.
pub const RUN_BYTES: u64 = 252 * 512;

pub struct ReplicaFile {
    pub file: File,
    path: PathBuf,
    pub header: Header,
    /// Where the data ends, as far as this handle is concerned.
    pub end: Mark,
}

impl ReplicaFile {
    pub fn create(path: &Path, id: i64, checksums: Checksums) -> io::Result<Self> {
        let file = options().create(true).truncate(true).open(path)?;
        let end = Mark::default();
        let header = Header { id, checksums, sealed: 0, latest: end, durable: end };
        let replica = Self { file, path: path.to_owned(), header, end };
        replica.write_header()?;
        Ok(replica)
    }

    /// It ends where its last sync did.
    pub fn open(path: &Path, id: i64, writable: bool) -> io::Result<Self> {
        let file = options().write(writable).open(path)?;
        let mut bytes = [0; Header::BYTES];
        file.read_exact_at(&mut bytes, 0)?;
        let header = Header::decode(&bytes)?;
        if header.id != id {
            return Err(damaged(format!("the file holds block {}", header.id)));
        }
        Ok(Self { file, path: path.to_owned(), header, end: header.latest })
    }

    /// Opens a replica of `length` bytes for its sound chunks alone. If the header is damaged,
    /// the usual checksums are assumed: were they others, no chunk would pass.
    pub fn salvage(path: &Path, id: i64, length: u64) -> io::Result<Self> {
        let mut replica = match Self::open(path, id, false) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                let (checksums, end) = (Checksums::DEFAULT, Mark::default());
                let header = Header { id, checksums, sealed: 0, latest: end, durable: end };
                Self { file: File::open(path)?, path: path.to_owned(), header, end }
            }
            opened => opened?,
        };
        if replica.end.length != length {
            let stored = replica.read_up_to(replica.sum_position(length), 4)?;
            replica.end =
                Mark { length, tail_crc: stored.try_into().map_or(0, u32::from_be_bytes) };
        }
        Ok(replica)
    }

    pub fn rename(&mut self, path: PathBuf) -> io::Result<()> {
        fs::rename(&self.path, &path)?;
        self.path = path;
        Ok(())
    }

    pub fn checksums(&self) -> Checksums {
        self.header.checksums
    }

    pub fn chunk_bytes(&self) -> u64 {
        self.checksums().chunk_bytes() as u64
    }

    pub fn chunk_start(&self, offset: u64) -> u64 {
        offset - offset % self.chunk_bytes()
    }

    /// Where in the file a byte of the block is.
    pub fn position(&self, offset: u64) -> u64 {
        offset + (offset / self.segment_bytes() + 1) * PAGE_BYTES
    }

    /// How many bytes of data the file has room for.
    pub(super) fn stored_length(&self) -> io::Result<u64> {
        let size = self.file.metadata()?.len();
        Ok(size.saturating_sub(size.div_ceil(self.segment_bytes() + PAGE_BYTES) * PAGE_BYTES))
    }

    /// The first part of `range` that is small, and in one piece in the file. `range` starts a chunk.
    pub fn run(&self, range: Range<u64>) -> Range<u64> {
        let most = self.chunk_start(RUN_BYTES).max(self.chunk_bytes());
        range.start..range.end.min(range.start + most).min(self.segment_end(range.start))
    }

    /// Appends the checksums of a run that ends with a chunk, or with the data.
    pub fn read_sums(&self, run: &Range<u64>, out: &mut Vec<u8>) -> io::Result<()> {
        let size = self.checksums().size_for((run.end - run.start) as usize);
        self.read_into(self.sum_position(run.start), size, out)?;
        if run.end == self.end.length && self.chunk_start(run.end) != run.end {
            out.truncate(out.len() - 4);
            out.extend(self.end.tail_crc.to_be_bytes());
        }
        Ok(())
    }

    pub fn read_data(&self, run: &Range<u64>, out: &mut Vec<u8>) -> io::Result<()> {
        self.read_into(self.position(run.start), (run.end - run.start) as usize, out)
    }

    /// The run that starts at `offset`, which must start a chunk.
    pub fn read_verified(&self, offset: u64) -> io::Result<Vec<u8>> {
        let (run, mut sums, mut data) = (self.run(offset..self.end.length), Vec::new(), Vec::new());
        self.read_sums(&run, &mut sums)?;
        self.read_data(&run, &mut data)?;
        match self.checksums().verify(&data, &sums) {
            Ok(()) => Ok(data),
            Err(bad) => Err(damaged(format!("byte {} fails its checksum", offset + bad as u64))),
        }
    }

    /// The data and checksums of a run, as far as the file has them.
    pub fn read_unverified(&self, run: &Range<u64>) -> io::Result<(Vec<u8>, Vec<u8>)> {
        let mut sums = Vec::new();
        self.read_sums(run, &mut sums)?;
        Ok((self.read_up_to(self.position(run.start), run.end - run.start)?, sums))
    }

    /// The start, data and checksum of the partial chunks at which the last syncs ended.
    pub fn read_marked_tails(&self) -> impl Iterator<Item = (u64, Vec<u8>, [u8; 4])> {
        [self.header.durable, self.header.latest].into_iter().filter_map(|mark| {
            let start = self.chunk_start(mark.length);
            let data = self.read_up_to(self.position(start), mark.length - start).ok()?;
            Some((start, data, mark.tail_crc.to_be_bytes()))
        })
    }

    pub(super) fn read_up_to(&self, position: u64, size: u64) -> io::Result<Vec<u8>> {
        let left = self.file.metadata()?.len().saturating_sub(position);
        let mut bytes = vec![0; size.min(left) as usize];
        self.file.read_exact_at(&mut bytes, position)?;
        Ok(bytes)
    }

    /// The mark of an earlier length, from verified bytes.
    pub fn mark_at(&self, length: u64) -> io::Result<Mark> {
        let start = self.chunk_start(length);
        let chunk = if start == length { Vec::new() } else { self.read_verified(start)? };
        Ok(Mark { length, tail_crc: self.checksums().crc(&chunk[..(length - start) as usize]) })
    }

    /// Adds bytes. `sums`, if known, are those of `data` cut into chunks from its start.
    pub fn append(&mut self, mut data: &[u8], mut sums: Option<&[u8]>) -> io::Result<()> {
        let (checksums, chunk) = (self.checksums(), self.chunk_bytes());
        let partial = self.end.length % chunk;
        if partial > 0 && !data.is_empty() {
            let head;
            (head, data) = data.split_at(data.len().min((chunk - partial) as usize));
            let crc =
                checksums.joiner(head.len() as u64).join(self.end.tail_crc, checksums.crc(head));
            self.write_run(head, &crc.to_be_bytes())?;
            sums = None;
        }
        let mut computed = Vec::new();
        let mut sums = sums.unwrap_or_else(|| {
            checksums.append(data, &mut computed);
            &computed
        });
        while !data.is_empty() {
            let room = self.segment_end(self.end.length) - self.end.length;
            let (run, run_sums);
            (run, data) = data.split_at(data.len().min(room as usize));
            (run_sums, sums) = sums.split_at(checksums.size_for(run.len()));
            self.write_run(run, run_sums)?;
        }
        Ok(())
    }

    /// Drops all that follows `mark`.
    pub fn cut(&mut self, mark: Mark) -> io::Result<()> {
        if self.header.latest.length > mark.length {
            // First, or a crash would leave a file that seems to have lost synced bytes.
            (self.header.latest, self.header.durable) = (mark, mark);
            self.write_header()?;
            self.sync_bytes()?;
        }
        if self.chunk_start(mark.length) != mark.length {
            self.file.write_all_at(&mark.tail_crc.to_be_bytes(), self.sum_position(mark.length))?;
        }
        self.end = mark;
        self.file.set_len(self.position(mark.length))
    }

    /// Makes all of it durable. A `sealed` generation above 0 makes it finalized too.
    pub fn sync(&mut self, sealed: u64) -> io::Result<()> {
        self.header =
            Header { sealed, latest: self.end, durable: self.header.latest, ..self.header };
        self.write_header()?;
        self.sync_bytes()?;
        if sealed == 0 {
            // From here on, a bad byte before this mark is rot, and not a torn write.
            self.header.durable = self.end;
            self.write_header()?;
        }
        Ok(())
    }

    pub(super) fn sync_bytes(&self) -> io::Result<()> {
        disk::sync_file(&self.file, &self.path)
    }

    pub fn unseal(&mut self) -> io::Result<()> {
        self.header.sealed = 0;
        self.write_header()
    }

    /// Starts writing a part to the disk, and drops from memory what is there already.
    pub fn start_write_back(&self, part: Range<u64>) {
        os::start_write_back(&self.file, self.position(part.start)..self.position(part.end));
    }

    pub(super) fn sum_position(&self, offset: u64) -> u64 {
        let within = offset % self.segment_bytes();
        let page = self.position(offset - within) - PAGE_BYTES;
        page + Header::BYTES as u64 + within / self.chunk_bytes() * 4
    }

    /// The data goes first: if the process dies between the two, the old CRC still fits a prefix.
    fn write_run(&mut self, data: &[u8], sums: &[u8]) -> io::Result<()> {
        self.file.write_all_at(data, self.position(self.end.length))?;
        self.file.write_all_at(sums, self.sum_position(self.end.length))?;
        let length = self.end.length + data.len() as u64;
        let tail = sums.last_chunk().filter(|_| self.chunk_start(length) != length);
        self.end = Mark { length, tail_crc: tail.map_or(0, |&crc| u32::from_be_bytes(crc)) };
        Ok(())
    }

    fn write_header(&self) -> io::Result<()> {
        self.file.write_all_at(&self.header.encode(), 0)
    }

    fn read_into(&self, position: u64, size: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        if start == 0 && out.capacity() < size {
            // Zeroed pages come free from the allocator.
            *out = vec![0; size];
        }
        out.resize(start + size, 0);
        self.file.read_exact_at(&mut out[start..], position)
    }

    fn segment_bytes(&self) -> u64 {
        SEGMENT_CHUNKS * self.chunk_bytes()
    }

    fn segment_end(&self, offset: u64) -> u64 {
        (offset + 1).next_multiple_of(self.segment_bytes())
    }
}

/// About how much of a disk a replica takes.
pub fn footprint(length: u64) -> u64 {
    length + length.div_ceil(SEGMENT_CHUNKS * 512).max(1) * PAGE_BYTES
}

fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    options
}
