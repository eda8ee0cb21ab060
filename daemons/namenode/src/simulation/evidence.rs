//! Verdicts on partial evidence wait, and those that cannot wait can be undone.

use std::time::Duration;

use howdah_runtime::control::{
    hdfs::ReplicaState,
    workers::{Intent, Worker, WorkerList},
};
use prost::Message;

use super::{World, data_node::replica, tests::MINUTE};
use crate::{
    namespace::Node,
    ops::User,
    proto::{SetWorkers, edit::Kind as Edit},
    replicas::Need,
};

impl World {
    /// An open file of 80 bytes on three stopped nodes, of which the NameNode knows of 10.
    fn with_abandoned_file() -> Self {
        let mut world = Self::new(1, 3);
        world.write("/wal", None, (3, 10), false).unwrap();
        for node in 0..3 {
            world.resize(node, 80);
            world.stop(node);
        }
        world
    }

    fn resize(&mut self, node: usize, length: u64) {
        let held = self.data_nodes[node].replicas.values_mut().next().unwrap();
        held.block.as_mut().unwrap().length = length;
    }

    /// The length of `/wal`, once it is closed.
    fn recovered(&mut self, after: Duration) -> Option<u64> {
        self.run_for(Duration::from_secs(1));
        self.change(User::SYSTEM, |change| change.recover_lease("/wal")).unwrap();
        self.run_for(after);
        let (namespace, file) = (&self.active().namespace, self.inode("/wal").0);
        let file = namespace.find(file).unwrap();
        namespace.lease(file).is_none().then(|| namespace.data(Node::Live(file)).1)
    }
}

#[test]
fn one_restarted_node_does_not_decide_while_the_others_are_expected() {
    let mut world = World::with_abandoned_file();
    world.resize(0, 20);
    world.start(0);
    assert_eq!(world.recovered(4 * MINUTE), None);
    (1..3).for_each(|node| world.start(node));
    assert_eq!(world.recovered(MINUTE), Some(80));
}

#[test]
fn a_file_that_was_closed_without_its_dead_nodes_grows_when_they_return() {
    let mut world = World::with_abandoned_file();
    world.resize(0, 20);
    world.start(0);
    assert_eq!(world.recovered(6 * MINUTE), Some(20));
    world.fail_over();
    world.start(1);
    assert_eq!(world.recovered(MINUTE), Some(80));
    assert_eq!(world.holders(world.finished_blocks()[0].1), [0, 1]);
}

#[test]
fn replicas_that_a_recovery_left_behind_heal_the_block() {
    let mut world = World::with_abandoned_file();
    world.start(0);
    let held = world.data_nodes[0].replicas.values().next().unwrap().block.unwrap();
    world.data_nodes[0].store(replica(held, ReplicaState::BeingWritten));
    assert_eq!(world.recovered(MINUTE), Some(80));
    world.data_nodes[0].remove(held.id);
    world.start(1);
    world.run_for(MINUTE);
    assert_eq!(world.holders(world.finished_blocks()[0].1), [0, 1]);
}

#[test]
fn a_tail_that_a_recovery_cut_off_never_passes_for_what_was_appended() {
    let mut world = World::with_abandoned_file();
    world.resize(0, 20);
    world.start(0);
    assert_eq!(world.recovered(6 * MINUTE), Some(20));
    let file = world.change(User::SYSTEM, |it| it.append("/wal", "writer", false)).unwrap();
    world.write("/wal", Some(file), (0, 30), true).unwrap();
    let block = world.finished_blocks()[0].1;
    world.data_nodes[0].remove(block.id);
    world.start(1);
    world.run_for(MINUTE);
    assert_eq!((world.holders(block), world.active().replicas.count(Need::Missing)), (vec![], 1));
}

