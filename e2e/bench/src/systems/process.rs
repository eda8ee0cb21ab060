//! Child processes, and what they use.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, BufWriter, Lines, Write},
    path::Path,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncReadExt;

const WAIT_LIMIT: Duration = Duration::from_mins(10);

/// Ends when dropped.
pub struct Process {
    child: Child,
    last_signal: Signal,
}

impl Process {
    pub fn spawn(command: &mut Command, last_signal: Signal) -> Result<Self> {
        let child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        Ok(Self { child, last_signal })
    }

    /// Its log starts afresh.
    pub fn daemon(mut command: Command, log: &Path) -> Result<Self> {
        let log = File::create(log)?;
        Self::spawn(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log), Signal::KILL)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn lines(&mut self) -> Result<Lines<BufReader<ChildStdout>>> {
        Ok(BufReader::new(self.child.stdout.take().context("its output is no pipe")?).lines())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.has_ended() {
            let _ = kill_process(Pid::from_child(&self.child), self.last_signal);
            let _ = self.child.wait();
        }
    }
}

/// A program that answers each line with a line. Its JVM stays warm from one to the next.
pub struct Dialogue {
    pub input: BufWriter<ChildStdin>,
    output: Lines<BufReader<ChildStdout>>,
    _process: Process,
}

impl Dialogue {
    pub fn start(mut command: Command) -> Result<Self> {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(command, Signal::KILL)?;
        let input = BufWriter::new(process.child.stdin.take().context("its input is no pipe")?);
        Ok(Self { input, output: process.lines()?, _process: process })
    }

    pub fn ask(&mut self, line: &str) -> Result<f64> {
        writeln!(self.input, "{line}")?;
        self.input.flush()?;
        Ok(self.output.next().with_context(|| format!("{line:?} failed"))??.parse()?)
    }
}

/// Some processes' ids.
pub struct Processes(pub Vec<u32>);

impl Processes {
    /// In user and kernel mode, since they began.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let mut ticks = 0;
        for id in &self.0 {
            let stat = fs::read_to_string(format!("/proc/{id}/stat"))?;
            let after_name = stat.rsplit(") ").next().unwrap_or_default();
            for field in after_name.split(' ').skip(11).take(2) {
                ticks += field.parse::<u64>()?;
            }
        }
        Ok(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
    }

    /// Resident, with pages that they share counted once.
    pub fn memory_bytes(&self) -> Result<u64> {
        let of = |id| {
            let sums = fs::read_to_string(format!("/proc/{id}/smaps_rollup"))?;
            let line = sums.lines().find_map(|line| line.strip_prefix("Pss:"));
            Ok(line.context("no Pss")?.trim_end_matches("kB").trim().parse::<u64>()? << 10)
        };
        self.0.iter().map(of).sum()
    }
}

/// Runs a command that must succeed, and returns its output.
pub async fn run(mut command: Command) -> Result<String> {
    let shown = format!("{:?}", Vec::from_iter(command.get_args()));
    command.stdin(Stdio::null());
    let output = tokio::process::Command::from(command).output().await?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{shown} ended with {}:\n{said}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Like [`run`], for output that is too long to keep: holding it would be most of the time.
pub async fn count_lines(mut command: Command) -> Result<usize> {
    let shown = format!("{:?}", Vec::from_iter(command.get_args()));
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = tokio::process::Command::from(command).spawn()?;
    let mut output = child.stdout.take().expect("it is piped");
    let (mut buffer, mut lines) = (vec![0; 1 << 16], 0);
    while let count @ 1.. = output.read(&mut buffer).await? {
        lines += buffer[..count].iter().filter(|&&byte| byte == b'\n').count();
    }
    let status = child.wait().await?;
    ensure!(status.success(), "{shown} ended with {status}");
    Ok(lines)
}

pub async fn wait_until(
    what: &str,
    mut condition: impl AsyncFnMut() -> Result<bool>,
) -> Result<()> {
    let start = Instant::now();
    while !condition().await? {
        ensure!(start.elapsed() < WAIT_LIMIT, "gave up waiting until {what}");
        // Finely enough to time the wait by, and no finer.
        tokio::time::sleep((start.elapsed() / 100).max(Duration::from_millis(5))).await;
    }
    Ok(())
}

pub async fn wait_for_port(address: &str) -> Result<()> {
    let is_open = async || Ok(tokio::net::TcpStream::connect(address).await.is_ok());
    wait_until(&format!("{address} is open"), is_open).await
}

/// The outcome of some work, and the seconds that it took.
pub async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work.await?, start.elapsed().as_secs_f64()))
}
