use std::time::Duration;

use howdah_runtime::{
    control::{hdfs::Block, workers::Intent},
    seeds,
};
use rand::RngExt;

use super::*;
use crate::{
    error::Kind,
    namespace::{BlockHandle, Difference, Totals},
    ops::{Modes, QuotaChange},
};

pub(super) const MINUTE: Duration = Duration::from_mins(1);

impl World {
    pub(super) fn finished_blocks(&self) -> Vec<(BlockHandle, Block)> {
        let blocks = &self.active().namespace.blocks;
        let finished = (1..=blocks.slots())
            .filter_map(|number| blocks.numbered(number))
            .filter(|&it| !blocks.get(it).is_under_construction);
        finished
            .map(|it| {
                (
                    it,
                    Block {
                        id: blocks.id(it).0 as i64,
                        generation: blocks.get(it).generation,
                        length: blocks.get(it).length,
                    },
                )
            })
            .collect()
    }

    pub(super) fn holders(&self, block: Block) -> Vec<usize> {
        (0..self.data_nodes.len()).filter(|&node| self.data_nodes[node].holds(block)).collect()
    }

    fn random_event(&mut self) {
        let node = self.random.random_range(0..self.data_nodes.len());
        match self.random.random_range(0..200) {
            0..50 => self.random_call(),
            50..100 => {
                let name_node = self.random.random_range(0..2);
                self.deliver_reports(node, name_node);
            }
            100..150 => _ = data_node::obey_one(&mut self.data_nodes, node),
            150..175 => self.keep_house(),
            175..183 => self.catch_up(),
            183..189 => self.elapsed += Duration::from_millis(self.random.random_range(0..3000)),
            189 => self.run_for(7 * MINUTE),
            190 => self.fail_over(),
            191..193 => self.stop(node),
            193 => {
                let intent =
                    [Intent::Serve, Intent::Serve, Intent::Maintenance, Intent::Decommission]
                        [self.random.random_range(0..4)];
                self.set_intent(node, intent);
            }
            _ if !self.data_nodes[node].is_up => self.start(node),
            _ => {}
        }
    }

    fn check_snapshots(&self) {
        let namespace = &self.active().namespace;
        for snapshot in namespace.snapshot_roots().flat_map(|(_, snapshots)| snapshots) {
            assert_eq!(
                describe(namespace, namespace.top_of(snapshot), false),
                self.snapshots[&snapshot.id],
                "a snapshot changed"
            );
        }
    }

    fn delete_everything(&mut self) {
        let namespace = &self.active().namespace;
        let snapshots = namespace.snapshot_roots().flat_map(|(root, all)| {
            all.iter().map(move |it| (namespace.path(root), it.name.clone()))
        });
        let snapshots: Vec<_> = snapshots.collect();
        self.change(User::SYSTEM, |change| {
            snapshots.iter().for_each(|(path, name)| change.delete_snapshot(path, name).unwrap());
            ["/a", "/b", "/c", "/tmp", "/user"]
                .iter()
                .for_each(|path| _ = change.delete(path, true).unwrap());
        });
    }
}

#[test]
fn nothing_is_lost_all_heals_and_nothing_is_left_over() {
    seeds::for_each("0..12", |seed| {
        let mut world = World::new(seed, 4 + seed as usize % 3);
        for step in 0..2500 {
            world.random_event();
            for (_, block) in world.finished_blocks() {
                assert!(
                    !world.holders(block).is_empty(),
                    "the last replica of {block:?} is gone at step {step}"
                );
            }
        }
        world.check_snapshots();

        for node in 0..world.data_nodes.len() {
            world.set_intent(node, Intent::Serve);
            world.stop(node);
            world.start(node);
        }
        world.run_for(25 * MINUTE);
        world.check_snapshots();
        let namespace = &world.active().namespace;
        assert_eq!((namespace.leases().count(), namespace.blocks.constructions().count()), (0, 0));
        let mut replicas = 0;
        for (handle, block) in world.finished_blocks() {
            let (holders, wanted) = (world.holders(block), namespace.replication_of(handle));
            assert_eq!(holders.len(), wanted, "{block:?}");
            assert!(
                wanted == 1 || holders.iter().any(|node| node % 3 != holders[0] % 3),
                "{block:?} is in one rack"
            );
            replicas += wanted;
        }
        assert_eq!(
            world.data_nodes.iter().map(|node| node.replicas.len()).sum::<usize>(),
            replicas
        );

        world.delete_everything();
        world.run_for(MINUTE);
        let namespace = &world.active().namespace;
        assert_eq!(
            (namespace.totals(ROOT), namespace.retained_within(ROOT), namespace.blocks.count()),
            (Totals::DIRECTORY, Totals::NONE, 0)
        );
        assert!(world.data_nodes.iter().all(|node| node.replicas.is_empty()));
    });
}

