//! Machine code against the interpreter, for calls, jump tables and the steps that keep a state.

use super::Trial;
use super::instructions::edge_values;
use super::native::{agreeing_blocks, assert_compiled_alike, compiled, each_kind_of_vector};
use crate::emulator::budget::{RunBudget, Ticks};
use crate::emulator::interpret::Stop;
use crate::evidence::FaultKind;

/// Counts the calls of a Fibonacci recursion, through a pointer to the first caller's variable.
const FIBONACCI: &str = ".func (.param .b32 y) fib(.param .b32 n, .param .b64 calls) { \
    .reg .b32 %v<4>; .reg .b64 %at, %count; .reg .pred %small; .param .b32 m; .param .b64 on; .param .b32 got; \
    ld.param.b32 %v0, [n]; ld.param.b64 %at, [calls]; ld.u64 %count, [%at]; \
    add.u64 %count, %count, 0x100000001; st.u64 [%at], %count; \
    setp.lt.u32 %small, %v0, 2; @!%small bra DEEPER; mov.u32 %v3, %tid.x; st.param.b32 [y], %v3; ret; \
    DEEPER: sub.u32 %v1, %v0, 1; st.param.b32 [m], %v1; st.param.b64 [on], %at; call (got), fib, (m, on); \
    ld.param.b32 %v2, [got]; sub.u32 %v1, %v0, 2; st.param.b32 [m], %v1; st.param.b64 [on], %at; \
    call (got), fib, (m, on); ld.param.b32 %v3, [got]; mad.lo.u32 %v3, %v3, %v0, %v2; st.param.b32 [y], %v3; ret; }";

fn calling_fibonacci(argument: &str) -> String {
    format!(
        ".local .align 8 .b8 count[8]; .param .b32 in; .param .b64 place; .param .b32 back; \
         mov.u64 %w2, count; cvta.local.u64 %w2, %w2; {argument} st.param.b32 [in], %t0; \
         st.param.b64 [place], %w2; call (back), fib, (in, place); ld.param.b32 %r, [back]; \
         ld.local.u64 %out, [count]; shl.b64 %out, %out, 8;"
    )
}

#[test]
fn lanes_recur_to_different_depths() {
    let body = calling_fibonacci("rem.u32 %t0, %i, 9;");
    for native in each_kind_of_vector() {
        assert_compiled_alike(Trial {
            top: FIBONACCI,
            blocks: 2,
            threads: 70,
            native,
            ..compiled(&body)
        });
    }
}

#[test]
fn a_recursion_that_overflows_a_gpus_stack_is_still_found() {
    let body = calling_fibonacci("mov.u32 %t0, 12;");
    let trial = Trial { top: FIBONACCI, call_bytes: 100, ..compiled(&body) };
    assert_eq!(agreeing_blocks(&trial), Some(0));
    assert_eq!(trial.run().outcome.found[0].kind, FaultKind::StackOverflow);
}

#[test]
fn a_recursion_without_a_loop_can_time_out() {
    let body = calling_fibonacci("mov.u32 %t0, 60;");
    let budget = RunBudget { time: Ticks(5_000_000), ..RunBudget::for_seconds(1) };
    let finished = Trial { top: FIBONACCI, ..compiled(&body) }.run_within(budget);
    assert_eq!(finished.outcome.stop, Some(Stop::Endless));
}

#[test]
fn each_lane_calls_the_function_that_its_pointer_names() {
    let function = |name: &str, work: &str| {
        format!(
            ".func (.param .b32 y) {name}(.param .align 1 .b8 x[3]) {{ .reg .b32 %v; \
             ld.param.u8 %v, [x+2]; {work} st.param.b32 [y], %v; ret; }}"
        )
    };
    let top = function("triple", "mul.lo.u32 %v, %v, 3;") + &function("flip", "not.b32 %v, %v;");
    for (second, native_blocks) in [("flip", 1), ("8", 0)] {
        let body = format!(
            ".param .align 1 .b8 in[3]; .param .b32 back; mov.u64 %w2, triple; mov.u64 %w3, {second}; \
             and.b32 %t0, %i, 5; setp.eq.u32 %q, %t0, 1; selp.u64 %w2, %w2, %w3, %q; st.param.b8 [in+2], %i; \
             shape: .callprototype (.param .b32 _) _ (.param .align 1 .b8 _[3]); \
             call (back), %w2, (in), shape; ld.param.b32 %r, [back];"
        );
        assert_eq!(agreeing_blocks(&Trial { top: &top, ..compiled(&body) }), Some(native_blocks));
    }
}

