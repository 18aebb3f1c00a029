//! One run of the program: what goes in, and what should come out.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{DEFAULT_NAME, Expectation, Text};

/// One run of the program.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    #[serde(default)]
    #[schemars(with = "Vec<serde_json::Value>")]
    pub args: Vec<String>,
    #[serde(default)]
    pub stdin: Text,
    /// Data files, relative to the assignment. The program finds them under the same names.
    #[serde(default)]
    pub files: Vec<PathBuf>,
    #[serde(default)]
    pub exit_code: i32,
    /// Used by each `output` rubric that expects nothing of its own.
    pub output: Option<Expectation>,
    /// Nothing of it reaches a student's report, but for the rules that it broke.
    #[serde(default)]
    pub hidden: bool,
    /// Runs only on a GPU, and only `speed` rubrics judge it.
    #[serde(default)]
    pub timed: bool,
    /// Makes one call fail. Only `handles-errors` rubrics judge such a case.
    pub fail: Option<Injection>,
    /// The one variant to run in. Without it, the case runs in each.
    pub variant: Option<String>,
    /// Runs once for each combination of these values, which replace `{name}` in `args` and `stdin`.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Vec<serde_json::Value>>")]
    pub sweep: BTreeMap<String, Vec<String>>,
    /// The name as written, before sweeps and variants made several cases of it.
    #[serde(skip)]
    pub group: String,
    /// This run's values of the sweep.
    #[serde(skip)]
    pub parameters: BTreeMap<String, String>,
    /// Where `files` are.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Injection {
    pub call: InjectedCall,
    /// Counting from 1, which is the default.
    pub nth: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InjectedCall {
    Allocation,
    Launch,
    Copy,
}

impl Case {
    /// A case with these arguments. Those that name files below the current folder bring them along.
    pub fn from_args(args: Vec<String>) -> Case {
        let files =
            args.iter().map(PathBuf::from).filter(|path| stays_inside(path) && path.is_file());
        let name = DEFAULT_NAME.to_owned();
        Case {
            group: name.clone(),
            name,
            files: files.collect(),
            args,
            folder: ".".into(),
            ..Case::default()
        }
    }

    pub fn variant_name(&self) -> &str {
        self.variant.as_deref().unwrap_or(DEFAULT_NAME)
    }

    /// Replaces each `{name}` with this run's value of the sweep.
    pub fn fill_in(&self, text: &str) -> String {
        self.parameters.iter().fold(text.to_owned(), |text, (name, value)| {
            text.replace(&format!("{{{name}}}"), value)
        })
    }

    /// One case for each of its variants and each combination of its sweep.
    pub(super) fn expand(self, variants: &[&str]) -> Vec<Case> {
        let mut cases = vec![Case { group: self.name.clone(), ..self.clone() }];
        for (parameter, values) in &self.sweep {
            let with_value = |case: &Case, value: &String| {
                let mut case =
                    Case { name: format!("{}/{parameter}={value}", case.name), ..case.clone() };
                case.parameters.insert(parameter.clone(), value.clone());
                case
            };
            cases = cases
                .iter()
                .flat_map(|case| values.iter().map(|value| with_value(case, value)))
                .collect();
        }
        if self.variant.is_none() {
            let in_variant = |case: &Case, variant: &str| {
                let name = if variants.len() > 1 {
                    format!("{}/{variant}", case.name)
                } else {
                    case.name.clone()
                };
                Case { name, variant: Some(variant.to_owned()), ..case.clone() }
            };
            cases = cases
                .iter()
                .flat_map(|case| variants.iter().map(|variant| in_variant(case, variant)))
                .collect();
        }
        for case in &mut cases {
            case.args = case.args.iter().map(|argument| case.fill_in(argument)).collect();
            case.stdin.contents = case.fill_in(&case.stdin.contents);
        }
        cases
    }
}

/// Whether a path is relative and never climbs out of its folder.
pub(super) fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        && path.file_name().is_some()
}
