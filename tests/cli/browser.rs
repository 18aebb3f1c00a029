//! A headless Chromium, driven through its DevTools protocol over a pair of pipes.

use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write, pipe};
use std::process::{Child, Command, Stdio};

use command_fds::{CommandFdExt, FdMapping};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::classroom::wait_until;
use crate::support::announce_skip;

const FLAGS: &str = "--headless --remote-debugging-pipe --hide-scrollbars --disable-gpu \
    --disable-quic --no-first-run --disable-background-networking --disable-component-update \
    --disable-sync --disable-back-forward-cache --no-proxy-server";
const HELPERS: &str = "const one = (selector) => document.querySelector(selector);
    const all = (selector) => [...document.querySelectorAll(selector)];
    const textOf = (selector) => {
        // A row of the class table has no text until it has been drawn near the screen.
        for (const row of all('tbody tr')) row.style.contentVisibility = 'visible';
        return one(selector).innerText;
    };";

pub struct Browser {
    process: Child,
    requests: PipeWriter,
    replies: BufReader<PipeReader>,
    session: Option<Value>,
    sent: u64,
    /// The questions that pages have asked, as before leaving. Each is answered with yes.
    pub questions: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    /// Gives nothing, and says that the test is skipped, if there is no Chromium.
    pub fn start(width: u32) -> Option<Browser> {
        let Ok(chromium) = which::which("chromium") else {
            announce_skip("chromium");
            return None;
        };
        let ((its_input, requests), (replies, its_output)) = (pipe().unwrap(), pipe().unwrap());
        let pipes = [(3, its_input.into()), (4, its_output.into())]
            .map(|(child_fd, parent_fd)| FdMapping { parent_fd, child_fd });
        let profile = tempfile::tempdir().unwrap();
        let process = Command::new(chromium)
            .args(FLAGS.split(' '))
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .stdin(Stdio::null())
            .stderr(Stdio::null())
            .fd_mappings(pipes.into())
            .unwrap()
            .spawn()
            .unwrap();
        let replies = BufReader::new(replies);
        let mut browser = Browser {
            process,
            requests,
            replies,
            session: None,
            sent: 0,
            questions: Vec::new(),
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let tab = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", tab)["sessionId"].take());
        let screen =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        browser.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        browser.call("Page.enable", json!({}));
        Some(browser)
    }

    fn request(&mut self, method: &str, params: Value) -> u64 {
        self.sent += 1;
        let mut request = json!({ "id": self.sent, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.requests.write_all(format!("{request}\0").as_bytes()).unwrap();
        self.sent
    }

    /// Gives null if the call fails, as it does between two pages.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        loop {
            let bytes = (&mut self.replies).split(0).next().expect("Chromium has ended").unwrap();
            let mut reply: Value = serde_json::from_slice(&bytes).unwrap();
            if reply["id"] == id {
                return reply["result"].take();
            }
            if reply["method"] == "Page.javascriptDialogOpening" {
                self.questions.push(reply["params"]["type"].as_str().unwrap().to_owned());
                self.request("Page.handleJavaScriptDialog", json!({ "accept": true }));
            }
        }
    }

    /// Does something that leads to another page, and waits for that.
    #[track_caller]
    pub fn leave(&mut self, action: impl FnOnce(&mut Browser)) {
        self.run("window.isOld = true");
        action(self);
        self.wait_for("!window.isOld");
    }

    pub fn open(&mut self, address: &str) {
        self.leave(|browser| _ = browser.call("Page.navigate", json!({ "url": address })));
    }

    pub fn back(&mut self) {
        self.leave(|browser| _ = browser.run("history.back()"));
    }

    pub fn reload(&mut self) {
        self.leave(|browser| _ = browser.run("location.reload()"));
    }

    fn evaluate(&mut self, script: &str) -> Value {
        let expression = format!("(async () => {{ {HELPERS} {script} }})()");
        let params =
            json!({ "expression": expression, "awaitPromise": true, "returnByValue": true });
        self.call("Runtime.evaluate", params)
    }

    /// Runs the body of a function, which can use `one`, `all` and `textOf`.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> Value {
        let mut outcome = self.evaluate(script);
        assert!(outcome["exceptionDetails"].is_null(), "{script}: {}", outcome["exceptionDetails"]);
        outcome["result"]["value"].take()
    }

    /// Waits until a page has loaded, and this holds on it.
    #[track_caller]
    pub fn wait_for(&mut self, condition: &str) {
        let script = format!("return document.readyState === 'complete' && Boolean({condition})");
        wait_until(condition, || self.evaluate(&script)["result"]["value"] == true);
    }

    /// What a reader sees in an element, with single spaces.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.run(&format!("return textOf({selector:?})"));
        text.as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.run(&format!("one({selector:?}).click()"));
    }

    /// Presses and releases the mouse on one spot, so it misses an element that moves meanwhile.
    #[track_caller]
    pub fn click_with_mouse(&mut self, selector: &str) {
        let spot = self.run(&format!(
            "one({selector:?}).scrollIntoView({{ block: 'center' }});
            const box = one({selector:?}).getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2]"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({ "type": kind, "x": spot[0], "y": spot[1], "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Replaces all that a field holds, in one step.
    #[track_caller]
    pub fn paste(&mut self, selector: &str, text: &str) {
        self.run(&format!("one({selector:?}).focus(); one({selector:?}).select()"));
        self.call("Input.insertText", json!({ "text": text }));
    }

    #[track_caller]
    pub fn value(&mut self, selector: &str) -> String {
        self.run(&format!("return one({selector:?}).value")).as_str().unwrap().to_owned()
    }

    /// A new line is the Enter key.
    pub fn press(&mut self, keys: &str) {
        for letter in keys.chars() {
            let (key, code, text) = match letter {
                '\n' => ("Enter".to_owned(), 13, "\r".to_owned()),
                '\t' => ("Tab".to_owned(), 9, String::new()),
                '\x1b' => ("Escape".to_owned(), 27, String::new()),
                _ => (letter.to_string(), 0, letter.to_string()),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text });
                self.call("Input.dispatchKeyEvent", event);
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.requests.write_all(b"{\"id\": 0, \"method\": \"Browser.close\"}\0");
        let _ = self.process.wait();
    }
}
