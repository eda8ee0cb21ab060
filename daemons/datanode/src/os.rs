//! The call that only Linux has.

use std::{fs::File, ops::Range};

/// On dirty pages this advice starts their write-back, and leaves them cached.
#[cfg(target_os = "linux")]
pub fn start_write_back(file: &File, part: Range<u64>) {
    let length = std::num::NonZero::new(part.end - part.start);
    let _ = rustix::fs::fadvise(file, part.start, length, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
pub fn start_write_back(_: &File, _: Range<u64>) {}
