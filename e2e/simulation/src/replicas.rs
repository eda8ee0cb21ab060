//! What is really on the DataNodes' disks, read as `docs/datanode-format.md` describes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    ops::Range,
    path::PathBuf,
};

use howdah_runtime::Role;
use howdah_wire::transfer::Checksums;

use crate::{faults::Fault, machine::Machine, world::World};

pub const CHUNK_BYTES: usize = 512;
/// The simulation's blocks fit one segment: a page of a header and checksums, and then the data.
pub const PAGE_BYTES: usize = 4096;
pub const HEADER_BYTES: usize = 64;
const SEAL: Range<usize> = 28..36;
const SYNCED_LENGTH: Range<usize> = 36..44;
const SHARDS: i64 = 64;

pub struct Replica<'a> {
    pub machine: &'a Machine,
    pub path: PathBuf,
    pub id: i64,
    pub generation: u64,
    pub is_open: bool,
    file: Vec<u8>,
}

impl<'a> Replica<'a> {
    /// `None` for any other file, such as a copy that is still arriving.
    fn read(machine: &'a Machine, path: PathBuf, wanted: Option<i64>) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_prefix("blk_")?;
        let (id, rest) = name.split_once('_')?;
        let id = id.parse().ok().filter(|&id| wanted.is_none_or(|it| it == id))?;
        let (generation, kind) = rest.split_once(['_', '.'])?;
        let (generation, is_open) = (generation.parse().ok()?, kind == "open");
        let file = fs::read(&path).unwrap();
        let is_sealed = kind == "copy" && file.get(SEAL).is_some_and(|seal| seal != [0; 8]);
        (is_open || is_sealed || kind.parse::<u64>().is_ok()).then_some(Self {
            machine,
            path,
            id,
            generation,
            is_open,
            file,
        })
    }

    pub fn data(&self) -> &[u8] {
        self.file.get(PAGE_BYTES..).unwrap_or_default()
    }

    pub fn chunks(&self) -> Range<usize> {
        0..self.data().len().div_ceil(CHUNK_BYTES)
    }

    /// The chunks that damage to `chunk` costs. Past the last sync, a start takes damage for a torn
    /// write, and cuts the rest off.
    pub fn lost_with(&self, chunk: usize) -> Range<usize> {
        chunk..if chunk >= self.first_unsynced() { self.chunks().end } else { chunk + 1 }
    }

    fn first_unsynced(&self) -> usize {
        let synced =
            self.file.get(SYNCED_LENGTH).map_or(0, |it| u64::from_le_bytes(it.try_into().unwrap()));
        match synced as usize {
            synced if synced < self.data().len() => synced / CHUNK_BYTES,
            _ => usize::MAX,
        }
    }

    /// The bytes of a chunk, if they and the header fit their checksums.
    fn sound_chunk(&self, chunk: usize) -> Option<&[u8]> {
        let (bytes, crc) =
            (self.data().chunks(CHUNK_BYTES).nth(chunk)?, |it| Checksums::DEFAULT.crc(it));
        let (header, its_crc) = self.file[..HEADER_BYTES].split_at(HEADER_BYTES - 4);
        let sum = &self.file[HEADER_BYTES + 4 * chunk..][..4];
        (crc(header).to_le_bytes() == its_crc && crc(bytes).to_be_bytes() == sum).then_some(bytes)
    }
}

impl Machine {
    /// All of them, or those of one block.
    pub fn replicas(&self, id: Option<i64>) -> Vec<Replica<'_>> {
        let list =
            |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().map(|it| it.unwrap().path());
        let shards = list(self.disk.root().join("pools")).flat_map(|pool| {
            let shards =
                id.map_or(0..SHARDS, |id| id.rem_euclid(SHARDS)..id.rem_euclid(SHARDS) + 1);
            shards.map(move |shard| pool.join(format!("{shard:02x}")))
        });
        let paths: BTreeSet<_> = shards.flat_map(list).collect();
        paths.into_iter().filter_map(|path| Replica::read(self, path, id)).collect()
    }
}

/// For each block, the file that was last seen to hold all of it.
pub type Witnesses = BTreeMap<i64, PathBuf>;

