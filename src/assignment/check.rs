//! The checks that a rubric can name, with their parameters. `grading` carries them out.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_yaml::Value;

use super::Expectation;
use super::text::one_or_many;

type ParameterError = serde_path_to_error::Error<serde_yaml::Error>;

macro_rules! checks {
    ($($name:literal => $variant:ident($parameters:ty),)*) => {
        #[derive(Clone, Debug)]
        pub enum Check {
            $($variant($parameters),)*
        }

        impl Check {
            pub const NAMES: &[&str] = &[$($name),*];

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
}

fn parameters<T: DeserializeOwned>(with: Value) -> Result<T, ParameterError> {
    serde_path_to_error::deserialize(with)
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoParameters {}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Compiles {
    pub max_warnings: Option<usize>,
}

#[derive(Clone, Debug, Default, Deserialize)]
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

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct FreesMemory {
    /// Whether `cudaDeviceReset` counts as freeing what it releases.
    pub reset_frees: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoFindings {
    #[serde(deserialize_with = "one_or_many")]
    pub rules: Vec<String>,
}
