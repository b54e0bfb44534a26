//! The bounds, the folding and the indexes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::journal::Writer;

fn small() -> Book {
    Book::bounded(Bound { entries: 20, bytes: 30_000 }, Bound { entries: 5, bytes: 5000 })
}

fn pod(name: &str) -> Object {
    let [group, resource, kind, namespace] = ["", "pods", "Pod", "default"].map(String::from);
    Object { group, resource, kind, namespace, name: name.into(), uid: name.into() }
}

fn write(book: &mut Book, name: &str, owner: Option<&str>, effect: Effect, second: i64) {
    let object = book.open(name, None, || pod(name));
    if let Some(owner) = owner.filter(|owner| book.may_link(&object.uid, &(*owner).into())) {
        book.open(owner, None, || pod(owner));
        book.link(&object.uid, owner, true);
    }
    match effect {
        Effect::Created => book.fill_vacancy(&object),
        Effect::Marked => book.leave_vacancy(&object),
        _ => {}
    }
    let writer = Writer { user: "u".into(), program: "p".into(), component: None }.into();
    let (sequence, verb, subresource, reason, changes, more, repeats, late) = Default::default();
    let time = Timestamp::from_second(second).unwrap();
    book.add(Entry { sequence, time, writer, verb, subresource, reason, object, effect, changes, more, repeats, late });
}

fn entries(book: &Book, name: &str) -> Vec<Arc<Entry>> {
    book.history(name).iter().flat_map(|history| book.entries_of(history)).cloned().collect()
}

#[test]
fn a_hot_object_keeps_its_creation_and_costs_nobody_else_anything() {
    let mut book = small();
    write(&mut book, "quiet", None, Effect::Created, 0);
    write(&mut book, "hot", None, Effect::Created, 0);
    (1..=100).for_each(|second| write(&mut book, "hot", None, Effect::Changed, second));
    assert_eq!(Vec::from_iter(entries(&book, "hot").iter().map(|it| it.time.as_second())), [0, 97, 98, 99, 100]);
    assert_eq!((entries(&book, "quiet").len(), book.history("hot").unwrap().dropped.0, book.evicted()), (1, 96, None));
}

#[test]
fn writes_of_nothing_fold_into_one_entry_that_remembers_their_peak() {
    let mut book = small();
    [0, 30, 60, 61, 62, 90].into_iter().for_each(|second| write(&mut book, "a", None, Effect::Unchanged, second));
    let folded = entries(&book, "a");
    let repeats = folded[0].repeats.as_ref().unwrap();
    assert_eq!((folded.len(), repeats.count, repeats.peak, repeats.since.as_second()), (1, 6, 3, 0));

    write(&mut book, "a", None, Effect::Changed, 91);
    write(&mut book, "a", None, Effect::Unchanged, 92);
    assert_eq!(entries(&book, "a").len(), 3);
}

#[test]
fn a_new_pod_replaces_the_last_that_its_own_controller_lost() {
    let mut book = small();
    for (name, owner, effect) in [
        ("scaled-down", "set", Effect::Marked),
        ("deleted", "set", Effect::Marked),
        ("stranger", "other", Effect::Created),
        ("new", "set", Effect::Created),
    ] {
        write(&mut book, name, Some(owner), effect, 0);
    }
    book.close_vacancies(&"set".into());
    write(&mut book, "scaled-up", Some("set"), Effect::Created, 0);
    let filed = |name| Vec::from_iter(book.named(&Name::of(&pod(name))).map(|it| it.object.name.clone()));
    assert_eq!([filed("deleted"), filed("scaled-down")], [vec!["deleted", "new"], vec!["scaled-down"]]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Owners are picked at random, so they also form cycles.
    #[test]
    fn the_bounds_hold_and_nothing_outlasts_its_entries(
        writes in prop::collection::vec(("[a-h]", prop::option::of("[a-l]"), 0..4_usize), 0..200),
    ) {
        let mut book = small();
        for (name, owner, effect) in writes {
            let effect = [Effect::Created, Effect::Changed, Effect::Unchanged, Effect::Marked][effect].clone();
            write(&mut book, &name, owner.as_deref(), effect, 0);
            prop_assert!(!book.whole.is_exceeded(book.entries.len(), book.bytes));
            prop_assert_eq!(book.entries.len(), book.histories.values().map(|it| it.sequences.len()).sum::<usize>());
        }
        book.forget_namespace("default");
        let sizes = [book.bytes, book.histories.len(), book.names.len(), book.dependents.len(), book.vacancies.len()];
        prop_assert_eq!(sizes, [0; 5]);
    }
}
