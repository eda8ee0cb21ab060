//! Runs seeds of the simulation on all cores, and lists those that fail.

use std::{
    env, fmt,
    io::{BufRead, BufReader},
    ops::Range,
    panic,
    process::{Command, ExitCode, Stdio},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use clap::Parser;
use howdah_host::simulation::{self, Process};
use parking_lot::Mutex;
use tracing_subscriber::{EnvFilter, fmt::format::Writer};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each batch has a process of its own, since killed daemons leave memory and descriptors behind.
const BATCH_SEEDS: u64 = 20;

#[derive(Parser)]
struct Arguments {
    #[arg(value_name = "FIRST..END", value_parser = seeds)]
    seeds: Range<u64>,
    /// Stop at the first seed that fails
    #[arg(long)]
    first_failure: bool,
    /// Run in this process, and print a line for each seed. HOWDAH_LOG=info adds all processes' logs
    #[arg(long)]
    each: bool,
}

fn seeds(text: &str) -> Result<Range<u64>, std::num::ParseIntError> {
    Ok(match text.split_once("..") {
        Some((first, end)) => first.parse()?..end.parse()?,
        None => text.parse()?..text.parse::<u64>()? + 1,
    })
}

fn main() -> ExitCode {
    let Arguments { seeds, first_failure, each } = Arguments::parse();
    let count = seeds.end.saturating_sub(seeds.start);
    let failures =
        if each || count == 1 { run_here(seeds) } else { share_out(seeds, first_failure) };
    if !each && (!first_failure || failures == 0) {
        println!("{failures} of {count} seeds failed");
    }
    ExitCode::from(u8::from(failures > 0))
}

/// Returns how many failed.
fn run_here(seeds: Range<u64>) -> u64 {
    static CAUSE: Mutex<Option<String>> = Mutex::new(None);
    if let Ok(filter) = EnvFilter::try_from_env("HOWDAH_LOG") {
        let stamp: fn(&mut Writer) -> fmt::Result = |out| {
            let name = Process::current().map(|it| it.name().to_owned()).unwrap_or_default();
            write!(out, "{:8.3} {name:13}", simulation::elapsed_ms() as f64 / 1000.0)
        };
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_timer(stamp);
        logs.with_target(false).with_ansi(false).init();
    }
    // The first panic is the cause, and any others follow from it.
    panic::set_hook(Box::new(|panic| {
        let (message, place) = (panic.payload_as_str().unwrap_or_default(), panic.location());
        let cause = format!("{message:.300} ({})", place.expect("a panic has a place"));
        CAUSE.lock().get_or_insert(cause.replace('\n', " "));
    }));
    let fails = |&seed: &u64| {
        let summary = panic::catch_unwind(|| howdah_e2e_simulation::run(seed));
        let cause = CAUSE.lock().take();
        match (cause, summary) {
            (None, Ok(summary)) => println!("seed {seed} passed: {summary:?}"),
            (cause, _) => {
                println!("seed {seed} FAILED: {}", cause.unwrap_or_default());
                return true;
            }
        }
        false
    };
    seeds.filter(fails).count() as u64
}

fn share_out(seeds: Range<u64>, first_failure: bool) -> u64 {
    let mut starts: Vec<_> = seeds.clone().step_by(BATCH_SEEDS as usize).collect();
    // A whole run begins at the end, since the first seeds are run most often.
    if first_failure {
        starts.reverse();
    }
    let (starts, failures) = (Mutex::new(starts), AtomicU64::new(0));
    let work = || {
        while !first_failure || failures.load(Relaxed) == 0 {
            let Some(first) = starts.lock().pop() else { return };
            failures.fetch_add(run_batch(first..seeds.end.min(first + BATCH_SEEDS)), Relaxed);
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    failures.into_inner()
}

fn run_batch(mut seeds: Range<u64>) -> u64 {
    let mut command = Command::new(env::current_exe().expect("this program has a path"));
    command.args([&format!("{seeds:?}"), "--each"]).env_remove("HOWDAH_LOG").stdout(Stdio::piped());
    let mut child = command.spawn().expect("this program can be started");
    let mut failures = 0;
    for line in BufReader::new(child.stdout.take().expect("it is piped")).lines() {
        let line = line.expect("it prints text");
        seeds.next();
        if !line.contains(" passed: ") {
            println!("{line}");
            failures += 1;
        }
    }
    let status = child.wait().expect("it was started");
    if let Some(seed) = seeds.next() {
        println!("seed {seed} FAILED: its process ended with {status}");
        failures += 1 + run_batch(seeds);
    }
    failures
}
