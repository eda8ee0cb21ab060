//! The journal's production rules and files on a simulated network, clock and disk. Whoever drives
//! it chooses the faults, and the same choices give the same run.

mod node;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, path::Path, time::Duration};

use bytes::Bytes;
use howdah_host::clock::Instant;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use self::node::Node;
use crate::{
    proto::{AppendReply, AppendRequest, Claim, PromiseReply, RenewReply, RenewRequest},
    protocol::{Election, Epoch, Proposer, Step, TxId, majority, peers_to_recover_from},
};

/// JournalNodes and the journal's side of their masters. It panics when a rule is broken.
pub struct Quorum {
    random: SmallRng,
    origin: Instant,
    elapsed: Duration,
    nodes: Vec<Node>,
    masters: Vec<Master>,
    messages: Vec<Message>,
    serial: u64,
    /// Every record that a writer or a reader has seen committed.
    committed: BTreeMap<TxId, Bytes>,
}

/// What an elected master knows of its office.
#[derive(Clone, Copy)]
pub struct Term {
    pub epoch: Epoch,
    pub opening: TxId,
    pub last: TxId,
    pub committed: TxId,
    pub has_lease: bool,
}

/// What becomes of a message, for now.
pub enum Fate {
    Arrives,
    /// It will arrive again.
    Repeats,
    Waits,
    IsLost,
}

#[derive(Default)]
struct Master {
    office: Office,
    /// The open call of each kind to each node.
    calls: BTreeMap<(usize, u8), u64>,
    appended: BTreeMap<TxId, Bytes>,
}

#[derive(Default)]
enum Office {
    #[default]
    Standby,
    Standing(Claim, Election),
    Writing(Proposer),
}

#[derive(Clone)]
struct Message {
    body: Body,
    master: usize,
    node: usize,
    /// Replies are matched to calls, as gRPC does: one to an abandoned call is dropped.
    call: u64,
    asked_at: Instant,
}

#[derive(Clone)]
enum Body {
    Promise(Claim),
    Promised(PromiseReply),
    Renew(RenewRequest),
    Renewed(RenewReply),
    Append(AppendRequest),
    Appended(AppendReply),
    Release(Claim),
    HangUp(Claim),
}

impl Quorum {
    /// The nodes' disks are made in `dir`.
    pub fn new(seed: u64, dir: &Path, nodes: usize, masters: usize) -> Self {
        let (mut random, origin) = (SmallRng::seed_from_u64(seed), Instant::now());
        let node = |index| Node::new(dir.join(format!("journal-{index}")), origin, &mut random);
        let mut quorum = Self {
            nodes: (0..nodes).map(node).collect(),
            masters: (0..masters).map(|_| Master::default()).collect(),
            random,
            origin,
            elapsed: Duration::ZERO,
            messages: Vec::new(),
            serial: 0,
            committed: BTreeMap::new(),
        };
        (0..nodes).for_each(|node| quorum.start(node));
        quorum
    }

    /// The masters' clock. Each node's runs at a rate of its own.
    pub fn now(&self) -> Instant {
        self.origin + self.elapsed
    }

    pub fn pass(&mut self, time: Duration) {
        self.elapsed += time;
    }

    pub fn term(&self, master: usize) -> Option<Term> {
        let Office::Writing(proposer) = &self.masters[master].office else { return None };
        Some(Term {
            epoch: Epoch(proposer.claim().epoch),
            opening: proposer.opening(),
            last: proposer.last(),
            committed: proposer.committed(),
            has_lease: proposer.lease_end().is_some_and(|end| self.now() < end),
        })
    }

    pub fn append(&mut self, master: usize, record: Bytes) {
        let Master { office: Office::Writing(proposer), appended, .. } = &mut self.masters[master]
        else {
            panic!("only a writer appends")
        };
        appended.insert(proposer.append(record.clone()), record);
    }

    /// Some committed records after `after`, or after a later id if the log was trimmed, and that id.
    pub fn read(&mut self, node: usize, after: TxId) -> Option<(TxId, Vec<Bytes>)> {
        let batch = self.nodes[node].replica()?.read(after, true).unwrap()?;
        let ids = (batch.start().id.0 + 1..).map(TxId);
        ids.zip(&batch.records).for_each(|(id, record)| self.note_committed(id, record.clone()));
        Some((batch.start().id, batch.records))
    }

