//! Writing files, and recovering those whose writers are gone.

use howdah_client::hdfs::{CreateOptions, FileWriter};
use howdah_host::random::rng;
use rand::Rng;

use super::{Outcome, User};
use crate::{
    model::File,
    plan::{between, one_in, one_of},
    replicas::CHUNK_BYTES,
    world::Client,
};

/// Files stop growing by whole blocks here.
const MAX_BLOCKS: usize = 4;

/// Each has a process of its own. Dropping it kills that, and leaves the file open.
pub struct Writer {
    _client: Client,
    file: FileWriter,
}

impl User<'_> {
    pub(super) async fn create(&mut self, path: &str) {
        let (client, replication) = (self.writing_client(), self.world.plan.replication());
        let origins = vec![self.world.model.borrow_mut().number()];
        self.world.model.borrow_mut().note_replication(&origins, replication);
        let options = CreateOptions { replication: Some(replication), ..Default::default() };
        let created = client.process.lend(client.hdfs.create(path, options)).await;
        if let Outcome::Done(file) = self.judge(path, created) {
            let model = File { is_open: true, replication, origins, ..File::default() };
            self.world.model.borrow_mut().put(path.into(), model);
            self.writers.insert(path.into(), Writer { _client: client, file });
        }
    }

    pub(super) async fn append(&mut self, path: &str) {
        let client = self.writing_client();
        self.world.model.borrow_mut().file(path).version = None;
        let opened = client.process.lend(client.hdfs.append(path, one_in(3))).await;
        let outcome = self.judge(path, opened);
        let mut model = self.world.model.borrow_mut();
        let mut known = model.files.remove(path).expect("it was there");
        match outcome {
            Outcome::Done(file) => {
                known.is_open = true;
                self.writers.insert(path.into(), Writer { _client: client, file });
            }
            Outcome::Refused(_) => {}
            Outcome::Unknown => return,
        }
        model.put(path.into(), known);
    }

    /// Writes some bytes, and then flushes them if `sync` is given.
    pub(super) async fn write(&mut self, path: &str, sync: Option<bool>) {
        let Some(Writer { file, .. }) = self.writers.get_mut(path) else { return };
        let (model, block) = (&self.world.model, self.world.plan.block_bytes as usize);
        let (before, voided) =
            (model.borrow().files[path].bytes.len(), model.borrow().flushes_voided);
        let mut bytes = vec![0; size_to_write(before, block)];
        rng().fill_bytes(&mut bytes);
        model.borrow_mut().file(path).bytes.extend(&bytes);
        let length = before + bytes.len();
        let written = async {
            file.write(&bytes).await?;
            match sync {
                Some(true) => file.hsync().await,
                Some(false) => file.hflush().await,
                None => Ok(()),
            }
        };
        let written = written.await;
        tracing::info!("{path} is written up to {length}, sync: {sync:?}: {written:?}");
        match (written, sync) {
            (Err(_), _) => return drop(self.writers.remove(path)),
            (Ok(()), None) => return,
            (Ok(()), Some(false)) => model.borrow_mut().file(path).flushed = (length, voided),
            (Ok(()), Some(true)) => model.borrow_mut().file(path).synced = length,
        }
        self.world.acknowledged.notify_waiters();
        if sync == Some(true) {
            self.learn_blocks(path).await;
        }
    }

    pub async fn close(&mut self, path: &str) {
        let Some(Writer { _client, file }) = self.writers.remove(path) else { return };
        let closed = file.close().await;
        tracing::info!("{path} is closed: {closed:?}");
        if closed.is_ok() {
            let bytes = self.world.model.borrow().files[path].bytes.clone();
            self.settle(path, bytes);
            self.world.acknowledged.notify_waiters();
            self.learn_blocks(path).await;
        }
    }

    /// Whatever the old writer is still told must be kept.
    pub(super) async fn usurp(&mut self, path: &str) {
        let sync = Some(one_in(2));
        let (hdfs, owned) = (self.client.hdfs.clone(), path.to_owned());
        let taking = howdah_host::task::spawn(async move {
            drop(hdfs.recover_lease(&owned).await);
        });
        self.write(path, sync).await;
        taking.await.unwrap();
        self.write(path, sync).await;
        self.close(path).await;
    }

    /// Succeeds if the file is closed, and has all that was promised.
    pub async fn recover(&mut self, path: &str) -> Result<(), String> {
        self.writers.remove(path);
        let hdfs = &self.client.hdfs;
        match self.judge(path, hdfs.recover_lease(path).await) {
            Outcome::Done(true) => {}
            Outcome::Refused(error) => return Err(error.to_string()),
            _ => return Err("it is still open".into()),
        }
        let length = hdfs.stat(path).await.map_err(|it| it.to_string())?.length as usize;
        tracing::info!("{path} is recovered with {length} bytes");
        let file = self.world.model.borrow().files[path].clone();
        file.check_length(path, length, self.world.model.borrow().promised(&file));
        let bytes = match file.bytes.get(..length) {
            Some(bytes) => bytes.to_vec(),
            None => self.read(path).await?,
        };
        self.settle(path, bytes);
        self.learn_blocks(path).await;
        Ok(())
    }

    /// Asks which blocks hold the file's synced bytes, so that their replicas can be watched.
    pub async fn learn_blocks(&self, path: &str) {
        let Ok(located) = self.client.hdfs.block_locations(path).await else { return };
        let mut starts: Vec<_> = (located.blocks.iter().chain(&located.last_block))
            .map(|it| (it.block.id as i64, it.offset as usize))
            .collect();
        starts.dedup_by_key(|(id, _)| *id);
        let mut model = self.world.model.borrow_mut();
        let file = model.file(path);
        let ends = starts.iter().skip(1).map(|&(_, start)| start).chain([usize::MAX]);
        let blocks =
            starts.iter().zip(ends).map(|(&(id, start), end)| (id, start..end.min(file.synced)));
        file.blocks = blocks.filter(|(_, range)| !range.is_empty()).collect();
        tracing::info!("{path} has the blocks {:?}", file.blocks);
    }

    pub(super) fn settle(&self, path: &str, bytes: Vec<u8>) {
        let mut model = self.world.model.borrow_mut();
        let mut file = model.files.remove(path).expect("it was there");
        file.settle(bytes);
        model.put(path.into(), file);
    }

    fn writing_client(&self) -> Client {
        self.world.client(&format!("writer-{}", self.home.0), self.home.0)
    }
}

/// It often ends at the edge of a chunk or of a block.
fn size_to_write(length: usize, block: usize) -> usize {
    let up_to = |most: usize| between(1..=most as u64) as usize;
    if length > MAX_BLOCKS * block {
        return up_to(40);
    }
    let to_edge = |unit| unit - length % unit;
    one_of([
        up_to(40),
        up_to(700),
        up_to(700),
        up_to(block * 3 / 2),
        to_edge(CHUNK_BYTES),
        to_edge(block),
    ])
}
