//! The options with which g++ makes machine code.

/// Beyond this, `-O2` takes several times as long as `-O1`.
const MAX_POLISHED_BYTES: usize = 400_000;

/// The vector instructions that machine code uses. The results are the same with each.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Vectors {
    /// The 128-bit vectors of every x86-64 and ARM64 processor.
    Portable,
    Avx2,
    Avx512,
}

impl Vectors {
    pub fn widest() -> Vectors {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            if has!("avx2", "fma", "bmi1", "bmi2", "lzcnt", "popcnt") {
                let is_wider = has!("avx512f", "avx512vl", "avx512dq", "avx512bw");
                return if is_wider { Vectors::Avx512 } else { Vectors::Avx2 };
            }
        }
        Vectors::Portable
    }

    /// How many 32-bit values a register holds.
    pub fn lanes(self) -> usize {
        4 << self as usize
    }

    /// The options under which this source gives the interpreter's bits.
    pub fn options(self, source: &str) -> Vec<&'static str> {
        let mut options = vec![
            if source.len() > MAX_POLISHED_BYTES { "-O1 -fipa-ra -fcaller-saves" } else { "-O2" },
            "-x c++ -std=c++17 -w -Wno-psabi -pipe -shared -fPIC -nostdlib -s",
            "-fno-stack-protector -fno-exceptions -fno-asynchronous-unwind-tables",
            "-ffp-contract=off -fno-math-errno -fno-trapping-math -fno-strict-aliasing",
            // Given `(a < b) | (a > b)` of vectors, g++ 8 and 10 alter every other use of `a > b`.
            "-fno-tree-reassoc",
            // The device's own libraries supply calls such as `fmaf`. If one is missing, the code
            // must fail to load, and not crash half-way through a kernel.
            "-Wl,-z,now",
        ];
        options.push(match self {
            // Here the operations that C++ lacks are loops over the lanes.
            Vectors::Portable => "-ftree-vectorize",
            _ => "-fno-tree-vectorize -mavx2 -mfma -mbmi -mbmi2 -mlzcnt -mpopcnt -mtune=skylake-avx512",
        });
        options.extend(
            (self == Vectors::Avx512)
                .then_some("-mavx512f -mavx512vl -mavx512dq -mavx512bw -mprefer-vector-width=512"),
        );
        options.into_iter().flat_map(str::split_whitespace).collect()
    }
}
