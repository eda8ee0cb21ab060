//! Drives an active NameNode and a standby through seeded calls, faults and failovers, with modelled
//! DataNodes. A failure names its seed; `HOWDAH_SEEDS=FIRST..END` runs others.

mod calls;
mod data_node;
mod evidence;
mod snapshot_tests;
mod tests;

use std::{
    collections::BTreeMap,
    fmt::Write,
    time::{Duration, Instant},
};

use howdah_runtime::{
    control::{
        hdfs::{DataNodeAddress, Register, data_node_message::Body},
        workers::{Intent, Worker, WorkerList},
    },
    settings::HdfsPolicy,
};
use prost::Message;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use self::data_node::Model;
use crate::{
    namespace::{Namespace, Node, ROOT},
    ops::{Change, User},
    proto::{Record, SetWorkers, edit::Kind as Edit},
    state::{Now, State},
};

const BLOCK_BYTES: u64 = 100;

struct World {
    random: StdRng,
    origin: Instant,
    elapsed: Duration,
    epoch: u64,
    /// The active one, then the standby.
    name_nodes: [State; 2],
    /// What the standby has yet to apply.
    journal: Vec<Record>,
    data_nodes: Vec<Model>,
    /// How each snapshot looked when it was taken, by its id.
    snapshots: BTreeMap<u32, String>,
}

/// All that can be seen of a subtree.
fn describe(namespace: &Namespace, node: Node, with_blocks: bool) -> String {
    let (view, (blocks, length)) = (namespace.view(node), namespace.data(node));
    let mut text = format!(
        "{:?} {:?} {:?} {length} {:?}",
        view.id,
        view.attributes,
        (view.modified_ms, view.accessed_ms),
        namespace.quota(node)
    );
    for &block in
        blocks.iter().filter(|&&block| with_blocks && namespace.blocks.get(block).length > 0)
    {
        let state = namespace.blocks.get(block);
        write!(
            text,
            " {:?}",
            (
                namespace.blocks.id(block),
                state.generation,
                state.length,
                namespace.blocks.construction(block).map(|it| &it.pipeline)
            )
        )
        .unwrap();
    }
    // Which bytes of which blocks a reader is given.
    let mut rest = length;
    for &block in blocks {
        let size = rest.min(namespace.blocks.get(block).length);
        if size > 0 {
            write!(text, " {size} of {:?}", namespace.blocks.id(block)).unwrap();
        }
        rest -= size;
    }
    for child in namespace.children(node) {
        let name = namespace.view(child).name;
        assert_eq!(namespace.child(node, name), Some(child));
        write!(text, "\n{}({})", name.escape_ascii(), describe(namespace, child, with_blocks))
            .unwrap();
    }
    text
}

fn describe_all(namespace: &Namespace) -> String {
    let mut text = describe(namespace, Node::Live(ROOT), true);
    for (root, snapshots) in namespace.snapshot_roots() {
        for snapshot in snapshots {
            write!(
                text,
                "\n{root:?} {} {}",
                snapshot.name,
                describe(namespace, namespace.top_of(snapshot), true)
            )
            .unwrap();
        }
    }
    let payers = namespace.snapshot_roots().map(|(root, _)| root).chain([ROOT]);
    let retained: Vec<_> = payers.map(|payer| namespace.retained_within(payer)).collect();
    let next =
        (namespace.next_inode_id(), namespace.blocks.next_id(), namespace.blocks.next_generation());
    format!(
        "{text}\n{:?} {:?} {:?} {next:?}",
        namespace.totals(ROOT),
        namespace.leases().collect::<Vec<_>>(),
        retained
    )
}

fn image(namespace: &Namespace) -> Vec<u8> {
    let mut bytes = Vec::new();
    namespace.save(&mut bytes).unwrap();
    bytes
}

impl World {
    fn new(seed: u64, data_nodes: usize) -> Self {
        let origin = Instant::now();
        let mut world = Self {
            random: StdRng::seed_from_u64(seed),
            origin,
            elapsed: Duration::ZERO,
            epoch: 1,
            name_nodes: [0, 1].map(|n| Self::state(Namespace::new(), seed + n, origin)),
            journal: Vec::new(),
            data_nodes: (0..data_nodes).map(|_| Model::default()).collect(),
            snapshots: BTreeMap::new(),
        };
        world.name_nodes[0].activate(1);
        world
            .change(User::SYSTEM, |change| {
                change.initialize().and_then(|()| change.set_mode("/", 0o777))
            })
            .unwrap();
        world.push_workers();
        (0..data_nodes).for_each(|node| world.start(node));
        world.run_for(Duration::from_secs(1));
        world
    }

    fn state(namespace: Namespace, seed: u64, now: Instant) -> State {
        State::new(
            namespace,
            HdfsPolicy { min_block_size_bytes: 1, ..HdfsPolicy::default() },
            seed,
            now,
        )
    }

    fn now(&self) -> Now {
        Now {
            ms: 1_800_000_000_000 + self.elapsed.as_millis() as u64,
            instant: self.origin + self.elapsed,
        }
    }

    fn active(&self) -> &State {
        &self.name_nodes[0]
    }

