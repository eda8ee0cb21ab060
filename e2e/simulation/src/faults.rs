//! What goes wrong, and what an operator does. Faults overlap, and each ends by itself.

use std::{ops::Range, time::Duration};

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use howdah_host::{clock::Instant, random::random, simulation::network};
use howdah_runtime::{
    Role,
    control::workers::{Intent, StepDownRequest},
    disk::VolatileDisk,
};
use tokio::time::{sleep, sleep_until, timeout};

use crate::{
    machine::Machine,
    operator::{COMMAND_TIMEOUT, within},
    plan::{any_of, between, millis, one_in, one_of},
    replicas::{CHUNK_BYTES, HEADER_BYTES, PAGE_BYTES, Replica},
    world::{World, patiently},
};

/// A NameNode gives a DataNode up after five minutes.
const DEADLY: Duration = Duration::from_secs(310);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    Stop,
    Pause,
    Partition,
    Reset,
    PowerCut,
    WipeDataNode,
    WipeMaster,
    Unmount,
    Rot,
    /// Of a checkpoint, or of one of a DataNode's small files.
    RotRecords,
    Hang,
    Slow,
    Fill,
    StepDown,
    Checkpoint,
    Drain,
    Roll,
    Restore,
    RollBack,
}

impl Fault {
    /// Those that most often complete another are listed more than once.
    pub const ALL: [Self; 26] = {
        use Fault::*;
        [
            Kill,
            Kill,
            Stop,
            Pause,
            Pause,
            Partition,
            Partition,
            Reset,
            PowerCut,
            PowerCut,
            WipeDataNode,
            WipeMaster,
            Unmount,
            Rot,
            Rot,
            Rot,
            RotRecords,
            Hang,
            Slow,
            Fill,
            StepDown,
            Checkpoint,
            Drain,
            Roll,
            Restore,
            RollBack,
        ]
    };

    pub fn travels(self) -> bool {
        matches!(self, Self::Restore | Self::RollBack)
    }

    pub fn removes_copies(self) -> bool {
        matches!(
            self,
            Self::WipeDataNode | Self::WipeMaster | Self::Rot | Self::RotRecords | Self::Drain
        )
    }
}

/// Keeps other faults from a machine's disk and from its place in the cluster, until dropped.
pub struct Taken<'a>(&'a Machine);

impl<'a> Taken<'a> {
    pub fn new(machine: &'a Machine) -> Option<Self> {
        (!machine.is_taken.replace(true)).then(|| Self(machine))
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.0.is_taken.set(false);
    }
}

impl World {
    /// Returns when the last fault has ended.
    pub async fn break_things(&self) {
        let (end, mut under_way) = (Instant::now() + self.plan.storm, FuturesUnordered::new());
        let mut is_deadly = self.plan.has_deaths;
        self.of(Role::DataNode).for_each(|machine| machine.set_lag(self.plan.lagging_module));
        while Instant::now() < end {
            let gap = async {
                sleep(millis(0..=self.plan.fault_gap_ms)).await;
                // The worst time is right after a promise.
                if one_in(2) {
                    drop(timeout(Duration::from_secs(1), self.acknowledged.notified()).await);
                    // Or a moment later, when the orders that follow from it are on their way.
                    if one_in(2) {
                        sleep(millis(0..=one_of([5, 50, 300]))).await;
                    }
                }
            };
            tokio::select! {
                () = gap => {}
                () = async { while under_way.next().await.is_some() {} std::future::pending().await } => {}
            }
            under_way.push(self.inject(one_of(self.plan.faults.iter().copied()), is_deadly));
            is_deadly = false;
        }
        // Clients go on into the last faults, so that these meet calls too.
        let drained = async { while under_way.next().await.is_some() {} };
        drop(timeout(Duration::from_secs(8), drained).await);
        self.storm_over.cancel();
        while under_way.next().await.is_some() {}
        self.of(Role::DataNode).for_each(|machine| machine.set_lag(None));
        tracing::info!("all faults have ended");
        self.calm.cancel();
    }

