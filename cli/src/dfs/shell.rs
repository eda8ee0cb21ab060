//! What all verbs share: finding the paths that arguments name, printing, and counting failures.

use std::{
    cell::{Cell, RefCell},
    fmt::Display,
    io::{self, BufWriter, IsTerminal, Stdout, Write},
    process::ExitCode,
};

use howdah_client::{
    Config, Error, Hdfs,
    path::{self, Uri},
};
use howdah_runtime::remark;
use howdah_wire::{RemoteError, exception, hdfs::FileStatus};
use jiff::Timestamp;
use percent_encoding::percent_encode_byte;

use super::{
    files::{Files, LOCAL},
    words::{GenericOptions, Words},
};
use crate::{Target, login, output::say};

pub enum Failure {
    /// Ends the command, with its usage.
    Usage(String),
    /// Fails one path. The others still get their turn.
    Path(String),
    /// Nobody reads our output any more.
    Output(io::Error),
}

pub struct Shell {
    pub hdfs: Hdfs,
    pub files: Files,
    verb: String,
    out: RefCell<BufWriter<Stdout>>,
    interactive: bool,
    code: Cell<u8>,
}

/// A path that an argument names.
#[derive(Clone)]
pub struct Item {
    /// In the form that the user typed.
    pub shown: String,
    /// Whole: `hdfs://NAME/...` or `file:/...`.
    pub path: String,
    pub status: Option<FileStatus>,
}

impl Shell {
    pub async fn connect(
        verb: &str,
        options: GenericOptions,
        target: &Target,
    ) -> anyhow::Result<Self> {
        let mut config = match target.conf_dir().await {
            Err(_) if target.cluster.is_none() && options.names_a_cluster() => Config::default(),
            dir => Config::load(&dir?)?,
        };
        options.apply(&mut config)?;
        let hdfs = Hdfs::new(&config, &login::hdfs_identity(target, &config).await?)?;
        Ok(Self {
            files: Files::new(hdfs.clone()),
            hdfs,
            verb: verb.to_owned(),
            out: RefCell::new(BufWriter::with_capacity(64 << 10, io::stdout())),
            interactive: io::stdout().is_terminal(),
            code: Cell::new(0),
        })
    }

    /// Runs a command that has no verbs, from its words to its exit code.
    pub async fn run(
        name: &str,
        usage: &str,
        mut words: Words,
        target: &Target,
        work: impl AsyncFnOnce(&Self, Words) -> Result<(), Failure>,
    ) -> anyhow::Result<ExitCode> {
        let generic = words.generic_options()?;
        if words.take(|word| matches!(word, "-h" | "-help" | "--help")).is_some() {
            say(usage)?;
            return Ok(ExitCode::SUCCESS);
        }
        let shell = Self::connect(name, generic, target).await?;
        let outcome = work(&shell, words).await;
        Ok(shell.finish(outcome, usage))
    }

