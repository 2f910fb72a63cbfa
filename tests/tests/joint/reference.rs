//! The built-in families against mpmath, with every choice of which parameters are free.

use super::{flat, ones};
use envelope_rt::families::TABLE;
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{Data, Engine, Model};
use envelope_tests::{assert_none, csv, engines, vector};

/// For values, slopes and curvatures, relative to 1 plus their size.
const TOLERANCES: [f64; 3] = [1e-10, 1e-8, 1e-5];

/// The line's model with these parameters free, and the line's coefficients that it has.
fn model(row: &csv::Row, is_free: impl Fn(usize) -> bool) -> (Model, Vec<usize>) {
    let family = TABLE.entry(row.text("family"), row.text("link")).unwrap();
    let y = row.numbers("y");
    let point = row.numbers("point");
    let mut data = Data::new(ones(y.len()), vector(&y)).weights(vector(&row.numbers("wt")));
    for (name, value) in row.pairs("extra") {
        data = data.column(name, vector(&[value]));
    }
    let first = point.len() - family.parameters().count();
    let mut axes = Vec::from_iter(0..first);
    let mut params = Vec::new();
    for (index, name) in family.parameters().enumerate() {
        let link = family.parameter_link(name).unwrap();
        params.push((name, link.value(if is_free(index) { 0.0 } else { point[first + index] })));
        if is_free(index) {
            data = data.predictor(name, ones(1));
            axes.push(first + index);
        }
    }
    (TABLE.model(family.name(), family.link(), &params, data, flat(axes.len())).unwrap(), axes)
}

fn fault(engine: &Engine, row: &csv::Row, model: &Model, axes: &[usize]) -> Option<String> {
    let point = row.numbers("point");
    let expected = row.numbers("results");
    // On the CPU, lanes run across rows for one point, and across points for many.
    let points = |count| DMatrix::from_fn(count, axes.len(), |_, k| point[axes[k]]);
    let (one, many) =
        match (engine.hessians(model, &points(1)), engine.evaluate(model, &points(17))) {
            (Ok(one), Ok(many)) => (one, many),
            (Err(error), _) | (_, Err(error)) => return Some(error.to_string()),
        };
    let mut results = vec![(0, one.values()[0], expected[0]), (0, many.values()[16], expected[0])];
    for (k, &axis) in axes.iter().enumerate() {
        results.extend(
            [one.gradients()[(0, k)], many.gradients()[(16, k)]]
                .map(|got| (1, got, expected[1 + axis])),
        );
        let curvatures = &expected[1 + point.len() + axis * (axis + 1) / 2..];
        results
            .extend((0..=k).map(|other| (2, one.matrix(0)[(k, other)], curvatures[axes[other]])));
    }
    let is_right = |&(order, got, expected): &(usize, f64, f64)| {
        (got - expected).abs() <= TOLERANCES[order] * (1.0 + expected.abs())
    };
    let (order, got, expected) = results.into_iter().find(|result| !is_right(result))?;
    Some(format!("order {order} is {got:e} for {expected:e}"))
}

#[test]
fn every_line_of_the_joint_table() {
    let mut failures = Vec::new();
    for row in csv::read("data/joint.csv") {
        let names = Vec::from_iter(row.text("params").split(';').filter(|name| !name.is_empty()));
        let point = row.numbers("point");
        for subset in 0..1 << names.len() {
            let is_free = |index: usize| subset >> index & 1 == 1;
            // A fixed chance this near to 1 has too few digits left of its complement.
            let is_rounded = |(index, name): (usize, &&str)| {
                ["zero", "quantile"].contains(name) && !is_free(index) && point[1 + index] > 10.0
            };
            if names.iter().enumerate().any(is_rounded) {
                continue;
            }
            let (model, axes) = model(&row, is_free);
            // Each width is another build on a device, so that takes all parameters free and none.
            let is_mixed = (1..(1 << names.len()) - 1).contains(&subset);
            for engine in engines().iter().filter(|engine| !is_mixed || engine.devices().is_empty())
            {
                let finding = fault(engine, &row, &model, &axes);
                failures.extend(finding.map(|finding| {
                    format!("{finding}, free {subset:b}, on {engine:?}: {}", row.line)
                }));
                if failures.last().is_some_and(|last| last.ends_with(&row.line)) {
                    break;
                }
            }
        }
    }
    assert_none(&failures);
}
