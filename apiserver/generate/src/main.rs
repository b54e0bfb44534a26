//! Prints the field table, given checkouts of the repositories with upstream's API types. See docs/field-table.md.

mod go;
mod table;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::go::Package;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [api, apimachinery, extensions, aggregator] = arguments.as_slice() else {
        bail!("usage: coracle-generate API APIMACHINERY APIEXTENSIONS_APISERVER KUBE_AGGREGATOR");
    };
    let mut folders = vec![
        apimachinery.join("pkg/apis/meta/v1"),
        extensions.join("pkg/apis/apiextensions/v1"),
        aggregator.join("pkg/apis/apiregistration/v1"),
    ];
    for group in entries(api)?.iter().filter(|path| path.is_dir()) {
        folders.extend(entries(group)?.into_iter().filter(|version| version.join("register.go").exists()));
    }
    let mut packages = BTreeMap::new();
    for folder in folders {
        packages.insert(go::package_name(&folder.to_string_lossy()), read_package(&folder)?);
    }
    Ok(std::io::stdout().write_all(table::render(&packages)?.as_bytes())?)
}

fn read_package(folder: &Path) -> Result<Package> {
    let mut package = Package::default();
    for file in entries(folder)? {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if name.ends_with(".go") && !name.ends_with("_test.go") && !name.contains("generated") {
            package.read(&fs::read_to_string(&file).with_context(|| format!("reading {}", file.display()))?);
        }
    }
    Ok(package)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    listing.with_context(|| format!("listing {}", folder.display()))
}
