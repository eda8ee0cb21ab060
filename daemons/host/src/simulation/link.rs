//! A connection between two processes. It carries any number of one-way lanes, all in one order.
//!
//! Every fault's end is known when it starts, so a message's time of arrival is known when it is sent.

use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep_until};

use super::{Process, network, process::remember};

/// The connection was lost, or the other end gave the lane up.
#[derive(Debug)]
pub struct Broken;

pub(super) struct Link {
    pub processes: [Process; 2],
    /// The silence after which each end gives up, if they ping each other.
    patience: Option<Duration>,
    state: Mutex<State>,
}

/// Each array has a value for each end.
struct State {
    last_arrival: [Instant; 2],
    /// When the end learns that the connection is gone. It can still read what came before.
    broken: [Option<Instant>; 2],
    silent_since: Instant,
    silent_until: Instant,
    lanes: Vec<Weak<dyn Watched>>,
}

/// One process's side of a connection.
#[derive(Clone)]
pub struct End {
    link: Arc<Link>,
    side: usize,
}

struct Lane<T> {
    queue: VecDeque<(Instant, T)>,
    /// When the receiver learns that the sender was dropped.
    ended: Option<Instant>,
    /// When the sender learns that the receiver was dropped.
    abandoned: Option<Instant>,
    receiver: Option<Waker>,
    sender: Option<Waker>,
}

trait Watched: Send + Sync {
    fn wake(&self);
}

pub struct Sender<T> {
    end: End,
    lane: Arc<Mutex<Lane<T>>>,
    alarm: Alarm,
}

pub struct Receiver<T> {
    end: End,
    lane: Arc<Mutex<Lane<T>>>,
    alarm: Alarm,
}

#[derive(Default)]
struct Alarm(Option<Pin<Box<Sleep>>>);

impl Link {
    pub fn open(processes: [Process; 2], patience: Option<Duration>) -> (Arc<Self>, [End; 2]) {
        let now = Instant::now();
        let state = Mutex::new(State {
            last_arrival: [now; 2],
            broken: [None; 2],
            silent_since: now,
            silent_until: now,
            lanes: Vec::new(),
        });
        let link = Arc::new(Self { processes, patience, state });
        (link.clone(), [0, 1].map(|side| End { link: link.clone(), side }))
    }

    /// When something that is sent now reaches `side`.
    pub fn arrival(&self, side: usize) -> Instant {
        let due = network::arrival(self.processes[1 - side].host(), self.processes[side].host());
        let last = &mut self.state.lock().last_arrival[side];
        *last = due.max(*last);
        *last
    }

    pub fn break_at(&self, side: usize, time: Instant) {
        let mut state = self.state.lock();
        state.broken[side] = earlier(state.broken[side], Some(time));
        state.lanes.iter().filter_map(Weak::upgrade).for_each(|lane| lane.wake());
    }

    /// No ping is answered until then. The next ping is sent after `first_ping`.
    pub fn silence(&self, until: Instant, first_ping: Duration) {
        let (Some(patience), now) = (self.patience, Instant::now()) else { return };
        let mut state = self.state.lock();
        if state.silent_until <= now {
            state.silent_since = now + first_ping;
        }
        state.silent_until = state.silent_until.max(until);
        let (given_up, until) = (state.silent_since + patience, state.silent_until);
        drop(state);
        if given_up < until {
            (0..2).for_each(|side| self.break_at(side, given_up));
        }
    }
}

impl End {
    /// A lane from this end to the other.
    pub fn lane<T: Send + 'static>(&self) -> (Sender<T>, Receiver<T>) {
        let (queue, receiver, sender) = (VecDeque::new(), None, None);
        let lane =
            Arc::new(Mutex::new(Lane { queue, ended: None, abandoned: None, receiver, sender }));
        remember(&mut self.link.state.lock().lanes, Arc::downgrade(&lane) as _);
        let sender = Sender { end: self.clone(), lane: lane.clone(), alarm: Alarm::default() };
        (sender, Receiver { end: self.other(), lane, alarm: Alarm::default() })
    }

    pub fn other(&self) -> Self {
        Self { link: self.link.clone(), side: 1 - self.side }
    }

    pub fn process(&self) -> &Process {
        &self.link.processes[self.side]
    }

    pub fn is_broken(&self) -> bool {
        self.broken().is_some_and(|time| time <= Instant::now())
    }

    fn broken(&self) -> Option<Instant> {
        self.link.state.lock().broken[self.side]
    }

    /// When a word from this end reaches the other. A process that has died says nothing.
    fn delivery(&self) -> Option<Instant> {
        let can_speak = super::is_running() && !self.process().is_halted() && !self.is_broken();
        can_speak.then(|| self.link.arrival(1 - self.side))
    }
}

impl<T> Sender<T> {
    pub fn send(&self, item: T) -> Result<(), Broken> {
        let abandoned = self.lane.lock().abandoned;
        if earlier(abandoned, self.end.broken()).is_some_and(|time| time <= Instant::now()) {
            return Err(Broken);
        }
        if let Some(arrival) = self.end.delivery().filter(|_| abandoned.is_none()) {
            let mut lane = self.lane.lock();
            lane.queue.push_back((arrival, item));
            wake(&mut lane.receiver);
        }
        Ok(())
    }

    /// Ready once [`Self::send`] would fail.
    pub fn poll_closed(&mut self, context: &mut Context) -> Poll<()> {
        let mut lane = self.lane.lock();
        lane.sender = Some(context.waker().clone());
        self.alarm.poll(earlier(lane.abandoned, self.end.broken()), context)
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        if Arc::strong_count(&self.lane) > 1 {
            let mut lane = self.lane.lock();
            lane.ended = self.end.delivery();
            wake(&mut lane.receiver);
        }
    }
}

impl<T> Receiver<T> {
    /// `None` once the sender has been dropped.
    pub fn poll_next(&mut self, context: &mut Context) -> Poll<Result<Option<T>, Broken>> {
        let broken = self.end.broken();
        let mut lane = self.lane.lock();
        let next = lane.queue.front().map(|(arrival, _)| *arrival).or(lane.ended);
        let due = earlier(next, broken);
        if self.alarm.poll(due, context).is_pending() {
            lane.receiver = Some(context.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(match due == next {
            true => Ok(lane.queue.pop_front().map(|(_, item)| item)),
            false => Err(Broken),
        })
    }

    pub async fn next(&mut self) -> Result<Option<T>, Broken> {
        poll_fn(|context| self.poll_next(context)).await
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        if Arc::strong_count(&self.lane) > 1 {
            let abandoned = self.end.delivery();
            let mut lane = self.lane.lock();
            lane.abandoned = abandoned;
            wake(&mut lane.sender);
            // What it holds may be lanes too, so it is dropped outside the lock.
            let unread = std::mem::take(&mut lane.queue);
            drop(lane);
            drop(unread);
        }
    }
}

impl<T: Send> Watched for Mutex<Lane<T>> {
    fn wake(&self) {
        let mut lane = self.lock();
        wake(&mut lane.receiver);
        wake(&mut lane.sender);
    }
}

impl Alarm {
    /// Ready from `time` on.
    fn poll(&mut self, time: Option<Instant>, context: &mut Context) -> Poll<()> {
        let Some(time) = time else { return Poll::Pending };
        if time <= Instant::now() {
            return Poll::Ready(());
        }
        let sleep = self.0.get_or_insert_with(|| Box::pin(sleep_until(time)));
        if sleep.deadline() != time {
            sleep.as_mut().reset(time);
        }
        sleep.as_mut().poll(context)
    }
}

fn earlier(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    one.into_iter().chain(other).min()
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}
