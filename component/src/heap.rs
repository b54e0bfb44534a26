//! The allocator, and giving back what it no longer uses.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Decoding and encoding objects is mostly allocation, on which the C library's allocator spends twice as long.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TRIM_PERIOD: Duration = Duration::from_secs(5);

/// For a thread that has nothing to do. The allocator itself returns memory only while it is busy, so a process that
/// had gone quiet would keep all that its last burst needed.
pub fn trim_if_due() {
    thread_local! {
        static TRIMMED: Cell<Instant> = Cell::new(Instant::now());
    }
    if TRIMMED.get().elapsed() >= TRIM_PERIOD {
        mimalloc::collect(true);
        TRIMMED.set(Instant::now());
    }
}
