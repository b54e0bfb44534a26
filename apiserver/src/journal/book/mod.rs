//! The entries, within their bounds, and the history of each object that has any.

mod kin;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Effect, Entry, Object, Repeats, Sequence};

/// How many of an object's latest entries are looked at for one that a new entry repeats.
const FOLD_REACH: usize = 8;
/// What an entry and a history cost in memory besides their texts, with their places in the indexes.
const ENTRY_OVERHEAD: usize = 448;
const HISTORY_OVERHEAD: usize = 1024;

pub type Uid = Arc<str>;

#[derive(Clone, Copy)]
pub struct Bound {
    pub entries: usize,
    pub bytes: usize,
}

const WHOLE: Bound = Bound { entries: 16_384, bytes: 8 << 20 };
/// So that an object in a hot loop loses its own history, and nobody else's.
const SHARE: Bound = Bound { entries: 256, bytes: 256 << 10 };

/// `NAMESPACE/RESOURCE.GROUP/NAME`, so that a namespace is one range.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(Arc<str>);

impl Name {
    pub fn of(Object { namespace, resource, group, name, .. }: &Object) -> Self {
        Self(format!("{namespace}/{resource}.{group}/{name}").into())
    }

    /// The object's own name.
    pub fn last(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }
}

pub struct Book {
    whole: Bound,
    share: Bound,
    entries: BTreeMap<Sequence, Arc<Entry>>,
    histories: HashMap<Uid, History>,
    /// Every history under its object's name, and a replacement's also under the name of the pod that it replaces.
    names: BTreeSet<(Name, Uid)>,
    /// Each owner with each of its dependents. There is no cycle, so histories without entries all go in the end.
    dependents: BTreeSet<(Uid, Uid)>,
    /// By controller and time, the pods that have left and have no replacement yet.
    vacancies: BTreeMap<(Uid, Sequence), Uid>,
    bytes: usize,
    newest: Sequence,
    /// The last entry that was dropped to keep the whole within its bound.
    evicted: Option<(Sequence, Timestamp)>,
}

/// It lasts while it has entries or dependents.
pub struct History {
    pub object: Arc<Object>,
    pub created: Option<Timestamp>,
    /// Past ones too.
    pub owners: Vec<Uid>,
    pub replaces: Option<Name>,
    /// How many entries its share has cost it, and the last of them.
    pub dropped: (u64, Sequence),
    controller: Option<Uid>,
    vacancy: Option<(Uid, Sequence)>,
    sequences: VecDeque<Sequence>,
    bytes: usize,
}

impl Default for Book {
    fn default() -> Self {
        Self::bounded(WHOLE, SHARE)
    }
}

impl Book {
    fn bounded(whole: Bound, share: Bound) -> Self {
        let (entries, histories, names, dependents, vacancies) = Default::default();
        Self { whole, share, entries, histories, names, dependents, vacancies, bytes: 0, newest: 0, evicted: None }
    }

    pub fn newest(&self) -> Sequence {
        self.newest
    }

    pub fn evicted(&self) -> Option<(Sequence, Timestamp)> {
        self.evicted
    }

    pub fn history(&self, uid: &str) -> Option<&History> {
        self.histories.get(uid)
    }

    pub fn entries_of<'a>(&'a self, history: &'a History) -> impl DoubleEndedIterator<Item = &'a Arc<Entry>> {
        history.sequences.iter().filter_map(|sequence| self.entries.get(sequence))
    }

