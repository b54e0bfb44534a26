//! Putting words together, and picking them out of other components' messages.

use std::collections::BTreeMap;
use std::fmt::Display;

const MOST_NAMES: usize = 3;
const LONGEST_QUOTE: usize = 400;
/// No name or label is longer, and comparing costs the product of the lengths.
const LONGEST_NAME: usize = 320;

/// As `1 pod` or `2 pods`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// As `a and b`, or `a, b, c and 7 more`.
pub fn list(names: impl IntoIterator<Item = impl Display>) -> String {
    let mut names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    if names.len() > MOST_NAMES + 1 {
        let more = names.drain(MOST_NAMES..).count();
        names.push(format!("{more} more"));
    }
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

/// As `app=web,tier=front`.
pub fn labels(labels: &BTreeMap<String, String>) -> String {
    coracle_api::selector::Selector::from_labels(labels).to_string()
}

/// Somebody else's text, cut to a length that can be read. Empty if there is none.
pub fn quote(source: &str, text: Option<impl AsRef<str>>) -> String {
    let text = text.as_ref().map_or("", |text| text.as_ref().trim());
    match text.char_indices().nth(LONGEST_QUOTE) {
        _ if text.is_empty() => String::new(),
        Some((end, _)) => format!("{source}: {}…", &text[..end]),
        None => format!("{source}: {text}"),
    }
}

/// What follows `before`, up to `after` or the end.
pub fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    text.split_once(before)?.1.split(after).next()
}

/// How many slips of the finger turn one into the other, if so few that it may be a typing mistake.
pub fn slips(one: &str, other: &str) -> Option<usize> {
    let (shorter, longer) = (one.len().min(other.len()), one.len().max(other.len()));
    let distance =
        (longer <= LONGEST_NAME).then(|| strsim::osa_distance(&one.to_lowercase(), &other.to_lowercase()))?;
    let is_extension = shorter >= 3 && (one.starts_with(other) || other.starts_with(one));
    (is_extension || distance <= (shorter / 3).min(2)).then_some(distance)
}