    async fn inject(&self, fault: Fault, is_deadly: bool) {
        self.faults.update(|count| count + 1);
        self.check_replicas();
        let victims = self.victims(fault);
        // Machines that fail together come back together, or one by one.
        let shared = one_in(2).then(outage);
        let outages = victims.iter().map(|&it| (it, shared.unwrap_or_else(outage)));
        let mut outages: Vec<_> = outages.collect();
        if is_deadly {
            outages
                .iter_mut()
                .filter(|it| it.0.role == Role::DataNode)
                .for_each(|it| it.1 += DEADLY);
        }
        let shown: Vec<_> = outages.iter().map(|(it, time)| (&it.name, time)).collect();
        tracing::warn!("FAULT {fault:?} {shown:?}");
        match fault {
            Fault::PowerCut => self.cut_power(outages).await,
            Fault::Partition => self.partition(outages).await,
            Fault::Rot => (0..between(1..=3)).for_each(|_| self.rot()),
            Fault::StepDown => {
                if let Ok((mut active, _)) = self.operator.look().await {
                    drop(within(COMMAND_TIMEOUT, active.step_down(StepDownRequest {})).await);
                }
            }
            Fault::Checkpoint => drop(self.back_up().await),
            Fault::Roll => self.roll().await,
            Fault::Restore => self.restore().await,
            Fault::RollBack => self.roll_back().await,
            _ => drop(
                join_all(outages.into_iter().map(|(it, time)| self.hit(fault, it, time))).await,
            ),
        }
        self.check_replicas();
    }

    fn victims(&self, fault: Fault) -> Vec<&Machine> {
        use Fault::*;
        let data_nodes = self.of(Role::DataNode);
        match (fault, between(0..=9)) {
            (Rot | StepDown | Checkpoint | Roll | Restore | RollBack, _) => Vec::new(),
            (RotRecords, 0..=4) => vec![one_of(self.of(Role::NameNode))],
            (WipeMaster, _) => vec![one_of(self.masters())],
            (WipeDataNode | Drain | RotRecords, _) | (_, 0..=2) => vec![one_of(data_nodes)],
            (_, 3..=4) => data_nodes.collect(),
            (Unmount, _) | (_, 5) => some(data_nodes),
            (_, 6) => vec![one_of(self.of(Role::NameNode))],
            (_, 7) => some(self.masters()),
            (_, 8) => some(self.machines.iter()),
            _ => one_of([self.machines.iter().collect(), self.masters().collect()]),
        }
    }

    /// The faults that treat each machine on its own.
    async fn hit(&self, fault: Fault, machine: &Machine, time: Duration) {
        let until = Instant::now() + time;
        match fault {
            Fault::Kill | Fault::Stop => {
                let _down = machine.hold();
                if fault == Fault::Stop {
                    machine.stop().await;
                }
                machine.kill();
                sleep_until(until).await;
            }
            Fault::Pause => machine.process().into_iter().for_each(|it| it.pause(until)),
            Fault::Reset => return network::reset(machine.host),
            Fault::Hang => machine.hang_disk(until),
            _ => {
                let Some(_taken) = Taken::new(machine) else { return };
                return self.hit_alone(fault, machine, time).await;
            }
        }
        sleep_until(until).await;
    }

