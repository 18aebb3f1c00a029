//! Shows on a terminal that a long `check` or `run` is getting somewhere.

use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use crate::evidence::{Progress, demangle};
use crate::report::render::printable;
use crate::run::device::ProgressSink;

const BETWEEN_NOTES: Duration = Duration::from_secs(5);

fn describe(Progress { kernel, launch, blocks: [started, all] }: &Progress) -> String {
    let [launch, started, all] = [launch, started, all].map(|count| HumanCount(*count));
    let name = printable(&demangle(kernel)).replace('\n', " ");
    format!(
        "the CPU device is at launch {launch}, in `{name}`, with {started} of {all} blocks started"
    )
}

/// A line that is cleared when the sink is dropped.
pub(super) fn spinner() -> Box<ProgressSink> {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
    let line = ProgressBar::new_spinner()
        .with_style(style.expect("a valid template"))
        .with_message("building and running")
        .with_finish(ProgressFinish::AndClear);
    if !line.is_hidden() {
        line.enable_steady_tick(Duration::from_millis(200));
    }
    Box::new(move |progress| line.set_message(describe(progress)))
}

/// A note now and then. A line that is redrawn would spoil the program's own output.
pub(super) fn notes() -> Box<ProgressSink> {
    let last = Mutex::new(Instant::now());
    Box::new(move |progress| {
        let mut last = last.lock().expect("printing does not panic");
        if last.elapsed() > BETWEEN_NOTES && io::stderr().is_terminal() {
            *last = Instant::now();
            eprintln!("note: {}", describe(progress));
        }
    })
}
