//! A task's process: it gets its work from the master, does it on one thread, and reports.

mod context;
mod fetch;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use howdah_client::yarn::Store;
use howdah_wire::net::TcpStream;
use howdah_wire::yarn::shuffle::{self, DATA_FILE, INDEX_FILE, OUTPUT_DIR};
use tokio::{task::spawn_blocking, time::sleep};

pub use self::context::Task;
pub(crate) use self::context::{Limits, Progress, too_long};
use crate::{
    Factory, Groups, Input, Program, Result, Settings,
    channel::{self, End},
    counters::FRAMEWORK,
    input::Split,
    output::PartFile,
    protocol::{Assignment, Kind, MapOutput, Product, Report, Work, own_credentials, variable},
    sort::{LostOutput, Merge, Partitioner, Sorter, fan_in},
};

const REPORT_EVERY: Duration = Duration::from_millis(500);

/// `master` is its `host:port`.
pub(crate) async fn run(master: &str, factory: Factory) -> Result<()> {
    let (_, secret) = own_credentials()?;
    let socket = TcpStream::connect(master)
        .await
        .map_err(|cause| format!("cannot reach the job's master: {cause}"))?;
    let (mut receiver, mut sender) = channel::open(socket, &secret, End::Task).await?;
    sender.send(&variable("CONTAINER_ID")?).await?;
    let assignment: Assignment = receiver
        .receive(u64::MAX)
        .await
        .map_err(|_| "the job's master has no work for this task")?;

    let kind = if matches!(assignment.work, Work::Map { .. }) { Kind::Map } else { Kind::Reduce };
    let mut settings = settings_of(&assignment);
    let program = factory(&assignment.spec.args, &mut settings)?;
    let task = Arc::new(Task::new(kind, settings, assignment.spec.reducers()?)?);
    let worker =
        Worker { store: crate::own_store(task.settings())?, task: task.clone(), program, secret };
    let mut working = spawn_blocking(move || worker.work(assignment));
    let report = loop {
        tokio::select! {
            report = &mut working => break report??,
            () = sleep(REPORT_EVERY) => {
                if let Some(report) = task.take_report() {
                    sender.send(&report).await?;
                }
            }
            () = receiver.closed() => return Err("the job's master is gone".into()),
        }
    };
    sender.send(&report).await?;
    // The master must not hear of this container's end before it has the report.
    receiver.closed().await;
    Ok(())
}

fn settings_of(assignment: &Assignment) -> Settings {
    let Assignment { spec, attempt, index, work, .. } = assignment;
    let mut settings = spec.settings.clone();
    let task = attempt.rsplit_once('_').map_or("", |(task, _)| task).replacen("attempt", "task", 1);
    settings.set("mapreduce.task.attempt.id", attempt);
    settings.set("mapreduce.task.id", task);
    settings.set("mapreduce.task.partition", index);
    settings.set("mapreduce.task.ismap", matches!(work, Work::Map { .. }));
    if let Work::Map { split, .. } = work {
        settings.set("mapreduce.map.input.file", &split.path);
        settings.set("mapreduce.map.input.start", split.range.start);
        settings.set("mapreduce.map.input.length", split.len());
    }
    settings
}

struct Worker {
    task: Arc<Task>,
    program: Program,
    store: Store,
    secret: Vec<u8>,
}

impl Worker {
    fn work(&self, Assignment { attempt, index, work, output, .. }: Assignment) -> Result<Report> {
        let part = PartFile::new(output.as_deref(), self.program.format, &self.store, &self.task);
        let close = |part: PartFile, counter| -> Result<Product> {
            self.task.add(FRAMEWORK, counter, part.records);
            let made = part.close(self.program.lazy_output)?;
            Ok(output.clone().filter(|_| made).map_or(Product::Nothing, Product::File))
        };
        let (product, peak) = match work {
            Work::Map { split, .. } if self.task.reducers() == 0 => {
                let mut part = part;
                self.map(split, &mut part)?;
                (close(part, "Map output records")?, "Map")
            }
            Work::Map { split, boundaries } => {
                (self.map_and_sort(split, boundaries, attempt)?, "Map")
            }
            Work::Reduce(maps) => match self.reduce(&maps, index, part) {
                Ok(part) => (close(part, "Reduce output records")?, "Reduce"),
                Err(error) => return lost_in(&*error, &maps).ok_or(error),
            },
        };
        self.task.add(
            FRAMEWORK,
            &format!("Peak {peak} Physical memory (bytes)"),
            peak_memory_bytes().unwrap_or(0),
        );
        Ok(Report::Done { counters: self.task.counters(), product })
    }

