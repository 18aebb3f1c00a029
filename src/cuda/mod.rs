//! What cugrade knows of CUDA itself: the language, PTX, the compiler, and each GPU's limits and speed.

pub mod model;
pub mod occupancy;
pub mod ptx;
pub mod source;
pub mod toolkit;
