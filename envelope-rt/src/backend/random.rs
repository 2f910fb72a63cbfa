//! Random numbers by address, so that no result depends on which thread or launch asks for them.
//!
//! The generator is Philox 4x32-10 (Salmon, Moraes, Dror and Shaw 2011), which the kernels share.

use rand::TryRng;
use rand_distr::{Distribution, StandardNormal};
use std::convert::Infallible;

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// Pass numbers for the pilot and for ranges of cells. No ordinary pass reaches them.
pub const PILOT_PASS: u32 = u32::MAX;
pub const RANGE_PASS: u32 = u32::MAX - 1;
/// The most candidates of one block in one pass. The numbers above it address other streams.
pub const MOST_CANDIDATES: u32 = u32::MAX - 8;
/// The number of rounds in Philox 4x32-10.
const ROUNDS: usize = 10;

#[derive(Clone, Copy)]
pub enum Purpose {
    Candidate(u32),
    Count,
    Order,
    PilotCells,
    PilotPoints,
}

pub struct Stream {
    seed: u64,
    counter: [u32; 4],
}

impl Stream {
    pub fn new(seed: u64, pass: u32, block: u32, purpose: Purpose) -> Self {
        let address = match purpose {
            Purpose::Candidate(index) => index,
            Purpose::Count => MOST_CANDIDATES + 1,
            Purpose::Order => MOST_CANDIDATES + 2,
            Purpose::PilotCells => MOST_CANDIDATES + 3,
            Purpose::PilotPoints => MOST_CANDIDATES + 4,
        };
        Stream { seed, counter: [0, address, block, pass] }
    }

    /// The stream of one candidate or chain, from this call on.
    #[inline(always)]
    pub fn at(seed: u64, pass: u32, address: u64, call: u32) -> Self {
        Stream { seed, counter: [call, address as u32, (address >> 32) as u32, pass] }
    }

    /// Two numbers strictly between 0 and 1. Each is an odd multiple of 2^-53.
    #[inline(always)]
    pub fn uniforms(&mut self) -> [f64; 2] {
        let [first, second] = self.bits();
        // The bits fill the fraction of a number from 1 to 2, which vectorises better than a conversion.
        let uniform =
            |bits: u64| f64::from_bits(1.0_f64.to_bits() | bits >> 12) - (1.0 - 0.5 * f64::EPSILON);
        [uniform(first), uniform(second)]
    }

    pub fn normal(&mut self) -> f64 {
        StandardNormal.sample(self)
    }

    #[inline(always)]
    fn bits(&mut self) -> [u64; 2] {
        let [a, b, c, d] = philox(self.seed, self.counter);
        self.counter[0] = self.counter[0].wrapping_add(1);
        [u64::from(b) << 32 | u64::from(a), u64::from(d) << 32 | u64::from(c)]
    }
}

#[inline(always)]
fn philox(seed: u64, [a, b, c, d]: [u32; 4]) -> [u32; 4] {
    const LOW_HALF: u64 = u32::MAX as u64;
    let mut key = [seed as u32, (seed >> 32) as u32];
    // Each word is the low half of 64 bits, so that a vector of them needs no shuffles.
    let mut words = [u64::from(a), u64::from(b), u64::from(c), u64::from(d)];
    for _ in 0..ROUNDS {
        let left = MULTIPLIERS[0] * (words[0] & LOW_HALF);
        let right = MULTIPLIERS[1] * (words[2] & LOW_HALF);
        words = [
            right >> 32 ^ words[1] ^ u64::from(key[0]),
            right,
            left >> 32 ^ words[3] ^ u64::from(key[1]),
            left,
        ];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    [words[0] as u32, words[1] as u32, words[2] as u32, words[3] as u32]
}

impl TryRng for Stream {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.bits()[0] as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.bits()[0])
    }

    fn try_fill_bytes(&mut self, target: &mut [u8]) -> Result<(), Infallible> {
        target.fill_with(|| self.bits()[0] as u8);
        Ok(())
    }
}

/// A seed for each rank, whose streams are independent of the others'. The first rank keeps the seed itself.
pub fn seed_of_rank(seed: u64, rank: usize) -> u64 {
    // This odd number is 2^64 over the golden ratio, so the ranks of nearby seeds get no seed in common.
    seed.wrapping_add((rank as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

#[cfg(test)]
mod tests {
    use super::philox;

    #[test]
    fn the_known_answers_of_random123() {
        assert_eq!(philox(0, [0; 4]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(
            philox(0x299f31d0_a4093822, [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344]),
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
        );
    }
}
