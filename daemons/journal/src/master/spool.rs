//! Takes a checkpoint's bytes from a master that holds its state's lock, and never lets it wait
//! long for the disk: a small state stays in memory, and a thread writes a large one.

use std::{
    io::{self, Write},
    mem,
    path::PathBuf,
    sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    thread::{self, JoinHandle},
    time::Duration,
};

use tokio_util::sync::CancellationToken;

use super::file::Draft;

const CHUNK_BYTES: usize = 4 << 20;
const RECHECK: Duration = Duration::from_millis(20);
/// A disk that has taken no chunk in 30 s hangs.
const RECHECKS: u32 = 1500;

pub(super) struct Spool {
    path: PathBuf,
    chunk: Vec<u8>,
    scribe: Option<Scribe>,
    give_way: CancellationToken,
}

/// The thread that writes full chunks, and hands their buffers back.
struct Scribe {
    full: Sender<Vec<u8>>,
    emptied: Receiver<Vec<u8>>,
    thread: JoinHandle<io::Result<Draft>>,
}

impl Spool {
    /// Writes fail once `give_way` is cancelled.
    pub fn new(path: PathBuf, give_way: CancellationToken) -> Self {
        Self { path, chunk: Vec::new(), scribe: None, give_way }
    }

    /// Waits for the disk to take the rest.
    pub fn finish(self) -> io::Result<Draft> {
        let mut draft = match self.scribe {
            Some(Scribe { full, thread, .. }) => {
                drop(full);
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?
            }
            None => Draft::create(&self.path)?,
        };
        draft.write_all(&self.chunk)?;
        Ok(draft)
    }

    fn check(&self) -> io::Result<()> {
        match self.give_way.is_cancelled() {
            true => Err(io::Error::other("it gave way to an election or a shutdown")),
            false => Ok(()),
        }
    }

    fn hand_over(&mut self) -> io::Result<()> {
        let scribe = match &mut self.scribe {
            Some(scribe) => scribe,
            none => none.insert(Scribe::start(self.path.clone())?),
        };
        // If the thread has failed, `finish` says why.
        let _ = scribe.full.send(mem::take(&mut self.chunk));
        for _ in 0..RECHECKS {
            match scribe.emptied.recv_timeout(RECHECK) {
                Ok(buffer) => {
                    self.chunk = buffer;
                    return Ok(());
                }
                Err(RecvTimeoutError::Timeout) if !self.give_way.is_cancelled() => {}
                Err(_) => break,
            }
        }
        self.check()?;
        Err(io::Error::other("the disk takes no more"))
    }
}

impl Scribe {
    fn start(path: PathBuf) -> io::Result<Self> {
        let ((full, chunks), (give_back, emptied)) = (channel::<Vec<u8>>(), channel());
        // With a second buffer, the state is encoded while the disk works.
        let _ = give_back.send(Vec::new());
        let write = move || {
            let mut draft = Draft::create(&path)?;
            for mut chunk in chunks {
                draft.write_all(&chunk)?;
                chunk.clear();
                let _ = give_back.send(chunk);
            }
            Ok(draft)
        };
        Ok(Self {
            full,
            emptied,
            thread: thread::Builder::new().name("checkpoint".into()).spawn(write)?,
        })
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.check()?;
        if self.chunk.len() >= CHUNK_BYTES {
            self.hand_over()?;
        }
        self.chunk.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
