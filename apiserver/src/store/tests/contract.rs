use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use tempfile::TempDir;

use super::*;
use crate::tests::etcd::Member;

/// Where a store can be opened, again and again.
enum Site {
    Sled(TempDir),
    Etcd(Member),
}

impl Site {
    async fn open(&self) -> Store {
        match self {
            Self::Sled(directory) => Store::on_sled(directory.path(), describe()).unwrap(),
            Self::Etcd(member) => on_etcd::open(&[member]).await,
        }
    }
}

macro_rules! on_both_backends {
    ($($rule:ident),* $(,)?) => {$(
        mod $rule {
            use super::*;

            #[tokio::test]
            async fn on_sled() {
                $rule(&Site::Sled(TempDir::new().unwrap())).await;
            }

            #[tokio::test]
            #[ignore = "needs etcd"]
            async fn on_etcd() {
                $rule(&Site::Etcd(Member::alone(&[]))).await;
            }
        }
    )*};
}

on_both_backends!(
    of_racing_writes_exactly_one_wins,
    revisions_go_on_after_a_restart_even_with_no_object_left,
    expiry_survives_a_restart_and_watchers_see_it,
    heavy_change_cuts_off_a_stalled_watcher_and_ends_history_but_not_a_pinned_snapshot,
    a_restore_replaces_everything_and_no_watch_goes_past_it,
    the_store_agrees_with_a_plain_map,
);

async fn of_racing_writes_exactly_one_wins(site: &Site) {
    let store = site.open().await;
    let creates = join_all((0..50).map(|_| store.create(key("a"), draft("", ""), Terms::default()))).await;
    assert_eq!(creates.iter().filter(|outcome| **outcome == Err(StoreError::Conflict)).count(), 49);

    let first = store.get(&key("a")).unwrap();
    store.replace(&first, draft("", "new"), false, Terms::default()).await.unwrap();
    assert_eq!(store.replace(&first, draft("", "stale"), false, Terms::default()).await, Err(StoreError::Conflict));
    assert_eq!(store.delete(&first, Terms::default()).await, Err(StoreError::Conflict));
}

async fn revisions_go_on_after_a_restart_even_with_no_object_left(site: &Site) {
    let store = site.open().await;
    let created = put(&store, key("a"), draft("", "")).await;
    let deleted = store.delete(&store.get(&key("a")).unwrap(), Terms::default()).await.unwrap();
    drop(store);

    let store = site.open().await;
    assert_eq!(put(&store, key("a"), draft("", "")).await, deleted + 1);
    let expired = StoreError::Expired { requested: created, oldest: deleted };
    assert_eq!(store.watch_after(PODS, Filter::default(), created).err(), Some(expired));
}

async fn expiry_survives_a_restart_and_watchers_see_it(site: &Site) {
    let store = site.open().await;
    let expiring = |after| Draft { expires: Some(Timestamp::now() + after), ..draft("", "") };
    put(&store, key("due"), expiring(Duration::ZERO)).await;
    put(&store, key("renewed"), expiring(Duration::ZERO)).await;
    put(&store, key("renewed"), expiring(Duration::from_secs(3600))).await;
    drop(store);

    let store = site.open().await;
    let (_, mut watch) = store.watch_from_now(PODS, Filter::default());
    tokio::select! {
        () = store.maintain() => unreachable!(),
        event = watch.next() => assert_eq!(event.unwrap().event_type, EventType::Deleted),
    }
    assert!(store.get(&key("due")).is_none() && store.get(&key("renewed")).is_some());
}

async fn heavy_change_cuts_off_a_stalled_watcher_and_ends_history_but_not_a_pinned_snapshot(site: &Site) {
    let store = site.open().await;
    let unpinned = put(&store, key("a"), draft("", "first")).await;
    put(&store, key("a"), draft("", "second")).await;
    let (pinned, mut stalled) = store.watch_from_now(PODS, Filter::default());
    store.pin(&pinned);
    let large = draft("", &"x".repeat(2 << 20));
    for _ in 0..20 {
        put(&store, key("a"), large.clone()).await;
    }

    let mut delivered = 0;
    while stalled.next().await.is_some() {
        delivered += 1;
    }
    assert_eq!((delivered, stalled.progress()), (16, None));
    assert!(matches!(store.snapshot_at(PODS, unpinned), Err(StoreError::Expired { .. })));
    assert_eq!(contents(&store.snapshot_at(PODS, pinned.revision).unwrap(), &Filter::default())[0]["data"], "second");
}

