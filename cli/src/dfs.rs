//! `howdah dfs`: Hadoop's file shell, with the same verbs, flags, output and exit codes.

mod acls;
mod attributes;
mod chmod;
mod copy;
mod display;
mod edit;
mod files;
mod listing;
mod remove;
mod sequence_file;
pub mod shell;
pub mod sizes;
mod text;
mod transfer;
mod usage;
pub mod verbs;
pub mod words;

use std::process::ExitCode;

use self::{
    shell::{Failure, Shell},
    verbs::{OLD_SPELLINGS, VERBS},
    words::Words,
};
use crate::Target;

use howdah_runtime::{remark, remark_inline};

/// A command line in Hadoop's style, which is not clap's.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// -D NAME=VALUE, -conf FILE or -fs URI, and then a verb such as -help, with its arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub words: Vec<String>,
}

pub async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let mut words = Words::from(args.words);
    let generic = words.generic_options()?;
    let Some(typed) = words.next() else {
        remark_inline!("{}", verbs::summary("dfs", VERBS));
        return Ok(Failure::usage_code());
    };
    let mut name = typed.strip_prefix('-').unwrap_or_default();
    let typed_name = name;
    if let Some(&(_, current, flag)) = OLD_SPELLINGS.iter().find(|(old, ..)| *old == name) {
        let dash = if current == "rm" { "-" } else { "" };
        remark!("{name}: DEPRECATED: Please use '{dash}{current} {flag}' instead.");
        words.push_front(flag);
        name = current;
    }
    if let Some(code) = verbs::explain("dfs", VERBS, &typed, name, &words) {
        return Ok(code);
    }
    let shell = Shell::connect(typed_name, generic, target).await?;
    let outcome = dispatch(&shell, name, words).await;
    Ok(shell.finish(outcome, &verbs::usage_of("dfs", VERBS, name)))
}

async fn dispatch(shell: &Shell, verb: &str, words: Words) -> Result<(), Failure> {
    match verb {
        "appendToFile" => transfer::append_to_file(shell, words).await,
        "cat" => display::cat(shell, words).await,
        "checksum" => display::checksum(shell, words).await,
        "chgrp" => attributes::chgrp(shell, words).await,
        "chmod" => attributes::chmod(shell, words).await,
        "chown" => attributes::chown(shell, words).await,
        "concat" => edit::concat(shell, words).await,
        "copyFromLocal" | "put" => transfer::put(shell, words, false).await,
        "copyToLocal" | "get" => transfer::get(shell, words).await,
        "count" => usage::count(shell, words).await,
        "cp" => transfer::cp(shell, words).await,
        "createSnapshot" => edit::create_snapshot(shell, words).await,
        "deleteSnapshot" => edit::delete_snapshot(shell, words).await,
        "df" => usage::df(shell, words).await,
        "du" => usage::du(shell, words).await,
        "expunge" => remove::expunge(shell, words).await,
        "find" => listing::find(shell, words).await,
        "getfacl" => acls::getfacl(shell, words).await,
        "getfattr" => acls::getfattr(shell, words).await,
        "getmerge" => transfer::getmerge(shell, words).await,
        "head" => display::head(shell, words).await,
        "ls" => listing::ls(shell, words).await,
        "mkdir" => edit::mkdir(shell, words).await,
        "moveFromLocal" => transfer::put(shell, words, true).await,
        "mv" => transfer::mv(shell, words).await,
        "renameSnapshot" => edit::rename_snapshot(shell, words).await,
        "rm" => remove::rm(shell, words).await,
        "rmdir" => remove::rmdir(shell, words).await,
        "setfacl" => acls::setfacl(shell, words).await,
        "setfattr" => acls::setfattr(shell, words).await,
        "setrep" => attributes::setrep(shell, words).await,
        "stat" => listing::stat(shell, words).await,
        "tail" => display::tail(shell, words).await,
        "test" => listing::test(shell, words).await,
        "text" => text::text(shell, words).await,
        "touch" => edit::touch(shell, words).await,
        "touchz" => edit::touchz(shell, words).await,
        "truncate" => edit::truncate(shell, words).await,
        // Hadoop lists -moveToLocal, and says just this.
        _ => Err(Failure::Path(format!("Option '-{verb}' is not implemented yet."))),
    }
}
