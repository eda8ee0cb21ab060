//! Masters and JournalNodes over real sockets and files. Each daemon has a runtime of its own, and
//! dropping that stops it wherever it is.

mod faults;

use std::{
    io::{self, BufRead, Write},
    net::TcpListener,
    path::PathBuf,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, AtomicU16, Ordering},
    },
    time::{Duration, Instant},
};

use howdah_journal::*;
use howdah_runtime::{
    ClusterId, Daemon, Instance, Role,
    clock::now_ms,
    disk::Folder,
    settings::{Address, JournalNodeSettings, Peer, Process},
    tls::{Authority, Tls},
};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

/// Its state is the concatenation of its records.
#[derive(Default)]
struct Tape(Mutex<(Vec<u8>, Option<Writer>)>, Brakes);

#[derive(Default)]
struct Brakes {
    /// While this is set, saving never ends, as with a huge state.
    on_saving: AtomicBool,
    is_saving: AtomicBool,
}

impl StateMachine for Tape {
    fn load(&self, _: &ClusterId, checkpoint: Option<&mut dyn BufRead>) -> io::Result<()> {
        let bytes = &mut self.0.lock().0;
        bytes.clear();
        checkpoint.map_or(Ok(0), |checkpoint| checkpoint.read_to_end(bytes)).map(drop)
    }

    fn apply(&self, _: TxId, record: &[u8]) -> io::Result<()> {
        self.0.lock().0.write_all(record)
    }

    fn save(&self, out: &mut dyn Write, cut: &mut dyn FnMut()) -> io::Result<()> {
        let state = self.0.lock();
        cut();
        while self.1.on_saving.load(Ordering::SeqCst) {
            self.1.is_saving.store(true, Ordering::SeqCst);
            out.write_all(b"more")?;
            std::thread::sleep(Duration::from_millis(5));
        }
        out.write_all(&state.0)
    }

    fn activate(&self, writer: Writer) {
        self.0.lock().1 = Some(writer);
    }

    fn deactivate(&self) {
        self.0.lock().1 = None;
    }

    fn skip_lost_records(&self) -> io::Result<()> {
        self.0.lock().0.write_all(b"gap")
    }
}

struct RunningMaster {
    tape: Arc<Tape>,
    handle: MasterHandle,
    daemon: Daemon,
    runtime: Runtime,
}

struct Cluster {
    dir: tempfile::TempDir,
    authority: Authority,
    in_log: bool,
    journal_peers: Vec<Peer>,
    master_peers: Vec<Peer>,
    nodes: [Option<Runtime>; 3],
    masters: [Option<RunningMaster>; 2],
    written: Vec<u8>,
}

fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// No two tests get one port, and all are below those of `howdah local` and of outgoing connections.
fn peers(prefix: &str, count: usize) -> Vec<Peer> {
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| rand::random_range(2000..10_000).into());
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed)).filter(is_free);
    (0..count)
        .zip(ports)
        .map(|(n, port)| Peer {
            name: format!("{prefix}{n}"),
            address: Address::new("127.0.0.1", port),
        })
        .collect()
}

impl Cluster {
    fn start(in_log: bool) -> Self {
        let mut cluster = Self::new(in_log);
        cluster.restart_everything();
        cluster.format();
        cluster
    }

    fn new(in_log: bool) -> Self {
        Self {
            dir: tempfile::tempdir().unwrap(),
            authority: Authority::generate(now_ms()).unwrap(),
            in_log,
            journal_peers: peers("journal", 3),
            master_peers: peers("master", 2),
            nodes: Default::default(),
            masters: Default::default(),
            written: Vec::new(),
        }
    }

    fn format(&self) -> ClusterId {
        eventually("formatting", || {
            self.as_operator(async |tls, nodes| {
                ensure_formatted(tls, nodes, Evidence::NoneFound).await.ok()
            })
        })
    }

