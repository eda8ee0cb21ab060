//! SASL's DIGEST-MD5 (RFC 2831). Hadoop's password is always the base64 of a secret.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};

use super::seal::Seal;
use crate::{RemoteError, exception};

const PLAIN: &str = "auth";
const PRIVATE: &str = "auth-conf";

/// A server's first message.
pub struct Challenge {
    nonce: String,
    /// The one quality of protection on offer.
    quality: &'static str,
}

/// A client's answer to a [`Challenge`].
pub struct Answer(Fields);

/// What both sides know once the client has answered.
pub struct Agreement {
    /// The server's last message, which shows that it knows the password too.
    pub proof: Vec<u8>,
    pub seal: Option<Seal>,
}

impl Challenge {
    pub fn random(private: bool) -> Self {
        Self { nonce: nonce(), quality: if private { PRIVATE } else { PLAIN } }
    }

    pub fn encode(&self) -> Vec<u8> {
        let Self { nonce, quality } = self;
        let cipher = if *quality == PRIVATE { r#"cipher="3des","# } else { "" };
        format!(
            r#"realm="default",nonce="{nonce}",qop="{quality}",charset=utf-8,{cipher}algorithm=md5-sess"#
        )
        .into()
    }

    /// Checks that the client knows `secret`.
    pub fn verify(&self, Answer(fields): &Answer, secret: &[u8]) -> Result<Agreement, RemoteError> {
        if fields.quality() != self.quality {
            return Err(refusal(&format!("this server needs the protection {}", self.quality)));
        }
        let key = fields.session_key(&BASE64_STANDARD.encode(secret));
        let (expected, given) = (fields.digest(&key, "AUTHENTICATE"), fields.get("response"));
        // Comparing hashes takes a time that says nothing about the expected value.
        if fields.get("nonce") != self.nonce || Md5::digest(expected) != Md5::digest(given) {
            return Err(refusal("the token's password is wrong: get another with `howdah login`"));
        }
        Ok(fields.agreement(&key, Seal::for_server))
    }
}

impl Answer {
    pub fn parse(bytes: &[u8]) -> Result<Self, RemoteError> {
        Fields::parse(bytes).map(Self)
    }

    pub fn user(&self) -> &str {
        self.0.get("username")
    }
}

/// A client's answer to `challenge`. It takes privacy where that is on offer.
pub fn answer(
    challenge: &[u8],
    user: &str,
    secret: &[u8],
    uri: &str,
) -> Result<(Vec<u8>, Agreement), RemoteError> {
    let challenge = Fields::parse(challenge)?;
    let private = challenge.get("qop").split(',').any(|quality| quality.trim() == PRIVATE);
    let text = format!(
        r#"charset=utf-8,username="{user}",realm="{}",nonce="{}",nc=00000001,cnonce="{}",digest-uri="{uri}",qop={}"#,
        challenge.get("realm"),
        challenge.get("nonce"),
        nonce(),
        if private { "auth-conf,cipher=3des" } else { PLAIN },
    );
    let fields = Fields::parse(text.as_bytes())?;
    let key = fields.session_key(&BASE64_STANDARD.encode(secret));
    let answer = format!("{text},response={}", fields.digest(&key, "AUTHENTICATE"));
    Ok((answer.into(), fields.agreement(&key, Seal::for_client)))
}

struct Fields(HashMap<String, String>);

impl Fields {
    fn parse(bytes: &[u8]) -> Result<Self, RemoteError> {
        let malformed = || refusal("malformed DIGEST-MD5 message");
        let mut rest = str::from_utf8(bytes).map_err(|_| malformed())?;
        let mut fields = HashMap::new();
        while let Some((name, tail)) = rest.split_once('=') {
            let value;
            (value, rest) = match tail.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').ok_or_else(malformed)?,
                None => tail.split_once(',').unwrap_or((tail, "")),
            };
            fields.insert(name.trim_matches([',', ' ']).to_owned(), value.to_owned());
        }
        Ok(Self(fields))
    }

    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn quality(&self) -> &str {
        self.0.get("qop").map_or(PLAIN, String::as_str)
    }

    /// The RFC's H(A1).
    fn session_key(&self, password: &str) -> [u8; 16] {
        let [user, realm, nonce, client_nonce] =
            ["username", "realm", "nonce", "cnonce"].map(|name| self.get(name));
        // Java sends this on block streams. It counts in the digest, and gives no right.
        let acting = self.0.get("authzid").map(|name| format!(":{name}")).unwrap_or_default();
        let key = Md5::new()
            .chain_update(Md5::digest(format!("{user}:{realm}:{password}")))
            .chain_update(format!(":{nonce}:{client_nonce}{acting}"));
        key.finalize().into()
    }

    fn digest(&self, key: &[u8], method: &str) -> String {
        let [nonce, count, client_nonce, uri] =
            ["nonce", "nc", "cnonce", "digest-uri"].map(|name| self.get(name));
        let (key, quality) = (hex::encode(key), self.quality());
        let body = if quality == PLAIN { "" } else { ":00000000000000000000000000000000" };
        let request = hex::encode(Md5::digest(format!("{method}:{uri}{body}")));
        let all = format!("{key}:{nonce}:{count}:{client_nonce}:{quality}:{request}");
        hex::encode(Md5::digest(all))
    }

    fn agreement(&self, key: &[u8], seal: fn(&[u8]) -> Seal) -> Agreement {
        Agreement {
            proof: format!("rspauth={}", self.digest(key, "")).into(),
            seal: (self.quality() == PRIVATE).then(|| seal(key)),
        }
    }
}

fn nonce() -> String {
    BASE64_STANDARD.encode(howdah_host::random::random::<[u8; 24]>())
}

fn refusal(message: &str) -> RemoteError {
    RemoteError::new(exception::INVALID_TOKEN, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_match_the_example_in_the_rfc() {
        let fields = Fields::parse(
            br#"username="chris",realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",nc=00000001,cnonce="OA6MHXh6VqTrRk",digest-uri="imap/elwood.innosoft.com""#,
        )
        .unwrap();
        let key = fields.session_key("secret");
        assert_eq!(fields.digest(&key, "AUTHENTICATE"), "d388dad90d4bbd760a152321f2143af7");
        assert_eq!(fields.digest(&key, ""), "ea40f60335c427b5527b84dbabcdfffd");
    }

    #[test]
    fn an_answer_to_another_challenge_or_with_less_protection_is_refused() {
        let challenge = Challenge::random(false);
        let (bytes, agreed) = answer(&challenge.encode(), "ann", b"pw", "/default").unwrap();
        let answer = Answer::parse(&bytes).unwrap();
        assert_eq!(challenge.verify(&answer, b"pw").unwrap().proof, agreed.proof);
        assert!(Challenge::random(false).verify(&answer, b"pw").is_err());
        assert!(Challenge { quality: PRIVATE, ..challenge }.verify(&answer, b"pw").is_err());
    }
}
