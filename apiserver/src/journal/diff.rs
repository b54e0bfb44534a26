//! The fields in which two versions of an object differ. It compares encoded bytes, and parses only what differs.

use std::borrow::{Borrow, Cow};
use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::entry::clipped;
use super::{Change, fields};

const MAX_CHANGES: usize = 48;
const MAX_VALUE_BYTES: usize = 200;
const MAX_SEGMENT_BYTES: usize = 128;
/// What differs further down is one change. Each level reads its bytes once more.
const MAX_DEPTH: usize = 12;
/// A longer list or a larger map is one change too.
const MAX_MEMBERS: usize = 2000;
/// How much of two long texts is kept before their first difference.
const LEAD_BYTES: usize = 24;
/// The fields by which the items of a list are known, in order of preference.
const ITEM_KEYS: [&str; 6] = ["name", "type", "key", "ip", "addresses", "uid"];
const HIDDEN: &str = "(hidden)";

#[derive(Default)]
pub struct Diff {
    pub changes: Vec<Change>,
    /// How many did not fit.
    pub more: usize,
    /// Whether nothing but [minor](fields::is_minor) fields changed.
    pub is_minor: bool,
}

type Side<'a> = Option<&'a RawValue>;
type Members<'a> = BTreeMap<Name<'a>, &'a RawValue>;

/// A member's name, which is copied only if it has an escape in it.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl Borrow<str> for Name<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

pub fn between(before: &[u8], after: &[u8], is_secret: bool) -> Diff {
    let mut walk = Walk { is_secret, ..Walk::default() };
    let [before, after] = [before, after].map(|json| serde_json::from_slice(json).unwrap_or_default());
    walk.members(&before, &after, "", 0);
    if walk.major.changes.is_empty() { Diff { is_minor: true, ..walk.minor } } else { walk.major }
}

#[derive(Default)]
struct Walk {
    path: String,
    is_secret: bool,
    major: Diff,
    minor: Diff,
    found: usize,
}

impl Walk {
    /// `item_key` is the field, if any, that the path already gives.
    fn compare(&mut self, before: Side, after: Side, item_key: &str, depth: usize) {
        let [before, after] = [before, after].map(|side| side.filter(|json| json.get() != "null"));
        if before.map(RawValue::get) == after.map(RawValue::get) || fields::is_ignored(&self.path) {
            return;
        }
        let found = self.found;
        if depth < MAX_DEPTH {
            if let Some((before, after)) = map(before).zip(map(after)) {
                self.members(&before, &after, item_key, depth);
            } else if let Some((before, after)) = list(before).zip(list(after)) {
                self.items(&before, &after, depth);
            }
        }
        // Else it is a plain value, an empty map or a new order. Metadata always differs, in what is ignored.
        if self.found == found && self.path != "metadata" {
            self.note(before, after);
        }
    }

    fn members(&mut self, before: &Members, after: &Members, item_key: &str, depth: usize) {
        let kept = after.iter().map(|(name, new)| (&*name.0, before.get(&*name.0).copied(), Some(*new)));
        let removed = before.iter().filter(|(name, _)| !after.contains_key(&*name.0));
        for (name, old, new) in kept.chain(removed.map(|(name, old)| (&*name.0, Some(*old), None))) {
            if old.map(RawValue::get) == new.map(RawValue::get) || (name == item_key && !name.is_empty()) {
                continue;
            }
            let is_word = !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
            self.enter(name, is_word, |walk| walk.compare(old, new, "", depth + 1));
        }
    }

    /// Items that are maps are matched by a field that tells them apart, or else by their place.
    fn items(&mut self, before: &[&RawValue], after: &[&RawValue], depth: usize) {
        let maps = |items: &[_]| items.iter().map(|item| map(Some(*item))).collect::<Option<Vec<_>>>();
        let Some((old, new)) = maps(before).zip(maps(after)) else { return };
        let by_place = |items: &[_]| (0..items.len()).map(|place| place.to_string()).collect();
        let by_key = ITEM_KEYS.into_iter().find_map(|key| Some((key, labels(&old, key)?, labels(&new, key)?)));
        let (key, old, new) = by_key.unwrap_or_else(|| ("", by_place(before), by_place(after)));

        let mut old: BTreeMap<String, _> = old.into_iter().zip(before.iter().copied()).collect();
        for (label, item) in new.iter().zip(after) {
            let was = old.remove(label);
            self.enter(label, false, |walk| walk.compare(was, Some(item), key, depth + 1));
        }
        for (label, item) in old {
            self.enter(&label, false, |walk| walk.compare(Some(item), None, key, depth + 1));
        }
    }

    fn enter(&mut self, name: &str, is_word: bool, visit: impl FnOnce(&mut Self)) {
        let length = self.path.len();
        let (open, close) = if is_word { (if length == 0 { "" } else { "." }, "") } else { ("[", "]") };
        self.path.extend([open, &name[..name.floor_char_boundary(MAX_SEGMENT_BYTES)], close]);
        visit(self);
        self.path.truncate(length);
    }

    fn note(&mut self, before: Side, after: Side) {
        self.found += 1;
        let diff = match fields::is_minor(&self.path) {
            true if !self.major.changes.is_empty() => return,
            true => &mut self.minor,
            false => &mut self.major,
        };
        if diff.changes.len() == MAX_CHANGES {
            diff.more += 1;
            return;
        }
        let [from, to] = match fields::is_hidden(&self.path, self.is_secret) {
            true => [before, after].map(|side| side.map(|_| HIDDEN).into()),
            false => values(before, after),
        };
        diff.changes.push(Change { path: clipped(&self.path, MAX_VALUE_BYTES), from, to });
    }
}

