//! Recognises code that was right for an earlier CUDA, from the compiler's complaints about it.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::stage::{OWN_FOLDER, Stage};
use super::{cccl, thrust_headers};
use crate::cuda::arch::Arch;
use crate::evidence::{Build, Diagnostic, Location, RemovedApi, Unobserved};
use crate::intake::Submission;

pub(super) const HEADER: &str =
    concat!(include_str!("legacy.h"), include_str!("references.h"), include_str!("cccl.h"));

const WAIT_IN_A_KERNEL: &str = "calling a __host__ function(\"cudaDeviceSynchronize\")";

/// The fields that `cudaDeviceProp` lost, with the attributes that still give them.
const PROPERTIES: &[(&str, &str)] = &[
    ("clockRate", "ClockRate"),
    ("memoryClockRate", "MemoryClockRate"),
    ("computeMode", "ComputeMode"),
    ("deviceOverlap", "GpuOverlap"),
    ("kernelExecTimeoutEnabled", "KernelExecTimeout"),
    ("maxTexture1DLinear", "MaxTexture1DLinearWidth"),
    ("singleToDoublePrecisionPerfRatio", "SingleToDoublePrecisionPerfRatio"),
    ("cooperativeMultiDeviceLaunch", "CooperativeLaunch"),
];

/// Headers that are gone. What they declared is now declared elsewhere, or by [`HEADER`].
const NEEDLESS_HEADERS: &str = "cuda_texture_types.h cuda_surface_types.h texture_fetch_functions.h \
    surface_functions.h sm_11_atomic_functions.h sm_12_atomic_functions.h sm_13_double_functions.h \
    cub/iterator/constant_input_iterator.cuh \
    cub/iterator/counting_input_iterator.cuh cub/iterator/transform_input_iterator.cuh";

/// The functions of graphs that gained a parameter for the edges' data, before their last.
const EDGE_FUNCTIONS: &str = "cudaGraphAddDependencies cudaGraphRemoveDependencies cudaGraphGetEdges \
    cudaGraphNodeGetDependencies cudaGraphNodeGetDependentNodes";

/// The functions that CUDA 12 also had with `_v2` after their names.
const VERSIONED_FUNCTIONS: &str =
    "cudaGetDeviceProperties cudaEventElapsedTime cudaMemPrefetchAsync cudaMemAdvise";

