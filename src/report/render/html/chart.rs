//! Lays out a line chart in percentages, so that it stretches to a screen while its text does not.

use serde::Serialize;

use super::percent;
use super::shorten::Few;
use crate::util::words::figure;

/// The stylesheet has a colour and a dash pattern for this many series.
const MAX_SERIES: usize = 4;
const MAX_POINTS: usize = 60;
/// What fits under a chart on a phone, in letters.
const AXIS_WIDTH: usize = 40;
/// From this ratio of the largest value to the smallest, an axis is logarithmic.
const LOG_RATIO: f64 = 30.0;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Quantity {
    /// In percent.
    Occupancy,
    /// In milliseconds.
    Time,
}

/// A series' name, and what was measured at each value of the parameter.
pub(super) type Measurements = (String, Vec<(String, f64)>);

#[derive(Serialize)]
pub(super) struct Chart<'a> {
    case: &'a str,
    parameter: &'a str,
    /// The sweep's own parameter, if it changed nothing.
    pub ignored: Option<&'a str>,
    quantity: Quantity,
    across: Axis,
    up: Axis,
    series: Few<Series>,
}

#[derive(Serialize)]
struct Series {
    name: String,
    points: Vec<Point>,
}

#[derive(Serialize)]
struct Point {
    x: f64,
    /// From the top, as in SVG.
    y: f64,
    setting: String,
    value: String,
}

#[derive(Serialize)]
struct Axis {
    is_log: bool,
    /// Each label and its position.
    ticks: Vec<(String, f64)>,
}

struct AxisScale {
    least: f64,
    most: f64,
    is_log: bool,
}

impl AxisScale {
    fn covering(values: impl Iterator<Item = f64> + Clone) -> AxisScale {
        let least = values.clone().fold(f64::INFINITY, f64::min);
        let most = values.fold(f64::NEG_INFINITY, f64::max);
        AxisScale { least, most, is_log: least > 0.0 && most / least >= LOG_RATIO }
    }

    fn position(&self, value: f64) -> f64 {
        match self.is_log {
            true => percent((value / self.least).ln(), (self.most / self.least).ln()),
            false => percent(value - self.least, self.most - self.least),
        }
    }
}

impl<'a> Chart<'a> {
    /// There is no chart if nothing was measured.
    pub fn new(
        case: &'a str,
        parameter: &'a str,
        quantity: Quantity,
        mut measured: Vec<Measurements>,
    ) -> Option<Chart<'a>> {
        measured.first()?;
        for (_, points) in &mut measured {
            let (step, last) = (points.len().div_ceil(MAX_POINTS), points.len() - 1);
            let kept = (0..=last).filter(|&index| index % step == 0 || index == last);
            *points = kept.map(|index| points[index].clone()).collect();
        }
        let measured = Few::of(measured, MAX_SERIES);
        let all = || measured.shown.iter().flat_map(|(_, points)| points);
        let (settings, is_log) = place_settings(all().map(|(setting, _)| setting.as_str()));
        let (scale, levels) = match quantity {
            Quantity::Occupancy => linear_levels(100.0),
            Quantity::Time => levels(AxisScale::covering(all().map(|&(_, value)| value))),
        };
        let from_top = |value| percent(100.0 - scale.position(value), 100.0);
        let series = measured.shown.iter().map(|(name, values)| {
            let points = settings.iter().filter_map(|&(setting, x)| {
                let &(_, value) = values.iter().find(|(other, _)| *other == setting)?;
                Some(Point {
                    x,
                    y: from_top(value),
                    setting: setting.to_owned(),
                    value: figure(value),
                })
            });
            Series { name: name.clone(), points: points.collect() }
        });
        let series = Few { shown: series.collect(), left_out: measured.left_out };
        let levels = levels.into_iter().map(|level| (figure(level), from_top(level)));
        let across = Axis { is_log, ticks: spaced_labels(&settings) };
        let up = Axis { is_log: scale.is_log, ticks: levels.collect() };
        Some(Chart { case, parameter, ignored: None, quantity, across, up, series })
    }
}

