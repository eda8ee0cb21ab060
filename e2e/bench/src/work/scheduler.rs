//! The scheduler alone, on a full cluster whose containers end at random and are replaced.

use std::time::Instant;

use anyhow::{Result, ensure};
use howdah_resourcemanager::scheduler::{AskKey, AskUpdate, Node, Queues, Scheduler};
use howdah_runtime::control::yarn::{Ordering, Queue};
use howdah_wire::yarn::{ANY_LOCATION, ApplicationId, Priority, Resources};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use crate::{
    Plan,
    sheet::{Sheet, Target, row},
};

const TASK: Resources = Resources::new(1024, 1);
const TASKS_PER_NODE: u64 = 10;
const QUEUES: u64 = 10;
const ENDS_PER_PASS: usize = 100;

pub fn measure(plan: &Plan, sheet: &mut Sheet) -> Result<()> {
    let count = plan.size(10_000, 1000);
    for (asks, hosts) in [("any node", 0), ("three hosts", 3)] {
        for round in plan.rounds() {
            let rate = allocate(count, hosts, round as u64)?;
            let name = format!("Scheduler, {count} nodes and jobs that ask for {asks}");
            sheet.record(row(name, "allocations/s").target(Target::AtLeast(40_000.0)), rate);
        }
    }
    Ok(())
}

/// With `count` nodes and as many jobs, each of which names so many hosts for each task.
fn allocate(count: u64, hosts: u64, seed: u64) -> Result<f64> {
    let mut random = SmallRng::seed_from_u64(seed);
    let queues = (0..QUEUES).map(|index| Queue {
        name: format!("q{index}"),
        share_percent: 100 / QUEUES as u32,
        ordering: Ordering::Fair.into(),
        ..Queue::default()
    });
    let mut scheduler = Scheduler::new(1, Queues::new(&Vec::from_iter(queues))?);
    let capacity = Resources::new(TASK.memory_mib * TASKS_PER_NODE, TASKS_PER_NODE);
    for node in 0..count {
        scheduler.add_node(Node::new(
            format!("h{node}"),
            format!("/r{}", node / 40),
            capacity,
            true,
        ));
    }
    for job in 0..count {
        let id = ApplicationId { cluster_ms: 1, number: job as u32 + 1 };
        scheduler.start_attempt(
            id.attempt(1),
            &format!("q{}", job % QUEUES),
            Priority::Normal,
            None,
        );
        let key = AskKey { priority: 1, request_id: -1, size: TASK };
        let ask = |location, count| AskUpdate { key, location, count, relax: true };
        let named = (0..100 * hosts).map(|_| ask(format!("h{}", random.random_range(0..count)), 1));
        scheduler.ask(id, named.chain([ask(ANY_LOCATION.into(), 100)]));
    }

    // Time passes as it would at the target's rate.
    let (full, mut now_ms, mut running) = ((count * TASKS_PER_NODE) as usize, 0, Vec::new());
    while running.len() < full {
        ensure!(now_ms < 60_000, "only {} containers were granted", running.len());
        running.extend(scheduler.assign(now_ms));
        now_ms += 1000;
    }
    let (start, mut granted) = (Instant::now(), 0);
    while granted < full && start.elapsed().as_secs() < 10 {
        for _ in 0..ENDS_PER_PASS.min(running.len()) {
            let ended = running.swap_remove(random.random_range(0..running.len()));
            ensure!(scheduler.release(ended.id).is_some(), "a container was granted twice");
        }
        now_ms += ENDS_PER_PASS as u64 / 40;
        let new = scheduler.assign(now_ms);
        granted += new.len();
        running.extend(new);
        ensure!(running.len() <= full, "more was granted than the nodes have");
    }
    Ok(granted as f64 / start.elapsed().as_secs_f64())
}
