//! What single instructions compute. `fixtures/conformance` compares many more values with a GPU.

use super::{Trial, closures};
use crate::emulator::ir::StepKind;

const MINUS_ONE: u64 = u32::MAX as u64;

fn single(value: f32) -> u64 {
    value.to_bits().into()
}

fn result(body: &str, inputs: [u64; 3]) -> u64 {
    Trial { inputs: &[inputs], threads: 1, ..Trial::of(body) }.outputs()[0]
}

#[test]
fn instructions_give_the_results_that_ptx_defines() {
    for (body, inputs, wanted) in [
        ("add.sat.s32 %r, %x, %y;", [0x7fff_ffff, 1, 0], 0x7fff_ffff),
        ("mul.hi.s32 %r, %x, %y;", [MINUS_ONE, 2, 0], MINUS_ONE),
        ("mul.hi.u32 %r, %x, %y;", [MINUS_ONE, 2, 0], 1),
        ("mul24.lo.u32 %r, %x, %y;", [0x0100_0003, 5, 0], 15),
        ("rem.s32 %r, %x, %y;", [-7_i64 as u64, 2, 0], MINUS_ONE),
        ("add.cc.u32 %t0, %x, %y; addc.u32 %r, %z, 0;", [MINUS_ONE, 1, 4], 5),
        ("dp4a.u32.s32 %r, %x, %y, %z;", [0x0102_0304, 0x0101_01ff, 10], 12),
        ("shl.b32 %r, %x, %y;", [1, 32, 0], 0),
        ("shr.s32 %r, %x, %y;", [0x8000_0000, 40, 0], MINUS_ONE),
        ("shf.l.wrap.b32 %r, %x, %y, %z;", [0x8000_0000, 1, 33], 3),
        ("bfe.s32 %r, %x, %y, %z;", [0xf0, 4, 4], MINUS_ONE),
        ("clz.b64 %r, %a;", [1, 0, 0], 63),
        ("prmt.b32 %r, %x, %y, %z;", [0x3322_1100, 0x7766_5544, 0x0527], 0x0055_2277),
        ("lop3.b32 %r, %x, %y, %z, 0x96;", [0b1100, 0b1010, 1], 0b0111),
        ("mov.b64 %out, {%x, %y};", [1, 2, 0], 0x2_0000_0001),
        ("mov.b64 {_, %r}, %a;", [0x2_0000_0001, 0, 0], 2),
        ("vadd4.u32.u32.u32.sat %r, %x, %y, %z;", [0x01f0, 0x0120, 0], 0x02ff),
        ("add.rz.f32 %r, %x, %y;", [single(1.0), single(-1e-30), 0], 0x3f7f_ffff),
        ("mul.ftz.f32 %r, %x, %y;", [single(f32::MIN_POSITIVE), 0x3f7f_ffff, 0], 0),
        ("min.f32 %r, %x, %y;", [single(f32::NAN), single(2.0), 0], single(2.0)),
        ("div.rn.f64 %out, %a, %b;", [0, 0, 0], 0xfff8 << 48),
        ("div.rz.f64 %out, %a, %b;", [0, 0, 0], 0xfff8 << 48),
        ("add.f16x2 %r, %x, %y;", [0x3c00_3c00, 0x4000_3c00, 0], 0x4200_4000),
        ("cvt.rni.s32.f32 %r, %x;", [single(2.5), 0, 0], 2),
        ("cvt.rzi.u32.f32 %r, %x;", [single(-3.0), 0, 0], 0),
        ("cvt.s64.s32 %out, %x;", [MINUS_ONE, 0, 0], u64::MAX),
        ("setp.ltu.f32 %p, %x, %y;", [single(f32::NAN), 0, 0], 1),
        ("setp.lt.f32 %p, %x, %y;", [single(f32::NAN), 0, 0], 0),
        ("setp.eq.and.u32 %p, %x, %y, !%q;", [3, 3, 0], 1),
    ] {
        assert_eq!(result(body, inputs), wanted, "{body}");
    }
}

#[test]
fn a_product_is_fused_into_a_subtraction_only_where_ptxas_would_do_it() {
    // The square is 1 + 2^-11 + 2^-24, and rounding it loses the last term.
    let side = single(1.0 + 2_f32.powi(-12));
    let inputs = [side, side, single(1.0 + 2_f32.powi(-11))];
    for (body, wanted) in [
        ("mul.f32 %t0, %x, %y; sub.f32 %r, %t0, %z;", 2_f32.powi(-24)),
        ("mul.f32 %t0, %x, %y; sub.f32 %r, %z, %t0;", -(2_f32.powi(-24))),
        ("mul.rn.f32 %t0, %x, %y; sub.f32 %r, %t0, %z;", 0.0),
        ("mul.f32 %t0, %x, %y; mov.b32 %x, 0; sub.f32 %r, %t0, %z;", 0.0),
    ] {
        assert_eq!(result(body, inputs), single(wanted), "{body}");
    }
}

