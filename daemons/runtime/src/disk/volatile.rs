//! A real folder whose power can be cut: what was not synced may then be lost, or torn.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use howdah_host::simulation::Process;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::Space;

const SECTOR_BYTES: usize = 512;
const PAGE_BYTES: usize = 4096;
/// A larger file only holds room back. Copying it would be slow, so a power cut or a copy empties it.
const BALLAST_BYTES: u64 = 4 << 20;

static DISKS: Mutex<BTreeMap<PathBuf, Arc<Mutex<Platter>>>> = Mutex::new(BTreeMap::new());

/// Syncs below its root are recorded here, and never reach the real disk.
pub struct VolatileDisk {
    root: PathBuf,
    platter: Arc<Mutex<Platter>>,
}

/// What is safe.
struct Platter {
    root: PathBuf,
    random: SmallRng,
    /// By inode. Holding a file open keeps its number from being given to another.
    files: HashMap<u64, (File, Vec<u8>)>,
    listings: HashMap<FolderId, Listing>,
    syncs_left: Option<u32>,
    capacity_bytes: u64,
    is_full: bool,
    /// Present once the power has gone.
    remains: Option<Contents>,
}

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    /// With its inode.
    File(u64),
    Folder(FolderId),
}

type Listing = BTreeMap<OsString, Entry>;
/// Its inode and its time of birth, which a rename keeps and a later folder does not share.
type FolderId = (u64, Option<SystemTime>);
/// Each path's bytes, or `None` for a folder, which comes before what it holds.
pub type Contents = Vec<(PathBuf, Option<Vec<u8>>)>;

impl VolatileDisk {
    /// Makes the empty folder `root`.
    pub fn new(root: PathBuf, seed: u64) -> io::Result<Self> {
        fs::create_dir(&root)?;
        let platter = Arc::new(Mutex::new(Platter {
            root: root.clone(),
            random: SmallRng::seed_from_u64(seed),
            files: HashMap::new(),
            listings: HashMap::new(),
            syncs_left: None,
            capacity_bytes: 1 << 40,
            is_full: false,
            remains: None,
        }));
        DISKS.lock().insert(root.clone(), platter.clone());
        Ok(Self { root, platter })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The power goes in the middle of a sync, after this many more. That one and all later ones fail,
    /// and a simulated process that makes one halts.
    pub fn fail_after(&self, syncs: u32) {
        self.platter.lock().syncs_left = Some(syncs);
    }

    pub fn has_failed(&self) -> bool {
        self.platter.lock().remains.is_some()
    }

    /// Leaves what a power cut would. Whatever uses the folder must have stopped.
    pub fn cut_power(&self) -> io::Result<()> {
        let mut platter = self.platter.lock();
        let remains = platter.remains.take().map_or_else(|| platter.after_a_cut(), Ok)?;
        platter.start_from(remains)
    }

    pub fn wipe(&self) -> io::Result<()> {
        self.put_back(Vec::new())
    }

    /// All that it holds now, synced or not, as a snapshot of a volume would have it.
    pub fn contents(&self) -> io::Result<Contents> {
        let (mut contents, mut pending) = (Vec::new(), vec![self.root.clone()]);
        while let Some(dir) = pending.pop() {
            for entry in fs::read_dir(dir)? {
                let path = entry?.path();
                pending.extend(path.is_dir().then(|| path.clone()));
                contents.push((
                    path.clone(),
                    path.is_file().then(|| unless_ballast(&File::open(path)?)).transpose()?,
                ));
            }
        }
        contents.sort();
        Ok(contents)
    }

    /// Replaces all that it holds. Whatever uses the folder must have stopped.
    pub fn put_back(&self, contents: Contents) -> io::Result<()> {
        self.platter.lock().start_from(contents)
    }

    /// Flips a bit, both for readers and on the platter.
    pub fn rot(&self, path: &Path, position: u64) -> io::Result<()> {
        let (file, mut byte) = (File::options().read(true).write(true).open(path)?, [0]);
        file.read_exact_at(&mut byte, position)?;
        file.write_all_at(&[byte[0] ^ 1], position)?;
        if let Some((_, synced)) = self.platter.lock().files.get_mut(&file.metadata()?.ino())
            && let Some(byte) = synced.get_mut(position as usize)
        {
            *byte ^= 1;
        }
        Ok(())
    }

    pub fn set_capacity(&self, bytes: u64) {
        self.platter.lock().capacity_bytes = bytes;
    }

    /// A full disk shows no free space, and fails the sync of any file that needs another page.
    pub fn set_full(&self, is_full: bool) {
        self.platter.lock().is_full = is_full;
    }
}

impl Drop for VolatileDisk {
    fn drop(&mut self) {
        DISKS.lock().remove(&self.root);
    }
}

/// `None` if the file or folder is not on a volatile disk.
pub(super) fn sync(path: &Path) -> Option<io::Result<()>> {
    Some(platter_of(path)?.lock().sync(path))
}

/// `None` likewise. Only [`VolatileDisk::set_full`] takes space away.
pub(super) fn space(path: &Path) -> Option<Space> {
    let platter = platter_of(path)?;
    let platter = platter.lock();
    let free = if platter.is_full { 0 } else { platter.capacity_bytes };
    Some(Space { total: platter.capacity_bytes, free, available: free })
}

fn platter_of(path: &Path) -> Option<Arc<Mutex<Platter>>> {
    let disks = DISKS.lock();
    path.ancestors().find_map(|root| disks.get(root)).cloned()
}

impl Platter {
    fn sync(&mut self, path: &Path) -> io::Result<()> {
        if self.syncs_left == Some(0) && self.remains.is_none() {
            self.remains = Some(self.after_a_cut()?);
        }
        if self.remains.is_some() {
            Process::current().inspect(Process::halt);
            return Err(io::Error::other("the power is off"));
        }
        self.syncs_left = self.syncs_left.map(|left| left - 1);
        if path.is_dir() {
            let listing = self.list(path)?;
            self.listings.insert(folder_id(path)?, listing);
        } else {
            let inode = self.hold(path)?;
            let (file, synced) = self.files.get_mut(&inode).expect("it is held");
            let length = file.metadata()?.len() as usize;
            if self.is_full && length > synced.len().next_multiple_of(PAGE_BYTES) {
                return Err(io::ErrorKind::StorageFull.into());
            }
            synced.resize(length, 0);
            file.read_exact_at(synced, 0)?;
        }
        Ok(())
    }

