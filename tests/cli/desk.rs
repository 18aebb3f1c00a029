//! What the tests of marking share: a graded class, and a `cugrade review` that serves it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use regex::Regex;
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::classroom::{TASK, good, leaky};
use crate::support::{Output, Project, program};

pub const WIDTH: u32 = 1400;

/// A slip that stops the build. Without it, the program is `good()`.
pub const SLIP: &str = "oops";

/// The checks give `ada` 10, `bo` and `cy` 8, and `dee` 0. `style` adds up to 5.
pub fn graded_class() -> Project {
    let project = Project::new()
        .assignment(&format!("{TASK}\n- {{ uses: manual, id: style, points: 5 }}"))
        .file("class/ada/a.cu", good())
        .file("class/bo/a.cu", leaky())
        .file("class/cy/a.cu", leaky())
        .file("class/dee/a.cu", program("", SLIP));
    project.grade("class", &[]).expect(0, "");
    project
}

/// Dropping it kills the server, which gets no chance to save anything.
pub struct Desk {
    process: duct::ReaderHandle,
    pub host: String,
    pub token: String,
}

impl Project {
    /// A student's stored marks, which are null if there are none.
    pub fn marks(&self, student: &str) -> Value {
        let text =
            std::fs::read_to_string(self.path(&format!("out/marking/students/{student}.yaml")));
        text.map_or(Value::Null, |text| serde_yaml::from_str(&text).unwrap())
    }

    /// The scores, once the reports have caught up with the marks.
    #[track_caller]
    pub fn settled_scores(&self) -> String {
        drop(self.review("reader", &[]));
        self.scores()
    }

    pub fn review(&self, marker: &str, options: &[&str]) -> Desk {
        let command = self.command(&[&["review", "out"], options].concat()).env("USER", marker);
        let process = command.stderr_to_stdout().reader().unwrap();
        let mut lines = BufReader::new(&process).lines().map(Result::unwrap);
        let line = lines.find(|line| !line.starts_with("note: waiting")).unwrap();
        let address = line.strip_prefix("Open http://").unwrap_or_else(|| panic!("{line}"));
        let (host, token) = address.trim_end_matches('/').split_once('/').unwrap();
        Desk { host: host.to_owned(), token: token.to_owned(), process }
    }
}

/// One change to one mark, by a marker who saw `was`.
pub fn swap(kind: &str, key: &str, was: impl Into<Value>, now: impl Into<Value>) -> Value {
    json!({ kind: { "key": key, "was": was.into(), "now": now.into() } })
}

impl Desk {
    pub fn address(&self, route: &str) -> String {
        format!("http://{}/{}/{route}", self.host, self.token)
    }

    /// The reply's head is given as `stderr`, and its body as `stdout`.
    pub fn send(&self, head: &str, body: &str) -> Output {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let head = head.replace('\n', "\r\n");
        let request =
            format!("{head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Output { status: head[9..12].parse().unwrap(), stdout: body.into(), stderr: head.into() }
    }

    pub fn get(&self, route: &str) -> Output {
        self.send(&format!("GET /{}/{route} HTTP/1.1\nhost: {}", self.token, self.host), "")
    }

    /// The body of a request from this student's page.
    pub fn request(&self, student: &str, change: Value) -> String {
        let page = self.get(&format!("student?id={student}")).expect(200, "").stdout;
        let files = &Regex::new(r#"data-files="(.*?)""#).unwrap().captures(&page).unwrap()[1];
        json!({ "student": student, "files": files, "change": change }).to_string()
    }

    pub fn post(&self, route: &str, body: &str) -> Output {
        let Desk { token, host, .. } = self;
        let head =
            format!("POST /{token}/{route} HTTP/1.1\nhost: {host}\ncontent-type: application/json");
        self.send(&head, body)
    }

    pub fn mark(&self, student: &str, edit: Value) -> Output {
        self.post("marks", &self.request(student, json!([edit])))
    }

    #[track_caller]
    pub fn give_style(&self, student: &str, points: u32) {
        self.mark(student, swap("score", "style", (), points)).expect(200, "Saved");
    }
}

impl Browser {
    /// Waits for every save, and gives the status.
    #[track_caller]
    pub fn settle(&mut self) -> String {
        self.wait_for("document.body.ariaBusy !== 'true'");
        self.text("#status")
    }

    /// Presses the keys, and waits for what they save.
    #[track_caller]
    pub fn mark(&mut self, keys: &str) {
        self.press(keys);
        let status = self.settle();
        assert!(status.starts_with("Saved"), "{status}");
    }

    #[track_caller]
    pub fn go(&mut self, key: &str, student: &str) {
        self.leave(|browser| browser.press(key));
        assert_eq!(self.run("return one('#desk').dataset.student"), student);
    }

    /// Saves a patch of the first file that has one open to it.
    #[track_caller]
    pub fn patch(&mut self, text: &str, penalty: &str) {
        self.run("one('.patching').open = true");
        self.paste(".editor", text);
        self.paste(".patch [name=reason]", "A stray word");
        self.paste(".patch [name=penalty]", penalty);
        self.mark("\n");
    }

    #[track_caller]
    pub fn grade_again(&mut self) {
        self.click("#grade-again");
        assert!(self.settle().starts_with("Graded again"));
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        let _ = self.process.kill();
    }
}
