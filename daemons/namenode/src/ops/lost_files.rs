//! `fsck -delete`: clearing away files that can never be read whole again.

use super::{Change, Modes, Purpose, path::live};
use crate::error::Result;

const PRIVATE: Modes = Modes { masked: 0o700, unmasked: None };

/// What became of a file that fsck found a block of missing or corrupt.
#[derive(Debug, PartialEq)]
pub(crate) enum Cleared {
    /// Each of its blocks is there, or may yet come back.
    Spared,
    /// Some of it can be read, and it stays until the trash is emptied.
    InTrash(String),
    Deleted,
}

impl Change<'_> {
    /// Judges the file as it is now, since nodes may have come back since fsck looked at it.
    pub fn clear_lost_file(&mut self, path: &str) -> Result<Cleared> {
        let resolved = self.visit().resolve(path, Purpose::Write)?;
        let file = live(self.visit().file(&resolved)?);
        let (namespace, replicas) = (self.namespace(), &self.state.replicas);
        let blocks = namespace.blocks_of(file);
        let is_lost = |&block: &_| replicas.is_lost_for_good(namespace, block);
        if namespace.lease(file).is_some() || !blocks.iter().any(is_lost) {
            return Ok(Cleared::Spared);
        }
        let has_remains = |block: &_| {
            !is_lost(block)
                || replicas.corrupt_holders(namespace.blocks.id(*block)).next().is_some()
        };
        if self.state.policy.trash_minutes == 0 || !blocks.iter().any(has_remains) {
            self.delete(path, false)?;
            return Ok(Cleared::Deleted);
        }
        if let ["", "user", _, ".Trash", _] = path.splitn(5, '/').collect::<Vec<_>>()[..] {
            return Ok(Cleared::InTrash(path.into()));
        }
        self.visit().check_deletion(&resolved)?;
        // A folder of its own, so that no name in the trash can be in the way.
        let target = format!("/user/{}/.Trash/Current/fsck-{}{path}", self.user.name, self.now.ms);
        let folder = target.rsplit_once('/').map_or("/", |(folder, _)| folder);
        self.make_directories(folder, PRIVATE, true)?;
        self.rename_strictly(path, &target, false, true)?;
        Ok(Cleared::InTrash(target))
    }
}
