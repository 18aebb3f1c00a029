//! What `init` writes for other machines. Each script runs here, against local files and servers.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use serde_json::{Value, json};

use crate::ci::{column, commands, in_classroom, read_json};
use crate::sandbox::in_bare_container;
use crate::support::{Output, Project, announce_skip, binary, machine_has, program, real_nvcc};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const WORKFLOW: &str = ".github/workflows/cugrade.yml";
const LEAK: &str = "cudaMalloc(&d, 4);";
const INSTALL: &str = "install-cugrade/install.sh";

fn pack(program: &[u8]) -> Vec<u8> {
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none()));
    let mut header = tar::Header::new_gnu();
    header.set_size(program.len() as u64);
    archive.append_data(&mut header, "cugrade", program).unwrap();
    archive.into_inner().unwrap().finish().unwrap()
}

/// Serves the files of a folder, and returns its address.
fn serve(folder: &Path) -> String {
    let (server, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), folder.to_owned());
    let url = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let file = fs::read(folder.join(&head[0].split(' ').nth(1).unwrap()[1..]));
            let (status, bytes) = file.map_or((404, Vec::new()), |bytes| (200, bytes));
            write!(client, "HTTP/1.0 {status} -\r\nContent-Length: {}\r\n\r\n", bytes.len())
                .unwrap();
            client.write_all(&bytes).unwrap();
        }
    });
    url
}

/// A small program that `init` takes for a cugrade of this processor, and that runs nowhere.
fn foreign_build(processor: &str, glibc: &str) -> Vec<u8> {
    let mut bytes = fs::read("/usr/bin/true").unwrap();
    bytes[18] = if processor == "aarch64" { 183 } else { 62 };
    let loader = bytes
        .windows(10)
        .position(|text| [b"/lib64/ld-", b"/lib/ld-li"].iter().any(|start| text == *start));
    bytes[loader.unwrap()..].iter_mut().take_while(|byte| **byte != 0).for_each(|byte| *byte = 0);
    let name = bytes.windows(11).position(|text| text.starts_with(b"GLIBC_2.3") && text[10] == 0);
    bytes[name.unwrap()..][..10].copy_from_slice(format!("GLIBC_{glibc}").as_bytes());
    bytes
}

