//! A large namespace for the benchmark, made without a cluster.

use std::time::Instant;

use howdah_runtime::{control::workers::WorkerList, settings::HdfsPolicy};
use prost::Message;

use crate::{
    namespace::Namespace,
    ops::{Change, Modes, NewFile, User},
    proto::{AddBlock, BlockState, Close, Pipeline, SetWorkers, UpdateBlock, edit::Kind as Edit},
    replicas::{Balancer, Replicas},
    state::{Now, State},
};

/// A time that takes as many bytes in an image as those of today.
const MODERN_MS: u64 = 1_800_000_000_000;

/// A namespace with these files, as a checkpoint holds it. Each has one block, whose id and
/// generation are the file's number, from 1.
pub fn image_of_files(
    workers: &WorkerList,
    paths: impl Iterator<Item = String>,
    length: u64,
) -> Vec<u8> {
    let now = Now { ms: MODERN_MS, instant: Instant::now() };
    let policy = HdfsPolicy { min_block_size_bytes: 1, ..HdfsPolicy::default() };
    let mut state = State::new(Namespace::new(), policy, 0, now.instant);
    state.activate(1);
    let mut change = Change::new(&mut state, User::SYSTEM, now);
    change.initialize().unwrap();
    change.edit(Edit::SetWorkers(SetWorkers { list: workers.encode_to_vec() }));
    change.finish();
    state.replicas.deactivate();
    for (number, path) in (1..).zip(paths) {
        let mut change = Change::new(&mut state, User::SYSTEM, now);
        let new = NewFile {
            path: &path,
            modes: Modes { masked: 0o644, unmasked: None },
            client: "",
            may_create: true,
            may_overwrite: false,
            make_parents: true,
            replication: 3,
            block_size: 2 * length,
        };
        let file = change.create_file(&new).unwrap();
        let file = change.state.namespace.id(file).0;
        let block =
            |pipeline| Some(BlockState { id: number, generation: number, length, pipeline });
        change.edit(Edit::AddBlock(AddBlock { file, block: block(Some(Pipeline::default())) }));
        change.edit(Edit::UpdateBlock(UpdateBlock { block: block(None) }));
        change.edit(Edit::Close(Close { id: file, time_ms: MODERN_MS }));
        // Or it would wait for reports of every block.
        if number % 1000 == 0 {
            state.replicas = Replicas::new(Balancer::new(0, 0), 0, now.instant);
        }
    }
    let mut image = Vec::new();
    state.namespace.save(&mut image).unwrap();
    image
}
