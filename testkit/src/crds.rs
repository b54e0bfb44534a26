//! Finding CustomResourceDefinitions in files, and installing them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{Error, cannot};

const PATH: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Other kinds are passed over, since a folder of definitions often has a kustomization too.
pub fn read(path: &Path) -> Result<Vec<Value>, Error> {
    let unusable = |path: &Path, source| Error::Definitions { path: path.to_owned(), source };
    let mut definitions = Vec::new();
    for file in files(path).map_err(|error| unusable(path, error.into()))? {
        let documents = || Ok::<Vec<Value>, Cause>(serde_saphyr::from_multiple(&std::fs::read_to_string(&file)?)?);
        definitions.extend(documents().map_err(|error| unusable(&file, error))?);
    }
    definitions.retain(|object| object["kind"] == "CustomResourceDefinition");
    if definitions.is_empty() { Err(unusable(path, "it has none".into())) } else { Ok(definitions) }
}

fn files(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json"));
    files.sort();
    Ok(files)
}

/// The apiserver answers the write only once it has decided whether to serve the kind, so nothing need be waited for.
pub async fn install(client: &kube::Client, definition: &Value) -> Result<(), Error> {
    let path = format!("{PATH}/{}", definition["metadata"]["name"].as_str().unwrap_or_default());
    let apply = http::Request::patch(format!("{path}?fieldManager=coracle-testkit&force=true"));
    let apply = apply.header("content-type", "application/apply-patch+yaml").body(definition.to_string().into_bytes());
    let installed = async {
        client.request::<Value>(apply?).await?;
        let stored: Value = client.request(http::Request::get(path).body(Vec::new())?).await?;
        let mut conditions = stored["status"]["conditions"].as_array().into_iter().flatten();
        match conditions.find(|it| it["type"] == "NamesAccepted" && it["status"] != "True") {
            Some(refusal) => Err(Cause::from(refusal["message"].as_str().unwrap_or_default())),
            None => Ok(()),
        }
    };
    installed.await.map_err(cannot("install a CustomResourceDefinition"))
}
