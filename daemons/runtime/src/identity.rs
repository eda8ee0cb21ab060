//! Who a process is, and which cluster it belongs to.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// What a certificate entitles its holder to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    JournalNode,
    NameNode,
    DataNode,
    ResourceManager,
    NodeManager,
    /// Also held by `howdah local`, which does the operator's work.
    Operator,
}

impl Role {
    pub const ALL: [Role; 6] = [
        Role::JournalNode,
        Role::NameNode,
        Role::DataNode,
        Role::ResourceManager,
        Role::NodeManager,
        Role::Operator,
    ];

    /// The name as typed in `howdah daemon ROLE`.
    pub fn as_str(self) -> &'static str {
        match self {
            Role::JournalNode => "journalnode",
            Role::NameNode => "namenode",
            Role::DataNode => "datanode",
            Role::ResourceManager => "resourcemanager",
            Role::NodeManager => "nodemanager",
            Role::Operator => "operator",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Chosen once, at formatting, and stamped on every disk.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ClusterId(String);

impl ClusterId {
    pub fn random() -> Self {
        Self(format!("CID-{}", howdah_host::random::uuid()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn block_pool(&self, namespace: &str) -> String {
        format!("BP-{namespace}-{}", self.0.trim_start_matches("CID-"))
    }

    /// The cluster that [`Self::block_pool`] gave this name.
    pub fn of_block_pool(pool: &str) -> Option<Self> {
        let uuid = pool.get(pool.len().checked_sub(uuid::fmt::Hyphenated::LENGTH)?..)?;
        format!("CID-{uuid}").parse().ok()
    }
}

impl FromStr for ClusterId {
    type Err = InvalidClusterId;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix("CID-").map(uuid::Uuid::parse_str) {
            Some(Ok(_)) => Ok(Self(text.to_owned())),
            _ => Err(InvalidClusterId(text.to_owned())),
        }
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a cluster id: expected CID- and a UUID")]
pub struct InvalidClusterId(String);
