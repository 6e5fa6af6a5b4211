//! to[j, i] = from[i, j]: between tensors, which store rows, and tiles, which store entries.

#![expect(unsafe_code, reason = "the inner loops are unchecked; their bounds are checked once")]

use pulp::Arch;

use super::assert_in_bounds;

/// `from` is `[rows, columns]` and `to` is `[columns, rows]`, each with its own distance between lines.
pub fn transpose(
    arch: Arch,
    [rows, columns]: [usize; 2],
    (from, from_stride): (&[f32], usize),
    (to, to_stride): (&mut [f32], usize),
) {
    if let Some(side) = squares::largest(arch, [rows, columns], (from, from_stride), (to, to_stride)) {
        let [done_rows, done_columns] = [rows, columns].map(|count| count / side * side);
        let rest = [(0, done_columns, [done_rows, columns % side]), (done_rows, 0, [rows % side, columns])];
        for (i, j, size) in rest.into_iter().filter(|(_, _, size)| !size.contains(&0)) {
            transpose(
                arch,
                size,
                (&from[i * from_stride + j..], from_stride),
                (&mut to[j * to_stride + i..], to_stride),
            );
        }
    } else {
        transpose_few([rows, columns], (from, from_stride), (to, to_stride));
    }
}

/// [`transpose`] where a side is too short for squares of registers.
#[inline(always)]
pub fn transpose_few(
    [rows, columns]: [usize; 2],
    (from, from_stride): (&[f32], usize),
    (to, to_stride): (&mut [f32], usize),
) {
    let (count, lines, [from_step, from_line], [to_step, to_line]) = match rows > columns {
        // The longer side goes innermost.
        true => (rows, columns, [from_stride, 1], [1, to_stride]),
        false => (columns, rows, [1, from_stride], [to_stride, 1]),
    };
    assert_in_bounds(from.len(), lines, from_line, count, from_step);
    assert_in_bounds(to.len(), lines, to_line, count, to_step);
    for line in 0..lines {
        let from = &from[line * from_line..];
        let to = &mut to[line * to_line..];
        if from_step == 1 && to_step == 1 {
            to[..count].copy_from_slice(&from[..count]);
        } else {
            // SAFETY: the last element of the last line was checked above.
            (0..count)
                .for_each(|at| unsafe { *to.get_unchecked_mut(at * to_step) = *from.get_unchecked(at * from_step) });
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod squares {
    use std::arch::x86_64::{__m256, __m512};

    use bytemuck::{Pod, cast};
    use pulp::Arch;
    use pulp::x86::{V3, V4};

    use crate::backend::cpu::simd::{assert_in_bounds, vectorized};

    /// Transposes as many of the largest squares as fit, if any does, and returns their side.
    pub fn largest(arch: Arch, size: [usize; 2], from: (&[f32], usize), to: (&mut [f32], usize)) -> Option<usize> {
        match (arch, size[0].min(size[1])) {
            (Arch::V4(simd), 16..) => Some(all(arch, simd, size, from, to)),
            (Arch::V4(simd), 8..) => Some(all(arch, *simd, size, from, to)),
            (Arch::V3(simd), 8..) => Some(all(arch, simd, size, from, to)),
            _ => None,
        }
    }

    /// Transposes a square that has a register for each line.
    trait Square<const SIDE: usize>: Copy {
        type Line: Pod;

        fn turn(self, lines: [Self::Line; SIDE]) -> [Self::Line; SIDE];
    }

    fn all<const SIDE: usize, S: Square<SIDE>>(
        arch: Arch,
        simd: S,
        [rows, columns]: [usize; 2],
        (from, from_stride): (&[f32], usize),
        (to, to_stride): (&mut [f32], usize),
    ) -> usize {
        let [rows, columns] = [rows, columns].map(|count| count / SIDE * SIDE);
        assert_in_bounds(from.len(), rows, from_stride, columns, 1);
        assert_in_bounds(to.len(), columns, to_stride, rows, 1);
        vectorized(
            arch,
            #[inline(always)]
            move || {
                for i in (0..rows / SIDE).map(|square| square * SIDE) {
                    for j in (0..columns / SIDE).map(|square| square * SIDE) {
                        let mut lines = [bytemuck::Zeroable::zeroed(); SIDE];
                        for (k, line) in lines.iter_mut().enumerate() {
                            // SAFETY: the line lies within the rows and columns that were checked above.
                            *line = unsafe {
                                from.as_ptr().add((i + k) * from_stride + j).cast::<S::Line>().read_unaligned()
                            };
                        }
                        for (k, line) in simd.turn(lines).iter().enumerate() {
                            // SAFETY: likewise.
                            unsafe {
                                to.as_mut_ptr().add((j + k) * to_stride + i).cast::<S::Line>().write_unaligned(*line)
                            };
                        }
                    }
                }
            },
        );
        SIDE
    }

    impl Square<16> for V4 {
        type Line = __m512;

        /// Four perfect shuffles.
        #[inline(always)]
        fn turn(self, mut r: [__m512; 16]) -> [__m512; 16] {
            const LOW: [u32; 16] = [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23];
            let halves = [cast(LOW), cast(LOW.map(|index| index + 8))];
            for _ in 0..4 {
                let before = r;
                for (k, line) in r.iter_mut().enumerate() {
                    *line = self.avx512f._mm512_permutex2var_ps(before[k / 2], halves[k % 2], before[k / 2 + 8]);
                }
            }
            r
        }
    }

    impl Square<8> for V3 {
        type Line = __m256;

        /// Two rounds of interleaving transpose the 4 × 4 quarters; then the halves change places.
        #[inline(always)]
        fn turn(self, mut r: [__m256; 8]) -> [__m256; 8] {
            let avx = self.avx;
            for _ in 0..2 {
                for h in [0, 4] {
                    [r[h], r[h + 1], r[h + 2], r[h + 3]] = [
                        avx._mm256_unpacklo_ps(r[h], r[h + 2]),
                        avx._mm256_unpackhi_ps(r[h], r[h + 2]),
                        avx._mm256_unpacklo_ps(r[h + 1], r[h + 3]),
                        avx._mm256_unpackhi_ps(r[h + 1], r[h + 3]),
                    ];
                }
            }
            for k in 0..4 {
                [r[k], r[k + 4]] = [
                    avx._mm256_permute2f128_ps::<0x20>(r[k], r[k + 4]),
                    avx._mm256_permute2f128_ps::<0x31>(r[k], r[k + 4]),
                ];
            }
            r
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod squares {
    pub fn largest(_: pulp::Arch, _: [usize; 2], _: (&[f32], usize), _: (&mut [f32], usize)) -> Option<usize> {
        None
    }
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::super::InstructionSet;
    use super::*;

    #[test]
    fn every_shape_is_transposed_and_the_padding_is_untouched() {
        for set in InstructionSet::available() {
            for (rows, columns) in (1..35).flat_map(|rows| (1..35).map(move |columns| (rows, columns))) {
                let from_stride = columns + 2;
                let to_stride = rows + 3;
                let from: Vec<f32> = (0..rows * from_stride - 2).map(|index| index as f32).collect();
                let mut to = vec![-1.0; columns * to_stride - 3];
                transpose(set.arch(), [rows, columns], (&from, from_stride), (&mut to, to_stride));
                for (index, &actual) in to.iter().enumerate() {
                    let row = index % to_stride;
                    let expected = if row < rows { from[row * from_stride + index / to_stride] } else { -1.0 };
                    assert_eq!(actual, expected, "{rows} × {columns} with {}", set.name());
                }
            }
        }
    }

    #[test]
    fn short_slices_and_overflowing_strides_panic() {
        for set in InstructionSet::available() {
            for side in [3, 8, 16usize] {
                let run = |from: usize, from_stride: usize, to: usize, to_stride: usize| {
                    catch_unwind(|| {
                        transpose(
                            set.arch(),
                            [side; 2],
                            (&vec![0.0; from], from_stride),
                            (&mut vec![0.0; to], to_stride),
                        )
                    })
                };
                let size = side * side;
                // The last line's offset wraps round to a small number.
                let huge = usize::MAX / (side - 1) + 1;
                assert!(run(size, side, size, side).is_ok());
                assert!(run(size - 1, side, size, side).is_err());
                assert!(run(size, side, size - 1, side).is_err());
                assert!(run(size, huge, size, side).is_err());
                assert!(run(size, side, size, huge).is_err());
            }
        }
    }
}
