//! Machine code against the interpreter, which is the reference.

use super::instructions::{common_instructions, edge_values};
use super::{Finished, Trial};
use crate::emulator::budget::{RunBudget, Ticks};
use crate::emulator::compile::compiler::Vectors;
use crate::emulator::interpret::Stop;

pub(super) fn compile(source: &str, vectors: Vectors) -> Option<Vec<u8>> {
    let library = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let args = [&vectors.options(source)[..], &["-", "-o", library.to_str().unwrap()]].concat();
    duct::cmd("g++", args).stdin_bytes(source).run().unwrap();
    std::fs::read(library).ok()
}

/// An inspected block stays in the interpreter, so this inspects none.
pub(super) fn compiled(body: &str) -> Trial<'_> {
    Trial { native: Some(Vectors::widest()), allowance: Ticks(0), ..Trial::of(body) }
}

pub(super) fn each_kind_of_vector() -> impl Iterator<Item = Option<Vectors>> {
    let all = [Vectors::Avx512, Vectors::Avx2, Vectors::Portable].into_iter();
    all.filter(|&vectors| vectors <= Vectors::widest()).map(Some)
}

/// How many blocks machine code finished, if the results are the interpreter's.
pub(super) fn agreeing_blocks(trial: &Trial) -> Option<u64> {
    let [interpreted, native] = [None, trial.native].map(|native| Trial { native, ..*trial }.run());
    let results = |Finished { outputs, outcome, .. }: &Finished| {
        let mut faults: Vec<_> =
            outcome.found.iter().map(|found| (found.kind as u8, found.thread.site)).collect();
        faults.sort_unstable();
        faults.dedup();
        (
            outputs.clone(),
            faults,
            outcome.stop.clone(),
            outcome.stop.is_none().then_some(outcome.activity),
        )
    };
    (results(&interpreted) == results(&native)).then_some(native.outcome.native_blocks)
}

#[track_caller]
pub(super) fn assert_compiled_alike(trial: Trial) {
    assert_eq!(agreeing_blocks(&trial), Some(trial.blocks.into()), "{:?}", trial.native);
}

/// A compile is slow, so the bodies share one, and their results are mixed into one number.
#[track_caller]
fn assert_all_alike(trial: Trial, start: &str, bodies: &[String]) {
    let mix = "cvt.u64.u32 %w0, %r; selp.u64 %w1, 1, 0, %p; setp.nan.f64 %q, %out, %out; \
        @%q mov.b64 %out, 7; xor.b64 %w0, %w0, %out; add.u64 %w0, %w0, %w1; \
        mad.lo.u64 %w7, %w7, 1000003, %w0;";
    let is_alike = |bodies: &[String]| {
        let body = format!(
            "{start} {} {mix} mov.u64 %out, %w7; mov.u32 %r, 0; setp.ne.u32 %p, 0, 0;",
            bodies.join(mix)
        );
        agreeing_blocks(&Trial { body: &body, ..trial }) == Some(trial.blocks.into())
    };
    let mut suspects = bodies;
    if !is_alike(suspects) {
        while suspects.len() > 1 {
            let (first, second) = suspects.split_at(suspects.len() / 2);
            suspects = if is_alike(first) { second } else { first };
        }
        panic!("{:?} with {:?}", suspects[0], trial.native);
    }
}

#[test]
fn each_formula_gives_the_interpreters_bits_in_every_kind_of_vector() {
    let inputs = edge_values();
    let count = inputs.len() as u32;
    for native in each_kind_of_vector() {
        // One odd lane sends a whole warp to the interpreter, so most threads have one to themselves.
        let (blocks, threads) =
            if native == Some(Vectors::Avx2) { (count / 17, 17) } else { (count, 1) };
        // Narrower vectors take far longer to compile, and differ only in a few operations.
        let step = if native == Some(Vectors::widest()) { 1 } else { 5 };
        let bodies: Vec<_> = common_instructions().into_iter().step_by(step).collect();
        assert_all_alike(
            Trial { inputs: &inputs, blocks, threads, native, ..compiled("") },
            "",
            &bodies,
        );
    }
}

#[test]
fn each_formula_gives_the_interpreters_bits_for_uniform_values() {
    let inputs = edge_values();
    let start = "mad.wide.u32 %w2, %ctaid.x, 32, %base; ld.global.v2.u64 {%a, %b}, [%w2]; \
        ld.global.u64 %c, [%w2+16]; cvt.u32.u64 %x, %a; cvt.u32.u64 %y, %b; cvt.u32.u64 %z, %c;";
    let alone = Trial { inputs: &inputs, blocks: inputs.len() as u32, threads: 1, ..compiled("") };
    assert_all_alike(alone, start, &common_instructions());
}

