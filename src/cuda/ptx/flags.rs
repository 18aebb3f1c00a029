//! The constants that kernels test loaded values against, as in `if (state[i] == 2)`.

use std::collections::HashSet;

use super::{AccessOp, Computation, Function, Operand, Operation, StateSpace};

/// Each such constant but 0, repeated to fill 8 bytes as an array of it would.
pub fn flag_values(function: &Function) -> Vec<u64> {
    let mut loaded: HashSet<(usize, u32)> = HashSet::new();
    let mut values = Vec::new();
    for instruction in &function.instructions {
        match instruction.operation {
            Operation::Access(access)
                if access.op == AccessOp::Load
                    && !matches!(access.space, Some(StateSpace::Param | StateSpace::Local)) =>
            {
                loaded.extend(instruction.writes().map(|register| (register, access.kind.bits())));
            }
            Operation::Compute(Computation::SetPredicate(condition))
                if condition.relation.less == condition.relation.greater =>
            {
                let was_loaded = |&bits: &u32| {
                    instruction.reads().any(|register| loaded.contains(&(register, bits)))
                };
                let bits = [8, 16, 32, 64].into_iter().find(was_loaded);
                let constant = instruction.sources.iter().find_map(|source| match *source {
                    Operand::Integer(value) | Operand::Double(value) => Some(value),
                    Operand::Single(value) => Some(value.into()),
                    _ => None,
                });
                values.extend(bits.zip(constant).map(|(bits, constant)| {
                    let element = u64::MAX >> (64 - bits);
                    (constant & element) * (u64::MAX / element)
                }));
            }
            _ => {}
        }
    }
    values.retain(|&value| value != 0);
    values
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_tests_for_equality_of_loaded_values_count() {
        let kernel = ".entry k(.param .u64 p) { .reg .pred %p; .reg .b16 %h; .reg .b32 %r, %i; \
            .reg .f32 %f; .reg .b64 %a; ld.param.u64 %a, [p]; ld.global.u32 %r, [%a]; \
            ld.global.u8 %h, [%a]; ld.global.f32 %f, [%a]; setp.ne.s32 %p, %r, 2; \
            setp.eq.s16 %p, %h, 65; setp.neu.f32 %p, %f, 0f3F800000; setp.eq.s32 %p, %r, 0; \
            setp.lt.s32 %p, %r, 9; setp.eq.s32 %p, %i, 9; }";
        let module = super::super::parse(kernel).unwrap();
        let wanted = [0x0000_0002_0000_0002, 0x4141_4141_4141_4141, 0x3f80_0000_3f80_0000];
        assert_eq!(super::flag_values(&module.functions[0]), wanted);
    }
}
