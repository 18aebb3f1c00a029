//! A GPU architecture, such as `sm_75`.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

/// The compute capability times ten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Arch(pub u32);

impl Default for Arch {
    /// The oldest that CUDA 13 targets.
    fn default() -> Arch {
        Arch(75)
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Arch, String> {
        let digits = text.strip_prefix("sm_").or_else(|| text.strip_prefix("compute_"));
        let number = digits.and_then(|digits| digits.parse().ok());
        number
            .map(Arch)
            .ok_or_else(|| format!("`{text}` is not an architecture; write one like `sm_75`"))
    }
}

impl TryFrom<String> for Arch {
    type Error = String;

    fn try_from(text: String) -> Result<Arch, String> {
        text.parse()
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "sm_{}", self.0)
    }
}
