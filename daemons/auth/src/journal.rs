//! Keeps a guard's book in its master's log and checkpoints, beside the master's own state.

use std::{
    io::{self, BufRead, Read, Write},
    sync::Arc,
    time::Duration,
};

use howdah_journal::{Gate, Room, StateMachine, TxId, Writer};
use howdah_runtime::{ClusterId, clock::now_ms, disk::Format};
use howdah_wire::{RemoteError, exception};
use prost::Message;
use tokio::time::sleep;

use crate::{
    Guard, Issuer, Result,
    book::Book,
    denied,
    keys::{ROTATE_AFTER_MS, next_key},
    proto::{self, entry::Kind as Entry},
};

/// Starts each of our records. No protobuf message starts with it.
const MARK: u8 = 0;
const BOOK: Format = Format { magic: *b"HOWDBOOK", version: 1 };
const CHORES_EVERY: Duration = Duration::from_secs(10 * 60);
const MAX_KEYS: usize = 100;

fn is_book_record(record: &[u8]) -> bool {
    record.first() == Some(&MARK)
}

/// Reads the guard's part of a checkpoint, and returns it without the tokens and the block keys.
pub fn without_secrets(checkpoint: &mut dyn BufRead) -> io::Result<Vec<u8>> {
    let mut policy = Vec::new();
    read_book(checkpoint, |entry| {
        let kind = proto::Entry::decode(entry)?.kind;
        policy.extend(kind.filter(|it| matches!(it, Entry::SetPolicy(_))));
        Ok(())
    })?;
    let mut book = Vec::new();
    write_book(&mut book, policy.into_iter()).map(|()| book)
}

fn write_book(out: &mut dyn Write, entries: impl Iterator<Item = Entry>) -> io::Result<()> {
    out.write_all(&BOOK.header())?;
    for entry in entries.map(encode).chain([Vec::new()]) {
        out.write_all(&(entry.len() as u32).to_le_bytes())?;
        out.write_all(&entry)?;
    }
    Ok(())
}

