//! A course's project builds as it is: its folders, its libraries, its Makefile or CMake files.

use crate::classroom::{TASK, good};
use crate::support::{Project, announce_skip, program};

const LEAKS: &str = "#include <lib/leak.h>\nvoid leak() {\n  void *d; cudaMalloc(&d, 4);\n}\n";

fn task(files: &str, rest: &str) -> Project {
    Project::new()
        .file("task/assignment.yaml", format!("format: 1\nname: task\nfiles: {files}\n{rest}\n"))
}

#[test]
fn a_cmake_project_in_several_folders_is_traced() {
    if which::which("cmake").is_err() {
        return announce_skip("cmake");
    }
    let top = "cmake_minimum_required(VERSION 3.18)\nproject(lab CXX)\nenable_language(CUDA)\n\
        find_package(CUDAToolkit REQUIRED)\nfind_package(Thrust REQUIRED)\ninclude_directories(.)\nadd_library(work SHARED lib/kernel.cu)\n\
        set_target_properties(work PROPERTIES CUDA_ARCHITECTURES native)\n\
        add_executable(lab src/main.cpp lib/leak.cpp)\ntarget_link_libraries(lab work CUDA::cudart_static)\n";
    let build = "build: { harness: [starter], command: cmake -B build && make -C build, program: build/lab }";
    let project = task("[lib]", &format!("{build}\n{TASK}"))
        .file("task/starter/CMakeLists.txt", top)
        .file(
            "task/starter/src/main.cpp",
            "#include <lib/leak.h>\nint main() { leak(); return work(0, 0); }",
        )
        .file(
            "task/starter/lib/leak.h",
            "#include <cuda_runtime.h>\nvoid leak(); int work(int, char **);",
        )
        .file("task/starter/lib/kernel.cu", "// TODO")
        .file("work/repo/lib/kernel.cu", program("", "return 0;").replace("main", "work"))
        .file("work/repo/lib/leak.cpp", LEAKS)
        .file("work/repo/src/main.cpp", "The grader must use its own.");
    let report = project.check_in_every_sandbox(&["work", "-a", "task"]);
    assert_eq!(report.verdict(), "work: 8 [frees-memory failed] [device-leak@3]", "{:#}", report.0);
    assert_eq!(report.0["findings"][0]["file"], "repo/lib/leak.cpp");
    let lacking =
        "cmake_minimum_required(VERSION 3.18)\nproject(lab NONE)\nfind_package(Absent REQUIRED)";
    let project = project.file("task/starter/CMakeLists.txt", lacking);
    project.run(&["check", "work", "-a", "task"]).expect(3, "needs the CMake package Absent");
}

#[test]
fn a_makefile_finds_its_folders_its_library_and_cuda_in_its_usual_place() {
    let makefile = "lab: src/a.cu support/libseven.so\r\n\
        \t/usr/local/cuda-9.2/bin/nvcc -c src/a.cu\r\n\
        \tg++ a.o support/libseven.so -L/usr/local/cuda/lib64 -lcudart_static -o lab\r\n\
        support/libseven.so: support/seven.cpp\r\n\
        \techo building support && g++ -shared -fPIC $< -o $@\r\n";
    let with = |prepare: &str| {
        let build = format!(
            "harness: [Makefile, support/seven.cpp], {prepare} command: make, program: lab"
        );
        task("[src/a.cu]", &format!("build: {{ {build} }}\n{TASK}"))
            .file("task/Makefile", makefile)
            .file("task/support/seven.cpp", "int seven() { return 7; }")
            .file("a.cu", program("int seven();", "return seven() - h;"))
            .check_in_every_sandbox(&["a.cu", "-a", "task"])
    };
    for (prepare, is_built_again) in [("", true), ("prepare: make support/libseven.so,", false)] {
        let report = with(prepare);
        report.assert_full_marks();
        assert_eq!(
            report.0["compiler_log"].to_string().contains("building support"),
            is_built_again
        );
    }
}

