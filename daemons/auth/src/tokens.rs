//! Issuing, extending and revoking tokens.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use foldhash::HashMap;
use howdah_host::random::random;
use howdah_runtime::clock::now_ms;
use howdah_wire::{
    Token,
    rpc::Caller,
    writable::{put_bytes, put_vlong},
    yarn::tokens::RM_KIND,
};
use prost::Message;

use crate::{
    Guard, Result,
    book::Book,
    denied,
    guard::{MAX_CACHED, Verified},
    invalid_token,
    proto::{self, Extend, Pass, YarnIdentifier, entry::Kind as Entry, subject::Kind as Subject},
};

pub(crate) const LIFE_MS: u64 = 24 * 60 * 60 * 1000;
/// How long a login's tokens are handed to others who would get the same.
const REUSE_MS: u64 = 60 * 60 * 1000;
/// What identifiers give as the end of extensions. Java's programs fetch new tokens before then.
const STATED_LIMIT_MS: u64 = 3650 * LIFE_MS;
const MAX_TOKENS_PER_TENANT: usize = 100_000;
const MAX_RENEWER_BYTES: usize = 1024;

/// By subject and user.
pub(crate) type Recent = HashMap<(Subject, String), Issued>;

#[derive(Clone)]
pub(crate) struct Issued {
    pub tokens: Vec<Token>,
    pub expires_ms: u64,
}

impl Guard {
    /// Hadoop's `getDelegationToken`. There is none where callers are who they say they are.
    pub async fn delegate(
        &self,
        caller: &Caller,
        kind: &str,
        renewer: &str,
    ) -> Result<Option<Token>> {
        if !self.security.is_locked() {
            return Ok(None);
        }
        Ok(self.issue(&self.verify(caller)?, &[kind], renewer, LIFE_MS).await?.tokens.pop())
    }

    /// Returns the token's new expiry.
    pub async fn renew(&self, caller: &Caller, token: &Token) -> Result<u64> {
        self.extend(&self.verify(caller)?, token).await
    }

    pub async fn cancel(&self, caller: &Caller, token: &Token) -> Result<()> {
        self.withdraw(&self.verify(caller)?, token).await
    }

    /// A token cannot buy one that outlives it.
    pub(crate) async fn issue(
        &self,
        to: &Verified,
        kinds: &[&str],
        renewer: &str,
        life_ms: u64,
    ) -> Result<Issued> {
        let Verified { subject, user, until_ms } = to;
        let renewer = match (until_ms, self.principal(renewer)) {
            (None, Ok(Subject::LocalName(name))) => name,
            (None, _) => renewer[..renewer.floor_char_boundary(MAX_RENEWER_BYTES)].to_owned(),
            (Some(_), _) => String::new(),
        };
        if let Some(homes) = self.homes.get().filter(|_| !user.name.contains(':')) {
            homes.prepare(&user.name).await?;
        }
        let now_ms = now_ms();
        let expires_ms = until_ms.unwrap_or(u64::MAX).min(now_ms + life_ms);
        let mut tokens = Vec::new();
        let decide = |book: &Book| {
            if book.count_for(subject) >= MAX_TOKENS_PER_TENANT {
                return Err(denied(format!(
                    "A Kubernetes namespace or Kerberos user may hold {MAX_TOKENS_PER_TENANT} tokens: \
                     `howdah logout --user` frees a user's"
                )));
            }
            let real_user = &book.directory.user_of(subject)?.name;
            let passes = kinds.iter().map(|&kind| {
                let mut pass = Pass {
                    password: random::<[u8; 32]>().into(),
                    kind: kind.to_owned(),
                    subject: Some(proto::Subject { kind: Some(subject.clone()) }),
                    real_user: real_user.clone(),
                    user: user.name.clone(),
                    renewer: renewer.clone(),
                    life_ms,
                    expires_ms,
                    ..Pass::default()
                };
                pass.identifier = identifier(&pass, now_ms);
                let Pass { identifier, password, kind, .. } = pass.clone();
                tokens.push(Token { identifier, password, kind, service: String::new() });
                Entry::Issue(pass)
            });
            Ok(passes.collect())
        };
        self.commit(decide).await?;
        tracing::info!(target: "audit", allowed = true, user = user.name, cmd = "login", ?subject);
        Ok(Issued { tokens, expires_ms })
    }

