//! Calls. The lanes that call one function run it together, and return together.

use super::{Emitter, GIVE_UP};
use crate::emulator::compile::graph::{Callee, FrameChange, Operand};
use crate::emulator::compile::shapes::Shape;

/// Saving registers around a call takes as long as this many additions.
const CALL_WEIGHT: u64 = 20;

/// The head of the C++ function for the device function with this index.
pub(super) fn signature(function: usize) -> String {
    format!(
        "static u32 function{function}(Frame *f, char *s, u32 m, u32 live, u32 stack, u32 depth)"
    )
}

impl Emitter<'_> {
    pub(super) fn change_frames(&mut self, FrameChange { cleared, copies }: &FrameChange) {
        let local = format!("s + {}", self.local);
        self.put(format!(
            "full::clear_local({local}, stack + {}, {}, m);",
            cleared.start,
            cleared.len()
        ));
        for (from, to) in copies {
            self.put(format!(
                "full::copy_local({local}, stack + {}, stack + {to}, {}, m);",
                from.start,
                from.len()
            ));
        }
        let bytes = cleared.len() + copies.iter().map(|(from, _)| from.len()).sum::<usize>();
        self.charge(Shape::Varying, false, bytes as u64 / 4);
    }

    pub(super) fn call(&mut self, target: Operand, callees: &[Callee]) {
        let (target, scope) = (self.held(target), self.nodes[self.node].scope);
        let depth = format!("depth + {}", scope.depth + 1);
        self.give_up_if(format!(
            "{depth} > f->max_depth || stack + {} > {} || (char *)__builtin_frame_address(0) < f->stack_limit",
            scope.frame_end, self.last_stack));
        self.put("{ u32 called = 0;");
        let (before, mut dearest) = (self.cost, 0);
        for Callee { function, changes: [enter, leave] } in callees {
            let address = self.kernel.functions[*function].address;
            let callers = self.lanes_where(&target, |word| format!("{word} == {address}ull"));
            self.put(format!(
                "if (const u32 callers = {callers}) {{ const u32 m = callers; called |= m;"
            ));
            self.change_frames(enter);
            self.put(format!(
                "saved.work = work;
                if (RARELY(function{function}(f, s, m, live, stack + {}, {depth}) == GAVE_UP)) {GIVE_UP}
                work = saved.work, f->stack = stack;",
                scope.frame_end
            ));
            self.change_frames(leave);
            self.put("}");
            dearest = dearest.max(std::mem::replace(&mut self.cost, before) - before);
        }
        self.cost += dearest;
        self.charge(Shape::Varying, false, CALL_WEIGHT);
        self.give_up_if("called != m");
        self.put("}");
    }
}