fn with_makefile(makefile: &str) -> Project {
    let build = "build: { harness: [Makefile], command: make, program: lab }";
    task("[a.cu]", &format!("{build}\n{TASK}")).file("task/Makefile", makefile).file("a.cu", good())
}

#[test]
fn a_makefile_can_set_modes_and_times_and_run_what_it_builds() {
    let steps = [
        "touch stamp && touch -d @1000 stamp && test $$(stat -c %Y stamp) = 1000",
        "echo true > script && chmod +x script && ./script",
        "cp -p stamp copy && test $$(stat -c %Y copy) = 1000 && install -m 750 script tool",
        "mkdir sub && tar cf all.tar tool && tar xf all.tar -C sub && sed -i s/x/y/ sub/tool",
        "cd sub && chmod 711 tool && test $$(stat -c %a tool) = 711",
        "echo 'int main() {}' > helper.c && gcc helper.c -o helper && ./helper",
        "nvcc a.cu -o lab",
    ];
    let project = with_makefile(&format!("lab:\n\t{}\n", steps.join("\n\t")));
    project.check_in_every_sandbox(&["a.cu", "-a", "task"]).assert_full_marks();
}

#[test]
fn the_usual_variables_mean_what_makefiles_expect_whatever_the_temporary_folder_is_called() {
    let makefile = "CUDA_BIN_PATH ?= /absent/bin\nlab:\n\
        \tls $(CUDA_INC_PATH)/cuda_runtime.h $(CUDA_LIB_PATH)/libcudart.so\n\
        \tls $(CUDA_HOME)/bin/nvcc $(CUDA_INSTALL_PATH)/bin/nvcc $(CURDIR)/a.cu\n\
        \t$(CUDA_BIN_PATH)/nvcc a.cu -o lab\n";
    let awkward = "my tmp: $x, 'é'";
    let project = with_makefile(makefile).with_own_cache().file(&format!("{awkward}/keep"), "");
    let folder = project.path(awkward);
    // The shim is kept in the cache, and such a build has it preloaded.
    std::fs::rename(project.path("cache"), folder.join("cache")).unwrap();
    let project = project
        .env("TMPDIR", folder.to_str().unwrap())
        .env("CUGRADE_CACHE_DIR", folder.join("cache").to_str().unwrap());
    project.check_in_every_sandbox(&["a.cu", "-a", "task"]).assert_full_marks();
}

#[test]
fn the_built_in_assignments_with_a_command_build_in_every_sandbox() {
    for name in ["scan", "openacc-jacobi"] {
        let project = Project::new();
        project.run(&["init", "task", "--from", name]).expect(0, "");
        let report = project.check_in_every_sandbox(&["task/solution", "-a", "task"]);
        assert!(report.0["score"].is_number() && report.errors().is_empty(), "{:#}", report.0);
    }
}

#[test]
fn libraries_arrive_whole_and_a_handout_needs_nothing_from_this_machine() {
    let project = Project::new()
        .file("common/include/lab.h", "int four(), two(), one();")
        .file("four.cpp", "int four() { return 4; }")
        .file("two.cpp", "int two() { return 2; }")
        .file("task/support/one.cpp", "#warning compiling support\nint one() { return 1; }")
        .file("task/support/one_test.cpp", "int main() {}")
        .file("a.cu", program("#include <lab.h>", "return four() + two() + one() - h;"));
    let make = "g++ -c four.cpp && ar rcD task/libfour.a four.o && g++ -shared -fPIC two.cpp -o common/libtwo.so";
    project.run_other(duct::cmd!("sh", "-c", make)).expect(0, "");
    let project = project.assignment(&format!(
        "build:\n  include: [../common/include]\n  flags: [-L../common]\n  libraries: [two]\n  \
         harness: [libfour.a, support, '!**/*_test.cpp']\n{TASK}"
    ));
    let report = project.check_in_every_sandbox(&["a.cu", "-a", "task"]);
    report.assert_full_marks();
    assert!(report.0["compiler_log"].is_null(), "the support code was compiled with the student's");

    project.run(&["handout", "task", "public"]).expect(0, "");
    std::fs::remove_dir_all(project.path("common")).unwrap();
    project.check(&["a.cu", "-a", "public"]).assert_full_marks();
}

