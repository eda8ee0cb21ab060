//! What an application asks for, and which node suits an ask.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use howdah_wire::yarn::{ANY_LOCATION, Resources};

use super::nodes::{Node, NodeKey, Nodes};

/// How long an ask passes up other nodes while it waits for one that holds its data.
pub(super) const HOST_WAIT_MS: u64 = 5_000;
/// And how much longer it holds out for the same rack.
pub(super) const RACK_WAIT_MS: u64 = 1_000;
/// An ask with more work than its hosts get through in this many waves takes any node.
const WAVES_WORTH_WAITING: u64 = 3;

/// Within an application, the lowest is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AskKey {
    pub priority: i32,
    pub request_id: i64,
    pub size: Resources,
}

/// One line of an ask. Its count replaces the one before it.
#[derive(Clone, Debug)]
pub struct AskUpdate {
    pub key: AskKey,
    /// A host, a rack, or [`ANY_LOCATION`] for the total.
    pub location: String,
    pub count: u32,
    /// Whether containers may fall back to this level.
    pub relax: bool,
}

#[derive(Debug, Default)]
pub(super) struct Ask {
    pub total: u32,
    /// Containers may not go to just any node.
    pub strict: bool,
    hosts: HashMap<String, u32>,
    /// Each with its count, and whether it may be used in place of a named host.
    racks: BTreeMap<String, (u32, bool)>,
    /// When it first passed up a node, since its last local container.
    pub declined_since_ms: Option<u64>,
}

pub(super) enum Choice {
    Node(NodeKey),
    /// There is room, but it waits for a better place.
    Declined,
    NoRoom,
}

impl Ask {
    pub fn update(&mut self, AskUpdate { location, count, relax, .. }: AskUpdate) {
        match (location.as_str(), count) {
            (ANY_LOCATION, _) => (self.total, self.strict) = (count, !relax),
            (rack, 0) if rack.starts_with('/') => drop(self.racks.remove(rack)),
            (rack, _) if rack.starts_with('/') => drop(self.racks.insert(location, (count, relax))),
            (host, 0) => drop(self.hosts.remove(host)),
            _ => drop(self.hosts.insert(location, count)),
        }
        if self.total == 0 {
            self.declined_since_ms = None;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.total == 0 && self.hosts.is_empty() && self.racks.is_empty()
    }

    pub fn granted(&mut self, node: &Node) {
        self.total -= 1;
        if let Some(count) = self.hosts.get_mut(&node.host) {
            *count -= 1;
            if *count == 0 {
                self.hosts.remove(&node.host);
            }
            self.declined_since_ms = None;
        }
        if let Some((count, _)) = self.racks.get_mut(&node.rack) {
            *count -= 1;
            if *count == 0 {
                self.racks.remove(&node.rack);
            }
        }
    }

    /// Prefers a named host, then its rack, and among equals the emptiest node.
    pub fn choose(
        &mut self,
        size: Resources,
        nodes: &Nodes,
        shunned: Option<&BTreeSet<String>>,
        now_ms: u64,
    ) -> Choice {
        let usable = |node: &Node| !shunned.is_some_and(|hosts| hosts.contains(&node.host));
        let fits = |(_, node): &(NodeKey, &Node)| size.fits_in(node.free()) && usable(node);
        let with_room = || nodes.for_tasks(size.memory_mib).filter(fits);
        let Some((anywhere, _)) = with_room().next() else { return Choice::NoRoom };
        if self.hosts.is_empty() && self.racks.is_empty() && !self.strict {
            return Choice::Node(anywhere);
        }

        let preferred = || self.hosts.keys().flat_map(|host| nodes.on_host(host));
        let local = if self.hosts.len() < nodes.count_for_tasks() {
            preferred().filter(fits).max_by_key(|&(key, node)| (node.free().memory_mib, key))
        } else {
            with_room().find(|(_, node)| self.hosts.contains_key(&node.host))
        };
        if let Some((key, _)) = local {
            return Choice::Node(key);
        }

        let possible = || preferred().filter(|(_, node)| node.could_fit(size) && usable(node));
        // Most asks decline here, so this looks at no more hosts than it must.
        let mut local_slots = 0;
        let is_worth_waiting = possible().any(|(_, node)| {
            local_slots += size.count_in(node.capacity);
            u64::from(self.total) <= local_slots * WAVES_WORTH_WAITING
        });
        let waited_ms = if is_worth_waiting {
            now_ms.saturating_sub(*self.declined_since_ms.get_or_insert(now_ms))
        } else {
            u64::MAX
        };
        if waited_ms < HOST_WAIT_MS {
            return Choice::Declined;
        }

        // Masters seldom know the racks, so those of the hosts that they name count too.
        let named = self.racks.iter().filter(|(_, (_, relax))| *relax).map(|(rack, _)| rack);
        let implied = possible().take_while(|_| !self.strict).map(|(_, node)| &node.rack);
        let racks: HashSet<_> = named.chain(implied).collect();
        match with_room().find(|(_, node)| racks.contains(&node.rack)) {
            Some((key, _)) => Choice::Node(key),
            None if self.strict || waited_ms < HOST_WAIT_MS + RACK_WAIT_MS => Choice::Declined,
            None => Choice::Node(anywhere),
        }
    }
}
