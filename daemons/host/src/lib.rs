//! What a process takes from the machine that it runs on: time, tasks, randomness and sockets.
//!
//! HDFS's daemons and client reach these only through this crate, so that a simulation can run
//! them as they ship. It depends on no other Howdah crate.

pub mod clock;
pub mod net;
pub mod random;
#[cfg(feature = "simulation")]
pub mod simulation;
pub mod task;
