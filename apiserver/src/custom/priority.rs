//! The order of a group's versions, of which the first is the preferred one.

use std::cmp::Reverse;

/// Sorts stable before beta before alpha, and higher numbers first. Names of any other form follow, alphabetically.
pub fn priority(version: &str) -> impl Ord + use<> {
    let parse = || {
        let numbered = version.strip_prefix('v')?;
        let (stage, (major, minor)) = (numbered.split_once("alpha").map(|numbers| (0, numbers)))
            .or(numbered.split_once("beta").map(|numbers| (1, numbers)))
            .unwrap_or((2, (numbered, "0")));
        Some((stage, major.parse::<u64>().ok()?, minor.parse::<u64>().ok()?))
    };
    (Reverse(parse()), version.to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn stable_and_recent_versions_come_first() {
        let ordered = ["v10", "v2", "v1", "v11beta2", "v10beta3", "v3beta1", "v12alpha1", "v11alpha2", "foo1", "foo10"];
        assert!(ordered.is_sorted_by_key(|version| super::priority(version)));
    }
}
