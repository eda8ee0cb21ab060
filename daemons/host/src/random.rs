//! Random values, which are fit for secrets. In a simulation they follow from its seed.

use rand::{
    CryptoRng, RngExt,
    distr::{Distribution, StandardUniform},
};

#[cfg(not(feature = "simulation"))]
pub fn rng() -> impl CryptoRng {
    rand::rng()
}

#[cfg(feature = "simulation")]
pub fn rng() -> impl CryptoRng {
    crate::simulation::Random
}

pub fn random<T>() -> T
where
    StandardUniform: Distribution<T>,
{
    rng().random()
}

/// A version 4 UUID, as text.
pub fn uuid() -> String {
    uuid::Builder::from_random_bytes(random()).into_uuid().to_string()
}
