//! The loop of a [`super::Master`].

use std::{io, sync::Arc, time::Duration};

use howdah_host::{clock::Instant, task::block_in_place};
use howdah_runtime::{ClusterId, Daemon};
use tokio::{
    sync::{mpsc, watch},
    time::{interval, sleep, timeout},
};

use super::{Answer, CHANGE, MasterError, Order, StateMachine, checkpoints::Checkpoints};
use crate::{
    Epoch, LEASE, TxId, Writer,
    client::Log,
    proto::{AdoptRequest, Batch},
    protocol::Position,
};

/// How long a master that is stepping down waits for its last records to commit.
const DRAIN: Duration = Duration::from_secs(3);
/// A standby that has caught up reads no more often than this, to leave the nodes to the writer.
const FOLLOW_PACE: Duration = Duration::from_millis(20);
/// However little the log grows, a checkpoint is due after this long.
const CHECKPOINT_AGE: Duration = Duration::from_hours(1);
/// After a failure, such as a full disk.
const CHECKPOINT_RETRY: Duration = Duration::from_secs(30);

pub(super) struct Driver {
    daemon: Daemon,
    log: Log,
    cluster_id: ClusterId,
    machine: Arc<dyn StateMachine>,
    checkpoints: Arc<Checkpoints>,
    checkpoint_after_bytes: u64,
    electing: watch::Sender<bool>,
    /// Elections are for higher epochs than this.
    floor: watch::Receiver<Epoch>,
    /// The last record in the machine's state, while it is a standby.
    applied: Position,
    source: usize,
    /// It has loaded its state, and has not heard from the journal since.
    is_joining: bool,
    since_checkpoint: Growth,
}

struct Growth {
    since: Instant,
    bytes: u64,
    not_before: Instant,
}

/// Why a standby stopped following.
enum Followed {
    Elected(Writer),
    /// The records that it needs next are only in a checkpoint.
    Trimmed,
    Shutdown,
}

impl Driver {
    pub fn new(
        daemon: Daemon,
        log: Log,
        cluster_id: ClusterId,
        machine: Arc<dyn StateMachine>,
        checkpoints: Arc<Checkpoints>,
        checkpoint_after_bytes: u64,
        (electing, floor): (watch::Sender<bool>, watch::Receiver<Epoch>),
    ) -> Self {
        let (applied, source, since_checkpoint) = (Position::default(), 0, Growth::none());
        Self {
            daemon,
            log,
            cluster_id,
            machine,
            checkpoints,
            checkpoint_after_bytes,
            electing,
            floor,
            applied,
            source,
            is_joining: false,
            since_checkpoint,
        }
    }

