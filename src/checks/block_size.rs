//! Every launch has the required number of threads in a block.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{BadParameter, Check, CheckKind, Judging, Verdict};
use crate::case::Case;

pub static CHECK: CheckKind = CheckKind::new::<BlockSize>("block-size");

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BlockSize {
    /// Without it, every kernel that the student wrote is judged.
    kernel: Option<String>,
    /// A number, or a sweep's `{name}`.
    #[schemars(with = "serde_json::Value")]
    threads: serde_yaml::Value,
}

impl Check for BlockSize {
    fn load(&mut self, _: &Path, cases: &[&Case]) -> Result<(), BadParameter> {
        BadParameter::require(
            cases.iter().all(|case| self.threads_for(case).is_some()),
            "threads",
            "this is a number, or the `\"{name}\"` of a sweep of numbers",
        )
    }

    fn judge(&self, judging: &Judging) -> Vec<Verdict> {
        judging.each_trace(|run| {
            let wanted = self.threads_for(run.context.case).unwrap_or_default();
            let launches = run.launches_of(&self.kernel)?;
            let wrong = launches.iter().find(|(launch, _)| launch.threads_per_block() != wanted);
            Ok(wrong.map_or(Verdict::PASSED, |(launch, _)| {
                let size = launch.threads_per_block();
                Verdict::failed(format!("blocks have {size} threads, not {wanted}"))
                    .at(run.line_of(launch))
            }))
        })
    }
}

impl BlockSize {
    fn threads_for(&self, case: &Case) -> Option<u64> {
        self.threads.as_u64().or_else(|| case.fill_in(self.threads.as_str()?).parse().ok())
    }
}
