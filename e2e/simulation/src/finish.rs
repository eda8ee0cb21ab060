//! What must come true by itself once the faults have ended.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use howdah_runtime::Role;
use howdah_wire::hdfs::SafeModeAction;

use crate::{
    model::{File, is_in_snapshot},
    user::{Operation, User},
    world::{World, patiently},
};

/// Longer than any timeout of a NameNode but that of a lease.
const LIMIT: Duration = Duration::from_mins(12);

impl World {
    pub async fn finish(&self, users: Vec<User<'_>>) {
        self.check_replicas();
        let serves = async || {
            let serving = self.is_serving().await;
            if serving.is_err() && self.model.borrow().era > 0 {
                self.leave_safe_mode(SafeModeAction::Leave).await;
            }
            serving
        };
        eventually("never serves", serves).await;
        eventually("synced bytes never regain replicas", async || self.are_replicated(true)).await;
        let users = join_all(users.into_iter().map(|user| self.tidy_up(user))).await;

        let is_whole = async || {
            self.check_replicas();
            self.are_replicated(false)?;
            let status = self.is_serving().await?;
            let counts = (status.missing_blocks, status.under_replicated_blocks);
            if counts != (0, 0) && !self.model.borrow().is_partial {
                return Err(format!("the NameNode counts {counts:?} missing and under-replicated"));
            }
            self.is_journal_whole().await.then_some(()).ok_or("a JournalNode does not vote".into())
        };
        eventually("never whole", is_whole).await;
        if self.plan.operations.contains(&Operation::Snapshot) {
            self.check_a_restart(&users).await;
        }
        for user in &users {
            self.read_all(user).await;
            eventually("never listed", async || user.check_listing().await).await;
            let is_healthy = async || match user.fsck(false).await? {
                verdict if verdict.ends_with("is HEALTHY") || self.model.borrow().is_partial => {
                    Ok(())
                }
                verdict => Err(verdict),
            };
            eventually("fsck never passes", is_healthy).await;
        }
        self.check_replicas();
    }

    /// Closes or recovers each open file, and writes a new one.
    async fn tidy_up<'a>(&self, mut user: User<'a>) -> User<'a> {
        let is_unfinished =
            |path: &str, file: &File| file.is_open && !file.is_doubtful && !is_in_snapshot(path);
        for path in user.paths(is_unfinished).iter().filter(|_| crate::plan::one_in(2)) {
            user.close(path).await;
        }
        for path in user.paths(is_unfinished) {
            eventually(&format!("never recovered: {path}"), async || user.recover(&path).await)
                .await;
        }
        let put = async || {
            let path = user.new_path();
            user.perform(Operation::Put, &path).await;
            match user.paths(|it, _| it == path).is_empty() {
                true => Err("it cannot be created".into()),
                false => user.recover(&path).await,
            }
        };
        eventually("a new file is never written", put).await;
        self.read_all(&user).await;
        user
    }

    async fn read_all(&self, user: &User<'_>) {
        for path in user.paths(|_, file| !file.is_doubtful) {
            eventually(&format!("never readable: {path}"), async || user.read(&path).await).await;
        }
        join_all(user.paths(|_, file| file.is_doubtful).iter().map(|path| user.read(path))).await;
    }

    /// Whether each block of the open files, or of the closed ones, is on enough disks and racks.
    fn are_replicated(&self, open: bool) -> Result<(), String> {
        let model = self.model.borrow();
        let files = model.files.iter().filter(|(path, _)| !is_in_snapshot(path));
        for (path, file) in files.filter(|(_, file)| file.is_open == open && !file.is_doubtful) {
            for (id, range) in &file.blocks {
                let mut replicas = self.replicas_of(*id);
                // Rot that nobody has read is found only by the next day's scrubbing.
                replicas.retain(|it| it.data().len() >= range.len());
                let racks: BTreeSet<_> =
                    replicas.iter().map(|it| self.operator.rack_of(it.machine)).collect();
                let wanted = file.replication as usize;
                if replicas.len() < wanted || !open && racks.len() < wanted.min(2) {
                    let count = replicas.len();
                    return Err(format!(
                        "block {id} of {path} has {count} of {wanted}, in {racks:?}"
                    ));
                }
            }
        }
        Ok(())
    }

    /// What each directory is charged with must be the same when loaded from a checkpoint.
    async fn check_a_restart(&self, users: &[User<'_>]) {
        let hdfs = self.hdfs();
        let charges = async || {
            let mut charges = Vec::new();
            for directory in users.iter().flat_map(|user| user.home.directories()) {
                let summary =
                    hdfs.content_summary(&directory).await.map_err(|it| it.to_string())?;
                charges.push((directory, summary.length, summary.files, summary.space_consumed));
            }
            Ok(charges)
        };
        let before = eventually("never counted", &charges).await;
        eventually("never backed up", async || self.back_up().await).await;
        self.of(Role::NameNode).for_each(|machine| machine.kill());
        eventually("never serves again", async || self.is_serving().await).await;
        let after = eventually("never counted", &charges).await;
        // A file that the model has lost track of may still be changing.
        if !self.model.borrow().is_partial {
            assert!(before == after, "a restart changes what is charged: {before:?}, {after:?}");
        }
    }
}

async fn eventually<T>(failure: &str, attempt: impl AsyncFnMut() -> Result<T, String>) -> T {
    patiently(LIMIT, attempt).await.unwrap_or_else(|why| panic!("{failure}: {why}"))
}