    fn hold(&mut self, path: &Path) -> io::Result<u64> {
        let inode = fs::metadata(path)?.ino();
        if !self.files.contains_key(&inode) {
            // Those that nothing names any more, so that descriptors do not run out.
            let listed =
                |inode| self.listings.values().flatten().any(|(_, it)| *it == Entry::File(inode));
            if self.files.len() % 32 == 31 {
                self.files.retain(|&inode, (file, _)| {
                    file.metadata().is_ok_and(|it| it.nlink() > 0) || listed(inode)
                });
            }
            self.files.insert(inode, (File::open(path)?, Vec::new()));
        }
        Ok(inode)
    }

    fn list(&mut self, dir: &Path) -> io::Result<Listing> {
        let entry = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            Ok(match entry.file_type()?.is_file() {
                true => (entry.file_name(), Entry::File(self.hold(&entry.path())?)),
                false => (entry.file_name(), Entry::Folder(folder_id(&entry.path())?)),
            })
        };
        fs::read_dir(dir)?.map(entry).collect()
    }

    /// A folder keeps all of its unsynced changes or none, so that a rename stays whole.
    fn after_a_cut(&mut self) -> io::Result<Contents> {
        let (mut remains, mut pending) =
            (Vec::new(), vec![(self.root.clone(), folder_id(&self.root)?)]);
        while let Some((dir, id)) = pending.pop() {
            let listing = match self.random.random() && folder_id(&dir).ok() == Some(id) {
                true => self.list(&dir)?,
                false => self.listings.get(&id).cloned().unwrap_or_default(),
            };
            for (name, entry) in listing {
                let bytes = match entry {
                    Entry::File(inode) => Some(self.torn(inode)?),
                    Entry::Folder(id) => {
                        pending.push((dir.join(&name), id));
                        None
                    }
                };
                remains.push((dir.join(name), bytes));
            }
        }
        Ok(remains)
    }

    /// Each sector that was written since the last sync is the old or the new.
    fn torn(&mut self, inode: u64) -> io::Result<Vec<u8>> {
        let (file, synced) = &self.files[&inode];
        let written = unless_ballast(file)?;
        let mut bytes = synced.clone();
        if self.random.random() {
            bytes.resize(written.len(), 0);
        }
        let kept_in_four = self.random.random_range(0..=4);
        for (old, new) in bytes.chunks_mut(SECTOR_BYTES).zip(written.chunks(SECTOR_BYTES)) {
            if self.random.random_ratio(kept_in_four, 4) {
                old.iter_mut().zip(new).for_each(|(old, new)| *old = *new);
            }
        }
        Ok(bytes)
    }

    fn start_from(&mut self, remains: Contents) -> io::Result<()> {
        (self.files, self.listings, self.syncs_left, self.remains) = Default::default();
        fs::remove_dir_all(&self.root)?;
        fs::create_dir(&self.root)?;
        for (path, bytes) in remains {
            let entry = match bytes {
                Some(bytes) => {
                    fs::write(&path, &bytes)?;
                    let file = File::open(&path)?;
                    let inode = file.metadata()?.ino();
                    self.files.insert(inode, (file, bytes));
                    Entry::File(inode)
                }
                None => Entry::Folder(fs::create_dir(&path).and_then(|()| folder_id(&path))?),
            };
            let (dir, name) = path.parent().zip(path.file_name()).expect("it is below the root");
            self.listings.entry(folder_id(dir)?).or_default().insert(name.to_owned(), entry);
        }
        Ok(())
    }
}

fn unless_ballast(file: &File) -> io::Result<Vec<u8>> {
    let length = Some(file.metadata()?.len()).filter(|&it| it <= BALLAST_BYTES);
    let mut bytes = vec![0; length.unwrap_or(0) as usize];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes)
}

fn folder_id(dir: &Path) -> io::Result<FolderId> {
    fs::metadata(dir).map(|it| (it.ino(), it.created().ok()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk;

    #[test]
    fn only_what_is_synced_is_sure_to_stay() {
        let dir = tempfile::tempdir().unwrap();
        let unsynced_outcomes: std::collections::BTreeSet<_> = (0..40)
            .map(|seed| {
                let disk = VolatileDisk::new(dir.path().join(seed.to_string()), seed).unwrap();
                let [safe, unsynced] = ["safe", "unsynced"].map(|name| disk.root().join(name));
                disk::replace(&safe, b"old").unwrap();
                fs::write(&unsynced, [1; 1024]).unwrap();
                disk.fail_after(1);
                assert!(disk::replace(&safe, b"new").is_err() && disk.has_failed());
                disk.cut_power().unwrap();
                assert!(matches!(&fs::read(safe).unwrap()[..], b"old" | b"new"));
                fs::read(unsynced).ok().map(|bytes| bytes.iter().filter(|&&it| it == 1).count())
            })
            .collect();
        assert_eq!(unsynced_outcomes, [None, Some(0), Some(512), Some(1024)].into());
    }
}