    pub async fn run(mut self, mut orders: mpsc::Receiver<Order>) -> Result<(), MasterError> {
        self.load()?;
        let mut stand_after = Instant::now();
        loop {
            match self.follow(stand_after, &mut orders).await? {
                Followed::Shutdown => return Ok(()),
                Followed::Trimmed => {
                    self.electing.send_replace(false);
                    self.is_joining = false;
                    self.daemon
                        .health
                        .set_waiting("a checkpoint that reaches the start of the journal");
                    let search = self.checkpoints.load_later_than(
                        self.applied.id,
                        &self.log,
                        &self.cluster_id,
                        &*self.machine,
                    );
                    let Some(found) = self.daemon.shutdown.run_until_cancelled(search).await else {
                        return Ok(());
                    };
                    if let Some(last) = found.map_err(MasterError::Checkpoints)? {
                        self.loaded(last);
                    }
                }
                Followed::Elected(writer) => {
                    stand_after = Instant::now() + self.lead(writer, &mut orders).await?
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
        (self.applied, self.since_checkpoint) = (last, Growth::none());
        self.daemon.health.set_waiting("a majority of formatted JournalNodes");
        self.is_joining = true;
    }

    async fn follow(
        &mut self,
        stand_after: Instant,
        orders: &mut mpsc::Receiver<Order>,
    ) -> Result<Followed, MasterError> {
        let (log, electing) = (self.log.clone(), self.electing.clone());
        let vacancy = async |after: Instant| {
            tokio::time::sleep_until(after).await;
            log.vacancy(&electing).await
        };
        let mut vacant = Box::pin(vacancy(stand_after));
        let mut joined = std::pin::pin!(log.nodes.cluster_id());
        let mut pace = Duration::ZERO;
        // They wait here and do not ask again, as each order makes the read begin anew.
        let mut awaited = Vec::<(TxId, Answer<()>)>::new();
        loop {
            let settled =
                awaited.extract_if(.., |(id, done)| *id <= self.applied.id || done.is_closed());
            settled.for_each(|(_, done)| drop(done.send(Ok(()))));
            let read = async {
                sleep(pace).await;
                log.read_committed(self.applied.id, &mut self.source).await
            };
            tokio::select! {
                // First, so that a master that is stopping does not stand again.
                biased;
                () = self.daemon.shutdown.cancelled() => return Ok(Followed::Shutdown),
                id = &mut joined, if self.is_joining => {
                    // It fails if the folder is another cluster's.
                    self.checkpoints.stamp(&id).map_err(MasterError::Checkpoints)?;
                    self.daemon.health.set_ready();
                    self.is_joining = false;
                    joined.set(log.nodes.cluster_id());
                }
                batch = read => {
                    pace = if batch.records.len() < 1000 { FOLLOW_PACE } else { Duration::ZERO };
                    if !self.apply(batch)? {
                        return Ok(Followed::Trimmed);
                    }
                    if self.checkpoints.standby_writes() && self.since_checkpoint.is_due(self.checkpoint_after_bytes) {
                        drop(self.checkpoint(None).await);
                    }
                }
                epoch = &mut vacant => {
                    let epoch = epoch.max(Epoch(self.floor.borrow().0 + 1));
                    if let Some(writer) = log.stand(epoch).await.map_err(MasterError::Start)? {
                        return self.catch_up(writer).await;
                    }
                    vacant = Box::pin(vacancy(Instant::now()));
                }
                Some(order) = orders.recv() => {
                    match order {
                        Order::StepDown(_) => {}
                        Order::Reach(id, done) => awaited.push((id, done)),
                        Order::Checkpoint(done) => drop(done.send(self.checkpoint(None).await)),
                        Order::Offer(done) => drop(done.send(Ok(self.offer()?))),
                        Order::Adopt(request, done) => drop(done.send(self.adopt(request).await?)),
                    }
                }
            }
        }
    }

    async fn catch_up(&mut self, writer: Writer) -> Result<Followed, MasterError> {
        // The opening record is empty, so the state is whole without it.
        while self.applied.id.0 + 1 < writer.opening().0 {
            let batch = tokio::select! {
                batch = self.log.read_committed(self.applied.id, &mut self.source) => batch,
                () = self.daemon.shutdown.cancelled() => {
                    writer.resign().await;
                    return Ok(Followed::Shutdown);
                }
            };
            if !self.apply(batch)? {
                writer.resign().await;
                return Ok(Followed::Trimmed);
            }
        }
        Ok(Followed::Elected(writer))
    }

    /// Returns false if the batch leaves a gap.
    fn apply(&mut self, batch: Batch) -> Result<bool, MasterError> {
        if batch.start().id != self.applied.id {
            return Ok(false);
        }
        block_in_place(|| {
            for record in &batch.records {
                let id = TxId(self.applied.id.0 + 1);
                if let Some((&CHANGE, change)) = record.split_first() {
                    self.machine
                        .apply(id, change)
                        .map_err(|cause| MasterError::Apply { id, cause })?;
                    self.since_checkpoint.bytes += record.len() as u64;
                }
                self.applied = Position { epoch: batch.end().epoch, id };
            }
            Ok(true)
        })
    }

    /// Returns how long to leave the next election to the others.
    async fn lead(
        &mut self,
        writer: Writer,
        orders: &mut mpsc::Receiver<Order>,
    ) -> Result<Duration, MasterError> {
        // A master that was paused during its catch-up may have read a successor's records.
        if self.applied.id > writer.opening() {
            writer.resign().await;
            return Ok(Duration::ZERO);
        }
        tracing::info!(epoch = %writer.epoch(), "became the active master");
        block_in_place(|| self.machine.activate(writer.clone()));
        self.daemon.health.set_ready();
        self.electing.send_replace(false);
        let mut ticks = interval(Duration::from_secs(1));
        let mut floor = self.floor.clone();
        let asked = loop {
            tokio::select! {
                () = writer.outbid() => break None,
                true = async { floor.wait_for(|&floor| floor >= writer.epoch()).await.is_ok() } => break None,
                () = self.daemon.shutdown.cancelled() => break None,
                Some(order) = orders.recv() => match order {
                    Order::StepDown(done) => break Some(done),
                    Order::Reach(_, done) => drop(done.send(Ok(()))),
                    Order::Offer(done) => drop(done.send(Ok(writer.end()))),
                    Order::Adopt(request, done) => {
                        // What it has not committed is kept: no other writer can have replaced it.
                        block_in_place(|| self.machine.deactivate());
                        writer.resign().await;
                        self.applied = writer.end();
                        drop(done.send(self.adopt(request).await?));
                        return Ok(Duration::ZERO);
                    }
                    Order::Checkpoint(done) => drop(done.send(self.checkpoint(Some(&writer)).await)),
                },
                _ = ticks.tick() => {
                    self.since_checkpoint.bytes += writer.take_appended_bytes();
                    if !self.checkpoints.standby_writes() && self.since_checkpoint.is_due(self.checkpoint_after_bytes) {
                        drop(self.checkpoint(Some(&writer)).await);
                    }
                }
            }
        };

        block_in_place(|| self.machine.deactivate());
        let drained = matches!(timeout(DRAIN, writer.committed(writer.last())).await, Ok(Ok(())));
        writer.resign().await;
        tracing::info!(epoch = %writer.epoch(), drained, "became a standby");
        let pause = asked.map_or(Duration::ZERO, |done| {
            let _ = done.send(());
            LEASE * 2
        });
        self.applied = writer.end();
        if !drained && !self.daemon.shutdown.is_cancelled() {
            self.load()?;
        }
        Ok(pause)
    }

    /// A restore may have put a later checkpoint in the folder.
    fn offer(&mut self) -> Result<Position, MasterError> {
        if self.checkpoints.folder().is_ok_and(|(folder, _)| folder.newest() > self.applied.id) {
            self.load()?;
        }
        Ok(self.applied)
    }

    async fn adopt(&mut self, request: AdoptRequest) -> Result<io::Result<()>, MasterError> {
        let [offered, end, start] =
            [request.offered, request.end, request.start].map(|it| it.unwrap_or_default().into());
        if self.applied != offered {
            return self.load().map(|()| Err(io::Error::other("its state has changed since")));
        }
        let outcome = async {
            while self.applied != end {
                let batch = self.log.read_from(request.source as usize, self.applied.id).await;
                let batch = batch.filter(|it| it.start() == self.applied && it.end() <= end);
                let batch = batch.ok_or_else(|| io::Error::other("the JournalNode has changed"))?;
                self.apply(batch).map_err(io::Error::other)?;
            }
            block_in_place(|| self.machine.skip_lost_records())?;
            self.applied = start;
            self.checkpoint(None).await.map(drop)
        };
        let outcome = outcome.await;
        if outcome.is_err() {
            self.load()?;
        }
        Ok(outcome)
    }

    async fn checkpoint(&mut self, writer: Option<&Writer>) -> io::Result<TxId> {
        let saved = self.checkpoints.save(&*self.machine, self.applied, writer, &self.log).await;
        match &saved {
            Ok(id) => {
                tracing::info!(%id, "wrote a checkpoint");
                self.since_checkpoint = Growth::none();
            }
            Err(error) => {
                tracing::error!(%error, "cannot write a checkpoint");
                self.since_checkpoint.not_before = Instant::now() + CHECKPOINT_RETRY;
            }
        }
        saved
    }
}

impl Growth {
    fn none() -> Self {
        let now = Instant::now();
        Self { since: now, bytes: 0, not_before: now }
    }

    fn is_due(&self, limit_bytes: u64) -> bool {
        let is_old = self.bytes > 0 && self.since.elapsed() >= CHECKPOINT_AGE;
        (self.bytes >= limit_bytes || is_old) && Instant::now() >= self.not_before
    }
}
