//! Formats the journal, and restarts masters one at a time.

use std::{sync::Arc, time::Duration};

use howdah_runtime::Role;

use super::{Draft, Seen, Step, placement::is_draining, to_be_ready};
use crate::{
    control::MasterStatus,
    kubernetes::views::Pod,
    objects::{Blueprint, MasterSet},
};

/// A restarted JournalNode waits one lease out before it votes, and peers take a moment to find
/// a pod at its new address.
const SETTLE: Duration = Duration::from_secs(5);

/// Fewer only once those that remain can take over.
pub(super) fn replicas(seen: &Seen, set: &MasterSet) -> u32 {
    let ordinal = |pod: &Arc<Pod>| pod.name.rsplit('-').next()?.parse::<u32>().ok();
    let highest = seen.pods_of(set).filter(|pod| !pod.deleting).filter_map(ordinal).max();
    let remaining_are_ready =
        set.pods().all(|name| seen.pod(&name).is_some_and(|it| it.is_ready()));
    match highest {
        Some(highest) if !remaining_are_ready => set.replicas.max(highest + 1),
        _ => set.replicas,
    }
}

/// While no NameNode is active, the journal may be new, half formatted or lost. The step finds out.
pub(super) fn format(seen: &Seen, out: &mut Draft) {
    if seen.main_name_node().is_some() {
        return;
    }
    let journal = &seen.cluster.sets()[0];
    let answerable = journal.pods().all(|name| seen.pod(&name).is_some_and(|pod| pod.ip.is_some()));
    // Formatted volumes that the deletion of their claims could still erase would not be safe.
    if answerable && super::volumes::are_retained(seen, journal) {
        out.steps.push(Step::Format);
    }
    if let Some(Err(error)) = &seen.observation.formatted {
        match error.strip_prefix("waiting for ") {
            Some(what) => out.wait(what),
            None => out.problem("JournalUnusable", error),
        }
    }
}

/// Passes on what NameNodes ask of their administrator after masters lost volumes or were rolled back.
pub(super) fn explain_outage(seen: &Seen, out: &mut Draft) {
    for set in seen.cluster.sets_of(Role::NameNode) {
        if let Some(status) = seen.name_node(set) {
            if !status.refusal.is_empty() {
                out.problem("ChangesRefused", format!("{}: {}", set.name, status.refusal));
            }
            continue;
        }
        for name in set.pods() {
            if let Some(MasterStatus::NameNode(status)) = seen.observation.masters.get(&name)
                && status.waiting_for.contains("howdah cluster recover")
            {
                out.problem("NeedsRecovery", format!("{name} waits for {}", status.waiting_for));
            }
        }
    }
}

/// Returns whether every master is up to date and well.
pub(super) fn roll(seen: &Seen, blueprint: &Blueprint, out: &mut Draft) -> bool {
    let sets = || seen.cluster.sets().iter().zip(&blueprint.stateful_sets);
    let mut due = vec![];
    for (set, workload) in sets() {
        let pods = set.pods().filter_map(|name| seen.pod(&name));
        let outdated: Vec<_> = pods.filter(|pod| pod.revision != workload.revision).collect();
        for pod in outdated.iter().filter(|pod| is_broken(seen, blueprint, pod)) {
            out.delete(pod, "it does not work, and its settings have changed");
        }
        if !outdated.is_empty() {
            due.push((set, outdated));
        }
    }
    let unsettled = seen.cluster.sets().iter().find_map(|set| unsettled(seen, set));
    let Some((set, outdated)) = due.first() else {
        if unsettled.is_none() {
            seen.cluster.sets().iter().for_each(|set| leave_drained_node(seen, set, out));
        }
        let core_is_due =
            seen.core_pods.values().any(|pod| pod.revision != blueprint.daemon_set.revision);
        unsettled.iter().filter(|_| core_is_due).for_each(|what| out.wait(what));
        return unsettled.is_none();
    };
    match unsettled {
        Some(what) => out.wait(what),
        None => restart_one(seen, set, outdated, out),
    }
    out.wait(format!(
        "{} masters to restart",
        due.iter().map(|(_, pods)| pods.len()).sum::<usize>()
    ));
    false
}

/// A kubelet that is cut off makes a working pod look broken, so the daemon's own word counts.
fn is_broken(seen: &Seen, blueprint: &Blueprint, pod: &Pod) -> bool {
    let is_active = seen.observation.masters.get(&pod.name).is_some_and(|it| it.is_active());
    !pod.is_ready() && !is_active && seen.has_nothing_to_lose(blueprint, pod)
}

fn unsettled(seen: &Seen, set: &MasterSet) -> Option<String> {
    set.pods().find_map(|name| {
        let pod = seen.pod(&name);
        let ready_since = pod.filter(|pod| pod.is_ready()).and_then(|pod| pod.ready_since_ms);
        let answers = set.role == Role::JournalNode || seen.observation.masters.contains_key(&name);
        let settled = answers && ready_since.is_some_and(|since| seen.has_passed(since, SETTLE));
        (!settled).then(|| to_be_ready(&name, pod))
    })
}

/// Standbys first, so that there is one handover.
fn restart_one(seen: &Seen, set: &MasterSet, outdated: &[&Arc<Pod>], out: &mut Draft) {
    let why = "its settings have changed";
    if set.role == Role::JournalNode {
        // One that lost its volume is ready while it copies the logs, and counts for nothing.
        match seen.observation.voters >= set.replicas as usize {
            true => out.delete(outdated[0], why),
            false => out.wait("every JournalNode to hold the logs"),
        }
        return;
    }
    let Some((active, _)) = seen.active(set) else {
        // If the new ones cannot take over, the old must stay.
        match outdated.len() == set.replicas as usize {
            true => out.delete(outdated[0], why),
            false => out.wait(format!("an active {}", set.name)),
        }
        return;
    };
    match outdated.iter().find(|pod| pod.name != active.name) {
        Some(standby) => out.delete(standby, why),
        None if set.replicas == 1 => out.delete(active, why),
        None => hand_over(seen, set, |_| true, out),
    }
}

fn leave_drained_node(seen: &Seen, set: &MasterSet, out: &mut Draft) {
    let is_drained =
        |pod: &Pod| pod.node.as_ref().and_then(|it| seen.node(it)).is_some_and(is_draining);
    if seen.active(set).is_some_and(|(active, _)| is_drained(active)) {
        hand_over(seen, set, |standby| !is_drained(standby), out);
    }
}

fn hand_over(seen: &Seen, set: &MasterSet, suits: impl Fn(&Pod) -> bool, out: &mut Draft) {
    let Some((active, status)) = seen.active(set) else { return };
    let standbys = set.pods().filter_map(|name| seen.pod(&name));
    let mut standbys = standbys.filter(|pod| pod.name != active.name && suits(pod)).peekable();
    if standbys.peek().is_none() {
        return;
    }
    let answer = |pod: &Arc<Pod>| seen.observation.masters.get(&pod.name);
    match standbys.filter_map(answer).any(|standby| standby.can_succeed(status)) {
        true => out.steps.push(Step::HandOver { role: set.role, pod: active.clone() }),
        false => out.wait(format!("the DataNodes to report to the standby of {}", active.name)),
    }
}
