//! Finds out early that a long loop of launches cannot finish.
//!
//! The device sees only the launches that the host has made so far. So once such a loop has taken a
//! while, the grader runs the program again, and that run charges each launch what it has cost here
//! without running it. The forecast ends where the host could first learn anything from a kernel,
//! since up to there it must do the same in both runs.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Answer, CallFailure, Runtime};
use crate::emulator::budget::{Effort, Ticks};
use crate::emulator::errands::{Ask, Errand, LaunchCost};
use crate::emulator::grid::LaunchOutcome;
use crate::emulator::launch::QueuedKernel;

/// A shorter run is not worth starting the program again for.
const MIN_EFFORT: Effort = Effort(4_000_000_000);
/// By then a kernel has been compiled, and a launch that can be replayed has been.
const MIN_LAUNCHES: u64 = 6;
/// Launches may grow cheaper. In an elimination they cost a third of the first on average.
const MARGIN: u64 = 3;
const MAX_SHAPES: usize = 1024;

#[derive(Default)]
struct History {
    launches: u64,
    least: Option<(Effort, Ticks)>,
}

pub(super) struct Forecaster {
    /// It is taken for the run's one forecast.
    ask: Option<Ask>,
    histories: BTreeMap<(Rc<str>, u64), History>,
    /// What the launches have cost whose kernel and shape were in a loop.
    in_loops: Effort,
    /// Some queued work gives the host a result.
    pub reaches_host: bool,
}

impl Forecaster {
    pub fn new(ask: Ask) -> Forecaster {
        Forecaster {
            ask: Some(ask),
            histories: BTreeMap::new(),
            in_loops: Effort(0),
            reaches_host: false,
        }
    }

    /// Counts a launch, and says whether the program has now been found unable to finish.
    pub fn is_hopeless_after(&mut self, queued: &QueuedKernel, outcome: &LaunchOutcome) -> bool {
        if self.ask.is_none() || self.histories.len() == MAX_SHAPES {
            return false;
        }
        let history = self.histories.entry((queued.name.clone(), queued.hashes()[0])).or_default();
        let cost = (outcome.cost, outcome.longest_warp);
        history.least = Some(history.least.map_or(cost, |least| least.min(cost)));
        history.launches += 1;
        if history.launches >= MIN_LAUNCHES {
            self.in_loops += outcome.cost;
        }
        let Some(ask) = self.ask.take_if(|_| self.in_loops > MIN_EFFORT) else { return false };
        let costs = self.histories.iter().filter_map(|((kernel, shape), history)| {
            let (effort, ticks) = history.least.filter(|_| history.launches >= MIN_LAUNCHES)?;
            Some(LaunchCost {
                kernel: kernel.to_string(),
                shape: *shape,
                ticks: ticks.0,
                effort: effort.0 / MARGIN,
            })
        });
        ask(Errand::Forecast(costs.collect())).is_some()
    }
}

impl Runtime {
    pub(super) fn only_forecasts(&self) -> bool {
        self.settings.launch_costs.is_some()
    }

    pub(super) fn charge_in_place_of(&mut self, queued: &QueuedKernel) -> Answer {
        let (mut costs, [shape, _]) =
            (self.settings.launch_costs.iter().flatten(), queued.hashes());
        match costs.find(|cost| (&*cost.kernel, cost.shape) == (&*queued.name, shape)) {
            Some(cost) => self.spend(Ticks(cost.ticks), Effort(cost.effort)),
            None => Ok(()),
        }
    }

    /// Call this before the host is told anything that a kernel may have decided.
    pub(super) fn end_any_forecast(&self) -> Answer {
        if self.only_forecasts() { Err(CallFailure::OtherRequest) } else { Ok(()) }
    }
}
