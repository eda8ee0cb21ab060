//! Masters' volumes outlive the cluster, and a cluster of the same name takes them back.

use super::{Draft, Seen, Step};
use crate::{
    kubernetes::views::{Claim, Volume},
    objects::{MasterSet, names},
};

/// Returns for each set of masters whether its StatefulSet must wait.
pub(super) fn keep(seen: &Seen, out: &mut Draft) -> Vec<bool> {
    retain(seen, out);
    let sets = seen.cluster.sets();
    let asked = seen.spec.journal_nodes.replicas;
    let mut counts = seen.observation.volumes.iter().filter_map(|volume| volume.journal_nodes);
    if let Some(count) = counts.find(|count| *count != asked) {
        let message = format!(
            "spec.journalNodes.replicas is {asked}, and the volumes kept from the last cluster of \
             this name are of {count}: create the cluster again with {count}"
        );
        out.problem("InvalidSpec", message);
        return vec![true; sets.len()];
    }
    sets.iter().map(|set| !reclaim(seen, set, out)).collect()
}

pub(super) fn retain(seen: &Seen, out: &mut Draft) {
    let cluster_id = seen.cluster_id();
    let formatted_by = || cluster_id.as_ref().map(|_| seen.cluster.version.clone());
    let version = super::version::pinned(seen).or_else(formatted_by);
    for name in seen.observation.claims.iter().filter_map(|claim| claim.volume.as_ref()) {
        let is_marked =
            |it: &Volume| it.retained && it.cluster_id == cluster_id && it.version == version;
        if !volume(seen, name).is_some_and(is_marked) {
            let (volume, cluster_id, version) = (name.clone(), cluster_id.clone(), version.clone());
            out.steps.push(Step::Retain { volume, cluster_id, version });
        }
    }
}

pub(super) fn are_retained(seen: &Seen, set: &MasterSet) -> bool {
    set.pods().all(|pod| {
        let name = claim(seen, &pod).and_then(|claim| claim.volume.as_ref());
        name.and_then(|name| volume(seen, name)).is_some_and(|volume| volume.retained)
    })
}

/// Returns whether the set's StatefulSet may exist: it would make empty volumes for those
/// pods that have no claim.
fn reclaim(seen: &Seen, set: &MasterSet, out: &mut Draft) -> bool {
    let Some(storage) = &set.storage else { return true };
    let exists = seen.observation.stateful_sets.contains(&set.name);
    let mut may_exist = true;
    for pod in set.pods() {
        match claim(seen, &pod) {
            Some(claim) if claim.deleting && !exists => {
                out.wait(format!("the old claim {} to be deleted", claim.name));
                may_exist = false;
            }
            Some(claim)
                if claim.volume.is_some() && claim.requested_bytes < storage.size.whole() =>
            {
                out.steps
                    .push(Step::Grow { claim: claim.name.clone(), size: storage.size.to_string() });
            }
            // Whoever deletes a running cluster's claim wants an empty volume in its place.
            None if !exists => {
                let kept =
                    seen.observation.volumes.iter().filter(|it| it.claim == names::claim(&pod));
                if let Some(newest) = kept.max_by_key(|volume| volume.created_ms) {
                    out.steps.push(Step::Reclaim(newest.clone()));
                    out.wait("the retained volumes to be claimed");
                    may_exist = false;
                }
            }
            _ => {}
        }
    }
    may_exist
}

fn claim<'a>(seen: &Seen<'a>, pod: &str) -> Option<&'a Claim> {
    let name = names::claim(pod);
    seen.observation.claims.iter().find(|claim| claim.name == name).map(|claim| &**claim)
}

fn volume<'a>(seen: &Seen<'a>, name: &str) -> Option<&'a Volume> {
    seen.observation.volumes.iter().find(|volume| volume.name == name).map(|volume| &**volume)
}
