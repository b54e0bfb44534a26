//! The shapes of names, keys, addresses and paths.

use std::net::IpAddr;

/// Returns each way in which a text is malformed.
pub type Rule = fn(&str) -> Vec<String>;

const LABEL_PATTERN: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const NAME_PATTERN: &str = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]";
const NAME_CHARACTERS: &str =
    "consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character";

/// The messages whose conditions hold.
fn problems<const N: usize>(checks: [(bool, &str); N]) -> Vec<String> {
    checks.into_iter().filter(|(broken, _)| *broken).map(|(_, message)| message.to_owned()).collect()
}

fn explain(message: &str, examples: &[&str], pattern: &str) -> String {
    let examples: Vec<_> = examples.iter().map(|example| format!("'{example}', ")).collect();
    format!("{message} (e.g. {}regex used for validation is '{pattern}')", examples.join(" or "))
}

/// Whether `text` starts and ends with an `edge` character, with only those and `inner` ones between.
pub fn is_word(text: &str, edge: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(|c| edge(c) || inner.contains(c))
}

fn is_lower_alphanumeric(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit()
}

fn is_label(text: &str) -> bool {
    is_word(text, is_lower_alphanumeric, "-")
}

fn is_name(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

pub fn dns_label(text: &str) -> Vec<String> {
    let mut found = problems([(text.len() > 63, "must be no more than 63 characters")]);
    if is_label(text) {
        return found;
    }
    found.push(if text.split('.').all(is_label) {
        "must not contain dots".into()
    } else {
        let message = "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', \
                       and must start and end with an alphanumeric character";
        explain(message, &["my-name", "123-abc"], LABEL_PATTERN)
    });
    found
}

pub fn dns_subdomain(text: &str) -> Vec<String> {
    let mut found = problems([(text.len() > 253, "must be no more than 253 characters")]);
    if !text.split('.').all(is_label) {
        let message = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', \
                       and must start and end with an alphanumeric character";
        found.push(explain(message, &["example.com"], &format!(r"{LABEL_PATTERN}(\.{LABEL_PATTERN})*")));
    }
    found
}

/// A resolver's search domain, which may be the root, end in a dot and hold underscores.
pub fn search_domain(text: &str) -> Vec<String> {
    let domain = text.strip_suffix('.').unwrap_or(text);
    let is_part = |part: &str| is_word(part.strip_prefix('_').unwrap_or(part), is_lower_alphanumeric, "-_");
    if text == "." || (domain.len() <= 253 && domain.split('.').all(is_part)) {
        return Vec::new();
    }
    dns_subdomain(domain)
}

/// The least that any object's name must be: one segment of a URL.
pub fn path_segment(text: &str) -> Vec<String> {
    problems([
        (text == ".", "may not be '.'"),
        (text == "..", "may not be '..'"),
        (text.contains('/'), "may not contain '/'"),
        (text.contains('%'), "may not contain '%'"),
    ])
}

/// A name with an optional DNS prefix, as the keys of labels are.
pub fn qualified_name(text: &str) -> Vec<String> {
    let shape = || explain(&format!("must {NAME_CHARACTERS}"), &["MyName", "my.name", "123-abc"], NAME_PATTERN);
    let (mut found, name) = match text.split_once('/') {
        None => (Vec::new(), text),
        Some((_, name)) if name.contains('/') => {
            let prefix = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')";
            return vec![format!("a valid label key {} {prefix}", shape())];
        }
        Some(("", name)) => (vec!["prefix part must be non-empty".into()], name),
        Some((prefix, name)) => {
            (dns_subdomain(prefix).iter().map(|problem| format!("prefix part {problem}")).collect(), name)
        }
    };
    found.extend(problems([
        (name.is_empty(), "name part must be non-empty"),
        (name.len() > 63, "name part must be no more than 63 bytes"),
    ]));
    if !is_name(name) {
        found.push(format!("name part {}", shape()));
    }
    found
}

pub fn label_value(text: &str) -> Vec<String> {
    let mut found = problems([(text.len() > 63, "must be no more than 63 bytes")]);
    if !text.is_empty() && !is_name(text) {
        let message = format!("a valid label must be an empty string or {NAME_CHARACTERS}");
        found.push(explain(&message, &["MyValue", "my_value", "12345"], &format!("({NAME_PATTERN})?")));
    }
    found
}

/// A key of a ConfigMap or Secret, which becomes a file's name.
pub fn config_key(text: &str) -> Vec<String> {
    let mut found = problems([(text.len() > 253, "must be no more than 253 characters")]);
    if text.is_empty() || !text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        let message = "a valid config key must consist of alphanumeric characters, '-', '_' or '.'";
        found.push(explain(message, &["key.name", "KEY_NAME", "key-name"], "[-._a-zA-Z0-9]+"));
    }
    found.extend(problems([
        (text == ".", "must not be '.'"),
        (text == "..", "must not be '..'"),
        (text != ".." && text.starts_with(".."), "must not start with '..'"),
    ]));
    found
}

pub fn variable_name(text: &str) -> Vec<String> {
    problems([(
        !text.chars().all(|c| matches!(c, ' '..='~') && c != '='),
        "a valid environment variable name must consist only of printable ASCII characters other than '='",
    )])
}

