//! The replicas that one disk has set aside, so that a wrong judgement can be undone. They stay for
//! a day, or until their room is needed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use howdah_host::clock::now_ms;
use howdah_runtime::disk;
use parking_lot::Mutex;

use super::name::Name;

const KEPT_FOR: Duration = Duration::from_hours(24);
/// So that one call does not keep the disk for long.
const MAX_EVICTIONS: usize = 2000;

pub struct Aside {
    dir: PathBuf,
    is_on: bool,
    files: Mutex<Files>,
}

#[derive(Default)]
struct Files {
    by_age: BTreeMap<Key, Entry>,
    by_block: BTreeSet<(i64, Key)>,
    bytes: u64,
}

/// When a file was set aside, and a number that tells apart those of one millisecond.
type Key = (u64, u64);

struct Entry {
    pool: Arc<str>,
    name: Name,
    bytes: u64,
}

impl Aside {
    pub fn open(volume: &Path, is_on: bool) -> io::Result<Self> {
        let (dir, mut files) = (volume.join("aside"), Files::default());
        disk::create_dir(&dir)?;
        for file in fs::read_dir(&dir)? {
            let file = file?;
            if let Some((key, pool, name)) = file.file_name().to_str().and_then(parse) {
                files.insert(key, Entry { pool, name, bytes: file.metadata()?.len() });
            }
        }
        Ok(Self { dir, is_on, files: Mutex::new(files) })
    }

    pub fn bytes(&self) -> u64 {
        self.files.lock().bytes
    }

    /// Keeps a file that is about to be deleted or replaced.
    pub fn keep(&self, path: &Path, pool: &str, name: Name) {
        self.add(pool, name, |aside| fs::hard_link(path, aside));
    }

    /// Keeps a copy of a file that is about to be changed.
    pub fn keep_copy(&self, path: &Path, pool: &str, name: Name) {
        self.add(pool, name, |aside| fs::copy(path, aside).map(drop));
    }

    pub fn of_block(&self, pool: &str, id: i64) -> Vec<(PathBuf, Name)> {
        let files = self.files.lock();
        let keys = files.by_block.range((id, (0, 0))..=(id, (u64::MAX, u64::MAX)));
        let entries = keys.map(|&(_, key)| (key, &files.by_age[&key]));
        entries
            .filter(|(_, entry)| *entry.pool == *pool)
            .map(|(key, entry)| (self.path(key, pool, entry.name), entry.name))
            .collect()
    }

    /// A file has been taken back.
    pub fn forget(&self, path: &Path) {
        if let Some((key, ..)) = path.file_name().and_then(|name| parse(name.to_str()?)) {
            self.files.lock().remove(key);
        }
    }

    /// Deletes the files whose day is over, and the oldest until `wanted_bytes` are freed. Returns
    /// how many were.
    pub fn evict(&self, wanted_bytes: u64) -> u64 {
        let (mut freed, expired_ms) = (0, now_ms().saturating_sub(KEPT_FOR.as_millis() as u64));
        for _ in 0..MAX_EVICTIONS {
            let mut files = self.files.lock();
            let oldest = files.by_age.keys().next().copied();
            let Some(key) = oldest.filter(|&(ms, _)| freed < wanted_bytes || ms < expired_ms)
            else {
                break;
            };
            let entry = files.remove(key).expect("it was just found");
            drop(files);
            if fs::remove_file(self.path(key, &entry.pool, entry.name)).is_ok() {
                freed += entry.bytes;
            }
        }
        freed
    }

    /// A failure only costs the net: the caller goes on, as it may be the one that frees a full disk.
    fn add(&self, pool: &str, name: Name, make: impl FnOnce(&Path) -> io::Result<()>) {
        if !self.is_on {
            return;
        }
        let key = (now_ms(), howdah_host::random::random::<u32>().into());
        let path = self.path(key, pool, name);
        match make(&path).and_then(|()| fs::metadata(&path)) {
            Ok(file) => {
                self.files.lock().insert(key, Entry { pool: pool.into(), name, bytes: file.len() })
            }
            Err(error) => {
                tracing::warn!(%name, %error, "cannot set a replica aside");
                let _ = fs::remove_file(path);
            }
        }
    }

    fn path(&self, (ms, number): Key, pool: &str, name: Name) -> PathBuf {
        self.dir.join(format!("{ms}+{number}+{pool}+{name}"))
    }
}

impl Files {
    fn insert(&mut self, key: Key, entry: Entry) {
        self.remove(key);
        self.bytes += entry.bytes;
        self.by_block.insert((entry.name.id, key));
        self.by_age.insert(key, entry);
    }

    fn remove(&mut self, key: Key) -> Option<Entry> {
        let entry = self.by_age.remove(&key)?;
        self.bytes -= entry.bytes;
        self.by_block.remove(&(entry.name.id, key));
        Some(entry)
    }
}

fn parse(text: &str) -> Option<(Key, Arc<str>, Name)> {
    let [ms, number, pool, name] = text.split('+').collect::<Vec<_>>()[..] else { return None };
    Some(((ms.parse().ok()?, number.parse().ok()?), pool.into(), Name::parse(name)?))
}
