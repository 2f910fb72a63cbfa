//! Random numbers for a family's `generate` option.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{
    Beta, Binomial, Distribution, Exp1, Gamma, InverseGaussian, Open01, Poisson, StandardNormal,
};

/// An odd number with well mixed bits, which keeps the streams of neighbouring rows apart.
const ROW_MULTIPLIER: u64 = 0xD134_2543_DE82_EF95;
/// Past this mean, a count's spread is under a billionth of it, so the mean stands in for a draw.
const LARGEST_COUNT: f64 = 1e18;

/// The random numbers from which a [`family`](macro@crate::family) generates a new response.
///
/// A method returns NaN if an argument is outside its range.
#[derive(Debug)]
pub struct Generator(Xoshiro256PlusPlus);

impl Generator {
    /// Each row has a stream of its own, so no result depends on the threads.
    pub(crate) fn of_row(seed: u64, row: usize) -> Self {
        let key = seed ^ (row as u64).wrapping_add(1).wrapping_mul(ROW_MULTIPLIER);
        Generator(Xoshiro256PlusPlus::seed_from_u64(key))
    }

    /// A uniform number strictly between 0 and 1.
    pub fn uniform(&mut self) -> f64 {
        Open01.sample(&mut self.0)
    }

    /// A standard normal number.
    pub fn normal(&mut self) -> f64 {
        StandardNormal.sample(&mut self.0)
    }

    /// An exponential number with mean 1.
    pub fn exponential(&mut self) -> f64 {
        Exp1.sample(&mut self.0)
    }

    /// A gamma number with this shape and this mean.
    pub fn gamma(&mut self, shape: f64, mean: f64) -> f64 {
        let unit = Gamma::new(shape, 1.0).ok().filter(|_| mean >= 0.0);
        self.sample(unit) / shape * mean
    }

    /// An inverse Gaussian number with this shape and this mean.
    pub fn inverse_gaussian(&mut self, shape: f64, mean: f64) -> f64 {
        self.sample(InverseGaussian::new(mean, shape).ok())
    }

    /// A beta number with these two shapes. If one of them is 0, the number is 0 or 1.
    pub fn beta(&mut self, a: f64, b: f64) -> f64 {
        if a.min(b) == 0.0 { a / (a + b) } else { self.sample(Beta::new(a, b).ok()) }
    }

    /// A Poisson count.
    pub fn poisson(&mut self, mean: f64) -> f64 {
        if mean == 0.0 || mean > LARGEST_COUNT {
            mean
        } else {
            self.sample(Poisson::new(mean).ok())
        }
    }

    /// The successes in a whole number of trials.
    pub fn binomial(&mut self, trials: f64, chance: f64) -> f64 {
        let is_count = (0.0..=LARGEST_COUNT).contains(&trials) && trials.fract() == 0.0;
        let successes = Binomial::new(trials as u64, chance).ok().filter(|_| is_count);
        self.sample(successes.map(|successes| successes.map(|count| count as f64)))
    }

    fn sample(&mut self, distribution: Option<impl Distribution<f64>>) -> f64 {
        distribution.map_or(f64::NAN, |distribution| distribution.sample(&mut self.0))
    }
}

/// Runs an author's closure. The bound tells rustc the type of its argument.
#[doc(hidden)]
pub fn generate(random: &mut Generator, closure: impl FnOnce(&mut Generator) -> f64) -> f64 {
    closure(random)
}
