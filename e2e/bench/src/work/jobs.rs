//! MapReduce jobs, from the command to its exit. Apache runs the stock jars, and Howdah those and
//! its native engine.

use std::process::Command;

use anyhow::Result;
use howdah_e2e_compat::examples_jar;

use super::inputs::{Rows, Text, check_counts};
use crate::{
    Plan,
    sheet::{Measure, Sheet, Side, row},
    systems::{Client, System, here, run, timed},
};

pub const SMALL_BYTES: u64 = 100_000;
const OUTPUT: &str = "/output";
const REDUCERS: &str = "-D mapreduce.job.reduces=3";

/// Undoes the settings that Howdah publishes to make small jobs quick.
const APACHE_DEFAULTS: &str = "
    -D yarn.app.mapreduce.am.resource.mb=1536
    -D yarn.app.mapreduce.am.command-opts=-Xmx1024m
    -D yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms=1000
    -D yarn.client.application-client-protocol.poll-interval-ms=200
    -D mapreduce.job.reduce.slowstart.completedmaps=0.05
    -D mapreduce.client.progressmonitor.pollinterval=1000
    -D mapreduce.client.completion.pollinterval=5000";

#[derive(Clone, Copy)]
pub enum Engine {
    Native,
    Stock,
}

impl Engine {
    fn example(self, client: &Client, line: &str) -> Command {
        match self {
            Self::Native => client.ours(&format!("run {line} {OUTPUT}")),
            Self::Stock => {
                let mut command = client.stock("jar");
                command.arg(examples_jar()).args(line.split_whitespace()).arg(OUTPUT);
                command
            }
        }
    }

    fn streaming(self, client: &Client, input: &str) -> Command {
        let mut command = match self {
            Self::Native => client.ours("run streaming"),
            Self::Stock => {
                let mut command = client.stock("streaming");
                command.env("HADOOP_LAUNCHER", "mapred");
                command
            }
        };
        command.current_dir(here("streaming")).args(REDUCERS.split(' '));
        command.args(["-files", "map.py,reduce.py", "-input", input, "-output", OUTPUT]);
        command.args(["-mapper", "python3 map.py", "-reducer", "python3 reduce.py"]);
        command
    }
}

/// Runs a job with a fresh output folder, and returns its seconds.
async fn run_job(client: &Client, job: Command) -> Result<f64> {
    client.hdfs()?.delete(OUTPUT, true).await?;
    Ok(timed(run(job)).await?.1)
}

pub async fn count_words(
    client: &Client,
    engine: Engine,
    options: &str,
    text: &Text,
) -> Result<f64> {
    let job = engine.example(client, &format!("wordcount {options} {}", text.path));
    let seconds = run_job(client, job).await?;
    check_counts(&client.hdfs()?, OUTPUT, &text.words).await?;
    Ok(seconds)
}

pub async fn measure_small<S: System>(plan: &Plan, sheet: &mut Sheet, system: &S) -> Result<()> {
    let client = system.client();
    let text = Text::store(client, "/small", SMALL_BYTES).await?;
    let native = row("Wordcount of 100 kB, native", "s").times(20.0);
    let stock = row("Wordcount of 100 kB, stock jar", "s").times(1.5);
    let tuned = row("Wordcount of 100 kB, stock jar, Apache with our settings", "s").times(1.0);
    let count = async |engine, options| count_words(client, engine, options, &text).await;
    let runs = match S::SIDE {
        Side::Howdah => {
            [(Engine::Native, "", vec![native]), (Engine::Stock, "", vec![stock, tuned])]
        }
        Side::Apache => [
            (Engine::Stock, APACHE_DEFAULTS, vec![native, stock]),
            (Engine::Stock, "", vec![tuned]),
        ],
    };
    for (engine, options, rows) in runs {
        repeat(plan, sheet, &rows, async || count(engine, options).await).await?;
    }
    Ok(())
}

pub async fn measure<S: System>(plan: &Plan, sheet: &mut Sheet, system: &S) -> Result<()> {
    let (client, hdfs) = (system.client(), system.client().hdfs()?);
    let megabytes = plan.size(1000, 10);
    // Each engine of this system, and the rows that it stands in.
    let engines = |name: String, native: f64| {
        let rows = [("native", native), ("stock jar", 1.0)];
        let [native, stock] =
            rows.map(|(how, times)| row(format!("{name}, {how}"), "s").times(times));
        match S::SIDE {
            Side::Howdah => vec![(Engine::Native, vec![native]), (Engine::Stock, vec![stock])],
            Side::Apache => vec![(Engine::Stock, vec![native, stock])],
        }
    };

    let input = Rows::store(client, "/rows", 2 * megabytes * 1_000_000).await?;
    for (engine, rows) in engines(format!("TeraSort of {} MB", 2 * megabytes), 4.0) {
        let sort = async || {
            let job = engine.example(client, &format!("terasort {REDUCERS} {}", input.path));
            let seconds = run_job(client, job).await?;
            input.check_sorted(&hdfs, OUTPUT).await.map(|()| seconds)
        };
        repeat(plan, sheet, &rows, sort).await?;
    }
    hdfs.delete(&input.path, true).await?;

    let text = Text::store(client, "/text", megabytes * 1_000_000).await?;
    for (engine, rows) in engines(format!("Wordcount of {megabytes} MB"), 4.0) {
        repeat(plan, sheet, &rows, async || count_words(client, engine, REDUCERS, &text).await)
            .await?;
    }

    let (engine, rows) = engines(format!("Python streaming job on {megabytes} MB"), 2.0).remove(0);
    let stream = async || {
        let seconds = run_job(client, engine.streaming(client, &text.path)).await?;
        check_counts(&hdfs, OUTPUT, &text.by_first_word).await.map(|()| seconds)
    };
    repeat(plan, sheet, &rows[..1], stream).await?;
    hdfs.delete(&text.path, true).await?;
    Ok(())
}

async fn repeat(
    plan: &Plan,
    sheet: &mut Sheet,
    rows: &[Measure],
    job: impl AsyncFn() -> Result<f64>,
) -> Result<()> {
    for _ in plan.rounds() {
        let seconds = job().await?;
        rows.iter().for_each(|row| sheet.record(row.clone(), seconds));
    }
    Ok(())
}
