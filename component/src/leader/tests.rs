use clap::Parser;
use http::Method;
use tokio::time::Instant;

use super::*;

#[test]
fn only_the_next_holder_of_a_seat_inherits_its_lease() {
    let name = format!("test-{}", std::process::id());
    let claim = |server| Identity::claim(Some(&name), "scheduler", server).unwrap();
    let (first, twin, elsewhere) = (claim("a"), claim("a"), claim("b"));
    assert!(!twin.is_heir_of(&first.holder) && !elsewhere.is_heir_of(&first.holder));
    let dead = first.holder.clone();
    drop(first);
    let heir = claim("a");
    assert!(heir.is_heir_of(&dead) && heir.holder != dead && !heir.is_heir_of(&twin.holder));
}

#[test]
fn a_deadline_that_outlasts_the_lease_is_refused() {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        election: ElectionOptions,
    }
    let check = |flag| Flags::parse_from(["test", flag]).election.check();
    assert!(check("--leader-elect").is_ok());
    assert!(check("--leader-elect-renew-deadline=15s").is_err());
    assert!(check("--leader-elect-retry-period=0").is_err());
}

#[tokio::test(start_paused = true)]
async fn past_its_mandate_a_client_reads_but_holds_writes_until_a_renewal() {
    let second = Duration::from_secs(1);
    let (mandate, writes_until) = watch::channel(Instant::now() + second);
    let server = axum::Router::new().fallback(async || "");
    let client = Client::new(kube::Client::new(server, "")).writing_until(writes_until);
    let is_sent = async |method| {
        tokio::time::timeout(10 * second, client.request(method, "/".into()).send_ignoring_reply())
            .await
            .is_ok_and(|sent| sent.is_ok())
    };
    assert!(is_sent(Method::POST).await);
    tokio::time::advance(second).await;
    assert!(is_sent(Method::GET).await && !is_sent(Method::POST).await);
    let renew = async { mandate.send_replace(Instant::now() + second) };
    assert!(futures::join!(is_sent(Method::POST), renew).0);
    drop(mandate);
    assert!(!is_sent(Method::DELETE).await);
}
