use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::cuda::source::syntax::{WrittenCall, words};

pub static RULE: Rule = Rule {
    id: "same-seed",
    severity: Severity::Warning,
    page: include_str!("same_seed.md"),
    detector: Detector::Trace(detect),
};

fn detect(context: &RunContext) -> Vec<Finding> {
    let calls = context.syntax.calls.iter().filter(|call| call.name == "curand_init");
    calls.filter(|call| seeds_alike(context, call).unwrap_or(false)).map(describe).collect()
}

/// Whether many threads run this call, each with the same seed, sequence and offset.
fn seeds_alike(context: &RunContext, call: &WrittenCall) -> Option<bool> {
    let (syntax, at) = (context.syntax, &call.location);
    let function = syntax.function_at(at)?;
    let is_crowded = context.run.trace.launches().any(|(_, launch)| {
        let kernel =
            context.build.kernel(&launch.kernel).and_then(|kernel| kernel.location.as_ref());
        kernel.is_some_and(|start| function.holds(start)) && launch.threads_per_block() > 1
    });
    let code = syntax.code_of(function);
    let parameters = code.split('{').next()?;
    let is_shared_by_all = |word: &str| match syntax.variable(word, at) {
        _ if word.starts_with(|letter: char| letter.is_ascii_digit()) => true,
        // A parameter is the same for every thread, unless the kernel changes it.
        Some(_) => {
            [",", ")"].iter().any(|end| parameters.contains(&format!("{word}{end}")))
                && ["=", "+=", "*=", "^="]
                    .iter()
                    .all(|change| !code.contains(&format!("{word}{change}")))
        }
        None => {
            word == word.to_uppercase()
                && !["threadIdx", "blockIdx", "clock"]
                    .iter()
                    .any(|part| syntax.a_macro_mentions(part))
        }
    };
    let picks_one_thread = |condition: &str| condition.contains("==") || condition.contains('!');
    let mut conditions = syntax.blocks.iter().filter(|block| {
        block.file == at.file && (*function.lines.start()..=at.line).contains(block.lines.start())
    });
    Some(
        is_crowded
            && call
                .arguments
                .get(..3)?
                .iter()
                .flat_map(|argument| words(argument))
                .all(is_shared_by_all)
            && !conditions.any(|block| picks_one_thread(&block.condition))
            && !syntax.calls.iter().any(|other| other.name.starts_with("skipahead")),
    )
}

fn describe(call: &WrittenCall) -> Finding {
    RULE.finding("every thread gets the same random numbers")
        .at(
            std::slice::from_ref(&call.location),
            "the first three arguments are the same in every thread",
        )
        .help("give the thread's index as the second argument: `curand_init(seed, i, 0, &state);`")
        .causing_wrong_answer()
}