    fn wipe_node(&mut self, node: usize) {
        self.nodes[node] = None;
        std::fs::remove_dir_all(self.dir_of(&self.journal_peers[node])).unwrap();
    }

    /// Returns what the plan said.
    fn rebuild(&mut self, id: &ClusterId) -> Result<String, RebuildError> {
        let name_nodes = self.master_peers.iter().map(|it| (it.name.clone(), it.address.clone()));
        let sets = vec![MasterSet { log: "test".into(), name_nodes: name_nodes.collect() }];
        let said = self.as_operator(async |tls, nodes| {
            let rebuild = Rebuild::plan(tls, nodes, id.clone(), sets).await?;
            rebuild.carry_out().await.map(|()| rebuild.to_string())
        })?;
        self.written.extend(b"gap");
        Ok(said)
    }

    fn as_operator<T>(&self, call: impl AsyncFnOnce(&Tls, &[Address]) -> T) -> T {
        let tls =
            Tls::from_credentials(self.authority.issue(Role::Operator, now_ms()).unwrap()).unwrap();
        Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(call(&tls, &self.journal_addresses()))
    }

    fn journal_addresses(&self) -> Vec<Address> {
        self.journal_peers.iter().map(|peer| peer.address.clone()).collect()
    }

    fn dir_of(&self, peer: &Peer) -> PathBuf {
        self.dir.path().join(&peer.name)
    }

    fn daemon(&self, role: Role, peer: &Peer) -> (Daemon, Runtime) {
        let (host, tls_dir) =
            ([127, 0, 0, 1].into(), self.dir.path().join(format!("tls-{}", peer.name)));
        self.authority.issue(role, now_ms()).unwrap().write(&tls_dir).unwrap();
        let process =
            Process { bind: host, control_port: peer.address.port, http_port: 0, tls_dir };
        let daemon =
            Daemon::new(Instance { name: peer.name.clone(), host, node: "node".into() }, process)
                .unwrap();
        (daemon, Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap())
    }

    fn start_node(&mut self, node: usize) {
        let peer = &self.journal_peers[node];
        let (daemon, runtime) = self.daemon(Role::JournalNode, peer);
        let settings = JournalNodeSettings {
            dir: self.dir_of(peer),
            journal_nodes: self.journal_peers.clone(),
        };
        runtime.spawn(async { run(daemon, settings).await.unwrap() });
        self.nodes[node] = Some(runtime);
    }

    fn start_master(&mut self, index: usize) {
        let peer = &self.master_peers[index];
        let (daemon, runtime) = self.daemon(Role::NameNode, peer);
        let folder = CheckpointPlace::Folder {
            dir: self.dir_of(peer),
            peers: self.master_peers.clone(),
            role: &[Role::NameNode],
        };
        let options = MasterOptions {
            log: "test".into(),
            journal_nodes: self.journal_addresses(),
            checkpoints: if self.in_log { CheckpointPlace::InLog } else { folder },
            checkpoint_after_bytes: 18 << 20,
        };
        let tape = Arc::new(Tape::default());
        let handle = runtime.block_on(async {
            let (master, handle) = Master::open(&daemon, options).unwrap();
            daemon.serve_control(master.services()).await.unwrap();
            let tape = tape.clone();
            tokio::spawn(async { master.run(tape).await.unwrap() });
            handle
        });
        self.masters[index] = Some(RunningMaster { tape, handle, daemon, runtime });
    }

    fn active(&self) -> usize {
        let leads = |master: &RunningMaster| {
            master.tape.0.lock().1.as_ref().is_some_and(|it| it.check_lease().is_ok())
        };
        eventually("an active master", || {
            self.masters.iter().position(|master| master.as_ref().is_some_and(leads))
        })
    }

