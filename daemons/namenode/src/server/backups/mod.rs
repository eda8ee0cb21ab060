//! Makes backups on a schedule and on request, and fetches the one to restore.

pub(super) mod copies;
mod name;
mod shelf;

use std::{io, sync::Arc, time::Duration};

use chrono::DateTime;
use croner::Cron;
use howdah_runtime::{ClusterId, clock, control::hdfs::Backup, settings};
use parking_lot::Mutex;
use tokio::time::sleep;

use self::{name::Name, shelf::Shelf};
use super::NameNode;

const TICK: Duration = Duration::from_secs(1);
const BACKUP_RETRY: Duration = Duration::from_mins(1);
const RESTORE_RETRY: Duration = Duration::from_secs(5);

pub(super) struct Backups {
    schedule: Option<Cron>,
    /// The newest in the destination, and why the last try failed.
    record: Mutex<(Option<Backup>, String)>,
    one_at_a_time: tokio::sync::Mutex<()>,
}

impl Backups {
    pub fn new(settings: &settings::Backups) -> io::Result<Self> {
        let parse = |text: &str| {
            let wrong = |cause| io::Error::other(format!("the schedule {text:?}: {cause}"));
            text.parse::<Cron>().map_err(wrong)
        };
        let schedule = settings.schedule.as_deref().map(parse).transpose()?;
        Ok(Self { schedule, record: Mutex::default(), one_at_a_time: Default::default() })
    }

    pub fn record(&self) -> (Option<Backup>, String) {
        self.record.lock().clone()
    }

    /// A time that was missed, as in a failover, is made up for.
    pub fn is_due(&self, now_ms: u64) -> bool {
        let now = DateTime::from_timestamp_millis(now_ms as i64).unwrap_or_default();
        let schedule = self.schedule.as_ref();
        let due = schedule.and_then(|it| it.find_previous_occurrence(&now, true).ok());
        let last_ms = self.record.lock().0.as_ref().map_or(0, |last| last.time_ms);
        due.is_some_and(|due| due.timestamp() > last_ms as i64 / 1000)
    }

    fn note<T>(&self, outcome: io::Result<T>) -> io::Result<T> {
        let failure = outcome.as_ref().err().map(ToString::to_string).unwrap_or_default();
        if !failure.is_empty() {
            tracing::error!(failure, "cannot use the backups");
        }
        self.record.lock().1 = failure;
        outcome
    }
}

impl NameNode {
    pub(super) async fn keep_backups(self: Arc<Self>) {
        let settings = &self.settings.hdfs.backups;
        while let Some(source) = &settings.restore_from
            && self.master.checkpointed().is_none()
            && self.inner.read().writer.is_none()
            && self.backups.note(self.fetch_backup(source).await).is_err()
        {
            sleep(RESTORE_RETRY).await;
        }
        let mut listed_in = None;
        while settings.destination.is_some() {
            sleep(TICK).await;
            let Some(epoch) = self.inner.read().leader().map(|writer| writer.epoch()) else {
                continue;
            };
            let round = async {
                // Another NameNode may have made some since.
                if listed_in != Some(epoch) {
                    self.backups.note(self.review_backups().await)?;
                    listed_in = Some(epoch);
                }
                match self.backups.is_due(clock::now_ms()) {
                    true => self.make_backup().await.map(drop),
                    false => Ok(()),
                }
            };
            if round.await.is_err() {
                sleep(BACKUP_RETRY).await;
            }
        }
    }

    pub(super) async fn make_backup(&self) -> io::Result<Backup> {
        let _only_one = self.backups.one_at_a_time.lock().await;
        let shelf = self.destination()?;
        let writer = self.inner.read().leader().cloned();
        let writer =
            writer.ok_or_else(|| io::Error::other("this NameNode is not the active one"))?;
        let work = async {
            let name = Name::new(clock::now_ms(), &self.settings.namespace, self.cluster_id()?);
            let gate = writer.gate();
            let last = gate.last();
            gate.pass().await.map_err(io::Error::other)?;
            shelf
                .put(
                    &name.to_string(),
                    self.master.export(last, howdah_auth::without_secrets).await?.pieces(),
                )
                .await?;
            tracing::info!(location = shelf.location(&name), "made a backup");
            self.review_backups().await?;
            Ok(Backup { location: shelf.location(&name), time_ms: name.time_ms })
        };
        self.backups.note(work.await)
    }

    /// Notes the newest of this namespace's backups, and deletes those past the number to keep.
    async fn review_backups(&self) -> io::Result<()> {
        let (shelf, cluster) = (self.destination()?, self.cluster_id()?);
        let mut own = self.backups_on(&shelf).await?;
        own.retain(|name| name.cluster == cluster);
        self.backups.record.lock().0 =
            own.last().map(|name| Backup { location: shelf.location(name), time_ms: name.time_ms });
        let keep = self.settings.hdfs.backups.keep as usize;
        for old in own.iter().rev().skip(keep).filter(|_| keep > 0) {
            shelf.delete(&old.to_string()).await?;
        }
        Ok(())
    }

    async fn fetch_backup(&self, source: &str) -> io::Result<()> {
        let named =
            source.rsplit_once('/').and_then(|(place, name)| Some((place, Name::parse(name)?)));
        let (place, wanted) = named.map_or((source, None), |(place, name)| (place, Some(name)));
        let shelf = Shelf::open(place, self.settings.hdfs.backups.secret_dir.as_deref())?;
        let (names, namespace) = (self.backups_on(&shelf).await?, &self.settings.namespace);
        let name = name::choose(names, namespace, wanted, self.cluster_id().ok())
            .map_err(|cause| io::Error::other(format!("cannot restore from {source}: {cause}")))?;
        let imported = self.master.import(&name.cluster, shelf.get(&name.to_string()).await?).await;
        let location = shelf.location(&name);
        imported.map_err(|cause| io::Error::other(format!("the backup {location}: {cause}")))?;
        tracing::info!(location, "fetched a backup");
        Ok(())
    }

    /// Those of this namespace, oldest first.
    async fn backups_on(&self, shelf: &Shelf) -> io::Result<Vec<Name>> {
        let files = shelf.list().await?;
        let mut names: Vec<_> = files.iter().filter_map(|file| Name::parse(file)).collect();
        names.retain(|name| name.namespace == self.settings.namespace);
        names.sort_by_key(|name| name.time_ms);
        Ok(names)
    }

    /// Opened each time, as its keys may be replaced.
    fn destination(&self) -> io::Result<Shelf> {
        let settings::Backups { destination, secret_dir, .. } = &self.settings.hdfs.backups;
        let unset = || io::Error::other("the cluster has no backup.destination");
        Shelf::open(destination.as_ref().ok_or_else(unset)?, secret_dir.as_deref())
    }

    fn cluster_id(&self) -> io::Result<ClusterId> {
        self.inner.read().cluster_id.parse().map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backup_is_due_once_for_each_time_of_the_schedule() {
        let hourly = settings::Backups { schedule: Some("0 * * * *".into()), ..Default::default() };
        let (backups, hour_ms) = (Backups::new(&hourly).unwrap(), 3_600_000);
        assert!(backups.is_due(5 * hour_ms + 7));
        backups.record.lock().0 = Some(Backup { time_ms: 5 * hour_ms + 7, ..Backup::default() });
        assert_eq!([5 * hour_ms + 900, 6 * hour_ms - 1].map(|now| backups.is_due(now)), [false; 2]);
        assert_eq!([6 * hour_ms, 8 * hour_ms + 60_000].map(|now| backups.is_due(now)), [true; 2]);
    }
}