#[test]
fn a_jump_table_sends_each_lane_its_own_way() {
    for (index, native_blocks) in
        [("and.b32 %t0, %r, 3;", 4), ("mov.u32 %t0, %ctaid.x;", 4), ("mov.u32 %t0, 4;", 0)]
    {
        let body = format!(
            "mov.u32 %r, %i; cases: .branchtargets ADD, TIMES, ADD, END; AGAIN: {index} brx.idx %t0, cases; \
             ADD: add.u32 %r, %r, 7; TIMES: mad.lo.u32 %r, %r, 5, 1; add.u32 %t1, %t1, 1; \
             setp.lt.u32 %q, %t1, 9; @%q bra AGAIN; END: add.u32 %r, %r, %t1;"
        );
        assert_eq!(
            agreeing_blocks(&Trial { blocks: 4, ..compiled(&body) }),
            Some(native_blocks),
            "{index}"
        );
    }
}

#[test]
fn a_block_prints_once_even_if_it_is_undone() {
    let top = ".extern .func (.param .b32 n) vprintf(.param .b64 text, .param .b64 values); \
        .global .b8 format[4] = {37, 100, 32, 0};";
    let body = ".local .align 8 .b8 values[8]; .param .b64 text; .param .b64 list; .param .b32 back; \
        rem.u32 %t0, %i, 13; setp.ne.u32 %q, %t0, 0; @%q bra QUIET; st.local.u32 [values], %i; \
        mov.u64 %w2, values; cvta.local.u64 %w2, %w2; st.param.b64 [list], %w2; mov.u64 %w2, format; \
        st.param.b64 [text], %w2; call (back), vprintf, (text, list); ld.param.b32 %r, [back]; \
        QUIET: setp.eq.u32 %q, %ctaid.x, 70; @%q bar.sync 1, 64;";
    let trial = Trial { top, blocks: 100, threads: 64, ..compiled(body) };
    assert_eq!(agreeing_blocks(&trial), Some(99));
    let expected: String = (0..6400).step_by(13).map(|thread| format!("{thread} ")).collect();
    assert_eq!(String::from_utf8(trial.run().outcome.printed).unwrap(), expected);
}

#[test]
fn each_warp_has_its_own_clock_and_pending_copies() {
    let body = "mov.u32 %t3, %clock; mov.u32 %t0, cells; mad.lo.u32 %t0, %tid.x, 4, %t0; \
        st.shared.u32 [%t0], 7; cp.async.ca.shared.global [%t0], [%own], 4; cp.async.commit_group; bar.sync 0; \
        ld.shared.u32 %t1, [%t0]; cp.async.wait_group 0; ld.shared.u32 %t2, [%t0]; mov.u32 %t4, %clock; \
        mad.lo.u32 %r, %t1, %t2, %t3; mad.lo.u32 %r, %r, 31, %t4;";
    let (top, inputs) = (".shared .b32 cells[96];", edge_values());
    assert_compiled_alike(Trial { top, inputs: &inputs, blocks: 2, threads: 96, ..compiled(body) });
}

#[test]
fn the_blocks_of_a_cooperative_launch_wait_for_each_other() {
    // Each round reads what the next block wrote before the wait, with values of every kind kept across it.
    let body = ".local .align 4 .b8 kept[4]; st.local.u32 [kept], %i; mov.u32 %t6, cells; \
        mad.lo.u32 %t6, %tid.x, 4, %t6; st.shared.u32 [%t6], %tid.x; div.rn.f32 %t7, 0f00000000, %y; \
        add.u32 %t0, %i, 80; rem.u32 %t0, %t0, 400; mad.wide.u32 %w2, %t0, 32, %base; setp.lt.u32 %p, %x, 9; \
        ROUND: add.u32 %t1, %t1, 1; and.b32 %t2, %t1, 1; mul.wide.u32 %w3, %t2, 4; add.u64 %w4, %own, %w3; \
        mad.lo.u32 %r, %r, 31, %i; st.global.u32 [%w4+16], %r; bar.sync 0; \
        or.b32 %t3, %tid.x, %tid.y; setp.ne.u32 %q, %t3, 0; @%q bra MET; membar.gl; \
        red.global.add.u32 [arrived], 1; mul.lo.u32 %t4, %t1, 5; \
        WAIT: ld.volatile.global.u32 %t3, [arrived]; setp.lt.u32 %q, %t3, %t4; @%q bra WAIT; \
        MET: bar.sync 0; add.u64 %w4, %w2, %w3; ld.global.u32 %r, [%w4+16]; ld.local.u32 %t3, [kept]; \
        ld.shared.u32 %t4, [%t6]; mad.lo.u32 %r, %t3, %t4, %r; xor.b32 %r, %r, %t7; \
        setp.lt.u32 %q, %t1, 5; @%q bra ROUND;";
    let (top, inputs) = (".global .u32 arrived; .shared .b32 cells[80];", edge_values());
    for (rows, allowance) in [(1, Ticks(0)), (5, Ticks(1000))] {
        let trial = Trial {
            top,
            inputs: &inputs,
            blocks: 5,
            threads: 80,
            rows,
            allowance,
            ..compiled(body)
        };
        assert_compiled_alike(Trial { is_cooperative: true, ..trial });
    }
}
