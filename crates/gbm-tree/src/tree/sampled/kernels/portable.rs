//! The kernels in plain Rust, written so that the compiler can vectorise most of them.

use bytemuck::cast;
use gbm_base::numeric::simd::flags_to_mask;

use super::types::{ByteTest, ByteTests, LANES, Lanes, Planes};
use crate::loss::gradients::GradientSum;
use crate::tree::sampled::sample::{CHUNK_ROWS, Chunk};

/// Returns a byte for each bit of a mask: 255 if the bit is set, and otherwise 0.
#[inline(always)]
fn to_bytes(mask: u64) -> [u8; CHUNK_ROWS] {
    let copies: [u8; CHUNK_ROWS] = cast(mask.to_le_bytes().map(|bits| [bits; 8]));
    std::array::from_fn(|row| if copies[row] & 1 << (row % 8) != 0 { u8::MAX } else { 0 })
}

/// For each column, returns the distance from `up_from` up to the nearest of its bytes, and the distance from
/// `down_from` down to the nearest. Both wrap around. They are 255 in the lanes that have no column.
pub(super) fn distances(planes: Planes, columns: &[u32], up_from: &Lanes<u8>, down_from: &Lanes<u8>) -> [Lanes<u8>; 2] {
    let mut nearest = [[[u8::MAX; CHUNK_ROWS]; LANES]; 2];
    let [ups, downs] = &mut nearest;
    for (chunk, &mask) in planes.masks.iter().enumerate() {
        let is_absent = to_bytes(!mask);
        for (lane, &column) in columns.iter().enumerate() {
            let Chunk(bytes) = &planes.column(column)[chunk];
            for row in 0..CHUNK_ROWS {
                ups[lane][row] = ups[lane][row].min(bytes[row].wrapping_sub(up_from[lane]) | is_absent[row]);
                downs[lane][row] = downs[lane][row].min(down_from[lane].wrapping_sub(bytes[row]) | is_absent[row]);
            }
        }
    }
    nearest.map(|lanes| lanes.map(|distances| distances.into_iter().fold(u8::MAX, u8::min)))
}

/// For each column, returns the sums of the rows that its test sends right. The gradients still have their bias.
/// The sums are 0 in the lanes that have no column.
pub(super) fn sum_right(planes: Planes, columns: &[u32], tests: &ByteTests) -> GradientSum<Lanes<i32>> {
    let mut sums = GradientSum::<Lanes<i32>>::default();
    for (chunk, &mask) in planes.masks.iter().enumerate() {
        let (is_present, Chunk(gradients), Chunk(hessians)) =
            (to_bytes(mask), &planes.gradients()[chunk], &planes.hessians()[chunk]);
        for (lane, &column) in columns.iter().enumerate() {
            let (Chunk(bytes), test) = (&planes.column(column)[chunk], tests.get(lane));
            let is_right: [u8; CHUNK_ROWS] =
                std::array::from_fn(|row| if test.goes_right(bytes[row]) { is_present[row] } else { 0 });
            let sum = |values: &[u8; CHUNK_ROWS]| {
                i32::from(values.iter().zip(is_right).map(|(value, is_right)| u16::from(value & is_right)).sum::<u16>())
            };
            sums.gradient[lane] += sum(gradients);
            sums.hessian[lane] += sum(hessians);
            sums.rows[lane] += sum(&[1; CHUNK_ROWS]);
        }
    }
    sums
}

/// Writes the masks of the rows that a test of one plane sends left, and right. Returns the number on the right.
pub(super) fn divide(plane: &[Chunk], masks: &[u64], test: ByteTest, sides: [&mut [u64]; 2]) -> usize {
    divide_with(plane, masks, sides, |Chunk(bytes)| flags_to_mask(&bytes.map(|byte| test.goes_right(byte).into())))
}

/// Does the work of [`divide`], given the mask of the positions in a chunk that go right.
#[inline(always)]
pub(super) fn divide_with(
    plane: &[Chunk],
    masks: &[u64],
    [left, right]: [&mut [u64]; 2],
    right_mask: impl Fn(&Chunk) -> u64,
) -> usize {
    let mut right_rows = 0;
    for ((chunk, mask), (left, right)) in plane.iter().zip(masks).zip(left.iter_mut().zip(right)) {
        let goes_right = right_mask(chunk);
        (*left, *right) = (mask & !goes_right, mask & goes_right);
        right_rows += right.count_ones() as usize;
    }
    right_rows
}

/// See [`Packer::pack`](super::Packer::pack). It lists the marked positions once, and then copies them from each plane.
pub(super) fn pack<'a>(
    masks: &[u64],
    planes: impl Iterator<Item = &'a [u8]>,
    packed: &mut [u8],
    plane_bytes: usize,
    positions: &mut Vec<u32>,
) {
    positions.clear();
    for (first, &(mut mask)) in (0..).step_by(CHUNK_ROWS).zip(masks) {
        while mask != 0 {
            positions.push(first + mask.trailing_zeros());
            mask &= mask - 1;
        }
    }
    let Some(&last) = positions.last() else { return };
    for (plane, packed) in planes.zip(packed.chunks_exact_mut(plane_bytes)) {
        assert!((last as usize) < plane.len());
        for (byte, &position) in packed.iter_mut().zip(&*positions) {
            // SAFETY: the positions ascend, and the last one is within the plane.
            *byte = unsafe { *plane.get_unchecked(position as usize) };
        }
    }
}
