//! Makes a kernel ready to run: `lower` builds its basic blocks, and a back end compiles each one.

use super::exec::code::{BasicBlock, CompiledSteps, KernelCode};
use super::library::{Id, Library};
use super::lower;

pub type BackEnd = fn(&BasicBlock) -> CompiledSteps;

/// The error names what we cannot run.
pub fn kernel(library: &Library, entry: Id, back_end: BackEnd) -> Result<KernelCode, String> {
    let mut kernel = lower::kernel(library, entry)?;
    for block in &mut kernel.blocks {
        block.compiled = back_end(block);
    }
    Ok(kernel)
}
