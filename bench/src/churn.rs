//! Whether memory and disk level off when the objects stay as many and as large.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use crate::site::Site;
use crate::{figure, load, manifests, processes};

const READINGS: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    /// How many ConfigMaps, of a kibibyte each
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    objects: u32,
    #[arg(long, default_value_t = 1_000_000)]
    updates: usize,
    /// Where the cluster keeps its data, if that is on this machine
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
}

pub async fn run(site: &Site, Options { objects, updates, data_dir }: &Options) -> Result<()> {
    let objects = *objects as usize;
    let name = |number: usize| format!("churn-{}", number % objects);
    load::each(0..objects, async |it| site.create::<ConfigMap>(&manifests::config_map(&name(it))).await).await?;
    let update =
        async |turn: usize| site.patch::<ConfigMap>(&name(turn), json!({"data": {"turn": turn.to_string()}})).await;
    for reading in 0..READINGS {
        let turns = updates * reading / READINGS..updates * (reading + 1) / READINGS;
        let took = load::each(turns.clone(), &update).await?;
        figure::time(format!("each update up to {}", turns.end), took.div_f64(turns.len().max(1) as f64));
        processes::report_memory(format!("memory after {} updates", turns.end))?;
        if let Some(folder) = data_dir {
            let bytes = disk_usage(folder).with_context(|| format!("cannot measure {}", folder.display()))?;
            figure::size(format!("disk after {} updates", turns.end), bytes);
        }
    }
    Ok(())
}

/// A file that goes meanwhile counts for nothing.
fn disk_usage(folder: &Path) -> std::io::Result<u64> {
    let entries = std::fs::read_dir(folder)?.flatten().filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)));
    entries.map(|(path, facts)| if facts.is_dir() { disk_usage(&path) } else { Ok(facts.blocks() * 512) }).sum()
}
