//! An autograder for CUDA coursework. The interface is the `cugrade` command; see its README.
//!
//! Data flows one way: `intake`, `build`, `device`, `evidence`, `rules`, `grading`, `report`,
//! `render`.

mod assignment;
mod build;
mod cli;
mod cpu;
mod device;
mod evidence;
mod files;
mod grading;
mod intake;
mod invalid;
mod occupancy;
mod render;
mod report;
mod rules;
mod sandbox;
mod scratch;
mod source;
mod toolkit;
mod workbench;
mod yaml;

fn main() -> std::process::ExitCode {
    cli::main()
}
