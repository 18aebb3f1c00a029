//! Tests of the real binary, as a user would run it.

mod assignments;
mod authoring;
mod building;
mod builtin;
mod ci;
mod class;
mod cpu_device;
mod recorded;
mod running;
mod sandbox;
mod support;
