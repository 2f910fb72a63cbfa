//! Arrays, and algebra on batches against nalgebra and against differences.

use envelope_rt::nalgebra::{self, DMatrix};
use envelope_rt::{Backend, Batch, Engine, Error, ErrorKind, Real};
use envelope_tests::posterior::normal;
use envelope_tests::{back_ends, has_gpu, opencl};

fn random(count: usize, rows: usize, columns: usize, seed: u64) -> Vec<DMatrix<f64>> {
    let mut random = fastrand::Rng::with_seed(seed + (1000 * rows + columns) as u64);
    (0..count).map(|_| DMatrix::from_fn(rows, columns, |_, _| normal(&mut random))).collect()
}

#[track_caller]
fn assert_matrices<T: Real>(
    got: &Batch<T>,
    expected: impl Fn(usize) -> DMatrix<f64>,
    tolerance: impl Fn(usize) -> f64,
) {
    for (index, matrix) in got.to_matrices().unwrap().into_iter().enumerate() {
        let matrix: DMatrix<f64> = matrix.map(Into::into);
        let expected = expected(index);
        let error = (matrix - &expected).norm();
        assert!(
            error <= tolerance(index) * expected.norm(),
            "{got:?}: matrix {index} is off by {error:e}"
        );
    }
}

fn condition(matrix: &DMatrix<f64>) -> f64 {
    matrix.norm() * matrix.clone().try_inverse().unwrap().norm()
}

#[test]
fn arrays_of_every_width_go_there_and_back() {
    for engine in back_ends() {
        for length in [0, 1, 7, 100_003] {
            let bytes: Vec<u8> = (0..length).map(|i| (i % 251) as u8 + 1).collect();
            let array = engine.array(&bytes).unwrap();
            assert_eq!((array.len(), array.to_vec().unwrap()), (length, bytes));
            assert_eq!(array.backend() == Backend::Cpu, engine.devices().is_empty());
            // The next array of this size gets the same memory.
            drop(array);
            assert_eq!(engine.zeros::<u8>(length).unwrap().to_vec().unwrap(), vec![0; length]);
        }
        assert_eq!(engine.array(&[i16::MIN, 3]).unwrap().to_vec().unwrap(), [i16::MIN, 3]);
        assert_eq!(engine.array(&[0.1_f64]).unwrap().to_vec().unwrap(), [0.1]);
        assert_eq!(engine.zeros::<u64>(usize::MAX).unwrap_err().kind(), ErrorKind::TooLarge);
        assert!(
            engine
                .zeros::<u64>(2)
                .unwrap()
                .copy_from(&[1])
                .unwrap_err()
                .to_string()
                .contains("length 1")
        );
    }
}

#[test]
fn products_sums_and_transposes() {
    let mut sizes = fastrand::Rng::with_seed(1);
    let shapes: Vec<[usize; 3]> = (0..25)
        .map(|_| [(); 3].map(|()| sizes.usize(1..20)))
        .chain([[1; 3], [72; 3], [130, 3, 200], [60, 25, 73], [51, 13, 55]])
        .collect();
    for engine in back_ends() {
        for (seed, &[rows, inner, columns]) in (0..).zip(&shapes) {
            let counts = [[37, 37], [1, 5], [5, 1]][seed as usize % 3];
            let a = random(counts[0], rows, inner, seed);
            let b = random(counts[1], inner, columns, seed + 1);
            let c = random(counts[1], rows, inner, seed + 2);
            let [on_a, on_b, on_c] = [&a, &b, &c].map(|matrices| engine.batch(matrices).unwrap());
            let product = on_a.product(&on_b).unwrap();
            assert_eq!(
                (product.count(), product.shape()),
                (counts[0].max(counts[1]), (rows, columns))
            );
            assert_matrices(&product, |i| &a[i % a.len()] * &b[i % b.len()], |_| 1e-13);
            assert_matrices(
                &on_a.add_scaled(-0.3, &on_c).unwrap(),
                |i| &a[i % a.len()] - 0.3 * &c[i % c.len()],
                |_| 0.0,
            );
            assert_matrices(&on_a.transpose().unwrap(), |i| a[i].transpose(), |_| 0.0);
        }
    }
}