/// What lets a program build although it uses something that was removed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remedy {
    /// The macro that turns on a part of [`HEADER`].
    Define(&'static str),
    EmptyHeader(&'static str),
    ThrustHeader(&'static str),
    OldCpp,
}

impl Remedy {
    /// Gives the compiler's flag for it.
    pub fn install(self, stage: &Stage) -> Result<String> {
        match self {
            Remedy::Define(name) => Ok(format!("-D{name}")),
            Remedy::ThrustHeader(name) => {
                // The flag also reaches the program's C files.
                let text = format!("#ifdef __CUDACC__\n#include <thrust/{name}.h>\n#endif\n");
                Ok(format!("--pre-include={}", stage.add(&format!("wanted/{name}.h"), text)?))
            }
            Remedy::OldCpp => Ok("-std=c++03".to_owned()),
            Remedy::EmptyHeader(name) => {
                stage.add(&format!("removed/{name}"), "")?;
                Ok(format!("-Xcompiler=-idirafter{OWN_FOLDER}/removed"))
            }
        }
    }
}

pub(super) struct RemovedApiUse {
    pub api: RemovedApi,
    pub remedy: Remedy,
}

/// Finds the removed APIs among the diagnostics, and drops the warnings that only repeat that.
pub(super) fn recognize(
    diagnostics: &mut Vec<Diagnostic>,
    submission: &Submission,
    stage: &Stage,
) -> Vec<RemovedApiUse> {
    let mut all = Vec::new();
    diagnostics.retain(|diagnostic| {
        let line = diagnostic.location.as_ref().and_then(|at| source_line(submission, at));
        let line = line.unwrap_or_default();
        let defined = identify(&diagnostic.message, line)
            .or_else(|| cccl::restored(diagnostic, submission))
            .map(|(name, replacement, part)| (name, replacement, Remedy::Define(part)));
        let found = defined
            .or_else(|| needless_header(stage.absent_header(diagnostic)?))
            .or_else(|| thrust_header(diagnostic, submission))
            .or_else(|| old_macro(&diagnostic.message, line));
        let Some((name, replacement, remedy)) = found else {
            return true;
        };
        all.push(RemovedApiUse {
            api: RemovedApi {
                name,
                replacement,
                location: diagnostic.location.clone().filter(|_| !diagnostic.is_in_harness),
            },
            remedy,
        });
        diagnostic.is_error
    });
    all
}

fn needless_header(missing: &str) -> Option<(String, String, Remedy)> {
    let header = NEEDLESS_HEADERS.split_whitespace().find(|header| *header == missing)?;
    Some((header.to_owned(), String::new(), Remedy::EmptyHeader(header)))
}

fn thrust_header(error: &Diagnostic, submission: &Submission) -> Option<(String, String, Remedy)> {
    let (name, header) = thrust_headers::wanted(error, submission)?;
    let line = format!("#include <thrust/{header}.h>");
    Some((format!("thrust::{name}"), line, Remedy::ThrustHeader(header)))
}

/// Before C++11, a macro could put its parameter right after a string, as in `"error: "text`. Many
/// courses' starter code still does. On the line itself, the same thing is a missing comma.
fn old_macro(message: &str, line: &str) -> Option<(String, String, Remedy)> {
    static NAME_AFTER_STRING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(?:[^"]*"(?:\\.|[^"\\])*")+[A-Za-z_]"#).expect("a valid pattern")
    });
    (message == "user-defined literal operator not found" && !NAME_AFTER_STRING.is_match(line))
        .then(|| (r#""text"name"#.to_owned(), r#""text" name"#.to_owned(), Remedy::OldCpp))
}

/// Why a failed build is not the student's fault, if it needs what nothing can bring back.
pub(super) fn lost(build: &Build, may_launch_from_kernels: bool) -> Option<Unobserved> {
    let error = build.first_error()?;
    let says = |words: &str| error.message.starts_with(words);
    let (name, advice) = if may_launch_from_kernels && says(WAIT_IN_A_KERNEL) {
        let advice = "move what follows it into a new kernel, and launch that in its place with \
                      `<<<blocks, threads, 0, cudaStreamTailLaunch>>>`";
        ("`cudaDeviceSynchronize` in a kernel".to_owned(), advice.to_owned())
    } else if let Some(field) = ["memoryType", "isManaged"]
        .into_iter()
        .find(|field| says(&format!("class \"cudaPointerAttributes\" has no member \"{field}\"")))
    {
        (format!("`cudaPointerAttributes::{field}`"), "test the field `type` instead".to_owned())
    } else if error.message.contains("Attempt to use an extended __device__ lambda") {
        let advice = "write `__host__ __device__` in the lambda; if it calls a `__device__` \
                      function, give its return type instead, as in `[] __device__ (int x) -> int`";
        let name = "Thrust's support for a `__device__` lambda with no return type";
        (name.to_owned(), advice.to_owned())
    } else {
        let (name, replacement) = cccl::lost(error)?;
        (format!("`{name}`"), format!("use {replacement} instead"))
    };
    let place = error.location.as_ref().map(|at| format!(" at {}:{}", at.file, at.line));
    Some(Unobserved::Unsupported(format!(
        "the program uses {name}{}, which has been removed from CUDA; {advice}",
        place.unwrap_or_default()
    )))
}

fn source_line<'a>(submission: &'a Submission, at: &Location) -> Option<&'a str> {
    let file = submission.files.iter().find(|file| file.source.name == at.file)?;
    file.source.text.lines().nth(at.line as usize - 1)
}

fn identify(message: &str, line: &str) -> Option<(String, String, &'static str)> {
    static FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
        let thread = "cudaThread(?:Synchronize|Exit|[SG]etLimit|[SG]etCacheConfig)";
        let warp = "__shfl(?:_up|_down|_xor)?|__any|__all|__ballot";
        Regex::new(&format!(r#"\b({thread}|{warp})[("].*(?:undefined|deprecated)"#))
            .expect("a valid pattern")
    });
    if let Some((_, [name])) = FUNCTION.captures(message).map(|found| found.extract()) {
        return Some(match name.strip_prefix("cudaThread") {
            Some("Exit") => (name.into(), "cudaDeviceReset".into(), "CUGRADE_THREAD_FUNCTIONS"),
            Some(rest) => (name.into(), format!("cudaDevice{rest}"), "CUGRADE_THREAD_FUNCTIONS"),
            None => {
                (name.into(), format!("{name}_sync(0xffffffff, ...)"), "CUGRADE_WARP_FUNCTIONS")
            }
        });
    }
    static INTRINSIC: LazyLock<Regex> = LazyLock::new(|| {
        let names = "u?mul24|mulhi|u?int_as_float|float_as_u?int";
        Regex::new(&format!(r#"^identifier "({names})" is undefined"#)).expect("a valid pattern")
    });
    if let Some((_, [name])) = INTRINSIC.captures(message).map(|found| found.extract()) {
        return Some((name.into(), format!("__{name}"), "CUGRADE_INTRINSICS"));
    }
    let unknown = message.strip_prefix("identifier \"");
    if let Some(name) = unknown.and_then(|rest| rest.strip_suffix("_v2\" is undefined"))
        && VERSIONED_FUNCTIONS.split_whitespace().any(|known| known == name)
    {
        return Some((format!("{name}_v2"), name.into(), "CUGRADE_VERSIONED_FUNCTIONS"));
    }
    // This is a part of its own, since many programs define a `saturate` themselves.
    if message.starts_with("identifier \"saturate\" is undefined") {
        return Some(("saturate".into(), "__saturatef".into(), "CUGRADE_SATURATE"));
    }
    if message.starts_with("too few arguments") && line.contains("cuCtxCreate") {
        let call = |more| format!("cuCtxCreate(&context, {more}flags, device)");
        return Some((call(""), call("nullptr, "), "CUGRADE_CONTEXTS"));
    }
    if message.starts_with("argument of type") && message.ends_with("cudaGraphEdgeData *\"") {
        let mut names = EDGE_FUNCTIONS.split_whitespace();
        // A call over several lines may not be named on this one.
        let name = names.clone().find(|name| line.contains(name)).or_else(|| names.next())?;
        let (old, new) = (format!("{name}(..., count)"), format!("{name}(..., nullptr, count)"));
        return Some((old, new, "CUGRADE_GRAPH_EDGES"));
    }
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(?:identifier ")?(texture|surface)(?:" is undefined| is not a template)"#)
            .expect("a valid pattern")
    });
    if let Some(found) =
        REFERENCE.captures(message).filter(|_| line.is_empty() || line.contains('<'))
    {
        let (object, definition) = match &found[1] {
            "texture" => ("Texture", "CUGRADE_TEXTURE_REFERENCES"),
            _ => ("Surface", "CUGRADE_SURFACE_REFERENCES"),
        };
        return Some((format!("{}<...>", &found[1]), format!("cuda{object}Object_t"), definition));
    }
    if message.starts_with("no suitable constructor") && message.ends_with("to \"cudaMemLocation\"")
    {
        let location = "cudaMemLocation{cudaMemLocationTypeDevice, device}";
        let (name, before, after) = match line.contains("cudaMemAdvise") {
            true => (
                "cudaMemAdvise(pointer, bytes, advice, device)",
                "cudaMemAdvise(pointer, bytes, advice",
                "",
            ),
            false => (
                "cudaMemPrefetchAsync(pointer, bytes, device)",
                "cudaMemPrefetchAsync(pointer, bytes",
                ", 0",
            ),
        };
        return Some((
            name.into(),
            format!("{before}, {location}{after})"),
            "CUGRADE_DEVICE_NUMBERS",
        ));
    }
    let field = message.strip_prefix("class \"cudaDeviceProp\" has no member ")?.trim_matches('"');
    let (_, attribute) = PROPERTIES.iter().find(|(name, _)| *name == field)?;
    let replacement = format!("cudaDeviceGetAttribute(&value, cudaDevAttr{attribute}, device)");
    Some((format!("cudaDeviceProp::{field}"), replacement, "CUGRADE_DEVICE_PROPERTIES"))
}

/// Flags without those that choose an architecture, and the first architecture they chose.
pub(super) fn split_arch(flags: &[String]) -> (Vec<String>, Option<Arch>) {
    const OPTIONS: [&str; 6] =
        ["-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"];
    let (mut kept, mut arch) = (Vec::new(), None);
    let mut words = flags.iter().flat_map(|flag| flag.split_whitespace());
    while let Some(word) = words.next() {
        let (option, value) =
            word.split_once('=').map_or((word, None), |(option, value)| (option, Some(value)));
        if OPTIONS.contains(&option) {
            let value = value.or_else(|| words.next()).unwrap_or_default();
            arch = arch.or_else(|| value.split(['=', ',']).find_map(|part| part.parse().ok()));
        } else {
            kept.push(word.to_owned());
        }
    }
    (kept, arch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn architecture_flags_are_taken_out_in_each_spelling() {
        for spelling in ["-arch=sm_30", "-arch sm_30", "-gencode arch=compute_30,code=sm_30"] {
            let flags = ["-O2".to_owned(), spelling.to_owned()];
            assert_eq!(split_arch(&flags), (vec!["-O2".to_owned()], Some(Arch(30))));
        }
        assert_eq!(split_arch(&["-arch=native".to_owned()]), (vec![], None));
    }
}
