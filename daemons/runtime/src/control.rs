//! The gRPC protocol between daemons, and between the operator and daemons. See `proto/`.

mod generated {
    macro_rules! packages {
        ($($name:ident),*) => {$(
            pub mod $name {
                pub mod v1 {
                    include!(concat!(env!("OUT_DIR"), "/howdah.", stringify!($name), ".v1.rs"));
                }
            }
        )*};
    }
    packages!(access, daemon, workers, hdfs, yarn);
}

pub use generated::{
    access::v1 as access, daemon::v1 as daemon, hdfs::v1 as hdfs, workers::v1 as workers,
    yarn::v1 as yarn,
};

/// The rack of a worker that no [`workers::WorkerList`] names.
pub const DEFAULT_RACK: &str = "/default-rack";

/// The most replicas in one of a DataNode's messages. A NameNode keeps a buffer of the largest
/// message for each session, and holds its lock for the whole of one.
pub const SLICE_REPLICAS: usize = 1000;

impl hdfs::Generations {
    pub fn contains(&self, generation: u64) -> bool {
        (self.first..=self.last).contains(&generation)
    }
}

impl hdfs::Lineage {
    pub fn contains(&self, generation: u64) -> bool {
        generation >= self.first && !self.foreign.iter().any(|it| it.contains(generation))
    }
}

impl hdfs::Progress {
    /// Takes in what another NameNode or DataNode knows.
    pub fn merge(&mut self, other: &Self) {
        self.era = self.era.max(other.era);
        self.generation = self.generation.max(other.generation);
        for loss in &other.losses {
            if !self.losses.contains(loss) {
                self.losses.push(*loss);
            }
        }
    }
}
