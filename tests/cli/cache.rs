//! Nothing is done twice, and nothing stale or doubtful is taken for a result.

use std::os::unix::fs::PermissionsExt;

use crate::classroom::{TASK, good, leaky};
use crate::support::{Project, doctor_says, program, real_nvcc};

/// Its output shows whether it was run again, and `__TIME__` whether it was built again.
pub fn telltale() -> String {
    program(
        "#include <ctime>",
        "timespec now; clock_gettime(CLOCK_REALTIME, &now); printf(\"%s %ld %ld\\n\", __TIME__, now.tv_sec, now.tv_nsec);",
    )
}

impl Project {
    /// With a cache that holds only the shims and the choices of a compiler.
    pub fn with_own_cache(self) -> Project {
        let nvcc = real_nvcc();
        std::fs::create_dir(self.path("cache")).unwrap();
        let [shims, choices] =
            ["shims", "choices"].map(|name| format!("{}/{name}", doctor_says("cache")));
        duct::cmd!("cp", "-a", shims, choices, self.path("cache")).run().unwrap();
        let cache = self.path("cache");
        self.env("CUGRADE_CACHE_DIR", cache.to_str().unwrap()).env("CUGRADE_NVCC", nvcc)
    }

    /// Makes the compiler a script that runs `prelude` first.
    pub fn with_wrapped_nvcc(self, prelude: &str) -> Project {
        let nvcc = real_nvcc();
        let project =
            self.file("tools/bin/nvcc", format!("#!/bin/sh\n{prelude}\nexec '{nvcc}' \"$@\"\n"));
        let script = project.path("tools/bin/nvcc");
        std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
        project.env("CUGRADE_NVCC", script.to_str().unwrap())
    }

    fn cached_programs(&self) -> usize {
        let entries = std::fs::read_dir(self.path("cache/results")).unwrap();
        let has_program = |bytes: &Vec<u8>| bytes.windows(4).any(|start| start == b"\x7fELF");
        entries
            .map(|entry| std::fs::read(entry.unwrap().path()).unwrap())
            .filter(has_program)
            .count()
    }
}

#[test]
fn only_a_change_to_the_inputs_runs_anything_again() {
    let cases = |args: &str| {
        format!(
            "cases: [{{ name: c, args: [{args}], files: [data] }}]\nbuild: {{ include: [inc] }}\n"
        )
    };
    let project = Project::new()
        .with_own_cache()
        .assignment(&format!("{}{TASK}", cases("x")))
        .file("task/data", "1")
        .file("task/inc/lab.h", "")
        .file("class/s1/a.cu", telltale())
        .file("class/s2/lab/My A.cu", telltale())
        .file("class/s3.cu", telltale().replace('\n', "\r\n"));
    let printed = |project: &Project, options: &[&str]| {
        project.grade("class", options).expect(0, "");
        let [first, second, third] =
            ["s1", "s2", "s3"].map(|id| project.graded(id).stdout().to_owned());
        assert!(
            !options.is_empty() || (first == second && first == third),
            "identical work ran twice"
        );
        first
    };
    let first = printed(&project, &[]);
    assert_eq!(project.cached_programs(), 2, "ours and theirs");

    let reworded = TASK.replace("points: 6", "hint: Look again, points: 7").replace("h=7", "h=8");
    let project = project.assignment(&format!("{}{reworded}", cases("x")));
    assert_eq!(
        (printed(&project, &[]), project.scores()),
        (first.clone(), "s1=4 s2=4 s3=4".to_owned())
    );

    let mut seen = vec![first, printed(&project, &["--rerun"])];
    let project = project.file("task/data", "2");
    seen.push(printed(&project, &[]));
    let project = project.assignment(&format!("{}{TASK}", cases("y")));
    seen.push(printed(&project, &[]));
    assert_eq!(project.cached_programs(), 2);
    let project = project.file("task/inc/lab.h", "// changed");
    seen.push(printed(&project, &[]));
    assert_eq!(project.cached_programs(), 3);
    seen.dedup();
    assert_eq!(seen.len(), 5);

    project.run(&["cache", "--clear"]).expect(0, "holds 0 B of at most 2.0 GiB");
    assert_eq!(project.cached_programs(), 0);
}

#[test]
fn the_cache_keeps_within_its_size_and_a_damaged_one_costs_only_time() {
    let project = Project::with_task()
        .with_own_cache()
        .file("class/s1/a.cu", good())
        .file("class/s2/a.cu", leaky());
    project.grade("class", &[]).expect(0, "");
    let files = || {
        std::fs::read_dir(project.path("cache/results"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect::<Vec<_>>()
    };
    let bytes = || files().iter().map(|path| path.metadata().unwrap().len()).sum::<u64>();
    let half = bytes() / 2;
    files().iter().for_each(|path| std::fs::write(path, "{").unwrap());

    let command = project
        .command(&["grade", "task", "class", "--out", "out"])
        .env("CUGRADE_CACHE_SIZE", half.to_string());
    command.stderr_null().stdout_null().run().unwrap();
    assert_eq!(project.scores(), "s1=10 s2=8");
    assert!((1..=half).contains(&bytes()));
}

#[test]
fn whatever_is_damaged_in_the_cache_is_made_again() {
    let project = Project::with_task().with_own_cache().file("a.cu", leaky());
    let project = project.env("CUGRADE_DEVICE", "cpu").env("CUGRADE_NATIVE", "always");
    let verdict = project.check_task().verdict();
    assert!(verdict.contains("device-leak@"), "{verdict}");
    let entries = walkdir::WalkDir::new(project.path("cache")).into_iter().flatten();
    for file in entries.filter(|entry| entry.file_type().is_file()) {
        // The length stays, as after a power cut.
        let mut bytes = std::fs::read(file.path()).unwrap();
        let half = bytes.len() / 2;
        bytes[half / 8..half].fill(0);
        std::fs::write(file.path(), bytes).unwrap();
    }
    assert_eq!(project.check_task().verdict(), verdict);
}

#[test]
fn scores_do_not_depend_on_the_number_of_jobs() {
    let class = crate::support::in_repository("fixtures/vector-add");
    let reports = ["1", "9"].map(|jobs| {
        let project = Project::new();
        project
            .run(&[
                "grade",
                "vector-add",
                class.to_str().unwrap(),
                "--out",
                "out",
                "--rerun",
                "--jobs",
                jobs,
            ])
            .expect(0, "");
        project.read("out/class.json")
    });
    assert_eq!(reports[0], reports[1]);
}
