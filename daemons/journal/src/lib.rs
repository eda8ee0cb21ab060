//! The quorum log that masters replicate their state through, and that elects them.
//!
//! - A master implements [`StateMachine`] and runs a [`Master`], which follows the log, stands for
//!   election, hands it a [`Writer`], and keeps checkpoints.
//! - [`run`] is the JournalNode daemon.
//! - [`ensure_formatted`] gives a new cluster its id.
//! - A [`Rebuild`] starts a lost journal again from what is left, which may be [`copies`] on core nodes.
//!
//! The rules are in `protocol`, which does no I/O and reads no clock. This crate depends only on
//! `howdah-host` and `howdah-runtime`.

mod client;
pub mod copies;
mod formatting;
mod master;
mod node;
mod probe;
mod protocol;
mod rebuild;
#[cfg(any(test, feature = "rig"))]
pub mod rig;

mod proto {
    tonic::include_proto!("howdah.journal.v1");
}

pub use client::{Deposed, Gate, Writer};
pub use formatting::{Evidence, FormatError, JournalNodeState, ensure_formatted, survey};
pub use master::{
    CheckpointPlace, Export, Master, MasterError, MasterHandle, MasterOptions, Pieces, Redact,
    StateMachine, is_damage, read_pieces, verify_checkpoint, write_pieces,
};
pub use node::{NodeError, run};
pub use proto::Room;
pub use protocol::{Epoch, LEASE, MAX_RECORD_BYTES, TxId};
pub use rebuild::{MasterSet, Rebuild, RebuildError};
