//! Checks the production rules in every order of a small world's events: three nodes, a few
//! candidates and records, a lost disk, and a reply that is late. Any message may be lost.

use std::{
    collections::{BTreeMap, HashSet},
    hash::BuildHasher,
    io,
};

use bytes::Bytes;
use foldhash::quality::RandomState;
use howdah_host::clock::Instant;
use prost::Message;

use super::*;
use crate::proto::Claim;

const NODES: usize = 3;
const MAX_STATES: usize = 2_000_000;

/// A record's position stands for its bytes, as an epoch has one writer.
#[derive(Clone, Default, Hash)]
struct Disk(History);

impl Store for Disk {
    fn save_promise(&mut self, _: Epoch) -> io::Result<()> {
        Ok(())
    }

    fn write(&mut self, batch: &Batch, _: bool) -> io::Result<()> {
        self.0.write(batch.start(), batch.end());
        Ok(())
    }

    fn read(&self, after: TxId) -> io::Result<Batch> {
        let epoch = self.0.at(TxId(after.0 + 1)).unwrap().epoch.0;
        Ok(Batch { previous: self.0.at(after).map(Into::into), epoch, records: vec![Bytes::new()] })
    }

    fn trim(&mut self, _: TxId) -> io::Result<TxId> {
        Ok(TxId(0))
    }
}

#[derive(Clone, Hash)]
struct World {
    now: Instant,
    /// `Err` holds when a node lost its disk.
    nodes: [Result<Replica<Disk>, Instant>; NODES],
    candidate: Option<(Claim, Election)>,
    /// None ever learns that it should stop, so each is also a master that was paused.
    writers: Vec<Proposer>,
    /// For a writer, from a node.
    late: Option<(usize, usize, Vec<u8>)>,
    /// With an epoch by which each was committed. That may be later than the one that wrote it.
    committed: BTreeMap<Position, u64>,
    left: Budget,
    /// Nodes that nothing has happened to are alike, so only the first of them is tried.
    touched: usize,
}

#[derive(Clone, Copy, Debug, Hash)]
struct Budget {
    candidates: u64,
    records: u8,
    leases: u8,
    wipes: u8,
    late_replies: u8,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Stand {
        epoch: u64,
    },
    /// The candidate has had no majority in time, and counts afresh.
    AskAgain,
    Promise {
        node: usize,
    },
    Append {
        writer: usize,
    },
    /// A renewal, and then whatever the node needs.
    Contact {
        writer: usize,
        node: usize,
        is_late: bool,
    },
    LateReplyArrives,
    ALeasePasses,
    Wipe {
        node: usize,
    },
    Refill {
        node: usize,
    },
}

impl World {
    fn new(left: Budget) -> Self {
        let now = Instant::now();
        let node = |_| Ok(Replica::new(Disk::default(), Epoch(0), History::default(), 0, now));
        let (candidate, writers, late, committed, touched) = Default::default();
        Self {
            now,
            nodes: std::array::from_fn(node),
            candidate,
            writers,
            late,
            committed,
            left,
            touched,
        }
    }

    fn events(&self) -> Vec<Event> {
        let promised = self.nodes.iter().flatten().map(|node| node.summary().0.0).max().unwrap();
        // A candidate may have missed the latest promise.
        let mut events: Vec<_> =
            (promised.max(1)..=promised + 1).map(|epoch| Event::Stand { epoch }).collect();
        events.extend([Event::AskAgain, Event::LateReplyArrives, Event::ALeasePasses]);
        events.extend((0..self.writers.len()).map(|writer| Event::Append { writer }));
        for node in 0..NODES.min(self.touched + 1) {
            events.extend([Event::Promise { node }, Event::Wipe { node }, Event::Refill { node }]);
            for writer in 0..self.writers.len() {
                let ways = [false, true].into_iter().take(1 + usize::from(self.left.late_replies));
                events.extend(ways.map(|is_late| Event::Contact { writer, node, is_late }));
            }
        }
        events
    }

