//! The source builds, with no more warnings than are allowed.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Check, CheckKind, Judging, Subject, Verdict};
use crate::rules::{Rule, compile_error, compiler_warning};
use crate::util::words::counted;

pub static CHECK: CheckKind = CheckKind::new::<Compiles>("compiles");

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct Compiles {
    max_warnings: Option<usize>,
}

impl Check for Compiles {
    fn subject(&self) -> Subject {
        Subject::Builds
    }

    fn charges_for(&self) -> Vec<&'static Rule> {
        let mut rules = vec![&compile_error::RULE];
        rules.extend(self.max_warnings.map(|_| &compiler_warning::RULE));
        rules
    }

    fn judge(&self, judging: &Judging) -> Vec<Verdict> {
        judging.each_build(|review| {
            review.built_or(Verdict::FAILED)?;
            let findings = review.findings.iter().filter(|finding| !finding.costs_nothing);
            let warnings = findings.filter(|finding| finding.is(&compiler_warning::RULE)).count();
            let exceeded = self.max_warnings.filter(|&most| warnings > most);
            Ok(exceeded.map_or(Verdict::PASSED, |most| {
                let warnings = counted(warnings as u64, "warning");
                Verdict::failed(format!("the compiler gave {warnings}, and the limit is {most}"))
            }))
        })
    }
}