#[test]
fn approximations_round_as_the_interpreter_does() {
    let steps = ["ex2.approx.ftz", "lg2.approx", "sin.approx", "cos.approx", "rsqrt.approx"];
    let steps =
        steps.map(|step| format!("{step}.f32 %t3, %t2; mad.lo.u32 %r, %r, 31, %t3;")).concat();
    let body = format!(
        "mul.lo.u32 %t0, %i, 2654435761; mov.u32 %t1, 0; \
        AGAIN: mad.lo.u32 %t0, %t0, 1664525, 1013904223; cvt.rn.f32.s32 %t2, %t0; \
        mul.f32 %t2, %t2, 0f33000000; {steps} fma.rm.f32 %t4, %t2, %t2, 0fC0400001; \
        fma.rn.f16x2 %t5, %t0, %r, %t4; add.u32 %r, %r, %t4; add.u32 %r, %r, %t5; \
        add.u32 %t1, %t1, 1; setp.lt.u32 %q, %t1, 1000; @%q bra AGAIN;"
    );
    assert_compiled_alike(Trial { inputs: &[[0; 3]; 256], threads: 256, ..compiled(&body) });
}

#[test]
fn accesses_of_every_shape_give_the_interpreters_bytes() {
    let indexes = [
        "mov.u32 %t0, %tid.x;",
        "mov.u32 %t0, %tid.y;",
        "mad.lo.u32 %t0, %tid.x, 3, %tid.y;",
        "sub.u32 %t0, 70, %tid.x;",
        "mul.lo.u32 %t0, %i, 37; and.b32 %t0, %t0, 63;",
    ];
    let mut bodies = Vec::new();
    for (index, mask) in indexes.iter().zip([5, 0, 5, 0, 5]).chain([(&indexes[0], 0)]) {
        let start = format!("and.b32 %t7, %tid.x, {mask}; setp.ne.u32 %q, %t7, 1; {index}");
        for (kind, bytes, value) in
            [("s8", 1, "%r"), ("u32", 4, "%r"), ("v2.u64", 16, "{%out, %w3}")]
        {
            bodies.push(format!(
                "{start} mul.wide.u32 %w2, %t0, {bytes}; add.u64 %w4, %base, %w2; \
                 @%q ld.global.{kind} {value}, [%w4]; add.u32 %r, %r, %i; \
                 mov.u64 %w5, cells; add.u64 %w5, %w5, %w2; @%q st.shared.{kind} [%w5], {value}; \
                 bar.sync 0; ld.shared.{kind} {value}, [%w5+{bytes}]; ld.shared.u8 %t1, [%w5]; \
                 ld.shared.u8 %t2, [%w5+2]; mad.lo.u32 %r, %t1, %t2, %r; \
                 @%q st.global.{kind} [%w4+{bytes}], {value}; "
            ));
        }
    }
    let (top, inputs) = (".shared .align 16 .b8 cells[4096];", edge_values());
    let shapes = [(64, 8), (70, 1), (80, 5)]
        .into_iter()
        .zip(each_kind_of_vector().collect::<Vec<_>>().into_iter().cycle());
    for ((threads, rows), native) in shapes {
        assert_all_alike(
            Trial { top, inputs: &inputs, threads, rows, native, ..compiled("") },
            "",
            &bodies,
        );
    }
}

#[test]
fn machine_code_finds_the_same_bad_accesses() {
    let body = "setp.eq.u32 %q, %x, 0; @%q bra GLOBAL; mov.u64 %w2, cells; \
        mad.wide.u32 %w2, %tid.x, 4, %w2; ld.shared.u32 %r, [%w2]; \
        GLOBAL: ld.global.u64 %w2, [%base+8]; add.u64 %w2, %own, %w2; ld.global.u32 %r, [%w2];";
    for input in [[1, 0, 0], [0, 32, 0], [0, 2, 0]] {
        let trial =
            Trial { top: ".shared .b32 cells[31];", inputs: &[input; 32], ..compiled(body) };
        assert_compiled_alike(trial);
        assert_eq!(trial.run().outcome.found.len(), 1, "{input:?}");
    }
}

