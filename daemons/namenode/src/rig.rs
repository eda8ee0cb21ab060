//! A NameNode's production logic for a simulation, which stands in for `server`: it brings the
//! journal, the clock and the DataNodes.

use std::time::Instant;

use bytes::Bytes;
use howdah_runtime::{
    control::{
        hdfs::{Block, Register, data_node_message::Body, name_node_message::Body as Command},
        workers::WorkerList,
    },
    settings::HdfsPolicy,
};
use prost::Message;

use crate::{
    error::{Kind, Refusal},
    namespace::{BlockHandle, BlockId, InodeHandle, InodeId, Namespace, Node},
    ops::{BlockRef, Change, Modes, NewFile, OpenFile, Preferences, User},
    proto::{
        AddBlock, BlockState, Close, Pipeline, Record, SetWorkers, UpdateBlock, edit::Kind as Edit,
    },
    replicas::{Balancer, NodeIndex, Replicas},
    state::{Now, State},
};

/// A time that takes as many bytes in an image as those of today.
const MODERN_MS: u64 = 1_800_000_000_000;

pub struct NameNode {
    state: State,
    origin: Instant,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refused {
    /// It waits for DataNodes.
    ForNow,
    Because(String),
}

pub type Result<T> = std::result::Result<T, Refused>;

/// A block, and the UUIDs of the DataNodes that have it.
pub type Located = (Block, Vec<String>);

/// One client's call. Repeats of it have the same `key`.
pub struct Call<'a> {
    change: Change<'a>,
    key: Option<([u8; 16], i32)>,
    client: String,
}

impl NameNode {
    /// Wall-clock time counts from `origin`.
    pub fn load(seed: u64, image: Option<&[u8]>, origin: Instant, now: Instant) -> Self {
        let namespace =
            image.map_or_else(Namespace::new, |mut it| Namespace::load(&mut it).unwrap());
        let policy = HdfsPolicy { min_block_size_bytes: 1, ..HdfsPolicy::default() };
        Self { state: State::new(namespace, policy, seed, now), origin }
    }

    pub fn image(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.state.namespace.save(&mut bytes).unwrap();
        bytes
    }

    pub fn apply(&mut self, record: &[u8], now: Instant) {
        self.state.apply_record(&Record::decode(record).unwrap(), now).unwrap();
    }

    /// Returns records for the journal, as all that can change the namespace do.
    pub fn activate(&mut self, epoch: u64, workers: &WorkerList, now: Instant) -> Vec<Bytes> {
        self.state.activate(epoch);
        let set_up = |Call { change, .. }: &mut Call| {
            if !change.state.namespace.initialized {
                change.initialize().unwrap();
            }
            if change.state.namespace.workers != *workers {
                change.edit(Edit::SetWorkers(SetWorkers { list: workers.encode_to_vec() }));
            }
        };
        self.call((0, 0), now, set_up).1
    }

    pub fn deactivate(&mut self) {
        self.state.replicas.deactivate();
    }

    pub fn register(&mut self, register: Register, now: Instant) {
        self.state.replicas.register(&self.state.namespace, register, now).unwrap();
    }

    pub fn receive(&mut self, uuid: &str, message: Body, now: Instant) {
        self.state.receive(self.index(uuid), message, now);
    }

    pub fn disconnect(&mut self, uuid: &str, now: Instant) {
        self.state.replicas.disconnect(self.index(uuid), now);
    }

    /// Also returns commands, each with its DataNode's UUID, to be sent when the records are committed.
    pub fn keep_house(
        &mut self,
        leads: bool,
        now: Instant,
    ) -> (Vec<Bytes>, Vec<(String, Command)>) {
        let may_change = leads && !self.state.is_in_safe_mode();
        let ((), records) = self.call((0, 0), now, |Call { change, .. }| {
            if may_change {
                change.expire_leases();
                change.advance_recoveries();
                change.reap_slice();
            }
        });
        let State { replicas, namespace, .. } = &mut self.state;
        replicas.tick(namespace, may_change, now);
        let commands = if leads { replicas.take_commands(namespace) } else { Vec::new() };
        let addressed = |(node, command)| (replicas.nodes[node].address.uuid.clone(), command);
        (records, commands.into_iter().map(addressed).collect())
    }

    pub fn call<T>(
        &mut self,
        (client, number): (u8, i32),
        now: Instant,
        run: impl FnOnce(&mut Call) -> T,
    ) -> (T, Vec<Bytes>) {
        let now = Now { ms: 1 + (now - self.origin).as_millis() as u64, instant: now };
        let change = Change::new(&mut self.state, User::SYSTEM, now);
        let key = Some(([client; 16], number));
        let mut call = Call { change, key, client: format!("client-{client}") };
        let outcome = run(&mut call);
        (outcome, call.change.finish().iter().map(|it| it.encode_to_vec().into()).collect())
    }

    fn index(&self, uuid: &str) -> NodeIndex {
        self.state.replicas.nodes.with_uuid(uuid).expect("it has registered")
    }
}

