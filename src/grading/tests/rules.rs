//! What the rules find in a run.

use serde_json::json;

use super::builder::{Program, errors, evidence, grade};
use crate::evidence::{CallCoverage, Ending, Limit, Status};

#[track_caller]
fn assert_errors(program: Program, wanted: &[&str]) {
    let report =
        grade("rubrics: [{ uses: runs, points: 1 }]", &evidence([program.in_case("default")]));
    assert_eq!(errors(&report), wanted);
}

fn start() -> Program {
    Program::printing("").allocate()
}

#[test]
fn each_allocation_is_freed_once() {
    assert_errors(Program::correct(""), &[]);
    assert_errors(start().launch(4, 256).copy_back(), &["device-leak@1"]);
    assert_errors(Program::correct("").free().failing(Status::INVALID_VALUE), &["invalid-free@5"]);
}

#[test]
fn a_leak_is_not_held_against_a_run_that_was_cut_short_or_not_all_seen() {
    assert_errors(start().ending(Ending::Stopped(Limit::Time)), &["timeout"]);
    let mut program = start();
    program.0.trace.coverage.lose_calls(CallCoverage::Truncated);
    assert_errors(program, &[]);
}

#[test]
fn a_launch_needs_a_wait() {
    let launched = || Program::printing("").launch(4, 256);
    assert_errors(launched(), &["missing-sync@1"]);
    assert_errors(launched().call("cudaDeviceSynchronize", json!({ "wait_device": {} })), &[]);
    assert_errors(
        launched().call("cudaGetLastError", json!({ "inspect_error": { "seen": 0 } })),
        &["missing-sync@1"],
    );
}

#[test]
fn a_failed_call_explains_the_exit_that_follows_it() {
    let failed = || start().launch(4, 2048).failing(Status::INVALID_CONFIGURATION);
    assert_errors(failed().ending(Ending::Exited(1)), &["cuda-error@2"]);
    let aborted = Ending::Signalled(libc::SIGABRT);
    assert_errors(failed().ending(aborted), &["cuda-error@2"]);
    assert_errors(failed().copy_back().ending(aborted), &["cuda-error@2", "crash"]);
}

#[test]
fn each_bad_ending_has_its_rule() {
    let endings = [
        (Ending::Exited(3), "crash"),
        (Ending::Signalled(libc::SIGSEGV), "crash"),
        (Ending::Stopped(Limit::Time), "timeout"),
        (Ending::Stopped(Limit::Memory), "memory-limit"),
        (Ending::Stopped(Limit::Output), "output-limit"),
    ];
    for (ending, rule) in endings {
        assert_errors(Program::correct("").ending(ending), &[rule]);
    }
}

#[test]
fn each_fault_in_a_kernel_has_its_rule_and_explains_a_crash() {
    let kinds = [
        ("out_of_bounds", "out-of-bounds@99"),
        ("misaligned", "cuda-error@99"),
        ("stack_overflow", "stack-overflow@99"),
        ("divergence", "barrier-divergence@99"),
        ("race", "data-race@99"),
    ];
    for (kind, error) in kinds {
        assert_errors(
            Program::correct("").with_kernel_fault(kind).ending(Ending::Exited(1)),
            &[error],
        );
    }
}
