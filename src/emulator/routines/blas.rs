//! cuBLAS's arithmetic. It works on a part of each operand at a time, so it needs little memory.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, LinalgScalar};
use rayon::prelude::*;

use super::Strided;
use crate::cuda::ptx::Type;
use crate::emulator::memory::Memory;
use crate::shim::protocol::Routine;

const STRETCH: u64 = 4096;
const TILE_SIDE: u64 = 512;
const MAX_TILES_AT_ONCE: usize = 32;

fn stretches(length: u64, most: u64) -> impl Iterator<Item = Range<u64>> + Clone {
    (0..length).step_by(most as usize).map(move |start| start..length.min(start + most))
}

/// A part of one column.
fn read(memory: &Memory, from: &Strided, array: usize, column: u64, rows: &Range<u64>) -> Vec<f64> {
    let mut values = vec![0.0; (rows.end - rows.start) as usize];
    from.read(memory, from.line(array, &[column, rows.start]), &mut values);
    values
}

pub(super) fn add(memory: &mut Memory, terms: [(f64, &Strided); 2], c: &Strided) {
    for column in 0..c.axes[0].0 {
        for rows in stretches(c.axes[1].0, STRETCH) {
            let mut sums = vec![0.0; (rows.end - rows.start) as usize];
            for (factor, term) in terms.into_iter().filter(|&(factor, _)| factor != 0.0) {
                let values = read(memory, term, 0, column, &rows);
                sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
            }
            c.write(memory, c.line(0, &[column, rows.start]), &sums);
        }
    }
}

pub(super) fn update_pairs(
    memory: &mut Memory,
    vectors: [&Strided; 2],
    update: impl Fn(f64, f64) -> [f64; 2],
) {
    for rows in stretches(vectors[0].axes[1].0, STRETCH) {
        let [mut x, mut y] = vectors.map(|vector| read(memory, vector, 0, 0, &rows));
        x.iter_mut().zip(&mut y).for_each(|(x, y)| [*x, *y] = update(*x, *y));
        for (vector, values) in vectors.into_iter().zip([x, y]) {
            vector.write(memory, vector.line(0, &[0, rows.start]), &values);
        }
    }
}

pub(super) fn reduce(memory: &Memory, routine: Routine, vectors: &[Strided]) -> f64 {
    let values = |index: usize| {
        let vector = &vectors[index];
        stretches(vector.axes[1].0, STRETCH).flat_map(move |rows| read(memory, vector, 0, 0, &rows))
    };
    let sum = |terms: &mut dyn Iterator<Item = f64>| terms.fold(0.0, |sum, term| sum + term);
    let first_least = |sign: f64| {
        let numbered = values(0).map(|value| sign * value.abs()).zip(1_u32..);
        numbered.min_by(|one, other| one.0.total_cmp(&other.0)).map_or(0.0, |(_, at)| at.into())
    };
    match routine {
        Routine::Dot => sum(&mut values(0).zip(values(1)).map(|(x, y)| x * y)),
        Routine::Norm => sum(&mut values(0).map(|x| x * x)).sqrt(),
        Routine::IndexOfLargest => first_least(-1.0),
        Routine::IndexOfSmallest => first_least(1.0),
        _ => sum(&mut values(0).map(f64::abs)),
    }
}

pub(super) fn multiply(memory: &mut Memory, factors: [f64; 2], matrices: [&Strided; 3]) {
    match matrices[2].kind {
        Type::Double | Type::Signed(_) => multiply_as(memory, factors, matrices, |value| value),
        _ => multiply_as(memory, factors, matrices, |value| value as f32),
    }
}

/// A tile is kept with its columns as rows, so the product is that of B's and A's transposes.
fn multiply_as<T: LinalgScalar + Into<f64> + Send>(
    memory: &mut Memory,
    [alpha, beta]: [f64; 2],
    [a, b, c]: [&Strided; 3],
    narrow: impl Fn(f64) -> T + Sync,
) {
    let depth = if alpha == 0.0 { 0 } else { a.axes[0].0 };
    let shape = |sides: [&Range<u64>; 2]| sides.map(|side| (side.end - side.start) as usize);
    let product = |memory: &Memory, (array, columns, rows): &(usize, Range<u64>, Range<u64>)| {
        let tile = |from: &Strided, columns: &Range<u64>, rows: &Range<u64>| {
            let mut cells = Vec::with_capacity(shape([columns, rows]).iter().product());
            for column in columns.clone() {
                cells.extend(read(memory, from, *array, column, rows).into_iter().map(&narrow));
            }
            Array2::from_shape_vec(shape([columns, rows]), cells).expect("one cell for each place")
        };
        let mut sums = Array2::zeros(shape([columns, rows]));
        for inner in stretches(depth, TILE_SIDE) {
            let (left, right) = (tile(b, columns, &inner), tile(a, &inner, rows));
            general_mat_mul(T::one(), &left, &right, T::one(), &mut sums);
        }
        sums
    };
    let [columns, rows] = [0, 1].map(|axis| stretches(c.axes[axis].0, TILE_SIDE));
    let in_one = columns.flat_map(|columns| rows.clone().map(move |rows| (columns.clone(), rows)));
    let mut tiles = (0..c.starts.len())
        .flat_map(|array| in_one.clone().map(move |(columns, rows)| (array, columns, rows)))
        .peekable();
    while tiles.peek().is_some() {
        let group: Vec<_> = tiles.by_ref().take(MAX_TILES_AT_ONCE).collect();
        let products: Vec<Array2<T>> = group.par_iter().map(|tile| product(memory, tile)).collect();
        for ((array, columns, rows), sums) in group.into_iter().zip(products) {
            for (column, sums) in columns.zip(sums.rows()) {
                let mut values: Vec<f64> = sums.iter().map(|&sum| alpha * sum.into()).collect();
                if beta != 0.0 {
                    let old = read(memory, c, array, column, &rows);
                    values.iter_mut().zip(old).for_each(|(value, old)| *value += beta * old);
                }
                c.write(memory, c.line(array, &[column, rows.start]), &values);
            }
        }
    }
}
