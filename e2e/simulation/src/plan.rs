//! What a seed chooses. Each run has only a few kinds of fault and of operation, so that it meets
//! their rare combinations often.

use std::{ops::RangeInclusive, time::Duration};

use howdah_host::random::rng;
use rand::{RngExt, seq::IteratorRandom};

use crate::{faults::Fault, user::Operation};

/// Parts of a DataNode. Nobody waits for an order, so those can lag unnoticed, and do most often.
const LAGGARDS: [&str; 10] = [
    "::store::orders",
    "::store::orders",
    "::store::orders",
    "::store::orders",
    "::store::orders",
    "::store::inspection",
    "::store::writer",
    "::streams",
    "::rebuild",
    "::session",
];

#[derive(Debug)]
pub struct Plan {
    pub data_nodes: usize,
    pub racks: usize,
    pub users: usize,
    pub has_namers: bool,
    pub balances: bool,
    pub block_bytes: u64,
    /// No file is ever given less.
    pub least_replication: u32,
    /// One message in so many is late, by up to so many milliseconds.
    pub delays: (u32, u64),
    pub disk_latency_ms: u64,
    /// The disk work of this module lags on all DataNodes, for as long as there are faults.
    pub lagging_module: Option<&'static str>,
    /// How long faults keep starting.
    pub storm: Duration,
    /// The longest wait between two faults, and between two operations of a user.
    pub fault_gap_ms: u64,
    pub operation_gap_ms: u64,
    /// One outage lasts until its nodes are given up as dead.
    pub has_deaths: bool,
    /// A kind that is listed twice is twice as likely, here and below.
    pub faults: Vec<Fault>,
    pub operations: Vec<Operation>,
}

impl Plan {
    pub fn draw() -> Self {
        let mut faults: Vec<_> = (0..between(1..=4)).map(|_| one_of(Fault::ALL)).collect();
        // These make a NameNode forget what it knew, and hold nothing else up.
        for mild in [Fault::StepDown, Fault::Reset] {
            faults.extend(one_in(2).then_some(mild));
        }
        let travels = faults.iter().any(|fault| fault.travels());
        // The system cannot keep up the replicas of blocks that it has forgotten.
        faults.retain(|fault| !(travels && fault.removes_copies()));
        let has_deaths = one_in(40);

        let mut operations = vec![Operation::Create];
        let left_out = one_of([2, 2, 4]);
        for operation in Operation::ALL.into_iter().filter(|_| !one_in(left_out)) {
            operations.extend((0..between(1..=3)).map(|_| operation));
        }
        // In these runs a block can be missing by all that a NameNode knows, and the user asked for it.
        if travels || has_deaths || faults.contains(&Fault::Unmount) {
            operations.retain(|&operation| operation != Operation::FsckDelete);
        }
        // A node can be wiped only while all its blocks have other replicas.
        let wipes = faults.contains(&Fault::WipeDataNode);
        Self {
            data_nodes: one_of([3, 3, 4, 5]),
            racks: one_of([2, 3]),
            users: one_of([2, 3]),
            has_namers: one_in(3),
            balances: one_in(4),
            block_bytes: one_of([1024, 2048, 8192]),
            least_replication: if wipes { one_of([2, 3, 3]) } else { one_of([1, 1, 1, 2, 3]) },
            delays: one_of([(50, 3), (20, 40), (4, 5), (100, 400)]),
            disk_latency_ms: one_of([0, 0, 2, 20]),
            lagging_module: (!one_in(3)).then(|| one_of(LAGGARDS)),
            storm: Duration::from_secs(between(15..=35)),
            fault_gap_ms: one_of([1500, 4000, 8000]),
            operation_gap_ms: one_of([600, 1500, 3000]),
            has_deaths,
            faults,
            operations,
        }
    }

    pub fn replication(&self) -> u32 {
        one_of([self.least_replication, self.least_replication.max(2), 3, 3])
    }
}

pub fn one_in(count: u32) -> bool {
    rng().random_ratio(1, count)
}

pub fn between(range: RangeInclusive<u64>) -> u64 {
    rng().random_range(range)
}

pub fn millis(range: RangeInclusive<u64>) -> Duration {
    Duration::from_millis(between(range))
}

pub fn any_of<T>(choices: impl IntoIterator<Item = T>) -> Option<T> {
    choices.into_iter().choose(&mut rng())
}

pub fn one_of<T>(choices: impl IntoIterator<Item = T>) -> T {
    any_of(choices).expect("there is a choice")
}
