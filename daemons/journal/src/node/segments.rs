//! One log on disk: numbered segment files that are only ever appended to, and a promise file.
//!
//! Each write adds one frame. A frame whose batch starts before the end of the log replaces what
//! followed, so that cutting a log back is as atomic as any other write.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use howdah_runtime::disk::{self, Format};
use prost::Message;

use super::frame;
use crate::{
    probe::{forget_cached, is_full},
    proto::Batch,
    protocol::{BATCH_BYTES, Epoch, History, Store, TxId, weight},
};

const SEGMENT: Format = Format { magic: *b"HWDHJSEG", version: 1 };
const PROMISE: Format = Format { magic: *b"HWDHJPRO", version: 1 };

#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub segment_bytes: u64,
    /// Zeros written ahead, so that most syncs change no file metadata and a full disk tears no frame.
    pub growth_bytes: u64,
}

pub(crate) struct Segments {
    sizes: Sizes,
    dir: PathBuf,
    promised: Epoch,
    files: BTreeMap<u64, File>,
    /// The frames that hold the log, in order. Each ends where the next starts.
    frames: VecDeque<FrameRef>,
    /// Where the next frame goes in the last file, and that file's length.
    end: u64,
    allocated: u64,
}

#[derive(Clone, Copy)]
struct FrameRef {
    after: TxId,
    segment: u64,
    offset: u32,
    bytes: u32,
}

impl Segments {
    /// Repairs a torn last frame. Any other damage is an error of kind `InvalidData`.
    pub fn open(dir: &Path) -> io::Result<(Self, Epoch, History)> {
        Self::open_sized(dir, Sizes { segment_bytes: 16 << 20, growth_bytes: 256 << 10 })
    }

    pub fn open_sized(dir: &Path, sizes: Sizes) -> io::Result<(Self, Epoch, History)> {
        let mut numbers = Vec::new();
        // A new log gets its folder with its first promise, so opening it waits for no sync.
        let entries = dir.try_exists()?.then(|| fs::read_dir(dir)).transpose()?;
        for entry in entries.into_iter().flatten() {
            let name = entry?.file_name();
            numbers.extend(
                name.to_str().and_then(|name| name.strip_suffix(".log")?.parse::<u64>().ok()),
            );
        }
        numbers.sort_unstable();

        let mut log = Self {
            sizes,
            dir: dir.to_owned(),
            promised: Epoch(0),
            files: BTreeMap::new(),
            frames: VecDeque::new(),
            end: 0,
            allocated: 0,
        };
        let mut history = History::default();
        for (index, &number) in numbers.iter().enumerate() {
            let path = log.path_of(number);
            if number != numbers[0] + index as u64 {
                return Err(disk::at(&path)(damaged("follows a missing segment")));
            }
            log.scan(number, index + 1 == numbers.len(), &mut history).map_err(disk::at(&path))?;
        }
        let promised = match PROMISE.read(&dir.join("promise"))? {
            Some(bytes) => u64::from_le_bytes(
                bytes.try_into().map_err(|_| damaged("the promise is not a number"))?,
            ),
            None if numbers.is_empty() => 0,
            None => return Err(disk::at(dir)(damaged("has records but no promise"))),
        };
        log.promised = Epoch(promised);
        Ok((log, Epoch(promised), history))
    }

    pub fn promised(&self) -> Epoch {
        self.promised
    }

    /// The size of the segments that a trim could remove.
    pub fn trimmable_bytes(&self) -> u64 {
        self.files.len().saturating_sub(1) as u64 * self.sizes.segment_bytes
    }

    /// Mends all but the frames, from memory, and makes the next read of those come from the disk.
    pub fn begin_scrub(&mut self) -> io::Result<()> {
        for (&segment, file) in &self.files {
            let (path, mut header) = (self.path_of(segment), [0; Format::HEADER_BYTES]);
            // One that was deleted under us would be missed at the next start.
            path.metadata().map_err(disk::at(&path))?;
            forget_cached(file);
            if file.read_exact_at(&mut header, 0).is_err() || header != SEGMENT.header() {
                tracing::error!(path = %path.display(), "writing a damaged header again");
                file.write_all_at(&SEGMENT.header(), 0)?;
                disk::sync_file(file, &path)?;
            }
        }
        let saved = PROMISE.read(&self.dir.join("promise")).ok().flatten();
        if self.promised == Epoch(0) || saved.is_some_and(|it| it == self.promised.0.to_le_bytes())
        {
            return Ok(());
        }
        tracing::error!(dir = %self.dir.display(), "writing a damaged promise again");
        self.save_promise(self.promised).or_else(|it| if is_full(&it) { Ok(()) } else { Err(it) })
    }

    /// The frame that holds the record after `after` has those after the first id, through the
    /// second. `last` is the log's last.
    pub fn span(&self, after: TxId, last: TxId) -> (TxId, TxId) {
        let index = self.frame_after(after);
        let start_of = |index| self.frames.get(index).map_or(last, |frame: &FrameRef| frame.after);
        (start_of(index), start_of(index + 1))
    }

