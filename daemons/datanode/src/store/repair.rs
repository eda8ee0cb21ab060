//! What a crash left of a replica that was being written.

use std::io;

use super::{file::ReplicaFile, header::Mark};

#[derive(Debug, PartialEq)]
pub enum Repair {
    /// It was finalized under this generation, and only its new name was lost.
    Sealed(u64),
    /// It now ends with its last sound byte.
    Interrupted,
    /// Bytes of a sync are bad. If it is the last one, they may be torn and never acknowledged, or
    /// acknowledged and rotten. Only other replicas can tell, so nothing is cut.
    Corrupt,
}

/// `generation` is the one in the file's name.
pub fn repair(replica: &mut ReplicaFile, generation: u64) -> io::Result<Repair> {
    // After a mere kill, what we are about to check may be in memory only.
    replica.sync_bytes()?;
    let sound = sound_prefix(replica)?;
    let header = replica.header;
    let holds = |mark: Mark| -> io::Result<bool> {
        let start = replica.chunk_start(mark.length);
        let tail = replica.read_up_to(replica.position(start), mark.length - start)?;
        Ok(start <= sound.length
            && start + tail.len() as u64 == mark.length
            && header.checksums.crc(&tail) == mark.tail_crc)
    };
    if !holds(header.latest)? {
        // Synced bytes that the file has lost become bad chunks, so that their loss shows.
        if replica.stored_length()? < header.durable.length {
            replica.file.set_len(replica.position(header.durable.length))?;
        }
        // What was only flushed may be sound too.
        replica.end = Mark { length: replica.stored_length()?, tail_crc: 0 };
        return Ok(Repair::Corrupt);
    }
    let sealed = header.sealed >= generation.max(1);
    replica.cut(if sealed || header.latest.length > sound.length {
        header.latest
    } else {
        sound
    })?;
    replica.sync(if sealed { header.sealed } else { 0 })?;
    Ok(if sealed { Repair::Sealed(header.sealed) } else { Repair::Interrupted })
}

/// The end of the bytes that the stored checksums vouch for.
fn sound_prefix(replica: &ReplicaFile) -> io::Result<Mark> {
    let (checksums, mut length) = (replica.checksums(), 0);
    loop {
        let run = replica.run(length..u64::MAX);
        let size = run.end - run.start;
        let data = replica.read_up_to(replica.position(length), size)?;
        let sums_size = checksums.size_for(size as usize) as u64;
        let sums = replica.read_up_to(replica.sum_position(length), sums_size)?;
        for (chunk, &sum) in data.chunks(checksums.chunk_bytes()).zip(sums.as_chunks().0) {
            let tail_crc = u32::from_be_bytes(sum);
            if chunk.len() == checksums.chunk_bytes() && checksums.crc(chunk) == tail_crc {
                length += chunk.len() as u64;
                continue;
            }
            // The chunk may have grown since its CRC was stored.
            let joiner = checksums.joiner(1);
            let mut crcs = chunk.iter().scan(0, |crc, &byte| {
                *crc = joiner.join(*crc, checksums.crc(&[byte]));
                Some(*crc)
            });
            return Ok(match crcs.position(|crc| crc == tail_crc) {
                Some(last) => Mark { length: length + last as u64 + 1, tail_crc },
                None => Mark { length, tail_crc: 0 },
            });
        }
        if length < run.end {
            return Ok(Mark { length, tail_crc: 0 });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::FileExt, path::Path};

    use howdah_wire::transfer::Checksums;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    fn content(replica: &ReplicaFile) -> Vec<u8> {
        let mut all = Vec::new();
        while (all.len() as u64) < replica.end.length {
            all.extend(replica.read_verified(all.len() as u64).unwrap());
        }
        all
    }

    fn repaired(path: &Path) -> (Repair, ReplicaFile) {
        let mut replica = ReplicaFile::open(path, 1, true).unwrap();
        (repair(&mut replica, 7).unwrap(), replica)
    }

    /// Each sector written since the last finished sync survives the power cut, or does not.
    #[test]
    fn a_power_cut_keeps_every_synced_byte_and_invents_none() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("replica");
        for seed in 0..150 {
            let mut random = StdRng::seed_from_u64(seed);
            let checksums = Checksums::new(2, [8, 100, 512][seed as usize % 3]).unwrap();
            let data: Vec<u8> =
                (0..random.random_range(1..12_000)).map(|_| random.random()).collect();
            let (synced, unsynced) = data.split_at(random.random_range(0..data.len()));
            let mut replica = ReplicaFile::create(&path, 1, checksums).unwrap();
            for piece in synced.chunks(random.random_range(50..5000)) {
                replica.append(piece, None).unwrap();
            }
            replica.sync(0).unwrap();
            let mut old = fs::read(&path).unwrap();
            replica.append(unsynced, None).unwrap();
            if random.random() {
                replica.sync(7).unwrap();
            }
            let mut torn = fs::read(&path).unwrap();
            let size = random.random_range(old.len()..=torn.len());
            old.resize(torn.len(), 0);
            for (new, old) in torn.chunks_mut(512).zip(old.chunks(512)) {
                if random.random_ratio(1, 4) {
                    new.copy_from_slice(old);
                }
            }
            fs::write(&path, &torn[..if random.random() { size } else { torn.len() }]).unwrap();

            let (outcome, mut replica) = repaired(&path);
            if outcome == Repair::Corrupt {
                assert_eq!(replica.header.sealed, 7, "seed {seed}: only a sync can be torn");
                replica.end = replica.header.durable;
                assert_eq!(content(&replica), synced, "seed {seed}");
                continue;
            }
            let kept = content(&replica);
            assert!(kept.starts_with(synced) && data.starts_with(&kept), "seed {seed}");
            assert!(outcome == Repair::Interrupted || kept == data, "seed {seed}");
            let (again, replica) = repaired(&path);
            assert_eq!((again, content(&replica)), (outcome, kept), "seed {seed}");
        }
    }

    #[test]
    fn a_seal_outlives_its_rename_and_rot_is_not_taken_for_a_torn_tail() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("replica");
        let mut replica = ReplicaFile::create(&path, 1, Checksums::DEFAULT).unwrap();
        replica.append(&[5; 2000], None).unwrap();
        replica.sync(0).unwrap();
        replica.sync(8).unwrap();
        assert_eq!(repaired(&path).0, Repair::Sealed(8));
        replica.file.write_all_at(&[6], replica.position(600)).unwrap();
        assert_eq!(repaired(&path).0, Repair::Corrupt);
    }

    #[test]
    fn rot_in_the_bytes_of_the_last_sync_cuts_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("replica");
        let mut replica = ReplicaFile::create(&path, 1, Checksums::DEFAULT).unwrap();
        for size in [1000, 9000] {
            replica.append(&vec![5; size], None).unwrap();
            replica.sync(0).unwrap();
        }
        replica.file.write_all_at(&[6], replica.position(5000)).unwrap();
        let (outcome, replica) = repaired(&path);
        assert_eq!((outcome, replica.end.length), (Repair::Corrupt, 10_000));
    }

    #[test]
    fn a_file_that_was_cut_short_still_claims_its_synced_bytes() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("replica");
        let mut replica = ReplicaFile::create(&path, 1, Checksums::DEFAULT).unwrap();
        replica.append(&[5; 9000], None).unwrap();
        replica.sync(0).unwrap();
        replica.file.set_len(replica.position(1024)).unwrap();
        let (outcome, replica) = repaired(&path);
        assert_eq!((outcome, replica.end.length), (Repair::Corrupt, 9000));
    }
}
