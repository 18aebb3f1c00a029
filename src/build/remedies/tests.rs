use super::*;
use crate::assignment::{BuildOptions, Layout};
use crate::cuda::arch::Arch;
use crate::evidence::{Build, BuildOutcome, Location, SourceFile};
use crate::intake::SubmittedFile;

/// Calls `judge` as if the compiler had stopped with `message` at a program of one line.
fn after<T>(line: &str, message: &str, judge: impl FnOnce(&Context, &mut Build) -> T) -> T {
    let source = SourceFile { name: "a.cu".into(), text: line.into() };
    let file = SubmittedFile {
        source,
        role: "a.cu".into(),
        place: None,
        compiled: true,
        appended_to: None,
    };
    let submission = &Submission { files: vec![file], ..Submission::default() };
    let stage = &Stage::new(submission, &BuildOptions::default(), Layout::Flat).unwrap();
    let mut build = Build::new("default", BuildOutcome::Rejected);
    let token = line.split(':').next().map(String::from);
    let location = Some(Location { file: "a.cu".into(), line: 1 });
    build.diagnostics.push(Diagnostic { location, token, ..Diagnostic::error(message) });
    let plan = &Plan::new(&[], Arch(75));
    judge(&Context { plan, stage, submission, has_command: false }, &mut build)
}

fn member(scope: &str, name: &str) -> String {
    format!("namespace \"{scope}\" has no member \"{name}\"")
}

fn unknown(name: &str) -> String {
    format!("identifier \"{name}\" is undefined")
}

fn header(name: &str) -> String {
    format!("{name}: No such file or directory")
}

#[test]
fn what_an_earlier_cuda_had_is_brought_back_with_advice_and_a_slip_is_not() {
    let edges = "argument of type \"int\" is incompatible with \"const cudaGraphEdgeData *\"";
    for (line, message, expected) in [
        ("", unknown("cudaThreadSetLimit"), "cudaThreadSetLimit cudaDeviceSetLimit"),
        (
            "",
            "function \"__any\" was declared deprecated".into(),
            "__any __any_sync(0xffffffff, ...)",
        ),
        ("", unknown("umul24"), "umul24 __umul24"),
        ("", unknown("cudaMemAdvise_v2"), "cudaMemAdvise_v2 cudaMemAdvise"),
        ("texture<int> t;", "texture is not a template".into(), "texture<...> cudaTextureObject_t"),
        ("texture = 1;", unknown("texture"), ""),
        (
            "cudaGraphGetEdges(",
            edges.into(),
            "cudaGraphGetEdges(..., count) cudaGraphGetEdges(..., nullptr, count)",
        ),
        ("", header("sm_11_atomic_functions.h"), "sm_11_atomic_functions.h "),
        ("using namespace cub;", unknown("Sum"), "cub::Sum cuda::std::plus<>"),
        ("", unknown("Sum"), ""),
        ("", member("cub", "Summ"), ""),
        ("", member("thrust", "tie"), "thrust::tie #include <thrust/tuple.h>"),
        ("", member("thrust", "redcue"), ""),
        ("using namespace thrust;", unknown("count"), ""),
    ] {
        let advice = after(line, &message, |context, build| {
            let next = Plan::amended(context, build, false);
            assert_eq!(next.is_some(), !expected.is_empty(), "{message}");
            build.removed_apis.pop().map(|api| format!("{} {}", api.name, api.replacement))
        });
        assert_eq!(advice.unwrap_or_default(), expected);
    }
}

#[test]
fn an_addition_is_made_once_and_only_for_a_build_that_failed() {
    let symbol = |name: &str| format!("undefined reference to `{name}'");
    for (message, expected) in [
        (symbol("omp_get_wtime"), Some(Change::Flag("-Xcompiler=-fopenmp"))),
        (symbol("cublasLtCreate"), Some(Change::Library("cublasLt"))),
        (symbol("cuBoid(int)"), None),
        (member("std", "span"), Some(Change::Flag("-std=c++20"))),
        ("#error Thrust requires at least C++17.".into(), Some(Change::Flag("-std=c++17"))),
        (header("helper_cuda.h"), Some(Change::StandIns)),
    ] {
        after("", &message, |context, build| {
            assert_eq!(find(&build.diagnostics[0], context).find_map(|one| one.change), expected);
            assert_eq!(Plan::amended(context, build, true), None);
            let next = Plan::amended(context, build, false);
            assert_eq!(next.is_some(), expected.is_some(), "{message}");
            let plan = next.as_ref().unwrap_or(context.plan);
            let again = Context { plan, ..*context };
            assert_eq!(Plan::amended(&again, build, false), None);
        });
    }
}

#[test]
fn another_kind_of_code_is_tried_only_for_what_it_could_mend() {
    let scope = "name followed by \"::\" must be a class or namespace name";
    for (line, message, expected) in [
        ("", "Unresolved extern function 'twice'", Some((75, true))),
        ("", "Feature 'elect' requires .target sm_90 or higher", Some((90, false))),
        ("", "Feature 'new' requires .target sm_999 or higher", None),
        ("", &unknown("__reduce_add_sync"), Some((80, false))),
        ("wmma::precision::tf32 x;", scope, Some((80, false))),
        ("sdt::cout << 1;", scope, None),
    ] {
        let archs = [75, 80, 90].map(Arch);
        let next = after(line, message, |context, build| Plan::retargeted(context, build, &archs));
        assert_eq!(next.map(|plan| (plan.arch.0, plan.is_separate)), expected, "{line} {message}");
    }
}

#[test]
fn only_what_cuda_lost_or_this_machine_lacks_is_excused() {
    for (message, expected) in [
        (member("cub", "LaneId"), Some("uses `cub::LaneId` at a.cu:1, which has been removed")),
        (member("thrust", "optional"), Some("use `cuda::std::optional` instead")),
        (header("thrust/async/copy.h"), Some("par_nosync")),
        (header("cudnn.h"), Some("NVIDIA's cudnn.h")),
        (header("helper_math.h"), Some("build.include")),
        (header("format"), Some("<format>")),
        ("Could NOT find MPI (missing: it)".into(), Some("package MPI,")),
        (member("cub", "LaneIds"), None),
        (header("thrust/device_vektor.h"), None),
        (header("format.h"), None),
        (unknown("sdkFindFilePath"), None),
    ] {
        let reason = after("", &message, |context, build| excuse(&build.diagnostics[0], context));
        let reason = reason.map(|reason| reason.to_string());
        let fits = reason.as_ref().map(|text| expected.is_some_and(|part| text.contains(part)));
        assert_eq!(fits, expected.map(|_| true), "{message}: {reason:?}");
    }
}
