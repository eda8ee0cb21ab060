//! Copying trees of files, many at once.

use std::{collections::HashSet, fs, time::Duration};

use futures::{StreamExt, stream};
use howdah_client::{Error, Hdfs, acl, path};
use howdah_wire::{
    hdfs::{client_protocol::*, *},
    transfer::Checksums,
};
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    files::{Files, LOCAL, Source},
    shell::{Failure, Item, Shell},
};

const DEFAULT_THREADS: usize = 16;
/// Small files mostly wait for syncs, which those that wait together share.
const SMALL_FILE_THREADS: usize = 128;
const SMALL_FILE_BYTES: u64 = 256 << 10;
const DRAFT_SUFFIX: &str = "._COPYING_";

#[derive(Clone, Default)]
pub struct Options {
    pub overwrite: bool,
    /// Write under the final name, rather than rename when whole.
    pub direct: bool,
    /// Of the letters `topax`.
    pub preserve: String,
    pub replication: Option<u32>,
    pub ignore_checksums: bool,
    pub write_checksum_files: bool,
    pub delete_sources: bool,
    pub threads: Option<usize>,
}

/// Refuses a destination that cannot take `count` sources.
pub async fn check_destination(
    shell: &Shell,
    destination: &Item,
    count: usize,
    overwrite: bool,
) -> Result<(), Failure> {
    match &destination.status {
        _ if count > 1 => destination.directory(),
        Some(status) if !status.is_dir() && !overwrite => Err(destination.fault("File exists")),
        Some(_) => Ok(()),
        None => shell.check_parent(destination).await,
    }
}

/// Where `source` goes: into the destination if that is a directory, and else in its place.
pub async fn target_of(shell: &Shell, source: &Item, destination: &Item) -> Result<Item, Failure> {
    source.existing()?;
    let target = match destination.is_dir() {
        true => child_of(shell, destination, source.name()).await?,
        false => destination.clone(),
    };
    match path::below(&target.path, &source.path).filter(|_| source.is_dir()) {
        None => Ok(target),
        Some(rest) => {
            let (shown, fault) = match rest {
                "" => (&target.path, "are identical"),
                _ => (&target.shown, "is a subdirectory of itself"),
            };
            Err(Failure::Path(format!("`{}' to `{shown}': {fault}", source.shown)))
        }
    }
}

async fn child_of(shell: &Shell, directory: &Item, name: &str) -> Result<Item, Failure> {
    let Item { shown, path, .. } = directory.child(name);
    shell.item_at(shown, path).await
}

pub async fn copy(
    shell: &Shell,
    sources: Vec<Item>,
    destination: Item,
    options: Options,
) -> Result<(), Failure> {
    check_destination(shell, &destination, sources.len(), options.overwrite).await?;
    let mut plan = Plan::default();
    for source in sources {
        if let Some(target) = shell.note(target_of(shell, &source, &destination).await)? {
            plan.add_tree(shell, source, target, &options).await?;
        }
    }
    let bytes =
        plan.files.iter().filter_map(|(source, _)| source.status.as_ref()).map(|s| s.length);
    let bytes: u64 = bytes.sum();
    let are_small = bytes <= SMALL_FILE_BYTES * plan.files.len() as u64;
    let threads =
        options.threads.unwrap_or(if are_small { SMALL_FILE_THREADS } else { DEFAULT_THREADS });
    let copier = Copier::new(shell, options, Some(bytes));
    // A file with the name of another's draft must wait until that draft is gone.
    let clash = plan.targets.iter().any(|target| target.ends_with(DRAFT_SUFFIX));
    let threads = if clash { 1 } else { threads.max(1) };
    let progress = copier.progress.clone();
    // Tasks, so that checksums and system calls spread over the cores.
    let mut copies = stream::iter(plan.files)
        .map(|(source, target)| tokio::spawn(copier.clone().copy_file(source, target)))
        .buffer_unordered(threads);
    while let Some(copied) = copies.next().await {
        if let Err(error) = copied.map_err(std::io::Error::other)? {
            progress.suspend(|| shell.note(Err::<(), _>(error.into())))?;
        }
    }
    progress.finish_and_clear();
    // Last, and children first: filling a directory changes its time, and its mode may forbid it.
    for (source, target) in plan.directories.into_iter().rev() {
        shell.note(copier.finish(&source, &target.path).await.map_err(Failure::from))?;
    }
    Ok(())
}

