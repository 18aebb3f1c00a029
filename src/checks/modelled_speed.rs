//! On the modelled card, a case is about as fast as the solution.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::support::comparing::{Measure, Scale};
use super::{BadParameter, Check, CheckKind, Judging, Need, Rubric, Subject, Verdict};
use crate::case::Case;
use crate::util::words::duration;

pub static CHECK: CheckKind = CheckKind::new::<ModelledSpeed>("modelled-speed");

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ModelledSpeed {
    measure: Measure,
    /// Up to this many times the solution's modelled time earns all the points.
    full_at: f64,
    /// From there the points fall in a straight line, to none at this ratio.
    zero_at: f64,
}

/// This is added to both times, so that one more launch or copy cannot decide a tiny case.
const SLACK_MS: f64 = 0.005;

impl ModelledSpeed {
    fn scale(&self) -> Scale {
        Scale { full_at: self.full_at, zero_at: self.zero_at }
    }
}

impl Check for ModelledSpeed {
    fn subject(&self) -> Subject {
        Subject::Profiles
    }

    fn load(&mut self, _: &Path, _: &[&Case]) -> Result<(), BadParameter> {
        self.scale().validate()
    }

    fn needs(&self, _: &Rubric, _: &Case) -> Vec<Need> {
        vec![Need::Profiles, Need::RunWithoutKernels]
    }

    fn judge(&self, judging: &Judging) -> Vec<Verdict> {
        judging.each_profile(|[own, solution]| {
            if !own.is_comparable_with(solution) {
                return Err(Verdict::not_checked(
                    "the solution's time in this handout is from another model, so the two cannot \
                     be compared; ask the instructor to run `cugrade handout` again",
                ));
            }
            let [own, solution] = [own, solution].map(|totals| self.measure.modelled_ms(totals));
            let ratio = (own + SLACK_MS) / (solution + SLACK_MS);
            let time = duration(own);
            let what =
                format!("its modelled time is {time}, which is {ratio:.2} times the solution's");
            let mut verdict = self.scale().verdict(ratio, &what);
            if verdict.share < 1.0 {
                verdict.reason += ", and `cugrade profile` shows where the time goes";
            }
            Ok(verdict)
        })
    }
}
