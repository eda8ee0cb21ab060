//! The outcomes of recent calls that must not be applied twice. It is journaled with their edits,
//! so a client that repeats a call to the next active NameNode gets the first answer.

use std::collections::{BTreeMap, VecDeque};

use crate::proto::Answer;

/// Longer than any client goes on retrying.
const KEPT_MS: u64 = 10 * 60 * 1000;
/// At 40,000 changes a second, still ten times the length of a failover.
const MAX_ANSWERS: usize = 900_000;

/// A client's id and its call's.
type Key = ([u8; 16], i32);

#[derive(Default)]
pub(crate) struct RetryCache {
    /// A tree never stops to rehash, and keeps each client's latest calls together in the CPU's cache.
    outcomes: BTreeMap<Key, u64>,
    /// Oldest first, with their times.
    order: VecDeque<(Key, u64)>,
}

impl RetryCache {
    pub fn get(&self, client_id: [u8; 16], call_id: i32) -> Option<u64> {
        self.outcomes.get(&(client_id, call_id)).copied()
    }

    pub fn insert(&mut self, answer: &Answer) {
        let Ok(client_id) = answer.client_id[..].try_into() else { return };
        let is_full = self.order.len() >= MAX_ANSWERS;
        let mut evict = usize::from(is_full);
        while let Some((key, _)) = self.order.pop_front_if(|(_, time_ms)| {
            evict > 0 || answer.time_ms.saturating_sub(*time_ms) > KEPT_MS
        }) {
            self.outcomes.remove(&key);
            evict = 0;
        }
        let key = (client_id, answer.call_id);
        if self.outcomes.insert(key, answer.outcome).is_none() {
            self.order.push_back((key, answer.time_ms));
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Answer> {
        self.order.iter().map(|&(key, time_ms)| Answer {
            client_id: key.0.to_vec(),
            call_id: key.1,
            outcome: self.outcomes[&key],
            time_ms,
        })
    }
}
