//! The loop of a [`super::Master`].

mod leading;
mod salvage;

use std::{pin::pin, sync::Arc, time::Duration};

use futures::future::{BoxFuture, FutureExt};
use howdah_host::{
    clock::Instant,
    random::random,
    task::{block_in_place, spawn_dedicated},
};
use howdah_runtime::{ClusterId, Daemon};
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, sleep_until},
};

use super::{
    Answer, CHANGE, MasterError, Order, StateMachine,
    checkpoints::Checkpoints,
    saver::{Facts, Saver},
};
use crate::{
    Epoch, Room, TxId, Writer, client::Log, probe::ITS_DISK, proto::Batch, protocol::Position,
};

/// A standby that has caught up reads no more often than this, to leave the nodes to the writer.
const FOLLOW_PACE: Duration = Duration::from_millis(20);
/// How often a master looks at its checkpoints and its disk when nothing else happens.
const TICK: Duration = Duration::from_millis(500);
/// A checkpoint that is quicker than this delays no election.
const QUICK_CHECKPOINT: Duration = Duration::from_millis(100);

// These complete "waiting for ...".
pub(super) const THE_JOURNAL: &str = "a majority of formatted JournalNodes";
const A_CHECKPOINT: &str = "a checkpoint that reaches the start of the journal; if no NameNode \
     has one, `howdah cluster recover` finds the copy on the core nodes";
const LOST_RECORDS: &str = "the JournalNodes to have records that it has; if their volumes were \
     rolled back, run `howdah cluster recover`";

pub(super) struct Driver {
    pub daemon: Daemon,
    pub log: Log,
    pub cluster_id: ClusterId,
    pub machine: Arc<dyn StateMachine>,
    pub checkpoints: Arc<Checkpoints>,
    pub saver: Saver,
    pub electing: watch::Sender<bool>,
    /// Elections are for higher epochs than this.
    pub floor: watch::Receiver<Epoch>,
    pub progress: Progress,
}

/// How far a standby has come.
#[derive(Default)]
pub(super) struct Progress {
    /// The last record in the machine's state.
    applied: Position,
    /// The JournalNode that last gave records.
    source: usize,
    stage: Stage,
    /// Elections and searches that have failed in a row. Each makes the next more patient.
    failures: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    /// It has loaded its state, and has not heard from the journal since.
    #[default]
    Joining,
    /// The log ended here when it joined.
    CatchingUp(Position),
    Following,
    /// It has committed records that the log lacks, so it must neither follow that nor lead it.
    Ahead,
}

/// Why a standby stopped following.
enum Followed {
    Elected(Writer),
    /// The records that it needs next are only in a checkpoint.
    Trimmed,
    /// Its state has been replaced, or its stage has changed.
    Changed,
    Shutdown,
}

impl Driver {
    pub async fn run(mut self, mut orders: mpsc::Receiver<Order>) -> Result<(), MasterError> {
        self.load()?;
        let mut stand_after = Instant::now();
        loop {
            match self.follow(stand_after, &mut orders).await? {
                Followed::Shutdown => return Ok(()),
                Followed::Changed => {}
                Followed::Trimmed => self.find_checkpoint().await?,
                Followed::Elected(writer) => {
                    let pause = self.lead(writer, &mut orders).await?;
                    stand_after = Instant::now() + pause;
                }
            }
        }
    }

    fn load(&mut self) -> Result<(), MasterError> {
        self.daemon.health.set_waiting("its checkpoint to load");
        let last = block_in_place(|| self.checkpoints.load(&self.cluster_id, &*self.machine))
            .map_err(MasterError::Checkpoints)?;
        self.loaded(last);
        Ok(())
    }

    fn loaded(&mut self, last: Position) {
        tracing::info!(id = %last.id, "loaded the state");
        self.progress = Progress { applied: last, ..Progress::default() };
        self.saver.grown_bytes = 0;
        self.daemon.health.set_waiting(THE_JOURNAL);
    }

    async fn find_checkpoint(&mut self) -> Result<(), MasterError> {
        self.electing.send_replace(false);
        self.daemon.health.set_waiting(A_CHECKPOINT);
        let search = self.checkpoints.load_later_than(
            self.progress.applied.id,
            self.progress.patience(),
            &self.log,
            &self.cluster_id,
            &*self.machine,
        );
        let found = self.daemon.shutdown.run_until_cancelled(search).await.transpose();
        match found.map_err(MasterError::Checkpoints)?.flatten() {
            Some(last) => self.loaded(last),
            None => {
                self.progress.stage = Stage::Joining;
                self.progress.failures += 1;
            }
        }
        Ok(())
    }

