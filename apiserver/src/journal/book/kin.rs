//! How histories are related: who owns whom, and which pod replaces which.

use std::collections::HashSet;

use super::{Book, History, Name, Uid};
use crate::journal::{Object, Sequence};

const MAX_OWNERS: usize = 16;
/// What a link costs in memory.
const LINK_BYTES: usize = 96;

impl Book {
    pub fn dependents_of<'a>(&'a self, owner: &'a Uid) -> impl Iterator<Item = &'a History> {
        let links = self.dependents.range((owner.clone(), Uid::default())..).take_while(move |link| link.0 == *owner);
        links.filter_map(|(_, dependent)| self.history(dependent))
    }

    /// Whether `start`, or any owner above it, `is_wanted`. The search goes only through those that `let_pass`.
    pub fn any_above(
        &self,
        start: &str,
        mut let_pass: impl FnMut(&History) -> bool,
        is_wanted: impl Fn(&History) -> bool,
    ) -> bool {
        let (mut waiting, mut seen) = (vec![start], HashSet::new());
        while let Some(uid) = waiting.pop() {
            let Some(history) = self.history(uid).filter(|history| seen.insert(uid) && let_pass(history)) else {
                continue;
            };
            if is_wanted(history) {
                return true;
            }
            waiting.extend(history.owners.iter().map(|owner| &**owner));
        }
        false
    }

    /// Not if the link is there already, is one too many, or would close a cycle.
    pub fn may_link(&self, dependent: &Uid, owner: &Uid) -> bool {
        let has_room =
            self.history(dependent).is_some_and(|it| it.owners.len() < MAX_OWNERS && !it.owners.contains(owner));
        let is_above = || self.any_above(owner, |_| true, |history| history.object.uid == *dependent);
        has_room && dependent != owner && !(self.dependents_of(dependent).next().is_some() && is_above())
    }

    /// Both have a history, and [`Self::may_link`] has agreed.
    pub fn link(&mut self, dependent: &Uid, owner: &str, controls: bool) {
        let Some(owner) = self.history(owner).map(|history| history.object.uid.clone()) else { return };
        let Some(history) = self.histories.get_mut(dependent) else { return };
        history.owners.push(owner.clone());
        if controls {
            history.controller = Some(owner.clone());
        }
        self.dependents.insert((owner, dependent.clone()));
        self.bytes += LINK_BYTES;
    }

    /// Notes that `pod` no longer counts for its controller.
    pub fn leave_vacancy(&mut self, pod: &Object) {
        let Some(history) = self.histories.get_mut(&pod.uid).filter(|it| it.vacancy.is_none()) else { return };
        history.vacancy = history.controller.clone().map(|controller| (controller, self.newest));
        self.vacancies.extend(history.vacancy.clone().map(|vacancy| (vacancy, pod.uid.clone())));
    }

    /// Takes the new `pod` for the replacement of its namesake, or else of the last pod that its controller lost. The
    /// last, because a controller that has scaled down leaves vacancies that it will never fill.
    pub fn fill_vacancy(&mut self, pod: &Object) {
        let unpaired = self.history(&pod.uid).filter(|history| history.replaces.is_none());
        let Some(controller) = unpaired.and_then(|history| history.controller.clone()) else { return };
        let name = Name::of(pod);
        let namesakes: Vec<_> = self.named(&name).filter_map(|history| history.vacancy.clone()).collect();
        if namesakes.iter().filter_map(|vacancy| self.vacancies.remove(vacancy)).count() > 0 {
            return;
        }
        let Some(last) = self.vacancies_of(&controller).next_back().cloned() else { return };
        let replaced = self.vacancies.remove(&last).and_then(|uid| Some(Name::of(&self.history(&uid)?.object)));
        self.names.extend(replaced.clone().map(|replaced| (replaced, pod.uid.clone())));
        self.histories.entry(pod.uid.clone()).and_modify(|history| history.replaces = replaced);
    }

    pub fn close_vacancies(&mut self, controller: &Uid) {
        for vacancy in Vec::from_iter(self.vacancies_of(controller).cloned()) {
            self.vacancies.remove(&vacancy);
        }
    }

    fn vacancies_of(&self, controller: &Uid) -> impl DoubleEndedIterator<Item = &(Uid, Sequence)> {
        self.vacancies.range((controller.clone(), 0)..=(controller.clone(), Sequence::MAX)).map(|(vacancy, _)| vacancy)
    }

    /// Drops the history if nothing needs it any longer, and then in the same way its owners'.
    pub(super) fn release(&mut self, uid: Uid) {
        let mut waiting = vec![uid];
        while let Some(uid) = waiting.pop() {
            let is_needed = self.history(&uid).is_none_or(|history| !history.sequences.is_empty())
                || self.dependents_of(&uid).next().is_some();
            let Some(history) = (!is_needed).then(|| self.histories.remove(&uid)).flatten() else { continue };
            self.bytes -= history.weight() + history.owners.len() * LINK_BYTES;
            for name in history.replaces.into_iter().chain([Name::of(&history.object)]) {
                self.names.remove(&(name, uid.clone()));
            }
            history.vacancy.and_then(|vacancy| self.vacancies.remove(&vacancy));
            for owner in history.owners {
                self.dependents.remove(&(owner.clone(), uid.clone()));
                waiting.push(owner);
            }
        }
    }
}
