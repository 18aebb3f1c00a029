//! Gathers what explains a wrong answer. The CPU device makes all these runs, and none changes a score.
//!
//! The solution's run says which inputs the right value depends on. The submission's then says which
//! its own does, and on which lines. Nothing else of the solution's leaves this file.

use std::num::NonZeroU32;
use std::thread;

use super::cases::CaseRunner;
use super::small_case::Search;
use super::{Built, Fresh, Workbench, own_names, with_standard_names};
use crate::arrays::{Array, Test, Tolerance, transfers};
use crate::assignment::Assignment;
use crate::case::{Case, Expectation};
use crate::checks::OutputTest;
use crate::evidence::{
    ArrayKind, Arrays, Dependence, Element, Ending, Explanation, Layout, Mismatch, Observed,
    Provenance, Question, Run, Survey, Traced, Unobserved, WrongValues, digest_of,
};
use crate::function::Call;
use crate::intake::Submission;
use crate::run::device::{Cpu, Mode, Recording};

/// A program whose host takes longer is not run again for an explanation.
pub(super) const SECONDS: NonZeroU32 = NonZeroU32::MIN;
/// Following this many ticks takes about half a second.
const TICKS: u64 = 1 << 18;
/// A user who asks for one story can wait longer.
const PATIENCE: u64 = 4;
/// A reference has one thread where a warp has 32, so each of its ticks costs less.
const REFERENCE_FACTOR: u64 = 4;

/// The run that shows the arrays, and follows nothing.
const NO_QUESTION: Question =
    Question { element: None, wanted: Vec::new(), milestones: Vec::new(), ticks: 0, only: None };

/// The story of an element that a user asks about.
pub struct Told {
    pub array: Array,
    /// The element's index among the array's numbers.
    pub index: u64,
    pub traced: Traced,
    /// What the function should have left, if something here can compute that.
    pub right: Option<Arrays>,
}

/// A submission, and the one case that is being explained.
#[derive(Clone, Copy)]
struct Inquiry<'a> {
    workbench: &'a Workbench,
    assignment: &'a Assignment,
    built: &'a Built,
    case: &'a Case,
    patience: u64,
}

impl Workbench {
    /// `ticks` is how much the kernels did in this case, if that is known.
    pub fn explain(
        &self,
        assignment: &Assignment,
        submission: &Submission,
        case: &Case,
        ticks: Option<u64>,
    ) -> Explanation {
        let built =
            &self.build(assignment, &with_standard_names(submission), assignment.variant(case));
        let inquiry = Inquiry { workbench: self, assignment, built, case, patience: 1 };
        let mut explanation = match &case.call {
            Some(call) => inquiry.explain_call(call, ticks.is_some_and(|ticks| ticks <= TICKS)),
            None if case.hidden => Explanation::default(),
            None => inquiry.explain_program().unwrap_or_default(),
        };
        explanation
            .traced
            .iter_mut()
            .for_each(|traced| traced.rename_files(&own_names(submission)));
        explanation
    }

    /// Tells the story of the element that `choose` picks from a run's arrays, right or wrong.
    pub fn tell_story(
        &self,
        assignment: &Assignment,
        submission: &Submission,
        case: &Case,
        choose: impl FnOnce(&Run) -> anyhow::Result<(u64, Array)>,
    ) -> anyhow::Result<Told> {
        let built =
            &self.build(assignment, &with_standard_names(submission), assignment.variant(case));
        let inquiry = Inquiry { workbench: self, assignment, built, case, patience: PATIENCE };
        let run = inquiry.arrays()?;
        let (index, array) = choose(&run)?;
        let Array { layout, bytes } = &array;
        let is_on_host = layout.kind == ArrayKind::Returned;
        let element = (!is_on_host).then(|| Element::of(bytes, layout.number, index));
        let mut traced = match &case.call {
            Some(call) => inquiry.trace_call(call, element, layout, index),
            None => inquiry.trace(element, None),
        }
        .ok_or_else(|| anyhow::anyhow!("cugrade did not see that value come back from the GPU"))?;
        traced.rename_files(&own_names(submission));
        Ok(Told {
            array,
            index,
            traced,
            right: case.call.as_ref().and_then(|call| inquiry.answer(call).ok()),
        })
    }
}