    async fn follow(
        &mut self,
        stand_after: Instant,
        orders: &mut mpsc::Receiver<Order>,
    ) -> Result<Followed, MasterError> {
        // These outlive a turn of the loop, as a slow disk may take many turns to answer.
        let (log, mut vacant) = (self.log.clone(), self.vacancy(stand_after));
        let (mut joined, mut read) = (pin!(log.end()), self.read_after(Duration::ZERO));
        let mut awaited = Vec::<(TxId, Answer<()>)>::new();
        loop {
            self.show_health();
            let Progress { applied, stage, .. } = self.progress;
            let settled =
                awaited.extract_if(.., |(id, done)| *id <= applied.id || done.is_closed());
            settled.for_each(|(_, done)| drop(done.send(Ok(()))));
            self.save_if_due(None);
            tokio::select! {
                // First, so that a master that is stopping does not stand again.
                biased;
                () = self.daemon.shutdown.cancelled() => return Ok(Followed::Shutdown),
                (id, end) = &mut joined, if stage == Stage::Joining => {
                    // It fails if the folder is another cluster's.
                    self.checkpoints.stamp(&id).map_err(MasterError::Checkpoints)?;
                    self.progress.stage = Stage::CatchingUp(end);
                }
                _ = self.saver.finished() => {}
                Some(order) = orders.recv() => match order {
                    Order::StepDown(_) => {}
                    Order::Reach(id, done) => awaited.push((id, done)),
                    Order::Checkpoint(done) => self.saver.askers.push(done),
                    Order::Offer(done) => {
                        drop(done.send(Ok(self.offer()?)));
                        if self.progress.applied != applied {
                            return Ok(Followed::Changed);
                        }
                    }
                    Order::Adopt(request, done) => {
                        drop(done.send(self.adopt(request).await?));
                        return Ok(Followed::Changed);
                    }
                },
                (batch, source) = &mut read => {
                    let pace = if batch.records.len() < 1000 { FOLLOW_PACE } else { Duration::ZERO };
                    self.progress.source = source;
                    if let Some(followed) = self.apply(batch)? {
                        return Ok(followed);
                    }
                    self.progress.failures = 0;
                    if stage == Stage::Ahead {
                        // The log has been rebuilt from this state.
                        self.progress.stage = Stage::Joining;
                        return Ok(Followed::Changed);
                    }
                    read = self.read_after(pace);
                }
                epoch = &mut vacant, if stage != Stage::Ahead => {
                    let epoch = epoch.max(Epoch(self.floor.borrow().0 + 1));
                    let stand = self.log.stand(epoch, self.progress.patience(), &self.daemon.shutdown);
                    if let Some(writer) = stand.await.map_err(MasterError::Start)? {
                        return self.catch_up(writer).await;
                    }
                    // At random, so that two losers do not split the vote again.
                    let pause = (self.progress.patience() / 50).mul_f64(random());
                    self.progress.failures += 1;
                    vacant = self.vacancy(Instant::now() + pause);
                }
                () = sleep(TICK) => {}
            }
        }
    }

