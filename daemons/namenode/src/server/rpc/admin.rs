//! The calls behind `dfsadmin` and `haadmin`.

use howdah_journal::Writer;
use howdah_runtime::VERSION;
use howdah_wire::{
    RemoteError,
    common::{HaState, ServiceStatus, ha_service_protocol},
    exception,
    hdfs::{datanode_report_request::Filter, *},
    rpc::Reply,
};

use super::{
    Client, Presenter,
    present::{admin_state, full_info, storage_id},
    verdict,
};
use crate::{
    error::{Result, refuse},
    ops::{Purpose, Visit},
    replicas::{DataNode, Liveness, Need},
    server::NameNode,
    state::State,
};

const FILES_PER_PAGE: usize = 1000;

impl Client<'_> {
    /// As in Hadoop, each NameNode has a safe mode of its own, which a restart ends.
    pub(super) async fn set_safe_mode(&self, request: &SetSafeModeRequest) -> Result<Reply> {
        let leaves = matches!(request.action(), SafeModeAction::Leave | SafeModeAction::ForceExit);
        if leaves && self.name_node.inner.read().leader().is_some() {
            self.ticket.user.require_super()?;
            let accept = |change: &mut crate::ops::Change, _: &str| change.accept_rollback();
            self.name_node.change_even_in_safe_mode(self.ticket, accept).await?;
        }
        let mut inner = self.name_node.inner.write();
        if request.active_only && inner.leader().is_none() {
            return refuse!(Standby, "Operation is not supported in state standby");
        }
        if request.action() != SafeModeAction::Get {
            self.ticket.user.require_super()?;
            inner.state.is_read_only = request.action() == SafeModeAction::Enter;
        }
        if request.action() == SafeModeAction::ForceExit {
            let state = &mut inner.state;
            state.replicas.discard_lost(&state.namespace);
        }
        Ok(verdict(inner.state.is_in_safe_mode()))
    }

    pub(super) fn set_balancer_bandwidth(
        &self,
        request: &SetBalancerBandwidthRequest,
    ) -> Result<Reply> {
        self.ticket.user.require_super()?;
        let Ok(bytes_per_second @ 1..) = u64::try_from(request.bytes_per_second) else {
            return refuse!(IllegalArgument, "The bandwidth must be positive");
        };
        let mut inner = self.name_node.inner.write();
        if inner.leader().is_none() {
            return refuse!(Standby, "Operation is not supported in state standby");
        }
        inner.state.replicas.balancer.bytes_per_second = bytes_per_second;
        Ok(Reply::empty())
    }

    pub(super) async fn save_namespace(&self) -> Result<Reply> {
        self.ticket.user.require_super()?;
        let NameNode { master, inner, .. } = self.name_node;
        let last = inner.read().leader().map(Writer::last);
        let saved = match last {
            Some(last) => master.checkpoint_through(last).await,
            None => master.checkpoint().await.map(drop),
        };
        saved.map_or_else(
            |error| refuse!(Io, "Cannot write a checkpoint: {error}"),
            |()| Ok(verdict(true)),
        )
    }

    /// The log has no segments to roll, so `rollEdits` only tells where it goes on.
    pub(super) async fn last_edit(&self, plus: u64) -> Result<Reply> {
        self.ticket.user.require_super()?;
        let id = self
            .name_node
            .read(self.ticket, |_, inner| {
                Ok(inner.writer.as_ref().map_or(0, |writer| writer.last().0))
            })
            .await?;
        Ok(Reply::new(&TransactionId { id: id + plus }))
    }

    pub(super) fn ha_state(&self) -> Reply {
        Reply::new(&HaStateResponse { state: self.role().into() })
    }

    pub(super) fn ha_service(
        &self,
        request: &ha_service_protocol::Request,
    ) -> Result<Reply, RemoteError> {
        let illness = self.illness();
        match (request, illness) {
            (ha_service_protocol::Request::GetServiceStatus(_), illness) => {
                let is_in_safe_mode = self.name_node.inner.read().state.is_in_safe_mode();
                let reason =
                    illness.or(is_in_safe_mode.then(|| "The NameNode is in safe mode".into()));
                Ok(Reply::new(&ServiceStatus {
                    state: self.role().into(),
                    ready_to_become_active: Some(reason.is_none()),
                    not_ready_reason: reason,
                }))
            }
            (ha_service_protocol::Request::MonitorHealth(_), None) => Ok(Reply::empty()),
            (ha_service_protocol::Request::MonitorHealth(_), Some(illness)) => {
                Err(RemoteError::new(exception::HEALTH_CHECK_FAILED, illness))
            }
        }
    }

    /// Why this NameNode could not serve now, as its readiness probe or its lease says.
    fn illness(&self) -> Option<String> {
        let inner = self.name_node.inner.read();
        let has_lost_lease = inner.writer.is_some() && inner.leader().is_none();
        let awaited = self.name_node.health.waiting_for();
        let awaited = awaited.or(has_lost_lease.then(|| "a majority of the JournalNodes".into()));
        awaited.map(|awaited| format!("The NameNode is waiting for {awaited}"))
    }

    /// NNThroughputBenchmark asks for this before it starts.
    pub(super) fn version(&self) -> Reply {
        let inner = self.name_node.inner.read();
        let storage =
            StorageInfo { cluster_id: inner.cluster_id.clone(), ..StorageInfo::default() };
        let info = NamespaceInfo {
            build: "howdah".into(),
            unused: 0,
            pool: inner.block_pool.clone(),
            storage,
            version: VERSION.into(),
        };
        Reply::new(&VersionResponse { info })
    }

    fn role(&self) -> HaState {
        if self.name_node.inner.read().leader().is_some() {
            HaState::Active
        } else {
            HaState::Standby
        }
    }
}