/// Lanes part and meet in loops, leave early, call a function, exchange values and vote.
const TANGLE: &str = ".local .align 4 .b8 stack[16]; .param .b32 in; .param .b32 back; \
    mov.u64 %w5, cells; mad.wide.u32 %w6, %i, 4, 0; and.b64 %w6, %w6, 1023; add.u64 %w6, %w5, %w6; \
    mov.u32 %t2, 0; ROUND: mad.lo.u32 %t3, %t2, 5, 3; setp.ge.u32 %q, %tid.x, %t3; @%q bra OTHER; \
    st.param.b32 [in], %i; call (back), triple, (in); ld.param.b32 %t1, [back]; add.u32 %r, %r, %t1; bra JOIN; \
    OTHER: and.b32 %t4, %x, 7; mov.u32 %t6, 0; SPIN: mad.lo.u32 %r, %r, 31, %t6; add.u32 %t6, %t6, 1; \
    setp.le.u32 %q, %t6, %t4; @%q bra SPIN; add.u32 %r, %r, %t6; \
    JOIN: and.b32 %t5, %r, 12; cvt.u64.u32 %w2, %t5; mov.u64 %w3, stack; add.u64 %w2, %w2, %w3; \
    st.local.u32 [%w2], %i; ld.local.u32 %t5, [stack+4]; add.u32 %r, %r, %t5; \
    shfl.sync.down.b32 %t5|%q, %r, 3, 31, -1; @%q xor.b32 %r, %r, %t5; \
    shfl.sync.idx.b32 %t5, %r, %x, 0x101f, -1; add.u32 %r, %r, %t5; \
    setp.lt.s32 %q, %r, 0; vote.sync.ballot.b32 %t5, %q, -1; add.u32 %r, %r, %t5; \
    st.shared.u32 [%w6], %r; bar.red.popc.u32 %t5, 0, %q; ld.shared.u32 %t1, [cells+8]; \
    mad.lo.u32 %r, %t1, %t5, %r; bar.sync 0; add.u32 %t2, %t2, 1; st.global.u32 [%own+24], %r; \
    add.u32 %t5, %tid.x, %t2; setp.eq.u32 %q, %t5, 9; @%q exit; setp.lt.u32 %q, %t2, 40; @%q bra ROUND;";
const TANGLE_TOP: &str = ".shared .b32 cells[256]; .func (.param .b32 y) triple(.param .b32 x) { \
    .reg .b32 %v; ld.param.b32 %v, [x]; mul.lo.u32 %v, %v, 3; st.param.b32 [y], %v; ret; }";

#[test]
fn lanes_part_and_meet_as_in_the_interpreter() {
    let inputs = edge_values();
    let shapes = [(150, 1), (80, 5), (100, 10)]
        .into_iter()
        .zip(each_kind_of_vector().collect::<Vec<_>>().into_iter().cycle());
    for ((threads, rows), native) in shapes {
        assert_compiled_alike(Trial {
            top: TANGLE_TOP,
            inputs: &inputs,
            blocks: 3,
            threads,
            rows,
            native,
            ..compiled(TANGLE)
        });
    }
}

#[test]
fn machine_code_takes_over_a_block_whose_inspection_has_ended() {
    let inputs = edge_values();
    let one_loop = "mov.u32 %t0, %tid.x; AGAIN: mad.lo.u32 %r, %r, 31, %t0; add.u32 %t0, %t0, 32; \
        st.global.u32 [%own], %r; setp.lt.u32 %q, %t0, 320000; @%q bra AGAIN;";
    for (top, body, threads) in [(TANGLE_TOP, TANGLE, 150), ("", one_loop, 32)] {
        assert_compiled_alike(Trial {
            top,
            inputs: &inputs,
            threads,
            allowance: Ticks(3000),
            ..compiled(body)
        });
    }
}

#[test]
fn a_block_that_is_given_up_is_undone_before_it_runs_again() {
    // Every fifth block uses a barrier that only the interpreter has, after it has changed memory.
    let body = "ld.global.u32 %r, [%own+24]; add.u32 %r, %r, 5; st.global.u32 [%own+24], %r; \
        red.global.add.u32 [counter], 1; rem.u32 %t0, %ctaid.x, 5; setp.eq.u32 %q, %t0, 4; \
        @%q bar.sync 1, 32;";
    for blocks in [5, 1000] {
        let finished = Trial { top: ".global .u32 counter;", blocks, ..compiled(body) }.run();
        assert_eq!(finished.outputs, vec![5; 32 * blocks as usize]);
        assert_eq!(finished.outcome.native_blocks, u64::from(blocks / 5 * 4));
        assert_eq!(finished.variable("counter"), 32 * blocks);
    }
}