impl Inquiry<'_> {
    fn runner<'r>(
        &'r self,
        assignment: &'r Assignment,
        built: &'r Built,
        case: &'r Case,
    ) -> Observed<CaseRunner<'r>> {
        let unbuilt = || {
            Unobserved::Unsupported("the program does not compile; run `cugrade check`".to_owned())
        };
        let seconds = if self.patience > 1 { assignment.limits.seconds } else { SECONDS };
        let mut runner =
            self.workbench.runner(assignment, built, case).ok_or_else(unbuilt)?.for_advice(seconds);
        // Garbage would make padding that does no harm look like the cause of a wrong text.
        let compares_copies =
            self.assignment.needs(case).results().any(|wanted| wanted.file.is_none());
        let recording =
            if compares_copies { &Recording::Copies } else { &Recording::CopiesWithoutGarbage };
        runner.recording = case.call.is_none().then_some(recording);
        Ok(runner)
    }

    fn arrays(&self) -> Observed<Run> {
        self.runner(self.assignment, self.built, self.case)?.arrays()
    }

    fn tolerance(&self) -> Tolerance {
        let needs = self.assignment.needs(self.case);
        needs
            .results()
            .find(|wanted| wanted.file.is_none())
            .map(|wanted| wanted.tolerance)
            .unwrap_or_default()
    }

    fn answer(&self, call: &std::sync::Arc<Call>) -> Observed<Arrays> {
        let Inquiry { workbench, assignment, case, .. } = *self;
        let computed = workbench.answer(assignment, assignment.variant(case), call.clone(), false);
        computed.or_else(|_| workbench.answer_to_case(assignment, case, call))
    }

    fn explain_call(&self, call: &Call, is_small_enough: bool) -> Explanation {
        let Inquiry { workbench, assignment, built, case, .. } = *self;
        let is_model =
            |other: &&Case| !other.hidden && other.fail.is_none() && other.variant == case.variant;
        let model = [case].into_iter().chain(&assignment.cases).find(is_model);
        let search = |model| Search {
            workbench,
            assignment,
            built,
            model,
            tolerance: self.tolerance(),
            counts_faults: case.hidden,
        };
        let (found, traced) = thread::scope(|scope| {
            let traced = scope.spawn(|| {
                (is_small_enough && !case.hidden).then(|| self.trace_first_wrong()).flatten()
            });
            let found =
                model.and_then(|model| search(model).smallest((!case.hidden).then_some(call)));
            (found, traced.join().expect("a run does not panic"))
        });
        let (small_case, small) = found.unzip();
        let of_small_case = || {
            let case =
                small_case.as_ref().filter(|_| small.iter().any(|small| small.wrong.is_some()))?;
            Some(Traced {
                is_of_small_case: true,
                ..Inquiry { case, ..*self }.trace_first_wrong()?
            })
        };
        let traced = match traced {
            Some(traced) if traced.answer.is_some() => Some(traced),
            lesser => of_small_case()
                .filter(|small| small.answer.is_some() || lesser.is_none())
                .or(lesser),
        };
        let in_part =
            || (!is_small_enough && !case.hidden).then(|| self.trace_first_wrong()).flatten();
        Explanation { traced: traced.or_else(in_part), small, is_right_on_gpu: false }
    }

    fn trace_first_wrong(&self) -> Option<Traced> {
        let call = self.case.call.as_ref()?;
        let (expected, own) = (self.answer(call).ok()?, self.arrays().ok()?.arrays);
        let Mismatch::Values(wrong) =
            *call.compare([&expected, &own], self.tolerance(), false).mismatch?
        else {
            return None;
        };
        let element = element_of(call, &own, &wrong.layout, wrong.first.index);
        let traced = self.trace_call(call, element, &wrong.layout, wrong.first.index)?;
        Some(Traced { wrong: Some(WrongValues { map: None, ..wrong }), ..traced })
    }

    fn trace_call(
        &self,
        call: &Call,
        own: Option<Element>,
        layout: &Layout,
        index: u64,
    ) -> Option<Traced> {
        let Inquiry { workbench, assignment, case, .. } = *self;
        let answer = || {
            let (oracle, built) =
                &*workbench.built_oracle_with_kernels(assignment, assignment.variant(case)).ok()?;
            let runner = self.runner(oracle, built, case).ok()?;
            let arrays = runner.arrays().ok()?.arrays;
            // A reference may use something that does not work in a kernel.
            call.compare(
                [&self.answer(case.call.as_ref()?).ok()?, &arrays],
                self.tolerance(),
                false,
            )
            .passes()
            .then_some(())?;
            let factor = if assignment.has_solution() { 1 } else { REFERENCE_FACTOR };
            runner
                .right_way(element_of(call, &arrays, layout, index), TICKS * self.patience * factor)
        };
        let arrays = call.arguments.iter().filter(|argument| !argument.layout.shape.is_empty());
        let layouts = arrays.map(|array| (digest_of(&array.initial().bytes), array.layout.clone()));
        Some(Traced { layouts: layouts.collect(), ..self.trace(own, answer())? })
    }

    /// Whether only patterns and checkers judge the case, so that the solution's answer is one of many.
    fn allows_many_answers(&self) -> bool {
        let rubrics = self.assignment.rubrics.iter().filter(|rubric| rubric.looks_at(self.case));
        rubrics.filter_map(|rubric| rubric.check.output_test(self.case)).all(|test| match test {
            OutputTest::Matches(wanted) => {
                !Expectation { regex: Vec::new(), ..*wanted }.has_matcher()
            }
            OutputTest::Checker => true,
            OutputTest::Comparison => false,
        })
    }

    fn explain_program(&self) -> Option<Explanation> {
        let Inquiry { workbench, assignment, case, .. } = *self;
        let built = workbench.built_solution(assignment, assignment.variant(case)).ok();
        let solution = built.as_ref().and_then(|built| self.runner(assignment, built, case).ok());
        let (own, right) = thread::scope(|scope| {
            let right = scope.spawn(|| {
                solution
                    .as_ref()
                    .map_or_else(|| workbench.solution_run(assignment, case), CaseRunner::arrays)
            });
            (self.arrays(), right.join().expect("a run does not panic"))
        });
        let (own, right) = (own.ok()?.arrays, right.ok()?.arrays);
        // With no upload, nothing shows that both programs started from the same numbers.
        if right.uploads.is_empty() && self.allows_many_answers() {
            return None;
        }
        let element = assignment
            .needs(case)
            .results()
            .find(|wanted| wanted.file.is_none())
            .and_then(|wanted| wanted.element);
        let compare = |tolerance| {
            transfers::compare_and_locate(
                &right,
                &own,
                element,
                &Test { tolerance, ..Test::default() },
            )
        };
        let mut compared = compare(self.tolerance());
        // A printed number can show more digits than a type that is coarser than the solution's has.
        if compared.as_ref().is_ok_and(|(comparison, _)| comparison.passes())
            && own.stored_types < right.stored_types
        {
            compared = compare(Tolerance::EXACT);
        }
        let (wrong, [of_solution, of_own]) = match compared {
            Ok((comparison, elements)) => {
                match (comparison.mismatch.map(|mismatch| *mismatch), elements) {
                    (None, _) => {
                        return Some(Explanation {
                            is_right_on_gpu: true,
                            ..Explanation::default()
                        });
                    }
                    (Some(Mismatch::Values(wrong)), Some(elements)) => {
                        (Some(wrong), elements.map(Some))
                    }
                    _ => return None,
                }
            }
            Err(_) => (None, [None; 2]),
        };
        let answer = solution.and_then(|solution| solution.right_way(of_solution, TICKS));
        let traced = Traced { wrong, ..self.trace(of_own, answer).unwrap_or_default() };
        Some(Explanation { traced: Some(traced), ..Explanation::default() })
    }

    /// `right` is the way of the right value, if that was followed.
    fn trace(&self, element: Option<Element>, right: Option<Provenance>) -> Option<Traced> {
        let inputs =
            right.as_ref().map(|right| right.inputs.iter().map(|input| input.dependence.clone()));
        let answer: Option<Vec<Dependence>> = inputs.map(Iterator::collect);
        let question = Question {
            element,
            wanted: answer.clone().unwrap_or_default(),
            milestones: right.map(|right| right.milestones).unwrap_or_default(),
            ticks: TICKS * self.patience,
            only: None,
        };
        let own =
            self.runner(self.assignment, self.built, self.case).ok()?.provenance(&question)?;
        let own = Provenance { milestones: Vec::new(), ..own };
        Some(Traced { answer: answer.filter(|_| own.is_complete), own, ..Traced::default() })
    }
}