    /// The master does what is due towards one node. It knows of the nodes that it `reaches`.
    pub fn act(&mut self, master: usize, node: usize, reaches: impl Fn(usize) -> bool) {
        let (now, count) = (self.now(), self.nodes.len());
        let reached = || {
            let nodes = self.nodes.iter().enumerate().filter(|(index, _)| reaches(*index));
            nodes.filter_map(|(index, it)| Some((index, it.replica()?, it.clock(self.elapsed))))
        };
        match &self.masters[master].office {
            Office::Standby => {
                let probes = reached().map(|(_, replica, now)| replica.probe(now));
                let vacant: Vec<_> = probes.filter(|it| it.vacant).map(|it| it.promised).collect();
                if vacant.len() >= majority(count) {
                    let epoch = vacant.iter().max().unwrap() + 1;
                    let claim = Claim { epoch, nonce: self.next_serial() };
                    self.masters[master].office =
                        Office::Standing(claim, Election::new(claim, count, now));
                    (0..count).for_each(|node| self.call(master, node, Body::Promise(claim)));
                }
            }
            Office::Standing(_, election) if now < election.deadline() => {}
            Office::Standing(..) => self.resign(master),
            Office::Writing(proposer) if proposer.is_outbid() => self.resign(master),
            Office::Writing(proposer) => {
                let append = match proposer.step(node) {
                    Step::Rest => None,
                    Step::Send(request) => Some(request),
                    Step::Fetch(after) => (reached().filter(|(source, ..)| *source != node))
                        .find_map(|(_, it, _)| {
                            proposer.relay(after, it.read(after, false).unwrap()?)
                        }),
                };
                // A connection may close under a live writer, and the node cannot tell.
                let hang_up = self.random.random_bool(0.5).then(|| Body::HangUp(proposer.claim()));
                let requests =
                    [append.map(Body::Append), Some(Body::Renew(proposer.renewal())), hang_up];
                requests.into_iter().flatten().for_each(|body| self.call(master, node, body));
            }
        }
    }

    pub fn resign(&mut self, master: usize) {
        let claim = match std::mem::take(&mut self.masters[master]).office {
            Office::Standby => return,
            Office::Standing(claim, _) => claim,
            Office::Writing(proposer) => proposer.claim(),
        };
        (0..self.nodes.len()).for_each(|node| self.call(master, node, Body::Release(claim)));
    }

    pub fn kill_master(&mut self, master: usize) {
        self.masters[master] = Master::default();
    }

    /// Asks of each message now under way, by its master and its node, what becomes of it.
    pub fn deliver(&mut self, mut fate: impl FnMut(usize, usize) -> Fate) {
        for message in std::mem::take(&mut self.messages) {
            match fate(message.master, message.node) {
                Fate::Arrives => self.receive(message),
                Fate::Repeats => {
                    self.messages.push(message.clone());
                    self.receive(message);
                }
                Fate::Waits => self.messages.push(message),
                Fate::IsLost => {}
            }
        }
    }

    pub fn is_up(&self, node: usize) -> bool {
        self.nodes[node].replica().is_some()
    }

    /// Starts a node that is down. One that was wiped first needs its peers, and time.
    pub fn start(&mut self, node: usize) {
        if self.is_up(node) {
            return;
        }
        let (incarnation, count) = (self.next_serial(), self.nodes.len());
        if self.nodes[node].is_wiped() {
            let peers = self.nodes.iter().filter_map(Node::replica);
            let peers: Vec<_> = peers.take(peers_to_recover_from(count)).collect();
            if peers.len() < peers_to_recover_from(count)
                || !self.nodes[node].refill(&peers, self.elapsed)
            {
                return;
            }
        }
        self.nodes[node].start(incarnation, self.elapsed);
    }

    pub fn kill(&mut self, node: usize) {
        self.nodes[node].stop();
    }

    pub fn cut_power(&mut self, node: usize) {
        self.nodes[node].cut_power();
    }

    /// Its power will go in the middle of a write.
    pub fn cut_power_soon(&mut self, node: usize) {
        let syncs = self.random.random_range(0..3);
        self.nodes[node].cut_power_after(syncs);
    }