impl World {
    pub fn replicas_of(&self, id: i64) -> Vec<Replica<'_>> {
        self.of(Role::DataNode).flat_map(|machine| machine.replicas(Some(id))).collect()
    }

    /// Panics if some synced byte is on no disk.
    pub fn check_replicas(&self) {
        let (model, mut witnesses) = (self.model.borrow(), self.witnesses.borrow_mut());
        let mut checked = BTreeSet::new();
        for (path, file) in model.files.iter().filter(|(_, file)| !file.is_doubtful) {
            for (id, range) in &file.blocks {
                let wanted = &file.bytes[range.clone()];
                let has_all =
                    |it: Vec<u8>| it.get(PAGE_BYTES..).is_some_and(|it| it.starts_with(wanted));
                if !checked.insert((id, wanted))
                    || witnesses.get(id).is_some_and(|it| fs::read(it).is_ok_and(has_all))
                {
                    continue;
                }
                let replicas = self.replicas_of(*id);
                if let Some(whole) = replicas.iter().find(|it| it.data().starts_with(wanted)) {
                    witnesses.insert(*id, whole.path.clone());
                    continue;
                }
                let is_kept =
                    |at: usize| replicas.iter().any(|it| it.data().get(at) == Some(&wanted[at]));
                if let Some(at) = (0..wanted.len()).find(|&at| !is_kept(at)) {
                    let files = replicas.len();
                    panic!(
                        "last replica lost: byte {at} of block {id} of {path}; {files} files are left"
                    );
                }
            }
        }
    }

    /// Whether these chunks may be destroyed. The system cannot know of it at once, so a sound copy
    /// must be left even if all the surplus that it believes in is deleted from among the sound ones.
    pub fn is_spare(&self, victim: &Replica, mut chunks: Range<usize>) -> bool {
        let (current, model) = (self.current_replicas(victim.id), self.model.borrow());
        let files =
            model.files.values().filter(|it| it.blocks.iter().any(|(id, _)| *id == victim.id));
        let least =
            files.flat_map(|it| &it.origins).map(|origin| model.least_replication[origin]).min();
        let wanted = least.unwrap_or(self.plan.least_replication) as usize;
        let surplus = (current.len() + model.wipes).saturating_sub(wanted);
        // A node with no room deletes a corrupt replica, and may already have been told to.
        let stays = |it: &Replica| {
            !self.plan.faults.contains(&Fault::Fill)
                || it.chunks().all(|chunk| it.sound_chunk(chunk).is_some())
        };
        let others =
            || current.iter().filter(|it| it.machine.name != victim.machine.name && stays(it));
        // Even an empty replica is needed, as proof that nothing was synced.
        others().count() > surplus
            && chunks.all(|chunk| others().filter(|it| covers(it, victim, chunk)).count() > surplus)
    }

    /// Whether all that these machines may not have synced is also on one that is not among them.
    pub fn are_flushes_elsewhere(&self, machines: &[&Machine]) -> bool {
        let replicas = machines.iter().flat_map(|machine| machine.replicas(None));
        replicas.filter(|it| it.is_open).all(|victim| {
            self.current_replicas(victim.id).iter().any(|other| {
                machines.iter().all(|it| it.name != other.machine.name)
                    && victim.chunks().all(|chunk| covers(other, &victim, chunk))
            })
        })
    }

    /// Those of the highest generation.
    pub fn current_replicas(&self, id: i64) -> Vec<Replica<'_>> {
        let mut replicas = self.replicas_of(id);
        let highest = replicas.iter().map(|it| it.generation).max();
        replicas.retain(|it| Some(it.generation) == highest);
        replicas
    }
}

fn covers(other: &Replica, victim: &Replica, chunk: usize) -> bool {
    let length = victim.data().chunks(CHUNK_BYTES).nth(chunk).map_or(0, <[u8]>::len);
    other.sound_chunk(chunk).is_some_and(|bytes| bytes.len() >= length)
        && (other.first_unsynced()..chunk).all(|earlier| other.sound_chunk(earlier).is_some())
}
