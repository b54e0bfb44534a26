//! `coracle down`

use std::path::Path;

use anyhow::{Result, bail};

use crate::cluster::lock::{RunLock, Turn};
use crate::cluster::{Folder, FolderOption, Settings, leftovers};
use crate::output::say;
use crate::supervisor::Remote;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    folder: FolderOption,
    /// Also delete the cluster's objects, images, logs and credentials
    #[arg(long)]
    purge: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let path = options.folder.path()?;
    let shown = path.display();
    let Some(folder) = Folder::open(&path)? else {
        say(format_args!("There is no cluster in {shown}."));
        return Ok(());
    };
    let turn = Turn::wait(&folder).await?;
    let Some(settings) = Settings::load(&folder)? else {
        if options.purge && path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            bail!("{shown} is not a cluster's folder, so nothing was deleted");
        }
        say(format_args!("There is no cluster in {shown}."));
        return Ok(());
    };
    let _lock = stop(&folder, &settings, &turn).await?;
    if !options.purge {
        say(format_args!("The cluster is stopped. `coracle up{}` resumes it.", options.folder.as_flag()));
    } else if folder.purge()? {
        say("The cluster is deleted.");
    } else {
        say(format_args!("The cluster is deleted. {shown} and any other files in it are kept."));
    }
    Ok(())
}

/// For a folder that was made for the cluster, however far its start got.
pub async fn delete(dir: &Path) -> Result<()> {
    let Some(folder) = Folder::open(dir)? else { return Ok(()) };
    let turn = Turn::wait(&folder).await?;
    if let Some(settings) = Settings::load(&folder)? {
        stop(&folder, &settings, &turn).await?;
    }
    folder.purge().map(drop)
}

/// Leaves nothing of the cluster but its folder, whatever became of its supervisor.
pub async fn stop(folder: &Folder, settings: &Settings, _turn: &Turn) -> Result<RunLock> {
    folder.create_subfolders()?;
    let lock = Remote::stop(folder).await?;
    leftovers::sweep(folder, settings, &lock).await?;
    Ok(lock)
}
