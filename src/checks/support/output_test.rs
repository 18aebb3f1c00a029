//! Tests whether a run's output is right. Several checks depend on the answer, so it is done once.

use crate::case::{Expectation, matching};
use crate::checks::{Rubric, RunReview};
use crate::evidence::{Content, Ending, Run};
use crate::rules::{crash, library_call, wrong_output};

/// How a rubric decides whether the output is right.
pub enum OutputTest {
    /// The output must match this.
    Matches(Box<Expectation>),
    /// The rubric's checker must accept it.
    Checker,
}

impl<'a> RunReview<'a> {
    /// Applies the rubrics' tests, and charges a `wrong-output` finding to each rubric that fails.
    pub(super) fn test_output(&mut self) {
        let run = self.context.run;
        let exit_finding = self.findings.iter().position(|finding| finding.is(&crash::RULE));
        let chose_to_fail = matches!(run.ending, Ending::Exited(_)) && exit_finding.is_some();
        // Output that was cut short is wrong for a reason that another finding already gives.
        if !(self.context.ended_normally() || chose_to_fail) {
            return;
        }
        let mut tests = self.output_tests();
        tests.retain(|(rubric, _)| self.output_spoiler(rubric).is_none());
        // A matcher shows the first difference, which helps more than a checker's refusal.
        tests.sort_by_key(|(_, test)| matches!(test, OutputTest::Checker));
        for (rubric, test) in tests {
            match test {
                OutputTest::Matches(expectation) => self.match_output(rubric, *expectation),
                OutputTest::Checker => self.consult_checker(rubric),
            }
        }
        // A program that finds its own answer wrong, and says so by its status, has only one fault.
        let wrong = self.charged.iter_mut().find(|(_, finding)| finding.is(&wrong_output::RULE));
        if let (Some(index), Some((_, wrong))) = (exit_finding, wrong) {
            let exit = self.findings.remove(index);
            wrong.notes.extend(std::iter::once(exit.message).chain(exit.notes));
        }
    }

    /// Why this rubric gives the output nothing, whatever it says.
    pub fn why_output_is_void(&self, rubric: &Rubric) -> Option<String> {
        if !self.context.ended_normally() {
            return Some("the program did not end normally".to_owned());
        }
        let spoilt = self.output_spoiler(rubric).map(|spoiler| {
            format!(
                "fix the `{}` error first; a program with that error can print anything, so its \
                 output earns no points even when it is right",
                spoiler.rule.id
            )
        });
        spoilt.or_else(|| self.gpu_use.as_ref()?.voids_output.map(String::from))
    }

    /// Each rubric that tests this case's output, with its test.
    pub fn output_tests(&self) -> Vec<(&'a Rubric, OutputTest)> {
        let test =
            |&rubric: &&'a Rubric| Some((rubric, rubric.check.output_test(self.context.case)?));
        self.rubrics.iter().filter_map(test).collect()
    }

    /// Whether another run of the same case meets every expectation that this run met, and no
    /// checker refuses it.
    pub fn is_still_right_in(&self, other: &Run) -> bool {
        self.matched.iter().all(|expectation| matching::compare(expectation, other).is_ok())
            && other.opinions.values().flatten().all(|opinion| opinion.passes)
    }

    fn match_output(&mut self, rubric: &'a Rubric, expectation: Expectation) {
        match matching::with_solution(expectation, self.runs.solution.as_ref()) {
            Err(reason) => self.untested.push((rubric, reason)),
            Ok(expectation) => match matching::compare(&expectation, self.context.run) {
                Ok(_) => self.matched.push(expectation),
                Err(_) if self.has_damaged_answer(&expectation) => self.untested.push((
                    rubric,
                    "this handout holds the solution's output as text, which has damaged it; ask \
                     the instructor to run `cugrade handout` again"
                        .to_owned(),
                )),
                Err(difference) => {
                    let finding = wrong_output::finding(&difference);
                    self.charge(rubric, [library_call::note_column_order(finding, &self.context)])
                }
            },
        }
    }

    fn has_damaged_answer(&self, expectation: &Expectation) -> bool {
        let solution = self.runs.solution.iter().flatten().next();
        let wanted = solution.and_then(|solution| matching::content(expectation, solution));
        expectation.needs_solution()
            && wanted.is_some_and(Content::may_have_lost_bytes)
            && matching::content(expectation, self.context.run).is_some_and(Content::is_binary)
    }

    fn consult_checker(&mut self, rubric: &'a Rubric) {
        match self.context.run.opinions.get(&rubric.id) {
            Some(Ok(opinion)) if opinion.passes => {}
            Some(Ok(opinion)) => self.charge(rubric, [wrong_output::by_checker(&opinion.message)]),
            Some(Err(reason)) => self.untested.push((rubric, reason.to_string())),
            None => self.untested.push((rubric, "the checker was not run".to_owned())),
        }
    }
}
