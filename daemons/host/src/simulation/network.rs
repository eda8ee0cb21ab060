//! The ports of simulated processes, and what can go wrong between them.

use std::{
    any::Any,
    collections::BTreeMap,
    io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Weak},
    time::Duration,
};

use rand::RngExt;
use tokio::{
    sync::{Mutex, mpsc},
    time::{Instant, sleep_until},
};

use super::{End, Process, link::Link, process::remember, with};
use crate::random::rng;

/// A silence is noticed from the next ping on, which is at most this far off.
const PING_INTERVAL_MS: u64 = 2000;

type Caller = (Box<dyn Any + Send>, SocketAddr);

#[derive(Default)]
pub(super) struct Network {
    ports: BTreeMap<SocketAddr, (Process, mpsc::UnboundedSender<Caller>)>,
    links: Vec<Weak<Link>>,
    /// From one host to another, and until when. What is sent meanwhile arrives afterwards.
    cuts: Vec<(Hosts, Hosts, Instant)>,
    /// One message in so many is late, by up to so many milliseconds.
    delays: Option<(u32, u64)>,
}

/// One host, or with `None`, any.
pub type Hosts = Option<IpAddr>;

/// A port that is listened on.
pub struct Port {
    pub(crate) address: SocketAddr,
    callers: Mutex<mpsc::UnboundedReceiver<Caller>>,
}

impl Port {
    pub(crate) fn open(port: u16) -> io::Result<Self> {
        let process = Process::expect_current();
        let (address, (sender, callers)) =
            ((process.host(), port).into(), mpsc::unbounded_channel());
        with(|world| {
            let ports = &mut world.network.ports;
            if ports.get(&address).is_some_and(|(_, sender)| !sender.is_closed()) {
                return Err(io::ErrorKind::AddrInUse.into());
            }
            ports.insert(address, (process, sender));
            Ok(Self { address, callers: Mutex::new(callers) })
        })
    }

    /// What the next caller of [`dial`] made for this end, and its address.
    pub async fn accept<T: 'static>(&self) -> (T, SocketAddr) {
        match self.callers.lock().await.recv().await {
            Some((theirs, peer)) => (*theirs.downcast().expect("both speak one protocol"), peer),
            None => std::future::pending().await,
        }
    }
}

/// Connects to `IP:PORT`. `build` turns our end into what we keep, and what the listener gets. With
/// `patience`, the ends ping each other, and give up after a silence of that length.
pub async fn dial<Ours, Theirs: Send + 'static>(
    address: &str,
    patience: Option<Duration>,
    build: impl FnOnce(End) -> (Ours, Theirs),
) -> io::Result<Ours> {
    let (caller, address) =
        (Process::expect_current(), address.parse::<SocketAddr>().map_err(io::Error::other)?);
    let (near, far) = (caller.host(), address.ip());
    // Time always passes, so that a caller who is refused cannot spin.
    sleep_until(arrival(near, far) + Duration::from_millis(1)).await;
    while let Some(until) = with(|it| it.network.cut(near, far).max(it.network.cut(far, near))) {
        sleep_until(until).await;
    }
    let port = with(|world| world.network.ports.get(&address).cloned());
    let (server, callers) =
        port.filter(|(_, callers)| !callers.is_closed()).ok_or(io::ErrorKind::ConnectionRefused)?;
    let (link, [end, _]) = Link::open([caller, server], patience);
    with(|world| remember(&mut world.network.links, Arc::downgrade(&link)));
    let (ours, theirs) = build(end);
    drop(callers.send((Box::new(theirs), SocketAddr::new(near, 0))));
    Ok(ours)
}

/// Makes one message in `one_in` late, by up to `most_ms`. Later ones of its connection wait for it.
pub fn set_delays(one_in: u32, most_ms: u64) {
    with(|world| world.network.delays = Some((one_in, most_ms)));
}

/// Lets nothing pass in one direction until then.
pub fn cut(from: Hosts, to: Hosts, until: Instant) {
    with(|world| world.network.cuts.push((from, to, until)));
    for link in links() {
        let [one, other] = [0, 1].map(|side| link.processes[side].host());
        if joins((from, to), one, other) || joins((from, to), other, one) {
            link.silence(until, first_ping());
        }
    }
}

/// Ends some of a host's connections at once, and loses what they were carrying.
pub fn reset(host: IpAddr) {
    for link in links() {
        if link.processes.iter().any(|it| it.host() == host) && rng().random() {
            (0..2).for_each(|side| link.break_at(side, Instant::now()));
        }
    }
}

pub(super) fn silence(process: &Process, until: Instant) {
    for link in links().iter().filter(|link| link.processes.iter().any(|it| it.is(process))) {
        link.silence(until, first_ping());
    }
}

pub(super) fn close_all_of(process: &Process) {
    let ports: Vec<_> =
        with(|world| world.network.ports.extract_if(.., |_, (it, _)| it.is(process)).collect());
    drop(ports);
    for link in links() {
        for side in (0..2).filter(|&side| link.processes[1 - side].is(process)) {
            link.break_at(side, link.arrival(side));
        }
    }
}

/// When something that is sent now arrives.
pub(super) fn arrival(from: IpAddr, to: IpAddr) -> Instant {
    with(|world| {
        let delay_ms = match world.network.delays {
            Some((one_in, most_ms)) if world.random.random_ratio(1, one_in) => {
                world.random.random_range(0..=most_ms)
            }
            _ => 0,
        };
        world.network.cut(from, to).unwrap_or_else(Instant::now) + Duration::from_millis(delay_ms)
    })
}

impl Network {
    fn cut(&mut self, from: IpAddr, to: IpAddr) -> Option<Instant> {
        self.cuts.retain(|&(.., until)| until > Instant::now());
        let cuts = self.cuts.iter().filter(|cut| joins((cut.0, cut.1), from, to));
        cuts.map(|&(.., until)| until).max()
    }
}

fn joins(ends: (Hosts, Hosts), from: IpAddr, to: IpAddr) -> bool {
    ends.0.is_none_or(|it| it == from) && ends.1.is_none_or(|it| it == to)
}

fn links() -> Vec<Arc<Link>> {
    with(|world| world.network.links.iter().filter_map(Weak::upgrade).collect())
}

fn first_ping() -> Duration {
    Duration::from_millis(rng().random_range(0..PING_INTERVAL_MS))
}