    async fn hit_alone(&self, fault: Fault, machine: &Machine, time: Duration) {
        match fault {
            Fault::Slow => {
                machine.set_disk_latency(one_of([100, 700, 3000]));
                sleep(time).await;
                machine.set_disk_latency(self.plan.disk_latency_ms);
            }
            Fault::Fill => {
                machine.disk.set_full(true);
                sleep(time).await;
                machine.disk.set_full(false);
            }
            Fault::WipeDataNode if self.can_spare(machine) => {
                self.model.borrow_mut().wipes += 1;
                wipe(machine, time).await;
            }
            Fault::WipeMaster => self.wipe_master(machine, time).await,
            Fault::RotRecords => self.rot_a_record(machine).await,
            Fault::Unmount => {
                // It has no room for blocks, or mounting the disk again would destroy them.
                let dir = machine.disk.root().with_extension(self.faults.get().to_string());
                let mount_point = VolatileDisk::new(dir, random()).unwrap();
                mount_point.set_capacity(0);
                machine.kill();
                machine.mount_point.replace(Some(mount_point));
                sleep(time).await;
                machine.kill();
                machine.mount_point.take();
            }
            Fault::Drain => {
                self.operator.intend(machine, Intent::Decommission);
                // The system's word is enough, unless there is damage that it cannot know of.
                let hides = [Fault::Rot, Fault::WipeDataNode]
                    .iter()
                    .any(|it| self.plan.faults.contains(it));
                if self.operator.is_released(machine).await && (!hides || self.can_spare(machine)) {
                    self.model.borrow_mut().wipes += 1;
                    wipe(machine, time).await;
                }
                self.operator.intend(machine, Intent::Serve);
            }
            _ => {}
        }
    }

    fn can_spare(&self, machine: &Machine) -> bool {
        machine.replicas(None).iter().all(|replica| self.is_spare(replica, replica.chunks()))
    }

    /// Only one NameNode's disk is ever damaged in a run: the other may have the only checkpoint.
    fn may_damage(&self, name_node: &Machine) -> bool {
        *self.damaged_name_node.get_or_init(|| name_node.host) == name_node.host
    }

    /// The daemon is restarted, so that it reads the file.
    async fn rot_a_record(&self, machine: &Machine) {
        let files = machine.disk.contents().unwrap().into_iter();
        let files = files.filter_map(|(path, bytes)| Some((any_of(0..bytes?.len() as u64)?, path)));
        let records = files.filter(|(_, path)| !path.to_string_lossy().contains("/blk_"));
        if let Some((position, path)) = any_of(records)
            && (machine.role == Role::DataNode || self.may_damage(machine))
        {
            tracing::warn!("byte {position} of {} rots", path.display());
            machine.disk.rot(&path, position).unwrap();
            sleep(millis(0..=3000)).await;
            machine.kill();
        }
    }

    /// One at a time.
    async fn wipe_master(&self, machine: &Machine, time: Duration) {
        let peers = self.of(machine.role).filter(|it| it.name != machine.name);
        let Some(_peers) = peers.map(Taken::new).collect::<Option<Vec<_>>>() else { return };
        if machine.role == Role::NameNode {
            if self.may_damage(machine) {
                wipe(machine, time).await;
            }
        } else if self.is_journal_whole().await {
            wipe(machine, time).await;
        }
    }

    async fn partition(&self, outages: Vec<(&Machine, Duration)>) {
        let clients = (0..self.plan.users).map(Self::client_host);
        let hosts = self.machines.iter().map(|it| it.host).chain(clients);
        let others = hosts.filter(|&host| outages.iter().all(|(it, _)| it.host != host));
        let others: Vec<_> = match one_in(2) {
            true => others.collect(),
            false => others.filter(|_| one_in(2)).collect(),
        };
        let (outward, inward) = one_of([(true, true), (true, true), (true, false), (false, true)]);
        tracing::warn!("from {others:?}, outward: {outward}, inward: {inward}");
        for (machine, time) in &outages {
            for other in &others {
                let (near, far, until) = (Some(machine.host), Some(*other), Instant::now() + *time);
                outward.then(|| network::cut(near, far, until));
                inward.then(|| network::cut(far, near, until));
            }
        }
        sleep(outages.iter().map(|&(_, time)| time).max().unwrap_or_default()).await;
    }

