//! A whole class: its output folder, the staff's decisions, and the files for a gradebook.

pub mod access;
pub mod batch;
pub mod export;
pub mod marking;
pub mod migrations;
pub mod overrides;
pub mod similar;
