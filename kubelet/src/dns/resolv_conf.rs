//! The contents of a resolv.conf, and the limits that C libraries put on them.

use std::collections::HashSet;
use std::fmt;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::PodDNSConfig;

const MOST_SERVERS: usize = 3;
pub const MOST_SEARCHES: usize = 32;
pub const LONGEST_SEARCH_LINE: usize = 2048;
const LONGEST_DOMAIN: usize = 253;

#[derive(Debug, Default)]
pub struct ResolvConf {
    pub servers: Vec<String>,
    pub searches: Vec<String>,
    /// Each is `name` or `name:value`.
    pub options: Vec<String>,
}

impl ResolvConf {
    pub fn parse(text: &str) -> Self {
        let mut parsed = Self::default();
        for line in text.lines() {
            let mut words = line.split(['#', ';']).next().unwrap_or_default().split_whitespace();
            match words.next() {
                Some("nameserver") => parsed.servers.extend(words.next().map(str::to_owned)),
                Some("search") => {
                    let domains = words.map(|domain| domain.trim_end_matches('.')).filter(|domain| !domain.is_empty());
                    parsed.searches = domains.map(str::to_owned).collect();
                }
                Some("options") => parsed.options.extend(words.map(str::to_owned)),
                _ => {}
            }
        }
        parsed
    }

    /// A server on the loopback is out of reach from any other network namespace.
    pub fn names_remote_server(&self) -> bool {
        self.servers.iter().any(|server| !server.parse().is_ok_and(|address: IpAddr| address.is_loopback()))
    }

    /// Appends a pod's own settings, and drops repeats. Of two options with one name, the later stays.
    pub fn merge(&mut self, config: &PodDNSConfig) {
        self.servers.extend(config.nameservers.iter().flatten().cloned());
        self.searches.extend(config.searches.iter().flatten().cloned());
        self.options.extend(config.options.iter().flatten().map(|option| {
            let (name, value) =
                (option.name.as_deref().unwrap_or_default(), option.value.as_deref().unwrap_or_default());
            let text = if value.is_empty() { name.to_owned() } else { format!("{name}:{value}") };
            // The API allows any text, but an option must not start a line of its own.
            text.replace(char::is_control, " ")
        }));
        keep_first(&mut self.servers, |server| server);
        keep_first(&mut self.searches, |domain| domain);
        self.options.reverse();
        keep_first(&mut self.options, |option| option.split(':').next().unwrap_or_default());
        self.options.reverse();
    }

    /// Drops what is beyond the limits, and says so.
    pub fn fit_limits(&mut self) -> Vec<String> {
        let (servers, searches) = (self.servers.len(), self.searches.len());
        self.servers.truncate(MOST_SERVERS);
        self.searches.truncate(MOST_SEARCHES);
        self.searches.retain(|domain| domain.len() <= LONGEST_DOMAIN);
        while self.searches.join(" ").len() > LONGEST_SEARCH_LINE {
            self.searches.pop();
        }
        let mut warnings = Vec::new();
        if self.servers.len() < servers {
            warnings.push(format!(
                "Nameserver limits were exceeded, some nameservers have been omitted, the applied nameserver line is: {}",
                self.servers.join(" ")
            ));
        }
        if self.searches.len() < searches {
            warnings.push(format!(
                "Search Line limits were exceeded, some search paths have been omitted, the applied search line is: {}",
                self.searches.join(" ")
            ));
        }
        warnings
    }
}

impl fmt::Display for ResolvConf {
    fn fmt(&self, file: &mut fmt::Formatter) -> fmt::Result {
        if !self.searches.is_empty() {
            writeln!(file, "search {}", self.searches.join(" "))?;
        }
        self.servers.iter().try_for_each(|server| writeln!(file, "nameserver {server}"))?;
        if !self.options.is_empty() {
            writeln!(file, "options {}", self.options.join(" "))?;
        }
        Ok(())
    }
}

fn keep_first(items: &mut Vec<String>, identity: fn(&str) -> &str) {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(identity(item).to_owned()));
}
