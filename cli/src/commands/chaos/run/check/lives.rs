//! Each object's life, pieced together from replies, lists and watches.
//!
//! An apiserver that restarts takes its recent changes with it, so parts of a life go unseen. Everything here is a
//! bound that is certain, and a check that compares such bounds raises no false alarm.

use std::collections::{BTreeMap, BTreeSet};

use crate::commands::chaos::run::history::{Change, History, Stream};
use crate::commands::chaos::run::object::{Kind, Object, Revision};

pub struct Lives<'a>(BTreeMap<&'a str, Life<'a>>);

pub struct Life<'a> {
    /// The earliest version that was seen.
    pub first: &'a Object,
    /// By its revision, each version and the last revision of the cluster at which it is known to have been current.
    versions: BTreeMap<Revision, (&'a Object, Revision)>,
    /// It no longer existed at this revision.
    pub gone_by: Option<Revision>,
}

impl<'a> Lives<'a> {
    pub fn of(history: &'a History) -> Self {
        let mut lives = Self(BTreeMap::new());
        history.sightings().for_each(|object| lives.saw(object, object.revision));
        history.streams.iter().for_each(|stream| lives.replay(stream));

        let mut lists: BTreeSet<(Kind, Revision)> = BTreeSet::new();
        for listing in history.listings() {
            listing.objects.iter().for_each(|object| lives.saw(object, listing.revision));
            lists.insert((listing.kind, listing.revision));
        }
        for life in lives.0.values_mut() {
            let (kind, last_alive) = (life.first.kind, life.last_when(|_| true).unwrap_or_default());
            let missed_by = lists.range((kind, last_alive.saturating_add(1))..=(kind, Revision::MAX)).next();
            life.gone_by = life.gone_by.into_iter().chain(missed_by.map(|(_, revision)| *revision)).min();
        }
        lives
    }

    fn saw(&mut self, object: &'a Object, current_at: Revision) {
        let life =
            self.0.entry(&object.uid).or_insert(Life { first: object, versions: BTreeMap::new(), gone_by: None });
        if object.revision < life.first.revision {
            life.first = object;
        }
        let (_, until) = life.versions.entry(object.revision).or_insert((object, current_at));
        *until = current_at.max(*until);
    }

    /// Within a stream, a version stays current until the event that replaces it.
    fn replay(&mut self, stream: &'a Stream) {
        let mut current: BTreeMap<_, _> = stream.listing.objects.iter().map(|object| (&object.uid, object)).collect();
        for event in &stream.events {
            let Object { uid, revision, .. } = &event.object;
            if let Some(replaced) = current.remove(uid) {
                self.saw(replaced, revision.saturating_sub(1));
            }
            if event.change != Change::Deleted {
                current.insert(uid, &event.object);
            } else if let Some(life) = self.0.get_mut(uid.as_str()) {
                life.gone_by = Some(*revision);
            }
        }
        current.into_values().for_each(|object| self.saw(object, stream.reached()));
    }

    pub fn get(&self, uid: &str) -> Option<&Life<'a>> {
        self.0.get(uid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Life<'a>> {
        self.0.values()
    }

    /// By an owner's UID, everything that has ever referred to it.
    pub fn by_owner(&self) -> BTreeMap<&'a str, Vec<&Life<'a>>> {
        let mut dependents = BTreeMap::<_, Vec<_>>::new();
        for life in self.iter() {
            life.owners().into_iter().for_each(|owner| dependents.entry(owner).or_default().push(life));
        }
        dependents
    }
}

impl<'a> Life<'a> {
    pub fn uid(&self) -> &'a str {
        &self.first.uid
    }

    /// Oldest first.
    pub fn versions(&self) -> impl DoubleEndedIterator<Item = &'a Object> {
        self.versions.values().map(|(object, _)| *object)
    }

    /// The UIDs of every owner that it has had.
    pub fn owners(&self) -> BTreeSet<&'a str> {
        self.versions().flat_map(|object| &object.owners).map(|owner| owner.uid.as_str()).collect()
    }

    /// The last revision at which it is known to have existed and been so.
    pub fn last_when(&self, is_so: impl Fn(&Object) -> bool) -> Option<Revision> {
        self.versions.values().filter(|(object, _)| is_so(object)).map(|(_, until)| *until).max()
    }

    /// It existed at this revision.
    pub fn born_by(&self) -> Revision {
        self.first.revision
    }

    /// Nobody had deleted it at this revision.
    pub fn intact_until(&self) -> Revision {
        self.last_when(|object| !object.terminating).unwrap_or_default()
    }

    /// Somebody had deleted it at this revision, though it may not have gone yet.
    pub fn doomed_by(&self) -> Option<Revision> {
        self.versions().find(|object| object.terminating).map(|object| object.revision).or(self.gone_by)
    }

    /// Whether it existed before anybody deleted `owner`. No promise covers a dependent that comes later.
    pub fn predates_deletion_of(&self, owner: &Self) -> bool {
        self.born_by() <= owner.intact_until()
    }
}
