//! Writers that race to increment a few ConfigMaps by compare-and-swap, each time through any apiserver.

use serde_json::json;

use super::Workload;
use crate::commands::chaos::run::dice::Dice;
use crate::commands::chaos::run::object::{Counter, Kind};

pub const WRITERS: usize = 4;
const NAMES: [&str; 2] = ["counter-a", "counter-b"];

pub async fn create(workload: &Workload<'_>) {
    for name in NAMES {
        workload.recorder.create(Kind::ConfigMap, name, json!({"data": {"count": "0", "write": "0"}})).await;
    }
}

pub async fn step(Workload { recorder, .. }: &Workload<'_>, dice: &mut Dice) {
    let (name, hesitation) = (dice.one_of(NAMES), dice.millis(0..50));
    let (Some(reader), Some(writer)) = (dice.pick(&recorder.apiservers), dice.pick(&recorder.apiservers)) else {
        return;
    };
    let Some(read) = recorder.read(reader, name).await else { return };
    let Some(Counter { count, .. }) = read.counter else { return };
    // Time for another writer to get in first.
    tokio::time::sleep(hesitation).await;
    recorder.swap(writer, &read, Counter { count: count.saturating_add(1), write: recorder.serial() }).await;
    // Straight after a write is when another apiserver is likeliest to be behind.
    recorder.read(reader, name).await;
}
