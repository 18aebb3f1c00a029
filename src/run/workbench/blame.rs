//! Asks the instructor's own solution whether a fault in the course's code is the student's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Workbench;
use crate::assignment::{Assignment, Variant};
use crate::evidence::{Build, BuildOutcome, Evidence, GivenFault, Observed, Unobserved};
use crate::intake::{Handin, Submission};
use crate::rules::given::GivenLines;
use crate::util::files;

/// Where a handout keeps the solution's faults in given code. That the file is there also shows
/// that the solution builds.
pub fn recorded_faults(assignment_folder: &Path) -> PathBuf {
    assignment_folder.join("solution-output/given.code.json")
}

/// The files of `solution` or `starter`, if the assignment has that folder.
pub(super) fn reference(assignment: &Assignment, name: &str) -> Option<Submission> {
    let handin = Handin::from_paths(&[assignment.folder.as_ref()?.join(name)]).ok()?;
    Some(handin.read(assignment.expected()))
}

fn recorded(assignment: &Assignment) -> Option<Vec<GivenFault>> {
    serde_json::from_slice(&files::read(&recorded_faults(assignment.folder.as_ref()?)).ok()?).ok()
}

impl Workbench {
    /// The reason not to blame the student for a failed build, if there is one.
    ///
    /// An error in the harness is the student's only if other code builds with that harness. An
    /// error with no line, such as the linker's, is theirs unless the solution has it too.
    pub(super) fn instructors_error(
        &self,
        assignment: &Assignment,
        variant: &Variant,
        build: &Build,
    ) -> Option<Unobserved> {
        let is_suspect =
            build.outcome == BuildOutcome::Rejected && assignment.build.has_course_parts();
        let error = build.first_error().filter(|_| is_suspect)?;
        if error.location.is_some() && !error.is_in_harness {
            return None;
        }
        let built =
            |name| Some(self.build_as_it_is(assignment, &reference(assignment, name)?, variant));
        let solution = built("solution");
        let is_shared =
            solution.as_ref().and_then(|built| built.build.first_error()) == Some(error);
        let harness_works = || match &solution {
            Some(solution) => solution.program.is_some(),
            None => {
                recorded(assignment).is_some()
                    || built("starter").is_some_and(|built| built.program.is_some())
            }
        };
        let place = error.location.as_ref().map(|at| format!("{}:{}: ", at.file, at.line));
        let whose = match is_shared {
            true => "the solution fails in the same way, so the instructor must mend it",
            false if error.is_in_harness && !harness_works() => {
                "no solution shows that it builds with any code, so ask the instructor"
            }
            false => return None,
        };
        Some(Unobserved::BrokenAssignment(format!(
            "the assignment's own code does not build: {}{}; {whose}",
            place.unwrap_or_default(),
            error.message
        )))
    }

    /// Consults the solution if a fault in given code would count against this submission.
    pub(super) fn add_solution_faults(&self, assignment: &Assignment, evidence: &mut Evidence) {
        let counts =
            |review: &crate::checks::Review| review.given_faults().any(|(_, counts)| counts);
        // A forged trace can make a rule panic. Grading deals with that, for this student alone.
        let review = || assignment.scheme().review(evidence, counts);
        if assignment.has_given_code() && std::panic::catch_unwind(review).unwrap_or(false) {
            match self.solution_faults(assignment) {
                Ok(faults) => evidence.solution_faults = faults,
                Err(reason) if reason.is_permanent() => {}
                Err(reason) => {
                    evidence.cases.iter_mut().for_each(|case| case.run = Err(reason.clone()))
                }
            }
        }
    }

    /// The solution's faults in given code, or `None` if there is no solution and no record of it.
    pub fn solution_faults(&self, assignment: &Assignment) -> Observed<Option<Vec<GivenFault>>> {
        self.solution.faults.get("", || {
            let Some(solution) = reference(assignment, "solution") else {
                return Ok(recorded(assignment));
            };
            let mut evidence = Evidence::lacking(self.setting(), std::iter::empty(), "");
            evidence.sources = solution.sources();
            for variant in &assignment.variants {
                let built = self.built_solution(assignment, variant)?;
                let cases = assignment.cases.iter().filter(|case| case.fail.is_none());
                let due = cases.filter(|case| case.variant_name() == variant.name);
                let runners = due.filter_map(|case| self.runner(assignment, &built, case));
                evidence.cases.extend(runners.map(|runner| runner.main_run_alone()));
                evidence.builds.push(built.build.clone());
            }
            let mut faults = given_faults(assignment, &evidence)?;
            faults.extend(self.faults_out_of_reach(assignment, solution)?);
            Ok(Some(faults.into_iter().collect()))
        })
    }

    /// The solution may mend a fault in a part that students must leave alone. No student can, so
    /// the faults count too that it has with that part as it was given, if it still works that way.
    fn faults_out_of_reach(
        &self,
        assignment: &Assignment,
        mut solution: Submission,
    ) -> Observed<BTreeSet<GivenFault>> {
        let sources = solution.sources();
        let given = GivenLines::new(&assignment.course, &sources);
        let mut has_changed = false;
        for file in &mut solution.files {
            if let Some(text) = given.without_forbidden_edits(&file.source) {
                (file.source.text, has_changed) = (text, true);
            }
        }
        if !has_changed {
            return Ok(BTreeSet::new());
        }
        let evidence = self.gather_alone(assignment, &solution);
        let still_works = assignment.scheme().review(&evidence, |review| {
            review.runs().all(|run| {
                let is_broken = run.has_wrong_output() || run.ignores_gpu();
                run.context.case.fail.is_some() || (run.context.ended_normally() && !is_broken)
            })
        });
        let faults = given_faults(assignment, &evidence)?;
        Ok(if still_works { faults } else { BTreeSet::new() })
    }
}

/// Fails if a run is missing that another attempt may give.
fn given_faults(assignment: &Assignment, evidence: &Evidence) -> Observed<BTreeSet<GivenFault>> {
    let mut failures = evidence.cases.iter().filter_map(|runs| runs.run.as_ref().err());
    if let Some(reason) = failures.find(|reason| !reason.is_permanent()) {
        return Err(reason.clone());
    }
    Ok(assignment
        .scheme()
        .review(evidence, |review| review.given_faults().map(|(fault, _)| fault.clone()).collect()))
}
