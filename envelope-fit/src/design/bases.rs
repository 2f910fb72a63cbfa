//! The columns of `poly()` and `ns()`, from constants that are learnt from the data once.

use envelope_rt::nalgebra::DVector;

/// A cubic spline has four coefficients on each piece.
const ORDER: usize = 4;

/// Returns the recurrence of the polynomials that are orthonormal on these values, by Stieltjes's procedure. It has
/// the constant polynomial's value, and then a centre and a length for each degree.
pub fn recurrence(values: &[f64], degree: usize) -> Vec<f64> {
    let x = DVector::from_column_slice(values);
    let mut constants = vec![(values.len() as f64).sqrt().recip()];
    let mut previous = DVector::zeros(x.len());
    let mut current = DVector::repeat(x.len(), constants[0]);
    let mut length = 0.0;
    for _ in 0..degree {
        let centre = x.component_mul(&current).dot(&current);
        let next = x.add_scalar(-centre).component_mul(&current) - previous * length;
        length = next.norm();
        constants.extend([centre, length]);
        previous = std::mem::replace(&mut current, next / length);
    }
    constants
}

/// The orthonormal polynomials from degree 1 on, at one value.
pub fn polynomials(recurrence: &[f64], x: f64) -> Vec<f64> {
    let mut previous = 0.0;
    let mut current = recurrence[0];
    let next = |&[centre, length]: &[f64; 2]| {
        let value = ((x - centre) * current - previous) / length;
        previous = current * length;
        current = value;
        value
    };
    recurrence[1..].as_chunks().0.iter().map(next).collect()
}

/// The quantile of sorted values, interpolated as R's default is.
pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    let position = share * (sorted.len() - 1) as f64;
    let low = sorted[position as usize];
    low + position.fract() * (sorted[position.ceil() as usize] - low)
}

/// Cubic splines that are linear beyond their outer knots.
///
/// They are the combinations of B-splines that have no curvature at those knots. Two Householder reflections turn
/// those conditions into the first two coordinates, and the rest are R's columns.
pub struct NaturalSpline {
    /// The knots, with each outer one four times.
    knots: Vec<f64>,
    /// The number of leading B-splines that are left out, in favour of the model's intercept.
    skipped: usize,
    reflectors: Vec<DVector<f64>>,
}

impl NaturalSpline {
    /// Takes all the knots, in ascending order.
    pub fn new(knots: &[f64], has_intercept: bool) -> Self {
        let ends = [knots[0], knots[knots.len() - 1]];
        let knots = [&[ends[0]; ORDER - 1], knots, &[ends[1]; ORDER - 1]].concat();
        let mut spline =
            NaturalSpline { knots, skipped: usize::from(!has_intercept), reflectors: Vec::new() };
        for (index, end) in ends.into_iter().enumerate() {
            let mut reflector = spline.reflected(spline.b_splines(end, 2));
            reflector.rows_mut(0, index).fill(0.0);
            let length = reflector.norm();
            reflector[index] += if reflector[index] < 0.0 { -length } else { length };
            spline.reflectors.push(reflector.normalize());
        }
        spline
    }

    pub fn at(&self, x: f64) -> Vec<f64> {
        let inside = x.clamp(self.knots[0], self.knots[self.knots.len() - 1]);
        let mut values = self.b_splines(inside, 0);
        if inside != x {
            values += self.b_splines(inside, 1) * (x - inside);
        }
        self.reflected(values).as_slice()[2..].to_vec()
    }

    fn reflected(&self, vector: DVector<f64>) -> DVector<f64> {
        self.reflectors
            .iter()
            .fold(vector, |vector, reflector| &vector - reflector * (2.0 * reflector.dot(&vector)))
    }

    /// The B-splines or one of their derivatives, by the recursion of Cox and de Boor.
    fn b_splines(&self, x: f64, derivative: usize) -> DVector<f64> {
        let knots = &self.knots;
        let count = knots.len() - ORDER;
        let piece = knots.partition_point(|&knot| knot <= x).min(count) - 1;
        let mut values = vec![0.0; knots.len()];
        values[piece] = 1.0;
        for order in 2..=ORDER {
            for index in piece + 1 - order..=piece {
                let ratio = |index: usize| match values[index] {
                    0.0 => 0.0,
                    value => value / (knots[index + order - 1] - knots[index]),
                };
                values[index] = if order + derivative > ORDER {
                    (order - 1) as f64 * (ratio(index) - ratio(index + 1))
                } else {
                    (x - knots[index]) * ratio(index)
                        + (knots[index + order] - x) * ratio(index + 1)
                };
            }
        }
        DVector::from_column_slice(&values[self.skipped..count])
    }
}
