//! The master's end of each task's connection.

use std::{io, sync::Arc, time::Duration};

use howdah_wire::{net, yarn::ContainerId};
use tokio::time::timeout;

use super::Running;
use crate::{
    channel::{self, End},
    protocol::{Assignment, Kind, Report, Work},
};

const HELLO_WITHIN: Duration = Duration::from_secs(60);
const MAX_HELLO_BYTES: u64 = 1024;
const MAX_REPORT_BYTES: u64 = 16 << 20;

pub async fn serve(listener: net::TcpListener, running: Arc<Running>) {
    loop {
        let (socket, _) = net::accept(&listener).await;
        tokio::spawn(converse(socket, running.clone()));
    }
}

async fn converse(socket: net::TcpStream, running: Arc<Running>) -> io::Result<()> {
    let greeting = async {
        let (mut receiver, sender) = channel::open(socket, &running.secret, End::Master).await?;
        Ok::<_, io::Error>((receiver.receive::<String>(MAX_HELLO_BYTES).await?, receiver, sender))
    };
    let (container, mut receiver, mut sender) = timeout(HELLO_WITHIN, greeting).await??;
    let Ok(id) = container.parse() else { return Ok(()) };
    let Some(assignment) = assignment(&running, id) else { return Ok(()) };
    let exchange = async {
        sender.send(&assignment).await?;
        drop(assignment);
        loop {
            let report = receiver.receive(MAX_REPORT_BYTES).await?;
            let is_last = !matches!(report, Report::Progress { .. });
            running.track(|tracker, now_ms| tracker.report(id, report, now_ms));
            if is_last {
                return Ok(());
            }
        }
    };
    exchange.await.inspect_err(|_| running.track(|tracker, now_ms| tracker.hung_up(id, now_ms)))
}

fn assignment(running: &Running, id: ContainerId) -> Option<Assignment> {
    let tracker = running.tracker.lock();
    let attempt = tracker.attempt(id)?;
    let work = match attempt.kind {
        Kind::Map => Work::Map {
            split: running.splits[attempt.index as usize].clone(),
            boundaries: running.boundaries.clone(),
        },
        Kind::Reduce => Work::Reduce(attempt.inputs.to_vec()),
    };
    let destination = running.destination.as_ref().filter(|found| found.writers == attempt.kind);
    Some(Assignment {
        spec: running.spec.clone(),
        attempt: attempt.name.clone(),
        index: attempt.index,
        work,
        output: destination.map(|found| found.draft(attempt.index, &attempt.name)),
    })
}