pub(super) fn edge_values() -> Vec<[u64; 3]> {
    let narrow = [0, 1, 31, 33, 0x7fff_ffff, 0x8000_0000, MINUS_ONE, 0x7f80_0000, 0xffff];
    let floats = [1.5, -0.1, 3e38, 1e-30].map(single);
    let wide = [1 << 63, u64::MAX >> 12, 2.5_f64.to_bits(), (-1e300_f64).to_bits()];
    let edges = [&narrow[..], &floats, &wide].concat();
    let count = edges.len();
    (0..count * count)
        .map(|index| [index / count, index, index * 7 + index / count].map(|at| edges[at % count]))
        .collect()
}

/// One body for each form of the instructions that are lowered or have a formula.
pub(super) fn common_instructions() -> Vec<String> {
    let mut bodies = Vec::new();
    let mut add = |forms: &str, types: &str, operands: &str| {
        for (form, kind) in
            forms.split(' ').flat_map(|form| types.split(' ').map(move |kind| (form, kind)))
        {
            let [result, a, b, c] = match kind.ends_with("64") {
                true => ["%out", "%a", "%b", "%c"],
                false => ["%r", "%x", "%y", "%z"],
            };
            let operands =
                operands.replace('R', result).replace('A', a).replace('B', b).replace('C', c);
            bodies.push(format!("{form}.{kind} {operands};"));
        }
    };
    let integers = "s32 u32 s64 u64";
    add("add sub mul.lo mul.hi min max and or xor", integers, "R, A, B");
    add("div rem", "s32 u32", "R, A, B");
    add("abs", "s32 s64", "R, A");
    add("shf.l.wrap shf.r.wrap", "b32", "R, A, B, C");
    add("min max", "f32 f64", "R, A, B");
    add("rcp.rn rsqrt.approx", "f32 f64", "R, A");
    add("div.approx add.sat", "f32", "R, A, B");
    add("cvt.rni.f32 cvt.rmi.f32 cvt.rpi.s32 cvt.rzi.u32", "f32", "%r, A");
    add("cvt.s8 cvt.u16", "s32", "R, A");
    add("neg not mov", integers, "R, A");
    add("mad.lo", integers, "R, A, B, C");
    add("mul.wide", "s32 u32", "%out, A, B");
    add("shl shr", integers, "R, A, %y");
    add("shl shr", "s16 u16", "R, A, %y; and.b32 %r, %r, 0xffff");
    add("add sub mul div.rn", "f32 f64 ftz.f32", "R, A, B");
    add("neg abs sqrt.rn", "f32 f64", "R, A");
    add("fma.rn", "f32 f64", "R, A, B, C");
    add("fma.rm", "f32", "R, A, B, C");
    add("fma.rz fma.rp", "f32", "R, A, B, C");
    add("add.rz add.rm copysign", "f32", "R, A, B");
    add("ex2.approx lg2.approx sin.approx cos.approx", "f32 ftz.f32", "R, A");
    add("rcp.approx.ftz rsqrt.approx.ftz", "f64", "R, A");
    add("add sub mul", "f16x2", "R, A, B");
    add("fma.rn", "f16x2", "R, A, B, C");
    add("cvt.rn.f16 cvt.rn.bf16 cvt.rzi.u8 cvt.rni.s16", "f32", "R, A; and.b32 %r, %r, 0xffff");
    add("cvt.f32", "f16 bf16", "R, A");
    add("cvt.f64 cvt.rzi.s64", "f32", "%out, A");
    add("cvt.rzi.s32 cvt.rmi.u32", "f64", "%r, A");
    add("cvt.rn.f32 cvt.u32", "s64 u64", "%r, A");
    add("cvt.s64 cvt.u64", "s32 u32 s8", "%out, A");
    add("mul.wide", "s16 u16", "R, A, B");
    add("mul.hi min div", "s16 u16", "R, A, B; and.b32 %r, %r, 0xffff");
    add("popc clz brev", "b32", "R, A");
    add("popc", "b64", "%r, A");
    add("bfind bfind.shiftamt", "u32", "R, A");
    add("bfe", "u32", "R, A, B, C");
    add("prmt", "b32", "R, A, B, C");
    add("bfi", "b32", "R, A, B, C, 5");
    add("setp.lt setp.neu", "f16", "%p, A, B");
    add("cvt.rn.f32", "s32 u32 f64", "%r, A");
    add("cvt.rn.f64", "s32 u32 s64 u64", "%out, A");
    add("cvt.rzi.s32", "f32", "%r, A");
    add("setp.lt setp.le setp.eq setp.ne setp.ge setp.gt", "s32 u32 s64 u64 f32 f64", "%p, A, B");
    add("setp.ltu setp.leu setp.equ setp.neu setp.geu setp.nan", "f32 f64", "%p, A, B");
    add("div rem", "s64 u64", "R, A, B");
    add("rem max", "s16 u16", "R, A, B; and.b32 %r, %r, 0xffff");
    add("sad mad.hi", integers, "R, A, B, C");
    add("bfe", "s32 s64 u64", "R, A, %y, %z");
    add("mul24.lo mul24.hi", "s32 u32", "R, A, B");
    add("mad24.lo mad24.hi dp4a.s32 dp4a.u32 dp2a.hi.s32", "s32 u32", "R, A, B, C");
    add("mad.wide", "s32 u32", "%out, A, B, %c");
    add("lop3", "b32", "R, A, B, C, 0xd2");
    add("bfi", "b64", "R, A, B, %z, 40");
    add("brev", "b64", "R, A");
    add("clz", "b64", "%r, A");
    add("bfind bfind.shiftamt", "s32 s64 u64", "%r, A");
    add("add.cc sub.cc addc.cc subc.cc", "u32 s64", "R, A, B; addc.u32 %r, %r, %r");
    add(
        "mad.lo.cc mad.hi.cc",
        "s32 u64",
        "R, A, B, C; madc.hi.cc.u32 %r, %x, %y, %r; subc.u32 %r, %r, 0",
    );
    add("cvt.sat.s8 cvt.sat.u16 cvt.sat.u32 cvt.sat.s32", "s32 u32 s64 u64", "%r, A");
    add("cvt.sat.u64", "s16 s64", "%out, A");
    add("min max set.ltu.f16x2", "f16x2", "R, A, B");
    add("min", "bf16x2", "R, A, B");
    add("neg abs", "f16x2 bf16x2", "R, A");
    add("cvt.rn.f16x2", "f32", "R, A, B");
    add("div.approx.ftz div.full.ftz min.ftz mul.ftz.sat", "f32", "R, A, B");
    add("rcp.approx.ftz cvt.sat.f32 cvt.ftz.f32 cvt.rzi.f32 cvt.rmi.ftz.s32", "f32", "R, A");
    add("cvt.rni.f64 cvt.rpi.f64", "f64", "R, A");
    add("set.lt.u32 set.gt.f32", "s32 f32 f64", "%r, A, B");
    add("slct.b32", "s32 f32", "R, A, B, C");
    add(
        "testp.finite testp.infinite testp.notanumber testp.normal testp.subnormal",
        "f32 f64",
        "%p, A",
    );
    add("setp.ne setp.num setp.eq.ftz", "f32", "%p, A, B");
    add("setp.lt", "s16 u16", "%p, A, B");
    add("setp.le.xor", "u32 f16x2", "%p|%q, A, B, %p; selp.b32 %r, 2, 4, %q");
    add("mov", "b64", "{%t0, %r}, A; mov.b64 R, {%r, %t0}; mov.b64 {_, %r}, B");
    for select in ["selp.b32 %r, %x, %y, %q;", "selp.b64 %out, %a, %b, %q;"] {
        bodies.push(format!("setp.lt.u32 %q, %x, %z; {select}"));
    }
    bodies
}