    /// Spares the journal a record for each command or request.
    pub(crate) async fn issue_or_reuse(&self, to: &Verified) -> Result<Issued> {
        let (key, now_ms) = ((to.subject.clone(), to.user.name.clone()), now_ms());
        let known = self.recent.lock().get(&key).cloned().filter(|issued| {
            let book = self.book.read();
            issued.expires_ms + REUSE_MS > now_ms + LIFE_MS
                && issued.tokens.iter().all(|token| book.find(&token.identifier, now_ms).is_ok())
        });
        if let Some(issued) = known {
            return Ok(issued);
        }
        let issued = self.issue(to, self.kinds(), "", LIFE_MS).await?;
        let mut recent = self.recent.lock();
        if recent.len() >= MAX_CACHED {
            recent.clear();
        }
        recent.insert(key, issued.clone());
        Ok(issued)
    }

    pub(crate) async fn extend(&self, by: &Verified, token: &Token) -> Result<u64> {
        if by.until_ms.is_some() {
            return Err(denied("A token cannot extend a token: that takes a ticket or a login"));
        }
        let mut expires_ms = 0;
        let decide = |book: &Book| {
            let pass = managed(book, by, token)?;
            expires_ms = now_ms() + pass.life_ms;
            Ok(vec![Entry::Extend(Extend { identifier: pass.identifier.clone(), expires_ms })])
        };
        self.commit(decide).await?;
        Ok(expires_ms)
    }

    pub(crate) async fn withdraw(&self, by: &Verified, token: &Token) -> Result<()> {
        self.commit(|book| Ok(vec![Entry::Cancel(managed(book, by, token)?.identifier.clone())]))
            .await
    }

    pub(crate) async fn revoke(&self, by: &Verified, user: &str) -> Result<()> {
        let allowed = by.user.is_admin || by.user.name == user;
        tracing::info!(target: "audit", allowed, user = by.user.name, cmd = "revoke", src = user);
        if !allowed {
            return Err(denied("Only a superuser may revoke another user's tokens"));
        }
        self.commit(|_| Ok(vec![Entry::Revoke(user.to_owned())])).await
    }

    /// For a token that came whole, and not through SASL.
    pub(crate) fn bearer_of(&self, token: &Token) -> Result<Verified> {
        let genuine = genuine(&self.book.read(), token).map(drop);
        genuine.map_err(|refusal| self.unless_standby(refusal))?;
        self.holder_of(&token.identifier)
    }
}

fn genuine<'a>(book: &'a Book, token: &Token) -> Result<&'a Pass> {
    let (pass, _) = book.find(&token.identifier, now_ms())?;
    let checked = verify_slices_are_equal(&pass.password, &token.password);
    checked.map(|()| pass).map_err(|_| invalid_token("has the wrong password"))
}

/// The token, if the caller may extend or cancel it.
fn managed<'a>(book: &'a Book, by: &Verified, token: &Token) -> Result<&'a Pass> {
    let (pass, name) = (genuine(book, token)?, &by.user.name);
    match by.user.is_admin || [&pass.user, &pass.real_user, &pass.renewer].contains(&name) {
        true => Ok(pass),
        false => Err(denied(format!("{name} is neither the token's owner nor its renewer"))),
    }
}

/// Only clients read an identifier. Its two numbers are random, which makes it unique.
fn identifier(pass: &Pass, issued_ms: u64) -> Vec<u8> {
    let [number, key_id] = random::<[i32; 2]>().map(|number| number & i32::MAX);
    let (owner, renewer) = (pass.user.clone(), pass.renewer.clone());
    let real_user = Some(pass.real_user.clone()).filter(|real| *real != owner).unwrap_or_default();
    let last_ms = issued_ms + STATED_LIMIT_MS;
    if pass.kind == RM_KIND {
        return YarnIdentifier { owner, renewer, real_user, issued_ms, last_ms, number, key_id }
            .encode_to_vec();
    }
    let mut out = vec![0];
    [owner, renewer, real_user].iter().for_each(|text| put_bytes(&mut out, text));
    for value in [issued_ms as i64, last_ms as i64, number.into(), key_id.into()] {
        put_vlong(&mut out, value);
    }
    out
}
