//! Stored bytes outlive faults and versions, on `howdah local` with real processes.

mod cluster;
mod fsck;
mod health;
mod masters;
mod pipelines;
mod reading;
mod released;
mod replicas;
mod rollbacks;
mod snapshots;
