//! For `compile-error`: more shared or constant memory than CUDA allows. ptxas gives no line for
//! this, and counts in hexadecimal.

use super::Finding;
use super::compile_error::RULE;
use crate::cuda::source::syntax::Syntax;
use crate::evidence::{Diagnostic, Location, ProblemKind, unqualified};
use crate::util::words::amount;

pub(super) fn explain(error: &Diagnostic, syntax: &Syntax) -> Option<Finding> {
    let problem = error.problem();
    let [kernel @ .., used, most] = problem.parts_if(ProblemKind::OversizedDeviceArrays) else {
        return None;
    };
    let bytes = |size: &str| u64::from_str_radix(size, 16).ok().map(amount);
    let (kernel, used, most) = (kernel.first().copied(), bytes(used)?, bytes(most)?);
    let (keyword, message, help) = match kernel {
        Some(kernel) => (
            "__shared__",
            format!(
                "the kernel `{kernel}` uses too much shared data: {used} bytes, and the limit is {most}"
            ),
            "make its `__shared__` arrays smaller; they need hold only one block's part of the data, \
             such as one tile",
        ),
        None => (
            "__constant__",
            format!(
                "the program uses too much constant data: {used} bytes, and the limit is {most}"
            ),
            "write `__device__` instead of `__constant__` for the largest array; \
             `cudaMemcpyToSymbol` still fills it",
        ),
    };

    let lines = syntax.code_lines();
    let declaring = lines.iter().filter(|line| {
        !line.is_skipped && line.code.contains(keyword) && !line.code.contains("extern")
    });
    // An array of another kernel is no part of this one's total.
    let name = kernel.map(unqualified);
    let launched = |name: &str| syntax.calls.iter().any(|call| call.is_launch && call.name == name);
    let is_in_another_kernel = |at: &Location| {
        syntax.functions.iter().any(|function| {
            (function.file == at.file && function.lines.contains(&at.line))
                && name.is_some_and(|name| name != function.name)
                && launched(&function.name)
        })
    };
    let places: Vec<&Location> =
        declaring.map(|line| &line.location).filter(|at| !is_in_another_kernel(at)).collect();
    Some(RULE.finding(message).at_each(&places, "declared here").help(help))
}
