//! Everything that the rules and the output matchers have to say, before any points are given.

use super::provenance::{self, Provenance};
use super::{matching, verdict::Verdict};
use crate::assignment::check::Check;
use crate::assignment::{Assignment, Case, Expectation, Rubric};
use crate::evidence::{Build, BuildOutcome, Ending, Evidence, Observed, Run};
use crate::rules::{self, Finding, History, RunContext, crash, wrong_output};
use crate::source::syntax::Syntax;

pub(super) struct Review<'a> {
    pub assignment: &'a Assignment,
    pub builds: Vec<BuildReview<'a>>,
    pub cases: Vec<CaseReview<'a>>,
    /// From the text alone, when no case ran.
    pub advice: Vec<Finding>,
}

pub(super) struct BuildReview<'a> {
    pub build: &'a Build,
    pub findings: Vec<Finding>,
}

pub(super) struct CaseReview<'a> {
    pub case: &'a Case,
    /// Without a run, the verdict that every rubric gives this case.
    pub run: Result<RunReview<'a>, Verdict>,
}

pub(super) struct RunReview<'a> {
    pub context: RunContext<'a>,
    pub without_kernels: Option<&'a Observed<Run>>,
    pub findings: Vec<Finding>,
    /// For each `output` rubric that is satisfied, what it expected and the lines that did it.
    pub satisfied: Vec<(Expectation, Vec<&'a str>)>,
    pub wrong_outputs: Vec<(&'a Rubric, Finding)>,
    /// Absent if no rubric asks where the answer came from.
    pub provenance: Option<Provenance>,
}

impl<'a> Review<'a> {
    pub fn new(
        assignment: &'a Assignment,
        evidence: &'a Evidence,
        syntax: &'a Syntax,
    ) -> Review<'a> {
        let review_build = |build| BuildReview { build, findings: rules::check_build(build) };
        let builds: Vec<BuildReview> = evidence.builds.iter().map(review_build).collect();
        let review_run = |case: &'a Case| {
            let build = builds[0].built()?;
            let runs = evidence.cases.iter().find(|runs| runs.case == case.name);
            let runs = runs
                .ok_or_else(|| Verdict::not_checked(format!("case `{}` was not run", case.name)))?;
            let run = runs.run.as_ref().map_err(Verdict::not_checked)?;
            let context = RunContext {
                assignment,
                case,
                build,
                syntax,
                run,
                history: History::of(&run.trace),
            };
            Ok(RunReview::new(context, runs.without_kernels.as_ref()))
        };
        let mut cases: Vec<CaseReview> = assignment
            .cases
            .iter()
            .map(|case| CaseReview { case, run: review_run(case) })
            .collect();
        provenance::trace(&mut cases);
        let advice = if cases.iter().all(|case| case.run.is_err()) {
            rules::advise(syntax)
        } else {
            Vec::new()
        };
        Review { assignment, builds, cases, advice }
    }
}

impl<'a> BuildReview<'a> {
    /// The build if it worked, or else the verdict of every rubric that depends on it.
    pub fn built(&self) -> Result<&'a Build, Verdict> {
        match &self.build.outcome {
            BuildOutcome::Built => Ok(self.build),
            BuildOutcome::NotChecked(reason) => Err(Verdict::not_checked(reason)),
            _ => Err(Verdict::skipped("the program does not compile")),
        }
    }
}

impl<'a> RunReview<'a> {
    fn new(context: RunContext<'a>, without_kernels: Option<&'a Observed<Run>>) -> RunReview<'a> {
        let findings = rules::check_run(&context);
        let (satisfied, wrong_outputs) = (Vec::new(), Vec::new());
        let mut review = RunReview {
            context,
            without_kernels,
            findings,
            satisfied,
            wrong_outputs,
            provenance: None,
        };
        review.compare_output();
        review
    }

    /// The finding because of which the output cannot be trusted, whatever it says.
    pub fn spoiler(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.spoils_output)
    }

    fn compare_output(&mut self) {
        let RunContext { assignment, case, run, .. } = self.context;
        let exit_finding = self.findings.iter().position(|finding| finding.is(&crash::RULE));
        let chose_to_fail = matches!(run.ending, Ending::Exited(_)) && exit_finding.is_some();
        // Output that was cut short is wrong for a reason that has been given already.
        if self.spoiler().is_some() || !(self.context.ended_normally() || chose_to_fail) {
            return;
        }
        for rubric in assignment.rubrics_for(case) {
            let Check::Output(expectation) = &rubric.check else { continue };
            let expectation = expectation.for_case(case.output.as_ref());
            match matching::compare(&expectation, run) {
                Ok(lines) => self.satisfied.push((expectation, lines)),
                Err(difference) => {
                    self.wrong_outputs.push((rubric, wrong_output::finding(&difference)))
                }
            }
        }
        // A program that finds its own answer wrong and says so by its status has one fault.
        if let (Some(index), Some((_, wrong))) = (exit_finding, self.wrong_outputs.first_mut()) {
            let exit = self.findings.remove(index);
            wrong.notes.extend(std::iter::once(exit.message).chain(exit.notes));
        }
    }
}
