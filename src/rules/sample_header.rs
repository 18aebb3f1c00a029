use super::{Detector, Finding, Rule, Severity};
use crate::evidence::{Build, StandIn};

pub static RULE: Rule = Rule {
    id: "sample-header",
    severity: Severity::Warning,
    page: include_str!("sample_header.md"),
    detector: Detector::Build(detect),
};

fn detect(build: &Build) -> Vec<Finding> {
    let report = |StandIn { header, location }: &StandIn| {
        let help = match header.starts_with("cutil") {
            true => "in place of its macros, test each call's result against `cudaSuccess`; in place of its timers, use `cudaEventElapsedTime`; then remove this line".to_owned(),
            false => format!("copy `{header}`, and the headers that it includes, from the `Common` folder of NVIDIA's CUDA samples to beside your source, and include it in quotes"),
        };
        RULE.finding(format!("`{header}` is not part of CUDA, so cugrade used a stand-in for it"))
            .at(location.as_slice(), "nvcc by itself does not find this file")
            .help(help)
    };
    build.stand_ins.iter().map(report).collect()
}
