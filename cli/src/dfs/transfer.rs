//! The verbs that copy and move.

use super::{
    copy::{Options, check_destination, copy, copy_stdin, target_of},
    files::{LOCAL, Sink, Source},
    shell::{Failure, Item, Shell, sort},
    words::{Flags, MANY, Words, number},
};

pub async fn put(shell: &Shell, mut words: Words, delete_sources: bool) -> Result<(), Failure> {
    let flags = words.flags(&["f", "p", "l", "d", "t=", "q="], 1..=MANY)?;
    let options =
        Options { replication: flags.has("l").then_some(1), delete_sources, ..options(&flags)? };
    let destination = remote_destination(shell, &mut words).await?;
    if words.iter().eq(["-"]) {
        let target = if destination.is_dir() {
            let Item { shown, path, .. } = destination.child("-");
            shell.item_at(shown, path).await?
        } else {
            destination
        };
        return copy_stdin(shell, target, options).await;
    }
    copy(shell, local_sources(shell, &words).await?, destination, options).await
}

pub async fn get(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let flags = words.flags(&["f", "p", "crc", "ignoreCrc", "t=", "q="], 1..=MANY)?;
    let destination = if words.len() < 2 { ".".to_owned() } else { words.last() };
    let destination = shell.local_item(&destination).await?;
    copy(shell, shell.expand_all(&words).await?, destination, options(&flags)?).await
}

pub async fn cp(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let preserve = match words.take(|word| word.starts_with("-p")).as_deref() {
        None => String::new(),
        Some("-p") => "top".to_owned(),
        Some(letters) => letters[2..].to_lowercase(),
    };
    if let Some(unknown) = preserve.chars().find(|&letter| !"topax".contains(letter)) {
        return Err(Failure::Usage(format!("No attribute for {unknown}")));
    }
    let flags = words.flags(&["f", "d", "t=", "q="], 2..=MANY)?;
    let destination = remote_destination(shell, &mut words).await?;
    copy(
        shell,
        shell.expand_all(&words).await?,
        destination,
        Options { preserve, ..options(&flags)? },
    )
    .await
}

pub async fn mv(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    words.flags(&[], 2..=MANY)?;
    let destination = remote_destination(shell, &mut words).await?;
    let sources = shell.expand_all(&words).await?;
    check_destination(shell, &destination, sources.len(), false).await?;
    for source in sources {
        let moved = async {
            let target = target_of(shell, &source, &destination).await?;
            if source.path.starts_with(LOCAL) != target.path.starts_with(LOCAL) {
                return Err(source.fault("Does not match target filesystem"));
            }
            if target.status.is_some() {
                return Err(target.fault("File exists"));
            }
            Ok(shell.files.rename(&source.path, &target.path, false).await?)
        };
        shell.note(moved.await)?;
    }
    Ok(())
}

pub async fn append_to_file(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    if words.len() < 2 {
        return Err(Failure::Path("missing destination argument".into()));
    }
    let flags = words.flags(&["n"], 2..=MANY)?;
    let target = remote_destination(shell, &mut words).await?;
    if words.len() > 1 && words.iter().any(|word| word == "-") {
        return Err(Failure::Path("stdin (-) must be the sole input argument when present".into()));
    }
    // All are opened first, so that a mistyped name appends nothing.
    let mut sources = Vec::new();
    for word in words.iter() {
        sources.push(match word.as_str() {
            "-" => Source::Stdin,
            _ => {
                let source = shell.local_item(word).await?;
                source.file()?;
                shell.files.open(&source.path, true).await?
            }
        });
    }
    let mut sink = Sink::Hdfs(match target.status {
        Some(_) => shell.hdfs.append(&target.path, flags.has("n")).await?,
        None => shell.hdfs.create(&target.path, Default::default()).await?,
    });
    let copied = async {
        for mut source in sources {
            source.copy_to(&mut sink, |_| {}).await?;
        }
        Ok::<_, howdah_client::Error>(())
    };
    let copied = copied.await;
    Ok(copied.and(sink.close().await)?)
}

pub async fn getmerge(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let flags = words.flags(&["nl", "skip-empty-file"], 2..=MANY)?;
    let target = shell.local_item(&words.last()).await?;
    if target.is_dir() {
        return Err(target.fault("Is a directory"));
    }
    let mut sources = Vec::new();
    shell
        .each(&words, false, async |item| {
            let mut found = if item.existing()?.is_dir() {
                shell.children(item).await?
            } else {
                vec![item.clone()]
            };
            sort(&mut found);
            sources.extend(found.into_iter().filter(|item| !item.is_dir()));
            Ok(())
        })
        .await?;
    if shell.has_failed() {
        return Ok(());
    }
    if let Some(parent) = howdah_client::path::parent(&target.path) {
        shell.files.mkdirs(parent).await?;
    }
    let mut sink = shell.files.create(&target.path, None).await?;
    for source in sources {
        let length = shell.files.open(&source.path, true).await?.copy_to(&mut sink, |_| {}).await?;
        if flags.has("nl") && (length > 0 || !flags.has("skip-empty-file")) {
            sink.write("\n".into()).await?;
        }
    }
    Ok(sink.close().await?)
}

fn options(flags: &Flags) -> Result<Options, Failure> {
    Ok(Options {
        overwrite: flags.has("f"),
        direct: flags.has("d"),
        preserve: if flags.has("p") { "top" } else { "" }.to_owned(),
        ignore_checksums: flags.has("ignoreCrc"),
        write_checksum_files: flags.has("crc"),
        threads: flags.value("t").map(number).transpose()?,
        ..Options::default()
    })
}

async fn remote_destination(shell: &Shell, words: &mut Words) -> Result<Item, Failure> {
    if words.len() < 2 {
        return shell.item(".").await;
    }
    let pattern = words.last();
    let mut matches = shell.expand(&pattern).await?;
    match (matches.pop(), matches.is_empty()) {
        (Some(only), true) => Ok(only),
        (Some(_), false) => Err(Failure::Path(format!("`{pattern}': Too many matches"))),
        (None, _) => Err(Failure::not_found(&pattern)),
    }
}

/// The user's own shell has expanded any patterns.
async fn local_sources(shell: &Shell, words: &Words) -> Result<Vec<Item>, Failure> {
    let mut sources = Vec::new();
    for word in words.iter() {
        sources.extend(shell.note(shell.local_item(word).await)?);
    }
    Ok(sources)
}
