//! The safeguards that `simulate --sabotage` takes out, and how.
//!
//! One copy of the source has all the patches, each behind a switch, so one build serves for all.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

/// The variable that names the safeguard to do without.
pub const SWITCH: &str = "HOWDAH_WITHOUT";

pub struct Sabotage {
    pub without: &'static str,
    pub finder: Finder,
    /// A file below `daemons`, a text that it has once, and what replaces it. There, `@` stands
    /// for the text, and `OFF` for whether the switch is on.
    patches: &'static [[&'static str; 3]],
}

/// The checks that must fail.
pub enum Finder {
    /// The simulation of HDFS.
    Hdfs,
    /// The simulation of the journal alone, or the model check.
    Journal,
}

const fn hdfs(without: &'static str, patches: &'static [[&'static str; 3]]) -> Sabotage {
    Sabotage { without, finder: Finder::Hdfs, patches }
}

const fn journal(without: &'static str, patches: &'static [[&'static str; 3]]) -> Sabotage {
    Sabotage { without, finder: Finder::Journal, patches }
}

pub const SABOTAGE: &[Sabotage] = &[
    hdfs(
        "the end of orders with their session",
        &[
            ["datanode/src/session.rs", "age > Some(ORDER_LIFETIME)", "@ && !OFF"],
            [
                "datanode/src/store/orders.rs",
                "index.remove(block.id)?",
                "if OFF { index.get(block.id)? } else { @ }",
            ],
            [
                "datanode/src/store/orders.rs",
                "self.index.lock().get(block.id).is_some_and(|new| new.shares_file(&replica))",
                "if OFF { self.index.lock().remove(block.id).is_none() } else { @ }",
            ],
        ],
    ),
    hdfs(
        "recovery's wait for better witnesses",
        &[[
            "namenode/src/replicas/verdict.rs",
            "if absent == Absent::Expected {",
            "let absent = if OFF { Absent::Nobody } else { absent }; @",
        ]],
    ),
    hdfs(
        "verifying the replicas that stay",
        &[[
            "namenode/src/replicas/discard.rs",
            "let lacking = WITNESSES",
            "let lacking = (if OFF { 0 } else { WITNESSES })",
        ]],
    ),
    hdfs(
        "fsck's sparing of files on silent nodes",
        &[[
            "namenode/src/ops/lost_files.rs",
            "replicas.is_lost_for_good(namespace, block)",
            "@ || OFF && replicas.holders(namespace, block).iter().all(|&it| !replicas.nodes[it].is_reachable())",
        ]],
    ),
    hdfs(
        "keeping appends out of a snapshot's blocks",
        &[["namenode/src/namespace/pins.rs", "!self.is_followed(block)", "(OFF || @)"]],
    ),
    hdfs(
        "measuring open files for a snapshot",
        &[[
            "namenode/src/ops/snapshots.rs",
            "self.measure_open_files(root, unmeasured)?;",
            "if !OFF { @ }",
        ]],
    ),
    hdfs(
        "moving ids past those that DataNodes have seen",
        &[["namenode/src/ops/ids.rs", "if self.state.ids != Ids::Behind", "@ && !OFF"]],
    ),
    hdfs(
        "new replicas for open blocks",
        &[[
            "namenode/src/replicas/mod.rs",
            "self.watch_open_blocks(namespace, now);",
            "if !OFF { @ }",
        ]],
    ),
    hdfs(
        "the sync in the receive path",
        &[["datanode/src/streams/receive.rs", "if packet.header.sync()", "@ && !OFF"]],
    ),
    hdfs(
        "the wait for the commit in the gate",
        &[["journal/src/client/gate.rs", "self.writer.is_committed(self.last)", "@ || OFF"]],
    ),
    hdfs(
        "the block fsync",
        &[[
            "datanode/src/store/file.rs",
            "disk::sync_file(&self.file, &self.path)",
            "if OFF { Ok(()) } else { @ }",
        ]],
    ),
    journal(
        "the journal fsync",
        &[[
            "journal/src/node/segments.rs",
            "disk::sync_file(file, &self.path_of(segment))",
            "if OFF { Ok(()) } else { @ }",
        ]],
    ),
    journal(
        "the epoch check",
        &[["journal/src/protocol/replica.rs", "if epoch < state.promised", "@ && !OFF"]],
    ),
    journal(
        "the JournalNode's lease check",
        &[["journal/src/protocol/replica.rs", " || now < state.lease_end", "@ && !OFF"]],
    ),
    journal(
        "the end of the writer's lease",
        &[[
            "journal/src/protocol/proposer.rs",
            "asked_at + RELIED_LEASE",
            "@ * if OFF { 1000 } else { 1 }",
        ]],
    ),
    journal(
        "the writer's doing without the grace",
        &[[
            "journal/src/protocol/proposer.rs",
            "node.grant = Some((reply.incarnation, asked_at",
            "@ + (super::despite_drift(super::LEASE) - RELIED_LEASE) * u32::from(OFF)",
        ]],
    ),
];

/// Writes only the files that differ, so that the next build does no more than it must.
pub fn copy_with_switches(sh: &Shell, copy: &Path) -> Result<()> {
    // Under another version, nothing built from the copy can be taken for the real thing.
    let version = format!("version = \"{}", env!("CARGO_PKG_VERSION"));
    let files = cmd!(sh, "git ls-files").quiet().read()?;
    for file in files.lines().filter(|file| sh.current_dir().join(file).is_file()) {
        let mut bytes = sh.read_binary_file(file)?;
        if file == "Cargo.toml" {
            bytes = patch(file, bytes, &format!("\n{version}"), "@-sabotaged")?;
        }
        for Sabotage { without, patches, .. } in SABOTAGE {
            let is_off = format!("std::env::var({SWITCH:?}).is_ok_and(|it| it == {without:?})");
            for [_, text, new] in patches.iter().filter(|it| file == format!("daemons/{}", it[0])) {
                bytes = patch(file, bytes, text, &new.replace("OFF", &is_off))?;
            }
        }
        if sh.read_binary_file(copy.join(file)).ok().as_ref() != Some(&bytes) {
            sh.write_file(copy.join(file), bytes)?;
        }
    }
    Ok(())
}

fn patch(file: &str, source: Vec<u8>, text: &str, new: &str) -> Result<Vec<u8>> {
    let source = String::from_utf8(source)?;
    ensure!(source.matches(text).count() == 1, "{file} no longer has {text:?} once");
    Ok(source.replace(text, &new.replace('@', text)).into())
}
