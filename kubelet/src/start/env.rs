//! A container's environment, and `$(VAR)` references to it.

use std::collections::{BTreeSet, HashMap};

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::{Container, EnvVarSource};

use super::downward::Downward;
use super::inputs::{Source, Sources};

/// More than Linux lets a process start with. References can double a value at each step, so there must be a limit.
const MOST_BYTES: usize = 8 << 20;

/// Variables in the order they were first set.
#[derive(Debug, Default)]
pub struct Env {
    variables: Vec<(String, String)>,
    positions: HashMap<String, usize>,
    bytes: usize,
}

impl Env {
    fn set(&mut self, name: String, value: String) -> Result<(), String> {
        self.spend(name.len() + value.len())?;
        match self.positions.get(&name).and_then(|position| self.variables.get_mut(*position)) {
            Some(variable) => variable.1 = value,
            None => {
                self.positions.insert(name.clone(), self.variables.len());
                self.variables.push((name, value));
            }
        }
        Ok(())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MOST_BYTES {
            return Err(format!("the environment and the command line expand to more than {} MiB", MOST_BYTES >> 20));
        }
        Ok(())
    }

    /// Replaces each `$(NAME)` that is set, and each `$$` with `$`. All else stays as written.
    pub fn expand(&mut self, text: &str) -> Result<String, String> {
        self.expand_noting(text, &mut BTreeSet::new())
    }

    /// As [`Env::expand`], but a variable that is unset or empty is an error.
    pub fn expand_completely(&mut self, text: &str) -> Result<String, String> {
        let mut blank = BTreeSet::new();
        let expanded = self.expand_noting(text, &mut blank)?;
        if blank.is_empty() {
            Ok(expanded)
        } else {
            Err(format!("missing value for {}", Vec::from_iter(blank).join(", ")))
        }
    }

    fn expand_noting<'a>(&mut self, text: &'a str, blank: &mut BTreeSet<&'a str>) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        // Looked up once: searching for it again at each of many `$(` would take quadratic time.
        let unclosed_tail = text.rfind(')').map_or(text.len(), |last| text.len() - last - 1);
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push_str(before);
            let opened = after.strip_prefix('(').filter(|opened| opened.len() > unclosed_tail);
            let Some((name, after)) = opened.and_then(|opened| opened.split_once(')')) else {
                expanded.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            let set = self.positions.get(name).and_then(|position| self.variables.get(*position));
            if set.is_none_or(|(_, value)| value.is_empty()) {
                blank.insert(name);
            }
            let value = set.map_or_else(|| format!("$({name})"), |(_, value)| value.clone());
            self.spend(value.len())?;
            expanded.push_str(&value);
            rest = after;
        }
        Ok(expanded + rest)
    }

    pub fn into_variables(self) -> Vec<(String, String)> {
        self.variables
    }
}

/// Services' `links`, `envFrom` and then `env`, each in order. A later variable replaces, and may refer to, an earlier one.
pub fn resolve(
    container: &Container,
    links: Vec<(String, String)>,
    sources: &Sources,
    downward: &Downward,
) -> Result<Env, String> {
    let mut env = Env::default();
    links.into_iter().try_for_each(|(name, value)| env.set(name, value))?;
    for from in container.env_from.iter().flatten() {
        let Some((source, optional)) = Source::of_all(from) else { continue };
        let prefix = from.prefix.as_deref().unwrap_or_default();
        match sources.get(&source) {
            Some(data) => data.iter().try_for_each(|(key, value)| env.set(format!("{prefix}{key}"), value.clone()))?,
            None if optional => {}
            None => return Err(format!("{source} not found")),
        }
    }
    for variable in container.env.iter().flatten() {
        let value = match (variable.value.as_deref().unwrap_or_default(), &variable.value_from) {
            ("", Some(from)) => look_up(container, from, sources, downward)?,
            (text, _) => Some(env.expand(text)?),
        };
        if let Some(value) = value {
            env.set(variable.name.clone(), value)?;
        }
    }
    Ok(env)
}

/// A probe's command. Only the variables' values as the spec writes them are known to it.
pub fn expand_with_literals(container: &Container, words: &[String]) -> Result<Vec<String>, String> {
    let mut env = Env::default();
    for variable in container.env.iter().flatten() {
        env.set(variable.name.clone(), variable.value.clone().unwrap_or_default())?;
    }
    words.iter().map(|word| env.expand(word)).collect()
}

/// None when an optional source or key is missing.
fn look_up(
    container: &Container,
    from: &EnvVarSource,
    sources: &Sources,
    downward: &Downward,
) -> Result<Option<String>, String> {
    if let Some(field) = &from.field_ref {
        return downward.field(&field.field_path).map(Some);
    }
    if let Some(resource) = &from.resource_field_ref {
        return downward.resource(&container.name, resource).map(Some);
    }
    let (source, key, optional) = Source::of_one(from).ok_or("fileKeyRef is not supported")?;
    match sources.get(&source).map(|data| data.get(key)) {
        Some(Some(value)) => Ok(Some(value.clone())),
        _ if optional => Ok(None),
        Some(None) => {
            Err(format!("couldn't find key {key} in {:?} {}/{}", source.kind, downward.pod.namespace(), source.name))
        }
        None => Err(format!("{source} not found")),
    }
}
