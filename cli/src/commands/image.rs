//! `coracle image`

use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use coracle_kubelet::image::Image;

use crate::cluster::FolderOption;
use crate::output::{REDRAW, print_table, progress_bar, say};
use crate::target::{self, Target};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give every node the images in an OCI or `docker save` archive
    Import {
        /// The archives; `-` is standard input
        #[arg(required = true, value_name = "FILE")]
        archives: Vec<PathBuf>,
        #[command(flatten)]
        folder: FolderOption,
    },
    /// Give every node public images from their registries, before any pod has to wait for them
    Pull {
        /// Such as nginx:1.14.2
        #[arg(required = true, value_name = "IMAGE")]
        names: Vec<String>,
        #[command(flatten)]
        folder: FolderOption,
    },
    /// List the images that were imported or pulled
    List {
        #[command(flatten)]
        folder: FolderOption,
    },
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Import { archives, folder } => {
            let cluster = target::find(&folder)?;
            for archive in &archives {
                let path = if archive == Path::new("-") { Path::new("/dev/stdin") } else { archive };
                import(&*cluster, path).await?.iter().for_each(|name| say(format_args!("Imported {name}")));
            }
            Ok(())
        }
        Command::Pull { names, folder } => {
            let cluster = target::find(&folder)?;
            for name in &names {
                let pulled = cluster.pull_image(name, &progress_bar(format!("Pulling {name}"), None)).await;
                say(format_args!("Pulled {}", pulled.with_context(|| format!("cannot pull {name}"))?));
            }
            Ok(())
        }
        Command::List { folder } => {
            let images = target::find(&folder)?.images().await?;
            Ok(print_table(["IMAGE", "ID", "SIZE"], images.into_iter().map(row))?)
        }
    }
}

/// Returns the images' names.
pub async fn import(cluster: &dyn Target, path: &Path) -> Result<Vec<String>> {
    let import = async {
        let archive = File::open(path)?;
        let (metadata, mut twin) = (archive.metadata()?, archive.try_clone()?);
        ensure!(!metadata.is_dir(), "it is a folder");
        let bar = progress_bar(format!("Importing {}", path.display()), metadata.is_file().then_some(metadata.len()));
        // The two share their position, even once one of them is another process's.
        let follow = async {
            while !bar.is_hidden() {
                bar.set_position(twin.stream_position().unwrap_or(0));
                tokio::time::sleep(REDRAW).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            names = cluster.import_images(archive, path) => names,
            never = follow => never,
        }
    };
    import.await.with_context(|| format!("cannot import {}", path.display()))
}

fn row(image: Image) -> [String; 3] {
    let id = image.id.to_string().chars().skip_while(|&c| c != ':').skip(1).take(12).collect();
    [image.name, id, format!("{:.1} MiB", image.size as f64 / f64::from(1 << 20))]
}
