//! The copies on a disk, and the rules for replacing one. Each is named as a backup is.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use howdah_journal::{copies::CheckpointCopy, is_damage, verify_checkpoint};
use howdah_runtime::{ClusterId, disk};

/// Holds the last copy from before each restore or rollback, in case that was a mistake.
const BEFORE_RECOVERY: &str = "before-recovery";
const KEPT_BEFORE_RECOVERY: usize = 3;

/// A copy that has passed its checksum.
#[derive(Clone)]
pub struct Held {
    pub copy: CheckpointCopy,
    pub path: PathBuf,
}

/// The end of a copy's name, which gives its namespace and its cluster.
fn series(name: &str) -> &str {
    name.split_once('_').map_or(name, |(_time, series)| series)
}

/// Oldest first.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.retain(|name| name.ends_with(".backup"));
    names.sort();
    names
}

/// Returns the sound copies. A damaged one is set aside, and the NameNode then sends another.
pub fn scrub(folder: &Path) -> Vec<Held> {
    let mut sound = Vec::new();
    for name in names_in(folder) {
        let path = folder.join(&name);
        match verify_checkpoint(&path) {
            Ok((epoch, id)) => {
                sound.push(Held { copy: CheckpointCopy { name, epoch: epoch.0, id: id.0 }, path })
            }
            Err(error) => {
                tracing::error!(%error, path = %path.display(), "cannot read a copy of a checkpoint");
                if is_damage(&error) {
                    drop(fs::rename(&path, folder.join(format!("{}.damaged", series(&name)))));
                }
            }
        }
    }
    sound
}

/// Refuses a copy of another cluster, and one that is behind a copy that is `held`.
pub fn admit(copy: &CheckpointCopy, held: &[Held], cluster: Option<ClusterId>) -> io::Result<()> {
    let name = &copy.name;
    if name.contains('/') || !cluster.is_some_and(|id| name.ends_with(&format!("_{id}.backup"))) {
        return Err(io::Error::other(format!("{name} is not of this DataNode's cluster")));
    }
    let mut same = held.iter().filter(|it| series(&it.copy.name) == series(name));
    match same.find(|it| it.copy.rank() > copy.rank()) {
        Some(later) => Err(io::Error::other(format!("{} is further on", later.copy.name))),
        None => Ok(()),
    }
}

/// Where to download `copy`: on the disk with the most room.
pub fn draft_for(copy: &CheckpointCopy, folders: &[PathBuf]) -> io::Result<PathBuf> {
    let room = |folder: &&PathBuf| Some(disk::space(folder.parent()?).ok()?.available);
    let folder = folders.iter().max_by_key(room).ok_or(io::Error::other("no disk works"))?;
    disk::create_dir(folder)?;
    // It holds the name of every file.
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    Ok(folder.join(format!("{}.draft", series(&copy.name))))
}

/// Gives a draft its name once the disk is seen to hold all of it.
pub fn install(draft: &Path, written: io::Result<File>, copy: CheckpointCopy) -> io::Result<Held> {
    let path = draft.with_file_name(&copy.name);
    let installed = written.and_then(|file| {
        disk::sync_file(&file, draft)?;
        let (epoch, id) = verify_checkpoint(draft)?;
        if (epoch.0, id.0) != copy.rank() {
            return Err(io::Error::other("it is not the checkpoint that was announced"));
        }
        fs::rename(draft, &path)?;
        disk::sync_dir(draft.parent().expect("it is in a folder"))
    });
    installed.inspect_err(|_| drop(fs::remove_file(draft))).map(|()| Held { copy, path })
}

/// Gives up the copies that `later` takes the place of, and returns the rest.
pub fn give_up(mut held: Vec<Held>, later: &CheckpointCopy) -> Vec<Held> {
    held.retain(|Held { copy, path }| {
        if series(&copy.name) != series(&later.name)
            || copy.name == later.name
            || copy.rank() > later.rank()
        {
            return true;
        }
        let gone = if later.continues(copy) {
            fs::remove_file(path)
        } else {
            keep_aside(path, &copy.name)
        };
        gone.is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
    });
    held
}

fn keep_aside(path: &Path, name: &str) -> io::Result<()> {
    let aside = path.with_file_name(BEFORE_RECOVERY);
    disk::create_dir(&aside)?;
    fs::rename(path, aside.join(name))?;
    disk::sync_dir(&aside)?;
    let same = names_in(&aside).into_iter().filter(|it| series(it) == series(name));
    same.rev().skip(KEPT_BEFORE_RECOVERY).try_for_each(|old| fs::remove_file(aside.join(old)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_gives_way_only_to_one_that_grew_out_of_it() {
        let (dir, cluster) = (tempfile::tempdir().unwrap(), ClusterId::random());
        let copy = |time: u32, namespace: &str, epoch, id| CheckpointCopy {
            name: format!("{time}_{namespace}_{cluster}.backup"),
            epoch,
            id,
        };
        let old = Held {
            copy: copy(1, "main", 5, 100),
            path: dir.path().join(copy(1, "main", 5, 100).name),
        };
        let aside = dir.path().join(BEFORE_RECOVERY).join(&old.copy.name);
        // Whether the later copy is admitted, the old one stays, and the old one is kept aside.
        let fate = |later: CheckpointCopy| {
            fs::write(&old.path, "").unwrap();
            let is_admitted =
                admit(&later, std::slice::from_ref(&old), Some(cluster.clone())).is_ok();
            let stays = give_up(vec![old.clone()], &later).len() == 1;
            assert_eq!(old.path.exists(), stays);
            (is_admitted, stays, fs::remove_file(&aside).is_ok())
        };
        assert_eq!(fate(copy(2, "main", 6, 130)), (true, false, false));
        assert_eq!(fate(copy(2, "logs", 6, 130)), (true, true, false));
        assert_eq!(fate(copy(2, "main", 5, 99)), (false, true, false));
        assert_eq!(fate(copy(2, "main", 1, 500)), (false, true, false));
        // After a rollback, and after a restore.
        assert_eq!(fate(copy(2, "main", 6, 3)), (true, false, true));
        assert_eq!(fate(copy(2, "main", 2000, 1 << 50)), (true, false, true));
        assert!(admit(&copy(2, "main", 6, 130), &[], Some(ClusterId::random())).is_err());
    }
}