#[test]
fn a_node_is_released_only_when_its_blocks_are_safe_elsewhere() {
    seeds::for_each("0..6", |seed| {
        let mut world = World::new(seed, 5);
        (0..30).for_each(|n| world.write(&format!("/f{n}"), None, (n % 3 + 1, 250), true).unwrap());
        world.set_intent(0, Intent::Decommission);
        world.set_intent(1, Intent::Maintenance);
        let mut released = [false; 2];
        for _ in 0..200 {
            world.run_for(Duration::from_millis(200));
            let nodes = &world.active().replicas.nodes;
            released =
                [0, 1].map(|node| nodes[nodes.with_uuid(&node.to_string()).unwrap()].is_released());
            for (handle, block) in world.finished_blocks() {
                let holders = world.holders(block);
                let elsewhere = holders.iter().filter(|&&node| node > 1).count();
                assert!(
                    !(released[0] && holders.contains(&0))
                        || elsewhere >= world.active().namespace.replication_of(handle)
                );
                assert!(!(released[1] && holders.contains(&1)) || elsewhere >= 1);
            }
            if released == [true; 2] {
                break;
            }
        }
        assert_eq!(released, [true; 2]);
    });
}

#[test]
fn a_node_that_starts_without_its_disks_is_not_released() {
    let mut world = World::new(0, 3);
    (0..20).for_each(|n| world.write(&format!("/f{n}"), None, (1, 50), true).unwrap());
    world.run_for(Duration::from_secs(1));
    world.stop(0);
    let (now, state) = (world.now().instant, &mut world.name_nodes[0]);
    let register = Register { uuid: "3".into(), node: "node0".into(), ..Register::default() };
    let unmounted = state.replicas.register(&state.namespace, register, now).unwrap();
    state.replicas.disconnect(unmounted, now);
    world.set_intent(0, Intent::Decommission);
    world.run_for(Duration::from_secs(5));
    assert!(world.active().replicas.nodes[unmounted].blockers > Some(0));
}

#[test]
fn a_silent_node_is_waited_for_unless_it_held_the_last_spare_copy() {
    let mut world = World::new(1, 6);
    world.write("/two", None, (2, 50), true).unwrap();
    world.write("/three", None, (3, 50), true).unwrap();
    world.run_for(MINUTE);
    let live = |world: &World, block| {
        world.holders(block).into_iter().filter(|&node| world.data_nodes[node].is_up).count()
    };
    for (index, soon) in [(0, 2), (1, 2)] {
        let (handle, block) = world.finished_blocks()[index];
        let victim = world.holders(block)[0];
        world.stop(victim);
        world.run_for(MINUTE / 2);
        assert_eq!(live(&world, block), soon);
        world.run_for(5 * MINUTE);
        assert_eq!(live(&world, block), world.active().namespace.replication_of(handle));
        world.start(victim);
        world.run_for(MINUTE);
    }
}

#[test]
fn new_nodes_are_filled_to_within_the_threshold() {
    let mut world = World::new(2, 6);
    world.data_nodes.iter_mut().for_each(|node| node.capacity_bytes = Some(100 * BLOCK_BYTES));
    (3..6).for_each(|node| world.stop(node));
    world.run_for(6 * MINUTE);
    (0..40).for_each(|n| world.write(&format!("/f{n}"), None, (3, 2 * BLOCK_BYTES), true).unwrap());
    (3..6).for_each(|node| world.start(node));
    world.run_for(2 * MINUTE);
    let counts: Vec<_> = world.data_nodes.iter().map(|node| node.replicas.len()).collect();
    assert!(
        counts.iter().all(|count| (30..=50).contains(count)) && counts.iter().sum::<usize>() == 240,
        "{counts:?}"
    );
    assert!(world.active().replicas.is_balanced());
}

#[test]
fn replicas_of_blocks_that_the_namespace_never_had_are_kept() {
    let mut world = World::new(3, 3);
    let stranger = Block { id: 77, generation: 5, length: 1 };
    world.data_nodes[0].store(data_node::replica(
        stranger,
        howdah_runtime::control::hdfs::ReplicaState::Finalized,
    ));
    world.run_for(10 * MINUTE);
    assert!(world.data_nodes[0].holds(stranger));
    assert_eq!(world.active().replicas.unknown_blocks(&world.active().namespace), 1);
}

#[test]
fn a_repeated_call_gets_its_first_answer_from_the_next_active() {
    let mut world = World::new(4, 3);
    world.write("/f", None, (3, 10), true).unwrap();
    let delete = |change: &mut Change| {
        change.once(Some(([7; 16], 1)), |change| change.delete("/f", false).map(u64::from))
    };
    assert_eq!(world.change(User::SYSTEM, delete), Ok(1));
    world.write("/f", None, (3, 10), true).unwrap();
    for _ in 0..4 {
        world.fail_over();
        assert_eq!(world.change(User::SYSTEM, delete), Ok(1));
        world.inode("/f");
    }
}