pub async fn copy_stdin(shell: &Shell, target: Item, options: Options) -> Result<(), Failure> {
    check_vacant(&target, &options)?;
    let copier = Copier::new(shell, options, None);
    let stored = copier.store(Source::Stdin, &target.path).await;
    copier.progress.finish_and_clear();
    Ok(stored?)
}

fn check_vacant(target: &Item, options: &Options) -> Result<(), Failure> {
    match target.status.is_some() && (target.is_dir() || !options.overwrite) {
        true => Err(target.fault("File exists")),
        false => Ok(()),
    }
}

/// Pairs of a source and its target.
#[derive(Default)]
struct Plan {
    files: Vec<(Item, Item)>,
    directories: Vec<(Item, Item)>,
    targets: HashSet<String>,
}

impl Plan {
    /// Makes the target's directories, and lists the files to be copied into them.
    async fn add_tree(
        &mut self,
        shell: &Shell,
        source: Item,
        target: Item,
        options: &Options,
    ) -> Result<(), Failure> {
        let mut waiting = vec![(source, target)];
        while let Some((source, target)) = waiting.pop() {
            let children = match source.is_dir() {
                true => self.add_directory(shell, source, target, options).await,
                false => self.add_file(source, target, options).map(|()| Vec::new()),
            };
            waiting.extend(shell.note(children)?.into_iter().flatten().rev());
        }
        Ok(())
    }

    fn add_file(&mut self, source: Item, target: Item, options: &Options) -> Result<(), Failure> {
        check_vacant(&target, options)?;
        if source.path == target.path && (options.direct || options.delete_sources) {
            return Err(Failure::Path(format!(
                "`{}' to `{}': are identical",
                source.shown, target.shown
            )));
        }
        if !self.targets.insert(target.path.clone()) {
            if !options.overwrite {
                return Err(target.fault("File exists"));
            }
            self.files.retain(|(_, earlier)| earlier.path != target.path);
        }
        self.files.push((source, target));
        Ok(())
    }

    async fn add_directory(
        &mut self,
        shell: &Shell,
        source: Item,
        target: Item,
        options: &Options,
    ) -> Result<Vec<(Item, Item)>, Failure> {
        let mut present = std::collections::HashMap::new();
        if target.status.is_none() {
            shell.files.mkdirs(&target.path).await?;
        } else if options.delete_sources && target.is_dir() {
            return Err(target.fault("File exists"));
        } else {
            target.directory()?;
            present.extend(shell.children(&target).await?.into_iter().map(|c| (c.path, c.status)));
        }
        let pairs = shell.children(&source).await?.into_iter().map(|child| {
            let target = target.child(child.name());
            (child, Item { status: present.remove(&target.path).flatten(), ..target })
        });
        let pairs = pairs.collect();
        self.directories.push((source, target));
        Ok(pairs)
    }
}

#[derive(Clone)]
struct Copier {
    hdfs: Hdfs,
    files: Files,
    options: Options,
    /// Drawn only on a terminal.
    progress: ProgressBar,
}

impl Copier {
    fn new(shell: &Shell, options: Options, bytes: Option<u64>) -> Self {
        let (progress, template) = match bytes {
            Some(bytes) => {
                (ProgressBar::new(bytes), "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}")
            }
            None => (ProgressBar::no_length(), "{bytes} {bytes_per_sec}"),
        };
        progress.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        if !progress.is_hidden() {
            progress.enable_steady_tick(Duration::from_millis(200));
        }
        Self { hdfs: shell.hdfs.clone(), files: shell.files.clone(), options, progress }
    }

