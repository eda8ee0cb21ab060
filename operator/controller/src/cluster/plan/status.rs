//! The cluster's status. It holds nothing that changes at rest, so that it causes no writes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use howdah_api::{
    ClusterStatus, CoreNode, DEGRADED, HdfsStatus, LastBackup, Moment, NodeState, PROGRESSING,
    RACK_TOLERANT, READY, Verdict, YarnStatus,
};
use howdah_runtime::Role;

use super::{Draft, Seen, Step, placement, release::stayers, to_be_ready};
use crate::{
    control::MasterStatus,
    kubernetes::{
        News,
        views::{Node, Pod, created_ms},
    },
    objects::{backup_place, size},
};

/// A pod that takes longer than this to start is a problem, and no longer holds up Ready.
const START_GRACE: Duration = Duration::from_mins(2);
/// The most entries of a list that status shows.
const LIST_LIMIT: usize = 8;

pub(super) fn report(seen: &Seen, mut members: Vec<CoreNode>, out: &mut Draft) -> ClusterStatus {
    for member in &mut members {
        let is_here = |node: &String, live: bool| live && *node == member.name;
        let mut data_nodes = seen.main_name_node().into_iter().flat_map(|it| &it.data_nodes);
        let mut node_managers =
            seen.resource_manager().into_iter().flat_map(|it| &it.node_managers);
        (member.data_node_rack, member.node_manager_rack) = (
            data_nodes.find(|it| is_here(&it.node, it.live)).map(|it| it.rack.clone()),
            node_managers.find(|it| is_here(&it.node, it.live)).map(|it| it.rack.clone()),
        );
    }
    super::masters::explain_outage(seen, out);
    let before = seen.status().cloned().unwrap_or_default();
    let starting = !seen.spec.stopped && check_pods(seen, &members, out);
    let ready = readiness(seen, starting && !before.conditions.holds(READY), out);
    let hdfs = hdfs(seen);
    if let Some(missing @ 1..) = hdfs.as_ref().map(|hdfs| hdfs.missing_blocks) {
        out.problem("MissingBlocks", format!("{missing} blocks have no live replica"));
    }
    if let Some(what) = single_point_of_failure(seen, &|node| node.name.clone(), 2) {
        out.problem("MastersShareANode", format!("the loss of the node {what}"));
    }
    for (pod, status) in &seen.observation.masters {
        if let MasterStatus::NameNode(status) = status
            && !status.backup_failure.is_empty()
        {
            out.problem("BackupFailed", format!("{pod}: {}", status.backup_failure));
        }
    }
    for failure in &seen.observation.failures {
        out.problem("StepFailed", failure);
    }
    if out.waits.is_empty() && out.steps.iter().any(Step::is_disruptive) {
        out.wait("a pod to stop or to hand over");
    }
    out.waits.truncate(LIST_LIMIT);
    out.problems.truncate(LIST_LIMIT);

    let progressing = match &out.waits[..] {
        _ if seen.spec.paused => Verdict::no("Paused", "spec.paused is set"),
        [] => Verdict::no("AtRest", ""),
        waits => Verdict::yes("Waiting", format!("waiting for {}", waits.join("; "))),
    };
    let degraded = out.problems.first().map_or(Verdict::no("Whole", ""), |(reason, _)| {
        let messages: Vec<_> = out.problems.iter().map(|(_, message)| message.as_str()).collect();
        Verdict::yes(reason, messages.join("; "))
    });
    let generation = seen.observation.cluster.metadata.generation;
    let mut conditions = before.conditions.clone();
    for (kind, verdict) in [
        (READY, ready),
        (PROGRESSING, progressing),
        (DEGRADED, degraded),
        (RACK_TOLERANT, rack_tolerance(seen, &members)),
    ] {
        conditions.set(kind, verdict, generation, seen.now_ms);
    }
    let status = ClusterStatus {
        observed_generation: generation,
        conditions,
        waiting_for: out.waits.clone(),
        cluster_id: seen.cluster_id(),
        version: Some(seen.cluster.version.clone()),
        pinned_version: None,
        authentication: seen.spec.security.authentication,
        wire_encryption: seen.spec.security.wire_encryption,
        replicas: members.len() as u32,
        selector: seen.cluster.names.core_selector(),
        core_nodes: members,
        hdfs,
        yarn: yarn(seen),
    };
    out.news.extend(news(&before, &status));
    status
}

