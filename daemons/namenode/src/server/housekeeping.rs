//! The work that no call asks for, and the sending of commands to DataNodes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use howdah_journal::{Epoch, Room, Writer};
use howdah_runtime::control::hdfs::NameNodeMessage;
use tokio::time::{sleep, timeout};

use super::{NameNode, now, sessions::Session};
use crate::ops::{Change, User};

const TICK: Duration = Duration::from_millis(200);
/// Between rounds when there is more to do, which leaves most of the lock to clients.
const BREATH: Duration = Duration::from_millis(5);
const LEASE_CHECK: Duration = Duration::from_secs(10);

/// Something done every so often, first when one period has passed.
struct Every {
    period: Option<Duration>,
    last: Instant,
}

struct Round {
    has_more: bool,
    commands: Option<(Writer, Vec<(Session, NameNodeMessage)>)>,
}

impl NameNode {
    pub(super) async fn keep_house(self: Arc<Self>) {
        let mut leases = Every { period: Some(LEASE_CHECK), last: now().instant };
        let mut trash = Every {
            period: Change::trash_period(self.settings.hdfs.trash_minutes),
            last: now().instant,
        };
        loop {
            let Round { has_more, commands } = self.round(&mut leases, &mut trash);
            if let Some((writer, commands)) = commands.filter(|(_, commands)| !commands.is_empty())
                && writer.gate().pass_whenever().await.is_ok()
            {
                commands.into_iter().for_each(|(session, command)| session.send(command));
            }
            sleep(BREATH).await;
            if !has_more {
                drop(timeout(TICK, self.chores.notified()).await);
            }
        }
    }

    fn round(&self, leases: &mut Every, trash: &mut Every) -> Round {
        let inner = &mut *self.inner.write();
        let (now, writer) = (now().instant, inner.leader().cloned());
        if let Some(writer) = &writer {
            inner.journal(User::SYSTEM, |change, _| change.settle_ids());
            // Only volumes that went back in time can leave the leader below a DataNode's epoch.
            let seen = Epoch(inner.state.replicas.epoch_seen());
            if seen > writer.epoch() {
                self.master.outbid(seen);
            }
        }
        let may_change = writer.as_ref().is_some_and(|it| it.room() == Room::Ample)
            && !inner.state.is_in_safe_mode();
        let mut has_more = may_change
            && inner.journal(User::SYSTEM, |change, _| {
                if leases.is_due(now) {
                    change.expire_leases();
                }
                if trash.is_due(now) {
                    change.empty_trash();
                }
                change.advance_recoveries();
                change.reap_slice()
            });
        has_more |= inner.state.tick(may_change, now);
        // Each command is tied to the session that it was decided in: a later one starts from a new report.
        let commands = writer.map(|writer| {
            let commands = inner.state.replicas.take_commands(&inner.state.namespace).into_iter();
            let address = |(node, command)| {
                let as_of_ms = Some(inner.state.replicas.nodes[node].usage.sent_ms);
                let message =
                    NameNodeMessage { epoch: writer.epoch().0, body: Some(command), as_of_ms };
                Some((inner.sessions.get(&node)?.clone(), message))
            };
            let commands = commands.filter_map(address).collect();
            (writer, commands)
        });
        Round { has_more, commands }
    }
}

impl Every {
    fn is_due(&mut self, now: Instant) -> bool {
        let is_due = self.period.is_some_and(|period| now >= self.last + period);
        if is_due {
            self.last = now;
        }
        is_due
    }
}
