//! Makes a kernel ready to run: `lower` builds its basic blocks, and a back end compiles each one.

pub mod code;
pub mod library;
mod lower;
pub mod machine;
pub mod registers;
pub mod step;

use self::code::{BasicBlock, CompiledSteps, KernelCode};
use self::library::{Id, Library};

pub type BackEnd = fn(&BasicBlock) -> CompiledSteps;

/// The error names what we cannot run.
pub fn kernel(library: &Library, entry: Id, back_end: BackEnd) -> Result<KernelCode, String> {
    let mut kernel = lower::kernel(library, entry)?;
    for block in &mut kernel.blocks {
        block.compiled = back_end(block);
    }
    Ok(kernel)
}
