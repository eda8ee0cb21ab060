//! HDFS's messages and protocols. See `proto/hdfs`.

use prost::{Message, encoding};

use crate::rpc::Reply;

include!(concat!(env!("OUT_DIR"), "/hadoop.hdfs.rs"));

pub const DELEGATION_TOKEN_KIND: &str = "HDFS_DELEGATION_TOKEN";
pub const BLOCK_TOKEN_KIND: &str = "HDFS_BLOCK_TOKEN";

/// In a quota: there is none, or remove it.
pub const QUOTA_NONE: u64 = u64::MAX;
/// In [`SetQuotaRequest`]: leave this quota as it is.
pub const QUOTA_UNCHANGED: u64 = i64::MAX as u64;
/// In [`SetTimesRequest`]: leave this time as it is.
pub const TIME_UNCHANGED: u64 = u64::MAX;

pub mod create_flag {
    pub const CREATE: u32 = 1;
    pub const OVERWRITE: u32 = 2;
    pub const APPEND: u32 = 4;
    pub const LAZY_PERSIST: u32 = 16;
    pub const NEW_BLOCK: u32 = 32;
}

pub mod status_flag {
    pub const HAS_ACL: u32 = 1;
    pub const SNAPSHOTTABLE: u32 = 8;
}

pub mod xattr_flag {
    pub const CREATE: u32 = 1;
    pub const REPLACE: u32 = 2;
}

impl FileStatus {
    pub fn is_dir(&self) -> bool {
        self.file_type() == FileType::Directory
    }

    /// The last part of the path, in an entry of a listing.
    pub fn name(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.name)
    }
}

/// Encodes a [`GetListingResponse`] an entry at a time, so that no entry need be kept.
#[derive(Default)]
pub struct ListingEncoder(Vec<u8>);

impl ListingEncoder {
    pub fn push(&mut self, entry: &FileStatus) {
        encoding::message::encode(1, entry, &mut self.0);
    }

    pub fn finish(mut self, remaining: u32) -> Reply {
        self.0.extend(Listing { entries: Vec::new(), remaining }.encode_to_vec());
        let mut response = Vec::new();
        encoding::bytes::encode(1, &self.0, &mut response);
        Reply(response)
    }
}

impl DatanodeId {
    pub fn transfer_address(&self) -> String {
        crate::net::address(&self.ip, self.transfer_port)
    }
}

impl From<bool> for Verdict {
    fn from(result: bool) -> Self {
        Self { result }
    }
}

impl From<u32> for Permission {
    fn from(bits: u32) -> Self {
        Self { bits }
    }
}

impl BlockTokenSecret {
    pub fn allows(&self, pool: &str, block_id: u64, mode: AccessMode) -> bool {
        self.pool == pool && self.block_id == block_id && self.modes.contains(&mode.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_is_the_same_entry_by_entry_as_whole() {
        let entry = |length| FileStatus { name: vec![b'x'; length], ..FileStatus::default() };
        for entries in [vec![], vec![entry(1), entry(200)]] {
            let mut encoder = ListingEncoder::default();
            entries.iter().for_each(|entry| encoder.push(entry));
            let listing = Some(Listing { entries, remaining: 7 });
            assert_eq!(encoder.finish(7), Reply::new(&GetListingResponse { listing }));
        }
    }
}
