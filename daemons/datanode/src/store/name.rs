//! A replica's file name, which says all that a report needs, so that starting opens few files.

use std::fmt;

/// A pool spreads its replicas over this many folders on each disk.
pub const SHARDS: i64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name {
    pub id: i64,
    pub generation: u64,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Finalized {
        length: u64,
    },
    /// A client is or was writing it.
    Open,
    /// Arriving from another DataNode, and worth nothing until it is whole.
    Copy,
}

impl Name {
    pub fn parse(text: &str) -> Option<Self> {
        let (id, rest) = text.strip_prefix("blk_")?.split_once('_')?;
        let (generation, kind) = match rest.split_once(['_', '.'])? {
            (generation, "open") => (generation, Kind::Open),
            (generation, "copy") => (generation, Kind::Copy),
            (generation, length) => (generation, Kind::Finalized { length: length.parse().ok()? }),
        };
        Some(Self { id: id.parse().ok()?, generation: generation.parse().ok()?, kind })
    }
}

/// Ends the name of a replica that grew in a lost part of the journal.
pub const LOST: &str = ".lost";

pub fn shard(id: i64) -> String {
    format!("{:02x}", id.rem_euclid(SHARDS))
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "blk_{}_{}", self.id, self.generation)?;
        match self.kind {
            Kind::Finalized { length } => write!(f, "_{length}"),
            Kind::Open => f.write_str(".open"),
            Kind::Copy => f.write_str(".copy"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_back() {
        for kind in [Kind::Finalized { length: 9 }, Kind::Open, Kind::Copy] {
            let name = Name { id: -5, generation: 1001, kind };
            assert_eq!(Name::parse(&name.to_string()), Some(name));
        }
        assert_eq!(Name::parse("blk_1_2.meta"), None);
    }
}
