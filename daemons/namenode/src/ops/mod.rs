//! What calls do: each checks its caller and arguments as Hadoop does and in Hadoop's order, since
//! programs act on which exception they get, and then makes edits. Nothing here does I/O.

mod access;
mod acl;
mod attributes;
mod create;
mod homes;
mod ids;
mod leases;
mod lost_files;
mod path;
mod quota;
mod read;
mod remove;
mod rename;
mod reshape;
mod snapshots;
mod trash;
mod write;
mod xattrs;

use std::net::IpAddr;

use prost::Message;

pub(crate) use self::{
    access::{READ, Subtree, WRITE},
    acl::AclChange,
    create::{Modes, NewFile},
    lost_files::Cleared,
    path::{Place, Purpose, Resolved},
    quota::QuotaChange,
    read::Page,
    snapshots::{MAX_SNAPSHOTS, Unmeasured},
    write::{BlockRef, OpenFile, Preferences},
    xattrs::XattrWrite,
};
use crate::{
    error::{Result, refuse},
    namespace::Namespace,
    proto::{self, Answer, Record, edit::Kind as Edit},
    state::{Now, State},
};

/// A call with more edits than this fills several records. Each leaves a valid state.
const RECORD_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct User<'a> {
    pub name: &'a str,
    /// Besides the group of the same name.
    pub groups: &'a [String],
    pub is_super: bool,
    pub address: IpAddr,
}

impl User<'_> {
    /// The NameNode's own housekeeping.
    pub const SYSTEM: User<'static> = User {
        name: "howdah",
        groups: &[],
        is_super: true,
        address: IpAddr::V4(std::net::Ipv4Addr::LOCALHOST),
    };

    pub fn require_super(&self) -> Result<()> {
        if self.is_super {
            Ok(())
        } else {
            refuse!(
                AccessControl,
                "Access denied for user {}. Superuser privilege is required",
                self.name
            )
        }
    }

    fn is_in(&self, group: &str) -> bool {
        self.name == group || self.groups.iter().any(|own| own == group)
    }
}

/// One user reading the namespace.
#[derive(Clone, Copy)]
pub(crate) struct Visit<'a> {
    pub namespace: &'a Namespace,
    pub user: User<'a>,
}

/// One call changing the state. Edits take effect at once, and stand even if the call then fails.
pub(crate) struct Change<'a> {
    pub state: &'a mut State,
    user: User<'a>,
    now: Now,
    edits: Vec<proto::Edit>,
    answer: Option<Answer>,
}

impl<'a> Change<'a> {
    pub fn new(state: &'a mut State, user: User<'a>, now: Now) -> Self {
        Self { state, user, now, edits: Vec::new(), answer: None }
    }

    pub fn visit(&self) -> Visit<'_> {
        Visit { namespace: &self.state.namespace, user: self.user }
    }

    pub fn edit(&mut self, edit: Edit) {
        // Stopping leaves the journal, which has not seen this edit, to the standby.
        self.state.apply(&edit, self.now.instant).expect("an edit is checked before it is made");
        self.edits.push(proto::Edit { kind: Some(edit) });
    }

    /// Runs `action`, unless this is a repeat of a call that changed something: that gets its outcome.
    pub fn once(
        &mut self,
        call: Option<([u8; 16], i32)>,
        action: impl FnOnce(&mut Self) -> Result<u64>,
    ) -> Result<u64> {
        let Some((client_id, call_id)) = call else { return action(self) };
        if let Some(outcome) = self.namespace().answers.get(client_id, call_id) {
            return Ok(outcome);
        }
        let outcome = action(self)?;
        self.answer =
            Some(Answer { client_id: client_id.to_vec(), call_id, outcome, time_ms: self.now.ms });
        Ok(outcome)
    }

    /// The records to journal.
    pub fn finish(self) -> Vec<Record> {
        let (mut records, mut bytes) = (Vec::<Record>::new(), usize::MAX);
        for edit in self.edits {
            bytes = bytes.saturating_add(edit.encoded_len());
            match records.last_mut() {
                Some(record) if bytes <= RECORD_BYTES => record.edits.push(edit),
                _ => {
                    bytes = edit.encoded_len();
                    records.push(Record { edits: vec![edit], answer: None });
                }
            }
        }
        if let Some((last, answer)) = records.last_mut().zip(self.answer) {
            self.state.namespace.answers.insert(&answer);
            last.answer = Some(answer);
        }
        records
    }

    fn namespace(&self) -> &Namespace {
        &self.state.namespace
    }
}
