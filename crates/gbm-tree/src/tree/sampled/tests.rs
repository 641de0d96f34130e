//! Compares the kernels of every instruction set with loops over single rows.

use bytemuck::{Zeroable, cast_slice};
use fastrand::Rng;
use gbm_base::numeric::simd::forced::on_each_level;

use super::kernels::{ByteTest, ByteTests, Kernels, LANES, Packer, Planes};
use super::sample::{CHUNK_ROWS, Chunk, FIRST_COLUMN_PLANE, GRADIENT_BIAS};
use super::{ByteSplit, Sample, SampleSpec, SourceRows, add_leaf_values, route_rows, sum_by_bin_and_side, sum_by_leaf};
use crate::loss::gradients::{GRADIENT_SHIFT, GradientSum, HESSIAN_SHIFT, PackedGradient};
use crate::loss::{Scales, Sizes};

const COLUMNS: usize = 11;

fn random_bytes(rng: &mut Rng, count: usize) -> Vec<u8> {
    let (low, span) = (rng.u8(..), rng.u8(..));
    (0..count).map(|_| low.wrapping_add(rng.u8(..=span))).collect()
}

/// Returns random planes, and masks that are full, empty, sparse or even.
fn random_node(rng: &mut Rng) -> (Vec<Chunk>, Vec<u64>) {
    let width = rng.usize(1..6);
    let mut chunks = vec![Chunk::zeroed(); (FIRST_COLUMN_PLANE + COLUMNS) * width];
    for plane in chunks.chunks_mut(width) {
        bytemuck::cast_slice_mut(plane).copy_from_slice(&random_bytes(rng, width * CHUNK_ROWS));
    }
    let mask = |_| [u64::MAX, 0, 1 << rng.u32(..64), rng.u64(..), rng.u64(..)][rng.usize(..5)];
    (chunks, (0..width).map(mask).collect())
}

/// Returns the bytes of a plane at the positions that the masks mark.
fn marked_bytes(plane: &[Chunk], masks: &[u64]) -> Vec<u8> {
    let is_marked = |&(row, _): &(usize, &u8)| masks[row / CHUNK_ROWS] >> (row % CHUNK_ROWS) & 1 == 1;
    cast_slice::<_, u8>(plane).iter().enumerate().filter(is_marked).map(|(_, &byte)| byte).collect()
}

fn random_test(rng: &mut Rng) -> ByteTest {
    let missing_byte = rng.u8(1..);
    ByteTest::new(rng.u8(..missing_byte), rng.bool(), missing_byte)
}

fn pack_gradient(gradient: i64, hessian: i64) -> PackedGradient {
    (gradient as u64) << GRADIENT_SHIFT | (hessian as u64) << HESSIAN_SHIFT | 1
}

#[test]
fn a_byte_test_sends_low_bytes_left_and_missing_values_to_their_side() {
    for missing_byte in 1..=u8::MAX {
        for (last_left_byte, missing_left) in (0..missing_byte).flat_map(|byte| [(byte, false), (byte, true)]) {
            let test = ByteTest::new(last_left_byte, missing_left, missing_byte);
            assert!((0..missing_byte).all(|byte| test.goes_right(byte) == (byte > last_left_byte)));
            assert_eq!(test.goes_right(missing_byte), !missing_left);
            assert_eq!((test.last_left_byte(), test.sends_missing_left()), (last_left_byte, missing_left));
        }
    }
}

