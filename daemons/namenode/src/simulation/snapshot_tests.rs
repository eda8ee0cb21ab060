//! Snapshots of files that are reshaped, and of what moves between snapshottable directories.

use howdah_runtime::seeds;
use rand::seq::IndexedRandom;

use super::*;

const FILES: [&str; 4] = ["/a/f", "/a/g", "/b/f", "/b/g"];

impl World {
    /// Many calls on few files, so that snapshots share their blocks in every way.
    fn reshape_at_random(&mut self) {
        let [path, other] = [0; 2].map(|_| *FILES.choose(&mut self.random).unwrap());
        let number = self.random.random_range(0..1000u32);
        let (root, name) = (&path[..2], format!("s{}", number % 3));
        let _refused = match self.random.random_range(0..20) {
            0 => self.write(path, None, (number % 3 + 1, u64::from(number % 150)), true),
            1..4 | 12..15 => self
                .change(User::SYSTEM, |change| change.append(path, "writer", number < 400))
                .and_then(|file| self.write(path, Some(file), (0, u64::from(number % 40)), true)),
            pick => self.change(User::SYSTEM, |change| match pick {
                4 => change.concat(path, &[other.into()]),
                5 | 15..18 => {
                    let (visit, namespace) = (change.visit(), &change.state.namespace);
                    let (blocks, _) = namespace.data(visit.open(path)?.1);
                    let kept = &blocks[..number as usize % (blocks.len() + 1)];
                    let length =
                        namespace.blocks.length_of(kept).saturating_sub((number < 100).into());
                    change.truncate(path, length, "cutter").map(drop)
                }
                6 => change.rename_strictly(path, other, true, false),
                7 => change.set_replication(path, number % 3 + 1).map(drop),
                8 => change.delete(path, false).map(drop),
                9 | 18 => change.delete_snapshot(root, &name),
                _ => change.allow_snapshots(root, true).and_then(|()| {
                    change.create_snapshot(root, &name, &mut Default::default()).map(drop)
                }),
            }),
        };
    }
}

#[test]
fn a_snapshot_keeps_its_bytes_and_a_restart_keeps_its_charges() {
    seeds::for_each("0..6", |seed| {
        let mut world = World::new(seed, 3);
        for _ in 0..400 {
            world.reshape_at_random();
            world.run_for(Duration::from_millis(100));
            let namespace = &world.name_nodes[0].namespace;
            for snapshot in namespace.snapshot_roots().flat_map(|(_, snapshots)| snapshots) {
                let now = describe(namespace, namespace.top_of(snapshot), false);
                assert_eq!(world.snapshots.entry(snapshot.id).or_insert(now.clone()), &now);
            }
            let loaded = Namespace::load(&mut &image(namespace)[..]).unwrap();
            assert_eq!(describe_all(&loaded), describe_all(namespace));
        }
    });
}

#[test]
fn what_two_directories_keep_is_charged_to_one_that_still_keeps_it() {
    for (first, second) in [("/a", "/b"), ("/b", "/a")] {
        let mut world = World::new(1, 3);
        ["/a/other", "/b/other"].iter().for_each(|it| world.write(it, None, (1, 0), true).unwrap());
        let [old, new] = [first, second].map(|root| format!("{root}/f"));
        world.write(&old, None, (3, 50), true).unwrap();
        let moved = world.change(User::SYSTEM, |change| {
            [first, second].iter().try_for_each(|root| change.allow_snapshots(root, true))?;
            change.create_snapshot(first, "s", &mut Default::default())?;
            change.rename(&old, &new)?;
            change.set_replication(&new, 2)?;
            change.create_snapshot(second, "s", &mut Default::default())?;
            change.delete(&new, false)
        });
        assert_eq!(moved, Ok(true));
        let charges = |world: &World| {
            let namespace = &world.active().namespace;
            let loaded = Namespace::load(&mut &image(namespace)[..]).unwrap();
            assert_eq!(describe_all(&loaded), describe_all(namespace));
            [first, second].map(|root| {
                let retained = loaded.retained_within(loaded.find(world.inode(root).0).unwrap());
                (retained.files, retained.space)
            })
        };
        assert!(matches!(charges(&world), [(1, 150), (0, 0)] | [(0, 0), (1, 150)]));
        world.change(User::SYSTEM, |change| change.delete_snapshot(first, "s")).unwrap();
        assert_eq!(charges(&world), [(0, 0), (1, 100)]);
    }
}