    fn map(&self, split: Split, output: &mut dyn crate::Output) -> Result<()> {
        let place = if split.path.is_empty() { "rows" } else { &split.path }.to_owned();
        let outcome = Input::open(split, &self.program.source, &self.store, &self.task).and_then(
            |mut input| {
                self.program.job.map(&mut input, output, &self.task)?;
                self.task.add(FRAMEWORK, "Map input records", input.records_read());
                Ok(())
            },
        );
        outcome.map_err(|cause| format!("while mapping {place}: {cause}").into())
    }

    fn map_and_sort(
        &self,
        split: Split,
        boundaries: Option<Vec<Vec<u8>>>,
        attempt: String,
    ) -> Result<Product> {
        let reducers = self.task.reducers();
        let partitioner = match boundaries {
            Some(boundaries) => Partitioner::Ranges { boundaries, reducers },
            None => Partitioner::Hash { reducers },
        };
        // Spills go with the container's folder, which is on the same disk as this one.
        let dir = fs::canonicalize("..")?.join(OUTPUT_DIR).join(&attempt);
        let mut sorter = Sorter::new(&self.task, &*self.program.job, partitioner, Path::new("tmp"));
        self.map(split, &mut sorter)?;
        let sorted = sorter.finish()?;
        fs::create_dir_all(&dir)?;
        fs::rename(&sorted.path, dir.join(DATA_FILE))?;
        fs::write(dir.join(INDEX_FILE), shuffle::index(&sorted.runs))?;
        self.task.add(
            FRAMEWORK,
            "Map output materialized bytes",
            sorted.runs.last().map_or(0, |run| run.end),
        );
        let (host, shuffle_port) = own_shuffle()?;
        Ok(Product::Sorted(MapOutput {
            attempt,
            host,
            shuffle_port,
            largest_block: sorted.largest_block,
        }))
    }

    fn reduce<'a>(
        &self,
        maps: &[MapOutput],
        index: u32,
        mut part: PartFile<'a>,
    ) -> Result<PartFile<'a>> {
        let task = &*self.task;
        let runs = self.store.runtime().block_on(fetch::fetch_all(
            maps,
            index,
            &self.secret,
            task,
            self.store.config(),
        ))?;
        task.add(FRAMEWORK, "Shuffled Maps", maps.len() as u64);
        task.add(FRAMEWORK, "Reduce shuffle bytes", runs.iter().map(|run| run.len()).sum());
        let largest_block = maps.iter().map(|map| map.largest_block).max().unwrap_or(0);
        let fan_in = fan_in(task.limits.merge_bytes, largest_block);
        let mut merge = Merge::new(runs, fan_in, Path::new("tmp"), &task.progress)?
            .reporting_to(&task.progress);
        let mut groups = Groups::new(&mut merge);
        self.program.job.reduce(&mut groups, &mut part, task)?;
        task.add(FRAMEWORK, "Reduce input groups", groups.keys_read());
        task.add(FRAMEWORK, "Reduce input records", groups.records_read());
        Ok(part)
    }
}

/// The report for an error that running maps again would mend.
fn lost_in(error: &(dyn std::error::Error + 'static), maps: &[MapOutput]) -> Option<Report> {
    let lost: &LostOutput = error.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref()?;
    let attempts = lost.maps.iter().map(|&map| maps[map as usize].attempt.clone()).collect();
    Some(Report::Lost { attempts, cause: lost.cause.clone() })
}

fn own_shuffle() -> Result<(String, u16)> {
    Ok((variable("NM_HOST")?, variable("NM_SHUFFLE_PORT")?.parse()?))
}

fn local_dirs() -> Result<Vec<PathBuf>> {
    Ok(variable("LOCAL_DIRS")?.split(',').map(PathBuf::from).collect())
}

fn peak_memory_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim_end_matches("kB");
    Some(kib.trim().parse::<u64>().ok()? << 10)
}
