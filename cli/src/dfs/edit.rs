//! The verbs that make and reshape files, directories and snapshots.

use std::time::Duration;

use howdah_client::path;
use howdah_wire::hdfs::{client_protocol::*, *};
use jiff::{civil::DateTime, tz::TimeZone};
use tokio::time::sleep;

use super::{
    shell::{Failure, Item, Shell, now},
    words::{MANY, Words, number},
};

pub async fn mkdir(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let parents = words.flags(&["p"], 1..=MANY)?.has("p");
    shell
        .each(&words, false, async |item| {
            if item.status.is_some() {
                item.directory()?;
                return if parents { Ok(()) } else { Err(item.fault("File exists")) };
            }
            if let Some(parent) = path::parent(&item.path).filter(|_| !parents)
                && shell.files.status(parent).await?.is_none()
            {
                return Err(Failure::not_found(parent));
            }
            Ok(shell.files.mkdirs(&item.path).await?)
        })
        .await
}

pub async fn touchz(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    words.flags(&[], 1..=MANY)?;
    shell
        .each(&words, false, async |item| {
            if item.status.is_none() {
                shell.check_parent(item).await?;
            } else if item.file()?.length > 0 {
                return Err(item.fault("Not a zero-length file"));
            }
            make_empty(shell, item).await
        })
        .await
}

pub async fn touch(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let stamp = words.take_value("-t")?;
    let flags = words.flags(&["a", "m", "c"], 1..=MANY)?;
    let time = match &stamp {
        None => now(),
        Some(stamp) => DateTime::strptime("%Y%m%d:%H%M%S", stamp)
            .and_then(|time| TimeZone::system().to_timestamp(time))
            .map_err(|_| {
                let expected = "The expected format is yyyyMMdd:HHmmss";
                Failure::Usage(format!(
                    "Unable to parse the specified timestamp {stamp}. {expected}"
                ))
            })?,
    };
    let unless =
        |other, own| (flags.has(own) || !flags.has(other)).then_some(time.as_millisecond() as u64);
    shell
        .each(&words, false, async |item| {
            if item.status.is_none() {
                shell.check_parent(item).await?;
                if flags.has("c") {
                    return Ok(());
                }
                make_empty(shell, item).await?;
                if stamp.is_none() {
                    return Ok(());
                }
            }
            Ok(shell.files.set_times(&item.path, unless("a", "m"), unless("m", "a")).await?)
        })
        .await
}

async fn make_empty(shell: &Shell, item: &Item) -> Result<(), Failure> {
    Ok(shell.files.create(&item.path, None).await?.close().await?)
}

pub async fn truncate(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let wait = words.flags(&["w"], 2..=MANY)?.has("w");
    let length: u64 = number(&words.first())
        .inspect_err(|_| shell.warn("Illegal length, a non-negative integer expected"))?;
    let done =
        |item: &Item| shell.say(format_args!("Truncated {} to length: {length}", item.shown));
    let mut unfinished = Vec::new();
    shell
        .each(&words, false, async |item| {
            let old = item.file()?.length;
            if length > old {
                return Err(Failure::Usage(format!(
                    "Cannot truncate to a larger file size. Current size: {old}, truncate size: {length}."
                )));
            }
            if shell.hdfs.truncate(&item.path, length).await? {
                return done(item);
            }
            if wait {
                unfinished.push(item.clone());
                return Ok(());
            }
            shell.say(format_args!(
                "Truncating {} to length: {length}. Wait for block recovery to complete before further updating this file.",
                item.shown
            ))
        })
        .await?;
    for item in unfinished {
        shell.say(format_args!("Waiting for {} ...", item.shown))?;
        shell.flush()?;
        while !shell.hdfs.is_file_closed(&item.path).await? {
            sleep(Duration::from_millis(50)).await;
        }
        done(&item)?;
    }
    Ok(())
}

pub async fn concat(shell: &Shell, words: Words) -> Result<(), Failure> {
    const USAGE: &str = "<target path> <src path> <src path> ...";
    let items = shell.expand_all(&words).await?;
    let is_not_a_file = |item: &&Item| item.file().is_err();
    Err(Failure::Path(match (&items[..], items.iter().find(is_not_a_file)) {
        ([], _) => format!("Target path not specified. {USAGE}"),
        ([_] | [_, _], _) => format!("The number of source paths is less than 2. {USAGE}"),
        ([target, ..], Some(bad)) => {
            let role = if bad.path == target.path { "Target path " } else { "" };
            format!("{role}{} does not exist or is not file.", bad.path)
        }
        ([target, sources @ ..], None) => {
            let sources: Vec<_> = sources.iter().map(|source| source.path.clone()).collect();
            return Ok(shell.hdfs.concat(&target.path, &sources).await?);
        }
    }))
}

pub async fn create_snapshot(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let name = match words.len() {
        0 => return Err(Failure::usage("<snapshotDir> is missing.")),
        1 => None,
        2 => Some(words.last()),
        _ => return Err(Failure::usage("Too many arguments.")),
    };
    let root = snapshot_root(shell, words).await?;
    let made = shell.hdfs.create_snapshot(&root, name.as_deref()).await?;
    shell.say(format_args!("Created snapshot {made}"))
}

pub async fn delete_snapshot(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let name = words.last();
    let root = snapshot_root(shell, words).await?;
    shell.hdfs.delete_snapshot(&root, &name).await?;
    shell.say(format_args!("Deleted snapshot {name} under {root}"))
}

pub async fn rename_snapshot(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let (new, old) = (words.last(), words.last());
    let root = snapshot_root(shell, words).await?;
    let request =
        |root| RenameSnapshotRequest { root, old_name: old.clone(), new_name: new.clone() };
    shell.hdfs.call(&root, RENAME_SNAPSHOT, request).await?;
    shell.say(format_args!("Renamed snapshot {old} to {new} under {root}"))
}

async fn snapshot_root(shell: &Shell, words: Words) -> Result<String, Failure> {
    if words.len() != 1 {
        return Err(Failure::usage("Incorrect number of arguments."));
    }
    match &shell.expand(&words[0]).await?[..] {
        [] => Err(Failure::not_found(&words[0])),
        [root] => root.directory().map(|()| root.path.clone()),
        _ => Err(Failure::Path(format!("`{}': Too many matches", words[0]))),
    }
}