pub fn port_name(text: &str) -> Vec<String> {
    problems([
        (text.len() > 15, "must be no more than 15 characters"),
        (
            text.is_empty() || !text.chars().all(|c| is_lower_alphanumeric(c) || c == '-'),
            "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)",
        ),
        (!text.chars().any(|c| c.is_ascii_lowercase()), "must contain at least one letter (a-z)"),
        (text.contains("--"), "must not contain consecutive hyphens"),
        (text.starts_with('-') || text.ends_with('-'), "must not begin or end with a hyphen"),
    ])
}

pub fn header_name(text: &str) -> Vec<String> {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Vec::new();
    }
    let message = "a valid HTTP header must consist of alphanumeric characters or '-'";
    vec![explain(message, &["X-Header-Name"], "[-A-Za-z0-9]+")]
}

pub fn condition_reason(text: &str) -> Vec<String> {
    let is_edge = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if text.starts_with(|c: char| c.is_ascii_alphabetic()) && is_word(text, is_edge, ",:") {
        return Vec::new();
    }
    let message = "a condition reason must start with alphabetic character, optionally followed by a string of \
                   alphanumeric characters or '_,:', and must end with an alphanumeric character or '_'";
    let examples = ["my_name", "MY_NAME", "MyName", "ReasonA,ReasonB", "ReasonA:ReasonB"];
    vec![explain(message, &examples, "[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?")]
}

pub fn percent(text: &str) -> Vec<String> {
    if text.strip_suffix('%').is_some_and(|digits| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit())) {
        return Vec::new();
    }
    let message = "a valid percent string must be a numeric string followed by an ending '%'";
    vec![explain(message, &["1%", "93%"], "[0-9]+%")]
}

pub fn sysctl_name(text: &str) -> Vec<String> {
    problems([(
        text.len() > 253 || !text.split(['.', '/']).all(|part| is_word(part, is_lower_alphanumeric, "-_")),
        r"must have at most 253 characters and match regex ^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[\./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$",
    )])
}

pub fn ip_address(text: &str) -> Vec<String> {
    problems([(text.parse::<IpAddr>().is_err(), "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)")])
}

pub fn cidr(text: &str) -> Vec<String> {
    let is_valid =
        text.split_once('/').is_some_and(|(address, length)| match (address.parse(), length.parse::<u8>()) {
            (Ok(IpAddr::V4(_)), Ok(length)) => length <= 32,
            (Ok(IpAddr::V6(_)), Ok(length)) => length <= 128,
            _ => false,
        });
    problems([(!is_valid, "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)")])
}

/// Whether the addresses or ranges hold at most one of IPv4 and one of IPv6.
pub fn is_one_per_family<'a>(addresses: impl Iterator<Item = &'a String>) -> bool {
    let (v6, v4): (Vec<_>, Vec<_>) = addresses.partition(|address| address.contains(':'));
    v4.len() <= 1 && v6.len() <= 1
}

pub fn no_backsteps(path: &str) -> Vec<String> {
    problems([(path.split('/').any(|part| part == ".."), "must not contain '..'")])
}

/// A path that stays beneath the folder it is joined to.
pub fn descending_path(path: &str) -> Vec<String> {
    [problems([(path.starts_with('/'), "must be a relative path")]), no_backsteps(path)].concat()
}

/// The path of a file in a projected volume, where names that start with `..` are the kubelet's.
pub fn projected_path(path: &str) -> Vec<String> {
    let is_reserved = path.starts_with("..") && !path.starts_with("../");
    [descending_path(path), problems([(is_reserved, "must not start with '..'")])].concat()
}

#[cfg(test)]
mod tests {
    use coracle_api::names;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_rule_tells_good_from_bad() {
        let cases: &[(Rule, &[&str], &[&str])] = &[
            (dns_label, &["a", "1-a"], &["", "a.b", "-a", "A", "é"]),
            (dns_subdomain, &["a.b-c.d"], &["", "a..b", "a.", "a_b"]),
            (search_domain, &[".", "a.b.", "_srv.a_b"], &["", "..", "A"]),
            (config_key, &[".a", "A_b"], &["", ".", "..a", "a/b"]),
            (port_name, &["http", "h2-c"], &["80", "a--b", "-a", "abcdefghijklmnop"]),
            (condition_reason, &["A", "a,b:c_"], &["", "1a", "a b", "a:"]),
            (percent, &["0%", "120%"], &["%", "5", "-5%"]),
            (cidr, &["10.0.0.0/8", "fd00::/64"], &["10.0.0.0", "10.0.0.0/33"]),
            (projected_path, &["a/b", "a..b"], &["/a", "a/../b", "..data"]),
        ];
        for (rule, good, bad) in cases {
            good.iter().for_each(|text| assert_eq!(rule(text), [""; 0], "{text}"));
            bad.iter().for_each(|text| assert!(!rule(text).is_empty(), "{text}"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_label_is_valid_exactly_when_a_selector_can_name_it(text in "[aZ0é./_-]{0,6}") {
            prop_assert_eq!(qualified_name(&text).is_empty(), names::is_label_key(&text));
            prop_assert_eq!(label_value(&text).is_empty(), names::is_label_value(&text));
        }
    }
}
