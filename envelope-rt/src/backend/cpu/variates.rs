//! Random numbers for a tile of candidates or chains at once. `templates/tera/random.cl.tera` gives the same
//! numbers on a device, apart from rounding.

use crate::backend::random::Stream;
use crate::simd::math::{TERMS, logarithm, series};
use crate::simd::{Column, Isa, Lanes, Quad, TILE_POINTS, Task, vectors};
use std::f64::consts::FRAC_PI_2;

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

/// The cosine and the sine of twice the angle.
#[inline(always)]
fn doubled<V: Lanes>([cosine, sine]: [V; 2]) -> [V; 2] {
    [(cosine - sine) * (cosine + sine), (cosine + cosine) * sine]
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