#[test]
fn an_open_block_is_at_risk_until_its_synced_bytes_are_copied() {
    let mut world = World::new(2, 3);
    (1..3).for_each(|node| world.stop(node));
    world.write("/wal", None, (3, 50), false).unwrap();
    world.run_for(MINUTE / 4);
    assert_eq!(world.active().replicas.under_replicated(), 1);
    (1..3).for_each(|node| world.start(node));
    world.run_for(MINUTE);
    assert!(world.data_nodes.iter().all(|node| node.replicas.len() == 1));
    assert_eq!(world.active().replicas.under_replicated(), 0);
}

#[test]
fn a_readers_false_complaint_condemns_nothing() {
    let mut world = World::new(3, 3);
    world.write("/f", None, (3, 10), true).unwrap();
    let state = &mut world.name_nodes[0];
    let id = state.namespace.blocks.id(state.namespace.blocks.numbered(1).unwrap());
    for node in Vec::from_iter(state.replicas.nodes.iter().map(|(node, _)| node)) {
        state.replicas.suspect(&state.namespace, node, id);
    }
    world.run_for(MINUTE);
    let replicas = &world.active().replicas;
    assert_eq!((replicas.blocks_with_corrupt_replicas(), replicas.count(Need::Missing)), (0, 0));
    assert_eq!(world.holders(world.finished_blocks()[0].1), [0, 1, 2]);
}

#[test]
fn a_need_that_the_nodes_have_outrun_is_weighed_again() {
    let mut world = World::new(4, 4);
    world.stop(3);
    world.write("/f", None, (3, 10), true).unwrap();
    world.start(3);
    world.run_for(MINUTE);
    let place = |world: &mut World, intent: Intent| {
        let worker = |node| Worker {
            node: format!("node{node}"),
            rack: format!("/rack{}", node / 3),
            intent: if node < 3 { intent } else { Intent::Serve }.into(),
        };
        let list = WorkerList { workers: (0..4).map(worker).collect() }.encode_to_vec();
        world.change(User::SYSTEM, |change| change.edit(Edit::SetWorkers(SetWorkers { list })));
    };
    place(&mut world, Intent::Serve);
    let (now, block) = (world.now().instant, world.finished_blocks()[0].0);
    world.name_nodes[0].tick(false, now);
    assert_eq!(world.active().replicas.count(Need::Misplaced), 1);
    // No sweep comes between, as when the namespace is large.
    place(&mut world, Intent::Maintenance);
    let state = &mut world.name_nodes[0];
    state.replicas.repair(&state.namespace, block, now);
    assert_eq!(state.replicas.count(Need::Urgent), 1);
}

#[test]
fn bytes_that_were_in_a_closed_file_are_never_dropped_as_unwritten() {
    let mut world = World::new(5, 3);
    world.write("/wal", None, (3, 40), true).unwrap();
    let file = world.change(User::SYSTEM, |it| it.append("/wal", "writer", false)).unwrap();
    world.write("/wal", Some(file), (0, 10), false).unwrap();
    let held = world.data_nodes[0].replicas.values().next().copied().unwrap();
    world.data_nodes.iter_mut().for_each(|node| node.remove(held.block.unwrap().id));
    assert_eq!(world.recovered(MINUTE), Some(50));
    assert_eq!(world.active().replicas.count(Need::Missing), 1);
    world.data_nodes[0].store(held);
    world.run_for(MINUTE);
    assert_eq!(world.holders(world.finished_blocks()[0].1), [0, 1, 2]);
}

#[test]
fn many_recoveries_take_turns() {
    let mut world = World::new(6, 3);
    (0..600).for_each(|file| world.write(&format!("/f{file}"), None, (3, 10), false).unwrap());
    for file in 0..600 {
        world.change(User::SYSTEM, |change| change.recover_lease(&format!("/f{file}"))).unwrap();
    }
    let state = &mut world.name_nodes[0];
    assert_eq!(state.replicas.take_commands(&state.namespace).len(), 3 * 256);
    world.run_for(MINUTE);
    assert_eq!(world.active().namespace.leases().count(), 0);
}