    fn vacancy(&self, after: Instant) -> BoxFuture<'static, Epoch> {
        let (log, electing) = (self.log.clone(), self.electing.clone());
        Box::pin(async move {
            sleep_until(after).await;
            log.vacancy(&electing).await
        })
    }

    fn read_after(&self, pause: Duration) -> BoxFuture<'static, (Batch, usize)> {
        let Progress { applied, mut source, stage, .. } = self.progress;
        let log = self.log.clone();
        Box::pin(async move {
            sleep(if stage == Stage::Ahead { TICK } else { pause }).await;
            (log.read_committed(applied.id, &mut source).await, source)
        })
    }

    /// A standby is ready once it could take over at once.
    fn show_health(&mut self) {
        let (Progress { applied, stage, .. }, health) = (&mut self.progress, &self.daemon.health);
        if matches!(*stage, Stage::CatchingUp(end) if *applied >= end) {
            *stage = Stage::Following;
        }
        match stage {
            // It keeps the reason that it had.
            Stage::Joining => {}
            Stage::CatchingUp(_) if health.waiting_for().as_deref() == Some(A_CHECKPOINT) => {}
            Stage::CatchingUp(_) => health.set_waiting("its state to catch up with the journal"),
            Stage::Ahead => health.set_waiting(LOST_RECORDS),
            Stage::Following if self.checkpoints.situation().has_disk_fault => {
                health.set_waiting(ITS_DISK)
            }
            Stage::Following => health.set_ready(),
        }
    }

    async fn catch_up(&mut self, writer: Writer) -> Result<Followed, MasterError> {
        let caught_up = self.read_up_to(&writer).await;
        match caught_up {
            Ok(None) => return Ok(Followed::Elected(writer)),
            _ => writer.resign().await,
        }
        tracing::info!(epoch = %writer.epoch(), "won an election, but cannot bring its state up to date");
        caught_up.map(|followed| followed.unwrap_or(Followed::Changed))
    }

    async fn read_up_to(&mut self, writer: &Writer) -> Result<Option<Followed>, MasterError> {
        if self.progress.applied.id >= writer.opening() {
            return self.found_ahead().map(Some);
        }
        // The opening record is read too: where it starts shows that the log has led to this state.
        while self.progress.applied.id < writer.opening() {
            let read = self.daemon.shutdown.run_until_cancelled(self.read_after(Duration::ZERO));
            let Some((batch, source)) = read.await else { return Ok(Some(Followed::Shutdown)) };
            self.progress.source = source;
            if let Some(followed) = self.apply(batch)? {
                return Ok(Some(followed));
            }
        }
        // A master that was paused meanwhile may have read a successor's records.
        let opening = Position { epoch: writer.epoch(), id: writer.opening() };
        Ok((self.progress.applied != opening).then_some(Followed::Changed))
    }

    /// Says why, if the batch does not follow the state.
    fn apply(&mut self, batch: Batch) -> Result<Option<Followed>, MasterError> {
        let (start, applied) = (batch.start(), self.progress.applied);
        if start.id != applied.id {
            return Ok(Some(Followed::Trimmed));
        }
        // A checkpoint in the log does not record its epoch.
        if start.epoch != applied.epoch && applied.epoch != Epoch(0) {
            return self.found_ahead().map(Some);
        }
        block_in_place(|| {
            for record in &batch.records {
                let id = TxId(self.progress.applied.id.0 + 1);
                if let Some((&CHANGE, change)) = record.split_first() {
                    self.machine
                        .apply(id, change)
                        .map_err(|cause| MasterError::Apply { id, cause })?;
                    self.saver.grown_bytes += record.len() as u64;
                }
                self.progress.applied = Position { epoch: batch.end().epoch, id };
            }
            Ok(None)
        })
    }

    fn found_ahead(&mut self) -> Result<Followed, MasterError> {
        if self.checkpoints.folder().is_err() {
            // With no disk, it has nothing that could be salvaged.
            self.load()?;
        } else if std::mem::replace(&mut self.progress.stage, Stage::Ahead) != Stage::Ahead {
            tracing::error!(id = %self.progress.applied.id, "waiting for {LOST_RECORDS}");
            self.electing.send_replace(false);
        }
        Ok(Followed::Changed)
    }

    /// `writer` is an active master's.
    fn save_if_due(&mut self, writer: Option<&Writer>) {
        let last = writer.map_or(self.progress.applied.id, Writer::last);
        let lost = self.checkpoints.folder().ok().and_then(|(folder, _)| folder.lost());
        let facts = Facts {
            is_active: writer.is_some(),
            standby_writes: self.checkpoints.standby_writes(),
            is_journal_full: writer.is_some_and(|writer| writer.room() != Room::Ample),
            lost: lost.filter(|&lost| lost <= last),
            situation: self.checkpoints.situation(),
        };
        if !self.saver.is_due(&facts, Instant::now()) {
            return;
        }
        if let Some(writer) = writer
            && facts.situation.pressed_since.is_some()
        {
            // So that this checkpoint does not take the name, and the place, of the last one.
            writer.append_empty();
        }
        let rival = match writer.cloned() {
            Some(writer) => async move { writer.outbid().await }.boxed(),
            // After a lost election it goes ahead, as it may be what makes room for the next.
            None if self.progress.failures > 0 => std::future::pending().boxed(),
            None => {
                let log = self.log.clone();
                async move { _ = log.reconnect().vacancy(&watch::Sender::new(false)).await }.boxed()
            }
        };
        self.save(writer, rival);
    }

    /// Reads the state for a checkpoint, unless an `election` calls first.
    fn save(&mut self, writer: Option<&Writer>, election: BoxFuture<'static, ()>) {
        let (began, give_way) = (Instant::now(), self.daemon.shutdown.child_token());
        let _ends_the_watch = give_way.drop_guard_ref();
        // All of the runtime's threads may be waiting for the state's lock.
        let called = give_way.clone();
        let watch = spawn_dedicated("election", async move {
            let call = async move {
                sleep(QUICK_CHECKPOINT).await;
                election.await
            };
            called.run_until_cancelled(call).await;
            called.cancel();
        });
        let job = watch.and_then(|()| {
            let (machine, applied) = (&*self.machine, self.progress.applied);
            block_in_place(|| self.checkpoints.save(machine, applied, writer, &self.log, &give_way))
        });
        self.saver.start(began, job.unwrap_or_else(|error| async { Err(error) }.boxed()));
    }
}

impl Progress {
    /// How long a step that waits for the JournalNodes' disks may take.
    fn patience(&self) -> Duration {
        Duration::from_secs(3 << self.failures.min(5))
    }
}