/// Each setting's position from left to right, and whether the scale is logarithmic. Settings that
/// are not numbers are spread evenly.
fn place_settings<'a>(all: impl Iterator<Item = &'a str>) -> (Vec<(&'a str, f64)>, bool) {
    let mut settings: Vec<&str> = Vec::new();
    for setting in all {
        if !settings.contains(&setting) {
            settings.push(setting);
        }
    }
    let as_number = |setting: &&str| setting.parse().ok().filter(|value: &f64| value.is_finite());
    let numbers: Option<Vec<f64>> = settings.iter().map(as_number).collect();
    let numbers = numbers.unwrap_or_else(|| (0..settings.len()).map(|at| at as f64).collect());
    let scale = AxisScale::covering(numbers.iter().copied());
    let is_alone = settings.len() == 1;
    let positions =
        numbers.into_iter().map(|number| if is_alone { 50.0 } else { scale.position(number) });
    let mut placed: Vec<(&str, f64)> = settings.into_iter().zip(positions).collect();
    placed.sort_by(|left, right| left.1.total_cmp(&right.1));
    (placed, scale.is_log)
}

/// Leaves out each label that would touch the one before it.
fn spaced_labels(settings: &[(&str, f64)]) -> Vec<(String, f64)> {
    let mut labels = Vec::new();
    let mut free_from = f64::NEG_INFINITY;
    for &(setting, position) in settings {
        let label = super::shorten::clip(setting, AXIS_WIDTH / 4).into_owned();
        let half_width = (label.chars().count() + 1) as f64 * 50.0 / AXIS_WIDTH as f64;
        if position - half_width >= free_from {
            labels.push((label, position));
            free_from = position + half_width;
        }
    }
    labels
}

/// Widens a scale to round numbers, and gives those that get a line.
fn levels(data: AxisScale) -> (AxisScale, Vec<f64>) {
    if !data.is_log {
        return linear_levels(data.most);
    }
    let (lowest, highest) = (data.least.log10().floor() as i32, data.most.log10().ceil() as i32);
    let scale = AxisScale { least: 10f64.powi(lowest), most: 10f64.powi(highest), is_log: true };
    (scale, (lowest..=highest).map(|power| 10f64.powi(power)).collect())
}

fn linear_levels(most: f64) -> (AxisScale, Vec<f64>) {
    let least_step = if most > 0.0 { most / 4.0 } else { 1.0 };
    let power = 10f64.powf(least_step.log10().floor());
    let round = [1.0, 2.0, 2.5, 5.0].into_iter().find(|round| round * power >= least_step);
    let step = round.unwrap_or(10.0) * power;
    let steps = (most / step).ceil().max(1.0);
    let scale = AxisScale { least: 0.0, most: steps * step, is_log: false };
    (scale, (0..=steps as u32).map(|count| f64::from(count) * step).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_placed_by_their_kind() {
        let place = |settings: [&'static str; 3]| place_settings(settings.into_iter());
        let log = vec![("1", 0.0), ("32", 50.0), ("1024", 100.0)];
        assert_eq!(place(["1024", "1", "32"]), (log, true));
        assert_eq!(place(["0", "1", "4"]), (vec![("0", 0.0), ("1", 25.0), ("4", 100.0)], false));
        assert_eq!(place(["z", "9", "a"]), (vec![("z", 0.0), ("9", 50.0), ("a", 100.0)], false));
    }

    #[test]
    fn levels_are_round_and_cover_the_times() {
        let labels = |times: [f64; 2]| -> Vec<String> {
            levels(AxisScale::covering(times.into_iter())).1.into_iter().map(figure).collect()
        };
        assert_eq!(labels([0.11, 0.27]), ["0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels([0.02, 3.0]), ["0.01", "0.1", "1", "10"]);
        assert_eq!(labels([0.0, 0.0]), ["0", "1"]);
    }
}