#[test]
fn what_only_a_snapshot_holds_counts_against_the_quota() {
    let mut world = World::new(5, 3);
    world.write("/d/f", None, (3, 200), true).unwrap();
    world.change(User::SYSTEM, |change| {
        change.set_quota("/d", QuotaChange::Keep, QuotaChange::Set(700)).unwrap();
        change.allow_snapshots("/d", true).unwrap();
        change.create_snapshot("/d", "s", &mut Default::default()).unwrap();
        change.delete("/d/f", false).unwrap();
    });
    assert_eq!(world.write("/d/g", None, (3, 10), true).unwrap_err().kind, Kind::SpaceQuota);
    world.change(User::SYSTEM, |change| change.delete_snapshot("/d", "s")).unwrap();
    world.write("/d/g", None, (3, 10), true).unwrap();
}

#[test]
fn a_comparison_follows_renames_into_new_directories() {
    let mut world = World::new(6, 3);
    ["/d/old/kept", "/d/old/gone", "/d/same"]
        .iter()
        .for_each(|path| world.write(path, None, (1, 10), true).unwrap());
    let found = world.change(User::SYSTEM, |change| {
        change.allow_snapshots("/d", true)?;
        change.create_snapshot("/d", "s", &mut Default::default())?;
        change.make_directories("/d/new", Modes { masked: 0o755, unmasked: None }, false)?;
        change.rename("/d/old", "/d/new/moved")?;
        change.delete("/d/new/moved/gone", false)?;
        change.visit().compare_snapshots("/d", "s", "")
    });
    let (mut differences, is_forward) = found.unwrap();
    differences.sort_by_key(Difference::order);
    let path = |text: &str| text.as_bytes().to_vec();
    let expected = vec![
        Difference::Modified(path("")),
        Difference::Created(path("new")),
        Difference::Renamed(path("old"), path("new/moved")),
        Difference::Modified(path("old")),
        Difference::Deleted(path("old/gone")),
    ];
    assert_eq!((differences, is_forward), (expected, true));
}

#[test]
fn the_trash_is_emptied_after_its_interval_and_no_sooner() {
    let mut world = World::new(7, 3);
    world.write("/user/ann/.Trash/Current/f", None, (1, 10), true).unwrap();
    let files_after = |world: &mut World, hours| {
        world.elapsed += Duration::from_hours(hours);
        world.change(User::SYSTEM, |change| change.empty_trash());
        world.active().namespace.totals(ROOT).files
    };
    assert_eq!([1, 23, 2].map(|hours| files_after(&mut world, hours)), [1, 1, 0]);
}

#[test]
fn a_damaged_checkpoint_is_refused_or_is_whole() {
    let mut world = World::new(8, 4);
    (0..300).for_each(|_| world.random_call());
    let good = image(&world.active().namespace);
    let mut refused = 0;
    for _ in 0..1000 {
        let mut bad = good.clone();
        bad[world.random.random_range(0..good.len())] = world.random.random_range(0..20);
        match Namespace::load(&mut &bad[..]) {
            Ok(loaded) => drop(Namespace::load(&mut &image(&loaded)[..]).unwrap()),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn a_corrupt_replica_goes_only_once_good_ones_replace_it() {
    use howdah_runtime::control::hdfs::{
        ReplicaChange, ReplicaChanges, replica_change::Change::Corrupt,
    };
    let mut world = World::new(9, 4);
    world.write("/alone", None, (1, 10), true).unwrap();
    world.write("/spared", None, (3, 10), true).unwrap();
    world.run_for(MINUTE);
    for (index, is_kept) in [(0, true), (1, false)] {
        let block = world.finished_blocks()[index].1;
        let node = world.holders(block)[0];
        // As after a restart of the NameNode, which has then never counted it as good.
        let rotten = world.data_nodes[node].replicas[&block.id];
        world.data_nodes[node].remove(block.id);
        world.data_nodes[node].replicas.insert(block.id, rotten);
        world.data_nodes[node].rotten.insert(block.id);
        let changes = vec![ReplicaChange { change: Some(Corrupt(block)) }];
        world.data_nodes[node].unsent[0].push_back(Body::Changes(ReplicaChanges { changes }));
        world.run_for(MINUTE);
        assert_eq!(world.data_nodes[node].holds(block), is_kept);
        assert_eq!(world.holders(block).len(), 1 + 2 * index);
        assert_eq!(world.active().replicas.blocks_with_corrupt_replicas(), 1);
    }
}