    /// Tries until the record is committed, once: a loaded machine may hold an election at any time.
    fn write(&mut self, record: &[u8]) {
        eventually("a commit", || {
            let master = self.masters[self.active()].as_ref()?;
            let (writer, id) = {
                let (bytes, writer) = &mut *master.tape.0.lock();
                let writer = writer.clone()?;
                if bytes.len() == self.written.len() {
                    bytes.extend(record);
                    writer.append(record);
                }
                (writer.clone(), writer.last())
            };
            master.runtime.block_on(writer.committed(id)).ok()
        });
        self.written.extend(record);
    }

    fn assert_masters_agree(&self) {
        for master in self.masters.iter().flatten() {
            eventually("a master to hold all that was written", || {
                (master.tape.0.lock().0 == self.written).then_some(())
            });
            eventually("a master to be ready", || {
                master.daemon.health.waiting_for().is_none().then_some(())
            });
        }
    }

    fn first_segment_exists(&self, node: usize) -> bool {
        self.dir_of(&self.journal_peers[node]).join("logs/test/000000000000.log").exists()
    }

    fn restart_everything(&mut self) {
        (self.masters, self.nodes) = Default::default();
        (0..3).for_each(|node| self.start_node(node));
        (0..2).for_each(|master| self.start_master(master));
    }
}

#[test]
fn records_survive_failovers_a_handover_and_a_restart_of_everything() {
    let mut cluster = Cluster::start(false);
    cluster.write(b"one");
    let first = cluster.active();
    cluster.masters[first] = None;
    cluster.nodes[0] = None;
    cluster.write(b"two");
    cluster.start_master(first);
    cluster.start_node(0);
    cluster.assert_masters_agree();

    eventually("a handover", || {
        let second = cluster.masters[1 - first].as_ref()?;
        let _ = second.runtime.block_on(second.handle.step_down());
        (cluster.active() == first).then_some(())
    });
    cluster.nodes[1] = None;
    cluster.write(b"three");
    cluster.restart_everything();
    cluster.assert_masters_agree();
}

#[test]
fn commits_go_on_whichever_node_stops_and_the_spare_is_never_left_behind() {
    let mut cluster = Cluster::start(false);
    for node in 0..3 {
        let marker = format!("the last before {node} stops");
        (0..50).for_each(|_| cluster.write(b"steady"));
        cluster.write(marker.as_bytes());
        for peer in &cluster.journal_peers {
            let segment = cluster.dir_of(peer).join("logs/test/000000000000.log");
            eventually("every node to hold the last record", || {
                String::from_utf8_lossy(&std::fs::read(&segment).ok()?).find(&marker)
            });
        }
        cluster.nodes[node] = None;
        (0..50).for_each(|_| cluster.write(b"with two"));
        cluster.start_node(node);
    }
    cluster.assert_masters_agree();
}

#[test]
fn a_standby_that_is_behind_catches_up_to_write_the_checkpoint_that_is_asked_for() {
    let mut cluster = Cluster::start(false);
    for _ in 0..5 {
        cluster.write(b"just now");
        let first = cluster.active();
        let [active, standby] = [first, 1 - first].map(|it| cluster.masters[it].as_ref().unwrap());
        let last = active.tape.0.lock().1.as_ref().unwrap().last();
        active.runtime.block_on(active.handle.checkpoint_through(last)).unwrap();
        assert!(standby.handle.checkpointed() >= Some(last));
    }
}

#[test]
fn wiped_and_damaged_journal_nodes_refill_themselves() {
    let mut cluster = Cluster::start(false);
    for node in 0..3 {
        cluster.write(format!("before {node}").as_bytes());
        eventually("the node to hold records", || cluster.first_segment_exists(node).then_some(()));
        cluster.nodes[node] = None;
        let dir = cluster.dir_of(&cluster.journal_peers[node]);
        match node {
            0 => std::fs::write(dir.join("logs/test/promise"), "rot").unwrap(),
            _ => std::fs::remove_dir_all(dir).unwrap(),
        }
        cluster.start_node(node);
        let all_vote = async |tls: &Tls, nodes: &[Address]| {
            survey(tls, nodes).await.iter().flatten().filter(|it| it.voting).count() == 3
        };
        eventually("the node to vote", || cluster.as_operator(all_vote).then_some(()));
    }
    cluster.restart_everything();
    cluster.assert_masters_agree();
}