#[test]
fn each_fast_path_gives_the_same_bits_as_the_general_form() {
    // Small counts and divisors, and halves and floats of ordinary sizes, come from a hash.
    let hash =
        |at: u64| (at + 1).wrapping_pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (at % 7 * 10);
    let inputs = [
        edge_values(),
        (0..700).map(|at| [0, 1, 2].map(|of| hash(at * 3 + of * (at / 7 + 1)))).collect(),
    ]
    .concat();
    for body in &common_instructions() {
        let fast = Trial { inputs: &inputs, threads: inputs.len() as u32, ..Trial::of(body) };
        let general = Trial { back_end: closures::compile_without_fast_paths, ..fast };
        let outputs = fast.outputs().into_iter().zip(general.outputs());
        for (inputs, (fast, general)) in inputs.iter().zip(outputs) {
            assert_eq!(fast, general, "{body} on {inputs:x?}");
        }
    }
}

#[test]
fn the_commonest_instructions_are_one_row_closure_each() {
    let body = "mad.lo.s32 %r, %x, %y, 3; add.s16 %r, %x, %y; shr.s16 %r, %x, 2; mul.hi.u32 %r, %x, %y; \
        mul.wide.s32 %out, %x, 4; setp.geu.f32 %p, %x, %y; selp.f32 %r, %x, %y, %p; not.pred %q, %p; \
        fma.rn.ftz.f32 %r, %x, %y, %z; max.f32 %r, %x, %y; cvt.rzi.s32.f32 %r, %x; rem.u32 %r, %x, %y; \
        cvt.u32.u16 %r, %x; mov.b64 {%x, %y}, %a;";
    let finished = Trial::of(body).run();
    let block = &finished.code.blocks[0];
    let costs: Vec<_> = (block.steps.iter().zip(&block.compiled.costs))
        .filter(|(step, _)| matches!(step.kind, StepKind::Compute(_)))
        .map(|(_, cost)| cost.0)
        .collect();
    // The trial has six computations of its own before these.
    assert_eq!(costs[6..20], [4; 14]);
}
