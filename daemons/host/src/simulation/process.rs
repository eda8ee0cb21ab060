//! A simulated process: the tasks that share an address, a disk and a fate.

use std::{
    any::type_name_of_val,
    cell::RefCell,
    future::poll_fn,
    mem,
    net::IpAddr,
    pin::{Pin, pin},
    sync::{Arc, Weak},
    task::{Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use rand::RngExt;
use tokio::{
    task::{JoinHandle, yield_now},
    time::{Instant, sleep_until},
};

use super::network;
use crate::random::rng;

/// No process has this much to do in one millisecond, unless it spins.
const MAX_POLLS_AT_ONE_TIME: u32 = 200_000;
const LAG_MS: u64 = 6000;

thread_local! {
    static CURRENT: RefCell<Option<Process>> = const { RefCell::new(None) };
}

/// A shared handle.
#[derive(Clone)]
pub struct Process(Arc<Shared>);

struct Shared {
    name: String,
    host: IpAddr,
    state: Mutex<State>,
}

struct State {
    is_halted: bool,
    paused_until: Instant,
    /// The tasks that woke during a pause.
    parked: Vec<Waker>,
    tasks: Vec<Weak<dyn Task>>,
    disk_latency_ms: u64,
    disk_hung_until: Instant,
    lagging_module: Option<&'static str>,
    polls: (Instant, u32),
}

trait Task: Send + Sync {
    fn end(&self);
}

impl<F: Send> Task for Mutex<Option<Pin<Box<F>>>> {
    fn end(&self) {
        let future = self.lock().take();
        drop(future);
    }
}

/// Puts the outer process back, even after a panic.
struct Entered(Option<Process>);

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

impl Process {
    pub fn new(name: impl Into<String>, host: IpAddr) -> Self {
        let now = Instant::now();
        let state = State {
            is_halted: false,
            paused_until: now,
            parked: Vec::new(),
            tasks: Vec::new(),
            disk_latency_ms: 0,
            disk_hung_until: now,
            lagging_module: None,
            polls: (now, 0),
        };
        Self(Arc::new(Shared { name: name.into(), host, state: Mutex::new(state) }))
    }

    /// The one whose code is running.
    pub fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub(crate) fn expect_current() -> Self {
        Self::current().expect("in a simulation, every task is spawned through howdah_host::task")
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn host(&self) -> IpAddr {
        self.0.host
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The task never ends if the process is killed first.
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        tokio::spawn(self.clone().adopt(future))
    }

    /// Runs `future` in the caller's task, but in this process's name. No kill or pause affects it.
    pub async fn lend<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|context| self.enter(|| future.as_mut().poll(context))).await
    }

    /// As SIGKILL does. Its connections close. It must not be called by one of its own tasks.
    pub fn kill(&self) {
        self.halt();
        let tasks = mem::take(&mut self.0.state.lock().tasks);
        self.enter(|| tasks.iter().filter_map(Weak::upgrade).for_each(|task| task.end()));
        network::close_all_of(self);
    }

    /// From now on it runs no task and sends nothing. [`Self::kill`] clears it away.
    pub fn halt(&self) {
        self.0.state.lock().is_halted = true;
    }

    pub fn is_halted(&self) -> bool {
        self.0.state.lock().is_halted
    }

    /// As SIGSTOP and a later SIGCONT do. What is sent to it meanwhile waits in its sockets.
    pub fn pause(&self, until: Instant) {
        let mut state = self.0.state.lock();
        state.paused_until = state.paused_until.max(until);
        drop(state);
        network::silence(self, until);
        let shared = self.0.clone();
        tokio::spawn(async move {
            sleep_until(until).await;
            let parked = mem::take(&mut shared.state.lock().parked);
            parked.into_iter().for_each(Waker::wake);
        });
    }

    /// Each piece of blocking work first waits up to this long.
    pub fn set_disk_latency(&self, most_ms: u64) {
        self.0.state.lock().disk_latency_ms = most_ms;
    }

    /// The blocking work that this module starts takes seconds, and other work overtakes it.
    pub fn set_lag(&self, module: Option<&'static str>) {
        self.0.state.lock().lagging_module = module;
    }

    /// No blocking work that starts from now on is done before `until`.
    pub fn hang_disk(&self, until: Instant) {
        let mut state = self.0.state.lock();
        state.disk_hung_until = state.disk_hung_until.max(until);
    }

    pub(crate) fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let (state, now) = (self.0.state.lock(), Instant::now());
        // A closure's type is named after the function that makes it.
        let lags = state.lagging_module.is_some_and(|it| type_name_of_val(&work).contains(it));
        let lag_ms = if lags { LAG_MS } else { 0 };
        let latency = Duration::from_millis(rng().random_range(0..=state.disk_latency_ms + lag_ms));
        let due = state.disk_hung_until.max(now) + latency;
        drop(state);
        self.spawn(async move {
            if due > now {
                sleep_until(due).await;
            } else if rng().random_ratio(1, 4) {
                // Threads finish in any order.
                yield_now().await;
            }
            work()
        })
    }

    pub(crate) fn adopt<F>(self, future: F) -> impl Future<Output = F::Output> + use<F>
    where
        F: Future + Send + 'static,
    {
        let task = Arc::new(Mutex::new(Some(Box::pin(future))));
        remember(&mut self.0.state.lock().tasks, Arc::downgrade(&task) as _);
        poll_fn(move |context| match (self.may_run(context.waker()), &mut *task.lock()) {
            (true, Some(future)) => self.enter(|| future.as_mut().poll(context)),
            _ => Poll::Pending,
        })
    }

    fn may_run(&self, waker: &Waker) -> bool {
        let (mut state, now) = (self.0.state.lock(), Instant::now());
        if now < state.paused_until {
            state.parked.push(waker.clone());
            return false;
        }
        state.polls = (now, if state.polls.0 == now { state.polls.1 + 1 } else { 0 });
        assert!(state.polls.1 < MAX_POLLS_AT_ONE_TIME, "{} spins without waiting", self.name());
        !state.is_halted
    }

    fn enter<T>(&self, act: impl FnOnce() -> T) -> T {
        let _entered = Entered(CURRENT.replace(Some(self.clone())));
        act()
    }
}

/// Adds to a list, and drops what has gone before the list would grow.
pub(super) fn remember<T: ?Sized>(list: &mut Vec<Weak<T>>, item: Weak<T>) {
    if list.len() == list.capacity() {
        list.retain(|it| it.strong_count() > 0);
        list.reserve(list.len() + 8);
    }
    list.push(item);
}