#[test]
fn the_sums_and_the_distances_are_those_of_the_marked_rows() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (chunks, masks) = &random_node(rng);
        let planes = Planes { chunks, masks };
        let columns: Vec<u32> = (0..rng.usize(1..=LANES)).map(|_| rng.u32(..COLUMNS as u32)).collect();
        let tests: [ByteTest; LANES] = std::array::from_fn(|_| random_test(rng));
        let [up_from, down_from] = [rng.u64(..), rng.u64(..)].map(u64::to_le_bytes);

        let (mut sums, mut distances) = (GradientSum::<[i32; LANES]>::default(), [[u8::MAX; LANES]; 2]);
        let (gradients, hessians) = (marked_bytes(planes.gradients(), masks), marked_bytes(planes.hessians(), masks));
        for (lane, &column) in columns.iter().enumerate() {
            for (row, byte) in marked_bytes(planes.column(column), masks).into_iter().enumerate() {
                distances[0][lane] = distances[0][lane].min(byte.wrapping_sub(up_from[lane]));
                distances[1][lane] = distances[1][lane].min(down_from[lane].wrapping_sub(byte));
                if tests[lane].goes_right(byte) {
                    sums.gradient[lane] += i32::from(gradients[row]);
                    sums.hessian[lane] += i32::from(hessians[row]);
                    sums.rows[lane] += 1;
                }
            }
        }
        on_each_level(|| {
            let kernels = Kernels::fastest();
            assert_eq!(kernels.sum_right(planes, &columns, &ByteTests::from_fn(|lane| tests[lane])), sums);
            assert_eq!(kernels.distances(planes, &columns, up_from, down_from), distances);
        });
    }
}

#[test]
fn dividing_and_packing_keep_each_side_in_order() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let ((chunks, masks), test) = (&random_node(rng), random_test(rng));
        let (column, plane_bytes) = (Planes { chunks, masks }.column(0), masks.len() * CHUNK_ROWS);
        let (right, left): (Vec<u8>, Vec<u8>) =
            marked_bytes(column, masks).into_iter().partition(|&byte| test.goes_right(byte));
        on_each_level(|| {
            let (kernels, mut left_masks, mut right_masks) = (Kernels::fastest(), masks.clone(), masks.clone());
            assert_eq!(kernels.divide(column, masks, test, [&mut left_masks, &mut right_masks]), right.len());
            assert_eq!([marked_bytes(column, &left_masks), marked_bytes(column, &right_masks)], [&*left, &*right]);

            let mut packed = vec![0; (chunks.len() + 1) * CHUNK_ROWS];
            let planes = chunks.chunks(masks.len());
            Packer::default().pack(kernels, &right_masks, planes.clone().map(cast_slice), &mut packed, plane_bytes);
            for (plane, packed) in planes.zip(packed.chunks(plane_bytes)) {
                assert_eq!(packed[..right.len()], marked_bytes(plane, &right_masks));
            }
        });
    }
}

#[test]
fn routing_gives_each_row_its_leaf_and_each_leaf_its_sums() {
    for (seed, rows) in (0..).zip([1, 7, 8, 63, 65, 255, 300, 512, 530, 700, 9_000, 70_001]) {
        let rng = &mut Rng::with_seed(seed);
        let columns: Vec<Vec<u8>> = (0..COLUMNS).map(|_| (0..rows).map(|_| rng.u8(..)).collect()).collect();
        let random_split =
            |index| ByteSplit { leaf: rng.u8(..=index), column: rng.u32(..COLUMNS as u32), test: random_test(rng) };
        let splits: Vec<ByteSplit> = (0..if rows < 1_000 { 255 } else { 20 }).map(random_split).collect();
        let split_bytes: Vec<&[u8]> = splits.iter().map(|split| &columns[split.column as usize][..]).collect();
        // The largest of these overflow a packed sum after a few rows.
        let random_row = |_| (rng.i64(-1 << 24..1 << 24) >> rng.u32(..24), rng.i64(0..1 << 23) >> rng.u32(..23));
        let derivatives: Vec<(i64, i64)> = (0..rows).map(random_row).collect();
        let packed: Vec<_> = derivatives.iter().map(|&(gradient, hessian)| pack_gradient(gradient, hessian)).collect();

        let (mut expected_leaves, mut sums) = (vec![0; rows], vec![GradientSum::default(); splits.len() + 1]);
        for (row, (leaf, &(gradient, hessian))) in expected_leaves.iter_mut().zip(&derivatives).enumerate() {
            for (index, (split, bytes)) in splits.iter().zip(&split_bytes).enumerate() {
                if split.leaf == *leaf && split.test.goes_right(bytes[row]) {
                    *leaf = index as u8 + 1;
                }
            }
            sums[usize::from(*leaf)] = sums[usize::from(*leaf)] + GradientSum { gradient, hessian, rows: 1 };
        }
        on_each_level(|| {
            let (mut leaves, mut scores) = (vec![9; rows], vec![0.5; rows]);
            route_rows(&splits, &split_bytes, &mut leaves);
            assert_eq!(leaves, expected_leaves);
            assert_eq!(sum_by_leaf(&leaves, sums.len(), &packed), sums);
            let (bins, sides): (Vec<u8>, Vec<u8>) = leaves.iter().map(|leaf| (leaf / 2, leaf % 2)).unzip();
            assert_eq!(sum_by_bin_and_side(&bins, 128, &sides, &packed)[..sums.len()], sums);
            add_leaf_values(&leaves, &Vec::from_iter((0..sums.len()).map(|leaf| leaf as f64)), &mut scores);
            assert!(scores.iter().zip(&leaves).all(|(&score, &leaf)| score == f64::from(leaf) + 0.5));
        });
    }
}

