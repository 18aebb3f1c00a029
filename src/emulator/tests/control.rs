//! Branches, calls, and the ways in which threads work together.

use super::{Finished, Trial};
use crate::emulator::interpret::Stop;
use crate::evidence::Status;

/// What the thread of this index should output.
type Output = fn(u64) -> u64;

fn each_thread(threads: u64, output: impl Fn(u64) -> u64) -> Vec<u64> {
    (0..threads).map(output).collect()
}

#[test]
fn lanes_that_leave_a_loop_at_different_times_come_together_after_it() {
    let body = "mov.u32 %t0, 0;
        AGAIN: add.u32 %t0, %t0, 1; setp.le.u32 %q, %t0, %i; @%q bra AGAIN;
        activemask.b32 %t1; mov.b64 %out, {%t1, %t0};";
    assert_eq!(Trial::of(body).outputs(), each_thread(32, |i| (i + 1) << 32 | 0xffff_ffff));
}

#[test]
fn a_barrier_lets_warps_exchange_values_through_shared_memory() {
    let body = "mov.u32 %t0, tile; mad.lo.u32 %t1, %i, 4, %t0; st.shared.u32 [%t1], %i;
        bar.sync 0;
        sub.u32 %t2, 95, %i; mad.lo.u32 %t1, %t2, 4, %t0; ld.shared.u32 %r, [%t1];";
    let trial = Trial { top: ".shared .align 4 .b8 tile[384];", threads: 96, ..Trial::of(body) };
    assert_eq!(trial.outputs(), each_thread(96, |i| 95 - i));
}

#[test]
fn lanes_and_blocks_shuffle_vote_and_count() {
    let odd = "and.b32 %t0, %i, 1; setp.eq.u32 %q, %t0, 1;";
    let examples: [(&str, Output); 4] = [
        ("shfl.sync.down.b32 %r, %i, 4, 31, -1;", |i| if i % 32 < 28 { i + 4 } else { i }),
        ("vote.sync.ballot.b32 %r, %q, -1;", |_| 0xaaaa_aaaa),
        ("redux.sync.max.u32 %r, %i, -1;", |i| i | 31),
        ("bar.red.popc.u32 %r, 0, %q;", |_| 32),
    ];
    for (instruction, wanted) in examples {
        let body = format!("{odd} {instruction}");
        let outputs = Trial { threads: 64, ..Trial::of(&body) }.outputs();
        assert_eq!(outputs, each_thread(64, wanted), "{instruction}");
    }
}

#[test]
fn an_atomic_gives_each_thread_of_each_block_its_own_number() {
    let body = "atom.global.add.u32 %r, [next], 1;";
    let trial = Trial { top: ".global .align 4 .u32 next;", blocks: 50, ..Trial::of(body) };
    let mut numbers = trial.outputs();
    numbers.sort();
    assert_eq!(numbers, each_thread(50 * 32, |i| i));
}

#[test]
fn a_block_can_wait_for_a_flag_that_a_later_block_sets() {
    let body = "setp.eq.u32 %q, %ctaid.x, 1; @%q st.volatile.global.u32 [flag], 7;
        WAIT: ld.volatile.global.u32 %r, [flag]; setp.eq.u32 %q, %r, 0; @%q bra WAIT;";
    let trial = Trial { top: ".global .align 4 .u32 flag;", blocks: 2, ..Trial::of(body) };
    assert_eq!(trial.outputs(), [7; 64]);
}

#[test]
fn a_recursive_function_keeps_its_registers_across_its_own_calls() {
    let call = |result: &str, argument: &str| {
        format!(
            "{{ .param .b32 given; .param .b32 got; st.param.b32 [given], {argument};
                call.uni (got), triangle, (given); ld.param.b32 {result}, [got]; }}"
        )
    };
    let top = format!(
        ".func (.param .b32 sum) triangle(.param .b32 n) {{
            .reg .b32 %n, %less, %sum; .reg .pred %is_zero;
            ld.param.b32 %n, [n]; mov.b32 %sum, 0; setp.eq.u32 %is_zero, %n, 0; @%is_zero bra END;
            sub.u32 %less, %n, 1; {} add.u32 %sum, %sum, %n;
            END: st.param.b32 [sum], %sum; ret; }}",
        call("%sum", "%less")
    );
    let outputs = Trial { top: &top, ..Trial::of(&call("%r", "%i")) }.outputs();
    assert_eq!(outputs, each_thread(32, |i| i * (i + 1) / 2));
}

#[test]
fn an_instruction_stops_the_kernel_only_if_a_thread_reaches_it() {
    for (instruction, wanted) in [
        ("frobnicate.u32 %r;", Stop::Unsupported("the instruction `frobnicate.u32`".into())),
        ("trap;", Stop::Error(Status::LAUNCH_FAILURE, None)),
    ] {
        let body = format!("setp.eq.u32 %q, %i, 32; @%q {instruction}");
        assert_eq!(Trial::of(&body).run().outcome.stop, None);
        assert_eq!(Trial { threads: 33, ..Trial::of(&body) }.run().outcome.stop, Some(wanted));
    }
}

#[test]
fn atomics_whose_results_are_not_read_run_side_by_side_and_lose_nothing() {
    let body = "red.global.add.u32 [%base+24], 3; atom.global.max.u32 %t0, [%base+56], %i; \
        red.global.add.f32 [%base+88], 0f3f800000; ret;";
    let Finished { outputs, code, .. } = Trial { blocks: 500, ..Trial::of(body) }.run();
    assert!(!code.communicates);
    assert_eq!(outputs[..3], [48_000, 15_999, 16_000_f32.to_bits().into()]);
}

#[test]
fn a_thread_sees_its_own_atomics_and_stores_in_order() {
    let body = "st.global.u32 [%own], 5; red.global.add.u32 [%own], 2; ld.global.u32 %t0, [%own]; \
        st.global.u32 [%own], 100; red.global.add.u32 [%own], %t0; ld.global.u32 %r, [%own];";
    assert_eq!(Trial { blocks: 40, ..Trial::of(body) }.outputs(), [107; 1280]);
}
