//! The keys that NameNodes share with DataNodes, and what is signed with them.

use std::{net::IpAddr, sync::Arc};

use aws_lc_rs::{constant_time::verify_slices_are_equal, hmac};
use howdah_host::random::random;
use howdah_runtime::{clock::now_ms, control::access::BlockKey};
use howdah_wire::{
    Token,
    hdfs::{AccessMode, BLOCK_TOKEN_KIND, BlockTokenSecret, DataEncryptionKey},
    rpc::{CallerContext, TokenOwner, TokenVerifier},
};
use parking_lot::RwLock;
use prost::Message;

use crate::{Result, invalid_token};

const HOUR_MS: u64 = 60 * 60 * 1000;
const TOKEN_LIFE_MS: u64 = 10 * HOUR_MS;
pub(crate) const ROTATE_AFTER_MS: u64 = 10 * HOUR_MS;
/// A new key waits this long before it signs, so that every DataNode has it by then.
const NOTICE_MS: u64 = 5000;
const CALLER_PREFIX: &str = "WebHDFS clientIp:";

/// What a signature is for, so that one cannot pass for another.
#[derive(Clone, Copy)]
enum Purpose {
    Token = 1,
    Encryption = 2,
    Caller = 3,
}

/// A shared handle.
#[derive(Clone, Default)]
pub struct BlockKeys(Arc<RwLock<Vec<Key>>>);

struct Key {
    facts: BlockKey,
    mac: hmac::Key,
}

impl Key {
    fn sign(&self, purpose: Purpose, bytes: &[u8]) -> Vec<u8> {
        let mut context = hmac::Context::with_key(&self.mac);
        context.update(&[purpose as u8]);
        context.update(bytes);
        context.sign().as_ref().to_vec()
    }

    fn is_for_pool(&self, pool: &str) -> bool {
        let rest = pool.strip_prefix("BP-").and_then(|it| it.strip_prefix(&self.facts.namespace));
        rest.is_some_and(|rest| rest.starts_with('-'))
    }
}

/// The key to follow `keys`.
pub(crate) fn next_key(keys: &[BlockKey], namespace: &str, now_ms: u64) -> BlockKey {
    let has_one = keys.iter().any(|key| key.expires_ms > now_ms + NOTICE_MS);
    BlockKey {
        // Java holds it in a signed integer.
        id: random::<u32>() >> 1,
        secret: random::<[u8; 32]>().into(),
        namespace: namespace.to_owned(),
        signs_from_ms: if has_one { now_ms + NOTICE_MS } else { now_ms },
        expires_ms: now_ms + ROTATE_AFTER_MS + TOKEN_LIFE_MS + HOUR_MS,
    }
}

impl BlockKeys {
    /// Keys only ever expire, so a list from a standby that lags takes none away.
    pub fn learn(&self, more: &[BlockKey]) {
        let (mut keys, now_ms) = (self.0.write(), now_ms());
        for facts in more {
            if keys.iter().all(|key| key.facts.id != facts.id) {
                let mac = hmac::Key::new(hmac::HMAC_SHA256, &facts.secret);
                keys.push(Key { facts: facts.clone(), mac });
            }
        }
        keys.retain(|key| key.facts.expires_ms > now_ms);
        keys.sort_by_key(|key| key.facts.signs_from_ms);
    }

    pub(crate) fn forget(&self) {
        self.0.write().clear();
    }

    /// `sign` also gets the time at which what it makes should expire.
    fn signing<T>(
        &self,
        fits: impl Fn(&Key) -> bool,
        sign: impl FnOnce(&Key, u64) -> T,
    ) -> Option<T> {
        let (keys, now_ms) = (self.0.read(), now_ms());
        let mut keys = keys.iter().filter(|key| fits(key) && key.facts.expires_ms > now_ms);
        let key = keys.clone().rfind(|key| key.facts.signs_from_ms <= now_ms).or(keys.next())?;
        Some(sign(key, key.facts.expires_ms.min(now_ms + TOKEN_LIFE_MS)))
    }

    fn signature(&self, id: u32, purpose: Purpose, bytes: &[u8]) -> Option<Vec<u8>> {
        let keys = self.0.read();
        let key = keys.iter().find(|key| key.facts.id == id && key.facts.expires_ms > now_ms())?;
        Some(key.sign(purpose, bytes))
    }

    /// With no key yet, it is the empty token.
    pub fn token(&self, user: &str, pool: &str, block_id: u64, mode: AccessMode) -> Token {
        self.sign_token(user, pool, block_id, mode, Prefix { bytes: None })
    }

    /// A token to read no more than the first `bytes` of a block.
    pub fn prefix_token(&self, user: &str, pool: &str, block_id: u64, bytes: u64) -> Token {
        self.sign_token(user, pool, block_id, AccessMode::Read, Prefix { bytes: Some(bytes) })
    }

    /// How much of its block a token may read. Only [`Self::check`] says whether it is genuine.
    pub fn readable_bytes(token: &Token) -> u64 {
        Prefix::decode(&token.identifier[..]).ok().and_then(|it| it.bytes).unwrap_or(u64::MAX)
    }

    fn sign_token(
        &self,
        user: &str,
        pool: &str,
        block_id: u64,
        mode: AccessMode,
        prefix: Prefix,
    ) -> Token {
        let sign = |key: &Key, expires_ms| {
            let identifier = BlockTokenSecret {
                expires_ms,
                key_id: key.facts.id,
                user: user.to_owned(),
                pool: pool.to_owned(),
                block_id,
                modes: vec![mode.into()],
            };
            let identifier = [identifier.encode_to_vec(), prefix.encode_to_vec()].concat();
            let password = key.sign(Purpose::Token, &identifier);
            Token { identifier, password, kind: BLOCK_TOKEN_KIND.into(), service: String::new() }
        };
        self.signing(|key| key.is_for_pool(pool), sign).unwrap_or_default()
    }