/// A returned value is made on the host, from all that the kernels gave back.
fn element_of(call: &Call, run: &Arrays, layout: &Layout, index: u64) -> Option<Element> {
    let array = call
        .arguments
        .iter()
        .find(|one| one.layout == *layout && layout.kind != ArrayKind::Returned)?;
    Some(Element::of(&array.after(run), layout.number, index))
}

impl CaseRunner<'_> {
    fn arrays(&self) -> Observed<Run> {
        let run = self.run_on_cpu(Mode::Traced(&NO_QUESTION))?;
        let unended = || {
            Unobserved::Unsupported(
                "the program does not run to its end; run `cugrade check`".to_owned(),
            )
        };
        (matches!(run.ending, Ending::Exited(code) if code == 0 || self.case.call.is_none()))
            .then_some(run)
            .ok_or_else(unended)
    }

    /// A short first look shows whether to follow the whole run, or just the block that matters.
    fn provenance(&self, question: &Question) -> Option<Provenance> {
        let mut first =
            self.follow(&Question { ticks: question.ticks.min(TICKS), ..question.clone() })?;
        let Survey { ticks, storer } = first.survey.take()?;
        let only = match storer {
            _ if ticks <= TICKS => return Some(first),
            _ if ticks <= question.ticks => None,
            Some(storer) if first.story.is_empty() => Some(storer),
            // A block that is longer than the first look may still fit.
            _ if !first.is_complete && question.ticks > TICKS => None,
            _ => return Some(first),
        };
        let second = self.follow(&Question { only, ..question.clone() });
        let second = second.filter(|second| only.is_none() || !second.story.is_empty());
        Some(Provenance { survey: None, ..second.unwrap_or(first) })
    }

    fn follow(&self, question: &Question) -> Option<Provenance> {
        let found = self.recall_as("provenance", Mode::Traced(question), |request| {
            let trace = self.workbench.run_on(&Cpu, request)?.trace;
            Ok(Fresh::Repeatable(
                trace.provenance.map(|found| Provenance { calls: trace.sites, ..*found }),
            ))
        });
        found.ok().flatten()
    }

    fn right_way(&self, element: Option<Element>, ticks: u64) -> Option<Provenance> {
        self.provenance(&Question { element, ticks, ..NO_QUESTION })
            .filter(|found| found.is_complete)
    }
}
