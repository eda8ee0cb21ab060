//! A JournalNode's gRPC methods.

use std::{
    io,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use howdah_host::{clock::Instant, task::blocking};
use howdah_runtime::{
    ClusterId,
    telemetry::{
        Calls,
        traces::{self, Parent},
    },
};
use tokio::{sync::mpsc, time::timeout_at};
use tonic::{Request, Response, Status, Streaming};

use super::logs::{Log, Logs};
use crate::{
    master::fresh_start,
    probe::is_full,
    proto::*,
    protocol::{self, Epoch, LEASE, QUIET, TxId},
};

/// How long `Probe` and `Read` wait for news.
const LONG_POLL: Duration = Duration::from_secs(1);

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(super) struct Service {
    logs: Arc<Logs>,
    calls: Calls,
    failures: mpsc::Sender<io::Error>,
}

impl Service {
    /// Also returns the disk errors that must end the process.
    pub fn new(logs: Arc<Logs>, calls: Calls) -> (Self, mpsc::Receiver<io::Error>) {
        let (failures, receiver) = mpsc::channel(1);
        (Self { logs, calls, failures }, receiver)
    }

    fn check_disk(&self) -> Result<(), Status> {
        match self.logs.is_hung.load(Ordering::Relaxed) {
            true => Err(Status::unavailable("this JournalNode's disk hangs")),
            false => Ok(()),
        }
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Reply<T> {
        self.check_disk()?;
        let failures = self.failures.clone();
        // The failure is sent from the blocking thread, which runs on even if the caller hangs up.
        let task = blocking(move || match work() {
            Ok(value) => Ok(Response::new(value)),
            Err(error) if is_full(&error) => Err(Status::resource_exhausted(error.to_string())),
            Err(error) => {
                let status = Status::data_loss(error.to_string());
                drop(failures.try_send(error));
                Err(status)
            }
        });
        task.await
    }

    async fn append_batch(self, request: AppendRequest) -> Result<AppendReply, Status> {
        let log = self.logs.get(request.log.as_ref())?;
        let append =
            move || log.replica.append(request).inspect(|_| log.committed.notify_waiters());
        let reply = self.calls.time("journalAppend", self.on_disk(append)).await?.into_inner();
        Ok(AppendReply { room: self.logs.room().into(), ..reply })
    }

    /// For work that may be refused, which is no failure of the disk.
    async fn for_cluster(
        &self,
        id: &str,
        work: impl FnOnce(&Logs, &ClusterId) -> io::Result<()> + Send + 'static,
    ) -> Reply<Done> {
        let id = id.parse().map_err(|error| Status::invalid_argument(format!("{error}")))?;
        let logs = self.logs.clone();
        let outcome = self.on_disk(move || Ok(work(&logs, &id))).await?.into_inner();
        outcome.map_err(|error| Status::failed_precondition(error.to_string()))?;
        Ok(Response::new(Done {}))
    }
}

/// Lasts as long as a writer's connection.
struct Attendance(Arc<Log>, Claim);

impl Drop for Attendance {
    fn drop(&mut self) {
        self.0.replica.hang_up(self.1);
        self.0.released.notify_waiters();
    }
}

#[tonic::async_trait]
impl writing_server::Writing for Service {
    type AppendStream = BoxStream<'static, Result<AppendReply, Status>>;
    type AttendStream = BoxStream<'static, Result<Done, Status>>;

    async fn probe(&self, request: Request<ProbeRequest>) -> Reply<ProbeReply> {
        let log = self.logs.get(request.get_ref().log.as_ref())?;
        let deadline = Instant::now() + LONG_POLL;
        loop {
            let was_quiet = request.get_ref().quiet;
            let (released, renewed) = (log.released.notified(), log.committed.notified());
            let now = Instant::now();
            let reply = log.replica.probe(now);
            if reply.vacant || reply.quiet != was_quiet || now >= deadline {
                return Ok(Response::new(reply));
            }
            let next_change =
                log.replica.lease_end() - if was_quiet { Duration::ZERO } else { LEASE - QUIET };
            tokio::select! {
                _ = timeout_at(next_change.min(deadline), released) => {}
                () = renewed, if was_quiet => {}
            }
        }
    }

    async fn promise(&self, request: Request<PromiseRequest>) -> Reply<PromiseReply> {
        let request = request.into_inner();
        let log = self.logs.get(request.log.as_ref())?;
        let claim = request.claim.unwrap_or_default();
        match log.replica.promise_again(claim, Instant::now()) {
            Some(reply) => Ok(Response::new(reply)),
            None => self.on_disk(move || log.replica.promise(claim, Instant::now())).await,
        }
    }

    async fn renew(&self, request: Request<RenewRequest>) -> Reply<RenewReply> {
        let log = self.logs.get(request.get_ref().log.as_ref())?;
        let reply = log.replica.renew(request.get_ref(), Instant::now());
        log.committed.notify_waiters();
        Ok(Response::new(RenewReply { room: self.logs.room().into(), ..reply }))
    }

    async fn release(&self, request: Request<ReleaseRequest>) -> Reply<Done> {
        let log = self.logs.get(request.get_ref().log.as_ref())?;
        log.replica.release(request.get_ref().claim.unwrap_or_default(), Instant::now());
        log.released.notify_waiters();
        Ok(Response::new(Done {}))
    }

    async fn attend(&self, request: Request<AttendRequest>) -> Reply<Self::AttendStream> {
        let AttendRequest { log, claim } = request.into_inner();
        let attendance = Attendance(self.logs.get(log.as_ref())?, claim.unwrap_or_default());
        let silence = stream::once(async move {
            let _held = attendance;
            std::future::pending().await
        });
        Ok(Response::new(silence.boxed()))
    }

    async fn append(&self, request: Request<Streaming<TracedAppend>>) -> Reply<Self::AppendStream> {
        let service = self.clone();
        let replies =
            request.into_inner().and_then(move |TracedAppend { request, trace_parent }| {
                let parent = trace_parent.as_deref().and_then(Parent::parse);
                let append = service.clone().append_batch(request.unwrap_or_default());
                traces::child(parent, || "journalAppend".into(), append)
            });
        Ok(Response::new(replies.boxed()))
    }

    async fn trim(&self, request: Request<TrimRequest>) -> Reply<TrimReply> {
        let TrimRequest { log, through, epoch } = request.into_inner();
        let (logs, log) = (self.logs.clone(), self.logs.get(log.as_ref())?);
        let through = protocol::Position { epoch: Epoch(epoch), id: TxId(through) };
        // Masters ask every second, and must not fill the threads behind a slow disk.
        let turn = log.trimming.clone().lock_owned().await;
        self.on_disk(move || {
            let _turn = turn;
            Ok(TrimReply { is_pressed: logs.trim(&log, through)? })
        })
        .await
    }
}

#[tonic::async_trait]
impl reading_server::Reading for Service {
    async fn read(&self, request: Request<ReadRequest>) -> Reply<ReadReply> {
        let ReadRequest { log, after, committed_only } = request.into_inner();
        let (log, after) = (self.logs.get(log.as_ref())?, TxId(after));
        let deadline = Instant::now() + LONG_POLL;
        loop {
            let committed = log.committed.notified();
            if !committed_only || log.replica.committed() > after {
                break;
            }
            if timeout_at(deadline, committed).await.is_err() {
                return Ok(Response::new(ReadReply { batch: None }));
            }
        }
        let read = self.on_disk(move || Ok(log.replica.read(after, committed_only))).await?;
        let batch = read.into_inner().map_err(|error| {
            self.logs.damage_seen.notify_one();
            Status::data_loss(error.to_string())
        })?;
        Ok(Response::new(ReadReply { batch }))
    }
}

#[tonic::async_trait]
impl inventory_server::Inventory for Service {
    async fn list(&self, _: Request<ListRequest>) -> Reply<Contents> {
        self.check_disk()?;
        Ok(Response::new(self.logs.contents()))
    }
}

#[tonic::async_trait]
impl formatting_server::Formatting for Service {
    async fn format(&self, request: Request<FormatRequest>) -> Reply<Done> {
        self.for_cluster(&request.get_ref().cluster_id, |logs, id| logs.format(id)).await
    }

    async fn rebuild(&self, request: Request<RebuildRequest>) -> Reply<Done> {
        let RebuildRequest { cluster_id, logs: names, start } = request.into_inner();
        let Position { id, epoch } = start.unwrap_or_default();
        let first = Batch { previous: start, epoch, records: vec![fresh_start(TxId(id))] };
        self.for_cluster(&cluster_id, move |logs, id| logs.rebuild(id, &names, &first)).await
    }
}