    async fn copy_file(self, source: Item, target: Item) -> Result<(), Error> {
        let content = self.files.open(&source.path, !self.options.ignore_checksums).await?;
        self.store(content, &target.path).await?;
        self.finish(&source, &target.path).await
    }

    async fn store(&self, mut content: Source, target: &str) -> Result<(), Error> {
        let Options { direct, overwrite, replication, write_checksum_files, .. } = self.options;
        let draft = if direct { target.to_owned() } else { format!("{target}{DRAFT_SUFFIX}") };
        let mut sink = self.files.create(&draft, replication).await?;
        let mut sums = write_checksum_files.then(ChecksumFile::new);
        let fill = async {
            let seen = |bytes: &[u8]| {
                self.progress.inc(bytes.len() as u64);
                sums.iter_mut().for_each(|sums| sums.add(bytes));
            };
            content.copy_to(&mut sink, seen).await?;
            sink.close().await?;
            if direct { Ok(()) } else { self.files.rename(&draft, target, overwrite).await }
        };
        if let Err(error) = fill.await {
            if !direct {
                let _ = self.files.delete(&draft, false).await;
            }
            return Err(error);
        }
        if let Some(local) = target.strip_prefix(LOCAL) {
            let beside =
                std::path::Path::new(local).with_file_name(format!(".{}.crc", path::name(local)));
            match sums {
                Some(sums) => fs::write(beside, sums.finish())?,
                // Hadoop would check the new file against the old one's.
                None if overwrite => drop(fs::remove_file(beside)),
                None => {}
            }
        }
        Ok(())
    }

    /// Gives the copy the attributes that were asked for, and for a move, deletes the source.
    async fn finish(&self, source: &Item, target: &str) -> Result<(), Error> {
        let Some(status) = &source.status else { return Ok(()) };
        let (hdfs, wants) = (&self.hdfs, |letter| self.options.preserve.contains(letter));
        let of_source = |path| PathRequest { path };
        if wants('t') {
            self.files
                .set_times(target, Some(status.modified_ms), Some(status.accessed_ms))
                .await?;
        }
        if wants('o') {
            self.files
                .set_owner(target, Some(status.owner.clone()), Some(status.group.clone()))
                .await?;
        }
        if wants('p') || wants('a') {
            self.files.set_permission(target, status.permission.bits & 0o1777).await?;
        }
        if wants('a') && status.flags & status_flag::HAS_ACL != 0 {
            let listed = hdfs.call(&source.path, GET_ACL_STATUS, of_source).await?.status.entries;
            let entries = acl::whole(status.permission.bits, listed);
            hdfs.call(target, SET_ACL, |path| AclRequest { path, entries }).await?;
        }
        if wants('x') {
            let all = |path| GetXAttrsRequest { path, xattrs: Vec::new() };
            for xattr in hdfs.call(&source.path, GET_X_ATTRS, all).await?.xattrs {
                let flags = xattr_flag::CREATE | xattr_flag::REPLACE;
                hdfs.call(target, SET_X_ATTR, |path| SetXAttrRequest { path, xattr, flags })
                    .await?;
            }
        }
        if self.options.delete_sources {
            self.files.delete(&source.path, false).await?;
        }
        Ok(())
    }
}

/// The content of the `.NAME.crc` that Hadoop keeps beside a local file.
struct ChecksumFile {
    checksums: Checksums,
    content: Vec<u8>,
    unsummed: Vec<u8>,
}

impl ChecksumFile {
    fn new() -> Self {
        let checksums = Checksums::new(ChecksumType::Crc32.into(), 512).expect("512 is in range");
        Self { checksums, content: b"crc\0\0\0\x02\0".to_vec(), unsummed: Vec::new() }
    }

    fn add(&mut self, bytes: &[u8]) {
        self.unsummed.extend_from_slice(bytes);
        let whole = self.unsummed.len() / 512 * 512;
        self.checksums.append(self.unsummed.drain(..whole).as_slice(), &mut self.content);
    }

    fn finish(mut self) -> Vec<u8> {
        self.checksums.append(&self.unsummed, &mut self.content);
        self.content
    }
}
