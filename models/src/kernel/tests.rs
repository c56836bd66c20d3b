use half::bf16;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand_core::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::*;

fn kernels() -> impl Iterator<Item = Kernel> {
    Instructions::available().into_iter().filter_map(Kernel::new)
}

/// Values in [-1, 1] that bf16 holds exactly, so that every path multiplies the same numbers.
fn values(count: usize, seed: u64) -> Vec<f32> {
    let mut random = Pcg64::seed_from_u64(seed);
    (0..count).map(|_| bf16::from_f32(random.next_u32() as f32 / 2_f32.powi(31) - 1.0).to_f32()).collect()
}

fn pack(format: Format, columns: &[f32], depth: usize) -> Panels {
    let mut panels = Panels::zeroed(format, depth, PANEL).unwrap();
    for (index, column) in columns.chunks(depth).enumerate() {
        let words: Vec<u32> = match format {
            Format::Bf16 => column.chunks(2).map(|two| pair(two[0], two[1])).collect(),
            Format::F32 => column.iter().map(|value| value.to_bits()).collect(),
        };
        panels.set_column(index, 0, &words);
    }
    panels
}

/// `rows x panels`, summed `stretch` lines at a time.
fn product(kernel: Kernel, rows: &[f32], panels: &Panels, stretch: usize) -> Vec<f32> {
    let (format, count) = (panels.format, rows.len() / panels.depth);
    let mut left = vec![0; kernel.encoded_len(format, rows.len())];
    kernel.encode(format, rows, &mut left);
    let mut out = vec![f32::NAN; count * PANEL];
    for (index, panel) in panels.words.chunks(stretch * PANEL).enumerate() {
        kernel.multiply(Multiply {
            format,
            rows: count,
            left: &left[kernel.encoded_len(format, index * stretch * format.per_word())..],
            left_stride: left.len() / count,
            left_step: 1,
            panel,
            columns: PANEL,
            out: &mut out,
            out_stride: PANEL,
            accumulate: index > 0,
            ahead: panel,
        });
    }
    out
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_path_matches_an_f64_product_however_it_is_tiled(
        rows in 1..20_usize, pairs in 1..70_usize, stretch in 1..40_usize, seed: u64,
    ) {
        let depth = 2 * pairs;
        let (left, columns) = (values(rows * depth, seed), values(PANEL * depth, !seed));
        let dot = |row: &[f32], column: &[f32]| row.iter().zip(column).map(|(a, b)| f64::from(a * b)).sum::<f64>();
        let exact: Vec<f64> = left.chunks(depth).flat_map(|row| columns.chunks(depth).map(|c| dot(row, c))).collect();
        for (kernel, format) in kernels().flat_map(|kernel| [(kernel, Format::Bf16), (kernel, Format::F32)]) {
            let panels = pack(format, &columns, depth);
            let together = product(kernel, &left, &panels, depth);
            prop_assert!(together.iter().zip(&exact).all(|(&sum, exact)| (f64::from(sum) - exact).abs() < 2e-5));
            let alone: Vec<f32> = left.chunks(depth).flat_map(|row| product(kernel, row, &panels, stretch)).collect();
            prop_assert_eq!(together, alone);
        }
    }

    #[test]
    fn rounding_is_to_the_nearest_bf16(numbers in prop::collection::vec([prop::num::f32::NORMAL; 2], 1..40)) {
        let bits = |value: f32| u32::from(bf16::from_f32(value).to_bits());
        let expected: Vec<u32> = numbers.iter().map(|&[low, high]| bits(low) | bits(high) << 16).collect();
        prop_assert_eq!(&numbers.iter().map(|&[low, high]| pair(low, high)).collect::<Vec<_>>(), &expected);
        if let Some(kernel) = Kernel::new(Instructions::Avx512Bf16) {
            let mut words = vec![0; numbers.len()];
            kernel.encode(Format::Bf16, numbers.as_flattened(), &mut words);
            prop_assert_eq!(words, expected);
        }
    }

    #[test]
    fn masked_scores_change_no_bit_of_a_softmax(len in 1..200_usize, masked in 0..100_usize, seed: u64) {
        let mut scores = values(len, seed);
        let total = |kernel: Kernel, scores: &[f32]| kernel.exponentiate(&mut scores.to_vec(), kernel.max(scores), 9.0);
        let expected = total(Kernel::new(Instructions::Portable).unwrap(), &scores);
        scores.resize(len + masked, f32::NEG_INFINITY);
        prop_assert!(kernels().all(|kernel| total(kernel, &scores) == expected));
    }
}

#[test]
fn the_exponential_is_accurate() {
    for x in (-87_000..88_000).map(|step| step as f32 / 1000.0) {
        assert!((f64::from(vector::exp(x)) / f64::from(x).exp() - 1.0).abs() < 3e-7, "at {x}");
    }
    assert_eq!([vector::exp(0.0), vector::exp(-88.0), vector::exp(f32::NEG_INFINITY)], [1.0, 0.0, 0.0]);
    assert!(vector::exp(f32::NAN).is_nan());
}

#[test]
fn patches_cover_the_matrix_once_and_what_is_not_written_is_zero() {
    let matrix = fill_in_parallel(&[2, 0, 3], 7, 3, Together::Columns, |patch: Patch<'_, '_, usize>| {
        for (row, out) in patch.rows.zip(patch.out) {
            out.push(&Vec::from_iter(patch.columns.clone().take(2).map(|column| row * 7 + column)));
        }
    });
    assert_eq!(matrix, Vec::from_iter((0..35).map(|cell| if cell % 7 % 3 == 2 { 0 } else { cell })));
}
