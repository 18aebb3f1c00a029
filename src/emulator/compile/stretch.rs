//! Writes a stretch of steps that only compute as one C++ function, with one loop over the lanes.
//!
//! Its values stay in the processor's registers, and only those that are still needed are stored.

use super::formula::{Formula, type_name, word};
use super::liveness::{SlotSet, slot_of};
use crate::cuda::ptx::{RegisterClass, Type};
use crate::emulator::ir::{KernelCode, LANES, Slot, Step};

/// The function's parameters and body, or `None` if the steps have no formulas. `variables` are the
/// registers that are not constants. Inactive lanes are preserved only in the `lasting` registers,
/// which are live across basic blocks.
pub(super) fn function_body(
    kernel: &KernelCode,
    variables: &SlotSet,
    steps: &[(&Step, Option<Formula>)],
    live: &SlotSet,
    lasting: &SlotSet,
) -> Option<String> {
    let mut function = Function {
        kernel,
        variables,
        statements: String::new(),
        written: Vec::new(),
        values: 0,
        has_hazard: false,
    };
    for (step, formula) in steps {
        function.add(step, formula.as_ref()?);
    }
    Some(function.finish(live, lasting))
}

/// What a step left in a register.
#[derive(Clone)]
struct Value {
    bits: String,
    /// The same, except that a NaN may be any NaN. That is enough for more float arithmetic.
    float: Option<String>,
}

struct Function<'a> {
    kernel: &'a KernelCode,
    variables: &'a SlotSet,
    statements: String,
    written: Vec<(Slot, Value)>,
    values: usize,
    has_hazard: bool,
}

/// A register as it is stored: one lane's cell of a row, or a predicate's bits for all lanes.
fn cell(slot: Slot) -> String {
    match slot.class {
        RegisterClass::Narrow => format!("narrow[{} + lane]", slot.index * LANES),
        RegisterClass::Wide => format!("wide[{} + lane]", slot.index * LANES),
        RegisterClass::Predicate => format!("predicates[{}]", slot.index),
    }
}

impl Function<'_> {
    fn value(&self, slot: Slot) -> Value {
        if let Some((_, value)) = self.written.iter().find(|(other, _)| *other == slot) {
            return value.clone();
        }
        let constant = self.kernel.registers.get(slot, 0);
        let bits = match (slot.class, self.variables.contains(slot)) {
            (RegisterClass::Predicate, true) => format!("has({}, lane)", cell(slot)),
            (_, true) => cell(slot),
            (RegisterClass::Predicate, false) => format!("truth({constant})"),
            (RegisterClass::Narrow, false) => format!("{constant}u"),
            (RegisterClass::Wide, false) => format!("{constant}ull"),
        };
        Value { bits, float: None }
    }

    fn add(&mut self, step: &Step, formula: &Formula) {
        let guard = step.guard.map(|guard| {
            let sign = if guard.flip == 0 { "" } else { "~" };
            format!("{sign}{}", self.value(slot_of(guard)).bits)
        });
        let mut scope = String::new();
        for ((name, &kind), &slot) in ('a'..).zip(&formula.sources).zip(&step.sources) {
            let Value { bits, float } = self.value(slot);
            let value = match (kind, float) {
                (Type::Single, Some(float)) => float,
                (Type::Single | Type::Double, _) => format!("real({bits})"),
                _ => bits,
            };
            let flush = if formula.flushes && kind == Type::Single { "flush" } else { "" };
            scope += &format!("{} {name} = {flush}({value}); ", type_name(kind));
        }
        let mut results = Vec::new();
        for (&slot, (kind, value)) in step.results.iter().zip(&formula.results) {
            let (name, stored) = (format!("v{}", self.values), type_name(word(slot.class)));
            self.values += 1;
            self.statements += &format!("{} {name}; ", type_name(*kind));
            scope += &format!("{name} = {value}; ");
            if !formula.hazards.is_empty() {
                let hazards = formula.hazards.join(") | truth(");
                let guard = guard.as_deref().unwrap_or("~0u");
                scope +=
                    &format!("auto r = {name}; hazard |= active & {guard} & (truth({hazards})); ");
                self.has_hazard = true;
            }
            let mut value = match kind {
                Type::Single => Value { bits: format!("canonical({name})"), float: Some(name) },
                Type::Double => Value { bits: format!("bits({name})"), float: None },
                _ => Value { bits: format!("({stored}){name}"), float: None },
            };
            if let Some(guard) = &guard {
                let (name, old) = (format!("g{}", self.values), self.value(slot).bits);
                self.statements += &format!("{stored} {name}; ");
                scope += &format!("{name} = pick({guard}, {}, {old}); ", value.bits);
                value = Value { bits: name, float: None };
            }
            results.push((slot, value));
        }
        self.statements += &format!("{{ {scope}}}\n");
        for (slot, value) in results {
            self.written.retain(|(other, _)| *other != slot);
            self.written.push((slot, value));
        }
    }

    /// The generated function returns false, having changed nothing, if any lane meets a hazard.
    fn finish(self, live: &SlotSet, lasting: &SlotSet) -> String {
        let [mut before, mut stores, mut rows_after, mut after] = [const { String::new() }; 4];
        let kept = self.written.iter().filter(|(slot, _)| live.contains(*slot));
        for (index, &(slot, Value { ref bits, .. })) in kept.enumerate() {
            let (cell, out) = (cell(slot), format!("out{index}"));
            let store = |active: &str, value: &str| match lasting.contains(slot) {
                true => format!("{cell} = pick({active}, {value}, {cell});\n"),
                false => format!("{cell} = {value};\n"),
            };
            if slot.class == RegisterClass::Predicate {
                before += &format!("u32 {out} = 0;\n");
                stores += &format!("{out} |= {bits} & LANE[lane];\n");
                after += &store("lanes", &out);
            } else if self.has_hazard {
                before += &format!("alignas(64) {} {out}[32];\n", type_name(word(slot.class)));
                stores += &format!("{out}[lane] = {bits};\n");
                rows_after += &store("active", &format!("{out}[lane]"));
            } else {
                stores += &store("active", bits);
            }
        }
        let each_lane = |body: &str| {
            format!(
                "#pragma GCC ivdep\nfor (int lane = 0; lane < 32; lane++) {{\n\
                 u32 active = has(lanes, lane);\n{body}}}\n"
            )
        };
        let main_loop = each_lane(&(self.statements + &stores));
        let last_loop = if rows_after.is_empty() { rows_after } else { each_lane(&rows_after) };
        format!(
            "(u32 *__restrict narrow, u64 *__restrict wide, u32 *__restrict predicates,\n\
             const u8 *__restrict parameters, u32 lanes) {{\n\
             u32 hazard = 0;\n{before}{main_loop}if (hazard) return false;\n\
             {last_loop}{after}return true;\n}}\n"
        )
    }
}
