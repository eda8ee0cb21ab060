//! Whether some single order of calls explains what every client saw.

use std::collections::HashSet;

pub const NAMES: u8 = 4;

#[derive(Clone, Copy, Debug)]
pub enum Request {
    Create(u8),
    Rename(u8, u8),
    Delete(u8),
    List,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub request: Request,
    /// 1 if a change was made. For a listing, a bit for each name. `None` if the client gave up:
    /// the call may then take effect at any later time, or never, and is the client's last.
    pub answer: Option<u8>,
    pub asked_at: u64,
    pub answered_at: u64,
}

/// The names that exist afterwards, and the answer.
fn model(names: u8, request: Request) -> (u8, u8) {
    let has = |name: u8| names & 1 << name != 0;
    match request {
        Request::Create(name) if !has(name) => (names | 1 << name, 1),
        Request::Rename(from, to) if has(from) && !has(to) => (names ^ 1 << from | 1 << to, 1),
        Request::Delete(name) if has(name) => (names ^ 1 << name, 1),
        Request::List => (names, names),
        _ => (names, 0),
    }
}

/// Each client makes one call at a time.
pub fn is_linearizable(clients: &[Vec<Entry>]) -> bool {
    let mut pending = vec![(vec![0; clients.len()], 0)];
    let mut seen = HashSet::new();
    while let Some((done, names)) = pending.pop() {
        let next = || clients.iter().zip(&done).map(|(calls, &done)| calls.get(done));
        // No call can take effect after a call that was answered before it was made.
        let Some(limit) = next()
            .flatten()
            .filter(|call| call.answer.is_some())
            .map(|call| call.answered_at)
            .min()
        else {
            return true;
        };
        for (client, call) in next().enumerate() {
            let Some(call) = call.filter(|call| call.asked_at < limit) else { continue };
            let (names, answer) = model(names, call.request);
            let mut done = done.clone();
            done[client] += 1;
            if call.answer.is_none_or(|it| it == answer) && seen.insert((done.clone(), names)) {
                pending.push((done, names));
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_read_and_a_call_applied_twice_are_caught() {
        let call = |request, answer, asked_at, answered_at| {
            vec![Entry { request, answer: Some(answer), asked_at, answered_at }]
        };
        let create = call(Request::Create(0), 1, 1, 4);
        assert!(is_linearizable(&[create.clone(), call(Request::List, 0, 2, 5)]));
        assert!(is_linearizable(&[create.clone(), call(Request::List, 1, 2, 3)]));
        assert!(!is_linearizable(&[create, call(Request::List, 0, 5, 6)]));
        assert!(!is_linearizable(&[call(Request::Create(0), 0, 1, 2)]));
    }
}