    fn change<T>(&mut self, user: User, run: impl FnOnce(&mut Change) -> T) -> T {
        let now = self.now();
        let mut change = Change::new(&mut self.name_nodes[0], user, now);
        let outcome = run(&mut change);
        self.journal.extend(change.finish());
        outcome
    }

    fn push_workers(&mut self) {
        let worker = |(index, node): (usize, &Model)| Worker {
            node: format!("node{index}"),
            rack: format!("/rack{}", index % 3),
            intent: node.intent.into(),
        };
        let list = WorkerList { workers: self.data_nodes.iter().enumerate().map(worker).collect() }
            .encode_to_vec();
        self.change(User::SYSTEM, |change| change.edit(Edit::SetWorkers(SetWorkers { list })));
    }

    fn set_intent(&mut self, node: usize, intent: Intent) {
        self.data_nodes[node].intent = intent;
        self.push_workers();
    }

    fn start(&mut self, node: usize) {
        self.data_nodes[node].is_up = true;
        (0..2).for_each(|name_node| self.connect(node, name_node));
    }

    fn connect(&mut self, node: usize, name_node: usize) {
        let address =
            Some(DataNodeAddress { host: format!("10.0.0.{node}"), ..DataNodeAddress::default() });
        let register = Register {
            uuid: node.to_string(),
            node: format!("node{node}"),
            address,
            ..Register::default()
        };
        let (now, state) = (self.now().instant, &mut self.name_nodes[name_node]);
        state.replicas.register(&state.namespace, register, now).unwrap();
        self.data_nodes[node].connect(name_node, if name_node == 0 { self.epoch } else { 0 });
    }

    fn stop(&mut self, node: usize) {
        self.data_nodes[node].stop();
        let now = self.now().instant;
        for state in &mut self.name_nodes {
            state
                .replicas
                .nodes
                .with_uuid(&node.to_string())
                .into_iter()
                .for_each(|node| state.replicas.disconnect(node, now));
        }
    }

    fn deliver_reports(&mut self, node: usize, name_node: usize) {
        let (now, state) = (self.now().instant, &mut self.name_nodes[name_node]);
        let Some(index) = state
            .replicas
            .nodes
            .with_uuid(&node.to_string())
            .filter(|_| self.data_nodes[node].is_up)
        else {
            return;
        };
        let heartbeat = Body::Heartbeat(self.data_nodes[node].heartbeat());
        for message in
            std::iter::once(heartbeat).chain(self.data_nodes[node].unsent[name_node].drain(..))
        {
            state.receive(index, message, now);
        }
    }

    fn keep_house(&mut self) {
        self.change(User::SYSTEM, |change| change.settle_ids());
        let may_change = !self.active().is_in_safe_mode();
        if may_change {
            self.change(User::SYSTEM, |change| {
                change.expire_leases();
                change.advance_recoveries();
                change.reap_slice()
            });
        }
        let now = self.now().instant;
        for (state, may_command) in self.name_nodes.iter_mut().zip([may_change, false]) {
            state.tick(may_command, now);
        }
        let State { replicas, namespace, .. } = &mut self.name_nodes[0];
        for (node, command) in replicas.take_commands(namespace) {
            let node: usize = self.active().replicas.nodes[node].address.uuid.parse().unwrap();
            self.data_nodes[node].enqueue(self.epoch, command);
        }
    }

    fn catch_up(&mut self) {
        let now = self.now().instant;
        for record in self.journal.drain(..) {
            self.name_nodes[1]
                .apply_record(&Record::decode(&record.encode_to_vec()[..]).unwrap(), now)
                .unwrap();
        }
    }

    /// The old active returns as a standby: at once, or restarted from its checkpoint.
    fn fail_over(&mut self) {
        self.catch_up();
        assert_eq!(
            describe_all(&self.name_nodes[1].namespace),
            describe_all(&self.active().namespace)
        );
        self.name_nodes[0].deactivate();
        self.name_nodes.swap(0, 1);
        self.data_nodes.iter_mut().for_each(|node| node.unsent.swap(0, 1));
        self.epoch += 1;
        self.name_nodes[0].activate(self.epoch);
        if self.random.random() {
            let loaded = Namespace::load(&mut &image(&self.name_nodes[1].namespace)[..]).unwrap();
            assert_eq!(describe_all(&loaded), describe_all(&self.active().namespace));
            self.name_nodes[1] = Self::state(loaded, self.random.random(), self.now().instant);
            for node in 0..self.data_nodes.len() {
                if self.data_nodes[node].is_up {
                    self.connect(node, 1);
                }
            }
        }
    }

    /// With no faults and no delays.
    fn run_for(&mut self, time: Duration) {
        let end = self.elapsed + time;
        while self.elapsed < end {
            self.elapsed += (time / 20).min(Duration::from_secs(5));
            for node in 0..self.data_nodes.len() {
                while data_node::obey_one(&mut self.data_nodes, node) {}
            }
            (0..self.data_nodes.len()).for_each(|node| {
                (0..2).for_each(|name_node| self.deliver_reports(node, name_node))
            });
            self.keep_house();
        }
    }
}
