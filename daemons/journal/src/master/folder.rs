//! A master's checkpoint files. What it has is remembered, so that asking waits for no disk.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use howdah_runtime::{
    ClusterId,
    disk::{self, Folder},
};
use parking_lot::Mutex;

use super::file::{Draft, Verified, is_damage};
use crate::{
    TxId,
    probe::{is_full, probe, readable_stamp},
    protocol::Position,
};

/// The older one stands in if the newer is damaged.
const KEPT: usize = 2;

pub(super) struct CheckpointFolder {
    folder: Folder,
    /// Held while files get or lose their names, and are listed again.
    renaming: Mutex<()>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    cluster_id: Option<ClusterId>,
    /// Newest first.
    ids: Vec<TxId>,
    /// The newest that the folder has had since it was opened.
    highest: TxId,
}

impl CheckpointFolder {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let folder = Folder::open(dir)?;
        let known = Known { cluster_id: readable_stamp(&folder)?, ..Known::default() };
        let folder = Self { folder, renaming: Mutex::default(), known: known.into() };
        folder.change(|| Ok(()))?;
        Ok(folder)
    }

    pub fn cluster_id(&self) -> Option<ClusterId> {
        self.known.lock().cluster_id.clone()
    }

    pub fn stamp(&self, id: &ClusterId) -> io::Result<()> {
        if self.cluster_id().as_ref() != Some(id) {
            let _one_draft = self.renaming.lock();
            self.folder.stamp(id)?;
            self.known.lock().cluster_id = Some(id.clone());
        }
        Ok(())
    }

    pub fn probe(&self) -> io::Result<()> {
        // A folder that was deleted is filled again from memory.
        disk::create_dir(self.folder.path())?;
        probe(&self.folder, self.cluster_id().as_ref())
    }

    pub fn draft_path(&self) -> PathBuf {
        self.folder.path().join("checkpoint.draft")
    }

    /// Where a checkpoint from elsewhere is put until it has been checked.
    pub fn download_path(&self) -> PathBuf {
        self.folder.path().join("download.draft")
    }

    /// Newest first.
    pub fn ids(&self) -> Vec<TxId> {
        self.known.lock().ids.clone()
    }

    pub fn newest(&self) -> TxId {
        self.known.lock().ids.first().copied().unwrap_or_default()
    }

    /// The newest checkpoint, if it was found damaged or gone and nothing has taken its place.
    pub fn lost(&self) -> Option<TxId> {
        let Known { ids, highest, .. } = &*self.known.lock();
        (ids.first().copied().unwrap_or_default() < *highest).then_some(*highest)
    }

    /// Fails on a damaged checkpoint, which it sets aside.
    pub fn verified(&self, id: TxId) -> io::Result<Verified> {
        self.judge(id, Verified::open(&self.path_of(id)))
    }

    /// The newest checkpoint that is sound.
    pub fn open_newest(&self) -> io::Result<Option<Verified>> {
        for id in self.ids() {
            match self.verified(id) {
                Ok(found) => return Ok(Some(found)),
                Err(error) if self.ids().contains(&id) => return Err(error),
                Err(_) => {}
            }
        }
        Ok(None)
    }

    /// Rereads every checkpoint from the disk.
    pub fn scrub(&self) {
        for id in self.ids() {
            drop(self.judge(id, Verified::open_uncached(&self.path_of(id))));
        }
    }

    pub fn publish(&self, draft: Draft, last: Position) -> io::Result<()> {
        draft.finish(last)?;
        self.install(&self.draft_path(), last.id)
    }

    pub fn install(&self, draft: &Path, id: TxId) -> io::Result<()> {
        disk::sync_file(&File::open(draft)?, draft)?;
        self.change(|| {
            fs::rename(draft, self.path_of(id))?;
            disk::sync_dir(self.folder.path())?;
            self.list()?
                .into_iter()
                .skip(KEPT)
                .try_for_each(|old| fs::remove_file(self.path_of(old)))
        })
    }

    /// Clears up after `error`. On a full disk the older checkpoint makes room for the next try.
    pub fn discard(&self, draft: &Path, error: &io::Error) {
        drop(fs::remove_file(draft));
        if let [newest, older, ..] = self.ids()[..]
            && is_full(error)
            && self.verified(newest).is_ok()
        {
            drop(self.change(|| {
                self.remove_damaged()?;
                fs::remove_file(self.path_of(older))
            }));
        }
    }

    fn judge(&self, id: TxId, opened: io::Result<Verified>) -> io::Result<Verified> {
        let Err(error) = opened else { return opened };
        let path = self.path_of(id);
        self.change(|| {
            if !is_damage(&error) {
                return Ok(());
            }
            tracing::error!(%error, path = %path.display(), "setting a damaged checkpoint aside");
            self.remove_damaged()?;
            fs::rename(&path, path.with_added_extension("damaged"))
        })?;
        Err(disk::at(&path)(error))
    }

    /// Removes those that a sound checkpoint has made needless.
    fn remove_damaged(&self) -> io::Result<()> {
        let needless = self.list_with(".damaged")?.into_iter().filter(|&id| id < self.newest());
        needless
            .into_iter()
            .try_for_each(|id| fs::remove_file(self.path_of(id).with_added_extension("damaged")))
    }

    fn change(&self, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let _renaming = self.renaming.lock();
        let (outcome, ids) = (change(), self.list()?);
        let mut known = self.known.lock();
        known.highest = known.highest.max(ids.first().copied().unwrap_or_default());
        known.ids = ids;
        outcome
    }

    fn list(&self) -> io::Result<Vec<TxId>> {
        self.list_with("")
    }

    fn list_with(&self, suffix: &str) -> io::Result<Vec<TxId>> {
        let id_in =
            |name: &str| name.strip_prefix("checkpoint-")?.strip_suffix(suffix)?.parse().ok();
        let mut ids = Vec::new();
        for entry in fs::read_dir(self.folder.path())? {
            ids.extend(entry?.file_name().to_str().and_then(id_in).map(TxId));
        }
        ids.sort_unstable_by(|a, b| b.cmp(a));
        Ok(ids)
    }

    fn path_of(&self, id: TxId) -> PathBuf {
        self.folder.path().join(format!("checkpoint-{:020}", id.0))
    }
}
