//! Small stand-ins for the headers of NVIDIA's samples, which course notes take for part of CUDA.

use anyhow::Result;

use super::stage::{OWN_FOLDER, Stage};

const FOLDER: &str = "stand-ins";
pub(super) const HEADERS: [(&str, &str); 6] = [
    ("cutil.h", include_str!("cutil.h")),
    ("cutil_inline.h", include_str!("cutil.h")),
    ("helper_cuda.h", include_str!("helper_cuda.h")),
    ("helper_functions.h", include_str!("helper_functions.h")),
    ("helper_string.h", include_str!("helper_string.h")),
    ("helper_timer.h", include_str!("helper_timer.h")),
];

/// How to get the real headers.
pub(super) const REMEDY: &str = "it comes with NVIDIA's CUDA samples: put its header beside the \
    source, or name its folder under `build.include` in the assignment";

/// Gives the flag that finds them. It comes after every other folder, so real headers win.
pub(super) fn install(stage: &Stage) -> Result<String> {
    for (name, text) in HEADERS {
        stage.add(&format!("{FOLDER}/{name}"), text)?;
    }
    Ok(format!("-Xcompiler=-idirafter{OWN_FOLDER}/{FOLDER}"))
}
