//! Signs that a kernel's results do not all reach the host. A GPU lets each of them pass.
//!
//! A site that is given as a number is an index into the trace's sites.

use serde::{Deserialize, Serialize};

use super::Site;

/// Something odd about how one launch used one buffer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BufferNote {
    pub kernel: String,
    pub launch: usize,
    /// This is absent for a `__device__` variable.
    pub allocation: Option<usize>,
    pub oddity: BufferMisuse,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BufferMisuse {
    /// Nothing ever read what any launch of this kernel wrote.
    Unread { overwritten_by: Option<usize> },
    /// The grid has threads for only `covered` columns and rows of an array that has `wanted`.
    ShortGrid { wanted: [u64; 2], covered: [u64; 2], slip: GridSlip, copy: Option<usize> },
    /// The kernel's furthest access ends where the rows would if they had no padding.
    IgnoredPitch { furthest: Site, pitch: u64, row_bytes: u64 },
}

/// Why a grid is too small. The likeliest reasons come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GridSlip {
    RoundedDown,
    Swapped,
    /// No usual slip explains it, so it may well be meant, as in a step of a reduction.
    Unknown,
}