fn with_datasets() -> Project {
    let body = "if (argc > 1) scanf(\"%d\", &h), fscanf(fopen(argv[1], \"r\"), \"%d\", &argc), printf(\"sum %d\\n\", h + argc);";
    let kernel =
        program("", body).replace("int main(", "int work(").replace("\n}\n", "\nreturn 0; }\n");
    let cases = "cases:\n\
        - { name: set, sweep: { i: [0, 1] }, args: ['data/{i}/b'], stdin: { file: 'data/{i}/a' }, files: ['data/{i}'] }\n\
        - { name: last, sweep: { i: [2] }, args: ['data/{i}/b'], stdin: '1', files: ['data/2/b*'], hidden: true }";
    let rubrics = "rubrics: [{ uses: output, points: 3, with: { select: sum, numbers: { file: 'data/{i}/sum' } } }]";
    let mut project = Project::new()
        .assignment(&format!("build: {{ harness: [harness/main.cpp] }}\n{cases}\n{rubrics}"))
        .file(
            "task/harness/main.cpp",
            "int work(int, char **);\nint main(int n, char **args) { return work(n, args); }",
        )
        .file("task/starter/a.cu", "int work(int, char **) { return 0; }")
        .file("task/a.cu", kernel);
    for (set, numbers) in [["1", "2", "3"], ["4", "5", "0"], ["", "6", "7"]].iter().enumerate() {
        for (name, number) in ["a", "b", "sum"].iter().zip(numbers) {
            project = project.file(&format!("task/data/{set}/{name}"), number);
        }
    }
    project
}

#[test]
fn a_sweep_chooses_the_data_and_a_handout_leaves_out_the_hidden_sets() {
    let project = with_datasets();
    let report = project.check(&["task"]);
    assert_eq!(
        (&report.0["score"], &report.0["findings"][0]["case"]),
        (&2.into(), &"set/i=1".into())
    );
    project.run(&["handout", "task", "public"]).expect(0, "");
    assert!(project.path("public/data/1/sum").exists() && !project.path("public/data/2").exists());
}

#[test]
fn check_and_run_know_the_assignment_and_take_a_case_or_arguments() {
    let project = with_datasets().file("own.cu", good());
    assert_eq!(project.run(&["run", "task/a.cu"]).expect(0, "building as").stdout, "h=7\n");
    assert_eq!(project.run(&["run", "task", "--case", "set/i=1"]).stdout, "h=7\nsum 9\n");
    project.run(&["run", "task", "--case", "set"]).expect(2, "`--case set/i=0`");
    assert_eq!(project.run(&["run", "own.cu"]).expect(0, "").stdout, "h=7\n");

    project.check(&["task", "--case", "set/i=0"]).assert_full_marks();
    project.run(&["check", "task", "--case", "last"]).expect(2, "has no case `last`");
    let own = project.check(&["task", "--", "task/data/2/b"]);
    assert_eq!((own.stdout(), own.errors().len()), ("h=7\nsum 13\n", 0));
}

#[test]
fn a_folder_is_found_wherever_the_project_lies_and_two_versions_are_not_guessed_between() {
    let project = task("['src/*.cu']", TASK)
        .file("task/starter/src/a.cu", "// TODO")
        .file("class/wrapped/lab/src/a.cu", good())
        .file("class/wrapped/lab/backup/src/a.cu", "old")
        .file("class/loose/a-1.cu", good())
        .file("class/twice/one/src/a.cu", good())
        .file("class/twice/two/src/a.cu", "other");
    project.grade("class", &[]).expect(3, "could be any of one/src, two/src");
    assert_eq!(project.scores(), "loose=10 twice= wrapped=10");
    let chosen = "format: 1\nstudents: { twice: { files: { 'src/*.cu': one } } }";
    project
        .file("out/overrides.yaml", chosen)
        .grade("class", &[])
        .expect(0, "twice: no score -> 10");
}