fn check_inverses<T: Real>(engine: &Engine, size: usize) {
    let narrow = |matrices: Vec<DMatrix<f64>>| -> Vec<DMatrix<T>> {
        matrices.iter().map(|matrix| matrix.map(nalgebra::convert)).collect()
    };
    let count = if size < 20 { 131 } else { 3 };
    let mut a = random(count, size, size, 1);
    // Without pivoting, this matrix fails at the first step.
    a[1][(0, 0)] *= f64::from(size == 1);
    let a = narrow(a);
    let b = narrow(random(count, size, 3, 2));
    let on_a = engine.batch(&a).unwrap();
    let on_b = engine.batch(&b).unwrap();
    let [a, b]: [Vec<DMatrix<f64>>; 2] =
        [a, b].map(|all| all.iter().map(|matrix| matrix.map(Into::into)).collect());
    let tolerance = |i: usize| 4.0 * T::default_epsilon().into() * condition(&a[i]);
    assert_matrices(
        &on_a.inverse().unwrap().into_result().unwrap(),
        |i| a[i].clone().try_inverse().unwrap(),
        tolerance,
    );
    assert_matrices(
        &on_a.solve(&on_b).unwrap().into_result().unwrap(),
        |i| a[i].clone().lu().solve(&b[i]).unwrap(),
        tolerance,
    );
}

#[test]
fn inverses_and_solutions_of_every_size() {
    for engine in back_ends() {
        // PoCL takes a second or two to build for each group of sizes.
        let is_quick = engine.devices().is_empty() || has_gpu();
        for size in (1..=128)
            .filter(|&size| size <= 17 || [71, 72, 128].contains(&size) || (is_quick && size < 72))
        {
            check_inverses::<f64>(&engine, size);
        }
        [3, 14].into_iter().for_each(|size| check_inverses::<f32>(&engine, size));
    }
}

#[test]
fn a_solution_leaves_a_residual_of_rounding_alone() {
    let hilbert = DMatrix::from_fn(7, 7, |i, j| 1.0 / (i + j + 1) as f64);
    let right = &hilbert * DMatrix::repeat(7, 1, 1.0);
    for engine in back_ends() {
        let [a, b] =
            [&hilbert, &right].map(|matrix| engine.batch(std::slice::from_ref(matrix)).unwrap());
        let x = &a.solve(&b).unwrap().into_result().unwrap().to_matrices().unwrap()[0];
        assert!((&hilbert * x - &right).amax() < 1e-14, "{engine:?}");
    }
}

#[test]
fn a_singular_matrix_is_named_and_spoils_no_other() {
    for engine in back_ends() {
        for size in [1, 3, 14, 72] {
            let sound = random(40, size, size, 3);
            let mut matrices = sound.clone();
            let mut singular = vec![0, 1];
            matrices[0].fill(0.0);
            matrices[1].column_mut(size / 2).fill(0.0);
            // These matrices have a lower rank, apart from rounding.
            for index in (5..40).step_by(2) {
                let factor = sound[index].columns(0, size - 1);
                matrices[index] = factor
                    * if index % 4 == 1 {
                        factor.transpose()
                    } else {
                        sound[index - 1].rows(0, size - 1).into_owned()
                    };
                singular.push(index);
            }
            let mut entries: Vec<f64> = matrices.iter().flatten().copied().collect();
            (entries[2 * size * size], entries[4 * size * size - 1]) = (f64::NAN, f64::INFINITY);
            singular.splice(2..2, [2, 3]);
            let batch = Batch::new(engine.array(&entries).unwrap(), size, size).unwrap();
            let (inverses, found) = batch.inverse().unwrap().into_parts();
            assert_eq!(found, singular, "{engine:?} {size}");
            let alone = engine
                .batch(&sound)
                .unwrap()
                .inverse()
                .unwrap()
                .into_result()
                .unwrap()
                .to_matrices()
                .unwrap();
            let or_zero =
                |i: usize, matrix: &DMatrix<f64>| matrix * f64::from(!singular.contains(&i));
            assert_matrices(&inverses, |i| or_zero(i, &alone[i]), |_| 0.0);

            let ones = DMatrix::repeat(size, 1, 1.0);
            let moving = |batch: Batch| {
                let tangent =
                    engine.batch(&random(batch.count(), size, batch.shape().1, 4)).unwrap();
                batch.with_tangent(tangent).unwrap()
            };
            let batch = moving(batch);
            let right = moving(engine.batch(std::slice::from_ref(&ones)).unwrap());
            let solutions = batch.solve(&right).unwrap().into_parts().0;
            assert_matrices(&solutions, |i| or_zero(i, &(&alone[i] * &ones)), |_| 1e-10);
            assert!(
                solutions
                    .tangent()
                    .unwrap()
                    .to_rows()
                    .unwrap()
                    .rows(0, 4)
                    .iter()
                    .all(|&entry| entry == 0.0)
            );
            assert_eq!(batch.solve(&right).unwrap().into_result().unwrap_err().row(), Some(0));
        }
    }
}

