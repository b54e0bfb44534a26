//! Many requests at once.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use coracle_component::client::Error;
use futures::future::try_join_all;

pub const CONNECTIONS: usize = 32;

/// Makes one request for each of `numbers`, and returns how long they all took.
pub async fn each(numbers: Range<usize>, request: impl AsyncFn(usize) -> Result<(), Error>) -> Result<Duration, Error> {
    Ok(drive(numbers, Duration::MAX, request).await?.1)
}

/// Makes requests for `period`, and returns the inverse of their rate.
pub async fn sustain(period: Duration, request: impl AsyncFn(usize) -> Result<(), Error>) -> Result<Duration, Error> {
    let (count, took) = drive(0..usize::MAX, period, request).await?;
    Ok(took.div_f64(count.max(1) as f64))
}

async fn drive(
    numbers: Range<usize>,
    period: Duration,
    request: impl AsyncFn(usize) -> Result<(), Error>,
) -> Result<(usize, Duration), Error> {
    let (next, began) = (Cell::new(numbers.start), Instant::now());
    let connection = async |_| {
        while next.get() < numbers.end && began.elapsed() < period {
            request(next.replace(next.get() + 1)).await?;
        }
        Ok::<_, Error>(())
    };
    try_join_all((0..CONNECTIONS).map(connection)).await?;
    Ok((next.get() - numbers.start, began.elapsed()))
}
