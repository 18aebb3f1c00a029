//! Plumbing that knows nothing of CUDA or of grading.

pub mod cache;
pub mod files;
#[cfg(test)]
pub mod fuzz;
pub mod graph;
pub mod interrupt;
pub mod invalid;
pub mod patterns;
pub mod scratch;
pub mod words;
pub mod yaml;
