//! What only a device that watches every access can see. Sites are those of the trace.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    EarlyUse(EarlyUse),
}

impl Fault {
    pub fn sites_mut(&mut self) -> Vec<&mut usize> {
        match self {
            Fault::EarlyUse(early) => {
                early.launch.iter_mut().chain(&mut early.copy).chain([&mut early.site]).collect()
            }
        }
    }
}

/// Something used memory while a kernel or copy that also uses it was unfinished.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EarlyUse {
    pub launch: Option<usize>,
    /// The asynchronous copy that was unfinished, if that is what was to write the memory.
    pub copy: Option<usize>,
    pub user: User,
    pub site: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum User {
    HostRead,
    HostWrite,
    /// A copy in another stream, from this memory or into it.
    CopyOut,
    CopyIn,
}
