//! The elected writer: moves its [`Proposer`]'s requests to the nodes, and their replies back.

mod feed;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::future::{join, join_all};
use howdah_host::{
    clock::Instant,
    task::{spawn, spawn_dedicated},
};
use howdah_runtime::telemetry::{Scrape, traces::Parent};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::Log;
use crate::{
    Room,
    protocol::{Epoch, MAX_RECORD_BYTES, Position, Proposer, TxId, majority},
};

const RENEW_INTERVAL: Duration = Duration::from_millis(100);
const OPENING_RENEW_INTERVAL: Duration = Duration::from_millis(10);

/// This master may not answer: another has been elected, or may have been.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this master does not hold the journal's lease")]
pub struct Deposed;

/// A shared handle on one epoch of one log.
#[derive(Clone)]
pub struct Writer(Arc<Shared>);

struct Shared {
    log: Log,
    proposer: Mutex<Proposer>,
    standing: watch::Sender<Standing>,
    links: Vec<Link>,
    /// A node that commits have lately done without.
    spare: watch::Sender<Option<usize>>,
    stopped: CancellationToken,
    appended_bytes: AtomicU64,
}

/// The writer's side of one node.
#[derive(Default)]
struct Link {
    /// It has something to be sent.
    wake: Notify,
    /// Earlier records do not wake it.
    wanted: AtomicU64,
    /// A traced call whose record it has not been sent. Set and taken under the proposer's lock.
    traced: Mutex<Option<Parent>>,
    grants_lease: AtomicBool,
    refuses_records: AtomicBool,
    /// The [`Room`] that it last reported.
    room: AtomicI32,
}

impl Link {
    fn is_sound(&self) -> bool {
        self.grants_lease.load(Ordering::Relaxed) && !self.refuses_records.load(Ordering::Relaxed)
    }

    fn has_less_room_than(&self, room: Room) -> bool {
        self.room.load(Ordering::Relaxed) > room.into()
    }
}

/// What callers wait on, copied out of the proposer.
#[derive(Clone, Copy, Default, PartialEq)]
struct Standing {
    committed: TxId,
    lease_end: Option<Instant>,
    outbid: bool,
    over: bool,
}

impl Writer {
    pub(super) fn start(log: Log, proposer: Proposer) -> io::Result<Self> {
        let nodes = log.nodes.len();
        let shared = Arc::new(Shared {
            log,
            proposer: Mutex::new(proposer),
            standing: watch::Sender::default(),
            links: (0..nodes).map(|_| Link::default()).collect(),
            spare: watch::Sender::default(),
            stopped: CancellationToken::new(),
            appended_bytes: AtomicU64::new(0),
        });
        // Renewals have a thread and connections of their own, so that a busy master keeps its lease.
        let renewer = shared.clone();
        spawn_dedicated("lease", async move {
            renewer.stopped.run_until_cancelled(renewer.renew_leases()).await;
        })?;
        for node in 0..nodes {
            let shared = shared.clone();
            spawn(async move {
                // Should the runtime go, the lease must not outlive the writing.
                let _stop = shared.stopped.drop_guard_ref();
                shared.stopped.run_until_cancelled(shared.feed(node)).await
            });
        }
        Ok(Self(shared))
    }

    pub fn epoch(&self) -> Epoch {
        Epoch(self.0.proposer.lock().claim().epoch)
    }

    /// Queues a record, and returns its id at once. Call it under the lock that orders your changes.
    ///
    /// # Panics
    /// If the record is longer than [`MAX_RECORD_BYTES`], which no JournalNode could receive.
    pub fn append(&self, record: &[u8]) -> TxId {
        self.0.appended_bytes.fetch_add(record.len() as u64, Ordering::Relaxed);
        self.append_tagged(crate::master::CHANGE, record)
    }

    pub(crate) fn append_tagged(&self, tag: u8, body: &[u8]) -> TxId {
        assert!(
            body.len() <= MAX_RECORD_BYTES,
            "a journal record of {} bytes is too long",
            body.len()
        );
        self.append_record([&[tag], body].concat().into())
    }

    pub(crate) fn append_empty(&self) {
        self.append_record(Bytes::new());
    }

    fn append_record(&self, record: Bytes) -> TxId {
        let mut proposer = self.0.proposer.lock();
        let id = proposer.append(record);
        if let Some(parent) = Parent::current() {
            self.0.links.iter().for_each(|link| *link.traced.lock() = Some(parent.clone()));
        }
        drop(proposer);
        let links = self.0.links.iter().filter(|link| link.wanted.load(Ordering::SeqCst) <= id.0);
        links.for_each(|link| link.wake.notify_one());
        id
    }

    /// The id of the last record queued.
    pub fn last(&self) -> TxId {
        self.0.proposer.lock().last()
    }

    /// The room on the nodes that the next commit needs. A record that cannot commit holds back
    /// every later answer, reads included, so ask this before making a change.
    pub fn room(&self) -> Room {
        let links = &self.0.links;
        let suffices = |&room: &Room| {
            let roomy = links.iter().filter(|link| !link.has_less_room_than(room));
            roomy.clone().count() == links.len()
                || roomy.filter(|link| link.is_sound()).count() >= majority(links.len())
        };
        [Room::Ample, Room::Short].into_iter().find(suffices).unwrap_or(Room::Spent)
    }

