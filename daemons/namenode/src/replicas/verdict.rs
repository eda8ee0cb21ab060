//! What the replicas of a block with no writer say about its length.
//!
//! A byte is acknowledged once the whole pipeline has it, and a sync once the whole pipeline has done it. So:
//!
//! | The best witness | Shows | Verdict |
//! |---|---|---|
//! | A sound replica whose node has not restarted since | All that was acknowledged | Its length, at once |
//! | Sound replicas of restarted nodes, and the whole pipeline has answered | All that is left | The longest |
//! | The same, but the rest of the pipeline is dead | All that was synced | The longest, provisionally |
//! | A node of the pipeline that has all its disks and no replica | That nothing was synced | Empty, unless the NameNode knows better |
//! | Only corrupt replicas | Nothing, until one is rebuilt | If none can be, what was synced, provisionally |
//! | Only replicas from outside the pipeline, or none | Nothing | Provisionally, once the pipeline's disks are gone |
//!
//! Below the first row, it waits for any node that is still expected back.

use howdah_runtime::control::hdfs::{Lineage, RecoveryReplica, Replica, ReplicaState};

use super::NodeIndex;

/// A node that has answered.
#[derive(Clone, Copy)]
pub(super) struct Witness {
    pub node: NodeIndex,
    pub is_in_pipeline: bool,
    pub answer: RecoveryReplica,
}

/// The most hopeful of the pipeline's nodes that have shown nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Absent {
    /// It has been away for minutes at most.
    Expected,
    /// It may still have its disks.
    Dead,
    /// Its worker has other disks, or has left the cluster.
    Gone,
    Nobody,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Wait,
    /// The nodes have at least that much, and cut the rest off.
    Agreed {
        length: u64,
        nodes: Vec<NodeIndex>,
    },
    Empty,
    /// No replica is cut, and a longer one that comes back makes the block longer.
    Provisional {
        length: u64,
    },
}

/// What the NameNode knows of the block.
pub(super) struct Known {
    pub generation: u64,
    /// As its writer or a snapshot has told. Some of it may only have been flushed.
    pub length: u64,
    /// Some of it was in a closed file.
    pub was_finished: bool,
    pub lineage: Lineage,
    /// A rebuild has found a chunk that is sound nowhere.
    pub is_beyond_repair: bool,
}

pub(super) fn judge(known: Known, witnesses: &[Witness], absent: Absent) -> Verdict {
    let Known { generation, length: known_length, was_finished, lineage, is_beyond_repair } = known;
    let lineage = &lineage;
    let current = |pick: fn(&RecoveryReplica) -> Option<Replica>| {
        witnesses.iter().filter(|it| it.is_in_pipeline).filter_map(move |witness| {
            let replica = pick(&witness.answer)?;
            let held = replica
                .block
                .filter(|it| it.generation >= generation && lineage.contains(it.generation))?;
            Some((witness.node, replica.state(), held.length))
        })
    };
    let sound = || current(|answer| answer.replica);
    let agreed = |length| match length {
        0 if was_finished => Verdict::Provisional { length: known_length },
        0 => Verdict::Empty,
        _ => {
            let nodes =
                sound().filter(|&(.., held)| held >= length).map(|(node, ..)| node).collect();
            Verdict::Agreed { length, nodes }
        }
    };
    // A snapshot may hold the known length, which a node that joined the pipeline late can lack.
    let live = |wanted| {
        sound()
            .filter(move |&(_, state, held)| state == wanted && held >= known_length)
            .map(|it| it.2)
    };
    if let Some(length) =
        live(ReplicaState::Finalized).max().or(live(ReplicaState::BeingWritten).min())
    {
        return agreed(length);
    }
    if absent == Absent::Expected {
        return Verdict::Wait;
    }
    let corrupt = current(|answer| answer.corrupt).map(|(.., held)| held).max();
    let outside = witnesses.iter().filter_map(|it| it.answer.replica.or(it.answer.corrupt)?.block);
    let outside = outside.filter(|it| lineage.contains(it.generation)).map(|it| it.length);
    let outside = outside.filter(|&length| length > 0).max();
    let has_none = |it: &Witness| {
        let RecoveryReplica { replica, corrupt, lacks_disk, .. } = it.answer;
        it.is_in_pipeline && replica.is_none() && corrupt.is_none() && !lacks_disk
    };
    // Against bytes that the NameNode was told of, it takes the word of the whole pipeline.
    let is_unsynced =
        witnesses.iter().any(has_none) && (known_length == 0 || absent == Absent::Nobody);
    let provisional = |length: u64| Verdict::Provisional { length: length.max(1) };
    match (sound().map(|(.., held)| held).max(), corrupt) {
        (Some(length), _) if absent == Absent::Nobody || length == 0 => agreed(length),
        (Some(length), _) => provisional(length),
        (_, Some(length)) if is_beyond_repair => provisional(length.max(known_length)),
        (_, Some(_)) => Verdict::Wait,
        _ if outside.is_none() && is_unsynced => agreed(0),
        _ if absent == Absent::Dead => Verdict::Wait,
        // With at least one byte, the block shows as missing, and a read fails rather than ends early.
        _ => provisional(outside.unwrap_or(known_length)),
    }
}
