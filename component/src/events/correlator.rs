//! Turns what happened into Events, by upstream's three rules: a repeat raises a count, many similar
//! events fold into one, and no one object may flood the server.

use std::collections::{HashMap, HashSet};

use coracle_api::time;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Severity;

/// The tenth different message for one reason, with no pause this long between them, starts the folding.
const SIMILAR_MESSAGES: usize = 10;
const SIMILAR_PAUSE: SignedDuration = SignedDuration::from_mins(10);
/// One source may write this many events of one severity about one object, then one more each refill.
const BURST: i32 = 25;
const REFILL: SignedDuration = SignedDuration::from_mins(5);
const REMEMBERED: usize = 4096;

pub(super) struct Occurrence {
    pub source: EventSource,
    pub object: ObjectReference,
    pub severity: Severity,
    pub reason: String,
    pub message: String,
    pub at: Timestamp,
}

#[derive(Default)]
pub(super) struct Correlator {
    similar: Recent<Similar>,
    series: Recent<Series>,
    /// When each allowance will be whole again.
    allowances: Recent<Timestamp>,
    last_stamp: i128,
}

struct Similar {
    messages: HashSet<String>,
    last: Timestamp,
}

struct Series {
    name: String,
    first: Timestamp,
    count: i32,
}

impl Correlator {
    /// The Event to write for `occurrence`, unless its object has had too many.
    pub fn observe(&mut self, occurrence: Occurrence) -> Option<Event> {
        let Occurrence { source, object, severity, reason, mut message, at } = occurrence;
        let about = (&source.component, &source.host, &object.kind, &object.namespace, &object.name, &object.uid);
        let subject = format!("{about:?}{severity:?}");
        let topic = format!("{subject}{reason:?}");
        let series_key = if self.folds(topic.clone(), &message, at) {
            message = format!("(combined from similar events): {message}");
            topic
        } else {
            format!("{topic}{:?}{message}", object.field_path)
        };
        let allowed = self.allows(subject, at);

        // Names sort in the order of recording, which is the only order that events in the same second have.
        self.last_stamp = at.as_nanosecond().max(self.last_stamp + 1);
        let name = || event_name(object.name.as_deref().unwrap_or_default(), self.last_stamp);
        let series = self.series.entry(series_key, || Series { name: name(), first: at, count: 0 });
        series.count = series.count.saturating_add(1);

        allowed.then(|| Event {
            metadata: ObjectMeta {
                name: Some(series.name.clone()),
                namespace: Some(object.namespace.clone().unwrap_or_else(|| "default".to_owned())),
                ..ObjectMeta::default()
            },
            involved_object: object,
            type_: Some(format!("{severity:?}")),
            reason: Some(reason),
            message: Some(message),
            count: Some(series.count),
            first_timestamp: Some(time::stamp(series.first)),
            last_timestamp: Some(time::stamp(at)),
            reporting_component: source.component.clone(),
            reporting_instance: source.host.clone(),
            source: Some(source),
            ..Event::default()
        })
    }

    fn folds(&mut self, topic: String, message: &str, at: Timestamp) -> bool {
        let similar = self.similar.entry(topic, || Similar { messages: HashSet::new(), last: at });
        if at.duration_since(std::mem::replace(&mut similar.last, at)) > SIMILAR_PAUSE {
            similar.messages.clear();
        }
        if similar.messages.len() < SIMILAR_MESSAGES - 1 {
            similar.messages.insert(message.to_owned());
        }
        !similar.messages.contains(message)
    }

    fn allows(&mut self, subject: String, at: Timestamp) -> bool {
        let whole_again = self.allowances.entry(subject, || at);
        let after_this = (*whole_again).max(at) + REFILL;
        let allowed = after_this.duration_since(at) <= REFILL * BURST;
        if allowed {
            *whole_again = after_this;
        }
        allowed
    }
}

/// The object's name, as far as it fits a DNS subdomain, and a number.
fn event_name(object: &str, stamp: i128) -> String {
    let fits = |c: &char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.');
    let stem: String = object.chars().take_while(fits).take(230).collect();
    format!("{}.{stamp:x}", stem.trim_end_matches(['-', '.'])).trim_start_matches(['-', '.']).to_owned()
}

/// A map that keeps at least the `REMEMBERED` entries used last, and at most twice as many.
struct Recent<V> {
    young: HashMap<String, V>,
    old: HashMap<String, V>,
}

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self { young: HashMap::new(), old: HashMap::new() }
    }
}

impl<V> Recent<V> {
    fn entry(&mut self, key: String, new: impl FnOnce() -> V) -> &mut V {
        if self.young.len() >= REMEMBERED {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.entry(key).or_insert_with_key(|key| self.old.remove(key).unwrap_or_else(new))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn observe(correlator: &mut Correlator, message: &str, second: i64) -> Option<Event> {
        correlator.observe(Occurrence {
            source: EventSource::default(),
            object: ObjectReference { name: Some("web".into()), ..ObjectReference::default() },
            severity: Severity::Normal,
            reason: "Reason".into(),
            message: message.into(),
            at: Timestamp::from_second(second).unwrap(),
        })
    }

    #[test]
    fn a_repeat_raises_the_count_and_another_message_does_not() {
        let mut correlator = Correlator::default();
        let [first, other, again] =
            [("a", 1), ("b", 1), ("a", 9)].map(|(m, at)| observe(&mut correlator, m, at).unwrap());
        assert_eq!([first.count, other.count, again.count], [Some(1), Some(1), Some(2)]);
        assert!(first.metadata == again.metadata && first.metadata.name < other.metadata.name);
        assert!(first.first_timestamp == again.first_timestamp && first.last_timestamp < again.last_timestamp);
    }

    #[test]
    fn the_tenth_different_message_folds_until_there_is_a_pause() {
        let mut correlator = Correlator::default();
        let events: Vec<_> = (1..=11).map(|n| observe(&mut correlator, &n.to_string(), n).unwrap()).collect();
        assert_eq!(events[8].message.as_deref(), Some("9"));
        assert_eq!(events[10].message.as_deref(), Some("(combined from similar events): 11"));
        assert_eq!((events[10].count, &events[10].metadata), (Some(2), &events[9].metadata));
        assert_eq!(observe(&mut correlator, "later", 700).unwrap().message.as_deref(), Some("later"));
    }

    #[test]
    fn a_flood_is_held_back_and_still_counted() {
        let mut correlator = Correlator::default();
        assert_eq!((0..40).filter_map(|_| observe(&mut correlator, "a", 0)).count(), 25);
        assert_eq!(observe(&mut correlator, "a", 300).unwrap().count, Some(41));
    }

    #[test]
    fn any_object_gives_a_valid_name() {
        assert_eq!(event_name("system:node", 255), "system.ff");
        assert_eq!(event_name("Odd", 255), "ff");
        assert!(event_name(&"a".repeat(253), i128::from(u64::MAX)).len() <= 253);
    }
}