    /// Whether a majority has `id` on disk.
    pub(super) fn is_committed(&self, id: TxId) -> bool {
        self.0.standing.borrow().committed >= id
    }

    /// Waits until a majority has `id` on disk. After an error, the record may or may not survive.
    /// While no majority can be reached, this waits.
    pub async fn committed(&self, id: TxId) -> Result<(), Deposed> {
        let standing = self.wait_for(|standing| standing.committed >= id || standing.over).await;
        (standing.committed >= id).then_some(()).ok_or(Deposed)
    }

    /// Succeeds if no other master can have been elected yet. A lease that has lapsed comes back if
    /// none was: see [`Self::lease`].
    pub fn check_lease(&self) -> Result<(), Deposed> {
        self.0.standing.borrow().has_lease().then_some(()).ok_or(Deposed)
    }

    /// Waits until [`Self::check_lease`] succeeds, or never will.
    pub async fn lease(&self) -> Result<(), Deposed> {
        let standing = self.wait_for(|standing| standing.has_lease() || standing.over).await;
        (!standing.over).then_some(()).ok_or(Deposed)
    }

    /// Waits until this writer is finished, for whatever reason.
    pub async fn deposed(&self) {
        self.wait_for(|standing| standing.over).await;
    }

    /// Reports a master's standing. `writer` is its own, if it has one.
    pub fn report(writer: Option<&Self>, scrape: &mut Scrape) {
        let writer = writer.filter(|writer| writer.check_lease().is_ok());
        scrape.flag("master_active", "Whether this master holds the lease", writer.is_some());
        let Some(Self(shared)) = writer else { return };
        let is_sound = |link: &&Link| link.is_sound() && !link.has_less_room_than(Room::Ample);
        let sound = shared.links.iter().filter(is_sound).count();
        let rows = [("sound", sound), ("failing", shared.links.len() - sound)];
        scrape.gauges(
            "journal_nodes",
            "JournalNodes, as the active master finds them",
            "state",
            rows,
        );
        let epoch = shared.proposer.lock().claim().epoch;
        scrape.gauge("master_epoch", "Rises with each election", epoch);
    }

    /// How much the machine has appended since this was last called.
    pub(crate) fn take_appended_bytes(&self) -> u64 {
        self.0.appended_bytes.swap(0, Ordering::Relaxed)
    }

    pub(crate) fn opening(&self) -> TxId {
        self.0.proposer.lock().opening()
    }

    pub(crate) fn end(&self) -> Position {
        Position { epoch: self.epoch(), id: self.last() }
    }

    /// Waits until some node has promised a higher epoch.
    pub(crate) async fn outbid(&self) {
        self.wait_for(|standing| standing.outbid).await;
    }

    /// Stops answering, and then frees the lease for the next candidate.
    pub(crate) async fn resign(&self) {
        self.0.standing.send_modify(|standing| standing.over = true);
        self.0.stopped.cancel();
        let claim = self.0.proposer.lock().claim();
        self.0.log.nodes.release(&self.0.log.name, claim).await;
    }

    async fn wait_for(&self, done: impl Fn(&Standing) -> bool) -> Standing {
        let mut standing = self.0.standing.subscribe();
        *standing.wait_for(done).await.expect("the sender lives as long as this handle")
    }
}

impl Standing {
    fn has_lease(&self) -> bool {
        !self.over && self.lease_end.is_some_and(|end| Instant::now() < end)
    }
}

impl Shared {
    fn update(&self, change: impl FnOnce(&mut Proposer)) {
        let mut proposer = self.proposer.lock();
        change(&mut proposer);
        self.standing.send_if_modified(|standing| {
            let next = Standing {
                committed: proposer.committed(),
                lease_end: proposer.lease_end(),
                outbid: proposer.is_outbid(),
                over: standing.over || proposer.is_deposed(),
            };
            std::mem::replace(standing, next) != next
        });
    }

    async fn renew_leases(&self) {
        let (nodes, claim) = (self.log.nodes.reconnect(), self.proposer.lock().claim());
        let attend = async |node: usize| {
            loop {
                drop(nodes.attend(node, &self.log.name, claim).await);
                sleep(RENEW_INTERVAL).await;
            }
        };
        let renew = async |node: usize| {
            loop {
                let (asked_at, request) = (Instant::now(), self.proposer.lock().renewal());
                let was_open = request.committed.is_some_and(|it| it.epoch == claim.epoch);
                let reply = nodes.renew(node, &self.log.name, request).await;
                self.links[node].grants_lease.store(reply.is_ok(), Ordering::Relaxed);
                if let Ok(reply) = reply {
                    self.links[node].room.store(reply.room, Ordering::Relaxed);
                    self.update(|proposer| {
                        proposer.on_renewed(node, asked_at, reply, Instant::now())
                    });
                    self.links[node].wake.notify_one();
                }
                // The nodes learn at once that the opening is committed: a new master waits to read up to it.
                let pause = if was_open { RENEW_INTERVAL } else { OPENING_RENEW_INTERVAL };
                sleep_until(asked_at + pause).await;
            }
        };
        join_all((0..nodes.len()).map(|node| join(renew(node), attend(node)))).await;
    }
}
