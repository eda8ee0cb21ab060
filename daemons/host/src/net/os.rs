//! The calls that only Linux has, and what stands in for them elsewhere.

pub use platform::*;

#[cfg(target_os = "linux")]
mod platform {
    use std::{fs::File, io, ops::Range, os::fd::BorrowedFd};

    use rustix::{
        fs::sendfile,
        net::{SendFlags, send},
    };

    pub fn send_bytes(socket: BorrowedFd<'_>, bytes: &[u8], more: bool) -> io::Result<usize> {
        let more = if more { SendFlags::MORE } else { SendFlags::empty() };
        Ok(send(socket, bytes, more | SendFlags::NOSIGNAL)?)
    }

    pub fn send_file(socket: BorrowedFd<'_>, file: &File, part: Range<u64>) -> io::Result<usize> {
        Ok(sendfile(socket, file, Some(&mut { part.start }), (part.end - part.start) as usize)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::{
        fs::File,
        io,
        ops::Range,
        os::{fd::BorrowedFd, unix::fs::FileExt},
    };

    pub fn send_bytes(socket: BorrowedFd<'_>, bytes: &[u8], _: bool) -> io::Result<usize> {
        Ok(rustix::io::write(socket, bytes)?)
    }

    pub fn send_file(socket: BorrowedFd<'_>, file: &File, part: Range<u64>) -> io::Result<usize> {
        let mut bytes = vec![0; (part.end - part.start) as usize];
        file.read_exact_at(&mut bytes, part.start)?;
        send_bytes(socket, &bytes, false)
    }
}
