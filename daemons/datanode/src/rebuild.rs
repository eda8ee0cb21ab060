//! Makes a replica from the sound chunks of several: the DataNode's own, and those of donors.

use std::{io, ops::Range, sync::Arc, time::Duration};

use howdah_runtime::control::hdfs::{Block, Donor, Rebuild};
use howdah_wire::{
    hdfs::{BlockHeader, ClientHeader, ClientReadStatus, ExtendedBlock, OpReadBlock, Status},
    net,
    transfer::{Checksums, Link, Operation},
};

use crate::{
    access::Access,
    store::{Authority, Claim, Pool, RUN_BYTES, Replica, ReplicaFile, State, Writer, blocking},
};

const DONOR_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
#[error("byte {0} is sound in no replica")]
pub struct NoSoundChunk(u64);

pub async fn rebuild(
    access: &Access,
    pool: Arc<Pool>,
    authority: Authority,
    order: Rebuild,
) -> io::Result<()> {
    let block = order.block.unwrap_or_default();
    let (claim, own) = pool.claim_to_rebuild(&authority, block.id, order.newest_generation)?;
    let (wanted, session) = (claim.wanted(), authority.session.clone());
    let work = async {
        let writer = assemble(access, pool.clone(), claim, own, &order).await?;
        blocking(move || {
            if !pool.index.lock().obeys(&authority) {
                return Err(io::Error::other("the order is outdated"));
            }
            if let Some(own) = own.filter(|_| order.keeps_lost) {
                pool.keep_as_lost(block.id, &own)?;
            }
            if order.least_open_length.is_some() {
                writer.leave_open()
            } else {
                writer.finalize(block.generation)
            }
        })
        .await
    };
    let outcome = session.run_until_cancelled(wanted.run_until_cancelled(work)).await.flatten();
    outcome.ok_or(io::Error::other("the replica is wanted, or the order is outdated"))?
}

async fn assemble(
    access: &Access,
    pool: Arc<Pool>,
    claim: Claim,
    own: Option<Replica>,
    order: &Rebuild,
) -> io::Result<Writer> {
    let block @ Block { id, generation, length } = order.block.unwrap_or_default();
    let lineage = order.lineage.clone().unwrap_or_default();
    let own = own.filter(|own| lineage.contains(own.generation));
    let mut sources = Sources {
        access,
        block: ExtendedBlock {
            pool: pool.name.clone(),
            id: id as u64,
            generation: lineage.first,
            length,
        },
        own: None,
        least_length: order.least_open_length.unwrap_or(length),
        failure: None,
        donors: order.donors.iter().map(|donor| (donor.clone(), None)).collect(),
    };
    let mut writer = match own {
        // An open block is copied again each time that it has grown, so only the new part travels.
        Some(own)
            if order.least_open_length.is_some()
                && !own.corrupt
                && own.generation <= generation =>
        {
            blocking(move || Writer::resume(pool, claim, id, own, generation, State::Interrupted))
                .await?
        }
        _ => {
            let reader = pool.clone();
            sources.own = blocking(move || Some(Arc::new(reader.salvage(id, &own?).ok()?))).await;
            let first = sources.gather(0).await?;
            blocking(move || {
                let mut writer = Writer::replace(pool, claim, block, first.checksums)?;
                writer.append(&first.bytes, None).map(|()| writer)
            })
            .await?
        }
    };
    while writer.length() < sources.block.length {
        let next = sources.gather(writer.length()).await?;
        writer = blocking(move || writer.append(&next.bytes, None).map(|()| writer)).await?;
    }
    Ok(writer)
}

struct Sources<'a> {
    access: &'a Access,
    /// With the oldest generation that is of use, and the length still hoped for.
    block: ExtendedBlock,
    own: Option<Arc<ReplicaFile>>,
    least_length: u64,
    /// Why a donor could not be read.
    failure: Option<io::Error>,
    donors: Vec<(Donor, Option<Link>)>,
}

impl Sources<'_> {
    async fn gather(&mut self, start: u64) -> io::Result<Patch> {
        let mut patch = Patch::new(start..self.block.length.min(start + RUN_BYTES));
        if let Some(own) = self.own.clone() {
            patch = blocking(move || {
                patch.fill_from(&own);
                patch
            })
            .await;
        }
        for (donor, link) in &mut self.donors {
            let Some(gap) = patch.gap().filter(|gap| gap.start < donor.length) else { continue };
            let gap = gap.start..gap.end.min(donor.length);
            let fetched = fetch(self.access, &self.block, donor, link, gap, &mut patch).await;
            if let Err(error) = fetched {
                tracing::warn!(block = self.block.id, %error, "a donor failed");
                (donor.length, self.failure) = (0, Some(error));
            }
        }
        patch.splice();
        let Some(gap) = patch.gap() else { return Ok(patch) };
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        if gap.start < self.least_length {
            return Err(io::Error::other(NoSoundChunk(gap.start)));
        }
        self.block.length = gap.start;
        patch.bytes.truncate((gap.start - start) as usize);
        Ok(patch)
    }
}

