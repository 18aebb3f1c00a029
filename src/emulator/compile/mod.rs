//! The back end for hot kernels: a whole thread block becomes C++, which g++ makes into vector code.
//!
//! | Part | Its job |
//! |---|---|
//! | `graph` | Inlines the calls that it can, and orders the basic blocks |
//! | `values` | Splits registers into values, and finds where those are live |
//! | `shapes` | Finds what is the same in a warp's lanes, what rises with them, and where they part |
//! | `formula` | Writes what each step computes, mostly from its primitives |
//! | `emit` | Writes a function for each region between barriers |
//! | `accelerator` | Decides when a kernel is worth compiling, and loads the result |
//!
//! The code does only what is usual. For the rest it asks the device, or gives the block up.

mod accelerator;
pub mod compiler;
mod emit;
mod formula;
mod graph;
pub mod program;
mod shapes;
mod values;

pub use self::accelerator::{Accelerator, Candidate, Policy};
use self::compiler::Vectors;
use self::program::{Layout, Program};
use super::ir::KernelCode;

/// The C++ for a kernel that is launched with blocks of this size. `None` if it is too large.
pub(super) fn translate(
    kernel: &KernelCode,
    block: [u32; 3],
    vectors: Vectors,
) -> Option<(String, Program)> {
    emit::translate(kernel, Layout::of(block), vectors.lanes())
}
