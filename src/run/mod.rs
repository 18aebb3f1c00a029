//! Runs built programs, on a GPU or on the CPU device, and turns what they did into evidence.

pub mod device;
pub mod workbench;
