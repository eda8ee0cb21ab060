//! Checkpoints kept as records: each part has the checkpoint's id, its number and the count of parts.
//! One with no bytes stands for the state of a new cluster.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use tokio::time::timeout;

use super::CHECKPOINT_PART;
use crate::{TxId, Writer, client::Log};

const PART_BYTES: usize = 512 << 10;

/// Returns the id of the last part.
pub(super) fn append(writer: &Writer, id: TxId, body: &[u8]) -> TxId {
    let count = body.len() / PART_BYTES + 1;
    for (number, start) in (0..=body.len()).step_by(PART_BYTES).enumerate() {
        let bytes = &body[start..body.len().min(start + PART_BYTES)];
        writer.append_tagged(CHECKPOINT_PART, &part(id, number, count, bytes));
    }
    writer.last()
}

/// The record that a log starts with when it is rebuilt after `id`. Masters with no disk start afresh.
pub(crate) fn fresh_start(id: TxId) -> Bytes {
    [&[CHECKPOINT_PART], &part(id, 0, 1, &[])[..]].concat().into()
}

fn part(id: TxId, number: usize, count: usize, bytes: &[u8]) -> Vec<u8> {
    let mut part = Vec::new();
    part.put_u64_le(id.0);
    part.put_u32_le(number as u32);
    part.put_u32_le(count as u32);
    part.put_slice(bytes);
    part
}

/// The first whole checkpoint from which the rest of the log can be read. With no writer, nodes
/// cannot tell what is committed, so it gives up when no record comes within `patience`.
pub(super) async fn find_later_than(
    applied: TxId,
    patience: Duration,
    log: &Log,
) -> Option<(TxId, Vec<u8>)> {
    let (mut after, mut base, mut source) = (applied, applied, 0);
    let (mut body, mut expected) = (Vec::new(), (0, 0));
    loop {
        let batch = timeout(patience, log.read_committed(after, &mut source)).await.ok()?;
        if batch.start().id != after {
            base = batch.start().id;
        }
        after = batch.end().id;
        for record in &batch.records {
            let Some((&CHECKPOINT_PART, mut part)) = record.split_first() else { continue };
            let (id, number, count) = (
                part.try_get_u64_le().ok()?,
                part.try_get_u32_le().ok()?,
                part.try_get_u32_le().ok()?,
            );
            if number == 0 {
                (body, expected) = (Vec::new(), (id, 0));
            }
            if (id, number) == expected {
                body.extend_from_slice(part);
                expected.1 += 1;
                if expected.1 == count && TxId(id) >= base && TxId(id) > applied {
                    return Some((TxId(id), body));
                }
            }
        }
    }
}
