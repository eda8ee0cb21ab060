//! `howdah demo`: the whole path on one machine, through the commands that a user would type.

use std::{
    env,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, IsTerminal, Write},
    path::{Path, PathBuf},
    process::{ExitCode, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use howdah_runtime::remark;
use tokio::process::Command;

use crate::{
    local::{self, Locks, Shape},
    login::Variables,
    output::unless_closed,
};

const SAMPLE: &str = "\
a howdah is a seat on the back of an elephant
the elephant carries the load and the howdah carries the rider
";

/// How many words a terminal shows.
const TOP_WORDS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A text file [default: a small sample]
    file: Option<PathBuf>,
    /// Shows every word, as happens anyway when the output is not a terminal
    #[arg(long)]
    all: bool,
}

pub async fn run(Args { file, all }: Args) -> Result<ExitCode> {
    let scratch = tempfile::tempdir()?;
    let file = match file {
        Some(file) => file,
        None => {
            let sample = scratch.path().join("sample.txt");
            fs::write(&sample, SAMPLE)?;
            sample
        }
    };
    let text = File::open(&file).with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(
        !text.metadata()?.is_dir(),
        "{} is a folder, and the demo takes a file",
        file.display()
    );

    let started = Instant::now();
    remark!("Starting a highly available HDFS and YARN cluster on this machine");
    local::with_cluster(None, &Shape::default(), &Locks::default(), async |conf, login| {
        let howdah = async |arguments, input, output| {
            howdah(conf, &login.variables, arguments, input, output).await
        };
        remark!("Ready after {:.1?}", started.elapsed());
        let counts = scratch.path().join("counts");
        // Through standard input, so that no file name is taken for a pattern or a hidden file.
        howdah("dfs -put - /text", text.into(), io::stderr().into()).await?;
        howdah("run wordcount /text /counts", Stdio::null(), io::stderr().into()).await?;
        howdah("dfs -cat /counts/part-*", Stdio::null(), File::create(&counts)?.into()).await?;
        let counts = BufReader::new(File::open(counts)?);
        unless_closed(show(counts, all || !io::stdout().is_terminal()))?;
        remark!("Done after {:.1?}", started.elapsed());
        Ok(ExitCode::SUCCESS)
    })
    .await
}

async fn howdah(
    conf: &Path,
    login: &Variables,
    arguments: &str,
    input: Stdio,
    output: Stdio,
) -> Result<()> {
    remark!("$ howdah {arguments}");
    let mut command = Command::new(env::current_exe()?);
    command.args(arguments.split(' ')).stdin(input).stdout(output);
    let status =
        local::run_client(command.env_remove("HADOOP_USER_NAME").envs(login.clone()), conf).await?;
    ensure!(status == ExitCode::SUCCESS, "`howdah {arguments}` failed");
    Ok(())
}

/// Prints the job's lines, `WORD<tab>COUNT`, the commonest word first.
fn show(counts: impl BufRead, all: bool) -> io::Result<()> {
    let mut lines: Vec<Vec<u8>> = counts.split(b'\n').collect::<io::Result<_>>()?;
    lines.sort_by_cached_key(|line| {
        let digits = line.rsplit(|&byte| byte == b'\t').next().unwrap_or_default();
        std::cmp::Reverse(String::from_utf8_lossy(digits).parse::<u64>().ok())
    });
    let shown = if all { lines.len() } else { lines.len().min(TOP_WORDS) };
    let mut output = BufWriter::new(io::stdout().lock());
    for line in &lines[..shown] {
        output.write_all(line)?;
        output.write_all(b"\n")?;
    }
    output.flush()?;
    if shown < lines.len() {
        remark!("... and {} more words, which --all shows", lines.len() - shown);
    }
    Ok(())
}
