//! The checks that a rubric can name, with their parameters. `grading` carries them out.

use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_yaml::Value;

use super::Expectation;
use super::text::{OneOrMany, one_or_many};

type ParameterError = serde_path_to_error::Error<serde_yaml::Error>;

macro_rules! checks {
    ($($name:literal => $variant:ident($parameters:ty),)*) => {
        #[derive(Clone, Debug)]
        pub enum Check {
            $($variant($parameters),)*
        }

        impl Check {
            pub const NAMES: &[&str] = &[$($name),*];

            pub(super) fn schema(name: &str, generator: &mut SchemaGenerator) -> Option<Schema> {
                match name {
                    $($name => Some(<$parameters>::json_schema(generator)),)*
                    _ => None,
                }
            }

            /// `None` if there is no check of that name.
            pub(super) fn parse(name: &str, with: Value) -> Option<Result<Check, ParameterError>> {
                match name {
                    $($name => Some(parameters(with).map(Check::$variant)),)*
                    _ => None,
                }
            }
        }
    };
}

checks! {
    "compiles" => Compiles(Compiles),
    "resources" => Resources(Resources),
    "output" => Output(Box<Expectation>),
    "computes-on-gpu" => ComputesOnGpu(NoParameters),
    "synchronizes" => Synchronizes(NoParameters),
    "frees-memory" => FreesMemory(FreesMemory),
    "no-findings" => NoFindings(NoFindings),
    "checker" => Checker(Checker),
    "handles-errors" => HandlesErrors(NoParameters),
    "occupancy" => Occupancy(Occupancy),
    "coalesces" => Coalesces(Coalesces),
    "speed" => Speed(Speed),
    "uses" => Uses(Uses),
    "block-size" => BlockSize(BlockSize),
    "forbids" => Forbids(Forbids),
    "grid-stride" => GridStride(GridStride),
    "deferred" => Deferred(NoParameters),
}

impl Check {
    pub fn judges_output(&self) -> bool {
        matches!(self, Check::Output(_) | Check::Checker(_))
    }

    pub fn needs_a_run(&self) -> bool {
        !matches!(self, Check::Compiles(_) | Check::Resources(_) | Check::Deferred(_))
    }
}

fn parameters<T: DeserializeOwned>(with: Value) -> Result<T, ParameterError> {
    serde_path_to_error::deserialize(with)
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoParameters {}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Compiles {
    pub max_warnings: Option<usize>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Resources {
    /// Without it, every kernel that the student wrote is judged.
    pub kernel: Option<String>,
    pub max_registers: Option<u64>,
    pub max_shared_bytes: Option<u64>,
    pub max_constant_bytes: Option<u64>,
    pub max_stack_bytes: Option<u64>,
    pub max_spill_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct FreesMemory {
    /// Whether `cudaDeviceReset` counts as freeing what it releases.
    pub reset_frees: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoFindings {
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany")]
    pub rules: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Checker {
    /// A program or script in the assignment's folder. It prints `pass` or `fail`, then any advice.
    pub program: PathBuf,
    /// The files that the student's program writes, which the checker finds under `output/`.
    #[serde(default)]
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Occupancy {
    /// Without it, every kernel that the student wrote is judged.
    pub kernel: Option<String>,
    /// From 0 to 1.
    pub min: f64,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Coalesces {
    /// Without it, every kernel that the student wrote is judged.
    pub kernel: Option<String>,
    /// From 0 to 1, for each line that uses global memory.
    pub min_efficiency: f64,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Speed {
    pub measure: Measure,
    /// Up to this many times the solution's time earns all the points.
    pub full_at: f64,
    /// From there the points fall in a straight line, to none at this ratio.
    pub zero_at: f64,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    Kernels,
    Transfers,
    Total,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Uses {
    pub technique: Technique,
    /// Without it, every kernel that the student wrote is judged.
    pub kernel: Option<String>,
    /// For shared memory: whether the launch must size it.
    #[serde(default)]
    pub dynamic: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Technique {
    SharedMemory,
    Atomics,
    Barriers,
    ManagedMemory,
    Prefetching,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BlockSize {
    /// Without it, every kernel that the student wrote is judged.
    pub kernel: Option<String>,
    /// A number, or a sweep's `{name}`.
    #[schemars(with = "serde_json::Value")]
    pub threads: Value,
}

impl BlockSize {
    pub fn threads_for(&self, case: &super::Case) -> Option<u64> {
        self.threads.as_u64().or_else(|| case.fill_in(self.threads.as_str()?).parse().ok())
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Forbids {
    /// Runtime calls, and the libraries `thrust`, `cub`, `cublas`, `curand` and so on.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany")]
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GridStride {
    /// Without it, every kernel that the student wrote is judged.
    pub kernel: Option<String>,
}
