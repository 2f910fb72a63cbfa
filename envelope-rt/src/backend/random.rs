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

    /// Two numbers strictly between 0 and 1.
    pub fn uniforms(&mut self) -> [f64; 2] {
        self.bits().map(|bits| ((bits >> 12) as f64 + 0.5) * f64::EPSILON)
    }

    pub fn normal(&mut self) -> f64 {
        StandardNormal.sample(self)
    }

    fn bits(&mut self) -> [u64; 2] {
        let [a, b, c, d] = philox(self.seed, self.counter).map(u64::from);
        self.counter[0] = self.counter[0].wrapping_add(1);
        [b << 32 | a, d << 32 | c]
    }
}

fn philox(seed: u64, mut words: [u32; 4]) -> [u32; 4] {
    let mut key = [seed as u32, (seed >> 32) as u32];
    for _ in 0..ROUNDS {
        let left = MULTIPLIERS[0] * u64::from(words[0]);
        let right = MULTIPLIERS[1] * u64::from(words[2]);
        words = [
            (right >> 32) as u32 ^ words[1] ^ key[0],
            right as u32,
            (left >> 32) as u32 ^ words[3] ^ key[1],
            left as u32,
        ];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    words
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