/// What is absent counts as empty.
fn map(side: Side<'_>) -> Option<Members<'_>> {
    let Some(json) = side.map(RawValue::get) else { return Some(Members::new()) };
    json.starts_with('{').then(|| serde_json::from_str(json).ok())?.filter(|it: &Members| it.len() <= MAX_MEMBERS)
}

fn list(side: Side<'_>) -> Option<Vec<&RawValue>> {
    let Some(json) = side.map(RawValue::get) else { return Some(Vec::new()) };
    json.starts_with('[').then(|| serde_json::from_str(json).ok())?.filter(|it: &Vec<_>| it.len() <= MAX_MEMBERS)
}

/// Each item's value of `key`, if all have one and no two the same.
fn labels(items: &[Members], key: &str) -> Option<Vec<String>> {
    let text = |item: &Members, name: &str| Some(item.get(name)?.get().trim_matches(['[', '"', ']']).to_owned());
    // Taints and tolerations may share a key.
    let effect = |item| text(item, "effect").filter(|_| key == "key").map(|it| format!(":{it}")).unwrap_or_default();
    let label = |item| Some(text(item, key)? + &effect(item));
    let labels: Vec<_> = items.iter().map(label).collect::<Option<_>>()?;
    (labels.iter().collect::<HashSet<_>>().len() == labels.len()).then_some(labels)
}

/// A long value becomes a piece of its text, from just before the first difference.
fn values(before: Side, after: Side) -> [Value; 2] {
    let sides = [before, after].map(|side| side.map_or("null", RawValue::get));
    if sides.iter().all(|json| json.len() <= MAX_VALUE_BYTES) {
        return sides.map(|json| serde_json::from_str(json).unwrap_or_default());
    }
    let texts = sides.map(|json| serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()));
    let shared = texts[0].bytes().zip(texts[1].bytes()).take_while(|(old, new)| old == new).count();
    [0, 1].map(|side| match (sides[side], &texts[side]) {
        (json, _) if json.len() <= MAX_VALUE_BYTES => serde_json::from_str(json).unwrap_or_default(),
        (_, text) => match text.floor_char_boundary(shared.saturating_sub(LEAD_BYTES)) {
            0 => clipped(text, MAX_VALUE_BYTES).into(),
            start => format!("…{}", clipped(&text[start..], MAX_VALUE_BYTES)).into(),
        },
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn diff(before: &Value, after: &Value, is_secret: bool) -> Diff {
        between(before.to_string().as_bytes(), after.to_string().as_bytes(), is_secret)
    }

    fn lines(before: Value, after: Value) -> Vec<String> {
        diff(&before, &after, false).changes.iter().map(|it| format!("{} {} {}", it.path, it.from, it.to)).collect()
    }

    #[test]
    fn items_are_matched_by_their_key_or_else_by_their_place() {
        let before = json!({"a": [{"name": "x", "v": 1}, {"name": "y"}], "b": [{"v": 1}], "c": ["p"], "d": {"e.f": 1}});
        let after = json!({"a": [{"name": "w", "v": 3}, {"name": "x", "v": 2}], "b": [{"v": 2}], "c": ["p", "q"]});
        let expected = [
            "a[w].v null 3",
            "a[x].v 1 2",
            r#"a[y] {"name":"y"} null"#,
            "b[0].v 1 2",
            r#"c ["p"] ["p","q"]"#,
            "d[e.f] 1 null",
        ];
        assert_eq!(lines(before, after), expected);
    }

    #[test]
    fn taints_that_share_a_key_are_told_apart() {
        let [old, new] = ["NoSchedule", "NoExecute"].map(|effect| json!({"key": "k", "effect": effect}));
        assert_eq!(lines(json!({"t": [old]}), json!({"t": [new, old]})), [r#"t[k:NoExecute].effect null "NoExecute""#]);
    }

    #[test]
    fn a_minor_field_shows_only_when_nothing_else_changed() {
        let object = |version: &str, status: &str| {
            let condition = json!({"type": "Ready", "status": status, "lastTransitionTime": version});
            json!({"metadata": {"resourceVersion": version}, "status": {"conditions": [condition]}})
        };
        assert_eq!(lines(object("1", "a"), object("2", "b")), [r#"status.conditions[Ready].status "a" "b""#]);
        assert_eq!(
            lines(object("1", "a"), object("2", "a")),
            [r#"status.conditions[Ready].lastTransitionTime "1" "2""#]
        );
    }

    #[test]
    fn a_long_text_is_cut_around_its_difference() {
        let text = |middle: &str| json!({"a": format!("{0}{middle}{0}", "é".repeat(500))});
        let to = diff(&text("old"), &text("new"), false).changes.remove(0).to.to_string();
        assert!(to.starts_with("\"…é") && to.contains("énewé") && to.len() < 220, "{to}");
    }

    fn object() -> impl Strategy<Value = Value> {
        let name = || "name|type|data|a\\.b|\"|";
        let leaf = prop_oneof![Just(json!(1)), "secret[aé]{0,150}".prop_map(Value::from)];
        let value = leaf.prop_recursive(16, 200, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((name(), inner), 0..4).prop_map(Value::from_iter),
            ]
        });
        prop::collection::vec((name(), value), 0..4).prop_map(Value::from_iter)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_difference_is_found_and_kept_within_bounds(before in object(), after in object()) {
            let changes = diff(&before, &after, false).changes;
            prop_assert_eq!(changes.is_empty(), before == after);
            prop_assert!(changes.len() <= MAX_CHANGES);
            prop_assert!(changes.iter().all(|change| change.to.to_string().len() < 3 * MAX_VALUE_BYTES));
            let of_secret = diff(&before, &after, true).changes;
            prop_assert!(of_secret.iter().flat_map(|it| [&it.from, &it.to]).all(|it| it.is_null() || it == HIDDEN));
        }
    }
}
