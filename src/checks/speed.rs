//! On a GPU, a timed case is about as fast as the solution.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::support::comparing::{Measure, Scale};
use super::support::judging::NEEDS_A_GPU;
use super::{
    BadParameter, Check, CheckKind, Judgement, Judging, Need, Rubric, RubricStatus, RunReview,
    Subject, Verdict,
};
use crate::case::{Case, CaseKind};
use crate::evidence::{DeviceKind, Times};

pub static CHECK: CheckKind = CheckKind::new::<Speed>("speed");

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Speed {
    measure: Measure,
    /// Up to this many times the solution's time earns all the points.
    full_at: f64,
    /// From there the points fall in a straight line, to none at this ratio.
    zero_at: f64,
}

/// This is added to both times, so that the jitter of a launch cannot decide between short ones.
const JITTER_MS: f64 = 0.05;

impl Check for Speed {
    fn subject(&self) -> Subject {
        Subject::Cases(CaseKind::Timed)
    }

    fn load(&mut self, _: &Path, _: &[&Case]) -> Result<(), BadParameter> {
        self.scale().validate()
    }

    fn needs(&self, _: &Rubric, _: &Case) -> Vec<Need> {
        vec![Need::Timings]
    }

    fn judge(&self, judging: &Judging) -> Vec<Verdict> {
        if let Err(verdict) = judging.require_gpu_use() {
            return vec![verdict];
        }
        if judging.review.evidence.setting.device.kind == DeviceKind::Gpu {
            return judging.each_case_without_excuses(|run| self.judge_run(run));
        }
        let verdicts = judging.cases().map(|review| match &review.run {
            Err(verdict) if verdict.status != RubricStatus::Deferred => verdict.clone(),
            _ => Verdict::deferred(
                NEEDS_A_GPU.to_owned() + &self.advice(judging, review.case).unwrap_or_default(),
            ),
        });
        verdicts.collect()
    }
}

impl Speed {
    fn scale(&self) -> Scale {
        Scale { full_at: self.full_at, zero_at: self.zero_at }
    }

    fn judge_run(&self, run: &RunReview) -> Judgement {
        run.require_right_output()?;
        let times = run.runs.times.as_ref().ok_or_else(|| Verdict::skipped("no kernel ran"))?;
        let measure = |times: Times| match self.measure {
            Measure::Kernels => times.kernels_ms,
            Measure::Transfers => times.transfers_ms,
            Measure::Total => times.kernels_ms + times.transfers_ms,
        };
        let [own, solution] = times.as_ref().map_err(Verdict::not_checked)?.map(measure);
        if !run.runs.timed_runs.iter().all(|timed| run.is_still_right_in(timed)) {
            return Err(Verdict::skipped("the output was wrong in a run that was timed"));
        }
        let ratio = (own + JITTER_MS) / (solution + JITTER_MS);
        let what = format!("it took {own:.3} ms, which is {ratio:.2} times the solution's time");
        Ok(self.scale().verdict(ratio, &what))
    }

    fn advice(&self, judging: &Judging, case: &Case) -> Option<String> {
        let mut all = judging.review.evidence.cases.iter();
        let runs = all.find(|runs| runs.case == case.name && !case.hidden)?;
        let both = runs.modelled.as_ref()?.as_ref().ok()?;
        let [own, solution] = both.each_ref().map(|totals| self.measure.modelled_ms(totals));
        Some(format!(
            "; as a guide, the model gives {:.2} times the solution's time, and up to {} times earns full points",
            (own + JITTER_MS) / (solution + JITTER_MS),
            self.full_at
        ))
    }
}
