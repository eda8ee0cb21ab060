//! A master's time in office.

use std::{fmt, time::Duration};

use howdah_host::task::block_in_place;
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

use super::{Driver, Stage, TICK};
use crate::{
    Epoch, LEASE, Writer,
    master::{Answer, MasterError, Order},
    proto::{AdoptRequest, Offered},
};

/// How long a master that is stepping down waits for its last records to commit.
const DRAIN: Duration = Duration::from_secs(3);

/// Why the active master steps down.
enum Reason {
    Outbid,
    BelowWorkers(Epoch),
    DiskFault,
    Asked(oneshot::Sender<()>),
    Rebuild(AdoptRequest, Answer<()>),
    Shutdown,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Outbid => f.write_str("a JournalNode has promised a later epoch"),
            Self::BelowWorkers(epoch) => write!(f, "workers have obeyed the epoch {epoch}"),
            Self::DiskFault => f.write_str("its disk hangs or fails"),
            Self::Asked(_) => f.write_str("it was asked to hand over"),
            Self::Rebuild(..) => f.write_str("the journal is being rebuilt"),
            Self::Shutdown => f.write_str("it is stopping"),
        }
    }
}

impl Driver {
    /// Returns how long to leave the next election to the others.
    pub(super) async fn lead(
        &mut self,
        writer: Writer,
        orders: &mut mpsc::Receiver<Order>,
    ) -> Result<Duration, MasterError> {
        tracing::info!(epoch = %writer.epoch(), "became the active master");
        block_in_place(|| self.machine.activate(writer.clone()));
        (self.progress.stage, self.progress.failures) = (Stage::Following, 0);
        self.daemon.health.set_ready();
        self.electing.send_replace(false);

        let reason = self.serve(&writer, orders).await;
        tracing::info!(epoch = %writer.epoch(), %reason, "stepping down");
        block_in_place(|| self.machine.deactivate());
        self.progress.applied = writer.end();
        if let Reason::Rebuild(request, done) = reason {
            // What it has not committed is kept: no other writer can have replaced it.
            writer.resign().await;
            drop(done.send(self.adopt(request).await?));
            return Ok(Duration::ZERO);
        }
        let drained = matches!(timeout(DRAIN, writer.committed(writer.last())).await, Ok(Ok(())));
        writer.resign().await;
        tracing::info!(epoch = %writer.epoch(), drained, "became a standby");
        let leaves_the_field = matches!(reason, Reason::Asked(_) | Reason::DiskFault);
        if let Reason::Asked(done) = reason {
            let _ = done.send(());
        }
        if !drained && !self.daemon.shutdown.is_cancelled() {
            self.load()?;
        }
        Ok(if leaves_the_field { LEASE * 2 } else { Duration::ZERO })
    }

    async fn serve(&mut self, writer: &Writer, orders: &mut mpsc::Receiver<Order>) -> Reason {
        // One that was elected in spite of its disk has no better successor.
        let mut may_yield = !self.checkpoints.situation().has_disk_fault;
        loop {
            let situation = self.checkpoints.situation();
            if situation.has_disk_fault && may_yield && situation.held_by_a_peer.is_some() {
                return Reason::DiskFault;
            }
            may_yield |= !situation.has_disk_fault;
            let floor = *self.floor.borrow_and_update();
            if floor >= writer.epoch() {
                return Reason::BelowWorkers(floor);
            }
            self.saver.grown_bytes += writer.take_appended_bytes();
            self.save_if_due(Some(writer));
            tokio::select! {
                biased;
                () = self.daemon.shutdown.cancelled() => return Reason::Shutdown,
                () = writer.outbid() => return Reason::Outbid,
                Ok(()) = self.floor.changed() => {}
                _ = self.saver.finished() => {}
                Some(order) = orders.recv() => match order {
                    Order::StepDown(done) => return Reason::Asked(done),
                    Order::Adopt(request, done) => return Reason::Rebuild(request, done),
                    Order::Reach(_, done) => drop(done.send(Ok(()))),
                    Order::Offer(done) => drop(done.send(Ok(Offered::of(writer.end(), false)))),
                    Order::Checkpoint(done) => self.saver.askers.push(done),
                },
                () = sleep(TICK) => {}
            }
        }
    }
}
