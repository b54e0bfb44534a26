//! `coracle dashboard`. scripts/test knows the tests that need Chromium by their names.

use std::process::Command;

use serde_json::json;

use crate::harness::dashboard::{DashboardAddress, UPGRADE};
use crate::harness::{Background, Browser, Coracle, manifests, succeeds, until, until_equal, with_containers};

const PODS: &str = "#workloads .pill[data-item^='pod/']";
const MARKUP: &str = "<img src=x onerror=alert(1)>";

fn serve(command: &mut Command) -> (Background, String) {
    let mut dashboard = Background::start(command);
    let address = dashboard.read_until("http://");
    (dashboard, address)
}

fn item(id: &str) -> String {
    format!("[data-item='{id}']")
}

#[test]
fn only_its_own_page_with_the_token_is_answered() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 0");
    kubectl.apply(&manifests::pod("kept"));
    let (_dashboard, printed) = serve(&mut coracle.command("dashboard"));
    let address = DashboardAddress::parse(&printed);
    let host = &address.host;
    assert!(host.starts_with("127.0.0.1:"), "{host}");

    let (page, _) = address.get("/", &format!("Host: {host}\r\n"));
    assert!(
        page.starts_with("HTTP/1.1 200") && page.contains("content-security-policy: default-src 'none';"),
        "{page}"
    );
    for (path, headers, code) in [
        ("/", "Host: rebound.example\r\n".to_owned(), "403"),
        ("/socket", format!("Host: rebound.example\r\nOrigin: http://rebound.example\r\n{UPGRADE}"), "403"),
        ("/socket", format!("Host: {host}\r\nOrigin: http://other.example\r\n{UPGRADE}"), "403"),
        ("/socket", format!("Host: {host}\r\n{UPGRADE}"), "403"),
        ("/socket", format!("Host: {host}\r\n"), "400"),
        ("/../mod.rs", format!("Host: {host}\r\n"), "404"),
    ] {
        assert_eq!(address.get(path, &headers).0.split(' ').nth(1), Some(code), "{path} {headers}");
    }

    let uid = kubectl.field("pod kept", ".metadata.uid");
    let delete = json!({"topic": "act", "verb": "deletePod", "namespace": "default", "name": "kept", "uid": uid});
    for wrong in ["", &"0".repeat(address.token.len())] {
        assert_eq!(address.ask(wrong, json!({"topic": "board"})).next(), None);
        assert_eq!(address.ask(wrong, delete.clone()).next(), None);
    }
    assert_eq!(address.ask(&address.token, delete).next().unwrap()["data"], "Deleted pod/kept");
    let port = host.rsplit(':').next().unwrap();
    assert!(coracle.refusal(&format!("dashboard --port {port}")).contains("choose another with --port"));
}

#[test]
fn the_buttons_reach_only_the_cluster_that_is_shown() {
    let (shown, other) = (Coracle::new(), Coracle::new());
    for coracle in [&shown, &other] {
        coracle.up("--runtime simulated --nodes 0");
    }
    let (own, copy) = (shown.dir.join("kubeconfig"), other.dir.with_file_name("copy"));
    std::fs::copy(&own, &copy).unwrap();
    let kill_through = |kubeconfig| {
        let (_dashboard, printed) = serve(other.command("dashboard --kubeconfig").arg(kubeconfig));
        DashboardAddress::parse(&printed).act("kill", "scheduler")
    };
    assert!(kill_through(&copy)["error"].as_str().unwrap().contains("only a cluster that Coracle runs"));
    assert_eq!(kill_through(&own)["data"], "Killed scheduler for 15s");
    assert_eq!([&shown, &other].map(|it| it.component("scheduler")["lastExit"].is_null()), [false, true]);
}