#[test]
fn units_change_neither_the_verdict_nor_the_digits() {
    let mut random = fastrand::Rng::with_seed(1);
    let count = 3000;
    // The matrices are sparse, since units can mislead the choice of pivots only beside zeros.
    let mut plain = random_sparse(count, &mut random);
    let mut units: Vec<[DMatrix<f64>; 2]> = (0..count)
        .map(|index| {
            let [left, right] = [(); 2].map(|()| {
                DMatrix::from_fn(4, 4, |i, j| f64::from(i == j) * 10_f64.powi(random.i32(-20..=20)))
            });
            [left.clone(), if index % 2 == 0 { left } else { right }]
        })
        .collect();
    let diagonal = |entries: [f64; 4]| DMatrix::from_diagonal(&entries.to_vec().into());
    plain[0] = DMatrix::from_iterator(
        4,
        4,
        [14, 2, 1, 2, 2, 14, 1, 2, 1, 1, 16, 0, 2, 2, 0, 16].map(f64::from),
    );
    units[0] = [(); 2].map(|()| diagonal([1e-16, 1e-15, 1e15, 1e16]));
    (plain[1], units[1]) =
        (plain[0].clone(), [diagonal([1.0; 4]), diagonal([1e200, 1e-200, 1.0, 1.0])]);
    let scaled: Vec<_> =
        plain.iter().zip(&units).map(|(matrix, [left, right])| left * matrix * right).collect();
    for engine in back_ends() {
        let inverses = engine
            .batch(&scaled)
            .unwrap()
            .inverse()
            .unwrap()
            .into_result()
            .unwrap()
            .to_matrices()
            .unwrap();
        for ((inverse, matrix), [left, right]) in inverses.iter().zip(&plain).zip(&units) {
            assert!((right * inverse * left * matrix).is_identity(1e-11), "{engine:?}: {matrix}");
        }
    }
}

/// Well-conditioned 4 x 4 matrices, half of whose entries are 0.
fn random_sparse(count: usize, random: &mut fastrand::Rng) -> Vec<DMatrix<f64>> {
    let any = std::iter::repeat_with(|| {
        DMatrix::from_fn(4, 4, |_, _| f64::from(random.bool()) * normal(random))
    });
    any.filter(|matrix| matrix.singular_values().min() > 0.1).take(count).collect()
}

#[test]
fn a_huge_row_does_not_take_the_pivot() {
    let expected = DMatrix::from_row_slice(3, 3, &[0.0, 0.5, 0.5, 0.0, 0.5, -0.5, 0.0, -0.5, 0.5]);
    for engine in back_ends() {
        for size in [3e14, 1e20] {
            let matrix =
                DMatrix::from_row_slice(3, 3, &[2.0, size, size, 1.0, 1.0, 0.0, 1.0, 0.0, 1.0]);
            let inverse =
                engine.batch(&[matrix]).unwrap().inverse().unwrap().into_result().unwrap();
            assert_matrices(&inverse, |_| expected.clone(), |_| 1e-14);
        }
    }
}