    /// Writes `batch` over the frame that held just its records. Says whether there is one.
    pub fn mend(&mut self, batch: &Batch, last: TxId) -> io::Result<bool> {
        let (after, through) = (batch.start().id, batch.end().id);
        let Some(old) = self.frames.get(self.frame_after(after)) else { return Ok(false) };
        let frame = frame::encode(batch, old.offset.into());
        if self.span(after, last) != (after, through) || frame.len() != old.bytes as usize {
            return Ok(false);
        }
        let file = &self.files[&old.segment];
        file.write_all_at(&frame, old.offset.into())?;
        disk::sync_file(file, &self.path_of(old.segment)).map(|()| true)
    }

    fn scan(&mut self, segment: u64, is_last: bool, history: &mut History) -> io::Result<()> {
        let path = self.path_of(segment);
        let bytes = fs::read(&path)?;
        let mut offset = bytes.len() - SEGMENT.check(&bytes)?.len();
        while let Some(body) = frame::decode(&bytes[offset..], offset as u64) {
            let batch = Batch::decode(body)?;
            if !history.holds(batch.start()) {
                self.frames.clear();
            }
            history.write(batch.start(), batch.end());
            self.index(batch.start().id, segment, offset as u64, frame::HEADER_BYTES + body.len());
            offset += frame::HEADER_BYTES + body.len();
        }

        let file = File::options().read(true).write(true).open(&path)?;
        self.allocated = bytes.len() as u64;
        if bytes[offset..].iter().any(|&byte| byte != 0) {
            // Each frame is synced before the next is written, so only the very last can be torn.
            if !is_last || frame::any_after(&bytes, offset) {
                return Err(damaged(format!("has a bad frame at byte {offset}")));
            }
            tracing::warn!(path = %path.display(), offset, "dropping a write that a crash cut short");
            self.allocated = offset as u64;
            file.set_len(self.allocated)?;
        }
        if is_last {
            // A killed process may have left its last frame in the page cache only.
            disk::sync_file(&file, &path)?;
        }
        self.end = offset as u64;
        self.files.insert(segment, file);
        Ok(())
    }

    fn index(&mut self, after: TxId, segment: u64, offset: u64, bytes: usize) {
        self.frames.truncate(self.frames.partition_point(|frame| frame.after < after));
        self.frames.push_back(FrameRef {
            after,
            segment,
            offset: offset as u32,
            bytes: bytes as u32,
        });
    }

    fn path_of(&self, segment: u64) -> PathBuf {
        self.dir.join(format!("{segment:012}.log"))
    }

    fn segment_with_room(&mut self) -> io::Result<u64> {
        let last = self.files.keys().next_back().copied();
        if let Some(last) = last.filter(|_| self.end < self.sizes.segment_bytes) {
            return Ok(last);
        }
        let next = last.map_or(0, |last| last + 1);
        disk::replace(&self.path_of(next), &SEGMENT.header())?;
        self.files.insert(next, File::options().read(true).write(true).open(self.path_of(next))?);
        (self.end, self.allocated) = (Format::HEADER_BYTES as u64, Format::HEADER_BYTES as u64);
        Ok(next)
    }

    fn read_frame(&self, index: usize) -> io::Result<Batch> {
        let FrameRef { segment, offset, bytes, .. } = self.frames[index];
        let mut buffer = vec![0; bytes as usize];
        self.files[&segment].read_exact_at(&mut buffer, offset.into())?;
        if frame::decode(&buffer, offset.into()).is_none() {
            return Err(disk::at(&self.path_of(segment))(damaged(format!(
                "has a bad frame at byte {offset}"
            ))));
        }
        let mut batch = Batch::decode(bytes::Bytes::from(buffer).slice(frame::HEADER_BYTES..))?;
        if let Some(next) = self.frames.get(index + 1) {
            batch.keep_through(next.after);
        }
        Ok(batch)
    }

    /// The frame that holds the record after `after`, or else the last.
    fn frame_after(&self, after: TxId) -> usize {
        self.frames.partition_point(|frame| frame.after <= after).saturating_sub(1)
    }
}

impl Store for Segments {
    fn save_promise(&mut self, epoch: Epoch) -> io::Result<()> {
        disk::create_dir(&self.dir)?;
        PROMISE.write(&self.dir.join("promise"), &epoch.0.to_le_bytes())?;
        self.promised = epoch;
        Ok(())
    }

    fn write(&mut self, batch: &Batch, continues: bool) -> io::Result<()> {
        let segment = self.segment_with_room()?;
        let (file, frame) = (&self.files[&segment], frame::encode(batch, self.end));
        let end = self.end + frame.len() as u64;
        if end > self.allocated {
            let allocated = end.next_multiple_of(self.sizes.growth_bytes);
            file.write_all_at(&vec![0; (allocated - self.allocated) as usize], self.allocated)?;
            self.allocated = allocated;
        }
        // Past this point a failure leaves the file in doubt, even if the cause is a full disk.
        file.write_all_at(&frame, self.end)
            .and_then(|()| disk::sync_file(file, &self.path_of(segment)))
            .map_err(io::Error::other)?;
        if !continues {
            self.frames.clear();
        }
        self.index(batch.start().id, segment, self.end, frame.len());
        self.end = end;
        Ok(())
    }

