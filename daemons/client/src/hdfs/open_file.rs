//! What the blocks of one writer share: the file, and the DataNodes that have failed it.

use std::{sync::Arc, time::Duration};

use howdah_host::clock::Instant;
use howdah_wire::{hdfs::*, rpc::Client, transfer::Checksums};

use super::{Hdfs, Route, namenode::Lease};

const FIRST_EXCLUSION: Duration = Duration::from_secs(2);
const LONGEST_EXCLUSION: Duration = Duration::from_mins(10);

pub struct OpenFile {
    pub hdfs: Hdfs,
    pub route: Route,
    pub id: u64,
    pub block_size: u64,
    pub replication: usize,
    /// The last one finished.
    pub last_block: Option<ExtendedBlock>,
    pub exclusions: Exclusions,
    _lease: Arc<Lease>,
}

impl OpenFile {
    pub fn new(hdfs: Hdfs, route: Route, status: &FileStatus) -> Self {
        Self {
            _lease: route.name_node.lease(),
            hdfs,
            route,
            id: status.file_id,
            block_size: status.block_size,
            replication: status.replication as usize,
            last_block: None,
            exclusions: Exclusions::default(),
        }
    }

    pub fn rpc(&self) -> &Client {
        &self.route.name_node.rpc
    }

    pub fn path(&self) -> String {
        self.route.path.clone()
    }

    pub fn client(&self) -> String {
        self.route.name_node.client_name.clone()
    }

    pub fn checksums(&self) -> Checksums {
        self.hdfs.0.settings.checksums
    }
}

/// A node that restarted is soon taken back. One that fails often or slowly is avoided for longer.
#[derive(Default)]
pub struct Exclusions(Vec<Exclusion>);

struct Exclusion {
    node: DatanodeInfo,
    length: Duration,
    until: Instant,
}

impl Exclusions {
    /// `lost` is how long the writer waited for the node before it failed.
    pub fn add(&mut self, node: DatanodeInfo, lost: Duration, now: Instant) {
        self.0.retain(|it| now < it.until + LONGEST_EXCLUSION);
        let earlier = self.0.extract_if(.., |it| it.node.id.uuid == node.id.uuid).last();
        let length = earlier.map_or(FIRST_EXCLUSION, |earlier| 2 * earlier.length);
        let length = length.max(10 * lost).min(LONGEST_EXCLUSION);
        self.0.push(Exclusion { node, length, until: now + length });
    }

    pub fn at(&self, now: Instant) -> Vec<DatanodeInfo> {
        self.0.iter().filter(|it| now < it.until).map(|it| it.node.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_avoided_for_longer_when_it_fails_again_or_slowly() {
        let (mut exclusions, mut now) = (Exclusions::default(), Instant::now());
        for (lost_seconds, seconds) in [(0, 2), (0, 4), (5, 50), (0, 100), (70, 600)] {
            exclusions.add(DatanodeInfo::default(), Duration::from_secs(lost_seconds), now);
            now += Duration::from_secs(seconds);
            assert_eq!(exclusions.at(now - Duration::from_millis(1)).len(), 1);
            assert_eq!(exclusions.at(now).len(), 0);
        }
    }
}
