//! Gives a new cluster its id, once. Silence or an empty disk never means "new".

use howdah_runtime::{ClusterId, settings::Address, tls::Tls};

use crate::{
    client::Nodes,
    proto::Contents,
    protocol::{Epoch, majority},
};

/// What the caller knows of the cluster, apart from its JournalNodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// Every other disk was read and bears no stamp, and no id is on record.
    NoneFound,
    /// Some disk could not be read yet.
    Incomplete,
    /// A disk or a record names this cluster.
    Found(ClusterId),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    /// Passes by itself: call again.
    #[error("waiting for {0}")]
    Waiting(String),
    #[error(
        "the journal of the cluster {0} is lost: most JournalNodes are empty. Nothing was formatted or deleted; \
         bring their volumes back, or run `howdah cluster recover`, which shows what the masters and \
         the checkpoints on core nodes can save; restoreFrom takes a backup instead"
    )]
    JournalLost(ClusterId),
    #[error("disks of two clusters, {0} and {1}, are mixed")]
    Mixed(ClusterId, ClusterId),
}

/// What one JournalNode holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JournalNodeState {
    pub cluster_id: Option<ClusterId>,
    /// False while it is blank, or is copying its logs from its peers.
    pub voting: bool,
    /// Each log's name and highest promise.
    pub logs: Vec<(String, Epoch)>,
}

/// Asks each JournalNode what it holds; `None` for one that does not answer.
pub async fn survey(tls: &Tls, journal_nodes: &[Address]) -> Vec<Option<JournalNodeState>> {
    Nodes::new(tls, journal_nodes).survey().await
}

/// Returns the cluster's id, first formatting the JournalNodes if the cluster is provably new, or
/// finishing a format that was cut short. `tls` is the operator's.
pub async fn ensure_formatted(
    tls: &Tls,
    journal_nodes: &[Address],
    evidence: Evidence,
) -> Result<ClusterId, FormatError> {
    let nodes = Nodes::new(tls, journal_nodes);
    let id = match decide(&nodes.survey().await, evidence)? {
        Decision::Formatted(id) => return Ok(id),
        Decision::Format(id) => id.unwrap_or_else(ClusterId::random),
    };
    // In order, so that of two callers with different ids, one fails at the first node.
    for (node, address) in journal_nodes.iter().enumerate() {
        let failed = |status: tonic::Status| {
            FormatError::Waiting(format!("{address} to format: {}", status.message()))
        };
        nodes.format(node, &id).await.map_err(failed)?;
    }
    Ok(id)
}

#[derive(Debug, PartialEq)]
enum Decision {
    Formatted(ClusterId),
    Format(Option<ClusterId>),
}

fn decide(nodes: &[Option<JournalNodeState>], evidence: Evidence) -> Result<Decision, FormatError> {
    let answers = || nodes.iter().flatten();
    let recorded = match &evidence {
        Evidence::Found(id) => Some(id),
        _ => None,
    };
    let mut ids = answers().filter_map(|node| node.cluster_id.as_ref()).chain(recorded);
    let id = ids.next().cloned();
    if let Some((id, other)) = id.clone().zip(ids.find(|other| Some(*other) != id.as_ref())) {
        return Err(FormatError::Mixed(id, other.clone()));
    }
    let was_used = recorded.is_some()
        || answers().any(|node| !node.logs.is_empty() || node.voting != node.cluster_id.is_some());
    match id {
        Some(id) if answers().filter(|node| node.voting).count() >= majority(nodes.len()) => {
            Ok(Decision::Formatted(id))
        }
        _ if answers().count() < nodes.len() => {
            Err(FormatError::Waiting("every JournalNode to answer".into()))
        }
        Some(id) if was_used => Err(FormatError::JournalLost(id)),
        _ if evidence == Evidence::Incomplete => {
            Err(FormatError::Waiting("every core disk to be read".into()))
        }
        id => Ok(Decision::Format(id)),
    }
}

impl Nodes {
    async fn survey(&self) -> Vec<Option<JournalNodeState>> {
        let state = |Contents { cluster_id, voting, logs }| {
            let logs = logs.into_iter().map(|log| (log.name, Epoch(log.promised))).collect();
            Some(JournalNodeState {
                cluster_id: cluster_id.map(|id| id.parse()).transpose().ok()?,
                voting,
                logs,
            })
        };
        self.list().await.into_iter().map(|answer| state(answer.ok()?)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_provably_new_cluster_is_formatted() {
        let (id, other) = (ClusterId::random(), ClusterId::random());
        let blank = || Some(JournalNodeState { cluster_id: None, voting: false, logs: vec![] });
        let fresh =
            || Some(JournalNodeState { cluster_id: Some(id.clone()), voting: true, logs: vec![] });
        let used = || Some(JournalNodeState { logs: vec![("yarn".into(), Epoch(1))], ..fresh()? });
        let lost = Err(FormatError::JournalLost(id.clone()));
        let waits = |outcome| matches!(outcome, Err(FormatError::Waiting(_)));

        assert_eq!(
            decide(&[blank(), blank(), blank()], Evidence::NoneFound),
            Ok(Decision::Format(None))
        );
        assert_eq!(
            decide(&[fresh(), blank(), blank()], Evidence::NoneFound),
            Ok(Decision::Format(Some(id.clone())))
        );
        assert_eq!(
            decide(&[used(), None, used()], Evidence::Incomplete),
            Ok(Decision::Formatted(id.clone()))
        );
        assert!(waits(decide(&[blank(), None, blank()], Evidence::NoneFound)));
        assert!(waits(decide(&[blank(), blank(), blank()], Evidence::Incomplete)));
        assert_eq!(decide(&[blank(), blank(), blank()], Evidence::Found(id.clone())), lost);
        assert_eq!(decide(&[used(), blank(), blank()], Evidence::NoneFound), lost);
        assert_eq!(
            decide(&[used(), used(), used()], Evidence::Found(other.clone())),
            Err(FormatError::Mixed(id.clone(), other))
        );
    }
}