fn a_master_with_nothing_recovers_from_a_trimmed_log(in_log: bool) {
    let mut cluster = Cluster::start(in_log);
    cluster.write(b"first");
    cluster.nodes[2] = None;
    (0..20).for_each(|n| cluster.write(&vec![n; 1 << 20]));
    eventually("a trim", || {
        (!cluster.first_segment_exists(0) && !cluster.first_segment_exists(1)).then_some(())
    });

    // The node that missed it all must start its log again, and then carry the quorum.
    cluster.start_node(2);
    cluster.write(b"middle");
    (cluster.masters, cluster.nodes) = Default::default();
    drop(std::fs::remove_dir_all(cluster.dir_of(&cluster.master_peers[0])));
    (1..3).for_each(|node| cluster.start_node(node));
    (0..2).for_each(|master| cluster.start_master(master));
    cluster.write(b"last");
    cluster.assert_masters_agree();
}

#[test]
fn a_wiped_master_takes_its_peers_checkpoint() {
    a_master_with_nothing_recovers_from_a_trimmed_log(false);
}

#[test]
fn a_master_with_no_disk_finds_its_checkpoint_in_the_log() {
    a_master_with_nothing_recovers_from_a_trimmed_log(true);
}

#[test]
fn a_lost_majority_is_rebuilt_from_a_masters_memory_or_from_the_last_log() {
    let mut cluster = Cluster::start(false);
    let id = cluster.format();
    cluster.write(b"one");
    assert_eq!(cluster.rebuild(&id), Err(RebuildError::NotLost));

    // The only node that stays never has this record.
    cluster.nodes[2] = None;
    cluster.write(b"two");
    cluster.assert_masters_agree();
    (0..2).for_each(|node| cluster.wipe_node(node));
    let writers = cluster.masters.iter().flatten().filter_map(|it| it.tape.0.lock().1.clone());
    for writer in writers.collect::<Vec<_>>() {
        eventually("the lease to end", || writer.check_lease().err());
    }
    (0..3).for_each(|node| cluster.start_node(node));
    let said = eventually("a rebuild", || cluster.rebuild(&id).ok());
    assert!(said.contains("Any later change is lost") && !said.contains("more from"), "{said}");
    cluster.assert_masters_agree();

    // Nor do the masters' checkpoints have this one.
    cluster.nodes[0] = None;
    cluster.write(b"three");
    cluster.masters = Default::default();
    (0..2).for_each(|node| cluster.wipe_node(node));
    cluster.restart_everything();
    let said = eventually("a rebuild", || cluster.rebuild(&id).ok());
    assert!(said.contains("more from JournalNode 2"), "{said}");
    cluster.assert_masters_agree();
    cluster.write(b"four");
    cluster.restart_everything();
    cluster.assert_masters_agree();
}

#[test]
fn a_format_that_stopped_after_any_of_its_steps_is_finished() {
    for steps_done in 1..9 {
        let (mut cluster, id) = (Cluster::new(false), ClusterId::random());
        for step in 0..steps_done {
            let dir = cluster.dir_of(&cluster.journal_peers[step / 3]);
            match step % 3 {
                0 => std::fs::create_dir_all(dir.join("logs")),
                1 => std::fs::write(dir.join("stamp.draft"), "HWDH"),
                _ => Folder::open(&dir).and_then(|folder| folder.stamp(&id)),
            }
            .unwrap();
        }
        cluster.restart_everything();
        assert_eq!(cluster.format() == id, steps_done >= 3);
        cluster.write(b"first");
    }
}
