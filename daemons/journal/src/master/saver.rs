//! Decides when a master writes a checkpoint, and sees one at a time through in the background.

use std::{io, mem, time::Duration};

use futures::future::BoxFuture;
use howdah_host::{clock::Instant, task::spawn};
use tokio_util::task::AbortOnDropHandle;

use super::{Answer, sharing::Situation};
use crate::TxId;

/// However little the log grows, a checkpoint is due after this long.
const OLDEST: Duration = Duration::from_hours(1);
/// After a failure, such as a full disk.
const RETRY: Duration = Duration::from_secs(5);
/// When changes have stopped for want of room, the standby has this long to make some.
const STANDBYS_TURN: Duration = Duration::from_secs(5);

pub(super) struct Saver {
    after_bytes: u64,
    /// How much the log has grown since the last checkpoint, and when that began.
    pub grown_bytes: u64,
    since: Instant,
    /// The checkpoint before the last one lacks changes.
    is_older_behind: bool,
    not_before: Instant,
    /// Those who wait for a checkpoint that has not begun.
    pub askers: Vec<Answer<TxId>>,
    running: Option<Running>,
}

struct Running {
    job: AbortOnDropHandle<io::Result<TxId>>,
    began: Instant,
    covered_bytes: u64,
    askers: Vec<Answer<TxId>>,
}

/// What a master knows when it decides.
pub(super) struct Facts {
    pub is_active: bool,
    /// The active master never stops for a checkpoint that a standby could write.
    pub standby_writes: bool,
    /// Changes have stopped for want of room in the journal.
    pub is_journal_full: bool,
    /// Its newest checkpoint was damaged, and its state could replace that.
    pub lost: Option<TxId>,
    pub situation: Situation,
}

impl Saver {
    pub fn new(after_bytes: u64) -> Self {
        let now = Instant::now();
        Self {
            after_bytes,
            grown_bytes: 0,
            since: now,
            is_older_behind: true,
            not_before: now,
            askers: Vec::new(),
            running: None,
        }
    }

    pub fn is_due(&self, facts: &Facts, now: Instant) -> bool {
        let Situation { held_by_a_peer, pressed_since, has_disk_fault, .. } = facts.situation;
        if self.running.is_some() || !self.askers.is_empty() {
            return self.running.is_none();
        }
        if now < self.not_before || has_disk_fault {
            return false;
        }
        let has_grown = self.grown_bytes > 0;
        let is_routine =
            self.grown_bytes >= self.after_bytes || has_grown && now >= self.since + OLDEST;
        if !facts.is_active {
            let is_needed = is_routine || has_grown && pressed_since.is_some();
            return facts.standby_writes && is_needed || facts.lost.is_some();
        }
        let must_make_room = pressed_since.is_some_and(|since| {
            held_by_a_peer.is_none() || facts.is_journal_full && now >= since + STANDBYS_TURN
        });
        // Alone, it trims to the older of its two checkpoints, so it may have to write both.
        is_routine && !facts.standby_writes
            || must_make_room && (has_grown || self.is_older_behind)
            || facts.lost.is_some_and(|lost| held_by_a_peer < Some(lost))
    }

    /// `job` is what remains to be done once the state has been read, from `began` on.
    pub fn start(&mut self, began: Instant, job: BoxFuture<'static, io::Result<TxId>>) {
        let (job, askers) = (AbortOnDropHandle::new(spawn(job)), mem::take(&mut self.askers));
        self.running = Some(Running { job, began, covered_bytes: self.grown_bytes, askers });
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Waits for the running checkpoint, or for ever if there is none. It may be cancelled.
    pub async fn finished(&mut self) -> io::Result<TxId> {
        let Some(running) = &mut self.running else { return std::future::pending().await };
        let saved = (&mut running.job).await.unwrap_or_else(|error| Err(error.into()));
        let Running { began, covered_bytes, askers, .. } = self.running.take().expect("it ran");
        // Those that nobody asked for take a third of a master's time at most.
        let mut pause = (began.elapsed() * 2).min(Duration::from_mins(5));
        match &saved {
            Ok(id) => {
                tracing::info!(%id, "wrote a checkpoint");
                self.grown_bytes = self.grown_bytes.saturating_sub(covered_bytes);
                (self.since, self.is_older_behind) = (began, covered_bytes > 0);
            }
            Err(error) => {
                tracing::error!(%error, "cannot write a checkpoint");
                pause = pause.max(RETRY);
            }
        }
        self.not_before = Instant::now() + pause;
        for asker in askers {
            drop(
                asker.send(saved.as_ref().copied().map_err(|it| io::Error::other(it.to_string()))),
            );
        }
        saved
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn active(situation: Situation) -> Facts {
        Facts {
            is_active: true,
            standby_writes: true,
            is_journal_full: false,
            lost: None,
            situation,
        }
    }

    #[tokio::test]
    async fn a_lone_active_writes_two_checkpoints_for_a_filling_journal_and_no_more() {
        let (mut saver, now) = (Saver::new(100), Instant::now());
        let later = now + Duration::from_mins(10);
        saver.grown_bytes = 1000;
        assert!(!saver.is_due(&active(Situation::default()), later));

        let alone = Situation { pressed_since: Some(now), ..Situation::default() };
        let with_standby = active(Situation { held_by_a_peer: Some(TxId(1)), ..alone });
        assert!(!saver.is_due(&with_standby, later));
        assert!(saver.is_due(&Facts { is_journal_full: true, ..with_standby }, later));
        for _ in 0..2 {
            assert!(saver.is_due(&active(alone), later));
            saver.start(now, async { Ok(TxId(1)) }.boxed());
            assert!(!saver.is_due(&active(alone), later));
            saver.finished().await.unwrap();
        }
        assert!(!saver.is_due(&active(alone), later));
    }
}