/// A namespace with these files, as a checkpoint holds it. Each has one block, whose id and
/// generation are the file's number, from 1.
pub fn image_of_files(
    workers: &WorkerList,
    paths: impl Iterator<Item = String>,
    length: u64,
) -> Vec<u8> {
    let now = Instant::now();
    let mut name_node = NameNode::load(0, None, now, now);
    name_node.activate(1, workers, now);
    name_node.deactivate();
    for (number, path) in (1..).zip(paths) {
        let change =
            Change::new(&mut name_node.state, User::SYSTEM, Now { ms: MODERN_MS, instant: now });
        let mut call = Call { change, key: None, client: String::new() };
        let file = call.create(&path, 2 * length).unwrap();
        let block =
            |pipeline| Some(BlockState { id: number, generation: number, length, pipeline });
        call.change
            .edit(Edit::AddBlock(AddBlock { file, block: block(Some(Pipeline::default())) }));
        call.change.edit(Edit::UpdateBlock(UpdateBlock { block: block(None) }));
        call.change.edit(Edit::Close(Close { id: file, time_ms: MODERN_MS }));
        // Or it would wait for reports of every block.
        if number % 1000 == 0 {
            name_node.state.replicas = Replicas::new(Balancer::new(0, 0), 0, now);
        }
    }
    name_node.image()
}

impl Call<'_> {
    /// Returns the file's id.
    pub fn create(&mut self, path: &str, block_size: u64) -> Result<u64> {
        let new = NewFile {
            path,
            modes: Modes { masked: 0o644, unmasked: None },
            client: &self.client,
            may_create: true,
            may_overwrite: false,
            make_parents: true,
            replication: 3,
            block_size,
        };
        Ok(self.change.once(self.key, |it| it.create_file(&new).map(|file| id_of(it, file)))?)
    }

    /// Returns the last block, if it has room.
    pub fn append(&mut self, path: &str) -> Result<Option<Located>> {
        let reopen =
            |it: &mut Change| it.append(path, &self.client, false).map(|file| id_of(it, file));
        self.change.once(self.key, reopen)?;
        let namespace = &self.change.state.namespace;
        let last = namespace.data(self.find(path)?).0.last().copied();
        Ok(last.filter(|&it| namespace.blocks.construction(it).is_some()).map(|it| self.locate(it)))
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Result<bool> {
        Ok(self.change.once(self.key, |it| it.rename(from, to).map(u64::from))? == 1)
    }

    pub fn delete(&mut self, path: &str) -> Result<bool> {
        Ok(self.change.once(self.key, |it| it.delete(path, false).map(u64::from))? == 1)
    }

    pub fn exists(&self, path: &str) -> bool {
        self.find(path).is_ok()
    }

    pub fn add_block(
        &mut self,
        file: u64,
        previous: Option<Block>,
        excluded: &[String],
    ) -> Result<Located> {
        let nodes = &self.change.state.replicas.nodes;
        let excluded = excluded.iter().filter_map(|uuid| nodes.with_uuid(uuid)).collect();
        let preferences = Preferences { excluded, ..Preferences::default() };
        let file = open_file(file, &self.client);
        let block = self.change.add_block(file, previous.map(block_ref), &preferences)?;
        Ok(self.locate(block))
    }

    pub fn abandon_block(&mut self, file: u64, block: Block) -> Result<()> {
        Ok(self.change.abandon_block(open_file(file, &self.client), block_ref(block).id)?)
    }

    pub fn next_generation(&mut self, block: Block) -> Result<u64> {
        Ok(self.change.next_generation_of(block_ref(block).id, &self.client)?)
    }

    pub fn update_pipeline(&mut self, block: Block, nodes: &[String]) -> Result<()> {
        let update =
            |it: &mut Change| it.update_pipeline(&self.client, block_ref(block), nodes.to_vec());
        Ok(self.change.once(self.key, |it| update(it).map(|()| 0)).map(drop)?)
    }

    pub fn complete(&mut self, file: u64, last: Option<Block>) -> Result<()> {
        let is_closed = self.change.complete(open_file(file, &self.client), last.map(block_ref))?;
        is_closed.then_some(()).ok_or(Refused::ForNow)
    }

    /// Returns whether the file is closed.
    pub fn recover_lease(&mut self, path: &str) -> Result<bool> {
        Ok(self.change.recover_lease(path)?)
    }

    pub fn blocks(&self, path: &str) -> Result<Vec<Located>> {
        let blocks = self.change.state.namespace.data(self.find(path)?).0;
        Ok(blocks.iter().map(|&block| self.locate(block)).collect())
    }

    fn find(&self, path: &str) -> Result<Node> {
        Ok(self.change.visit().walk(path)?.existing()?)
    }

    fn locate(&self, handle: BlockHandle) -> Located {
        let State { namespace, replicas, .. } = &*self.change.state;
        let (id, block) =
            (namespace.blocks.id(handle).0.cast_signed(), namespace.blocks.get(handle));
        let nodes = match namespace.blocks.construction(handle) {
            Some(construction) => construction.pipeline.clone(),
            None => replicas.nodes.uuids(&replicas.holders(namespace, handle)),
        };
        (Block { id, generation: block.generation, length: block.length }, nodes)
    }
}

fn id_of(change: &Change, file: InodeHandle) -> u64 {
    change.state.namespace.id(file).0
}

fn open_file(id: u64, client: &str) -> OpenFile<'_> {
    OpenFile { path: "", id: InodeId::new(id), client }
}

fn block_ref(Block { id, generation, length }: Block) -> BlockRef {
    BlockRef { id: BlockId::new(id.cast_unsigned()), generation, length }
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        if refusal.kind == Kind::Retriable { Self::ForNow } else { Self::Because(refusal.message) }
    }
}
