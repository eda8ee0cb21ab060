//! A deterministic simulation of HDFS: whole daemons and our client, as they ship, under faults.
//!
//! | Module | Is |
//! |---|---|
//! | `plan` | what a seed chooses: the cluster's shape, and a few kinds of fault and of operation |
//! | `machine`, `operator`, `world` | the cluster, and what keeps it running |
//! | `faults`, `time_travel` | what goes wrong |
//! | `user`, `namers` | the clients |
//! | `model`, `replicas`, `history`, `finish` | what must hold |

mod faults;
mod finish;
mod history;
mod machine;
mod model;
mod namers;
mod operator;
mod plan;
mod replicas;
mod time_travel;
mod user;
mod world;

use std::{path::Path, time::Duration};

use futures::future::join_all;
use howdah_host::{random::random, simulation};
use tokio::time::sleep;

use self::{plan::Plan, user::User, world::World};

/// For a call that began during the faults. A pipeline may wait a minute on each of its nodes.
const LAST_CALL: Duration = Duration::from_mins(15);

/// What a run did.
#[derive(Debug, PartialEq)]
pub struct Summary {
    pub faults: u32,
    pub operations: u32,
    pub simulated_ms: u64,
    /// The run's last random number, which depends on every message and every write before it.
    pub digest: u64,
}

/// Panics if a promise is broken.
pub fn run(seed: u64) -> Summary {
    let memory = Path::new("/dev/shm");
    let dir = if memory.is_dir() { tempfile::tempdir_in(memory) } else { tempfile::tempdir() };
    let dir = dir.unwrap();
    simulation::run(seed, async {
        let world = World::new(Plan::draw(), dir.path());
        tracing::info!("{:?}", world.plan);
        let upkeep = async { tokio::join!(world.supervise(), world.operate()) };
        world
            .process
            .lend(async {
                tokio::select! {
                    _ = upkeep => unreachable!("upkeep never ends"),
                    () = story(&world) => {}
                }
            })
            .await;
        world.machines.iter().for_each(|machine| machine.kill());
        Summary {
            faults: world.faults.get(),
            operations: world.operations.get(),
            simulated_ms: simulation::elapsed_ms(),
            digest: random(),
        }
    })
}

async fn story(world: &World) {
    world.set_up().await;
    let clients = async {
        loop {
            // A journey back in time ends all clients, and new ones start from what is left.
            let era = world.model.borrow().era;
            let work = async {
                let users = (0..world.plan.users).map(|number| User::new(world, number).work());
                let (users, ()) = tokio::join!(join_all(users), namers::call(world, era));
                world.until_calm().await;
                users
            };
            tokio::select! {
                biased;
                () = world.travelled.notified() => {}
                users = work => return users,
            }
        }
    };
    let overdue = async {
        world.break_things().await;
        sleep(LAST_CALL).await;
    };
    tokio::select! {
        users = clients => world.finish(users).await,
        () = overdue => panic!("a call was never answered"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_acknowledged_is_lost() {
        howdah_runtime::seeds::for_each("0..12", |seed| println!("seed {seed}: {:?}", run(seed)));
    }

    #[test]
    fn a_seed_replays_exactly() {
        for seed in 12..15 {
            let summary = run(seed);
            assert!(summary.faults > 0 && summary.operations > 0, "{summary:?}");
            assert_eq!(run(seed), summary);
        }
    }
}
