//! What the kernel and the disk take, which no design can save.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::{figure, idle};

const ROUNDS: usize = 101;
/// A process in each kind of namespace that a pod has, with no image, cgroup or network link.
const BARE_CONTAINER: [&str; 9] =
    ["unshare", "--map-root-user", "--mount", "--uts", "--ipc", "--net", "--pid", "--fork", "true"];

#[derive(clap::Args)]
pub struct Options {
    /// A folder on the disk that holds the cluster's data
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    dir: PathBuf,
}

pub fn run(Options { dir }: &Options) -> Result<()> {
    let mut file = tempfile::tempfile_in(dir).with_context(|| format!("cannot write in {}", dir.display()))?;
    let append = |_| {
        let began = Instant::now();
        file.write_all(&[b'x'; 2048])?;
        file.sync_data().map(|()| began.elapsed())
    };
    let mut syncs = (0..ROUNDS).map(append).collect::<Result<Vec<_>, _>>()?;
    figure::time("append 2 KiB and fdatasync", figure::percentile(&mut syncs, 50));

    let mut starts = (0..ROUNDS).map(|_| idle::time_command(&BARE_CONTAINER)).collect::<Result<Vec<_>>>()?;
    figure::time("run a process in new namespaces", figure::percentile(&mut starts, 50));
    Ok(())
}
