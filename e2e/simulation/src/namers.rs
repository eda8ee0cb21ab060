//! Clients that race one another over a few names.

use futures::future::join_all;
use howdah_client::{Error, Hdfs, hdfs::CreateOptions};
use howdah_wire::exception;
use tokio::time::sleep;

use crate::{
    history::{self, Entry, NAMES, Request},
    plan::{between, millis, one_of},
    user::Outcome,
    world::World,
};

pub const DIRECTORY: &str = "/names";

/// Calls until the storm is over, and panics unless one order of the calls explains all answers.
pub async fn call(world: &World, era: u32) {
    let (clock, prefix) = (std::cell::Cell::new(0), format!("era-{era}-"));
    let tick = || clock.replace(clock.get() + 1);
    let namer = async |number: usize| {
        let (client, mut calls) = (world.client(&format!("namer-{number}"), number), Vec::new());
        while world.plan.has_namers && !world.storm_over.is_cancelled() {
            let [one, other] = [(); 2].map(|()| between(0..=u64::from(NAMES) - 1) as u8);
            let request = one_of([
                Request::Create(one),
                Request::Rename(one, other),
                Request::Delete(one),
                Request::List,
            ]);
            let asked_at = tick();
            let answer = match client.process.lend(ask(&client.hdfs, &prefix, request)).await.into()
            {
                Outcome::Done(answer) => Some(answer),
                Outcome::Refused(error) if error.is(exception::SAFE_MODE) => {
                    sleep(millis(100..=1000)).await;
                    continue;
                }
                Outcome::Refused(_) => Some(0),
                Outcome::Unknown => None,
            };
            tracing::debug!("namer-{number}: {request:?} gives {answer:?}");
            calls.push(Entry { request, answer, asked_at, answered_at: tick() });
            if answer.is_none() {
                break;
            }
            world.acknowledged.notify_waiters();
            sleep(millis(0..=one_of([5, 1500]))).await;
        }
        calls
    };
    let calls = join_all((0..3).map(namer)).await;
    assert!(history::is_linearizable(&calls), "not linearizable: no order explains {calls:?}");
}

async fn ask(hdfs: &Hdfs, prefix: &str, request: Request) -> Result<u8, Error> {
    let path = |name: u8| format!("{DIRECTORY}/{prefix}{name}");
    match request {
        Request::Create(name) => match hdfs.create(&path(name), CreateOptions::default()).await {
            // So a repeated call is told that it made the file, and that another has deleted it.
            Err(error) if error.is(exception::FILE_NOT_FOUND) => Ok(1),
            created => created.map(|_| 1),
        },
        Request::Rename(from, to) => hdfs.rename(&path(from), &path(to), false).await.map(|()| 1),
        Request::Delete(name) => hdfs.delete(&path(name), false).await.map(u8::from),
        Request::List => {
            let entries = hdfs.list(DIRECTORY).await?;
            let names =
                entries.iter().filter_map(|it| it.name().strip_prefix(prefix)?.parse().ok());
            Ok(names.map(|name: u8| 1 << name).sum())
        }
    }
}
