//! `coracle kubeconfig`

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, chown, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use coracle_component::private_file;
use rustix::process::geteuid;
use serde_json::{Value, json};

use crate::cluster::FolderOption;
use crate::output::{say, shell_word};
use crate::target;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    folder: FolderOption,
    /// Instead of printing it, add it as a context to the first file in $KUBECONFIG, or to ~/.kube/config
    #[arg(long)]
    merge: bool,
    /// What to call the context, its cluster and its user. Any of that name is replaced
    #[arg(long, default_value = "coracle", requires = "merge", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
}

pub fn run(Options { folder, merge, name }: Options) -> Result<()> {
    let source = target::find(&folder)?.kubeconfig();
    let own = fs::read_to_string(&source).with_context(|| format!("cannot read {}", source.display()))?;
    if !merge {
        return Ok(std::io::stdout().write_all(own.as_bytes())?);
    }
    let path = users_file(&source).context("there is no home folder; set KUBECONFIG")?;
    let rewritten = rewrite(&path, |text| merged(text, &own, &name));
    rewritten.with_context(|| format!("cannot add to {}, which is unchanged", path.display()))?;
    say(format_args!("Added the context {name} to {}. To use it:\n", path.display()));
    say(format_args!("kubectl config use-context {}", shell_word(&name)));
    Ok(())
}

/// KUBECONFIG is likely to name the cluster's own file, since `up` suggests that.
fn users_file(own: &Path) -> Option<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let is_users = |path: &PathBuf| !path.as_os_str().is_empty() && path.canonicalize().ok() != own.canonicalize().ok();
    let path =
        std::env::split_paths(&listed).find(is_users).or_else(|| Some(std::env::home_dir()?.join(".kube/config")))?;
    // Through a link, as one into a repository of dotfiles.
    Some(path.canonicalize().unwrap_or(path))
}

/// Under the lock that kubectl takes. The file keeps its owner, who under sudo is not us.
fn rewrite(path: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    ensure!(!path.exists() || path.is_file(), "it is not a file");
    let missing = Vec::from_iter(path.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()));
    let (user, group) = owner(path).unzip();
    for folder in missing.iter().skip(1).rev() {
        private_file::create_dir(folder).and_then(|()| chown(folder, user, group))?;
    }
    let lock = path.with_added_extension("lock");
    File::create_new(&lock)
        .with_context(|| format!("cannot create {}; delete it if no kubectl is running", lock.display()))?;
    let write = || {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            other => other?,
        };
        Ok(private_file::write_and(path, change(&text)?.as_bytes(), |file| fchown(file, user, group))?)
    };
    let written: Result<()> = write();
    written.and(fs::remove_file(&lock).map_err(Into::into))
}

/// A new file is ours, unless it is made under sudo in a folder of the user who called that.
fn owner(path: &Path) -> Option<(u32, u32)> {
    let nearest = path.ancestors().find_map(|it| it.metadata().ok())?;
    let is_callers = || std::env::var("SUDO_UID").is_ok_and(|uid| uid == nearest.uid().to_string());
    (path.exists() || geteuid().is_root() && is_callers()).then(|| (nearest.uid(), nearest.gid()))
}

/// Everything else stays, fields that we do not know included.
fn merged(theirs: &str, own: &str, name: &str) -> Result<String> {
    let (mut config, own) = (parse(theirs)?, parse(own)?);
    if config.is_null() {
        config = json!({"apiVersion": "v1", "kind": "Config"});
    }
    ensure!(config.is_object() && config.get("kind").is_none_or(|kind| kind == "Config"), "it is not a kubeconfig");
    let earlier = config["contexts"].as_array().into_iter().flatten().find(|entry| entry["name"] == name);
    let mut context = earlier.map(|entry| entry["context"].clone()).filter(Value::is_object).unwrap_or(json!({}));
    (context["cluster"], context["user"]) = (name.into(), name.into());
    for (field, body) in
        [("cluster", &own["clusters"][0]["cluster"]), ("user", &own["users"][0]["user"]), ("context", &context)]
    {
        let (list, entry) = (format!("{field}s"), json!({"name": name, field: body}));
        match &mut config[&list] {
            Value::Array(entries) => {
                entries.retain(|entry| entry["name"] != name);
                entries.push(entry);
            }
            absent @ Value::Null => *absent = json!([entry]),
            _ => bail!("its {list} are not a list"),
        }
    }
    if config["current-context"].as_str().is_none_or(str::is_empty) {
        config["current-context"] = name.into();
    }
    let text = serde_saphyr::to_string(&config)?;
    ensure!(parse(&text)? == config, "it has a value that would not survive being written again");
    Ok(text)
}

/// The parser's own message would quote the file, which holds secrets.
fn parse(text: &str) -> Result<Value> {
    let mut documents: Vec<Value> =
        serde_saphyr::from_multiple(text.trim_start_matches('\u{feff}')).map_err(|error| {
            let place = error.location().map(|it| format!(" at line {}", it.line())).unwrap_or_default();
            anyhow::anyhow!("it is not valid YAML{place}")
        })?;
    ensure!(documents.len() <= 1, "it has more than one document");
    Ok(documents.pop().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: &str = r#"{"clusters": [{"cluster": {"server": "new"}}], "users": [{"user": {"token": "t"}}]}"#;

    #[test]
    fn only_the_entries_of_that_name_change() {
        let theirs = "\u{feff}current-context: work\r\nunknown: {a: '0123', b: 'no'}\r\nusers: null\r\n\
                      clusters: [{name: work, cluster: {server: kept}}, {name: c, cluster: {server: old, proxy-url: x}}]\r\n\
                      contexts: [{name: c, context: {cluster: other, namespace: mine}}]";
        let expected = json!({
            "current-context": "work",
            "unknown": {"a": "0123", "b": "no"},
            "clusters": [{"name": "work", "cluster": {"server": "kept"}}, {"name": "c", "cluster": {"server": "new"}}],
            "users": [{"name": "c", "user": {"token": "t"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c", "namespace": "mine"}}],
        });
        assert_eq!(parse(&merged(theirs, OWN, "c").unwrap()).unwrap(), expected);
        assert_eq!(parse(&merged("# nothing yet\n", OWN, "c").unwrap()).unwrap()["current-context"], "c");
    }

    #[test]
    fn what_is_no_kubeconfig_is_refused_without_being_quoted() {
        for (theirs, why) in [
            ("token: [secret", "not valid YAML at line 1"),
            ("- secret", "not a kubeconfig"),
            ("kind: Pod", "not a kubeconfig"),
            ("users: secret", "users are not a list"),
            ("a: secret\n---\nb: 2", "more than one document"),
        ] {
            let refusal = format!("{:#}", merged(theirs, OWN, "c").unwrap_err());
            assert!(refusal.contains(why) && !refusal.contains("secret"), "{refusal}");
        }
    }
}