#[test]
fn a_block_that_writes_a_great_deal_stays_compiled_and_can_be_undone() {
    // Each thread adds to every word of a row of its own, and then to each half of those words.
    let rows = "mov.u64 %w2, rows; mad.wide.u32 %w2, %tid.x, 262144, %w2; add.u64 %w4, %w2, 262144; \
        mov.u64 %w3, %w2; WORDS: ld.global.u32 %t0, [%w3]; add.u32 %t0, %t0, 3; st.global.u32 [%w3], %t0; \
        add.u64 %w3, %w3, 4; setp.lt.u64 %q, %w3, %w4; @%q bra WORDS; \
        mov.u64 %w3, %w2; HALVES: ld.global.u16 %t0, [%w3]; add.u32 %r, %r, %t0; add.u32 %t0, %t0, 1; \
        st.global.u16 [%w3], %t0; add.u64 %w3, %w3, 2; setp.lt.u64 %q, %w3, %w4; @%q bra HALVES;";
    for (ending, native_blocks) in [("", 1), ("bar.sync 1, 32;", 0)] {
        let (top, body) = (".global .u32 rows[2097152];", format!("{rows} {ending}"));
        let finished = Trial { top, ..compiled(&body) }.run();
        assert_eq!(finished.outcome.native_blocks, native_blocks);
        assert_eq!(finished.outputs, vec![3 * 65536; 32]);
        assert_eq!(finished.variable("rows"), 0x0001_0004);
    }
}

#[test]
fn an_index_that_wraps_is_left_to_the_interpreter() {
    let body = "add.u32 %t0, %tid.x, 0x7ffffff0; mul.wide.s32 %w2, %t0, 32; add.u64 %w2, %w2, %base; \
        ld.global.u32 %r, [%w2+-68719476224];";
    let trial = compiled(body);
    assert_eq!(agreeing_blocks(&trial), Some(0));
    assert!(matches!(trial.run().outcome.stop, Some(Stop::Error(..))));
}

#[track_caller]
fn assert_one_result(body: &str) {
    let on = |cores| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(cores).build().unwrap();
        pool.install(|| Trial { blocks: 2000, threads: 64, ..compiled(body) }.run().outputs)
    };
    assert!(on(1) == on(5), "{body}");
}

#[test]
fn blocks_that_race_give_one_result_on_any_number_of_cores() {
    let places = [
        "add.u32 %t0, %i, 40;",
        "mul.lo.u32 %t0, %i, 7919;",
        "mad.lo.u32 %t0, %tid.x, 2000, %ctaid.x;",
    ];
    for place in places {
        let body = format!(
            "{place} rem.u32 %t0, %t0, 128000; mad.wide.u32 %w2, %t0, 32, %base; \
             ld.global.u32 %r, [%w2+24]; mad.lo.u32 %r, %r, 31, %i; st.global.u32 [%w2+24], %r;"
        );
        assert_one_result(&body);
    }
}

#[test]
fn a_block_reads_what_other_workers_claim_and_still_sees_its_own_stores() {
    // One load reads the previous block, then a row that starts there, and then its own store.
    let body = "setp.eq.u32 %q, %ctaid.x, 0; @%q bra END; st.global.u32 [%own+16], %i; \
        add.u64 %w2, %own, -2040; mov.u64 %w3, 1888; mov.u32 %t0, 0; \
        AGAIN: ld.global.u32 %t1, [%w2]; mad.lo.u32 %r, %r, 31, %t1; add.u64 %w2, %w2, %w3; \
        mov.u64 %w3, 168; add.u32 %t0, %t0, 1; setp.lt.u32 %q, %t0, 3; @%q bra AGAIN; END:";
    let inputs: Vec<_> = (0..128_000).map(|i| [0, 7 * i + 1, 0]).collect();
    let trial = Trial { inputs: &inputs, blocks: 2000, threads: 64, ..compiled(body) };
    assert_compiled_alike(trial);
    assert_eq!(trial.run().outputs[100], ((7 * 36 + 1) * 31 + 7 * 95 + 1) * 31 + 100);
}