/// Notes each pod that should be ready and is not, and returns whether one is still starting.
fn check_pods(seen: &Seen, members: &[CoreNode], out: &mut Draft) -> bool {
    let masters = seen.cluster.sets().iter().flat_map(|set| set.pods());
    let masters = masters.map(|name| (seen.pod(&name), true, name));
    let core = members.iter().filter(|member| member.state == NodeState::Serving).map(|member| {
        let registered = member.data_node_rack.is_some()
            && (member.node_manager_rack.is_some() || !seen.cluster.has_yarn());
        (seen.core_pod(&member.name), registered, format!("the core pod on {}", member.name))
    });
    let mut starting = false;
    for (pod, registered, name) in masters.chain(core) {
        if registered && pod.is_some_and(|pod| pod.is_ready()) {
            continue;
        }
        let since = pod.map_or(created_ms(&*seen.observation.cluster), |pod| pod.created_ms);
        let is_new = !seen.has_passed(since, START_GRACE);
        starting |= is_new && pod.is_none_or(|pod| pod.trouble.is_none());
        match pod.and_then(|pod| pod.trouble.as_ref()) {
            Some(trouble) => out.problem("PodNotReady", format!("{name} is not ready: {trouble}")),
            None if pod.is_some_and(|pod| !is_new && !pod.deleting && !pod.is_ready()) => {
                out.problem("PodNotReady", format!("{name} is not ready"));
            }
            None => {}
        }
        out.wait(to_be_ready(&name, pod));
    }
    starting
}

/// A cluster stays Ready while it can serve. It becomes so only once all that can start has.
fn readiness(seen: &Seen, is_starting: bool, out: &mut Draft) -> Verdict {
    if seen.spec.stopped {
        return Verdict::no("Stopped", "spec.stopped is set");
    }
    let mut sets = seen.cluster.sets().iter().filter(|set| set.role != Role::JournalNode);
    let lack = sets.find_map(|set| match seen.active(set) {
        None => Some(format!("an active {}", set.name)),
        Some((pod, _)) if seen.name_node(set).is_some_and(|status| status.safe_mode) => {
            Some(format!("{} to leave safe mode", pod.name))
        }
        Some((pod, status)) if status.live_nodes().is_empty() => {
            Some(format!("a worker to register with {}", pod.name))
        }
        Some(_) => None,
    });
    let was_ready = seen.status().is_some_and(|status| status.conditions.holds(READY));
    let instructs = |step: &Step| matches!(step, Step::SetWorkers { .. } | Step::SetPolicy { .. });
    let lacks_orders = out.steps.iter().any(instructs) || seen.signing_keys().is_err();
    match lack {
        Some(lack) => {
            out.wait(&lack);
            Verdict::no("NotServing", format!("waiting for {lack}"))
        }
        None if is_starting || (lacks_orders && !was_ready) => {
            Verdict::no("Starting", "pods are starting")
        }
        None => Verdict::yes("Serving", ""),
    }
}

/// A node or rack whose loss would stop a set of at least `least` masters.
fn single_point_of_failure(
    seen: &Seen,
    place: &dyn Fn(&Node) -> String,
    least: u32,
) -> Option<String> {
    seen.cluster.sets().iter().filter(|set| set.replicas >= least).find_map(|set| {
        let node = |pod: &Arc<Pod>| seen.node(pod.node.as_ref()?);
        let mut counts = BTreeMap::<_, u32>::new();
        for node in set.pods().filter_map(|name| node(seen.pod(&name)?)) {
            *counts.entry(place(node)).or_default() += 1;
        }
        let needed = if set.role == Role::JournalNode { set.replicas / 2 + 1 } else { 1 };
        let (place, _) = counts.into_iter().find(|(_, count)| set.replicas - count < needed)?;
        Some(format!("{place} would stop {}", set.name))
    })
}

