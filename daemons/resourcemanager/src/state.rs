//! Joins the [`Cluster`] to the journal, the NodeManagers' sessions and the waiting calls.

use std::{
    collections::HashMap,
    io::{self, BufRead, Write},
    sync::Arc,
    time::Duration,
};

use howdah_journal::{Gate, StateMachine, TxId, Writer};
use howdah_runtime::{
    ClusterId, clock::now_ms, control::yarn::node_order::Order, telemetry::Scrape,
};
use howdah_wire::yarn::{ApplicationId, push::LONGEST_WAIT};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, MissedTickBehavior, interval, timeout_at},
};

use crate::{
    cluster::{Cluster, SessionId},
    ledger::{Ledger, Record},
    links::Links,
    refusal::Refusal,
};

const TICK: Duration = Duration::from_millis(250);
/// A NodeManager this far behind is cut off, and catches up by registering again.
const MAX_UNSENT_ORDERS: usize = 1 << 16;

/// Each may be sent once its gate is passed.
pub type Orders = mpsc::Receiver<(Gate, Order)>;

pub struct State {
    role: Mutex<Role>,
    pub links: Links,
}

enum Role {
    Standby(Box<Ledger>),
    Active(Box<Active>),
}

struct Active {
    cluster: Cluster,
    writer: Writer,
    sessions: HashMap<SessionId, mpsc::Sender<(Gate, Order)>>,
    watchers: HashMap<ApplicationId, watch::Sender<()>>,
}

impl Active {
    fn step<T>(&mut self, call: impl FnOnce(&mut Cluster) -> T) -> T {
        let (answer, outbox) = self.cluster.step(now_ms(), call);
        for record in outbox.records {
            self.writer.append(&record.to_bytes());
        }
        for (id, order) in outbox.orders {
            if self
                .sessions
                .get(&id)
                .is_some_and(|session| session.try_send((self.writer.gate(), order)).is_err())
            {
                self.sessions.remove(&id);
            }
        }
        for watcher in outbox.changed.iter().flat_map(|id| self.watchers.get(id)) {
            watcher.send_replace(());
        }
        answer
    }
}

impl State {
    pub fn new(links: Links) -> Self {
        Self { role: Mutex::new(Role::Standby(Box::default())), links }
    }

    fn active<T>(
        &self,
        call: impl FnOnce(&mut Active) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        match &mut *self.role.lock() {
            Role::Standby(_) => Err(Refusal::Standby),
            Role::Active(active) => call(active),
        }
    }

    /// Works on a standby too, where it may lag a little.
    pub fn read_ledger<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        match &*self.role.lock() {
            Role::Standby(ledger) => read(ledger),
            Role::Active(active) => read(active.cluster.ledger()),
        }
    }

    pub fn is_active(&self) -> bool {
        self.active(|active| Ok(active.writer.check_lease()?)).is_ok()
    }

    pub fn report(&self, scrape: &mut Scrape) {
        match &*self.role.lock() {
            Role::Active(active) if active.writer.check_lease().is_ok() => {
                Writer::report(Some(&active.writer), scrape);
                crate::metrics::report(&active.cluster, scrape);
            }
            _ => Writer::report(None, scrape),
        }
    }

    /// Acts on an event that nobody waits on.
    pub fn tell(&self, event: impl FnOnce(&mut Cluster)) {
        let _ = self.active(|active| {
            active.step(event);
            Ok(())
        });
    }

    /// Answers once all that the answer may reveal is on disk, and only under the lease.
    pub async fn call<T>(
        &self,
        call: impl FnOnce(&mut Cluster) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let (answer, gate) = self.active(|active| Ok((active.step(call), active.writer.gate())))?;
        gate.pass().await?;
        answer
    }

    /// Asks again whenever the application changes, until there is an answer. The last try, after
    /// [`LONGEST_WAIT`], is told that it is the last.
    pub async fn wait<T>(
        &self,
        id: ApplicationId,
        ask: impl Fn(&Cluster, bool) -> Result<Option<T>, Refusal>,
    ) -> Result<T, Refusal> {
        let deadline = Instant::now() + LONGEST_WAIT;
        let mut changes =
            self.active(|active| Ok(active.watchers.entry(id).or_default().subscribe()))?;
        loop {
            if let Some(answer) =
                self.call(|cluster| ask(cluster, Instant::now() >= deadline)).await?
            {
                return Ok(answer);
            }
            if let Ok(Err(_)) = timeout_at(deadline, changes.changed()).await {
                return Err(Refusal::Standby);
            }
        }
    }

    pub fn open_session(&self, id: SessionId) -> Result<Orders, Refusal> {
        self.active(|active| {
            active.writer.check_lease()?;
            let (sender, orders) = mpsc::channel(MAX_UNSENT_ORDERS);
            active.sessions.insert(id, sender);
            Ok(orders)
        })
    }

    pub async fn keep_time(self: Arc<Self>) {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let _ = self.active(|active| {
                active.sessions.retain(|_, session| !session.is_closed());
                active.watchers.retain(|_, watcher| !watcher.is_closed());
                // Without the lease nobody is answered, so silence means nothing.
                active.writer.check_lease()?;
                active.step(Cluster::tick);
                Ok(())
            });
        }
    }

    fn change_role(&self, change: impl FnOnce(Ledger) -> Role) {
        let mut role = self.role.lock();
        *role = change(match std::mem::replace(&mut *role, Role::Standby(Box::default())) {
            Role::Standby(ledger) => *ledger,
            Role::Active(active) => active.cluster.into_ledger(),
        });
    }
}

impl StateMachine for State {
    fn load(&self, _: &ClusterId, checkpoint: Option<&mut dyn BufRead>) -> io::Result<()> {
        let ledger = checkpoint.map(Ledger::load).transpose()?.unwrap_or_default();
        *self.role.lock() = Role::Standby(Box::new(ledger));
        Ok(())
    }

    fn apply(&self, _: TxId, record: &[u8]) -> io::Result<()> {
        let record = Record::from_bytes(record)?;
        if let Role::Standby(ledger) = &mut *self.role.lock() {
            ledger.apply(record);
        }
        Ok(())
    }

    fn save(&self, out: &mut dyn Write, cut: &mut dyn FnMut()) -> io::Result<()> {
        let copy = self.read_ledger(|ledger| {
            cut();
            ledger.clone()
        });
        copy.save(out)
    }

    fn activate(&self, writer: Writer) {
        self.change_role(|ledger| {
            let cluster = Cluster::activate(
                ledger,
                writer.epoch().0,
                self.links.clone(),
                rand::random(),
                now_ms(),
            );
            let mut active =
                Active { cluster, writer, sessions: HashMap::new(), watchers: HashMap::new() };
            active.step(|_| ());
            Role::Active(Box::new(active))
        });
    }

    fn deactivate(&self) {
        self.change_role(|ledger| Role::Standby(Box::new(ledger)));
    }
}
