//! The apiserver, or its whole machine, dies in the middle of writing.

use std::time::Duration;

use tempfile::TempDir;

use super::apiserver::Launcher;
use super::disk::Disk;
use super::load::Ledger;
use crate::harness::Background;

const POWER_CUTS: usize = 4;

#[tokio::test]
async fn kills_under_write_load_lose_nothing() {
    let kills: usize = std::env::var("CORACLE_TEST_KILLS").map_or(5, |kills| kills.parse().unwrap());
    let (launcher, data, mut ledger) = (Launcher::new(), TempDir::new().unwrap(), Ledger::default());
    for _ in 0..kills {
        // A further kill, at some moment of starting up.
        let starting = Background::start(&mut launcher.command(data.path()));
        tokio::time::sleep(Duration::from_millis(rand::random_range(0..200))).await;
        drop(starting);

        let (server, client) = launcher.start(data.path()).await;
        ledger.check(&client).await;
        ledger.write_and_kill(&client, rand::random_range(20..300), server).await;
    }
    let (_server, client) = launcher.start(data.path()).await;
    ledger.check(&client).await;
    println!("{kills} kills, {} acknowledged writes, none lost", ledger.acknowledged);
}

#[tokio::test]
#[ignore = "needs root"]
async fn power_cuts_under_write_load_lose_nothing() {
    let (launcher, mut disk, mut ledger) = (Launcher::new(), Disk::new(), Ledger::default());
    for _ in 0..POWER_CUTS {
        let (server, client) = launcher.start(&disk.path().join("data")).await;
        ledger.check(&client).await;
        ledger.write_and_kill(&client, rand::random_range(20..300), server).await;
        disk = disk.after_power_cut();
    }
    let (_server, client) = launcher.start(&disk.path().join("data")).await;
    ledger.check(&client).await;
}
