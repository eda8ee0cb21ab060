//! `/jmx`: the beans that Hadoop's monitors read, under Hadoop's names. They name no path or user.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Query, State},
};
use howdah_runtime::VERSION;
use howdah_wire::hdfs::AdminState;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    namespace::ROOT,
    replicas::{DataNode, Liveness},
    server::{
        NameNode,
        rpc::{admin_state, block_stats},
    },
};

#[derive(Deserialize)]
pub(super) struct Filter {
    /// A bean's name. `*` at the end matches the rest.
    qry: Option<String>,
}

pub(super) async fn serve(
    State(name_node): State<Arc<NameNode>>,
    Query(filter): Query<Filter>,
) -> Json<Value> {
    let pattern = filter.qry.unwrap_or("*".into());
    let matches = |name: &str| match pattern.split_once('*') {
        Some((prefix, _)) => name.starts_with(prefix.trim_end_matches(',')),
        None => name == pattern,
    };
    let beans = beans(&name_node).into_iter().filter_map(|(name, mut bean)| {
        let name = format!("Hadoop:service=NameNode,name={name}");
        matches(&name).then(|| {
            bean["name"] = name.into();
            bean
        })
    });
    Json(json!({ "beans": beans.collect::<Vec<_>>() }))
}

fn beans(name_node: &NameNode) -> [(&'static str, Value); 5] {
    let (inner, started_ms) = (name_node.inner.read(), name_node.started_ms);
    let is_locked = name_node.guard.security().is_locked();
    let (state, nodes) = (&inner.state, &inner.state.replicas.nodes);
    let (stats, usage, role) = (
        block_stats(state),
        nodes.usage(),
        if inner.leader().is_some() { "active" } else { "standby" },
    );
    let non_dfs = usage.capacity_bytes.saturating_sub(usage.used_bytes + usage.remaining_bytes);
    let percent = |bytes: u64| bytes as f64 * 100.0 / usage.capacity_bytes.max(1) as f64;
    let (files, blocks) = (state.namespace.totals(ROOT).names(), state.namespace.blocks.count());
    let matching = |test: fn(&DataNode) -> bool| {
        nodes.iter().map(|(_, node)| node).filter(move |node| test(node))
    };
    let (live, dead) = (
        matching(|node| node.liveness == Liveness::Alive),
        matching(|node| node.liveness == Liveness::Dead),
    );
    let (silent, leaving) = (
        matching(|node| node.liveness == Liveness::Silent),
        matching(|node| admin_state(node) == AdminState::Decommissioning),
    );

    let counts = json!({
        "CapacityTotal": usage.capacity_bytes, "CapacityUsed": usage.used_bytes, "CapacityRemaining": usage.remaining_bytes,
        "TotalLoad": usage.open_streams, "BlocksTotal": blocks, "FilesTotal": files,
        "UnderReplicatedBlocks": stats.under_replicated, "LowRedundancyBlocks": stats.under_replicated,
        "PendingDeletionBlocks": stats.pending_deletion, "VolumeFailuresTotal": usage.failed_volumes,
        "NumLiveDataNodes": live.clone().count(), "NumDeadDataNodes": dead.clone().count(),
        "NumDecommissioningDataNodes": leaving.clone().count(),
    });
    let with_counts = |mut bean: Value| {
        bean.as_object_mut()
            .into_iter()
            .zip(counts.as_object())
            .for_each(|(bean, counts)| bean.extend(counts.clone()));
        bean
    };
    let namesystem = json!({
        "tag.HAState": role, "CapacityUsedNonDFS": non_dfs, "MissingBlocks": stats.missing,
        "MissingReplOneBlocks": stats.missing_with_one_replica, "CorruptBlocks": stats.corrupt,
        "StaleDataNodes": silent.clone().count(), "NumFilesUnderConstruction": state.namespace.leases().count(),
        "SnapshottableDirectories": state.namespace.snapshot_roots().count(),
        "Snapshots": state.namespace.snapshot_roots().map(|(_, snapshots)| snapshots.len()).sum::<usize>(),
    });
    let namesystem_state = json!({ "FSState": if state.is_in_safe_mode() { "safeMode" } else { "Operational" }, "NumStaleDataNodes": silent.clone().count() });
    let info = json!({
        "Version": VERSION, "SoftwareVersion": VERSION, "ClusterId": inner.cluster_id, "BlockPoolId": inner.block_pool,
        "NNStartedTimeInMillis": started_ms, "UpgradeFinalized": state.namespace.is_finalized(),
        "Safemode": if state.is_in_safe_mode() { "Safe mode is ON." } else { "" },
        "Total": usage.capacity_bytes, "Used": usage.used_bytes, "Free": usage.remaining_bytes, "NonDfsUsedSpace": non_dfs,
        "BlockPoolUsedSpace": usage.pool_used_bytes, "PercentUsed": percent(usage.used_bytes), "PercentRemaining": percent(usage.remaining_bytes),
        "TotalBlocks": blocks, "NumberOfMissingBlocks": stats.missing,
        "LiveNodes": node_table(live.chain(silent)), "DeadNodes": node_table(dead), "DecomNodes": node_table(leaving),
    });
    let balancer = json!({
        "Balanced": state.replicas.is_balanced(), "MovesInFlight": state.replicas.moves().count(),
        "BytesMoved": state.replicas.balancer.bytes_moved, "ThresholdPercent": state.replicas.balancer.threshold_percent,
    });
    [
        (
            "NameNodeStatus",
            json!({ "NNRole": "NameNode", "State": role, "SecurityEnabled": is_locked }),
        ),
        ("FSNamesystem", with_counts(namesystem)),
        ("FSNamesystemState", with_counts(namesystem_state)),
        ("NameNodeInfo", info),
        ("Balancer", balancer),
    ]
}

/// JSON inside a string, as Hadoop has it.
fn node_table<'a>(nodes: impl Iterator<Item = &'a DataNode>) -> String {
    let rows = nodes.map(|node| {
        let (address, usage) = (&node.address, node.usage);
        let state = match admin_state(node) {
            AdminState::Normal => "In Service",
            AdminState::Decommissioning => "Decommission In Progress",
            AdminState::Decommissioned => "Decommissioned",
            AdminState::EnteringMaintenance => "Entering Maintenance",
            AdminState::InMaintenance => "In Maintenance",
        };
        let transfer = howdah_wire::net::address(&address.host, address.transfer_port);
        let row = json!({
            "xferaddr": transfer, "infoAddr": howdah_wire::net::address(&address.host, address.http_port), "uuid": address.uuid,
            "location": *node.rack, "adminState": state, "lastContact": node.heard_at.elapsed().as_secs(), "version": node.version,
            "capacity": usage.capacity_bytes, "used": usage.used_bytes, "usedSpace": usage.used_bytes, "remaining": usage.remaining_bytes,
            "blockPoolUsed": usage.pool_used_bytes, "numBlocks": node.replicas, "volfails": usage.failed_volumes,
            "underReplicatedBlocks": node.blockers.unwrap_or(0), "node": node.name,
        });
        (transfer, row)
    });
    Value::Object(rows.collect::<Map<_, _>>()).to_string()
}
