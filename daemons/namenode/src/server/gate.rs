//! What every call passes through: only the lease holder answers, and no answer reveals an edit
//! before a majority has it on disk.

use std::{net::IpAddr, time::Duration};

use howdah_auth::BlockKeys;
use howdah_journal::{Gate, Room, Writer};
use howdah_runtime::access;
use prost::Message;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Inner, NameNode, now};
use crate::{
    error::{Kind, Result, refuse},
    ops::{Change, User, Visit},
};

/// How long a call waits for an election or for DataNodes before its client is told to try again.
/// Clients that we publish settings for wait 30 s.
pub(super) const HOLD: Duration = Duration::from_secs(8);
/// A held call looks again this often, as some of what it waits for is only the passing of time.
const RECHECK: Duration = Duration::from_millis(250);
/// A client that has been round the NameNodes this often has probably found the active one dead.
const SUSPICIOUS_RETRIES: i32 = 3;

/// One call's caller.
#[derive(Clone, Copy)]
pub(super) struct Ticket<'a> {
    pub user: User<'a>,
    /// The client's id and the call's, for calls that must not be applied twice.
    pub key: Option<([u8; 16], i32)>,
    pub retries: i32,
    /// Present if the caller needs block tokens.
    pub keys: Option<&'a BlockKeys>,
}

/// One try at a call, and the gate that holds its outcome back.
type Attempt<T> = Option<(Result<T>, Gate)>;

impl<'a> Ticket<'a> {
    /// For what the NameNode does itself, or for the operator.
    pub const SYSTEM: Ticket<'static> =
        Ticket { user: User::SYSTEM, key: None, retries: 0, keys: None };

    pub fn new(user: &'a access::User, address: IpAddr) -> Self {
        let access::User { name, groups, is_admin, .. } = user;
        let user = User { name, groups, is_super: *is_admin, address: address.to_canonical() };
        Self { user, ..Self::SYSTEM }
    }
}

impl NameNode {
    pub(super) async fn read<T>(
        &self,
        ticket: Ticket<'_>,
        mut read: impl FnMut(Visit, &Inner) -> Result<T>,
    ) -> Result<T> {
        let attempt = || {
            let inner = self.inner.read();
            let writer = inner.leader()?;
            Some((
                read(Visit { namespace: &inner.state.namespace, user: ticket.user }, &inner),
                writer.gate(),
            ))
        };
        self.hold(ticket, attempt).await
    }

    /// `change` also gets the block pool's id.
    pub(super) async fn change<T>(
        &self,
        ticket: Ticket<'_>,
        mut change: impl FnMut(&mut Change, &str) -> Result<T>,
    ) -> Result<T> {
        let guarded = |edit: &mut Change, pool: &str| {
            edit.check_safe_mode()?;
            change(edit, pool)
        };
        self.change_given(Room::Ample, ticket, guarded).await
    }

    /// For small and rare changes, which a full journal does not refuse either.
    pub(super) async fn change_even_in_safe_mode<T>(
        &self,
        ticket: Ticket<'_>,
        change: impl FnMut(&mut Change, &str) -> Result<T>,
    ) -> Result<T> {
        self.change_given(Room::Spent, ticket, change).await
    }

    async fn change_given<T>(
        &self,
        least_room: Room,
        ticket: Ticket<'_>,
        mut change: impl FnMut(&mut Change, &str) -> Result<T>,
    ) -> Result<T> {
        let attempt = || {
            let mut inner = self.inner.write();
            let writer = inner.leader()?.clone();
            let outcome = match writer.room() > least_room {
                true => {
                    refuse!(Retriable, "The JournalNodes' disks are full, so changes must wait")
                }
                false => inner.journal(ticket.user, &mut change),
            };
            if inner.state.replicas.has_commands() {
                self.chores.notify_one();
            }
            Some((outcome, writer.gate()))
        };
        self.hold(ticket, attempt).await
    }

    async fn hold<T>(
        &self,
        ticket: Ticket<'_>,
        mut attempt: impl FnMut() -> Attempt<T>,
    ) -> Result<T> {
        let mut deadline = None;
        loop {
            let progress = self.progress.notified();
            let tried = attempt();
            let mut patience = || {
                Some(*deadline.get_or_insert_with(|| Instant::now() + HOLD))
                    .filter(|&deadline| Instant::now() < deadline)
            };
            match tried {
                Some((Err(refusal), ..))
                    if refusal.kind == Kind::Retriable && patience().is_some() =>
                {
                    drop(timeout(RECHECK, progress).await)
                }
                Some((outcome, gate)) => {
                    return match gate.pass().await {
                        Ok(()) => outcome,
                        Err(_) => refuse!(
                            Standby,
                            "This NameNode cannot reach a majority of the JournalNodes"
                        ),
                    };
                }
                None => {
                    let Some(deadline) = patience() else { break };
                    if !timeout_at(deadline, self.comes_to_lead(ticket)).await.unwrap_or(false) {
                        break;
                    }
                }
            }
        }
        refuse!(Standby, "Operation is not supported in state standby")
    }

    /// Waits out an election, or a lapse of the lease.
    async fn comes_to_lead(&self, ticket: Ticket<'_>) -> bool {
        if self.inner.read().writer.is_none() {
            self.master.election_over(ticket.retries >= SUSPICIOUS_RETRIES).await;
        }
        let writer = self.inner.read().writer.clone();
        match writer {
            Some(writer) => writer.lease().await.is_ok(),
            None => false,
        }
    }
}

impl Inner {
    /// The writer, while no other NameNode can be active.
    pub(super) fn leader(&self) -> Option<&Writer> {
        self.writer.as_ref().filter(|writer| writer.check_lease().is_ok())
    }

    /// Runs a change on the active NameNode, and appends its edits.
    pub(super) fn journal<T>(&mut self, user: User, run: impl FnOnce(&mut Change, &str) -> T) -> T {
        let writer = self.writer.as_ref().expect("only the active NameNode makes changes");
        let mut change = Change::new(&mut self.state, user, now());
        let outcome = run(&mut change, &self.block_pool);
        for record in change.finish() {
            writer.append(&record.encode_to_vec());
        }
        outcome
    }
}
