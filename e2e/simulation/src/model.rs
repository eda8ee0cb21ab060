//! What clients have been promised about each file, in the present and in snapshots.

use std::{collections::BTreeMap, ops::Range};

pub type Files = BTreeMap<String, File>;

#[derive(Default)]
pub struct Model {
    pub files: Files,
    /// The namespace may have more files than these: the outcome of some call is not known.
    pub is_partial: bool,
    /// The states that the masters can be taken back to.
    pub pasts: Vec<Past>,
    /// Rises each time that they are.
    pub era: u32,
    pub power_cuts: u32,
    /// How many power cuts may have taken the last copy of bytes that were only flushed.
    pub flushes_voided: u32,
    /// The DataNodes that were wiped, whose replicas a NameNode may still count.
    pub wipes: usize,
    /// For each origin, the least that its blocks were ever to have. Deletions down to that may be under way.
    pub least_replication: BTreeMap<u64, u32>,
    next_number: u64,
}

#[derive(Clone, Default)]
pub struct File {
    /// All that was written, acknowledged or not.
    pub bytes: Vec<u8>,
    pub synced: usize,
    /// A length, and [`Model::flushes_voided`] when that flush began.
    pub flushed: (usize, u32),
    /// Its length is not settled.
    pub is_open: bool,
    /// It was open in a past that has been restored, so bytes that are not known may follow.
    pub may_have_more: bool,
    /// Its blocks were given up in a time that was undone. It may be unreadable, but never wrong.
    pub is_doubtful: bool,
    pub replication: u32,
    /// The id of each block that is known to hold synced bytes, and which those are.
    pub blocks: Vec<(i64, Range<usize>)>,
    /// The numbers of the files whose blocks it has, or had.
    pub origins: Vec<u64>,
    /// Changes with its entry in the namespace. `None` while a change is under way.
    pub version: Option<u64>,
}

pub struct Past {
    files: Files,
    /// Files from this number on did not exist.
    first_unborn: u64,
}

impl Model {
    /// For names and versions, which are never used twice.
    pub fn number(&mut self) -> u64 {
        self.next_number += 1;
        self.next_number
    }

    pub fn file(&mut self, path: &str) -> &mut File {
        self.files.get_mut(path).expect("only a file's own user removes it")
    }

    pub fn put(&mut self, path: String, file: File) {
        let version = Some(self.number());
        self.files.insert(path, File { version, ..file });
    }

    /// Takes out a file whose blocks are about to be given up.
    pub fn release(&mut self, path: &str) -> File {
        let file = self.files.remove(path).expect("only a file's own user removes it");
        self.doubt(|it| it.origins.iter().any(|origin| file.origins.contains(origin)));
        file
    }

    pub fn note_replication(&mut self, origins: &[u64], replication: u32) {
        for &origin in origins {
            let least = self.least_replication.entry(origin).or_insert(replication);
            *least = replication.min(*least);
        }
    }

    /// Casts doubt on files in all pasts.
    pub fn doubt(&mut self, is_affected: impl Fn(&File) -> bool) {
        let files = self.pasts.iter_mut().flat_map(|past| past.files.values_mut());
        files.for_each(|file| file.is_doubtful |= is_affected(file));
    }

    /// The least that a file must keep when it is closed.
    pub fn promised(&self, file: &File) -> usize {
        let (flushed, voided) = file.flushed;
        file.synced.max(if voided == self.flushes_voided { flushed } else { 0 })
    }

    /// Panics unless `bytes` can be what a reader finds at `path`.
    pub fn check_read(&self, path: &str, bytes: &[u8]) {
        let file = &self.files[path];
        if let Some(at) = bytes.iter().zip(&file.bytes).position(|(read, written)| read != written)
        {
            panic!("wrong bytes: {path} differs from byte {at} on");
        }
        // Until a recovery, a reader may ask a node that has lost what it had not synced.
        let least = if self.power_cuts == 0 { self.promised(file) } else { file.synced };
        file.check_length(path, bytes.len(), least);
    }

    /// Notes the present, which a backup that starts now will hold. Returns its index.
    pub fn begin_past(&mut self) -> usize {
        self.pasts.push(Past { files: self.files.clone(), first_unborn: 0 });
        self.pasts.len() - 1
    }

    /// Of files that changed while the backup was made, it is not known what it holds.
    pub fn end_past(&mut self, index: usize) {
        let (present, past) = (&self.files, &mut self.pasts[index]);
        past.first_unborn = self.next_number + 1;
        past.files.retain(|path, file| {
            file.version.is_some() && present.get(path).is_some_and(|it| it.version == file.version)
        });
    }

    pub fn go_back_to(&mut self, index: usize) {
        let (mut files, first_unborn) =
            (self.pasts[index].files.clone(), self.pasts[index].first_unborn);
        // Replicas that have grown since then are cut back, so later pasts lose their ends.
        self.doubt(|later| {
            let is_same = |it: &File| it.origins == later.origins && it.bytes == later.bytes;
            let mut kin = files.values().filter(|it| it.origins == later.origins).peekable();
            later.origins.iter().any(|&origin| origin < first_unborn)
                && !(kin.peek().is_some() && kin.all(|it| is_same(it) && !it.is_open))
        });
        for (path, file) in &mut files {
            if file.is_open && !is_in_snapshot(path) {
                file.bytes.truncate(file.synced);
                (file.flushed, file.may_have_more) = ((0, 0), true);
            }
        }
        (self.files, self.is_partial) = (files, true);
        self.era += 1;
    }
}

impl File {
    pub fn check_length(&self, path: &str, length: usize, least: usize) {
        let is_excused = self.is_doubtful && self.is_open;
        assert!(length >= least || is_excused, "too short: {path} has {length} of {least} bytes");
        let most = self.bytes.len();
        assert!(
            length <= most || self.may_have_more,
            "too long: {path} has {length} of {most} bytes"
        );
    }

    /// From now on it is exactly `bytes`.
    pub fn settle(&mut self, bytes: Vec<u8>) {
        (self.synced, self.flushed) = (bytes.len(), (0, 0));
        (self.bytes, self.is_open, self.may_have_more) = (bytes, false, false);
    }
}

pub fn is_in_snapshot(path: &str) -> bool {
    path.contains("/.snapshot/")
}