/// After the header, each entry has its length before it, and a length of 0 ends them.
fn read_book(
    input: &mut dyn BufRead,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut header = [0; Format::HEADER_BYTES];
    input.read_exact(&mut header)?;
    BOOK.check(&header)?;
    loop {
        let (mut length, mut bytes) = ([0; 4], Vec::new());
        input.read_exact(&mut length)?;
        match u64::from(u32::from_le_bytes(length)) {
            0 => return Ok(()),
            length if input.take(length).read_to_end(&mut bytes)? as u64 == length => take(&bytes)?,
            _ => return Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

fn apply(book: &mut Book, entry: &[u8]) -> io::Result<()> {
    let unknown = "an entry about access is of a kind that only a later version knows";
    let entry = proto::Entry::decode(entry)?.kind.ok_or_else(|| io::Error::other(unknown))?;
    book.apply(entry).map_err(io::Error::other)
}

fn encode(entry: Entry) -> Vec<u8> {
    proto::Entry { kind: Some(entry) }.encode_to_vec()
}

impl Guard {
    /// What to give the journal in place of `machine`.
    pub fn around(self: &Arc<Self>, machine: Arc<dyn StateMachine>) -> Arc<dyn StateMachine> {
        let guard = self.clone();
        howdah_host::task::spawn(async move {
            loop {
                sleep(CHORES_EVERY).await;
                guard.do_chores();
            }
        });
        Arc::new(Guarded { guard: self.clone(), machine })
    }

    pub(crate) fn is_active(&self) -> bool {
        self.writer.lock().as_ref().is_some_and(|writer| writer.check_lease().is_ok())
    }

    /// Makes the entries that `decide` gives, and returns once a majority has them on disk.
    pub(crate) async fn commit(
        &self,
        decide: impl FnOnce(&Book) -> Result<Vec<Entry>>,
    ) -> Result<()> {
        self.append(decide)?.pass().await.map_err(|_| standby())
    }

    fn append(&self, decide: impl FnOnce(&Book) -> Result<Vec<Entry>>) -> Result<Gate> {
        let writer = self.writer.lock();
        let writer = writer.as_ref().ok_or_else(standby)?;
        let entries = decide(&self.book.read())?;
        if !entries.is_empty() && writer.room() == Room::Spent {
            return Err(RemoteError::new(exception::RETRIABLE, "The JournalNodes' disks are full"));
        }
        for entry in entries {
            let applied = self.book.write().apply(entry.clone());
            applied.map_err(|cause| RemoteError::new(exception::ILLEGAL_ARGUMENT, cause))?;
            writer.append(&[&[MARK], &encode(entry)[..]].concat());
        }
        self.share_keys();
        Ok(writer.gate())
    }

    pub(crate) async fn rotate_keys(&self) -> Result<()> {
        let Issuer::NameNode { namespace } = &self.issuer else {
            return Err(denied("Only NameNodes have block keys"));
        };
        let rotate = |book: &Book| match book.keys.len() {
            MAX_KEYS.. => Err(denied(format!("There may be {MAX_KEYS} block keys at a time"))),
            _ => Ok(vec![Entry::AddKey(next_key(&book.keys, namespace, now_ms()))]),
        };
        self.commit(rotate).await
    }

    fn do_chores(&self) {
        let now_ms = now_ms();
        let chores = |book: &Book| {
            let mut entries =
                Vec::from_iter(book.has_expired(now_ms).then_some(Entry::Sweep(now_ms)));
            if let Issuer::NameNode { namespace } = &self.issuer
                && book.keys.iter().all(|key| key.signs_from_ms + ROTATE_AFTER_MS <= now_ms)
            {
                entries.push(Entry::AddKey(next_key(&book.keys, namespace, now_ms)));
            }
            Ok(entries)
        };
        // A standby has none.
        let _ = self.append(chores);
    }

    /// A key that never commits does no harm: it only ever signed for DataNodes that got it.
    fn share_keys(&self) {
        let book = self.book.read();
        if *self.key_list.borrow() != book.keys {
            self.keys.learn(&book.keys);
            self.key_list.send_replace(book.keys.clone());
        }
    }
}

fn standby() -> RemoteError {
    RemoteError::new(exception::STANDBY, "Operation is not supported in state standby")
}

struct Guarded {
    guard: Arc<Guard>,
    machine: Arc<dyn StateMachine>,
}

impl StateMachine for Guarded {
    fn load(
        &self,
        cluster: &ClusterId,
        mut checkpoint: Option<&mut dyn BufRead>,
    ) -> io::Result<()> {
        let mut book = Book::new(self.guard.security.superusers.clone());
        if let Some(input) = &mut checkpoint {
            read_book(input, |entry| apply(&mut book, entry))?;
        }
        self.guard.keys.forget();
        self.guard.keys.learn(&book.keys);
        *self.guard.book.write() = book;
        self.guard.share_keys();
        self.machine.load(cluster, checkpoint)
    }

    fn apply(&self, id: TxId, record: &[u8]) -> io::Result<()> {
        if !is_book_record(record) {
            return self.machine.apply(id, record);
        }
        apply(&mut self.guard.book.write(), &record[1..])?;
        self.guard.share_keys();
        Ok(())
    }

    fn save(&self, out: &mut dyn Write, cut: &mut dyn FnMut()) -> io::Result<()> {
        // Held until the master's cut, so that both parts are of one moment.
        let mut order = Some(self.guard.writer.lock());
        write_book(out, self.guard.book.read().entries())?;
        self.machine.save(out, &mut || {
            cut();
            order.take();
        })
    }

    fn activate(&self, writer: Writer) {
        *self.guard.writer.lock() = Some(writer.clone());
        self.guard.do_chores();
        self.machine.activate(writer);
    }

    fn skip_lost_records(&self) -> io::Result<()> {
        // A revocation may be among them.
        self.guard.book.write().drop_tokens();
        self.machine.skip_lost_records()
    }

    fn deactivate(&self) {
        *self.guard.writer.lock() = None;
        self.machine.deactivate();
    }
}

#[cfg(test)]
mod released {
    use howdah_wire::Token;

    use super::*;

    /// A checkpoint, and a token that is in it. `make.sh` in the same folder writes them.
    const CHECKPOINT: &[u8] =
        include_bytes!("../../../cli/tests/storage/released/c601035.checkpoint");
    const TOKEN: &str = include_str!("../../../cli/tests/storage/released/c601035.token");

    #[test]
    fn the_tokens_and_keys_of_c601035_are_read() {
        let start = CHECKPOINT.windows(8).position(|bytes| bytes == BOOK.magic).unwrap();
        let mut book = Book::new(Vec::new());
        read_book(&mut &CHECKPOINT[start..], |entry| apply(&mut book, entry)).unwrap();
        let token = Token::from_url_string(TOKEN.trim()).unwrap();
        // The first key was made just before the token.
        let then_ms = book.keys[0].signs_from_ms;
        let (pass, user) = book.find(&token.identifier, then_ms).unwrap();
        assert_eq!((user.name.as_str(), &pass.password), ("ada", &token.password));
    }
}
