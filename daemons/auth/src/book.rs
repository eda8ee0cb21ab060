//! A guard's journaled state. It does no I/O and reads no clock.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use howdah_runtime::{
    access::User,
    control::access::{BlockKey, Policy},
};

use crate::{
    Result,
    directory::Directory,
    invalid_token,
    proto::{Pass, entry::Kind as Entry, subject::Kind as Subject},
};

pub struct Book {
    superusers: Vec<String>,
    pub directory: Directory,
    pub keys: Vec<BlockKey>,
    /// By identifier.
    tokens: BTreeMap<Vec<u8>, Held>,
    /// How many each tenant has.
    counts: HashMap<String, usize>,
}

struct Held {
    pass: Pass,
    /// Worked out for each policy, and not for each call.
    user: Result<Arc<User>>,
}

impl Book {
    pub fn new(superusers: Vec<String>) -> Self {
        Self {
            directory: Directory::new(Policy::default(), &superusers).expect("it is empty"),
            superusers,
            keys: Vec::new(),
            tokens: BTreeMap::new(),
            counts: HashMap::default(),
        }
    }

    pub fn apply(&mut self, entry: Entry) -> Result<(), String> {
        match entry {
            Entry::SetPolicy(policy) => {
                self.directory = Directory::new(policy, &self.superusers)?;
                for held in self.tokens.values_mut() {
                    held.user = user_of(&self.directory, &held.pass);
                }
            }
            Entry::Issue(pass) => {
                *self.counts.entry(pass.subject().tenant().to_owned()).or_default() += 1;
                let user = user_of(&self.directory, &pass);
                self.tokens.insert(pass.identifier.clone(), Held { pass, user });
            }
            Entry::Extend(extend) => {
                if let Some(held) = self.tokens.get_mut(&extend.identifier) {
                    held.pass.expires_ms = extend.expires_ms;
                }
            }
            Entry::Cancel(identifier) => {
                if let Some(held) = self.tokens.remove(&identifier) {
                    uncount(&mut self.counts, &held.pass);
                }
            }
            Entry::Revoke(user) => self.remove(|pass| pass.user == user || pass.real_user == user),
            Entry::AddKey(key) => self.keys.push(key),
            Entry::Sweep(now_ms) => {
                self.remove(|pass| pass.expires_ms <= now_ms);
                self.keys.retain(|key| key.expires_ms > now_ms);
            }
        }
        Ok(())
    }

    pub fn drop_tokens(&mut self) {
        self.remove(|_| true);
    }

    fn remove(&mut self, goes: impl Fn(&Pass) -> bool) {
        for (_, held) in self.tokens.extract_if(.., |_, held| goes(&held.pass)) {
            uncount(&mut self.counts, &held.pass);
        }
    }

    /// The entries that make a new book into this one.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let keys = self.keys.iter().cloned().map(Entry::AddKey);
        let tokens = self.tokens.values().map(|held| Entry::Issue(held.pass.clone()));
        [Entry::SetPolicy(self.directory.policy.clone())].into_iter().chain(keys).chain(tokens)
    }

    pub fn knows(&self, identifier: &[u8]) -> bool {
        self.tokens.contains_key(identifier)
    }

    /// A token that is valid now, and its user.
    pub fn find(&self, identifier: &[u8], now_ms: u64) -> Result<(&Pass, &Arc<User>)> {
        match self.tokens.get(identifier) {
            None => Err(invalid_token("has expired, was revoked, or is another cluster's")),
            Some(held) if held.pass.expires_ms <= now_ms => Err(invalid_token("has expired")),
            Some(Held { pass, user }) => Ok((pass, user.as_ref().map_err(Clone::clone)?)),
        }
    }

    pub fn count_for(&self, subject: &Subject) -> usize {
        self.counts.get(subject.tenant()).copied().unwrap_or(0)
    }

    pub fn has_expired(&self, now_ms: u64) -> bool {
        let tokens = self.tokens.values().map(|held| held.pass.expires_ms);
        tokens.chain(self.keys.iter().map(|key| key.expires_ms)).any(|expiry| expiry <= now_ms)
    }
}

fn uncount(counts: &mut HashMap<String, usize>, pass: &Pass) {
    let tenant = pass.subject().tenant();
    match counts.get_mut(tenant) {
        Some(count @ 2..) => *count -= 1,
        _ => drop(counts.remove(tenant)),
    }
}

/// A token lasts only while the policy would still give it out.
fn user_of(directory: &Directory, pass: &Pass) -> Result<Arc<User>> {
    if directory.user_of(pass.subject())?.name != pass.real_user {
        return Err(invalid_token("is of an account that is now another user"));
    }
    directory.acting(pass.subject(), Some(&pass.user))
}

impl Pass {
    pub fn subject(&self) -> &Subject {
        static NOBODY: Subject = Subject::Account(String::new());
        self.subject.as_ref().and_then(|subject| subject.kind.as_ref()).unwrap_or(&NOBODY)
    }
}

impl Subject {
    /// What the limit on tokens applies to. A tenant can make any number of accounts.
    fn tenant(&self) -> &str {
        let (Self::Account(name) | Self::LocalName(name) | Self::Role(name)) = self;
        name.split_inclusive('/').next().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::{self, Extend};

    fn policy(listed: &[&str]) -> Entry {
        let client_namespaces = listed.iter().map(|&name| name.into()).collect();
        Entry::SetPolicy(Policy { client_namespaces, ..Policy::default() })
    }

    #[test]
    fn a_token_lives_until_it_expires_is_revoked_or_its_namespace_is_dropped() {
        let subject = Subject::Account("team/etl".into());
        let pass = Pass {
            identifier: vec![1],
            subject: Some(proto::Subject { kind: Some(subject.clone()) }),
            real_user: "team_etl".into(),
            user: "team_etl".into(),
            expires_ms: 10,
            ..Pass::default()
        };
        let extend = Entry::Extend(Extend { identifier: vec![1], expires_ms: 30 });
        for (entries, is_valid, count) in [
            (vec![], false, 1),
            (vec![Entry::Sweep(10), extend.clone()], false, 0),
            (vec![extend.clone(), Entry::Sweep(10), Entry::Revoke("other".into())], true, 1),
            (vec![extend.clone(), Entry::Revoke("team_etl".into())], false, 0),
            (vec![extend.clone(), Entry::Cancel(vec![1])], false, 0),
            (vec![extend.clone(), policy(&[])], false, 1),
        ] {
            let (mut book, mut copy) = (Book::new(Vec::new()), Book::new(Vec::new()));
            let all = [policy(&["team"]), Entry::Issue(pass.clone())].into_iter().chain(entries);
            all.for_each(|entry| book.apply(entry).unwrap());
            book.entries().for_each(|entry| copy.apply(entry).unwrap());
            for book in [book, copy] {
                assert_eq!(
                    (book.find(&[1], 20).is_ok(), book.count_for(&subject)),
                    (is_valid, count)
                );
            }
        }
    }
}
