//! What we assume of etcd, tried on a real one.

use tokio::time::timeout;

use super::*;
use crate::tests::etcd::Member;

fn options(members: &[&Member], compaction: Duration) -> StoreOptions {
    let etcd = EtcdOptions { etcd_servers: members.iter().map(|it| it.url.clone()).collect(), ..Default::default() };
    StoreOptions { data_dir: None, etcd, etcd_compaction_interval: compaction }
}

pub async fn open(members: &[&Member]) -> Store {
    Store::open(&options(members, Duration::ZERO), describe()).await.unwrap()
}

async fn create(store: &Store, name: &str, data: &str) -> Result<Revision, StoreError> {
    store.create(key(name), draft("", data), Terms::default()).await
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_read_after_a_write_elsewhere_sees_it_and_a_watch_resumes_there() {
    let member = Member::alone(&[]);
    let (one, other) = tokio::join!(async { open(&[&member]).await }, async { open(&[&member]).await });
    let first = create(&one, "first", "").await.unwrap();
    for round in 0..50 {
        let revision = put(&one, key("a"), draft("", &round.to_string())).await;
        other.catch_up().await.unwrap();
        assert_eq!(other.get(&key("a")).unwrap().revision, revision);
    }
    let mut resumed = other.watch_after(PODS, Filter::default(), first).unwrap();
    assert!(std::iter::from_fn(|| resumed.try_next()).map(|event| event.revision).eq(first + 1..=first + 50));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_write_fails_once_another_has_undone_its_premise() {
    let member = Member::alone(&[]);
    let store = open(&[&member]).await;
    let since = create(&store, "basis", "").await.unwrap();
    let resting_on =
        async |name, premises| store.create(key(name), draft("", ""), Terms { premises, receipt: None }).await;
    let ports = |count| {
        Vec::from_iter((0..count).map(|port: u32| Premise::Unrivalled {
            family: "ports",
            topic: port.to_string(),
            since,
        }))
    };
    // Far more than the 128 operations of a transaction.
    resting_on("a", ports(1000)).await.unwrap();
    assert_eq!(resting_on("b", ports(1)).await, Err(StoreError::Outdated));

    let unchanged = || vec![Premise::Unchanged { key: key("basis"), revision: since }];
    resting_on("c", unchanged()).await.unwrap();
    put(&store, key("basis"), draft("", "changed")).await;
    assert_eq!(resting_on("d", unchanged()).await, Err(StoreError::Outdated));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn an_object_beyond_a_request_s_size_is_refused_as_too_large() {
    let member = Member::alone(&[]);
    let store = open(&[&member]).await;
    create(&store, "fits", &noise(1400 << 10)).await.unwrap();
    // etcd refuses the first itself, and its gRPC server the second.
    for kib in [1700, 2500] {
        assert_eq!(create(&store, "large", &noise(kib << 10)).await, Err(StoreError::TooLarge));
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn under_the_space_alarm_objects_can_be_read_and_deleted() {
    let member = Member::alone(&["--quota-backend-bytes=2000000"]);
    let store = open(&[&member]).await;
    let mut outcome = Ok(0);
    for number in 0..1000 {
        outcome = create(&store, &number.to_string(), &noise(200 << 10)).await;
        if outcome.is_err() {
            break;
        }
    }
    assert_eq!(outcome, Err(StoreError::SpaceAlarm));
    store.catch_up().await.unwrap();
    store.delete(&store.get(&key("0")).unwrap(), Terms::default()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn writes_go_on_without_one_member_and_fail_clearly_without_a_quorum() {
    let mut members = Member::three();
    let store = open(&members.each_ref()).await;
    for (number, lost) in members.iter_mut().enumerate() {
        lost.kill();
        until_written(&store, &format!("without-{number}")).await;
        lost.start();
        drop(open(&[lost]).await);
    }

    members[..2].iter_mut().for_each(Member::kill);
    store.outage().wait_for(|outage| *outage == Some(Outage::NoQuorum)).await.unwrap();
    assert!(create(&store, "refused", "").await.unwrap_err().to_string().contains("quorum"));
    assert!(store.catch_up().await.unwrap_err().to_string().contains("quorum"));
    members[0].start();
    store.outage().wait_for(Option::is_none).await.unwrap();
    until_written(&store, "afterwards").await;
    assert_eq!(store.snapshot(PODS).count(), 4);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn history_is_dropped_once_it_is_an_interval_old() {
    let member = Member::alone(&[]);
    let store = Store::open(&options(&[&member], Duration::from_millis(20)), describe()).await.unwrap();
    until_written(&store, "first").await;
    let first = store.revision();
    until_written(&store, "second").await;
    timeout(Duration::from_secs(60), member.until_compacted(first)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn an_apiserver_that_missed_compacted_changes_loads_everything_again() {
    // Up to the delete, which is the first change that was missed, and then beyond it.
    for compacted in [1, 2] {
        let mut member = Member::alone(&[]);
        let left_behind = open(&[&member]).await;
        let before = create(&left_behind, "deleted", "").await.unwrap();

        let known = member.url.clone();
        member.move_to(format!("{known}0"));
        let other = open(&[&member]).await;
        other.delete(&other.get(&key("deleted")).unwrap(), Terms::default()).await.unwrap();
        until_written(&other, "created").await;
        member.compact(before + compacted).await;
        member.move_to(known);

        until_written(&left_behind, "last").await;
        assert_eq!(
            Vec::from_iter(left_behind.everything().1.iter().map(|it| it.key.name().to_owned())),
            ["created", "last"]
        );
        assert!(matches!(left_behind.watch_after(PODS, Filter::default(), before), Err(StoreError::Expired { .. })));
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn revisions_do_not_repeat_when_etcd_returns_to_its_own_backup() {
    let mut member = Member::alone(&[]);
    let store = open(&[&member]).await;
    until_written(&store, "saved").await;
    member.offline("cp -r data backup");
    until_written(&store, "lost").await;
    let last = store.revision();
    member.offline("rm -r data && mv backup data");

    timeout(Duration::from_secs(60), store.cache.reach(last + 1)).await.unwrap();
    assert_eq!(Vec::from_iter(store.everything().1.iter().map(|it| it.key.name().to_owned())), ["saved"]);
    assert!(matches!(store.watch_after(PODS, Filter::default(), last), Err(StoreError::Expired { .. })));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_restore_that_fails_leaves_nothing_in_etcd() {
    let member = Member::alone(&[]);
    let store = open(&[&member]).await;
    let objects = [("small", 1), ("large", 1700 << 10)].map(|(name, size)| (key(name), draft("", &noise(size)).into()));
    let before = member.keys().await;
    assert_eq!(store.restore(objects.into(), 0).await, Err(StoreError::TooLarge));
    assert_eq!(member.keys().await, before);
}

/// A write in the moment of a failure may be lost, or may land without an answer.
async fn until_written(store: &Store, name: &str) {
    while let Err(StoreError::Unavailable(_)) = create(store, name, "").await {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert!(store.get(&key(name)).is_some());
}