#[test]
fn the_sums_of_a_sample_are_right_on_average() {
    const ROWS: usize = 5_000;
    const DRAWS: u64 = 200;
    let rng = &mut Rng::with_seed(0);
    // The rows with a 1 in the column have gradients so small that they would vanish if they were not rounded at
    // random.
    let column: Vec<u8> = (0..ROWS).map(|_| rng.u8(..2)).collect();
    let gradient = |&byte: &u8| if byte == 1 { rng.i64(0..50) } else { rng.i64(-20_000..10_000) };
    let gradients: Vec<i64> = column.iter().map(gradient).collect();
    let packed: Vec<_> = gradients.iter().map(|gradient| pack_gradient(*gradient, 500)).collect();
    let keys: Vec<u64> = (0..ROWS).map(|_| rng.u64(..)).collect();
    let mean = gradients.iter().map(|gradient| gradient.abs() as f64).sum::<f64>() / ROWS as f64;
    let scales = Scales { sizes: [Sizes { mean, max: 20_000.0 }, Sizes { mean: 500.0, max: 500.0 }], ..Scales::ONE };
    let source = SourceRows { columns: &[&column], keys: &keys, gradients: &packed };

    for fraction in [0.2, 1.0] {
        let (mut totals, mut drawn_rows) = ([[0.0; 2]; 2], 0);
        for seed in 0..DRAWS {
            let (spec, byte_scales) = SampleSpec::plan(&scales, fraction, 1.0, gbm_base::numeric::math::mix(seed));
            let sample = spec.draw(&source, Sample::default());
            let planes = Planes { chunks: &sample.chunks, masks: &sample.masks[..sample.width] };
            let [gradients, hessians, column] = [planes.gradients(), planes.hessians(), planes.column(0)]
                .map(|plane| marked_bytes(plane, planes.masks));
            drawn_rows += column.len();
            for ((gradient, hessian), byte) in gradients.into_iter().zip(hessians).zip(column) {
                totals[usize::from(byte)][0] += f64::from(i32::from(gradient) - GRADIENT_BIAS) / byte_scales.gradient;
                totals[usize::from(byte)][1] += f64::from(hessian) / byte_scales.hessian;
            }
        }
        assert!((drawn_rows as f64 / (DRAWS as f64 * ROWS as f64) / fraction - 1.0).abs() < 0.02);
        for (byte, [gradient, hessian]) in (0..).zip(totals) {
            let rows = || gradients.iter().zip(&column).filter(|(_, other)| **other == byte);
            let expected = [rows().map(|(gradient, _)| *gradient as f64).sum(), 500.0 * rows().count() as f64];
            for (total, expected) in [gradient, hessian].into_iter().zip(expected) {
                assert!(
                    (total / DRAWS as f64 / expected - 1.0).abs() < 0.03,
                    "{fraction}, {byte}: {total}, {expected}"
                );
            }
        }
    }
}
