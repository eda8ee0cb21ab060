//! What fsck counts, and how it is written. The labels are Hadoop's, since scripts look for them.

use std::fmt::Write;

use crate::{
    namespace::{BlockHandle, Node},
    ops::Place,
    replicas::{Liveness, Need},
    server::Inner,
    state::State,
};

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub files: bool,
    pub blocks: bool,
    pub locations: bool,
    pub racks: bool,
    pub open_files: bool,
}

pub(super) struct Report {
    options: Options,
    /// What is ready to be sent.
    pub text: String,
    /// Files with a block that no node holds, or that is corrupt everywhere.
    pub broken_files: Vec<String>,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    directories: u64,
    files: u64,
    open_files: u64,
    bytes: u64,
    blocks: u64,
    replicas: u64,
    wanted_replicas: u64,
    lacking_replicas: u64,
    over_replicated: u64,
    under_replicated: u64,
    misplaced: u64,
    missing: u64,
    corrupt: u64,
}

impl Report {
    pub fn new(options: Options, heading: String) -> Self {
        Self { options, text: heading, broken_files: Vec::new(), counts: Counts::default() }
    }

    pub fn add_directory(&mut self, path: &str) {
        self.counts.directories += 1;
        if self.options.files {
            let _ = writeln!(self.text, "{} <dir>", on_one_line(path));
        }
    }

    pub fn add_file(&mut self, inner: &Inner, path: &str, place: Place, file: Node) {
        let namespace = &inner.state.namespace;
        let is_open = matches!(file, Node::Live(inode) if place == Place::Live && namespace.lease(inode).is_some());
        self.counts.open_files += u64::from(is_open);
        if is_open && !self.options.open_files {
            return;
        }
        let (blocks, length) = namespace.data(file);
        let (shown, lost_before) = (on_one_line(path), self.counts.missing + self.counts.corrupt);
        let (mut faults, mut details) = (String::new(), String::new());
        for (index, &block) in blocks.iter().enumerate() {
            let (fault, detail) = self.add_block(inner, block);
            faults.extend(fault.map(|fault| format!("{shown}: {fault}\n")));
            let _ = writeln!(details, "{index}. {detail}");
        }
        (self.counts.files, self.counts.bytes) =
            (self.counts.files + 1, self.counts.bytes + length);
        if self.counts.missing + self.counts.corrupt > lost_before && place == Place::Live {
            self.broken_files.push(path.into());
        }
        if self.options.files || is_open {
            let (replication, count) = (namespace.view(file).attributes.replication, blocks.len());
            let (open, ok) = (
                if is_open { ", OPENFORWRITE" } else { "" },
                if faults.is_empty() { "  OK" } else { "" },
            );
            let _ = writeln!(
                self.text,
                "{shown} {length} bytes, replicated: replication={replication}, {count} block(s){open}:{ok}"
            );
        }
        self.text += &faults;
        if self.options.files && self.options.blocks {
            let _ = writeln!(self.text, "{details}");
        }
    }