#[test]
fn a_read_that_races_with_another_workers_store_gives_one_result_on_any_number_of_cores() {
    let body = "sub.u32 %t0, 1999, %ctaid.x; and.b32 %t0, %t0, 1920; mad.lo.u32 %t0, %t0, 64, %tid.x; \
        mad.wide.u32 %w2, %t0, 32, %base; ld.global.u32 %r, [%w2+24]; mad.lo.u32 %r, %r, 31, %i;";
    assert_one_result(body);
}

#[test]
fn an_endless_loop_in_machine_code_is_a_timeout() {
    let trial = Trial { blocks: 3, ..compiled("AGAIN: add.u32 %r, %r, 1; bra AGAIN;") };
    let budget = RunBudget { time: Ticks(50_000_000), ..RunBudget::for_seconds(1) };
    assert_eq!(trial.run_within(budget).outcome.stop, Some(Stop::Endless));
}

#[test]
fn a_block_sees_its_own_stores_while_they_are_held_back() {
    // Each warp reads the whole of its block's part, and then stores in it.
    let body = "mul.lo.u32 %t0, %ctaid.x, 96; mad.wide.u32 %w2, %t0, 32, %base; mov.u32 %t1, 0; \
        AGAIN: ld.global.u32 %t2, [%w2+24]; mad.lo.u32 %r, %r, 3, %t2; add.u32 %r, %r, %i; \
        add.u64 %w2, %w2, 32; add.u32 %t1, %t1, 1; setp.lt.u32 %q, %t1, 96; @%q bra AGAIN;";
    assert_compiled_alike(Trial { blocks: 100, threads: 96, ..compiled(body) });
}

#[test]
fn atomics_give_the_interpreters_values() {
    let operations = [
        "add.u32", "add.f32", "min.s32", "max.s32", "min.u32", "max.u32", "inc.u32", "dec.u32",
        "and.b32", "or.b32", "xor.b32", "exch.b32", "cas.b32",
    ];
    let mut bodies = Vec::new();
    for (space, name) in [("shared", "cells"), ("global", "counters")] {
        for operation in operations {
            let second = if operation == "cas.b32" { ", %z" } else { "" };
            bodies.push(format!(
                "mov.u64 %w2, {name}; and.b64 %w3, %a, 12; add.u64 %w2, %w2, %w3; st.{space}.u32 [%w2], %z; \
                 setp.ne.u32 %q, %x, 1; @%q atom.{space}.{operation} %r, [%w2], %y{second};"
            ));
        }
    }
    let (top, inputs) = (".shared .b32 cells[4]; .global .u32 counters[4];", edge_values());
    assert_all_alike(
        Trial { top, inputs: &inputs, blocks: 3, threads: 600, ..compiled("") },
        "",
        &bodies,
    );
}

#[test]
fn atomics_that_are_made_directly_are_undone_too() {
    let body = "mov.u32 %t0, 0; AGAIN: red.global.add.u32 [counter], 1; add.u32 %t0, %t0, 1; \
        setp.lt.u32 %q, %t0, 100; @%q bra AGAIN; setp.eq.u32 %q, %ctaid.x, 7990; @%q bar.sync 1, 32;";
    let finished = Trial { top: ".global .u32 counter;", blocks: 8000, ..compiled(body) }.run();
    assert_eq!((finished.outcome.native_blocks, finished.variable("counter")), (7999, 25_600_000));
}

#[test]
fn a_local_array_can_have_any_index() {
    let bodies =
        ["u32 %r", "u64 %out", "v2.u32 {%r, %t3}", "v2.u64 {%out, %w3}", "u16 %r"].map(|form| {
            let (kind, value) = form.split_once(' ').unwrap();
            format!(
                "and.b64 %w2, %a, 48; mov.u64 %w4, stack; add.u64 %w2, %w2, %w4; mov.u64 %out, %b; \
             add.u32 %r, %y, %i; setp.ne.u32 %q, %z, 0; @%q st.local.{kind} [%w2], {value}; \
             and.b64 %w2, %c, 48; add.u64 %w2, %w2, %w4; ld.local.{kind} {value}, [%w2]; \
             st.local.{kind} [stack+16], {value};"
            )
        });
    let inputs = edge_values();
    for native in each_kind_of_vector() {
        let trial = Trial { inputs: &inputs, threads: 500, native, ..compiled("") };
        assert_all_alike(trial, ".local .align 16 .b8 stack[64];", &bodies);
    }
}
