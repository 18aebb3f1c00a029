//! Machine code against the interpreter, which is the reference.

use super::instructions::{common_instructions, edge_values};
use super::{Finished, Trial};
use crate::emulator::budget::Ticks;
use crate::emulator::compile::compiler::{self, CompileRequest};

pub(super) fn compile(request: &CompileRequest) -> Option<Vec<u8>> {
    let library = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let args = [&compiler::options()[..], &["-", "-o", library.to_str().unwrap()]].concat();
    duct::cmd("g++", args).stdin_bytes(request.source.as_str()).run().unwrap();
    std::fs::read(library).ok()
}

/// The interpreter makes every access that is inspected, so none is here.
fn agree(trial: &Trial) -> bool {
    let [interpreted, native] = [false, true].map(|is_native| {
        let Finished { outputs, outcome, budget, .. } =
            Trial { is_native, allowance: Ticks(0), ..*trial }.run();
        (outputs, format!("{:?}", outcome.found), outcome.stop, outcome.ticks, budget.effort)
    });
    interpreted == native
}

/// A compile is slow, so the bodies share one, and their results are mixed into one number.
#[track_caller]
fn assert_all_agree(trial: Trial, bodies: &[String]) {
    let mix = "cvt.u64.u32 %w0, %r; selp.u64 %w1, 1, 0, %p; xor.b64 %w0, %w0, %out; \
        add.u64 %w0, %w0, %w1; mad.lo.u64 %w7, %w7, 1000003, %w0; st.global.u64 [%own+24], %w7;";
    let all = bodies.join(mix) + mix + "mov.u64 %out, %w7; mov.u32 %r, 0; setp.ne.u32 %p, 0, 0;";
    if !agree(&Trial { body: &all, ..trial }) {
        panic!("{:#?}", bodies.iter().find(|body| !agree(&Trial { body, ..trial })));
    }
}

#[test]
fn each_formula_gives_the_interpreters_bits() {
    let inputs = edge_values();
    // One odd lane sends a whole warp to the interpreter, so each thread has a warp to itself.
    let blocks = inputs.len() as u32;
    let alone = Trial { inputs: &inputs, blocks, threads: 1, ..Trial::of("") };
    assert_all_agree(alone, &common_instructions());
}

#[test]
fn accesses_of_every_shape_give_the_interpreters_bytes() {
    let indexes = [
        "mov.u32 %t0, %tid.x;",
        "mov.u32 %t0, 3;",
        "shr.u32 %t0, %tid.x, 4;",
        "and.b32 %t0, %tid.x, 15;",
        "sub.u32 %t0, 70, %tid.x;",
        "mul.lo.u32 %t0, %tid.x, 37; and.b32 %t0, %t0, 63;",
    ];
    let mut bodies = Vec::new();
    for index in indexes {
        for mask in [0, 5] {
            let start = format!("and.b32 %t7, %tid.x, {mask}; setp.ne.u32 %q, %t7, 1; {index}");
            for (kind, bytes, value) in
                [("s8", 1, "%r"), ("u32", 4, "%r"), ("v2.u64", 16, "{%out, %w3}")]
            {
                bodies.push(format!(
                    "{start} mul.wide.u32 %w2, %t0, {bytes}; add.u64 %w4, %base, %w2; \
                     @%q ld.global.{kind} {value}, [%w4]; add.u32 %r, %r, %i; \
                     mov.u64 %w5, cells; add.u64 %w5, %w5, %w2; @%q st.shared.{kind} [%w5], {value}; \
                     bar.sync 0; ld.shared.{kind} {value}, [%w5+{bytes}]; bar.sync 0; \
                     @%q st.global.{kind} [%w4+{bytes}], {value}; "
                ));
            }
            bodies.push(format!(
                "{start} mov.u64 %w5, cells; mad.wide.u32 %w5, %t0, 4, %w5; \
                 @%q atom.shared.add.u32 %r, [%w5], %i;"
            ));
        }
    }
    let (top, inputs) = (".shared .align 16 .b8 cells[2048];", edge_values());
    assert_all_agree(
        Trial { top, inputs: &inputs, blocks: 2, threads: 70, ..Trial::of("") },
        &bodies,
    );
}

#[test]
fn machine_code_finds_the_same_bad_accesses() {
    let body = "setp.eq.u32 %q, %x, 0; @%q bra GLOBAL; mov.u64 %w2, cells; \
        mad.wide.u32 %w2, %tid.x, 4, %w2; ld.shared.u32 %r, [%w2]; \
        GLOBAL: add.u64 %w2, %own, %b; ld.global.u32 %r, [%w2];";
    for input in [[1, 0, 0], [0, 32, 0], [0, 2, 0]] {
        let trial =
            Trial { top: ".shared .b32 cells[31];", inputs: &[input; 32], ..Trial::of(body) };
        assert!(agree(&trial), "{input:?}");
        assert_eq!(Trial { allowance: Ticks(0), ..trial }.run().outcome.found.len(), 1);
    }
}

/// The threads race on purpose, so any other order of warps and paths gives other numbers.
#[test]
fn machine_code_runs_warps_and_their_paths_in_the_same_order() {
    let race = "ld.shared.u32 %t1, [cell]; mad.lo.u32 %r, %r, 31, %t1; add.u32 %t1, %r, %i; \
        st.shared.u32 [cell], %t1;";
    let body = format!(
        "mov.u32 %t2, 0; ROUND: mad.lo.u32 %t3, %t2, 13, 5; setp.ge.u32 %q, %tid.x, %t3; \
         @%q bra OTHER; {race} bra JOIN; \
         OTHER: mul.lo.u32 %t4, %tid.x, 5; SPIN: {race} sub.u32 %t4, %t4, 1; \
         setp.ne.u32 %q, %t4, 0; @%q bra SPIN; \
         JOIN: bar.sync 0; {race} add.u32 %t2, %t2, 1; \
         shr.u32 %t5, %tid.x, 4; setp.lt.u32 %q, %t5, %t2; @%q bra END; \
         and.b32 %t5, %t2, 3; setp.ne.u32 %q, %t5, 0; @%q bra ROUND; \
         ld.volatile.shared.u32 %t1, [cell]; bar.sync 0; bra ROUND; END:"
    );
    let (top, inputs) = (".shared .b32 cell;", edge_values());
    assert!(agree(&Trial { top, inputs: &inputs, blocks: 2, threads: 150, ..Trial::of(&body) }));
}

#[test]
fn the_steps_of_expf_round_as_the_interpreter_does() {
    let body = "mul.lo.u32 %t0, %i, 2654435761; mov.u32 %t1, 0; \
        AGAIN: mad.lo.u32 %t0, %t0, 1664525, 1013904223; cvt.rn.f32.s32 %t2, %t0; \
        mul.f32 %t2, %t2, 0f33000000; ex2.approx.ftz.f32 %t3, %t2; \
        fma.rm.f32 %t4, %t2, %t3, 0fC0400001; mad.lo.u32 %r, %r, 31, %t3; add.u32 %r, %r, %t4; \
        add.u32 %t1, %t1, 1; setp.lt.u32 %q, %t1, 2000; @%q bra AGAIN;";
    assert!(agree(&Trial { inputs: &[[0; 3]; 256], threads: 256, ..Trial::of(body) }));
}
