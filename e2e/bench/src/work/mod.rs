//! What both systems are measured on. Each round checks what it made.

pub mod failover;
pub mod inputs;
pub mod jobs;
pub mod machine;
pub mod metadata;
pub mod scale;
pub mod scheduler;
pub mod shell;
pub mod start;
pub mod streams;
pub mod throughput;

const MIB: f64 = (1 << 20) as f64;
const GIB: f64 = (1 << 30) as f64;