async fn fetch(
    access: &Access,
    block: &ExtendedBlock,
    donor: &Donor,
    kept: &mut Option<Link>,
    range: Range<u64>,
    patch: &mut Patch,
) -> io::Result<()> {
    let token = access.token_to_read(&block.pool, block.id as i64);
    let base = BlockHeader { block: block.clone(), token };
    let read = Operation::Read(OpReadBlock {
        header: ClientHeader { base, client: String::new() },
        offset: range.start,
        length: range.end - range.start,
        send_checksums: true,
    });
    let (mut link, response) = loop {
        let is_new = kept.is_none();
        let mut link = match kept.take() {
            Some(link) => link,
            None => {
                let address = donor.address.clone().unwrap_or_default();
                access
                    .dial(&block.pool, &net::address(&address.host, address.transfer_port))
                    .await?
            }
        };
        link.inbox.patience = DONOR_PATIENCE;
        match link.ask(&read).await {
            // The donor has closed a connection that was idle.
            Err(_) if !is_new => {}
            answer => break (link, answer?.into_result()?),
        }
    };
    let checksums = response.read_start.unwrap_or_default().checksum.try_into()?;
    loop {
        let packet = link.inbox.packet().await?;
        patch.fill(packet.offset(), &packet.data, packet.sums(), checksums);
        if packet.header.last {
            break;
        }
    }
    link.send(&ClientReadStatus { status: Status::Success.into() }).await?;
    *kept = Some(link);
    Ok(())
}

/// A part of a block, of which only bytes that pass their checksums are filled in.
struct Patch {
    start: u64,
    bytes: Vec<u8>,
    is_filled: Vec<bool>,
    /// The chunks that failed: where each starts, its bytes and its checksum.
    bad: Vec<(u64, Vec<u8>, Vec<u8>, Checksums)>,
    /// Those of its sources. All replicas of a block must have the same, for a file's checksum.
    checksums: Checksums,
}

impl Patch {
    fn new(range: Range<u64>) -> Self {
        let size = (range.end - range.start) as usize;
        let (bytes, is_filled) = (vec![0; size], vec![false; size]);
        Self {
            start: range.start,
            bytes,
            is_filled,
            bad: Vec::new(),
            checksums: Checksums::DEFAULT,
        }
    }

    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// From the first byte that it lacks to the last.
    fn gap(&self) -> Option<Range<u64>> {
        let first = self.is_filled.iter().position(|&is_filled| !is_filled)?;
        let last = self.is_filled.iter().rposition(|&is_filled| !is_filled)?;
        Some(self.start + first as u64..self.start + last as u64 + 1)
    }

    fn fill_from(&mut self, file: &ReplicaFile) {
        let end = self.end().next_multiple_of(file.chunk_bytes()).min(file.end.length);
        let mut offset = file.chunk_start(self.start);
        while offset < end {
            let run = file.run(offset..end);
            if let Ok((data, sums)) = file.read_unverified(&run) {
                self.fill(offset, &data, &sums, file.checksums());
            }
            offset = run.end;
        }
        for (start, data, sum) in file.read_marked_tails() {
            self.fill(start, &data, &sum, file.checksums());
        }
    }

    /// A chunk may have grown after other replicas were left behind. Their start of it and a bad
    /// replica's end can then be sound together.
    fn splice(&mut self) {
        for (at, mut chunk, sum, checksums) in std::mem::take(&mut self.bad) {
            let places = (at..).map(|offset| offset.checked_sub(self.start).map(|it| it as usize));
            for (byte, place) in chunk.iter_mut().zip(places) {
                if let Some(place) = place.filter(|&place| self.is_filled.get(place) == Some(&true))
                {
                    *byte = self.bytes[place];
                }
            }
            self.fill(at, &chunk, &sum, checksums);
        }
    }

    /// `offset` starts a chunk.
    fn fill(&mut self, offset: u64, data: &[u8], sums: &[u8], checksums: Checksums) {
        let chunks = data.chunks(checksums.chunk_bytes()).zip(sums.chunks(4));
        for (at, (chunk, sum)) in (offset..).step_by(checksums.chunk_bytes()).zip(chunks) {
            let (from, to) = (at.max(self.start), self.end().min(at + chunk.len() as u64));
            if from >= to {
                continue;
            }
            if checksums.verify(chunk, sum).is_err() {
                self.bad.push((at, chunk.to_vec(), sum.to_vec(), checksums));
            } else {
                let here = (from - self.start) as usize..(to - self.start) as usize;
                self.bytes[here.clone()]
                    .copy_from_slice(&chunk[(from - at) as usize..][..here.len()]);
                self.is_filled[here].fill(true);
                self.checksums = checksums;
            }
        }
    }
}
