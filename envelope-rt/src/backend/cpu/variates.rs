//! Random numbers for a tile of candidates or chains at once. `templates/tera/random.cl.tera` gives the same
//! numbers on a device, apart from rounding.

use crate::backend::random::Stream;
use crate::simd::{Column, Isa, Lanes, Quad, TILE_POINTS, Task, vectors};
use std::f64::consts::{FRAC_PI_2, LN_2, SQRT_2};

/// Eleven terms of each series below leave an error under 1e-17 on the range where it is used.
const TERMS: usize = 11;
/// The series of `atanh(s) / s` in `s^2`.
const ATANH: [f64; TERMS] = {
    let mut terms = [0.0; TERMS];
    let mut power = 0;
    while power < TERMS {
        terms[power] = 1.0 / (2 * power + 1) as f64;
        power += 1;
    }
    terms
};
/// The series of `cos(x)` and of `sin(x) / x` in `x^2`.
const COSINE: [f64; TERMS] = alternating(0);
const SINE: [f64; TERMS] = alternating(1);

const fn alternating(first: usize) -> [f64; TERMS] {
    let mut terms = [1.0; TERMS];
    let mut power = 1;
    while power < TERMS {
        let order = 2 * power + first;
        terms[power] = -terms[power - 1] / (order * (order - 1)) as f64;
        power += 1;
    }
    terms
}

/// One stream for each lane.
#[derive(Clone, Copy)]
pub struct Streams {
    pub isa: Isa,
    pub seed: u64,
    pub pass: u32,
    pub addresses: [u64; TILE_POINTS],
}

impl Streams {
    /// The two uniform variates of one call.
    pub fn uniforms(&self, call: u32) -> [Column; 2] {
        let [mut first, mut second] = [Column::ZERO; 2];
        self.isa.widely(
            #[inline(always)]
            || {
                for lane in 0..TILE_POINTS {
                    [first.0[lane], second.0[lane]] =
                        Stream::at(self.seed, self.pass, self.addresses[lane], call).uniforms();
                }
            },
        );
        [first, second]
    }

    /// Fills the columns with standard normal variates, two for each call from `first_call` on.
    pub fn normals(&self, first_call: u32, columns: &mut [Column]) {
        for (call, columns) in (first_call..).zip(columns.chunks_mut(2)) {
            let mut pair = self.uniforms(call);
            self.isa.run(BoxMuller(&mut pair));
            columns.copy_from_slice(&pair[..columns.len()]);
        }
    }
}

/// Turns two columns of uniform variates into normal ones, by the transform of Box and Muller.
struct BoxMuller<'a>(&'a mut [Column; 2]);

impl Task for BoxMuller<'_> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        let [first, second] = self.0;
        for part in 0..vectors::<Quad<R>>(TILE_POINTS) {
            let radius = (logarithm(first.get::<Quad<R>>(part)) * Lanes::splat(-2.0)).sqrt();
            let quarter =
                (second.get::<Quad<R>>(part) - Lanes::splat(0.5)) * Lanes::splat(FRAC_PI_2);
            let square = quarter * quarter;
            let [cosine, sine] =
                doubled(doubled([series(&COSINE, square), quarter * series(&SINE, square)]));
            first.set(part, radius * cosine);
            second.set(part, radius * sine);
        }
    }
}

#[inline(always)]
fn series<V: Lanes>(terms: &[f64; TERMS], x: V) -> V {
    let mut sum = V::splat(terms[TERMS - 1]);
    for power in (0..TERMS - 1).rev() {
        sum = sum.mul_add(x, V::splat(terms[power]));
    }
    sum
}

/// The cosine and the sine of twice the angle.
#[inline(always)]
fn doubled<V: Lanes>([cosine, sine]: [V; 2]) -> [V; 2] {
    [(cosine - sine) * (cosine + sine), (cosine + cosine) * sine]
}

/// The logarithm of a positive number that is not subnormal.
#[inline(always)]
fn logarithm<V: Lanes>(x: V) -> V {
    let exponent = (x * V::splat(SQRT_2)).binary_exponent();
    let near_one = x.scale_binary(-exponent);
    let s = (near_one - V::splat(1.0)) / (near_one + V::splat(1.0));
    exponent.mul_add(V::splat(LN_2), (s + s) * series(&ATANH, s * s))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::f64::consts::TAU;

    #[test]
    fn normals_are_the_transform_of_their_streams() {
        for isa in Isa::available() {
            let addresses = std::array::from_fn(|lane| (lane as u64) << 29);
            let mut columns = [Column::ZERO; 201];
            Streams { isa, seed: 7, pass: 3, addresses }.normals(5, &mut columns);
            for (lane, address) in addresses.into_iter().enumerate() {
                let mut stream = Stream::at(7, 3, address, 5);
                for pair in columns.chunks(2) {
                    let [u, v] = stream.uniforms();
                    let (sine, cosine) = (TAU * (v - 0.5)).sin_cos();
                    for (got, share) in pair.iter().zip([cosine, sine]) {
                        assert!((got.0[lane] - (-2.0 * u.ln()).sqrt() * share).abs() < 1e-14);
                    }
                }
            }
        }
    }
}
