use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::cuda::source::syntax::words;
use crate::evidence::{Call, Op};

pub static RULE: Rule = Rule {
    id: "memset-value",
    severity: Severity::Warning,
    page: include_str!("memset_value.md"),
    detector: Detector::Trace(detect),
};

const WIDE_TYPES: [&str; 9] =
    ["short", "int", "long", "float", "double", "size_t", "uint32_t", "int32_t", "uint64_t"];
/// Repeated, these bytes are the usual ways to write 0, -1, and a very large or small number.
const MEANT_AS_BYTES: [u8; 5] = [0, 0x3f, 0x7f, 0x80, 0xff];
const LIMITS: [&str; 5] = ["INT_MAX", "INT_MIN", "FLT_MAX", "DBL_MAX", "INFINITY"];

fn detect(context: &RunContext) -> Vec<Finding> {
    context.distinct_calls().filter_map(|call| describe(context, call)).collect()
}

fn describe(context: &RunContext, call: &Call) -> Option<Finding> {
    let Op::Fill(fill) = &call.op else { return None };
    let written = context.written(call)?;
    let value = written.arguments.get(if call.api.contains("2D") { 2 } else { 1 })?;
    let buffer =
        written.variable(0).and_then(|name| context.syntax.variable(name, &written.location));
    let element = buffer.map(|buffer| &buffer.element).or(written.arguments.get(2))?;
    let element = words(element).find(|word| WIDE_TYPES.contains(word))?;
    let is_float = matches!(element, "float" | "double");
    let is_misread = match value.trim_end_matches('f').parse::<f64>() {
        _ if value.starts_with("0x") || value.starts_with('\'') => false,
        _ if LIMITS.contains(&value.trim_start_matches('-')) => true,
        Ok(number)
            if number.fract() != 0.0 || number.abs() > 255.0 || (is_float && number == -1.0) =>
        {
            true
        }
        Ok(_) | Err(_) => !MEANT_AS_BYTES.contains(&fill.byte),
    };
    let result = match element {
        "float" => format!("{:e}", f32::from_ne_bytes([fill.byte; 4])),
        "double" => format!("{:e}", f64::from_ne_bytes([fill.byte; 8])),
        "short" => i16::from_ne_bytes([fill.byte; 2]).to_string(),
        "int" | "int32_t" => i32::from_ne_bytes([fill.byte; 4]).to_string(),
        _ => format!("{:#04x} in every byte", fill.byte),
    };
    is_misread.then(|| {
        RULE.finding(format!("`{}` sets each byte, not each `{element}`", call.api))
            .at(context.frames(call), &format!("each element becomes {result}, not {value}"))
            .help(format!("fill the buffer with a kernel that does `buffer[i] = {value};`, or copy it from a host array"))
            .causing_wrong_answer()
    })
}
