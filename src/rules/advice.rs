//! What the rules about speed share. Each speaks only of waste whose cure would save about a
//! tenth of the time.

use super::{Finding, RunContext};
use crate::cuda::model::Card;
use crate::evidence::{Counter, KernelProfile, Location, Profile, Saving, Waste, demangle};
use crate::util::words::duration;

pub(super) const MIN_SHARE: f64 = 0.1;
/// A kernel with less of all the kernels' time than this is not worth a student's attention.
const MIN_SHARE_OF_KERNELS: f64 = 0.01;

/// One kind of waste in one of the student's kernels.
pub(super) struct Advice<'a> {
    profile: &'a Profile,
    pub kernel: &'a KernelProfile,
    pub saving: &'a Saving,
}

pub(super) fn worth_giving<'a>(
    context: &RunContext,
    profile: &'a Profile,
    waste: Waste,
) -> Vec<Advice<'a>> {
    let of_kernel = |kernel: &'a KernelProfile| {
        context.build.kernel(&kernel.symbol)?.location.as_ref()?;
        let saving = kernel.savings.iter().find(|saving| saving.waste == waste)?;
        let is_the_students = saving.sites.first().is_none_or(|site| {
            !site.in_library
                && site.frames.first().is_some_and(|at| !context.given.is_in_harness(at))
        });
        // Inputs for checking are small, and at a real size the launch itself would hardly count.
        let start_ns = Card::named(&profile.totals.gpu).ok()?.kernel_start_ns;
        let starts_ms = kernel.counters.get(Counter::Launches) as f64 * start_ns / 1e6;
        let least_ms = MIN_SHARE * (kernel.modelled_ms - starts_ms).max(kernel.modelled_ms / 2.0);
        let matters = saving.ms >= least_ms
            && kernel.modelled_ms >= MIN_SHARE_OF_KERNELS * profile.totals.kernels_ms;
        (is_the_students && matters).then_some(Advice { profile, kernel, saving })
    };
    profile.kernels.iter().filter_map(of_kernel).collect()
}

/// Adds how much time the help would save, and of what.
pub(super) fn with_saving(
    finding: Finding,
    profile: &Profile,
    ms: f64,
    whole: (&str, f64),
) -> Finding {
    let gpu = &profile.totals.gpu;
    let card = Card::named(gpu).map_or(gpu, |card| &card.title);
    let (what, whole_ms) = whole;
    let note = format!(
        "on the modelled {card}, mending this would save about {:.0}% of the {} that {what}",
        100.0 * ms / whole_ms,
        duration(whole_ms)
    );
    Finding { saves_ms: Some(ms), ..finding.note(note) }
}

impl Advice<'_> {
    pub fn name(&self) -> String {
        demangle(&self.kernel.symbol)
    }

    /// A counter of the line that wastes most.
    pub fn on_worst_line(&self, counter: Counter) -> u64 {
        let mut lines = self.kernel.lines.iter();
        let line = lines.find(|line| self.saving.sites.first() == Some(&line.site));
        line.map_or(0, |line| line.counters.get(counter))
    }

    /// The line of the launch that would gain most.
    pub fn launch_line<'a>(&self, context: &'a RunContext) -> &'a [Location] {
        let Saving { blocks, threads_per_block, .. } = *self.saving;
        let found = context.run.trace.launches().find(|(_, launch)| {
            let grid = launch.grid.iter().fold(1_u64, |all, &side| all.saturating_mul(side.into()));
            launch.kernel == self.kernel.symbol
                && (grid, launch.threads_per_block()) == (blocks, threads_per_block)
        });
        found.map_or(&[], |(call, _)| context.frames(call))
    }

    /// Points a finding at the lines that cause the waste, and adds what its cure is worth.
    pub fn at_lines(&self, finding: Finding, label: &str) -> Finding {
        let mut lines = self.saving.sites.iter().map(|site| &site.frames[..]);
        let finding = finding.at(lines.next().unwrap_or_default(), label);
        self.add_worth(
            lines.fold(finding, |finding, line| finding.also(line, "the same happens here")),
        )
    }

    pub fn add_worth(&self, finding: Finding) -> Finding {
        let what = format!("`{}` takes", self.name());
        with_saving(finding, self.profile, self.saving.ms, (&what, self.kernel.modelled_ms))
    }
}
