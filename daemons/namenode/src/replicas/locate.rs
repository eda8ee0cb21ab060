//! Where a reader should look for a block.

use std::net::IpAddr;

use rand::{Rng, seq::SliceRandom};

use super::{NodeIndex, OtherState, Replicas};
use crate::namespace::{BlockHandle, BlockId, Namespace};

/// A reader's address, and the rack of the DataNode that shares it.
pub(crate) struct Reader<'a> {
    host: String,
    rack: Option<&'a str>,
}

impl Replicas {
    pub fn reader(&self, address: IpAddr) -> Reader<'_> {
        let host = address.to_string();
        let rack = self
            .nodes
            .iter()
            .find(|(_, node)| node.address.host == host)
            .map(|(_, node)| &*node.rack);
        Reader { host, rack }
    }

    /// The nodes with a replica, nearest first, and whether all those are corrupt. A client may
    /// still get most of a corrupt block.
    pub fn locate(
        &self,
        namespace: &Namespace,
        block: BlockHandle,
        reader: &Reader,
        random: &mut impl Rng,
    ) -> (Vec<NodeIndex>, bool) {
        let mut nodes = self.holders(namespace, block);
        let is_corrupt = nodes.is_empty() && {
            nodes.extend(self.corrupt_holders(namespace.blocks.id(block)));
            !nodes.is_empty()
        };
        nodes.shuffle(random);
        nodes.sort_by_key(|&index| {
            let node = &self.nodes[index];
            (
                !node.is_reachable(),
                !node.is_serving(),
                node.address.host != reader.host,
                Some(&*node.rack) != reader.rack,
            )
        });
        (nodes, is_corrupt)
    }

    /// The nodes that have the block or are being given it by its writer, but for dead ones.
    pub fn holders(&self, namespace: &Namespace, block: BlockHandle) -> Vec<NodeIndex> {
        let mut nodes = self.good.of(block).to_vec();
        match namespace.blocks.construction(block) {
            Some(construction) => nodes
                .extend(construction.pipeline.iter().filter_map(|uuid| self.nodes.with_uuid(uuid))),
            None => nodes.extend(
                self.incoming
                    .get(&block)
                    .into_iter()
                    .flatten()
                    .filter(|it| it.source.is_none())
                    .map(|it| it.node),
            ),
        }
        nodes.retain(|&node| !self.nodes[node].is_dead());
        nodes
    }

    pub fn corrupt_holders(&self, id: BlockId) -> impl Iterator<Item = NodeIndex> {
        self.others_of(id)
            .iter()
            .filter(|other| other.state == OtherState::Corrupt)
            .map(|other| other.node)
    }

    pub fn blocks_with_corrupt_replicas(&self) -> u64 {
        self.others.keys().filter(|&&id| self.corrupt_holders(id).next().is_some()).count() as u64
    }

    /// Blocks that DataNodes hold and this namespace has never heard of. They are never deleted.
    pub fn unknown_blocks(&self, namespace: &Namespace) -> u64 {
        self.others.keys().filter(|&&id| namespace.blocks.find(id).is_none()).count() as u64
    }

    /// The length of [`Self::unknown_blocks`], by the longest replica of each.
    pub fn unknown_bytes(&self, namespace: &Namespace) -> u64 {
        let unknown = self.others.keys().filter(|&&id| namespace.blocks.find(id).is_none());
        unknown.filter_map(|&id| self.others_of(id).iter().map(|other| other.length).max()).sum()
    }

    /// Blocks that no live node holds, from the one numbered `first`.
    pub fn missing(&self, first: u32) -> impl Iterator<Item = BlockHandle> {
        let before = BlockHandle::from_number(first.saturating_sub(1));
        self.needs.missing(before)
    }
}
