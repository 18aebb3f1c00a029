//! Joins a multiplication to the addition that uses it, as ptxas does.
//!
//! PTX without a rounding modifier allows this, and it changes the last bit of results such as
//! `a * b - c`. Doing the same keeps printed digits equal to a GPU's.

use crate::cpu::ptx::{Operand, Statement};

pub(super) const NEGATE_PRODUCT: &str = "negate_product";
pub(super) const NEGATE_ADDEND: &str = "negate_addend";

pub(super) fn multiply_adds(statements: &mut [Statement], registers: usize, labels: &[usize]) {
    let (mut writers, mut other_readers) = (vec![Vec::new(); registers], vec![0; registers]);
    for (index, statement) in statements.iter().enumerate() {
        statement.writes().for_each(|register| writers[register].push(index));
        if !is_loose(statement, &["add", "sub"]) {
            statement.reads().for_each(|register| other_readers[register] += 1);
        }
    }
    let run_of = |statement: usize| labels.partition_point(|&label| label <= statement);

    for index in 0..statements.len() {
        let sum = &statements[index];
        if !is_loose(sum, &["add", "sub"]) {
            continue;
        }
        let product_at = |side: usize| {
            let Operand::Register(register) = sum.operands[side] else { return None };
            let [writer] = writers[register][..] else { return None };
            let product = &statements[writer];
            let is_unchanged = |factor: usize| {
                !writers[factor].iter().any(|other| (writer..index).contains(other))
            };
            let can_fuse = writer < index
                && other_readers[register] == 0
                && is_loose(product, &["mul"])
                && product.modifiers == sum.modifiers;
            (can_fuse && product.reads().all(is_unchanged) && run_of(writer) == run_of(index))
                .then_some((side, product))
        };
        let Some((side, product)) = product_at(1).or_else(|| product_at(2)) else { continue };
        let negation =
            (sum.opcode == "sub").then_some(if side == 1 { NEGATE_ADDEND } else { NEGATE_PRODUCT });
        let operands =
            [&sum.operands[0], &product.operands[1], &product.operands[2], &sum.operands[3 - side]];
        statements[index] = Statement {
            opcode: "fma".to_owned(),
            modifiers: sum.modifiers.iter().cloned().chain(negation.map(String::from)).collect(),
            operands: operands.into_iter().cloned().collect(),
            guard: None,
            position: sum.position,
        };
    }
}

/// One of these operations on floats, with its rounding left to the assembler.
fn is_loose(statement: &Statement, opcodes: &[&str]) -> bool {
    let is_plain =
        |modifier: &String| ["f32", "f64", "f16", "f16x2", "ftz"].contains(&modifier.as_str());
    opcodes.contains(&statement.opcode.as_str())
        && statement.guard.is_none()
        && statement.operands.len() == 3
        && statement.modifiers.iter().all(is_plain)
}
