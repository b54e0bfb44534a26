//! The annotations that say how a simulated container behaves.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use coracle_api::duration;
use coracle_api::quantity::Quantity;

use crate::runtime::{HookKind, ProbeKind};

const PREFIX: &str = "simulated.coracle.dev/";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Script {
    pub start_delay: Duration,
    /// None to run until stopped.
    pub run_for: Option<Duration>,
    pub exit_code: i32,
    /// From the stop signal to the exit.
    pub stop_delay: Duration,
    pub failing_probes: Vec<ProbeKind>,
    pub failing_hooks: Vec<HookKind>,
    pub cpu_usage: Quantity,
    pub memory_usage: Quantity,
    pub storage_usage: Quantity,
}

/// Those of a pod's annotations that are script.
pub fn among(annotations: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    annotations
        .iter()
        .filter(|(key, _)| key.starts_with(PREFIX))
        .map(|(key, text)| (key.clone(), text.clone()))
        .collect()
}

impl Script {
    /// `SETTING.CONTAINER` is for one container. Plain `SETTING` is for the rest, but for init containers.
    pub fn read(annotations: &BTreeMap<String, String>, container: &str, is_init: bool) -> Result<Self> {
        let mut script = Self { run_for: is_init.then_some(Duration::ZERO), ..Self::default() };
        // In key order a plain setting comes before those that name a container, which therefore win.
        for (key, text) in annotations {
            let Some(setting) = key.strip_prefix(PREFIX) else { continue };
            let (setting, applies) =
                setting.split_once('.').map_or((setting, !is_init), |(it, name)| (it, name == container));
            if applies {
                script.set(setting, text).with_context(|| format!("annotation {key}"))?;
            }
        }
        Ok(script)
    }

    fn set(&mut self, setting: &str, text: &str) -> Result<()> {
        match setting {
            "start-delay" => self.start_delay = duration::parse(text)?,
            "run-for" => self.run_for = Some(duration::parse(text)?),
            "stop-delay" => self.stop_delay = duration::parse(text)?,
            "exit-code" => {
                self.exit_code =
                    text.parse::<u8>().ok().with_context(|| format!("{text:?} is not from 0 to 255"))?.into();
                self.run_for.get_or_insert_default();
            }
            "failing-probes" => {
                self.failing_probes = text.split_terminator(',').map(probe_kind).collect::<Result<_>>()?
            }
            "failing-hooks" => self.failing_hooks = text.split_terminator(',').map(hook_kind).collect::<Result<_>>()?,
            "cpu-usage" => self.cpu_usage = amount(text)?,
            "memory-usage" => self.memory_usage = amount(text)?,
            "storage-usage" => self.storage_usage = amount(text)?,
            _ => bail!(
                "the settings are start-delay, run-for, exit-code, stop-delay, failing-probes, failing-hooks, \
                 cpu-usage, memory-usage and storage-usage"
            ),
        }
        Ok(())
    }
}

fn amount(text: &str) -> Result<Quantity> {
    let amount: Quantity = text.parse()?;
    ensure!(!amount.is_negative(), "{text:?} is negative");
    Ok(amount)
}

fn probe_kind(text: &str) -> Result<ProbeKind> {
    match text.trim() {
        "startup" => Ok(ProbeKind::Startup),
        "liveness" => Ok(ProbeKind::Liveness),
        "readiness" => Ok(ProbeKind::Readiness),
        other => bail!("{other:?} is not startup, liveness or readiness"),
    }
}

fn hook_kind(text: &str) -> Result<HookKind> {
    match text.trim() {
        "postStart" => Ok(HookKind::PostStart),
        "preStop" => Ok(HookKind::PreStop),
        other => bail!("{other:?} is not postStart or preStop"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(settings: &[(&str, &str)], container: &str, is_init: bool) -> Result<Script> {
        let annotations = settings.iter().map(|(key, text)| (format!("{PREFIX}{key}"), text.to_string())).collect();
        Script::read(&annotations, container, is_init)
    }

    #[test]
    fn a_setting_that_names_a_container_wins_and_init_containers_heed_no_other() {
        let settings = [("exit-code", "1"), ("exit-code.b", "2"), ("run-for", "3s")];
        let fate = |name, is_init| read(&settings, name, is_init).map(|it| (it.exit_code, it.run_for)).unwrap();
        assert_eq!(fate("a", false), (1, Some(Duration::from_secs(3))));
        assert_eq!(fate("b", false), (2, Some(Duration::from_secs(3))));
        assert_eq!(fate("init", true), (0, Some(Duration::ZERO)));
    }

    #[test]
    fn a_mistake_is_reported_with_its_annotation() {
        for mistake in
            [("exit-code", "256"), ("run-for", "soon"), ("failing-probes", "all"), ("exit", "1"), ("cpu-usage", "-1")]
        {
            assert_eq!(
                read(&[mistake], "c", false).unwrap_err().to_string(),
                format!("annotation {PREFIX}{}", mistake.0)
            );
        }
    }
}
