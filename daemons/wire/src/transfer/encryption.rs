//! Encrypted block streams: a DIGEST-MD5 exchange hands the client a pair of keys for AES-CTR.

use std::io;

use aws_lc_rs::cipher::{AES_128, EncryptingKey, EncryptionContext, UnboundCipherKey};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::Link;
use crate::{
    hdfs::{
        CipherOption, CipherSuite, DataEncryptionKey, DataTransferEncryptorMessage as Step,
        data_transfer_encryptor_message::Outcome,
    },
    sasl::{
        Layer,
        digest::{self, Agreement, Answer, Challenge},
    },
    writable::invalid,
};

const MAGIC: [u8; 4] = 0xDEAD_BEEF_u32.to_be_bytes();
const BLOCK_BYTES: usize = 16;

/// One direction's cipher. Encrypting and decrypting are the same.
pub(super) struct Keystream {
    key: EncryptingKey,
    iv: u128,
    position: u64,
}

impl Keystream {
    fn new(key: &[u8], iv: &[u8]) -> io::Result<Box<Self>> {
        let key = UnboundCipherKey::new(&AES_128, key).and_then(EncryptingKey::ctr);
        let iv = u128::from_be_bytes(iv.try_into().map_err(invalid)?);
        Ok(Box::new(Self { key: key.map_err(invalid)?, iv, position: 0 }))
    }

    pub fn apply(&mut self, bytes: &mut [u8]) {
        let used = self.position as usize % BLOCK_BYTES;
        let (head, rest) =
            bytes.split_at_mut(((BLOCK_BYTES - used) % BLOCK_BYTES).min(bytes.len()));
        let mut block = [0; BLOCK_BYTES];
        block[used..][..head.len()].copy_from_slice(head);
        self.apply_from_block(&mut block, head.len());
        head.copy_from_slice(&block[used..][..head.len()]);
        self.apply_from_block(rest, rest.len());
    }

    /// `bytes` start with the block that holds the position, which then moves on by `count`.
    fn apply_from_block(&mut self, bytes: &mut [u8], count: usize) {
        let counter = self.iv.wrapping_add((self.position / BLOCK_BYTES as u64).into());
        let context = EncryptionContext::Iv128(counter.to_be_bytes().into());
        self.key.less_safe_encrypt(bytes, context).expect("a counter takes any length");
        self.position += count as u64;
    }
}

impl Link {
    /// The client's side of the exchange.
    pub(super) async fn encrypt(&mut self, key: &DataEncryptionKey) -> io::Result<()> {
        self.send_bytes(&MAGIC[..]).await?;
        self.send(&step(Vec::new(), None)).await?;
        let user = format!("{} {} {}", key.key_id, key.pool, BASE64_STANDARD.encode(&key.nonce));
        let challenge = self.next_step().await?;
        let (answer, Agreement { proof, seal }) =
            digest::answer(challenge.payload(), &user, &key.secret, "hdfs/0").map_err(invalid)?;
        self.send(&step(answer, Some(aes()))).await?;
        let mut last = self.next_step().await?;
        let (Some(mut seal), Some(keys), true) =
            (seal, last.ciphers.pop(), last.payload() == proof)
        else {
            return Err(invalid("the DataNode did not agree on AES keys"));
        };
        self.outbox.cipher = Some(Keystream::new(&seal.unwrap(keys.in_key())?, keys.in_iv())?);
        self.inbox.decrypt_with(Keystream::new(&seal.unwrap(keys.out_key())?, keys.out_iv())?);
        Ok(())
    }

    /// The DataNode's side. `secret_of` knows the secret for a key's id and nonce, while that is valid.
    pub async fn accept_encryption(
        &mut self,
        secret_of: impl FnOnce(u32, &[u8]) -> Option<Vec<u8>>,
    ) -> io::Result<()> {
        let outcome = self.hand_out_keys(secret_of).await;
        if let Err(error) = &outcome {
            // This makes Java fetch another key.
            let is_stale = error.kind() == io::ErrorKind::NotFound;
            let status = if is_stale { Outcome::ErrorUnknownKey } else { Outcome::Error }.into();
            self.send(&Step { status, message: Some(error.to_string()), ..Step::default() })
                .await?;
        }
        outcome
    }

    async fn hand_out_keys(
        &mut self,
        secret_of: impl FnOnce(u32, &[u8]) -> Option<Vec<u8>>,
    ) -> io::Result<()> {
        if self.inbox.bytes().await? != MAGIC {
            return Err(invalid("this DataNode takes only encrypted streams"));
        }
        self.next_step().await?;
        let challenge = Challenge::random(true);
        self.send(&step(challenge.encode(), None)).await?;
        let reply = self.next_step().await?;
        let answer = Answer::parse(reply.payload()).map_err(invalid)?;
        let secret = key_in(answer.user()).and_then(|(id, nonce)| secret_of(id, &nonce));
        let unknown = || io::Error::new(io::ErrorKind::NotFound, "the encryption key is unknown");
        let Agreement { proof, seal } =
            challenge.verify(&answer, &secret.ok_or_else(unknown)?).map_err(invalid)?;
        let seal = seal.filter(|_| reply.ciphers.iter().any(|cipher| cipher.suite == aes().suite));
        let mut seal = seal.ok_or_else(|| {
            invalid("set dfs.encrypt.data.transfer.cipher.suites to AES/CTR/NoPadding")
        })?;
        let [in_key, in_iv, out_key, out_iv]: [[u8; BLOCK_BYTES]; 4] =
            howdah_host::random::random();
        let keys = CipherOption {
            in_key: Some(seal.wrap(&in_key)?),
            in_iv: Some(in_iv.into()),
            out_key: Some(seal.wrap(&out_key)?),
            out_iv: Some(out_iv.into()),
            ..aes()
        };
        self.send(&step(proof, Some(keys))).await?;
        self.outbox.cipher = Some(Keystream::new(&out_key, &out_iv)?);
        self.inbox.decrypt_with(Keystream::new(&in_key, &in_iv)?);
        Ok(())
    }

    async fn next_step(&mut self) -> io::Result<Step> {
        let step: Step = self.inbox.message().await?;
        match step.status() {
            Outcome::Success => Ok(step),
            _ => Err(io::Error::new(io::ErrorKind::PermissionDenied, step.message())),
        }
    }
}

fn step(payload: Vec<u8>, cipher: Option<CipherOption>) -> Step {
    Step { payload: Some(payload), ciphers: cipher.into_iter().collect(), ..Step::default() }
}

fn aes() -> CipherOption {
    CipherOption { suite: CipherSuite::AesCtrNopadding.into(), ..CipherOption::default() }
}

/// The user's name is the key's id, its pool and its nonce.
fn key_in(user: &str) -> Option<(u32, Vec<u8>)> {
    let (id, nonce) = (user.split_once(' ')?.0, user.rsplit_once(' ')?.1);
    Some((id.parse().ok()?, BASE64_STANDARD.decode(nonce).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keystream_is_nists_however_it_is_cut() {
        let [key, iv, plain, encrypted] = [
            "2b7e151628aed2a6abf7158809cf4f3c",
            "f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff",
            "6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51",
            "874d6191b620e3261bef6864990db6ce9806f66b7970fdff8617187bb9fffdff",
        ]
        .map(|text| hex::decode(text).unwrap());
        for piece in 1..=plain.len() {
            let (mut stream, mut bytes) = (Keystream::new(&key, &iv).unwrap(), plain.clone());
            bytes.chunks_mut(piece).for_each(|piece| stream.apply(piece));
            assert_eq!(bytes, encrypted);
        }
    }
}
