//! What every daemon needs: settings, TLS, gRPC, versioned files, health, telemetry and shutdown.
//!
//! It also holds the contracts that daemons share without depending on one another: their settings
//! files ([`settings`]), their control protocol ([`control`]) and the settings that a cluster
//! publishes to its clients ([`site`]). Of Howdah's crates it uses only host.

pub mod access;
pub mod control;
mod daemon;
pub mod disk;
pub mod grpc;
mod health;
mod identity;
mod process;
#[cfg(feature = "rig")]
pub mod seeds;
pub mod settings;
pub mod site;
pub mod telemetry;
pub mod tls;
mod web;

pub use daemon::{Daemon, Instance, StartError};
pub use health::Health;
pub use howdah_host::clock;
pub use identity::{ClusterId, Role};
pub use process::abort_on_panic;
pub use web::Encrypted;

/// The version of this build.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
