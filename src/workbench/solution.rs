//! The instructor's solution, built and run once for a whole class.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::{Built, Workbench};
use crate::assignment::{Assignment, Case};
use crate::device::Request;
use crate::evidence::{BuildOutcome, Ending, Observed, Run, Times, Trace};
use crate::files;
use crate::intake::Handin;

/// Values by name, each worked out by the first thread that asks.
pub(super) struct Memo<T>(Mutex<HashMap<String, Arc<OnceLock<T>>>>);

impl<T> Default for Memo<T> {
    fn default() -> Memo<T> {
        Memo(Mutex::default())
    }
}

impl<T: Clone> Memo<T> {
    fn get(&self, name: &str, make: impl FnOnce() -> T) -> T {
        let cell = self
            .0
            .lock()
            .expect("nothing panics under the lock")
            .entry(name.to_owned())
            .or_default()
            .clone();
        cell.get_or_init(make).clone()
    }
}

#[derive(Default)]
pub(super) struct Solution {
    builds: Memo<Observed<Arc<Built>>>,
    runs: Memo<Observed<Run>>,
    times: Memo<Observed<Times>>,
}

/// Where a handout keeps what the solution printed, in place of the solution.
pub fn recorded_output(assignment_folder: &Path, case: &Case) -> PathBuf {
    let name: String = case
        .name
        .bytes()
        .map(|byte| {
            if byte.is_ascii_alphanumeric() || b"-=".contains(&byte) {
                char::from(byte).into()
            } else {
                format!("_{byte:02x}")
            }
        })
        .collect();
    assignment_folder.join("solution-output").join(name + ".json")
}

impl Workbench {
    fn with_solution<T>(
        &self,
        assignment: &Assignment,
        case: &Case,
        work: impl FnOnce(&Request) -> Observed<T>,
    ) -> Observed<T> {
        let built = self.solution.builds.get(case.variant_name(), || {
            let folder = case.folder.join("solution");
            let handin = Handin::from_paths(&[folder])
                .map_err(|_| "the assignment has no solution to compare with")?;
            Ok(Arc::new(self.build(
                assignment,
                &handin.read(&assignment.files),
                assignment.variant(case),
            )))
        })?;
        let outputs = assignment.output_files(case);
        match (Workbench::request(assignment, &built, case, &outputs), &built.0.outcome) {
            (Some(request), _) => work(&request),
            (None, BuildOutcome::NotChecked(reason)) => Err(reason.clone()),
            (None, _) => {
                Err("the assignment's solution does not compile; run `cugrade validate`".to_owned())
            }
        }
    }

    pub fn solution_run(&self, assignment: &Assignment, case: &Case) -> Observed<Run> {
        self.solution.runs.get(&case.name, || {
            let recorded = files::read(&recorded_output(&case.folder, case))
                .ok()
                .filter(|_| !case.folder.join("solution").exists());
            if let Some(run) = recorded.and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
                return Ok(run);
            }
            let run = self.with_solution(assignment, case, |request| self.run(request))?;
            if run.ending != Ending::Exited(case.exit_code) {
                return Err(
                    "the assignment's solution does not end normally; run `cugrade validate`"
                        .to_owned(),
                );
            }
            Ok(Run { trace: Trace::default(), ..run })
        })
    }

    pub(super) fn solution_times(&self, assignment: &Assignment, case: &Case) -> Observed<Times> {
        self.solution
            .times
            .get(&case.name, || self.with_solution(assignment, case, |request| self.time(request)))
    }
}