impl Project {
    /// Puts a shell script first on PATH.
    fn with_command(self, name: &str, script: &str) -> Project {
        let name = format!("commands/{name}");
        let project = self.file(&name, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(project.path(&name), PermissionsExt::from_mode(0o755)).unwrap();
        let path =
            format!("{}:{}", project.path("commands").display(), std::env::var("PATH").unwrap());
        project.env("PATH", &path)
    }

    fn on_another_processor(self) -> Project {
        self.with_command("uname", "[ $1 = -m ] && echo riscv64 || echo Linux")
    }

    fn install_from(&self, folder: &str) -> Output {
        let script = duct::cmd!("bash", format!("{folder}/{INSTALL}"), self.path("my bin"));
        self.run_other(script.env("CUGRADE_CACHE_DIR", self.path("cache")))
    }
}

#[test]
fn a_student_installs_from_the_handout_with_nothing_but_this_binary() {
    let project = Project::with_task().file("task/starter/a.cu", program("", ""));
    project.run(&["init", "task", "--installer"]).expect(0, "with glibc 2.");
    project.run(&["init", "task", "--installer"]).expect(2, "exists");
    project.run(&["handout", "task", "hand out"]).expect(0, "");
    project.install_from("hand out").expect(0, "export PATH=");
    let check = duct::cmd!(project.path("my bin/cugrade"), "check", "starter");
    project.run_other(check.dir(project.path("hand out"))).expect(0, "10");

    let packs = fs::read_dir(project.path("task/install-cugrade")).unwrap().flatten();
    let changed =
        packs.map(|entry| entry.path()).find(|path| path.extension() == Some("pack".as_ref()));
    fs::write(changed.unwrap(), pack(b"#!/bin/sh")).unwrap();
    project.install_from("task").expect(3, "is not the file that the course chose");

    let project = project.with_command("getconf", "echo glibc 2.9");
    project.install_from("hand out").expect(3, "with glibc 2.9");
    project.on_another_processor().install_from("hand out").expect(3, "no cugrade for riscv64");
}

#[test]
fn a_release_is_examined_when_it_is_named_and_is_pinned_by_its_hash() {
    let project = Project::new()
        .env("no_proxy", "127.0.0.1")
        .file("site/cugrade-x86_64.tgz", pack(&fs::read(binary()).unwrap()))
        .file("site/cugrade-aarch64.tgz", pack(&foreign_build("aarch64", "2.34")))
        .file("site/other.tgz", pack(&fs::read("/usr/bin/true").unwrap()))
        .file("site/page", "<html>");
    let site = serve(&project.path("site"));
    let init = |name: &str| {
        project.run(&["init", "lab", "--installer", "--cugrade-release", &format!("{site}/{name}")])
    };
    init("absent").expect(2, "leave `--cugrade-release` out");
    init("page").expect(2, "is not a .tar.gz");
    init("other.tgz").expect(2, "is not the release of cugrade");
    assert!(!project.path("lab").exists());

    init("cugrade-x86_64.tgz").expect(0, "aarch64 with glibc");
    assert_eq!(fs::read_dir(project.path("lab/install-cugrade")).unwrap().count(), 2);
    project.install_from("lab").expect(0, "Installed");
    fs::copy(project.path("site/other.tgz"), project.path("site/cugrade-x86_64.tgz")).unwrap();
    project.install_from("lab").expect(3, "is not the file that the course chose");
}

/// A tiny crate stands for cugrade's source, which takes minutes to build.
fn with_clone(project: Project) -> Project {
    let package = format!("name = \"cugrade\"\nversion = \"{VERSION}\"\n");
    let project = project
        .file("clone/Cargo.toml", format!("[package]\n{package}edition = \"2021\"\n"))
        .file("clone/Cargo.lock", format!("version = 4\n\n[[package]]\n{package}"))
        .file("clone/src/main.rs", format!("fn main() {{ println!(\"cugrade {VERSION}\") }}"));
    commit(&project);
    project
}

fn commit(project: &Project) {
    let script = "cd clone && git init -q && git add . && \
        git -c user.name=staff -c user.email=staff@example.org commit -qm Change";
    project.run_other(duct::cmd!("sh", "-c", script)).expect(0, "");
}

#[test]
fn a_machine_that_no_build_suits_builds_the_pinned_commit() {
    let project = with_clone(Project::new()).file("new", foreign_build("x86_64", "2.99"));
    let url = format!("file://{}", project.path("clone").display());
    let init = |folder, source: &str| {
        project.run(&[
            "init",
            folder,
            "--installer",
            "--cugrade-binary=new",
            "--cugrade-source",
            source,
        ])
    };
    init("packed", "clone").expect(0, "builds cugrade first");
    init("remote", &url).expect(0, "builds cugrade first");
    init("wrong", &format!("{url}#nothing")).expect(2, "git cannot read");

    let project = project.file("clone/Cargo.toml", "a later commit");
    commit(&project);
    let args = ["init", "wrong", "--installer", "--cugrade-source", "clone"];
    project.run(&args).expect(2, "is not the source of cugrade");
    project.install_from("remote").expect(0, "Installed");
    fs::remove_dir_all(project.path("clone")).unwrap();
    project.install_from("packed").expect(0, "Compiling");
    assert!(!project.install_from("remote").expect(0, "Installed").stderr.contains("Compiling"));
}

#[test]
fn each_set_up_gets_a_cugrade_that_runs_where_it_lands_or_is_refused() {
    let project = with_clone(Project::with_task())
        .file("arm", foreign_build("aarch64", "2.34"))
        .file("recent", foreign_build("x86_64", "2.41"))
        .file("newest", foreign_build("x86_64", "2.99"));
    let init = |line: &str| {
        let _ = fs::remove_dir_all(project.path("made"));
        project.run(&format!("init made {line}").split(' ').collect::<Vec<_>>())
    };
    for service in ["github", "classroom50 -a task"] {
        for build in ["arm", "recent"] {
            let line = format!("--ci {service} --cugrade-binary {build}");
            init(&line).expect(2, "--cugrade-source CLONE");
            init(&format!("{line} --cugrade-source clone")).expect(0, "builds cugrade");
        }
    }
    init("--ci gradescope -a task --cugrade-binary arm").expect(2, "cannot run on Gradescope");
    init("--devcontainer --cugrade-binary newest").expect(2, "--cugrade-source CLONE");
    for (flags, image) in [
        ("recent", "FROM --platform=linux/amd64 debian:13\n"),
        ("arm", "FROM --platform=linux/arm64 debian:12\n"),
        ("recent --cugrade-binary arm", "FROM debian:13\n"),
        ("newest --cugrade-source clone", "FROM rust:"),
    ] {
        let output = init(&format!("--devcontainer --cugrade-binary {flags}")).expect(0, "Reopen");
        assert_eq!(output.stdout.contains("emulate"), image.contains("--platform"));
        assert!(project.read("made/.devcontainer/Dockerfile").contains(image), "{flags}");
    }
}

/// An assignment whose build needs `lab-tool`, and a package manager that can install it.
fn needing_a_tool(project: Project, manager: &str) -> Project {
    let project = project
        .assignment(
            "build: { command: lab-tool && nvcc a.cu -o lab, program: lab, tools: [lab-tool] }\n\
             rubrics: [{ uses: runs, points: 1 }]",
        )
        .file("task/solution/a.cu", program("", ""))
        .file("task/starter/a.cu", program("", ""));
    // The machine has all its own programs, but for its real package managers.
    let programs = project.path("system/bin");
    fs::create_dir_all(&programs).unwrap();
    for entry in fs::read_dir("/usr/bin").unwrap().flatten() {
        if ["apt-get", "dnf", "sudo"].iter().all(|name| entry.file_name() != *name) {
            symlink(entry.path(), programs.join(entry.file_name())).unwrap();
        }
    }
    let script = format!(
        "echo \"$@\" >>'{0}/log'\ncase \"$*\" in *lab-tool) [ ! -e '{0}/offline' ] && cp /usr/bin/true '{1}/lab-tool' ;; esac",
        project.path("").display(),
        programs.display()
    );
    let project = project.with_command(manager, &script).with_command("sudo", "shift; exec \"$@\"");
    let path = format!("{}:{}", project.path("commands").display(), programs.display());
    project.env("PATH", &path).env("CUGRADE_NVCC", real_nvcc()).env("NVCC_CCBIN", "/usr/bin/g++")
}

#[test]
fn the_dev_containers_steps_install_cugrade_and_the_assignments_tools() {
    let project = needing_a_tool(Project::new(), "apt-get");
    project.run(&["init", "task", "--devcontainer"]).expect(0, "Reopen in Container");
    project.run(&["init", "task", "--devcontainer"]).expect(2, "exists");
    duct::cmd!("cp", "-R", project.path("task"), project.path("opened")).run().unwrap();

    let commands = project.path("commands").display().to_string();
    let dockerfile = (project.read("opened/.devcontainer/Dockerfile"))
        .replace("/opt/", "image-")
        .replace("/usr/local/bin", &commands);
    let settings = read_json(&project, "opened/.devcontainer/devcontainer.json");
    let steps = dockerfile.lines().filter_map(|line| match line.split_once(' ')? {
        ("RUN", script) => Some(script.to_owned()),
        ("COPY", paths) => Some(format!("cp -R .devcontainer/{paths}")),
        _ => None,
    });
    let last = [settings["onCreateCommand"].as_str().unwrap(), "cugrade check starter"];
    for step in steps.chain(last.map(String::from)) {
        project.run_other(duct::cmd!("sh", "-c", step).dir(project.path("opened"))).expect(0, "");
    }
    assert!(project.read("log").ends_with(" lab-tool\n"));
    project.run(&["handout", "task", "handout"]).expect(0, "");
    assert!(project.path(&format!("handout/.devcontainer/{INSTALL}")).exists());
}

fn with_unpacked_zip(project: Project) -> Project {
    project.run(&["init", ".", "--ci", "gradescope", "-a", "task"]).expect(0, "points to 1");
    let (zip, root) = (fs::File::open(project.path("autograder.zip")), project.path("autograder"));
    zip::ZipArchive::new(zip.unwrap()).unwrap().extract(root.join("source")).unwrap();
    fs::copy(root.join("source/run_autograder"), root.join("run_autograder")).unwrap();
    project.env("AUTOGRADER_ROOT", root.to_str().unwrap())
}

#[test]
fn the_gradescope_image_gets_the_assignments_tools_or_fails_to_build() {
    let project = with_unpacked_zip(needing_a_tool(Project::new(), "dnf")).file("offline", "");
    let set_up = || project.run_other(duct::cmd!("bash", "autograder/source/setup.sh"));
    set_up().expect(3, "dnf install 'lab-tool'");
    fs::remove_file(project.path("offline")).unwrap();
    set_up().expect(0, "");
    assert!(project.read("log").lines().all(|line| line.starts_with("install -y")));

    let solution = project.path("autograder/source/assignment/solution/a.cu");
    fs::write(solution, program("", "return 1;")).unwrap();
    set_up().expect(1, "does not grade the assignment's own code");
}

#[test]
fn actionlint_accepts_the_workflow() {
    let Ok(actionlint) = which::which("actionlint") else { return announce_skip("actionlint") };
    for args in [&[][..], &["--assignment-repo", "course/labs@main", "-a", "labs/lab 1"]] {
        let project = with_clone(Project::new()).file("arm", foreign_build("aarch64", "2.34"));
        let init = ["init", ".", "--ci=github", "--cugrade-binary=arm", "--cugrade-source=clone"];
        project.run(&[&init, args].concat()).expect(0, "");
        project.run_other(duct::cmd!(&actionlint, WORKFLOW)).expect(0, "");
    }
}

#[test]
fn the_workflows_scripts_check_against_the_other_repository() {
    let yaml = "format: 1\nname: lab\nfiles: [a.cu]\nrubrics: [{ uses: frees-memory, points: 5 }]";
    let project = Project::new()
        .file("course/lab 1/assignment.yaml", yaml)
        .file("submission/assignment.yaml", yaml.replace("frees-memory", "compiles"))
        .file("submission/src/a.cu", program("", LEAK));
    let args =
        ["init", "submission", "--ci=github", "--assignment-repo=course/labs", "-a", "lab 1"];
    project.run(&args).expect(0, "GitHub checks each push");
    let workflow: Value =
        serde_yaml::from_str(&project.read(&format!("submission/{WORKFLOW}"))).unwrap();
    let job = &workflow["jobs"]["check"];
    let (temp, results) = (project.path("temp").display().to_string(), project.path("results"));
    let project = project
        .env("ASSIGNMENT", job["env"]["ASSIGNMENT"].as_str().unwrap())
        .env("PATH", &format!("{temp}/bin:{}", std::env::var("PATH").unwrap()))
        .env("RUNNER_TEMP", &temp)
        .env("GITHUB_PATH", "path")
        .env("GITHUB_OUTPUT", results.to_str().unwrap());
    let steps = job["steps"].as_array().unwrap();
    let scripts: Vec<duct::Expression> = (steps.iter())
        .filter_map(|step| {
            let folder = project.path(step["working-directory"].as_str().unwrap_or("."));
            Some(duct::cmd!("bash", "-ec", step["run"].as_str()?).dir(folder))
        })
        .collect();
    let outputs: Vec<Output> = scripts.iter().map(|step| project.run_other(step.clone())).collect();
    assert_eq!(outputs.iter().map(|output| output.status).collect::<Vec<_>>(), [0, 0, 1, 0]);
    assert!(
        commands(&outputs[2].stdout)[0].starts_with("::error title=device-leak,file=src/a.cu,")
    );

    // The cache is saved last, under a name that changes with a fetched library and nothing else.
    assert!(steps.last().unwrap()["uses"].to_string().contains("cache/save"));
    let mut project = project.file("results", "");
    for name in ["cuda-13/lib/libcudart.so", "results/a-run", "cuda-13/lib/libcublas.so"] {
        project = project.file(&format!("cache/{name}"), "");
        project.run_other(scripts[3].env("CUGRADE_CACHE_DIR", project.path("cache"))).expect(0, "");
    }
    let keys = project.read("results");
    let keys: Vec<&str> = keys.lines().collect();
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}

#[test]
fn the_classroom50_autograder_fails_only_when_cugrade_does() {
    let project = Project::new()
        .assignment("rubrics: [{ uses: compiles, points: 2 }, { uses: frees-memory, points: 3 }]")
        .file("checkout/a.cu", program("", LEAK));
    project.run(&["init", "bundle", "--ci", "classroom50", "-a", "task"]).expect(0, "");
    let script =
        duct::cmd!("python3", project.path("bundle/autograder.py")).dir(project.path("checkout"));
    let project = in_classroom(project);
    project.run_other(script.clone()).expect(0, "");
    assert_eq!(column(&read_json(&project, "checkout/result.json"), "score"), json!([2, 0]));

    assert_eq!(project.run_other(script.env("CUGRADE_NVCC", "absent")).status, 3);
    assert!(!project.path("checkout/result.json").exists());
}

#[test]
fn the_gradescope_zip_grades_as_root_where_neither_sandbox_works() {
    if !machine_has("user") {
        return;
    }
    let body = r#"if (fopen(argv[1], "r")) puts("read"); if (fopen(argv[2], "w")) puts("wrote");"#;
    let project = Project::new();
    let root = project.path("autograder");
    let targets = ["source/assignment/solution/a.cu", "results/forged"].map(|name| root.join(name));
    let project = project
        .file("task/solution/a.cu", program("", ""))
        .file("task/include/lab.h", "")
        .file("autograder/submission/a.cu", program("#include <lab.h>", &format!("{body} {LEAK}")))
        .assignment(&format!(
            "build: {{ include: [include] }}\ncases: [{{ name: one, args: {targets:?} }}]\n\
             rubrics: [{{ uses: output, points: 6, with: {{ equals: {{ from: solution }} }} }}, \
             {{ uses: frees-memory, points: 4 }}]"
        ));
    let project = with_unpacked_zip(project);
    fs::set_permissions(project.path(""), PermissionsExt::from_mode(0o755)).unwrap();

    let nvcc = real_nvcc();
    let run = |script: &Path, nvcc: &str| {
        let command =
            duct::cmd!("bash", script).env("CUGRADE_NVCC", nvcc).env_remove("CUGRADE_SANDBOX");
        in_bare_container(true, || project.run_other(command))
    };
    for script in ["source/setup.sh", "run_autograder"] {
        let output = run(&root.join(script), nvcc);
        assert_eq!(output.status, 0, "{}{}", output.stdout, output.stderr);
    }
    let results = read_json(&project, "autograder/results/results.json");
    assert_eq!(
        (&results["score"], column(&results, "score")),
        (&json!(6), json!([6, 0])),
        "{results:#}"
    );
    assert!(results["output"].as_str().unwrap().contains("in the user sandbox"), "{results:#}");

    assert_eq!(run(&root.join("run_autograder"), "absent").status, 3);
    assert!(!root.join("results/results.json").exists());
}