    /// Returns what is wrong with it, if anything, and its line.
    fn add_block(&mut self, inner: &Inner, block: BlockHandle) -> (Option<String>, String) {
        let (State { namespace, replicas, .. }, counts) = (&inner.state, &mut self.counts);
        let (id, state, wanted) = (
            namespace.blocks.id(block),
            namespace.blocks.get(block),
            namespace.replication_of(block) as u64,
        );
        let mut holders = replicas.holders(namespace, block);
        holders.retain(|&node| replicas.nodes[node].liveness == Liveness::Alive);
        let (live, name) = (
            holders.len() as u64,
            format!("{}:blk_{}_{}", inner.block_pool, id.0, { state.generation }),
        );
        counts.blocks += 1;
        counts.replicas += live;
        counts.wanted_replicas += wanted;
        counts.over_replicated += u64::from(live > wanted);
        let fault = if live == 0 && replicas.corrupt_holders(id).next().is_some() {
            counts.corrupt += 1;
            Some(format!("CORRUPT blockpool {} block blk_{}", inner.block_pool, id.0))
        } else if live == 0 {
            counts.missing += 1;
            Some(format!("MISSING 1 blocks of total size {} B.", { state.length }))
        } else if live < wanted {
            counts.under_replicated += 1;
            counts.lacking_replicas += wanted - live;
            Some(format!(
                "Under replicated {name}. Target Replicas is {wanted} but found {live} live replica(s)."
            ))
        } else if replicas.need_of(namespace, block) == Need::Misplaced {
            counts.misplaced += 1;
            Some(format!(
                "Replica placement policy is violated for {name}. Block should be additionally replicated on 1 more rack(s)."
            ))
        } else {
            None
        };

        let places = holders.iter().map(|&node| &replicas.nodes[node]).map(|node| {
            let address = howdah_wire::net::address(&node.address.host, node.address.transfer_port);
            if self.options.racks {
                format!("{}/{address}", node.rack)
            } else {
                format!("DatanodeInfoWithStorage[{address},DS-{},DISK]", node.address.uuid)
            }
        });
        let places = if self.options.racks || self.options.locations {
            format!("  [{}]", places.collect::<Vec<_>>().join(", "))
        } else {
            String::new()
        };
        let health = if live == 0 { "MISSING!".into() } else { format!("Live_repl={live}") };
        (fault, format!("{name} len={} {health}{places}", { state.length }))
    }

    pub fn verdict(&self) -> &'static str {
        if self.counts.missing + self.counts.corrupt == 0 { "HEALTHY" } else { "CORRUPT" }
    }

    pub fn summary(&self, state: &State) -> String {
        let counts = &self.counts;
        let alive = || {
            state
                .replicas
                .nodes
                .iter()
                .map(|(_, node)| node)
                .filter(|node| node.liveness == Liveness::Alive)
        };
        let share = |part: u64, whole: u64| {
            format!("{part} ({:.1} %)", part as f64 * 100.0 / whole.max(1) as f64)
        };
        let open = if counts.open_files > 0 {
            format!(" (Files currently being written: {})", counts.open_files)
        } else {
            String::new()
        };
        let lines = [
            format!("\nStatus: {}", self.verdict()),
            format!(" Number of data-nodes:\t{}", alive().count()),
            format!(
                " Number of racks:\t\t{}",
                alive().map(|node| &node.rack).collect::<foldhash::HashSet<_>>().len()
            ),
            format!(" Total dirs:\t\t\t{}", counts.directories),
            " Total symlinks:\t\t0\n\nReplicated Blocks:".into(),
            format!(" Total size:\t{} B", counts.bytes),
            format!(" Total files:\t{}{open}", counts.files),
            format!(
                " Total blocks (validated):\t{} (avg. block size {} B)",
                counts.blocks,
                counts.bytes / counts.blocks.max(1)
            ),
            format!(
                " Minimally replicated blocks:\t{}",
                share(counts.blocks - counts.missing - counts.corrupt, counts.blocks)
            ),
            format!(" Over-replicated blocks:\t{}", share(counts.over_replicated, counts.blocks)),
            format!(" Under-replicated blocks:\t{}", share(counts.under_replicated, counts.blocks)),
            format!(" Mis-replicated blocks:\t\t{}", share(counts.misplaced, counts.blocks)),
            format!(" Default replication factor:\t{}", state.policy.replication),
            format!(
                " Average block replication:\t{:.1}",
                counts.replicas as f64 / counts.blocks.max(1) as f64
            ),
            format!(" Missing blocks:\t\t{}", counts.missing),
            format!(" Corrupt blocks:\t\t{}", counts.corrupt),
            format!(
                " Missing replicas:\t\t{}\n",
                share(counts.lacking_replicas, counts.wanted_replicas)
            ),
        ];
        lines.join("\n")
    }
}

/// A name with a line break in it must not pass for a line of the report.
pub(super) fn on_one_line(path: &str) -> String {
    path.replace('\n', "\\n").replace('\r', "\\r")
}
