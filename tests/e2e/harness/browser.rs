//! One tab of headless Chromium, driven through the DevTools protocol. Any error in its console fails the test.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{until, until_text};

const PATIENCE: Duration = Duration::from_secs(120);
/// The protocol is spoken on descriptors 3 and 4. Root cannot have the sandbox, and no name is resolved.
const LAUNCH: &str = r#"exec chromium --headless --remote-debugging-pipe --user-data-dir="$HOME" --no-sandbox \
    --disable-gpu --disable-dev-shm-usage --disable-background-networking --no-first-run --no-proxy-server \
    --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --window-size=1440,900 \
    3<&0 4>&1 </dev/null >"$HOME/log" 2>&1"#;

pub struct Browser {
    chromium: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    complaints: Vec<Value>,
    home: TempDir,
}

impl Browser {
    pub fn open(address: &str) -> Self {
        let (home, mut command) = (TempDir::new().unwrap(), Command::new("sh"));
        command.args(["-c", LAUNCH]).env("HOME", home.path()).env("TMPDIR", home.path()).process_group(0);
        let mut chromium = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, messages)) = (BufReader::new(chromium.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            output
                .split(0)
                .map_while(Result::ok)
                .try_for_each(|text| sender.send(serde_json::from_slice(&text).unwrap()))
        });
        let mut browser = Self { chromium, messages, session: None, calls: 0, complaints: Vec::new(), home };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached = browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = Some(attached["sessionId"].clone());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.go(address);
        browser
    }

    pub fn go(&mut self, address: &str) {
        self.call("Page.navigate", json!({"url": address}));
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let reply = self.exchange(method, params);
        assert!(reply["error"].is_null(), "{method} failed: {reply}");
        reply["result"].clone()
    }

    #[track_caller]
    fn exchange(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        // If Chromium has gone, its log below says more than this error would.
        self.chromium.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes()).ok();
        while let Ok(message) = self.messages.recv_timeout(PATIENCE) {
            if message["id"] == self.calls {
                assert!(self.complaints.is_empty(), "the console has errors: {:#?}", self.complaints);
                return message;
            }
            let is_error = message["params"]["type"] == "error" || message["params"]["entry"]["level"] == "error";
            if is_error || message["method"] == "Runtime.exceptionThrown" {
                self.complaints.push(message);
            }
        }
        panic!("Chromium did not answer {method}: {:?}", std::fs::read_to_string(self.home.path().join("log")));
    }

    /// Null while one page gives way to another.
    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let reply = self.exchange("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(reply["result"]["exceptionDetails"].is_null(), "{expression} failed: {reply}");
        reply["result"]["result"]["value"].clone()
    }

    /// A property, such as `textContent`, of each element that a CSS selector finds.
    #[track_caller]
    pub fn each(&mut self, selector: &str, property: &str) -> Vec<String> {
        let found =
            self.evaluate(&format!("[...document.querySelectorAll({})].map(it => it.{property})", json!(selector)));
        serde_json::from_value::<Option<_>>(found).unwrap().unwrap_or_default()
    }

    #[track_caller]
    pub fn until_text(&mut self, selector: &str, fragment: &str) -> String {
        until_text(|| self.each(selector, "textContent").join("\n"), fragment)
    }

    #[track_caller]
    pub fn until_count(&mut self, selector: &str, count: usize) {
        until(|| self.each(selector, "outerHTML"), |found| found.len() == count);
    }

    /// Waits for the element first.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let click = format!("[document.querySelector({})].some(it => it && !it.click())", json!(selector));
        until(|| (selector, self.evaluate(&click)), |(_, clicked)| *clicked == true);
    }

    /// A key such as `Shift+Tab`, `ArrowDown` or `/`.
    pub fn press(&mut self, key: &str) {
        let (key, modifiers) = key.strip_prefix("Shift+").map_or((key, 0), |key| (key, 8));
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, if key.len() == 1 { key } else { "" }),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event =
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code, "modifiers": modifiers});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    pub fn write(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // One more exchange brings in the last complaints. If it panics, Chromium ends with its pipe.
        if !std::thread::panicking() {
            self.evaluate("0");
        }
        kill_process_group(Pid::from_child(&self.chromium), Signal::KILL).ok();
        self.chromium.wait().ok();
    }
}