    fn read(&self, after: TxId) -> io::Result<Batch> {
        let first = self.frame_after(after);
        let mut batch = self.read_frame(first)?;
        batch.drop_through(after);
        let mut bytes: usize = batch.records.iter().map(|record| weight(record)).sum();
        for index in first + 1..self.frames.len() {
            bytes += self.frames[index].bytes as usize;
            if bytes > BATCH_BYTES {
                break;
            }
            // Damage is reported by the read that starts at it.
            let Some(next) = self.read_frame(index).ok().filter(|it| it.epoch == batch.epoch)
            else {
                break;
            };
            batch.records.extend(next.records);
        }
        Ok(batch)
    }

    fn trim(&mut self, id: TxId) -> io::Result<TxId> {
        let Some(&FrameRef { segment: keep, .. }) = self.frames.get(self.frame_after(id)) else {
            return Ok(TxId(0));
        };
        self.frames.drain(..self.frames.partition_point(|frame| frame.segment < keep));
        while let Some(entry) = self.files.first_entry().filter(|entry| *entry.key() < keep) {
            let segment = entry.remove_entry().0;
            fs::remove_file(self.path_of(segment))?;
            // One at a time, oldest first, so that a crash leaves no gap.
            disk::sync_dir(&self.dir)?;
        }
        Ok(self.frames[0].after)
    }
}

fn damaged(what: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.into())
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::protocol::Position;

    fn open(dir: &Path) -> io::Result<(Segments, Epoch, History)> {
        Segments::open_sized(dir, Sizes { segment_bytes: 1 << 10, growth_bytes: 256 })
    }

    fn batch(start: Position, epoch: u64, count: u64) -> Batch {
        let records =
            (1..=count).map(|n| Bytes::from(format!("{epoch}:{}", start.id.0 + n))).collect();
        Batch { previous: Some(start.into()), epoch, records }
    }

    fn log_of_three_frames(dir: &Path) -> PathBuf {
        let (mut log, ..) = open(dir).unwrap();
        log.save_promise(Epoch(1)).unwrap();
        (0..3).fold(Position::default(), |start, _| {
            let batch = batch(start, 1, 2);
            log.write(&batch, true).unwrap();
            batch.end()
        });
        log.path_of(0)
    }

    #[test]
    fn writes_cuts_restarts_and_trims_read_back_after_reopening() {
        for seed in 0..4 {
            let (dir, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(seed));
            let (mut log, _, mut history) = open(dir.path()).unwrap();
            log.save_promise(Epoch(1)).unwrap();
            let (mut epoch, mut committed) = (1, 0);
            for _ in 0..150 {
                let last = history.last();
                let start = match random.random_range(0..20) {
                    0 => Position { epoch: Epoch(epoch), id: TxId(last.id.0 + 5) },
                    1..4 => history.at(TxId(random.random_range(committed..=last.id.0))).unwrap(),
                    _ => last,
                };
                epoch += u64::from(start != last);
                let batch = batch(start, epoch, random.random_range(1..6));
                log.write(&batch, history.holds(start)).unwrap();
                history.write(start, batch.end());
                committed = committed.max(history.base().id.0);
                if random.random_ratio(1, 10) {
                    committed = random.random_range(committed..=history.last().id.0);
                    history.trim(log.trim(TxId(committed)).unwrap());
                    assert!(history.base().id.0 <= committed);
                    let reopened;
                    (log, _, reopened) = open(dir.path()).unwrap();
                    assert_eq!(reopened.last(), history.last(), "seed {seed}");
                    assert!(reopened.holds(history.base()), "seed {seed}");
                }
            }
            for after in history.base().id.0..history.last().id.0 {
                let read = log.read(TxId(after)).unwrap();
                assert!(
                    history.holds(read.start())
                        && history.holds(read.end())
                        && read.start().id.0 == after
                );
                assert_eq!(
                    read,
                    batch(read.start(), read.epoch, read.records.len() as u64),
                    "seed {seed}"
                );
            }
        }
    }

    #[test]
    fn a_torn_last_frame_is_dropped_and_earlier_damage_is_reported() {
        let dir = tempfile::tempdir().unwrap();
        let path = log_of_three_frames(dir.path());
        let good = fs::read(&path).unwrap();
        let (log, ..) = open(dir.path()).unwrap();
        for index in Format::HEADER_BYTES..log.end as usize {
            let mut bad = good.clone();
            bad[index] ^= 0x40;
            fs::write(&path, bad).unwrap();
            match open(dir.path()) {
                Ok((.., history)) => assert_eq!(
                    (index >= log.frames[2].offset as usize, history.last().id),
                    (true, TxId(4))
                ),
                Err(error) => assert_eq!(
                    (index < log.frames[2].offset as usize, error.kind()),
                    (true, io::ErrorKind::InvalidData)
                ),
            }
        }
    }
}
