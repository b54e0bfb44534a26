//! Checks that a hostPath is what its type says, and creates it where the type asks for that.

use std::fs::{DirBuilder, File, FileType};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::HostPathVolumeSource;

pub fn provide(volume: &HostPathVolumeSource) -> Result<()> {
    let (path, type_) = (Path::new(&volume.path), volume.type_.as_deref().unwrap_or_default());
    let created = match type_ {
        _ if path.exists() => Ok(()),
        // With no type nothing is checked, but upstream's runtimes make a folder of what is missing.
        "" | "DirectoryOrCreate" => DirBuilder::new().recursive(true).mode(0o755).create(path),
        "FileOrCreate" => File::options().append(true).create(true).mode(0o644).open(path).map(drop),
        _ => Ok(()),
    };
    created.with_context(|| format!("cannot create {}", volume.path))?;
    let (noun, is_one): (_, fn(&FileType) -> bool) = match type_ {
        "" => return Ok(()),
        "Directory" | "DirectoryOrCreate" => ("directory", FileType::is_dir),
        "File" | "FileOrCreate" => ("file", FileType::is_file),
        "Socket" => ("socket file", FileType::is_socket),
        "CharDevice" => ("character device", FileType::is_char_device),
        "BlockDevice" => ("block device", FileType::is_block_device),
        other => bail!("{other} is an invalid volume type"),
    };
    let passes = path.metadata().is_ok_and(|found| is_one(&found.file_type()));
    ensure!(passes, "hostPath type check failed: {} is not a {noun}", volume.path);
    Ok(())
}