    pub fn entries_after(&self, sequence: Sequence) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.range(sequence.saturating_add(1)..).map(|(_, entry)| entry)
    }

    pub fn named<'a>(&'a self, name: &'a Name) -> impl Iterator<Item = &'a History> {
        let filed = self.names.range((name.clone(), Uid::default())..).take_while(move |(other, _)| other == name);
        filed.filter_map(|(_, uid)| self.history(uid))
    }

    /// Makes sure that the object has a history. The caller goes on to give it an entry or a dependent.
    pub fn open(&mut self, uid: &str, created: Option<Timestamp>, describe: impl FnOnce() -> Object) -> Arc<Object> {
        if let Some(history) = self.history(uid) {
            return history.object.clone();
        }
        let object = Arc::new(describe());
        let (owners, replaces, dropped, controller, vacancy, sequences, bytes) = Default::default();
        let history = History {
            object: object.clone(),
            created,
            owners,
            replaces,
            dropped,
            controller,
            vacancy,
            sequences,
            bytes,
        };
        self.bytes += history.weight();
        self.names.insert((Name::of(&object), object.uid.clone()));
        self.histories.insert(object.uid.clone(), history);
        object
    }

    /// Gives `entry` its sequence. Its object's history must be open.
    pub fn add(&mut self, mut entry: Entry) {
        let uid = entry.object.uid.clone();
        if entry.effect == Effect::Created && (&*entry.object.group, &*entry.object.resource) == ("", "namespaces") {
            self.forget_namespace(&entry.object.name);
        }
        if let Some(earlier) = self.repeated_by(&entry) {
            entry.repeats = Some(Repeats::after(&earlier, entry.time).into());
            self.remove(&earlier);
        }
        let Some(history) = self.histories.get_mut(&uid) else { return };
        self.newest += 1;
        entry.sequence = self.newest;
        history.sequences.push_back(entry.sequence);
        history.bytes += weight(&entry);
        self.bytes += weight(&entry);
        self.entries.insert(entry.sequence, entry.into());

        while let Some(excess) = self.beyond_share(&uid) {
            self.remove(&excess);
            self.histories.entry(uid.clone()).and_modify(|it| it.dropped = (it.dropped.0 + 1, excess.sequence));
        }
        while self.whole.is_exceeded(self.entries.len(), self.bytes)
            && let Some(oldest) = self.entries.values().next().cloned()
        {
            self.evicted = Some((oldest.sequence, oldest.time));
            self.remove(&oldest);
            self.release(oldest.object.uid.clone());
        }
    }

    fn repeated_by(&self, entry: &Entry) -> Option<Arc<Entry>> {
        let latest = self.entries_of(self.history(&entry.object.uid)?).rev().take(FOLD_REACH);
        // An Event is first created and then patched.
        let is_same_request = |it: &Entry| {
            it.effect != Effect::Unchanged || (&it.verb, &it.subresource) == (&entry.verb, &entry.subresource)
        };
        let is_same = |it: &&Arc<Entry>| it.effect == entry.effect && it.writer == entry.writer && is_same_request(it);
        latest.take_while(|it| entry.left_no_mark() && it.left_no_mark()).find(is_same).cloned()
    }

    /// The entry to drop next. Who created the object is worth more than any other, and so is the newest.
    fn beyond_share(&self, uid: &str) -> Option<Arc<Entry>> {
        let history = self.history(uid).filter(|it| self.share.is_exceeded(it.sequences.len(), it.bytes))?;
        self.entries_of(history).find(|it| it.effect != Effect::Created && it.sequence != self.newest).cloned()
    }

    fn remove(&mut self, entry: &Entry) {
        self.entries.remove(&entry.sequence);
        self.bytes -= weight(entry);
        if let Some(history) = self.histories.get_mut(&entry.object.uid) {
            history.bytes -= weight(entry);
            history.sequences.binary_search(&entry.sequence).ok().and_then(|at| history.sequences.remove(at));
            history.sequences.shrink_to(history.sequences.len() * 4);
        }
    }

    /// Whoever gets a namespace's name next must not read what its last tenant did.
    fn forget_namespace(&mut self, namespace: &str) {
        let prefix = format!("{namespace}/");
        let inside = self.names.range((Name(prefix.as_str().into()), Uid::default())..);
        let uids: Vec<_> = inside.take_while(|(name, _)| name.0.starts_with(&prefix)).map(|it| it.1.clone()).collect();
        for uid in uids {
            let entries: Vec<_> = self.history(&uid).iter().flat_map(|it| self.entries_of(it)).cloned().collect();
            entries.iter().for_each(|entry| self.remove(entry));
            self.release(uid);
        }
    }
}

impl Bound {
    fn is_exceeded(self, entries: usize, bytes: usize) -> bool {
        entries > self.entries || bytes > self.bytes
    }
}

impl History {
    fn weight(&self) -> usize {
        let Object { group, resource, kind, namespace, name, .. } = &*self.object;
        HISTORY_OVERHEAD + 2 * [group, resource, kind, namespace, name].map(String::len).iter().sum::<usize>()
    }
}

fn weight(entry: &Entry) -> usize {
    let event = match &entry.effect {
        Effect::Event(it) => 160 + it.reason.len() + it.message.len() + it.namespace.len(),
        _ => 0,
    };
    let texts = [
        entry.changes.as_ref().map_or("", |changes| changes.get()),
        entry.reason.as_deref().unwrap_or_default(),
        &entry.writer.user,
        &entry.writer.program,
        entry.writer.component.as_deref().unwrap_or_default(),
    ];
    ENTRY_OVERHEAD + event + texts.map(str::len).iter().sum::<usize>()
}