#[test]
fn tangents_match_differences() {
    type Chain = fn(&Batch, &Batch) -> Result<Batch, Error>;
    let chains: [Chain; 5] = [
        |a, b| a.product(b),
        |a, b| a.solve(b)?.into_result(),
        |a, b| a.inverse()?.into_result()?.add_scaled(2.0, &b.transpose()?),
        |a, b| b.add_scaled(-0.5, a),
        |a, b| b.transpose()?.product(&a.solve(b)?.into_result()?)?.add_scaled(1.0, a),
    ];
    for engine in back_ends() {
        for (counts, moves) in [
            ([6, 6], [true, true]),
            ([6, 1], [false, true]),
            ([1, 6], [true, false]),
            ([1, 6], [true, true]),
        ] {
            let batch = |side: usize, step: Option<f64>| {
                let at = random(counts[side], 5, 5, side as u64);
                let along = random(counts[side], 5, 5, 7 + side as u64);
                let shift = if moves[side] { step.unwrap_or(0.0) } else { 0.0 };
                let moved: Vec<_> = at
                    .iter()
                    .zip(&along)
                    .map(|(at, along)| at + 4.0 * DMatrix::identity(5, 5) + shift * along)
                    .collect();
                let batch = engine.batch(&moved).unwrap();
                if moves[side] && step.is_none() {
                    batch.with_tangent(engine.batch(&along).unwrap()).unwrap()
                } else {
                    batch
                }
            };
            for chain in chains {
                let at = |step| chain(&batch(0, step), &batch(1, step)).unwrap();
                let [above, below] = [1e-5, -1e-5].map(|step| at(Some(step)));
                assert!(above.tangent().is_none());
                let above = above.to_matrices().unwrap();
                let below = below.to_matrices().unwrap();
                let tangent = at(None);
                assert_eq!(tangent.tangent().unwrap().count(), 6);
                assert_matrices(
                    tangent.tangent().unwrap(),
                    |i| (&above[i] - &below[i]) / 2e-5,
                    |_| 1e-7,
                );
            }
        }
    }
}

#[test]
fn mistakes_are_named() {
    for engine in back_ends() {
        let batch = |count, rows, columns| engine.batch(&random(count, rows, columns, 0)).unwrap();
        let mut refusals = vec![
            (batch(2, 2, 3).product(&batch(2, 2, 3)).map(drop), "as many rows"),
            (batch(2, 2, 2).product(&batch(3, 2, 2)).map(drop), "as many matrices"),
            (batch(2, 2, 2).add_scaled(1.0, &batch(2, 2, 1)).map(drop), "the same shape"),
            (batch(2, 2, 2).add_scaled(f64::NAN, &batch(2, 2, 2)).map(drop), "`scale` is NaN"),
            (batch(2, 2, 3).inverse().map(drop), "square"),
            (batch(1, 129, 129).inverse().map(drop), "up to 128"),
            (batch(2, 2, 2).solve(&batch(2, 3, 1)).map(drop), "as many rows"),
            (batch(2, 2, 2).with_tangent(batch(1, 2, 2)).map(drop), "`tangent` has 1 matrix"),
            (engine.batch::<f64>(&[]).map(drop), "empty"),
            (
                engine.batch(&[DMatrix::<f64>::zeros(1, 2), DMatrix::zeros(2, 1)]).map(drop),
                "at index 1",
            ),
            (engine.batch(&[DMatrix::repeat(1, 1, f64::NAN)]).map(drop), "must be finite"),
            (engine.batch(&[DMatrix::<f64>::zeros(0, 2)]).map(drop), "`rows` is 0"),
            (Batch::new(engine.zeros::<f64>(5).unwrap(), 2, 2).map(drop), "whole 2 x 2"),
        ];
        if let Some(other) = opencl().filter(|_| engine.devices().is_empty()) {
            refusals.push((
                batch(1, 1, 1).product(&other.batch(&random(1, 1, 1, 0)).unwrap()).map(drop),
                "another engine",
            ));
        }
        for (outcome, cause) in refusals {
            let error = outcome.unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
        let zero = engine.batch(&[DMatrix::zeros(2, 2)]).unwrap();
        assert_eq!(zero.solve(&batch(3, 2, 1)).unwrap().into_parts().1, [0, 1, 2]);
        let none = Batch::new(engine.zeros::<f64>(0).unwrap(), 2, 2).unwrap();
        assert_eq!(none.solve(&batch(1, 2, 2)).unwrap().into_result().unwrap().count(), 0);
    }
}