fn rack_tolerance(seen: &Seen, members: &[CoreNode]) -> Verdict {
    let mut racks: Vec<_> = stayers(members).map(|member| member.rack.as_str()).collect();
    racks.sort();
    racks.dedup();
    if racks.len() < 2 {
        Verdict::no("OneRack", "the core nodes are in fewer than two racks")
    } else if seen.spec.hdfs.replication < 2 {
        Verdict::no("NoReplication", "hdfs.replication is 1")
    } else if let Some(what) = single_point_of_failure(seen, &|node| placement::rack(seen, node), 1)
    {
        Verdict::no("MastersShareARack", format!("the loss of the rack {what}"))
    } else {
        Verdict::yes("Spread", format!("the core nodes are in {} racks", racks.len()))
    }
}

fn hdfs(seen: &Seen) -> Option<HdfsStatus> {
    let main = seen.main_name_node()?;
    let sets = || seen.cluster.sets_of(Role::NameNode);
    let namespaces = || sets().filter_map(|set| seen.name_node(set));
    let live = || main.data_nodes.iter().filter(|data_node| data_node.live);
    let feature_level = namespaces().map(|status| status.feature_level).min()?;
    Some(HdfsStatus {
        active_name_nodes: sets()
            .filter_map(|set| Some(seen.active(set)?.0.name.clone()))
            .collect(),
        live_data_nodes: live().count() as u32,
        capacity: size(live().map(|data_node| data_node.capacity_bytes).sum()),
        used: size(live().map(|data_node| data_node.used_bytes).sum()),
        missing_blocks: namespaces().map(|status| status.missing_blocks).sum(),
        under_replicated_blocks: namespaces().map(|status| status.under_replicated_blocks).sum(),
        feature_level,
        pending_feature_level: Some(main.supported_feature_level).filter(|it| *it > feature_level),
        last_backup: main.last_backup.as_ref().map(|backup| LastBackup {
            location: backup_place(&backup.location),
            time: Moment::from_ms(backup.time_ms),
        }),
    })
}

fn yarn(seen: &Seen) -> Option<YarnStatus> {
    let (pod, _) = seen.active(seen.cluster.sets_of(Role::ResourceManager).next()?)?;
    let status = seen.resource_manager()?;
    let live = || status.node_managers.iter().filter(|node_manager| node_manager.live);
    Some(YarnStatus {
        active_resource_manager: pod.name.clone(),
        live_node_managers: live().count() as u32,
        cores: live().map(|node_manager| node_manager.cores).sum(),
        memory: size(live().map(|node_manager| node_manager.memory_mib << 20).sum()),
        running_applications: status.running_applications,
    })
}

fn news(before: &ClusterStatus, now: &ClusterStatus) -> Vec<News> {
    let states = |status: &ClusterStatus| -> BTreeMap<String, NodeState> {
        status.core_nodes.iter().map(|member| (member.name.clone(), member.state)).collect()
    };
    let (was, is) = (states(before), states(now));
    let changed = is.iter().filter(|(name, state)| was.get(*name) != Some(state));
    let mut news: Vec<_> = changed
        .map(|(name, state)| News::new("CoreNodeChanged", format!("{name} is now {state:?}")))
        .collect();
    for name in was.keys().filter(|name| !is.contains_key(*name)) {
        news.push(News::new(
            "CoreNodeLeft",
            format!("{name} has left, and its disks are not needed"),
        ));
    }
    let turned = |kind| {
        now.conditions
            .get(kind)
            .filter(|_| now.conditions.holds(kind) != before.conditions.holds(kind))
    };
    if let Some(ready) = turned(READY) {
        news.push(match now.conditions.holds(READY) {
            true => News::new("Ready", "the cluster serves"),
            false => News::warning("NotReady", &ready.message),
        });
    }
    if let Some(degraded) = turned(DEGRADED).filter(|_| now.conditions.holds(DEGRADED)) {
        news.push(News::warning("Degraded", &degraded.message));
    }
    news
}
