//! `howdah run`: the native jobs.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use howdah_client::Config;

use crate::{Target, output::say};

const JOBS: &str = "\
Jobs:
  wordcount INPUT... OUTPUT
  pi MAPS SAMPLES_PER_MAP
  teragen ROWS OUTPUT
  terasort INPUT OUTPUT
  teravalidate INPUT REPORT
  streaming -input PATH -output DIR -mapper COMMAND [-combiner COMMAND] [-reducer COMMAND] ...

Each also takes Hadoop's -D NAME=VALUE, -conf FILE, -files LIST and -archives LIST.

Examples:
  howdah run wordcount -D mapreduce.job.reduces=4 /books /counts
  howdah run streaming -files map.py -mapper ./map.py -input /books -output /mapped";

#[derive(clap::Args)]
#[command(after_help = JOBS)]
pub struct Args {
    /// The job and its arguments
    #[arg(
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "JOB"
    )]
    args: Vec<String>,
}

pub async fn run(Args { args }: Args, target: &Target) -> Result<ExitCode> {
    let config = Config::load(&target.conf_dir().await?)?;
    let identity = crate::login::identity(target, &config).await?;
    let conclusion = howdah_mapreduce::run_builtin(&config, &identity, &args).await;
    if let Some(text) = conclusion.map_err(|error| anyhow!(error))? {
        say(text)?;
    }
    Ok(ExitCode::SUCCESS)
}
