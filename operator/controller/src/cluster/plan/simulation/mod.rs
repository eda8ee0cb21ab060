//! Drives the plan through random edits, failures and operator restarts. It must never break a
//! quorum or take a last replica, and once the trouble ends it must come to rest as the spec says.

mod hdfs;
mod world;

use std::collections::BTreeMap;

use howdah_api::{CoreVolume, NodeState, PROGRESSING, Portion, READY};
use proptest::{prelude::*, test_runner::RngSeed};

use self::world::{BROKEN_IMAGE, World, ZONE};
use super::Plan;

const ZONES: [&str; 6] = ["a", "a", "b", "b", "c", "c"];
const WHOLE_ROUND: usize = usize::MAX;

#[derive(Clone, Debug)]
enum Event {
    Scale(u32),
    Image(&'static str),
    Disks(&'static [&'static str]),
    Drain {
        node: usize,
        reboots: bool,
    },
    Uncordon(usize),
    Crash(usize),
    Recover(usize),
    /// A Node that registers again has none of the labels that were added to it.
    Reregister(usize),
    Rezone(usize, &'static str),
    Write {
        replication: usize,
        luck: usize,
    },
    /// Long enough for a node that is down to count as lost.
    LongPause,
}

fn event() -> impl Strategy<Value = Event> {
    let node = || 0..ZONES.len();
    let disks: Vec<&[&str]> = vec![&["1"], &["1", "2"], &["2"]];
    prop_oneof![
        3 => (1..8u32).prop_map(Event::Scale),
        2 => prop::sample::select(vec!["one", "two", BROKEN_IMAGE]).prop_map(Event::Image),
        1 => prop::sample::select(disks).prop_map(Event::Disks),
        3 => (node(), any::<bool>()).prop_map(|(node, reboots)| Event::Drain { node, reboots }),
        2 => node().prop_map(Event::Uncordon),
        1 => node().prop_map(Event::Crash),
        3 => node().prop_map(Event::Recover),
        1 => node().prop_map(Event::Reregister),
        1 => (node(), prop::sample::select(vec!["a", "b", "c"])).prop_map(|(it, zone)| Event::Rezone(it, zone)),
        3 => (1..=3usize, 0..8usize).prop_map(|(replication, luck)| Event::Write { replication, luck }),
        1 => Just(Event::LongPause),
    ]
}

fn happen(world: &mut World, event: &Event) {
    match *event {
        Event::Scale(replicas) => world.edit(|spec| spec.core.replicas = replicas),
        Event::Image(image) => world.edit(|spec| spec.images.daemons = Some(image.into())),
        Event::Disks(disks) => {
            let disk = |name| CoreVolume {
                host_path: format!("/var/lib/howdah/{name}"),
                reserved: Portion::Percent(0),
            };
            world.edit(|spec| spec.core.volumes = disks.iter().map(disk).collect());
        }
        Event::Drain { node, reboots } => {
            (world.nodes[node].cordoned, world.nodes[node].reboots) = (true, reboots);
        }
        Event::Uncordon(node) => world.nodes[node].cordoned = false,
        Event::Crash(node) => drop(world.nodes[node].down_since_ms.get_or_insert(world.now_ms)),
        Event::Recover(node) => world.nodes[node].down_since_ms = None,
        Event::Reregister(node) => world.nodes[node].labels.retain(|label, _| label == ZONE),
        Event::Rezone(node, zone) => {
            drop(world.nodes[node].labels.insert(ZONE.into(), zone.into()))
        }
        Event::Write { replication, luck } => world.hdfs.write(replication, luck),
        Event::LongPause => world.now_ms += 600_000,
    }
}

/// Runs until ten rounds in a row take no step and leave the status as it is.
fn come_to_rest(world: &mut World) -> Plan {
    let mut quiet = 0;
    for _ in 0..1000 {
        let before = world.cluster.status.clone();
        let plan = world.round(WHOLE_ROUND);
        quiet = if plan.steps.is_empty() && before.as_ref() == Some(&plan.status) {
            quiet + 1
        } else {
            0
        };
        if quiet == 10 {
            return plan;
        }
    }
    panic!("it never comes to rest: {:#?}", world.round(WHOLE_ROUND));
}

fn running() -> World {
    let mut world = World::new(&ZONES);
    assert!(come_to_rest(&mut world).status.conditions.holds(READY));
    for luck in 0..9 {
        world.hdfs.write(1 + luck / 3, luck);
    }
    world
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn no_history_costs_data_and_every_one_converges(
        history in prop::collection::vec((event(), prop::collection::vec(0..12usize, 0..20)), 1..24),
        replicas in 3..8u32,
    ) {
        let mut world = running();
        for (event, rounds) in &history {
            happen(&mut world, event);
            for &requests in rounds {
                world.round(if requests < 6 { requests } else { WHOLE_ROUND });
            }
        }
        for node in 0..ZONES.len() {
            happen(&mut world, &Event::Recover(node));
            happen(&mut world, &Event::Uncordon(node));
        }
        happen(&mut world, &Event::Image("last"));
        happen(&mut world, &Event::Scale(replicas));
        let status = come_to_rest(&mut world).status;

        prop_assert!(status.conditions.holds(READY) && !status.conditions.holds(PROGRESSING), "{status:#?}");
        prop_assert_eq!(status.hdfs.unwrap().missing_blocks, 0);
        prop_assert_eq!(status.core_nodes.len(), (replicas as usize).min(ZONES.len()));
        prop_assert!(status.core_nodes.iter().all(|member| member.state == NodeState::Serving));
        let count = |component| world.pods.values().filter(|pod| pod.component == component).count();
        prop_assert_eq!((count("core"), count("guard")), (status.core_nodes.len(), status.core_nodes.len()));
        prop_assert!(world.pods.values().all(|pod| pod.component == "guard" || pod.image == "last"));

        let mut members_by_rack = BTreeMap::<_, usize>::new();
        for member in &status.core_nodes {
            *members_by_rack.entry(&member.rack[1..]).or_default() += 1;
        }
        let fullest = members_by_rack.values().max().copied().unwrap_or(0);
        for spare in world.nodes.iter().filter(|node| status.core_nodes.iter().all(|it| it.name != node.name)) {
            let in_its_rack = members_by_rack.get(spare.labels[ZONE].as_str()).copied().unwrap_or(0);
            prop_assert!(in_its_rack + 1 >= fullest, "uneven racks: {members_by_rack:?}");
        }
    }
}

#[test]
fn a_broken_image_stops_at_one_pod() {
    let mut world = running();
    happen(&mut world, &Event::Image(BROKEN_IMAGE));
    assert!(come_to_rest(&mut world).status.conditions.holds(READY));
    // Pods that are unready for a while must not be handed the broken image.
    for node in 0..ZONES.len() {
        for event in [Event::Crash(node), Event::Recover(node)] {
            happen(&mut world, &event);
            (0..5).for_each(|_| drop(world.round(WHOLE_ROUND)));
        }
    }
    assert_eq!(world.pods.values().filter(|pod| pod.image == BROKEN_IMAGE).count(), 1);
}

#[test]
fn a_shrink_is_cancelled_by_scaling_back() {
    let mut world = running();
    happen(&mut world, &Event::Scale(6));
    come_to_rest(&mut world);
    let before = world.pods.clone();
    happen(&mut world, &Event::Scale(3));
    let states = world.round(WHOLE_ROUND).status.core_nodes.into_iter().map(|member| member.state);
    assert_eq!(states.filter(|state| *state == NodeState::Decommissioning).count(), 3);
    happen(&mut world, &Event::Scale(6));
    come_to_rest(&mut world);
    assert_eq!(world.pods, before);
}

#[test]
fn too_few_replicas_for_the_replication_wait_with_the_reason() {
    let mut world = running();
    happen(&mut world, &Event::Scale(1));
    let status = come_to_rest(&mut world).status;
    assert_eq!(status.core_nodes.len(), 3);
    assert!(status.waiting_for[0].contains("hdfs.replication (3)"), "{:?}", status.waiting_for);
}

#[test]
fn a_paused_cluster_is_left_alone() {
    let mut world = running();
    world.edit(|spec| (spec.paused, spec.core.replicas) = (true, 5));
    happen(&mut world, &Event::Image("new"));
    let plan = world.round(WHOLE_ROUND);
    assert!(plan.steps.is_empty() && plan.workloads.is_none());
}

#[test]
fn a_version_that_never_ran_is_forgotten_when_it_is_removed() {
    let mut world = running();
    let version_after = |world: &mut World, version: Option<&str>| {
        world.edit(|spec| spec.version = version.map(Into::into));
        come_to_rest(world).status.version
    };
    assert_eq!(version_after(&mut world, Some("7.0.0")).unwrap(), "7.0.0");
    world.edit(|spec| spec.version = Some("7.0.O".into()));
    world.round(WHOLE_ROUND);
    assert_eq!(version_after(&mut world, None).unwrap(), "7.0.0");

    // The cluster is deleted and applied again, which leaves only its volumes.
    world.cluster.status = None;
    let first = world.round(WHOLE_ROUND);
    assert!(first.workloads.is_none() && first.steps.is_empty());
    assert_eq!(first.status.pinned_version.unwrap(), "7.0.0");
}
