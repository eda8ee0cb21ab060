//! One simulated JournalNode: a real log on a volatile disk, and a clock that drifts.

use std::{io, path::PathBuf, time::Duration};

use howdah_host::clock::Instant;
use howdah_runtime::disk::VolatileDisk;
use rand::{RngExt, rngs::SmallRng};

use crate::{
    node::segments::{Segments, Sizes},
    protocol::{LEASE, Position, Replica, Store},
};

/// Small, so that a short run fills and trims segments.
const SIZES: Sizes = Sizes { segment_bytes: 2 << 10, growth_bytes: 1 << 10 };

pub(super) struct Node {
    disk: VolatileDisk,
    replica: Option<Replica<Segments>>,
    wiped_at: Option<Instant>,
    origin: Instant,
    clock_percent: u32,
}

impl Node {
    pub fn new(dir: PathBuf, origin: Instant, random: &mut SmallRng) -> Self {
        let disk = VolatileDisk::new(dir, random.random()).unwrap();
        let clock_percent = random.random_range(95..=105);
        Self { disk, replica: None, wiped_at: None, origin, clock_percent }
    }

    pub fn clock(&self, elapsed: Duration) -> Instant {
        self.origin + elapsed * self.clock_percent / 100
    }

    pub fn replica(&self) -> Option<&Replica<Segments>> {
        self.replica.as_ref()
    }

    /// `None` if it is down, or its power goes meanwhile.
    pub fn with_replica<T>(
        &mut self,
        write: impl FnOnce(&Replica<Segments>) -> io::Result<T>,
    ) -> Option<T> {
        let outcome = write(self.replica.as_ref()?);
        if self.disk.has_failed() {
            self.cut_power();
            return None;
        }
        Some(outcome.unwrap())
    }

    pub fn start(&mut self, incarnation: u64, elapsed: Duration) {
        let opened = Segments::open_sized(&self.disk.root().join("log"), SIZES);
        if self.disk.has_failed() {
            return self.cut_power();
        }
        let (segments, promised, history) = opened.expect("a power cut never damages a log");
        let lease_end = self.clock(elapsed) + LEASE;
        self.replica = Some(Replica::new(segments, promised, history, incarnation, lease_end));
        self.wiped_at = None;
    }

    pub fn stop(&mut self) {
        self.replica = None;
    }

    pub fn cut_power(&mut self) {
        self.stop();
        self.disk.cut_power().unwrap();
    }

    pub fn cut_power_after(&self, syncs: u32) {
        if self.replica.is_some() {
            self.disk.fail_after(syncs);
        }
    }

    pub fn wipe(&mut self, elapsed: Duration) {
        self.stop();
        self.disk.wipe().unwrap();
        self.wiped_at = Some(self.clock(elapsed));
    }

    pub fn is_wiped(&self) -> bool {
        self.wiped_at.is_some()
    }

    /// Copies the highest promise and the most advanced log, once a lease has passed.
    pub fn refill(&self, peers: &[&Replica<Segments>], elapsed: Duration) -> bool {
        if self.wiped_at.is_some_and(|at| self.clock(elapsed) < at + LEASE) {
            return false;
        }
        let (mut log, ..) = Segments::open_sized(&self.disk.root().join("log"), SIZES).unwrap();
        log.save_promise(peers.iter().map(|peer| peer.summary().0).max().unwrap()).unwrap();
        let source = peers.iter().max_by_key(|peer| peer.summary().1.last()).unwrap();
        let mut copied = Position::default();
        while let Some(batch) = source.read(copied.id, false).unwrap() {
            log.write(&batch, batch.start() == copied).unwrap();
            copied = batch.end();
        }
        true
    }
}
