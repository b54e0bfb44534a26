//! `coracle chaos lift`

use anyhow::Result;

use crate::cluster::FolderOption;
use crate::output::say;
use crate::target;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    folder: FolderOption,
}

pub async fn run(options: Options) -> Result<()> {
    target::find(&options.folder)?.lift_faults().await?;
    say("No component is held down or paused, and no node is partitioned.");
    Ok(())
}
