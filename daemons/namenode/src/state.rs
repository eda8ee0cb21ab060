//! All that a NameNode knows. It does no I/O and reads no clock.

use std::{io, time::Instant};

use foldhash::HashMap;
use howdah_runtime::{control::hdfs::data_node_message::Body, settings::HdfsPolicy};

use crate::{
    namespace::Namespace,
    proto::{Record, edit::Kind as Edit},
    replicas::{Balancer, NodeIndex, Replicas},
};

/// The wall clock for what is stored, and a steady one for what times out.
#[derive(Clone, Copy)]
pub(crate) struct Now {
    pub ms: u64,
    pub instant: Instant,
}

/// How an active NameNode's block ids and generations stand to those that DataNodes have seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ids {
    Unsettled,
    Settled,
    /// DataNodes have seen changes that the namespace lacks, and no restore accounts for that.
    Behind,
}

pub(crate) struct State {
    pub namespace: Namespace,
    pub replicas: Replicas,
    pub policy: HdfsPolicy,
    /// When each lease holder was last heard from by this NameNode.
    pub renewals: HashMap<String, Instant>,
    /// An administrator has forbidden changes.
    pub is_read_only: bool,
    pub ids: Ids,
}

impl State {
    pub fn new(namespace: Namespace, policy: HdfsPolicy, seed: u64, now: Instant) -> Self {
        let balancer =
            Balancer::new(policy.balancer_threshold_percent, policy.balancer_bytes_per_second);
        Self {
            namespace,
            replicas: Replicas::new(balancer, seed, now),
            policy,
            renewals: HashMap::default(),
            is_read_only: false,
            ids: Ids::Unsettled,
        }
    }

    pub fn is_in_safe_mode(&self) -> bool {
        self.is_read_only || self.replicas.is_warming() || self.ids == Ids::Behind
    }

    /// Why it refuses changes although nobody asked it to.
    pub fn refusal(&self) -> Option<&'static str> {
        (self.ids == Ids::Behind).then_some(
            "The DataNodes have seen later changes than the masters' volumes hold, as when those go back to an earlier copy. Put the newer volumes back, or run \"howdah dfsadmin -safemode leave\" to go on without those changes.",
        )
    }

    pub fn activate(&mut self, epoch: u64) {
        // Holders were renewing with the last active, so each starts afresh.
        self.renewals.clear();
        self.replicas.activate(epoch);
        self.ids = Ids::Unsettled;
    }

    pub fn deactivate(&mut self) {
        self.replicas.deactivate();
        self.ids = Ids::Unsettled;
    }

    /// Does a bounded share of the work on replicas. Returns whether more is due at once.
    pub fn tick(&mut self, may_command: bool, now: Instant) -> bool {
        if may_command && self.ids == Ids::Settled {
            self.replicas.tell_progress(&self.namespace, now);
        }
        self.replicas.tick(&self.namespace, may_command, now)
    }

    /// Takes in a DataNode's message. Returns false for a mere heartbeat.
    pub fn receive(&mut self, node: NodeIndex, body: Body, now: Instant) -> bool {
        let Self { namespace, replicas, .. } = self;
        match body {
            Body::Register(_) => return false,
            Body::Heartbeat(heartbeat) => {
                replicas.on_heartbeat(node, heartbeat, now);
                return false;
            }
            Body::Report(slice) => replicas.on_report(namespace, node, slice, now),
            Body::Changes(changes) => changes
                .changes
                .into_iter()
                .filter_map(|it| it.change)
                .for_each(|change| replicas.on_change(namespace, node, change, now)),
            Body::RecoveryReplica(answer) => replicas.on_recovery_replica(node, answer),
            Body::CopyFailed(failure) => replicas.on_copy_failed(namespace, node, &failure, now),
            Body::RebuildFailed(failure) => {
                replicas.on_rebuild_failed(namespace, node, &failure, now)
            }
            Body::Measured(measured) => replicas.on_measured(namespace, node, measured),
        }
        true
    }

    pub fn apply_record(&mut self, record: &Record, now: Instant) -> io::Result<()> {
        for edit in &record.edits {
            let unknown = || {
                io::Error::new(
                    io::ErrorKind::Unsupported,
                    "an edit is of a kind that only a later version knows",
                )
            };
            self.apply(edit.kind.as_ref().ok_or_else(unknown)?, now)?;
        }
        record.answer.iter().for_each(|answer| self.namespace.answers.insert(answer));
        Ok(())
    }

    pub fn apply(&mut self, edit: &Edit, now: Instant) -> io::Result<()> {
        self.namespace.apply(edit)?;
        for event in self.namespace.blocks.take_events() {
            self.replicas.on_block_event(&self.namespace, event, now);
        }
        if let Edit::SetWorkers(_) = edit {
            self.replicas.place_workers(&self.namespace);
        }
        Ok(())
    }
}
