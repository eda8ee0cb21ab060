//! `howdah fsck`: the active NameNode checks, and this prints its report.

use std::process::ExitCode;

use tokio::io::AsyncBufReadExt;

pub use crate::dfs::Args;
use crate::{
    Target,
    dfs::{
        shell::{Failure, Shell},
        words::Words,
    },
};

const USAGE: &str = "Usage: howdah fsck [<path>] [-list-corruptfileblocks | [-move | -delete | -openforwrite] \
    [-files [-blocks [-locations | -racks | -replicaDetails]]]] [-includeSnapshots] [-showprogress] \
    [-storagepolicies] [-maintenance] [-blockId <blk_Id>] [-replicate]";

/// Each flag, and the parameter of `/fsck` that it sets.
const FLAGS: [(&str, &str); 14] = [
    ("-move", "move"),
    ("-delete", "delete"),
    ("-files", "files"),
    ("-openforwrite", "openforwrite"),
    ("-blocks", "blocks"),
    ("-locations", "locations"),
    ("-racks", "racks"),
    ("-replicaDetails", "replicadetails"),
    ("-upgradedomains", "upgradedomains"),
    ("-storagepolicies", "storagepolicies"),
    ("-showprogress", "showprogress"),
    ("-includeSnapshots", "includeSnapshots"),
    ("-maintenance", "maintenance"),
    ("-replicate", "replicate"),
];

/// The end of a report's last line decides the exit code.
const VERDICTS: [(&str, u8); 9] = [
    ("is HEALTHY", 0),
    ("does not exist", 0),
    ("is EXCESS", 0),
    ("is CORRUPT", 1),
    ("is DECOMMISSIONED", 2),
    ("is DECOMMISSIONING", 3),
    ("is IN MAINTENANCE", 4),
    ("is ENTERING MAINTENANCE", 5),
    ("is STALE", 6),
];

pub async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    Shell::run("fsck", USAGE, args.words.into(), target, check).await
}

async fn check(shell: &Shell, mut words: Words) -> Result<(), Failure> {
    let given = FLAGS.iter().filter(|(flag, _)| words.take_flag(flag));
    let mut query: Vec<_> = given.map(|(_, name)| (*name, "1".into())).collect();
    query.extend(words.take_value("-blockId")?.map(|block| ("blockId", block)));
    let list_corrupt = words.take_flag("-list-corruptfileblocks");
    if let Some(unknown) = words.take(|word| word.starts_with('-')) {
        return Err(Failure::Usage(format!("Illegal option '{unknown}'")));
    }
    words.expect(0..=1)?;
    let path = words.or_default("/").first();
    if list_corrupt {
        return list_corrupt_blocks(shell, query, &path).await;
    }
    let (mut lines, mut last) = (shell.hdfs.fsck(&path, &query).await?.lines(), String::new());
    while let Some(line) = lines.next_line().await? {
        shell.say(&line)?;
        last = line;
    }
    let verdict = VERDICTS.iter().find(|(ending, _)| last.ends_with(ending));
    shell.set_exit_code(verdict.map_or(255, |&(_, code)| code));
    Ok(())
}

/// The NameNode gives them a page at a time, each ending with where the next starts.
async fn list_corrupt_blocks(
    shell: &Shell,
    mut query: Vec<(&str, String)>,
    path: &str,
) -> Result<(), Failure> {
    query.push(("listcorruptfileblocks", "1".into()));
    let (mut count, mut cookie) = (0, None);
    loop {
        let query: Vec<_> = query.iter().cloned().chain(cookie.take()).collect();
        let (mut lines, before) = (shell.hdfs.fsck(path, &query).await?.lines(), count);
        let mut remarks = Vec::new();
        while let Some(line) = lines.next_line().await? {
            if let Some(next) = line.strip_prefix("Cookie:") {
                cookie = Some(("startblockafter", next.trim().to_owned()));
            } else if line.starts_with("blk_") {
                if count == 0 {
                    shell
                        .say(format_args!("The list of corrupt blocks under path '{path}' are:"))?;
                    shell.set_exit_code(255);
                }
                shell.say(line)?;
                count += 1;
            } else if !line.is_empty() {
                remarks.push(line);
            }
        }
        // A page with no cookie is a refusal, which must not read as a clean bill of health.
        if cookie.is_none() {
            return Err(Failure::Path(remarks.join("\n")));
        }
        if count == before {
            return shell.say(format_args!(
                "The filesystem under path '{path}' has {count} CORRUPT blocks"
            ));
        }
    }
}
