//! Many processes on one thread, with a clock that skips ahead whenever all of them wait.
//!
//! Within [`run`], the rest of this crate uses these stand-ins, and all that happens follows from
//! the seed.

mod link;
pub mod network;
mod process;
pub(crate) mod tcp;

use std::{cell::RefCell, convert::Infallible};

use rand::{Rng, SeedableRng, TryCryptoRng, TryRng, rngs::StdRng};
use tokio::{
    runtime::{Builder, RngSeed, UnhandledPanic},
    time::Instant,
};

pub use self::{
    link::{Broken, End, Receiver, Sender},
    process::Process,
};

/// The wall clock at the start of every run.
const START_MS: u64 = 1_800_000_000_000;

thread_local! {
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

struct World {
    start: Instant,
    random: StdRng,
    network: network::Network,
}

/// Ends the simulation, even after a panic.
struct Ending;

/// Runs `main` to its end. A panic in any task is a panic here.
pub fn run<T>(seed: u64, main: impl Future<Output = T>) -> T {
    let _ending = Ending;
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .rng_seed(RngSeed::from_bytes(&seed.to_le_bytes()))
        .unhandled_panic(UnhandledPanic::ShutdownRuntime)
        .build()
        .expect("a runtime with no I/O needs nothing that can be lacking");
    runtime.block_on(async {
        let (start, random) = (Instant::now(), StdRng::seed_from_u64(seed));
        WORLD.set(Some(World { start, random, network: Default::default() }));
        main.await
    })
}

impl Drop for Ending {
    fn drop(&mut self) {
        drop(WORLD.take());
    }
}

pub fn is_running() -> bool {
    WORLD.with_borrow(Option::is_some)
}

/// The milliseconds since the run began.
pub fn elapsed_ms() -> u64 {
    with(|world| world.start.elapsed().as_millis() as u64)
}

pub(crate) fn now_ms() -> Option<u64> {
    is_running().then(|| START_MS + elapsed_ms())
}

/// The run's generator, or outside a run, the thread's.
pub(crate) struct Random;

impl TryRng for Random {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(draw(|random| random.next_u32()))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(draw(|random| random.next_u64()))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        draw(|random| random.try_fill_bytes(bytes))
    }
}

impl TryCryptoRng for Random {}

fn draw<T>(draw: impl FnOnce(&mut dyn Rng) -> T) -> T {
    WORLD.with_borrow_mut(|world| match world {
        Some(world) => draw(&mut world.random),
        None => draw(&mut rand::rng()),
    })
}

fn with<T>(act: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(|world| act(world.as_mut().expect("a simulation is running")))
}
