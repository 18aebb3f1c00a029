//! What the tests of whole classes share: a small assignment, archives, and graders in progress.

use std::io::{Cursor, Write};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{Output, Project, program};

pub const TASK: &str = "rubrics:\n- { uses: compiles, points: 2 }\n\
    - { uses: output, points: 6, with: { contains: h=7 } }\n- { uses: frees-memory, points: 2 }";

/// It gets 10.
pub fn good() -> String {
    program("", "")
}

/// It gets 8.
pub fn leaky() -> String {
    program("", "cudaMalloc(&d, 4);")
}

pub fn zip<N: AsRef<str>, C: AsRef<[u8]>>(files: impl IntoIterator<Item = (N, C)>) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in files {
        zip.start_file(name.as_ref(), zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(contents.as_ref()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Names go in unchecked, as a careless or hostile tool would write them.
pub fn tar_gz(members: &[(&str, tar::EntryType, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    for (name, kind, contents) in members {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(contents.len() as u64);
        header.set_cksum();
        tar.append(&header, *contents).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

pub fn names_in_zip(project: &Project, name: &str) -> Vec<String> {
    let archive = zip::ZipArchive::new(std::fs::File::open(project.path(name)).unwrap()).unwrap();
    archive.file_names().map(|name| name.unwrap().into_owned()).collect()
}

/// Whether any process works in or below this folder.
pub fn has_processes_in(folder: &std::path::Path) -> bool {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .flat_map(|entry| entry.path().join("cwd").read_link())
        .any(|cwd| cwd.starts_with(folder))
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Output {
    #[track_caller]
    pub fn expect(self, status: i32, words: &str) -> Output {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(
            self.status == status && all.contains(words),
            "wanted {status} and `{words}`, got {}:\n{all}",
            self.status
        );
        self
    }
}

impl Project {
    pub fn with_task() -> Project {
        Project::new().assignment(TASK)
    }

    /// Grades `submissions` against `task`, into `out`.
    pub fn grade(&self, submissions: &str, options: &[&str]) -> Output {
        self.run(&[&["grade", "task", submissions, "--out", "out"], options].concat())
    }

    /// Starts grading `class`. What it says goes to `log`.
    pub fn start_grading(&self, options: &[&str]) -> duct::Handle {
        let command =
            self.command(&[&["grade", "task", "class", "--out", "out"], options].concat());
        command.stderr_to_stdout().stdout_path(self.path("log")).start().unwrap()
    }

    /// Each student's `id=score`, from grades.csv.
    pub fn scores(&self) -> String {
        let mut grades = csv::Reader::from_path(self.path("out/grades.csv")).unwrap();
        let each =
            grades.records().map(|row| row.map(|row| format!("{}={}", &row[0], &row[2])).unwrap());
        each.collect::<Vec<_>>().join(" ")
    }

    pub fn class(&self) -> Value {
        serde_json::from_str(&self.read("out/class.json")).unwrap()
    }
}