async fn a_restore_replaces_everything_and_no_watch_goes_past_it(site: &Site) {
    let store = site.open().await;
    let before = put(&store, key("old"), draft("", "")).await;
    let (stale, (_, mut watch)) = (store.get(&key("old")).unwrap(), store.watch_from_now(PODS, Filter::default()));
    // More objects, and more bytes, than etcd takes in a transaction or gives in a page.
    let restored = (0..1100).map(|number| (key(&number.to_string()), draft("n1", &noise(2000)).into()));
    store.restore(restored.collect(), 1 << 60).await.unwrap();

    assert!(watch.next().await.is_none());
    assert!(matches!(store.watch_after(PODS, Filter::default(), before), Err(StoreError::Expired { .. })));
    assert_eq!(store.delete(&stale, Terms::default()).await, Err(StoreError::Conflict));
    let after = put(&store, key("7"), draft("n2", "")).await;
    assert!(after > 1 << 60);
    drop(store);

    let store = site.open().await;
    let on_first_node = Filter { fields: "spec.nodeName=n1".parse().unwrap(), ..Filter::default() };
    assert_eq!((store.everything().1.len(), contents(&store.snapshot(PODS), &on_first_node).len()), (1100, 1099));
    assert_eq!(store.get(&key("7")).unwrap().revision, after);
}

/// A write to one of a few objects: its namespace, its name, and its node or else a delete.
type Step = (&'static str, &'static str, Option<&'static str>);

/// Checks lists, past states, live and resumed watches and a reopened store against a plain map.
async fn check_against_a_model(site: &Site, steps: Vec<Step>, fields: &str) {
    let filter = Filter { fields: fields.parse().unwrap(), ..Filter::default() };
    let store = site.open().await;
    let (start, live) = store.watch_from_now(PODS, filter.clone());
    let (mut model, mut past, mut events) = (BTreeMap::new(), Vec::new(), Vec::new());
    for (namespace, name, node) in steps {
        let key = Key::new(PODS, namespace, name);
        let revision = match (node, store.get(&key)) {
            (Some(node), _) => put(&store, key.clone(), draft(node, key.as_str())).await,
            (None, Some(current)) => store.delete(&current, Terms::default()).await.unwrap(),
            (None, None) => continue,
        };
        let version = revision.to_string();
        let field = |field: &str| match field {
            "metadata.name" => name,
            "metadata.namespace" => namespace,
            _ => node.unwrap(),
        };
        let visible = node.is_some() && filter.fields.matches_with(field);
        let object = json!({"data": key.as_str(), "metadata": {"resourceVersion": version}, "node": node});
        match (visible, if visible { model.insert(key, object) } else { model.remove(&key) }) {
            (true, None) => events.push((EventType::Added, version)),
            (true, Some(_)) => events.push((EventType::Modified, version)),
            (false, Some(_)) => events.push((EventType::Deleted, version)),
            (false, None) => {}
        }
        past.push((revision, model.values().cloned().collect::<Vec<_>>()));
    }

    for (revision, objects) in past {
        assert_eq!(contents(&store.snapshot_at(PODS, revision).unwrap(), &filter), objects);
    }
    for mut watch in [live, store.watch_after(PODS, filter.clone(), start.revision).unwrap()] {
        let summarise = |event: cache::Event| {
            let object: Value = serde_json::from_slice(&event.json).unwrap();
            (event.event_type, object["metadata"]["resourceVersion"].as_str().unwrap().to_owned())
        };
        assert_eq!(std::iter::from_fn(|| watch.try_next()).map(summarise).collect::<Vec<_>>(), events);
    }
    drop(store);
    assert_eq!(contents(&site.open().await.snapshot(PODS), &filter), model.into_values().collect::<Vec<_>>());
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    use prop::sample::select;
    let node = select(vec![None, Some(""), Some("n1"), Some("n2")]);
    prop::collection::vec((select(vec!["x", "x-y"]), select(vec!["a", "ab"]), node), 1..30)
}

async fn the_store_agrees_with_a_plain_map(site: &Site) {
    let selectors =
        ["", "spec.nodeName=n1", "spec.nodeName=", "metadata.namespace=x", "metadata.name=a,metadata.namespace=x"];
    let mut seeded = TestRunner::deterministic();
    for fields in selectors.repeat(5) {
        site.open().await.restore(Vec::new(), 0).await.unwrap();
        check_against_a_model(site, steps().new_tree(&mut seeded).unwrap().current(), fields).await;
    }
}
