//! The verbs that delete: `rm`, `rmdir` and `expunge`.

use std::io;

use super::{
    files::LOCAL,
    shell::{Failure, Item, Shell, now},
    words::{Flags, MANY, Words},
};

use howdah_runtime::{remark, remark_inline};

pub async fn rm(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let flags = words.flags(&["f", "r", "R", "skipTrash", "safely"], 1..=MANY)?;
    if !flags.has("f") {
        return shell.each(&words, false, async |item| remove(shell, item, &flags).await).await;
    }
    for pattern in words.iter() {
        let matches = shell.note(shell.expand(pattern).await)?.unwrap_or_default();
        for item in matches.iter().filter(|item| item.status.is_some()) {
            shell.note(remove(shell, item, &flags).await)?;
        }
    }
    Ok(())
}

async fn remove(shell: &Shell, item: &Item, flags: &Flags) -> Result<(), Failure> {
    let recursive = flags.has("r") || flags.has("R");
    if recursive { item.existing() } else { item.file() }?;
    if !flags.has("skipTrash") && !item.path.starts_with(LOCAL) {
        let moved = shell.hdfs.move_to_trash(&item.path, now()).await;
        let refusal = |error| Failure::Path(format!("{error}. Consider using -skipTrash option"));
        if let Some(place) = moved.map_err(refusal)? {
            shell.flush()?;
            remark!("Moved: '{}' to trash at: {place}", item.path);
            return Ok(());
        }
    }
    if flags.has("safely") && !confirmed(shell, item).await? {
        remark!("Delete aborted at user request.\n");
        return Ok(());
    }
    shell.files.delete(&item.path, recursive).await?;
    shell.say(format_args!("Deleted {}", item.shown))
}

async fn confirmed(shell: &Shell, item: &Item) -> Result<bool, Failure> {
    let limit =
        shell.hdfs.config().parsed("hadoop.shell.safely.delete.limit.num.files")?.unwrap_or(100);
    let files = shell.hdfs.content_summary(&item.path).await?.files;
    if limit == 0 || files <= limit {
        return Ok(true);
    }
    loop {
        remark_inline!("Proceed deleting {files} files? (Y or N) ");
        let mut answer = String::new();
        let ended = io::stdin().read_line(&mut answer)? == 0;
        match &*answer.trim().to_lowercase() {
            "y" | "yes" => return Ok(true),
            answer if ended || matches!(answer, "n" | "no") => return Ok(false),
            other => remark!("Invalid input: {other}"),
        }
    }
}

pub async fn rmdir(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let lenient = !words.flags(&["-ignore-fail-on-non-empty"], 1..=MANY)?.names().is_empty();
    shell
        .each(&words, false, async |item| {
            item.directory()?;
            if item.existing()?.children <= 0 && shell.files.list(&item.path).await?.is_empty() {
                return Ok(shell.files.delete(&item.path, false).await?);
            }
            if lenient { Ok(()) } else { Err(item.fault("Directory is not empty")) }
        })
        .await
}

pub async fn expunge(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let flags = words.flags(&["immediate", "fs="], 0..=2)?;
    let file_system = flags.value("fs").filter(|uri| !uri.is_empty()).unwrap_or("/");
    Ok(shell.hdfs.expunge(file_system, flags.has("immediate"), now()).await?)
}
