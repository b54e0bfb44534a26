//! The kubelet's flags for a node's size and thresholds, which `up` and `node add` take and pass on as they were typed.

use std::collections::BTreeMap;

use clap::{Arg, ArgMatches, Command};
use coracle_kubelet::Policy;
use serde::{Deserialize, Serialize};

/// Values by the flag's name, for those that were given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KubeletFlags(pub BTreeMap<String, String>);

impl KubeletFlags {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// These flags, with `others` for the ones that were not given.
    pub fn or(&self, others: &Self) -> Self {
        Self(others.0.clone().into_iter().chain(self.0.clone()).collect())
    }

    /// Fails if a kubelet would refuse them.
    pub fn check(&self) -> anyhow::Result<()> {
        Policy::from_flags(self.iter()).map(drop)
    }
}

impl clap::Args for KubeletFlags {
    fn augment_args(command: Command) -> Command {
        // A default is only described, since it must not replace what an earlier `up` was given.
        let as_text = |flag: &Arg| {
            let default = flag.get_default_values().first().map(|value| format!(" [default: {}]", value.display()));
            let help = flag.get_help().map(ToString::to_string).unwrap_or_default() + &default.unwrap_or_default();
            let plain = flag.clone().action(clap::ArgAction::Set).value_parser(clap::value_parser!(String));
            plain.default_value(None).help(help).help_heading("Node size and eviction")
        };
        command.args(Policy::flags().get_arguments().map(as_text))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for KubeletFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |flag: &Arg| {
            Some((flag.get_long()?.to_owned(), matches.get_one::<String>(flag.get_id().as_str())?.clone()))
        };
        Ok(Self(Policy::flags().get_arguments().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?.or(self);
        Ok(())
    }
}