    pub fn finish(self, outcome: Result<(), Failure>, usage: &str) -> ExitCode {
        match self.note(outcome).and_then(|_| self.flush()) {
            Err(Failure::Usage(message)) => {
                let _ = self.flush();
                remark!("-{}: {message}\n{usage}", self.verb);
                return Failure::usage_code();
            }
            Err(Failure::Output(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
                self.warn(format_args!("Unable to write to output stream: {error}"));
            }
            Err(_) => {}
            Ok(()) => return self.code.get().into(),
        }
        ExitCode::FAILURE
    }

    pub fn say(&self, line: impl Display) -> Result<(), Failure> {
        writeln!(self.out.borrow_mut(), "{line}").map_err(Failure::Output)?;
        if self.interactive { self.flush() } else { Ok(()) }
    }

    pub fn write(&self, bytes: &[u8]) -> Result<(), Failure> {
        self.out.borrow_mut().write_all(bytes).map_err(Failure::Output)
    }

    pub fn flush(&self) -> Result<(), Failure> {
        self.out.borrow_mut().flush().map_err(Failure::Output)
    }

    pub fn warn(&self, message: impl Display) {
        let _ = self.flush();
        remark!("{}: {message}", self.verb);
    }

    pub fn set_exit_code(&self, code: u8) {
        self.code.set(code);
    }

    pub fn has_failed(&self) -> bool {
        self.code.get() != 0
    }

    /// Reports the failure of one path, and passes on any other.
    pub fn note<T>(&self, outcome: Result<T, Failure>) -> Result<Option<T>, Failure> {
        match outcome {
            Err(Failure::Path(message)) => {
                self.warn(message.lines().next().unwrap_or_default());
                self.set_exit_code(1);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// A path taken as it is, which need not exist.
    pub async fn item(&self, text: &str) -> Result<Item, Failure> {
        self.item_at(text.to_owned(), self.files.qualify(text)?).await
    }

    /// The same, where a path without a scheme is on the local disk.
    pub async fn local_item(&self, text: &str) -> Result<Item, Failure> {
        match Uri::parse(text).scheme {
            None if !text.is_empty() => {
                self.item_at(text.to_owned(), self.files.qualify_local(text)?).await
            }
            _ => self.item(text).await,
        }
    }

    pub async fn item_at(&self, shown: String, path: String) -> Result<Item, Failure> {
        Ok(Item { status: self.files.status(&path).await?, shown, path })
    }

    /// The matches of a pattern. A plain path that does not exist is returned all the same.
    pub async fn expand(&self, pattern: &str) -> Result<Vec<Item>, Failure> {
        let matches = self.files.glob(pattern).await?;
        if matches.is_empty() {
            return match howdah_client::glob::Pattern::new(pattern)? {
                howdah_client::glob::Pattern::Literal(plain) => {
                    Ok(vec![Item { path: self.files.qualify(&plain)?, shown: plain, status: None }])
                }
                _ => Ok(Vec::new()),
            };
        }
        let (typed, home) = (Uri::parse(pattern), self.hdfs.home());
        let mut items = Vec::new();
        for (path, status) in matches {
            let inner = Uri::parse(&path).path;
            let shown = match (typed.scheme, typed.authority) {
                (Some(scheme), authority) => {
                    format!("{scheme}://{}{inner}", authority.unwrap_or_default())
                }
                _ if typed.path.starts_with('/') => inner.to_owned(),
                _ => relative(&home, inner),
            };
            items.push(Item { shown, path, status: Some(status) });
        }
        sort(&mut items);
        Ok(items)
    }

    /// What the arguments name, with those that match nothing reported.
    pub async fn expand_all(&self, arguments: &Words) -> Result<Vec<Item>, Failure> {
        let mut all = Vec::new();
        for argument in arguments.iter() {
            let items = self.expand(argument).await.and_then(|items| match items.is_empty() {
                true => Err(Failure::not_found(argument)),
                false => Ok(items),
            });
            all.extend(self.note(items)?.unwrap_or_default());
        }
        Ok(all)
    }

    /// Visits what the arguments name, and if `recursive`, all that is below it, parents first.
    pub async fn each(
        &self,
        arguments: &Words,
        recursive: bool,
        mut visit: impl AsyncFnMut(&Item) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut waiting = self.expand_all(arguments).await?;
        waiting.reverse();
        while let Some(item) = waiting.pop() {
            if self.note(visit(&item).await)?.is_some() && recursive && item.is_dir() {
                let children = self.note(self.children(&item).await)?;
                waiting.extend(children.into_iter().flatten().rev());
            }
        }
        Ok(())
    }

    /// In the NameNode's order.
    pub async fn children(&self, directory: &Item) -> Result<Vec<Item>, Failure> {
        let entries = self.files.list(&directory.path).await?.into_iter();
        let child = |status: FileStatus| {
            let item = directory.child(&status.name());
            Item { status: Some(status), ..item }
        };
        Ok(entries.map(child).collect())
    }

    pub async fn check_parent(&self, item: &Item) -> Result<(), Failure> {
        let parent =
            if item.names_a_directory() { Some(&*item.path) } else { path::parent(&item.path) };
        if self.files.status(parent.unwrap_or(&item.path)).await?.is_some() {
            return Ok(());
        }
        let whole = item.path.replacen(LOCAL, "file://", usize::from(item.path.starts_with(LOCAL)));
        let also = if whole == item.shown { String::new() } else { format!(": `{whole}'") };
        Err(item.fault(&format!("No such file or directory{also}")))
    }
}

impl Item {
    pub fn existing(&self) -> Result<&FileStatus, Failure> {
        self.status.as_ref().ok_or_else(|| Failure::not_found(&self.shown))
    }

    pub fn file(&self) -> Result<&FileStatus, Failure> {
        if self.is_dir() { Err(self.fault("Is a directory")) } else { self.existing() }
    }

    pub fn directory(&self) -> Result<(), Failure> {
        if self.existing()?.is_dir() { Ok(()) } else { Err(self.fault("Is not a directory")) }
    }

    pub fn is_dir(&self) -> bool {
        self.status.as_ref().is_some_and(FileStatus::is_dir)
    }

    pub fn name(&self) -> &str {
        path::name(&self.path)
    }

    /// One that is not known to exist.
    pub fn child(&self, name: &str) -> Self {
        let shown = if self.shown == "." { name.to_owned() } else { path::join(&self.shown, name) };
        Self { shown, path: path::join(&self.path, name), status: None }
    }

    /// Whether it was typed so that it cannot be a file.
    pub fn names_a_directory(&self) -> bool {
        matches!(Uri::parse(&self.shown).path.rsplit('/').next(), Some("" | "." | ".."))
    }

    pub fn fault(&self, fault: &str) -> Failure {
        Failure::Path(format!("`{}': {fault}", self.shown))
    }
}

/// Hadoop sorts paths as URIs, in which some characters are escaped.
pub fn sort(items: &mut [Item]) {
    items.sort_by_cached_key(|item| {
        let mut key = Vec::with_capacity(item.path.len());
        for byte in item.path.bytes() {
            match byte {
                ..=b' '
                | b'"'
                | b'#'
                | b'%'
                | b'<'
                | b'>'
                | b'?'
                | b'['..=b'^'
                | b'`'
                | b'{'..=b'}' => {
                    key.extend(percent_encode_byte(byte).bytes());
                }
                _ => key.push(byte),
            }
        }
        key
    });
}

pub fn now() -> Timestamp {
    Timestamp::from_millisecond(howdah_runtime::clock::now_ms() as i64).unwrap_or_default()
}

fn relative(base: &str, path: &str) -> String {
    match path::below(path, base) {
        Some("") => ".".to_owned(),
        Some(rest) => rest.to_owned(),
        None => match &*relative(path::parent(base).unwrap_or("/"), path) {
            "." => "..".to_owned(),
            rest => format!("../{rest}"),
        },
    }
}

impl Failure {
    /// Java's -1.
    pub fn usage_code() -> ExitCode {
        ExitCode::from(255)
    }

    pub fn not_found(shown: &str) -> Self {
        Self::Path(format!("`{shown}': No such file or directory"))
    }

    pub fn usage(message: &str) -> Self {
        Self::Usage(message.to_owned())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Path(error.to_string())
    }
}

impl From<RemoteError> for Failure {
    /// For faults that we find in an argument ourselves.
    fn from(error: RemoteError) -> Self {
        if error.is(exception::IO) { Self::Path(error.message) } else { Self::Usage(error.message) }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Path(error.to_string())
    }
}