    /// `None` if it cannot happen now.
    fn after(mut self, event: Event) -> Option<Self> {
        let now = self.now;
        if let Event::Promise { node } | Event::Contact { node, .. } | Event::Wipe { node } = event
        {
            self.touched = self.touched.max(node + 1);
        }
        match event {
            Event::Stand { epoch } => {
                self.left.candidates = self.left.candidates.checked_sub(1)?;
                let claim = Claim { epoch, nonce: self.left.candidates };
                self.candidate = Some((claim, Election::new(claim, NODES, now)));
            }
            Event::AskAgain => {
                let (claim, election) =
                    self.candidate.as_mut().filter(|it| now >= it.1.deadline())?;
                *election = Election::new(*claim, NODES, now);
            }
            Event::Promise { node } => {
                let (claim, election) = self.candidate.as_mut()?;
                let reply = self.nodes[node].as_ref().ok()?.promise(*claim, now).unwrap();
                reply.shape.as_ref()?;
                if let Some(writer) = election.count(node, reply, now) {
                    self.writers.push(writer);
                    self.candidate = None;
                }
            }
            Event::Append { writer } => {
                self.left.records = self.left.records.checked_sub(1)?;
                self.writers[writer].append(Bytes::new());
            }
            Event::Contact { writer, node, is_late } => {
                let (proposer, replica) =
                    (&mut self.writers[writer], self.nodes[node].as_ref().ok()?);
                proposer.on_renewed(node, now, replica.renew(&proposer.renewal(), now), now);
                let request = match proposer.step(node) {
                    Step::Rest => None,
                    Step::Send(request) => Some(request),
                    Step::Fetch(after) => (self.nodes.iter().flatten())
                        .find_map(|it| proposer.relay(after, it.read(after, false).unwrap()?)),
                };
                let reply = request.map(|request| replica.append(request).unwrap());
                // A newer call abandons the one before.
                self.late.take_if(|late| (late.0, late.1) == (writer, node));
                match reply {
                    reply if is_late => {
                        self.left.late_replies = self.left.late_replies.checked_sub(1)?;
                        self.late = Some((writer, node, reply?.encode_to_vec()));
                    }
                    Some(reply) => proposer.on_appended(node, reply, now),
                    None => {}
                }
            }
            Event::LateReplyArrives => {
                let (writer, node, reply) = self.late.take()?;
                self.writers[writer].on_appended(node, Message::decode(&reply[..]).unwrap(), now);
            }
            Event::ALeasePasses => {
                self.left.leases = self.left.leases.checked_sub(1)?;
                self.now += LEASE;
            }
            Event::Wipe { node } => {
                self.left.wipes = self.left.wipes.checked_sub(1)?;
                self.nodes[node] = Err(now);
            }
            Event::Refill { node } => {
                self.nodes[node].as_ref().err().filter(|&&at| now >= at + LEASE)?;
                let peers = || self.nodes.iter().flatten().map(Replica::summary);
                let promised = peers().map(|(promised, _)| promised).max()?;
                let log = peers().map(|(_, log)| log).max_by_key(History::last)?;
                self.nodes[node] = Ok(Replica::new(Disk(log.clone()), promised, log, 1, now));
            }
        }
        Some(self)
    }

    fn check(&mut self) -> Result<(), &'static str> {
        let require = |holds: bool, otherwise| holds.then_some(()).ok_or(otherwise);
        let epochs: Vec<_> = self.writers.iter().map(|writer| writer.claim().epoch).collect();
        require(epochs.is_sorted_by(|a, b| a < b), "a writer's epoch is not the highest yet")?;
        let has_lease = |writer: &Proposer| writer.lease_end().is_some_and(|end| self.now < end);
        require(!self.writers.iter().rev().skip(1).any(has_lease), "an old writer has a lease")?;

        let by_writers = (self.writers.iter())
            .filter_map(|it| Some((it.renewal().committed?.into(), it.claim().epoch)));
        let by_nodes = self.nodes.iter().flatten().filter_map(|node| {
            let (promised, log) = node.summary();
            Some((log.at(node.committed())?, promised.0))
        });
        for (record, epoch) in by_writers.chain(by_nodes) {
            self.committed.entry(record).or_insert(epoch);
        }
        self.committed.remove(&Position::default());
        for (&record, &epoch) in &self.committed {
            let mut later = self.writers.iter().filter(|it| it.claim().epoch >= epoch);
            require(
                later.all(|it| it.history().holds(record)),
                "a writer lacks a committed record",
            )?;
            let lacking = self.nodes.iter().flatten().filter(|it| !it.summary().1.holds(record));
            require(lacking.count() < majority(NODES), "a majority lacks a committed record")?;
        }
        Ok(())
    }
}

/// Returns the most records committed in any state, and whether it saw every state.
fn explore(budget: Budget) -> (u64, bool) {
    let (hasher, mut seen, mut most) = (RandomState::default(), HashSet::new(), 0);
    let mut pending = vec![(World::new(budget), Vec::new())];
    while let Some((world, path)) = pending.pop_if(|_| seen.len() < MAX_STATES) {
        for event in world.events() {
            let Some(mut next) = world.clone().after(event) else { continue };
            if seen.insert(hasher.hash_one(&next)) {
                let path = [&path[..], &[event]].concat();
                next.check().unwrap_or_else(|broken| panic!("{broken}, after {path:#?}"));
                most = most.max(next.committed.keys().last().map_or(0, |last| last.id.0));
                pending.push((next, path));
            }
        }
    }
    println!("{} states with {budget:?}", seen.len());
    (most, pending.is_empty())
}

#[test]
fn two_writers_keep_the_rules_in_every_order() {
    let budget = Budget { candidates: 2, records: 0, leases: 1, wipes: 0, late_replies: 0 };
    assert_eq!(explore(budget), (2, true), "both writers can commit");
}

#[test]
#[ignore = "long"]
fn records_a_lost_disk_and_a_late_reply_keep_the_rules_in_every_order() {
    let budgets = [
        Budget { candidates: 2, records: 2, leases: 1, wipes: 0, late_replies: 0 },
        Budget { candidates: 2, records: 0, leases: 1, wipes: 1, late_replies: 1 },
    ];
    assert_eq!(budgets.map(explore), [(4, true), (2, true)]);
}

/// This world is too large to be seen whole.
#[test]
#[ignore = "long"]
fn three_writers_keep_the_rules_in_many_orders() {
    let budget = Budget { candidates: 3, records: 0, leases: 2, wipes: 0, late_replies: 0 };
    assert_eq!(explore(budget).0, 3, "all three can commit");
}
