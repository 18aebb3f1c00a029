//! An OpenACC program's loops are compute regions, and its arrays stay on the GPU between them.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::support::answer_source::AnswerSource;
use super::{Check, CheckKind, Judgement, Judging, Need, Rubric, RunReview, Verdict};
use crate::case::Case;
use crate::evidence::{Call, Op};

pub static CHECK: CheckKind = CheckKind::new::<Offloads>("offloads");

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Offloads {
    /// Also require that no directive moves an array to or from the GPU more than once.
    #[serde(default)]
    keeps_data: bool,
}

impl Check for Offloads {
    fn needs(&self, _: &Rubric, _: &Case) -> Vec<Need> {
        vec![Need::RunWithoutKernels]
    }

    fn compares_any_output(&self) -> bool {
        true
    }

    fn judge(&self, judging: &Judging) -> Vec<Verdict> {
        judging.each_trace(|run| {
            run.require_right_output()?;
            let calls = &run.context.run.trace.calls;
            if !calls.iter().any(|call| matches!(call.op, Op::Offload { computes: true, .. })) {
                return Ok(Verdict::failed("no compute region ran"));
            }
            let shows_gpu = |run: &RunReview| *run.answer_source() == AnswerSource::Gpu;
            match run.answer_source() {
                AnswerSource::Unknown(reason) => return Err(Verdict::not_checked(reason)),
                // One case can rightly give the same without them, as when its size is 0.
                _ if judging.cases().flat_map(|case| &case.run).any(shows_gpu) => {}
                _ => {
                    let reason = "the answer is the same when the compute regions are skipped";
                    return Ok(Verdict::failed(reason));
                }
            }
            if self.keeps_data { judge_data(run) } else { Ok(Verdict::PASSED) }
        })
    }
}

fn judge_data(run: &RunReview) -> Judgement {
    let mut has_moved = HashSet::new();
    let fault = |call: &Call| {
        let Op::Offload { moved_bytes, lacks_array, .. } = call.op else { return None };
        let reason = match moved_bytes > 0 && !has_moved.insert(call.site) {
            true => format!(
                "each time that it runs, this `{}` moves {moved_bytes} bytes of arrays",
                call.api
            ),
            false if lacks_array => {
                "this compute region uses an array that no data region holds".to_owned()
            }
            false => return None,
        };
        Some(Verdict::failed(reason).at(run.context.frames(call).first()))
    };
    Ok(run.context.run.trace.calls.iter().find_map(fault).unwrap_or(Verdict::PASSED))
}
