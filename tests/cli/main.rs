//! Tests of the real binary, as a user would run it.

mod assignments;
mod authoring;
mod building;
mod builtin;
mod cache;
mod causes;
mod ci;
mod class;
mod classroom;
mod cpu_device;
mod export;
mod given_code;
mod intake;
mod large;
mod last_output;
mod limits;
mod manual;
mod notebooks;
mod overrides;
mod pages;
mod pasted_code;
mod profile;
mod projects;
mod recorded;
mod recovery;
mod running;
mod sandbox;
mod sharing;
mod slurm;
mod stored;
#[path = "../support/mod.rs"]
mod support;
mod toolkit;
mod trust;
mod unruly;
mod unwritten;