#[test]
#[ignore = "needs Chromium"]
fn in_chromium_what_the_buttons_break_is_repaired() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 2");
    kubectl.apply(&manifests::deployment("web", 3));
    let before = kubectl.until_ready("pods", 3);
    let (_dashboard, address) = serve(&mut coracle.command("dashboard"));
    let mut page = Browser::open(address.split('#').next().unwrap());
    page.until_text("h1", "needs its token");
    page.go(&address);
    page.until_count(&format!(".branch:has(> {}) .branch .leaf > .good", item("deployment/default/web")), 3);
    assert_eq!(page.each("#nodes h3", "textContent"), ["Zone a", "Zone b"]);
    assert_eq!(page.evaluate("location.hash"), "");

    let kill = |page: &mut Browser, name: &str| {
        page.click(&item(&format!("component:{name}")));
        page.until_text("#inspector h2", name);
        page.click("#act");
        page.until_text("#outcome", &format!("Killed {name}"));
        // However slow the machine, it is down until the test has seen what follows from that.
        coracle.run(&format!("chaos kill {name} --for 1h"));
        page.until_text(&item(&format!("component:{name}")), "Killed");
    };
    kill(&mut page, "scheduler");
    page.click(&item(&format!("pod/default/{}", before[0])));
    page.until_text("#inspector h2", &before[0]);
    page.click("#act");
    page.until_text("#inspector dl", "Gone");
    page.until_text("#nodes h3", "Waiting for a node");
    page.click("#nodes .unknown .pill");
    page.until_text("#tab .causes", "scheduler");
    coracle.run("chaos lift");
    page.until_count(&format!("{PODS}.good"), 3);
    let heir = kubectl.until_ready("pods", 3).into_iter().find(|name| !before.contains(name)).unwrap();
    page.until_text(".step:has(.hue-you)", &before[0]);
    for lane in ["controller-manager", "scheduler", "kubelet"] {
        page.until_text(&format!(".step:has(.hue-{lane})"), &heir);
    }

    kill(&mut page, "apiserver");
    page.until_text("#banner", "The apiserver is down");
    coracle.run("chaos lift");
    page.until_count("#banner p", 0);
    kubectl.run("scale deployment/web --replicas 4");
    page.until_count(&format!("{PODS}.good"), 4);
    let newest = kubectl.until_ready("pods", 4).into_iter().find(|name| !before.contains(name) && *name != heir);
    page.until_text(".steps", &newest.unwrap());

    page.click(&item("node//node-2"));
    for (button, shown, stopped) in [("Stop node", "Powered off", true), ("Start node", "kubelet", false)] {
        page.until_text("#act[aria-disabled=false]", button);
        page.click("#act");
        page.until_text(&format!(".top:has({})", item("node//node-2")), shown);
        assert_eq!(coracle.status()["nodes"][1]["stopped"], stopped);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn in_chromium_the_keyboard_is_enough() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    kubectl.apply(&manifests::stateful_set("db", 3));
    let (_dashboard, address) = serve(&mut coracle.command("dashboard"));
    let mut page = Browser::open(&address);
    page.until_count(&format!("{PODS}.good"), 3);
    let focused = |page: &mut Browser| page.each(":focus-visible", "dataset.item ?? it.id").concat();
    let go = |page: &mut Browser, keys: &str, expected: &str| {
        keys.split(' ').for_each(|key| page.press(key));
        assert_eq!(focused(page), expected, "after {keys}");
        assert_eq!(page.each(":focus", "computedStyleMap().get('outline-style').value"), ["solid"]);
    };
    go(&mut page, "Tab ArrowRight", "component:controller-manager");
    go(&mut page, "/", "search");
    go(&mut page, "Tab", "statefulset/default/db");
    go(&mut page, "ArrowRight ArrowDown ArrowDown", "pod/default/db-2");

    // The focus stays through changes around it, and goes to a neighbour when its own pod has gone.
    kubectl.apply(&manifests::deployment("app", 1));
    page.until_count(&format!("{PODS}.good"), 4);
    assert_eq!(focused(&mut page), "pod/default/db-2");
    kubectl.run("scale statefulset/db --replicas 2");
    page.until_count(PODS, 3);
    assert_eq!(focused(&mut page), "pod/default/db-1");

    page.press("Enter");
    page.until_text("#inspector h2", "db-1");
    let uid = || kubectl.field("pod db-1 --ignore-not-found", ".metadata.uid");
    let old = uid();
    go(&mut page, "Tab Tab Tab Tab Tab ArrowRight", "YAML");
    page.until_text("#tab", &old);
    go(&mut page, "Shift+Tab", "act");
    page.press("Enter");
    let new = until(uid, |new| !new.is_empty() && *new != old);
    page.until_text("#tab", &new);

    go(&mut page, "/", "search");
    page.write("app");
    until_equal(|| page.each("#nodes .pill", "dataset.item.slice(0, 16)"), ["pod/default/app-"]);

    let background = "getComputedStyle(document.body).backgroundColor";
    let colours = ["light", "dark"].map(|scheme| {
        page.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        page.evaluate(background)
    });
    assert_ne!(colours[0], colours[1]);
}

#[test]
#[ignore = "needs Chromium and root"]
fn in_chromium_users_text_is_only_text() {
    let (cluster, kubectl) = with_containers(1);
    let (_dashboard, address) = serve(&mut Coracle::command_in(cluster.dir(), "dashboard"));
    // An owner of a kind that is drawn only because it owns something, and whose name may be anything.
    succeeds(kubectl.command("create role --verb=get --resource=pods").arg(MARKUP));
    let mut pod = manifests::shell_pod("loud", "Always", &format!(r"printf '{MARKUP}\033[2J\n'; sleep 1d"));
    let uid = kubectl.field("roles", ".items[0].metadata.uid");
    pod["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "name": MARKUP, "uid": uid}]);
    pod["metadata"]["annotations"] = json!({"note": format!("{MARKUP}</pre>")});
    kubectl.apply(&pod);
    kubectl.apply(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "loud"},
        "involvedObject": {"kind": "Pod", "namespace": "default", "name": "loud"},
        "reason": MARKUP, "message": "gnp.\u{202e}exe",
    }));
    kubectl.apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "data": {"pin": "NDcxMQ=="}}),
    );

    let mut page = Browser::open(&address);
    page.until_text("#workloads .box", MARKUP);
    page.click(&item("pod/default/loud"));
    page.until_text("#timeline .steps", MARKUP);
    for (tab, text) in [
        ("Logs", format!(r"{MARKUP}\u{{1b}}[2J")),
        ("Events", r"gnp.\u{202e}exe".to_owned()),
        ("YAML", format!("{MARKUP}</pre>")),
    ] {
        page.click(&item(tab));
        assert!(page.until_text("#tab", &text).contains(MARKUP));
        page.until_count("main img", 0);
    }

    page.press("/");
    page.write("secret/key");
    page.press("Enter");
    page.until_text("#tab", "pin:");
    page.until_text("#timeline .steps", "key");
    page.click(".step > button");
    page.until_count(".changes", 1);
    assert!(!page.until_text("body", "(hidden)").contains("NDcxMQ"));
}

#[test]
#[ignore = "needs Chromium"]
#[should_panic(expected = "the console has errors")]
fn in_chromium_an_error_in_the_console_fails_a_test() {
    Browser::open("about:blank").evaluate("console.error('on purpose')");
}
