//! A user, who works on the files in a home of its own, one operation at a time.

mod reading;
mod reshaping;
mod writing;

use std::collections::BTreeMap;

use howdah_client::Error;
use howdah_wire::exception;
use tokio::time::sleep;

use self::writing::Writer;
use crate::{
    model::{File, is_in_snapshot},
    plan::{any_of, millis, one_in, one_of},
    world::{Client, World},
};

const MAX_FILES: usize = 4;
const MAX_SNAPSHOTS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Create,
    /// Creates, writes and closes.
    Put,
    Write,
    Hflush,
    Hsync,
    Close,
    Abandon,
    /// Takes a file from a writer that goes on writing.
    Usurp,
    RecoverLease,
    SetReplication,
    Append,
    Truncate,
    Concat,
    Rename,
    Delete,
    Snapshot,
    Read,
    Fsck,
    FsckDelete,
}

impl Operation {
    /// Those that others depend on are listed more than once.
    pub const ALL: [Self; 24] = {
        use Operation::*;
        [
            Put,
            Put,
            Write,
            Hflush,
            Hsync,
            Hsync,
            Close,
            Close,
            Abandon,
            Usurp,
            RecoverLease,
            RecoverLease,
            SetReplication,
            SetReplication,
            Append,
            Truncate,
            Concat,
            Rename,
            Delete,
            Snapshot,
            Read,
            Fsck,
            FsckDelete,
            FsckDelete,
        ]
    };
}

#[derive(Clone, Copy)]
pub struct Home(pub usize);

impl Home {
    pub fn path(self) -> String {
        format!("/home-{}", self.0)
    }

    pub fn snapshot_root(self) -> String {
        self.path() + "/kept"
    }

    /// Those that hold files.
    pub fn directories(self) -> [String; 3] {
        ["/kept/a", "/kept/b", "/loose"].map(|name| self.path() + name)
    }
}

pub struct User<'a> {
    world: &'a World,
    pub home: Home,
    client: Client,
    writers: BTreeMap<String, Writer>,
}

/// What became of a call.
pub enum Outcome<T> {
    Done(T),
    Refused(Error),
    /// It may have been applied, or may yet be.
    Unknown,
}

impl<T> From<Result<T, Error>> for Outcome<T> {
    fn from(result: Result<T, Error>) -> Self {
        match result.inspect_err(|error| tracing::info!("failed: {error}")) {
            Ok(answer) => Self::Done(answer),
            Err(Error::Io(_)) => Self::Unknown,
            Err(error) if error.is(exception::STANDBY) || error.is(exception::RETRIABLE) => {
                Self::Unknown
            }
            Err(error) => Self::Refused(error),
        }
    }
}

impl<'a> User<'a> {
    pub fn new(world: &'a World, number: usize) -> Self {
        let client = world.client(&format!("user-{number}"), number);
        Self { world, home: Home(number), client, writers: BTreeMap::new() }
    }

    /// Returns when the storm is over, with its open files still open.
    pub async fn work(mut self) -> Self {
        let (world, process) = (self.world, self.client.process.clone());
        while !world.storm_over.is_cancelled() {
            let operations = (0..8).map(|_| one_of(world.plan.operations.iter().copied()));
            if let Some((operation, path)) =
                { operations }.find_map(|it| Some((it, self.target(it)?)))
            {
                world.check_replicas();
                world.operations.update(|count| count + 1);
                process.lend(self.perform(operation, &path)).await;
            }
            if one_in(2) {
                sleep(millis(0..=world.plan.operation_gap_ms)).await;
            }
        }
        self
    }

    /// The paths in the model below its home, those in snapshots too.
    pub fn paths(&self, is_wanted: impl Fn(&str, &File) -> bool) -> Vec<String> {
        let (model, home) = (self.world.model.borrow(), self.home.path());
        let files = model.files.iter().filter(|(path, _)| path.starts_with(&home));
        files.filter(|(path, file)| is_wanted(path, file)).map(|(path, _)| path.clone()).collect()
    }

    /// A path that the operation can be tried on.
    fn target(&self, operation: Operation) -> Option<String> {
        use Operation::*;
        let live = |is_wanted: &dyn Fn(&str, &File) -> bool| {
            self.paths(|path, file| !is_in_snapshot(path) && is_wanted(path, file))
        };
        let is_written = |path: &str| self.writers.contains_key(path);
        match operation {
            Create | Put => (live(&|_, _| true).len() < MAX_FILES).then(|| self.new_path()),
            Write | Hflush | Hsync | Close | Abandon | Usurp => {
                any_of(self.writers.keys().cloned())
            }
            RecoverLease => any_of(live(&|_, file| file.is_open && !file.is_doubtful))
                .filter(|path| !is_written(path) || one_in(4)),
            Append | Truncate | Concat => any_of(live(&|_, it| !it.is_open && !it.is_doubtful)),
            SetReplication | Rename | Delete => any_of(live(&|_, _| true)),
            Read => any_of(self.paths(|_, _| true)),
            Snapshot => Some(self.home.snapshot_root()),
            Fsck | FsckDelete => Some(self.home.path()),
        }
    }

    pub async fn perform(&mut self, operation: Operation, path: &str) {
        tracing::info!("{operation:?} {path}");
        match operation {
            Operation::Create => {
                self.create(path).await;
                self.write(path, one_of([None, Some(false), Some(true), Some(true)])).await;
            }
            Operation::Put => {
                self.create(path).await;
                self.write(path, None).await;
                self.close(path).await;
            }
            Operation::Append => self.extend(path).await,
            Operation::Write => self.write(path, None).await,
            Operation::Hflush => self.write(path, Some(false)).await,
            Operation::Hsync => self.write(path, Some(true)).await,
            Operation::Close => self.close(path).await,
            Operation::Abandon => drop(self.writers.remove(path)),
            Operation::Usurp => self.usurp(path).await,
            Operation::RecoverLease => drop(self.recover(path).await),
            Operation::SetReplication => self.set_replication(path).await,
            Operation::Truncate => {
                self.truncate(path).await;
                // A file is often cut back in order to write its end again.
                if one_in(2) && !self.paths(|it, file| it == path && !file.is_open).is_empty() {
                    self.extend(path).await;
                }
            }
            Operation::Concat => self.concat(path).await,
            Operation::Rename => self.rename(path).await,
            Operation::Delete => self.delete(path).await,
            Operation::Snapshot => self.make_or_delete_snapshot().await,
            Operation::Read => drop(self.read(path).await),
            Operation::Fsck => drop(self.fsck(false).await),
            Operation::FsckDelete => drop(self.fsck(true).await),
        }
    }

    async fn extend(&mut self, path: &str) {
        self.append(path).await;
        self.write(path, one_in(2).then_some(true)).await;
        if one_in(2) {
            self.close(path).await;
        }
    }

    pub fn new_path(&self) -> String {
        // Most are in one directory, where they can be concatenated.
        let directory = &self.home.directories()[one_of([0, 0, 0, 0, 1, 2])];
        format!("{directory}/f{}", self.world.model.borrow_mut().number())
    }

    /// Judges the answer to a call on files that the model has.
    fn judge<T>(&self, path: &str, result: Result<T, Error>) -> Outcome<T> {
        let outcome = result.into();
        match &outcome {
            Outcome::Done(_) => self.world.acknowledged.notify_waiters(),
            Outcome::Refused(error) => {
                assert!(!error.is(exception::FILE_NOT_FOUND), "a file is gone: {path}: {error}")
            }
            Outcome::Unknown => self.world.model.borrow_mut().is_partial = true,
        }
        outcome
    }
}
