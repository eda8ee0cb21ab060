//! The connection between a task and its master, which carries settings and samples of the data.
//!
//! Each end sends a random number. Each direction then has a key, made of both numbers and the job's
//! secret, and each message is JSON sealed with it, after its length. So only the job's own
//! processes can read, write or replay anything.

use std::io;

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    hkdf::{HKDF_SHA256, Salt},
};
use howdah_wire::net::{OwnedReadHalf, OwnedWriteHalf, TcpStream};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[derive(Clone, Copy)]
pub(crate) enum End {
    Master,
    Task,
}

pub(crate) struct Half<S> {
    socket: S,
    key: LessSafeKey,
    messages: u64,
}

pub(crate) type Receiver = Half<OwnedReadHalf>;
pub(crate) type Sender = Half<OwnedWriteHalf>;

pub(crate) async fn open(
    mut socket: TcpStream,
    secret: &[u8],
    end: End,
) -> io::Result<(Receiver, Sender)> {
    let (own, mut other) = (rand::random::<[u8; 16]>(), [0; 16]);
    socket.write_all(&own).await?;
    socket.read_exact(&mut other).await?;
    let (salt, [inward, outward]) = match end {
        End::Master => ([own, other], ["up", "down"]),
        End::Task => ([other, own], ["down", "up"]),
    };
    let root = Salt::new(HKDF_SHA256, salt.as_flattened()).extract(secret);
    let key = |direction: &str| {
        let label = [direction.as_bytes()];
        let bytes = root.expand(&label, &AES_256_GCM).expect("a key is short enough for HKDF");
        LessSafeKey::new(UnboundKey::from(bytes))
    };
    let (reader, writer) = socket.into_split();
    Ok((
        Half { socket: reader, key: key(inward), messages: 0 },
        Half { socket: writer, key: key(outward), messages: 0 },
    ))
}

impl<S> Half<S> {
    fn next_nonce(&mut self) -> Nonce {
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&self.messages.to_le_bytes());
        self.messages += 1;
        Nonce::assume_unique_for_key(nonce)
    }
}

impl Sender {
    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let (nonce, mut body) = (self.next_nonce(), serde_json::to_vec(message)?);
        self.key
            .seal_in_place_append_tag(nonce, Aad::empty(), &mut body)
            .map_err(io::Error::other)?;
        self.socket.write_all(&[&(body.len() as u64).to_be_bytes(), &body[..]].concat()).await
    }
}

impl Receiver {
    pub async fn receive<T: DeserializeOwned>(&mut self, max_bytes: u64) -> io::Result<T> {
        let (nonce, mut body) = (self.next_nonce(), Vec::new());
        let len = self.socket.read_u64().await?;
        (&mut self.socket).take(len.min(max_bytes)).read_to_end(&mut body).await?;
        let foreign = |_| io::Error::other("a message is too long, or not this job's");
        Ok(serde_json::from_slice(
            self.key.open_in_place(nonce, Aad::empty(), &mut body).map_err(foreign)?,
        )?)
    }

    /// For an end that expects no more messages.
    pub async fn closed(&mut self) {
        let _ = self.socket.read_u8().await;
    }
}

#[cfg(test)]
mod tests {
    use howdah_wire::net::TcpListener;

    use super::*;

    async fn carry(secret: &[u8], max_bytes: u64) -> io::Result<[String; 2]> {
        let listener = TcpListener::bind(([127, 0, 0, 1], 0).into())?;
        let (task, master) = (
            TcpStream::connect(&listener.local_addr()?.to_string()).await?,
            listener.accept().await?.0,
        );
        let ((_, mut sender), (mut receiver, _)) =
            tokio::try_join!(open(task, secret, End::Task), open(master, b"ours", End::Master))?;
        sender.send(&"one").await?;
        sender.send(&"two").await?;
        Ok([receiver.receive(max_bytes).await?, receiver.receive(max_bytes).await?])
    }

    #[tokio::test]
    async fn only_the_jobs_own_messages_arrive() {
        assert_eq!(carry(b"ours", 100).await.unwrap(), ["one", "two"]);
        assert!(carry(b"theirs", 100).await.is_err());
        assert!(carry(b"ours", 10).await.is_err());
    }
}