    /// What an unexpired token says, and the password that it must have.
    pub fn open(&self, identifier: &[u8]) -> Result<(BlockTokenSecret, Vec<u8>)> {
        let unknown = || invalid_token("for the block is missing, too old, or another cluster's");
        let claims = BlockTokenSecret::decode(identifier).map_err(|_| unknown())?;
        let password = self.signature(claims.key_id, Purpose::Token, identifier);
        let password = password.filter(|_| claims.expires_ms > now_ms()).ok_or_else(unknown)?;
        Ok((claims, password))
    }

    pub fn check(&self, token: &Token, pool: &str, block_id: u64, mode: AccessMode) -> Result<()> {
        let (claims, password) = self.open(&token.identifier)?;
        let is_genuine = verify_slices_are_equal(&password, &token.password).is_ok();
        match is_genuine && claims.allows(pool, block_id, mode) {
            true => Ok(()),
            false => Err(invalid_token("is forged, or is for another block or use")),
        }
    }

    /// What a client needs to open encrypted streams.
    pub fn encryption_key(&self, pool: &str) -> Option<DataEncryptionKey> {
        let nonce = random::<[u8; 16]>().to_vec();
        let derive = |key: &Key, expires_ms| DataEncryptionKey {
            key_id: key.facts.id,
            pool: pool.to_owned(),
            secret: key.sign(Purpose::Encryption, &nonce),
            nonce,
            expires_ms,
        };
        self.signing(|key| key.is_for_pool(pool), derive)
    }

    pub fn encryption_secret(&self, key_id: u32, nonce: &[u8]) -> Option<Vec<u8>> {
        self.signature(key_id, Purpose::Encryption, nonce)
    }

    /// Tells a namespace's NameNode whom a WebHDFS server calls for, in a way that no user can.
    pub fn vouch_for(&self, namespace: &str, caller: IpAddr) -> Option<CallerContext> {
        let context = format!("{CALLER_PREFIX}{caller}");
        let sign = |key: &Key, _| {
            [&key.facts.id.to_be_bytes(), &key.sign(Purpose::Caller, context.as_bytes())[..]]
                .concat()
        };
        let signature = Some(self.signing(|key| key.facts.namespace == namespace, sign)?);
        Some(CallerContext { context, signature })
    }

    pub fn vouched_caller(&self, context: &CallerContext) -> Option<IpAddr> {
        let caller = context.context.strip_prefix(CALLER_PREFIX)?;
        let (&id, given) = context.signature().split_first_chunk()?;
        let expected =
            self.signature(u32::from_be_bytes(id), Purpose::Caller, context.context.as_bytes())?;
        verify_slices_are_equal(&expected, given).ok().and(caller.parse().ok())
    }
}

/// Follows Hadoop's fields in a block token's identifier, where its clients pass over it.
#[derive(Clone, Copy, Message)]
struct Prefix {
    #[prost(uint64, optional, tag = "100")]
    bytes: Option<u64>,
}

impl TokenVerifier for BlockKeys {
    fn owner(&self, identifier: &[u8]) -> Result<TokenOwner> {
        let (claims, password) = self.open(identifier)?;
        Ok(TokenOwner { user: claims.user, kind: BLOCK_TOKEN_KIND, password })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring(keys: &[BlockKey]) -> BlockKeys {
        let ring = BlockKeys::default();
        ring.learn(keys);
        ring
    }

    #[test]
    fn a_token_opens_one_block_in_one_way_until_it_expires() {
        let keys = ring(&[next_key(&[], "main", now_ms())]);
        let token = keys.token("ann", "BP-main-1", 7, AccessMode::Read);
        assert!(keys.check(&token, "BP-main-1", 7, AccessMode::Read).is_ok());
        assert!(keys.check(&token, "BP-main-1", 8, AccessMode::Read).is_err());
        assert!(keys.check(&token, "BP-logs-1", 7, AccessMode::Read).is_err());
        assert!(keys.check(&token, "BP-main-1", 7, AccessMode::Write).is_err());
        let claims = keys.open(&token.identifier).unwrap().0;
        let other = BlockTokenSecret { block_id: 8, ..claims.clone() }.encode_to_vec();
        let altered = Token { identifier: other, ..token };
        assert!(keys.check(&altered, "BP-main-1", 8, AccessMode::Read).is_err());
        assert!(keys.open(&BlockTokenSecret { expires_ms: 1, ..claims }.encode_to_vec()).is_err());
    }

    #[test]
    fn a_new_key_signs_only_after_its_notice() {
        for (age_ms, is_known) in [(0, true), (NOTICE_MS, false)] {
            let old = [next_key(&[], "main", now_ms() - HOUR_MS)];
            let both = ring(&[old[0].clone(), next_key(&old, "main", now_ms() - age_ms)]);
            let token = both.token("ann", "BP-main-1", 7, AccessMode::Read);
            assert_eq!(ring(&old).open(&token.identifier).is_ok(), is_known);
        }
    }

    #[test]
    fn only_a_daemon_can_vouch_for_a_caller() {
        let (keys, caller) = (ring(&[next_key(&[], "main", now_ms())]), [10, 0, 0, 1].into());
        let mut context = keys.vouch_for("main", caller).unwrap();
        assert_eq!(keys.vouched_caller(&context), Some(caller));
        context.context.push('0');
        assert_eq!(keys.vouched_caller(&context), None);
    }
}
