//! What the operator asks of a NameNode.

use howdah_journal::Writer;
use howdah_runtime::control::{
    hdfs::{
        BackUpRequest, Backup, DataNodeStatus, FinalizeRequest, Finalized, NameNodeStatus,
        name_node_admin_server::NameNodeAdmin,
    },
    workers::{
        Intent, StatusRequest, StepDownRequest, SteppedDown, WorkerList, WorkerListAccepted,
    },
};
use prost::Message;
use tonic::{Request, Response, Status};

use super::{NameNode, gate::Ticket};
use crate::{
    namespace::FEATURE_LEVEL,
    ops::Change,
    proto::{RaiseFeatureLevel, SetWorkers, edit::Kind as Edit},
    replicas::{Liveness, Need},
    state::State,
};

/// Room for 10,000 workers.
const MAX_WORKER_LIST_BYTES: usize = 1 << 20;

#[tonic::async_trait]
impl NameNodeAdmin for NameNode {
    async fn status(&self, _: Request<StatusRequest>) -> Result<Response<NameNodeStatus>, Status> {
        let (status, gate) = {
            let inner = self.inner.read();
            let (state, writer) = (&inner.state, inner.leader());
            let (last_backup, mut backup_failure) = self.backups.record();
            if backup_failure.is_empty() {
                backup_failure.clone_from(&self.copies.failure.lock());
            }
            let status = NameNodeStatus {
                cluster_id: inner.cluster_id.clone(),
                active: writer.is_some(),
                epoch: writer.as_ref().map_or(0, |writer| writer.epoch().0),
                safe_mode: state.is_in_safe_mode(),
                files_and_directories: state.namespace.totals(crate::namespace::ROOT).names()
                    as u64,
                blocks: state.namespace.blocks.count() as u64,
                missing_blocks: state.replicas.count(Need::Missing),
                under_replicated_blocks: state.replicas.under_replicated(),
                data_nodes: data_nodes(state),
                workers: Some(state.namespace.workers.clone()),
                feature_level: state.namespace.feature_level,
                supported_feature_level: FEATURE_LEVEL,
                last_backup,
                backup_failure,
                refusal: state.refusal().unwrap_or_default().into(),
                waiting_for: self.health.waiting_for().unwrap_or_default(),
            };
            (status, writer.map(Writer::gate))
        };
        // A release must not be seen before the intent behind it would survive a failover.
        if let Some(gate) = gate {
            gate.pass().await.map_err(|deposed| Status::unavailable(deposed.to_string()))?;
        }
        Ok(Response::new(status))
    }

    async fn set_workers(
        &self,
        request: Request<WorkerList>,
    ) -> Result<Response<WorkerListAccepted>, Status> {
        let workers = request.into_inner();
        if workers.encoded_len() > MAX_WORKER_LIST_BYTES {
            return Err(Status::invalid_argument(format!(
                "a worker list may take {MAX_WORKER_LIST_BYTES} bytes"
            )));
        }
        let set = |change: &mut Change, _: &str| {
            if change.state.namespace.workers != workers {
                change.edit(Edit::SetWorkers(SetWorkers { list: workers.encode_to_vec() }));
            }
            Ok(())
        };
        self.change_even_in_safe_mode(Ticket::SYSTEM, set)
            .await
            .map_err(|refusal| Status::unavailable(refusal.message))?;
        self.chores.notify_one();
        Ok(Response::new(WorkerListAccepted {}))
    }

    async fn step_down(
        &self,
        _: Request<StepDownRequest>,
    ) -> Result<Response<SteppedDown>, Status> {
        self.master
            .step_down()
            .await
            .map_err(|deposed| Status::unavailable(deposed.to_string()))?;
        Ok(Response::new(SteppedDown {}))
    }

    async fn finalize(
        &self,
        request: Request<FinalizeRequest>,
    ) -> Result<Response<Finalized>, Status> {
        let level = request.get_ref().level;
        if level > FEATURE_LEVEL {
            return Err(Status::failed_precondition(format!(
                "this NameNode knows feature levels up to {FEATURE_LEVEL}, not {level}"
            )));
        }
        let raise = |change: &mut Change, _: &str| {
            if change.state.namespace.feature_level < level {
                change.edit(Edit::RaiseFeatureLevel(RaiseFeatureLevel { level }));
            }
            Ok(())
        };
        self.change_even_in_safe_mode(Ticket::SYSTEM, raise)
            .await
            .map_err(|refusal| Status::unavailable(refusal.message))?;
        Ok(Response::new(Finalized {}))
    }

    async fn back_up(&self, _: Request<BackUpRequest>) -> Result<Response<Backup>, Status> {
        let made = self.make_backup().await;
        made.map(Response::new).map_err(|error| Status::unavailable(error.to_string()))
    }
}

/// Those heard from, and those that the worker list names but that have not been.
pub(super) fn data_nodes(state: &State) -> Vec<DataNodeStatus> {
    let replicas = &state.replicas;
    let known = replicas
        .nodes
        .iter()
        .map(|(_, node)| node)
        .filter(|node| node.liveness != Liveness::Replaced);
    let names: foldhash::HashSet<_> = known.clone().map(|node| &node.name).collect();
    let known = known.map(|node| DataNodeStatus {
        uuid: node.address.uuid.clone(),
        node: node.name.clone(),
        host: node.address.host.clone(),
        rack: node.rack.to_string(),
        live: node.is_reachable(),
        capacity_bytes: node.usage.capacity_bytes,
        used_bytes: node.usage.used_bytes,
        remaining_bytes: node.usage.remaining_bytes,
        replicas: node.replicas,
        intent: node.intent.into(),
        released: node.is_released(),
        blocks_to_move: node.blockers.unwrap_or(0),
    });
    // What such a node holds is unknown, so it may go for good only when no block lacks anything.
    let lacking =
        replicas.count(Need::Missing) + replicas.count(Need::Urgent) + replicas.count(Need::Short);
    let unheard =
        state.namespace.workers.workers.iter().filter(|worker| !names.contains(&worker.node)).map(
            |worker| DataNodeStatus {
                node: worker.node.clone(),
                rack: worker.rack.clone(),
                intent: worker.intent,
                released: worker.intent() == Intent::Maintenance
                    || worker.intent() == Intent::Decommission
                        && replicas.is_swept()
                        && lacking == 0,
                blocks_to_move: if worker.intent() == Intent::Decommission { lacking } else { 0 },
                ..DataNodeStatus::default()
            },
        );
    known.chain(unheard).collect()
}
