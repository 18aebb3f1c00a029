//! What is done to a run in order to learn about the program.

use serde::{Deserialize, Serialize};

use super::{Wire, WireType};

records! {
    /// The CPU device does these itself. On a GPU the shim does, and reads them from a file.
    #[derive(Default, Serialize, Deserialize)]
    Experiments {
        /// Every launch succeeds and does nothing.
        skips_kernels: bool,
        /// The symbols of the kernels to launch with fewer blocks.
        shrunk_kernels: Vec<String>,
        /// The kind of message whose call must fail, and which of those calls, counting from 1.
        failing_kind: Option<u32>,
        failing_nth: u64,
    }
}
