//! The form in which kernels run: `lower` builds basic blocks of steps, and a back end compiles
//! each.

mod code;
pub mod library;
mod lower;
pub mod machine;
pub mod primitive;
mod registers;
mod step;

pub use self::code::*;
use self::library::{Id, Library};
pub use self::registers::*;
pub use self::step::*;

/// Fills in each basic block's compiled steps. It may add registers of its own.
pub type BackEnd = fn(&mut KernelCode);

/// Translates a kernel and the functions that it calls. The error names what we cannot run.
pub fn kernel(library: &Library, entry: Id, back_end: BackEnd) -> Result<KernelCode, String> {
    let mut kernel = lower::kernel(library, entry)?;
    back_end(&mut kernel);
    Ok(kernel)
}
