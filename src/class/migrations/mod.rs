//! Opens what earlier versions stored. Each stored shape has a number, and the steps from one number
//! to the next are all here, so the rest of the code reads only the present shapes.
//!
//! Adding a field that has a default needs no new number. Anything else does, with a step here and
//! a fixture that the version before it made.

pub mod evidence;
pub mod folder;

use serde_json::Value;

/// The number of a file's shape. The earliest files have none.
fn format_of(stored: &Value) -> u64 {
    stored["format"].as_u64().unwrap_or(1)
}
