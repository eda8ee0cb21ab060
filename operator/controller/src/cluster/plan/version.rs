//! The version that a cluster runs while its spec names none. Only an edit of the spec changes it.

use super::Seen;

/// The one release whose operator left no version on the volumes.
const UNMARKED: &str = "0.1.0";

/// From the status, or for a cluster that is made again, from the volumes that it left.
pub(super) fn pinned(seen: &Seen) -> Option<String> {
    let kept = || {
        let formatted = || seen.observation.volumes.iter().filter(|it| it.cluster_id.is_some());
        let marked = formatted().find_map(|volume| volume.version.as_deref());
        marked.or(formatted().next().map(|_| UNMARKED))
    };
    seen.status().and_then(|status| status.pin()).or_else(kept).map(str::to_owned)
}

/// No pod may start in this round, as it would get the operator's own version.
pub(super) fn is_being_taken_back(seen: &Seen) -> bool {
    seen.spec.version.is_none() && pinned(seen).is_some_and(|it| it != seen.cluster.version)
}