pub(super) fn stats(state: &State) -> Reply {
    let ReplicatedBlockStats {
        under_replicated,
        corrupt,
        missing,
        missing_with_one_replica,
        pending_deletion,
        ..
    } = block_stats(state);
    let usage = state.replicas.nodes.usage();
    let (capacity, used, remaining) =
        (usage.capacity_bytes, usage.used_bytes, usage.remaining_bytes);
    Reply::new(&FsStats {
        capacity,
        used,
        remaining,
        under_replicated,
        corrupt,
        missing,
        missing_with_one_replica,
        // Apache's `dfsadmin -report` shows this, as bytes, while safe mode is on.
        in_future: state.replicas.unknown_bytes(&state.namespace),
        pending_deletion,
    })
}

pub(in crate::server) fn block_stats(
    State { namespace, replicas, .. }: &State,
) -> ReplicatedBlockStats {
    ReplicatedBlockStats {
        under_replicated: replicas.under_replicated(),
        corrupt: replicas.blocks_with_corrupt_replicas(),
        missing: replicas.count(Need::Missing),
        missing_with_one_replica: replicas
            .missing(1)
            .filter(|&block| namespace.replication_of(block) == 1)
            .count() as u64,
        in_future: replicas.unknown_blocks(namespace),
        pending_deletion: replicas
            .nodes
            .iter()
            .map(|(_, node)| node.pending_deletes() as u64)
            .sum(),
        most_urgent: replicas.count(Need::Urgent),
        badly_distributed: replicas.count(Need::Misplaced),
    }
}

pub(super) fn data_nodes(show: &Presenter, request: &DatanodeReportRequest) -> Reply {
    Reply::new(&DatanodeReport {
        nodes: filtered(show.state, request.filter()).into_iter().map(full_info).collect(),
    })
}

pub(super) fn storages(
    visit: Visit,
    show: &Presenter,
    request: &DatanodeReportRequest,
) -> Result<Reply> {
    visit.user.require_super()?;
    let nodes = filtered(show.state, request.filter()).into_iter().map(|node| {
        let (id, usage) = (storage_id(node), node.usage);
        let (capacity, used, remaining, pool_used) =
            (usage.capacity_bytes, usage.used_bytes, usage.remaining_bytes, usage.pool_used_bytes);
        DatanodeStorages {
            node: full_info(node),
            storages: vec![StorageReport {
                storage: Storage { id: id.clone() },
                id,
                capacity,
                used,
                remaining,
                pool_used,
            }],
        }
    });
    Ok(Reply::new(&DatanodeStorageReport { nodes: nodes.collect() }))
}

fn filtered(state: &State, filter: Filter) -> Vec<&DataNode> {
    let passes = |node: &&DataNode| match filter {
        _ if node.liveness == Liveness::Replaced => false,
        Filter::All => true,
        Filter::Live => node.liveness == Liveness::Alive,
        Filter::Dead => node.liveness != Liveness::Alive,
        Filter::Decommissioning => admin_state(node) == AdminState::Decommissioning,
        Filter::EnteringMaintenance => admin_state(node) == AdminState::EnteringMaintenance,
        Filter::InMaintenance => admin_state(node) == AdminState::InMaintenance,
    };
    let mut nodes: Vec<_> =
        state.replicas.nodes.iter().map(|(_, node)| node).filter(passes).collect();
    nodes.sort_by_key(|node| (&node.address.host, node.address.transfer_port));
    nodes
}

/// The cookie is the number of the last block listed.
pub(super) fn corrupt_files(
    visit: Visit,
    state: &State,
    request: &ListCorruptFileBlocksRequest,
) -> Result<Reply> {
    visit.user.require_super()?;
    let mut last = request.cookie().parse().unwrap_or(0);
    let files = visit.missing_below(&state.replicas, &request.path, last)?.take(FILES_PER_PAGE);
    let paths = files.map(|(block, path)| (last = block.number(), path).1).collect();
    Ok(Reply::new(&ListCorruptFileBlocksResponse {
        files: CorruptFiles { paths, cookie: last.to_string() },
    }))
}

pub(super) fn open_files(
    visit: Visit,
    state: &State,
    request: &ListOpenFilesRequest,
) -> Result<Reply> {
    visit.user.require_super()?;
    let (namespace, top) = (
        visit.namespace,
        visit.resolve(request.path.as_deref().unwrap_or("/"), Purpose::Read)?.inode(),
    );
    let only_blocking = !request.filters.is_empty()
        && request.filters().all(|filter| filter == OpenFilesFilter::BlockingDecommission);
    let is_blocking = |file| {
        namespace
            .blocks_of(file)
            .iter()
            .any(|&block| !state.replicas.blocked_by(namespace, block).is_empty())
    };
    let mut open: Vec<_> = namespace
        .leases()
        .map(|(file, lease)| (namespace.id(file).0.cast_signed(), file, lease))
        .collect();
    open.retain(|&(id, file, _)| {
        id > request.after_id
            && top.is_some_and(|top| namespace.is_within(file, top))
            && (!only_blocking || is_blocking(file))
    });
    open.sort_by_key(|&(id, ..)| id);
    let files = open.iter().take(FILES_PER_PAGE);
    let files = files.map(|&(id, file, lease)| OpenFile {
        id,
        path: namespace.path(file),
        client: lease.holder.clone(),
        client_host: lease.machine.clone(),
    });
    Ok(Reply::new(&ListOpenFilesResponse {
        files: files.collect(),
        has_more: open.len() > FILES_PER_PAGE,
        filters: request.filters.clone(),
    }))
}
