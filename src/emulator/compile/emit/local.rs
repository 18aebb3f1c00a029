//! Loads and stores of whole words in local memory, which `local.h` lays out.

use super::Emitter;
use super::held::{Held, Piece};
use crate::cuda::ptx::RegisterClass::{Narrow, Wide};
use crate::emulator::compile::shapes::Shape;
use crate::emulator::interpret::access::LOCAL_WINDOW;
use crate::emulator::ir::LANES;

impl Emitter<'_> {
    /// The test that every running lane's generic address is in local memory.
    pub(super) fn are_all_local(&self, base: &Held) -> String {
        format!(
            "m == {}",
            self.lanes_where(base, |word| format!("{word} >> 32 == {}ull", LOCAL_WINDOW >> 32))
        )
    }

    /// The 32 bits of a value that start at this bit, for a full register of lanes.
    fn word_of(&self, value: &Held, shift: usize, piece: Piece) -> String {
        let half = |half| format!("half::to<half::U32>({} >> {shift})", value.read(half));
        match value.class {
            Wide => format!("join({})", self.target.halves(piece).map(half).join(", ")),
            _ => value.read(piece),
        }
    }

    /// Each of the values is one word or two, and either `results` or `stored` is empty.
    pub(super) fn local_words(
        &mut self,
        base: &Held,
        offset: u64,
        results: &[Held],
        stored: &[Held],
    ) {
        let words_in = |value: &Held| if value.class == Wide { 2 } else { 1 };
        let bytes = 4 * results.iter().chain(stored).map(words_in).sum::<usize>();
        let at = self.temporary(
            Narrow,
            if base.shape.is_uniform() { Shape::UNIFORM } else { Shape::Varying },
        );
        self.put(at.set(|piece| match piece.is_scalar() {
            true => format!("{} + {}u", base.name, offset as u32),
            false => format!("{} + {}u", self.word_of(base, 0, piece), offset as u32),
        }));
        let end = self.nodes[self.node].scope.frame_end;
        self.give_up_if(self.lanes_where(&at, |at| {
            format!("({at} % {bytes} != 0) | ({at} / {bytes} >= (stack + {end}) / {bytes})")
        }));
        let mut rows = (self.local..).step_by(4 * LANES);
        let place = |row: usize, piece: Piece| {
            let at = if at.shape.is_uniform() { at.name.clone() } else { at.read(piece) };
            format!("s + {}, {at}, m >> {}", row + 4 * piece.first, piece.first)
        };
        for result in results {
            let mut words = Vec::new();
            for row in rows.by_ref().take(words_in(result)) {
                let word = self.temporary(Narrow, Shape::Varying);
                self.put(word.set(|piece| format!("full::load_local({})", place(row, piece))));
                words.push(word);
            }
            self.put(result.set(|piece| match &words[..] {
                [low, high] => format!(
                    "half::to<half::U64>({}) | half::to<half::U64>({}) << 32",
                    low.read(piece),
                    high.read(piece)
                ),
                _ => words[0].read(piece),
            }));
        }
        for value in stored {
            for (shift, row) in [0, 32].into_iter().take(words_in(value)).zip(&mut rows) {
                for piece in self.target.pieces(Shape::Varying, false) {
                    let word = self.word_of(value, shift, piece);
                    self.put(format!("full::store_local({}, {word});", place(row, piece)));
                }
            }
        }
        self.charge(at.shape, false, 2 * bytes as u64);
    }
}