    /// Does nothing while another node is being refilled, as the journal can lose one disk at a time.
    pub fn wipe(&mut self, node: usize) {
        if !self.nodes.iter().any(Node::is_wiped) {
            self.nodes[node].wipe(self.elapsed);
        }
    }

    pub fn trim(&mut self, node: usize, through: TxId) {
        self.nodes[node].with_replica(|replica| replica.trim(through));
    }

    /// One writer at a time, and a committed record never changes.
    pub fn check(&mut self) {
        let terms: Vec<_> = (0..self.masters.len()).filter_map(|it| self.term(it)).collect();
        let holders = || terms.iter().filter(|term| term.has_lease);
        assert!(holders().count() <= 1, "two writers hold the lease");
        assert!(
            holders().all(|holder| terms.iter().all(|term| term.epoch <= holder.epoch)),
            "an old writer still has its lease"
        );
        for master in 0..self.masters.len() {
            let Some(Term { committed, .. }) = self.term(master) else { continue };
            let appended = &mut self.masters[master].appended;
            let done: Vec<_> = appended.extract_if(..=committed, |_, _| true).collect();
            done.into_iter().for_each(|(id, record)| self.note_committed(id, record));
        }
        let node = self.random.random_range(0..self.nodes.len());
        let after = self.last_committed().0.saturating_sub(self.random.random_range(0..8));
        self.read(node, TxId(after));
    }

    /// Whether every node is up, and has all that was ever committed and is not trimmed.
    pub fn is_whole(&mut self) -> bool {
        let last = self.last_committed();
        (0..self.nodes.len()).all(|node| {
            let mut after = TxId(0);
            while let Some((start, records)) = self.read(node, after) {
                after = TxId(start.0 + records.len() as u64);
            }
            self.is_up(node) && after >= last
        })
    }

    fn last_committed(&self) -> TxId {
        self.committed.keys().next_back().copied().unwrap_or_default()
    }

    fn note_committed(&mut self, id: TxId, record: Bytes) {
        let known = self.committed.entry(id).or_insert(record.clone());
        assert_eq!(*known, record, "the committed record {id} changed");
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn call(&mut self, master: usize, node: usize, body: Body) {
        let kind = match body {
            Body::Renew(_) => 1,
            Body::Append(_) => 2,
            _ => 0,
        };
        let call = self.next_serial();
        self.masters[master].calls.insert((node, kind), call);
        self.messages.push(Message { body, master, node, call, asked_at: self.now() });
    }

    fn receive(&mut self, message: Message) {
        let (node, elapsed) = (&mut self.nodes[message.node], self.elapsed);
        let now = node.clock(elapsed);
        let reply = match &message.body {
            Body::Promise(claim) => {
                node.with_replica(|it| it.promise(*claim, now)).map(Body::Promised)
            }
            Body::Renew(request) => node.replica().map(|it| Body::Renewed(it.renew(request, now))),
            Body::Append(request) => {
                node.with_replica(|it| it.append(request.clone())).map(Body::Appended)
            }
            Body::Release(claim) => {
                node.replica().inspect(|it| it.release(*claim, now));
                None
            }
            Body::HangUp(claim) => {
                node.replica().inspect(|it| it.hang_up(*claim));
                None
            }
            _ => return self.hear(message),
        };
        self.messages.extend(reply.map(|body| Message { body, ..message }));
    }

    fn hear(&mut self, Message { body, master, node, call, asked_at }: Message) {
        let now = self.now();
        let Master { office, calls, .. } = &mut self.masters[master];
        let Some((&key, _)) = calls.iter().find(|&(_, &open)| open == call) else { return };
        calls.remove(&key);
        match (&mut *office, body) {
            (Office::Standing(_, election), Body::Promised(reply)) => {
                if let Some(proposer) = election.count(node, reply, now) {
                    *office = Office::Writing(proposer);
                }
            }
            (Office::Writing(proposer), Body::Renewed(reply)) => {
                proposer.on_renewed(node, asked_at, reply, now)
            }
            (Office::Writing(proposer), Body::Appended(reply)) => {
                proposer.on_appended(node, reply, now)
            }
            _ => {}
        }
    }
}
