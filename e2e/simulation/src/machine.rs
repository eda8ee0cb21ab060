//! A machine with one disk and one daemon, which is started again whenever it ends.

use std::{
    cell::{Cell, RefCell},
    fs,
    net::IpAddr,
    path::Path,
    time::Duration,
};

use futures::future::BoxFuture;
use howdah_host::{clock::Instant, random::random, simulation::Process};
use howdah_runtime::{Role, disk::VolatileDisk, settings::Address};
use tokio::{sync::Notify, time::sleep};
use tokio_util::sync::CancellationToken;

pub const CONTROL_PORT: u16 = 1;
pub const HTTP_PORT: u16 = 2;
pub const RPC_PORT: u16 = 3;
pub const TRANSFER_PORT: u16 = 4;

const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// A daemon's whole life, and what stands in for SIGTERM.
pub type Launch = (BoxFuture<'static, Result<(), String>>, CancellationToken);

pub struct Machine {
    pub name: String,
    pub role: Role,
    pub host: IpAddr,
    pub disk: VolatileDisk,
    /// What the daemon finds while its disk is not mounted.
    pub mount_point: RefCell<Option<VolatileDisk>>,
    /// A fault has the disk, or the machine's place in the cluster, to itself.
    pub is_taken: Cell<bool>,
    running: RefCell<Option<(Process, CancellationToken)>>,
    /// How many faults keep it down.
    holds: Cell<u32>,
    changed: Notify,
    disk_latency_ms: Cell<u64>,
    disk_hung_until: Cell<Instant>,
    lagging_module: Cell<Option<&'static str>>,
}

/// Keeps a machine's daemon from starting, until dropped.
pub struct Hold<'a>(&'a Machine);

impl Machine {
    pub fn new(role: Role, number: usize, dir: &Path) -> Self {
        let name = format!("{role}-{number}");
        Self {
            role,
            host: [10, 0, role as u8, number as u8].into(),
            disk: VolatileDisk::new(dir.join(&name), random()).unwrap(),
            name,
            mount_point: RefCell::default(),
            is_taken: Cell::default(),
            running: RefCell::default(),
            holds: Cell::default(),
            changed: Notify::new(),
            disk_latency_ms: Cell::default(),
            lagging_module: Cell::default(),
            disk_hung_until: Cell::new(Instant::now()),
        }
    }

    pub fn address(&self, port: u16) -> Address {
        Address::new(self.host.to_string(), port)
    }

    pub fn process(&self) -> Option<Process> {
        self.running.borrow().as_ref().map(|(process, _)| process.clone())
    }

    /// Does a kubelet's work, for ever.
    pub async fn supervise(&self, launch: impl Fn(&Path) -> Launch) {
        loop {
            while self.holds.get() > 0 {
                self.changed.notified().await;
            }
            let dir = self.mount_point.borrow().as_ref().unwrap_or(&self.disk).root().to_owned();
            // A daemon that was killed may have left its lock in a cycle of references.
            let _ = fs::remove_file(dir.join("lock"));
            let ((life, shutdown), process) = (launch(&dir), Process::new(&self.name, self.host));
            process.set_disk_latency(self.disk_latency_ms.get());
            process.hang_disk(self.disk_hung_until.get());
            process.set_lag(self.lagging_module.get());
            let life = process.spawn(life);
            self.running.replace(Some((process, shutdown)));
            tracing::info!("{} starts", self.name);
            tokio::select! {
                outcome = life => {
                    let outcome = outcome.expect("a daemon does not panic");
                    tracing::info!("{} ends with {outcome:?}", self.name);
                    self.kill();
                    sleep(RESTART_PAUSE).await;
                }
                () = self.ended() => {}
            }
        }
    }

    pub fn hold(&self) -> Hold<'_> {
        self.holds.update(|holds| holds + 1);
        Hold(self)
    }

    pub fn kill(&self) {
        if let Some((process, _)) = self.running.take() {
            process.kill();
            self.changed.notify_waiters();
        }
    }

    /// Sends SIGTERM, and SIGKILL if the daemon outstays its grace.
    pub async fn stop(&self) {
        self.running.borrow().iter().for_each(|(_, shutdown)| shutdown.cancel());
        drop(tokio::time::timeout(Duration::from_secs(30), self.ended()).await);
        self.kill();
    }

    pub fn set_disk_latency(&self, most_ms: u64) {
        self.disk_latency_ms.set(most_ms);
        self.process().inspect(|process| process.set_disk_latency(most_ms));
    }

    pub fn set_lag(&self, module: Option<&'static str>) {
        self.lagging_module.set(module);
        self.process().inspect(|process| process.set_lag(module));
    }

    pub fn hang_disk(&self, until: Instant) {
        self.disk_hung_until.update(|earlier| earlier.max(until));
        self.process().inspect(|process| process.hang_disk(until));
    }

    async fn ended(&self) {
        while self.running.borrow().is_some() {
            self.changed.notified().await;
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.holds.update(|holds| holds - 1);
        self.0.changed.notify_waiters();
    }
}