    async fn cut_power(&self, mut outages: Vec<(&Machine, Duration)>) {
        let mut taken = Vec::new();
        outages.retain(|(machine, _)| Taken::new(machine).map(|it| taken.push(it)).is_some());
        let machines: Vec<_> = outages.iter().map(|&(machine, _)| machine).collect();
        if let Some(first) = any_of(&machines).filter(|_| one_in(2)) {
            first.disk.fail_after(between(0..=3) as u32);
            let deadline = Instant::now() + Duration::from_secs(2);
            while !first.disk.has_failed() && Instant::now() < deadline {
                sleep(Duration::from_millis(10)).await;
            }
        }
        tracing::warn!(
            "the power goes on {:?}",
            machines.iter().map(|it| &it.name).collect::<Vec<_>>()
        );
        let voids_flushes = !self.are_flushes_elsewhere(&machines);
        self.model.borrow_mut().power_cuts += 1;
        self.model.borrow_mut().flushes_voided += u32::from(voids_flushes);
        let dark = outages.into_iter().map(|(machine, time)| {
            let (down, until) = (machine.hold(), Instant::now() + time);
            // Its peers hear nothing until it is back.
            network::cut(Some(machine.host), None, until);
            network::cut(None, Some(machine.host), until);
            machine.kill();
            machine.disk.cut_power().unwrap();
            async move {
                sleep_until(until).await;
                drop(down);
            }
        });
        let dark = join_all(dark);
        drop(taken);
        self.check_replicas();
        dark.await;
    }

    /// Flips a bit of a replica. It prefers open blocks, and those that have rotted elsewhere.
    fn rot(&self) {
        let model = self.model.borrow();
        let ids = |open_only: bool| {
            let files = model.files.values().filter(move |file| file.is_open || !open_only);
            files.flat_map(move |it| it.blocks.iter().rev().take(if open_only { 1 } else { 99 }))
        };
        let fresh = any_of(ids(true)).filter(|_| one_in(2)).or_else(|| any_of(ids(false)));
        let Some(id) = self.last_rotted.get().filter(|_| one_in(2)).or(fresh.map(|it| it.0)) else {
            return;
        };
        let Some(victim) = any_of(self.replicas_of(id)) else { return };
        if let Some((position, chunks)) = place_to_rot(&victim)
            && !victim.machine.disk.has_failed()
            && self.is_spare(&victim, chunks)
        {
            let name = victim.path.file_name().unwrap_or_default().display();
            tracing::warn!("byte {position} of {name} rots on {}", victim.machine.name);
            victim.machine.disk.rot(&victim.path, position as u64).unwrap();
            self.last_rotted.set(Some(id));
        }
    }

    /// Restarts the DataNodes in turn, each when the active NameNode lets it go.
    async fn roll(&self) {
        for machine in self.of(Role::DataNode) {
            let Some(_taken) = Taken::new(machine) else { return };
            self.operator.intend(machine, Intent::Maintenance);
            let is_released = self.operator.is_released(machine).await;
            if is_released {
                let _down = machine.hold();
                machine.stop().await;
                sleep(millis(0..=2000)).await;
            }
            self.operator.intend(machine, Intent::Serve);
            let is_back = patiently(Duration::from_secs(5), async || self.is_serving().await);
            if !is_released || is_back.await.is_err() {
                return;
            }
        }
    }
}

fn some<'a>(machines: impl Iterator<Item = &'a Machine>) -> Vec<&'a Machine> {
    machines.filter(|_| one_in(2)).collect()
}

/// Shorter than any timeout, or longer than a lease, a session or a pipeline lasts.
fn outage() -> Duration {
    millis(match between(0..=39) {
        0..=11 => 1..=1000,
        12..=25 => 1000..=8000,
        26..=38 => 10_000..=20_000,
        _ => 60_000..=80_000,
    })
}

async fn wipe(machine: &Machine, time: Duration) {
    tracing::warn!("{} is wiped", machine.name);
    let _down = machine.hold();
    machine.kill();
    machine.disk.wipe().unwrap();
    sleep(time).await;
}

/// A position in a replica's file, and the chunks that a bad bit there makes unsound.
fn place_to_rot(replica: &Replica) -> Option<(usize, Range<usize>)> {
    let offset = any_of(0..replica.data().len())?;
    let chunk = offset / CHUNK_BYTES;
    Some(match between(0..=9) {
        0 => (offset % HEADER_BYTES, replica.chunks()),
        1 => (HEADER_BYTES + 4 * chunk + offset % 4, replica.lost_with(chunk)),
        _ => (PAGE_BYTES + offset, replica.lost_with(chunk)),
    })
}
